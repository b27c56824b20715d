"""Sparse kernels on SciPy's products. Here the vectors are columns, as SciPy stores them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastpca_kernels.matrices import Compressed, double, slices

# SciPy copies the values that it is given, and converts them to the vectors' type.
TILE_VALUES = 2**19


def _tiles(matrix: Compressed) -> Iterator[tuple[slice, Any]]:
    from scipy.sparse import csr_array

    length, stored = len(matrix.indptr) - 1, int(matrix.indptr[-1] - matrix.indptr[0])
    for part in slices(length, max(1, length * max(TILE_VALUES, matrix.columns) // (stored + 1))):
        indptr = matrix.rows(part).indptr
        span = slice(indptr[0], indptr[-1])
        data = matrix.data[span].astype(double(matrix.data.dtype), copy=False)
        shape = (len(indptr) - 1, matrix.columns)
        yield part, csr_array((data, matrix.indices[span], indptr - indptr[0]), shape)


def gather(matrix: Compressed, vectors: np.ndarray, out: np.ndarray) -> None:
    """``out = M @ vectors``."""
    for part, tile in _tiles(matrix):
        out[part] = tile @ vectors


def scatter(matrix: Compressed, vectors: np.ndarray) -> np.ndarray:
    """``M.T @ vectors``."""
    total = np.zeros((matrix.columns, vectors.shape[1]), vectors.dtype)
    for part, tile in _tiles(matrix):
        total += tile.T @ vectors[part]
    return total


def stored_moments(matrix: Compressed, weights: np.ndarray, by_row: bool) -> np.ndarray:
    """Weighted sums of 1, x and |x|**2 over the stored values of each column, or row.

    `weights` belong to the other axis.
    """
    count = len(matrix.indptr) - 1 if by_row else matrix.columns
    total = np.zeros((3, count), double(matrix.data.dtype))
    with np.errstate(invalid="ignore", over="ignore"):
        for part, tile in _tiles(matrix):
            x = tile.data
            for sums, term in zip(total, (np.ones(len(x)), x, abs(x) ** 2), strict=True):
                tile.data = term
                if by_row:
                    sums[part] = tile @ weights
                else:
                    sums += weights[part] @ tile
    return total
