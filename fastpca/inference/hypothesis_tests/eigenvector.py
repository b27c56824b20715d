"""The test of one population eigenvector."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from fastpca.docstrings import TEST_ENTRIES, add_shared_entries
from fastpca.inference.hypothesis_tests import classical, common, eigenvalue
from fastpca.inference.hypothesis_tests.common import HypothesisTestResult, Rows
from fastpca.inference.normal import require_covariance
from fastpca.inference.sample import Prepared
from fastpca.inference.spectrum import Analysis, is_correlation
from fastpca.inputs.arrays import as_numbers
from fastpca.inputs.counts import check_integer
from fastpca.numerics import eigenvalue_tests, eigenvector_tests
from fastpca.numerics.eigenvalue_tests import ScoreMoments
from fastpca.numerics.u_statistics import Significance

# The fraction of the test's level that goes to the position of the vector among the modes.
ORDER_LEVEL = 0.1
DECISIVE_P_VALUE = 1e-4  # below which the position is not worth another read of the data


def _check_vector(analysis: Analysis, vector: Any) -> np.ndarray:
    vector = as_numbers(analysis.labels.columns.arrange(vector, "vector"), "vector")
    vector = np.where(analysis.labels.mask, 0, vector)
    if vector.dtype.kind == "c" or not 0 < abs(vector).max() < np.inf:
        raise ValueError("vector must be real and finite, and not all zero.")
    vector = vector.astype(float) / abs(vector).max()
    return np.asarray(vector / np.linalg.norm(vector))


def _require_used_features(direction: np.ndarray, used: np.ndarray) -> None:
    if np.count_nonzero(direction[used]) < np.count_nonzero(direction):
        raise ValueError("vector must be zero at features that are constant or have no weight.")


def _add_order_test(
    significance: Significance,
    analysis: Analysis,
    mode_index: int,
    variance: float,
    n_features: int,
    df: float,
    get_moments: Callable[[], ScoreMoments] | None,
) -> HypothesisTestResult:
    """Also reject an eigenvector of another mode, by the `variance` along it.

    Under the null that lies between the mode's corrected and sample eigenvalues, but for errors
    no larger than those of two independent variances.
    """

    def compute_order_p_value(moments: ScoreMoments | None) -> float:
        estimate = eigenvalue.estimate_eigenvalue(analysis, mode_index, n_features, df, moments)
        sample_value = float(analysis.variances[mode_index])
        distance = math.log(max(variance / sample_value, 1e-300))
        if distance < 0:  # NaN for a mode inside the noise, whose variance may be much lower
            distance = math.log(min(estimate.value, sample_value) / sample_value) - distance
        if not distance > 0:
            return 1.0
        uncoupled = eigenvalue_tests.Spike(sample_value, 0.0)
        log_variance = 2 * eigenvalue_tests.compute_log_variance(uncoupled, df, moments)
        return float(2 * ndtr(-distance / math.sqrt(log_variance))) / ORDER_LEVEL

    if significance.p_value < DECISIVE_P_VALUE:
        return HypothesisTestResult(*significance)
    p_value = compute_order_p_value(None)
    if p_value < significance.p_value and get_moments is not None:
        p_value = compute_order_p_value(get_moments())
    if p_value < significance.p_value:
        significance = Significance(float(-ndtri(max(p_value, 1e-300))), p_value)
    return HypothesisTestResult(*significance)


def _test_data(
    analysis: Analysis, prepared: Prepared, direction: np.ndarray, mode_index: int
) -> HypothesisTestResult:
    n_features, df = len(prepared.columns), analysis.freedom(analysis.samples)
    common.require_features(analysis, n_features)
    common.require_samples(analysis, df)
    require_covariance(analysis, is_correlation(prepared))
    _require_used_features(direction, prepared.columns)
    direction, data = direction[prepared.columns], common.read_data(analysis, prepared)
    if isinstance(data, Rows):
        sum_squares = np.linalg.norm(data.values @ direction) ** 2
        significance = eigenvector_tests.compute_row_significance(
            data.values, data.regressors, direction, is_series=data.is_series
        )
    else:
        sum_squares = direction @ data.matrices.sum(axis=0) @ direction
        significance = eigenvector_tests.compute_scatter_significance(data, direction)
    return _add_order_test(
        significance,
        analysis,
        mode_index,
        float(prepared.variances(sum_squares)),
        n_features,
        df,
        lambda: eigenvalue.read_score_moments(analysis, prepared, mode_index),
    )


@add_shared_entries(TEST_ENTRIES)
def eigenvector_test(
    model: Any,
    X: Any = None,
    *,
    mode: int,
    vector: Any,
    method: str = "auto",
    n_effective: float | None = None,
) -> HypothesisTestResult:
    """Test that the population component of a mode has the direction of `vector`.

    It rejects if the scores along `vector` are correlated with those in other directions, or if
    their variance is clearly that of another mode. With ``method="classical"``, this is Anderson's
    test.

    Parameters
    ----------
    mode : int
        The mode, counted from 1.
    vector : array-like of shape (n_features,)
        Direction under the null hypothesis, of any norm. It must not be derived from the data.

    Returns
    -------
    HypothesisTestResult
        It has `statistic`, `p_value` and, for "classical", `df`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 3.7.3.
    * Anderson, T. W. (1963). Asymptotic theory for principal component analysis. Annals of
      Mathematical Statistics 34, 122-148.
    * Hallin, M., Paindaveine, D. and Verdebout, T. (2010). Optimal rank-based testing for principal
      components. Annals of Statistics 38, 3245-3299.

    Examples
    --------
    >>> import fastpca as fp
    >>> pca = fp.PCA().fit_covariance([[4, 0], [0, 1]], n_samples=101)
    >>> round(fp.eigenvector_test(pca, mode=1, vector=[3, 4], method="classical").statistic, 9)
    144.0
    """
    analysis = Analysis(model, X, "eigenvector_test")
    mode_index = check_integer(mode, "mode", 1, analysis.count) - 1
    direction = _check_vector(analysis, vector)
    method = common.select_method(analysis, method, n_effective)
    if method == "robust" and X is not None:
        return common.run_on_data(
            analysis, lambda prepared: _test_data(analysis, prepared, direction, mode_index)
        )
    spectrum = analysis.whole_spectrum(with_components=True)
    assert spectrum.components is not None
    n_features, cosines = spectrum.features, spectrum.components @ direction
    common.require_features(analysis, n_features)
    require_covariance(analysis, spectrum.is_correlation)
    _require_used_features(direction, spectrum.components.any(axis=0))
    is_robust = method == "robust"
    if is_robust:
        df = analysis.freedom(analysis.samples)
    else:
        df = common.compute_normal_df(analysis, n_effective)
    if method == "classical":
        classical.require_full_rank(analysis, spectrum, df)
        return classical.run_anderson_test(spectrum.values, cosines, mode_index, df)
    common.require_samples(analysis, df)
    if is_robust:
        # One more coordinate holds the part of the direction that no sample has.
        rows, coordinates = common.get_score_rows(analysis), cosines
        if len(cosines) < n_features:
            rows = rows._replace(values=np.pad(rows.values, ((0, 0), (0, 1))))
            coordinates = np.append(cosines, math.sqrt(max(1 - cosines @ cosines, 0)))
        significance = eigenvector_tests.compute_row_significance(
            rows.values, rows.regressors, coordinates, is_series=True, n_features=n_features
        )
    else:
        significance = eigenvector_tests.compute_normal_significance(
            spectrum.values.astype(float), cosines, n_features, df
        )
    return _add_order_test(
        significance,
        analysis,
        mode_index,
        float(cosines**2 @ spectrum.values),
        n_features,
        df,
        (lambda: eigenvalue.get_score_moments(analysis, mode_index)) if is_robust else None,
    )
