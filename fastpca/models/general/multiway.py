"""Three-mode PCA, and its like for more modes (Jolliffe, Section 14.5)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.inputs.tables import to_table
from fastpca.models.derived import Derived, EngineOptions, real_values
from fastpca.models.projection import whitening
from fastpca.models.recipe import check_flag
from fastpca.models.scatter import Scatter
from fastpca.numerics.convergence import require_convergence
from fastpca.solvers.signs import fix_signs


def _along(tensor: np.ndarray, rows: np.ndarray, axis: int) -> np.ndarray:
    """The products with some rows along an axis, without moving the data."""
    shape = tensor.shape
    stack = tensor.reshape(math.prod(shape[:axis]), shape[axis], -1)
    found = stack[:, :, 0] @ rows.T if stack.shape[2] == 1 else rows @ stack
    return found.reshape(*shape[:axis], len(rows), *shape[axis + 1 :])


def _axes(backend: NumpyBackend, tensor: np.ndarray, axis: int, count: int) -> np.ndarray:
    """The leading directions along an axis, as rows."""
    rows = tensor.swapaxes(axis, -1).reshape(-1, tensor.shape[axis])
    if rows.shape[1] <= max(len(rows), 64):
        return backend.eigh(rows.T @ rows, count)[1]
    return Scatter(root=rows).leading(count)[1]


@add_shared_entries()
@dataclass(repr=False, eq=False)
class Tucker(EngineOptions, Derived):
    """Tucker decomposition, or multiway PCA, of an array with several dimensions.

    For three dimensions, with ``A, B, C = factors_``::

        X - mean ~ einsum("abc,ia,jb,kc->ijk", core_, A, B, C)

    The first dimension, or `dim`, indexes the samples. Higher-order orthogonal iteration starts
    from the sequential SVD and may reach a local optimum.

    Parameters
    ----------
    n_components : int or list of int, default=2
        Rank of every dimension, or one rank for each dimension.
    tol : float or None, default=None
        The iteration stops when the explained fraction of the variance increases by less than
        `tol`. None means 1e-8.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the solver that computes the initial factors.

    Attributes
    ----------
    factors_ : list of ndarray
        For each dimension, a matrix of shape (length, rank) with orthonormal columns.
    core_ : ndarray
        Core array, whose shape is the ranks.
    components_ : ndarray of shape (n_components, n_features)
        Flattened pattern of each component of the sample dimension.
    explained_variance_, explained_variance_ratio_, singular_values_, total_variance_, mean_
    n_iter_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.5.
    * Tucker, L.R. (1966). Some mathematical notes on three-mode factor analysis. *Psychometrika*,
      31, 279-311.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.einsum("i,j,k->ijk", [-1, 0, 1], [3, 4], [1, 0, 0])
    >>> fp.Tucker(1).fit(X).factors_[1].round(6).T
    array([[0.6, 0.8]])
    """

    n_components: Any = 2
    _: KW_ONLY
    center: bool = True
    max_iter: int = 200

    resampling_unit = None

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        return to_table(X, "X", dim, many_dimensions=True)

    def _ranks(self, shape: tuple[int, ...]) -> list[int]:
        given = self.n_components
        ranks = [given] * len(shape) if np.ndim(given) == 0 else list(given)
        if len(ranks) != len(shape):
            raise ValueError(
                f"n_components must be one number, or one for each of X's {len(shape)} dimensions, "
                f"not {given!r}."
            )
        reason = f"X has the shape {shape}, so n_features={math.prod(shape[1:])}"
        ranks = [to_goal(rank, size, reason).count for rank, size in zip(ranks, shape, strict=True)]
        if max(ranks) ** 2 > math.prod(ranks):
            raise ValueError(
                f"n_components={given!r} is too uneven: none can exceed the product of the others. "
                "Lower the largest."
            )
        return ranks

    def _analyse(self, table: Table) -> None:
        check_flag("center", self.center)
        divisor = self._divisor(table)
        shape, most = (
            (table.rows.size, *table.columns.shape),
            check_integer(self.max_iter, "max_iter", 1, 10**6),
        )
        ranks, values = self._ranks(shape), real_values(table, "Tucker")
        first = self._pca(ranks[0], center=self.center, tol=0.01)  # only a start
        with exceptions.suppress_warnings():
            first._fit(table._replace(values=values), None, False)
        tensor = (values - first.mean_ if self.center else np.ascontiguousarray(values)).reshape(
            shape
        )
        core, whole = (
            (first.components_ * first.singular_values_[:, None]).reshape(-1, *shape[1:]),
            first.total_variance_ * divisor,
        )
        factors, last = [np.empty(0)] * len(shape), -np.inf
        with NumpyBackend(values.size) as backend:
            for axis in range(1, len(shape)):
                factors[axis] = _axes(backend, core, axis, ranks[axis])
                core = _along(core, factors[axis], axis)
            for steps in range(1, most + 1):  # noqa: B007
                core = tensor  # along the axes whose factors are new, for the later ones
                for axis in range(len(shape)):
                    rest = core
                    for other in range(len(shape) - 1, axis, -1):
                        rest = _along(rest, factors[other], other)
                    factors[axis] = _axes(backend, rest, axis, ranks[axis])
                    core = _along(core, factors[axis], axis)
                if (held := float(np.vdot(core, core))) - last <= (self.tol or 1e-8) * whole:
                    break
                last = held
        for factor in factors:
            fix_signs(backend, factor)
        require_convergence(steps, most, "Tucker")
        self._keep_core(table, first, tensor, factors)
        self.n_iter_ = steps

    def _keep_core(
        self, table: Table, first: Any, tensor: np.ndarray, factors: list[np.ndarray]
    ) -> None:
        """The samples' components come last, so that they are exactly those of `transform`."""
        for axis in range(tensor.ndim - 1, 0, -1):
            tensor = _along(tensor, factors[axis], axis)
        found = self._decompose(reduced := tensor.reshape(len(tensor), -1), len(factors[0]), False)[
            0
        ]
        patterns = found.right.reshape(-1, *tensor.shape[1:])
        for axis in range(1, tensor.ndim):
            patterns = _along(patterns, factors[axis].T, axis)
        signs = fix_signs(NumpyBackend(0), patterns := patterns.reshape(len(patterns), -1))[:, None]
        variances, axes = found.values**2 / (len(reduced) - 1), found.right * signs
        self._learn(
            table,
            first._preparation(),
            (patterns, patterns),
            variances,
            first.total_variance_,
            len(reduced),
            first.info_,
        )
        self.factors_ = [
            reduced @ axes.T * whitening(found.values**2),
            *(each.T for each in factors[1:]),
        ]
        self.core_ = (axes * found.values[:, None]).reshape(-1, *tensor.shape[1:])
