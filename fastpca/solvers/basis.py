"""Orthonormal sets of row vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca.operators.base import inner, project_out
from fastpca_kernels.matrices import Array

# A projection that leaves this fraction of a norm magnifies rounding by at most its inverse.
MIN_REMAINING_NORM = 0.05
LONG_VECTOR_SIZE = 2**15  # above it, the number of passes over memory determines the time


def compute_norms(xp: Any, vectors: Array) -> Array:
    if vectors.ndim > 2 or vectors.shape[1] > LONG_VECTOR_SIZE:  # avoids a temporary array
        return xp.sqrt(inner(vectors[..., None, :], vectors[..., None, :])[..., 0, 0].real)
    return xp.sqrt((abs(vectors) ** 2).sum(axis=1))


def _factor_rows(xp: Any, vectors: Array) -> tuple[Array, Array]:
    """Q and ``abs(diag(L))`` of ``vectors = L @ Q``, for lower triangular L."""
    is_large = vectors.shape[1] > LONG_VECTOR_SIZE or vectors.size > 2 * LONG_VECTOR_SIZE
    if vectors.ndim == 2 and is_large:
        products = inner(vectors, vectors)
        norms = xp.sqrt(products.diagonal().real)
        if norms.all():
            cosines = products / norms / norms[:, None]
            # Cholesky QR is as accurate as Householder QR for well-conditioned rows.
            if xp.linalg.eigvalsh(cosines)[0] > 0.02:
                lower = norms[:, None] * xp.linalg.cholesky(cosines)
                return xp.linalg.inv(lower) @ vectors, abs(lower.diagonal())
    if vectors.ndim == 2:
        q, r = xp.linalg.qr(vectors.T)
        return xp.ascontiguousarray(q.T), abs(r.diagonal())
    # Gram-Schmidt across the batch: LAPACK and cuSOLVER would loop over its small matrices.
    rows = xp.empty(vectors.shape, vectors.dtype)
    diagonal = xp.empty(vectors.shape[:-1])
    for index in range(vectors.shape[-2]):
        row_slice = slice(index, index + 1)
        row = project_out(vectors[..., row_slice, :], rows[..., :index, :])
        diagonal[..., row_slice] = norm = compute_norms(xp, row)
        xp.multiply(row, 1 / xp.maximum(norm, 1e-300)[..., None], out=rows[..., row_slice, :])
    return rows, diagonal


def draw_random_vectors(
    xp: Any, rng: np.random.Generator, n_vectors: int, size: int, dtype: Any
) -> Array:
    """Standard normal rows, drawn on the host so that a seed gives the same on every backend."""
    return xp.asarray(rng.standard_normal((n_vectors, size))).astype(dtype, copy=False)


def orthonormalize(
    xp: Any,
    vectors: Array,
    basis: Array,
    get_rng: Callable[[], np.random.Generator],
    original_norms: Array | None = None,
) -> Array:
    """Orthonormalize `vectors` against `basis` and each other; dependent rows become random ones.

    If `basis` has already been projected out, pass the `original_norms` from before that.
    """
    while True:
        if original_norms is None:
            original_norms = compute_norms(xp, vectors)
            vectors = project_out(vectors, basis)
        vectors, remaining_norms = _factor_rows(xp, vectors)
        if vectors.ndim == 2 and not len(basis):
            return vectors
        if (remaining_norms > MIN_REMAINING_NORM * original_norms).all():
            return vectors
        dependent = xp.nonzero(remaining_norms <= 1e-14 * original_norms)
        vectors[dependent] = draw_random_vectors(
            xp, get_rng(), len(dependent[0]), vectors.shape[-1], vectors.dtype
        )
        original_norms = None


def complete_basis(
    xp: Any,
    vectors: Array,
    n_vectors: int,
    support: Array | None,
    get_rng: Callable[[], np.random.Generator],
) -> Array:
    """Extend orthonormal `vectors` to `n_vectors`, by rows that are zero wherever `support` is."""
    n_existing, size = vectors.shape
    if n_existing == n_vectors:
        return vectors
    indices = slice(None) if support is None else xp.flatnonzero(support)
    basis = vectors[:, indices]
    added = draw_random_vectors(xp, get_rng(), n_vectors - n_existing, basis.shape[1], basis.dtype)
    completed = xp.zeros((n_vectors, size), vectors.dtype)
    completed[:n_existing] = vectors
    completed[n_existing:, indices] = orthonormalize(xp, project_out(added, basis), basis, get_rng)
    return completed
