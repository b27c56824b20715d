"""Ridge regression, as a filter on the singular values (Jolliffe, Section 8.3)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import move_argument_to_host, to_host
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import table_goal
from fastpca.models.derived import info_of, on_host
from fastpca.models.prepared import Result
from fastpca.models.regression.base import WELL_POSED, Problem, Regression, RegressionOptions
from fastpca.models.regression.error_covariance import (
    LeastSquaresFit,
    compute_standard_errors,
    is_robust_requested,
)
from fastpca.models.regression.normal import Normal, Spectrum, normal_equations
from fastpca.operators.centered import CenteredMatrix
from fastpca.solvers.svd import SVDResult, compute_compact_svd, require_svd_memory


def _press(left: np.ndarray, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each row of `factors`. It is infinite where a sample is fitted whatever its value."""
    room = 1 - 1 / len(y) - factors @ left**2
    room[room <= 1e-10] = np.nan
    errors = ((((own - factors * (left @ own) @ left) / room) ** 2).sum(axis=1) for own in y.T)
    return np.nan_to_num(sum(errors, np.zeros(len(factors))), nan=np.inf, posinf=np.inf)


def _slopes(
    data: CenteredMatrix, found: SVDResult, y: np.ndarray, along: np.ndarray, alpha: float
) -> np.ndarray:
    """Responses by prepared features, from the responses `along` the left vectors."""
    place, values = data.backend.asarray, found.values
    if found.right is None:
        return to_host(data.combine_rows(place(along / (values**2 + alpha)) @ found.left))
    axes = to_host(found.right)
    slopes = along * (values / (values**2 + alpha)) @ axes
    is_exact = not len(values) or values[-1] ** 2 + alpha >= WELL_POSED * values[0] ** 2
    for _ in range(0 if is_exact else 2):
        rest = to_host(data.combine_rows(place(y.T) - data.combine_columns(place(slopes))))
        slopes += (rest - alpha * slopes) @ axes.T / (values**2 + alpha) @ axes
    return slopes


def _by_components(
    data: CenteredMatrix, found: SVDResult, y: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, Spectrum, np.ndarray | None]:
    """The slopes for the best alpha, and with several the error of each."""
    given, values, press = data.backend.asarray(y.T), found.values, None
    if found.left is None:
        along = to_host(data.combine_rows(given) @ found.right.T) / values
    else:
        along = to_host(given @ found.left.T)
    if len(alphas) > 1:
        press = _press(to_host(found.left), y, values**2 / (values**2 + alphas[:, None]))
    slopes = _slopes(data, found, y, along, float(alphas[0 if press is None else press.argmin()]))
    return (
        slopes,
        Spectrum(values, to_host(found.right) if len(y) > len(data.scale) else None, along),
        press,
    )


def _estimate_robust_errors(
    data: CenteredMatrix, problem: Problem, source: Normal | Spectrum, alpha: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The responses of tall data whose errors are not classical, and their standard errors."""

    def describe_fit(source: Normal | Spectrum) -> LeastSquaresFit:
        if isinstance(source, Normal):
            basis, coefficients = source.compute_basis()
        else:
            basis, coefficients = source.right / source.values[:, None], source.along.T
        time_order = problem.table.rows.time_order()
        return LeastSquaresFit(data, problem.y, basis, coefficients, time_order)

    violations = describe_fit(source).detect_violations()
    if not np.any(violations):
        return None
    spectrum = source.spectrum() if isinstance(source, Normal) else source
    responses, covariances = describe_fit(spectrum).estimate_covariances(*violations)
    filters = (spectrum.values / (spectrum.values**2 + alpha))[:, None] * spectrum.right
    return responses, compute_standard_errors(covariances, filters)


@add_shared_entries()
@dataclass(repr=False, eq=False)
class Ridge(RegressionOptions, Regression):
    """Ridge regression: least squares with an L2 penalty.

    The coefficients b of the centered, and optionally standardized, data minimize::

        norm(y - X @ b)**2 + alpha * norm(b)**2

    The coefficient of a principal component with the singular value s is shrunk by the factor
    ``s**2 / (s**2 + alpha)``.

    Parameters
    ----------
    n_components : int, float or None, default=None
        Number of leading principal components to use, or the fraction of the variance that they
        must explain. None uses all.
    alpha : float or list of float, default=1.0
        Penalty. Of a list, the value with the least leave-one-out error is used; the scales of
        `standardize` are held fixed for that error.

    Attributes
    ----------
    coef_, intercept_
    standard_error_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Standard errors of `coef_`, which exclude the bias. They are NaN unless there are more
        samples than features.
    alpha_ : float
        Penalty in use.
    gcv_ : ndarray of shape (n_alphas,)
        Generalized cross-validation criterion of each penalty: the residual sum of squares over
        ``(n_samples - sum(factors))**2``.
    press_ : ndarray of shape (n_alphas,) or None
        Sum of the squared leave-one-out errors of each penalty, if there are several.
    singular_values_ : ndarray of shape (n_components,)
        Singular values of the centered and scaled data.
    factors_ : ndarray of shape (n_components,)
        Shrinkage factor of each component.
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    Notes
    -----
    With a single `alpha`, the computation of `singular_values_`, `factors_`, `gcv_` and
    `standard_error_` may be deferred until one of them is read.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 8.3.
    * Hoerl, A.E. and Kennard, R.W. (1970a). Ridge regression: Biased estimation for nonorthogonal
      problems. *Technometrics*, 12, 55-67.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.Ridge(alpha=2).fit([[-1], [0], [1]], [-4, 0, 4]).coef_.round(6)
    array([2.])
    """

    _: KW_ONLY
    alpha: Any = 1.0
    covariance_type: str = "auto"

    _DIAGNOSTICS = ("singular_values_", "factors_", "gcv_", "standard_error_")

    def _regress(self, problem: Problem) -> None:
        table, y = problem.table, problem.y
        alphas = np.atleast_1d(np.asarray(move_argument_to_host(self.alpha)))
        is_valid = alphas.ndim == 1 and alphas.size and alphas.dtype.kind in "iuf"
        if not (is_valid and (np.isfinite(alphas) & (alphas >= 0)).all()):
            raise ValueError(
                "alpha must be a number that is not negative, or a list of such, not "
                f"{self.alpha!r}."
            )
        goal = table_goal(self.n_components, table.rows.size, table.columns.size, True)
        is_robust = is_robust_requested(self.covariance_type)

        def job(backend: Backend) -> tuple[Any, ...]:
            require_svd_memory(backend, table.values, goal, self.solver, len(alphas) > 1)
            analysed = self._prepare(backend, table, goal)
            data, is_narrow = replace(analysed.data, input_dtype=float), len(y) > table.columns.size
            options, own = self._options(), analysed.preparation
            is_plain = self.n_components is None and len(alphas) == 1 and self.solver == "auto"
            source: Normal | Spectrum
            if is_plain and (normal := normal_equations(data, analysed.moments, y)):
                slopes, source, press = normal.slopes(data, float(alphas[0])), normal, None
                info = info_of(backend, "gram")
            else:
                with_left = len(alphas) > 1 or not is_narrow
                svd_result = compute_compact_svd(
                    data, analysed.moments, True, goal, options, with_left, is_narrow
                )
                slopes, source, press = _by_components(data, svd_result, y, alphas)
                info = svd_result.info
            alpha, robust_errors = float(alphas[0 if press is None else press.argmin()]), None
            if is_robust and is_narrow:
                robust_errors = _estimate_robust_errors(data, problem, source, alpha)
            return slopes, source, alpha, press, robust_errors, info, own

        slopes, source, alpha, press, robust_errors, info, own = on_host(
            self.backend, table.values, job, goal.initial_count
        )
        self._keep_slopes(problem, slopes / own.scale, own.mean)
        self.alpha_, self.press_ = alpha, press
        for name in self._DIAGNOSTICS:
            self.__dict__.pop(name, None)
        self._pending = (source, alphas, (y**2).sum(axis=0), own.scale, robust_errors)
        self.info_ = info
        if isinstance(source, Normal):
            self.n_components_ = source.rank
        else:
            self._settle()

    def _settle(self) -> None:
        """Find the diagnostics, unless that is done."""
        if (pending := vars(self).get("_pending")) is None:
            return
        source, alphas, totals, scale, robust_errors = pending
        values, right, along = source.spectrum() if isinstance(source, Normal) else source
        shrunk, freedom = (
            alphas[:, None] / (values**2 + alphas[:, None]),
            self.n_samples_ - 1 - len(values),
        )
        own = values**2 / (values**2 + self.alpha_)
        left = (totals - (along**2).sum(axis=1)).clip(0) * (freedom > 0)  # else only rounding
        spreads = np.nan if right is None else (own / values) ** 2 @ right**2
        errors = np.outer(left / (freedom or np.nan), spreads / scale**2) ** 0.5
        if robust_errors is not None:
            errors[robust_errors[0]] = robust_errors[1] / scale
        lost = left.sum() + shrunk**2 @ (along**2).sum(axis=0)
        self.standard_error_ = self._shaped(errors)
        self.gcv_ = lost / (freedom + 1 + shrunk.sum(axis=1)) ** 2
        self.singular_values_, self.factors_, self.n_components_ = values, own, len(values)
        self.__dict__.pop("_pending", None)

    def __getattr__(self, name: str) -> Any:
        if name in self._DIAGNOSTICS:
            self._settle()
        return super().__getattribute__(name)

    def _state(self) -> dict[str, Any]:
        self._settle()
        return super()._state()

    def _heading(self) -> list[str]:
        size = f"{self.n_samples_} samples x {self.n_features_in_} features"
        return [
            f"Ridge of {size}: alpha {self.alpha_:g}, {self.factors_.sum():.1f} degrees of freedom"
        ]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {"singular value": (self.singular_values_, ".6g"), "factor": (self.factors_, ".3f")}

    def _results(self) -> Iterator[Result]:
        yield from self._slope_results()
