"""A symmetric matrix of similarities between samples, centred on both sides."""

from collections.abc import Callable, Iterator
from itertools import product as all_pairs

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.operators.base import HermitianOperator, project_out
from fastpca.operators.dense import Dense
from fastpca.operators.gram import ROUNDING_FACTOR
from fastpca.operators.streamed import of_block
from fastpca_kernels.matrices import Array, slices

TILE = 2**16  # elements that stay in the cache through the steps of a kernel function
STRIP_BYTES = 2**26
CACHED_ROWS = 432
REMEMBERED = 64  # vectors

# Writes the similarities of some rows and some columns to an array.
Filler = Callable[[slice, slice, np.ndarray], None]


def fill_in_tiles(host: Backend, fill: Filler, rows: slice, columns: slice) -> np.ndarray:
    out = np.empty((rows.stop - rows.start, columns.stop - columns.start))
    height = min(len(out), max(TILE // out.shape[1], 128))

    def work(tile: tuple[slice, slice]) -> None:
        own, other = (
            slice(whole.start + part.start, whole.start + part.stop)
            for whole, part in zip((rows, columns), tile, strict=True)
        )
        with np.errstate(all="ignore"):
            fill(own, other, out[tile])

    host.map_reduce(
        work, list(all_pairs(slices(len(out), height), slices(out.shape[1], TILE // height)))
    )
    return out


class Similarity(HermitianOperator):
    """Only the upper half is made, in strips of rows. They are kept if they fit in memory."""

    dtype = np.dtype(float)

    def __init__(self, backend: Backend, size: int, fill: Filler) -> None:
        self.backend, self.size, self._fill = backend, size, fill
        self._host = backend if backend.xp is np else NumpyBackend(size**2)
        self.null, self.stored_bytes = backend.xp.full((1, size), size**-0.5), 4 * size**2
        self.is_held = backend.has_memory_for(1.3 * self.stored_bytes)
        room = STRIP_BYTES if self.is_held else min(STRIP_BYTES, backend.free_memory() // 4)
        height = min(room // (8 * size), max(size // 12, 512))
        # A thread's strip is then still in a cache for the second product.
        self._is_shared = self.is_held and backend.xp is np
        self._parts = slices(size, CACHED_ROWS if self._is_shared else max(height, 1))
        self._worker = backend.to_single_threaded() if self._is_shared else backend
        self._held: list[Dense] = []
        self._seen: list[tuple[Array, Array]] = []
        self._diagonal = np.empty(size)
        if self.is_held:
            self._held = list(self._strips())
        self.means = self._product(backend.xp.full((1, size), 1 / size))[0]
        self.trace = float(self._diagonal.sum() - self.means.sum())

    def _strip(self, part: slice) -> np.ndarray:
        """Its square on the diagonal is halved, so that the matrix is U + U'."""
        strip = fill_in_tiles(self._host, self._fill, part, slice(part.start, self.size))
        self._diagonal[part] = strip.diagonal()
        strip[:, : len(strip)] /= 2
        return strip

    def _strips(self) -> Iterator[Dense]:
        yield from self._held
        for part in [] if self._held else self._parts:
            strip = self.backend.load(self._strip(part))
            yield of_block(
                self._worker, strip, self.backend.xp.zeros(strip.shape[1]), False, None, False
            )

    def _product(self, vectors: Array) -> Array:
        def of_strip(pair: tuple[slice, Dense]) -> Array:
            (part, strip), product = pair, self.backend.xp.zeros(vectors.shape)
            product[:, part.start :] = strip.apply_transpose(vectors[:, part])
            product[:, part] += strip.apply_matrix(vectors[:, part.start :])
            return product

        pairs = zip(self._parts, self._strips(), strict=True)
        if self._is_shared and self.size > 2 * CACHED_ROWS:
            return self.backend.map_reduce(of_strip, list(pairs))
        return sum(map(of_strip, pairs))

    def apply(self, vectors: Array) -> Array:
        product = project_out(self._product(project_out(vectors, self.null)), self.null)
        if sum(len(each) for each, _ in self._seen) < REMEMBERED:
            self._seen.append((vectors.copy(), product.copy()))
        return product

    def lowest_seen(self) -> float:
        """The lowest Ritz value on the vectors so far: a bound just above the lowest eigenvalue."""
        vectors, products = (
            to_host(self.backend.xp.concatenate(each)) for each in zip(*self._seen, strict=True)
        )
        squares, turn = np.linalg.eigh(vectors @ vectors.T)
        turn = (turn / squares.clip(1e-6) ** 0.5)[:, squares > 1e-6]
        return float(np.linalg.eigvalsh(turn.T @ (vectors @ products.T) @ turn)[0])

    def to_dense(self, basis: Array | None = None) -> Array:
        if basis is not None:
            return basis @ self.apply(basis).T
        matrix = self.backend.xp.zeros((self.size, self.size))
        for part, strip in zip(self._parts, self._strips(), strict=True):
            matrix[part, part.start :] += strip.values
            matrix[part.start :, part] += strip.values.T
        matrix -= self.means
        matrix -= (self.means - self.means.mean())[:, None]
        return matrix

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        level = np.maximum(norm, float(abs(self.means).max()) * self.size**0.5)
        return np.full(len(values), ROUNDING_FACTOR * np.finfo(float).eps * level)

    def block_size(self, count: int) -> int:
        return self._held[0].block_size(count) if self.is_held else max(32, 2 * count)

    def estimate_apply_seconds(self, block: int) -> float:
        speeds = self.backend.speeds
        reading = 2 * self.stored_bytes / speeds.bytes + (not self.is_held) * 2e-9 * self.size**2
        return reading + 2 * block * self.size**2 / speeds.sweep_flops

    def estimate_dense_seconds(self) -> float:
        return 1e-8 * self.size**2
