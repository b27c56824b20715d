"""The upper tail of a squared distance, estimated from a sample of it.

The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty 1931). Heavier tails
skew it, so its quantile function is modeled as Tukey's ``a + b (exp(g z) - 1) / g`` with g >= 0,
where z is the normal quantile. Spacings of order statistics are nearly exponential, which gives a
likelihood for b and g that does not need the largest values.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr, ndtri

MIN_SAMPLE_COUNT = 10
MAX_EXPANDED_COUNT = 100_000
MAX_KNOT_COUNT = 40
SKEWNESS_GRID = np.linspace(0, 1.5, 31)
# Tail probabilities beyond which values are excluded from a fit.
INNER_FENCE, OUTER_FENCE, IN_CONTROL_FENCE = 0.02, 0.002, 1e-5
# Tails with a finite kurtosis leave less than this fraction beyond the inner fence.
MAX_TAIL_FRACTION = 0.05


class TailModel(NamedTuple):
    """The parameters a, b and g, and the number of values behind them."""

    location: float
    scale: float
    skewness: float
    sample_count: float

    def compute_root(self, z: float) -> float:
        return float(self.location + self.scale * z * exprel(self.skewness * z))

    def compute_limit(self, level: float, *, is_predictive: bool = False) -> float:
        """The `level` quantile; if `is_predictive`, widened for the error of the parameters."""
        z = float(ndtri(level))
        if is_predictive:
            # The variances of a sample's mean, standard deviation and skewness, carried to z.
            z *= np.sqrt(1 + (1 + z**2 / 2 + (z**2 - 1) ** 2 / 6) / self.sample_count)
        return max(self.compute_root(z), 0.0) ** 3

    def compute_p_values(self, squares: np.ndarray) -> np.ndarray:
        """The probability of a larger value than each of `squares`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            z = (np.cbrt(squares) - self.location) / max(self.scale, np.finfo(float).tiny ** 0.5)
            if self.skewness:
                z = np.log1p(np.maximum(self.skewness * z, -1)) / self.skewness
        return ndtr(-z)


def expand_weighted(values: np.ndarray, weights: np.ndarray, sample_count: float) -> np.ndarray:
    """About `sample_count` unweighted values with the weighted distribution of `values`."""
    count = max(round(min(sample_count, max(len(values), MAX_EXPANDED_COUNT))), 1)
    probabilities = (np.arange(count) + 0.5) / count
    return np.quantile(values, probabilities, weights=weights, method="inverted_cdf")


def _fit_spacings(roots: np.ndarray, sample_count: float) -> TailModel:
    """Fit the upper three quarters of `sample_count` values, whose smallest are sorted `roots`."""
    ranks = np.arange(min(int(sample_count / 4), len(roots) - 2), len(roots))
    if len(ranks) > MAX_KNOT_COUNT:
        first_z, last_z = ndtri((ranks[[0, -1]] + 0.5) / sample_count)
        knots = sample_count * ndtr(np.linspace(first_z, last_z, MAX_KNOT_COUNT)) - 0.5
        ranks = np.unique(np.rint(knots).astype(int))
    z = ndtri((ranks + 0.625) / (sample_count + 0.25))  # Blom's expected order statistics
    curves = z * exprel(SKEWNESS_GRID[:, None] * z)
    knot_values = roots[ranks]
    weights = (ranks[1:] - ranks[:-1]) / (ranks[-1] - ranks[0])
    expected_spacings = curves[:, 1:] - curves[:, :-1]
    scales = (knot_values[1:] - knot_values[:-1]) / expected_spacings @ weights
    best = int((scales * np.exp(np.log(expected_spacings) @ weights)).argmin())
    location = (knot_values - scales[best] * curves[best])[1:] @ weights
    return TailModel(location, scales[best], SKEWNESS_GRID[best], sample_count)


def _fit_initial_model(roots: np.ndarray) -> TailModel:
    """A normal model of the shortest half of sorted `roots` (Rousseeuw and Leroy 1988)."""
    count = len(roots)
    for span in (count // 2, 3 * count // 4, 9 * count // 10):  # the first that ties do not fill
        widths = roots[span:] - roots[: count - span]
        start = int(widths.argmin())
        if widths[start] > 1e-9 * roots[start]:
            break
    scale = widths[start] / (2 * ndtri((1 + span / count) / 2)) * (1 + 15 / count)
    return TailModel(roots[start] + widths[start] / 2, scale, 0.0, count)


def _extend_to_fence(
    roots: np.ndarray, model: TailModel, fence: float, min_count: int
) -> tuple[TailModel, int]:
    """Refit to the `roots` within the model's `fence` until no more enter; also their number."""
    count = 0
    while True:
        fence_root = model.compute_root(-ndtri(fence))
        inside_count = max(int(roots.searchsorted(fence_root, "right")), min_count)
        if inside_count <= 1.001 * count:
            return model, count
        count = inside_count
        # Of the excluded values, only about as many as the model expects belong to it.
        model = _fit_spacings(roots[:count], min(len(roots), count / (1 - 1.5 * fence)))


def fit_tail_model(squares: np.ndarray, *, may_be_contaminated: bool) -> TailModel:
    """Fit at least `MIN_SAMPLE_COUNT` squared distances, ignoring isolated large ones.

    If `may_be_contaminated`, a group of large values is ignored too, when it is more numerous than
    a heavy tail could be.
    """
    roots = np.sort(np.cbrt(squares))
    model, count = _fit_initial_model(roots), len(roots) // 2 + 1
    if not may_be_contaminated:
        return _extend_to_fence(roots, model, IN_CONTROL_FENCE, count)[0]
    model, count = _extend_to_fence(roots, model, INNER_FENCE, count)
    tail_count = MAX_TAIL_FRACTION * len(roots)
    if len(roots) - count > tail_count + 1.5 * np.sqrt(tail_count):
        # The fence has moved into the gap below the group, and so excludes less of the tail.
        return _fit_spacings(roots[:count], count / (1 - INNER_FENCE / 2))
    return _extend_to_fence(roots, model, OUTER_FENCE, count)[0]
