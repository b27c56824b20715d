"""A covariance matrix on the host, for methods that look at it again and again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import all_to_host, to_dense, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.inputs.axes import Table
from fastpca.inputs.hermitian import to_square_table
from fastpca.inputs.weights import column_weights, frequencies_of
from fastpca.limits import require_within_limit
from fastpca.models.covariance import is_indefinite
from fastpca.models.derived import info_of, on_host
from fastpca.models.options import TableOptions
from fastpca.models.pca import PCA
from fastpca.models.preparing import Analysed, Preparation, prepare
from fastpca.models.spans import leading, require_real
from fastpca.operators.streamed_gram import build_gram_operator
from fastpca.operators.tiles import Tiles, widen
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverInfo, SolverOptions


@dataclass(frozen=True)
class Scatter:
    """S itself, or for wide data rows R with ``S = R.T @ R``."""

    matrix: Any = None
    root: Any = None

    @property
    def size(self) -> int:
        return (self.root if self.matrix is None else self.matrix).shape[1]

    @cached_property
    def diagonal(self) -> np.ndarray:
        if self.matrix is None:
            return np.einsum("ij,ij->j", self.root, self.root)
        return self.matrix.diagonal().copy()

    def times(self, vectors: np.ndarray, among: Any = slice(None)) -> np.ndarray:
        """``vectors @ S[among]``."""
        if self.matrix is None:
            return vectors @ self.root[:, among].T @ self.root
        return vectors @ self.matrix[among]

    def block(self, among: np.ndarray) -> np.ndarray:
        if self.matrix is None:
            return (some := self.root[:, among]).T @ some
        return self.matrix[among[:, None], among]

    def to_dense(self) -> np.ndarray:
        backends.resources.require_memory(
            32.0 * self.size**2, "The covariance matrix", "Select fewer variables."
        )
        return self.root.T @ self.root if self.matrix is None else self.matrix

    def scaled(self, factors: np.ndarray) -> "Scatter":
        if self.matrix is None:
            return Scatter(root=self.root * factors)
        return Scatter(self.matrix * factors * factors[:, None])

    def leading(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, and their vectors as rows."""
        if self.matrix is None:
            svd_result = leading(
                self.root, ComponentRequest(count), SolverOptions("auto", 1e-11, 0)
            )
            return svd_result.values**2, svd_result.right
        with NumpyBackend(self.matrix.size) as backend:
            return backend.eigh(self.matrix, count)


def scatter_of(analysed: Analysed, centred: bool) -> Scatter:
    data, size = analysed.data, len(analysed.data.scale)
    if not (analysed.moments.squares * data.scale).any():
        raise ValueError("X has no variance: every feature is constant. Check the selection.")
    task, remedy = "The covariances of X", "Select a part of it."
    data.backend.require_memory(24.0 * size * min(size, analysed.samples), task, remedy)
    columns = np.flatnonzero(to_host(data.scale))
    if data.is_tall and size <= analysed.samples:  # a nearly square table is tall by its layout
        gram = build_gram_operator(data, analysed.moments, centred, np.dtype(float))
        matrix = to_host(gram.to_dense()) * (gram.unit / analysed.divisor * gram.unit)
        return Scatter(
            matrix if len(columns) == size else widen(widen(matrix, columns, size).T, columns, size)
        )
    weights = np.ones(data.values.shape[0]) if data.weights is None else to_host(data.weights)
    rows = np.flatnonzero(weights)
    root = to_host(Tiles(data, rows, columns).block(slice(None), slice(None)))
    root *= np.sqrt(weights[rows, None] / analysed.divisor)
    root = root if len(columns) == size else widen(root, columns, size)
    return Scatter(root.T @ root) if size <= len(rows) else Scatter(root=root)


class Covariances(NamedTuple):
    """Of prepared data."""

    scatter: Scatter
    preparation: Preparation
    samples: int | None
    info: SolverInfo
    weighting: str
    gaps: Any = None
    summary: Any = None  # what the `summarize` of `from_table` returned


def from_table(
    options: TableOptions, table: Table, summarize: Callable[[Analysed], Any] | None = None
) -> Covariances:
    """`summarize` computes anything else that needs the prepared samples."""
    require_real(table.values, type(options).__name__)
    recipe, (weights, weighting) = options._recipe(), column_weights(options.weights, table)
    recipe.divisor(table.rows.size, table.rows.size)
    require_within_limit(
        "dense_order",
        min(table.values.shape),
        "The covariance matrix of X",
        "select fewer features",
    )
    if recipe.missing == "pairwise":
        raise ValueError("missing='pairwise' may give no covariance matrix. Use 'fill'.")

    def job(backend: Backend) -> Covariances:
        areas = frequencies_of(None, options.weights, table.rows)
        analysed = prepare(backend, table, recipe, areas, weights, weighting == "given")
        scatter, own = scatter_of(analysed, recipe.center), analysed.preparation
        info = info_of(backend, "gram")
        summaries[:] = [None if summarize is None else summarize(analysed)]
        return Covariances(scatter, own, analysed.samples, info, weighting, analysed.gaps)

    summaries: list[Any] = []
    return on_host(options.backend, table.values, job, 1)._replace(summary=summaries[0])


def from_matrix(options: TableOptions, S: Any, samples: int | None) -> tuple[Covariances, Table]:
    names = ("standardize", "weights", "ddof", "backend")
    table = to_square_table(S, "S")
    require_within_limit(
        "dense_order", table.columns.size, "Checking the eigenvalues of S", "select fewer features"
    )
    pca = PCA(1, **{name: getattr(options, name) for name in names}).fit_covariance(S, samples)
    own = all_to_host(pca._preparation())
    require_real(table.values, type(options).__name__)
    matrix = to_dense(table.values).astype(float)
    scatter = Scatter((matrix + matrix.T) / 2).scaled(own.weights / own.scale)
    least, first = np.linalg.eigvalsh(scatter.matrix)[[0, -1]]
    if first <= 0 or is_indefinite(least, first):
        raise ValueError(
            f"S is no covariance matrix: its smallest eigenvalue is {least:.3g}. Give it with more "
            "digits, or compute it from complete samples."
        )
    return Covariances(scatter, own, samples, pca.info_, pca.weighting_), table


class FromCovariances:
    """The two ways to fit a model that needs only the covariances. It has `TableOptions`."""

    _solve: Callable[[Table, Covariances], None]

    def _require_within_limits(self, feature_count: int, is_wide: bool) -> None:
        """`is_wide` if there are more features than samples, so that no matrix is formed."""
        raise NotImplementedError

    def _analyse(self, table: Table) -> None:
        self._require_within_limits(table.columns.size, table.columns.size > table.rows.size)
        self._solve(table, from_table(self, table))  # type: ignore[arg-type]

    def fit_covariance(self, S: Any, n_samples: int | None = None) -> Self:
        """Fit the model to a covariance or correlation matrix.

        `transform` then subtracts no mean.

        Parameters
        ----------
        S : array-like of shape (n_features, n_features)
            Real, symmetric and positive semidefinite matrix.
        n_samples : int or None, default=None
            Number of samples behind `S`, if known.

        Returns
        -------
        self
            The fitted model.
        """
        self._require_within_limits(to_square_table(S, "S").columns.size, is_wide=False)
        found, table = from_matrix(self, S, n_samples)  # type: ignore[arg-type]
        self._solve(table, found)
        return self
