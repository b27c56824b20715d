"""Batches of cross-products of two tables, whose rows are reweighted or reordered. On the host."""

from collections.abc import Callable

import numpy as np

from fastpca.backends import Backend
from fastpca.operators.base import HermitianOperator, times
from fastpca.operators.gram import ROUNDING_FACTOR
from fastpca_kernels.matrices import slices

MIXED = 2**22  # elements that are held at a time

# Applies each member's matrix D, or its transpose, to an array of members by vectors by rows.
Mixer = Callable[[np.ndarray, bool], np.ndarray]


def batches(count: int, table: np.ndarray) -> list[slice]:
    """Of enough members for their products with a table to be bound by arithmetic."""
    return slices(count, int(np.clip(MIXED // max(8 * len(table), min(table.shape) ** 2), 1, 64)))


def weighing(counts: np.ndarray, centred: bool) -> Mixer:
    def mix(images: np.ndarray, _: bool) -> np.ndarray:
        if centred:
            images = images - images @ (counts / counts.sum(axis=1, keepdims=True))[:, :, None]
        return images * counts[:, None]

    return mix


def reordering(orders: np.ndarray) -> Mixer:
    inverses = np.empty_like(orders)
    np.put_along_axis(inverses, orders, np.arange(orders.shape[1]), 1)

    def mix(images: np.ndarray, back: bool) -> np.ndarray:
        mixed = np.empty(images.shape, images.dtype)
        for own, order, out in zip(images, inverses if back else orders, mixed, strict=True):
            own.take(order, axis=1, out=out, mode="wrap")  # which alone needs no buffer
        return mixed

    return mix


class Products(HermitianOperator):
    """``A* D A``, or with a second real table ``M M'`` for ``M = A' D B``."""

    lowest = 0.0
    stored_bytes = 0

    def __init__(
        self, backend: Backend, count: int, mix: Mixer, A: np.ndarray, B: np.ndarray | None = None
    ) -> None:
        self.backend, self.batch, self._mix, self._A, self._B = backend, (count,), mix, A, B
        self.size, self.dtype, self.null = A.shape[1], A.dtype, np.zeros((0, A.shape[1]), A.dtype)
        self._flops = (2 * A.size * A.itemsize / 4) * (2 if A.dtype.kind == "c" else 1) + (
            0 if B is None else 4 * B.size
        )

    def across(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors @ M``."""
        assert self._B is not None
        return times(self._mix(times(vectors, self._A.T), True), self._B)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        images = (
            times(vectors, self._A.T) if self._B is None else times(self.across(vectors), self._B.T)
        )
        return times(self._mix(images, False).conj(), self._A).conj()

    def to_dense(self, basis: np.ndarray | None = None) -> np.ndarray:
        columns = np.broadcast_to(self._A.T, (*self.batch, *self._A.T.shape))
        other, step = self._A if self._B is None else self._B, MIXED // columns[:, 0].size
        found = np.empty((*self.batch, self.size, other.shape[1]), self.dtype)
        for part in slices(self.size, max(step, 1)):
            found[:, part] = times(self._mix(columns[:, part], self._B is not None).conj(), other)
        return found if self._B is None else found @ found.mT

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        return ROUNDING_FACTOR * np.finfo(float).eps * norm + 0 * values

    def block_size(self, count: int) -> int:
        return 2  # the least that shows a tie

    def estimate_apply_seconds(self, block: int) -> float:
        """For one member, as is `estimate_dense_seconds`."""
        return block * self._flops / self.backend.speeds.blas_flops

    def estimate_dense_seconds(self) -> float:
        return self.estimate_apply_seconds(self.size) / 2
