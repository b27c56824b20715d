"""Tests that some or all eigenvalues are equal, or that the features are uncorrelated."""

from typing import Any

import numpy as np

from fastpca.docstrings import TEST_ENTRIES, add_shared_entries
from fastpca.inference.hypothesis_tests import classical, common
from fastpca.inference.hypothesis_tests.common import HypothesisTestResult, Rows
from fastpca.inference.normal import require_covariance
from fastpca.inference.sample import Prepared
from fastpca.inference.spectrum import Analysis, Spectrum, is_correlation
from fastpca.inputs.counts import check_integer
from fastpca.numerics import sphericity
from fastpca.numerics.group_scatter import GroupScatter
from fastpca.numerics.u_statistics import Significance

CORRELATION_REMEDY = "fp.sphericity_test or fp.parallel_analysis"


def _check_block(first: Any, last: Any, n_features: int) -> slice:
    last = check_integer(n_features if last is None else last, "last", 2, n_features)
    return slice(check_integer(first, "first", 1, last - 1) - 1, last)


def _require_rank(block: slice, rank: int, n_features: int) -> None:
    if block.start >= rank or rank < block.stop < n_features:
        raise ValueError(
            f"first={block.start + 1} and last={block.stop} select modes without variance: the "
            f"data have rank {rank} at most. Choose earlier modes."
        )


def _compute_later_df(eigenvalues: np.ndarray, block: slice, df: float) -> float:
    """Lawley's term for the modes after `block`, which push its eigenvalues together."""
    ratios = eigenvalues[block.stop :] / eigenvalues[block].mean()
    return float((1 / np.maximum((ratios - 1) ** 2, min(8 / df, 1)) - 1).sum())


def _run_normal_test(
    analysis: Analysis, spectrum: Spectrum, block: slice, df: float
) -> Significance:
    _require_rank(block, len(spectrum.values), spectrum.features)
    eigenvalues, dimension = spectrum.values / spectrum.values[0], block.stop - block.start
    df -= block.start
    common.require_samples(analysis, df)
    ratios = eigenvalues[: block.start] * dimension / eigenvalues[block].sum()
    df += sphericity.compute_nearness(ratios, dimension, df) + _compute_later_df(
        eigenvalues, block, df
    )
    return sphericity.compute_john_significance(eigenvalues[block], dimension, df)


def _compute_axes(scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nonzero eigenvalues in descending order, and their vectors as rows."""
    eigenvalues, vectors = np.linalg.eigh(scatter)
    rank = np.count_nonzero(eigenvalues > sphericity.MIN_RELATIVE_EIGENVALUE * eigenvalues[-1])
    return eigenvalues[::-1][:rank], vectors.T[::-1][:rank]


def _test_block_of_scatter(data: GroupScatter, block: slice, df: float) -> Significance:
    matrices = data.matrices
    n_features = matrices.shape[1]
    if block == slice(0, n_features):
        return sphericity.compute_scatter_significance(data)
    eigenvalues, axes = _compute_axes(matrices.sum(axis=0))
    _require_rank(block, len(eigenvalues), n_features)
    dimension = block.stop - block.start
    ratios = eigenvalues[: block.start] * dimension / eigenvalues[block].sum()
    added_df = sphericity.compute_nearness(ratios, dimension, df) - block.start
    added_df += _compute_later_df(eigenvalues, block, df)
    if block.stop < n_features:
        data = data._replace(matrices=axes[block] @ matrices @ axes[block].T)
        return sphericity.compute_scatter_significance(data, None, added_df / df)
    return sphericity.compute_scatter_significance(data, axes[: block.start], added_df / df)


def _test_block(
    analysis: Analysis, data: Rows | GroupScatter, block: slice, n_features: int
) -> Significance:
    df = analysis.freedom(analysis.samples)
    common.require_samples(analysis, df - block.start)
    if isinstance(data, GroupScatter):
        return _test_block_of_scatter(data, block, df)
    values, later_df = data.values, 0.0
    if analysis.count < analysis.model.n_components_ or analysis.sample is None:
        _require_rank(block, analysis.count, n_features)
    if block.stop < n_features:
        is_wide = values.shape[1] > len(values)
        eigenvalues, axes = _compute_axes(values @ values.T if is_wide else values.T @ values)
        _require_rank(block, len(eigenvalues), n_features)
        axes = axes[: block.stop].T
        values = axes * np.sqrt(eigenvalues[: block.stop]) if is_wide else values @ axes
        later_df = _compute_later_df(eigenvalues, block, df)
    significance = sphericity.compute_row_significance(
        values,
        data.regressors,
        block.stop,
        block.start,
        is_series=data.is_series,
        added_df=later_df,
    )
    if np.isnan(significance.p_value):
        _require_rank(block, block.start, n_features)
    return significance


@add_shared_entries(TEST_ENTRIES)
def bartlett_test(
    model: Any,
    X: Any = None,
    *,
    first: int = 1,
    last: int | None = None,
    method: str = "auto",
    n_effective: float | None = None,
) -> HypothesisTestResult:
    """Test that the modes from `first` to `last` have equal population variances.

    With ``method="classical"``, this is Bartlett's test with Lawley's correction.

    Parameters
    ----------
    first : int, default=1
        First mode, counted from 1.
    last : int or None, default=None
        Last mode. None means n_features.

    Returns
    -------
    HypothesisTestResult
        It has `statistic`, `p_value` and, for "classical", `df`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 3.7.3 and 6.1.4.
    * Lawley, D. N. (1956). Tests of significance for the latent roots of covariance and correlation
      matrices. Biometrika 43, 128-136.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((100, 60)) * np.r_[4, np.ones(59)]
    >>> pca = fp.PCA(1).fit(X)
    >>> fp.bartlett_test(pca, X).p_value < 0.001, fp.bartlett_test(pca, X, first=2).p_value > 0.05
    (True, True)
    """
    analysis = Analysis(model, X, "bartlett_test")

    def check_block(n_features: int, *, is_standardized: bool) -> slice:
        common.require_features(analysis, n_features)
        require_covariance(analysis, is_standardized, CORRELATION_REMEDY)
        return _check_block(first, last, n_features)

    def test_data(prepared: Prepared) -> Significance:
        n_features = len(prepared.columns)
        block = check_block(n_features, is_standardized=is_correlation(prepared))
        data = common.read_data(analysis, prepared, block.start)
        return _test_block(analysis, data, block, n_features)

    method = common.select_method(analysis, method, n_effective)
    if method == "robust" and X is not None:
        return HypothesisTestResult(*common.run_on_data(analysis, test_data))
    spectrum = analysis.whole_spectrum()
    block = check_block(spectrum.features, is_standardized=spectrum.is_correlation)
    if method == "robust":
        rows = common.get_score_rows(analysis)
        return HypothesisTestResult(*_test_block(analysis, rows, block, spectrum.features))
    df = common.compute_normal_df(analysis, n_effective)
    if method == "normal":
        return HypothesisTestResult(*_run_normal_test(analysis, spectrum, block, df))
    classical.require_full_rank(analysis, spectrum, df)
    return classical.run_bartlett_test(spectrum.values, block, df)


def _test_correlations(analysis: Analysis, data: Rows | GroupScatter) -> Significance:
    common.require_samples(analysis, analysis.freedom(analysis.samples))
    if isinstance(data, GroupScatter):
        scales = np.sqrt(data.matrices.sum(axis=0).diagonal())
        data = data._replace(matrices=data.matrices / np.outer(scales, scales))
        return sphericity.compute_scatter_significance(data, is_diagonal=True)
    values = data.values / np.sqrt(np.einsum("ij,ij->j", data.values, data.values))
    return sphericity.compute_row_significance(
        values, data.regressors, values.shape[1], is_series=data.is_series, is_diagonal=True
    )


def _test_sphericity_of_data(analysis: Analysis, prepared: Prepared) -> HypothesisTestResult:
    n_features, is_standardized = len(prepared.columns), is_correlation(prepared)
    common.require_features(analysis, n_features)
    data, criterion = common.read_data(analysis, prepared), None
    if n_features <= analysis.freedom(analysis.samples):
        is_rows = isinstance(data, Rows)
        scatter = data[0].T @ data[0] if is_rows else data[0].sum(axis=0)
        variances = scatter.diagonal() if is_standardized else scatter.diagonal().mean()
        criterion = float(np.exp(np.linalg.slogdet(scatter / variances)[1]))
    if is_standardized:
        significance = _test_correlations(analysis, data)
    else:
        significance = _test_block(analysis, data, slice(0, n_features), n_features)
    return HypothesisTestResult(*significance, criterion=criterion)


def _get_used_components(spectrum: Spectrum) -> np.ndarray:
    assert spectrum.components is not None
    return spectrum.components[:, spectrum.components.any(axis=0)]


def _sum_squared_correlations(analysis: Analysis, spectrum: Spectrum) -> float:
    """Over the pairs of different features."""
    if np.ptp(spectrum.weights):
        spectrum = analysis.whole_spectrum(with_components=True)
        root = np.sqrt(spectrum.values)[:, None] * _get_used_components(spectrum)
        root /= np.linalg.norm(root, axis=0)
        total = np.linalg.norm(root @ root.T) ** 2
    else:
        total = np.linalg.norm(spectrum.values / spectrum.values.sum() * spectrum.features) ** 2
    return float(total - spectrum.features) / 2


@add_shared_entries(TEST_ENTRIES)
def sphericity_test(
    model: Any, X: Any = None, *, method: str = "auto", n_effective: float | None = None
) -> HypothesisTestResult:
    """Test that the features are uncorrelated and, unless standardized, of equal variance.

    With ``method="classical"``, this is Mauchly's test, or Bartlett's for a correlation matrix.

    Parameters
    ----------
    model : PCA or EOF
        A fitted model of a covariance or correlation matrix.

    Returns
    -------
    HypothesisTestResult
        It has `statistic`, `p_value` and, for "classical", `df`. With fewer features than samples,
        `criterion` is Mauchly's W, or the determinant of the correlation matrix.

    References
    ----------
    * John, S. (1972). The distribution of a statistic used for testing sphericity of normal
      distributions. Biometrika 59, 169-173.
    * Schott, J. R. (2005). Testing for complete independence in high dimensions. Biometrika 92,
      951-956.
    * Chen, S. X., Zhang, L.-X. and Zhong, P.-S. (2010). Tests for high-dimensional covariance
      matrices. Journal of the American Statistical Association 105, 810-819.

    Examples
    --------
    >>> import fastpca as fp
    >>> pca = fp.PCA().fit_covariance([[1, 0.6], [0.6, 1]], n_samples=30)
    >>> round(fp.sphericity_test(pca, method="normal").criterion, 9)
    0.64
    """
    analysis = Analysis(model, X, "sphericity_test")
    method = common.select_method(analysis, method, n_effective)
    if method == "robust" and X is not None:
        return common.run_on_data(
            analysis, lambda prepared: _test_sphericity_of_data(analysis, prepared)
        )
    spectrum = analysis.whole_spectrum()
    n_features, block = spectrum.features, slice(0, spectrum.features)
    common.require_features(analysis, n_features)
    if method == "robust":
        rows = common.get_score_rows(analysis)
        if spectrum.is_correlation:
            rows = rows._replace(values=rows.values @ _get_used_components(spectrum))
            significance = _test_correlations(analysis, rows)
        else:
            significance = _test_block(analysis, rows, block, n_features)
    else:
        df = common.compute_normal_df(analysis, n_effective)
        if method == "classical":
            classical.require_full_rank(analysis, spectrum, df)
            return classical.run_sphericity_test(spectrum, df)
        if spectrum.is_correlation:
            common.require_samples(analysis, df)
            sum_squares = _sum_squared_correlations(analysis, spectrum)
            significance = sphericity.compute_schott_significance(sum_squares, n_features, df)
        else:
            significance = _run_normal_test(analysis, spectrum, block, df)
    is_full_rank = len(spectrum.values) == n_features
    criterion = float(np.exp(classical.compute_log_criterion(spectrum))) if is_full_rank else None
    return HypothesisTestResult(*significance, criterion=criterion)
