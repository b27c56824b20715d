"""Replicates that each lack one row, by downdating the analysis of all rows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference.loadings import Expansion
from fastpca.inference.refits import Refits
from fastpca.inference.replicates import Solved
from fastpca.inference.reweighting import RESOLVED, Reweighting
from fastpca.inference.sample import Prepared, Sample
from fastpca.inference.schemes import Scheme
from fastpca.inference.spectrum import Axes
from fastpca.numerics.secular import Downdates
from fastpca.operators.resampled import Resamples, TallDeletions
from fastpca.operators.tiles import Tiles
from fastpca.solvers.problem import Tolerance


def deletion_factor(prepared: Prepared) -> float:
    """A deleted row takes this multiple of its deviation out of the Gram matrix."""
    return (len(prepared.rows) / (len(prepared.rows) - prepared.centred)) ** 0.5


class Downdating(Refits):
    """For a covariance matrix, which is diagonal on its own components: the secular equation."""

    def __init__(self, sample: Sample, prepared: Prepared, scheme: Scheme, axes: Axes) -> None:
        super().__init__(sample, prepared, scheme)
        self._axes, self.dimension = axes, len(axes.values)
        self.reference = to_host(axes.right[: sample.count])
        self._lengths = self.backend.asarray(axes.values * deletion_factor(prepared))
        self.replicate_bytes = 24 * len(self.reference) * self.dimension
        self.batch = 32 * int(np.clip(self.backend.tile_elements // self.replicate_bytes, 1, 2**12))

    @cached_property
    def _downdates(self) -> Downdates:
        count = len(self.reference) + self.extra_mode_count
        return Downdates(self.backend, self._axes.values**2, count)

    def solve(self, part: slice) -> tuple[Solved, np.ndarray]:
        prepared, squares, count = self._prepared, self._axes.values**2, self.count_modes(part)
        z = self._axes.left[:, part].T * self._lengths
        values, vectors = self._downdates(z)
        values, is_zero = to_host(values), np.arange(count) >= self.size - 1 - prepared.centred
        is_spoilt = ~((values > RESOLVED * squares[:count]) | is_zero).all(axis=1)
        last = count - 1 - int(is_zero.sum())
        if squares[last] < RESOLVED * squares[0]:  # a row that makes up larger modes hides these
            leverages = to_host((z[:, :last] ** 2) @ self.backend.asarray(1 / squares[:last]))
            is_spoilt |= leverages > 1 - 10 * RESOLVED
        values[:, is_zero] = 0
        totals = np.maximum(squares.sum() - to_host((z * z).sum(axis=1)), 1e-300)
        variances = prepared.variances(values) * (prepared.divisor / (prepared.divisor - 1))
        cosines = to_host(vectors[:, :, :count])
        if np.isnan(values).any():
            cosines = np.nan_to_num(cosines)
        return Solved(variances, values / totals[:, None], vectors, cosines), is_spoilt

    def refit(self, index: int) -> Solved:
        solved = super().refit(index)
        components = self.backend.asarray(solved.coordinates)
        return solved._replace(coordinates=components @ self._axes.right.T)

    def expansion(self, part: slice) -> Callable[[slice], Expansion]:
        return lambda columns: Expansion(self._axes.right[:, columns].T)


class Restandardising(Reweighting):
    """For a correlation matrix. One row changes little, so the tolerance is tight."""

    def __init__(self, sample: Sample, prepared: Prepared, scheme: Scheme, axes: Axes) -> None:
        super().__init__(sample, prepared, scheme)
        self.reference = to_host(axes.right[: sample.count])
        self.tolerance = Tolerance.for_dtype(np.dtype(float), 1e-10)
        if prepared.tiles.is_tall:
            self._source.gram  # noqa: B018  (formed here, on all threads)
            self.replicate_bytes = 24 * self.dimension**2
            self.batch = int(np.clip(2**26 // self.replicate_bytes, 1, 256))

    def _tiles(self) -> Tiles:
        return self._prepared.tiles if self._prepared.tiles.is_tall else super()._tiles()

    def _operator(self, part: slice) -> tuple[Resamples, np.ndarray]:
        if not self._source.tiles.is_tall:
            return super()._operator(part)
        return TallDeletions(self._source, part), np.full(part.stop - part.start, self.size - 1)
