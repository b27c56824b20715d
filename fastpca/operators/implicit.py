"""A matrix that is known by its products, and so cannot be centred element by element."""

from abc import abstractmethod
from typing import Any

from fastpca.backends import Backend
from fastpca.operators.base import MatrixOperator
from fastpca_kernels.matrices import Array, double


class Implicit(MatrixOperator):
    """The shift is applied to the products, in double precision, as a term of rank one."""

    def __init__(
        self, backend: Backend, values: Any, shift: Array, transposed: bool, scale: Array | None
    ) -> None:
        self.backend, self._values, self._scale = backend, values, scale
        self._shift, self._transposed = shift, transposed
        self._is_shifted, self.dtype = bool(shift.any()), double(shift.dtype)
        self.length, self.size = values.shape

    @abstractmethod
    def _multiply(self, vectors: Array, forward: bool) -> Array:
        """``vectors @ values.T`` if `forward`, else ``vectors @ values``."""

    def _product(self, vectors: Array, forward: bool) -> Array:
        product = self._multiply(vectors.astype(self.dtype, copy=False), forward).T
        if not self._is_shifted:
            return product.T
        if self._transposed == forward:
            sums = vectors @ self.backend.xp.ones(vectors.shape[1])
            product -= self._shift[:, None] @ sums[None]
        else:
            product -= vectors @ self._shift
        return product.T

    def apply_matrix(self, vectors: Array) -> Array:
        product = self._product(vectors, forward=True)
        if self._scale is not None:
            product *= self._scale
        return product

    def apply_transpose(self, vectors: Array) -> Array:
        scaled = vectors if self._scale is None else vectors * self._scale
        return self._product(scaled, forward=False)

    def apply_gram(self, vectors: Array) -> Array:
        product = self._product(vectors, forward=True)
        if self._scale is not None:
            product *= self._scale**2
        return self._product(product.conj(), forward=False).conj()
