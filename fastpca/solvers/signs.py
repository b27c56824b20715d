"""The sign convention, and the phase convention for complex vectors, of all solvers."""

from fastpca.backends import Backend
from fastpca_kernels.matrices import Array, slices

# Magnitudes within this relative distance are tied, so that rounding cannot select between them.
TIE_TOLERANCE = 1e-3


def fix_signs(backend: Backend, vectors: Array) -> Array:
    """Make each row's first largest element real and positive, in place. Return the factors."""
    xp = backend.xp
    factors = xp.empty(len(vectors), vectors.dtype)
    for row_slice in slices(len(vectors), max(backend.tile_elements // 8 // vectors.shape[1], 1)):
        rows = vectors[row_slice]
        magnitudes = abs(rows)
        is_largest = magnitudes >= (1 - TIE_TOLERANCE) * magnitudes.max(axis=1, keepdims=True)
        pivots = xp.arange(len(rows)), is_largest.argmax(axis=1)
        factors[row_slice] = rows[pivots].conj() / magnitudes[pivots]
        rows *= factors[row_slice, None]
        if rows.dtype.kind == "c":
            rows[pivots] = magnitudes[pivots]
    return factors
