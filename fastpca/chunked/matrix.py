"""A matrix that is read in blocks, because it is too large for memory or lies on a cluster."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastpca import backends, settings
from fastpca.backends import resources
from fastpca.backends.base import Backend
from fastpca.backends.devices import map_arrays, to_dense, to_host
from fastpca.chunked.stores import (
    Mapped,
    Positions,
    Spilled,
    Store,
    Task,
    at,
    count_of,
    has_disk_for,
    listed,
    on_disk,
    panel_cuts,
    release,
)
from fastpca_kernels.matrices import compact, double

BLOCK_BYTES = 2**27
WHOLE_SHARE = 0.25  # of the memory; smaller data are read once and kept
COPIES = 2  # of a block: its chunks, and their union or decoded form


class Sums(NamedTuple):
    """What a block gives. Each part is merged with those of the blocks that share it."""

    by_row: Any = None
    by_column: Any = None
    total: Any = None


class Group(NamedTuple):
    """The chunks along one axis that make up a block."""

    chunks: list[int]
    positions: Positions
    places: list[Positions]  # of each chunk, in the block


def add(total: np.ndarray, term: np.ndarray) -> np.ndarray:
    total = total.astype(double(total.dtype), copy=False)
    total += term
    return total


def _group(cuts: list[Positions], chunks: list[int]) -> Group:
    parts = [cuts[i] for i in chunks]
    if len(parts) == 1:
        return Group(chunks, parts[0], [slice(0, count_of(parts[0]))])
    if all(isinstance(part, slice) for part in parts):
        start, stop = parts[0].start, parts[-1].stop
        if stop - start == sum(map(count_of, parts)):
            places = [slice(part.start - start, part.stop - start) for part in parts]
            return Group(chunks, slice(start, stop), places)
    whole = np.sort(np.concatenate([listed(part) for part in parts]))
    return Group(chunks, compact(whole), [compact(whole.searchsorted(listed(p))) for p in parts])


def _groups(cuts: list[Positions], most: float) -> list[Group]:
    """Neighbouring chunks, joined while they have at most so many positions."""
    runs, size = list[list[int]](), 0
    for index, count in enumerate(map(count_of, cuts)):
        if not runs or size + count > most:
            runs, size = [*runs, []], 0
        runs[-1].append(index)
        size += count
    return [_group(cuts, run) for run in runs]


def _dense(chunk: Any, dtype: np.dtype) -> np.ndarray:
    chunk = to_dense(chunk)
    if np.ma.isMaskedArray(chunk):
        return np.ma.filled(chunk.astype(dtype), np.nan)
    return np.asarray(chunk, dtype)


def _block(dtype: np.dtype, down: list[Positions], across: list[Positions], chunks: Any) -> Any:
    shape = sum(map(count_of, down)), sum(map(count_of, across))
    if len(chunks) == 1:
        return _dense(chunks[0], dtype).reshape(shape)
    block = np.empty(shape, dtype)
    for (rows, columns), chunk in zip([(a, b) for a in down for b in across], chunks, strict=True):
        block[at(rows, columns)] = _dense(chunk, dtype).reshape(count_of(rows), -1)
    return block


class Side(NamedTuple):
    """What the blocks of one group are given."""

    index_: int
    places: list[Positions]
    arrays: tuple[Any, ...]


class Job(NamedTuple):
    work: Callable[..., Sums]
    shared: tuple[Any, ...]
    dtype: np.dtype
    backend: str
    threads: int


def _on_block(job: Job, rows: Side, columns: Side, *chunks: Any) -> dict[Any, Any]:
    block = _block(job.dtype, rows.places, columns.places, chunks)

    def work(backend: Backend) -> Sums:
        given = map_arrays(backend.asarray, (rows.arrays, columns.arrays, *job.shared))
        return job.work(backend, backend.load(block), *given)

    # Values that are not finite are found, and refused, in the merged results.
    with settings.config(threads=job.threads, progress=False), np.errstate(all="ignore"):
        found = backends.run(job.backend, block, work)
    keys = (0, rows.index_), (1, columns.index_), (2, 0)
    return {key: part for key, part in zip(keys, found, strict=True) if part is not None}


def _taken(dtype: np.dtype, rows: Side, columns: Side, *chunks: Any) -> np.ndarray:
    block = _block(dtype, rows.places, columns.places, chunks)
    return block[at(*rows.arrays, *columns.arrays)]


def _merge_parts(merges: Sums, total: dict[Any, Any], term: dict[Any, Any]) -> dict[Any, Any]:
    with np.errstate(all="ignore"):
        for key, part in term.items():
            total[key] = merges[key[0]](total[key], part) if key in total else part
    return total


@dataclass
class Shared:
    """What all views of the same data have in common."""

    store: Store
    memory: int
    workers: int
    threads: int
    reads: float = 0.0  # of the user's chunks, not of a copy
    copies: dict[Any, Any] = field(default_factory=dict)


class ChunkedMatrix:
    """Samples by variables. Nothing is read until it is folded or indexed."""

    ndim = 2
    is_chunked = True
    notes: Any = None  # what the first read has learnt for later steps
    swap_axes = False  # the longer side is taken for the short one

    def __init__(self, store: Store) -> None:
        self.shape = sum(map(count_of, store.cuts[0])), sum(map(count_of, store.cuts[1]))
        self.dtype, self.size = store.dtype, self.shape[0] * self.shape[1]
        self.nbytes = self.size * self.dtype.itemsize
        self.shared = Shared(
            store, *store.room(), 1 if store.is_remote else resources.get_thread_count()
        )
        share = self.shared.memory // (8 * COPIES * self.shared.workers)
        self._elements = max(min(BLOCK_BYTES, share) // self.dtype.itemsize, 1)
        self._short = int(self.shape[0] >= self.shape[1])
        if isinstance(store, Mapped):
            store.cuts = panel_cuts(self.shape, self._short, self._elements)
        self._arrange(store, next((a for a in (self._short, 1 - self._short) if self.spans(a)), -1))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_tall(self) -> bool:
        return bool(self._short) != self.swap_axes

    @property
    def chunk_count(self) -> int:
        return len(self.shared.store.cuts[0]) * len(self.shared.store.cuts[1])

    @property
    def is_small(self) -> bool:
        return not self.shared.store.is_remote and self.nbytes <= WHOLE_SHARE * self.shared.memory

    @cached_property
    def _largest(self) -> list[int]:
        return [max(map(count_of, cuts)) for cuts in self.shared.store.cuts]

    def spans(self, axis: int) -> bool:
        """Whether blocks can hold all of an axis without rechunking."""
        needed = COPIES * self.shape[axis] * self._largest[1 - axis] * self.dtype.itemsize
        return len(self.shared.store.cuts[axis]) == 1 or needed <= self.shared.memory / 3

    def _arrange(self, store: Store, axis: int) -> None:
        """Join chunks into blocks, which hold all of `axis` unless that is negative."""
        whole = _groups(store.cuts[max(axis, 0)], np.inf if axis >= 0 else 0)
        height = max(count_of(group.positions) for group in whole)
        parts = _groups(store.cuts[1 - max(axis, 0)], self._elements / height)
        self._store, self._axis = store, axis
        self.groups = (parts, whole) if axis == 1 else (whole, parts)
        width = max(count_of(group.positions) for group in parts)
        self.block_bytes = COPIES * height * width * self.dtype.itemsize

    def replace(self, **changes: Any) -> "ChunkedMatrix":
        view = copy.copy(self)
        vars(view).update(changes)
        return view

    @property
    def can_rechunk(self) -> bool:
        return self._store.is_remote or has_disk_for(self.nbytes)

    def in_panels(self, backend: Backend) -> "ChunkedMatrix":
        """In blocks that hold all of the short side. That may take a copy on disk, once."""
        axis, view, store = int(self.is_tall), self.replace(), self.shared.store
        if axis == self._axis:
            return self
        if not self.spans(axis) and axis not in self.shared.copies:
            cuts = panel_cuts(self.shape, axis, self._elements)
            if (recut := store.recut(cuts)) is None:
                recut = spilled = Spilled(cuts, self.dtype)
                self._visit(backend, self.groups, spilled.put)
            elif store.is_remote:
                self.shared.reads += 1
            self.shared.copies[axis] = recut
        view._arrange(self.shared.copies.get(axis, store), axis)
        return view

    def _reader(self, backend: Backend | None) -> Callable[[Task], None]:
        def done(task: Task) -> None:
            self.shared.reads += task.elements / self.size * (self._store is self.shared.store)
            if backend is not None:
                backend.progress.read(task.elements)

        return done

    def _workers(self, needed: float) -> int:
        """How many blocks are in hand at once, if each needs so many bytes beside its values."""
        resources.require_memory(
            self.block_bytes / COPIES,
            "A chunk of the data",
            "Open them in smaller chunks, as with chunks={'time': 30}.",
            lambda: self.shared.memory,
        )
        affordable = int(self.shared.memory / 2 // (self.block_bytes + needed))
        blocks = len(self.groups[0]) * len(self.groups[1])
        return max(min(self.shared.workers, affordable, blocks), 1)

    def _tasks(self, work: Any, given: Any, groups: Any, sides: list[list[Side]]) -> list[Task]:
        return [
            Task(
                work,
                (given, down, across),
                [(i, j) for i in rows.chunks for j in columns.chunks],
                count_of(rows.positions) * count_of(columns.positions),
            )
            for rows, down in zip(groups[0], sides[0], strict=True)
            for columns, across in zip(groups[1], sides[1], strict=True)
        ]

    def reduce_blocks(
        self, backend: Backend, work: Callable[..., Sums], of_rows: tuple[Any, ...] = (),
        of_columns: tuple[Any, ...] = (), *shared: Any, merges: Sums | None = None,
        needed: float = 0,
    ) -> Sums:  # fmt: skip
        """One read: ``work(backend, block, of_rows, of_columns, *shared)`` where each block is.

        Arrays `of_rows` and `of_columns` are cut to the block along their last axis. The results
        by row and by column come as lists, on the host, for `joined`.
        """
        if self._axis != self._short and self._short in self.shared.copies and not self.swap_axes:
            self._arrange(self.shared.copies[self._short], self._short)
        workers = self._workers(needed)
        threads = max(self.shared.threads // workers, 1)
        job = Job(work, map_arrays(to_host, shared), self.dtype, backend.name, threads)
        sides = [
            [
                Side(i, group.places, map_arrays(lambda a, g=group: a[..., g.positions], arrays))  # type: ignore[misc]
                for i, group in enumerate(groups)
            ]
            for groups, arrays in zip(
                self.groups, map_arrays(to_host, (of_rows, of_columns)), strict=True
            )
        ]
        merge = partial(_merge_parts, Sums(*(each or add for each in merges or Sums())))
        tasks = self._tasks(_on_block, job, self.groups, sides)
        found = self._store.run(tasks, merge, workers, self._reader(backend))
        by_row, by_column = (
            [
                (each.positions, found[axis, i])
                for i, each in enumerate(groups)
                if (axis, i) in found
            ]
            for axis, groups in enumerate(self.groups)
        )
        return Sums(by_row, by_column, found.get((2, 0)))

    def _visit(self, backend: Backend | None, groups: Any, put: Any, picks: Any = None) -> None:
        """``put(rows, columns, block)`` here, for each block or for what is picked from it."""
        picks = picks or [[(slice(None), g.positions) for g in each] for each in groups]
        sides = [
            [Side(0, group.places, pick[:1]) for group, pick in zip(*each, strict=True)]
            for each in zip(groups, picks, strict=True)
        ]
        places = [(down[1], across[1]) for down in picks[0] for across in picks[1]]
        self._store.visit(
            self._tasks(_taken, self.dtype, groups, sides),
            lambda index, block: put(*places[index], block),
            self._workers(0),
            self._reader(backend),
        )

    def __getitem__(self, index: Any) -> np.ndarray:
        """Some rows or columns, in memory. Every block that has any is read."""
        index = index if isinstance(index, tuple) else (index, slice(None))
        groups, picks, shape = [], [], []
        for own, chosen, size in zip(self.groups, index, self.shape, strict=True):
            wanted = np.arange(*chosen.indices(size)) if isinstance(chosen, slice) else chosen
            order = np.argsort(wanted, kind="stable")
            found = [(group, _among(group.positions, wanted[order], order)) for group in own]
            groups.append([group for group, pick in found if pick])
            picks.append([pick for _, pick in found if pick])
            shape.append(len(wanted))
        resources.require_memory(
            shape[0] * shape[1] * self.dtype.itemsize, "Loading the data", "Select a part of them."
        )
        out = np.empty(shape, self.dtype)
        if out.size:
            self._visit(None, groups, partial(_put, out), picks)
        return out

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def whole(self, backend: Backend) -> np.ndarray:
        """A plain array, in memory if it is small and else on disk."""
        if isinstance(self.shared.store, Mapped):
            return self.shared.store.values
        if "whole" not in self.shared.copies:
            if self.nbytes <= WHOLE_SHARE * resources.get_free_memory():
                out = np.empty(self.shape, self.dtype)
            else:
                out = on_disk(self.shape, self.dtype, "A copy of X", "select a part of X.")
            self._visit(backend, self.groups, partial(_put, out))
            self.shared.copies["whole"] = out
        return self.shared.copies["whole"]


def _put(out: np.ndarray, rows: Positions, columns: Positions, block: np.ndarray) -> None:
    out[at(rows, columns)] = block
    release(out)


def _among(positions: Positions, wanted: np.ndarray, order: np.ndarray) -> Any:
    """Where some sorted positions lie in a group, and where they go. None if it has none."""
    own = listed(positions)
    part = slice(*wanted.searchsorted([own[0], own[-1] + 1]))
    places = own.searchsorted(wanted[part])
    is_there = own[places] == wanted[part]
    return (compact(places[is_there]), compact(order[part][is_there])) if is_there.any() else None


def joined(
    parts: list[tuple[Positions, Any]], pick: Callable[[Any], Any] = lambda a: a, size: int = 0
) -> Any:
    """Results by row or by column, side by side along their last axis."""
    first = pick(parts[0][1])
    size = size or sum(count_of(part[0]) for part in parts)
    if first.shape[-1] == size:
        return first
    out = np.zeros((*first.shape[:-1], size), first.dtype)
    for positions, result in parts:
        out[..., positions] = pick(result)
    return out
