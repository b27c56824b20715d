"""A weight for every value (Jolliffe, Section 14.2.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastpca.backends import resources
from fastpca.backends.devices import to_dense
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.alignment import align_rows
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.inputs.gaps import place_of
from fastpca.inputs.tables import in_memory, to_aligned_table, to_table
from fastpca.limits import require_iterative_components
from fastpca.models.derived import Derived, EngineOptions, real_values
from fastpca.models.preparing import Preparation
from fastpca.numerics.convergence import require_convergence
from fastpca.operators.pairs import pair_places, pair_products
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import slices


def _fit_rows(
    weighted: np.ndarray, weights: np.ndarray, basis: np.ndarray, shift: Any = None
) -> np.ndarray:
    """Each row's least squares on the rows of `basis`. `weighted` is values times weights."""
    count, found = len(basis), np.empty((len(weights), len(basis)))
    pairs, places = pair_products(basis).T, pair_places(count)
    for part in slices(len(weights), max(2**20 // count**2, 1)):
        grams, products = (weights[part] @ pairs)[:, places], weighted[part] @ basis.T
        products -= 0 if shift is None else weights[part] @ (basis * shift).T
        grams += (1e-13 * np.trace(grams, axis1=1, axis2=2) + 1e-300)[:, None, None] * np.eye(count)
        found[part] = np.linalg.solve(grams, products[:, :, None])[:, :, 0]
    return found


def _cells(table: Table, cell_weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """Values and weights, both zero at the gaps."""
    resources.require_memory(
        40.0 * table.rows.size * table.columns.size, "WeightedPCA", "Select a part of X."
    )
    values = to_dense(in_memory(table).values)
    weights = np.ones(values.shape)
    if cell_weights is not None:
        given = to_aligned_table(cell_weights, table.columns, "cell_weights")
        given = align_rows(given, table.rows, "cell_weights")
        weights = to_dense(given.values).astype(float)
    weights[np.isnan(values)] = 0
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        row, column = map(int, np.unravel_index(is_valid.argmin(), values.shape))
        raise ValueError(
            f"cell_weights is {weights[row, column]} at {place_of(table, row, column)}. Weights "
            "must be finite and not negative."
        )
    return real_values(
        table._replace(values=np.where(weights > 0, values, 0)), "WeightedPCA"
    ), weights


@add_shared_entries()
@dataclass(repr=False, eq=False)
class WeightedPCA(EngineOptions, Derived):
    """PCA with a separate weight for every value.

    The means, scores and components minimize::

        sum(cell_weights * (X - mean_ - scores @ components_) ** 2)

    For values with known errors, use the inverse error variances as weights. NaN has zero weight.
    Alternating least squares starts from an ordinary PCA and may reach a local optimum. Fits with
    different `n_components` are not nested.

    Parameters
    ----------
    n_components : int, default=2
        Number of components.
    tol : float or None, default=None
        The iteration stops when the relative decrease of the sum is below `tol`. None means 1e-10.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the solver that computes the initial components.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal components, rotated so that the training scores are uncorrelated.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its sum is the fraction of the weighted sum of squares that the fit explains.
    residual_ : float
        The minimized sum.
    explained_variance_, mean_, n_iter_, n_components_, n_samples_, n_features_in_
    feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.2.1.
    * Gabriel, K.R. and Zamir, S. (1979). Lower rank approximation of matrices by least squares with
      any choice of weights. *Technometrics*, 21, 489-498.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [3, 4], [6, 8], [9, 50]]
    >>> weights = [[1, 1], [1, 1], [1, 1], [1, 0]]  # ignore the value 50
    >>> fp.WeightedPCA(1).fit(X, cell_weights=weights).components_.round(2)
    array([[0.6, 0.8]])
    """

    n_components: Any = 2
    _: KW_ONLY
    max_iter: int = 2000

    resampling_unit = None

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, cell_weights: Any = None) -> Self:  # type: ignore[override]
        """Compute the components of X.

        Parameters
        ----------
        cell_weights : array-like of shape (n_samples, n_features) or None, default=None
            Non-negative weight of each value. None means equal weights.

        Returns
        -------
        self
            The fitted model.
        """
        table = self._check_units(to_table(X))
        most = check_integer(self.max_iter, "max_iter", 1, 10**7)
        divisor = self._divisor(table)
        values, weights = _cells(table, cell_weights)
        fewest = [np.count_nonzero(weights, axis=axis) for axis in (1, 0)]
        reason = (
            f"the sparsest feature has {fewest[1].min()} weighted values, and "
            f"n_features={len(fewest[1])}"
        )
        count = to_goal(
            self.n_components, max(min(len(fewest[1]), fewest[1].min() - 1), 0), reason
        ).count
        if not count:
            raise ValueError(
                f"Feature {table.columns.describe(int(fewest[1].argmin()))} has too few weighted "
                "values. Drop it."
            )
        require_iterative_components(count, "WeightedPCA")
        origin = (weights * values).sum(axis=0) / weights.sum(axis=0)
        values = np.where(weights > 0, values - origin, 0)
        weighted, start = (
            weights * values,
            self._decompose(
                values * np.minimum(weights / np.median(weights[weights > 0]), 1) ** 0.5,
                count,
                False,
            )[0],
        )
        whole, axes, mean, last = float(np.vdot(weighted, values)), start.right, 0 * origin, np.inf
        with NumpyBackend(values.size):
            for steps in range(1, most + 1):  # noqa: B007
                scores = np.linalg.qr(
                    np.c_[np.ones(len(values)), _fit_rows(weighted, weights, axes, mean)]
                )[0].T
                both = _fit_rows(weighted.T, weights.T, scores).T
                loss = whole - float(np.vdot(scores @ weighted, both))
                mean, axes = both[0] * scores[0, 0], np.linalg.qr(both[1:].T)[0].T
                if last - loss <= (self.tol or 1e-10) * max(loss, 1e-4 * whole):
                    break
                last = loss
        require_convergence(steps, most, "WeightedPCA", "ask for fewer components")
        scores = _fit_rows(weighted, weights, axes, mean)[fewest[0] >= count]
        turn, centre = self._decompose(scores, count)
        mean, axes, ones = origin + mean + centre @ axes, turn.right @ axes, np.ones(len(mean))
        fix_signs(NumpyBackend(0), axes)
        variances, spreads = (
            turn.values**2 / max(len(scores) - 1, 1),
            (weighted * values).sum(axis=0) / weights.sum(axis=0),
        )
        total = variances.sum() / max(1 - loss / (whole or 1), 1e-300)
        own = Preparation(mean, ones, ones, ones == 0, spreads * len(values) / divisor)
        self._learn(table, own, (axes, axes), variances, total, len(values), start.info)
        self.residual_, self.n_iter_ = max(loss, 0), steps
        self._is_weighted = cell_weights is not None
        return self

    def _project(self, table: Table, normalized: bool | None = None) -> Any:
        if self._is_weighted:
            raise ValueError(
                "The scores of a WeightedPCA depend on cell_weights, which this function does not "
                "take. Leave out X, or use model.transform(X, cell_weights=...)."
            )
        return super()._project(table, normalized)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any, *, cell_weights: Any = None, normalized: bool | None = None) -> Any:
        """Compute the scores of each sample by weighted least squares.

        Parameters
        ----------
        cell_weights : array-like of shape (n_samples, n_features) or None, default=None
            Non-negative weight of each value. None means equal weights.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores; NaN for a sample with fewer than n_components weighted values.
        """
        table = self._read_new(X)
        values, weights = _cells(table, cell_weights)
        scores = _fit_rows(weights * (values - self.mean_), weights, self.components_)
        scores[np.count_nonzero(weights, axis=1) < self.n_components_] = np.nan
        return self._label_scores(scores * self._factors(normalized)[0], table.rows, normalized)

    @add_shared_entries()
    def fit_transform(self, X: Any, y: Any = None, *, cell_weights: Any = None) -> Any:
        """Compute the components of X and return its scores.

        Parameters
        ----------
        cell_weights : array-like of shape (n_samples, n_features) or None, default=None
            Non-negative weight of each value. None means equal weights.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, in the container type of `X`.
        """
        return self.fit(X, cell_weights=cell_weights).transform(X, cell_weights=cell_weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags.preserves_dtype = True, ["float64"]
        return tags
