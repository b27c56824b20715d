"""The first read of data in blocks, which also does what it can of the later steps."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.chunked.matrix import ChunkedMatrix, Sums, joined
from fastpca.operators.baseline import Layout, SeasonalDesignMatrix
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.moments import Moments, compute_moments
from fastpca.operators.streamed import gram_bytes, gram_fits, of_block, prefers_copy
from fastpca.operators.terms import fit_terms
from fastpca_kernels.matrices import Array


class FirstPassPlan(NamedTuple):
    """What a fit expects to need. A wrong guess costs a read, and changes no result."""

    compute_dtype: np.dtype | None = None  # of the Gram matrix, if that is wanted
    factors: np.ndarray | None = None  # of the columns
    standardised: bool = False
    timing: SeasonalDesignMatrix | None = None
    held: np.ndarray | None = None  # columns to keep in memory


class Part(NamedTuple):
    """Of some columns, over some rows. All sums are about the centre of those rows."""

    shift: Array
    offset: Array
    squares: Array
    valid_weight: Array
    counted: Array  # the values that are not NaN, whatever their weight
    gram: Array  # if the data are tall
    terms: Array
    reach: Array  # what the terms would be for a column of ones


def _merge(first: Part, second: Part) -> Part:
    """By Chan's formula. A constant column keeps a sum of squares of exactly zero."""
    present, is_first = first.valid_weight + second.valid_weight, first.valid_weight > 0
    shift, offset = (np.where(is_first, a, b) for a, b in zip(first[:2], second[:2], strict=True))
    apart = np.where(second.valid_weight > 0, second.shift - shift + second.offset - offset, 0)
    moved = apart * (second.valid_weight / np.where(present > 0, present, 1))
    squares = first.squares + second.squares + first.valid_weight * (apart.conj() * moved).real
    gram, terms, reach = first.gram, first.terms, first.reach
    if gram is not None:
        gram += second.gram + np.outer(apart.conj() * first.valid_weight, moved)
    if terms is not None:
        terms += second.terms
        terms += np.stack([-reach, second.reach], axis=1) @ np.stack([moved, apart - moved])
        reach = reach + second.reach
    counted = first.counted + second.counted
    return Part(shift, offset + moved, squares, present, counted, gram, terms, reach)


def _wide_scale(xp: Any, factors: Array, squares: Array, standardised: bool) -> Array:
    scale = factors / xp.sqrt(xp.where(squares > 0, squares, 1)) if standardised else factors
    return xp.where(squares > 0, scale, 0)


def _of_block(
    backend: Backend, block: Array, of_rows: Any, of_columns: Any, center: bool, masked: bool,
    is_tall: bool, ahead: FirstPassPlan, layout: Layout, squares: Array,
) -> Sums:  # fmt: skip
    xp, (weights, season, times), (factors, is_held) = backend.xp, of_rows, of_columns
    moments = compute_moments(backend, block, weights, center, masked)[1]
    counted, by_row = xp.full(block.shape[1], float(len(block))), []
    if masked:
        plain = (
            moments if weights is None else compute_moments(backend, block, None, False, True)[1]
        )
        counted = plain.valid_weight
        is_whole = counted.max() == len(block)
        by_row.append(xp.ones(len(block), bool) if is_whole else ~xp.isnan(block).all(axis=1))
    gram = terms = reach = None
    if ahead.compute_dtype is not None:
        shift = (moments.shift + moments.offset).astype(ahead.compute_dtype)
        scale = None if weights is None else xp.sqrt(weights)
        if not is_tall:
            scale = _wide_scale(xp, factors, moments.squares, ahead.standardised)
        gram = of_block(backend, block, shift, not is_tall, scale, masked).gram()
        if is_tall:
            left = moments.shift - shift + moments.offset
            gram = gram - xp.outer(left.conj() * moments.valid_weight, left)
    if season is not None:
        timing, ones = (
            SeasonalDesignMatrix.from_layout(season, times, layout),
            xp.ones(block.shape[1]),
        )
        data = CenteredMatrix(
            backend, block, moments.shift, moments.offset, ones, weights, masked, float
        )
        terms = fit_terms(data, timing, squares)
        reach = timing.collect((xp.ones(len(block)) if weights is None else weights)[None])[0]
        reach = reach / squares
    part = Part(
        moments.shift, moments.offset, moments.squares, moments.valid_weight, counted,
        gram if is_tall else None, terms, reach,
    )  # fmt: skip
    held = (
        () if is_held is None else (block[:, is_held[0] >= 0].T.copy(), is_held[0][is_held[0] >= 0])
    )
    rows = (by_row[0] if masked else None, (held,) if held else ())
    return Sums(rows if masked or held else None, part, None if is_tall else gram)


def _merge_rows(first: Any, second: Any) -> Any:
    return None if first[0] is None else first[0] | second[0], first[1] + second[1]


@dataclass
class FirstPassCache:
    """What the first read has learnt beside the moments."""

    moments: Moments
    ahead: FirstPassPlan
    counted: np.ndarray
    empty: np.ndarray | None  # the rows that are NaN throughout
    gram: np.ndarray | None
    terms: np.ndarray | None
    held: np.ndarray | None  # as rows
    is_tall: bool

    def take_gram(self, shift: Array, scale: Array | None) -> np.ndarray | None:
        """The Gram matrix for a shift and a scale of the long axis, if it is the one at hand."""
        ahead, own, shift, scale = self.ahead, self.moments, to_host(shift), to_host(scale)
        if self.gram is None or shift.dtype.itemsize > np.dtype(ahead.compute_dtype).itemsize:
            return None
        gram, self.gram = self.gram, None
        if self.is_tall:
            left = own.shift - shift + own.offset
            gram += np.outer(left.conj() * own.valid_weight, left)
            return gram if scale is None else gram * (scale @ scale / own.valid_weight.max())
        assert scale is not None
        used = _wide_scale(np, ahead.factors, own.squares, ahead.standardised)
        if not used.any() or not np.allclose(used / used.max(), scale / scale.max(), 1e-13, 0):
            return None
        for _ in range(2):  # the square might overflow
            gram *= scale.max() / used.max()
        return gram

    def take_terms(self, timing: SeasonalDesignMatrix) -> np.ndarray | None:
        own, terms, self.terms = self.ahead.timing, self.terms, None
        pairs: Any = (
            [] if own is None else [(own.seasons, timing.seasons), (own.times, timing.times)]
        )
        return terms if all(np.array_equal(a, to_host(b)) for a, b in pairs) else None

    def columns(self, chosen: np.ndarray) -> np.ndarray | None:
        held = self.ahead.held
        if self.held is None or held is None or not np.isin(chosen, held).all():
            return None
        return self.held[held.searchsorted(chosen)].T


def _feasible(values: ChunkedMatrix, ahead: FirstPassPlan) -> FirstPassPlan:
    is_squared = values.spans(int(values.is_tall)) and gram_fits(values, min(values.shape))
    is_squared = is_squared or prefers_copy(values)
    factors = np.ones(values.shape[1]) if ahead.factors is None else ahead.factors
    factors = np.nan_to_num(factors, posinf=0, neginf=0)
    size = 0 if ahead.held is None else len(ahead.held) * len(values) * values.dtype.itemsize
    return ahead._replace(
        compute_dtype=ahead.compute_dtype if is_squared else None,
        factors=None if values.is_tall or not is_squared else factors / (factors.max() or 1),
        held=ahead.held if 0 < size <= values.shared.memory / 8 else None,
    )


def scan(
    backend: Backend, values: ChunkedMatrix, weights: Array | None, center: bool, masked: bool,
    ahead: FirstPassPlan = FirstPassPlan(),  # noqa: B008
) -> tuple[ChunkedMatrix, Moments]:  # fmt: skip
    """The values with their `FirstPassCache`, and their moments."""
    ahead, weights = _feasible(values, ahead), to_host(weights)
    timing, size, needed = ahead.timing, min(values.shape), 0.0
    of_rows = (weights, None, None) if timing is None else (weights, timing.seasons, timing.times)
    design = (None, None) if timing is None else (timing.layout, timing.squares(weights))
    if timing is not None:
        backend.require_memory(
            needed := 24 * timing.size * values.shape[1],
            "The seasonal cycle and the trend",
            "Select a region, or use a shorter cycle.",
        )
    if ahead.compute_dtype is not None:
        values, needed = values.in_panels(backend), gram_bytes(backend, size, ahead.compute_dtype)
    numbers = None
    if ahead.held is not None:
        numbers = np.full((1, values.shape[1]), -1)
        numbers[0, ahead.held] = np.arange(len(ahead.held))
    by_row, by_column, gram = values.reduce_blocks(
        backend, _of_block, of_rows, (ahead.factors, numbers), center, masked, values.is_tall,
        FirstPassPlan(ahead.compute_dtype, standardised=ahead.standardised), *design,
        merges=Sums(_merge_rows, _merge), needed=needed,
    )  # fmt: skip
    *sums, counted = (joined(by_column, lambda part, i=i: part[i]) for i in range(5))  # type: ignore[misc]
    held = None
    if ahead.held is not None:
        held = np.empty((len(ahead.held), len(values)), values.dtype)
        for rows, (_, pieces) in by_row:
            for piece, which in pieces:
                held[which[:, None], np.r_[rows]] = piece
    notes = FirstPassCache(
        Moments(*sums), ahead, counted,
        ~joined(by_row, lambda each: each[0]) if masked else None,
        by_column[0][1].gram if values.is_tall else gram,
        None if timing is None else joined(by_column, lambda part: part.terms),
        held, values.is_tall,
    )  # fmt: skip
    moments = replace(
        notes.moments,
        **{k: backend.asarray(v) for k, v in vars(notes.moments).items() if v is not None},
    )
    return values.replace(notes=notes), moments
