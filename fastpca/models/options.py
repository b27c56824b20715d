"""The options that models share, and how they read their data."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastpca.inputs.axes import Table
from fastpca.inputs.counts import DefaultCount
from fastpca.inputs.tables import is_labelled_field, to_lazy_table
from fastpca.models.recipe import Recipe
from fastpca.solvers.options import SolverOptions


@dataclass(repr=False, eq=False)
class TableOptions:
    n_components: Any = None
    _: KW_ONLY
    center: bool = True
    standardize: Any = False
    weights: Any = None
    missing: Any = "raise"
    ddof: float = 1
    solver: str = "auto"
    backend: str = "auto"
    tol: float | None = None
    random_state: Any = 0

    _is_for_fields = False
    _takes_series = False  # of one dimension
    _default_n_components = 0  # the limit of n_components="auto", for models that accept it

    def _get_n_components(self) -> Any:
        is_auto = isinstance(self.n_components, str) and self.n_components == "auto"
        if is_auto and self._default_n_components:
            return DefaultCount(self._default_n_components)
        return self.n_components

    def _recipe(self) -> Recipe:
        return Recipe(
            self._get_n_components(), self.center, self.standardize, getattr(self, "whiten", False),
            self.ddof, SolverOptions(self.solver, self.tol, self.random_state), self._is_for_fields,
            self.missing, getattr(self, "anomalies", None), getattr(self, "detrend", False),
            getattr(self, "pool_members", False),
        )  # fmt: skip

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        # xeofs takes the dimension second, and ignoring it would analyse something else.
        names = [y] if isinstance(y, str) else y
        if dim is None and isinstance(names, Sequence) and names and is_labelled_field(X):
            dims = (X[0] if isinstance(X, list | tuple) else X).dims
            dim = y if isinstance(y, str) or all(name in dims for name in names) else None
        return to_lazy_table(X, "X", dim, self._is_for_fields, self._takes_series)


@dataclass(repr=False, eq=False)
class FieldOptions(TableOptions):
    n_components: Any = "auto"
    _: KW_ONLY
    weights: Any = "auto"
    anomalies: Any = None
    detrend: bool = False
    pool_members: bool = False

    _is_for_fields = True
    _default_n_components = 10
