"""Coordinates of samples from their similarities, which distance and kernel models share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Axis, Table, mode_names
from fastpca.inputs.counts import to_goal
from fastpca.inputs.hermitian import check_hermitian, to_square_table
from fastpca.inputs.tables import to_fitted_table, to_table
from fastpca.limits import require_within_limit
from fastpca.models.base import Model
from fastpca.models.covariance import is_indefinite
from fastpca.models.derived import EngineOptions, real_values
from fastpca.models.prepared import MODES, Result
from fastpca.models.projection import whitening
from fastpca.operators.similarity import STRIP_BYTES, Filler, Similarity, fill_in_tiles
from fastpca.solvers.eigh import compute_eigh, require_eigh_memory
from fastpca.solvers.options import SolverInfo
from fastpca.solvers.problem import compute_relative_residuals
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import slices

WHOLE_UP_TO = 1000  # samples, of which every eigenvalue is found
INDEFINITE_WHOLE_UP_TO = 3000  # the same if some are negative, which takes a few seconds
ZERO = 1e-11  # of the largest eigenvalue


@dataclass(repr=False, eq=False)
class Embedding(EngineOptions, TransformerMixin, Model):
    """A subclass says how alike two sets of samples are."""

    @property
    def _may_be_negative(self) -> bool:
        """Whether the matrix can have negative eigenvalues."""
        return True

    @property
    def _is_given(self) -> bool:
        """Whether X is the square matrix itself."""
        raise NotImplementedError

    def _filler(self, reference: np.ndarray) -> Callable[[np.ndarray], Filler]:
        """For the fitted samples, a function of other samples that gives their similarities."""
        raise NotImplementedError

    def _read(self, X: Any) -> tuple[Table, np.ndarray]:
        table = to_square_table(X, "X") if self._is_given else self._check_units(to_table(X))
        self._divisor(table)
        values = real_values(table, type(self).__name__, is_checked=not self._is_given)
        if self._is_given:
            table = table._replace(values=values)
            backends.run(
                self.backend,
                values,
                lambda backend: (check_hermitian(backend, table.loaded(backend), "X"),),
            )
        return table, values

    def _compute_spectrum(
        self, operator: Similarity, routes: list[str], largest: float
    ) -> tuple[np.ndarray | None, float]:
        """Every eigenvalue if that is affordable; and the lowest, or else a bound just above it."""
        if not self._may_be_negative:
            return None, 0.0
        if operator.size > WHOLE_UP_TO and routes[-1] != "full":
            lowest = operator.lowest_seen()
            if (
                not is_indefinite(lowest, largest)
                or operator.size > INDEFINITE_WHOLE_UP_TO
                or not operator.backend.has_memory_for(24 * operator.size**2)
            ):
                return None, lowest
        values = np.linalg.eigvalsh(to_host(operator.to_dense()))[::-1]
        return values, float(values[-1])

    def _describe_spectrum(self) -> list[str]:
        """Lines of the summary about negative eigenvalues."""
        lowest, largest = self.smallest_eigenvalue_, self.eigenvalues_[0]
        if not is_indefinite(lowest, largest):
            return []
        lines = [
            f"no points have exactly these distances: the lowest eigenvalue is {lowest:.4g}, "
            f"{-lowest / largest:.1%} of the first in size"
        ]
        if np.isnan(self.explained_variance_ratio_).any():
            lines.append("the shares need every eigenvalue: fit with solver='full'")
        return lines

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the coordinates of the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            Training data, or the precomputed kernel matrix.

        Returns
        -------
        self
            The fitted model.
        """
        (table, values), options = self._read(X), self._options()
        size = len(values)
        require_within_limit(
            "kernel_samples", size, type(self).__name__, "fit a subsample and transform the rest"
        )
        reason = f"n_samples={size} points span {size - 1} dimension(s)"
        goal = to_goal(self.n_components, size - 1, reason, allow_share=True)
        fill = self._filler(values)(values)

        def job(backend: Backend) -> tuple[Any, ...]:
            require_eigh_memory(backend, size, goal.count, options.solver, 8)
            operator, routes = Similarity(backend, size, fill), list[str]()
            if not (is_finite := to_host(backend.xp.isfinite(operator.means))).all():
                raise ValueError(
                    f"Sample {table.rows.describe(int(is_finite.argmin()))} of X has no finite "
                    "distance or similarity to some other. Drop samples of zeros, or rescale X."
                )
            eigh_result = compute_eigh(operator, goal.count, options, operator.dtype, routes)
            floor = max(
                ZERO * eigh_result.values[0],
                operator.estimate_rounding_error(eigh_result.values[:1], np.zeros(1))[0],
            )
            kept = np.where(eigh_result.values > floor, eigh_result.values, 0)
            info = SolverInfo(
                tuple(routes),
                backend.name,
                "float64",
                1,
                compute_relative_residuals(eigh_result.residuals, kept),
            )
            return (
                kept,
                eigh_result.vectors,
                operator.means,
                operator.trace,
                info,
                [self._compute_spectrum(operator, routes, kept[0])],
            )

        # The backend is chosen for the size of the similarities, not of X.
        square = np.broadcast_to(0.0, (size, size))
        found, vectors, means, total, info, [lowest] = backends.run(self.backend, square, job)
        if not found[0]:
            raise ValueError("X has no variance: all its samples are alike. Check the selection.")
        spectrum, smallest = lowest
        if is_indefinite(smallest, found[0]):  # the trace is then less than the total variance
            total = found.sum() if goal.count == size - 1 else np.nan
            total = total if spectrum is None else spectrum.clip(0).sum()
        rank = int(np.count_nonzero(found))
        count = min(goal.count_required(found, total) or rank, rank)
        if goal.variance_ratio is None and self.n_components is not None:
            count = goal.count
        if count > rank:
            exceptions.warn(
                f"n_components={count} exceeds the {rank} positive eigenvalue(s). The coordinates "
                "beyond them are zero."
            )
        vectors = np.array(vectors[:count])
        fix_signs(NumpyBackend(0), vectors[:rank])
        self._keep(table, found[:count], vectors.T * found[:count] ** 0.5, total, info)
        self.spectrum_, self.smallest_eigenvalue_ = spectrum, smallest
        self._means, self._reference = means, None if self._is_given else values.copy()
        return self

    def _keep(self, table: Table, values: Any, scores: Any, total: float, info: SolverInfo) -> None:
        self.eigenvalues_, self.embedding_, self.info_ = values, scores, info
        self.n_samples_, self.n_components_ = scores.shape
        self.explained_variance_ = values / (self.n_samples_ - 1)
        self.explained_variance_ratio_ = values / total
        self._rows, self._columns = table.rows, table.columns
        self._name_features(table.columns)

    def _coordinates(self, table: Table) -> np.ndarray:
        values = real_values(table, type(self).__name__)
        fill = self._filler(values if self._reference is None else self._reference)(values)
        weights = self.embedding_ * whitening(self.eigenvalues_) ** 2
        scores, size = np.empty((len(values), self.n_components_)), self.n_samples_
        with NumpyBackend(len(values) * size) as backend:
            for part in slices(len(values), max(STRIP_BYTES // (32 * size), 1)):
                strip = fill_in_tiles(backend, fill, part, slice(0, size))
                strip -= self._means
                scores[part] = (strip - strip.mean(axis=1, keepdims=True)) @ weights
        if not (is_finite := np.isfinite(scores).all(axis=1)).all():
            raise ValueError(
                f"Sample {table.rows.describe(int(is_finite.argmin()))} of X has no finite "
                "distance or similarity to the fitted ones. Drop it, or rescale X."
            )
        return scores

    def _wrap(self, scores: np.ndarray, rows: Axis) -> Any:
        return rows.wrap(scores, rows.modes(self.n_components_), "scores")

    def transform(self, X: Any) -> Any:
        """Compute the coordinates of new samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New data. A precomputed matrix has one column for each training sample.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The coordinates, in the container type of `X`.
        """
        self._require_fit()
        table = to_fitted_table(X, self._columns, type(self).__name__)
        scores = self._coordinates(table)
        return scores if self._has_chosen_output() else self._wrap(scores, table.rows)

    @add_shared_entries()
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit the model and return the coordinates of the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            Training data, or the precomputed matrix.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The coordinates, in the container type of `X`.
        """
        self.fit(X)
        return self.embedding_.copy() if self._has_chosen_output() else self.scores()

    def scores(self) -> Any:
        """Return the coordinates of the training samples.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            `embedding_`, in the container type of the training data.
        """
        self._require_fit()
        return self._wrap(self.embedding_.copy(), self._rows)

    @add_shared_entries()
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the coordinates.

        Returns
        -------
        ndarray of shape (n_components,)
            The strings "PC1", "PC2" and so on.
        """
        self._check_names(input_features)
        return np.array(mode_names(self.n_components_), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = bool(self._is_given), True
        return tags

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        shares = self.explained_variance_ratio_
        return {
            "eigenvalue": (self.eigenvalues_, ".6g"),
            "share": (shares, ".1%"),
            "cumulative": (shares.cumsum(), ".1%"),
        }

    def _results(self) -> Iterator[Result]:
        yield "scores", "coordinates of the samples", self.scores(), ("sample", "mode")
        yield (
            "eigenvalues",
            "eigenvalues",
            self._rows.by_mode(self.eigenvalues_, "eigenvalues"),
            MODES,
        )
