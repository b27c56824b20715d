"""The areas of a field's cells: from cell measures, else from bounds, else from the centers."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from fastpca.containers.cf import coordinates
from fastpca.containers.cf.bounds import get_bounds, list_vertices
from fastpca.containers.cf.coordinates import Location
from fastpca.numerics import cell_areas
from fastpca.numerics.tessellation import voronoi_areas

_SPACING_TOLERANCE = 0.02  # relative; a Gaussian grid counts as regular
_BOUNDS_TOLERANCE = 0.05  # the bounds of a Gaussian grid vary more than its spacing
_MAX_LATTICE_SIZE_RATIO = 20  # points that fill less of their grid than 1 in 20 are scattered

# Relative areas as a Variable, or None if they are equal; and "coslat", "area" or "none".
Areas = tuple[Any, str]


def check_latitude(latitude: Any) -> None:
    if latitude is not None and (abs(latitude.values) > 90.001).any():
        raise ValueError(
            f"The latitude reaches {float(abs(latitude).max()):g}, so it is not in degrees and "
            "gives no area weights. Correct it, or pass weights=None or your own."
        )


def compute_cosine(latitude: Any) -> Any:
    degrees = latitude.values
    cosines = np.where(abs(degrees) >= 90, 0.0, np.cos(np.radians(degrees)))
    return latitude.copy(deep=False, data=cosines)


def _get_bounds_in_degrees(variables: Mapping[Any, Any], name: Hashable) -> np.ndarray | None:
    bounds = get_bounds(variables, name)
    return None if bounds is None else coordinates.convert_to_degrees(bounds, name, variables[name])


def _measure_axis(
    centers: np.ndarray, bounds: np.ndarray | None, *, is_longitude: bool
) -> tuple[np.ndarray, bool]:
    """Return the lower and upper edges of the cells along an axis, and whether it is regular."""
    if is_longitude and (abs(np.diff(centers)) >= 180).any():
        centers = np.unwrap(centers, period=360)
    if bounds is not None and bounds.shape[1] == 2:
        offsets = np.sort((bounds.T - centers + 180) % 360 - 180, axis=0)
        widths = offsets[1] - offsets[0]
        if ((widths > 0) & (offsets[0] < 1e-4) & (offsets[1] > -1e-4)).all():
            if not is_longitude:  # a polar row is clipped
                widths = widths[abs(bounds).max(axis=1) < 89.999]
            is_regular = (widths <= (1 + _BOUNDS_TOLERANCE) * widths.min(initial=np.inf)).all()
            return centers + offsets, bool(is_regular)
    half_widths = cell_areas.estimate_half_widths(centers)
    is_regular = half_widths.max() <= (1 + _SPACING_TOLERANCE) * half_widths.min()
    return centers + half_widths * [[-1], [1]], bool(is_regular)


def _measure_named_axis(
    degrees: Any, name: Hashable, variables: Mapping[Any, Any], *, is_longitude: bool
) -> tuple[np.ndarray, bool]:
    bounds = _get_bounds_in_degrees(variables, name)
    return _measure_axis(degrees.values, bounds, is_longitude=is_longitude)


def _is_rectilinear(location: Location) -> bool:
    latitude, longitude = location[:2]
    return latitude.ndim == 1 and (
        longitude is None or (longitude.ndim == 1 and longitude.dims != latitude.dims)
    )


def _compute_rectilinear_areas(location: Location, variables: Mapping[Any, Any]) -> Areas:
    latitude, longitude, latitude_name, longitude_name = location
    edges, is_regular = _measure_named_axis(latitude, latitude_name, variables, is_longitude=False)
    widths = 1.0
    if longitude is not None:
        (west, east), has_equal_widths = _measure_named_axis(
            longitude, longitude_name, variables, is_longitude=True
        )
        is_regular = is_regular and has_equal_widths
        widths = longitude.copy(deep=False, data=east - west)
    if is_regular:
        return compute_cosine(latitude), "coslat"
    south, north = np.radians(np.clip(edges, -90, 90))
    return latitude.copy(deep=False, data=np.sin(north) - np.sin(south)) * widths, "area"


def _compute_lattice_areas(latitude: Any, longitude: Any) -> Areas | None:
    """Return the areas of points that were selected from a rectilinear grid, else None."""
    latitudes, rows = np.unique(latitude.values.ravel(), return_inverse=True)
    longitudes, columns = np.unique(longitude.values.ravel(), return_inverse=True)
    if (
        np.isnan(latitudes[-1] + longitudes[-1])
        or len(latitudes) * len(longitudes) > _MAX_LATTICE_SIZE_RATIO * len(rows)
        or max(len(latitudes), len(longitudes)) > len(rows) / 2
    ):
        return None
    # The rings of a reduced grid may take every other meridian.
    stride = len(longitudes) + 1
    cells = np.unique(rows * stride + columns)
    adjacent_counts = np.bincount(
        cells[1:][np.diff(cells) == 1] // stride, minlength=len(latitudes)
    )
    has_reduced_ring = ((np.bincount(rows) >= 8) & (adjacent_counts == 0)).any()
    if has_reduced_ring or 2 * adjacent_counts.sum() < len(cells):
        return None
    variable_type = type(latitude)
    axes = Location(variable_type("y", latitudes), variable_type("x", longitudes), None, None)
    areas, kind = _compute_rectilinear_areas(axes, {})
    values = areas.values[rows] if areas.ndim == 1 else areas.values[rows, columns]
    return latitude.copy(data=values.reshape(latitude.shape)), kind


def _compute_polygon_areas(location: Location, variables: Mapping[Any, Any]) -> np.ndarray | None:
    latitudes, longitudes = (
        [
            coordinates.convert_to_degrees(vertex, name, variables[name])
            for vertex in list_vertices(variables, name)
        ]
        for name in location[2:]
    )
    latitude, longitude = location.latitude.values, location.longitude.values
    shapes = {vertex.shape for vertex in latitudes + longitudes}
    if shapes != {latitude.shape} or len(latitudes) != len(longitudes):
        return None
    areas = cell_areas.compute_polygon_areas(latitude, longitude, latitudes, longitudes)
    # Bounds that fit under half of the cells belong to another grid.
    return areas if 2 * (areas > 0).sum() > np.isfinite(latitude).sum() else None


def _compute_scattered_areas(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray | None:
    is_known = np.isfinite(latitude + longitude)
    _, indices, inverse = np.unique(
        _encode_locations(latitude[is_known], longitude[is_known]), True, True
    )
    points = cell_areas.convert_to_unit_vectors(latitude[is_known], longitude[is_known])
    if (known_areas := voronoi_areas(points.T[indices])) is None:
        return None
    areas = np.full(latitude.shape, np.nan)
    areas[is_known] = known_areas[inverse]
    return areas


def _compute_pointwise_areas(location: Location, variables: Mapping[Any, Any]) -> Areas:
    """Return the areas of a grid that has a latitude and a longitude for every cell."""
    latitude, longitude = location[:2]
    areas = _compute_polygon_areas(location, variables)
    if areas is None and latitude.ndim > 1:
        points = cell_areas.convert_to_unit_vectors(latitude.values, longitude.values)
        areas = cell_areas.compute_curvilinear_areas(points)
    if areas is None:
        if lattice_areas := _compute_lattice_areas(latitude, longitude):
            return lattice_areas
        areas = _compute_scattered_areas(latitude.values, longitude.values)
    if areas is None:  # a few stations, or a transect
        return None, "none"
    return latitude.copy(data=cell_areas.fill_from_nearest(areas)), "area"


def _compute_areas(location: Location, variables: Mapping[Any, Any]) -> Areas:
    for variable in variables.values():
        if variable.ndim and variable.attrs.get("standard_name") == "cell_area":
            return variable.to_base_variable().astype(float), "area"
    latitude, longitude = location[:2]
    check_latitude(latitude)
    if latitude is None:
        return None, "none"
    if _is_rectilinear(location):
        return _compute_rectilinear_areas(location, variables)
    # A rotation preserves areas, and those of a rectilinear grid are exact.
    rotated = coordinates.find_location(
        {name: item for name, item in variables.items() if coordinates.is_rotated(name, item.attrs)}
    )
    is_rotated_grid = rotated.latitude is not None and rotated.longitude is not None
    if is_rotated_grid and _is_rectilinear(rotated):
        return _compute_rectilinear_areas(rotated, variables)
    if longitude is None:
        raise ValueError(
            f"weights='auto' needs a longitude to compute areas from a latitude along "
            f"{latitude.dims}. Add one, or pass the square roots of the areas, 'coslat' or None."
        )
    return _compute_pointwise_areas(_broadcast(location), variables)


def _broadcast(location: Location) -> Location:
    sizes = {**location.latitude.sizes, **location.longitude.sizes}
    return location._replace(
        latitude=location.latitude.set_dims(sizes), longitude=location.longitude.set_dims(sizes)
    )


def _encode_locations(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return integers that are equal where the locations are equal in single precision."""
    if longitude.size and np.fmax.reduce(longitude, None) - np.fmin.reduce(longitude, None) > 359:
        longitude = (longitude + 1e-3) % 360 + 360 - 1e-3  # x and x + 360 then round alike
    pairs = np.stack(np.broadcast_arrays(latitude + 0.0, longitude), axis=-1, dtype=np.float32)
    return pairs.view(np.uint64)[..., 0]


def _count_copies(
    location: Location, variables: Mapping[Any, Any], find_valid_cells: Callable[[], Any] | None
) -> Any:
    """Return how many cells with data share each cell's location, or None if none is repeated."""
    if location.latitude is None or location.longitude is None:
        return None
    if _is_rectilinear(location):
        template = location.longitude
        centers = template.values
        if np.ptp(centers) < 359 and np.diff(np.sort(centers).astype(np.float32)).all():
            return None
        bounds = _get_bounds_in_degrees(variables, location.longitude_name)
        if bounds is not None:  # the cells at 0 and 360 may be the two halves of one
            centers = centers + ((bounds.T - centers + 180) % 360 - 180).mean(axis=0)
        latitude, longitude = np.zeros(()), centers
    else:
        location = _broadcast(location)
        template = location.latitude
        latitude, longitude = template.values, location.longitude.values
    keys = _encode_locations(latitude, longitude)
    is_known = np.isfinite(latitude + longitude)
    if np.diff(np.sort(keys[is_known])).all():
        return None
    groups = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    counts = np.where(is_known, np.bincount(groups.ravel())[groups], 1)
    if find_valid_cells is None:
        return template.copy(data=counts)
    is_valid = find_valid_cells().transpose(..., *template.dims)
    # One set of groups for each row or level, whose masks may differ.
    offsets = np.arange(is_valid.size // keys.size).reshape(-1, *[1] * keys.ndim) * keys.size
    groups = (groups + offsets).reshape(is_valid.shape)
    valid_counts = np.bincount(groups.ravel(), is_valid.values.ravel())[groups]
    return is_valid.copy(data=np.where(is_known & (valid_counts > 0), valid_counts, counts))


def compute_area_weights(
    coords: Any, find_valid_cells: Callable[[], Any] | None = None
) -> tuple[Any, str]:
    """Return weights whose squares are proportional to the cell areas, or None, and their kind.

    Cells at the same location share its area. Only if there are any, `find_valid_cells` is called
    for a Boolean Variable, so that a masked copy gets no share.
    """
    variables = coordinates.get_variables(coords)
    location = coordinates.find_location(variables)
    areas, kind = _compute_areas(location, variables)
    if areas is None:
        return None, kind
    if kind == "area":
        areas = areas / areas.max()
    if (copy_counts := _count_copies(location, variables, find_valid_cells)) is not None:
        areas = areas / copy_counts
    return areas.copy(deep=False, data=np.sqrt(areas.values)), kind
