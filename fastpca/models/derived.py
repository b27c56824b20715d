"""Models of a table that are built on a decomposition from the engine, and work on the host."""

from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import all_to_host, is_sparse, to_dense, to_host
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import to_goal
from fastpca.inputs.tables import in_memory, to_fitted_table, to_table
from fastpca.inputs.values import refuse_column, survey
from fastpca.models.fitting import Fit
from fastpca.models.linear import LinearModel
from fastpca.models.pca import PCA
from fastpca.models.preparing import Preparation
from fastpca.models.projection import Mapping, project
from fastpca.models.recipe import require_samples
from fastpca.models.spans import require_real
from fastpca.operators.constant_columns import snap_constant_columns
from fastpca.operators.scanning import FirstPassPlan
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverInfo, SolverOptions
from fastpca.solvers.precision import select_gram_dtype
from fastpca.solvers.svd import SVDResult, compute_svd


@dataclass(repr=False, eq=False)
class EngineOptions:
    n_components: Any = None
    _: KW_ONLY
    solver: str = "auto"
    backend: str = "auto"
    tol: float | None = None
    random_state: Any = 0

    def _options(self) -> SolverOptions:
        return SolverOptions(self.solver, self.tol, self.random_state)

    def _divisor(self, table: Table) -> int:
        """Of a variance. It refuses bad options and a single sample before any work."""
        self._options()
        require_samples(table.rows.size)
        return table.rows.size - 1

    def _pca(self, count: Any, **options: Any) -> PCA:
        engine = {
            name: getattr(self, name) for name in ("solver", "backend", "tol", "random_state")
        }
        return PCA(count, **engine | options)

    def _decompose(
        self, values: np.ndarray, count: int, center: bool = True, weights: Any = None
    ) -> tuple[SVDResult, np.ndarray]:
        """The leading singular values and right vectors of a matrix on the host, and its mean."""
        table, options = plain_table(values), self._options()

        def job(backend: Backend) -> tuple[Any, ...]:
            own = table.loaded(backend)
            ahead = FirstPassPlan(
                select_gram_dtype(own.values, ComponentRequest(count), self.solver)
            )
            data, moments, mean, *_ = survey(backend, own, center, weights, ahead=ahead)
            svd_result = compute_svd(data, moments, center, ComponentRequest(count), options, False)
            return svd_result.values, svd_result.right, svd_result.norm, svd_result.info, mean

        singular, right, norm, info, mean = backends.run(self.backend, values, job, count)
        return SVDResult(singular, right, None, norm, info), mean


def on_host(backend: str, values: Any, job: Any, count: int) -> Any:
    """As `backends.run`, with all results on the host."""
    return all_to_host(backends.run(backend, values, job, count))


def info_of(backend: Backend, route: str) -> SolverInfo:
    """Of work in double precision that has no residuals to tell."""
    progress = backend.progress
    return SolverInfo(
        (route,), backend.name, "float64", round(progress.passes), np.zeros(1), progress.chunks
    )


def plain_table(values: Any) -> Table:
    return Table(values, Axis(values.shape[:1]), Axis(values.shape[1:]))


def real_values(
    table: Table,
    model: str,
    name: str = "X",
    dense: bool = True,
    is_checked: bool = True,
    *,
    is_scaled: bool = False,
) -> Any:
    """Finite, in double precision and on the host. They may be the user's own.

    `is_scaled` makes constant columns exact, as the conversion hides the precision of the data.
    """
    require_real(table.values, model)
    values = to_host(in_memory(table).values)
    if dense and is_sparse(values):
        backends.resources.require_memory(
            8.0 * values.shape[0] * values.shape[1],
            f"A dense copy of {name}",
            "Select a part of it.",
        )
        values = to_dense(values)
    values = values.astype(float, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.ones(values.shape[0]) @ values if is_checked else np.zeros(1)
    if not np.isfinite(sums).all():
        column, table = int(np.isfinite(sums).argmin()), table._replace(values=values)
        refuse_column(table, column, False, name, "Drop those samples, or fill them with fp.PCA.")
    if is_scaled and not is_sparse(values):
        return snap_constant_columns(values, table.values.dtype)
    return values


def by_feature(columns: Axis, values: np.ndarray, name: str, chosen: Any = None) -> Any:
    """Modes by features, labelled and turned: a row for each feature, as in a printed table."""
    modes = (
        columns.modes(len(values))
        if chosen is None
        else columns.modes(max(chosen) + 1).take(chosen)
    )
    if len(columns.fields) > 1:
        return modes.wrap(values, columns, name)
    return columns.wrap(values.T, modes, name)


class Derived(LinearModel):
    standardize: Any = False
    resampling_unit: str | None = "rows"
    n_components: Any

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        return to_table(X, "X", dim)

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Fit the model to X.

        Parameters
        ----------
        X : array-like
            Training data of shape (n_samples, n_features), unless the class describes another form.

        Returns
        -------
        self
            The fitted model.
        """
        self._analyse(self._check_units(self._read(X, y, dim)))
        return self

    def _analyse(self, table: Table) -> None:
        raise NotImplementedError

    def _fit(self, table: Table, sample_weight: Any, with_scores: bool) -> None:
        if sample_weight is not None:
            raise ValueError(f"A {type(self).__name__} takes no sample_weight. Leave it out.")
        self._analyse(table)

    def _replica(self, count: int) -> Self:
        return clone(self).set_params(n_components=self.n_components_)

    def _fit_pca(self, pca: PCA, table: Table, weights: Any = None) -> None:
        """It may have been given a number of components that the user did not ask for."""
        with exceptions.suppress_warnings() if self.n_components is None else nullcontext():
            pca._fit(table, weights, False)

    def _wanted(self, table: Table, most: int) -> Any:
        """The components to ask the engine for, if the method leaves at `most` so many."""
        samples, features = table.values.shape
        require_samples(samples)
        most = int(min(most, samples - 1))
        reason = (
            f"the method leaves {most} dimension(s) of n_samples={samples} and "
            f"n_features={features}"
        )
        if most < 1:
            raise ValueError(f"X has no components: {reason}. Check the selection.")
        to_goal(self.n_components, most, reason, allow_share=True)
        return most if self.n_components is None else self.n_components

    def _along(self, table: Table, filters: np.ndarray) -> np.ndarray:
        """The products of the prepared samples with other rows than the model's own."""
        mapping, ones = self._mapping()._replace(filters=filters), np.ones(len(filters))

        def job(backend: Backend) -> tuple[Any]:
            return (project(backend, table.streamed(backend), mapping, ones),)

        return on_host(self.backend, table.values, job, 0)[0]

    def _learn(
        self, table: Table, preparation: Preparation, modes: tuple[np.ndarray, np.ndarray],
        variances: np.ndarray, total: float, samples: int | None, info: SolverInfo,
        weighting: str = "none",
    ) -> None:  # fmt: skip
        """`modes` are the patterns and the filters, for the prepared data."""
        mapping = Mapping(preparation, *modes, np.empty(0, int), np.empty((len(variances), 0)))
        divisor = np.nan if samples is None else samples - getattr(self, "ddof", 1)
        self._keep(Fit(mapping, variances, total, samples, divisor, info), table, weighting)


class Encoded(Derived):
    """A PCA of some function of the table, which new data go through too."""

    resampling_unit: str | None = None
    _input: Axis

    def _encode(self, table: Table) -> Table:
        raise NotImplementedError

    def _decode(self, values: np.ndarray) -> np.ndarray:
        return values

    def inverse_transform(self, X: Any, **options: Any) -> Any:
        """Reconstruct data from scores, and undo the model's transformation of the input.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Scores. Labeled scores may hold any subset of the modes.
        **options : dict
            `normalized` and `with_mean`, as in `PCA.inverse_transform`.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The reconstruction. `CorrespondenceAnalysis` returns row profiles, and a categorical
            variable is returned as its indicator columns.
        """
        table = to_fitted_table(super().inverse_transform(X, **options), self._columns, "")
        return table.rows.wrap(self._decode(to_host(in_memory(table).values)), self._columns, "")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _read_new(self, X: Any) -> Table:
        self._require_fit()
        return self._encode(to_fitted_table(X, self._input, type(self).__name__))

    def _take(self, pca: PCA, columns: Axis) -> None:
        self._adopt(pca)
        self._input = columns
        self._name_features(columns)

    def fill(self, X: Any) -> Any:
        """Raise a TypeError, because this model cannot impute missing values.

        Parameters
        ----------
        X : array-like
            Ignored. Use ``PCA(missing="fill")`` to impute.
        """
        raise TypeError(f"A {type(self).__name__} cannot fill gaps. Use fp.PCA(missing='fill').")
