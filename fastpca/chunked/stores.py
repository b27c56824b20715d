"""Where the chunks of a matrix lie, and the stores that need no scheduler."""

import mmap
import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import resources
from fastpca.backends.threads import sum_in_parallel
from fastpca_kernels.matrices import slices

Positions = Any  # a slice, or rising integers
Cuts = tuple[list[Positions], list[Positions]]  # of the rows, and of the columns


def count_of(positions: Positions) -> int:
    return positions.stop - positions.start if isinstance(positions, slice) else len(positions)


def listed(positions: Positions) -> np.ndarray:
    return np.arange(positions.start, positions.stop) if isinstance(positions, slice) else positions


class Task(NamedTuple):
    """``work(*given, *chunks)``. An item of `given` that tasks share is sent only once."""

    work: Callable[..., Any]
    given: tuple[Any, ...]
    chunks: list[tuple[int, int]]
    elements: int


class Store(ABC):
    """A grid of chunks."""

    cuts: Cuts
    dtype: np.dtype
    is_remote = False

    @abstractmethod
    def run(
        self,
        tasks: Sequence[Task],
        merge: Callable[[Any, Any], Any],
        workers: int,
        done: Callable[[Task], None],
    ) -> Any:
        """The results of the tasks, merged in a fixed order."""

    def visit(
        self,
        tasks: Sequence[Task],
        put: Callable[[int, Any], None],
        workers: int,
        done: Callable[[Task], None],
    ) -> None:
        """Pass each task's number and result to `put`, in this process and in any order."""

        def putting(index: int, work: Callable[..., Any]) -> Callable[..., None]:
            return lambda *arguments: put(index, work(*arguments))

        tasks = [task._replace(work=putting(i, task.work)) for i, task in enumerate(tasks)]
        self.run(tasks, lambda *_: None, workers, done)

    def room(self) -> tuple[int, int]:
        """The memory that the tasks of one process share, and how many can run there at once."""
        return resources.get_free_memory(), resources.get_thread_count()

    def recut(self, cuts: Cuts) -> "Store | None":
        """The same values with all of one axis in each chunk, unless that takes a copy here."""
        return None


def map_of(values: Any) -> np.memmap | None:
    """The memory map that an array is a view of."""
    while isinstance(values, np.ndarray):
        if isinstance(values, np.memmap) and isinstance(values.base, mmap.mmap):
            return values
        values = values.base
    return None


def release(values: np.ndarray) -> None:
    """Hand a map's pages back to the system's cache. A private map would lose its changes."""
    whole: Any = map_of(values)
    if whole is not None and whole.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        origin = np.frombuffer(whole.base, np.uint8).ctypes.data
        start, stop = (end - origin for end in np.lib.array_utils.byte_bounds(values))
        start -= start % mmap.PAGESIZE
        whole.base.madvise(mmap.MADV_DONTNEED, start, stop - start)


def has_disk_for(needed: float) -> bool:
    folder = tempfile.gettempdir()
    is_memory = resources.is_held_in_memory(folder) and not resources.has_memory_for(2 * needed)
    return needed <= shutil.disk_usage(folder).free / 2 and not is_memory


def require_disk(needed: float, task: str, remedy: str) -> None:
    if not has_disk_for(needed):
        raise MemoryError(
            f"{task} needs {resources.format_bytes(needed)}, which is too much for "
            f"{tempfile.gettempdir()}. Set TMPDIR to a larger disk, or {remedy}"
        )


def on_disk(shape: tuple[int, ...], dtype: np.dtype, task: str, remedy: str) -> np.ndarray:
    """An array in a temporary file, which goes when the array does."""
    require_disk(float(np.prod(shape, dtype=float)) * dtype.itemsize, task, remedy)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, shape=shape))


class _Merging:
    def __init__(self, merge: Callable[[Any, Any], Any], value: Any) -> None:
        self._merge, self.value = merge, value

    def __iadd__(self, other: "_Merging") -> "_Merging":
        self.value = self._merge(self.value, other.value)
        return self


class Local(Store):
    """A file of this process, whose chunks the kernels' own threads take in turn."""

    @abstractmethod
    def chunk(self, row: int, column: int) -> np.ndarray: ...

    def run(
        self,
        tasks: Sequence[Task],
        merge: Callable[[Any, Any], Any],
        workers: int,
        done: Callable[[Task], None],
    ) -> Any:
        def work(task: Any) -> _Merging:
            chunks = [self.chunk(*at) for at in task.chunks]
            result = _Merging(merge, task.work(*task.given, *chunks))
            release(chunks[0])
            return result

        return sum_in_parallel(work, tasks, workers, done).value  # type: ignore[arg-type]


class Mapped(Local):
    """A memory map, which any slice reads as cheaply."""

    def __init__(self, values: np.ndarray, cuts: Cuts | None = None) -> None:
        self.values, self.dtype = values, values.dtype
        self.cuts = cuts or ([slice(0, values.shape[0])], [slice(0, values.shape[1])])

    def chunk(self, row: int, column: int) -> np.ndarray:
        return self.values[self.cuts[0][row], self.cuts[1][column]]

    def recut(self, cuts: Cuts) -> Store | None:
        return Mapped(self.values, cuts)


class Spilled(Local):
    """A temporary file that holds one chunk after another. Plain writes beat those to a map."""

    def __init__(self, cuts: Cuts, dtype: np.dtype) -> None:
        self.cuts, self.dtype, self._lock = cuts, dtype, threading.Lock()
        self._shapes = [(count_of(a), count_of(b)) for a in cuts[0] for b in cuts[1]]
        self._starts = np.cumsum([0, *(a * b * dtype.itemsize for a, b in self._shapes)]).tolist()
        require_disk(self._starts[-1], "Rechunking X", "chunk X along its longer side only.")
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(self._starts[-1])

    def _read(self, start: int, shape: tuple[int, int]) -> np.ndarray:
        self._file.seek(start)
        self._file.readinto((out := np.empty(shape, self.dtype)).data)
        return out

    def chunk(self, row: int, column: int) -> np.ndarray:
        index = row * len(self.cuts[1]) + column
        with self._lock:
            return self._read(self._starts[index], self._shapes[index])

    def put(self, rows: Positions, columns: Positions, block: np.ndarray) -> None:
        """Store the values at some positions."""
        for i, down, high in overlaps(self.cuts[0], rows):
            for j, across, wide in overlaps(self.cuts[1], columns):
                index, lines = i * len(self.cuts[1]) + j, listed(down)
                shape = (int(lines[-1] - lines[0]) + 1, self._shapes[index][1])
                start = self._starts[index] + int(lines[0]) * shape[1] * self.dtype.itemsize
                piece = np.ascontiguousarray(block[high, wide])
                with self._lock:
                    if piece.shape != shape:  # it fills only some of these lines
                        piece, part = self._read(start, shape), piece
                        piece[at(lines - lines[0], across)] = part
                    self._file.seek(start)
                    self._file.write(piece.data)


def at(rows: Positions, columns: Positions) -> tuple[Any, Any]:
    """The index of all the pairs of some rows and columns."""
    is_basic = isinstance(rows, slice) or isinstance(columns, slice)
    return (rows, columns) if is_basic else (rows[:, None], columns)


def overlaps(cuts: list[slice], positions: Positions) -> list[tuple[int, Positions, slice]]:
    """Each cut that holds some of the positions, where they lie in it, and which they are."""
    found = []
    for index, cut in enumerate(cuts):
        if isinstance(positions, slice):
            start, stop = max(cut.start, positions.start), min(cut.stop, positions.stop)
            inside = slice(start - cut.start, stop - cut.start)
            which = slice(start - positions.start, stop - positions.start)
        else:
            which = slice(*np.searchsorted(positions, [cut.start, cut.stop]))
            inside = positions[which] - cut.start
        if which.start < which.stop:
            found.append((index, inside, which))
    return found


def panel_cuts(shape: tuple[int, int], axis: int, elements: int) -> Cuts:
    """Chunks of about so many elements that each hold all of an axis."""
    whole = [slice(0, shape[axis])]
    parts = slices(shape[1 - axis], max(elements // shape[axis], 1))
    return (parts, whole) if axis else (whole, parts)
