"""Datasets in the layouts that models write, each with a field called `tas`."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import ConvexHull

NORTH = {"units": "degrees_north", "standard_name": "latitude"}
EAST = {"units": "degrees_east", "standard_name": "longitude"}


def make_dataset(sizes, coords=None, variables=None, **attrs):
    values = np.random.default_rng(0).standard_normal((24, *sizes.values()))
    time = pd.date_range("2000", periods=24, freq="MS")
    field = ("time", *sizes), values, {"units": "K", **attrs}
    return xr.Dataset({"tas": field, **(variables or {})}, {"time": time, **(coords or {})})


def convert_to_degrees(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.degrees(np.arcsin(z)), np.degrees(np.arctan2(y, x))


def make_regular(lat_edges=None, lon_edges=None):
    lat_edges = np.arange(10.0, 71, 10) if lat_edges is None else lat_edges
    lon_edges = np.arange(-10.0, 351, 20) if lon_edges is None else lon_edges
    coords, bounds = {}, {}
    for name, edges, attrs in [("lat", lat_edges, NORTH), ("lon", lon_edges, EAST)]:
        coords[name] = name, (edges[:-1] + edges[1:]) / 2, attrs | {"bounds": f"{name}_bnds"}
        bounds[f"{name}_bnds"] = (name, "bnds"), np.c_[edges[:-1], edges[1:]]
    return make_dataset({"lat": len(lat_edges) - 1, "lon": len(lon_edges) - 1}, coords, bounds)


def make_rotated():
    """Return a CORDEX grid centered on 25N, 0E."""
    rlat, rlon = np.arange(-30.0, 31, 4), np.arange(-20.0, 21, 4)
    north, east = np.radians(np.meshgrid(rlat, rlon, indexing="ij"))
    x, y, z = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    cosine, sine = np.cos(np.radians(25)), np.sin(np.radians(25))
    lat, lon = convert_to_degrees(np.stack([x * cosine - z * sine, y, x * sine + z * cosine], -1))
    coords = {
        "rlat": ("rlat", rlat, {"standard_name": "grid_latitude", "units": "degrees"}),
        "rlon": ("rlon", rlon, {"standard_name": "grid_longitude", "units": "degrees"}),
        "lat": (("rlat", "rlon"), lat, NORTH),
        "lon": (("rlat", "rlon"), lon, EAST),
    }
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 65.0,
        "grid_north_pole_longitude": 180.0,
    }
    sizes = {"rlat": len(rlat), "rlon": len(rlon)}
    return make_dataset(sizes, coords, {"pole": ((), 0, mapping)}, grid_mapping="pole")


def make_polar_stereographic():
    """Return a grid on a sphere of radius 6371 km, without latitude and longitude."""
    axis = np.arange(-4000.0, 4001, 250)
    coords = {
        name: (name, axis, {"standard_name": f"projection_{name}_coordinate", "units": "km"})
        for name in "yx"
    }
    mapping = {
        "grid_mapping_name": "polar_stereographic",
        "straight_vertical_longitude_from_pole": 0.0,
        "latitude_of_projection_origin": 90.0,
        "scale_factor_at_projection_origin": 1.0,
        "earth_radius": 6371000.0,
    }
    sizes = {"y": len(axis), "x": len(axis)}
    return make_dataset(sizes, coords, {"crs": ((), 0, mapping)}, grid_mapping="crs")


def make_curvilinear(lat_name="nav_lat", lon_name="nav_lon"):
    """Return a grid whose cell areas are proportional to cos(latitude)."""
    lat, lon = np.meshgrid(np.arange(-20.0, 61, 4), np.arange(-40.0, 41, 4), indexing="ij")
    variables = {lat_name: (("y", "x"), lat), lon_name: (("y", "x"), lon)}
    return make_dataset({"y": 21, "x": 21}, None, variables)


def make_icosahedral():
    """Return an ICON mesh of 1280 triangles, and their areas."""

    def normalize(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    rectangle = np.array([(0, i, j * (1 + 5**0.5) / 2) for i in (-1, 1) for j in (-1, 1)])
    vertices = normalize(np.vstack([np.roll(rectangle, shift, 1) for shift in range(3)]))
    for _ in range(3):
        pairs = ConvexHull(vertices).simplices[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
        edges = np.unique(np.sort(pairs), axis=0)
        vertices = np.vstack([vertices, normalize(vertices[edges].sum(axis=1))])
    hull = ConvexHull(vertices)
    corners = vertices[hull.simplices]
    # L'Huilier's theorem, from the lengths of the sides.
    sides = np.arccos((corners * np.roll(corners, 1, axis=1)).sum(axis=2))
    half = sides.sum(axis=1, keepdims=True) / 2
    areas = 4 * np.arctan(np.sqrt(np.tan(np.c_[half, half - sides] / 2).prod(axis=1)))
    coords, bounds = {}, {}
    for name, kind, center, corner in zip(
        ("clat", "clon"),
        ("latitude", "longitude"),
        np.radians(convert_to_degrees(hull.equations[:, :3])),
        np.radians(convert_to_degrees(corners)),
        strict=True,
    ):
        attrs = {"standard_name": kind, "units": "radian", "bounds": f"{name}_bnds"}
        coords[name] = "ncells", center, attrs
        bounds[f"{name}_bnds"] = ("ncells", "vertices"), corner
    return make_dataset({"ncells": len(areas)}, coords, bounds), areas
