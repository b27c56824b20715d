"""A matrix in blocks, each of whose products is one read."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.chunked.matrix import ChunkedMatrix, Sums, joined
from fastpca.operators.base import MatrixOperator
from fastpca.operators.dense import Dense
from fastpca_kernels.matrices import Array, Shifted, double

READ_BYTES = 5e8  # a second, from a disk or through a decompressor
WIDEST_GRAM = 2**14  # beyond this its arithmetic costs more than the reads of Lanczos
CHEAP_GRAM = 2**15  # bytes along the short side, up to which it costs three reads or fewer
GRAM_COPIES = 6
# Beside its basis, a step of Lanczos holds about so many blocks of vectors.
BLOCKS_IN_HAND = 5


def gram_fits(values: ChunkedMatrix, size: int) -> bool:
    needed = GRAM_COPIES * size**2 * double(values.dtype).itemsize
    return size <= WIDEST_GRAM and needed <= values.shared.memory


def prefers_copy(values: ChunkedMatrix) -> bool:
    """Whether rechunking to a local disk and the Gram matrix should beat the reads of Lanczos."""
    size = min(values.shape)
    is_cheap = size * values.dtype.itemsize <= CHEAP_GRAM and gram_fits(values, size)
    return is_cheap and not values.shared.store.is_remote and values.can_rechunk


def vectors_that_fit(values: ChunkedMatrix, size: int) -> int:
    room = 0.9 * values.shared.memory - 2 * values.block_bytes
    return int(room / (size * double(values.dtype).itemsize)) - 12  # means, scales and the like


def widest_block(values: ChunkedMatrix, size: int, count: int) -> int:
    """While a read costs so much, more vectors ride free and spare some steps."""
    affordable = (vectors_that_fit(values, size) - count) // (BLOCKS_IN_HAND + 3)
    return min(affordable, max(48, count + 24)) // 4 * 4


class Flipped(Dense):
    """A block of few long rows, which the kernels read faster as its transpose."""

    def __init__(self, backend: Backend, shifted: Shifted) -> None:
        super().__init__(backend, shifted)
        flipped = Shifted(
            shifted.values.T, shifted.shift, not shifted.transposed, None, shifted.masked
        )
        self._other = Dense(backend, flipped)
        self._scale = 1 if shifted.scale is None else shifted.scale

    def apply_matrix(self, vectors: Array) -> Array:
        return self._other.apply_transpose(vectors) * self._scale

    def apply_transpose(self, vectors: Array) -> Array:
        return self._other.apply_matrix(vectors * self._scale)

    def apply_gram(self, vectors: Array) -> Array:
        return self.apply_transpose(self.apply_matrix(vectors).conj()).conj()


def of_block(
    backend: Backend, block: Array, shift: Array, wide: bool, scale: Array | None, masked: bool
) -> Dense:
    """`block` is samples by variables."""
    scale = None if scale is None else scale.astype(np.finfo(shift.dtype).dtype)
    shifted = Shifted(block.T if wide else block, shift, wide, scale, masked)
    return (Flipped if shifted.shape[1] > 2 * shifted.shape[0] else Dense)(backend, shifted)


def _of_block(
    backend: Backend, block: Array, of_rows: Any, of_columns: Any, work: Any, wide: bool,
    masked: bool, *shared: Any,
) -> Sums:  # fmt: skip
    shift, *of_columns = of_columns
    (scale, *long), short = (of_columns, of_rows) if wide else (of_rows, of_columns)
    found = work(of_block(backend, block, shift, wide, scale, masked), *long, *short, *shared)
    return Sums(found.by_column, found.by_row, found.total) if wide else found


def _apply_matrix(matrix: Dense, vectors: Array) -> Sums:
    return Sums(by_row=matrix.apply_matrix(vectors))


def _apply_transpose(matrix: Dense, vectors: Array) -> Sums:
    return Sums(by_column=matrix.apply_transpose(vectors))


def _apply_gram(matrix: Dense, vectors: Array) -> Sums:
    return Sums(total=matrix.apply_gram(vectors))


def _gram(matrix: Dense) -> Sums:
    return Sums(total=matrix.gram())


class Streamed(MatrixOperator):
    def __init__(
        self,
        backend: Backend,
        values: ChunkedMatrix,
        shift: Array,
        scale: Array | None,
        masked: bool,
    ) -> None:
        self.backend, self.values, self._shift, self._scale = backend, values, shift, scale
        self._masked, self._wide = masked, not values.is_tall
        self.length, self.size = values.shape[:: -1 if self._wide else 1]
        self.dtype, self.stored_bytes = shift.dtype, values.nbytes

    def reduce_blocks(
        self, work: Callable[..., Sums], long: Any = (), short: Any = (), *shared: Any,
        in_panels: bool = True, merge: Any = None, needed: float = 0,
    ) -> Array:  # fmt: skip
        """``work(matrix, *long, *short, *shared)`` on each block: one kind of result."""
        values = self.values.in_panels(self.backend) if in_panels else self.values
        of_rows, of_columns = (self._scale, *long), short
        if self._wide:
            of_rows, of_columns = of_columns, of_rows
        found = values.reduce_blocks(
            self.backend, _of_block, of_rows, (self._shift, *of_columns), work, self._wide,
            self._masked, *shared, merges=Sums(total=merge), needed=needed,
        )  # fmt: skip
        parts = found.by_row or found.by_column
        return self.backend.asarray(joined(parts) if parts else found.total)

    def rows(self, part: slice) -> MatrixOperator:
        assert part == slice(0, self.length), "a part would cost a whole read"
        return self

    def apply_matrix(self, vectors: Array) -> Array:
        vectors = vectors.astype(self.dtype, copy=False)
        return self.reduce_blocks(_apply_matrix, (), (vectors,), in_panels=False).astype(
            self.dtype, copy=False
        )

    def apply_transpose(self, vectors: Array) -> Array:
        product = self.reduce_blocks(
            _apply_transpose, (vectors.astype(self.dtype, copy=False),), in_panels=False
        )
        return product.astype(double(self.dtype), copy=False)

    def apply_gram(self, vectors: Array) -> Array:
        vectors = vectors.astype(self.dtype, copy=False)
        product = self.reduce_blocks(_apply_gram, (), (vectors,), needed=2 * vectors.nbytes)
        return product.astype(double(self.dtype), copy=False)

    def gram(self) -> Array:
        notes = self.values.notes
        found = None if notes is None else notes.take_gram(self._shift, self._scale)
        if found is not None:
            return self.backend.asarray(found)
        return self.reduce_blocks(_gram, needed=gram_bytes(self.backend, self.size, self.dtype))

    def block_size(self, count: int) -> int:
        return max(widest_block(self.values, self.size, count), 4)

    def estimate_apply_gram_seconds(self, block: int) -> float:
        return self.stored_bytes * (1 / READ_BYTES + block / 2 / self.backend.speeds.sweep_flops)

    def estimate_gram_seconds(self) -> float:
        is_affordable = gram_fits(self.values, self.size) and not self.values.swap_axes
        return self.estimate_apply_gram_seconds(self.size // 4) if is_affordable else math.inf


def gram_bytes(backend: Backend, size: int, dtype: np.dtype) -> float:
    """For one task. SciPy's BLAS keeps the GIL, so a task that uses it takes all the threads."""
    is_blas = size > getattr(backend, "widest_gram", 0)
    return math.inf if is_blas else 3 * size**2 * double(dtype).itemsize
