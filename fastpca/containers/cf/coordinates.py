"""Identification of latitude and longitude among a field's coordinates (CF 4.1, 4.2 and 5)."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

KINDS = ("latitude", "longitude")

_UNITS = {"latitude": r"degrees?_?n(orth)?", "longitude": r"degrees?_?e(ast)?"}
_STEMS = {"latitude": "lat(itude)?s?|gphi", "longitude": "lon(g|gitude)?s?|glam"}
_PREFIXES = "nav_|geo|grid_|grid_center_|[xtuvc]"
_SUFFIXES = r"_?(\dd?|cell|vertex|edge|rho|psi|[tuvmc])"
# Names of cell centers, which win over those of staggered points with the same dimensions.
_CENTER_NAME = r"(nav_|geo|[xt])?(lat|lon|long)(itude)?(_t)?|gphit|glamt"
# MPAS and ICON write these in radians, and not always with units.
_RADIAN_NAME = r"(lat|lon)(cell|vertex|edge)|[cv](lat|lon)"
# Larger values are undeclared fill values. Longitudes may go around many times.
_MAX_ABS_LATITUDE = 900
_MAX_ABS_LONGITUDE = 1e9


class _Rank(NamedTuple):
    """The candidate with the lowest rank is used."""

    is_rotated: bool
    is_unpaired: bool  # no multidimensional coordinate of the other kind has its dimensions
    is_undeclared: bool  # recognized by its name only
    ndim: int
    is_staggered: bool


def _get_text(attrs: Mapping[Any, Any], name: str) -> str:
    return str(attrs.get(name, "")).strip().lower()


def _is_declared(kind: str, attrs: Mapping[Any, Any]) -> bool:
    return _get_text(attrs, "standard_name") in (kind, f"grid_{kind}") or bool(
        re.fullmatch(_UNITS[kind], _get_text(attrs, "units").replace(" ", "_"))
    )


def is_rotated(name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    """Return whether a latitude or longitude is measured from a rotated pole."""
    standard_name = _get_text(attrs, "standard_name")
    if standard_name in (*KINDS, "grid_latitude", "grid_longitude"):
        return standard_name not in KINDS
    is_rotated_name = str(name).lower() in ("rlat", "rlon", "grid_latitude", "grid_longitude")
    return is_rotated_name or "rotated" in _get_text(attrs, "long_name").split()


def is_coordinate(kind: str, name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    """Return whether a variable is a "latitude" or a "longitude", true or rotated."""
    standard_name, units = str(attrs.get("standard_name", "")), str(attrs.get("units", ""))
    return _matches_kind(kind, name, standard_name, units)


@lru_cache(1024)  # a fit asks about each coordinate many times
def _matches_kind(kind: str, name: Hashable, standard_name: str, units: str) -> bool:
    if _is_declared(kind, {"standard_name": standard_name, "units": units}):
        return True
    name, units = str(name).lower(), units.strip().lower()
    if not re.fullmatch(f"r{kind[:3]}|({_PREFIXES})?({_STEMS[kind]})({_SUFFIXES})?", name):
        return False
    if standard_name.strip().lower().startswith("projection_") or units in ("m", "km"):
        return False
    return units.startswith(("deg", "rad")) or not units or bool(re.fullmatch(_CENTER_NAME, name))


def list_candidates(kind: str, variables: Mapping[Any, Any]) -> list[Hashable]:
    """Return the names of the numeric, non-scalar variables that `is_coordinate` accepts."""
    return [
        name
        for name, variable in variables.items()
        if is_coordinate(kind, name, variable.attrs)
        and variable.dims
        and variable.dtype.kind in "iuf"
    ]


def get_variables(coords: Any) -> Mapping[Any, Any]:
    """Return the Variables of xarray coordinates, which are much faster to iterate over."""
    return getattr(coords, "variables", coords)


def find_coordinate_name(kind: str, coords: Any) -> Hashable | None:
    """Return the name of the best latitude or longitude: a true one if there is any."""
    variables = get_variables(coords)
    names = list_candidates(kind, variables)
    if len(names) < 2:
        return next(iter(names), None)
    other_kind = KINDS[kind == "latitude"]
    paired_dims = [set(variables[name].dims) for name in list_candidates(other_kind, variables)]

    def get_rank(name: Hashable) -> _Rank:
        variable = variables[name]
        return _Rank(
            is_rotated(name, variable.attrs),
            variable.ndim == 1 or set(variable.dims) not in paired_dims,
            not _is_declared(kind, variable.attrs),
            variable.ndim,
            not re.fullmatch(_CENTER_NAME, str(name).lower()),
        )

    return min(names, key=get_rank)


def is_in_radians(name: Hashable, variable: Any) -> bool:
    units = _get_text(variable.attrs, "units")
    if units or not re.fullmatch(_RADIAN_NAME, str(name).lower()):
        return units.startswith("rad")
    return not (abs(variable.values) > 2 * np.pi + 1e-6).any()


def convert_to_degrees(values: np.ndarray, name: Hashable, variable: Any) -> np.ndarray:
    """Convert `values`, which have the units of `variable`, to float64 degrees or NaN."""
    values = np.array(values, float)
    is_latitude = is_coordinate("latitude", name, variable.attrs)
    limit = _MAX_ABS_LATITUDE if is_latitude else _MAX_ABS_LONGITUDE
    values[abs(values) > limit] = np.nan
    return np.degrees(values) if is_in_radians(name, variable) else values


def _find_placeholders(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return where a curvilinear grid repeats a pair such as (0, 0) for cells over land."""
    is_placeholder = latitude == longitude
    if is_placeholder.sum() < 2:
        return np.zeros_like(is_placeholder)
    values, counts = np.unique(latitude[is_placeholder], return_counts=True)
    # Halos and element edges repeat true locations too, but only up to four times.
    is_repeated = (counts > 4) | ((counts > 1) & np.isin(values, (0, -1)))
    is_placeholder &= np.isin(latitude, values[is_repeated])
    points = np.where(is_placeholder, np.nan, latitude + 1j * ((longitude + 180) % 360 - 180))
    for axis in range(points.ndim):  # the true cell at (0, 0) lies between its neighbors
        before, after = np.roll(points, 1, axis), np.roll(points, -1, axis)
        offset = abs((before + after) / 2 - latitude * (1 + 1j))
        is_placeholder &= ~(offset < abs(after - before) / 8)
    return is_placeholder


def _read_degrees(name: Hashable | None, variables: Mapping[Any, Any]) -> Any:
    if name is None:
        return None
    import xarray as xr  # which a fit of an array does not need

    variable = variables[name]
    degrees = convert_to_degrees(variable.values, name, variable)
    return xr.Variable(variable.dims, degrees, variable.attrs, fastpath=True)


def _find_broadcast_axis(kind: str, degrees: Any, variables: Mapping[Any, Any]) -> Hashable | None:
    """Return the one-dimensional coordinate that the multidimensional `degrees` merely repeat."""
    for name in list_candidates(kind, variables):
        if variables[name].ndim == 1 and variables[name].dims[0] in degrees.dims:
            difference = (degrees - _read_degrees(name, variables) + 180) % 360 - 180
            if not (abs(difference) > 1e-4).any():
                return name
    return None


class Location(NamedTuple):
    """Variables of float64 degrees, NaN where unknown, and their names. Any may be None."""

    latitude: Any
    longitude: Any
    latitude_name: Hashable | None
    longitude_name: Hashable | None


def find_location(coords: Any) -> Location:
    """Return the latitude and longitude of a field, which are rotated only if it has no others."""
    variables = get_variables(coords)
    names = [find_coordinate_name(kind, variables) for kind in KINDS]
    latitude, longitude = (_read_degrees(name, variables) for name in names)
    is_pointwise = (
        latitude is not None and longitude is not None and set(latitude.dims) == set(longitude.dims)
    )
    if not is_pointwise:
        return Location(latitude, longitude, *names)
    longitude = longitude.transpose(*latitude.dims)
    is_unknown = np.isnan(latitude.values)
    if latitude.ndim > 1:
        axes = [
            _find_broadcast_axis("latitude", latitude, variables),
            _find_broadcast_axis("longitude", longitude, variables),
        ]
        if None not in axes:
            return Location(*(_read_degrees(name, variables) for name in axes), *axes)
        is_unknown |= _find_placeholders(latitude.values, longitude.values)
    latitude.values[is_unknown] = longitude.values[is_unknown] = np.nan
    return Location(latitude, longitude, *names)


def unwrap_longitudes(longitudes: np.ndarray) -> np.ndarray:
    """Shift degrees by multiples of 360, if necessary, so that the widest gap is outside them."""
    ordered = np.unique(longitudes[np.isfinite(longitudes)] % 360)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    is_global = gaps.max() < 1.5 * np.median(gaps)
    if is_global or np.nanmax(longitudes) - np.nanmin(longitudes) <= 360.001 - gaps.max():
        return longitudes
    start = ordered[(gaps.argmax() + 1) % len(ordered)] - gaps.max() / 2
    if start + gaps.max() / 2 >= 180:
        start -= 360
    return longitudes - 360 * ((longitudes - start) // 360)
