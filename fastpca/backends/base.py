"""The interface between the solvers and a kind of hardware."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastpca.backends import resources
from fastpca.backends.devices import is_chunked, map_arrays
from fastpca.backends.progress import Progress
from fastpca.backends.threads import sum_in_parallel
from fastpca_kernels.matrices import Array, Compressed, Draws, Shifted


@dataclass(frozen=True)
class Speeds:
    """Rough rates for the planner. They are constants, so that a call always takes one route."""

    bytes: float  # read a second by a sweep with few vectors
    sweep_flops: float  # float64 operations a second in a sweep with many
    blas_flops: float  # in a large matrix product
    lapack_flops: float  # in a dense eigendecomposition
    sparse_values: float  # stored values a second, in a product with eight vectors
    step_seconds: float  # fixed cost of an iteration


class Backend(ABC):
    """Arrays, kernels and dense linear algebra for one call, which uses it in a `with` block.

    The kernels' results are defined in `fastpca_kernels.reference`.
    """

    name: str
    xp: Any  # the array namespace
    speeds: Speeds
    tile_elements: int  # size of a temporary array that is worth a call
    memory_name = "memory"
    threads = 1
    widest_at_once = 0  # columns for `sums_and_gram`: up to here Lanczos would be slower

    def __init__(self, elements: int) -> None:
        self.progress = Progress(elements)
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.progress.close()
        self._exits.__exit__(*error)

    def limit_blas_threads(self) -> AbstractContextManager[None]:
        """Held while kernels alternate with small matrix products."""
        return nullcontext()

    def has_memory_for(self, needed: float) -> bool:
        return resources.has_memory_for(needed, self.free_memory)

    def require_memory(self, needed: float, task: str, remedy: str) -> None:
        resources.require_memory(needed, task, remedy, self.free_memory, self.memory_name)

    def sweep_reads(self, matrix: Shifted) -> int:
        return 1

    def sums_and_gram(self, matrix: Shifted) -> tuple[Array, Array]:
        """Of the columns, in one read."""
        raise NotImplementedError

    def map_reduce(
        self, work: Callable[[Any], Any], parts: Sequence[Any], needed: float = 0
    ) -> Any:
        """Add up ``work(part)``, on as many threads as can each have the `needed` bytes.

        Each thread has the caller's settings.
        """
        if len(parts) == 1:
            return work(parts[0])
        threads = min(self.threads, len(parts))
        while threads > 1 and not self.has_memory_for(2 * threads * needed):
            threads //= 2
        return sum_in_parallel(work, parts, threads, lambda part: None)

    def asarrays(self, value: Any) -> Any:
        """`asarray` of each array in nested tuples and dicts."""
        return map_arrays(self.asarray, value)

    def to_single_threaded(self) -> Self:
        """The same backend on one thread, for kernels that `each` calls."""
        alone = copy.copy(self)
        alone.threads = 1
        return alone

    def stream(self, values: Any) -> Any:
        """As `load`, for work that can read data in blocks if they are too large for that."""
        if is_chunked(values):
            self.progress.sources.append(values)
            if not values.is_small:
                return values
        return self.load(values)

    def compute_gram_shares(self, grams: Array) -> Array:
        eigenvalues = self.xp.maximum(self.xp.linalg.eigvalsh(grams)[:, ::-1], 0)
        return eigenvalues / eigenvalues.sum(axis=1, keepdims=True)

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def asarray(self, array: Array) -> Array:
        """A dense array from either side, host or GPU, on this backend's side."""

    @abstractmethod
    def load(self, values: Any) -> Any:
        """A dense or sparse matrix, or an operator, in a place where the kernels can read it."""

    @abstractmethod
    def block_size(self, count: int, matrix: Shifted) -> int:
        """Vectors in a Lanczos step that looks for `count` pairs."""

    @abstractmethod
    def moments(
        self, values: Array, shift: Array, weights: Array | None, masked: bool
    ) -> Array: ...

    @abstractmethod
    def apply_matrix(self, matrix: Shifted, vectors: Array) -> Array: ...

    @abstractmethod
    def apply_transpose(self, matrix: Shifted, vectors: Array) -> Array: ...

    @abstractmethod
    def apply_gram(self, matrix: Shifted, vectors: Array) -> Array: ...

    @abstractmethod
    def gram(self, matrix: Shifted) -> Array: ...

    @abstractmethod
    def gram_of_tiles(self, tiles: Iterable[Array], size: int, dtype: np.dtype) -> Array:
        """The sum of ``tile.conj().T @ tile``, in double precision."""

    @abstractmethod
    def stored_moments(self, matrix: Compressed, weights: Array, by_row: bool) -> Array: ...

    @abstractmethod
    def gather(self, matrix: Compressed, vectors: Array) -> Array: ...

    @abstractmethod
    def scatter(self, matrix: Compressed, vectors: Array) -> Array: ...

    @abstractmethod
    def resample_counts(self, draws: Draws, part: slice) -> Array: ...

    @abstractmethod
    def secular_offsets(self, gaps: Array, squares: Array) -> Array: ...

    @abstractmethod
    def tridiagonal_values(self, diagonals: Array, squares: Array, count: int) -> Array: ...

    @abstractmethod
    def eigh(self, matrix: Array, count: int) -> tuple[np.ndarray, Array]:
        """The largest eigenvalues, falling, and their vectors as rows."""

    @abstractmethod
    def solve_triangular(self, lower: Array, columns: Array, adjoint: bool = False) -> Array: ...
