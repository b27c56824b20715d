"""xarray objects from Variables that are known to fit together.

`assign_coords`, `copy` and `drop_vars` align or copy every index, which takes as long as the
decomposition of a small field. These functions share the Variables instead: do not modify them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the check of a NumPy array for markers must not import xarray
    import xarray as xr


def _build_field(
    field: xr.DataArray, variable: xr.Variable, coords: Mapping[Any, xr.Variable]
) -> xr.DataArray:
    indexes = {name: index for name, index in field._indexes.items() if name in coords}
    return type(field)(variable, dict(coords), name=field.name, indexes=indexes, fastpath=True)


def add_coordinates(field: xr.DataArray, variables: Mapping[Any, xr.Variable]) -> xr.DataArray:
    """Return `field` with more coordinates. One that has an index may only get new metadata."""
    return _build_field(field, field.variable, {**field._coords, **variables})


def replace_metadata(
    field: xr.DataArray, *, attrs: Any = None, encoding: Any = None
) -> xr.DataArray:
    """Return `field` with other attributes or another encoding."""
    variable = field.variable.copy(deep=False)
    variable.attrs = field.attrs if attrs is None else attrs
    variable.encoding = field.encoding if encoding is None else encoding
    return _build_field(field, variable, field._coords)


def load_coordinates(field: xr.DataArray, names: Iterable[Hashable]) -> xr.Dataset:
    """Return some coordinates of `field` in memory, with their own copies of the attributes."""
    import xarray as xr

    variables = {name: field._coords[name].copy(deep=False) for name in names}
    indexes = {name: index for name, index in field._indexes.items() if name in variables}
    coords = xr.Dataset._construct_direct(variables, set(variables), indexes=indexes)
    return coords if all(item._in_memory for item in variables.values()) else coords.compute()
