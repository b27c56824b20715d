"""Spatial cell bounds (CF 7.1), held as one coordinate per vertex.

A DataArray cannot have a coordinate with the vertex dimension.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np


def get_vertex_name(name: Hashable, index: int) -> str:
    return f"{name}_vertex_{index}"


def split_bounds(bounds: Any, name: Hashable, coordinate: Any) -> dict[str, Any]:
    """Return the vertex Variables of the coordinate `name`, or none if `bounds` do not fit it."""
    vertex_dims = [dim for dim in bounds.dims if dim not in coordinate.dims]
    if len(vertex_dims) != 1 or bounds.ndim != coordinate.ndim + 1:
        return {}
    attrs = {"long_name": f"cell bound of {name}"}
    dims = *vertex_dims, *coordinate.dims
    if bounds._in_memory:
        vertices = bounds.data.transpose(bounds.get_axis_num(dims))
    else:  # a command may need only a region of them
        vertices = [vertex._data for vertex in bounds.transpose(*dims)]
    return {
        get_vertex_name(name, index): type(bounds)(coordinate.dims, vertex, attrs, fastpath=True)
        for index, vertex in enumerate(vertices)
    }


def list_vertex_names(variables: Mapping[Any, Any], name: Hashable) -> list[str]:
    """Return the names that `split_bounds` gave to the vertices of the coordinate `name`."""
    names: list[str] = []
    while (vertex_name := get_vertex_name(name, len(names))) in variables:
        if set(variables[vertex_name].dims) != set(variables[name].dims):
            return []
        names.append(vertex_name)
    return names


def list_vertices(variables: Mapping[Any, Any], name: Hashable) -> list[np.ndarray]:
    """Return an array with the shape of the coordinate `name` for each vertex of its cells."""
    dims = variables[name].dims if name in variables else ()
    vertices = [variables[vertex_name] for vertex_name in list_vertex_names(variables, name)]
    arrays = [item.values.transpose(item.get_axis_num(dims)) for item in vertices]
    return arrays if len(arrays) > 1 else []


def get_bounds(variables: Mapping[Any, Any], name: Hashable) -> np.ndarray | None:
    """Return the bounds of the coordinate `name` with the vertices last, or None."""
    vertices = list_vertices(variables, name)
    return np.stack(vertices, axis=-1) if vertices else None
