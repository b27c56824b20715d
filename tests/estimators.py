"""Every exported estimator, found by discovery, and arguments that each one accepts."""

import inspect

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

import fastpca as fp

ESTIMATOR_CLASSES = [
    member
    for member in (getattr(fp, name) for name in fp.__all__)
    if inspect.isclass(member) and issubclass(member, BaseEstimator)
]
PARAMETERS = {
    fp.PrincipalCurve: {"n_components": 1, "df": 3},
    # The default stops at changes of 1e-6, so results that differ in rounding would too.
    fp.SparsePCA: {"tol": 1e-10},
}
SAMPLE_COUNT = 96
FEATURE_NAMES = [f"x{index}" for index in range(8)]
GROUP_CODES = np.arange(SAMPLE_COUNT) % 3


def _build_data():
    """Positive values with two common factors, and group means that differ."""
    rng = np.random.default_rng(0)
    loadings = rng.uniform(0.5, 1, (2, 8)) * [
        [1, 1, 1, -1, -1, 1, 1, 1],
        [1, -1, 1, 1, 0, 0, 1, -1],
    ]
    factors = rng.laplace(size=(SAMPLE_COUNT, 2)) * [1.5, 1] + np.eye(3, 2)[GROUP_CODES]
    return np.exp((factors @ loadings + rng.standard_normal((SAMPLE_COUNT, 8))) / 6)


X = _build_data()
FRAME = pd.DataFrame(X, pd.date_range("2000", periods=SAMPLE_COUNT, freq="MS"), FEATURE_NAMES)


def build_estimator(estimator_class, n_components=2):
    estimator = estimator_class()
    if isinstance(estimator, fp.Rotated):
        return estimator.set_params(model=fp.PCA(n_components))
    if "n_components" in estimator.get_params():
        estimator.set_params(n_components=n_components)
    return estimator.set_params(**PARAMETERS.get(estimator_class, {}))


def build_target(estimator, data):
    """The argument `y` of `fit`, with the row labels of `data`; None if it is not required."""
    if not get_tags(estimator).target_tags.required:
        return None
    values = np.asarray(data)
    if isinstance(estimator, fp.OptimalFingerprint):
        return values[:2] - values[2:4]
    if isinstance(estimator, fp.SignalToNoise):
        return np.roll(values, 5, axis=0) + np.random.default_rng(1).random(values.shape)
    if is_regressor(estimator):
        target = X @ np.arange(8) + np.sin(np.arange(SAMPLE_COUNT))
    elif get_tags(estimator).target_tags.multi_output:
        target = X[:, :4] + np.roll(X[:, 4:], 1, axis=0)
    else:
        target = np.array(["oak", "ash", "elm"])[GROUP_CODES]
    if not isinstance(data, pd.DataFrame):
        return target
    return (pd.Series if target.ndim == 1 else pd.DataFrame)(target, data.index)


def fit_estimator(estimator, data):
    return estimator.fit(data, build_target(estimator, data))


def compute_output(estimator, data):
    """The estimator's main numerical result for the samples of `data`."""
    if isinstance(estimator, fp.PartialPCA):
        return estimator.transform(data, build_target(estimator, data))
    names = ["predict"] if is_regressor(estimator) else ["distances", "predict_proba", "transform"]
    return next(getattr(estimator, name) for name in names if hasattr(estimator, name))(data)
