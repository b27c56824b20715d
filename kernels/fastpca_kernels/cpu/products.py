"""Products with a few vectors. A sweep does both products on a tile while it is in cache."""

from typing import Any

import numpy as np

from fastpca_kernels import reference
from fastpca_kernels.cpu import layout, simd
from fastpca_kernels.cpu.compiled import kernel
from fastpca_kernels.cpu.fetching import cursor_at
from fastpca_kernels.cpu.layout import Memory, round_up
from fastpca_kernels.cpu.simd import GROUP, SPAN, VECTOR_BYTES
from fastpca_kernels.cpu.tiles import DEPTH, axpys, dots
from fastpca_kernels.matrices import Shifted

MAX_BLOCK = 96  # with more vectors BLAS repays the copy of each tile
ROW_TILE_BYTES = 2**18
# Shorter runs waste memory bandwidth; longer ones push a panel out of the cache. Processors with
# AVX-512 have room for a panel in the second level; for the others it is in the third.
PANEL_RUN_BYTES = 768 if VECTOR_BYTES == 64 else 1536
FLUSH = 32  # tiles summed in the working type before they move to float64


@kernel
def _products(
    data: Any, stride: int, length: int, size: int, by_rows: bool, extent: int,
    shift_along: Any, shift_across: Any, masked: Any, transposed: bool, scale: Any,
    short: Any, scratch: Any, long: Any, long_shape: tuple[int, int], partial: Any, total: Any,
) -> None:  # fmt: skip
    """``long = short @ M.T``, then ``total += long @ M``, `extent` rows of M at a time.

    An empty array leaves out its step. `short`, `partial` and `total` are padded rows if
    `by_rows`, and columns otherwise; `scratch` is the other way round. `long` is flat, and
    `long_shape` gives its number of rows and the distance between them.
    """
    zero = np.intp(0)  # a literal would compile each callee a second time
    forward, backward = short.size > 0, total.size > 0
    block = scratch.shape[1] if by_rows else len(scratch)
    outer = (zero, short.shape[1] if forward else total.shape[1], block)
    inner = (zero, scratch.shape[1], block)
    jump, skip = (block, 1) if by_rows else (1, scratch.shape[1])
    # By rows, the products share the work of fetching the next tile. A panel of columns is
    # too large for that: each product fetches a few runs ahead of itself.
    passes = block // GROUP * (2 if by_rows and forward and backward else 1)
    lanes = simd.elements_in(VECTOR_BYTES, scratch)
    for start in range(0, length, extent):
        count = min(extent, length - start)
        first = start if transposed else zero
        if by_rows:
            tile = (start * stride, stride, count, size, first)
            cursor = cursor_at(data, (start + extent) * stride, size, stride, lanes, passes)
        else:
            tile = (start, stride, size, count, first)
            cursor = cursor_at(data, start + DEPTH * stride, count, stride, lanes, passes)
        is_used = scale.size == 0 or scale[start : start + count].any()  # not all land
        if forward:
            for i in range(scratch.size):
                scratch.flat[i] = 0
        if forward and is_used:
            if by_rows:
                cursor = dots(
                    data, tile, shift_along, shift_across, masked,
                    short, outer, scratch, inner, cursor,
                )  # fmt: skip
            else:
                axpys(
                    data, tile, shift_along, shift_across, masked,
                    short, outer, scratch, inner, cursor,
                )  # fmt: skip
        for j in range(long_shape[0]):
            for i in range(count):
                factor = scale[start + i] if scale.size else 1.0
                value = (
                    scratch.flat[i * jump + j * skip] * factor
                    if forward
                    else long[j * long_shape[1] + start + i]
                )
                if backward:
                    scratch.flat[i * jump + j * skip] = value * factor
                else:
                    long[j * long_shape[1] + start + i] = value
        if not backward:
            continue
        if is_used and by_rows:
            axpys(
                data, tile, shift_along, shift_across, masked,
                scratch, inner, partial, outer, cursor,
            )  # fmt: skip
        elif is_used:
            if forward:  # the panel now comes from a cache
                cursor = cursor_at(data, start + 2 * SPAN * stride, count, stride, lanes, passes)
            dots(
                data, tile, shift_along, shift_across, masked,
                scratch, inner, partial, outer, cursor,
            )  # fmt: skip
        if (start // extent + 1) % FLUSH == 0 or start + count == length:
            for i in range(total.size):
                total.flat[i] += partial.flat[i]
                partial.flat[i] = 0


def _run(
    matrix: Shifted, memory: Memory, short: np.ndarray | None, long: np.ndarray | None
) -> np.ndarray:
    """From `short` to `long` if both are given; else from the one given to the result."""
    (length, size), dtype = matrix.shape, matrix.dtype
    count = len(short) if short is not None else len(long)  # type: ignore[arg-type]
    block, nothing = round_up(count, GROUP), np.empty((0, 0), dtype)
    backward = short is None or long is None
    if memory.by_rows:
        rows = ROW_TILE_BYTES // (size * matrix.values.itemsize)
        extent = DEPTH if rows >= DEPTH else 12
        scratch = layout.aligned_zeros(extent + SPAN, block, dtype)
        vectors = nothing if short is None else layout.pad(short, block, dtype)
        partial = layout.padded_zeros(block, size, dtype) if backward else nothing
    else:
        extent = round_up(PANEL_RUN_BYTES // matrix.values.itemsize, SPAN * layout.lanes_of(dtype))
        scratch = layout.padded_zeros(block, extent, dtype)
        vectors = nothing if short is None else layout.aligned_zeros(size, block, dtype)
        if short is not None:
            vectors[:, :count] = short.T
        partial = layout.aligned_zeros(size + SPAN, block, dtype) if backward else nothing
    total = np.zeros(partial.shape)
    scale = np.empty(0, dtype) if matrix.scale is None else matrix.scale
    flat, pitch = (nothing.ravel(), 0) if long is None else layout.flatten(long)
    _products(
        memory.data, memory.stride, length, size, memory.by_rows, extent,
        *layout.shifts(matrix, memory), matrix.transposed, scale,
        vectors, scratch, flat, (count, pitch), partial, total,
    )  # fmt: skip
    if not backward:
        return total
    return layout.unpad(total[:count], size, dtype) if memory.by_rows else total[:size, :count].T


def _split(matrix: Shifted, block: int) -> tuple[Memory | None, slice, slice]:
    """The matrix's storage, the rows that the compiled kernel takes, and the rest."""
    length = len(matrix.values)
    memory = layout.locate(matrix.values, matrix.dtype) if block <= MAX_BLOCK else None
    cut = 0 if memory is None else length
    if memory is not None and not memory.by_rows:
        cut -= length % layout.lanes_of(matrix.dtype)
    return memory, slice(0, cut), slice(cut, length)


def apply_gram(matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
    memory, body, rest = _split(matrix, len(vectors))
    if memory is None:
        return reference.apply_gram(matrix, vectors)
    total = _run(matrix.rows(body), memory, vectors, None)
    return (
        total + reference.apply_gram(matrix.rows(rest), vectors)
        if rest.start < rest.stop
        else total
    )


def apply_matrix(matrix: Shifted, vectors: np.ndarray, out: np.ndarray) -> None:
    memory, body, rest = _split(matrix, len(vectors))
    if memory is not None:
        _run(matrix.rows(body), memory, vectors, out[:, body])
    reference.apply_matrix(matrix.rows(rest), vectors, out[:, rest])


def apply_transpose(matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
    memory, body, rest = _split(matrix, len(vectors))
    total = reference.apply_transpose(matrix.rows(rest), vectors[:, rest])
    if memory is not None:
        total += _run(matrix.rows(body), memory, None, np.array(vectors[:, body], order="C"))
    return total
