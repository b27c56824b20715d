"""Partial least squares (Jolliffe, Sections 8.4 and 9.3.4)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, add_shared_entries
from fastpca.inputs.counts import table_goal
from fastpca.limits import require_within_limit
from fastpca.models.derived import Derived, info_of, on_host
from fastpca.models.prepared import Result
from fastpca.models.regression.base import Problem, Regression, RegressionOptions
from fastpca.models.scatter import scatter_of
from fastpca.numerics.regression import partial_least_squares
from fastpca.solvers.signs import fix_signs

FEATURES_A_READ = 60  # a Gram matrix of so many costs as much as the two reads for one component


@add_shared_entries(FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class PLS(RegressionOptions, Regression, Derived):
    """Partial least squares regression.

    Each weight vector w, of unit norm, maximizes ``sum(cov(X @ w, y)**2)``, after X is replaced by
    its residuals on the earlier scores. The responses are regressed on the scores. The results
    equal those of the NIPALS algorithm, and X is not copied.

    Parameters
    ----------
    n_components : int or None, default=2
        Number of components. None keeps all that have covariance with y, which gives least squares.
        `press` compares the choices by cross-validation.
    random_state : int, Generator, RandomState or None, default=0
        Not used by this model's decomposition.
    standardize : bool, default=False
        Whether to divide each feature of X by its standard deviation. Unlike in scikit-learn's
        `PLSRegression`, y is not scaled.

    Attributes
    ----------
    coef_, intercept_
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal weights. `transform` returns the scores, which are uncorrelated.
    x_loadings_ : ndarray of shape (n_components, n_features)
        Regression of the centered and scaled features on the scores.
    y_loadings_ : ndarray of shape (n_components, n_targets)
        Regression of the responses on the scores.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Fraction of the variance of X that each score explains.
    y_variance_ratio_ : ndarray of shape (n_components,)
        Fraction of the variance of y that each score explains.
    explained_variance_, mean_, scale_, n_components_, n_samples_, n_features_in_
    feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 8.4 and 9.3.4.
    * Wold, H. (1984). Partial least squares. In *Encyclopedia of Statistical Science, Vol 6*, eds.
      N. L. Johnson and S. Kotz, 581-591. New York: Wiley.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.PLS(1).fit([[1, 9], [1, -9], [-1, 9], [-1, -9]], [3, 3, -3, -3]).coef_.round(6) + 0
    array([3., 0.])
    """

    n_components: Any = 2

    resampling_unit = None

    def _regress(self, problem: Problem) -> None:
        table, y = problem.table, problem.y
        goal = table_goal(self.n_components, table.rows.size, table.columns.size)

        require_within_limit(
            "dense_order", goal.count, type(self).__name__, "ask for fewer components"
        )

        def job(backend: Backend) -> tuple[Any, ...]:
            analysed = self._prepare(backend, table, None)
            data, divisor = replace(analysed.data, input_dtype=float), analysed.divisor
            cross = to_host(data.combine_rows(backend.asarray(y.T))).T / divisor
            is_narrow = len(cross) <= FEATURES_A_READ * goal.count or is_chunked(data.values)

            def times(vectors: np.ndarray) -> np.ndarray:
                return (
                    to_host(data.combine_rows(data.combine_columns(backend.asarray(vectors))))
                    / divisor
                )

            product = scatter_of(analysed, True).times if data.is_tall and is_narrow else times
            with backend.limit_blas_threads():
                found = partial_least_squares(product, cross, min(goal.count, len(y) - 1))
            total = float(analysed.moments.squares @ data.scale**2) / divisor
            return found, analysed.preparation, total, info_of(backend, "power")

        found, own, total, info = on_host(self.backend, table.values, job, goal.count)
        if not len(found[0]):
            raise ValueError("y has no covariance with any feature of X. Check that both vary.")
        if self.n_components is not None and len(found[0]) < goal.count:
            exceptions.warn(
                f"n_components={goal.count} is more than y needs: {len(found[0])} give the "
                "least-squares fit, and the model has no others."
            )
        weights, filters, patterns, slopes, variances = found
        signs = fix_signs(NumpyBackend(0), weights)[:, None]
        filters, patterns, slopes = filters * signs, patterns * signs, slopes * signs
        self._learn(table, own, (patterns, filters), variances, total, len(y), info)
        self._keep_slopes(problem, slopes.T @ filters / own.scale, own.mean)
        self.components_, self._patterns = weights, patterns
        self.x_loadings_, self.y_loadings_ = patterns, slopes
        self.explained_variance_ratio_ = variances * (patterns**2).sum(axis=1) / total
        self.y_variance_ratio_ = variances * (slopes**2).sum(axis=1) * (len(y) - 1) / (y**2).sum()

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return super()._table() | {"share of y": (self.y_variance_ratio_, ".1%")}

    def _results(self) -> Iterator[Result]:
        yield from self._slope_results()
        yield from super()._results()
