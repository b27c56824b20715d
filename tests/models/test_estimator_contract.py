"""The contract of every exported estimator. A new export is tested without being listed here."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from estimators import (
    ESTIMATOR_CLASSES,
    FEATURE_NAMES,
    FRAME,
    X,
    build_estimator,
    build_target,
    compute_output,
    fit_estimator,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from support import BACKENDS, import_or_mock

import fastpca as fp

pl = import_or_mock("polars")

# Options that select another algorithm than the class's default.
VARIANTS = [
    fp.Discriminant(4, kind="quadratic", within=True, n_best=2),
    fp.FactorAnalysis(2, method="principal_axis"),
    fp.FactorAnalysis(2, rotation="promax"),
    fp.FunctionalPCA(2, smoothing=1e-4),
    fp.PrincipalCoordinates(2, metric="cityblock"),
    fp.Ridge(alpha=[0.1, 10]),
    fp.RobustPCA(2, method="pursuit"),
    fp.Rotated(fp.EOF(2), "promax"),
]
ESTIMATORS = [*map(build_estimator, ESTIMATOR_CLASSES), *VARIANTS]
CONTAINERS = {"array": X, "pandas": FRAME, "polars": pl.DataFrame(X, FEATURE_NAMES)}


@pytest.fixture(params=ESTIMATORS, ids=repr)
def estimator(request):
    return clone(request.param)


def test_an_unfitted_estimator_raises_not_fitted_error(estimator):
    for call in (check_is_fitted, type(estimator).summary, lambda model: compute_output(model, X)):
        with pytest.raises(NotFittedError):
            call(estimator)


@pytest.mark.parametrize("data", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_give_the_values_of_an_array_and_keep_their_labels(estimator, data):
    expected = compute_output(fit_estimator(clone(estimator), X), X)
    actual = compute_output(fit_estimator(estimator, data), data)
    assert_allclose(np.asarray(actual, expected.dtype), expected, atol=1e-8)
    assert type(actual).__module__.split(".")[0] == type(data).__module__.split(".")[0]
    assert estimator.n_features_in_ == len(FEATURE_NAMES)
    if data is FRAME:
        assert actual.index.get_level_values(0).isin(FRAME.index).all()
        assert list(estimator.feature_names_in_) == FEATURE_NAMES


def test_fit_transform_equals_transform(estimator):
    if hasattr(estimator, "transform") and not isinstance(estimator, fp.PartialPCA):
        scores = estimator.fit_transform(X, build_target(estimator, X))
        assert_allclose(scores, estimator.transform(X), atol=1e-10)
    else:
        pytest.skip("transform is absent, or needs y")


def test_saved_and_pickled_estimators_give_identical_results(estimator, tmp_path):
    fit_estimator(estimator, FRAME)
    fp.save(estimator, tmp_path / "model")
    for loaded in (fp.load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))):
        assert repr(loaded) == repr(estimator)
        assert loaded.summary() == estimator.summary()
        assert compute_output(loaded, FRAME).equals(compute_output(estimator, FRAME))


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_backends_agree(estimator, backend):
    outputs = []
    for name in ("numpy", backend):
        with fp.config(backend=name):
            outputs.append(compute_output(fit_estimator(clone(estimator), X), X))
    assert_allclose(*outputs, atol=1e-6)


def test_a_failed_fit_leaves_the_estimator_unchanged(estimator):
    expected = compute_output(fit_estimator(estimator, X), X)
    invalid = X.copy()
    invalid[3, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at sample 3, feature 2"):
        estimator.fit(invalid, build_target(estimator, X))
    with pytest.raises(ValueError, match="infinity at sample 3, feature 2"):
        compute_output(estimator, invalid)
    assert_array_equal(compute_output(estimator, X), expected)


def test_a_second_fit_keeps_nothing_of_the_first(estimator):
    expected = fit_estimator(clone(estimator), X)
    fit_estimator(fit_estimator(estimator, FRAME.iloc[:, ::-1] ** 2), X)
    assert vars(estimator).keys() == vars(expected).keys()
    assert estimator.summary() == expected.summary()
    assert_array_equal(compute_output(estimator, X), compute_output(expected, X))


def test_the_data_are_neither_modified_nor_referenced(estimator):
    values = X.copy()
    values.flags.writeable = False
    compute_output(fit_estimator(estimator, values), values)
    reference = weakref.ref(values)
    del values
    if reference() is not None:
        gc.collect()
    assert reference() is None


def test_a_subclass_gives_the_results_of_its_base(estimator):
    subclass = type("Subclass", (type(estimator),), {})
    actual = fit_estimator(subclass(**estimator.get_params(deep=False)), FRAME)
    expected = fit_estimator(estimator, FRAME)
    pd.testing.assert_frame_equal(
        pd.DataFrame(compute_output(actual, FRAME)), pd.DataFrame(compute_output(expected, FRAME))
    )
