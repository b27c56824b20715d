"""Sparse kernels on cuSPARSE. The vectors are columns, and all values in double precision."""

from typing import Any

import cupy
from cupyx.scipy.sparse import csr_matrix

from fastpca_kernels.matrices import Array, Compressed


def _csr(matrix: Compressed, data: Array) -> Any:
    shape = (len(matrix.indptr) - 1, matrix.columns)
    csr = csr_matrix((data, matrix.indices, matrix.indptr), shape=shape)
    csr.has_canonical_format = True  # saves a pass to find that out
    return csr


def gather(matrix: Compressed, vectors: Array) -> Array:
    return _csr(matrix, matrix.data) @ vectors


def scatter(matrix: Compressed, vectors: Array) -> Array:
    return _csr(matrix, matrix.data).T @ vectors


def stored_moments(matrix: Compressed, weights: Array, by_row: bool) -> Array:
    x = matrix.data
    sums = []
    for power in range(3):  # one at a time, as each is as large as the data
        terms = _csr(matrix, cupy.ones_like(x) if power == 0 else x if power == 1 else x * x.conj())
        sums.append((terms if by_row else terms.T) @ weights.astype(x.dtype))
    return cupy.stack(sums)
