"""Attaches a field's location, cell areas, cell bounds and grid mapping as coordinates."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf import coordinates
from fastpca.containers.cf.assembly import add_coordinates
from fastpca.containers.cf.bounds import list_vertex_names, split_bounds
from fastpca.containers.cf.meshes import attach_mesh
from fastpca.containers.cf.projections import compute_true_coordinates
from fastpca.containers.cf.references import (
    find_referenced_variable,
    get_attribute,
    list_sibling_variables,
)
from fastpca.inputs.fields import time_dims

_AREA_NAMES = ("areacell", "areacella", "areacello", "cell_area", "grid_area")


def _is_cell_area(name: Hashable, variable: xr.Variable | xr.DataArray) -> bool:
    return (
        variable.attrs.get("standard_name") == "cell_area"
        or str(name).lower() in _AREA_NAMES
        or (name == "area" and variable.dims[-1:] == ("ncol",))  # CAM-SE and E3SM
    )


def is_grid_variable(name: Hashable, variable: xr.DataArray) -> bool:
    """Return whether a variable holds locations or cell areas."""
    return _is_cell_area(name, variable) or any(
        coordinates.is_coordinate(kind, name, variable.attrs) for kind in coordinates.KINDS
    )


def _remove_time(variable: xr.Variable, field: xr.DataArray) -> xr.Variable | None:
    """Return the first step of a variable that is stored at every time, or None if it moves."""
    dims = [dim for dim in time_dims(field) if dim in variable.dims]
    if not dims:
        return variable
    if len(dims) == variable.ndim:
        return None
    # Reading every step would cost as much as reading the field.
    first, middle, last = (
        variable.isel({dim: int(fraction * (variable.sizes[dim] - 1)) for dim in dims})
        for fraction in (0, 0.5, 1)
    )
    return first if variable.size and first.equals(middle) and first.equals(last) else None


def _read_static_variable(field: xr.DataArray, name: Hashable) -> xr.Variable | None:
    variable = find_referenced_variable(field, name)
    if variable is None or variable.dtype.kind not in "iuf" or not variable.ndim:
        return None
    return _remove_time(variable, field) if set(variable.dims) <= set(field.dims) else None


def _drop_alternatives(field: xr.DataArray, names: list[Hashable]) -> xr.DataArray:
    names = [name for name in names if name in field.coords and name not in field.xindexes]
    return field.drop_vars(names) if names else field


def _attach_location(field: xr.DataArray, variables: Mapping[Any, Any]) -> xr.DataArray:
    declared_names: list[Any] = str(get_attribute(field, "coordinates") or "").split()
    for kind in coordinates.KINDS:
        names = coordinates.list_candidates(kind, variables)
        preferred: list[Hashable] = [name for name in names if name in declared_names] or [
            name for name in names if name in field.coords
        ]
        # Staggered fields have other coordinates with the same dimensions, which xarray attaches.
        preferred_dims = [variables[name].dims for name in preferred]
        others = [n for n in names if n not in preferred and variables[n].dims in preferred_dims]
        field = _drop_alternatives(field, others)
        for name in names:
            if name not in others and name not in field._indexes:
                variable = _read_static_variable(field, name)
                field = field if variable is None else add_coordinates(field, {name: variable})
    return field


def _attach_cell_area(field: xr.DataArray, variables: Mapping[Any, Any]) -> xr.DataArray:
    declared = re.findall(r"\barea:\s*(\S+)", str(get_attribute(field, "cell_measures")))
    names = [name for name, variable in variables.items() if _is_cell_area(name, variable)]
    for name in declared or sorted(names, key=lambda name: name not in field.coords):
        if (area := _read_static_variable(field, name)) is not None:
            area = area.copy(deep=False)
            area.attrs["standard_name"] = "cell_area"
            others = [other for other in names if other != name]
            return add_coordinates(_drop_alternatives(field, others), {name: area})
    return field


def _attach_grid_mapping(field: xr.DataArray) -> xr.DataArray:
    # The extended form is "name: x y other_name: lat lon".
    for name in str(get_attribute(field, "grid_mapping") or "").replace(":", " ").split()[:1]:
        mapping = None if name in field.coords else find_referenced_variable(field, name)
        if mapping is not None:
            field = add_coordinates(field, {name: xr.Variable((), np.int32(0), mapping.attrs)})
    variables = field.coords.variables
    mappings = [item.attrs for item in variables.values() if "grid_mapping_name" in item.attrs]
    if not mappings:
        return field
    best = coordinates.find_coordinate_name("latitude", variables)
    if best is not None and not coordinates.is_rotated(best, variables[best].attrs):
        return field
    computed = compute_true_coordinates(variables, mappings[0])
    prefix = "true_" if computed.keys() & {*variables, *field.dims} else ""
    return add_coordinates(field, {prefix + name: item for name, item in computed.items()})


def _iterate_vertices(field: xr.DataArray) -> Iterator[tuple[str, xr.Variable]]:
    variables, skipped_dims = field.coords.variables, set(time_dims(field))
    for name, variable in variables.items():
        bounds_name = get_attribute(variable, "bounds")
        if not (isinstance(bounds_name, str) and variable.ndim and variable.dtype.kind in "iuf"):
            continue
        if set(variable.dims) & skipped_dims or list_vertex_names(variables, name):
            continue
        bounds = find_referenced_variable(field, bounds_name)
        if bounds is not None and bounds.dtype.kind in "iuf":
            bounds = _remove_time(bounds, field)  # open_mfdataset repeats bounds at every time
            if bounds is not None:
                yield from split_bounds(bounds, name, variable).items()


def attach_grid(field: xr.DataArray) -> xr.DataArray:
    """Return `field` with the description of its grid as coordinates."""
    dims = {*field.dims, *field.coords.variables}
    variables = {
        name: variable
        for name, variable in list_sibling_variables(field).items()
        if set(variable.dims) <= dims
    }
    variables.update(field.coords.variables)
    field = _attach_location(field, variables)
    field = _attach_cell_area(field, variables)
    field = _attach_grid_mapping(field)
    return attach_mesh(add_coordinates(field, dict(_iterate_vertices(field))), variables)
