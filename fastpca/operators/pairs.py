"""The products of all pairs of some rows, from which many weighted Gram matrices follow at once."""

import numpy as np

from fastpca.backends.devices import namespace
from fastpca_kernels.matrices import Array


def pair_products(rows: Array) -> Array:
    """In the order of `numpy.triu_indices`."""
    xp, count, start = namespace(rows), len(rows), 0
    rows = xp.ascontiguousarray(rows)
    pairs = xp.empty((count * (count + 1) // 2, rows.shape[1]), rows.dtype)
    for first in range(count):
        xp.multiply(rows[first], rows[first:], out=pairs[start : start + count - first])
        start += count - first
    return pairs


def pair_places(count: int) -> np.ndarray:
    """Where each element of a symmetric matrix lies among the pairs."""
    low, high = np.sort(np.indices((count, count)), axis=0)
    return low * (2 * count - low - 1) // 2 + high
