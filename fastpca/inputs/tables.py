"""Any supported container as a plain matrix and the labels of its two sides."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastpca.backends.devices import is_chunked
from fastpca.inputs.alignment import align_columns
from fastpca.inputs.arrays import as_numbers, from_array, library_of
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.frames import from_frame
from fastpca.inputs.lazy import compute, is_dask_frame, is_on_dask
from fastpca.inputs.markers import check_markers
from fastpca.inputs.sources import record_sources


def is_labelled_field(X: Any) -> bool:
    """A DataArray, a Dataset, or a list of them."""
    if isinstance(X, list | tuple) and len(X):
        return all(library_of(item) == "xarray" for item in X)
    return library_of(X) == "xarray"


def _from_series(X: Any, name: str) -> Table:
    """One column, whose axis has no dimension."""
    if library_of(X) == "xarray":
        from fastpca.inputs.flattening import from_series

        return from_series(X, name)
    table = (
        from_frame(X.to_frame(), name)
        if library_of(X)
        else to_table(as_numbers(X, name)[:, None], name)
    )
    return table._replace(columns=replace(table.columns, shape=()))


def in_memory(table: Table) -> Table:
    """For work that cannot read data in chunks."""
    if not is_chunked(values := table.values):
        return table
    return table._replace(values=values[:] if is_on_dask(values) else values.shared.store.values)


def to_table(X: Any, name: str = "X", *options: Any, **named: Any) -> Table:
    table = in_memory(to_lazy_table(X, name, *options, **named))
    check_markers(table)  # not every method computes the moments that would tell
    return table


def to_lazy_table(
    X: Any, name: str = "X", dim: Any = None, many_dimensions: bool = False, series: bool = False
) -> Table:
    """With `series`, X may have one dimension."""
    record_sources(X)
    if is_dask_frame(X):
        if X.ndim == 2 and dim is None:
            from fastpca.inputs.dask_frames import from_dask_frame

            return from_dask_frame(X, name)
        X = compute(X, name) if X.ndim == 1 else X
    library = library_of(X)
    if series and not (hasattr(X, "shape") or library or is_labelled_field(X)):
        X = as_numbers(X, name)
    if series and len(getattr(X, "shape", ())) == 1:
        return _from_series(X, name)
    if is_labelled_field(X):
        from fastpca.inputs.flattening import from_field

        return from_field(X, dim, name)
    if dim is not None:
        raise ValueError(
            f"dim={dim!r} applies to xarray data only. The rows of {name} are its samples."
        )
    return from_frame(X, name) if library else from_array(X, name, many_dimensions)


def to_fitted_table(
    X: Any, fitted: Axis, model: str, compute_levels: Callable[[], Any] | None = None
) -> Table:
    """New data, whose columns must be those that a model was fitted with.

    Fields are converted to the fitted units. `compute_levels` returns a typical fitted value of
    each column, which tells temperatures from temperature differences.
    """
    if is_labelled_field(X) and hasattr(fitted.fields[0][1], "coords"):
        from fastpca.inputs.flattening import from_field_on, list_fitted_quantities

        table = from_field_on(X, fitted, "X", list_fitted_quantities(fitted, compute_levels))
        check_markers(table)
        return table
    table = to_lazy_table(X, "X", None, len(fitted.shape) > 1, not fitted.shape)
    if fitted.shape and hasattr(table.columns, "coords") != hasattr(fitted, "coords"):
        table = align_columns(table, fitted, "X")  # one is a frame, and the other a DataArray
    require_fitted_columns(table.columns, fitted, model)
    return table


def to_aligned_table(values: Any, columns: Axis, name: str) -> Table:
    """An argument with one column for each of the `columns` of X, which are matched by label."""
    if is_labelled_field(values) and hasattr(columns.fields[0][1], "coords"):
        from fastpca.inputs.flattening import from_field_on

        return in_memory(from_field_on(values, columns, name))
    table = align_columns(to_table(values, name), columns, name)
    if table.columns.size != columns.size:
        raise ValueError(
            f"{name} has {table.columns.size} columns, but X has {columns.size}. Give one for each."
        )
    return table


def require_fitted_columns(columns: Axis, fitted: Axis, model: str) -> None:
    actual, expected = columns.names(), fitted.names()
    if actual and expected and actual != expected and fitted.shape:
        unknown, absent = (
            set(first) - set(second) for first, second in [(actual, expected), (expected, actual)]
        )
        faults = [
            f"it {verb} {sorted(map(str, labels))[:5]}"
            for verb, labels in [("adds", unknown), ("lacks", absent)]
            if labels
        ]
        raise ValueError(
            "The feature names of X differ from those seen in fit: "
            f"{' and '.join(faults) or 'they are in another order'}. "
            "Select the fitted columns, in their order."
        )
    if columns.shape not in (fitted.shape, (fitted.size,)):
        actual_shape, expected_shape = (
            " x ".join(map(str, axis.shape)) for axis in (columns, fitted)
        )
        raise ValueError(
            f"X has {actual_shape} features, but {model} is expecting {expected_shape} features "
            "as input."
        )


def to_score_table(scores: Any, count: int, may_be_lazy: bool = False) -> tuple[Table, np.ndarray]:
    """Scores, and which of a model's `count` components their columns belong to."""
    if library_of(scores) == "xarray":
        from fastpca.inputs.flattening import from_scores

        table = from_scores(scores, "X")
    else:
        table = to_lazy_table(scores)
    table = table if may_be_lazy and is_on_dask(table.values) else in_memory(table)
    modes = table.columns.chosen_modes(count)
    if modes is None and table.columns.size != count:
        raise ValueError(
            f"X has {table.columns.size} columns of scores, but the model has {count} components. "
            "Pass them all, with zeros for those to leave out, or keep their labels."
        )
    return table, np.arange(count) if modes is None else modes
