"""Dask DataFrames, read one partition at a time. Importing this module requires Dask."""

import uuid
import zlib
from typing import Any, NamedTuple

import dask.base
import numpy as np
from dask.array.core import Array
from dask.task_spec import DataNode, Task, TaskRef

from fastpca.backends import resources
from fastpca.chunked.matrix import WHOLE_SHARE
from fastpca.inputs import lazy
from fastpca.inputs.arrays import check_shape
from fastpca.inputs.axes import Table
from fastpca.inputs.frames import PandasAxis, from_frame


class _PartitionSummary(NamedTuple):
    row_labels: Any
    dtype: np.dtype
    checksum: int
    values: np.ndarray | None  # kept if the partition is small


def _extract_values(partition: Any, columns: Any, name: str) -> np.ndarray:
    if not partition.columns.equals(columns):
        partition = partition[columns]
    return np.asfortranarray(from_frame(partition, name).values)


def _summarize_partition(
    partition: Any, columns: Any, name: str, max_bytes: float
) -> _PartitionSummary | None:
    if partition.empty:
        return None
    values = _extract_values(partition, columns, name)
    kept_values = values if values.nbytes <= max_bytes else None
    return _PartitionSummary(partition.index, values.dtype, zlib.crc32(values.T), kept_values)


def _read_partition(
    partition: Any, columns: Any, name: str, checksum: int, dtype: np.dtype
) -> np.ndarray:
    values = _extract_values(partition, columns, name)
    if zlib.crc32(values.T) != checksum:  # the rows would get each other's labels
        raise ValueError(
            f"The rows of {name} changed between two reads, as they can after a shuffle or a "
            f"merge. Pass {name}.persist(), or write {name} to Parquet and read it back."
        )
    return values.astype(dtype, copy=False)


def from_dask_frame(X: Any, name: str) -> Table:
    """Read the frame once for its index. Its values are kept if small, and otherwise streamed."""
    X = X.optimize()  # which fixes the partitions
    partition_keys = X.__dask_keys__()
    token = uuid.uuid4().hex
    columns_key = f"fastpca-columns-{token}"
    graph = {**X.__dask_graph__(), columns_key: DataNode(columns_key, X.columns)}

    def create_task(key: Any, function: Any, partition_key: Any, *arguments: Any) -> Task:
        return Task(key, function, TaskRef(partition_key), TaskRef(columns_key), name, *arguments)

    # Half, because concatenation copies the partitions.
    max_bytes = 0 if lazy.has_cluster() else WHOLE_SHARE * resources.get_free_memory() / 2
    summary_tasks = {
        (key := (f"fastpca-summary-{token}", index)): create_task(
            key, _summarize_partition, partition_key, max_bytes / len(partition_keys)
        )
        for index, partition_key in enumerate(partition_keys)
    }
    results = dask.base.get_scheduler(collections=[X])(graph | summary_tasks, list(summary_tasks))
    summaries = {
        key: summary for key, summary in zip(partition_keys, results, strict=True) if summary
    }
    indexes = [summary.row_labels for summary in summaries.values()]
    row_counts = tuple(map(len, indexes))
    check_shape((sum(row_counts), len(X.columns)), name, many_dimensions=False)
    rows = PandasAxis((sum(row_counts),), indexes[0].append(indexes[1:]))
    columns = PandasAxis((len(X.columns),), X.columns)
    blocks: list[Any] = [summary.values for summary in summaries.values()]
    if all(block is not None for block in blocks):
        return Table(np.concatenate(blocks), rows, columns)

    dtype = np.result_type(*(summary.dtype for summary in summaries.values()))
    array_name = f"fastpca-values-{token}"
    for index, (partition_key, summary) in enumerate(summaries.items()):
        block_key = (array_name, index, 0)
        graph[block_key] = create_task(
            block_key, _read_partition, partition_key, summary.checksum, dtype
        )
    array = Array(graph, array_name, (row_counts, columns.shape), dtype)
    return Table(lazy.from_dask([array], 1, name), rows, columns)
