"""Dense kernels: our own for a few vectors, and cuBLAS on centred tiles for many.

Tiles are always in double precision, because cuBLAS adds up a whole tile in one running sum.
"""

from collections.abc import Callable, Iterator

import cupy
import numpy as np

from fastpca_kernels.cuda import instances, products
from fastpca_kernels.cuda.launch import get_device_properties, launch, strides
from fastpca_kernels.matrices import Array, Shifted, double, slices

THREADS = 256
RESIDENT_THREADS = 2048  # on one multiprocessor
TILE_ELEMENTS = 2**24
MOST_READS = 6  # beyond this many groups of vectors, cuBLAS repays writing each tile


def _fill_reals(matrix: Shifted, shift: Array, scale: Array | None) -> Array:
    values = (
        matrix.values if instances.is_stored(matrix.values.dtype) else matrix.values.astype(float)
    )
    out = cupy.empty(values.shape, float, order="C" if matrix.by_rows else "F")
    blocks = min(
        -(-out.size // THREADS), get_device_properties().processors * RESIDENT_THREADS // THREADS
    )
    launch(
        instances.simple("fill", values.dtype), (blocks,), THREADS,
        values, *strides(values), *map(np.int32, values.shape), matrix.by_rows,
        shift, bool(matrix.transposed), shift if scale is None else scale, scale is not None,
        bool(matrix.masked), out,
    )  # fmt: skip
    return out


def fill(matrix: Shifted) -> Array:
    """The whole matrix, in double precision."""
    shift = cupy.ascontiguousarray(matrix.shift, double(matrix.dtype))
    scale = None if matrix.scale is None else cupy.ascontiguousarray(matrix.scale, float)
    if shift.dtype.kind != "c":
        return _fill_reals(matrix, shift, scale)
    out = matrix.values - (shift[:, None] if matrix.transposed else shift)
    out = cupy.where(cupy.isnan(out), 0, out) if matrix.masked else out
    return out if scale is None else out * scale[:, None]


def _parts(shape: tuple[int, int]) -> list[slice]:
    return slices(shape[0], max(TILE_ELEMENTS // shape[1], 1))


def tiles(matrix: Shifted) -> Iterator[tuple[slice, Array]]:
    for part in _parts(matrix.shape):
        yield part, fill(matrix.rows(part))


def _by_groups(
    product: Callable[[Shifted, Array], Array], matrix: Shifted, vectors: Array
) -> Array:
    """By our own kernel, or None if that does not suit."""
    groups = slices(len(vectors), instances.block_size(matrix.dtype))
    if len(groups) > MOST_READS or not products.can_read(matrix):
        return None
    results = [product(matrix, vectors[group]) for group in groups]
    return results[0] if len(results) == 1 else cupy.concatenate(results)


def apply_matrix(matrix: Shifted, vectors: Array) -> Array:
    if (out := _by_groups(products.apply_matrix, matrix, vectors)) is None:
        out = cupy.empty((len(vectors), matrix.shape[0]), matrix.dtype)
        for part, tile in tiles(matrix):
            out[:, part] = vectors @ tile.T
    return out


def apply_transpose(matrix: Shifted, vectors: Array) -> Array:
    if (total := _by_groups(products.apply_transpose, matrix, vectors)) is None:
        total = sum(vectors[:, part] @ tile for part, tile in tiles(matrix))
    return total


def apply_gram(matrix: Shifted, vectors: Array) -> Array:
    if (total := _by_groups(products.apply_gram, matrix, vectors)) is None:
        total = sum((vectors @ tile.T) @ tile.conj() for _, tile in tiles(matrix))
    return total


def _moments_of_reals(values: Array, shift: Array, weights: Array | None, masked: bool) -> Array:
    (samples, variables), by_samples = values.shape, Shifted(values, shift).by_rows
    ways = max(
        min(get_device_properties().processors * RESIDENT_THREADS // variables, samples // 64), 1
    )
    ways = ways if by_samples else -(-ways // 32) * 32
    out = cupy.empty((3, ways if by_samples else ways // 32, variables))
    shift = cupy.ascontiguousarray(shift)
    launch(
        instances.simple("moments", values.dtype), (-(-variables * ways // THREADS),), THREADS,
        values, *strides(values), samples, variables, by_samples, ways, shift,
        shift if weights is None else cupy.ascontiguousarray(weights), weights is not None,
        bool(masked), out,
    )  # fmt: skip
    return out.sum(axis=1)


def moments(values: Array, shift: Array, weights: Array | None, masked: bool) -> Array:
    if instances.is_stored(values.dtype):
        return _moments_of_reals(values, shift, weights, masked)
    total = cupy.zeros((3, len(shift)), shift.dtype)
    for part in _parts(values.shape):
        tile, weight = values[part].astype(shift.dtype), None if weights is None else weights[part]
        if shift.dtype.kind != "c":
            total += _moments_of_reals(tile, shift, weight, masked)
            continue
        tile = cupy.where(cupy.isnan(tile), complex(np.nan, np.nan), tile)
        real = _moments_of_reals(tile.real, shift.real, weight, masked)
        imaginary = _moments_of_reals(tile.imag, shift.imag, weight, masked)
        total += cupy.stack(
            [real[0] + 0j, real[1] + 1j * imaginary[1], real[2] + imaginary[2] + 0j]
        )
    return total
