"""Tables with categorical columns, as numbers and indicators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from fastpca.backends import resources
from fastpca.backends.devices import move_argument_to_host
from fastpca.inputs import lazy
from fastpca.inputs.arrays import check_shape, library_of
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.frames import PandasAxis, PolarsAxis
from fastpca.operators.constant_columns import find_constant_columns

MISSING = "(missing)"
SPARSE_FROM = 16  # columns for each variable


def to_frame(X: Any) -> Table:
    """A table whose values are a pandas frame, of any types."""
    X = lazy.compute(X, "X")
    if library_of(X) == "polars":
        X = X.collect() if hasattr(X, "collect") else X
        frame = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
        table = Table(frame, PolarsAxis(X.shape[:1]), PolarsAxis(X.shape[1:], X.columns))
    elif library_of(X) == "pandas":
        table = Table(X, PandasAxis(X.shape[:1], X.index), PandasAxis(X.shape[1:], X.axes[-1]))
    elif scipy.sparse.issparse(X):
        raise TypeError("X is sparse, but categories must come in a frame or a dense array.")
    else:
        X = move_argument_to_host(X)
        X = np.asarray(X) if hasattr(X, "__array__") else np.array(X, object)
        check_shape(X.shape, "X", many_dimensions=False)
        table = Table(pd.DataFrame(X), Axis(X.shape[:1]), Axis(X.shape[1:]))
    check_shape(table.values.shape, "X", many_dimensions=False)
    if any(dtype.kind == "c" for dtype in table.values.dtypes):
        raise ValueError("Complex data not supported. Pass the real and imaginary parts apart.")
    return table._replace(values=table.values.infer_objects())


def are_categorical(frame: pd.DataFrame) -> list[bool]:
    return [dtype.kind not in "iuf" for dtype in frame.dtypes]


def find_constant_frame_columns(frame: pd.DataFrame) -> np.ndarray:
    """Indices of the constant columns of a numeric frame, each judged in its own precision."""
    dtypes = [
        getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) for dtype in frame.dtypes
    ]
    constants = [np.empty(0, int)]
    for dtype in set(dtypes):
        indices = np.flatnonzero([other == dtype for other in dtypes])
        values = frame.iloc[:, indices].to_numpy(float, na_value=np.nan)
        constants.append(indices[find_constant_columns(values, dtype)])
    return np.sort(np.concatenate(constants))


def has_categories(X: Any) -> bool:
    if lazy.is_dask_frame(X):
        return any(are_categorical(X))
    if library_of(X) in ("pandas", "polars"):
        return any(are_categorical(to_frame(X).values))
    if isinstance(X, list) or (isinstance(X, np.ndarray) and X.dtype.kind == "O"):
        return any(isinstance(item, str | bool) for item in np.asarray(X, object).flat)
    return isinstance(X, np.ndarray) and X.dtype.kind in "bSUT"


def _levels(column: pd.Series) -> pd.Index:
    if column.dtype.kind in "mM":
        raise ValueError(
            f"Column {column.name!r} of X holds times. Leave it out, or turn it into numbers or "
            "text."
        )
    categories = pd.Index(np.asarray(pd.factorize(column, sort=True)[1], object), object)
    return categories.append(pd.Index([MISSING], object)) if column.isna().any() else categories


@dataclass(frozen=True)
class Coding:
    """The categories of each column, or None for a column of numbers."""

    levels: list[Any]

    @staticmethod
    def learn(frame: pd.DataFrame, are_categories: list[bool]) -> "Coding":
        flags = enumerate(are_categories)
        return Coding([_levels(frame.iloc[:, index]) if flag else None for index, flag in flags])

    @property
    def owners(self) -> np.ndarray:
        """The variable of each coded column."""
        sizes = [1 if item is None else len(item) for item in self.levels]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def is_indicator(self) -> np.ndarray:
        return np.array([item is not None for item in self.levels])[self.owners]

    def axis(self, columns: Axis) -> Axis:
        names = [
            str(name) if levels is None else f"{name}={level}"
            for name, levels in zip(
                columns.names() or range(columns.size), self.levels, strict=True
            )
            for level in ([None] if levels is None else levels)
        ]
        if isinstance(columns, PandasAxis):
            return PandasAxis((len(names),), pd.Index(names))
        return PolarsAxis((len(names),), names) if columns.names() else Axis((len(names),))

    def _codes(self, table: Table, index: int) -> np.ndarray:
        codes, seen = pd.factorize(table.values.iloc[:, index])
        seen = pd.Index([*seen, MISSING], object)  # the code of a missing value is -1
        codes, seen_codes = self.levels[index].get_indexer(seen)[codes], codes
        if (codes < 0).any():
            raise ValueError(
                f"Feature {table.columns.describe(index)} of X has the category "
                f"{seen[seen_codes[codes.argmin()]]!r}, which the fitted data lack. "
                "Drop those samples."
            )
        return codes

    def encode(self, table: Table) -> Table:
        (samples, count), starts = (
            table.values.shape,
            self.owners.searchsorted(range(len(self.levels))),
        )
        size, has_numbers = len(self.owners), not self.is_indicator.all()
        column_indices = np.empty((count, samples), np.int64)
        values = np.ones((count, samples), float if has_numbers else np.uint8)
        column_indices[:] = starts[:, None]
        numbers = [index for index, levels in enumerate(self.levels) if levels is None]
        for index in sorted(set(range(count)) - set(numbers)):
            column_indices[index] += self._codes(table, index)
        some = table.values.iloc[:, numbers]
        if any(wrong := are_categorical(some)):
            raise ValueError(
                f"Feature {table.columns.describe(numbers[wrong.index(True)])} of X must hold "
                "numbers, as it did in fit. Convert it."
            )
        values[numbers] = some.to_numpy(float, na_value=np.nan).T
        if size > SPARSE_FROM * count:
            parts = (
                values.T.ravel().astype(float),
                column_indices.T.ravel(),
                np.arange(samples + 1) * count,
            )
            coded = scipy.sparse.csr_array(parts, (samples, size))
        else:
            resources.require_memory(samples * size * values.itemsize, "Coding X", "Select a part.")
            coded = np.zeros((samples, size), values.dtype)
            column_indices += np.arange(samples) * size
            coded.ravel()[column_indices.T] = values.T
        return Table(coded, table.rows, self.axis(table.columns))
