"""Dask arrays as a store: graphs of tasks, for threads or for the user's cluster."""

import math
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property, partial
from itertools import product
from typing import Any

import dask
import numpy as np
from dask.array.core import Array, concatenate
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_async
from dask.task_spec import DataNode, TaskRef
from dask.task_spec import Task as Node

from fastpca import settings
from fastpca.backends.threads import pool
from fastpca.chunked.stores import Cuts, Positions, Store, Task, count_of
from fastpca_kernels.matrices import compact

BRANCHES = 4  # of the tree that merges results on a cluster


def current_client() -> Any:
    """The `distributed` client that Dask would use, if any."""
    if "distributed" not in sys.modules:
        return None
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, sys.modules["distributed"].Client) else None


def _file_of(source: Any) -> str | None:
    """The file behind one of xarray's nested wrappers, or behind a zarr array."""
    while source is not None and not isinstance(source, np.ndarray):
        path = getattr(getattr(source, "datastore", None), "_filename", None)
        if path := path or getattr(source, "store_path", None):
            return str(path).removeprefix("file://")
        inner = (getattr(source, name, None) for name in ("array", "_array"))
        source = next((each for each in inner if each is not None and each is not source), None)
    return None


class Named:
    """An array in a file. The libraries' own errors do not say which file failed."""

    def __init__(self, source: Any, path: str) -> None:
        self._source, self._path = source, path

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            return np.asarray(self._source[index])
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise OSError(
                f"{self._path} cannot be read ({error}). Fetch or write it again, or leave it out."
            ) from None


def _optimised(array: Array) -> dict[Any, Any]:
    """The tasks of an array, whose files say their names if they fail."""
    layers = dict(array.dask.layers)
    for name, layer in layers.items():
        # Query planning puts all tasks, and so the sources, in one materialized layer.
        named_sources = {
            key: Named(layer[key], path)
            for key in (layer if layer.is_materialized() else ())
            if isinstance(key, str) and key.startswith("original-")
            if (path := _file_of(layer[key]))
        }
        if named_sources:
            layers[name] = {**layer, **named_sources}
    graph = HighLevelGraph(layers, array.dask.dependencies)
    return dict(array.__dask_optimize__(graph, array.__dask_keys__()))


def _boxes(chunks: Sequence[Sequence[int]], start: int = 0) -> Iterator[tuple[Any, Positions]]:
    """The index and the flat positions of each chunk of some dimensions that is not empty."""
    shape, ends = [sum(sizes) for sizes in chunks], [np.cumsum([0, *sizes]) for sizes in chunks]
    is_flat, inner = all(len(sizes) == 1 for sizes in chunks[1:]), math.prod(shape[1:])
    flat = None if is_flat else np.arange(start, start + math.prod(shape)).reshape(shape)
    for index in product(*(range(len(sizes)) for sizes in chunks)):
        box = tuple(slice(int(e[i]), int(e[i + 1])) for e, i in zip(ends, index, strict=True))
        first = box[0] if box else slice(0, 1)
        if all(part.start < part.stop for part in box):
            run = slice(start + first.start * inner, start + first.stop * inner)
            yield index, run if flat is None else compact(flat[box].ravel())


def _merged(merge: Callable[[Any, Any], Any], first: Any, *others: Any) -> Any:
    total = deepcopy(first)  # a cluster may run a task twice on the same input
    for other in others:
        total = merge(total, other)
    return total


def _nothing(_: Any) -> None:
    return None


class Graph(Store):
    """Fields side by side. The first `depth` dimensions of each are the rows.

    They are never reshaped, as that would move data between chunks.
    """

    def __init__(self, fields: list[Array], depth: int, dtype: np.dtype) -> None:
        shared = dict(enumerate(fields[0].chunks[:depth]))
        self.fields = [each.rechunk(shared) if shared else each for each in fields]
        self.depth, self.dtype, self._client = depth, dtype, current_client()
        self.is_remote = self._client is not None
        rows, columns, start = list(_boxes(fields[0].chunks[:depth])), [], 0
        for field in self.fields:
            columns += [(field.name, *each) for each in _boxes(field.chunks[depth:], start)]
            start += math.prod(field.shape[depth:])
        self._rows, self._columns = [each[0] for each in rows], [each[:2] for each in columns]
        self.cuts = [each[1] for each in rows], [each[2] for each in columns]

    def as_matrix(self) -> Array:
        rows = math.prod(self.fields[0].shape[: self.depth])
        return concatenate([each.reshape(rows, -1) for each in self.fields], axis=1)

    @cached_property
    def _sources(self) -> dict[Any, Any]:
        return {key: node for field in self.fields for key, node in _optimised(field).items()}

    def room(self) -> tuple[int, int]:
        if self._client is None:
            return super().room()
        workers = self._client.scheduler_info()["workers"].values()
        limits = [each["memory_limit"] for each in workers if each["memory_limit"]]
        memory = min([*limits, settings.current().memory or min(limits, default=2**32)])
        return memory, max((each["nthreads"] for each in workers), default=1)

    def recut(self, cuts: Cuts) -> Store | None:
        if self._client is None:
            return None
        spans_rows, fields = len(cuts[0]) == 1, []
        limit = count_of(cuts[0][0]) * count_of(cuts[1][0]) * self.dtype.itemsize
        for field in self.fields:
            sizes = [-1 if (i < self.depth) == spans_rows else "auto" for i in range(field.ndim)]
            fields.append(field.rechunk(sizes, block_size_limit=limit // len(self.fields)))
        return Graph(self._client.persist(fields), self.depth, self.dtype)

    def _leaves(self, tasks: Sequence[Task]) -> tuple[dict[Any, Any], list[Any]]:
        graph, token, keys = dict(self._sources), uuid.uuid4().hex, []
        for index, task in enumerate(tasks):
            inputs: list[Any] = [(f"fastpca-given-{token}", id(item)) for item in task.given]
            graph |= {key: DataNode(key, one) for key, one in zip(inputs, task.given, strict=True)}
            for row, column in task.chunks:
                name, across = self._columns[column]
                inputs.append((name, *self._rows[row], *across))
            keys.append(key := (f"fastpca-chunk-{token}", index))
            graph[key] = Node(key, task.work, *map(TaskRef, inputs))
        return graph, keys

    def _submit(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        # Vectors go in the graph, because scattered ones would be lost with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.get(graph, keys, sync=False)

    def _await(self, futures: list[Any], take: Callable[[int, Any], None]) -> None:
        """Each is let go when it is done, so that a lost worker does not have it done again."""
        from distributed import as_completed

        numbers = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures):
            take(numbers[future.key], future.result())
            future.release()

    def visit(
        self,
        tasks: Sequence[Task],
        put: Callable[[int, Any], None],
        workers: int,
        done: Callable[[Task], None],
    ) -> None:
        if self._client is None:
            super().visit(tasks, put, workers, done)
            return

        def take(index: int, result: Any) -> None:
            put(index, result)
            done(tasks[index])

        futures = self._submit(*self._leaves(tasks))
        try:
            self._await(futures, take)
        finally:
            self._client.cancel(futures)

    def run(
        self,
        tasks: Sequence[Task],
        merge: Callable[[Any, Any], Any],
        workers: int,
        done: Callable[[Task], None],
    ) -> Any:
        graph, leaves = self._leaves(tasks)
        name = leaves[0][0].replace("chunk", "sum")

        def add(work: Callable[..., Any], inputs: list[Any], name: str = name) -> Any:
            key = (name, len(graph))
            graph[key] = Node(key, work, *map(TaskRef, inputs))
            return key

        if self._client is None:
            # A chain holds one running total, where a tree would hold one for each level.
            total, by_key = leaves[0], dict(zip(leaves, tasks, strict=True))
            for leaf in leaves[1:]:
                total = add(merge, [total, leaf])
            is_serial = workers == 1 or dask.base.get_scheduler() is dask.get
            get = dask.get if is_serial else partial(get_async, pool.submit, workers)
            watch = Callback(posttask=lambda key, *_: done(by_key[key]) if key in by_key else None)
            return get(graph, total, callbacks=[watch._callback, *Callback.active])
        level, join = leaves, partial(_merged, merge)
        marks = [add(_nothing, [leaf], name.replace("sum", "done")) for leaf in leaves]
        while len(level) > 1:
            level = [add(join, level[i : i + BRANCHES]) for i in range(0, len(level), BRANCHES)]
        total, *marks = futures = self._submit(graph, [*level, *marks])
        try:
            self._await(marks, lambda index, _: done(tasks[index]))
            return deepcopy(total.result())  # which may be read-only, or a worker's own
        finally:
            self._client.cancel(futures)
