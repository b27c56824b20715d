"""Criteria of subsets of variables, and searches for the best (Jolliffe, Section 6.3)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from fastpca_kernels.matrices import slices

RIDGE = 1e-11  # lets a subset hold variables that depend on each other
LISTED_UP_TO = 150  # subsets, which are cheaper to try than to bound
CHAINS = 24
POPULATION, GENERATIONS = 200, 60


def _blocks(matrix: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    return matrix[subsets[:, :, None], subsets[:, None]]


@dataclass(frozen=True)
class Criterion:
    """``tr(R⁻¹ linear) + square * tr((R⁻¹ quadratic)²)`` in the subset's rows and columns.

    R is a correlation matrix. Without either matrix, it is ``log det(R) + sum(logs)``.
    """

    R: np.ndarray
    linear: np.ndarray | None = None
    quadratic: np.ndarray | None = None
    square: float = 1.0
    logs: np.ndarray | None = None
    precision: np.ndarray | None = None  # R⁻¹, for the sum of squared canonical correlations

    def _of(self, subsets: np.ndarray) -> np.ndarray:
        blocks = _blocks(self.R, subsets) + RIDGE * np.eye(subsets.shape[1])
        if self.logs is not None:
            return np.linalg.slogdet(blocks)[1] + self.logs[subsets].sum(axis=1)
        inverse, total = np.linalg.inv(blocks), np.zeros(len(subsets))
        if self.precision is not None:
            others = np.linalg.inv(_blocks(self.precision, subsets))
            return subsets.shape[1] - (inverse * others).sum(axis=(1, 2))
        if self.linear is not None:
            total += (inverse * _blocks(self.linear, subsets)).sum(axis=(1, 2))
        if self.quadratic is not None:
            product = inverse @ _blocks(self.quadratic, subsets)
            total += self.square * (product * product.mT).sum(axis=(1, 2))
        return total

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        parts = slices(len(subsets), max(2**18 // subsets.shape[1] ** 2, 1))
        return np.concatenate([self._of(subsets[part]) for part in parts])

    def bound(self, chosen: list[int], free: list[int], count: int) -> float:
        """No subset of all the `chosen` and `count` of the `free` variables does better."""
        both, size = np.array([*chosen, *free]), len(chosen)
        if self.precision is not None:
            return math.inf
        if self.linear is not None and self.quadratic is not None:  # it rises with the subset
            return float(self(both[None])[0])
        lower = np.linalg.cholesky(self.R[both][:, both] + RIDGE * np.eye(len(both)))
        if self.logs is not None:  # by Hadamard's inequality
            logs = np.log((np.tril(lower[size:, size:]) ** 2).sum(axis=1)) + self.logs[free]
            own = 2 * np.log(lower.diagonal()[:size]).sum() + self.logs[chosen].sum()
            return float(own + np.sort(logs)[-count:].sum())
        white = (self.quadratic if self.linear is None else self.linear)[both][:, both]  # type: ignore[index]
        for _ in range(2):
            white = solve_triangular(lower, white.T, lower=True, check_finite=False)
        if self.linear is None:
            return float((np.linalg.eigvalsh(white)[-size - count :] ** 2).sum())
        return float(
            white.diagonal()[:size].sum() + np.linalg.eigvalsh(white[size:, size:])[-count:].sum()
        )


def _others(subset: np.ndarray, size: int) -> np.ndarray:
    return np.setdiff1d(np.arange(size), subset)


def _best(criterion: Criterion, subsets: np.ndarray) -> tuple[float, np.ndarray]:
    values = criterion(subsets)
    return float(values.max()), subsets[values.argmax()]


def _with_one_more(subset: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.column_stack([np.tile(subset, (len(others), 1)), others])


def _exchanged(criterion: Criterion, subset: np.ndarray) -> np.ndarray:
    """Swap each variable for the best other, until none gains."""
    value, idle, place = float(criterion(subset[None])[0]), 0, 0
    while idle < len(subset) < len(criterion.R):
        trials = _with_one_more(np.delete(subset, place), _others(subset, len(criterion.R)))
        found, trial = _best(criterion, trials)
        if found > value + 1e-10 * abs(value):
            value, subset, idle = found, np.insert(trial[:-1], place, trial[-1]), 0
        idle, place = idle + 1, (place + 1) % len(subset)
    return subset


def stepwise(criterion: Criterion, count: int) -> np.ndarray:
    """Add the best variable; then drop one, if that gives the best subset yet of its size."""
    subset, records = np.empty(0, int), dict[int, float]()
    while True:
        value, subset = _best(criterion, _with_one_more(subset, _others(subset, len(criterion.R))))
        records[len(subset)] = max(value, records.get(len(subset), -np.inf))
        while len(subset) > 2:
            value, less = _best(
                criterion, np.array([np.delete(subset, i) for i in range(len(subset))])
            )
            if value <= records[len(less)] + 1e-10 * abs(value):
                break
            subset, records[len(less)] = less, value
        if len(subset) == count:
            return subset


def swap(criterion: Criterion, count: int) -> np.ndarray:
    return _exchanged(criterion, stepwise(criterion, count))


def anneal(criterion: Criterion, count: int, rng: np.random.Generator) -> np.ndarray:
    """Several chains of random swaps that take ever fewer losses. Never worse than `swap`."""
    size, best, chains = len(criterion.R), swap(criterion, count), np.arange(CHAINS)
    if count == size:
        return best
    orders = rng.permuted(np.tile(np.arange(size), (CHAINS, 1)), axis=1)
    values = criterion(orders[:, :count])
    heat = np.median(abs(values - np.median(values)))
    for cooling in np.geomspace(1, 1e-3, min(4 * count * (size - count) + 50, 1500)):
        ours, theirs = rng.integers(count, size=CHAINS), rng.integers(count, size, size=CHAINS)
        trials = orders.copy()
        trials[chains, ours], trials[chains, theirs] = orders[chains, theirs], orders[chains, ours]
        found = criterion(trials[:, :count])
        is_taken = found - values >= -heat * cooling * rng.exponential(size=CHAINS)
        orders[is_taken], values[is_taken] = trials[is_taken], found[is_taken]
    return _polished(criterion, best, orders[np.argsort(-values), :count])


def breed(criterion: Criterion, count: int, rng: np.random.Generator) -> np.ndarray:
    """A genetic search: the better half of the parents and their children live on."""
    size, members = len(criterion.R), np.arange(POPULATION)[:, None]
    living = np.empty((0, count), int)
    odds: np.ndarray = np.zeros((POPULATION, size))
    for _ in range(GENERATIONS):
        children = np.sort(np.argsort(-odds - rng.random(odds.shape), axis=1)[:, :count], axis=1)
        living = np.unique(np.vstack([living, children]), axis=0)
        living = living[np.argsort(-criterion(living), kind="stable")[:POPULATION]]
        # A child keeps what its parents share, draws the rest from either, and may mutate.
        odds = 1.5 * (rng.random(odds.shape) < 0.5 / size)
        for parents in living[rng.integers(len(living), size=(2, POPULATION))]:
            odds[members, parents] += 1
    return _polished(criterion, swap(criterion, count), living)


def _polished(criterion: Criterion, known: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    ends = [_exchanged(criterion, subset) for subset in ranked[:3]]
    return _best(criterion, np.array([known, *ends]))[1]


@cache
def _choices(size: int, count: int) -> np.ndarray:
    return np.array(list(combinations(range(size), count)), int).reshape(math.comb(size, count), -1)


def branch_and_bound(criterion: Criterion, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """The best subset so far, each time that so many more have been settled."""
    best, size = swap(criterion, count), len(criterion.R)
    value, order = float(criterion(best[None])[0]), np.argsort(-criterion(np.arange(size)[:, None]))
    # Branches that lack the strongest variables are the ones that a bound cuts off.
    nodes: list[tuple[list[int], list[int]]] = [([], [*best, *order[~np.isin(order, best)]])]
    while nodes:
        chosen, free = nodes.pop()
        needed = count - len(chosen)
        subsets = math.comb(len(free), needed)
        if subsets <= LISTED_UP_TO or needed == 1:
            rest = np.array(free, int)[_choices(len(free), needed)]
            found = _best(
                criterion, np.column_stack([np.tile(np.array(chosen, int), (subsets, 1)), rest])
            )
            value, best = max((value, best), found, key=lambda each: each[0])
        elif criterion.bound(chosen, free, needed) > value + 1e-10 * abs(value):
            nodes += [(chosen, free[1:]), ([*chosen, free[0]], free[1:])]
            continue
        yield subsets, best


def by_loadings(axes: np.ndarray) -> np.ndarray:
    """For each component in turn, the variable of the largest loading that is not yet taken."""
    taken: list[int] = []
    for sizes in abs(axes):
        sizes[taken] = -1
        taken.append(int((sizes >= sizes.max() - 1e-12).argmax()))
    return np.array(taken, int)
