"""The attributes of exported variables. Those that came from the input may violate CF."""

import re
from collections.abc import Hashable
from typing import Any

import xarray as xr

from fastpca.containers.cf.units import find_conversion, find_valid_spelling

# These describe the input's values, or name variables of the input's file.
_STALE_ATTRIBUTES = {
    *("actual_range", "valid_range", "valid_min", "valid_max", "missing_value"),
    *("ancillary_variables", "bounds", "cell_measures", "climatology", "coordinates"),
    *("formula_terms", "computed_standard_name", "grid_mapping", "cell_methods"),
}
# The standard names of usual coordinates, and their canonical units. Others cannot be verified.
_STANDARD_UNITS = {
    "time|forecast_reference_time|(grid_)?(lat|long)itude|projection_._(angular_)?coordinate": None,
    "realization|model_level_number|region|platform_(id|name)|cell_area": None,
    "height|altitude|depth|geopotential_height|radiation_wavelength": "m",
    "air_pressure|sea_water_pressure": "Pa",
    "air_potential_temperature": "K",
    "forecast_period": "s",
}
_AXES = {"projection_x_coordinate": "X", "projection_y_coordinate": "Y"}
_DIRECTIONS = {"height": "up", "altitude": "up", "depth": "down"}


def _has_units_like(attrs: dict[str, Any], units: str) -> bool:
    return "units" in attrs and find_conversion(attrs["units"], units) is not None


def _correct_units(attrs: dict[str, Any]) -> None:
    if "units" not in attrs:
        return
    units = str(attrs.pop("units"))
    if (valid_units := find_valid_spelling(units)) is not None:
        attrs["units"] = valid_units
    if units and valid_units != units:
        attrs["original_units"] = units


def _correct_standard_name(attrs: dict[str, Any]) -> None:
    if "standard_name" in attrs and not any(
        re.fullmatch(pattern, str(attrs["standard_name"]))
        and (units is None or _has_units_like(attrs, units))
        for pattern, units in _STANDARD_UNITS.items()
    ):
        attrs["original_standard_name"] = attrs.pop("standard_name")
        attrs.setdefault("long_name", attrs["original_standard_name"])


def _correct_axis(name: Hashable, attrs: dict[str, Any], *, is_dimension: bool) -> None:
    direction = str(attrs.pop("positive", "")).lower()
    if direction not in ("up", "down"):
        direction = _DIRECTIONS.get(attrs.get("standard_name", name), "")
    if direction and "units" in attrs:
        attrs["positive"] = direction
    axis = str(attrs.pop("axis", _AXES.get(attrs.get("standard_name", "")))).upper()
    is_vertical = axis == "Z" and ("positive" in attrs or _has_units_like(attrs, "Pa"))
    if is_dimension and (axis in ("X", "Y", "T") or is_vertical):
        attrs["axis"] = axis


def clean_variable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Return `variable` with valid attributes. Replaced ones get the prefix "original_"."""
    attrs = {
        re.sub(r"\W", "_", str(key), flags=re.ASCII): value
        for key, value in variable.attrs.items()
        if key not in _STALE_ATTRIBUTES and re.match("[A-Za-z]", str(key))
    }
    _correct_units(attrs)
    _correct_standard_name(attrs)
    if name in _DIRECTIONS and _has_units_like(attrs, "m"):
        attrs.setdefault("standard_name", name)
    _correct_axis(name, attrs, is_dimension=variable.dims == (name,))
    if "standard_name" not in attrs:
        attrs.setdefault("long_name", "number of the mode" if name == "mode" else str(name))
    return xr.Variable(variable.dims, variable.data, attrs)
