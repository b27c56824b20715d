"""xarray fields as tables: one DataArray, or the fields of a Dataset or a list side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fastpca.backends import resources
from fastpca.backends.devices import is_chunked, namespace
from fastpca.containers.cf.assembly import load_coordinates
from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.elementwise import load_values
from fastpca.containers.cf.grid import is_grid_variable
from fastpca.containers.cf.markers import reject_markers_on_read
from fastpca.containers.cf.references import select_field
from fastpca.containers.cf.time_coordinates import decode_time
from fastpca.containers.cf.units import Quantity, compute_median, convert_units
from fastpca.inputs import geography, lazy
from fastpca.inputs.arrays import as_numbers, check_shape
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.fields import MODE, CombinedAxis, FieldAxis, time_dims
from fastpca.inputs.markers import check_markers
from fastpca.operators.centered import result_type


def fields_in(
    dataset: xr.Dataset, name: str, dims: Sequence[Any] = (), series: bool = False
) -> list[Any]:
    """The names of the variables that could be analysed along `dims`, by default along time."""
    bounds = {
        v.attrs.get(key) for v in dataset.variables.values() for key in ("bounds", "climatology")
    }
    fields = [
        label
        for label, variable in dataset.data_vars.items()
        if variable.ndim > 1 - series
        and variable.dtype.kind in "biufc"
        and not (label in bounds or str(label).endswith(("_bnds", "_bounds")))
    ]
    if not fields:
        raise ValueError(f"{name} has no numeric variable of two or more dimensions.")
    fields = [label for label in fields if not is_grid_variable(label, dataset[label])] or fields
    if dims:
        return [label for label in fields if set(dims) < set(dataset[label].dims)] or fields
    return [label for label in fields if time_dims(dataset[label])] or fields


def _as_list(dim: Any) -> list[Any]:
    if dim is None:
        return []
    return list(dim) if isinstance(dim, Sequence) and not isinstance(dim, str) else [dim]


def _find_sample_dims(field: xr.DataArray, dim: Any, name: str) -> list[Any]:
    if dim is None:
        dims, first = time_dims(field), field.dims[0]
        is_table = field.ndim == 2 and geography.find("latitude", field[first].coords) is None
        if not dims and (is_table or first == "dim_0"):
            dims = [first]
        if len(dims) != 1:
            raise ValueError(
                f"{name} has no single time dimension among {field.dims}. Name the dimension of "
                "the samples with dim."
            )
        return dims
    dims = _as_list(dim)
    if not dims or len(set(dims)) < len(dims) or not set(dims) < set(field.dims):
        raise ValueError(
            f"dim must name some, but not all, of the dimensions {field.dims}, not {dim!r}."
        )
    return dims


def _build_axis(
    field: xr.DataArray, dims: Sequence[Any], scalars: Any, *identity: Any
) -> FieldAxis:
    names = [
        name
        for name, coordinate in field.coords.variables.items()
        if set(coordinate.dims) <= set(dims)
        and (coordinate.dims or name in scalars)
        and (name != MODE or MODE in dims)
    ]
    coords = load_coordinates(field, names)
    return FieldAxis(tuple(field.sizes[dim] for dim in dims), tuple(dims), coords, *identity)


def _flatten(
    field: xr.DataArray, rows: Sequence[Any], columns: Sequence[Any], name: str, fixed: Any
) -> Table:
    """Scalar coordinates describe the columns if they are among the `fixed`, else the rows."""
    values = field.variable
    if not (values._in_memory or values.chunks) and lazy.stays_on_disk(field.nbytes, name):
        values = lazy.in_chunks(values, rows)
    sides = (
        _build_axis(field, rows, set(field.coords) - set(fixed)),
        _build_axis(field, columns, fixed, field.name, dict(field.attrs)),
    )
    shape = (sides[0].size, sides[1].size)
    check_shape(shape, name, many_dimensions=False)
    order = field.get_axis_num([*rows, *columns])
    if values.chunks:
        chunks = reject_markers_on_read(values.data, field.name, field.attrs)
        return Table(lazy.from_dask([chunks.transpose(order)], len(rows), name), *sides)
    return Table(
        lazy.from_map(as_numbers(load_values(values), name).transpose(order).reshape(shape)), *sides
    )


def paired(field: xr.DataArray, rows: FieldAxis, name: str, other: str) -> xr.DataArray:
    """Return a decoded field with the samples of `rows`, in their order."""
    for dim, size in zip(rows.dims, rows.shape, strict=True):
        expected, actual = rows.coords.indexes.get(dim), field.indexes.get(dim)
        is_same = field.sizes.get(dim) == size and (expected is None) == (actual is None)
        if expected is not None and actual is not None:
            indices = rows.match_dates(dim, field, name)
            if indices is None and not expected.equals(actual):
                indices = actual.get_indexer(expected) if actual.is_unique else np.array([-1])
            is_same = is_same and (indices is None or indices.min() >= 0)
            if is_same and indices is not None and (indices != np.arange(size)).any():
                field = field.isel({dim: indices})
        if not is_same:
            raise ValueError(
                f"{name} and {other} have different samples along {dim!r}. Select those that "
                "they share, or give them the same labels."
            )
    return field


def _concatenate_tables(tables: list[Table], names: Any, name: str) -> Table:
    parts: Any = tuple(table.columns for table in tables)
    if any(is_chunked(table.values) for table in tables):
        for table in tables:
            check_markers(table)
        joint = lazy.side_by_side([table.values for table in tables], tables[0].rows.shape, name)
        return Table(joint, tables[0].rows, CombinedAxis(joint.shape[1:], parts, names))
    dtype = result_type(namespace(tables[0].values).result_type(*(t.values.dtype for t in tables)))
    needed = sum(table.values.size for table in tables) * dtype.itemsize
    resources.require_memory(
        needed, f"Joining the fields of {name}", "Select a region or a period."
    )
    values = namespace(tables[0].values).concatenate([t.values for t in tables], 1, dtype=dtype)
    return Table(values, tables[0].rows, CombinedAxis(values.shape[1:], parts, names))


def _list_fields(X: Any, dim: Any, name: str) -> tuple[list[xr.DataArray], Any]:
    """The fields, and their names if they are those of a Dataset."""
    if isinstance(X, xr.Dataset):
        names = tuple(fields_in(X, name, _as_list(dim)))
        return [select_field(X, label) for label in names], names
    if isinstance(X, xr.DataArray):
        return [X], None
    return [field for item in X for field in _list_fields(item, dim, name)[0]], None


def from_field(X: Any, dim: Any, name: str) -> Table:
    (fields, names), tables = _list_fields(X, dim, name), list[Table]()
    for index, field in enumerate(map(decode_field, fields)):
        check_shape(field.shape, name, many_dimensions=True)
        if MODE in field.dims:
            raise ValueError(
                f"{name} has a dimension called {MODE!r}, which the results need. Rename it."
            )
        if tables:
            first: Any = tables[0].rows
            field = paired(field, first, f"Field {index + 1} of {name}", "the first")
        rows = first.dims if tables else _find_sample_dims(field, dim, name)
        columns = [dim for dim in field.dims if dim not in rows]
        tables.append(_flatten(field, rows, columns, name, set(field.coords)))
    is_combined = len(tables) > 1 or isinstance(X, list | tuple)
    return _concatenate_tables(tables, names, name) if is_combined else tables[0]


def list_fitted_quantities(grid: Axis, compute_levels: Callable[[], Any] | None) -> list[Quantity]:
    """Return the units of each fitted field, as the target of a conversion."""

    def estimate_level(span: slice) -> float:
        levels = np.empty(0) if compute_levels is None else compute_levels()
        return compute_median(levels[span]) if len(levels) == grid.size else np.nan

    return [
        Quantity(
            "the fitted field", getattr(axis, "attrs", None) or {}, partial(estimate_level, span)
        )
        for span, axis in grid.fields
    ]


def _flatten_on_grid(
    field: xr.DataArray, grid: FieldAxis, name: str, target: Quantity | None, rows: Any = None
) -> Table:
    field = decode_field(field)
    if absent := [dim for dim in grid.dims if dim not in field.dims]:
        raise ValueError(
            f"{name} lacks the dimension {absent[0]!r} that the model was fitted with."
        )
    if rows is not None:
        field = paired(field, rows, f"One field of {name}", "the first")
    dims = [dim for dim in field.dims if dim not in grid.dims]
    if rows is not None and set(dims) != set(rows.dims):
        raise ValueError(f"The fields of {name} have different dimensions of samples.")
    field = grid.align(field, name)
    if target is not None:
        field = convert_units(
            field, name if field.name is None else f"{field.name} in {name}", target
        )
    return _flatten(
        field, dims if rows is None else rows.dims, grid.dims, name, set(grid.coords.coords)
    )


def from_field_on(X: Any, grid: Axis, name: str, targets: Sequence[Quantity | None] = ()) -> Table:
    """New data on a fitted grid. All its other dimensions, if any, are samples.

    Each field is converted to the units of its item in `targets`, if those are given.
    """
    targets = targets or [None] * len(grid.fields)
    if isinstance(grid, CombinedAxis):
        tables = list[Table]()
        for field, part, target in zip(grid.split(X, name), grid.parts, targets, strict=True):
            (field,) = _list_fields(field, None, name)[0]
            tables.append(
                _flatten_on_grid(field, part, name, target, tables[0].rows if tables else None)
            )
        return _concatenate_tables(tables, grid.names_of_parts, name)
    assert isinstance(grid, FieldAxis)
    is_named = isinstance(X, xr.Dataset) and grid.name in X.data_vars
    fields = [select_field(X, grid.name)] if is_named else _list_fields(X, None, name)[0]
    if len(fields) > 1:
        raise ValueError(f"{name} has several fields, but the model was fitted to one. Select it.")
    return _flatten_on_grid(fields[0], grid, name, targets[0])


def get_first_axis(values: xr.DataArray) -> FieldAxis:
    return _build_axis(decode_time(values), values.dims[:1], ())


def from_series(series: xr.DataArray, name: str) -> Table:
    return _flatten(decode_field(series), series.dims, [], name, set(series.coords))


def from_scores(scores: xr.DataArray, name: str) -> Table:
    if MODE not in scores.dims:
        if MODE not in scores.coords:
            raise ValueError(f"{name} needs a dimension called {MODE!r}, as transform gives it.")
        scores = scores.expand_dims(MODE)
    return _flatten(scores, [dim for dim in scores.dims if dim != MODE], [MODE], name, ())
