"""Components with few or simple loadings (Jolliffe, Sections 11.1.2 and 11.2.2)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, PCA_ENTRIES, SPARSE_ENTRIES, add_shared_entries
from fastpca.inputs.alignment import align_to_modes
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.limits import require_iterative_components, require_within_limit
from fastpca.models.derived import Derived
from fastpca.models.options import TableOptions
from fastpca.models.projection import whitening
from fastpca.models.recipe import check_flag
from fastpca.models.scatter import Covariances, FromCovariances, Scatter
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.sparsity import Net, ascend, bounded, elastic_net, thresholded, unit_rows
from fastpca.solvers.signs import fix_signs

RANK = 1e-12  # a variance below this share of the first counts as none
CORNERS = 3  # single variables that each search also starts from


def _for_each(value: Any, name: str, count: int, least: float, most: float = np.inf) -> np.ndarray:
    values = np.atleast_1d(np.asarray(align_to_modes(value, count, name), object))
    is_valid = values.shape in [(1,), (count,)] and all(isinstance(v, Real) for v in values)
    if not (is_valid and all(least <= v <= most and v < np.inf for v in values)):
        limits = f"at least {least:g}" if most == np.inf else f"from {least:g} to {most:g}"
        raise ValueError(
            f"{name} must be a number {limits}, or one for each of the {count} components, not "
            f"{value!r}."
        )
    return np.broadcast_to(values.astype(float), count)


class Simple(FromCovariances, Derived):
    """`components_` weigh the variables into scores, from which regression rebuilds them."""

    max_iter: int

    _needs_common_units = False

    def _search(self, S: Scatter, axes: np.ndarray) -> tuple[np.ndarray, int]:
        """The weights as rows, and the most steps that a search took."""
        raise NotImplementedError

    def _solve(self, table: Table, found: Covariances) -> None:
        S, most = found.scatter, min(found.scatter.size, found.samples or found.scatter.size)
        reason = f"the data have n_samples={found.samples} and n_features={S.size}"
        requested = to_goal(self.n_components, most, reason).count
        require_iterative_components(requested, type(self).__name__)
        values, axes = S.leading(requested)
        rank = int((values > RANK * values[0]).sum())
        count = to_goal(self.n_components, rank, f"the data have the rank {rank}").count
        limit = check_integer(self.max_iter, "max_iter", 1, 10**7)
        with NumpyBackend(S.size**2) as backend, backend.limit_blas_threads():
            filters, steps = self._search(S, axes[:count])
            fix_signs(backend, filters)
        require_convergence(steps, limit, type(self).__name__, "ask for fewer components")
        products = S.times(filters)
        covariances = products @ filters.T
        scale = whitening(variances := covariances.diagonal().copy())
        correlations = covariances * scale * scale[:, None]
        patterns = np.linalg.pinv(correlations, 1e-10, True) * scale * scale[:, None] @ products
        gains, adjusted = _gains(products, covariances)
        total = float(S.diagonal.sum())
        self._learn(
            table,
            found.preparation,
            (patterns, filters),
            variances,
            total,
            found.samples,
            found.info,
            found.weighting,
        )
        self._patterns, self._correlations, self.gaps_ = patterns, correlations, found.gaps
        self.components_ = filters + 0.0
        self.adjusted_variance_ratio_, self.n_iter_ = adjusted / total, steps
        self.explained_variance_ratio_ = gains / total

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        counts = np.count_nonzero(self.components_, axis=1)
        return super()._table() | {
            "adjusted": (self.adjusted_variance_ratio_, ".1%"),
            "variables": (counts, "d"),
        }


def _gains(products: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each score adds to the earlier ones: in variance of the data, and in its own."""
    products, left, gains = products.copy(), covariances.copy(), np.zeros((2, len(products)))
    for k, own in enumerate(covariances.diagonal()):
        if left[k, k] > 1e-10 * own:
            gains[:, k] = products[k] @ products[k] / left[k, k], left[k, k]
            slopes = left[:, k, None] / left[k, k]
            products, left = products - slopes * products[k], left - slopes * left[k]
    return gains[0], gains[1]


@dataclass(repr=False, eq=False)
class SimpleOptions(TableOptions):
    n_components: Any = 2
    _: KW_ONLY
    max_iter: int = 5000

    def _change(self) -> float:
        return 1e-6 if self.tol is None else self.tol


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES, SPARSE_ENTRIES)
@dataclass(repr=False, eq=False)
class SparsePCA(SimpleOptions, Simple):
    """Sparse PCA by the elastic net.

    Each component b is a sparse regression of a score on the features. For the covariance matrix S,
    it alternates with an orthonormal set of vectors a to minimize::

        (a - b) @ S @ (a - b) + ridge * mean(diag(S)) * sum(b**2) + penalty * sum(abs(b))

    The class of this name in scikit-learn solves a different problem.

    Parameters
    ----------
    n_nonzero : int, array-like of shape (n_components,) or None, default=None
        Number of nonzero loadings of each component. Without `penalty`, None means
        ``ceil(n_features / max(n_components, 2))``. If the iteration cycles between sets of
        features, the best set is fitted without the L1 penalty.
    penalty : float, array-like of shape (n_components,) or None, default=None
        L1 penalty of each component, as an alternative to `n_nonzero`.
    ridge : float or None, default=None
        L2 penalty, relative to the mean variance. None means 1e-6, or with more features than
        samples infinity, which soft-thresholds the covariances with the score.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, adjusted_variance_ratio_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_iter_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Zou, H., Hastie, T. and Tibshirani, R. (2006). Sparse principal component analysis. *J.
      Computat. Graph. Statist.*, 15, 265-286.

    Examples
    --------
    >>> import fastpca as fp
    >>> R = [[1, 0.8, 0.2, 0.1], [0.8, 1, 0.1, 0.2], [0.2, 0.1, 1, 0.6], [0.1, 0.2, 0.6, 1]]
    >>> fp.SparsePCA(2).fit_covariance(R).components_.round(2)
    array([[0.71, 0.71, 0.  , 0.  ],
           [0.  , 0.  , 0.71, 0.71]])
    """

    _: KW_ONLY
    n_nonzero: Any = None
    penalty: Any = None
    ridge: float | None = None

    def _require_within_limits(self, feature_count: int, is_wide: bool) -> None:
        if not (is_wide if self.ridge is None else np.array_equal(self.ridge, np.inf)):
            require_within_limit(
                "iterative_features",
                feature_count,
                "SparsePCA with a finite ridge",
                "select fewer features or pass ridge=np.inf",
            )

    def _search(self, S: Scatter, axes: np.ndarray) -> tuple[np.ndarray, int]:
        count, size = len(axes), int(np.count_nonzero(S.diagonal))
        ridge = (1e-6 if S.root is None else np.inf) if self.ridge is None else self.ridge
        if not (is_infinite := np.array_equal(ridge, np.inf)):
            ridge = _for_each(ridge, "ridge", 1, 1e-12)[0] * S.diagonal.sum() / size

        def net(level: float, most: int | None) -> Any:
            return partial(thresholded, level, most) if is_infinite else Net(S, ridge, level, most)

        if self.penalty is not None and self.n_nonzero is not None:
            raise ValueError("Pass n_nonzero or penalty, not both.")
        if self.penalty is None:
            given = -(-size // max(count, 2)) if self.n_nonzero is None else self.n_nonzero
            counts = _for_each(given, "n_nonzero", count, 1, S.size)
            nets = [net(0, int(each)) for each in counts]
        else:
            nets = [net(each / 2, None) for each in _for_each(self.penalty, "penalty", count, 0)]
        loadings, steps = elastic_net(
            S,
            axes,
            nets,
            ridge,
            self._change(),
            self.max_iter,
            has_fixed_penalty=self.penalty is not None,
        )
        if not (is_used := loadings.any(axis=1)).all():
            raise ValueError(
                f"Component {is_used.argmin() + 1} is left without a variable. Lower its penalty, "
                "or raise its n_nonzero."
            )
        return loadings, steps


@dataclass(repr=False, eq=False)
class Successive(SimpleOptions, Simple):
    """Each component is the best of a few local optima, given the earlier ones."""

    _: KW_ONLY
    uncorrelated: bool = False

    def _require_within_limits(self, feature_count: int, is_wide: bool) -> None:
        require_within_limit(
            "scot_features",
            feature_count,
            type(self).__name__,
            "select fewer features or use fp.SparsePCA",
        )

    def _steps(self, S: Scatter, count: int) -> Any:
        """Two functions: of a mode, the constraints and a vector; and of a mode and a vector."""
        raise NotImplementedError

    def _search(self, S: Scatter, axes: np.ndarray) -> tuple[np.ndarray, int]:
        check_flag("uncorrelated", self.uncorrelated)
        (step, criterion), found, longest = self._steps(S, len(axes)), axes[:0], 0
        for mode in range(len(axes)):
            others = unit_rows(S.times(found)) if self.uncorrelated else found
            basis = np.linalg.qr(others.T)[0].T
            rest = axes - axes @ basis.T @ basis
            free = np.argsort(-S.diagonal * (1 - (basis**2).sum(axis=0)), kind="stable")[:CORNERS]
            corners = (np.arange(S.size) == free[:, None]) * 1.0
            order = np.argsort(-(S.times(rest) * rest).sum(axis=1), kind="stable")[:2]
            ends: Any = [
                ascend(lambda a: step(mode, others, basis, a), start, self._change(), self.max_iter)  # noqa: B023
                for start in [*unit_rows(rest[order]), *corners]
            ]
            if not (ends := [end for end in ends if end[0] is not None]):
                raise ValueError(
                    f"No component {mode + 1} was found within the bound, given the earlier ones. "
                    "Raise the bound, or ask for fewer components."
                )
            best = max(ends, key=lambda end: float(f"{criterion(mode, end[0]):.9e}"))
            found, longest = np.vstack([found, best[0]]), max(longest, best[1])
        return found, longest


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES, SPARSE_ENTRIES)
@dataclass(repr=False, eq=False)
class SCoTLASS(Successive):
    """Sparse components with a LASSO constraint (SCoTLASS).

    For the covariance matrix S, each unit vector a maximizes ``a @ S @ a`` subject to
    ``sum(abs(a)) <= bound``. The result is the best of several local optima.

    Parameters
    ----------
    bound : float, array-like of shape (n_components,) or None, default=None
        L1 bound of each component, from 1, which selects single features, to ``sqrt(n_features)``,
        which gives the principal components. None means the midpoint.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, adjusted_variance_ratio_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_iter_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 11.2.2.

    Examples
    --------
    >>> import fastpca as fp
    >>> S = [[3, 1, 0.2], [1, 2, 0.2], [0.2, 0.2, 1]]
    >>> fp.SCoTLASS(1, bound=1.2).fit_covariance(S).components_.round(2)
    array([[0.97, 0.23, 0.  ]])
    """

    _: KW_ONLY
    bound: Any = None

    def _steps(self, S: Scatter, count: int) -> Any:
        given = (1 + S.size**0.5) / 2 if self.bound is None else self.bound
        bounds = _for_each(given, "bound", count, 1)
        return (
            lambda mode, others, _, a: bounded(S.times(a), others, bounds[mode]),
            lambda mode, a: S.times(a) @ a,
        )


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES, SPARSE_ENTRIES)
@dataclass(repr=False, eq=False)
class SCoT(Successive):
    """Simplified component technique (SCoT), which trades variance for simple loadings.

    For the covariance matrix S, each unit vector a maximizes::

        (1 - psi) * (a @ S @ a) / mean(diag(S)) + psi * sum(a**4)

    The result is the best of several local optima.

    Parameters
    ----------
    psi : float or array-like of shape (n_components,), default=0.5
        Weight of simplicity for each component, from 0, which gives the principal components, to 1,
        which selects single features.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, adjusted_variance_ratio_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_iter_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 11.1.2.
    * Jolliffe, I.T. and Uddin, M. (2000). The simplified component technique. An alternative to
      rotated principal components. *J. Computat. Graph. Statist.*, 9, 689-710.

    Examples
    --------
    >>> import fastpca as fp
    >>> S = [[3, 1, 0.2], [1, 2, 0.2], [0.2, 0.2, 1]]
    >>> fp.SCoT(1, psi=0.5).fit_covariance(S).components_.round(2)
    array([[0.98, 0.2 , 0.04]])
    """

    _: KW_ONLY
    psi: Any = 0.5

    def _steps(self, S: Scatter, count: int) -> Any:
        psis = _for_each(self.psi, "psi", count, 0, 1)
        shares = (1 - psis) * np.count_nonzero(S.diagonal) / S.diagonal.sum()

        def step(mode: int, _: Any, basis: np.ndarray, a: np.ndarray) -> np.ndarray | None:
            gradient = unit_rows(shares[mode] * S.times(a) + 2 * psis[mode] * a**3)
            gradient -= basis @ gradient @ basis
            return unit_rows(gradient) if gradient @ gradient > 1e-12 else None

        return step, lambda mode, a: shares[mode] * S.times(a) @ a + psis[mode] * (a**4).sum()
