"""True latitude and longitude from a grid mapping (CF 5.6 and Appendix F)."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf.coordinates import is_coordinate, is_rotated

_METERS_PER_UNIT = {
    "m": 1,
    "meter": 1,
    "metre": 1,
    "km": 1000,
    "kilometer": 1000,
    "kilometre": 1000,
}


def _find_axis(variables: Mapping[Any, Any], letter: str, kind: str) -> Any:
    standard_names = (f"projection_{letter}_coordinate", f"projection_{letter}_angular_coordinate")
    for name, variable in variables.items():
        if variable.ndim == 1 and (
            variable.attrs.get("standard_name") in standard_names
            or (is_coordinate(kind, name, variable.attrs) and is_rotated(name, variable.attrs))
        ):
            return variable.to_base_variable()
    return None


def _get_scale(axis: xr.Variable, mapping: Mapping[str, Any]) -> float | None:
    """Return the factor from the units of `axis` to those of the projection."""
    units = str(axis.attrs.get("units", "")).lower().removesuffix("s")
    if mapping.get("grid_mapping_name") == "rotated_latitude_longitude":
        return 180 / np.pi if units.startswith("rad") else 1
    if units.startswith("rad"):  # the scan angle of a geostationary satellite
        return mapping.get("perspective_point_height")
    return _METERS_PER_UNIT.get(units)


def compute_true_coordinates(
    variables: Mapping[Any, Any], mapping: Mapping[str, Any]
) -> dict[str, xr.Variable]:
    """Return `lat` and `lon`, or nothing if the axes and `mapping` do not determine them."""
    x_axis = _find_axis(variables, "x", "longitude")
    y_axis = _find_axis(variables, "y", "latitude")
    if x_axis is None or y_axis is None:
        return {}
    x_scale, y_scale = _get_scale(x_axis, mapping), _get_scale(y_axis, mapping)
    if x_scale is None or y_scale is None:
        return {}
    import pyproj

    try:
        with warnings.catch_warnings(action="ignore"):
            crs = pyproj.CRS.from_cf(dict(mapping))
        geographic_crs = crs.source_crs if crs.is_derived else crs.geodetic_crs
        transformer = pyproj.Transformer.from_crs(crs, geographic_crs, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError):
        return {}
    if crs.is_projected:  # `crs_wkt` may declare feet
        meters = crs.axis_info[0].unit_conversion_factor
        x_scale, y_scale = x_scale / meters, y_scale / meters
    sizes = {**y_axis.sizes, **x_axis.sizes}
    longitude, latitude = transformer.transform(
        x_axis.set_dims(sizes).values.astype(float) * x_scale,
        y_axis.set_dims(sizes).values.astype(float) * y_scale,
    )
    return {
        name: xr.Variable(
            tuple(sizes),
            np.where(np.isfinite(degrees), degrees, np.nan),
            {"standard_name": kind, "units": units},
        )
        for name, degrees, kind, units in [
            ("lat", latitude, "latitude", "degrees_north"),
            ("lon", longitude, "longitude", "degrees_east"),
        ]
    }
