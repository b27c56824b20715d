"""The singular vectors of the long axis, and Rayleigh-Ritz refinement on the data."""

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.operators.gram import GramOperator
from fastpca.operators.tiles import widen
from fastpca.solvers.deflation import compute_rank
from fastpca.solvers.problem import EighResult
from fastpca_kernels.matrices import Array, double, slices

# Fractions of the first eigenvalue. Above the first, the images of exact eigenvectors are already
# orthogonal; above the second, single-precision eigenvalues need no refinement.
MIN_ORTHOGONAL_RATIO = 1e-3
MIN_EXACT_SINGLE_RATIO = 0.03


def _split_columns(backend: Backend, vectors: Array) -> list[slice]:
    return slices(vectors.shape[1], max(backend.tile_elements // 8 // len(vectors), 512))


def _combine_in_place(backend: Backend, coefficients: np.ndarray, vectors: Array) -> Array:
    """``coefficients @ vectors``, in the memory of `vectors`."""
    coefficients = backend.xp.asarray(coefficients.astype(vectors.dtype))
    for strip in _split_columns(backend, vectors):
        vectors[: len(coefficients), strip] = coefficients @ vectors[:, strip]
    return vectors[: len(coefficients)]


def _factor_image(
    backend: Backend, image: Array, indices: Array | None = None
) -> tuple[np.ndarray, np.ndarray, Array]:
    """L, W and Z such that ``image = L @ W @ Z`` and ``W @ Z`` has orthonormal rows.

    If `image` is zero outside the columns `indices`, so is Z.
    """
    xp = backend.xp
    products = xp.zeros((len(image), len(image)), double(image.dtype))
    for strip in _split_columns(backend, image):
        tile = image[:, strip].astype(double(image.dtype), copy=False)
        products += tile @ tile.conj().T
    products = to_host(products)
    norms = np.sqrt(products.diagonal().real)
    if norms.all():
        cosines = products / norms / norms[:, None]
        # Cholesky QR loses no accuracy for rows that are nearly orthogonal.
        if (abs(cosines).sum(axis=1) < 1.5).all():
            lower = np.linalg.cholesky(cosines)
            return norms[:, None] * lower, np.linalg.inv(lower) / norms, image
    q, r = xp.linalg.qr(image.T if indices is None else image[:, indices].T)
    rows = q.T if indices is None else widen(q.T, indices, image.shape[1])
    return to_host(r).T.astype(products.dtype), np.eye(len(image)), rows


def reorthonormalize(backend: Backend, image: Array) -> Array:
    """Orthonormalize rows that are orthogonal except for rounding, overwriting `image`."""
    _, coefficients, rows = _factor_image(backend, image)
    return _combine_in_place(backend, coefficients, rows)


def refine_pairs(
    gram: GramOperator, pairs: EighResult, *, with_long: bool, is_exact: bool
) -> tuple[EighResult, Array | None]:
    """Refine `pairs` unless `is_exact`, and compute the long singular vectors if `with_long`."""
    if is_exact and not with_long:
        return pairs, None
    xp = gram.backend.xp
    image = next(gram.iterate_images(pairs.vectors))
    needs_refinement = not is_exact or gram.is_single
    is_orthogonal = pairs.values[-1] >= MIN_ORTHOGONAL_RATIO * gram.largest(pairs.values)
    if is_orthogonal and not needs_refinement:
        image /= xp.asarray(np.sqrt(pairs.values))[:, None]
        return pairs, image
    lower, coefficients, image = _factor_image(gram.backend, image, gram.long_indices)
    if needs_refinement:
        left, singular, right = np.linalg.svd(lower)
        rank = compute_rank(singular**2, gram.trend_sum_squares)
        vectors = xp.asarray(left.conj().T[:rank].copy()) @ pairs.vectors
        pairs = EighResult(singular[:rank] ** 2, vectors, pairs.residuals[:rank])
        coefficients = right[:rank] @ coefficients
    return pairs, _combine_in_place(gram.backend, coefficients, image) if with_long else None
