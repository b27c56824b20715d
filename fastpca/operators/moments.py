"""The first pass over the data: means and sums of squares, free of cancellation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse
from fastpca.operators.sparse import compressed
from fastpca_kernels.matrices import Array, Shifted, double

# A shift more than this many standard deviations from the mean costs too many digits.
MAX_SHIFT_STDS = 30.0
# A sparse column this far from zero is at least four fifths full, so filling it costs little.
MAX_SPARSE_MEAN_STDS = 2.0
# Cross-products must hold small eigenvalues too, so their shift is the mean of so many rows.
MAX_PRODUCT_SHIFT_STDS, SHIFT_ROWS = 2.0, 256


@dataclass(frozen=True)
class Moments:
    """Of each column. The centre, which is the mean or else zero, is ``shift + offset``."""

    shift: Array
    offset: Array
    squares: Array  # weighted sum of squared deviations from the centre; zero if constant
    valid_weight: Array  # weight of the samples that are not NaN
    removed: Array = None  # the part of the sum of squares that a baseline took out of `squares`
    products: Array = None  # of all pairs of deviations, if the same read has given them


def _about(xp: Any, sums: Array, shift: Array, center: bool) -> Moments:
    present, squares = sums[0].real, sums[2].real
    if not center:
        return Moments(shift, xp.zeros_like(shift), squares, present)
    offset = sums[1] / xp.where(present > 0, present, 1)
    return Moments(shift, offset, xp.maximum(squares - present * abs(offset) ** 2, 0), present)


def _is_far(moments: Moments, reach: float) -> Array:
    return moments.valid_weight * abs(moments.offset) ** 2 > reach**2 * moments.squares


def _of_dense(
    backend: Backend, values: Array, weights: Array | None, center: bool, masked: bool
) -> Moments:
    xp, dtype = backend.xp, double(values.dtype)
    if not center:
        shift = xp.zeros(values.shape[1], dtype)
    else:
        # A shift taken from the data makes the deviations of a constant column exactly zero.
        shift = backend.asarray(values[0 if weights is None else int(weights.argmax())]).astype(
            dtype
        )
        shift = xp.where(xp.isnan(shift), 0, shift)
    moments = _about(xp, backend.moments(values, shift, weights, masked), shift, center)
    if _is_far(moments, MAX_SHIFT_STDS).any():
        shift = shift + moments.offset
        moments = _about(xp, backend.moments(values, shift, weights, masked), shift, center)
    return moments


def _is_narrow(backend: Backend, values: Any) -> bool:
    samples, size = values.shape
    is_tall = samples >= size * (2 if size > 128 else 1)
    return isinstance(values, np.ndarray) and is_tall and size <= backend.widest_at_once


def _with_products(backend: Backend, values: np.ndarray, center: bool) -> Moments:
    def about(shift: np.ndarray) -> Moments:
        sums, products = backend.sums_and_gram(Shifted(values, shift))
        offset = sums * (center / samples)
        products -= sums.conj()[:, None] * offset
        squares = np.maximum(products.diagonal().real, 0)
        return Moments(shift, offset, squares, np.full(len(shift), float(samples)), None, products)

    samples, first = len(values), values[0].astype(double(values.dtype))
    if not center:
        return about(np.zeros_like(first))
    some = values[:: -(-samples // SHIFT_ROWS)] - first  # zeros in a constant column
    moments = about(first + np.ones(len(some)) @ some / len(some))
    is_far = samples > SHIFT_ROWS and _is_far(moments, MAX_PRODUCT_SHIFT_STDS).any()
    return about(moments.shift + moments.offset) if is_far else moments


def _of_sparse(backend: Backend, values: Any, weights: Array | None, center: bool) -> Moments:
    xp = backend.xp
    weights = xp.ones(values.shape[0]) if weights is None else weights
    sums = backend.stored_moments(compressed(values), weights, values.format == "csc")
    sums[0] = weights.sum()
    return _about(xp, sums, xp.zeros_like(sums[1]), center)


def _subtract_from_columns(xp: Any, values: Any, columns: Array, shift: Array) -> Any:
    """A copy of a sparse matrix with `shift` taken from some of its columns."""
    samples, count = values.shape[0], len(columns)
    parts = (
        xp.tile(shift[columns], samples),
        xp.tile(columns, samples),
        xp.arange(samples + 1) * count,
    )
    rows = type(values.tocsr())(parts, shape=values.shape)
    return (values.astype(shift.dtype) - rows).asformat(values.format)


def compute_moments(
    backend: Backend, values: Any, weights: Array | None, center: bool, masked: bool = False,
    with_products: bool = False,
) -> tuple[Any, Moments, Array | float]:  # fmt: skip
    """The values to work on, their moments, and what was subtracted to get those values.

    Only a sparse matrix with nearly full columns far from zero is replaced: centring
    it implicitly would cancel most digits. `with_products` is granted where that spares a read.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        if with_products and weights is None and not masked and _is_narrow(backend, values):
            return values, _with_products(backend, values, center), 0.0
        if not is_sparse(values):
            return values, _of_dense(backend, values, weights, center, masked), 0.0
        xp, moments = backend.xp, _of_sparse(backend, values, weights, center)
        far = _is_far(moments, MAX_SPARSE_MEAN_STDS)
        if not far.any():
            return values, moments, 0.0
        columns, shift = xp.flatnonzero(far), xp.where(far, moments.offset, 0)
        # The column's own value where that is close to the mean, so that a constant vanishes.
        row = 0 if weights is None else int(weights.argmax())
        own = values[row : row + 1].toarray()[0]
        shift = xp.where(far & (abs(own - shift) <= 1e-9 * abs(shift)), own, shift)
        values = _subtract_from_columns(xp, values, columns, shift)
        return values, _of_sparse(backend, values, weights, center), shift
