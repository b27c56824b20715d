"""What every model has: a state of being fitted, and a summary for terminals and notebooks."""

from html import escape
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.units import require_common_units

SUMMARY_MODES = 20


def require_fitted(model: Any) -> None:
    if not hasattr(model, "fit"):
        raise TypeError(
            f"model must be a fitted model, not a {type(model).__name__}. Pass fp.PCA().fit(X) "
            "first, and the data second."
        )
    if hasattr(model, "_require_fit"):
        model._require_fit()


class Model(BaseEstimator):
    resampling_unit: str | None = None  # what `bootstrap` and `leave_one_out` may resample
    _needs_common_units = True  # False if the fit converts units or is invariant to them
    _numbers_rows = True  # of the summary, as modes

    def __sklearn_is_fitted__(self) -> bool:
        return "n_components_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _state(self) -> dict[str, Any]:
        """The attributes that `save` checks against the schema, and stores."""
        return self.__dict__

    def _check_units(self, table: Table) -> Table:
        """Return `table`, unless the fit would depend on the units of its combined fields."""
        if len(table.columns.fields) > 1 and self._needs_common_units:
            parameters = self.get_params(deep=False)
            if not parameters.get("standardize"):
                require_common_units(
                    table.columns, type(self).__name__, can_standardize="standardize" in parameters
                )
        return table

    def _name_features(self, columns: Axis) -> None:
        """Set the attributes by which scikit-learn knows a model's input."""
        self.n_features_in_, names = columns.size, columns.names()
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _check_names(self, names: Any) -> None:
        """Those that scikit-learn passes to `get_feature_names_out`."""
        self._require_fit()
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to the {self.n_features_in_} features "
                "seen in fit."
            )
        if names is not None and not np.array_equal(
            names, getattr(self, "feature_names_in_", names)
        ):
            raise ValueError("input_features is not equal to feature_names_in_.")

    def _has_chosen_output(self) -> bool:
        """Whether `set_output` or scikit-learn's settings pick the container of the scores."""
        is_chosen = "transform" in getattr(self, "_sklearn_output_config", {})
        return is_chosen or get_config()["transform_output"] != "default"

    def _heading(self) -> list[str]:
        """Some lines that describe the analysis."""
        raise NotImplementedError

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        """By the title of each column, its value for each mode and its format."""
        raise NotImplementedError

    def _cells(self) -> list[list[str]]:
        columns = self._table()
        count = len(next(iter(columns.values()))[0])
        shown = range(count) if count <= SUMMARY_MODES + 2 else [*range(SUMMARY_MODES), count - 1]
        rows = [
            [str(i + 1), *(format(values[i], form) for values, form in columns.values())]
            for i in shown
        ]
        if len(rows) < count:
            rows.insert(-1, ["...", *[""] * len(columns)])
        return [row[not self._numbers_rows :] for row in [["mode", *columns], *rows]]

    def summary(self) -> str:
        """Return a description of the analysis and a table of its results.

        Returns
        -------
        str
            The text that ``print(model)`` shows.
        """
        self._require_fit()
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["   ".join(map(str.rjust, row, widths)).rstrip() for row in cells]
        return "\n".join(self._heading() + lines)

    def __str__(self) -> str:
        return self.summary() if self.__sklearn_is_fitted__() else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": self.summary(), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_()
        title, *notes = map(escape, self._heading())
        rows = "".join(
            "<tr>"
            + "".join(f'<{tag} style="text-align:right">{escape(cell)}</{tag}>' for cell in row)
            + "</tr>"
            for index, row in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        )
        return f"<div><p>{'<br>'.join([f'<b>{title}</b>', *notes])}</p><table>{rows}</table></div>"
