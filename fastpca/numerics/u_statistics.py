"""Degenerate U-statistics: tests that a vector function w of each sample has zero mean.

The statistic is the sum of ``w_i . w_j`` over pairs of different samples. Its null distribution is
that under random signs of the samples, so it needs no model of the tails of w. Samples are summed
in groups first, which bounds the cost and, in a series, keeps dependent samples together.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, ndtr

from fastpca_kernels.matrices import slices

MIN_GROUPS = 32
MAX_GROUPS = 64
MAX_UNGROUPED_ROWS = 128
MIN_SERIES_GROUPS = 24
# The groups of a series are long enough to contain this fraction of the variance of their sum, and
# the dependence of fourth moments that a filter leaves between neighboring rows.
CONTAINED_VARIANCE = 0.85
MIN_SERIES_LENGTH = 3
MAX_RUNS_PER_GROUP = 256  # longer tables are shuffled in runs of rows, which are faster to gather
PANEL_ELEMENTS = 2**21
# Larger arrays are multiplied in single precision, whose rounding is far below the sampling error.
MAX_DOUBLE_ELEMENTS = 2**17


class Significance(NamedTuple):
    statistic: float  # in standard deviations of the null distribution from its mean
    p_value: float


def compute_significance(deviation: float, variance: float, third_cumulant: float) -> Significance:
    """The upper tail of a shifted chi-squared distribution with these cumulants (Pearson 1959)."""
    if not variance > 0:
        return Significance(0.0, 1.0)
    statistic = float(deviation / math.sqrt(variance))
    skewness = third_cumulant / variance**1.5
    if skewness < 1e-4:
        return Significance(statistic, float(ndtr(-statistic)))
    df = 8 / skewness**2
    return Significance(statistic, float(chdtrc(df, max(df + statistic * math.sqrt(2 * df), 0))))


@dataclass(frozen=True)
class RowGroups:
    """A partition of the rows: consecutive ones for a series, and otherwise a fixed random one."""

    indices: np.ndarray  # groups by members; -1 pads the smaller groups
    gap: int  # groups whose indices differ by at most this are not independent
    variance_factor: float = 1.0  # the null variance, relative to that under random signs

    @classmethod
    def build(
        cls,
        n_samples: int,
        n_features: int,
        correlations: np.ndarray | None,
        max_groups: int = MAX_UNGROUPED_ROWS,
    ) -> Self:
        """`correlations` are those of w from lag 1 on, or None if the rows are not a series."""
        group_count = max(MIN_GROUPS, min(1024 // n_features, MAX_GROUPS))
        group_count = min(n_samples if n_samples <= MAX_UNGROUPED_ROWS else group_count, max_groups)
        order, factor = np.arange(n_samples), 1.0
        if correlations is not None:
            lags = np.arange(1, len(correlations) + 1)
            total = 1 + 2 * correlations.sum()
            length = 2 * (lags @ correlations) / (total * (1 - CONTAINED_VARIANCE))
            max_count = max(int(n_samples / max(length, MIN_SERIES_LENGTH)), MIN_SERIES_GROUPS)
            group_count = min(group_count, max_count)
            taper = (1 - lags * group_count / n_samples).clip(0)
            factor = float(total / (1 + 2 * taper @ correlations)) ** 2
        elif group_count < n_samples:
            run_length = max(n_samples // (group_count * MAX_RUNS_PER_GROUP), 1)
            runs = np.random.default_rng(0).permutation(math.ceil(n_samples / run_length))
            order = (runs[:, None] * run_length + np.arange(run_length)).ravel()
            order = order[order < n_samples]
        bounds = np.arange(group_count + 1) * n_samples // group_count
        positions = bounds[:-1, None] + np.arange(math.ceil(n_samples / group_count))
        indices = np.where(positions < bounds[1:, None], order.take(positions, mode="clip"), -1)
        return cls(indices, int(correlations is not None), factor)

    def stack(self, values: np.ndarray) -> np.ndarray:
        """The rows of `values` as an array of groups by members by columns."""
        stacked = values.take(self.indices, axis=0)
        stacked[self.indices[:, -1] < 0, -1] = 0
        return stacked

    def select_distant(self, products: np.ndarray) -> np.ndarray:
        """A groups-by-groups matrix with zeros for the pairs that are not independent."""
        upper = np.triu(products, 1 + self.gap)
        return upper + upper.T

    def compute_significance(
        self, products: np.ndarray, null_mean: float = 0.0, df_fraction: float = 0.0
    ) -> Significance:
        """`products` holds ``w_g . w_h`` for the sums of w over the groups g and h.

        The sum of all `products`, which is the squared norm of the total of w, is first increased
        by `df_fraction` of its null expectation.
        """
        distant = self.select_distant(products)
        null_mean -= df_fraction * (products.sum() - distant.sum())
        return compute_sign_flip_significance(distant, null_mean, self.variance_factor)


def compute_sign_flip_significance(
    products: np.ndarray, null_mean: float, variance_factor: float
) -> Significance:
    """Of the sum of a symmetric matrix with a zero diagonal, against ``signs @ M @ signs``."""
    unit = abs(products).max() or 1.0
    products = products / unit
    return compute_significance(
        products.sum() - null_mean / unit,
        2 * variance_factor * np.vdot(products, products),
        8 * variance_factor**1.5 * np.vdot(products @ products, products),
    )


def multiply_flattened(arrays: np.ndarray) -> np.ndarray:
    """The inner products of all pairs of the arrays along the first axis."""
    flat = arrays.reshape(len(arrays), -1)
    return np.asarray(flat @ flat.T)


def multiply_scatter_matrices(stacked: np.ndarray) -> np.ndarray:
    """``trace(S_g @ S_h)`` for the scatter matrices ``S_g = stacked[g].T @ stacked[g]``."""
    group_count, length, n_features = stacked.shape
    products = np.zeros((group_count, group_count))
    if stacked.size > MAX_DOUBLE_ELEMENTS and stacked.dtype == np.float64:
        unit = max(stacked.max(), -stacked.min()) or 1.0
        single = np.divide(stacked, unit, out=np.empty(stacked.shape, np.float32))
        return np.asarray(multiply_scatter_matrices(single) * unit**4)
    if length**2 * group_count <= 2 * n_features * (length + group_count):
        rows = stacked.reshape(group_count * length, n_features)
        for panel in slices(group_count, max(PANEL_ELEMENTS // (length * len(rows)), 1)):
            gram = rows[panel.start * length : panel.stop * length] @ rows[panel.start * length :].T
            sums = np.square(gram, out=gram).reshape(-1, length, gram.shape[1]).sum(axis=1)
            products[panel, panel.start :] = sums.reshape(len(sums), -1, length) @ np.ones(length)
        return np.triu(products) + np.triu(products, 1).T
    for panel in slices(n_features, max(PANEL_ELEMENTS // (group_count * n_features or 1), 64)):
        scatter = stacked[:, :, panel].mT @ stacked[:, :, panel.start :]
        scatter[:, :, panel.stop - panel.start :] *= math.sqrt(2)  # for the lower triangle too
        products += multiply_flattened(scatter)
    return products
