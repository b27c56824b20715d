"""Sparse products, with the vectors' elements for one column in one cache line."""

from typing import Any

import numpy as np

from fastpca_kernels import reference
from fastpca_kernels.cpu import layout, simd
from fastpca_kernels.cpu.compiled import kernel
from fastpca_kernels.cpu.simd import LINE_BYTES, VECTOR_BYTES
from fastpca_kernels.matrices import Compressed, slices

BLOCK = LINE_BYTES // 8
LANES = VECTOR_BYTES // 8
VECTORS = BLOCK // LANES


@kernel
def _gather(data: Any, indices: Any, indptr: Any, vectors: Any, out: Any) -> None:
    line = simd.zeros(out, VECTORS)
    for row in range(len(indptr) - 1):
        # Two sums, so that an addition need not wait for the one before.
        total, other = line, line
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            x = simd.load_each(vectors, np.intp(indices[at]) * BLOCK, LANES, line)
            total, other = other, simd.multiply_add(x, simd.broadcast(data, at, 0, line), total)
        simd.store(out, row * BLOCK, LANES, simd.add(total, other))


@kernel
def _scatter(data: Any, indices: Any, indptr: Any, vectors: Any, out: Any) -> None:
    line = simd.zeros(out, VECTORS)
    for row in range(len(indptr) - 1):
        x = simd.load_each(vectors, row * BLOCK, LANES, line)
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            target = np.intp(indices[at]) * BLOCK
            total = simd.load_each(out, target, LANES, line)
            total = simd.multiply_add(x, simd.broadcast(data, at, 0, line), total)
            simd.store(out, target, LANES, total)


@kernel
def _stored_moments(
    data: Any, indices: Any, indptr: Any, weights: Any, by_row: bool, out: Any
) -> None:
    for row in range(np.uintp(len(indptr) - 1)):
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + np.uintp(1)])):
            column, x = np.uintp(indices[at]), np.float64(data[at])
            variable, weight = (row, weights[column]) if by_row else (column, weights[row])
            out[variable, 0] += weight
            out[variable, 1] += weight * x
            out[variable, 2] += weight * x * x


def _arrays(matrix: Compressed) -> list[np.ndarray]:
    return [layout.read_only(array) for array in (matrix.data, matrix.indices, matrix.indptr)]


def _lines(vectors: np.ndarray, is_looked_up: bool) -> np.ndarray:
    """Up to BLOCK vectors as whole lines, aligned if they are read in no order."""
    is_ready = vectors.shape[1] == BLOCK and vectors.flags.c_contiguous and vectors.flags.writeable
    if is_ready and not (is_looked_up and vectors.ctypes.data % VECTOR_BYTES):
        return vectors
    lines = layout.aligned_zeros(len(vectors), BLOCK, float)
    lines[:, : vectors.shape[1]] = vectors
    return lines


def _is_compiled(matrix: Compressed, vectors: np.ndarray) -> bool:
    return layout.is_readable(matrix.data) and vectors.dtype == np.float64


def gather(matrix: Compressed, vectors: np.ndarray, out: np.ndarray) -> None:
    if not _is_compiled(matrix, vectors):
        return reference.gather(matrix, vectors, out)
    result = (
        out if out.shape[1] == BLOCK and out.flags.c_contiguous else np.empty((len(out), BLOCK))
    )
    for part in slices(vectors.shape[1], BLOCK):
        _gather(*_arrays(matrix), _lines(vectors[:, part], is_looked_up=True), result)
        if result is not out:
            out[:, part] = result[:, : part.stop - part.start]


def scatter(matrix: Compressed, vectors: np.ndarray) -> np.ndarray:
    if not _is_compiled(matrix, vectors):
        return reference.scatter(matrix, vectors)
    results = []
    for part in slices(vectors.shape[1], BLOCK):
        result = layout.aligned_zeros(matrix.columns, BLOCK, float)
        _scatter(*_arrays(matrix), _lines(vectors[:, part], is_looked_up=False), result)
        results.append(result[:, : part.stop - part.start])
    return results[0] if len(results) == 1 else np.concatenate(results, axis=1)


def stored_moments(matrix: Compressed, weights: np.ndarray, by_row: bool) -> np.ndarray:
    if not layout.is_readable(matrix.data):
        return reference.stored_moments(matrix, weights, by_row)
    out = np.zeros((len(matrix.indptr) - 1 if by_row else matrix.columns, 3))
    _stored_moments(*_arrays(matrix), layout.read_only(weights), by_row, out)
    return out.T
