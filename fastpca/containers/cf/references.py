"""The variables that a field's attributes name, such as cell bounds, areas and the grid mapping.

A DataArray cannot hold a variable with another dimension, and xarray drops data variables when one
is selected. They are therefore looked up in the field's Dataset, or else in its file.
"""

import operator
import warnings
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf.assembly import replace_metadata
from fastpca.containers.cf.coordinates import KINDS, find_coordinate_name
from fastpca.containers.cf.sources import MAX_CACHED_BYTES, iterate_source_files

_DATASET_KEY = "fastpca_dataset"
_get_date_parts = operator.attrgetter("year", "month", "day", "hour", "minute", "second")


def get_attribute(variable: xr.DataArray | xr.Variable, name: str) -> Any:
    """Return a CF attribute or None. Decoding moves some attributes to `encoding`."""
    return variable.attrs.get(name, variable.encoding.get(name))


def select_field(dataset: xr.Dataset, name: Hashable) -> xr.DataArray:
    """Return ``dataset[name]``, for which `find_referenced_variable` searches `dataset`."""
    field = dataset[name]
    return replace_metadata(field, encoding=field.encoding | {_DATASET_KEY: dataset})


def list_sibling_variables(field: xr.DataArray) -> dict[Hashable, xr.Variable]:
    """Return the other variables of the field's Dataset or file. Use only their metadata."""
    dataset = field.encoding.get(_DATASET_KEY)
    if dataset is None:
        dataset = next(iterate_source_files(field), None)
    variables = {} if dataset is None else dataset.variables
    return {name: variable for name, variable in variables.items() if name != field.name}


def _align_by_location(variable: xr.DataArray, field: xr.DataArray) -> xr.DataArray:
    """Select the field's cells along dimensions that have latitudes and longitudes but no index."""
    names = [find_coordinate_name(kind, field.coords) for kind in KINDS]
    if not all(name in variable.coords for name in names):
        return variable
    dims = field[names[0]].dims
    if any(dim in variable.indexes for dim in dims) or any(
        set(array[name].dims) != set(dims) for name in names for array in (variable, field)
    ):
        return variable
    source_keys, keys = (
        np.nan_to_num(array[names[0]].variable + 1j * array[names[1]].variable, nan=1e9)
        for array in (variable.transpose(*dims, ...), field.transpose(*dims, ...))
    )
    if np.array_equal(source_keys, keys):
        return variable
    order = np.argsort(source_keys, axis=None)
    indices = order[np.searchsorted(source_keys.ravel()[order], keys).clip(max=len(order) - 1)]
    indexers = zip(dims, np.unravel_index(indices, source_keys.shape), strict=True)
    return variable.compute().isel({dim: xr.Variable(dims, index) for dim, index in indexers})


def _have_equal_values(first: xr.Variable, second: xr.Variable) -> bool:
    if first is second:
        return True
    if first.dims != second.dims:
        return False
    arrays = first.values, second.values
    calendars = {getattr(array.flat[0], "calendar", None) for array in arrays if array.size}
    if len(calendars) == 1 and None not in calendars:
        # cftime's own comparison is many times slower.
        return operator.eq(*(list(map(_get_date_parts, array.flat)) for array in arrays))
    return np.array_equal(*arrays) or first.equals(second)  # the latter is slower, but equates NaN


def _has_same_labels(dataset: xr.Dataset, variable: xr.Variable, field: xr.DataArray) -> bool:
    """Return whether a variable of `dataset` needs no alignment, without building a DataArray."""
    coords, sizes = field.coords.variables, field.sizes
    return all(sizes.get(dim, size) == size for dim, size in variable.sizes.items()) and all(
        name in coords and _have_equal_values(coordinate, coords[name])
        for name, coordinate in dataset.coords.variables.items()
        if coordinate.ndim and set(coordinate.dims) <= set(variable.dims)
    )


def _align_to_field(dataset: xr.Dataset, name: Hashable, field: xr.DataArray) -> xr.Variable | None:
    """Select the field's labels. Return None if the field was regridded or relabeled."""
    if _has_same_labels(dataset, dataset.variables[name], field):
        return dataset.variables[name]
    variable = _align_by_location(dataset[name], field)
    for dim in variable.dims:
        if dim in variable.indexes and dim in field.coords:
            index = variable.indexes[dim]
            if dim in field.indexes and index.equals(field.indexes[dim]):
                continue
            if not index.is_unique:
                return None
            indices = index.get_indexer(field[dim].values.reshape(-1))
            if (indices < 0).any():
                return None
            variable = variable.isel({dim: indices.reshape(field[dim].shape)})
        elif field.sizes.get(dim, variable.sizes[dim]) != variable.sizes[dim]:
            return None
    for key, coordinate in variable.coords.variables.items():
        is_auxiliary = coordinate.ndim and key not in variable.indexes and key in field.coords
        if is_auxiliary and not coordinate.broadcast_equals(field.coords.variables[key]):
            return None
    return variable.variable


def _is_reordered(field: xr.DataArray, dataset: xr.Dataset, variable: xr.Variable) -> bool:
    """Return whether the field's values show a permutation of dimensions that have no labels."""
    labeled_dims = {dim for item in field.coords.variables.values() for dim in item.dims}
    dims = [dim for dim in variable.dims if dim in field.dims and dim not in labeled_dims]
    if not dims or field.name not in dataset.data_vars or not field.size:
        return False
    original = _align_to_field(dataset, field.name, field)
    if original is None or set(original.dims) != set(field.dims):
        return False
    first_indices = {dim: 0 for dim in field.dims if dim not in dims}
    actual, stored = (
        item.isel(first_indices).transpose(*dims).to_numpy() for item in (field.variable, original)
    )
    return not np.array_equal(actual, stored, equal_nan=True) and np.array_equal(
        np.sort(actual, axis=None), np.sort(stored, axis=None), equal_nan=True
    )


def has_stored_values(field: xr.DataArray, name: Hashable) -> bool:
    """Return whether a coordinate is whole and in the order of the field's Dataset or file."""
    dataset = field.encoding.get(_DATASET_KEY)
    for source in iterate_source_files(field) if dataset is None else [dataset]:
        if name in source.variables and name in field.coords:
            with source if dataset is None else nullcontext():
                return _have_equal_values(source.variables[name], field.coords.variables[name])
    return False


def find_referenced_variable(
    field: xr.DataArray, name: Hashable, paths: Any = None
) -> xr.Variable | None:
    """Return the variable called `name` at the field's labels, or None if it is unavailable.

    `paths` are the files to search after the field's Dataset. By default they are its sources.
    """
    if name in field.coords.variables:
        return field.coords.variables[name]
    dataset = field.encoding.get(_DATASET_KEY)
    if dataset is not None and name in dataset.variables:
        aligned = _align_to_field(dataset, name, field)
        if aligned is not None:
            return aligned
    for dataset in iterate_source_files(field, paths):
        if name in dataset.variables:
            with dataset, warnings.catch_warnings(action="ignore"):
                variable = dataset.variables[name]
                if not variable._in_memory and variable.nbytes <= MAX_CACHED_BYTES:
                    variable.load()
                aligned = _align_to_field(dataset, name, field)
                if aligned is not None and not _is_reordered(field, dataset, aligned):
                    # A user may modify the coordinates of a result, but not the cache.
                    values = aligned.values.copy() if variable._in_memory else aligned.values
                    return xr.Variable(
                        aligned.dims, values, aligned.attrs, aligned.encoding, fastpath=True
                    )
    return None
