"""Rows with gaps, completed by regression on a few patterns."""

from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca.operators.centered import result_type
from fastpca.operators.pairs import pair_places, pair_products
from fastpca_kernels.matrices import Array, slices

PAIRS_UP_TO = 2**17  # products of two patterns' elements that are worth holding
LEAST_RIDGE = 1e-10  # of several solutions, picks the shortest


class Filler(NamedTuple):
    """A row is ``mean + baseline + a @ patterns``, for the a that fits its values best."""

    mean: Array
    terms: Array | None  # of the baseline
    patterns: Array  # in the units of the data
    factors: Array  # the weight of each column's misfit, before it is squared
    ridge: Array  # the penalty on each squared coefficient


def require_real(*arrays: Array) -> None:
    if any(array.dtype.kind == "c" for array in arrays):
        raise ValueError(
            "Gaps in complex data cannot be filled. Fill the real and imaginary parts as two "
            "fields, or drop the gaps."
        )


def ridge_of(variances: Array, noise: float) -> Array:
    """The penalty under which a complete row's scores shrink by ``1 - noise / variance``."""
    return noise / (variances - noise).clip(1e-12 * noise + 1e-300)


def observed_grams(xp: Any, basis: Array, gaps: Array) -> Array:
    """``basis @ basis.T`` without the columns at each row's gaps."""
    count = len(basis)
    if count * basis.size <= PAIRS_UP_TO:
        lost = gaps.astype(float) @ pair_products(basis).T
        lost = lost.take(xp.asarray(pair_places(count)), axis=1)
    else:
        columns, lost = xp.ascontiguousarray(basis.T), xp.empty((len(gaps), count, count))
        for i, row in enumerate(gaps):
            some = columns.take(xp.flatnonzero(row), axis=0)
            lost[i] = some.T @ some
    return basis @ basis.T - lost


def row_tiles(backend: Backend, shape: tuple[int, ...], count: int) -> list[slice]:
    """Runs of rows, each of which also has a square matrix of size `count`."""
    return slices(shape[0], max(backend.tile_elements // 2 // (shape[1] + count**2), 8))


def complete(
    backend: Backend,
    values: Array,
    filler: Filler,
    timing: SeasonalDesignMatrix | None,
    mask: Array,
) -> Array:
    """A copy without gaps. Masked columns and empty rows stay as they are."""
    require_real(values, filler.patterns)
    xp, dtype = backend.xp, result_type(values.dtype)
    backend.require_memory(values.size * dtype.itemsize, "Filling X", "Fill it in parts.")
    out, basis = xp.empty(values.shape, dtype), filler.patterns * filler.factors
    ridge, filters = xp.diag(filler.ridge + LEAST_RIDGE), basis * filler.factors

    def work(part: slice) -> None:
        out[part] = backend.asarray(values[part])
        is_nan = xp.isnan(out[part]) | mask
        gaps = is_nan & ~mask
        rows = xp.flatnonzero(gaps.any(axis=1) & ~is_nan.all(axis=1))
        if not len(rows):
            return
        block, gaps, estimate = out[part][rows], gaps[rows], filler.mean
        if timing is not None:
            estimate = estimate + timing.rows(part).rows(rows).spread(filler.terms)
        if len(basis):
            products = xp.where(is_nan[rows], 0, block - estimate) @ filters.T
            scores = xp.linalg.solve(observed_grams(xp, basis, gaps) + ridge, products[:, :, None])
            estimate = estimate + scores[:, :, 0] @ filler.patterns
        out[part][rows] = xp.where(gaps, estimate, block)

    with np.errstate(invalid="ignore"):
        backend.map_reduce(work, row_tiles(backend, values.shape, len(basis)))
    return out
