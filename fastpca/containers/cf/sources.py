"""The local files and zarr stores that a field was read from. A URL is never opened."""

import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import xarray as xr

from fastpca.containers.cf.assembly import add_coordinates, replace_metadata

MAX_CACHED_BYTES = 2**21  # of one variable


def _list_backend_arrays(data: Any) -> Iterator[Any]:
    """Yield the innermost arrays of xarray's lazy wrappers, or of those in a Dask graph."""
    arrays = [data]
    if hasattr(data, "__dask_graph__"):
        layers = getattr(data.__dask_graph__(), "layers", {})
        arrays = [
            array
            for name, layer in layers.items()
            if str(name).startswith("original-")
            for array in layer.values()
        ]
    for array in arrays:
        while hasattr(array, "array"):
            array = array.array
        yield array


def _is_from_zarr(variable: xr.Variable) -> bool:
    return "compressors" in variable.encoding and "source" not in variable.encoding


def record_zarr_source(field: xr.DataArray) -> xr.DataArray:
    """Set ``encoding["source"]``, which xarray omits for zarr, while the values are still lazy."""
    coords = {name: item for name, item in field.coords.variables.items() if _is_from_zarr(item)}
    if not (coords or _is_from_zarr(field.variable)):
        return field
    stored_arrays = (
        array.get_array()
        for array in _list_backend_arrays(field.variable._data)
        if type(array).__name__ == "ZarrArrayWrapper"
    )
    paths = [
        os.path.dirname(os.path.join(array.store.root, array.path))
        for array in stored_arrays
        if hasattr(array.store, "root")  # only a local store has one
    ]
    if not paths:
        return field
    source = {"source": min(paths)}
    coords = {name: variable.copy(deep=False) for name, variable in coords.items()}
    for variable in coords.values():
        variable.encoding = variable.encoding | source
    return replace_metadata(add_coordinates(field, coords), encoding=source | field.encoding)


def _get_time_format(field: xr.DataArray) -> str:
    """Return how a file's times must be decoded for its labels to equal the field's."""
    variables = field.coords.variables.values()
    if any(" since " in str(variable.attrs.get("units")) for variable in variables):
        return "numbers"
    has_cftime = any(
        isinstance(getattr(index, "index", None), xr.CFTimeIndex)
        for index in field._indexes.values()
    )
    return "cftime" if has_cftime else "default"


def _get_version(path: str) -> tuple[Any, ...]:
    """Return a key that changes when a file, or an array of a zarr store, is written again."""
    statuses = [os.stat(path)]
    if os.path.isdir(path):
        statuses += [entry.stat() for entry in os.scandir(path)]
    return tuple((status.st_ino, status.st_mtime_ns, status.st_size) for status in statuses)


@lru_cache(maxsize=8)
def _read_header(
    path: str, version: tuple[Any, ...], time_format: str
) -> tuple[xr.Dataset, Any] | None:
    """Return a closed, lazy Dataset and its close function. `version` is a cache key."""
    coder = xr.coders.CFDatetimeCoder(use_cftime=time_format == "cftime" or None)
    # The user has already seen the file's decoding warnings.
    with (
        suppress(OSError, ValueError),
        warnings.catch_warnings(action="ignore"),
        xr.open_dataset(
            path,
            engine="zarr" if os.path.isdir(path) else None,
            cache=False,
            decode_times=time_format != "numbers" and coder,
        ) as dataset,
    ):
        coords = dataset.coords.variables
        for name in (*coords, *(str(item.attrs.get("bounds")) for item in coords.values())):
            if name in dataset.variables and dataset.variables[name].nbytes <= MAX_CACHED_BYTES:
                dataset.variables[name].load()  # which saves reopening the file
        return dataset, dataset._close
    return None


def iterate_source_files(field: xr.DataArray, paths: Any = None) -> Iterator[xr.Dataset]:
    """Yield the cached, lazy Datasets of `paths`, by default of the field's sources.

    Reading a variable reopens the file, so do that in a ``with`` block.
    """
    if paths is None:  # Arithmetic drops the encoding of the values, but not of the coordinates.
        paths = [item.encoding.get("source") for item in (field, *field.coords.variables.values())]
    for path in dict.fromkeys(path for path in paths if isinstance(path, str)):
        if os.path.exists(path) and (
            header := _read_header(path, _get_version(path), _get_time_format(field))
        ):
            dataset, close = header
            dataset.set_close(close)  # xarray forgets it after one call
            yield dataset
