"""Rotation to simple structure (Jolliffe, Sections 7.2 and 11.1), by gradient projection.

Each criterion is ``sum(S * (W @ S @ N)) / 4`` for the squared loadings S, where W takes a share
`gamma` of each column's mean and N couples the columns (Jennrich 2001, 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.host import NumpyBackend
from fastpca.limits import require_within_limit
from fastpca.operators.pairs import pair_places, pair_products
from fastpca.solvers.problem import ConvergenceError
from fastpca_kernels.matrices import slices

METHODS = ("varimax", "quartimax", "promax", "oblimin", "quartimin")
MOST_RESTARTS = 1000
MOMENTS_UP_TO = 64  # modes
MOST_STEPS = 50000
# The gradient to reach, relative to the loadings' fourth powers, and how many starts then go on.
HEATS = ((5e-4, 3), (1e-5, 1), (1e-9, 1))
TILE = 2**17

Slope = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Criterion:
    method: str
    kaiser: bool
    restarts: int
    gamma: float
    power: float

    def __post_init__(self) -> None:
        settings.check_choice("method", self.method, METHODS)
        if not isinstance(self.kaiser, bool | np.bool_):
            raise ValueError(f"kaiser must be True or False, not {self.kaiser!r}.")
        if not (isinstance(self.restarts, Integral) and 0 <= self.restarts <= MOST_RESTARTS):
            raise ValueError(
                f"restarts must be an integer from 0 to {MOST_RESTARTS}, not {self.restarts!r}."
            )
        if not (isinstance(self.power, Real) and 1 <= self.power <= 20):
            raise ValueError(f"power must be a number from 1 to 20, not {self.power!r}.")
        if not (isinstance(self.gamma, Real) and -np.inf < self.gamma <= 0.8):
            raise ValueError(f"gamma must be a number no larger than 0.8, not {self.gamma!r}.")
        if self.gamma and self.method != "oblimin":
            raise ValueError(f"gamma applies to method='oblimin' only, not to {self.method!r}.")

    @property
    def is_oblique(self) -> bool:
        return self.method not in ("varimax", "quartimax")


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().mT


def _coupled(squares: np.ndarray, is_oblimin: bool) -> np.ndarray:
    return squares.sum(axis=-1, keepdims=True) - squares if is_oblimin else -squares


def _direct_slope(A: np.ndarray, gamma: float, is_oblimin: bool) -> Slope:
    """The gradient with respect to B, for a batch of B, of the criterion of ``A @ B``."""
    products, count = _adjoint(A) @ A, A.shape[1]

    def slope(B: np.ndarray) -> np.ndarray:
        joined, total = B.transpose(1, 0, 2).reshape(count, -1), 0
        for part in slices(len(A), max(TILE // joined.shape[1], 64)):
            loadings = (A[part] @ joined).reshape(-1, len(B), count)
            loadings *= _coupled((loadings * loadings.conj()).real, is_oblimin)
            total += _adjoint(A[part]) @ loadings.reshape(len(loadings), -1)
        images = products @ B
        means = _coupled((B.conj() * images).real.sum(axis=1, keepdims=True), is_oblimin) / len(A)
        return np.reshape(total, (count, -1, count)).transpose(1, 0, 2) - gamma * means * images

    return slope


def _slope_from_moments(A: np.ndarray, gamma: float, is_oblimin: bool) -> Slope:
    """The same from the fourth moments of A, after which no step depends on its length."""
    count = A.shape[1]
    (first, second), places = np.triu_indices(count), pair_places(count)

    def square(part: slice) -> np.ndarray:
        pairs = pair_products(A[part].T)
        return pairs @ pairs.T

    with NumpyBackend(A.size) as backend:
        moments = backend.map_reduce(
            square, slices(len(A), 2048), 16 * len(first) * (len(first) + 1024)
        )
    sums = (A.T @ A)[first, second]
    moments -= gamma / len(A) * np.outer(sums, sums)
    moments *= np.where(first == second, 1, 2)[:, None]

    def slope(B: np.ndarray) -> np.ndarray:
        pairs = _coupled(B[:, first] * B[:, second], is_oblimin).mT.reshape(-1, len(first))
        matrices = (pairs @ moments).take(places, axis=1)
        return (matrices @ B.mT.reshape(-1, count, 1)).reshape(B.shape).mT

    return slope


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).real.sum(axis=(1, 2))


class _Search:
    """Over orthogonal T, or with `is_oblimin` over T with unit columns and loadings A T^-*."""

    def __init__(self, A: np.ndarray, gamma: float, is_oblimin: bool) -> None:
        """The fourth powers of the lengths of A's rows add up to one."""
        count, self._is_oblimin = A.shape[1], is_oblimin
        is_long = A.dtype.kind == "f" and count <= MOMENTS_UP_TO and 4 * len(A) > count**3
        self._slope = (_slope_from_moments if is_long else _direct_slope)(A, gamma, is_oblimin)

    def retract(self, T: np.ndarray) -> np.ndarray:
        if self._is_oblimin:
            return T / np.linalg.norm(T, axis=1, keepdims=True)
        q, r = np.linalg.qr(T)
        return q * np.sign(r.diagonal(axis1=1, axis2=2))[:, None]

    def _evaluate(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The criterion, and its gradient along the constraint."""
        B = _adjoint(np.linalg.inv(T)) if self._is_oblimin else T
        slope = self._slope(B)
        if self._is_oblimin:
            gradient = -B @ _adjoint(slope) @ B
            gradient -= T * (T.conj() * gradient).real.sum(axis=1, keepdims=True)
        else:
            gradient = (slope - T @ _adjoint(slope) @ T) / 2
        return _dot(B, slope) / 4, gradient

    def descend(self, T: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """From every start at once, with Barzilai and Borwein's steps and a falling ceiling.

        A start that has not settled, or whose modes have merged, gets an infinite criterion.
        """
        T, (values, gradients) = T.copy(), self._evaluate(T)
        ceilings, sizes = values.copy(), _dot(gradients, gradients)
        steps = 0.1 / np.sqrt(sizes + 1e-300)
        for turn in range(MOST_STEPS):
            at = np.flatnonzero((sizes > tolerance**2) & (values > -1e6))
            if not len(at):
                break
            step = np.minimum(steps[at], 1 / np.sqrt(sizes[at]))
            trials = self.retract(T[at] - step[:, None, None] * gradients[at])
            found, slopes = self._evaluate(trials)
            is_lower = found <= ceilings[at] - 1e-4 * step * sizes[at] + 1e-14
            moves, changes = trials - T[at], slopes - gradients[at]
            both = abs(_dot(moves, changes)) + 1e-300
            longer = (
                both / (_dot(changes, changes) + 1e-300) if turn % 2 else _dot(moves, moves) / both
            )
            steps[at] = np.where(is_lower, longer, step / 4)
            at = at[is_lower]
            T[at], values[at], gradients[at] = trials[is_lower], found[is_lower], slopes[is_lower]
            ceilings[at] += 0.15 * (values[at] - ceilings[at])
            sizes[at] = _dot(gradients[at], gradients[at])
        return T, np.where(sizes <= tolerance**2, values, np.inf)


def _promax(loadings: np.ndarray, power: float) -> np.ndarray:
    """The oblique rotation closest to a power of the varimax loadings, as in R's `promax`."""
    loadings = loadings / abs(loadings).max()
    target = loadings * abs(loadings) ** (power - 1)
    rotation = np.linalg.solve(_adjoint(loadings) @ loadings, _adjoint(loadings) @ target)
    return rotation * np.linalg.norm(np.linalg.inv(rotation), axis=1)


def find_rotation(A: np.ndarray, criterion: Criterion, rng: Callable[[], Any]) -> np.ndarray:
    """R such that ``A @ R`` is simple. A is variables by modes, of full rank and moderate size."""
    count, method = A.shape[1], criterion.method
    require_within_limit("rotation_modes", count, "The rotation", "rotate fewer modes")
    if count == 1:
        return np.ones((1, 1), A.dtype)
    lengths = np.sqrt(np.einsum("ij,ij->i", A, A.conj()).real)
    # A row of zeros has no direction, and one of rounding errors an arbitrary one.
    if not (is_used := lengths > 1e-13 * lengths.max()).all():
        A, lengths = A.T.compress(is_used, axis=1).T, lengths[is_used]
    divisors = lengths[:, None] * len(A) ** 0.25 if criterion.kaiser else (lengths**4).sum() ** 0.25
    is_oblimin = method in ("oblimin", "quartimin")
    gamma = 1 if method in ("varimax", "promax") else criterion.gamma
    search = _Search(A / divisors, gamma, is_oblimin)
    starts = np.eye(count, dtype=A.dtype)[None]
    if criterion.restarts:
        normal = rng().standard_normal((criterion.restarts, count, count))
        starts = np.concatenate([starts, np.linalg.qr(normal)[0]])
    for tolerance, kept in HEATS:
        starts, values = search.descend(starts, tolerance)
        order = np.argsort(values.round(9), kind="stable")[:kept]  # a tie goes to the first start
        starts, best = starts[order[np.isfinite(values[order])]], starts[order[0]]
        if not len(starts):
            break
    if not len(starts) or np.linalg.cond(best) > 1e6:
        raise ConvergenceError(
            f"The {method} rotation has no stable solution: its modes "
            f"{'merge' if is_oblimin else 'keep turning'}. Rotate fewer modes"
            + (", or use a lower gamma." if criterion.gamma > 0 else ".")
        )
    if is_oblimin:
        return _adjoint(np.linalg.inv(best))
    return best @ _promax(A @ best, criterion.power) if method == "promax" else best
