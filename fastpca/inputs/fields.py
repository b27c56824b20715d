"""The axes of xarray fields: flattened dimensions, which results get back with their labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf.time_coordinates import (
    decode_time,
    get_coordinate_stamps,
    get_dimension_stamps,
    is_time,
    list_date_coordinates,
)
from fastpca.inputs import geography
from fastpca.inputs.arrays import library_of
from fastpca.inputs.axes import OWN_UNITS, Axis, Stamps
from fastpca.inputs.labels import align_to_labels, is_permutation
from fastpca.inputs.matching import match_times
from fastpca_kernels.matrices import Array

MODE = "mode"
MATCH = 1e-3  # labels are the same if they differ by less than this share of the grid's step


@dataclass(frozen=True)
class FieldAxis(Axis):
    dims: tuple[Any, ...]
    coords: xr.Dataset  # coordinates only
    name: Any = None  # of the field; this and its attributes are kept with the columns
    attrs: dict[str, Any] | None = None

    def describe(self, position: int) -> str:
        indices_by_dim = zip(self.dims, np.unravel_index(position, self.shape), strict=True)
        labels = (
            f"{dim}={self.coords.indexes[dim][i] if dim in self.coords.indexes else i}"
            for dim, i in indices_by_dim
        )
        return f"({', '.join(labels)})"

    def get_index(self) -> Any:
        return self.coords.indexes.get(self.dims[0]) if len(self.dims) == 1 else None

    def get_index_stamps(self) -> Stamps | None:
        return get_dimension_stamps(self.coords, self.dims[0]) if len(self.dims) == 1 else None

    def match_dates(self, dim: Any, other: xr.DataArray, name: str) -> np.ndarray | None:
        """The index in `other` of each date along `dim`, or -1. None unless both have dates."""
        expected = get_dimension_stamps(self.coords, dim)
        if expected is None:
            return None
        return match_times(expected, get_dimension_stamps(decode_time(other).coords, dim), name)

    def modes(self, count: int) -> Axis:
        return FieldAxis((count,), (MODE,), xr.Dataset(coords={MODE: np.arange(1, count + 1)}))

    def numbered(self, count: int, name: str) -> Axis:
        return FieldAxis((count,), (name,), xr.Dataset())

    def labelled(self, labels: dict[str, np.ndarray]) -> Axis:
        if taken := set(labels) & (set(self.coords.coords) | set(self.dims)):
            raise ValueError(
                f"X has a coordinate called {taken.pop()!r}, which this result needs. Rename it."
            )
        return FieldAxis(tuple(map(len, labels.values())), tuple(labels), xr.Dataset(coords=labels))

    @property
    def units(self) -> str | None:
        return (self.attrs or {}).get("units")

    def flat(self, values: xr.Variable) -> np.ndarray:
        """A variable along some of these dimensions, at every position."""
        if values.dims == self.dims:
            return values.data.reshape(-1)
        if values.ndim == 1 and isinstance(values.data, np.ndarray):  # set_dims is slow
            shape = [-1 if dim in values.dims else 1 for dim in self.dims]
            return np.broadcast_to(values.data.reshape(shape), self.shape).reshape(-1)
        return values.set_dims(dict(zip(self.dims, self.shape, strict=True))).data.reshape(-1)

    def stamps(self, name: Any) -> Stamps | None:
        coords = self.coords.variables
        along = _select_time_dims(self.dims, coords)
        dates = [label for label in list_date_coordinates(self.coords) if coords[label].ndim]
        names = [name]
        for dim in along:  # a dimension without labels may have its dates in another coordinate
            names += [
                label for label in dates if dim not in coords and coords[label].dims == (dim,)
            ]
            names.append(dim)
        names += [label for label in coords if str(label).lower() == "time"]
        names += dates + [
            label for label, variable in coords.items() if is_time(variable) and variable.ndim
        ]
        if (
            len(self.dims) == 1
            and not along
            and geography.find("latitude", self.coords.coords) is None
        ):
            names.append(self.dims[0])
        for label in names:
            dims = coords[label].dims if label in coords else (label,)
            if label in coords or label in self.dims:
                shape = tuple(self.shape[self.dims.index(dim)] for dim in dims)
                steps = self.flat(xr.Variable(dims, np.arange(np.prod(shape)).reshape(shape)))
                if label not in coords:
                    return Stamps(steps, name=label)
                return get_coordinate_stamps(self.coords, label, steps)
        return Stamps(np.zeros(1)) if not self.dims else None

    def take(self, positions: np.ndarray) -> Axis:
        if len(self.dims) != 1:
            return self.numbered(len(positions), self.dims[0])
        coords = self.coords.isel({self.dims[0]: positions}, missing_dims="ignore")
        return FieldAxis(positions.shape, self.dims, coords)

    def time_order(self) -> np.ndarray | None:
        positions = self.wrap(np.arange(self.size), None, "positions")
        if not (times := time_dims(positions)):
            return None
        time = times[0]
        if time in positions.indexes and positions[time].dtype.kind != "U":
            positions = positions.isel({time: np.argsort(positions[time].values, kind="stable")})
        return positions.transpose(..., time).values.ravel()

    def wrap(self, values: Array, columns: Axis | None, name: str, units: str | None = None) -> Any:
        if isinstance(columns, CombinedAxis):
            return columns.gather(
                [self.wrap(values[..., span], part, name, units) for span, part in columns.fields]
            )
        units = columns.units if columns is not None and units == OWN_UNITS else units
        dims, coords, attrs = self.dims, self.coords, {} if units is None else {"units": units}
        if isinstance(columns, FieldAxis):
            dims, coords = dims + columns.dims, coords.assign_coords(columns.coords.coords)
            if not name:  # the field itself
                name, attrs = columns.name, dict(columns.attrs or {})
        elif columns is not None:
            dims += tuple(f"feature_{i}" for i in range(len(columns.shape)))
        return xr.DataArray(
            super().wrap(values, columns, name), coords.coords, dims, name or None, attrs
        )

    def chosen_modes(self, count: int) -> np.ndarray | None:
        if MODE not in self.coords:
            return None
        modes = self.coords[MODE].values
        if not np.isin(modes, np.arange(1, count + 1)).all():
            raise ValueError(
                f"The scores have modes {modes.tolist()}, but the model has 1 to {count}."
            )
        return modes.astype(int) - 1

    def arrange(self, weights: Any, name: str) -> Any:
        if library_of(weights) == "pandas" and weights.ndim == 1:
            if len(self.dims) > 1 and set(weights.index.names) <= set(self.dims):
                weights = weights.to_xarray()
        elif library_of(weights) == "pandas" and set(
            names := [axis.name for axis in weights.axes]
        ) <= set(self.dims):
            weights = xr.DataArray(weights, dims=names)
        if library_of(weights) != "xarray":
            weights = align_to_labels(
                weights, self.get_index(), name, stamps=self.get_index_stamps()
            )
        else:
            if extra := [dim for dim in weights.dims if dim not in self.dims]:
                raise ValueError(
                    f"{name} has the dimension {extra[0]!r}, but may only have {self.dims}."
                )
            weights = self.align(weights, name).variable
        if isinstance(weights, xr.Variable):
            weights = self.flat(weights)
        elif np.isscalar(weights):
            weights = np.full(self.size, weights)
        return super().arrange(weights, name)

    def _find_indices(self, dim: Any, other: xr.DataArray, name: str) -> np.ndarray:
        is_same_set = is_permutation(self.coords.indexes[dim], other.indexes[dim])
        indices = None if is_same_set else self.match_dates(dim, other, name)
        if indices is None:
            return _match_coordinates(self.coords[dim], other[dim], name)
        if (indices < 0).any():
            absent = self.coords[dim].values[indices.argmin()]
            raise ValueError(f"{name} has no entry for {dim}={absent}. Give one for every time.")
        return indices

    def align(self, other: xr.DataArray, name: str) -> xr.DataArray:
        """`other` at this axis's labels, along the dimensions that the two share."""
        for dim, size in zip(self.dims, self.shape, strict=True):
            if dim in other.indexes and dim in self.coords.indexes:
                if not other.indexes[dim].equals(self.coords.indexes[dim]):
                    other = other.isel({dim: self._find_indices(dim, other, name)})
            elif other.sizes.get(dim, size) != size:
                raise ValueError(
                    f"{name} has {other.sizes[dim]} points along {dim!r}, but needs {size}."
                )
        for kind in ("latitude", "longitude"):
            for label, coordinate in self.coords.coords.items():
                is_map = (
                    coordinate.ndim and label not in self.coords.indexes and label in other.coords
                )
                if is_map and geography.is_coordinate(kind, label, coordinate.attrs):
                    difference = (coordinate.variable - other[label].variable + 180) % 360 - 180
                    if (abs(difference) > MATCH).any():
                        raise ValueError(
                            f"{name} is on another grid: its {label!r} differs. Regrid it first."
                        )
        return other


def _find_nearby_labels(targets: np.ndarray, labels: np.ndarray, tolerance: float) -> np.ndarray:
    """The position of a label within `tolerance` of each target, or -1."""
    order = np.argsort(labels, kind="stable")
    positions = order[
        np.minimum(np.searchsorted(labels[order], targets - tolerance), len(order) - 1)
    ]
    return np.where(abs(labels[positions] - targets) <= tolerance, positions, -1)


def _match_coordinates(expected: xr.DataArray, actual: xr.DataArray, name: str) -> np.ndarray:
    """Return the index in `actual` of each expected label, up to rounding and modulo 360."""
    if expected.dtype.kind in "iuf" and actual.dtype.kind in "iuf":
        targets, labels = expected.values.astype(float), actual.values.astype(float)
        steps = np.diff(np.unique(targets))
        tolerance = max(MATCH * steps.min() if len(steps) else 0, 2e-7 * abs(targets).max())
        tolerance = min(tolerance, steps.min() / 4) if len(steps) else tolerance
        positions = _find_nearby_labels(targets, labels, tolerance)
        if geography.is_coordinate("longitude", expected.name, expected.attrs):
            wrapped_positions = _find_nearby_labels(
                (targets + 2 * tolerance) % 360, (labels + 2 * tolerance) % 360, tolerance
            )
            positions = np.where(positions < 0, wrapped_positions, positions)
    else:
        index = actual.to_index()
        positions = (
            index.get_indexer(expected.to_index())
            if index.is_unique
            else np.full(len(expected), -1)
        )
    if (positions < 0).any():
        raise ValueError(
            f"{name} is on another grid: it has no single point at {expected.name}="
            f"{expected.values[positions.argmin()]}. Regrid it first."
        )
    return positions


def _select_time_dims(dims: Any, variables: Mapping[Any, xr.Variable]) -> list[Any]:
    named = [dim for dim in dims if str(dim).lower() == "time"]
    return named or [dim for dim in dims if dim in variables and is_time(variables[dim])]


def time_dims(field: xr.DataArray) -> list[Any]:
    return _select_time_dims(field.dims, field.coords.variables)


@dataclass(frozen=True)
class CombinedAxis(Axis):
    """The features of several fields, side by side."""

    parts: tuple[FieldAxis, ...]
    names_of_parts: tuple[Any, ...] | None  # in a Dataset; None for a list

    @property
    def fields(self) -> list[tuple[slice, Axis]]:
        ends = np.cumsum([part.size for part in self.parts]).tolist()
        return [
            (slice(end - part.size, end), part) for end, part in zip(ends, self.parts, strict=True)
        ]

    @property
    def units(self) -> str | None:
        return self.parts[0].units if len({part.units for part in self.parts}) == 1 else None

    def title(self, index: int) -> str:
        return str(self.parts[index].name or f"field {index + 1}")

    def describe(self, position: int) -> str:
        index = next(i for i, (span, _) in enumerate(self.fields) if position < span.stop)
        span, part = self.fields[index]
        return f"{self.title(index)}{part.describe(position - span.start)}"

    def modes(self, count: int) -> Axis:
        return self.parts[0].modes(count)

    def numbered(self, count: int, name: str) -> Axis:
        return self.parts[0].numbered(count, name)

    def labelled(self, labels: dict[str, np.ndarray]) -> Axis:
        return self.parts[0].labelled(labels)

    def alone(self, values: Array, name: str, units: str | None = None) -> Any:
        return self.gather([part.alone(values[span], name, units) for span, part in self.fields])

    def gather(self, results: list[xr.DataArray]) -> Any:
        if self.names_of_parts is None:
            return results
        return xr.Dataset(dict(zip(self.names_of_parts, results, strict=True)))

    def split(self, argument: Any, name: str) -> list[Any]:
        """One item for each field, from a list, or from a dict or Dataset by name."""
        if isinstance(argument, Mapping):
            keys = self.names_of_parts or [part.name for part in self.parts]
            if absent := [key for key in keys if key not in argument]:
                raise ValueError(f"{name} lacks the field {absent[0]!r}. Give every field.")
            return [argument[key] for key in keys]
        if not isinstance(argument, list | tuple) or len(argument) != len(self.parts):
            titles = ", ".join(map(self.title, range(len(self.parts))))
            raise ValueError(
                f"{name} must have one item for each of the fields {titles}, in a list or by name."
            )
        fitted_names = [part.name for part in self.parts]
        by_name = {getattr(item, "name", None): item for item in argument}
        if (
            None not in by_name
            and len(by_name) == len(argument)
            and set(by_name) == set(fitted_names)
        ):
            return [by_name[key] for key in fitted_names]
        return list(argument)

    def arrange(self, weights: Any, name: str) -> Any:
        if isinstance(weights, xr.DataArray):
            weights = [weights] * len(self.parts)
        elif getattr(weights, "shape", None) == self.shape:
            return super().arrange(weights, name)
        pairs = zip(self.parts, self.split(weights, name), strict=True)
        return np.concatenate([part.arrange(item, name) for part, item in pairs])
