"""The default intervals: bias-corrected, and absent for modes for which they do not hold.

To first order in a spiked model of any shape, a sample eigenvalue exceeds the population's by a
multiple of 1 / n_samples. So the jackknife removes the whole bias, and it sees standardization,
weights and persistence. Bootstrap replicates do not: their repeated rows widen the noise bulk.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fastpca.inference.leading_modes import BLOCK_LENGTH_MODES, LeadingModes
from fastpca.numerics import persistence
from fastpca.numerics.corrected_intervals import (
    BOUND_TOLERANCE,
    CorrectedIntervals,
    Domain,
    Runs,
    SamplingErrors,
    append_run_means,
    restore_order,
    summarize_jackknife,
)

type Reasons = tuple[str | None, ...]  # for each mode, why it has no interval

IN_BULK = "inside the noise bulk, or tied with 4 modes"
MIXED = "not separated from a neighbor"
LOCALIZED = "one sample has most of its variance"
BIASED = "bias too large to correct"
TOO_FEW_GROUPS = "fewer than 3 samples or blocks"
NO_VARIANCE = "beyond the rank"

MAX_RELATIVE_BIAS = 3  # in standard errors
MAX_FLOOR_RATIO = 3  # for a seasonal cycle, whose variance is far steadier than an autoregression's


def add_reason(reasons: Reasons, applies: np.ndarray, reason: str) -> Reasons:
    """Modes keep the first reason that applies."""
    return tuple(
        previous or (reason if applies[mode] else None) for mode, previous in enumerate(reasons)
    )


def find_reasons(modes: LeadingModes, is_mixed: np.ndarray) -> Reasons:
    """For variances and shares. Only those of a real PCA have intervals that allow for ties."""
    reasons: Reasons = (None,) * modes.mode_count
    if modes.separation is None:
        return add_reason(reasons, is_mixed, MIXED)
    reasons = add_reason(reasons, modes.separation.is_in_bulk, IN_BULK)
    return add_reason(reasons, modes.separation.is_localized, LOCALIZED)


def _get_mask(reasons: Reasons) -> np.ndarray:
    return np.array([reason is not None for reason in reasons])


class Correction(NamedTuple):
    """The default intervals of a statistic that has one value for each mode."""

    intervals: CorrectedIntervals
    reasons: Reasons

    @property
    def values(self) -> np.ndarray:
        return self.intervals.values[: len(self.reasons)]

    def compute_limits(self, level: float) -> np.ndarray:
        return self.intervals.compute_limits(level)


class LoadingCorrection(NamedTuple):
    """The default intervals of loadings, as modes by features."""

    values: np.ndarray
    standard_errors: np.ndarray
    degrees_of_freedom: float
    reasons: Reasons
    bound: float  # of the absolute value of a loading

    def compute_limits(self, level: float) -> np.ndarray:
        half_widths = stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.standard_errors
        limits = np.array([self.values - half_widths, self.values + half_widths])
        return limits.clip(-self.bound, self.bound)


def pool_estimates(
    values: np.ndarray, domain: Domain, runs: Runs, reasons: Reasons
) -> tuple[np.ndarray, Reasons]:
    """The corrected values of modes and runs, with NaN for those that get no interval."""
    count = len(reasons)
    values = restore_order(append_run_means(values, count, runs), runs)
    if np.isfinite(domain.upper):  # a single mode has a share of exactly 1
        values[abs(values - domain.upper) < BOUND_TOLERANCE] = np.nextafter(domain.upper, 0)
    values[~domain.contains(values)] = np.nan
    reasons = add_reason(reasons, np.isnan(values), BIASED)
    values[:count][_get_mask(reasons)] = np.nan
    return values, reasons


def _allow_for_remaining_bias(
    values: np.ndarray,
    estimates: np.ndarray,
    errors: SamplingErrors,
    domain: Domain,
    reasons: Reasons,
) -> Correction:
    """A first-order correction is taken to be uncertain by half its size, and a large one fails."""
    biases, stds = domain.scale_changes(values, estimates - values), errors.standard_errors
    reasons = add_reason(reasons, abs(biases) > MAX_RELATIVE_BIAS * stds + 1e-9, BIASED)
    values = np.where(_get_mask(reasons), np.nan, values)
    errors = errors._replace(standard_errors=np.hypot(stds, biases / 2))
    return Correction(CorrectedIntervals(domain, values, errors, []), reasons)


def correct_loadings(
    loadings: np.ndarray, variances: np.ndarray, degrees_of_freedom: float, reasons: Reasons
) -> LoadingCorrection:
    """Divide sample vectors by their cosines with the population's.

    `variances` are those of the quotients, so that their sum is the squared tangent.
    """
    squared_norms = (loadings * loadings).sum(axis=1, keepdims=True)
    squared_tangents = variances.sum(axis=1, keepdims=True) / np.maximum(squared_norms, 1e-300)
    secants = np.where(_get_mask(reasons)[:, None], np.nan, np.sqrt(1 + squared_tangents))
    bound = 1.0 if np.allclose(squared_norms, 1, atol=1e-4) else np.inf
    values = (loadings * secants).clip(-bound, bound)
    return LoadingCorrection(values, np.sqrt(variances), degrees_of_freedom, reasons, bound)


def compute_baseline_factors(model: Any, autocorrelations: np.ndarray) -> np.ndarray:
    """What restores the variance that a fitted seasonal cycle and trend absorb from each mode."""
    calendar = getattr(model, "_calendar", None)
    if calendar is None or model.standardize:
        return np.ones(len(autocorrelations))
    lost = persistence.count_baseline_degrees(
        autocorrelations, calendar.terms - calendar.has_trend, has_trend=calendar.has_trend
    )
    return np.asarray(1 / np.maximum(1 - lost / (model.n_samples_ - 1), 0.5))


@dataclass(frozen=True)
class Jackknife:
    """Replicates that each lack 1 of `group_count` groups of rows, or runs of serial rows."""

    modes: LeadingModes
    group_count: float

    def _compute_truncation_factors(self, autocorrelations: np.ndarray) -> np.ndarray:
        """Blocks miss the correlation across their ends. These factors restore it."""
        if self.modes.scores is None:
            return np.ones(len(autocorrelations))
        row_count = len(self.modes.scores)
        return persistence.compute_truncation_factors(
            autocorrelations.clip(0), row_count / self.group_count, row_count
        )

    def _compute_cross_factors(self, count: int) -> np.ndarray:
        """For products of a mode's scores with those of others, which cause bias and rotation."""
        first = self.modes.autocorrelations[:count, None]
        others = self.modes.autocorrelations[:BLOCK_LENGTH_MODES].clip(-abs(first), abs(first))
        return self._compute_truncation_factors((first * others).mean(axis=1))

    def _compute_variance_factors(self, replicate_count: int) -> np.ndarray:
        """For the variances of the modes, including the extra ones.

        A few blocks give a noisy error, which is lowest when the estimate is too low. So it is
        raised to that of an autoregression with normal, or the observed lighter, tails.
        """
        count = self.modes.mode_count + self.modes.extra_mode_count
        correlations = self.modes.autocorrelations[:count] ** 2
        factors = self._compute_truncation_factors(correlations)
        if self.modes.scores is None:
            return factors
        magnitudes = abs(self.modes.scores[:, :count]).astype(float)
        squares = (magnitudes / np.maximum(magnitudes.max(axis=0), 1e-300)) ** 2
        row_count, known = len(squares), slice(squares.shape[1])
        block_variances = persistence.compute_block_variances(
            squares, round(row_count / self.group_count), replicate_count
        )
        floors = np.minimum(squares.var(axis=0), 2 * squares.mean(axis=0) ** 2) / row_count
        floors *= persistence.compute_mean_inflation(correlations[known])
        ratios = floors / np.maximum(block_variances * factors[known], 1e-300)
        factors[known] *= ratios.clip(1, MAX_FLOOR_RATIO)
        return factors

    def summarize(self, values: np.ndarray, changes: np.ndarray, domain: Domain) -> SamplingErrors:
        """`values` are pooled, and `changes` are replicates by modes."""
        count, runs = self.modes.mode_count, self.modes.runs
        changes = append_run_means(changes - changes.mean(axis=0), count, runs)
        errors = summarize_jackknife(domain.scale_changes(values, changes), self.group_count)
        factors = self._compute_variance_factors(len(changes))
        factors = append_run_means(factors, count, runs) / self.modes.get_pooled_slopes()
        return errors._replace(standard_errors=errors.standard_errors * np.sqrt(factors))

    def correct(
        self, estimates: np.ndarray, replicates: np.ndarray, domain: Domain, reasons: Reasons
    ) -> Correction:
        """`estimates` and `replicates` include the extra modes."""
        if self.group_count < 3:
            return refuse_all(domain, len(reasons), TOO_FEW_GROUPS)
        changes = replicates - estimates
        biases = (self.group_count - 1) * changes.mean(axis=0)
        values = estimates - biases * self._compute_cross_factors(len(estimates))
        values, reasons = pool_estimates(values, domain, self.modes.runs, reasons)
        errors = self.summarize(values, changes, domain)
        if self.modes.separation is None:  # only a PCA's bias is known to be linear in 1 / n
            return _allow_for_remaining_bias(values, estimates, errors, domain, reasons)
        return Correction(CorrectedIntervals(domain, values, errors, self.modes.runs), reasons)

    def correct_loadings(
        self,
        loadings: np.ndarray,
        mean_squares: np.ndarray,
        inflations: np.ndarray,
        reasons: Reasons,
    ) -> LoadingCorrection:
        """From the variances of the replicates, and each eigenvalue divided by its corrected value.

        The jackknife variance of a sample vector, times that ratio, is the variance of the vector
        divided by its cosine with the population's.
        """
        factors = max(self.group_count - 1, 0) * inflations
        if self.group_count >= 3:
            factors = factors * self._compute_cross_factors(len(loadings))
        variances = mean_squares * factors[:, None]
        return correct_loadings(loadings, variances, self.group_count - 1, reasons)

    def correct_by_bootstrap(
        self,
        estimates: np.ndarray,
        replicates: np.ndarray,
        deletions: np.ndarray,
        domain: Domain,
        reasons: Reasons,
    ) -> Correction:
        """For statistics that need not be smooth, or resamples that the user drew.

        The jackknife's `deletions` give only the shape of the distribution.
        """
        if self.group_count < 3:
            return refuse_all(domain, len(reasons), TOO_FEW_GROUPS)
        values, reasons = pool_estimates(
            2 * estimates - replicates.mean(axis=0), domain, [], reasons
        )
        ungrouped = replace(self, modes=replace(self.modes, separation=None))
        errors = ungrouped.summarize(values, deletions, domain)
        changes = domain.scale_changes(values, replicates - estimates)
        stds = changes.std(axis=0, ddof=1)
        factors = self._compute_truncation_factors(self.modes.autocorrelations[: len(stds)] ** 2)
        degrees_of_freedom = np.minimum(errors.degrees_of_freedom, len(replicates) - 1)
        errors = SamplingErrors(stds * np.sqrt(factors), degrees_of_freedom, errors.skewness)
        return _allow_for_remaining_bias(values, estimates, errors, domain, reasons)

    def correct_loadings_by_bootstrap(
        self, loadings: np.ndarray, variances: np.ndarray, reasons: Reasons
    ) -> LoadingCorrection:
        """From the variances of the resamples, for the cases of `correct_by_bootstrap`."""
        if self.group_count >= 3:
            variances = variances * self._compute_cross_factors(len(loadings))[:, None]
        return correct_loadings(loadings, variances, self.group_count - 1, reasons)


def refuse_all(domain: Domain, mode_count: int, reason: str) -> Correction:
    missing = np.full(mode_count, np.nan)
    intervals = CorrectedIntervals(domain, missing, SamplingErrors(missing, missing, missing), [])
    return Correction(intervals, (reason,) * mode_count)
