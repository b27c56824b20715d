"""Student intervals around bias-corrected estimates, on a log or logit scale."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri, stdtrit

type Runs = list[tuple[int, int]]  # (start, stop) of successive modes that may be tied

# A replicate stays at least this fraction of the estimate's distance from a bound.
MIN_RELATIVE_DISTANCE = 0.05
# This close to 1, the changes of a share or a correlation are mostly rounding errors.
BOUND_TOLERANCE = 1e-9


class Domain(NamedTuple):
    """The range of a statistic. Its scale is ``log(value - lower) - log(upper - value)``."""

    lower: float
    upper: float

    def contains(self, values: np.ndarray) -> np.ndarray:
        return (self.lower < values) & (values < self.upper)

    def to_scale(self, values: np.ndarray) -> np.ndarray:
        upper_term = 0 if math.isinf(self.upper) else np.log(self.upper - values)
        return np.asarray(np.log(values - self.lower) - upper_term)

    def from_scale(self, values: np.ndarray) -> np.ndarray:
        if math.isinf(self.upper):
            return np.asarray(self.lower + np.exp(np.minimum(values, 700)))
        return np.asarray(self.lower + (self.upper - self.lower) * expit(values))

    def scale_changes(self, values: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """``to_scale(values + changes) - to_scale(values)``, which stays finite."""
        below, above = (
            np.log1p(np.maximum(changes / (values - bound), MIN_RELATIVE_DISTANCE - 1))
            for bound in self
        )
        return np.asarray(below - above)

    def compute_slopes(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(1 / (values - self.lower) + 1 / (self.upper - values))

    def compute_concavities(self, values: np.ndarray) -> np.ndarray:
        """The negative second derivative of the scale, divided by its squared slope."""
        return np.asarray(1 - 2 * (values - self.lower) / (self.upper - self.lower))


POSITIVE = Domain(0.0, math.inf)
FRACTION = Domain(0.0, 1.0)
CORRELATION = Domain(-1.0, 1.0)


class SamplingErrors(NamedTuple):
    """The sampling distribution of estimates on the scale of their `Domain`."""

    standard_errors: np.ndarray
    degrees_of_freedom: np.ndarray
    skewness: np.ndarray  # of the estimate


def summarize_jackknife(changes: np.ndarray, group_count: float) -> SamplingErrors:
    """From the changes, replicates by statistics, that deleting 1 of `group_count` groups makes.

    The degrees of freedom are Satterthwaite's, so heavy tails widen the interval.
    """
    influences = changes.mean(axis=0) - changes
    stds = np.sqrt((influences * influences).mean(axis=0))
    influences /= np.maximum(stds, 1e-300)
    squares = influences * influences
    kurtosis = np.maximum((squares * squares).mean(axis=0), 3)
    return SamplingErrors(
        stds * math.sqrt(group_count - 1),
        2 * group_count / (kurtosis - (group_count - 3) / (group_count - 1)),
        (squares * influences).mean(axis=0) / math.sqrt(group_count),
    )


def append_run_means(values: np.ndarray, mode_count: int, runs: Runs) -> np.ndarray:
    """Along the last axis: the first `mode_count` values, then the mean over each run."""
    means = [values[..., start:stop].mean(axis=-1, keepdims=True) for start, stop in runs]
    return np.concatenate([values[..., :mode_count], *means], axis=-1)


def restore_order(values: np.ndarray, runs: Runs) -> np.ndarray:
    """Pool the output of `append_run_means` where a bias correction has reversed tied modes.

    This is the min-max formula of isotonic regression, restricted to `runs`.
    """
    mode_count = len(values) - len(runs)
    maxima = {(mode, mode): values[mode] for mode in range(mode_count)}
    for (start, stop), mean in zip(runs, values[mode_count:], strict=True):
        for mode in range(start, min(stop, mode_count)):
            maxima[mode, start] = np.fmax(maxima.get((mode, start), -np.inf), mean)
    ordered = values.copy()
    ordered[:mode_count] = np.nan
    for (mode, _), maximum in maxima.items():
        ordered[mode] = np.fmin(ordered[mode], maximum)
    return ordered


@dataclass(frozen=True)
class CorrectedIntervals:
    """Intervals at any level, for modes and then the means of `runs`. NaN values get none.

    Sample eigenvalues repel each other, so that those of a tie lie on both sides of the
    population's. A mode's interval therefore extends over that of each run that contains it.
    """

    domain: Domain
    values: np.ndarray
    errors: SamplingErrors
    runs: Runs

    @property
    def mode_count(self) -> int:
        return len(self.values) - len(self.runs)

    def compute_limits(self, level: float) -> np.ndarray:
        """The lower and the upper limit of each mode."""
        errors, degrees_of_freedom, skewness = self.errors
        probability = (1 + level) / 2
        half_widths = stdtrit(degrees_of_freedom, probability) * errors
        # The Cornish-Fisher shift of a studentized mean is skewness * (2 z^2 + 1) / 6. The change
        # of scale and the degrees of freedom account for part of it, so half is applied.
        shifts = errors * skewness * (2 * ndtri(probability) ** 2 + 1) / 12
        shifts += self.domain.compute_concavities(self.values) * errors**2 / 2
        centers = self.domain.to_scale(self.values) + shifts.clip(-half_widths, half_widths)
        lower, upper = centers - half_widths, centers + half_widths
        count = self.mode_count
        for index, (start, stop) in enumerate(self.runs, count):
            members = slice(start, min(stop, count))
            lower[members] = np.fmin(lower[members], lower[index])
            upper[members] = np.fmax(upper[members], upper[index])
        limits = self.domain.from_scale(np.array([lower[:count], upper[:count]]))
        is_at_bound = self.domain.upper - self.values[:count] < BOUND_TOLERANCE
        limits[:, is_at_bound] = [[self.domain.upper - 10 * BOUND_TOLERANCE], [self.domain.upper]]
        return np.where(np.isnan(self.values[:count]), np.nan, limits)
