"""Factor analysis (Jolliffe, Chapter 7)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastpca import exceptions, settings
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.inputs.tables import to_table
from fastpca.limits import require_within_limit
from fastpca.models.derived import Derived, EngineOptions, by_feature
from fastpca.models.loadings import simplest
from fastpca.models.options import TableOptions
from fastpca.models.prepared import MAPS, Prepared, Result
from fastpca.models.preparing import Analysed
from fastpca.models.projection import whitening
from fastpca.models.recipe import Recipe
from fastpca.models.scatter import Covariances, FromCovariances, Scatter, from_matrix, from_table
from fastpca.numerics import common_factors, fit_tests
from fastpca.numerics.common_factors import FLOOR
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.group_scatter import GroupScatter, compute_group_scatter
from fastpca.numerics.rotation import METHODS, Criterion
from fastpca.operators.tiles import Tiles
from fastpca.solvers.signs import fix_signs

SINGULAR = 1e-10  # the least share of a variable's variance that the others may leave


def _inverse(S: Scatter) -> tuple[np.ndarray, float] | None:
    """Also the log determinant. None if the correlation matrix is singular."""
    try:
        lower = np.linalg.cholesky(S.matrix) if S.matrix is not None else np.zeros((1, 1))
    except np.linalg.LinAlgError:
        return None
    if lower.diagonal().min() ** 2 < SINGULAR:
        return None
    return np.linalg.inv(S.matrix), 2 * float(np.log(lower.diagonal()).sum())


def _require_variance(table: Table, found: Covariances) -> None:
    if not (varies := found.scatter.diagonal > 0).all():
        raise ValueError(
            f"Feature {table.columns.describe(int(varies.argmin()))} is constant, and so has no "
            "correlations. Leave it out."
        )


@add_shared_entries(FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class FactorAnalysis(FromCovariances, EngineOptions, Derived):
    """Factor analysis of the correlation matrix.

    The correlation matrix R is modeled as::

        R = components_.T @ phi_ @ components_ + diag(uniquenesses_)

    Parameters
    ----------
    n_components : int or None, default=None
        Number of factors. None means the number of eigenvalues of R above 1.
    tol : float or None, default=None
        Convergence tolerance of the iteration. None means 1e-8.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the random starts of the rotation.
    method : {"ml", "principal_axis", "principal"}, default="ml"
        Estimator: maximum likelihood; principal axes, iterated from the squared multiple
        correlations; or principal components.
    rotation : {"varimax", "quartimax", "promax", "oblimin", "quartimin"} or None, default=None
        Rotation of the loadings, with Kaiser normalization. `rotate_loadings` has more options.
    scoring : {"regression", "bartlett"}, default="regression"
        How `transform` estimates the factors: with the least mean squared error, or without bias.
    max_iter : int, default=1000
        Maximum number of iterations. Reaching it raises `ConvergenceError`, unless it is 1, which
        gives the principal axes without iteration.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Loadings of the standardized features; after an oblique rotation, the pattern matrix.
    uniquenesses_ : ndarray of shape (n_features,)
        Fraction of each feature's variance that the factors do not explain.
    communalities_ : ndarray of shape (n_features,)
        Fraction of each feature's variance that the factors explain.
    heywood_ : ndarray of shape (n_features,)
        True for the features whose uniqueness is at its lower bound, 0.005.
    phi_ : ndarray of shape (n_components, n_components)
        Correlation matrix of the factors.
    explained_variance_ : ndarray of shape (n_components,)
        Variance of the standardized features that each factor explains.
    objective_ : float
        Minimized discrepancy of the likelihood. It is NaN unless ``method="ml"``.
    statistic_ : float
        Likelihood-ratio statistic, with Bartlett's correction, of the hypothesis that n_components
        factors suffice.
    df_ : int
        Degrees of freedom of the statistic.
    p_value_ : float
        P-value of that hypothesis, or NaN where no test applies. It allows for heavy tails, few
        samples and the autocorrelation of dated rows; after `fit_covariance` it assumes normality.
        The large-sample value is ``scipy.stats.chi2.sf(statistic_, df_)``.
    explained_variance_ratio_, mean_, scale_, gaps_, n_iter_, n_components_, n_samples_
    n_features_in_, feature_names_in_, info_

    See Also
    --------
    kmo : Check whether the data suit a factor analysis.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 7.1 and 7.2.
    * Lawley, D.N. and Maxwell, A.E. (1971). *Factor Analysis as a Statistical Method*, 2nd edition.
      London: Butterworth.

    Examples
    --------
    >>> import fastpca as fp
    >>> R = [[1, 0.72, 0.54], [0.72, 1, 0.48], [0.54, 0.48, 1]]
    >>> fp.FactorAnalysis(1).fit_covariance(R).components_.round(3)
    array([[0.9, 0.8, 0.6]])
    """

    _: KW_ONLY
    method: str = "ml"
    rotation: str | None = None
    scoring: str = "regression"
    missing: Any = "raise"
    max_iter: int = 1000

    standardize, weights, ddof = True, None, 1

    _needs_common_units = False

    def _recipe(self) -> Recipe:
        options = {"missing": self.missing, "solver": self.solver, "tol": self.tol}
        return TableOptions(standardize=True, **options)._recipe()

    def _require_within_limits(self, feature_count: int, is_wide: bool) -> None:
        if self.method == "principal_axis" or (self.method == "ml" and not is_wide):
            require_within_limit(
                "iterative_features",
                feature_count,
                f"FactorAnalysis with method={self.method!r}",
                "select fewer features or use method='principal'",
            )

    def _count(self, S: Scatter, samples: int | None) -> int:
        size, most = S.size, min(S.size, samples or S.size)
        if self.method == "ml":  # beyond Ledermann's bound the model has many solutions
            most = min(most, int((2 * size + 1 - (8 * size + 1) ** 0.5) / 2 + 1e-9))
        elif self.method == "principal_axis":
            most = min(most, size - 1)
        if most < 1:
            raise ValueError(
                f"X has {size} feature(s) (n_features={size}), too few to tell a common factor "
                "from unique ones. Use method='principal'."
            )
        if self.n_components is None:
            return int(np.clip((S.leading(most)[0] > 1 + 1e-9).sum(), 1, most))
        reason = f"method={self.method!r} can identify {most} factor(s) from n_features={size}"
        return to_goal(self.n_components, most, reason).count

    def _extract(self, S: Scatter, count: int, inverse: Any) -> tuple[Any, Any, float, int]:
        """The loadings, the uniquenesses, the misfit of the likelihood and the steps."""
        most, tol = check_integer(self.max_iter, "max_iter", 1, 10**7), self.tol or 1e-8
        if self.method == "principal" or inverse is None:
            values, vectors = S.leading(count)
            start = 1 - values @ vectors**2
            if self.method == "principal":
                return vectors * values.clip(0)[:, None] ** 0.5, start.clip(0), np.nan, 1
        else:
            start = 1 / inverse.diagonal()
        if self.method == "ml":
            start = start * (1 - 0.5 * count / S.size)
            return common_factors.maximum_likelihood(
                lambda factors: S.scaled(factors).leading(count), start, tol, most
            )
        R = S.to_dense()
        *found, steps = common_factors.principal_axes(
            lambda unique: Scatter(R - np.diag(unique)).leading(count), start, tol, most
        )
        return found[0], found[1], np.nan, steps

    def _rotated(self, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By falling variance, and with their correlations."""
        phi = np.eye(len(loadings))
        if self.rotation is not None and len(loadings) > 1:
            criterion = Criterion(self.rotation, True, 10, 0, 4)
            turn = simplest(loadings.T, criterion, self.random_state)
            loadings = turn.T @ loadings
            phi = np.linalg.inv(turn.T @ turn) if criterion.is_oblique else phi
        order = np.argsort(-(phi @ loadings * loadings).sum(axis=1), kind="stable")
        loadings = loadings[order]
        signs = fix_signs(NumpyBackend(0), loadings)
        return loadings, phi[order][:, order] * signs * signs[:, None]

    def _weights(
        self, loadings: np.ndarray, phi: np.ndarray, unique: np.ndarray, inverse: Any
    ) -> Any:
        if self.method == "principal" and (self.scoring == "regression" or unique.min() < 1e-9):
            return np.linalg.pinv(loadings).T
        if self.scoring == "regression" and inverse is not None:
            return phi @ loadings @ inverse
        precision = loadings / unique @ loadings.T
        prior = np.linalg.inv(phi) * (self.scoring == "regression")
        return np.linalg.solve(precision + prior, loadings / unique)

    def _solve(self, table: Table, found: Covariances) -> None:
        settings.check_choice("method", self.method, ("ml", "principal_axis", "principal"))
        settings.check_choice("scoring", self.scoring, ("regression", "bartlett"))
        settings.check_choice(
            "rotation", "varimax" if self.rotation is None else self.rotation, METHODS
        )
        _require_variance(table, found)
        S, samples, size = found.scatter, found.samples, found.scatter.size
        count, (inverse, log_determinant) = self._count(S, samples), _inverse(S) or (None, np.nan)
        with NumpyBackend(size**2) as backend, backend.limit_blas_threads():
            loadings, unique, misfit, steps = self._extract(S, count, inverse)
        require_convergence(steps, self.max_iter, "FactorAnalysis", "ask for fewer factors")
        if not (is_found := (loadings**2).sum(axis=1) > 1e-9).all():
            raise ValueError(
                f"n_components={count} is too many: the correlations need only {is_found.sum()} "
                "common factor(s). Ask for fewer, or use method='principal'."
            )
        loadings, phi = self._rotated(loadings)
        filters = self._weights(loadings, phi, unique, inverse)
        variances = (phi @ loadings * loadings).sum(axis=1)
        self._learn(
            table, found.preparation, (loadings, filters), variances, size, samples, found.info
        )
        self.uniquenesses_, self.communalities_ = unique, (phi @ loadings * loadings).sum(axis=0)
        self.phi_, self.n_iter_, self.gaps_ = phi, steps, found.gaps
        self.heywood_ = (unique <= FLOOR * (1 + 1e-6)) & (self.method != "principal")
        self.objective_ = max(misfit - log_determinant - size, 0)
        self.df_ = ((size - count) ** 2 - size - count) // 2
        effective = (samples or np.nan) - 1 - (2 * size + 5) / 6 - 2 * count / 3
        self.statistic_ = effective * self.objective_
        self.p_value_ = self._compute_p_value(table, found)
        if self.heywood_.any():
            exceptions.warn(
                f"{self._heywood()}: the factors would explain all of the variance there, or more. "
                "Fewer factors or more samples may cure that."
            )

    def _analyse(self, table: Table) -> None:
        n_samples, n_features = table.values.shape
        self._require_within_limits(n_features, n_features > n_samples)
        has_test = self.method == "ml" and n_features < n_samples
        summarize = partial(self._read_samples, table.rows.time_order()) if has_test else None
        self._solve(table, from_table(self, table, summarize))

    def _read_samples(
        self, time_order: np.ndarray | None, analysed: Analysed
    ) -> np.ndarray | GroupScatter:
        """What the test needs of the standardized samples."""
        data = analysed.data
        rows = np.arange(data.values.shape[0]) if time_order is None else time_order
        rows = rows if data.weights is None else rows[to_host(data.weights)[rows] > 0]
        tiles = Tiles(data, rows, np.arange(len(data.scale)))
        count = self.n_components if isinstance(self.n_components, int) else tiles.size // 3
        scatter = compute_group_scatter(tiles, 1, count, is_series=time_order is not None)
        return to_host(tiles.block(slice(None), slice(None))) if scatter is None else scatter

    def _compute_p_value(self, table: Table, found: Covariances) -> float:
        if self.df_ <= 0 or np.isnan(self.statistic_):
            return np.nan
        if found.summary is None:
            return fit_tests.compute_normal_factor_p_value(
                self.objective_, found.samples or np.nan, found.scatter.size, self.n_components_
            )
        return fit_tests.compute_factor_p_value(
            found.summary,
            self.uniquenesses_,
            self.n_components_,
            is_series=table.rows.time_order() is not None,
        )

    def _heywood(self) -> str:
        names = [self._columns.describe(int(i)) for i in np.flatnonzero(self.heywood_)]
        return f"Heywood case in feature(s) {', '.join(names[:5])}{', ...' * (len(names) > 5)}"

    def _following(self) -> np.ndarray:
        return self.phi_ @ self.components_ * self.scale_

    def _factors(self, normalized: bool | None) -> tuple[np.ndarray, np.ndarray]:
        return (np.ones(self.n_components_),) * 2  # the factors have unit variance as they are

    def _turn(self, factors: np.ndarray) -> None:
        super()._turn(factors)
        self.phi_ = self.phi_ * factors * factors[:, None]

    def _filling(self) -> Any:
        mapping = self._mapping()
        # As uncorrelated factors, whose prior is then a unit penalty.
        mapping = mapping._replace(patterns=np.linalg.cholesky(self.phi_).T @ self.components_)
        filler = mapping.filler(np.ones(self.n_components_))
        return filler._replace(factors=filler.factors * whitening(self.uniquenesses_.clip(1e-8)))

    def loadings(self) -> Any:
        """Return the loadings, with one row for each feature.

        Returns
        -------
        array-like of shape (n_features, n_components)
            The transpose of `components_`, with the labels of the features.
        """
        self._require_fit()
        return by_feature(self._columns, self.components_.copy(), "loadings")

    def uniquenesses(self) -> Any:
        """Return the fraction of each feature's variance that the factors do not explain.

        Returns
        -------
        array-like of shape (n_features,)
            `uniquenesses_`, with the labels of the features.
        """
        self._require_fit()
        return self._columns.alone(self.uniquenesses_.copy(), "uniquenesses", "1")

    def _heading(self) -> list[str]:
        title, *notes = super()._heading()
        notes[-1] = f"method {self.method}, rotation {self.rotation or 'none'}"
        if np.isfinite(self.p_value_):
            notes.append(
                f"test that these factors are enough: likelihood ratio {self.statistic_:.4g} on "
                f"{self.df_} degrees of freedom; p = {self.p_value_:.3g}"
            )
        return [title, *notes, *[self._heywood()] * bool(self.heywood_.any())]

    def _results(self) -> Iterator[Result]:
        yield "loadings", "loadings of the standardised variables", self.components(), MAPS
        yield "uniquenesses", "share of the variance left", self.uniquenesses(), ("feature",)
        yield from Prepared._results(self)


class Adequacy(NamedTuple):
    overall: float
    per_variable: Any


def kmo(X: Any, *, covariance: bool = False) -> Adequacy:
    """Compute the Kaiser-Meyer-Olkin measure of sampling adequacy.

    It is ``sum(r**2) / (sum(r**2) + sum(q**2))`` over the pairs of features, where r are the
    correlations and q the partial correlations. By convention, data below 0.5 do not suit a factor
    analysis, and data above 0.8 suit it well.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_features, n_features)
        Data, or their covariance or correlation matrix.
    covariance : bool, default=False
        Whether `X` is a covariance or correlation matrix.

    Returns
    -------
    overall : float
        The measure over all pairs.
    per_variable : array-like of shape (n_features,)
        The measure over the pairs that include each feature.

    References
    ----------
    * Kaiser, H.F. and Rice, J. (1974). Little Jiffy, Mark IV. *Educ. Psychol. Meas.*, 34, 111-117.

    Examples
    --------
    >>> import fastpca as fp
    >>> R = [[1, 0.72, 0.54], [0.72, 1, 0.48], [0.54, 0.48, 1]]
    >>> round(fp.kmo(R, covariance=True).overall, 2)
    0.67
    """
    options = TableOptions(standardize=True)
    with exceptions.suppress_warnings():
        if covariance:
            found, table = from_matrix(options, X, None)
        else:
            found = from_table(options, table := to_table(X))
    _require_variance(table, found)
    if (inverse := _inverse(found.scatter)) is None or found.scatter.size < 2:
        raise ValueError(
            "The KMO index needs partial correlations, and so two or more variables that do not "
            "depend on each other exactly, and more samples than variables. Drop some variables."
        )
    overall, each = common_factors.adequacy(found.scatter.matrix, inverse[0])
    return Adequacy(overall, table.columns.alone(each, "kmo", "1"))
