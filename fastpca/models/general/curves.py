"""Principal curves (Jolliffe, Section 14.1.2)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq
from sklearn.base import TransformerMixin

from fastpca import exceptions
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import mode_names
from fastpca.inputs.counts import check_integer, check_number, to_goal
from fastpca.inputs.tables import to_fitted_table, to_score_table, to_table
from fastpca.models.base import Model
from fastpca.models.derived import EngineOptions, real_values
from fastpca.numerics.bases import splines
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.robust import squared_lengths
from fastpca_kernels.matrices import slices

VERTICES = 100
STRETCH = 2  # a sample may lie so many end segments beyond the curve


def _smooth(places: np.ndarray, values: np.ndarray, df: float) -> np.ndarray:
    """The vertices of a cubic smoothing spline with so many degrees of freedom."""
    places = (places - places.min()) / np.ptp(places)
    grid, breaks = np.linspace(0, 1, VERTICES), np.linspace(0, 1, max(int(2 * df), 20))
    both, _, roughness = splines(np.r_[grid, places], breaks)
    basis, gram = both[VERTICES:], both[VERTICES:].T @ both[VERTICES:]
    roughness *= np.trace(gram) / np.trace(roughness)
    shares, axes = eigh(gram, gram + roughness)
    shares = shares.clip(0, 1)

    def inverses(log: float) -> np.ndarray:
        return 1 / (shares + np.exp(log) * (1 - shares))

    def excess(log: float) -> float:
        return shares @ inverses(log) - df

    log = -15 if excess(-15) <= 0 else 20 if excess(20) >= 0 else brentq(excess, -15, 20)
    return both[:VERTICES] @ (axes * inverses(log) @ (axes.T @ (basis.T @ values)))


def _arcs(vertices: np.ndarray) -> np.ndarray:
    return np.r_[0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum()]


def _nearest(values: np.ndarray, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The length along a polygon to each sample's nearest point, and the squared distance."""
    steps, starts, arcs = np.diff(vertices, axis=0), vertices[:-1], _arcs(vertices)
    lengths = squared_lengths(steps).clip(1e-300)
    low, high = np.zeros(len(steps)), np.ones(len(steps))
    low[0], high[-1] = -STRETCH, 1 + STRETCH
    places, squares = np.empty((2, len(values)))

    def work(part: slice) -> None:
        along = values[part] @ steps.T - (starts * steps).sum(axis=1)
        shares = np.clip(along / lengths, low, high)
        apart = squared_lengths(starts) - 2 * values[part] @ starts.T
        apart += shares * (shares * lengths - 2 * along)
        at = np.arange(len(apart)), apart.argmin(axis=1)
        places[part] = arcs[at[1]] + shares[at] * lengths[at[1]] ** 0.5
        squares[part] = apart[at] + squared_lengths(values[part])

    with NumpyBackend(len(values) * len(steps)) as backend:
        backend.map_reduce(work, slices(len(values), 256))
    return places, squares.clip(0)


@add_shared_entries()
@dataclass(repr=False, eq=False)
class PrincipalCurve(EngineOptions, TransformerMixin, Model):
    """Principal curve: a smooth curve through the middle of the data.

    Each point f(t) of the curve is the mean of the samples that project onto it:
    ``f(t) = E[x | t(x) = t]``. The fit starts from the first principal component, and alternates
    between smoothing and projection.

    Parameters
    ----------
    n_components : int, default=1
        Must be 1.
    tol : float or None, default=None
        The iteration stops when the relative change of `residual_` is below `tol`. None means 1e-4.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the solver that computes the initial component.
    df : float, default=5
        Degrees of freedom of each feature's smoothing spline, from 2, a straight line, to 25.

    Attributes
    ----------
    curve_ : ndarray of shape (100, n_features)
        Points along the curve, in the units of the data.
    residual_ : float
        Sum of the squared distances of the samples from the curve, after any standardization.
    explained_variance_ratio_ : ndarray of shape (1,)
        One minus the ratio of `residual_` to the total sum of squares.
    mean_, scale_, n_iter_, n_components_, n_samples_, n_features_in_, feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.1.2.
    * Hastie, T. and Stuetzle, W. (1989). Principal curves. *J. Amer. Statist. Assoc.*, 84, 502-516.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> angles = np.linspace(0, np.pi, 100)
    >>> X = np.c_[np.cos(angles), np.sin(angles)]
    >>> positions = fp.PrincipalCurve(df=8).fit_transform(X)
    >>> round(float(np.ptp(positions)), 1)  # the length of the half circle
    3.1
    """

    n_components: Any = 1
    _: KW_ONLY
    df: float = 5
    standardize: bool = False
    max_iter: int = 200

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the principal curve of X.

        Returns
        -------
        self
            The fitted model.
        """
        to_goal(self.n_components, 1, "a curve has one dimension")
        if not 2 <= (df := check_number(self.df, "df")) <= VERTICES / 4:
            raise ValueError(f"df must be from 2 to {VERTICES // 4}, not {self.df!r}.")
        table = self._check_units(to_table(X))
        most = check_integer(self.max_iter, "max_iter", 1, 10**6)
        values, pca = (
            real_values(table, "PrincipalCurve", is_scaled=self.standardize),
            self._pca(1, standardize=self.standardize),
        )
        with exceptions.suppress_warnings():
            places = pca._fit(table._replace(values=values), None, True)[:, 0]
        if not pca.total_variance_:
            raise ValueError("X has no variance: every feature is constant. Check the selection.")
        values, last = (values - pca.mean_) / pca.scale_, np.inf
        whole = pca.total_variance_ * (len(values) - 1)
        for steps in range(1, most + 1):  # noqa: B007
            vertices = _smooth(places, values, df)
            places, squares = _nearest(values, vertices)
            if abs(last - (residual := float(squares.sum()))) <= (self.tol or 1e-4) * max(
                residual, 1e-8 * whole
            ):
                break
            last = residual
        require_convergence(steps, most, "PrincipalCurve", "lower df")
        self.mean_, self.scale_, self._vertices, self._start = (
            pca.mean_,
            pca.scale_,
            vertices,
            places.min(),
        )
        self.curve_, self.residual_, self.n_iter_ = (
            pca.mean_ + vertices * pca.scale_,
            residual,
            steps,
        )
        self.explained_variance_ratio_ = np.array([1 - residual / whole])
        self.n_components_, self.n_samples_, self._columns = 1, len(values), table.columns
        self._name_features(table.columns)
        return self

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any) -> Any:
        """Project the samples on the curve.

        Returns
        -------
        array-like of shape (n_samples, 1)
            Arc length from the first training sample on the curve to each sample's nearest point.
        """
        self._require_fit()
        table = to_fitted_table(X, self._columns, "PrincipalCurve")
        values = (real_values(table, "PrincipalCurve") - self.mean_) / self.scale_
        places = _nearest(values, self._vertices)[0][:, None] - self._start
        return (
            places
            if self._has_chosen_output()
            else table.rows.wrap(places, table.rows.modes(1), "scores")
        )

    def inverse_transform(self, X: Any) -> Any:
        """Return the points of the curve at the given arc lengths.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1)
            Arc lengths. Beyond its ends, the curve is extrapolated linearly.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The points, in the units of the data.
        """
        self._require_fit()
        table, arcs = to_score_table(X, 1)[0], _arcs(self._vertices)
        places = real_values(table, "PrincipalCurve")[:, 0] + self._start
        at = (arcs.searchsorted(places) - 1).clip(0, VERTICES - 2)
        shares = (places - arcs[at]) / np.diff(arcs)[at].clip(1e-300)
        return table.rows.wrap(
            self.curve_[at] + shares[:, None] * np.diff(self.curve_, axis=0)[at], self._columns, ""
        )

    @add_shared_entries()
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of the single column of scores.

        Returns
        -------
        ndarray of shape (1,)
            The string "PC1".
        """
        self._check_names(input_features)
        return np.array(mode_names(1), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _heading(self) -> list[str]:
        return [f"PrincipalCurve of {self.n_samples_} samples x {self.n_features_in_} features"]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {
            "length": (_arcs(self._vertices)[-1:], ".6g"),
            "share": (self.explained_variance_ratio_, ".1%"),
        }
