"""The default tests of one PCA. The calibration suite measures their size on the whole grid."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import xarray as xr
from numpy.testing import assert_allclose
from refits import autoregression

import fastpca as fp
from fastpca.numerics import sphericity, u_statistics
from fastpca.numerics.row_whitening import InnovationFilter

SHAPES = {"tall": (900, 7), "square": (60, 40), "wide": (48, 150)}


def draw_spiked(n_samples, n_features, seed=0):
    """Feature 1 has variance 100, feature 2 has 36, and the others have 1."""
    values = np.random.default_rng(seed).standard_normal((n_samples, n_features))
    return values * np.r_[10, 6, np.ones(n_features - 2)]


def run_tests(model, *data, unit=1.0, **options):
    vector = np.eye(model.components_.shape[1])[0]
    results = [
        fp.sphericity_test(model, *data, **options),
        fp.bartlett_test(model, *data, first=3, **options),
        fp.bartlett_test(model, *data, last=2, **options),
        fp.eigenvalue_test(model, *data, mode=1, value=100 * unit**2, **options),
        fp.eigenvector_test(model, *data, mode=1, vector=vector, **options),
    ]
    return np.array([result.statistic for result in results])


def build_monthly_field(values):
    times = pd.date_range("2000", periods=len(values), freq="MS")
    return xr.DataArray(values, {"time": times}, ("time", "station"))


@pytest.mark.parametrize("shape", [(5, 3, 40), (6, 50, 4), (40, 30, 120)], ids=str)
def test_scatter_products_match_numpy(shape):
    stacked = np.random.default_rng(0).standard_normal(shape)
    expected = np.einsum("gab,hab->gh", *[stacked.mT @ stacked] * 2)
    tolerance = 1e-5 if stacked.size > u_statistics.MAX_DOUBLE_ELEMENTS else 1e-12
    assert_allclose(u_statistics.multiply_scatter_matrices(stacked), expected, tolerance)


def test_p_value_approximates_that_of_random_signs():
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((80, 6)) + 0.05
    products = vectors @ vectors.T * (1 - np.eye(80))
    signs = rng.choice([-1.0, 1.0], (40000, 80))
    expected = np.mean(np.vecdot(signs @ products, signs) >= products.sum())
    assert 0.005 < expected < 0.2
    actual = u_statistics.compute_sign_flip_significance(products, 0, 1).p_value
    assert_allclose(actual, expected, 0.1)


def test_john_equals_mauchly_for_two_features():
    eigenvalues, df = np.array([3.0, 1.2]), 19
    criterion = eigenvalues.prod() / eigenvalues.mean() ** 2
    actual = sphericity.compute_john_significance(eigenvalues, 2, df).p_value
    assert_allclose(actual, criterion ** ((df - 1) / 2))


def test_normal_eigenvector_test_is_the_f_test_of_a_regression():
    X = draw_spiked(40, 5)
    X -= X.mean(axis=0)
    explained = 1 - np.linalg.lstsq(X[:, 1:], X[:, 0])[1][0] / (X[:, 0] @ X[:, 0])
    expected = scipy.stats.f.sf(explained / 4 / ((1 - explained) / 35), 4, 35)
    actual = fp.eigenvector_test(fp.PCA().fit(X), mode=1, vector=np.eye(5)[0], method="normal")
    assert_allclose(actual.p_value, expected)


def test_normal_eigenvalue_test_of_one_feature_is_the_chi_squared_test():
    model = fp.PCA().fit_covariance([[1.5]], 21)
    actual = fp.eigenvalue_test(model, mode=1, value=1, method="normal").p_value
    assert_allclose(actual, 2 * scipy.stats.chi2.sf(30, 20))


def test_filter_whitens_an_autoregression_and_is_invertible():
    values = autoregression(np.random.default_rng(0), (60, 4000), 0.7)
    row_filter = InnovationFilter.fit(values, 4000)
    innovations = row_filter.apply(values)
    assert abs(np.corrcoef(innovations) - np.eye(60)).max() < 0.08
    assert_allclose(row_filter.invert(innovations), values, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("storage", ["sparse", "chunked", "float32", "constant column", "tiny"])
def test_results_do_not_depend_on_the_storage(shape, storage):
    X, unit = draw_spiked(*shape), 1e-120 if storage == "tiny" else 1.0
    stored = {
        "sparse": scipy.sparse.csr_array(X),
        "chunked": da.from_array(X, (200, 50)),
        "float32": X.astype(np.float32),
        "constant column": np.c_[X, np.ones(len(X))],
        "tiny": X * unit,
    }[storage]
    expected = run_tests(fp.PCA(5).fit(X), X)
    assert_allclose(run_tests(fp.PCA(5).fit(stored), stored, unit=unit), expected, 1e-3, 1e-3)


@pytest.mark.parametrize("shape", [(140, 7), (96, 150)], ids=str)
@pytest.mark.parametrize("options", [{}, {"anomalies": "month", "detrend": True}], ids=str)
def test_the_scores_of_an_eof_replace_the_data(shape, options):
    field = build_monthly_field(draw_spiked(*shape))
    field[5] = np.nan
    model = fp.EOF(None, weights=None, **options).fit(field)
    assert_allclose(run_tests(model), run_tests(model, field), 1e-4, 1e-4)
    scaled = fp.EOF(None, weights=None, standardize=True, **options).fit(field)
    assert_allclose(fp.sphericity_test(scaled)[:2], fp.sphericity_test(scaled, field)[:2], 1e-6)


def test_size_holds_for_wide_seasonal_anomalies():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        field = build_monthly_field(autoregression(rng, (72, 200), 0.4))
        model = fp.EOF(1, weights=None, anomalies="month", detrend=True).fit(field)
        p_values.append(fp.sphericity_test(model, field).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    assert 0.35 < np.mean(p_values) < 0.7


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["robust", "normal"])
def test_the_eigenvector_of_another_mode_is_rejected(shape, method):
    X = draw_spiked(*shape) * np.r_[3, np.ones(shape[1] - 1)]
    model, axes = fp.PCA(3).fit(X), np.eye(shape[1])
    for mode, vector_index in [(1, 1), (2, 0), (1, 4)]:
        result = fp.eigenvector_test(model, X, mode=mode, vector=axes[vector_index], method=method)
        assert result.p_value < 0.001


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(900, 7), (60, 40)], ids=str)
def test_criterion_is_the_same_for_every_method(standardize, shape):
    X = draw_spiked(*shape)
    model = fp.PCA(2, standardize=standardize, weights=np.arange(1, shape[1] + 1)).fit(X)
    methods = ("robust", "normal", "classical")
    criteria = [fp.sphericity_test(model, X, method=method).criterion for method in methods]
    assert_allclose(criteria, criteria[-1], 1e-7)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_dependent_features_are_not_spherical(shape):
    X = np.tile(np.random.default_rng(0).standard_normal(shape), 2)[:, : shape[1] * 3 // 2]
    X = np.c_[X, X[:, :2]]
    assert fp.sphericity_test(fp.PCA(2).fit(X), X).p_value < 0.01


def test_a_model_without_data_gets_the_normal_test_and_a_warning():
    X = draw_spiked(60, 40)
    for model in (fp.PCA().fit(X), fp.PCA().fit_covariance(np.cov(X.T), 60)):
        with pytest.warns(UserWarning, match="assumes normal data.*Pass X too"):
            actual = run_tests(model)
        assert_allclose(actual, run_tests(fp.PCA(6).fit(X), X, method="normal"), 1e-6)
    with pytest.warns(UserWarning, match="n_effective"):
        fp.sphericity_test(fp.PCA(2).fit(X), X, n_effective=50)


NOISE = np.random.default_rng(1).standard_normal((50, 200))
OUTLIER = NOISE[:, :4] * np.r_[50, np.ones(49)][:, None]
RANK_TWO = NOISE[:, :2] @ NOISE[:2, :30]


@pytest.mark.parametrize(
    ("test", "X", "options", "message"),
    [
        (fp.sphericity_test, NOISE, {"method": "john"}, "method"),
        (fp.sphericity_test, NOISE, {"method": "robust", "n_effective": 9}, "needs the samples"),
        (fp.sphericity_test, NOISE[:4], {}, "at least 4 degrees of freedom"),
        (fp.sphericity_test, NOISE[:, :1], {}, "at least 2 features"),
        (fp.bartlett_test, NOISE, {"last": 100}, "rank 49"),
        (fp.bartlett_test, NOISE, {"first": 60}, "degrees of freedom"),
        (fp.bartlett_test, RANK_TWO, {"first": 3}, "without variance"),
        (fp.bartlett_test, scipy.stats.zscore(NOISE), {}, "correlation matrix"),
        (fp.eigenvalue_test, NOISE, {"mode": 1, "value": 1}, "not separated"),
        (fp.eigenvalue_test, OUTLIER, {"mode": 1, "value": 1}, "One sample has"),
        (
            fp.eigenvector_test,
            NOISE[:, :3] * [1, 2, 0],
            {"mode": 1, "vector": [1, 1, 1]},
            "zero at",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(test, X, options, message):
    with pytest.raises(ValueError, match=message):
        test(fp.PCA(1).fit(X), X, **options)
