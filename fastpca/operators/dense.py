"""A dense matrix in memory."""

from typing import Self

from fastpca.backends import Backend
from fastpca.operators.base import MatrixOperator
from fastpca_kernels.matrices import Array, Shifted


class Dense(MatrixOperator):
    def __init__(self, backend: Backend, shifted: Shifted) -> None:
        self.backend, self._shifted = backend, shifted
        self.values, (self.length, self.size) = shifted.values, shifted.values.shape
        self.dtype, self.stored_bytes = shifted.dtype, shifted.values.nbytes

    def rows(self, part: slice) -> Self:
        return type(self)(self.backend, self._shifted.rows(part))

    def apply_matrix(self, vectors: Array) -> Array:
        return self.backend.apply_matrix(self._shifted, vectors.astype(self.dtype, copy=False))

    def apply_transpose(self, vectors: Array) -> Array:
        return self.backend.apply_transpose(self._shifted, vectors.astype(self.dtype, copy=False))

    def apply_gram(self, vectors: Array) -> Array:
        return self.backend.apply_gram(self._shifted, vectors.astype(self.dtype, copy=False))

    def gram(self) -> Array:
        return self.backend.gram(self._shifted)

    def block_size(self, count: int) -> int:
        return self.backend.block_size(count, self._shifted)

    def _multiplications(self) -> float:
        """For each vector, in float64 operations of the same cost."""
        return (
            self.length * self.size * self.dtype.itemsize / 8 * (2 if self.dtype.kind == "c" else 1)
        )

    def estimate_apply_gram_seconds(self, block: int) -> float:
        speeds = self.backend.speeds
        arithmetic = 4 * block * self._multiplications() / speeds.sweep_flops
        reading = self.backend.sweep_reads(self._shifted) * self.stored_bytes / speeds.bytes
        return (arithmetic**2 + reading**2) ** 0.5

    def estimate_gram_seconds(self) -> float:
        speeds = self.backend.speeds
        return (
            self.size * self._multiplications() / speeds.blas_flops
            + self.stored_bytes / speeds.bytes
        )
