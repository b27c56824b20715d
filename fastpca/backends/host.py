"""The `numpy` and `numba` backends: one set of kernels, spread over threads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastpca import settings
from fastpca.backends import resources
from fastpca.backends.base import Backend, Speeds
from fastpca.backends.blas import blas_threads
from fastpca.backends.devices import all_to_host, is_chunked, is_on_device, stored_count, to_host
from fastpca.backends.threads import sum_in_parallel
from fastpca_kernels import reference
from fastpca_kernels.matrices import Array, Compressed, Draws, Shifted, double, slices

TINY = 2**14  # with fewer elements BLAS stays on one thread by itself
BRIEF = 2**17  # with fewer, finding and setting a limit on its threads is much of a call
SHARE = 2**19  # less work than this does not repay waking a thread
SHORTEST_PART = 2**21  # elements that repay a kernel call's time in Python
LONGEST_PART = 2**27  # elements between two chances for Ctrl-C
SERIAL_EIGH = 256  # threads slow LAPACK down up to this size
# SciPy has a BLAS of its own, whose idle threads stall those of NumPy for tens of milliseconds.
SERIAL_SCIPY = 900
SPARSE_EFFORT = 32  # a stored value costs as much as a dense one with this many vectors
GRAM_TILE = 1024
GRAM_FLUSH = 16  # tiles summed in single precision


def _mirror(lower: np.ndarray) -> np.ndarray:
    """Fill in the upper triangle, in strips that stay in the cache."""
    for part in slices(len(lower), 128):
        lower[part, part.stop :] = lower[part.stop :, part].conj().T
        block = lower[part, part]
        np.copyto(block, block.conj().T, where=~np.tri(len(block), dtype=bool))
    return lower


def _last_pairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """None if LAPACK's driver for a subset fails, as it can on tight clusters."""
    from scipy.linalg import eigh

    subset = [len(matrix) - count, len(matrix) - 1]
    try:
        values, vectors = eigh(matrix.T, subset_by_index=subset, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    return (values, vectors.conj()) if len(values) == count else None


class NumpyBackend(Backend):
    name = "numpy"
    xp = np
    kernels: Any = reference
    speeds = Speeds(9e9, 80e9, 150e9, 50e9, 3e8, 2e-4)
    tile_elements = 2**19
    widest_at_once = 512
    widest_gram = 1024  # wider ones are left to threaded BLAS, in one copy

    def __init__(self, elements: int) -> None:
        super().__init__(elements)
        self._is_tiny = elements < TINY
        self._is_brief = self._is_tiny or (elements < BRIEF and not settings.current().threads)

    @cached_property
    def threads(self) -> int:  # type: ignore[override]
        return 1 if self._is_tiny else resources.get_thread_count()

    def __enter__(self) -> Self:
        if not self._is_brief:
            self._exits.enter_context(blas_threads(self.threads))
        return self

    def limit_blas_threads(self) -> AbstractContextManager[None]:
        # Idle BLAS threads spin for a while, and would take the cores from the kernels.
        return nullcontext() if self._is_tiny else blas_threads(1)

    def free_memory(self) -> int:
        return resources.get_free_memory()

    def asarray(self, array: Array) -> np.ndarray:
        return to_host(array)

    def asarrays(self, value: Any) -> Any:
        return all_to_host(value)

    def load(self, values: Any) -> Any:
        if is_chunked(values):
            return values.whole(self)
        if hasattr(values, "matmat") or not is_on_device(values):
            return values
        self.require_memory(
            stored_count(values) * values.dtype.itemsize,
            "Copying the data from the GPU",
            "Use the GPU.",
        )
        return to_host(values)

    def block_size(self, count: int, matrix: Shifted) -> int:
        return 8 if count <= 24 else 16

    def _sum(
        self, work: Callable[[slice], Any], length: int, width: int, block: int = 8, least: int = 0
    ) -> Any:
        """Add up ``work(part)`` over parts of an axis that has `width` elements across it.

        `block` is the work for each element; `least` is the shortest part that repays its result.
        """
        effort = width * max(block, 8) // 8
        if length * effort < 2 * SHARE:
            self.progress.read(length * width)
            return work(slice(0, length))
        threads = max(1, min(self.threads, length * effort // SHARE, length // 16))
        shortest = min(max(SHORTEST_PART // effort, least), -(-length // threads))
        longest, cuts = max(LONGEST_PART // effort, shortest), [0]
        # Each round takes most of what is left, so that the threads end together after few calls.
        while (left := length - cuts[-1]) > 0:
            step = left * 3 // (4 * threads) if threads > 1 else left
            is_last = left // threads - step < shortest
            step = -(-min(-(-left // threads) if is_last else step, longest) // 16) * 16
            cuts += sorted({min(cuts[-1] + turn * step, length) for turn in range(1, threads + 1)})
        parts = [slice(*ends) for ends in pairwise(cuts)]
        return sum_in_parallel(
            work, parts, threads, lambda part: self.progress.read((part.stop - part.start) * width)
        )

    def moments(
        self, values: np.ndarray, shift: np.ndarray, weights: np.ndarray | None, masked: bool
    ) -> np.ndarray:
        def of_rows(part: slice) -> np.ndarray:
            weight = None if weights is None else weights[part]
            return self.kernels.moments(values[part], shift, weight, masked)

        def of_columns(part: slice) -> None:
            out[:, part] = self.kernels.moments(values[:, part], shift[part], weights, masked)

        samples, variables = values.shape
        if samples >= variables:
            return self._sum(of_rows, samples, variables)
        out = np.empty((3, variables), shift.dtype)
        self._sum(of_columns, variables, samples)
        return out

    def apply_matrix(self, matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
        def work(part: slice) -> None:
            self.kernels.apply_matrix(matrix.rows(part), vectors, out[:, part])

        out = np.empty((len(vectors), len(matrix.values)), matrix.dtype)
        self._sum(work, *matrix.shape, len(vectors))
        return out

    def apply_transpose(self, matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
        def work(part: slice) -> np.ndarray:
            return self.kernels.apply_transpose(matrix.rows(part), vectors[:, part])

        return self._sum(work, *matrix.shape, len(vectors))

    def apply_gram(self, matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
        def work(part: slice) -> np.ndarray:
            return self.kernels.apply_gram(matrix.rows(part), vectors)

        return self._sum(work, *matrix.shape, len(vectors))

    def gram(self, matrix: Shifted) -> np.ndarray:
        length, size = matrix.shape
        # Each thread holds a matrix of its own, and may have another waiting to be added.
        copies = 2 * self.threads * size**2 * double(matrix.dtype).itemsize
        if (
            size > self.widest_gram
            or (self.threads > 1 and copies > max(matrix.values.nbytes / 3, 2**25))
            or not self.has_memory_for(copies)
        ):
            return self.gram_of_tiles(self._tiles(matrix), size, matrix.dtype)
        lower = self._sum(
            lambda part: self.kernels.gram(matrix.rows(part)), length, size, size // 4, 6 * size
        )
        return lower if self.kernels is reference else _mirror(lower)

    def sums_and_gram(self, matrix: Shifted) -> tuple[np.ndarray, np.ndarray]:
        def work(part: slice) -> np.ndarray:
            return self.kernels.sums_and_gram(matrix.rows(part))

        length, size = matrix.shape
        total = self._sum(work, length, size, size // 4, 6 * size)
        return total[-1], total[:-1] if self.kernels is reference else _mirror(total[:-1])

    def _tiles(self, matrix: Shifted) -> Iterator[np.ndarray]:
        length, size = matrix.shape
        height = max(GRAM_TILE, self.tile_elements // size)
        buffer = np.empty_like(matrix.values[:height], matrix.dtype, subok=False)
        for part in slices(length, height):
            tile = buffer[: part.stop - part.start]
            self.kernels.fill(matrix.rows(part), tile)
            self.progress.read(tile.size)
            yield tile

    def gram_of_tiles(self, tiles: Iterable[np.ndarray], size: int, dtype: np.dtype) -> np.ndarray:
        from scipy.linalg import get_blas_funcs

        update = get_blas_funcs("herk" if dtype.kind == "c" else "syrk", dtype=dtype)
        total = np.zeros((size, size), double(dtype), order="F")
        partial = total if dtype == total.dtype else np.zeros_like(total, dtype)
        for count, tile in enumerate(tiles, 1):
            if tile.flags.f_contiguous:
                update(1, tile, 1, partial, trans=2, overwrite_c=True)
            else:
                update(1, tile.conj().T, 1, partial, overwrite_c=True)
            if partial is not total and count % GRAM_FLUSH == 0:
                total += partial
                partial[:] = 0
        if partial is not total:
            total += partial
        return _mirror(np.conjugate(total, out=total).T)

    def _sum_stored(self, work: Callable[[slice], Any], matrix: Compressed) -> Any:
        """As `_sum`, over runs of rows with equally many stored values."""
        first, stored = int(matrix.indptr[0]), int(matrix.indptr[-1] - matrix.indptr[0])

        def of_values(part: slice) -> Any:
            ends = np.array([first + part.start, first + part.stop], matrix.indptr.dtype)
            start, stop = np.searchsorted(matrix.indptr, ends)
            return work(slice(start, stop if part.stop < stored else len(matrix.indptr) - 1))

        if not stored:
            return of_values(slice(0, 0))
        return self._sum(of_values, stored, 1, SPARSE_EFFORT, 10 * matrix.columns)

    def stored_moments(self, matrix: Compressed, weights: np.ndarray, by_row: bool) -> np.ndarray:
        def of_rows(part: slice) -> None:
            out[:, part] = self.kernels.stored_moments(matrix.rows(part), weights, True)

        if not by_row:
            return self._sum_stored(
                lambda part: self.kernels.stored_moments(matrix.rows(part), weights[part], False),
                matrix,
            )
        out = np.empty((3, len(matrix.indptr) - 1), double(matrix.data.dtype))
        self._sum_stored(of_rows, matrix)
        return out

    def gather(self, matrix: Compressed, vectors: np.ndarray) -> np.ndarray:
        out = np.empty((len(matrix.indptr) - 1, vectors.shape[1]), vectors.dtype)
        self._sum_stored(
            lambda part: self.kernels.gather(matrix.rows(part), vectors, out[part]), matrix
        )
        return out

    def scatter(self, matrix: Compressed, vectors: np.ndarray) -> np.ndarray:
        return self._sum_stored(
            lambda part: self.kernels.scatter(matrix.rows(part), vectors[part]), matrix
        )

    def resample_counts(self, draws: Draws, part: slice) -> Array:
        return self.kernels.resample_counts(draws, part)

    def secular_offsets(self, gaps: Array, squares: Array) -> Array:
        return self.kernels.secular_offsets(gaps, squares)

    def tridiagonal_values(self, diagonals: Array, squares: Array, count: int) -> Array:
        return self.kernels.tridiagonal_values(diagonals, squares, count)

    def eigh(self, matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        size = len(matrix)
        is_few = 8 * count < size and size > 32
        is_serial = 32 < size <= (SERIAL_SCIPY if is_few else SERIAL_EIGH)
        with self.limit_blas_threads() if is_serial else nullcontext():
            last = _last_pairs(matrix, count) if is_few else None
            values, vectors = last or np.linalg.eigh(matrix)
        return values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count])

    def solve_triangular(
        self, lower: np.ndarray, columns: np.ndarray, adjoint: bool = False
    ) -> np.ndarray:
        from scipy.linalg import solve_triangular

        return solve_triangular(lower, columns, "C" if adjoint else "N", True, check_finite=False)


class NumbaBackend(NumpyBackend):
    name = "numba"
    speeds = Speeds(40e9, 170e9, 170e9, 50e9, 2e9, 3e-4)
    widest_at_once = 256
    widest_gram = 2560

    def __init__(self, elements: int) -> None:
        from fastpca_kernels import cpu

        super().__init__(elements)
        self.kernels = cpu

    def block_size(self, count: int, matrix: Shifted) -> int:
        return self.kernels.GROUP if count <= 24 else 8

    def compute_gram_shares(self, grams: np.ndarray) -> np.ndarray:
        if grams.shape[1] > self.kernels.MAX_BATCHED_ORDER:
            return super().compute_gram_shares(grams)
        return self.kernels.compute_gram_shares(grams)
