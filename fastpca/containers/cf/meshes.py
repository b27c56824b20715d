"""The cells of an unstructured mesh that follows the UGRID conventions."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastpca.containers.cf import coordinates
from fastpca.containers.cf.assembly import add_coordinates
from fastpca.containers.cf.bounds import list_vertex_names, split_bounds
from fastpca.containers.cf.references import find_referenced_variable, has_stored_values
from fastpca.numerics import cell_areas

_UNITS = {"latitude": "degrees_north", "longitude": "degrees_east"}


class _Faces(NamedTuple):
    dim: Hashable
    node_indices: np.ndarray  # by vertex and face, from zero; -1 where a face has fewer vertices
    nodes: coordinates.Location

    def get_vertices(self) -> list[np.ndarray]:
        """Return the latitudes and longitudes in degrees, by vertex and face."""
        return [np.append(item.values, np.nan)[self.node_indices] for item in self.nodes[:2]]

    def compute_centers(self) -> list[np.ndarray]:
        x, y, z = np.nansum(cell_areas.convert_to_unit_vectors(*self.get_vertices()), axis=1)
        return [np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))]


def _read_faces(field: xr.DataArray, topology: Mapping[Any, Any]) -> _Faces | None:
    names = str(topology.get("node_coordinates")).split()
    variables = {name: find_referenced_variable(field, name) for name in names}
    nodes = coordinates.find_location({k: v for k, v in variables.items() if v is not None})
    connectivity = find_referenced_variable(field, str(topology.get("face_node_connectivity")))
    if nodes.latitude is None or nodes.longitude is None:
        return None
    if connectivity is None or connectivity.ndim != 2:
        return None
    dim = topology.get("face_dimension", connectivity.dims[0])
    indices = connectivity.transpose(..., dim).values.astype(float)
    indices -= int(connectivity.attrs.get("start_index", 0))
    is_node = (indices >= 0) & (indices < nodes.latitude.size)  # others are fill values
    return _Faces(dim, np.where(is_node, indices, -1).astype(int), nodes)


def _attach_face_bounds(field: xr.DataArray, faces: _Faces) -> xr.DataArray:
    variables = field.coords.variables
    names: list[Any] = [coordinates.find_coordinate_name(k, variables) for k in coordinates.KINDS]
    added = {}
    if None in names:  # face coordinates are optional
        names = [f"{faces.dim}_lat", f"{faces.dim}_lon"]
        for name, kind, degrees in zip(names, _UNITS, faces.compute_centers(), strict=True):
            attrs = {"standard_name": kind, "units": _UNITS[kind]}
            added[name] = xr.Variable([faces.dim], degrees, attrs)
    for name, degrees in zip(names, faces.get_vertices(), strict=True):
        center = added[name] if name in added else variables[name]
        degrees = np.where(np.isnan(degrees), degrees[:1], degrees)
        vertices = np.radians(degrees) if coordinates.is_in_radians(name, center) else degrees
        added |= split_bounds(xr.Variable(("vertex", faces.dim), vertices), name, center)
    return add_coordinates(field, added)


def _attach_node_areas(field: xr.DataArray, faces: _Faces) -> xr.DataArray:
    """Give each node an equal part of the area of every face that it belongs to."""
    areas = cell_areas.compute_polygon_areas(*faces.compute_centers(), *faces.get_vertices())
    is_node = faces.node_indices >= 0
    parts = np.broadcast_to(np.nan_to_num(areas / is_node.sum(axis=0)), is_node.shape)
    node_areas = np.bincount(faces.node_indices[is_node], parts[is_node], faces.nodes.latitude.size)
    attrs = {"standard_name": "cell_area", "units": "sr"}
    variable = xr.Variable(faces.nodes.latitude.dims, node_areas, attrs)
    return add_coordinates(field, {"node_area": variable})


def attach_mesh(field: xr.DataArray, siblings: Mapping[Any, xr.Variable]) -> xr.DataArray:
    """Return a field on faces with their bounds, and one on nodes with their areas."""
    topologies = {
        name: variable.attrs
        for name, variable in siblings.items()
        if variable.attrs.get("cf_role") == "mesh_topology"
        and field.attrs.get("mesh", name) == name
    }
    variables = field.coords.variables
    if not topologies or any(list_vertex_names(variables, name) for name in variables):
        return field
    for topology in topologies.values():
        faces = _read_faces(field, topology)
        if faces is None:
            continue
        if faces.dim in field.dims:
            return _attach_face_bounds(field, faces)
        # The connectivity counts all nodes, so it fits no subset or permutation of them.
        has_areas = any(v.attrs.get("standard_name") == "cell_area" for v in variables.values())
        if not has_areas and all(has_stored_values(field, name) for name in faces.nodes[2:]):
            return _attach_node_areas(field, faces)
    return field
