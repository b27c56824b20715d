"""The test of one population eigenvalue."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.docstrings import TEST_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_positive
from fastpca.inference.hypothesis_tests import classical, common
from fastpca.inference.hypothesis_tests.common import HypothesisTestResult
from fastpca.inference.normal import require_covariance
from fastpca.inference.sample import Prepared, terms_of
from fastpca.inference.spectrum import Analysis, is_correlation
from fastpca.inputs.counts import check_integer
from fastpca.numerics import eigenvalue_tests
from fastpca.numerics.eigenvalue_tests import ScoreMoments
from fastpca.numerics.spiked_model import WINDOW_LENGTH
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array, compact

MAX_LEVERAGE = 0.5


class EigenvalueEstimate(NamedTuple):
    value: float  # NaN if the mode is not separated from the others
    log_variance: float
    moments: ScoreMoments | None  # None for normal data


def _project_tall(tiles: Tiles, positions: Array, axes: Array, n_samples: int) -> tuple[Any, ...]:
    xp = tiles.backend.xp
    columns, lag_sum = xp.zeros((n_samples, len(axes) + 1)), xp.zeros(1)
    for row_slice, tile in tiles:
        rows = compact(to_host(positions[row_slice]))
        columns[rows, :-1] = tile @ axes.T
        columns[rows, -1] = xp.einsum("ij,ij->i", tile, tile)
        lag_sum += xp.einsum("ij,ij", tile[1:], tile[:-1])
    return columns, lag_sum


def _project_wide(tiles: Tiles, axes: Array) -> tuple[Any, ...]:
    xp = tiles.backend.xp
    columns, lag_sum = xp.zeros((tiles.size, len(axes) + 1)), xp.zeros(1)
    for column_slice, tile in tiles:
        columns[:, :-1] += (axes[:, column_slice] @ tile).T
        columns[:, -1] += xp.einsum("ij,ij->j", tile, tile)
        lag_sum += xp.einsum("ij,ij", tile[:, 1:], tile[:, :-1])
    return columns, lag_sum


def read_score_moments(analysis: Analysis, prepared: Prepared, mode_index: int) -> ScoreMoments:
    """In one read of the data."""
    tiles, backend, n_samples = prepared.tiles, prepared.backend, len(prepared.rows)
    mode_count = min(mode_index + WINDOW_LENGTH, analysis.count)
    axes = to_host(analysis.model.components_[:mode_count])[:, prepared.columns].astype(float)
    if tiles.is_tall:
        positions = backend.xp.arange(n_samples)
        sums = tiles.total(_project_tall, (positions,), backend.asarray(axes), n_samples)
    else:
        sums = tiles.total(_project_wide, (backend.asarray(axes),))
    columns, lag_sum = map(to_host, sums)
    series_sum = float(lag_sum[0]) if common.is_series(analysis) else None
    return eigenvalue_tests.compute_score_moments(
        columns[:, :-1], columns[:, -1], series_sum, mode_index
    )


def get_score_moments(analysis: Analysis, mode_index: int) -> ScoreMoments:
    """From the scores that the model keeps."""
    scores = common.get_score_rows(analysis).values
    return eigenvalue_tests.compute_score_moments(
        scores[:, : mode_index + WINDOW_LENGTH],
        np.vecdot(scores, scores),
        float(np.vdot(scores[1:], scores[:-1])),
        mode_index,
    )


def estimate_eigenvalue(
    analysis: Analysis, mode_index: int, n_features: int, df: float, moments: ScoreMoments | None
) -> EigenvalueEstimate:
    """The population eigenvalue, from the model's modes up to a few after `mode_index`."""
    shares = analysis.variances[: mode_index + WINDOW_LENGTH].astype(float) / analysis.total
    model, design_effects = analysis.model, np.ones(len(shares) + 1)
    unit = analysis.total * (analysis.samples - model.ddof) / analysis.freedom(analysis.samples)
    if moments is not None:
        design_effects = moments.design_effects
        # A mean and a trend absorb more of a persistent series, and seasonal means do not.
        smooth_count = terms_of(model) if terms_of(model) <= 2 else model._calendar.has_trend
        retained_df = max(df - moments.lost_df * smooth_count, df / 2)
        unit, df = unit * df / retained_df, retained_df
    spike = eigenvalue_tests.estimate_spike(
        shares, mode_index, n_features - len(shares), df, design_effects
    )
    log_variance = eigenvalue_tests.compute_log_variance(spike, df, moments)
    return EigenvalueEstimate(spike.value * unit, log_variance, moments)


@add_shared_entries(TEST_ENTRIES)
def eigenvalue_test(
    model: Any,
    X: Any = None,
    *,
    mode: int,
    value: float,
    method: str = "auto",
    n_effective: float | None = None,
) -> HypothesisTestResult:
    """Test, against a two-sided alternative, that a mode's population variance is `value`.

    The sample eigenvalue is first corrected for the bias from the other modes. A mode that is not
    separated from several others, as within the noise, has no such correction and raises an error.
    ``method="classical"`` assumes that the sample eigenvalue is unbiased and normal.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data.
    mode : int
        The mode, counted from 1.
    value : float
        Its variance under the null hypothesis.

    Returns
    -------
    HypothesisTestResult
        It has `statistic`, which is positive if the estimate exceeds `value`, and `p_value`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 3.7.3.
    * Paul, D. (2007). Asymptotics of sample eigenstructure for a large dimensional spiked
      covariance model. Statistica Sinica 17, 1617-1642.

    Examples
    --------
    >>> import fastpca as fp
    >>> pca = fp.PCA().fit_covariance([[12, 0], [0, 5]], n_samples=201)
    >>> round(fp.eigenvalue_test(pca, mode=1, value=10, method="classical").p_value, 4)
    0.0455
    """
    analysis = Analysis(model, X, "eigenvalue_test")
    mode_index = check_integer(mode, "mode", 1, analysis.count) - 1
    value = check_positive(value, "value")

    def read_data(prepared: Prepared) -> tuple[int, ScoreMoments | None]:
        require_covariance(analysis, is_correlation(prepared))
        is_robust = method == "robust"
        moments = read_score_moments(analysis, prepared, mode_index) if is_robust else None
        return len(prepared.columns), moments

    method = common.select_method(analysis, method, n_effective)
    if X is None:
        spectrum = analysis.spectrum()
        require_covariance(analysis, spectrum.is_correlation)
        n_features = spectrum.features
        moments = get_score_moments(analysis, mode_index) if method == "robust" else None
    else:
        n_features, moments = common.run_on_data(analysis, read_data)
    is_normal = moments is None
    n_samples = (
        analysis.effective_samples(n_effective)[mode_index] if is_normal else analysis.samples
    )
    df = float(analysis.freedom(n_samples))
    if method == "classical":
        return classical.run_eigenvalue_test(analysis.variances[mode_index] / value, df)
    common.require_samples(analysis, df)
    estimate = estimate_eigenvalue(analysis, mode_index, n_features, df, moments)
    if math.isnan(estimate.value):
        raise ValueError(
            f"mode={mode} is not separated from the modes around it, so its sample eigenvalue "
            "does not estimate a population one. Use fp.bartlett_test for their equality."
        )
    if moments is not None and moments.max_leverage > MAX_LEVERAGE:
        raise ValueError(
            f"One sample has {moments.max_leverage:.0%} of the variance of mode={mode}, which is "
            "too much for a test. Find it with fp.leave_one_out, or use fp.RobustPCA."
        )
    return HypothesisTestResult(
        *eigenvalue_tests.compute_ratio_significance(
            estimate.value / value, estimate.log_variance, moments
        )
    )
