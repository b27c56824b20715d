"""The population eigenvalue of one mode and its error, from a few leading modes and the trace."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc, expit, ndtri, stdtr

from fastpca.numerics import persistence
from fastpca.numerics.spiked_model import estimate_spikes
from fastpca.numerics.u_statistics import Significance

# The sum of the squared couplings of a mode with all but its nearest neighbor. It is 1 less the
# derivative of the sample eigenvalue by the population's, and reaches 1 at the edge of the noise.
MAX_COUPLING = 0.1
MIN_STUDENT_DF = 3


class Spike(NamedTuple):
    value: float  # NaN if the mode is not separated from the others
    added_variance: float  # of the logarithm of `value`, from the coupling with other modes


class ScoreMoments(NamedTuple):
    """How the scores of one mode depart from independent normal ones."""

    design_effects: np.ndarray  # as for `estimate_spikes`; the last is that of all later modes
    lost_df: float  # to the mean of a persistent series, beyond one
    variance_factor: float  # of the squared scores' mean, relative to normal data
    student_df: float  # of `variance_factor`
    max_leverage: float  # the largest fraction of the mode's variance in one sample


def estimate_spike(
    shares: np.ndarray, mode_index: int, later_count: int, df: float, design_effects: np.ndarray
) -> Spike:
    """`shares` are the leading eigenvalues over the trace. The `later_count` others count as equal.

    `design_effects` has one entry for each share, and one for the others.
    """
    share, effects = shares[mode_index], design_effects[:-1].copy()
    effects[mode_index] = 0
    variances = effects * share * shares / df
    squared_gaps = (share - shares) ** 2
    # The expansion fails for a neighbor within sampling error, whose term is therefore damped.
    denominators = np.maximum(squared_gaps + 2 * variances, 1e-300)
    couplings = effects * np.minimum(share, shares) ** 2 / df / denominators
    damped = np.zeros((mode_index + 1, len(shares)))
    damped[mode_index] = effects * squared_gaps / denominators
    value = float(estimate_spikes(shares, df, damped)[mode_index])
    later_coupling = 0.0
    if later_count and (later_sum := 1 - shares.sum()) > 0:
        # The larger root of ``value = spike + spike * pull / (spike - noise)`` (Paul 2007).
        noise, pull = later_sum / later_count, design_effects[-1] * later_sum / df * value / share
        half = (value - noise - pull) / 2
        if not half > math.sqrt(noise * pull):
            return Spike(math.nan, math.nan)
        excess = half + math.sqrt(half**2 - noise * pull)
        value, later_coupling = noise + excess, noise * pull / excess**2
    coupling = couplings.sum() + later_coupling
    if coupling - couplings.max() > MAX_COUPLING:
        return Spike(math.nan, math.nan)
    # If a neighbor is tied, the error is half the gap. Weight that by the probability of a tie.
    tie_statistics = squared_gaps / (4 * variances).clip(1e-300)
    tie_probabilities = expit(-tie_statistics / 2)
    tie_variance = (effects * tie_statistics) @ tie_probabilities / df
    return Spike(value, 2 * coupling / (1 - coupling) / df + float(tie_variance))


def compute_score_moments(
    scores: np.ndarray, row_squares: np.ndarray, lag_sum: float | None, mode_index: int
) -> ScoreMoments:
    """From the leading `scores`, and the squared norms of the whole rows.

    `lag_sum` is the sum of the products of successive rows, or None if they are not a series.
    """
    n_samples = len(scores)
    squares = scores**2
    later_squares = (row_squares - squares.sum(axis=1)).clip(0)
    squares = np.c_[squares, later_squares]
    sums = squares.sum(axis=0).clip(1e-300)
    mode_squares = squares[:, mode_index] * (n_samples / sums[mode_index])
    design_effects = mode_squares @ squares / sums
    inflation, kurtosis_inflation, lost_df = 1.0, 1.0, 0.0
    if lag_sum is not None:
        later_correlation = (lag_sum - np.vdot(scores[1:], scores[:-1])) / sums[-1]
        correlations = np.append(persistence.estimate_autocorrelations(scores), later_correlation)
        correlation = correlations[mode_index]
        inflations = persistence.compute_mean_inflation(correlation * correlations.clip(-1, 1))
        design_effects, inflation = design_effects * inflations, inflations[mode_index]
        kurtosis_inflation = float(persistence.compute_mean_inflation(correlation**4))
        lost_df = float(persistence.compute_mean_inflation(correlation, n_samples)) - 1
    deviations = (mode_squares - 1) ** 2
    df = n_samples - 1 - lost_df
    variance = max(deviations.mean(), 1e-12) * (df + 2) / max(df - 1, 1)
    student_df = 2 * n_samples * variance**2 / max(deviations.var(), 1e-300) / kurtosis_inflation
    return ScoreMoments(
        design_effects,
        lost_df,
        inflation * variance / 2,
        max(student_df, MIN_STUDENT_DF),
        mode_squares.max() / n_samples,
    )


def compute_log_variance(spike: Spike, df: float, moments: ScoreMoments | None) -> float:
    """The variance of the logarithm of `spike.value`."""
    return 2 * (1 if moments is None else moments.variance_factor) / df + spike.added_variance


def compute_ratio_significance(
    ratio: float, log_variance: float, moments: ScoreMoments | None
) -> Significance:
    """The two-sided test that `ratio`, an estimated eigenvalue over its null value, has mean 1."""
    if moments is None:
        df = 2 / log_variance
        lower_tail, upper_tail = chdtr(df, df * ratio), chdtrc(df, df * ratio)
        tail = min(lower_tail, upper_tail)
        statistic = math.copysign(ndtri(max(tail, 1e-300)), lower_tail - upper_tail)
        return Significance(statistic, float(2 * tail))
    statistic = (math.log(ratio) + log_variance / 2) / math.sqrt(log_variance)
    return Significance(statistic, float(2 * stdtr(moments.student_df, -abs(statistic))))
