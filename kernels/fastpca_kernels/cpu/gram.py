"""The Gram matrix, with centring folded into the packing that any fast product needs.

BLAS would pack a centred tile a second time: on 300000 x 400 float32, 0.23 s against 0.13.
"""

from typing import Any

import numpy as np

from fastpca_kernels import reference
from fastpca_kernels.cpu import layout, simd
from fastpca_kernels.cpu.compiled import kernel, subroutine
from fastpca_kernels.cpu.fetching import Cursor, cursor_at, fetch_run
from fastpca_kernels.cpu.simd import LINE_BYTES, SQUARE, VECTOR_BYTES
from fastpca_kernels.matrices import Shifted

# A tile of sums is WIDE rows of TALL vectors. A panel is TALL vectors of each of DEPTH samples.
TALL, WIDE = {64: (2, 8), 32: (3, 4), 16: (4, 2)}[VECTOR_BYTES]
SUMS = TALL * WIDE
DEPTH = 128
SKIPPING_FROM = 128  # columns, from which moving a sample costs much less than multiplying it
NARROW_BYTES = 2**15  # narrow data are packed into the first-level cache
GROUP_BYTES = 2**18  # of panels that stay in the second-level cache


@subroutine
def _pack_rows(
    data: Any, stride: int, start: int, count: int, size: int,
    shift_along: Any, shift_across: Any, masked: Any, scale: Any, panels: Any,
) -> None:  # fmt: skip
    """Whole vectors only."""
    lanes, depth = simd.elements_in(VECTOR_BYTES, panels), panels.shape[1]
    width = TALL * lanes
    shift = one = simd.zeros(panels, 1)
    for row in range(count):
        if shift_across is not None:
            shift = simd.broadcast(shift_across, start + row, 0, one)
        for vector in range(size // lanes):
            if shift_along is not None:
                shift = simd.load_each(shift_along, vector * lanes, 0, one)
            x = simd.load_each(data, (start + row) * stride + vector * lanes, 0, one)
            x = simd.subtract(x, shift, masked)
            if scale.size:
                x = simd.multiply(x, simd.broadcast(scale, start + row, 0, one))
            simd.store(panels, (vector // TALL * depth + row) * width + vector % TALL * lanes, 0, x)


@subroutine
def _pack_columns(
    data: Any, stride: int, start: int, count: int, size: int,
    shift_along: Any, shift_across: Any, masked: Any, scale: Any, panels: Any,
) -> None:  # fmt: skip
    """Whole squares of vectors only."""
    lanes, depth = simd.elements_in(VECTOR_BYTES, panels), panels.shape[1]
    width = TALL * lanes
    shift = square = simd.zeros(panels, SQUARE)
    for vector in range(size // lanes):
        if shift_across is not None:
            shift = simd.broadcast(shift_across, vector * lanes, 1, square)
        for row in range(0, count // lanes * lanes, lanes):
            if shift_along is not None:
                shift = simd.load_each(shift_along, start + row, 0, square)
            x = simd.load_each(data, vector * lanes * stride + start + row, stride, square)
            x = simd.subtract(x, shift, masked)
            if scale.size:
                x = simd.multiply(x, simd.load_each(scale, start + row, 0, square))
            at = (vector // TALL * depth + row) * width + vector % TALL * lanes
            simd.store(panels, at, width, simd.transpose(x))


@subroutine
def _pack_rest(
    data: Any, steps: tuple[int, int], start: int, count: int, size: int, whole_rows: int,
    shift: Any, transposed: bool, masked: Any, scale: Any, panels: Any,
) -> None:  # fmt: skip
    """What the vectors have left, element by element."""
    lanes = simd.elements_in(VECTOR_BYTES, panels)
    whole = size // lanes * lanes
    for column in range(whole if whole_rows == count else 0, size):
        panel, lane = np.uintp(column // (TALL * lanes)), np.uintp(column % (TALL * lanes))
        for row in range(whole_rows if column < whole else 0, count):
            x = data[np.uintp((start + row) * steps[0] + column * steps[1])]
            value = x - shift[np.uintp(start + row if transposed else column)]
            if scale.size:
                value *= scale[np.uintp(start + row)]
            panels[panel, np.uintp(row), lane] = 0 if masked is not None and x != x else value


@subroutine
def _close_up(panels: Any, scale: Any) -> int:
    """Drop the samples that have no scale, such as land. Returns how many are left."""
    kept = 0
    for row in range(len(scale)):
        if scale[row] != 0:
            for panel in range(len(panels) if kept < row else 0):
                for lane in range(panels.shape[2]):
                    panels[panel, kept, lane] = panels[panel, row, lane]
            kept += 1
    return kept


@subroutine
def _add_rows(panels: Any, count: int, sums: Any) -> None:
    lanes, depth = simd.elements_in(VECTOR_BYTES, panels), panels.shape[1]
    width = TALL * lanes
    for panel in range(len(panels)):
        total = tall = simd.zeros(panels, TALL)
        for row in range(panel * depth, panel * depth + count):
            total = simd.add(total, simd.load_each(panels, row * width, lanes, tall))
        simd.add_tile(sums, panel * width, 0, total, tall)


@subroutine
def _multiply(
    panels: Any, count: int, size: int, out: Any, data: Any, cursor: Cursor, runs: int
) -> None:
    """Add to the lower triangle of `out`, while fetching `runs` runs of the next samples."""
    lanes, depth = simd.elements_in(VECTOR_BYTES, panels), panels.shape[1]
    width, pitch, end = TALL * lanes, out.shape[1], cursor[0] + runs * cursor[4]
    tall, wide = simd.zeros(panels, TALL), simd.zeros(panels, WIDE)
    group = max(simd.elements_in(GROUP_BYTES, panels) // (depth * width), 1)
    for first in range(0, len(panels), group):
        for j in range(first * width, size, WIDE):
            factors = j // width * depth * width + j % width
            for panel in range(first, min(first + group, j // width + 1)):
                for i in range(0, WIDE * width, LINE_BYTES // 8):
                    simd.prefetch(out, 8 * ((j + i // width) * pitch + panel * width + i % width))
                sums = simd.zeros(panels, SUMS)
                for at in range(0, count * width, width):
                    if simd.seldom(cursor[0] < end):
                        cursor = fetch_run(data, cursor)
                    x = simd.load_each(panels, panel * depth * width + at, lanes, tall)
                    sums = simd.outer_add(x, simd.broadcast(panels, factors + at, 1, wide), sums)
                simd.add_tile(out, j * pitch + panel * width, pitch, sums, tall)


@kernel
def _gram(
    data: Any, stride: int, length: int, size: int, by_rows: bool,
    shift_along: Any, shift_across: Any, masked: Any,
    shift: Any, transposed: bool, scale: Any, panels: Any, out: Any, sums: Any,
) -> None:  # fmt: skip
    lanes, depth = simd.elements_in(VECTOR_BYTES, panels), panels.shape[1] - 1
    zero: Any = np.intp(0)  # a literal would compile each callee a second time
    line = simd.elements_in(LINE_BYTES, data)
    for start in range(0, length, depth):
        count = min(depth, length - start)
        if by_rows:
            _pack_rows(
                data, stride, start, count, size, shift_along, shift_across, masked, scale, panels
            )
            whole, steps = count, (stride, zero + 1)
            ahead, width, runs = (start + depth) * stride, size, depth
        else:
            _pack_columns(
                data, stride, start, count, size, shift_along, shift_across, masked, scale, panels
            )
            whole, steps = count // lanes * lanes, (zero + 1, stride)
            ahead, width, runs = start + depth, depth + line, size
        _pack_rest(data, steps, start, count, size, whole, shift, transposed, masked, scale, panels)
        if scale.size and size >= SKIPPING_FROM:
            count = _close_up(panels, scale[start : start + count])
        if sums.size:
            _add_rows(panels, count, sums)
        cursor = cursor_at(data, ahead, width, stride, line, zero + 1)
        _multiply(panels, count, size, out, data, cursor, runs)


def _run(matrix: Shifted, memory: layout.Memory, with_sums: bool) -> np.ndarray:
    (length, size), width = matrix.shape, TALL * layout.lanes_of(matrix.dtype)
    padded = layout.round_up(size, width)
    depth = NARROW_BYTES // (padded * matrix.dtype.itemsize)
    depth = min(depth, DEPTH) if depth >= DEPTH // 3 and memory.by_rows else DEPTH
    # The spare row keeps the panels out of each other's cache sets.
    panels = layout.aligned_zeros(depth + 1, padded, matrix.dtype).reshape(-1, depth + 1, width)
    out = layout.aligned_zeros(padded + 1, padded, float)
    sums = out[-1, : padded * with_sums]
    scale = np.empty(0, matrix.dtype) if matrix.scale is None else matrix.scale
    _gram(
        memory.data, memory.stride, length, size, memory.by_rows, *layout.shifts(matrix, memory),
        np.array(matrix.shift), matrix.transposed, scale, panels, out, sums,
    )  # fmt: skip
    out[size] = out[-1]
    return out[: size + with_sums, :size]


def gram(matrix: Shifted) -> np.ndarray:
    memory = layout.locate(matrix.values, matrix.dtype)
    return reference.gram(matrix) if memory is None else _run(matrix, memory, False)


def sums_and_gram(matrix: Shifted) -> np.ndarray:
    memory = layout.locate(matrix.values, matrix.dtype)
    return reference.sums_and_gram(matrix) if memory is None else _run(matrix, memory, True)
