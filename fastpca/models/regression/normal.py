"""The normal equations of a ridge regression, for data whose cross-products hold enough digits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from fastpca.backends.devices import to_host
from fastpca.models.regression.base import WELL_POSED
from fastpca.models.spans import leading
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.moments import Moments
from fastpca.operators.streamed_gram import build_gram_operator
from fastpca.operators.tiles import widen
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverOptions

LEAST = 64  # the components of a smaller matrix cost next to nothing
LONGEST = 40  # times the short side; beyond it they cost little beside the matrix


class Spectrum(NamedTuple):
    values: np.ndarray  # singular
    right: np.ndarray | None  # the vectors, if there are more samples than features
    along: np.ndarray  # the responses along the left vectors


def _upper(matrix: np.ndarray, added: Any = 0) -> np.ndarray:
    """The Cholesky factor, with something added to the diagonal."""
    own = matrix.copy()
    own.flat[:: len(own) + 1] += added
    return cholesky(own.T, overwrite_a=True, check_finite=False)


@dataclass(frozen=True)
class Normal:
    matrix: np.ndarray  # the smaller Gram matrix over unit², with no null vector
    unit: float
    target: np.ndarray  # by response: its products with the columns, or if those are many itself
    varies: np.ndarray | None  # which columns are in the matrix, or None if it is of the samples

    @property
    def rank(self) -> int:
        return len(self.matrix) - (self.varies is None)

    def _widened(self, rows: np.ndarray) -> np.ndarray:
        assert self.varies is not None
        return widen(rows, np.flatnonzero(self.varies), len(self.varies))

    def slopes(self, data: CenteredMatrix, alpha: float) -> np.ndarray:
        upper = _upper(self.matrix, alpha / self.unit**2)
        found = cho_solve((upper, False), self.target.T, check_finite=False).T / self.unit**2
        if self.varies is not None:
            return self._widened(found)
        return to_host(data.combine_rows(data.backend.asarray(found)))

    def compute_basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows that make tall data orthonormal, and the coefficient of each response on them."""
        basis = lapack.dtrtri(_upper(self.matrix), overwrite_c=True)[0].T / self.unit
        return self._widened(basis), basis @ self.target.T

    def spectrum(self) -> Spectrum:
        """Through the factor, which holds the small values of columns in unlike units too."""
        upper = _upper(self.matrix) * self.unit
        if self.varies is None:
            upper -= upper.mean(axis=1, keepdims=True)
        svd_result = leading(upper, ComponentRequest(self.rank), SolverOptions("auto", None, 0))
        along = self.target @ svd_result.right.T
        if self.varies is None:
            return Spectrum(svd_result.values, None, along)
        return Spectrum(
            svd_result.values, self._widened(svd_result.right), along / svd_result.values
        )


def normal_equations(data: CenteredMatrix, moments: Moments, y: np.ndarray) -> Normal | None:
    """None where the components are as fast, or more accurate."""
    (samples, features), varies = data.values.shape, to_host(data.scale > 0)
    size, length = sorted([samples, int(varies.sum())])
    if size < LEAST or length > LONGEST * size or data.is_tall != (samples > features):
        return None
    gram = build_gram_operator(data, moments, True, np.dtype(float))
    matrix, null = to_host(gram.to_dense()), to_host(gram.null)
    if len(null):
        matrix += null.T * (gram.trace / gram.size) @ null
    squares = matrix.diagonal()
    if not squares.min() > WELL_POSED**3 * squares.max():
        return None
    # This norm of the correlations is at least their first eigenvalue.
    first = float((1 / squares) @ matrix**2 @ (1 / squares)) ** 0.5
    try:
        _upper(matrix, -WELL_POSED * first * squares)
    except np.linalg.LinAlgError:
        return None
    if not data.is_tall:
        return Normal(matrix, gram.unit, y.T, None)
    target = to_host(data.combine_rows(data.backend.asarray(y.T)))
    return Normal(matrix, gram.unit, target[:, varies], varies)
