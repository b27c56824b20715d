"""The CF metadata of an exported Dataset: times, bounds and references between variables."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastpca.containers.cf.bounds import get_bounds, list_vertex_names
from fastpca.containers.cf.coordinates import find_location
from fastpca.containers.cf.references import get_attribute
from fastpca.containers.cf.time_coordinates import PERIOD_END, PERIOD_START, has_dates
from fastpca.inputs.fields import time_dims
from fastpca.inputs.times import parse_absolute_days
from fastpca.storage.export_attributes import clean_variable

# Programs take a dimension with one of these names for that axis.
_AXIS_NAMES = ("time", "lat", "latitude", "lon", "longitude", "height", "depth", "altitude")
_LENGTH_SQUARED = r"(c|k|centi|kilo)?m(eters?|etres?)?(\^|\*\*)?2"
_LEAP_SECOND_CALENDARS = ("standard", "gregorian", "proleptic_gregorian", "julian")
_CHUNK_SIZE = 2**17  # values
_SECONDS_PER_UNIT = {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}


def _encode_dates(dates: np.ndarray, calendar: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Return doubles and their attributes. The input's units and dtype may not hold all dates."""
    encoding = {} if calendar is None else {"calendar": calendar}
    encoded = xr.coders.CFDatetimeCoder().encode(xr.Variable("date", dates.ravel(), None, encoding))
    unit, _, reference = encoded.attrs["units"].partition(" since ")
    numbers = np.where(pd.isna(dates), np.nan, encoded.values.reshape(dates.shape))
    if unit in _SECONDS_PER_UNIT:  # CDO has no smaller unit
        numbers, unit = numbers * _SECONDS_PER_UNIT[unit], "seconds"
    return numbers, encoded.attrs | {"units": f"{unit} since {reference}"}


def _list_period_names(variables: Mapping[Any, xr.Variable], name: Hashable) -> list[str]:
    """Return the names of the start and the end of a time coordinate's periods, if it has them."""
    for start in variables:
        if str(start).startswith(PERIOD_START) and variables[start].dims == (name,):
            end = start.replace(PERIOD_START, PERIOD_END)
            return [start, end] if end in variables else []
    return []


def _encode_coordinate(
    name: Hashable, variables: Mapping[Any, xr.Variable]
) -> dict[Hashable, xr.Variable]:
    """Return the coordinate as it is stored, and its bounds variable if it has one."""
    variable, bounds = clean_variable(name, variables[name]), get_bounds(variables, name)
    if period_names := _list_period_names(variables, name):
        bounds = np.stack([variables[edge].values for edge in period_names], axis=-1)
    if (dates := parse_absolute_days(variable.values, variables[name].attrs)) is not None:
        variable = variable.copy(data=dates)
        bounds = None if bounds is None else parse_absolute_days(bounds, variables[name].attrs)
    if has_dates(variable):
        if variable.dims == (name,):
            variable.attrs.setdefault("standard_name", "time")
        if variable.dtype.kind in "MO":
            columns = [variable.values[..., None], *([] if bounds is None else [bounds])]
            calendar = get_attribute(variables[name], "calendar")
            numbers, attrs = _encode_dates(np.concatenate(columns, axis=-1), calendar)
            variable = xr.Variable(variable.dims, numbers[..., 0], variable.attrs | attrs)
            bounds = None if bounds is None else numbers[..., 1:]
        if variable.attrs.get("calendar", "standard") in _LEAP_SECOND_CALENDARS:
            variable.attrs.setdefault("units_metadata", "leap_seconds: unknown")
    elif variable.dtype.kind == "O":
        variable = variable.copy(data=variable.values.astype(str))
    elif variable.attrs.get("standard_name") == "time" or variable.attrs.get("axis") == "T":
        variable.attrs.pop("axis", None)  # CF's times have a reference date
        variable.attrs.setdefault("long_name", variable.attrs.pop("standard_name", str(name)))
    if bounds is None:
        return {name: variable}
    if variable.dims == (name,) and bounds.shape[1] == 2:  # ordered as the coordinate is
        bounds = np.sort(bounds)[:, :: -1 if variable.values[0] > variable.values[-1] else 1]
    variable.attrs["bounds"] = f"{name}_bnds"
    vertex_dim = "bnds" if bounds.shape[-1] == 2 else f"nv{bounds.shape[-1]}"
    return {name: variable, f"{name}_bnds": xr.Variable((*variable.dims, vertex_dim), bounds)}


def _build_references(coords: Mapping[Any, xr.Variable]) -> dict[str, str]:
    """Return the attributes by which a data variable names its auxiliary variables."""
    attrs, auxiliary_names = {}, []
    has_location = find_location(coords).latitude is not None
    for name, variable in coords.items():
        if "grid_mapping_name" in variable.attrs:
            if has_location:
                attrs["grid_mapping"] = str(name)
        elif variable.attrs.get("standard_name") == "cell_area":
            attrs["cell_measures"] = f"area: {name}"
        elif variable.ndim and variable.dims != (name,):
            auxiliary_names.append(str(name))
    return attrs | ({"coordinates": " ".join(auxiliary_names)} if auxiliary_names else {})


def _set_record_dimensions(dataset: xr.Dataset, dims: set[Hashable]) -> None:
    """CF recommends other dimensions before time, except where time is unlimited."""
    dataset.encoding["unlimited_dims"] = dims
    for variable in dataset.variables.values():
        if variable.ndim and variable.dims[0] in dims:  # by default each step is a chunk
            step_count = np.clip(_CHUNK_SIZE * len(variable) // variable.size, 1, len(variable))
            variable.encoding["chunksizes"] = (int(step_count), *variable.shape[1:])


def _is_valid_axis(dim: Hashable, stored: Mapping[Hashable, xr.Variable]) -> bool:
    labels = stored.get(dim)
    if labels is None or labels.dims != (dim,):
        return dim not in _AXIS_NAMES
    is_increasing, is_decreasing = labels[1:] > labels[:-1], labels[1:] < labels[:-1]
    is_monotonic = bool(is_increasing.all() or is_decreasing.all())
    return is_monotonic and (dim not in _AXIS_NAMES or "standard_name" in labels.attrs)


def _rename_invalid_axes(stored: dict[Hashable, xr.Variable], dims: Any) -> dict[Any, str]:
    """Make auxiliary coordinates of labels that cannot be axes. Return the new dimension names."""
    new_dims = {dim: f"{dim}_index" for dim in dims if not _is_valid_axis(dim, stored)}
    for name, variable in stored.items():
        stored[name] = _rename_dims(variable, new_dims)
        if name in new_dims:
            stored[name].attrs.pop("axis", None)
    return new_dims


def _rename_dims(variable: xr.Variable, new_dims: Mapping[Any, str]) -> xr.Variable:
    dims = [new_dims.get(dim, dim) for dim in variable.dims]
    return xr.Variable(dims, variable.data, variable.attrs)


def encode_dataset(
    coords: Mapping[Any, xr.Variable], fields: Mapping[str, xr.DataArray], attrs: dict[str, Any]
) -> xr.Dataset:
    """Return the Dataset to store, from `fields` and the union of their coordinates."""
    edge_names = {
        edge
        for name in coords
        for edge in (*list_vertex_names(coords, name), *_list_period_names(coords, name))
    }
    stored: dict[Hashable, xr.Variable] = {}
    for name in coords:
        if name not in edge_names:
            stored |= _encode_coordinate(name, coords)
    record_dims = {dim for field in fields.values() for dim in time_dims(field)[:1]}
    new_dims = _rename_invalid_axes(stored, {dim for item in fields.values() for dim in item.dims})
    for variable in stored.values():
        if variable.attrs.get("standard_name") == "cell_area" and not re.fullmatch(
            _LENGTH_SQUARED, str(variable.attrs.get("units"))
        ):
            variable.attrs.setdefault("long_name", variable.attrs.pop("standard_name"))
        variable.encoding = {"_FillValue": None}
    # CDO skips a variable with both modes and a scalar level, so another variable lists those.
    scalar_names = [
        str(name)
        for name, variable in stored.items()
        if not variable.ndim and "grid_mapping_name" not in variable.attrs
    ]
    if scalar_names:
        references = {"long_name": "scalar coordinates", "coordinates": " ".join(scalar_names)}
        stored["scalar_coordinates"] = xr.Variable((), np.int32(0), references)
    for name, field in fields.items():
        references = _build_references({key: stored[key] for key in field.coords if key in stored})
        stored[name] = _rename_dims(clean_variable(name, field.variable), new_dims)
        stored[name].attrs |= references
    dataset = xr.Dataset(stored, attrs=attrs)
    _set_record_dimensions(dataset, {new_dims.get(dim, dim) for dim in record_dims})
    return dataset
