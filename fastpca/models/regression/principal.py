"""Principal component regression (Jolliffe, Sections 8.1 and 8.2)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fastpca import settings
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import mode_positions, table_goal, warn_beyond_rank
from fastpca.models.derived import Derived, on_host
from fastpca.models.fitting import Fit, fit_table, require_memory
from fastpca.models.prepared import Result
from fastpca.models.regression.base import WELL_POSED, Problem, Regression, RegressionOptions
from fastpca.models.regression.error_covariance import (
    LeastSquaresFit,
    compute_standard_errors,
    is_robust_requested,
)

RULES = {"eigenvalue": 0.05, "vif": 10, "t": 0.05, "backward": 0.05, "adjusted_r2": 0}


class Solved(NamedTuple):
    """The least-squares fit on each component."""

    fit: Fit
    gamma: np.ndarray  # modes by responses
    squares: np.ndarray  # of the scores
    left: np.ndarray  # the sum of squares of each response beyond all the modes
    freedom: int
    robust_responses: np.ndarray  # those whose errors are not classical
    gamma_covariances: np.ndarray  # a matrix for each of those


def _leading(is_good: np.ndarray) -> np.ndarray:
    """All up to the last that is good."""
    return np.arange(len(is_good)) <= np.flatnonzero(is_good).max(initial=-1)


@add_shared_entries()
@dataclass(repr=False, eq=False)
class PCR(RegressionOptions, Regression, Derived):
    """Principal component regression: least squares on some principal components of X.

    With the scores z of each component v in use::

        gamma = (z @ y) / (z @ z)
        coef_ = sum(gamma * v) / scale_

    Parameters
    ----------
    n_components : int, float or None, default=None
        Number of leading components to compute, or the fraction of the variance that they must
        explain. None computes all, which gives ordinary least squares if all are used.
    modes : list of int or None, default=None
        Components to use, counted from 1. None uses all, unless `select` is given.
    select : {"eigenvalue", "vif", "t", "backward", "adjusted_r2"} or None, default=None
        Rule that selects the components. "eigenvalue" keeps those whose variance is at least
        `threshold` times the mean variance. "vif" keeps the most leading components for which no
        variance inflation factor exceeds `threshold`. "t" keeps those whose t test is significant
        at the level `threshold`, and "backward" all up to the last of those. "adjusted_r2" keeps
        the set with the best adjusted R squared. `press` selects by cross-validation instead.
    threshold : float or None, default=None
        Threshold of `select`. None means 10 for "vif", and 0.05 for "eigenvalue", "t" and
        "backward".

    Attributes
    ----------
    coef_, intercept_
    standard_error_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Standard errors of `coef_`. They exclude the bias from dropping components.
    gamma_ : ndarray of shape (n_components,) or (n_targets, n_components)
        Regression coefficient of each score.
    t_values_ : ndarray of shape (n_components,) or (n_targets, n_components)
        `gamma_` divided by its standard error.
    modes_ : ndarray of shape (n_modes,)
        Components in use, counted from 1.
    residual_variance_ : float or ndarray of shape (n_targets,)
        Residual variance of the regression on all n_components scores.
    r_squared_ : float or ndarray of shape (n_targets,)
        Fraction of the variance of each response that the components in use explain.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 8.1 and 8.2.
    * Massy, W.F. (1965). Principal components regression in exploratory statistical research. *J.
      Amer. Statist. Assoc.*, 60, 234-256.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.PCR(1).fit([[0, 0], [1, 1], [2, 2], [3, 3]], [1, 5, 9, 13]).coef_.round(6)
    array([2., 2.])
    """

    _: KW_ONLY
    modes: Any = None
    select: str | None = None
    threshold: float | None = None
    covariance_type: str = "auto"

    resampling_unit = None

    def _solve(self, problem: Problem) -> Solved:
        table, y = problem.table, problem.y
        recipe = self._pca(self.n_components, standardize=self.standardize)._recipe()
        goal = table_goal(self.n_components, table.rows.size, table.columns.size, True)
        is_robust = is_robust_requested(self.covariance_type)

        def job(backend: Backend) -> Solved:
            require_memory(backend, table, recipe, False)
            analysed = self._prepare(backend, table, goal)
            data = replace(analysed.data, input_dtype=float)  # small components count here
            fit = fit_table(analysed._replace(data=data), recipe, False, False)
            axes, squares = fit.mapping.patterns, to_host(fit.variances) * fit.divisor
            inverse = np.divide(1, squares, out=np.zeros(len(squares)), where=squares > 0)[:, None]

            def on_axes(values: np.ndarray) -> np.ndarray:
                return inverse * to_host(axes @ data.combine_rows(backend.asarray(values.T)).T)

            gamma, whole = on_axes(y), (y**2).sum(axis=0)
            left = whole - squares @ gamma**2
            is_exact = (
                inverse.max() * squares[0] * WELL_POSED <= 1 and (left >= WELL_POSED * whole).all()
            )
            for _ in range(0 if is_exact else 2):  # the residuals give the digits that were lost
                rest = y - to_host(data.combine_columns(backend.asarray(gamma).T @ axes)).T
                gamma += (change := on_axes(rest))
                left = ((rest**2).sum(axis=0) - squares @ change**2).clip(0)
            freedom = len(y) - 1 - int(np.count_nonzero(squares))
            responses, covariances = np.empty(0, int), np.empty((0, len(squares), len(squares)))
            if is_robust:
                roots = np.sqrt(inverse)
                coefficients = gamma * np.sqrt(squares)[:, None]
                least_squares = LeastSquaresFit(
                    data, y, roots * to_host(axes), coefficients, table.rows.time_order()
                )
                violations = least_squares.detect_violations()
                responses, covariances = least_squares.estimate_covariances(*violations)
                covariances *= roots * roots.T
            return Solved(fit, gamma, squares, left, freedom, responses, covariances)

        solved = on_host(self.backend, table.values, job, goal.initial_count)
        warn_beyond_rank(self.n_components, solved.squares)
        return solved

    def _keep_filter(self, problem: Problem, solved: Solved, factors: np.ndarray) -> None:
        fit, gamma, squares, left, freedom, robust_responses, gamma_covariances = solved
        self._keep(fit, problem.table, "none")
        axes = self.components_ / self.scale_
        self._keep_slopes(problem, (factors[:, None] * gamma).T @ axes, self.mean_)
        explained, total = squares[:, None] * gamma**2, (problem.y**2).sum(axis=0)
        lost = left + (1 - factors) ** 2 @ explained
        self._noise_of_y = left / freedom if freedom > 0 else left * np.nan
        self._spreads = np.divide(
            factors**2, squares, out=np.zeros(len(squares)), where=squares > 0
        )
        self._shares_of_y = explained.sum(axis=1) / (total.sum() or 1)
        self.gamma_, self.residual_variance_ = self._shaped(gamma.T), self._shaped(self._noise_of_y)
        self.r_squared_ = self._shaped(1 - lost / np.where(total > 0, total, np.inf))
        errors = np.outer(self._noise_of_y, self._spreads @ axes**2) ** 0.5
        self._robust_responses = robust_responses
        self._gamma_covariances = gamma_covariances * np.outer(factors, factors)
        if len(robust_responses):
            errors[robust_responses] = compute_standard_errors(self._gamma_covariances, axes)
        self.standard_error_ = self._shaped(errors)

    def coefficient_covariance(self) -> np.ndarray:
        """Return the covariance matrix of `coef_`, given the components and their selection.

        Returns
        -------
        ndarray of shape (n_features, n_features) or (n_targets, n_features, n_features)
            One matrix for each response.
        """
        self._require_fit()
        axes = self.components_ / self.scale_
        covariances = self._noise_of_y[:, None, None] * (axes.T * self._spreads @ axes)
        if self._robust_responses is not None:
            covariances[self._robust_responses] = axes.T @ self._gamma_covariances @ axes
        return self._shaped(covariances)

    def _heading(self) -> list[str]:
        shares = ", ".join(f"{each:.4f}" for each in np.ravel(self.r_squared_)[:10])
        return [*super()._heading(), f"R² {shares}"]

    def _results(self) -> Iterator[Result]:
        yield from self._slope_results()
        yield from super()._results()

    def _chosen(self, solved: Solved, t_values: np.ndarray) -> np.ndarray:
        fit, squares, freedom = solved.fit, solved.squares, solved.freedom
        if self.select is None:
            every = np.arange(len(squares))
            return np.isin(
                every, every if self.modes is None else mode_positions(self.modes, len(every))
            )
        settings.check_choice("select", self.select, tuple(RULES))
        limit = RULES[self.select] if self.threshold is None else self.threshold
        is_test = self.select in ("t", "backward")
        if self.modes is not None:
            raise ValueError("Pass modes or select, not both.")
        if not (isinstance(limit, Real) and 0 <= limit < (1 if is_test else np.inf)):
            raise ValueError(
                f"threshold must be a positive number{' below 1' * is_test}, not {limit!r}."
            )
        own, axes = fit.mapping.preparation, fit.mapping.patterns
        if self.select == "eigenvalue":
            return fit.variances >= limit * fit.total / axes.shape[1]
        if self.select == "vif":
            inverse = np.divide(1, fit.variances, out=np.zeros(len(squares)), where=squares > 0)
            factors = np.cumsum(axes**2 * inverse[:, None], axis=0) * own.variances / own.scale**2
            return factors.max(axis=1) <= limit
        if len(t_values) > 1 or freedom < 1:
            raise ValueError(
                f"select={self.select!r} needs one response, and more samples than components plus "
                "one. Lower n_components, or use fp.press."
            )
        sizes = np.nan_to_num(t_values[0] ** 2)
        if is_test:
            is_significant = sizes > stdtrit(freedom, 1 - limit / 2) ** 2
            return is_significant if self.select == "t" else _leading(is_significant)
        order = np.argsort(-sizes, kind="stable")
        lost = (
            freedom + np.r_[np.cumsum(sizes[order][::-1])[::-1], 0][: np.count_nonzero(squares) + 1]
        )
        best = (lost / (freedom + np.arange(len(lost))[::-1])).argmin()
        return np.isin(np.arange(len(order)), order[:best])

    def _regress(self, problem: Problem) -> None:
        solved = self._solve(problem)
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = solved.left / solved.freedom if solved.freedom > 0 else solved.left * np.nan
            t_values = solved.gamma.T * np.sqrt(solved.squares / noise[:, None])
            classical_t_values, responses = t_values.copy(), solved.robust_responses
            variances = solved.gamma_covariances.diagonal(axis1=1, axis2=2)
            t_values[responses] = solved.gamma.T[responses] / np.sqrt(variances.clip(1e-300))
        # The adjusted R² is a function of the classical t values.
        statistics = classical_t_values if self.select == "adjusted_r2" else t_values
        is_used = self._chosen(solved, statistics) & (solved.squares > 0)
        self._keep_filter(problem, solved, 1.0 * is_used)
        self.modes_, self.t_values_ = np.flatnonzero(is_used) + 1, self._shaped(t_values)

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        is_used = np.isin(np.arange(1, self.n_components_ + 1), self.modes_)
        tests = {} if self.t_values_.ndim > 1 else {"t": (self.t_values_, ".2f")}
        return (
            super()._table()
            | {"share of y": (self._shares_of_y, ".1%")}
            | tests
            | {"used": (np.where(is_used, "yes", "no"), "s")}
        )
