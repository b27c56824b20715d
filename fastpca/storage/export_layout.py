"""The arrangement of exported fields that CF requires and that CDO can read.

CDO reads one time dimension first, then at most one level dimension, then the horizontal
dimensions. It takes any other dimension for a horizontal one, and then refuses to remap the file.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import xarray as xr

from fastpca.containers.cf.bounds import list_vertex_names
from fastpca.containers.cf.coordinates import (
    KINDS,
    convert_to_degrees,
    find_location,
    is_rotated,
    list_candidates,
    unwrap_longitudes,
)
from fastpca.containers.cf.time_coordinates import has_dates
from fastpca.inputs.fields import MODE, time_dims

_UNITS = {"latitude": "degrees_north", "longitude": "degrees_east"}
_SEAM_STEP_RATIO = 3  # a step this many times the median separates two parts of a region


def _get_horizontal_dims(field: xr.DataArray) -> list[Hashable]:
    """Return the dimensions of the latitude and the longitude, or none unless it has both."""
    latitude, longitude = find_location(field.coords)[:2]
    if latitude is None or longitude is None:
        return []
    dims = [dim for item in (latitude, longitude) for dim in field.dims if dim in item.dims]
    return [dim for dim in dict.fromkeys(dims) if dim not in time_dims(field)]


def _standardize_location(field: xr.DataArray) -> xr.DataArray:
    """Give the location CF units and names, and make the longitudes of a region contiguous."""
    location = find_location(field.coords)
    variables, updates = field.coords.variables, {}
    for kind, name in zip(KINDS, location[2:], strict=True):
        if name is None:
            continue
        variable = variables[name].to_base_variable()
        degrees = convert_to_degrees(variable.values, name, variable)
        if kind == "longitude" and variable.dims == (name,):
            degrees = unwrap_longitudes(degrees)
            if (np.diff(degrees) < 0).any() and (np.diff(np.unwrap(degrees, period=360)) > 0).all():
                degrees = np.unwrap(degrees, period=360)
        attrs = {"standard_name": kind, "units": _UNITS[kind]}
        if is_rotated(name, variable.attrs):
            attrs = {"standard_name": f"grid_{kind}", "units": "degrees"}
        values = variable.values if np.array_equal(degrees, variable.values) else degrees
        updates[name] = xr.Variable(variable.dims, values, variable.attrs | attrs)
        for vertex_name in list_vertex_names(variables, name):
            vertex = variables[vertex_name].transpose(*variable.dims)
            edges = convert_to_degrees(vertex.values, name, variable)
            if kind == "longitude":
                edges = edges - 360 * np.nan_to_num(np.rint((edges - degrees) / 360))
            updates[vertex_name] = vertex.copy(data=edges)
    return field.assign_coords(updates)


def _join_curvilinear_seam(field: xr.DataArray) -> xr.DataArray:
    """Roll a region that was selected from both ends of a periodic dimension."""
    longitude = find_location(field.coords).longitude
    if longitude is None or longitude.ndim != 2:
        return field
    for dim, size in longitude.sizes.items():
        if size < 3 or (dim in field.indexes and field[dim].dtype.kind not in "iu"):
            continue
        differences = (longitude.roll({dim: 1}) - longitude + 180) % 360 - 180
        steps = abs(differences).fillna(0).median(set(longitude.dims) - {dim}).values
        if steps[0] <= _SEAM_STEP_RATIO * np.median(steps) < steps.max():
            field = field.drop_vars([dim], errors="ignore")
            field = field.roll({dim: -int(steps.argmax())}, roll_coords=True)
    return field


def _sort_coordinates(field: xr.DataArray) -> xr.DataArray:
    """CF requires monotonic coordinate variables."""
    dims = [
        dim
        for dim, index in field.indexes.items()
        if field[dim].dtype.kind in "iufM" or isinstance(index, xr.CFTimeIndex)
        if index.is_unique and not (index.is_monotonic_increasing or index.is_monotonic_decreasing)
    ]
    return field.sortby(dims) if dims else field


def _move_text_labels(field: xr.DataArray) -> xr.DataArray:
    """CF requires numeric coordinate variables, so text becomes an auxiliary coordinate."""
    for dim in field.indexes:
        labels = field.coords.variables[dim].to_base_variable()
        if labels.dtype.kind in "OSUT" and not has_dates(labels):
            text = labels.copy(data=labels.values.astype(str))
            field = field.drop_vars([dim]).assign_coords({f"{dim}_label": text})
    return field


def _get_level_dims(field: xr.DataArray, time_dim: Hashable) -> list[Hashable]:
    """Return the dimensions other than time and location. The first becomes CDO's level."""
    other_dims = (time_dim, *_get_horizontal_dims(field))
    return sorted((dim for dim in field.dims if dim not in other_dims), key=lambda dim: dim != MODE)


def arrange_field(field: xr.DataArray) -> xr.DataArray:
    """Return `field` with CF coordinates, and its dimensions in CDO's order."""
    field = field.reset_index([dim for dim in field.dims if field.get_index(dim).nlevels > 1])
    field = _join_curvilinear_seam(_standardize_location(_move_text_labels(field)))
    field = _sort_coordinates(field)
    horizontal_dims, time_dim = _get_horizontal_dims(field), next(iter(time_dims(field)), None)
    if len(horizontal_dims) > 2:  # such as the faces of a cubed sphere
        name = "_".join(map(str, horizontal_dims))
        field = field.stack({name: horizontal_dims}, create_index=False)
        horizontal_dims = [name]
    level_dims = _get_level_dims(field, time_dim)
    if horizontal_dims and len(level_dims) > 1:
        field = field.squeeze([dim for dim in level_dims[1:] if field.sizes[dim] == 1])
    return field.transpose(*time_dims(field)[:1], ..., *horizontal_dims)


def _iterate_slices(
    name: str, field: xr.DataArray, dims: list[Hashable]
) -> Iterator[tuple[str, xr.DataArray]]:
    for indices in np.ndindex(*(field.sizes[dim] for dim in dims)):
        indexers = dict(zip(dims, indices, strict=True))
        suffix = "".join(f"_{dim}{index + 1}" for dim, index in indexers.items())
        labels = "".join(f", {dim} {field[dim].values[index]}" for dim, index in indexers.items())
        selected = field.isel(indexers, drop=True)
        yield name + suffix, selected.assign_attrs(long_name=field.attrs["long_name"] + labels)


def declare_mode_as_level(dataset: xr.Dataset) -> None:
    """CDO infers by itself that the modes are levels only on a rectilinear grid."""
    names = list_candidates("latitude", dataset.variables)
    if names and MODE in dataset.coords and not any(name in dataset.dims for name in names):
        dataset.variables[MODE].attrs |= {"units": "1", "positive": "up"}


def _pair_with_time(field: xr.DataArray, time: xr.DataArray) -> xr.DataArray:
    """Return a field along a second time axis, such as lagged scores, on the first one."""
    dim = time_dims(field)[0]
    names = [name for name, item in field.coords.variables.items() if dim in item.dims]
    field = field.drop_vars(names).rename({dim: time.name}).assign_coords(time.coords)
    return field.assign_attrs(long_name=f"{field.attrs['long_name']}, at the paired {time.name}")


def _declare_as_level(field: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Return the field along a copy of `dim` that CDO takes for a vertical axis."""
    labels = field[dim].values
    if labels.dtype.kind not in "iuf" or dim not in field.coords:
        labels = np.arange(1, len(labels) + 1)
    names = [name for name, item in field.coords.variables.items() if dim in item.dims]
    level = f"{dim}_level"
    attrs = {"long_name": f"{dim} as a level", "units": "1", "positive": "up"}
    field = field.drop_vars(names).rename({dim: level})
    return field.assign_coords({level: (level, labels, attrs)})


def add_cdo_slices(fields: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """Hide from CDO the fields that it cannot read or remap, and add copies of them that it can."""
    time = next((field[dim] for field in fields.values() for dim in time_dims(field)), None)
    time_dim = None if time is None else time.name
    map_names = {name for name, field in fields.items() if _get_horizontal_dims(field)}
    map_level_dims = {
        dim for name in map_names for dim in _get_level_dims(fields[name], time_dim)[:1]
    }
    result = {}
    for name, field in fields.items():
        copy_name, other_dims = name, [dim for dim in time_dims(field) if dim != time_dim]
        result[name] = field.assign_attrs(cdi="ignore")
        is_paired = other_dims and time_dim not in field.dims
        if is_paired and time is not None and field.sizes[other_dims[0]] == time.size:
            copy_name, field = f"{name}_paired", _pair_with_time(field, time)
        dims = _get_level_dims(field, time_dim)
        if name in map_names:
            sliced_dims = dims[1:]
        elif not map_names:  # CDO takes two dimensions as horizontal, and has nothing to remap
            sliced_dims = dims[:-3]
        else:
            # The longest dimension as the level gives the fewest slices.
            level = max(dims, key=lambda dim: field.sizes[dim], default=None)
            if time_dim in field.dims and (shared := [d for d in dims if d in map_level_dims]):
                level = shared[0]
            sliced_dims = [dim for dim in dims if dim != level]
            if level is not None and level not in map_level_dims:
                field = _declare_as_level(field, level)
                copy_name += "" if sliced_dims else "_levels"
        if len(_get_horizontal_dims(field)) == 1:
            field = field.assign_attrs(CDI_grid_type="unstructured")
        result.update(_iterate_slices(copy_name, field, sliced_dims))
    return result
