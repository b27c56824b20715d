"""Reading the selected values of several files into one array, in memory or on Dask."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from xarray.core import indexing

from fastpca.containers.cf.elementwise import read_into
from fastpca.inputs import lazy
from fastpca_kernels.matrices import compact


class Segment(NamedTuple):
    path: str
    field: xr.DataArray  # lazy
    indices: np.ndarray  # in the result, along the joined dimension; ascending


class _WithLeadingAxis(xr.backends.BackendArray):
    """A lazy variable with one more axis, of size one."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable = variable
        self.shape = (1, *variable.shape)
        self.dtype = variable.dtype

    def _read(self, index: tuple[Any, ...]) -> np.ndarray:
        return self.variable[index[1:]].values[None][index[0]]

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)


def expand_lazily(field: xr.DataArray, name: Any) -> xr.DataArray:
    """Make a dimension of a scalar coordinate. `expand_dims` would read the values."""
    data = indexing.LazilyIndexedArray(_WithLeadingAxis(field.variable))
    variable = xr.Variable((name, *field.dims), data, field.attrs)
    expanded = xr.DataArray(
        variable, field.coords.to_dataset().expand_dims(name).coords, name=field.name
    )
    expanded.encoding = field.encoding
    return expanded


def _read_segment(segment: Segment, out: np.ndarray, axis: int) -> None:
    index = (*[slice(None)] * axis, compact(segment.indices))
    try:
        if isinstance(index[-1], slice):
            read_into(segment.field.variable, out[index])
        else:
            out[index] = segment.field.values
    except RuntimeError as error:
        raise ValueError(
            f"{segment.path} is damaged: {segment.field.name} cannot be read ({error})."
        ) from None


def _concatenate_on_dask(segments: list[Segment], shape: list[int], axis: int) -> Any:
    import dask.array

    arrays = [
        lazy.in_chunks(field.variable, [field.dims[axis]], shape).data for _, field, _ in segments
    ]
    order = compact(np.argsort(np.concatenate([segment.indices for segment in segments])))
    return dask.array.concatenate(arrays, axis)[(*[slice(None)] * axis, order)]


def load_members(members: list[list[Segment]], shape: list[int], axis: int) -> Any:
    """Return an array of `shape`, after a member axis if there are several members."""
    fields = [segment.field for segments in members for segment in segments]
    dtype = np.result_type(*{field.dtype for field in fields})
    required_bytes = len(members) * float(np.prod(shape, dtype=float)) * dtype.itemsize
    if lazy.stays_on_disk(required_bytes, str(fields[0].name)):
        import dask.array

        arrays = [_concatenate_on_dask(segments, shape, axis) for segments in members]
        return arrays[0] if len(arrays) == 1 else dask.array.stack(arrays)
    values = np.empty((len(members), *shape), dtype)
    for out, segments in zip(values, members, strict=True):
        for segment in segments:
            _read_segment(segment, out, axis)
    return values[0] if len(members) == 1 else values
