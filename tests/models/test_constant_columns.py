"""A column that varies only by rounding is constant in every method that scales columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from support import BACKENDS, assert_orthonormal, make_field

import fastpca as fp
from fastpca.inputs.roles import assign_roles

pytestmark = pytest.mark.filterwarnings("ignore:.*are constant")

rng = np.random.default_rng(0)
VARYING = rng.standard_normal((120, 1)) + rng.standard_normal((120, 5))
EIGENVALUES = np.linalg.eigvalsh(np.corrcoef(VARYING.T))[::-1]
GROUPS = np.arange(120) % 3
RESPONSE = VARYING[:, 0] + rng.standard_normal(120)
each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])


def make_rounded_column(dtype, value=0.7):
    shares = np.random.default_rng(1).random((120, 7)).astype(dtype)
    column = (value * shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(column) > 0
    return column


def make_tables(dtype):
    """With a last column that is constant up to rounding, and with one that is exactly so."""
    varying = VARYING.astype(dtype)
    return np.c_[varying, make_rounded_column(dtype)], np.c_[varying, np.full(120, 0.75, dtype)]


@each_dtype
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("value", [0.7, -3e9, 1e-20])
def test_pca_matches_the_correlation_matrix_of_the_other_columns(dtype, backend, value):
    X = np.c_[VARYING.astype(dtype), make_rounded_column(dtype, value)]
    with pytest.warns(UserWarning, match=r"1 feature\(s\) are constant"):
        pca = fp.PCA(5, standardize=True, backend=backend).fit(X)
    assert_allclose(pca.explained_variance_, EIGENVALUES, rtol=1e-5)
    assert not pca.components_[:, -1].any()


def test_sparse_data_and_a_covariance_matrix_with_its_mean():
    X = make_tables(float)[0]
    pca = fp.PCA(5, standardize=True)
    assert_allclose(pca.fit(sparse.csr_array(X)).explained_variance_, EIGENVALUES)
    pca.fit_covariance(np.cov(X.T), mean=X.mean(axis=0))
    assert_allclose(pca.explained_variance_, EIGENVALUES)


@pytest.mark.parametrize(
    ("dtype", "mean"), [("float64", 2.0**46), ("float32", 2.0**20), ("int64", 2**52)]
)
def test_small_variation_about_a_large_mean_is_kept(dtype, mean):
    steps = np.rint(VARYING)
    pca = fp.PCA(standardize=True).fit((steps + mean).astype(dtype))
    expected = np.linalg.eigvalsh(np.corrcoef(steps.T))[::-1]
    assert_allclose(pca.explained_variance_, expected, rtol=1e-5)


@each_dtype
@pytest.mark.filterwarnings("ignore:.*are dropped")
@pytest.mark.parametrize("missing", ["mean", "fill", "pairwise", "drop_samples"])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_gaps_in_a_constant_column(dtype, missing, is_rounded):
    column = make_rounded_column(dtype) if is_rounded else np.full(120, 0.1, dtype)
    column[[0, 5, 17]] = np.nan
    pca = fp.PCA(5, standardize=True, missing=missing).fit(np.c_[VARYING.astype(dtype), column])
    complete = VARYING[~np.isnan(column)] if missing == "drop_samples" else VARYING
    expected = np.linalg.eigvalsh(np.corrcoef(complete.T))[::-1]
    assert_allclose(pca.explained_variance_, expected, rtol=1e-5)


@each_dtype
def test_a_cell_with_only_a_cycle_and_a_trend_has_constant_anomalies(dtype):
    field = make_field(48, dtype)
    field[:, 0, 0] = np.sin(np.arange(48) * np.pi / 6) * 9 + np.arange(48) / 70
    field = field.drop_vars("time")
    eof = fp.EOF(2, standardize=True, anomalies=12, detrend=True, weights=None).fit(field)
    assert eof.total_variance_ == pytest.approx((~eof.mask_).sum() - 1)


@each_dtype
@pytest.mark.parametrize(
    ("model", "y", "attribute"),
    [
        (fp.PPCA(2, standardize=True), None, "explained_variance_ratio_"),
        (fp.RankPCA(2), None, "explained_variance_ratio_"),
        (fp.MixedPCA(2), None, "explained_variance_ratio_"),
        (fp.RobustPCA(2, standardize=True), None, "explained_variance_ratio_"),
        (fp.SparsePCA(2, standardize=True), None, "explained_variance_ratio_"),
        (fp.ICA(2, standardize=True), None, "explained_variance_ratio_"),
        (fp.PrincipalCurve(standardize=True), None, "explained_variance_ratio_"),
        (fp.PrincipalCoordinates(metric="seuclidean"), None, "explained_variance_ratio_"),
        (fp.SSA(2, standardize=True), None, "explained_variance_ratio_"),
        (fp.ConstrainedPCA(2, standardize=True), RESPONSE, "explained_variance_ratio_"),
        (fp.PartialPCA(2, standardize=True), RESPONSE, "explained_variance_ratio_"),
        (fp.PooledPCA(2, standardize=True), GROUPS, "explained_variance_ratio_"),
        (fp.CanonicalVariates(), GROUPS, "f_ratios_"),
        (fp.SIMCA(standardize=True), GROUPS, "_left"),
        (fp.PCR(standardize=True), RESPONSE, "coef_"),
        (fp.PLS(standardize=True), RESPONSE, "coef_"),
        (fp.Ridge(standardize=True), RESPONSE, "coef_"),
        (fp.LatentRootRegression(), RESPONSE, "coef_"),
        (fp.CCA(1), RESPONSE, "correlations_"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_models_treat_it_as_an_exact_constant(model, y, attribute, dtype):
    actual, expected = (getattr(clone(model).fit(X, y), attribute) for X in make_tables(dtype))
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-10)


@each_dtype
def test_functions_treat_it_as_an_exact_constant(dtype):
    def compute_results(X):
        pca = fp.PCA(2, standardize=True).fit(X)
        return np.r_[
            fp.bootstrap(pca, X, 20).explained_variance.standard_error,
            fp.press(fp.PLS(standardize=True), X, RESPONSE, cv=3).press,
            fp.subspace_test(X, GROUPS, 2, standardize=True, n_resamples=5).statistic,
            fp.interpret(pca, X, supplementary=X[:, -1]).supplementary_correlations[0],
            fp.PCA(2).fit(X).components("correlation")[:, -1],
            fp.PartialPCA(2).fit(X[:, :4], X[:, 4:]).explained_variance_,
        ]

    assert_allclose(*map(compute_results, make_tables(dtype)), rtol=1e-4)


@each_dtype
def test_factor_analysis_and_the_report_name_it(dtype):
    frame = pd.DataFrame(make_tables(dtype)[0], columns=list("abcdef"))
    with pytest.raises(ValueError, match="Feature 'f' is constant"):
        fp.FactorAnalysis(1).fit(frame)
    assert "not used: f (constant)" in assign_roles(frame).notes


@each_dtype
@pytest.mark.parametrize("batch_size", [1, 50])
def test_partial_fit(dtype, batch_size):
    X, pca = make_tables(dtype)[0], fp.PCA(5, standardize=True)
    for start in range(0, len(X), batch_size):
        pca.partial_fit(X[start : start + batch_size])
    assert_allclose(pca.explained_variance_, EIGENVALUES, rtol=1e-5)
    assert pca.total_variance_ == pytest.approx(5)


@each_dtype
@pytest.mark.parametrize("sample_count", [120, 5])
def test_resamples_that_lack_the_only_other_value(dtype, sample_count):
    def compute_results(X):
        X = X[:sample_count]
        X[3, -1] += 0.25
        y = RESPONSE[:sample_count]
        pca = fp.PCA(1, standardize=True).fit(X)
        mca = fp.MaxCovariance(1, standardize=True).fit(X, y)
        return np.r_[
            fp.bootstrap(pca, X, 20).explained_variance_ratio.replicates[:, 0],
            fp.leave_one_out(pca, X).explained_variance_ratio.replicates[:, 0],
            fp.bootstrap(mca, (X, y), 20).singular_values.replicates[:, 0],
            fp.press(fp.PLS(1, standardize=True), X, y).press,
        ]

    rounded, exact = make_tables(dtype)
    exact[:, -1] = 0.7
    assert_allclose(compute_results(rounded), compute_results(exact), rtol=1e-4)


def test_columns_that_a_model_makes_constant():
    explained = np.c_[VARYING, 0.3 * (RESPONSE - RESPONSE.mean())]
    assert fp.PartialPCA(2, standardize=True).fit(
        explained, RESPONSE
    ).total_variance_ == pytest.approx(5)
    parts = np.exp(np.c_[VARYING, VARYING.mean(axis=1)])
    assert fp.CompositionalPCA(2, standardize=True).fit(parts).total_variance_ == pytest.approx(5)


@pytest.mark.filterwarnings("ignore:.*negative eigenvalue", "ignore:.*no value at all")
def test_pairwise_components_are_orthonormal_beside_a_masked_column():
    X = VARYING[:14].copy()
    X[np.random.default_rng(3).random(X.shape) < 0.35] = np.nan
    pca = fp.PCA(missing="pairwise").fit(np.c_[np.full(14, np.nan), X])
    assert np.linalg.eigvalsh(pd.DataFrame(X).cov())[0] < 0
    assert_orthonormal(pca.components_)
