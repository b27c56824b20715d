"""A copy of a model's data whose rows and columns can be reweighted cheaply."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastpca import exceptions
from fastpca.backends.devices import is_sparse, to_host
from fastpca.inference.sample import Prepared
from fastpca.models.pca import PCA
from fastpca.operators.constant_columns import exclude_constant_columns
from fastpca.operators.tiles import Tiles

type Vector = NDArray[np.float64]

MAX_DENSE_CELLS = 2**24
MIN_COLUMN_NORM = 1e-100  # relative to the table's; smaller variances could underflow
MIN_ASPECT_RATIO = 4  # that a subset of the longer side keeps
DENSE_SOLVER_ORDER = 400
FREE_MODE_COUNT = 80
EIGENVALUE_TOLERANCE = 3e-3  # of the residual norms; the eigenvalues' errors are of second order


class CenteredTable:
    """A dense or CSR matrix on the host, with row weights and implicit weighted centering."""

    def __init__(self, values: Any, backend_name: str, *, is_centered: bool) -> None:
        self.backend_name = backend_name
        self.values = values
        self.is_centered = is_centered
        self.n_rows, self.n_columns = values.shape
        self._squares = values.power(2) if sparse.issparse(values) else None
        self.row_weights = np.zeros(self.n_rows)
        self.set_row_weights(np.ones(self.n_rows))

    @property
    def free_mode_count(self) -> int:
        """So many modes cost little more than a few, as the solver forms a small matrix anyway."""
        is_small = self._squares is None and min(self.values.shape) <= 2 * DENSE_SOLVER_ORDER
        return FREE_MODE_COUNT if is_small else 0

    def set_row_weights(self, row_weights: Vector) -> bool:
        """Returns whether they differ from the previous ones."""
        row_weights = row_weights / row_weights.mean()
        if np.array_equal(row_weights, self.row_weights):
            return False
        self.row_weights = row_weights
        self.mean = np.zeros(self.n_columns)
        if self.is_centered:
            self.mean = self.row_weights @ self.values / self.n_rows
        self._covariance = None
        if self._squares is not None:
            squares = row_weights @ self._squares
        elif self.n_columns <= min(self.n_rows, DENSE_SOLVER_ORDER):
            weighted = self.values * np.sqrt(row_weights)[:, None]
            products = weighted.T @ weighted
            squares = products.diagonal()
            self._covariance = products / self.n_rows - np.outer(self.mean, self.mean)
        else:
            squares = row_weights @ self.values**2
        self.variances = squares / self.n_rows - self.mean**2
        return True

    def project(self, columns: Vector) -> Vector:
        """The centered values, without row weights, times `columns`."""
        return np.asarray(self.values @ columns - self.mean @ columns)

    def apply_covariance(self, columns: Vector) -> Vector:
        if self._covariance is not None:
            return np.asarray(self._covariance @ columns)
        scores = self.project(columns) * (self.row_weights / self.n_rows)[:, None]
        return np.asarray(self.values.T @ scores)

    def get_rows(self, indices: NDArray[np.intp]) -> Vector:
        rows = self.values[indices]
        return np.asarray((rows.toarray() if sparse.issparse(rows) else rows) - self.mean)

    def sum_row_squares(self, column_weights: Vector) -> Vector:
        if self._squares is None:
            squares = self.values**2 @ column_weights
        else:
            squares = self._squares @ column_weights
        shift = self.mean * column_weights
        return np.asarray(squares - 2 * (self.values @ shift) + self.mean @ shift)

    def find_largest_squares(self) -> tuple[Vector, Vector]:
        """The largest weighted squared standard score in each row, and in each column."""
        if self._squares is None:
            squares = self.values - self.mean
            squares *= squares
            squares /= self.variances
            squares *= self.row_weights[:, None]
            return squares.max(axis=1), squares.max(axis=0)
        cells = self.values.tocoo()
        squares = (cells.data - self.mean[cells.col]) ** 2 / self.variances[cells.col]
        squares *= self.row_weights[cells.row]
        by_row, by_column = np.zeros(self.n_rows), np.zeros(self.n_columns)
        np.maximum.at(by_row, cells.row, squares)
        np.maximum.at(by_column, cells.col, squares)
        return by_row, by_column

    def decompose(self, column_scales: Vector, count: int) -> tuple[Vector, Vector]:
        """The leading eigenvalues of the scaled covariance matrix, and eigenvectors as columns."""
        if self._covariance is not None:
            scaled = self._covariance * np.outer(column_scales, column_scales)
            eigenvalues, eigenvectors = np.linalg.eigh(scaled)
            return eigenvalues[::-1][:count], eigenvectors[:, ::-1][:, :count]
        model = PCA(
            count,
            center=self.is_centered,
            weights=column_scales,
            ddof=0,
            tol=EIGENVALUE_TOLERANCE,
            backend=self.backend_name,
        )
        with exceptions.suppress_warnings():
            model.fit(self.values, sample_weight=self.row_weights)
        return model.explained_variance_, model.components_.T


def _choose_subset(indices: NDArray[np.intp], other_count: int, key: int) -> NDArray[np.intp]:
    count = max(MAX_DENSE_CELLS // other_count, MIN_ASPECT_RATIO * other_count)
    if len(indices) <= count:
        return indices
    return indices[np.sort(np.random.default_rng(key).choice(len(indices), count, replace=False))]


def load_table(prepared: Prepared, model: Any, key: int) -> CenteredTable | None:
    """The columns that vary, as the model scales them, or None if there are fewer than two.

    Sparse data stay sparse. Of a large dense table, `key` selects a part of the longer side.
    """
    data, backend, rows = prepared.data, prepared.backend, prepared.rows
    varying = exclude_constant_columns(data, prepared.moments, backend.asarray(model.mean_))[0]
    norms = to_host(varying.scale * prepared.moments.squares**0.5)
    columns = prepared.columns[norms[prepared.columns] > MIN_COLUMN_NORM]
    if len(columns) < 2:
        return None
    if is_sparse(data.values) and data.baseline is None:
        values = sparse.csr_array(to_host(data.values))[rows][:, columns].astype(float)
        values.sum_duplicates()
        values.data *= to_host(data.scale)[columns][values.indices]
    else:
        rows, columns = (
            _choose_subset(rows, len(columns), key),
            _choose_subset(columns, len(rows), key),
        )
        backend.require_memory(
            24 * len(rows) * len(columns), "null='independent'", "Use null='normal'."
        )
        values = to_host(Tiles(data, rows, columns).read_all())
        if len(rows) < len(prepared.rows):  # a rare feature may be constant in the subset
            values = values[:, np.ptp(values, axis=0) > 0]
    return CenteredTable(values, model.backend, is_centered=prepared.centred)
