"""The scatter matrices of groups of rows of a tall matrix, in one read."""

from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.numerics.row_whitening import MAX_AUTOCORRELATION, compute_inflation
from fastpca.numerics.u_statistics import RowGroups
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array, slices

# With this many independent rows for each feature and each fitted term, a first-order correction
# for fitting the terms is within a tenth of the standard deviation of a statistic.
MIN_ROWS_PER_PARAMETER = 6
MIN_ROWS = 150
BLOCK_ELEMENTS = 2**16
MIN_PARALLEL_ELEMENTS = 2**19


class GroupScatter(NamedTuple):
    matrices: np.ndarray  # groups by features by features
    groups: RowGroups
    lost_fraction: float  # of the degrees of freedom, to the mean, cycle and trend


def _sum_scatter(
    tiles: Tiles, group_numbers: Array, group_count: int, is_series: bool
) -> tuple[Any, Any]:
    """Also the sum of the products of successive rows, which a series needs."""
    backend, numbers = tiles.backend, to_host(group_numbers)
    matrices = backend.xp.zeros((group_count, tiles.size, tiles.size))
    block_height = max(BLOCK_ELEMENTS // tiles.size, 4 * tiles.size)

    def sum_group(group: int) -> Array:
        indices = np.flatnonzero(numbers == group)
        lag_sum = backend.xp.zeros(1)
        for row_slice in slices(len(indices), block_height):
            block = tiles.block(indices[row_slice], slice(None))
            matrices[group] += block.T @ block
            if is_series:
                lag_sum += block[1:].ravel() @ block[:-1].ravel()
        return lag_sum

    groups = np.flatnonzero(np.bincount(numbers)).tolist()
    if len(numbers) * tiles.size < MIN_PARALLEL_ELEMENTS:
        return matrices, sum(map(sum_group, groups))
    with backend.limit_blas_threads():
        return matrices, backend.map_reduce(sum_group, groups, 16 * block_height * tiles.size)


def compute_group_scatter(
    tiles: Tiles, term_count: int, mode_count: int, *, is_series: bool
) -> GroupScatter | None:
    """None if there are too few rows to ignore how the terms and modes were fitted to them."""
    n_samples, n_features = len(tiles.rows), len(tiles.columns)
    min_rows = MIN_ROWS_PER_PARAMETER * n_features * max(term_count + mode_count, 1)
    if n_samples < max(min_rows, MIN_ROWS):
        return None
    groups = RowGroups.build(n_samples, n_features, np.zeros(0) if is_series else None)
    group_count, numbers = len(groups.indices), np.zeros(n_samples + 1, np.uint8)
    numbers[groups.indices] = np.arange(group_count)[:, None]
    tiles.backend.require_memory(
        24.0 * group_count * n_features**2, "The scatter matrices", "Select fewer features."
    )
    sums = tiles.total(_sum_scatter, (tiles.backend.asarray(numbers[:-1]),), group_count, is_series)
    matrices, lag_sum = map(to_host, sums)
    inflation = 1.0
    if is_series:
        autocorrelation = min(abs(lag_sum[0]) / matrices.sum(axis=0).trace(), MAX_AUTOCORRELATION)
        correlations = autocorrelation ** np.arange(2, 2000, 2)
        persistent_groups = RowGroups.build(n_samples, n_features, correlations)
        inflation = compute_inflation(autocorrelation)
        if len(persistent_groups.indices) < group_count or n_samples < min_rows * inflation**2:
            return None
        groups = persistent_groups
    return GroupScatter(matrices, groups, term_count * inflation / n_samples)
