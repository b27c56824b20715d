"""Data that are not in memory: Dask and zarr arrays, lazily opened files and large memory maps.

Dask's functions are imported from `dask.array.core`, which query planning does not replace.
"""

import math
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastpca.backends import resources
from fastpca.backends.devices import adopt, is_chunked
from fastpca.chunked.matrix import BLOCK_BYTES, COPIES, WHOLE_SHARE, ChunkedMatrix
from fastpca.chunked.stores import Mapped, map_of
from fastpca.operators.centered import result_type


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, with or without query planning."""
    modules = (sys.modules.get(name) for name in ("dask.array", "dask.array.core"))
    return any(module and isinstance(X, module.Array) for module in modules)


def is_dask_frame(X: Any) -> bool:
    """Whether X is a Dask DataFrame or Series."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame | module.Series)


def compute(X: Any, name: str) -> Any:
    """Load a Dask array, DataFrame or Series into memory. Anything else is unchanged."""
    if is_dask(X):
        X = adopt(X)
        if not math.isnan(X.nbytes):
            resources.require_memory(X.nbytes, f"Loading {name}", "Select a part of it.")
    elif not is_dask_frame(X):
        return X
    return X.compute()


def has_cluster() -> bool:
    if "distributed" not in sys.modules:
        return False
    from fastpca.chunked.dask_store import current_client

    return current_client() is not None


def stays_on_disk(needed: float, name: str) -> bool:
    """Whether so many bytes in a file are left for Dask to read."""
    if has_cluster():
        return True
    if resources.has_memory_for(needed / WHOLE_SHARE):
        return False
    if find_spec("dask"):
        return True
    remedy = "To read it in chunks, install fastpca's extra 'dask'. Or select a part of it."
    resources.require_memory(needed, f"Loading {name}", remedy)
    return False


def block_bytes() -> int:
    return min(
        BLOCK_BYTES, resources.get_free_memory() // (8 * COPIES * resources.get_thread_count())
    )


def chunk_sizes(shape: Sequence[int], dtype: np.dtype, is_row: Sequence[bool], stored: Any) -> Any:
    """Multiples of a file's own chunks, or else slices that hold all of the short side."""
    from dask.array.core import normalize_chunks

    if stored:
        # A rectilinear grid has a tuple of sizes, which applies unless a part was selected.
        stored = tuple(
            max(sizes) if isinstance(sizes, tuple) and sum(sizes) != length else sizes
            for sizes, length in zip(stored, shape, strict=True)
        )
        requested = tuple(sizes if isinstance(sizes, tuple) else "auto" for sizes in stored)
        return normalize_chunks(requested, shape, block_bytes(), dtype, stored)
    rows = math.prod(size for size, flag in zip(shape, is_row, strict=True) if flag)
    is_tall, sizes = rows**2 >= math.prod(shape), list(shape)
    for axis in np.flatnonzero(np.equal(is_row, is_tall)).tolist():  # outer ones first
        sizes[axis] = 1
        sizes[axis] = int(
            np.clip(block_bytes() // dtype.itemsize // math.prod(sizes), 1, shape[axis])
        )
    return tuple(sizes)


def in_chunks(field: Any, rows: Sequence[Any], shape: Sequence[int] = ()) -> Any:
    """A lazily opened xarray variable on Dask. It may be part of a field of some `shape`."""
    preferred, is_row = field.encoding.get("preferred_chunks"), [d in rows for d in field.dims]
    stored = preferred and [preferred.get(dim, 1) for dim in field.dims]
    sizes = chunk_sizes(
        field.shape if stored else shape or field.shape, field.dtype, is_row, stored
    )
    return field.chunk(dict(zip(field.dims, sizes, strict=True)))


class _Source:
    """Exposes only indexing. Dask would copy a memory map, and fails on rectilinear `chunks`."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape = array.shape
        self.dtype = array.dtype
        self.ndim = array.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._array[index]


def _wrap_source(array: Any, chunks: Any) -> Any:
    from dask.array.core import from_array

    return from_array(_Source(array), chunks, name=False)


def as_lazy(X: Any, name: str) -> Any:
    """A large zarr array as a Dask array. Anything else is unchanged."""
    is_zarr = "zarr" in sys.modules and isinstance(X, sys.modules["zarr"].Array)
    if not (is_zarr and stays_on_disk(X.nbytes, name)):
        return X
    try:
        stored = X.chunks
    except NotImplementedError:  # a rectilinear grid
        stored = X.read_chunk_sizes
    return _wrap_source(X, chunk_sizes(X.shape, X.dtype, (), stored))


def from_dask(fields: Sequence[Any], depth: int, name: str) -> ChunkedMatrix:
    """Arrays side by side, whose first `depth` dimensions are the samples."""
    from fastpca.chunked.dask_store import Graph

    fields = [adopt(field) for field in fields]
    if any(math.isnan(field.size) for field in fields):
        raise ValueError(f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes().")
    dtype = np.result_type(*(field.dtype for field in fields))
    if dtype.kind not in "biufc":
        raise ValueError(f"{name} holds values of type {dtype}, not numbers. Convert it first.")
    if len(fields) > 1 or any(np.ma.isMaskedArray(field._meta) for field in fields):
        dtype = result_type(dtype)
    return ChunkedMatrix(Graph(list(fields), depth, np.dtype("u1") if dtype.kind == "b" else dtype))


def _view(values: np.ndarray) -> Any:
    return _wrap_source(values, chunk_sizes(values.shape, values.dtype, (True, False), None))


def side_by_side(matrices: list[Any], shape: tuple[int, ...], name: str) -> ChunkedMatrix:
    """Matrices of which some are in chunks. `shape` is that of their rows."""
    fields = [
        each.shared.store.fields[0]
        if is_on_dask(each)
        else _view(each.shared.store.values if is_chunked(each) else each).reshape(*shape, -1)
        for each in matrices
    ]
    return from_dask(fields, len(shape), name)


def is_on_dask(values: Any) -> bool:
    return is_chunked(values) and not isinstance(values.shared.store, Mapped)


def from_map(values: Any) -> Any:
    """A memory map that the memory could not hold is read as few times as any other file."""
    is_large = map_of(values) is not None and not resources.has_memory_for(values.nbytes)
    return ChunkedMatrix(Mapped(values)) if is_large else values


def as_given(result: Any, values: Any) -> Any:
    """A result that has been computed, as a Dask array if the values were one."""
    return by_rows(result) if is_on_dask(values) else result


def by_rows(values: Any, row_bytes: int = 0) -> Any:
    """A matrix as a Dask array of whole rows, each of which may grow to so many bytes."""
    from dask.array.core import from_array

    if is_on_dask(values):
        values = values.shared.store.as_matrix()
    sizes = (max(block_bytes() // max(row_bytes, values.shape[1] * values.dtype.itemsize), 1), -1)
    return values.rechunk(sizes) if is_dask(values) else from_array(values, sizes)


def product(left: list[Any], right: np.ndarray) -> Any:
    """``concatenate(left, axis=1) @ right``, in the chunks of rows of the first of `left`."""
    from dask.array.blockwise import blockwise
    from dask.array.core import concatenate, from_array

    rows = concatenate(left, axis=1).astype(right.dtype).rechunk((left[0].chunks[0], -1))
    maps = from_array(right, chunks=-1)
    return blockwise(np.dot, "ij", rows, "ik", maps, "kj", dtype=right.dtype, concatenate=True)
