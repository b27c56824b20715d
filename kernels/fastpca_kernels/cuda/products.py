"""The launch geometry of the sweep kernel."""

import cupy
import numpy as np

from fastpca_kernels.cuda import instances
from fastpca_kernels.cuda.instances import MOST_THREADS, OWNED, STAGES, TILE_BYTES
from fastpca_kernels.cuda.launch import get_device_properties, launch, strides
from fastpca_kernels.matrices import Array, Shifted

FORWARD, BACKWARD = 1, 2
STATIC_BYTES = 8192  # of shared memory beside the tiles, with what the driver reserves


def _shared_bytes(threads: int) -> int:
    """For the tiles, and a shift of up to eight bytes for each column."""
    return (STAGES * TILE_BYTES + 8) * (OWNED * threads + 4)


def _most_threads() -> int:
    room = get_device_properties().shared_bytes - STATIC_BYTES
    return max(count for count in range(32, MOST_THREADS + 1, 32) if _shared_bytes(count) <= room)


def widest_fused() -> int:
    """The most columns that one thread block holds. A wider sweep reads the matrix twice."""
    return OWNED * _most_threads()


def can_read(matrix: Shifted) -> bool:
    """Real values of a float type, adjacent along one axis."""
    is_adjacent = strides(matrix.values)[matrix.by_rows] == 1
    return is_adjacent and matrix.dtype.kind == "f" and instances.is_stored(matrix.values.dtype)


def _launch(matrix: Shifted, mode: int, vectors: Array) -> Array:
    (length, size), count = matrix.shape, len(vectors)
    chunks = -(-size // widest_fused())
    threads = -(-size // (chunks * OWNED * 32)) * 32
    chunks = -(-size // (threads * OWNED))
    # As many blocks as are resident at once, by registers and by shared memory.
    resident = min(
        MOST_THREADS // threads,
        get_device_properties().shared_bytes // (_shared_bytes(threads) + STATIC_BYTES),
    )
    tiles = -(-length * matrix.values.itemsize // TILE_BYTES)
    blocks = max(min(get_device_properties().processors * resident // chunks, tiles), 1)
    vectors = cupy.ascontiguousarray(vectors)
    image = cupy.empty((chunks, count, length), matrix.dtype) if mode == FORWARD else vectors
    partial = cupy.zeros((blocks, count, size) if mode & BACKWARD else 1)
    shift = cupy.ascontiguousarray(matrix.shift)
    scale = shift if matrix.scale is None else cupy.ascontiguousarray(matrix.scale)
    instance = instances.sweep(matrix.values.dtype, matrix.dtype, matrix.by_rows)
    launch(
        instance, (blocks, chunks), threads,
        matrix.values, strides(matrix.values)[not matrix.by_rows], length, size,
        shift, bool(matrix.transposed),
        scale, matrix.scale is not None, bool(matrix.masked), np.int32(mode), np.int32(count),
        vectors, image, partial,
        shared=(_shared_bytes(threads), _shared_bytes(_most_threads())),
    )  # fmt: skip
    if mode == FORWARD:
        return image[0] if chunks == 1 else image.sum(axis=0)
    return partial.sum(axis=0)


def apply_matrix(matrix: Shifted, vectors: Array) -> Array:
    return _launch(matrix, FORWARD, vectors)


def apply_transpose(matrix: Shifted, vectors: Array) -> Array:
    return _launch(matrix, BACKWARD, vectors)


def apply_gram(matrix: Shifted, vectors: Array) -> Array:
    if matrix.shape[1] <= widest_fused():
        return _launch(matrix, FORWARD | BACKWARD, vectors)
    return apply_transpose(matrix, apply_matrix(matrix, vectors))
