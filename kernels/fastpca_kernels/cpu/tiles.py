"""The two products on one tile of stored runs, centred and masked in registers.

A tile is ``(origin, stride, height, width, first)``: `height` runs of `width` elements that
start at ``data[origin]``, and whose shifts start at `first`. A factor is ``(start, pitch,
block)``: `block` vectors in the array before it. `along` holds vectors that lie along the runs,
one a row; `across` holds vectors with one element for each run, one a column.
"""

from typing import Any

from fastpca_kernels.cpu import simd
from fastpca_kernels.cpu.compiled import subroutine
from fastpca_kernels.cpu.fetching import Cursor, fetch_runs
from fastpca_kernels.cpu.simd import GROUP, SPAN, VECTOR_BYTES

SUMS = SPAN * GROUP
# Both limits keep the operands in the first-level cache, and the float32 sums short.
CHUNK_BYTES = 2048
DEPTH = 18

Tile = tuple[int, int, int, int, int]
Factor = tuple[int, int, int]


@subroutine
def dots(
    data: Any, tile: Tile, shift_along: Any, shift_across: Any, masked: Any,
    along: Any, factor: Factor, across: Any, out: Factor, cursor: Cursor,
) -> Cursor:  # fmt: skip
    """``across += tile @ along.T``. Writes up to SPAN - 1 rows past the tile's height."""
    origin, stride, height, width, first = tile
    lanes, chunk = simd.elements_in(VECTOR_BYTES, along), simd.elements_in(CHUNK_BYTES, along)
    span, group = simd.zeros(along, SPAN), simd.zeros(along, GROUP)
    (start, pitch, block), (out_start, out_pitch, _) = factor, out
    shift, whole, last = span, width - width % lanes, (height - 1) * stride
    for left in range(0, width, chunk):
        for row in range(0, height, SPAN):
            if shift_across is not None:
                shift = simd.broadcast(shift_across, first + row, 1, span)
            for j in range(0, block, GROUP):
                sums = simd.zeros(along, SUMS)
                i, stop, back = left, min(left + chunk, whole), 0 * left
                while True:  # the whole vectors, then the moved one at a ragged end
                    while i < stop:
                        cursor = fetch_runs(data, cursor)
                        if shift_along is not None:
                            shift = simd.load_each(shift_along, first - back + i, 0, span)
                        x = simd.load(data, origin - back + i, row * stride, stride, last, span)
                        y = simd.load_each(along, start + j * pitch + i, pitch, group)
                        sums = simd.outer_add(simd.subtract(x, shift, masked), y, sums)
                        i += lanes
                    if i >= min(left + chunk, width):
                        break
                    stop, back = i + lanes, i + lanes - width
                simd.add_totals(across, out_start + row * out_pitch + j, out_pitch, sums)
    return cursor


@subroutine
def axpys(
    data: Any, tile: Tile, shift_along: Any, shift_across: Any, masked: Any,
    across: Any, factor: Factor, along: Any, out: Factor, cursor: Cursor,
) -> Cursor:  # fmt: skip
    """``along += across.T @ tile``. Writes up to SPAN - 1 vectors past the tile's width."""
    origin, stride, height, width, first = tile
    lanes = simd.elements_in(VECTOR_BYTES, along)
    span, group = simd.zeros(along, SPAN), simd.zeros(along, GROUP)
    (start, pitch, block), (out_start, out_pitch, _) = factor, out
    shift = span
    for top in range(0, height, DEPTH):
        for i in range(0, width, SPAN * lanes):
            if shift_along is not None:
                shift = simd.load(shift_along, first, i, lanes, width - lanes, span)
            for j in range(0, block, GROUP):
                sums = simd.zeros(along, SUMS)
                # LLVM would multiply for both positions in each turn.
                run, weights = origin + top * stride, start + top * pitch + j
                for row in range(top, min(top + DEPTH, height)):
                    cursor = fetch_runs(data, cursor)
                    if shift_across is not None:
                        shift = simd.broadcast(shift_across, first + row, 0, span)
                    x = simd.load(data, run, i, lanes, width - lanes, span)
                    y = simd.broadcast(across, weights, 1, group)
                    run, weights = run + stride, weights + pitch
                    sums = simd.outer_add(simd.subtract(x, shift, masked), y, sums)
                simd.add_tile(along, out_start + j * out_pitch + i, out_pitch, sums, span)
    return cursor
