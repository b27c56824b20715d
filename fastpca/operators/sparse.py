"""A CSR or CSC matrix, centred without being made dense."""

from typing import Any, Self

from fastpca.backends import Backend
from fastpca.operators.implicit import Implicit
from fastpca_kernels.matrices import Array, Compressed, slices

# Above this share of stored values, products with unit vectors beat a sparse product.
DENSE_FROM = 0.05


def compressed(values: Any) -> Compressed:
    """The storage of a CSR matrix, or of the transpose of a CSC matrix."""
    columns = values.shape[1 if values.format == "csr" else 0]
    return Compressed(values.data, values.indices, values.indptr, columns)


class Sparse(Implicit):
    def __init__(
        self, backend: Backend, values: Any, shift: Array, transposed: bool, scale: Array | None
    ) -> None:
        super().__init__(backend, values, shift, transposed, scale)
        self.stored_bytes = values.data.nbytes + values.indices.nbytes

    def _multiply(self, vectors: Array, forward: bool) -> Array:
        by_rows = (self._values.format == "csr") == forward
        multiply = self.backend.gather if by_rows else self.backend.scatter
        return multiply(compressed(self._values), vectors.T).T

    def rows(self, part: slice) -> Self:
        if part.stop - part.start == self.length:
            return self
        self._values = self._values.tocsr()
        shift = self._shift[part] if self._transposed else self._shift
        scale = None if self._scale is None else self._scale[part]
        return type(self)(self.backend, self._values[part], shift, self._transposed, scale)

    def _density(self) -> float:
        return self._values.nnz / self.length / self.size

    def gram(self) -> Array:
        xp = self.backend.xp
        if self._density() > DENSE_FROM:
            gram = xp.empty((self.size, self.size), self.dtype)
            for part in slices(self.size, 8):
                units = xp.eye(part.stop - part.start, self.size, part.start, self.dtype)
                gram[:, part] = self.apply_gram(units).T
            return gram
        scale = xp.ones(self.length) if self._scale is None else self._scale
        scaled = self._values.astype(self.dtype).tocsr(copy=True)
        scaled.data *= scale[scaled.tocoo(copy=False).row]
        gram = (scaled.conj().T @ scaled).toarray()
        self.backend.progress.read(self._values.nnz)
        # M is scaled - outer(left, right).
        left, right = (
            (scale * self._shift, xp.ones(self.size)) if self._transposed else (scale, self._shift)
        )
        cross = scaled.T @ left.conj() - xp.vdot(left, left) / 2 * right
        for part in slices(self.size, 256):
            gram[part] -= right[part, None].conj() * cross + cross[part, None].conj() * right
        return gram

    def block_size(self, count: int) -> int:
        return 8

    def estimate_apply_gram_seconds(self, block: int) -> float:
        values = 2 * self._values.nnz + 40 * (self.length + self.size)
        return -(-block // 8) * values / self.backend.speeds.sparse_values

    def estimate_gram_seconds(self) -> float:
        if self._density() > DENSE_FROM:
            return self.estimate_apply_gram_seconds(self.size)
        return (self._values.nnz * (self._density() * self.size + 10) + 4 * self.size**2) / 2e8
