"""Fitting a baseline to a table, which is then seen without it."""

from dataclasses import replace

import numpy as np

from fastpca.backends.devices import is_chunked, is_sparse, to_host
from fastpca.operators.baseline import SeasonalDesignMatrix, SeasonalTrend
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.moments import Moments
from fastpca.operators.scanning import FirstPassPlan, scan
from fastpca.operators.terms import fit_terms
from fastpca_kernels.matrices import Array, slices

CANCELLED = 1e-4  # a difference of sums of squares below this share of them is found again
ROUNDING = (50 * float(np.finfo(float).eps)) ** 2


def _terms(data: CenteredMatrix, timing: SeasonalDesignMatrix, squares: Array) -> Array:
    if not is_chunked(data.values):
        return fit_terms(data, timing, squares)
    if (terms := data.values.notes.take_terms(timing)) is None:
        ahead = FirstPassPlan(timing=timing.convert_arrays(to_host))
        scanned = scan(data.backend, data.values, data.weights, True, data.masked, ahead)[0]
        terms = scanned.notes.terms
    terms = data.backend.asarray(terms)
    terms *= data.scale
    return terms


def _residual_squares(data: CenteredMatrix) -> Array:
    assert data.baseline is not None
    backend, (samples, variables) = data.backend, data.values.shape
    total = backend.xp.zeros(variables)
    for part in slices(samples, max(backend.tile_elements // variables, 1)):
        values = data.values[part]
        values = backend.asarray(values.toarray() if is_sparse(values) else values)
        squares = abs(values - data.shift - data.offset - data.baseline.block(part, ...)) ** 2
        if data.weights is not None:
            weights = data.weights[part, None]
            squares = backend.xp.where(weights > 0, squares * weights, 0)
        total += squares.sum(axis=0)
    return total


def without_baseline(
    data: CenteredMatrix, moments: Moments, timing: SeasonalDesignMatrix
) -> tuple[CenteredMatrix, Moments]:
    """Least squares for each centred column. The scale of `data` must be one or zero."""
    xp, squares = data.backend.xp, timing.squares(data.weights)
    terms, removed = _terms(data, timing, squares), xp.zeros(len(data.scale))
    for square, term in zip(squares, terms, strict=True):
        removed += square * abs(term) ** 2
    data, left = replace(data, baseline=SeasonalTrend(timing, terms)), moments.squares - removed
    for chosen, some in data.in_columns(xp.flatnonzero(left < CANCELLED * moments.squares)):
        found = _residual_squares(some)
        size = moments.squares[chosen] + moments.valid_weight[chosen] * abs(some.shift) ** 2
        left[chosen] = xp.where(found > ROUNDING * size, found, 0)
    return (
        replace(data, scale=data.scale * (left > 0)),
        replace(moments, squares=left, removed=removed),
    )
