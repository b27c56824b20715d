"""Regions and periods: ranges of coordinates, in any order and any turn of 360 degrees."""

from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf import coordinates
from fastpca.containers.cf.time_coordinates import get_coordinate_stamps
from fastpca.inputs import times
from fastpca.inputs.axes import Stamps
from fastpca_kernels.matrices import compact

_ALIASES = {"lat": "latitude", "lon": "longitude", "latitude": "latitude", "longitude": "longitude"}


def _is_in_range(values: np.ndarray, low: Any, high: Any, is_longitude: bool) -> np.ndarray:
    if low is None or high is None:
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        is_longitude = False
    low, high = float(low), float(high)
    tolerance = 2e-7 * max(abs(end) for end in (0, low, high) if np.isfinite(end))
    if is_longitude:  # eastwards from the first
        return (values - low + tolerance) % 360 <= (
            360 if high - low >= 360 else (high - low) % 360
        ) + 2 * tolerance
    return (values >= min(low, high) - tolerance) & (values <= max(low, high) + tolerance)


def _find_coordinate(field: Any, key: Any, name: str) -> tuple[xr.Variable, bool]:
    """Also whether it is a longitude."""
    kind = _ALIASES.get(key)
    location = coordinates.find_location(field.coords)
    if kind and (degrees := getattr(location, kind)) is not None:
        label = getattr(location, f"{kind}_name")
        if coordinates.is_rotated(label, degrees.attrs):
            raise ValueError(
                f"{name} needs the true {kind}, but {label!r} is relative to a rotated pole, and "
                f"no grid_mapping locates that pole. Add the true {kind} as a coordinate, or "
                f"select by the rotated one under a name such as r{kind[:3]}."
            )
        return degrees, kind == "longitude"
    if key not in field.coords:
        raise ValueError(
            f"{name} names {key!r}, but the coordinates are: {', '.join(map(str, field.coords))}."
        )
    values = field.coords[key].variable.to_base_variable()
    return values, coordinates.is_coordinate("longitude", key, values.attrs)


def _match_labels(
    values: xr.Variable, selection: Any, is_longitude: bool, bounds: Any
) -> np.ndarray:
    if isinstance(selection, list):
        return np.any(
            [_match_labels(values, item, is_longitude, bounds) for item in selection], axis=0
        )
    if isinstance(selection, slice):
        selection = selection.start, selection.stop
    (low, high), labels = (
        selection if isinstance(selection, tuple) else (selection, selection),
        values.values.ravel(),
    )
    if labels.dtype.kind in "US" or isinstance(labels[0], str):
        return (labels.astype(str) >= str(low or "")) & (
            high is None or labels.astype(str) <= str(high)
        )
    is_numeric = labels.dtype.kind in "iuf"
    if not is_numeric or isinstance(low, str) or isinstance(high, str):
        decoded = times.decode(Stamps(np.zeros(len(labels)), labels, values.attrs, bounds=bounds))
        if decoded.kind == times.DATES:
            return times.within(
                decoded, *(None if end is None else str(end) for end in (low, high))
            )
    return _is_in_range(labels.astype(float), low, high, is_longitude)


def inside(field: Any, ranges: dict[Any, Any], name: str) -> xr.Variable:
    """Which points lie within every range: a pair or slice with both ends, a label, or a list."""
    is_inside = xr.Variable((), True)
    for key, selection in ranges.items():
        values, is_longitude = _find_coordinate(field, key, name)
        bounds = get_coordinate_stamps(field.coords, key).bounds if key in field.coords else None
        try:
            flags = _match_labels(values, selection, is_longitude, bounds)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name} cannot take {selection!r} for {key!r}: {error}.") from None
        if not flags.any():
            labels = values.values[values.notnull().values]
            raise ValueError(
                f"{name} selects nothing with {selection!r} for {key!r}, which runs from "
                f"{min(labels, default=np.nan)} to {max(labels, default=np.nan)}."
            )
        is_inside = is_inside & xr.Variable(values.dims, flags.reshape(values.shape))
    return is_inside


def box(field: xr.DataArray, ranges: dict[Any, Any], name: str) -> tuple[dict[Any, Any], Any]:
    """By dimension, the positions that the ranges touch; and which of those points, unless all."""
    is_inside = inside(field, ranges, name)
    if not is_inside.any():
        raise ValueError(f"{name} is empty: no point lies within all of {ranges}.")
    indexers = {
        dim: compact(
            np.flatnonzero(is_inside.any([other for other in is_inside.dims if other != dim]))
        )
        for dim in is_inside.dims
    }
    is_inside = is_inside.isel(indexers)
    return indexers, None if is_inside.all() else is_inside
