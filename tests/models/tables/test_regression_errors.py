"""Standard errors of regressions whose errors are heteroscedastic or persistent."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support import BACKENDS

import fastpca as fp


def make_problem(n_samples, n_features):
    """The first response has errors that grow with its mean, and the second classical ones."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, n_features)) * np.linspace(1, 3, n_features)
    errors = rng.standard_normal((n_samples, 2))
    errors[:, 0] *= abs(X[:, 0])
    return X, 5 * X[:, :1] + errors


def compute_sandwich(X, y, alpha=0):
    centered = X - X.mean(axis=0)
    gram = centered.T @ centered
    residuals = y - y.mean() - centered @ np.linalg.lstsq(centered, y)[0]
    fractions = 1 - 1 / len(X) - np.vecdot(centered @ np.linalg.inv(gram), centered)
    filters = np.linalg.solve(gram + alpha * np.eye(len(gram)), centered.T)
    return filters * (fractions.mean() * (residuals / fractions) ** 2) @ filters.T


@pytest.mark.parametrize("shape", [(300, 4), (2000, 70)], ids=str)
@pytest.mark.parametrize("container", ["sparse", "dask", *BACKENDS])
def test_heteroscedastic_errors_get_the_sandwich(shape, container):
    X, y = make_problem(*shape)
    data, backend = X, container if container in ("numpy", "numba", "cupy") else "auto"
    if container == "sparse":
        data = scipy.sparse.csc_array(X)
    elif container == "dask":
        data = pytest.importorskip("dask.array").from_array(X, chunks=(200, -1))
    model = fp.PCR(standardize=True, backend=backend).fit(data, y)
    assert_allclose(model.coefficient_covariance()[0], compute_sandwich(X, y[:, 0]), 1e-6, 1e-12)
    assert_allclose(model.standard_error_[0] ** 2, compute_sandwich(X, y[:, 0]).diagonal(), 1e-6)
    ridge = fp.Ridge(alpha=50, backend=backend).fit(data, y)
    assert_allclose(
        ridge.standard_error_[0] ** 2, compute_sandwich(X, y[:, 0], 50).diagonal(), 1e-6
    )


@pytest.mark.parametrize("model_class", [fp.PCR, fp.Ridge])
def test_classical_errors_stay_where_they_hold(model_class):
    X, y = make_problem(3000, 4)
    actual = model_class().fit(X, y).standard_error_
    classical = model_class(covariance_type="classical").fit(X, y).standard_error_
    assert_allclose(actual[1], classical[1])
    assert actual[0, 0] / classical[0, 0] == pytest.approx(3**0.5, rel=0.1)
    with pytest.raises(ValueError, match="covariance_type"):
        model_class(covariance_type="HC0").fit(X, y)


def test_t_values_and_saved_models_have_the_same_errors(tmp_path):
    X, y = make_problem(300, 4)
    model = fp.PCR(modes=[1, 4]).fit(X, y[:, 0])
    covariance = compute_sandwich(model.transform(X), y[:, 0])
    assert_allclose(model.t_values_, model.gamma_ / np.sqrt(covariance.diagonal()))
    fp.save(model, tmp_path / "model")
    axes = model.components_[[0, 3]]
    expected = axes.T @ covariance[np.ix_([0, 3], [0, 3])] @ axes
    assert_allclose(fp.load(tmp_path / "model").coefficient_covariance(), expected, atol=1e-12)


@pytest.mark.parametrize("model", [fp.PCR(), fp.Ridge(alpha=0)], ids=repr)
def test_persistent_errors_of_dated_rows(model):
    rng = np.random.default_rng(0)
    series = lfilter([0.6], [1, -0.8], rng.standard_normal((3000, 4)), axis=0)
    frame = pd.DataFrame(series, pd.date_range("2000", periods=3000)).sample(frac=1, random_state=0)
    filters = np.linalg.pinv(series[:, :3] - series[:, :3].mean(axis=0))
    expected = filters @ scipy.linalg.toeplitz(0.8 ** np.arange(3000)) @ filters.T
    model.fit(frame[[0, 1, 2]], frame[0] + frame[3])
    assert_allclose(model.standard_error_, np.sqrt(expected.diagonal()), rtol=0.1)
