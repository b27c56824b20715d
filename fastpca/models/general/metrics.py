"""Metrics and constraints (Jolliffe, Sections 14.2.2, 14.3 and 14.6.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastpca.backends.devices import move_argument_to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.alignment import align_columns, align_square
from fastpca.inputs.arrays import library_of
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.companions import to_companion, to_companion_frame
from fastpca.inputs.hermitian import to_square_table
from fastpca.inputs.tables import to_aligned_table, to_fitted_table, to_table
from fastpca.inputs.weights import check_weights
from fastpca.limits import require_within_limit
from fastpca.models.derived import Derived, Encoded, EngineOptions, real_values
from fastpca.models.mapped import Mapped, times
from fastpca.models.projection import whitening
from fastpca.models.recipe import check_flag
from fastpca.models.spans import leading
from fastpca.operators.constant_columns import is_constant
from fastpca.solvers.deflation import ComponentRequest


def _roots(metric: Any, axis: Axis, name: str) -> tuple[np.ndarray, np.ndarray]:
    """F and G with ``F @ F.T`` the metric and ``G @ F`` the identity; diagonals if it is one."""
    metric = move_argument_to_host(metric)
    if np.ndim(metric) < 2:
        weights = check_weights(np.asarray(axis.arrange(metric, name), float), axis, name)
        return weights**0.5, whitening(weights)
    table = to_square_table(metric, name)
    if table.rows.size != axis.size:
        raise ValueError(
            f"{name} must be {axis.size} x {axis.size}, not of size {table.rows.size}."
        )
    require_within_limit("dense_order", axis.size, f"Factorizing {name}", "pass a diagonal")
    matrix = real_values(align_square(table, axis, name), "GeneralizedPCA", name)
    scale = whitening(abs(matrix.diagonal()))
    unit = matrix * scale * scale[:, None]
    values, vectors = np.linalg.eigh(unit)
    if abs(unit - unit.T).max() > 1e-8 or values[0] < -1e-8 * values[-1] or values[-1] <= 0:
        raise ValueError(
            f"{name} must be symmetric, and have no negative eigenvalue. Pass a matrix such as the "
            "inverse of a covariance matrix."
        )
    roots, vectors = (
        values[values > 1e-13 * values[-1]] ** 0.5,
        vectors[:, values > 1e-13 * values[-1]],
    )
    return vectors * roots * matrix.diagonal()[:, None] ** 0.5, (vectors / roots).T * scale


@add_shared_entries()
@dataclass(repr=False, eq=False)
class GeneralizedPCA(Mapped):
    """PCA with a metric Q for the features and a metric D for the samples.

    The components are the leading eigenvectors of ``C.T @ D @ C @ Q``, where ``C = X - mean_``.
    `fit` takes D.

    Parameters
    ----------
    metric : array-like of shape (n_features,) or (n_features, n_features), default=None
        The positive semidefinite matrix Q, or its diagonal. The inverse variances give the PCA of
        the correlation matrix. None means the identity.
    center : bool, default=True
        Whether to subtract the mean of each feature, weighted by D.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Axes B with ``B @ Q @ B.T = I``. The scores are ``C @ Q @ B.T``.
    explained_variance_, explained_variance_ratio_, singular_values_, total_variance_, mean_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.2.2.
    * Escoufier, Y. (1987). The duality diagram: a means for better practical application. In
      *Developments in Numerical Ecology*, eds. P. Legendre and L. Legendre, 139-156. Berlin:
      Springer-Verlag.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.array([[0, 0], [1, 30], [2, 60]])
    >>> model = fp.GeneralizedPCA(1, metric=1 / X.var(axis=0, ddof=1)).fit(X)
    >>> model.explained_variance_.round(3)
    array([2.])
    """

    _: KW_ONLY
    metric: Any = None
    center: bool = True

    _weights_description = "the diagonal of its row_metric (a full one has no weights of samples)"

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, row_metric: Any = None) -> Self:  # type: ignore[override]
        """Compute the components of X.

        Parameters
        ----------
        row_metric : array-like of shape (n_samples,) or (n_samples, n_samples), default=None
            The positive semidefinite matrix D, or its diagonal. None means ``1 / (n_samples - 1)``
            for each sample; R's ade4 uses ``1 / n_samples``.

        Returns
        -------
        self
            The fitted model.
        """
        self._analyse(self._check_units(to_table(X)), row_metric)
        return self

    def _analyse(self, table: Table, row_metric: Any = None) -> None:
        check_flag("center", self.center)
        divisor = self._divisor(table)
        values, ones = real_values(table, "GeneralizedPCA"), np.ones(table.columns.size)
        forward, backward = (
            (ones, ones) if self.metric is None else _roots(self.metric, table.columns, "metric")
        )
        if row_metric is None:
            self._of_image(table, values, forward, backward, divisor, self.center)
        elif (root := _roots(row_metric, table.rows, "row_metric")[0]).ndim == 1:
            self._of_image(table, values, forward, backward, 1, self.center, root**2)
        else:
            sums = root.sum(axis=0)  # a metric that ignores the mean leaves it to us
            weights = root @ sums if sums @ sums > 1e-12 * (root**2).sum() else np.ones(len(root))
            mean = weights @ values / weights.sum() * self.center
            self._of_image(table, times((values - mean).T, root).T, forward, backward, 1, False)
            self.mean_, self.n_samples_ = mean, len(values)
        self._is_weighted = row_metric is not None

    def _compute_metric_root(self) -> np.ndarray | None:
        return None if self.metric is None else _roots(self.metric, self._columns, "metric")[0]


def _covariates(
    y: Any, table: Table, model: str, coding: Any = None, fitted_columns: Axis | None = None
) -> tuple[np.ndarray, Any, Axis]:
    """As numbers, with indicators for categories; how they were coded; and the columns of y."""
    from fastpca.inputs.categories import Coding, are_categorical, has_categories

    y = move_argument_to_host(y)
    y = y if y is None or hasattr(y, "shape") else np.asarray(y)
    if y is not None and len(y.shape) == 1 and library_of(y) in ("pandas", "polars"):
        y = y.to_frame()
    is_coded = y is not None and (
        coding is not None or has_categories(y.data if library_of(y) == "xarray" else y)
    )
    given = (
        to_companion_frame(y, table.rows, "y") if is_coded else to_companion(y, table.rows, model)
    )
    if fitted_columns is not None and fitted_columns.size > 1:
        given = align_columns(given, fitted_columns, "y")
    columns = given.columns
    if is_coded:
        coding = coding or Coding.learn(given.values, are_categorical(given.values))
        given = coding.encode(given)
    return real_values(given, model, "y", is_scaled=True), coding, columns


def _span(rows: np.ndarray, options: Any) -> np.ndarray:
    """Orthonormal rows."""
    rows = rows * whitening((rows**2).sum(axis=1))[:, None]
    svd_result = leading(rows, ComponentRequest(min(rows.shape)), options)
    return svd_result.right[svd_result.values > 1e-8 * svd_result.values[0]]


@add_shared_entries()
@dataclass(repr=False, eq=False)
class PartialPCA(EngineOptions, Encoded):
    """PCA of the residuals of a linear regression of X on covariates.

    It decomposes ``X - (Z - mean(Z)) @ coef_`` for the covariates Z, which `fit` and `transform`
    take as `y`. Variances are divided by the residual degrees of freedom.

    Parameters
    ----------
    standardize : bool, default=False
        Whether to divide the residuals of each feature by their standard deviation.

    Attributes
    ----------
    coef_ : ndarray of shape (n_covariates, n_features)
        Regression coefficients. A categorical covariate has one row for each category.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    See Also
    --------
    ConstrainedPCA : Components of X itself whose scores are uncorrelated with covariates.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.3.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [3, 4], [100, 0], [103, 4]]
    >>> fp.PartialPCA(1).fit(X, ["a", "a", "b", "b"]).components_.round(3)
    array([[0.6, 0.8]])
    """

    _: KW_ONLY
    standardize: bool = False

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Regress X on the covariates, and compute the components of the residuals.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_covariates), default=None
            Numeric or categorical covariates. Required.

        Returns
        -------
        self
            The fitted model.
        """
        table = self._check_units(to_table(X))
        values = real_values(table, "PartialPCA")
        given, coding, covariate_columns = _covariates(y, table, "PartialPCA")
        centre = given[0] + (given - given[0]).mean(axis=0)
        basis = _span((given - centre).T, self._options())
        if len(basis) >= len(values) - 1:
            raise ValueError(
                f"{len(basis)} covariates leave nothing of n_samples={len(values)}. Use fewer."
            )
        scale = whitening(((given - centre) ** 2).sum(axis=0))
        slopes = np.linalg.pinv(basis @ (given - centre) * scale) * scale[:, None]
        slopes = slopes @ (basis @ values - np.outer(basis.sum(axis=1), values[0]))
        count = self._wanted(table, min(table.columns.size, len(values) - 1 - len(basis)))
        pca = self._pca(count, standardize=self.standardize, ddof=1 + len(basis))
        rest = (centre - given) @ slopes
        rest += values
        if self.standardize:  # the covariates may leave only the rounding errors of a column
            is_explained = is_constant(
                rest.std(axis=0), abs(values).max(axis=0), table.values.dtype
            )
            rest[:, is_explained] = rest[:, is_explained].mean(axis=0)
        self._fit_pca(pca, table._replace(values=rest))
        self._take(pca, table.columns)
        self.coef_, self._centre, self._coding = slopes, centre, coding
        self._covariate_columns = covariate_columns
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _encode(self, table: Table) -> Table:
        raise TypeError(
            "The scores of a PartialPCA depend on the covariates, which this function does not "
            "take. Pass model.adjusted(X, y) as the data, with an fp.PCA fitted to it as the model."
        )

    def _read_unadjusted(self, X: Any) -> Table:
        self._require_fit()
        return to_fitted_table(X, self._input, type(self).__name__)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def adjusted(self, X: Any, y: Any) -> Any:
        """Remove the fitted effect of the covariates from X.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_covariates)
            Covariates of the samples.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The data adjusted to the training mean of the covariates.
        """
        table = self._read_unadjusted(X)
        given = _covariates(y, table, "PartialPCA", self._coding, self._covariate_columns)[0]
        if given.shape[1] != len(self.coef_):
            raise ValueError(f"y has {given.shape[1]} covariates, but needs {len(self.coef_)}.")
        values = real_values(table, "PartialPCA") - (given - self._centre) @ self.coef_
        return table.rows.wrap(values, self._input, "")

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any, y: Any = None, *, normalized: bool | None = None) -> Any:
        """Adjust X for its covariates, and project it on the components.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_covariates), default=None
            Covariates of the samples. Required.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, in the container type of `X`.
        """
        return self._transform(self._read_unadjusted(self.adjusted(X, y)), normalized)

    @add_shared_entries()
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit the model and return the scores of X.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_covariates), default=None
            Numeric or categorical covariates. Required.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, in the container type of `X`.
        """
        return self.fit(X, y).transform(X, y)


@add_shared_entries()
@dataclass(repr=False, eq=False)
class ConstrainedPCA(EngineOptions, Derived):
    """PCA under linear constraints on the components.

    Each component a maximizes the variance of ``X @ a`` subject to ``orthogonal_to @ a = 0``. If
    `fit` receives covariates, the scores must also be uncorrelated with them. Unlike the scores of
    `PartialPCA`, they are combinations of X alone.

    Parameters
    ----------
    orthogonal_to : array-like of shape (n_constraints, n_features) or None, default=None
        Vectors to which the components must be orthogonal. A row of ones makes them contrasts.

    Attributes
    ----------
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Variance of each score over the total variance of X, without the constraints.
    components_, explained_variance_, singular_values_, total_variance_, mean_, scale_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 14.3 and 14.6.1.
    * Rao, C.R. (1964). The use and interpretation of principal component analysis in applied
      research. *Sankhya A*, 26, 329-358.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [3, 1], [6, 2]]
    >>> fp.ConstrainedPCA(1, orthogonal_to=[1, 1]).fit(X).components_.round(3)
    array([[ 0.707, -0.707]])
    """

    _: KW_ONLY
    orthogonal_to: Any = None
    standardize: bool = False

    resampling_unit = None

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Compute the constrained components of X.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_covariates), or None, default=None
            Numeric or categorical covariates with which the scores must be uncorrelated.

        Returns
        -------
        self
            The fitted model.
        """
        table, name = to_table(X), "ConstrainedPCA"
        whole = self._pca(1, standardize=self.standardize).set_params(tol=0.5)
        values = real_values(table, name, is_scaled=self.standardize)
        whole._fit(table._replace(values=values), None, False)
        values, constraints = (
            (values - whole.mean_) / whole.scale_,
            [np.zeros((1, table.columns.size))],
        )
        if self.orthogonal_to is not None:
            given = move_argument_to_host(self.orthogonal_to)
            if np.ndim(given) < 2:
                given = [table.columns.arrange(given, "orthogonal_to")]
            vectors = to_aligned_table(given, table.columns, "orthogonal_to")
            constraints.append(real_values(vectors, name, "orthogonal_to"))
        if y is not None:
            given = _covariates(y, table, name)[0]
            given = given - given[0]  # so that a constant covariate is exactly zero
            series = _span((given - given.mean(axis=0)).T, self._options())
            found = (
                leading(
                    series @ values,
                    ComponentRequest(min(len(series), values.shape[1])),
                    self._options(),
                )
                if len(series)
                else None
            )
            if found is not None:
                constraints.append(found.right[found.values > 1e-10 * whole.singular_values_[0]])
        basis = _span(np.concatenate(constraints), self._options())
        if len(basis) >= table.columns.size:
            raise ValueError(
                f"{len(basis)} constraint(s) leave no direction among n_features={len(basis)}. Use "
                "fewer."
            )
        rest = values - values @ basis.T @ basis
        pca = self._pca(self._wanted(table, table.columns.size - len(basis)))
        self._fit_pca(pca, table._replace(values=rest))
        axes, variances = pca.components_, pca.explained_variance_
        patterns = (
            (rest @ axes.T).T @ values * (whitening(variances) ** 2 / (len(values) - 1))[:, None]
        )
        self._learn(
            table,
            whole._preparation(),
            (patterns, axes),
            variances,
            whole.total_variance_,
            len(values),
            pca.info_,
        )
        self._patterns, self.components_ = patterns, axes
        return self
