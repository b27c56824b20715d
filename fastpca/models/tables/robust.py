"""Principal components that resist outliers (Jolliffe, Section 10.4)."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from fastpca import settings
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import table_goal, warn_beyond_rank
from fastpca.inputs.values import RANGE, refuse_column
from fastpca.limits import require_within_limit
from fastpca.models.derived import Derived, EngineOptions, real_values
from fastpca.models.preparing import Preparation
from fastpca.models.recipe import check_flag
from fastpca.numerics import robust
from fastpca.numerics.robust import REGULAR, Singular, squared_lengths
from fastpca.operators.constant_columns import SCREENING_ROWS, is_constant
from fastpca.solvers.options import SolverInfo
from fastpca.solvers.signs import fix_signs

METHODS = ("auto", "mcd", "t", "huber", "campbell", "s", "trimmed", "spherical", "pursuit")
SCALES = {"tau": robust.tau, "mad": robust.mad}
MCD_UP_TO = 300  # features, for "auto"
PURSUED_ROWS = 4000
MAX_ERROR_STDS = 4  # a single rounding error, in standard deviations of such errors


class Found(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    total: float
    info: SolverInfo
    weights: np.ndarray
    inflation: float = 1.0  # which would make the variances those of normal data


def _spreads(rows: np.ndarray) -> np.ndarray:
    """Each column's MAD, or its mean deviation if most of its values are the same."""
    sizes = robust.deviations(np.ascontiguousarray(rows.T))
    spreads = robust.MAD * np.median(sizes, axis=1)
    spreads = np.where(spreads > 0, spreads, np.sqrt(np.pi / 2) * sizes.mean(axis=1))
    return np.where(spreads > 0, spreads, 1)


def _remove_rounding(rows: np.ndarray, medians: np.ndarray, dtype: np.dtype) -> None:
    """Zero the rounding errors that could make up the MAD of a column. `rows` lack the medians."""
    pilot = rows[:: max(len(rows) // SCREENING_ROWS, 1)]
    is_rounding = is_constant(abs(pilot) / MAX_ERROR_STDS, medians, dtype)
    for index in np.flatnonzero(is_rounding.mean(axis=0) >= 0.25):
        column = rows[:, index]
        column[is_constant(abs(column) / MAX_ERROR_STDS, medians[index], dtype)] = 0


@add_shared_entries()
@dataclass(repr=False, eq=False)
class RobustPCA(EngineOptions, Derived):
    """PCA that resists outlying samples.

    It estimates the center and components of the majority of the samples. `outliers` then
    identifies the others.

    Parameters
    ----------
    n_components : int or None, default=None
        Number of components. None keeps all.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the random subsets of samples and of the solver's starting vectors.
    method : str, default="auto"
        One of "auto", "mcd", "t", "huber", "campbell", "s", "trimmed", "spherical" and "pursuit";
        see Notes. "auto" is "mcd" for at most 300 features and at least 10 samples per feature.
        Otherwise it is "trimmed", or "spherical" if ``n_samples < 4 * n_components``.
    support : float, default=0.75
        Fraction of the samples, from 0.5 to 1, that "mcd", "s" and "trimmed" assume to be free of
        outliers.
    df : float, default=5
        Degrees of freedom of the method "t".
    scale : {"tau", "mad"}, default="tau"
        Robust scale that "pursuit" maximizes: the tau scale or the median absolute deviation.
    standardize : bool, default=False
        Whether to divide each feature by its median absolute deviation, scaled to estimate a normal
        standard deviation.

    Attributes
    ----------
    method_ : str
        The method that was used.
    mean_ : ndarray of shape (n_features,)
        Robust center.
    sample_weights_ : ndarray of shape (n_samples,)
        Weight of each training sample: 0 or 1 for "mcd" and "trimmed", its weight in the scatter
        matrix for the M- and S-estimators, and otherwise 1.
    explained_variance_ : ndarray of shape (n_components,)
        Estimates of the variances under normality; for "t", the eigenvalues of the scatter matrix.
    components_, explained_variance_ratio_, total_variance_, scale_, n_components_, n_samples_
    n_features_in_, feature_names_in_, info_

    Notes
    -----
    Five methods decompose a robust scatter matrix, and need more samples than features. "mcd" is
    the reweighted minimum covariance determinant. "t" and "huber" are M-estimators. "campbell", a
    redescending M-estimator, and "s", the biweight S-estimator, start from "mcd".

    The other three accept any shape. "trimmed" fits the subspace to the samples nearest to it.
    "spherical" decomposes the unit vectors from the spatial median. "pursuit" maximizes a robust
    scale along each component in turn.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 10.4.
    * Croux, C. and Haesbroeck, G. (2000). Principal component analysis based on robust estimators
      of the covariance or correlation matrix: Influence functions and efficiencies. *Biometrika*,
      87, 603-618.
    * Locantore, N., Marron, J.S., Simpson, D.G., Tripoli, N., Zhang, J.T. and Cohen, K.L. (1999).
      Robust principal component analysis for functional data. *Test*, 8, 1-73 (including
      discussion).

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((200, 3)) * [3, 1, 1]
    >>> X[:20, 2] += 40
    >>> [int(abs(m.fit(X).components_[0]).argmax()) for m in (fp.PCA(1), fp.RobustPCA(1))]
    [2, 0]
    """

    _: KW_ONLY
    method: str = "auto"
    support: float = 0.75
    df: float = 5
    scale: str = "tau"
    standardize: bool = False

    is_robust = True

    def _of_rows(self, rows: np.ndarray, is_kept: np.ndarray, count: int, factor: float) -> Found:
        found, mean = self._decompose(rows, count, weights=1.0 * is_kept)
        unit = factor / max(is_kept.sum() - 1, 1)
        variances, total = found.values**2 * unit, found.norm**2 * unit
        return Found(mean, found.right, variances, total, found.info, 1.0 * is_kept)

    def _of_scatter(self, rows: np.ndarray, count: int, method: str) -> Found:
        (samples, size), rng = rows.shape, self._options().rng()
        if samples <= size + 1:
            raise Singular
        spreads = _spreads(rows[:: max(samples // robust.PILOT_ROWS, 1)])
        scaled = rows / spreads
        if method in ("t", "huber"):
            start = squared_lengths(scaled)
        else:  # weights that fall to zero have several solutions, so the start matters
            is_kept = robust.mcd_rows(scaled, self.support, rng)
            if method == "mcd":
                return self._of_rows(rows, is_kept, count, robust.consistency(REGULAR, size))
            start = robust.distances_from(scaled, is_kept)
        weigh = {
            "t": lambda: robust.student(size, float(self.df)),
            "huber": lambda: robust.huber(size),
            "campbell": lambda: robust.campbell(size),
            "s": lambda: robust.biweight(size, max(1 - self.support, 1e-3)),
        }[method]()
        centre, weights, distances = robust.m_estimate(scaled, weigh, start)
        centre = centre * spreads
        found = self._decompose(rows - centre, count, False, weights / samples)[0]
        inflation = float(np.median(distances) / chdtri(size, 0.5)) if method == "t" else 1.0
        return Found(
            centre, found.right, found.values**2, found.norm**2, found.info, weights, inflation
        )

    def _of_directions(self, rows: np.ndarray, count: int, is_pursued: bool) -> Found:
        """More axes are found than are wanted, as a cluster of outliers makes one of its own."""
        centre = robust.spatial_median(rows)
        rows = rows - centre
        squares = squared_lengths(rows)
        lengths = np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        rows /= lengths
        found = self._decompose(rows, min(2 * count + 10, *rows.shape))[0]
        axes, scale = found.right, SCALES[self.scale if is_pursued else "mad"]
        scores = axes @ rows.T * lengths.T
        if is_pursued:
            some = self._options().rng().permutation(len(rows))[:PURSUED_ROWS]
            turn = robust.pursue(scores[:, some], scale, count)
            axes, scores = turn @ axes, turn @ scores
        variances = scale(scores) ** 2
        rest = np.median((squares - (scores**2).sum(axis=0)).clip(0))
        order = np.argsort(-variances, kind="stable")[:count]
        total = float(variances.sum() + rest)
        return Found(centre, axes[order], variances[order], total, found.info, np.ones(len(rows)))

    def _trimmed(self, rows: np.ndarray, count: int) -> Found:
        found, squares = self._of_directions(rows, count, False), squared_lengths(rows)
        kept = max(int(np.ceil(self.support * len(rows))), min(count + 2, len(rows)))

        def outlyingness() -> np.ndarray:
            """The larger of the two distances, each over its cut-off."""
            products = np.vstack([found.axes, found.centre]) @ rows.T
            scores = products[:-1] - (found.axes @ found.centre)[:, None]
            whole = squares - 2 * products[-1] + found.centre @ found.centre
            apart = np.sqrt((whole - (scores**2).sum(axis=0) - 1e-13 * whole).clip(0))
            spreads = np.maximum(robust.tau(scores), 1e-7 * np.sqrt(np.median(whole)) + 1e-150)
            along = np.sqrt(
                ((scores / spreads[:, None]) ** 2).sum(axis=0) / chdtri(count, 1 - REGULAR)
            )
            floor = 1e-6 * np.sqrt(np.median(whole)) + 1e-150
            return np.maximum(
                along, apart / max(robust.orthogonal_cutoff(apart, REGULAR, True), floor)
            )

        for step in range(5):
            sizes = outlyingness()
            is_kept = robust.smallest(sizes, kept) | ((sizes <= 1) & (step > 0))
            if step and (is_kept == found.weights).all():
                break
            found = self._of_rows(rows, is_kept, count, 1)
        factor = robust.consistency(REGULAR, count)
        total = found.total + (factor - 1) * found.variances.sum()
        return found._replace(variances=found.variances * factor, total=total)

    def _find(self, rows: np.ndarray, count: int) -> tuple[Found, str]:
        (samples, size), method = rows.shape, self.method
        if method == "auto":
            with suppress(Singular):
                if samples >= 10 * size and size <= MCD_UP_TO:
                    return self._of_scatter(rows, count, "mcd"), "mcd"
            method = "trimmed" if 4 * count <= samples else "spherical"
        if method == "trimmed":
            return self._trimmed(rows, count), method
        if method in ("spherical", "pursuit"):
            return self._of_directions(rows, count, method == "pursuit"), method
        try:
            return self._of_scatter(rows, count, method), method
        except Singular:
            raise ValueError(
                f"method={method!r} needs a scatter matrix of full rank, but most of the {samples} "
                f"samples of X lie in fewer than its {size} dimensions. Use method='trimmed'."
            ) from None

    def _require_within_limits(self, component_count: int, feature_count: int) -> None:
        task = f"RobustPCA with method={self.method!r}"
        if self.method == "pursuit":
            require_within_limit(
                "rotation_modes", component_count, task, "ask for fewer components"
            )
        elif self.method not in ("auto", "trimmed", "spherical"):
            require_within_limit("robust_features", feature_count, task, "use method='trimmed'")

    def _analyse(self, table: Table) -> None:
        settings.check_choice("method", self.method, METHODS)
        settings.check_choice("scale", self.scale, tuple(SCALES))
        check_flag("standardize", self.standardize)
        if not (isinstance(self.support, Real) and 0.5 <= float(self.support) <= 1):
            raise ValueError(f"support must be a share from 0.5 to 1, not {self.support!r}.")
        if not (isinstance(self.df, Real) and 0 < float(self.df) < np.inf):
            raise ValueError(f"df must be a positive number, not {self.df!r}.")
        samples, size = table.values.shape
        self._divisor(table)
        count, values = (
            table_goal(self.n_components, samples, size).count,
            real_values(table, "RobustPCA"),
        )
        self._require_within_limits(count, size)
        origin = np.median(values[:: max(samples // robust.PILOT_ROWS, 1)], axis=0)
        rows = values - origin
        if (sizes := np.maximum(rows.max(axis=0), -rows.min(axis=0))).max() > RANGE:
            refuse_column(table, int(sizes.argmax()), True)
        _remove_rounding(rows, origin, table.values.dtype)
        spreads = _spreads(rows) if self.standardize else np.ones(size)
        rows /= spreads
        with NumpyBackend(rows.size) as backend:
            found, method = self._find(rows, count)
            fix_signs(backend, axes := np.array(found.axes))
        # What the modes leave is shared out by the columns' own spreads.
        explained, own = found.variances @ axes**2, _spreads(rows[:: max(samples // 5000, 1)]) ** 2
        rest = (own - explained).clip(1e-3 * own)
        variances = explained + rest * max(found.total - explained.sum(), 0) / rest.sum()
        preparation = Preparation(
            origin + found.centre * spreads, spreads, np.ones(size), np.zeros(size, bool),
            variances * spreads**2,
        )  # fmt: skip
        warn_beyond_rank(self.n_components, found.variances)
        self._learn(
            table, preparation, (axes, axes), found.variances, found.total, samples, found.info
        )
        self.method_: str = method
        self.sample_weights_: np.ndarray = found.weights
        self._inflation = found.inflation

    def _get_sample_weights(self, X: Any, rows: Axis, sample_weight: Any) -> np.ndarray | None:
        if sample_weight is None and rows.size == self.n_samples_:
            return self.sample_weights_
        return super()._get_sample_weights(X, rows, sample_weight)

    def _title(self) -> str:
        return f"Robust PCA ({self.method_})"

    def _heading(self) -> list[str]:
        dropped = int((self.sample_weights_ == 0).sum())
        return [*super()._heading(), *[f"{dropped} sample(s) were given no weight"] * bool(dropped)]
