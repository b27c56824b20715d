"""The default intervals of `normal_theory`, from the spiked model and the whole spectrum."""

from typing import NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference import corrections
from fastpca.inference.corrections import Correction, Jackknife, LoadingCorrection
from fastpca.inference.leading_modes import AUTOREGRESSION_ORDER, BLOCK_LENGTH_MODES, LeadingModes
from fastpca.inference.separation import analyze_separation
from fastpca.inference.spectrum import Analysis, Spectrum
from fastpca.numerics import persistence
from fastpca.numerics.corrected_intervals import (
    FRACTION,
    POSITIVE,
    CorrectedIntervals,
    Runs,
    SamplingErrors,
)
from fastpca.numerics.spiked_model import WINDOW_LENGTH, estimate_spikes

LEADING_MODE_COUNT = BLOCK_LENGTH_MODES + WINDOW_LENGTH
MAX_GROUPS = 1000  # of rows, whose sums of squared scores give the errors


class Scores(NamedTuple):
    unit_vectors: np.ndarray  # of the leading modes, as rows
    is_serial: bool


def get_scores(analysis: Analysis, spectrum: Spectrum) -> Scores | None:
    model, sample = analysis.model, analysis.sample
    if sample is not None:
        vectors = spectrum.unit_scores
        return None if vectors is None else Scores(vectors, sample.time_order is not None)
    series = analysis.get_time_series()
    if series is None or model._is_weighted or len(series) != analysis.samples:
        return None
    vectors = to_host(series).T / abs(series).max(axis=0)[:, None].astype(float)
    return Scores(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), True)


def compute_design_effects(
    squares: np.ndarray, autocorrelations: np.ndarray, count: int
) -> np.ndarray:
    """The variance of the covariance of each pair of modes, relative to independent normal ones."""
    kurtosis_factors = (squares.shape[1] + 1) * (squares[:count] @ squares.T)
    products = autocorrelations[:count, None] * autocorrelations
    return np.asarray(kurtosis_factors * persistence.compute_mean_inflation(products))


def _compute_normal_errors(
    shares: np.ndarray, pooled_shares: np.ndarray, runs: Runs, precisions: np.ndarray
) -> tuple[SamplingErrors, SamplingErrors]:
    """Of log variances and logit shares. `precisions` are the degrees of freedom of one mode."""
    spans = [(mode, mode + 1) for mode in range(len(pooled_shares) - len(runs))] + runs
    lengths = np.array([stop - start for start, stop in spans])
    squares = shares * shares
    other_squares = np.array(
        [squares[:start].sum() + squares[stop:].sum() for start, stop in spans]
    )
    share_variances = (1 - lengths * pooled_shares) ** 2 / lengths + other_squares
    return tuple(  # type: ignore[return-value]
        SamplingErrors(np.sqrt(2 * variances / precisions), np.inf * lengths, 0.0 * lengths)
        for variances in (1 / lengths, share_variances / (1 - pooled_shares) ** 2)
    )


def _compute_deletion_changes(
    squares: np.ndarray, shares: np.ndarray, corrected_shares: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """How deleting each group of rows changes the corrected variances, and the shares.

    Both are in units of the total variance, with the components held fixed.
    """
    row_count = squares.shape[1]
    starts = np.arange(group_count) * row_count // group_count
    kept_fractions = 1 - np.diff(starts, append=row_count) / row_count
    ratios = (1 - np.add.reduceat(squares, starts, axis=1).T) / kept_fractions[:, None]
    variances = corrected_shares * ratios[:, : len(corrected_shares)]
    totals = ratios @ shares
    return variances - corrected_shares, variances / totals[:, None] - corrected_shares


def correct_variances(
    analysis: Analysis,
    modes: LeadingModes,
    shares: np.ndarray,
    corrected: np.ndarray,
    squares: np.ndarray | None,
    degrees_of_freedom: float,
) -> tuple[Correction, Correction]:
    """The intervals of variances and shares, around the `corrected` shares of the leading modes.

    `squares` has the squared unit scores for each of `shares`, if they are known.
    """
    assert modes.separation is not None
    runs = modes.runs
    reasons = corrections.find_reasons(modes, modes.separation.is_mixed)
    pooled_shares, share_reasons = corrections.pool_estimates(corrected, FRACTION, runs, reasons)
    units = analysis.total * corrections.compute_baseline_factors(
        analysis.model, modes.autocorrelations[: len(corrected)]
    )
    variances, reasons = corrections.pool_estimates(units * corrected, POSITIVE, runs, reasons)

    group_count = np.inf
    if squares is not None and squares.shape[1] >= 3:
        group_count = min(squares.shape[1] // modes.estimate_deletion_length(), MAX_GROUPS)
        jackknife = Jackknife(modes, group_count)
        variance_changes, share_changes = _compute_deletion_changes(
            squares, shares, corrected, group_count
        )
        variance_errors = jackknife.summarize(variances, units * variance_changes, POSITIVE)
        share_errors = jackknife.summarize(pooled_shares, share_changes, FRACTION)
    else:
        precisions = degrees_of_freedom * modes.get_pooled_slopes()
        variance_errors, share_errors = _compute_normal_errors(
            shares, pooled_shares, runs, precisions
        )
    return (
        Correction(CorrectedIntervals(POSITIVE, variances, variance_errors, runs), reasons),
        Correction(CorrectedIntervals(FRACTION, pooled_shares, share_errors, runs), share_reasons),
    )


def _square_scores(
    vectors: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Squared scores, the share that each row represents, and the row index of each mode.

    Modes without scores share one more row, the mean of the last known ones.
    """
    known_count = len(vectors)
    indices = np.minimum(np.arange(len(shares)), known_count)
    squares = np.empty((indices[-1] + 1, vectors.shape[1]))
    np.square(vectors, out=squares[:known_count])
    if known_count < len(shares):
        squares[-1] = squares[known_count - WINDOW_LENGTH : known_count].mean(axis=0)
    return squares, np.bincount(indices, shares), indices


def correct_spikes(
    analysis: Analysis, spectrum: Spectrum, couplings: np.ndarray, n_effective: float | None
) -> tuple[Correction, Correction, LoadingCorrection]:
    """Of the variances, shares and loadings.

    `couplings[i, j]` is ``l_i * l_j / (l_i - l_j) ** 2`` for each mode i of the model.
    """
    assert spectrum.components is not None
    count, shares = analysis.count, spectrum.values / analysis.total
    degrees_of_freedom = float(analysis.freedom(n_effective or analysis.samples))
    scores = get_scores(analysis, spectrum) if n_effective is None else None
    is_serial = scores is not None and scores.is_serial
    vectors = None if scores is None else scores.unit_vectors
    leading = slice(max(count + WINDOW_LENGTH, LEADING_MODE_COUNT))
    autocorrelations = np.zeros(len(shares))
    if vectors is not None and is_serial:
        autocorrelations = persistence.estimate_autocorrelations(vectors.T)
        autocorrelations[:LEADING_MODE_COUNT] = persistence.estimate_autocorrelations(
            vectors[:LEADING_MODE_COUNT].T, AUTOREGRESSION_ORDER
        )
    leading_vectors = None if vectors is None else vectors[leading]
    separation = analyze_separation(
        shares[leading], len(shares), degrees_of_freedom, autocorrelations[leading], leading_vectors
    )
    series = leading_vectors.T if leading_vectors is not None and is_serial else None
    modes = LeadingModes(count, series, autocorrelations[leading], separation)
    runs, extended_count = modes.runs, count + modes.extra_mode_count

    squares, square_shares = None, shares
    design_effects = np.ones((extended_count, len(shares)))
    if vectors is not None:
        squares, square_shares, indices = _square_scores(vectors, shares)
        autocorrelations = np.append(autocorrelations, autocorrelations[-1])[: len(squares)]
        design_effects = compute_design_effects(squares, autocorrelations, extended_count)[
            :, indices
        ]
    for start, stop in runs:  # tied modes are pooled instead
        design_effects[start:stop, start:stop] = 0
    corrected = estimate_spikes(shares, degrees_of_freedom, design_effects)
    variance_correction, share_correction = correct_variances(
        analysis, modes, square_shares, corrected, squares, degrees_of_freedom
    )

    weights = (
        couplings * design_effects[:count] * (corrected / shares[:extended_count])[:count, None]
    )
    loadings = corrections.correct_loadings(
        spectrum.components[:count],
        weights @ spectrum.components**2 / degrees_of_freedom,
        np.inf if squares is None else squares.shape[1] - 1,
        corrections.add_reason(variance_correction.reasons, separation.is_mixed, corrections.MIXED),
    )
    return variance_correction, share_correction, loadings
