"""What every linear regression offers."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_dense, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs import lazy
from fastpca.inputs.alignment import align_columns
from fastpca.inputs.axes import Table
from fastpca.inputs.companions import to_companion
from fastpca.inputs.tables import to_fitted_table, to_lazy_table
from fastpca.inputs.weights import sample_weights
from fastpca.models.base import Model
from fastpca.models.derived import EngineOptions, real_values
from fastpca.models.prepared import Result
from fastpca.models.preparing import Analysed, Preparation, prepare
from fastpca.models.projection import Mapping, project
from fastpca.models.spans import require_real
from fastpca.solvers.deflation import ComponentRequest

WELL_POSED = 1e-6  # down to this share of the first eigenvalue, cross-products are exact enough


class Problem(NamedTuple):
    table: Table
    responses: Table
    y: np.ndarray  # centred: samples by responses
    mean: np.ndarray  # of the responses


@dataclass(repr=False, eq=False)
class RegressionOptions(EngineOptions):
    _: KW_ONLY
    standardize: Any = False

    def _prepare(self, backend: Backend, table: Table, goal: ComponentRequest | None) -> Analysed:
        recipe = self._pca(None, standardize=self.standardize)._recipe()
        return prepare(backend, table, recipe, None, None, True, goal)

    def _problem(self, X: Any, y: Any, dim: Any = None) -> Problem:
        table = cast(Model, self)._check_units(to_lazy_table(X, "X", dim))
        name = type(self).__name__
        require_real(table.values, name)
        responses = to_companion(y, table.rows, name)
        self._divisor(table)
        values = real_values(responses, name, "y")
        mean = values.mean(axis=0)
        return Problem(table, responses, values - mean, mean)


class Regression(MultiOutputMixin, RegressorMixin, Model):
    """`coef_` has the shape (p,) for one response, and (responses, p) for a table of them."""

    backend: str
    n_samples_: Any

    def _problem(self, X: Any, y: Any, dim: Any = None) -> Problem:
        raise NotImplementedError

    def _regress(self, problem: Problem) -> None:
        raise NotImplementedError

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Regress y on X.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Responses. Required. Labeled rows are matched to those of `X` by label.

        Returns
        -------
        self
            The fitted model.
        """
        self._regress(self._problem(X, y, dim))
        return self

    def _keep_slopes(self, problem: Problem, slopes: np.ndarray, mean: np.ndarray) -> None:
        """Responses by features, in the units of the data, and the features' mean."""
        self._slopes_of_y, self._centres = slopes, (mean, problem.mean)
        self._columns, self._responses = problem.table.columns, problem.responses.columns
        self.coef_, self.intercept_ = (
            self._shaped(slopes),
            self._shaped(problem.mean - slopes @ mean),
        )
        self.n_samples_ = len(problem.y)
        self._name_features(self._columns)

    def _shaped(self, values: np.ndarray) -> Any:
        return values if self._responses.shape else values[0]

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict(self, X: Any) -> Any:
        """Predict the responses, ``X @ coef_.T + intercept_``.

        Returns
        -------
        array-like of shape (n_samples,) or (n_samples, n_targets)
            The predictions, with the row labels of `X`.
        """
        self._require_fit()
        table, (mean, level) = to_fitted_table(X, self._columns, type(self).__name__), self._centres
        require_real(table.values, type(self).__name__)
        ones, slopes = np.ones(len(mean)), self._slopes_of_y
        own = Preparation(mean, ones, ones, ones == 0, None)
        mapping = Mapping(own, slopes, slopes, np.empty(0, int), slopes[:, :0])

        def job(backend: Backend) -> tuple[Any]:
            return (project(backend, table.streamed(backend), mapping, np.ones(len(slopes))),)

        found = to_host(backends.run(self.backend, table.values, job)[0]) + level
        return table.rows.wrap(lazy.as_given(found, table.values), self._responses, "")

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination of `predict`.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Observed responses. Labeled rows are matched to those of `X` by label.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Weight of each sample. None means equal weights.

        Returns
        -------
        float
            R squared, averaged over the responses.
        """
        self._require_fit()
        rows = to_fitted_table(X, self._columns, type(self).__name__).rows
        responses = to_companion(y, rows, type(self).__name__)
        if self._responses.size > 1:
            responses = align_columns(responses, self._responses, "y")
        return super().score(X, to_dense(responses.values), sample_weights(sample_weight, rows))

    def coefficients(self) -> Any:
        """Return the regression coefficients, with the labels of the features.

        Returns
        -------
        array-like of shape (n_features,) or (n_features, n_targets)
            The transpose of `coef_`.
        """
        self._require_fit()
        if not self._responses.shape:
            return self._columns.alone(self._slopes_of_y[0].copy(), "coefficients")
        return self._columns.wrap(self._slopes_of_y.T.copy(), self._responses, "coefficients")

    def _slope_results(self) -> Iterator[Result]:
        yield (
            "coefficients",
            "regression coefficients",
            self.coefficients(),
            ("feature", "response"),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.regressor_tags.poor_score = True
        return tags
