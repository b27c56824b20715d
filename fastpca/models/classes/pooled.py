"""Components that several groups share (Jolliffe, Section 13.5)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import check_integer, table_goal, to_goal, warn_beyond_rank
from fastpca.limits import require_within_limit
from fastpca.models.classes.base import Grouped, split_rows, within
from fastpca.models.derived import Derived, EngineOptions, on_host, real_values
from fastpca.models.preparing import Preparation
from fastpca.models.recipe import check_flag
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.diagonalising import common_axes
from fastpca.numerics.fit_tests import compute_common_axes_p_value
from fastpca.solvers.signs import fix_signs
from fastpca.solvers.svd import compute_svd, require_svd_memory


class OfGroups(EngineOptions, Derived):
    resampling_unit = None

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:  # type: ignore[override]
        """Compute the components that the groups share.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or None, default=None
            Group of each sample. Pass either `y` or `groups`.
        groups : array-like of shape (n_samples,) or None, default=None
            Group of each sample, as an alternative to `y`.

        Returns
        -------
        self
            The fitted model.
        """
        return self._of_groups(Grouped.of(X, y if groups is None else groups, self, least=1))

    def _of_groups(self, grouped: Grouped) -> Self:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@add_shared_entries()
@dataclass(repr=False, eq=False)
class PooledPCA(OfGroups):
    """PCA of the pooled covariance matrix within groups.

    The components are the leading eigenvectors of
    ``sum((n[g] - 1) * S[g]) / (n_samples - n_classes)``, where group g has n[g] samples and the
    covariance matrix S[g]. `transform` subtracts the overall mean, so the scores retain the
    differences between the groups.

    Parameters
    ----------
    standardize : bool, default=False
        Whether to divide each feature by its pooled standard deviation within the groups.

    Attributes
    ----------
    explained_variance_ : ndarray of shape (n_components,)
        Pooled variance of each score within the groups.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Fraction of the total within-group variance that each component explains.
    components_, classes_, means_, mean_, scale_, n_components_, n_samples_, n_features_in_
    feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 9.1 and 13.5.
    * Krzanowski, W.J. (1984a). Principal component analysis in the presence of group structure.
      *Appl. Statist.*, 33, 164-168.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [3, 4], [100, 0], [103, 4]]
    >>> fp.PooledPCA(1).fit(X, ["a", "a", "b", "b"]).components_.round(3)
    array([[0.6, 0.8]])
    """

    _: KW_ONLY
    standardize: bool = False

    def _of_groups(self, grouped: Grouped) -> Self:
        check_flag("standardize", self.standardize)
        table, freedom = grouped.table, grouped.freedom
        goal = table_goal(self.n_components, table.rows.size, table.columns.size, True)

        def job(backend: Backend) -> tuple[Any, ...]:
            require_svd_memory(backend, table.values, goal, self.solver, False)
            data, moments, own, offsets = within(backend, grouped, self.standardize)
            svd_result = compute_svd(data, moments, True, goal, self._options(), False)
            return (
                svd_result.values**2 / freedom,
                svd_result.right,
                svd_result.norm**2 / freedom,
                svd_result.info,
                own,
                offsets,
            )

        variances, axes, total, info, own, offsets = on_host(
            self.backend, table.values, job, goal.initial_count
        )
        warn_beyond_rank(self.n_components, variances)
        self._learn(table, own, (axes, axes), variances, total, table.rows.size, info)
        self.singular_values_ = (variances * freedom) ** 0.5
        self.classes_, self.means_ = grouped.classes, own.mean + offsets
        return self


@add_shared_entries()
@dataclass(repr=False, eq=False)
class CommonPCA(OfGroups):
    """Common principal components: one set of axes, with different variances in each group.

    The covariance matrix of group g is modeled as ``A.T @ diag(variances[g]) @ A``, with one
    orthogonal matrix A. The fit maximizes the normal likelihood, and needs a covariance matrix of
    full rank in every group.

    Parameters
    ----------
    n_components : int or None, default=None
        Number of components to keep; all are computed. None keeps all.
    tol : float or None, default=None
        Convergence tolerance of the pairwise rotations. None means 1e-8.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the solver that decomposes each group.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes, in order of decreasing pooled variance.
    explained_variance_ : ndarray of shape (n_components,)
        Pooled variance of each score within the groups.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Fraction of the total within-group variance that each component explains.
    group_variances_ : ndarray of shape (n_classes, n_components)
        Variance of each score in each group.
    statistic_ : float
        Likelihood-ratio statistic of common axes against unrelated covariance matrices.
    df_ : int
        Degrees of freedom of the statistic.
    p_value_ : float
        P-value of the hypothesis of common axes. It allows for heavy tails and for the
        autocorrelation of dated rows. For many normal samples it is
        ``scipy.stats.chi2.sf(statistic_, df_)``.
    classes_, means_, mean_, n_iter_, n_components_, n_samples_, n_features_in_, feature_names_in_
    info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.5.
    * Flury, B. (1988). *Common Principal Components and Related Models*. New York: Wiley.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[3, 0], [-3, 0], [0, 1], [0, -1], [1, 0], [-1, 0], [0, 2], [0, -2]]
    >>> (1.5 * fp.CommonPCA().fit(X, [1, 1, 1, 1, 2, 2, 2, 2]).group_variances_).round(6)
    array([[9., 1.],
           [1., 4.]])
    """

    _: KW_ONLY
    max_iter: int = 2000

    def _covariances(
        self, grouped: Grouped, classes: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        means, matrices = [], []
        for index, values in enumerate(classes):
            samples = len(values)
            is_singular = samples <= values.shape[1]
            if not is_singular:
                found, mean = self._decompose(values, values.shape[1])
                matrix = found.right.T * found.values**2 @ found.right / (samples - 1)
                is_singular = found.values[-1] <= 1e-7 * found.values[0]
            if is_singular:
                raise ValueError(
                    f"Group {grouped.name(index)} has a singular covariance matrix: {samples} "
                    f"sample(s) of {values.shape[1]} features. Drop or rescale the features that "
                    "hardly vary there, or use fp.PooledPCA."
                )
            means.append(mean)
            matrices.append(matrix)
        return np.array(means), np.array(matrices), found.info

    def _of_groups(self, grouped: Grouped) -> Self:
        table, size, weights = grouped.table, grouped.table.columns.size, grouped.sizes - 1.0
        count = to_goal(self.n_components, size, f"X has n_features={size}").count
        most = check_integer(self.max_iter, "max_iter", 1, 10**7)
        require_within_limit(
            "common_features", size, "CommonPCA", "select fewer features or use fp.PooledPCA"
        )
        time_order = table.rows.time_order()
        classes = split_rows(real_values(table, "CommonPCA"), grouped.codes, time_order)
        means, matrices, info = self._covariances(grouped, classes)
        with NumpyBackend(matrices.size) as backend, backend.limit_blas_threads():
            axes, sweeps = common_axes(matrices, weights, self.tol or 1e-8, most)
        require_convergence(sweeps, most, "CommonPCA")
        variances = (axes @ matrices * axes).sum(axis=2)
        self.df_, self.p_value_ = (len(weights) - 1) * size * (size - 1) // 2, np.nan
        if self.df_:
            for rows, mean in zip(classes, means, strict=True):
                rows -= mean
            self.p_value_ = compute_common_axes_p_value(
                classes, axes, variances, is_series=time_order is not None
            )
        pooled = weights @ variances / weights.sum()
        order, ones = np.argsort(-pooled, kind="stable")[:count], np.ones(size)
        fix_signs(NumpyBackend(0), axes := axes[order])
        spreads = weights @ matrices.diagonal(axis1=1, axis2=2) / weights.sum()
        own = Preparation(grouped.sizes @ means / table.rows.size, ones, ones, ones == 0, spreads)
        self._learn(table, own, (axes, axes), pooled[order], pooled.sum(), table.rows.size, info)
        self.classes_, self.means_, self.group_variances_ = (
            grouped.classes,
            means,
            variances[:, order],
        )
        losses = np.log(variances).sum(axis=1) - np.linalg.slogdet(matrices)[1]
        self.statistic_, self.n_iter_ = max(float(weights @ losses), 0), sweeps
        return self

    def _heading(self) -> list[str]:
        return [
            f"{super()._heading()[0]}, in {len(self.classes_)} groups",
            f"test of common axes: likelihood ratio {self.statistic_:.4g} on {self.df_} degrees of "
            f"freedom; p = {self.p_value_:.3g}",
        ]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        groups = zip(self.classes_[:6], self.group_variances_, strict=False)
        return super()._table() | {f"in {name}": (values, ".6g") for name, values in groups}
