"""Hermitian operators that the user supplies: a matrix, a product, or a pencil of two."""

from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse, place_like
from fastpca.operators.base import HermitianOperator
from fastpca.operators.centered import CenteredMatrix, result_type
from fastpca.operators.gram import ROUNDING_FACTOR
from fastpca_kernels.matrices import Array, double, slices


class Square(HermitianOperator):
    """`factor` times a dense or sparse matrix or a SciPy ``LinearOperator``."""

    def __init__(self, backend: Backend, values: Any, factor: float = 1.0) -> None:
        self.backend, self._values, self.factor = backend, values, factor
        self.size, self.dtype = values.shape[0], double(values.dtype)
        self.null = backend.xp.zeros((0, self.size), self.dtype)
        self._eps, self._matrix = float(np.finfo(self.dtype).eps), None
        if hasattr(values, "matmat"):
            self._eps, self.stored_bytes = float(np.finfo(result_type(values.dtype)).eps), 0
        else:
            zeros = backend.xp.zeros(self.size, self.dtype)
            data = CenteredMatrix(backend, values, zeros, zeros, zeros + 1)
            self._matrix, self._is_transposed = data.matrix(self.dtype)[0], not data.is_tall
            self.stored_bytes = self._matrix.stored_bytes

    def apply(self, vectors: Array) -> Array:
        if self.dtype.kind != "c" and vectors.dtype.kind == "c":
            return self.apply(vectors.real) + 1j * self.apply(vectors.imag)
        if self._matrix is None:
            self.backend.progress.read(self.size**2)
            product = self._values.matmat(place_like(vectors.T.copy(), self._values))
            product = self.backend.asarray(product).T.astype(self.dtype)
        elif self._is_transposed:
            product = self._matrix.apply_matrix(vectors.conj()).conj()
        else:
            product = self._matrix.apply_matrix(vectors)
        return product * self.factor

    def to_dense(self, basis: Array | None = None) -> Array:
        xp = self.backend.xp
        if basis is not None:
            return basis.conj() @ self.apply(basis).T
        if self._matrix is None:
            units = (
                xp.eye(part.stop - part.start, self.size, part.start)
                for part in slices(self.size, 64)
            )
            matrix = xp.concatenate([self.apply(unit) for unit in units]).T
        else:
            self.backend.progress.read(
                self._values.nnz if is_sparse(self._values) else self.size**2
            )
            values = (
                self._values.toarray()
                if is_sparse(self._values)
                else self.backend.asarray(self._values)
            )
            matrix = values.astype(self.dtype) * self.factor
        return (matrix + matrix.conj().T) / 2

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        return np.full(len(values), ROUNDING_FACTOR * self._eps * norm)

    def block_size(self, count: int) -> int:
        return 4 if self._matrix is None else max(self._matrix.block_size(count), 8)

    def estimate_apply_seconds(self, block: int) -> float:
        # Nothing is known of a user's product; suppose that it is like a sparse one.
        return (
            block * self.size * 2e-8
            if self._matrix is None
            else self._matrix.estimate_apply_gram_seconds(block // 2)
        )

    def estimate_dense_seconds(self) -> float:
        return (
            self.estimate_apply_seconds(self.size) if self._matrix is None else self.size**2 * 5e-9
        )


class Formed(Square):
    """Another operator's explicit matrix."""

    def __init__(self, operator: HermitianOperator) -> None:
        super().__init__(operator.backend, operator.to_dense())
        self.null, self.lowest, self._operator = operator.null, operator.lowest, operator

    def to_dense(self, basis: Array | None = None) -> Array:
        return self._values if basis is None else super().to_dense(basis)

    def estimate_bulk_edge(self, larger: np.ndarray) -> float | None:
        return self._operator.estimate_bulk_edge(larger)

    def estimate_dense_seconds(self) -> float:
        return 0.0


class Pencil(HermitianOperator):
    """``inv(L) @ S @ inv(L).conj().T``, whose eigenvalues are those of S and ``B = L L*``."""

    def __init__(self, square: Square, lower: Array) -> None:
        self.backend, self._square, self._lower = square.backend, square, lower
        self.size, self.dtype = square.size, np.result_type(square.dtype, lower.dtype)
        self.null = self.backend.xp.zeros((0, self.size), self.dtype)
        self.stored_bytes = square.stored_bytes + lower.nbytes

    def restore(self, vectors: Array) -> Array:
        """Eigenvectors of the pencil from those of this operator."""
        return self.backend.solve_triangular(self._lower, vectors.T, adjoint=True).T

    def apply(self, vectors: Array) -> Array:
        return self.backend.solve_triangular(
            self._lower, self._square.apply(self.restore(vectors)).T
        ).T

    def to_dense(self, basis: Array | None = None) -> Array:
        if basis is not None:
            return basis.conj() @ self.apply(basis).T
        half = self.backend.solve_triangular(self._lower, self._square.to_dense())
        return self.backend.solve_triangular(self._lower, half.conj().T)

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        return self._square.estimate_rounding_error(values, norm)

    def block_size(self, count: int) -> int:
        return self._square.block_size(count)

    def estimate_apply_seconds(self, block: int) -> float:
        return self._square.estimate_apply_seconds(block) + self._lower.nbytes / 5e9

    def estimate_dense_seconds(self) -> float:
        return (
            self._square.estimate_dense_seconds()
            + 2 * self.size**3 / self.backend.speeds.blas_flops
        )
