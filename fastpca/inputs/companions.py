"""What comes with each sample of a table: its responses, its covariates or its group."""

from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends.devices import move_argument_to_host
from fastpca.inputs.alignment import align_rows
from fastpca.inputs.arrays import library_of
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.frames import PandasAxis
from fastpca.inputs.labels import get_first_index, get_first_stamps
from fastpca.inputs.tables import in_memory, to_table


def _require_given(y: Any, name: str, model: str) -> None:
    if y is None:
        raise ValueError(f"{model} requires y to be passed, but the target y is None: give {name}.")


def to_companion(y: Any, rows: Axis, model: str, name: str = "y") -> Table:
    """Numbers, in one column or several."""
    _require_given(y, name, model)
    if library_of(y) == "xarray" and hasattr(rows, "dims"):
        from fastpca.containers.cf.decoding import decode_field
        from fastpca.inputs.flattening import paired

        y = paired(decode_field(y), rows, name, "X").transpose(*rows.dims, ...)  # type: ignore[arg-type]
    table = in_memory(
        to_table(
            y, name, getattr(rows, "dims", None) if library_of(y) == "xarray" else None, series=True
        )
    )
    return align_rows(table, rows, name)


def get_row_axis(y: Any, row_count: int) -> Axis:
    """The rows of a container whose values need not be numbers."""
    if get_first_stamps(y) is not None:
        from fastpca.inputs.flattening import get_first_axis

        return get_first_axis(y)
    index = get_first_index(y)
    return Axis((row_count,)) if index is None else PandasAxis((row_count,), index)


def to_companion_frame(y: Any, rows: Axis, name: str) -> Table:
    """One column or several, of numbers or categories, as a table whose values are a frame."""
    from fastpca.inputs.categories import to_frame

    if library_of(y) == "xarray" and hasattr(rows, "dims") and set(rows.dims) <= set(y.dims):
        y = y.transpose(*rows.dims, ...)
    columns = y = move_argument_to_host(y)
    if np.ndim(y) == 1:
        is_series = library_of(y) in ("pandas", "polars")
        columns = y.to_frame() if is_series else np.asarray(y)[:, None]
    table = to_frame(columns)
    if library_of(y) == "xarray":
        table = table._replace(rows=get_row_axis(y, table.rows.size))
    return align_rows(table, rows, name)


def to_groups(
    y: Any, rows: Axis, model: str, name: str = "y", least: int = 2, may_be_numbers: bool = False
) -> tuple[Any, Any]:
    """The sorted labels of the groups, and the position among them of each sample's."""
    import pandas
    from sklearn.exceptions import DataConversionWarning

    _require_given(y, name, model)
    values = np.asarray(move_argument_to_host(y))
    if values.ndim == 2 and values.shape[1] == 1:
        text = "A column-vector y was passed when a 1d array was expected. It is flattened."
        exceptions.warn(text, DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} should be a 1d array of labels, not of shape {values.shape}.")
    values = align_rows(Table(values, get_row_axis(y, len(values)), Axis(())), rows, name).values
    codes, classes = pandas.factorize(values, sort=True)
    if (codes < 0).any():
        raise ValueError(
            f"{name} is missing (NaN) at sample {rows.describe(int(codes.argmin()))}. Drop it."
        )
    is_real = classes.dtype.kind == "f" and not may_be_numbers
    if is_real and not (np.isfinite(classes) & (classes == classes.round())).all():
        raise ValueError(
            f"Unknown label type: {name} holds continuous numbers or infinity, but must label "
            "groups. Bin it, or turn it into text."
        )
    if len(classes) < least:
        raise ValueError(f"{name} has only one class, but {model} needs {least} or more.")
    return np.asarray(classes, values.dtype), codes
