"""Discriminant analysis through components (Jolliffe, Section 9.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastpca import settings
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import CLASS_ENTRIES, FIXED_SOLVER_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.models.classes.base import Classifier, Grouped, Probabilistic, log_priors, within
from fastpca.models.classes.pooled import PooledPCA
from fastpca.models.derived import Derived, EngineOptions, on_host, plain_table
from fastpca.models.projection import whitening
from fastpca.models.recipe import check_flag
from fastpca.models.regression.base import Problem
from fastpca.models.regression.partial import PLS
from fastpca.models.spans import leading
from fastpca.numerics.robust import Singular, mahalanobis, squared_lengths
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.signs import fix_signs
from fastpca.solvers.svd import compute_compact_svd, require_svd_memory

COLLINEAR = 1e-6  # a standardised combination with a smaller spread within the groups has none


@add_shared_entries(CLASS_ENTRIES)
@dataclass(repr=False, eq=False)
class CanonicalVariates(EngineOptions, Probabilistic, Derived):
    """Canonical variates and linear discriminant analysis.

    Each vector a maximizes ``(a @ B @ a) / (a @ W @ a)``, where B and W are the covariance matrices
    between and within the classes.

    Parameters
    ----------
    n_components : int or None, default=None
        Number of variates that `transform` returns, at most ``n_classes - 1``. None keeps all.
        `predict` always uses all.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Weights of the scores, which have unit variance within the classes.
    f_ratios_ : ndarray of shape (n_components,)
        Ratio of each score's mean squares between and within the classes.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each variate's fraction of the sum of all F ratios.
    classes_, means_, mean_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.1.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [1, 9], [0, -9], [4, 0], [5, 9], [4, -9]]
    >>> fp.CanonicalVariates().fit(X, list("aaabbb")).predict([[3, 1]])
    array(['b'], dtype='<U1')
    """

    _: KW_ONLY
    priors: Any = None

    resampling_unit = None

    _needs_common_units = False

    @add_shared_entries(CLASS_ENTRIES)
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Compute the canonical variates and the classification rule.

        Returns
        -------
        self
            The fitted model.
        """
        return self._of_groups(Grouped.of(X, y, self))

    def _of_groups(self, grouped: Grouped) -> Self:
        table, sizes, freedom = grouped.table, grouped.sizes, grouped.freedom
        priors, goal = log_priors(self.priors, grouped), ComponentRequest(min(table.values.shape))

        def job(backend: Backend) -> tuple[Any, ...]:
            require_svd_memory(backend, table.values, goal, self.solver, False)
            data, moments, own, offsets = within(backend, grouped, True)
            svd_result = compute_compact_svd(data, moments, True, goal, self._options(), False)
            return svd_result.values / freedom**0.5, svd_result.right, svd_result.info, own, offsets

        spreads, axes, info, own, offsets = on_host(self.backend, table.values, job, goal.count)
        spreads, axes = spreads[spreads > COLLINEAR], axes[spreads > COLLINEAR]
        centres = offsets / own.scale
        outside = abs(centres - centres @ axes.T @ axes).max()
        if not len(axes) or outside > 100 * COLLINEAR * abs(centres).max():
            raise ValueError(
                "The covariance matrix within the classes is singular, and they differ where it "
                f"has no variance (n_samples={table.rows.size}, n_features={table.columns.size}). "
                "Use fp.Discriminant with some n_components, or drop the features that give the "
                "class away."
            )
        white = centres @ axes.T / spreads
        most = min(len(sizes) - 1, len(axes))
        between = leading(white * sizes[:, None] ** 0.5, ComponentRequest(most), self._options())
        reason = f"{len(sizes)} classes in {len(axes)} dimension(s) have {most} variate(s)"
        count, ratios = to_goal(self.n_components, most, reason).count, between.values**2
        weights = between.right / spreads @ axes / own.scale
        signs = fix_signs(NumpyBackend(0), weights)[:, None]
        filters, patterns = weights * own.scale, signs * between.right * spreads @ axes
        variances = (ratios + freedom) / (len(grouped.codes) - 1)
        whole = (own.variances * freedom + sizes @ offsets**2) / (len(grouped.codes) - 1)
        total = float(whole @ own.scale**-2)
        self._learn(
            table, own._replace(variances=whole), (patterns[:count], filters[:count]),
            variances[:count], total, len(grouped.codes), info,
        )  # fmt: skip
        self._patterns, self.components_ = self.components_, weights[:count]
        self.f_ratios_ = ratios[:count] / (len(sizes) - 1)
        self.explained_variance_ratio_ = ratios[:count] / (ratios.sum() or 1)
        self.classes_, self.means_ = grouped.classes, own.mean + offsets
        places = offsets @ weights.T
        self._rule = places @ filters, priors - squared_lengths(places) / 2
        return self

    def _merits(self, table: Table) -> np.ndarray:
        return self._along(table, self._rule[0]) + self._rule[1]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        shares = self.explained_variance_ratio_
        return {"F ratio": (self.f_ratios_, ".6g"), "share": (shares, ".1%")}


@add_shared_entries(CLASS_ENTRIES)
@dataclass(repr=False, eq=False)
class Discriminant(EngineOptions, Probabilistic, Derived):
    """Linear or quadratic discriminant analysis on principal components.

    A sample is assigned to the class that maximizes ``prior * normal_density(scores)``. `transform`
    returns the scores on all `n_components`.

    Parameters
    ----------
    n_best : int or None, default=None
        Number of components that the classifier uses: those with the largest `separation_`, which
        need not be the first. None uses all.
    kind : {"linear", "quadratic"}, default="linear"
        Whether the classes share one covariance matrix, or each has its own.
    within : bool, default=False
        Whether to take the components of the pooled within-class covariance matrix instead of the
        total one.

    Attributes
    ----------
    separation_ : ndarray of shape (n_components,)
        F ratio of each score between the classes; for two classes, its squared t statistic.
    modes_ : ndarray of shape (n_best,)
        Components in use, counted from 1, in order of decreasing separation.
    classes_, components_, explained_variance_, explained_variance_ratio_, singular_values_
    total_variance_, mean_, scale_, n_components_, n_samples_, n_features_in_, feature_names_in_
    info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.1.
    * Chang, W.-C. (1983). On using principal components before separating a mixture of two
      multivariate normal distributions. *Appl. Statist.*, 32, 267-275.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [1, 9], [0, -9], [4, 0], [5, 9], [4, -9]]
    >>> model = fp.Discriminant(2, n_best=1).fit(X, list("aaabbb"))
    >>> model.modes_, model.predict([[3, 1]]).tolist()
    (array([2]), ['b'])
    """

    _: KW_ONLY
    n_best: int | None = None
    kind: str = "linear"
    within: bool = False
    priors: Any = None
    standardize: bool = False

    resampling_unit = None

    _needs_common_units = False

    def _quadratic(self, grouped: Grouped, scores: np.ndarray) -> list[tuple[Any, Any]]:
        found = []
        for index in range(len(grouped.classes)):
            own = scores[grouped.codes == index]
            centred = own - own.mean(axis=0)
            found.append((own.mean(axis=0), centred.T @ centred / max(len(own) - 1, 1)))
            try:
                mahalanobis(own[:1], *found[-1])
            except Singular:
                raise ValueError(
                    f"Class {grouped.name(index)} has a singular covariance matrix: {len(own)} "
                    f"sample(s) in {own.shape[1]} component(s). Lower n_components or n_best, or "
                    "use kind='linear'."
                ) from None
        return found

    @add_shared_entries(CLASS_ENTRIES)
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Compute the components and the classification rule.

        Returns
        -------
        self
            The fitted model.
        """
        settings.check_choice("kind", self.kind, ("linear", "quadratic"))
        check_flag("within", self.within)
        grouped, axes = (
            Grouped.of(X, y, self),
            self._pca(self.n_components, standardize=self.standardize),
        )
        sizes, priors = grouped.sizes, log_priors(self.priors, grouped)
        if self.within:
            axes = PooledPCA(**{name: getattr(self, name) for name in PooledPCA().get_params()})
            scores = axes._of_groups(grouped)._project(grouped.table)
        else:
            scores = axes._fit(grouped.table, None, with_scores=True)
        scale = whitening(to_host(axes.explained_variance_))
        scores, rank = to_host(scores) * scale, int(np.count_nonzero(scale))
        means = (
            np.array([np.bincount(grouped.codes, column) for column in scores.T]).T / sizes[:, None]
        )
        between = sizes @ means**2
        rest = (np.einsum("ij,ij->j", scores, scores) - between).clip(1e-300) / grouped.freedom
        ratios = between / (len(sizes) - 1) / rest
        best = check_integer(
            rank if self.n_best is None else self.n_best, "n_best", 1, rank, "the rank"
        )
        chosen = np.argsort(-ratios[:rank], kind="stable")[:best]
        if self.kind == "linear":
            plain = grouped._replace(table=plain_table(scores[:, chosen]))
            rule: Any = CanonicalVariates(priors=self.priors, backend=self.backend)._of_groups(
                plain
            )
        else:
            rule = self._quadratic(grouped, scores[:, chosen]), priors
        self._adopt(axes)
        self.classes_, self.separation_, self.modes_, self._rule = (
            grouped.classes,
            ratios,
            chosen + 1,
            rule,
        )
        return self

    def _merits(self, table: Table) -> np.ndarray:
        scores = to_host(self._project(table, True))[:, self.modes_ - 1].astype(float)
        if not isinstance(self._rule, tuple):
            return self._rule._merits(plain_table(scores))
        distances = [np.add(*mahalanobis(scores, *moments)) for moments in self._rule[0]]
        return self._rule[1] - np.column_stack(distances) / 2

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        is_used = np.isin(np.arange(1, self.n_components_ + 1), self.modes_)
        return super()._table() | {
            "F ratio": (self.separation_, ".4g"),
            "used": (np.where(is_used, "yes", "no"), "s"),
        }


@add_shared_entries(FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class PLSDA(EngineOptions, Classifier, Derived):
    """Partial least squares discriminant analysis.

    It applies `PLS` to the indicators of the classes, and predicts the class with the largest value
    of ``X @ coef_.T + intercept_``. With many classes, one that lies between others may never be
    predicted; `CanonicalVariates` on the scores avoids this.

    Parameters
    ----------
    n_components : int or None, default=2
        Number of PLS components. None keeps all.
    random_state : int, Generator, RandomState or None, default=0
        Not used by this model's decomposition.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
        Regression coefficients of the indicators, in the units of X.
    intercept_ : ndarray of shape (n_classes,)
        Intercept of each indicator.
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal weights, as in `PLS`.
    x_loadings_ : ndarray of shape (n_components, n_features)
        Regression of the centered and scaled features on the scores.
    y_loadings_ : ndarray of shape (n_components, n_classes)
        Regression of the indicators on the scores.
    y_variance_ratio_ : ndarray of shape (n_components,)
        Fraction of the variance of the indicators that each score explains.
    classes_, explained_variance_, explained_variance_ratio_, mean_, scale_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 8.4 and 9.1.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [1, 9], [0, -9], [4, 0], [5, 9], [4, -9]]
    >>> fp.PLSDA(2).fit(X, list("aaabbb")).predict([[3, 1]]).tolist()
    ['b']
    """

    n_components: Any = 2
    _: KW_ONLY
    standardize: bool = False

    resampling_unit = None

    @add_shared_entries(CLASS_ENTRIES)
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Regress the indicators of the classes on X.

        Returns
        -------
        self
            The fitted model.
        """
        grouped, pls = Grouped.of(X, y, self), PLS(**self.get_params())
        shares = grouped.sizes / len(grouped.codes)
        indicators = np.eye(len(shares))[grouped.codes] - shares
        pls._regress(
            Problem(
                grouped.table,
                Table(None, grouped.table.rows, Axis(shares.shape)),
                indicators,
                shares,
            )
        )
        self._adopt(pls)
        self.classes_ = grouped.classes
        return self

    def _merits(self, table: Table) -> np.ndarray:
        return to_host(self._project(table, False)) @ self.y_loadings_ + self._centres[1]
