"""Regression from the components of X and y together (Jolliffe, Sections 8.4 and 8.6)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import to_goal
from fastpca.inputs.labels import align_to_labels, get_first_index
from fastpca.models.derived import real_values
from fastpca.models.prepared import Result
from fastpca.models.regression.base import Problem, Regression, RegressionOptions


class Joint(RegressionOptions, Regression):
    def _joint(self, problem: Problem, errors: Any) -> tuple[Any, Any, np.ndarray, np.ndarray]:
        """All components of [X y] over some scales, their variances, the scales and X's mean."""
        values = real_values(problem.table, type(self).__name__, is_scaled=errors is None)
        both = np.concatenate([values, problem.y], axis=1)
        if len(both) <= both.shape[1]:
            raise ValueError(
                f"{type(self).__name__} needs more samples than the {both.shape[1]} variables of X "
                f"and y, not n_samples={len(both)}. Use fp.PCR or fp.PLS."
            )
        pca = self._pca(
            None, standardize=errors is None, weights=None if errors is None else 1 / errors
        )
        pca.fit(both)
        self._info = pca.info_
        return (
            pca.components_,
            pca.explained_variance_,
            pca.scale_ / pca.weights_,
            pca.mean_[: problem.table.columns.size],
        )

    def _keep_joint(
        self, problem: Problem, slopes: Any, scales: Any, mean: Any, axes: Any, variances: Any
    ) -> None:
        self._keep_slopes(problem, slopes * scales[len(mean) :, None] / scales[: len(mean)], mean)
        self.components_, self.explained_variance_, self.info_ = axes, variances, self._info

    def _heading(self) -> list[str]:
        size = f"{self.n_samples_} samples x {self.n_features_in_} features"
        return [f"{type(self).__name__} of {size}, on {self.n_components_} joint components"]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        sizes = np.linalg.norm(self.components_[:, self.n_features_in_ :], axis=1)
        return {"variance": (self.explained_variance_, ".6g"), "loading of y": (sizes, ".3f")}

    def _results(self) -> Iterator[Result]:
        yield from self._slope_results()


@add_shared_entries()
@dataclass(repr=False, eq=False)
class TotalLeastSquares(Joint):
    """Total least squares, for features that are also measured with error.

    It fits the hyperplane with the least sum of squared orthogonal distances from the samples,
    after each variable is divided by its error. For one response, the last component v of the
    scaled ``[X, y]`` gives the scaled coefficients ``-v[:-1] / v[-1]``. With one feature, this is
    Deming regression.

    Parameters
    ----------
    n_components : int or None, default=None
        Rank of the error-free data. None means n_features. A lower rank gives the coefficients of
        least norm.
    standardize : bool, default=False
        Whether to take the errors as proportional to the standard deviations of the variables, if
        `errors` is None.
    errors : array-like, Series, dict or None, default=None
        Standard deviation of the error of each feature and then of each response, up to a common
        factor. None means equal errors.

    Attributes
    ----------
    coef_, intercept_
    components_ : ndarray of shape (n_variables, n_variables)
        All components of the scaled features and responses;
        ``n_variables = n_features + n_targets``.
    explained_variance_ : ndarray of shape (n_variables,)
        Variance along each of them.
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 8.6.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.TotalLeastSquares().fit([[0], [1], [2], [3]], [0, 2, 1, 3]).coef_.round(6)
    array([1.])
    """

    _: KW_ONLY
    errors: Any = None

    def _align_errors(self, problem: Problem) -> np.ndarray:
        features = problem.table.columns.get_index()
        responses = problem.responses.columns.get_index()
        labels = None if features is None or responses is None else features.append(responses)
        if features is not None and labels is None and get_first_index(self.errors) is not None:
            # Responses without names take the remaining entries, in their order.
            given = get_first_index(self.errors)
            labels = features.append(given.difference(features, sort=False))
        return np.asarray(align_to_labels(self.errors, labels, "errors"), float)

    def _regress(self, problem: Problem) -> None:
        size, whole = problem.table.columns.size, problem.table.columns.size + problem.y.shape[1]
        count, errors = to_goal(self.n_components, size, f"X has n_features={size}").count, None
        if self.errors is not None or not self.standardize:
            errors = np.ones(whole) if self.errors is None else self._align_errors(problem)
            if errors.shape != (whole,) or not (np.isfinite(errors) & (errors > 0)).all():
                raise ValueError(
                    f"errors must be {whole} positive numbers, for the features and then the "
                    f"responses, not {self.errors!r}."
                )
        axes, variances, scales, mean = self._joint(problem, errors)
        last = axes[count:]
        is_tied = variances[count - 1] - variances[count] <= 1e-12 * variances[count - 1]
        if is_tied or np.linalg.svd(last[:, size:], compute_uv=False)[-1] < 1e-8:
            raise ValueError(
                "No one hyperplane that gives y is nearest the samples: some features depend on "
                "each other more closely than y does on them. Lower n_components."
            )
        self._keep_joint(
            problem, -np.linalg.pinv(last[:, size:]) @ last[:, :size], scales, mean, axes, variances
        )
        self.n_components_ = count


@add_shared_entries()
@dataclass(repr=False, eq=False)
class LatentRootRegression(Joint):
    """Latent root regression: least squares without the non-predictive collinearities.

    It decomposes the correlation matrix of ``[X, y]`` into components v with variances l. It drops
    those that have both a small variance and a small loading of y. The standardized coefficients
    are then::

        -sum(v[-1] * v[:-1] / l) / sum(v[-1]**2 / l)

    If none is dropped, this is least squares. There must be exactly one response.

    Parameters
    ----------
    n_components : int or None, default=None
        Number of leading components that are always kept. None applies the thresholds to all.
    standardize : bool, default=False
        Not used: the variables are always standardized.
    max_variance : float, default=0.09
        Variance below which a component may be dropped.
    max_loading : float, default=0.1
        Absolute loading of y below which a component may be dropped.

    Attributes
    ----------
    coef_, intercept_
    components_ : ndarray of shape (n_features + 1, n_features + 1)
        All components of the standardized features and response.
    explained_variance_ : ndarray of shape (n_features + 1,)
        Variance along each of them.
    modes_ : ndarray of shape (n_components,)
        Components in use, counted from 1.
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 8.4.
    * Webster, J.T., Gunst, R.F. and Mason, R.L. (1974). Latent root regression analysis.
      *Technometrics*, 16, 513-522.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> t, noise = np.random.default_rng(0).standard_normal((2, 200))
    >>> X = np.c_[t, t + 0.001 * np.cos(np.arange(200))]  # almost collinear
    >>> fp.LatentRootRegression().fit(X, 2 * t + 0.1 * noise).coef_.round(1)
    array([1., 1.])
    """

    _: KW_ONLY
    max_variance: float = 0.09
    max_loading: float = 0.1

    _needs_common_units = False

    def _regress(self, problem: Problem) -> None:
        for name in ("max_variance", "max_loading"):
            if not (isinstance(value := getattr(self, name), Real) and float(value) >= 0):
                raise ValueError(f"{name} must be a number that is not negative, not {value!r}.")
        if problem.y.shape[1] > 1:
            raise ValueError("LatentRootRegression takes one response. Fit each column of y alone.")
        axes, variances, scales, mean = self._joint(problem, None)
        own = axes[:, -1]
        is_used = (variances >= self.max_variance) | (abs(own) >= self.max_loading)
        is_used &= (variances > 0) | (abs(own) > 1e-8)
        if self.n_components is not None:
            is_used[: to_goal(self.n_components, len(own), "so many has [X y]").count] = True
        weights = is_used * own / variances.clip(1e-30)
        slopes = -weights @ axes[:, :-1] / (weights @ own or 1)
        self._keep_joint(problem, slopes[None], scales, mean, axes, variances)
        self.modes_, self.n_components_ = np.flatnonzero(is_used) + 1, int(is_used.sum())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
