"""pandas and polars frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.inputs import lazy
from fastpca.inputs.arrays import as_numbers, check_shape, library_of
from fastpca.inputs.axes import Axis, Stamps, Table, mode_names
from fastpca.inputs.labels import align_to_labels
from fastpca.inputs.matching import convert_index_to_stamps
from fastpca_kernels.matrices import Array

_DATES = ("datetime64", "datetime", "date", "period")


@dataclass(frozen=True)
class PolarsAxis(Axis):
    labels: Any = None  # polars has none for rows

    def names(self) -> list[Any] | None:
        return None if self.labels is None else list(self.labels)

    def modes(self, count: int) -> Axis:
        return PolarsAxis((count,), mode_names(count))

    def numbered(self, count: int, name: str) -> Axis:
        return PolarsAxis((count,))

    def labelled(self, labels: dict[str, np.ndarray]) -> Axis:
        first, *others = labels.values()
        return super().labelled(labels) if others else PolarsAxis(first.shape, first.tolist())

    def take(self, positions: np.ndarray) -> Axis:
        return PolarsAxis(positions.shape, self.labels and [self.labels[i] for i in positions])

    def wrap(self, values: Array, columns: Axis | None, name: str, units: str | None = None) -> Any:
        import polars

        if columns is None:
            return polars.Series(name, values)
        if not columns.shape:
            return polars.Series(name or str((columns.names() or [""])[0]), values[:, 0])
        names = columns.names()
        return polars.DataFrame(values, names and [str(name) for name in names], orient="row")

    def get_index(self) -> Any:
        import pandas

        return None if self.labels is None else pandas.Index(self.labels, tupleize_cols=False)

    def arrange(self, weights: Any, name: str) -> Any:
        return super().arrange(align_to_labels(weights, self.labels, name, strict=True), name)


@dataclass(frozen=True)
class PandasAxis(PolarsAxis):
    def describe(self, position: int) -> str:
        return repr(self.labels[position : position + 1].tolist()[0])

    def modes(self, count: int) -> Axis:
        import pandas

        return PandasAxis((count,), pandas.Index(mode_names(count)))

    def numbered(self, count: int, name: str) -> Axis:
        import pandas

        return PandasAxis((count,), pandas.RangeIndex(count, name=name))

    def labelled(self, labels: dict[str, np.ndarray]) -> Axis:
        import pandas

        index = pandas.MultiIndex.from_product(list(labels.values()), names=list(labels))
        return PandasAxis(index.shape, index if len(labels) > 1 else index.get_level_values(0))

    def stamps(self, name: Any) -> Stamps | None:
        import pandas

        labels = self.labels
        if isinstance(labels, pandas.MultiIndex):
            levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
            dates = [level for level in levels if level.inferred_type in _DATES]
            if not dates:
                return None
            labels = dates[0]
        return convert_index_to_stamps(labels)

    def take(self, positions: np.ndarray) -> Axis:
        return PandasAxis(positions.shape, self.labels[positions])

    def time_order(self) -> np.ndarray | None:
        if self.labels.inferred_type not in _DATES:
            return None
        return np.asarray(self.labels.argsort(kind="stable"))

    def wrap(self, values: Array, columns: Axis | None, name: str, units: str | None = None) -> Any:
        import pandas

        values = lazy.compute(values, "the result as a pandas frame")
        if columns is None:
            return pandas.Series(values, self.labels, name=name)
        if not columns.shape:
            return pandas.Series(
                values[:, 0], self.labels, name=name or (columns.names() or [None])[0]
            )
        labels = columns.labels if isinstance(columns, PandasAxis) else columns.names()
        return pandas.DataFrame(values, self.labels, labels, copy=False)

    def get_index(self) -> Any:
        return self.labels


def _refuse_columns(columns: list[Any], name: str, remedy: str) -> None:
    if columns:
        shown = ", ".join(map(repr, columns[:5])) + (", ..." if len(columns) > 5 else "")
        raise ValueError(
            f"{name} has columns that are not numbers: {shown}. "
            f"Convert them, or keep the others with {name}.{remedy}."
        )


def _pandas_values(X: Any, name: str) -> np.ndarray:
    if any(dtype.kind not in "biufc" for dtype in set(X.dtypes)):
        X = X.infer_objects()
        others = [label for label, dtype in X.dtypes.items() if dtype.kind not in "biufc"]
        _refuse_columns(others, name, "select_dtypes('number')")
    dtypes = set(X.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return X.to_numpy(np.result_type(*dtypes))
    is_single = all(dtype.type is np.float32 for dtype in dtypes)
    is_complex = any(dtype.kind == "c" for dtype in dtypes)
    return X.to_numpy(
        np.float32 if is_single else complex if is_complex else float, na_value=np.nan
    )


def _polars_values(X: Any, name: str) -> np.ndarray:
    import polars

    dtypes = X.dtypes  # the schema and a cast each take long on a wide frame
    if set(map(type, dtypes)) in ({polars.Float32}, {polars.Float64}):
        return X.to_numpy()
    wrong = {type(each) for each in dtypes if not each.is_numeric()} - {polars.Boolean}
    others = [label for label, dtype in zip(X.columns, dtypes, strict=True) if type(dtype) in wrong]
    _refuse_columns(others, name, "select(polars.selectors.numeric())")
    return X.cast(polars.Float64).to_numpy()


def from_frame(X: Any, name: str) -> Table:
    X = X.collect() if type(X).__name__ == "LazyFrame" else X
    check_shape(X.shape, name, many_dimensions=False)
    rows, columns = X.shape[:1], X.shape[1:]
    if library_of(X) == "polars":
        return Table(_polars_values(X, name), PolarsAxis(rows), PolarsAxis(columns, X.columns))
    values = as_numbers(_pandas_values(X, name), name)
    return Table(values, PandasAxis(rows, X.index), PandasAxis(columns, X.columns))
