"""Pairs of combinations of two tables, which MCA, CCA and RDA find after scaling their PCs."""

from typing import NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.operators.base import times
from fastpca.operators.products import Mixer, Products
from fastpca.solvers.batch import solve_batch
from fastpca.solvers.problem import Tolerance

TOLERANCE = Tolerance.for_dtype(np.dtype(float), None)


class Scaling(NamedTuple):
    """What is done to one side's principal components before they are paired."""

    kept: int | None  # how many, unless all
    is_whitened: bool
    ridge: float
    features: int

    def factors(self, squares: np.ndarray, total: np.ndarray | float) -> np.ndarray:
        if not self.is_whitened:
            return np.ones(squares.shape)
        shrunk = (1 - self.ridge) * squares + self.ridge * total / self.features
        return np.where(shrunk > 0, shrunk, np.inf) ** -0.5


def unit_patterns(patterns: np.ndarray, filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(patterns, axis=-1, keepdims=True).clip(1e-300)
    return patterns / lengths, filters * lengths


def strengths(
    covariances: np.ndarray, is_whitened: tuple[bool, bool]
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's singular value and correlation, from the covariance matrix of all the scores."""
    count = covariances.shape[-1] // 2
    spreads = covariances.diagonal(0, -2, -1).clip(1e-300) ** 0.5
    paired, x, y = covariances.diagonal(count, -2, -1), spreads[..., :count], spreads[..., count:]
    return paired / x ** is_whitened[0] / y ** is_whitened[1], (paired / x / y).clip(-1, 1)


def _reduced(
    backend: Backend, scores: np.ndarray, scaling: Scaling, mix: Mixer, size: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Patterns and filters of each resample's own scaled PCs, unless any basis will do."""
    rank = scores.shape[1]
    count = min(scaling.kept or rank, rank)
    if count == rank and not scaling.is_whitened:
        return None
    # Whitening undoes any scale, so one that suits the arithmetic is free.
    is_free = count == rank and not scaling.ridge
    scale = np.linalg.norm(scores, axis=0) if is_free else np.ones(rank)
    squares, axes = solve_batch(Products(backend, size, mix, scores / scale), count, TOLERANCE)
    total: np.ndarray | float = 0.0
    if scaling.ridge:
        columns = np.broadcast_to(scores.T, (size, *scores.T.shape))
        total = (mix(columns, False) * columns).sum(axis=(1, 2))[:, None]
    is_there = squares > 1e-12 * squares[:, :1]
    factors = scaling.factors(squares * is_there, total)[:, :, None]
    return axes * scale / np.where(factors > 0, factors, np.inf), axes / scale * factors


def resampled_pairs(
    backend: Backend,
    tables: list[np.ndarray],
    scalings: list[Scaling],
    mix: Mixer,
    size: int,
    count: int,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each side, the patterns and filters of `size` resamples, in the columns of its table."""
    bases = [_reduced(backend, *side, mix, size) for side in zip(tables, scalings, strict=True)]
    if bases[0] is None and bases[1] is None:
        is_swapped = tables[0].shape[1] > tables[1].shape[1]
        operator = Products(backend, size, mix, *tables[:: 1 - 2 * is_swapped])
        first = solve_batch(operator, count, TOLERANCE)[1]
        second = operator.across(first)
        second /= np.linalg.norm(second, axis=-1, keepdims=True).clip(1e-300)
        return [(each, each) for each in (first, second)][:: 1 - 2 * is_swapped]
    x, y = (
        table.T if basis is None else times(basis[1], table.T)
        for table, basis in zip(tables, bases, strict=True)
    )
    cross = x @ mix(y, False).mT if bases[0] is None else mix(x, False) @ y.mT
    left, _, right = np.linalg.svd(cross, full_matrices=False)
    return [
        (vectors, vectors)
        if basis is None
        else unit_patterns(vectors @ basis[0], vectors @ basis[1])
        for vectors, basis in zip((left.mT[:, :count], right[:, :count]), bases, strict=True)
    ]
