"""Labelled tables, reordered to the rows or columns of another table."""

from typing import Any

import numpy as np

from fastpca.backends.devices import is_chunked, place_like
from fastpca.inputs.axes import Axis, Table, mode_names
from fastpca.inputs.labels import align_to_labels, match_labels


def _get_dims(axis: Axis) -> list[set[Any]]:
    return [set(getattr(part, "dims", ())) for _, part in axis.fields]


def match_axes(expected: Axis, actual: Axis, name: str) -> np.ndarray | None:
    """The position in `actual` of each position of `expected`, or None if the order is kept."""
    if all(dims := _get_dims(expected)) and dims == _get_dims(actual):
        indices = expected.arrange(actual.alone(np.arange(actual.size), ""), name)
        return None if np.array_equal(indices, np.arange(actual.size)) else indices
    stamps = expected.get_index_stamps(), actual.get_index_stamps()
    return match_labels(expected.get_index(), actual.get_index(), name, stamps=stamps)


def align_rows(table: Table, rows: Axis, name: str) -> Table:
    """`table`, whose values may be a frame, with one row for each of the `rows` of X."""
    if table.rows.size != rows.size:
        raise ValueError(
            f"{name} has {table.rows.size} samples, but X has {rows.size}. Give one for each."
        )
    indices = match_axes(rows, table.rows, name)
    if indices is None:
        return table
    if hasattr(table.values, "iloc"):
        return Table(table.values.iloc[indices], rows, table.columns)
    return Table(table.values[place_like(indices, table.values)], rows, table.columns)


def align_columns(table: Table, columns: Axis, name: str) -> Table:
    """`table` in the order of `columns`. The caller checks the number of unlabelled columns."""
    indices = match_axes(columns, table.columns, name)
    if indices is None:
        return table
    if hasattr(table.values, "iloc"):
        return Table(table.values.iloc[:, indices], table.rows, columns)
    indices = indices if is_chunked(table.values) else place_like(indices, table.values)
    return Table(table.values[:, indices], table.rows, columns)


def align_square(table: Table, axis: Axis, name: str) -> Table:
    """A square matrix with its rows and columns in the order of `axis`."""
    indices = match_axes(axis, table.columns, name)
    if indices is None:
        return table
    indices = place_like(indices, table.values)
    return Table(table.values[indices][:, indices], axis, axis)


def align_to_modes(values: Any, mode_count: int, name: str) -> Any:
    """One value for each mode: a Series by PC1, PC2, ... or a DataArray by mode 1, 2, ..."""
    labels = np.arange(1, mode_count + 1) if hasattr(values, "dims") else mode_names(mode_count)
    return align_to_labels(values, labels, name)
