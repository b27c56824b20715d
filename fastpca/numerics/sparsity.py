"""Simple components of a covariance matrix: the elastic net, SCoTLASS and SCoT."""

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.optimize import brentq

from fastpca.numerics.convergence import StallDetector

MOST_STEPS = 20_000
STALL_STEPS = 500
CYCLE_STEPS = 12  # the last steps before a stall, whose variables are compared


class Covariance(Protocol):
    @property
    def diagonal(self) -> np.ndarray: ...

    def times(self, vectors: np.ndarray, among: Any = ...) -> np.ndarray: ...

    def block(self, among: np.ndarray) -> np.ndarray: ...


class Net:
    """Minimises ``b'(S + ridge) b / 2 - target'b + level * sum(abs(b))``.

    The level is given, or is the lowest at which only `count` coefficients are not zero.
    """

    def __init__(self, S: Covariance, ridge: float, level: float, count: int | None) -> None:
        self._S, self._ridge, self._level, self._count = S, ridge, level, count
        self._active, self._signs = np.empty(0, int), np.empty(0)
        self._inverse: Any = None

    def _set(self, active: np.ndarray, signs: np.ndarray, inverse: Any = None) -> None:
        if inverse is None:
            inverse = np.linalg.inv(self._S.block(active) + self._ridge * np.eye(len(active)))
        self._active, self._signs, self._inverse = active, signs, inverse

    def _line(self, target: np.ndarray) -> tuple[np.ndarray, ...]:
        """The coefficients ``u - level * w``, and the others' gradients ``c + level * d``."""
        u, w = both = np.stack([target[self._active], self._signs]) @ self._inverse
        products = self._S.times(both, self._active)
        c, d = target - products[0], products[1]
        c[self._active] = d[self._active] = 0
        return u, w, c, d

    def _enter(self, index: int, sign: float) -> None:
        active = np.append(self._active, index)
        column = self._S.times(np.ones(1), active[-1:])[active]
        slopes = np.append(self._inverse @ column[:-1], -1)
        pivot = max(column[-1] + self._ridge - column[:-1] @ slopes[:-1], self._ridge, 1e-300)
        inverse = np.outer(slopes, slopes / pivot)
        inverse[:-1, :-1] += self._inverse
        self._set(active, np.append(self._signs, sign), inverse)

    @staticmethod
    def _entries(c: np.ndarray, d: np.ndarray) -> np.ndarray:
        """The level at which each variable would enter."""
        room = 1 - np.sign(c) * d
        return np.divide(abs(c), room, out=np.zeros(len(c)), where=room > 1e-12)

    def _follow(self, target: np.ndarray) -> tuple[np.ndarray, float]:
        """Down the path of solutions, from none."""
        self._set(np.empty(0, int), np.empty(0), np.empty((0, 0)))
        level, last = np.inf, -1
        for _ in range(MOST_STEPS):
            u, w, c, d = self._line(target)
            entries = self._entries(c, d)
            exits = np.divide(u, w, out=np.zeros(len(u)), where=self._signs * w < 0)
            exits[(exits >= level) | (self._active == last)] = 0
            enters = entries.max() >= exits.max(initial=0)
            level = min(level, max(entries.max(), exits.max(initial=0)))
            if level <= self._level or (enters and len(u) == self._count):
                break
            if enters:
                self._enter(last := int(entries.argmax()), np.sign(c[last]))
            else:
                kept, last = np.arange(len(u)) != exits.argmax(), -1
                self._set(self._active[kept], self._signs[kept])
        self._set(self._active, self._signs)  # free of the updates' rounding
        level = max(level, self._level)
        return (target[self._active] - level * self._signs) @ self._inverse, level

    def _mend(self, target: np.ndarray) -> np.ndarray | None:
        """From the last solution's variables, which seldom change by much."""
        for _ in range(12 if len(self._active) else 0):
            u, w, c, d = self._line(target)
            level = self._level if self._count is None else self._entries(c, d).max()
            found, gradients = u - level * w, c + level * d
            kept = found * self._signs > 0
            new = np.flatnonzero(abs(gradients) > level * (1 + 1e-9))
            if kept.all() and not len(new):
                return found
            if self._count is not None:  # a swap for each that has left
                new = np.argsort(-self._entries(c, d))[: len(u) - kept.sum()]
                if kept.all() or not c[new].all():
                    return None
            signs = np.r_[
                self._signs[kept], np.sign(gradients[new] if self._count is None else c[new])
            ]
            self._set(np.r_[self._active[kept], new], signs)
        return None

    def __call__(self, target: np.ndarray) -> np.ndarray:
        found, whole = self._mend(target), np.zeros(len(target))
        found = self._follow(target)[0] if found is None else found
        whole[self._active] = found
        return whole


def thresholded(level: float, count: int | None, target: np.ndarray) -> np.ndarray:
    """The direction of `Net`'s solution as the ridge grows without bound."""
    if count is not None and count < len(target):
        level = np.partition(abs(target), -count - 1)[-count - 1]
    return _soft(target, level)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def _update_axes(S: Covariance, coefficients: np.ndarray) -> np.ndarray:
    """The orthonormal rows nearest ``coefficients @ S``."""
    used: Any = np.flatnonzero(coefficients.any(axis=0))
    used = used if 4 * len(used) < coefficients.shape[1] else slice(None)  # which spares a copy
    left, _, right = np.linalg.svd(S.times(coefficients[:, used], used), full_matrices=False)
    return left @ right


def _fit_on_supports(
    S: Covariance, coefficients: np.ndarray, ridge: float, tol: float, max_iter: int
) -> tuple[float, np.ndarray, int]:
    """The alternation without an L1 penalty, on the variables that `coefficients` use.

    Returns its criterion, which no step lowers, the loadings and the steps taken.
    """
    supports = [np.flatnonzero(row) for row in coefficients]
    inverses = [
        None if ridge == np.inf else np.linalg.inv(S.block(support) + ridge * np.eye(len(support)))
        for support in supports
    ]
    coefficients = coefficients.copy()
    loadings = unit_rows(coefficients)
    for step_count in range(1, max_iter + 1):  # noqa: B007
        targets = S.times(_update_axes(S, coefficients))
        for row, target, support, inverse in zip(
            coefficients, targets, supports, inverses, strict=True
        ):
            row[support] = target[support] if inverse is None else inverse @ target[support]
        previous, loadings = loadings, unit_rows(coefficients)
        if abs(loadings - previous).max() <= tol:
            break
    return float(np.vdot(targets, coefficients)), loadings, step_count


def elastic_net(
    S: Covariance, axes: np.ndarray, nets: list[Callable[[np.ndarray], np.ndarray]], ridge: float,
    tol: float, max_iter: int, *, has_fixed_penalty: bool,
) -> tuple[np.ndarray, int]:  # fmt: skip
    """Zou, Hastie and Tibshirani's alternation from the principal axes. Also its steps.

    A penalty that follows a number of variables changes with each step, so the iteration can cycle.
    The best of the cycle's sets of variables is then fitted without the penalty.
    """
    loadings = np.zeros(axes.shape)
    detector = StallDetector(STALL_STEPS)
    recent: deque[np.ndarray] = deque(maxlen=CYCLE_STEPS)
    for step_count in range(1, max_iter + 1):
        sparse = np.array([net(target) for net, target in zip(nets, S.times(axes), strict=True)])
        previous, loadings = loadings, unit_rows(sparse)
        change = abs(loadings - previous).max()
        if change <= tol:
            return loadings, step_count
        recent.append(sparse)
        if detector.has_stalled(change) and not has_fixed_penalty:
            starts = {(start != 0).tobytes(): start for start in recent}.values()
            fits = [_fit_on_supports(S, start, ridge, tol, max_iter) for start in starts]
            _, loadings, refit_steps = max(fits, key=lambda fit: fit[0])
            return loadings, max(step_count, refit_steps)
        axes = _update_axes(S, sparse)
    return loadings, max_iter


def _soft(values: np.ndarray, level: float) -> np.ndarray:
    return values - np.clip(values, -level, level)


def _shrunk(gradient: np.ndarray, level: float, others: np.ndarray, shifts: np.ndarray) -> Any:
    """``soft(gradient - shifts @ others)``, with the `shifts` that make it orthogonal to those."""
    found = _soft(gradient - shifts @ others, level)
    for _ in range(100 if len(others) else 0):  # Newton's method on its squared length
        slopes, used = others @ found, others[:, found != 0]
        if abs(slopes).max() <= 1e-13 * max(float(found @ found) ** 0.5, 1e-3):
            break
        step = np.linalg.solve(used @ used.T + 1e-14 * np.eye(len(used)), slopes)
        for _ in range(60):
            trial = _soft(gradient - (shifts + step) @ others, level)
            if trial @ trial <= found @ found * (1 + 1e-13):
                break
            step /= 2
        shifts += step
        found = trial
    return found


def bounded(gradient: np.ndarray, others: np.ndarray, bound: float) -> np.ndarray | None:
    """The unit vector, orthogonal to `others` and of L1 norm up to `bound`, nearest a gradient."""
    gradient, shifts = unit_rows(gradient), np.zeros(len(others))

    def excess(level: float) -> float:
        found = _shrunk(gradient, level, others, shifts)
        length = np.linalg.norm(found)
        return abs(found).sum() / length - bound * (1 + 1e-12) if length > 1e-9 else -1.0

    level = 0.0 if excess(0.0) <= 0 else brentq(excess, 0, 1, xtol=1e-14)
    if bound <= 1 + 1e-9:  # where the root is the end of a flat stretch
        free = abs(gradient) * ~others.any(axis=0)
        return (
            np.eye(1, len(free), int(free.argmax()))[0]
            if not others[:, free.argmax()].any()
            else None
        )
    found = _shrunk(gradient, level, others, shifts)
    is_valid = np.linalg.norm(found) > 1e-8 and abs(unit_rows(found)).sum() <= bound * (1 + 1e-7)
    return unit_rows(found) if is_valid else None


def ascend(
    step: Callable[[np.ndarray], np.ndarray | None], start: np.ndarray, tol: float, most: int
) -> tuple[np.ndarray | None, int]:
    """To a fixed point of a step that never lowers its criterion. Also the steps taken."""
    found: Any = start
    for count in range(1, most + 1):
        before, found = found, step(found)
        if found is None or abs(found - before).max() <= tol:
            return found, count
    return found, most
