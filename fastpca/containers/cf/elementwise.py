"""Functions of a field's values that are evaluated block by block, when the values are read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca.backends.devices import adopt, is_on_device
from fastpca_kernels.matrices import slices

if TYPE_CHECKING:  # the check of a NumPy array for markers must not import xarray
    import xarray as xr

_DEFERRED_KEY = "fastpca_deferred"
_CACHE_BLOCK_SIZE = 2**17  # elements
_MIN_READ_BYTES = 2**22
_MAX_READ_COUNT = 16
_MIN_CHUNKS_PER_READ = 4  # a stored chunk on the border of two reads is decompressed twice


def is_loaded(field: xr.DataArray) -> bool:
    """Whether `field.data` is an array in host or device memory."""
    variable = field.variable
    return not variable.chunks and (variable._in_memory or is_on_device(variable._data))


def map_chunks(chunks: Any, function: Callable[[Any], Any], dtype: Any) -> Any:
    chunks = adopt(chunks)
    return chunks.map_blocks(function, meta=chunks._meta.astype(dtype))


def map_values(field: xr.DataArray, function: Callable[[Any], Any], dtype: Any) -> xr.DataArray:
    """Return the field with `function` applied lazily. It must not modify its argument."""
    from xarray.coding.variables import lazy_elemwise_func

    data, encoding = field.variable._data, field.encoding
    if field.chunks:
        data = map_chunks(data, function, dtype)
    elif is_on_device(data):
        data = function(data)
    else:
        data, encoding = lazy_elemwise_func(data, function, dtype), encoding | {_DEFERRED_KEY: True}
    result = field.copy(deep=False, data=data)
    result.encoding = encoding
    return result


def iterate_blocks(values: Any) -> Iterator[Any]:
    """Yield views of an array that fit in the CPU cache."""
    if values.size <= _CACHE_BLOCK_SIZE or not isinstance(values, np.ndarray):
        yield values
        return
    values = values.transpose(np.argsort(np.abs(values.strides))[::-1])
    rows_per_block = _CACHE_BLOCK_SIZE * len(values) // values.size
    if rows_per_block:
        yield from (values[rows] for rows in slices(len(values), rows_per_block))
    else:
        for row in values:
            yield from iterate_blocks(row)


def read_into(variable: xr.Variable, out: np.ndarray) -> None:
    """Read a lazy variable in slabs, so that decoding needs no second array of its size."""
    stored_chunks = variable.encoding.get("preferred_chunks") or {}
    read_count = min(variable.nbytes // _MIN_READ_BYTES, _MAX_READ_COUNT)
    for axis, (dim, size) in enumerate(variable.sizes.items()):
        chunk_size = stored_chunks.get(dim, 1)
        chunk_size = max(chunk_size) if isinstance(chunk_size, tuple) else chunk_size
        if read_count > 1 and size > _MIN_CHUNKS_PER_READ * chunk_size:
            chunk_count = max(math.ceil(size / read_count / chunk_size), _MIN_CHUNKS_PER_READ)
            for slab in slices(size, chunk_count * chunk_size):
                index = (*[slice(None)] * axis, slab)
                out[index] = variable[index].values
            return
    out[...] = variable.values


def load_values(variable: xr.Variable) -> Any:
    """Return the array of a variable that is not on Dask."""
    if variable._in_memory or _DEFERRED_KEY not in variable.encoding:
        return variable.data
    values = np.empty(variable.shape, variable.dtype)
    read_into(variable, values)
    return values
