"""The Gram matrices of a batch of resamples, each given by how often it counts each row."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastpca.backends.devices import namespace
from fastpca.operators.base import HermitianOperator, times
from fastpca.operators.gram import ROUNDING_FACTOR
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array

EPS = float(np.finfo(float).eps)
CONSTANT = 1e-13  # a variance below this share of its mean square is rounding


def _inverse_roots(squares: Array) -> Array:
    xp = namespace(squares)
    return 1 / xp.sqrt(xp.where(squares > 0, squares, np.inf))


def _sweep(tiles: Tiles, weights: Array, vectors: Array) -> tuple[Array]:
    total = tiles.backend.xp.zeros(vectors.shape)
    for part, tile in tiles:
        image = times(vectors, tile.T)
        image *= weights[:, None, part]
        total += times(image, tile)
    return (total,)


def _weighted_sums(tiles: Tiles, counts: Array, with_products: bool) -> tuple[Array, Array]:
    """Of the values; and of the products of all pairs of columns, or else of their squares."""
    sums = sum(counts[:, part] @ tile for part, tile in tiles)
    if with_products:
        return sums, tiles.weighted_grams(counts)
    return sums, sum(counts[:, part] @ (tile * tile) for part, tile in tiles)


def _images(tiles: Tiles, vectors: Array, factors: Array) -> tuple[Array]:
    def scaled(part: slice) -> Array:
        return (
            vectors[:, part]
            if factors is None
            else vectors[:, part] * factors[:, None, part] ** 0.5
        )

    return (sum(times(scaled(part), tile) for part, tile in tiles),)


@dataclass
class Source:
    """What all resamples of a table share."""

    tiles: Tiles
    centred: bool
    weights: Array | None  # of columns that each resample scales to unit length; else no scaling
    constant_variances: Array = None  # the largest at which each such column counts as constant

    @cached_property
    def gram(self) -> Array:
        return self.tiles.gram()

    def moments(
        self, totals: Array, sums: Array, raw: Array, part: slice = slice(None)
    ) -> tuple[Array, Array]:
        """Means and centred sums of squares, from the plain sums of values and of squares."""
        means = sums / totals[:, None] * self.centred
        squares = raw - means * sums
        squares *= squares > CONSTANT * raw
        if self.constant_variances is not None:
            squares *= squares > totals[:, None] * self.constant_variances[part]
        return means, squares

    def scales(self, squares: Array, part: slice = slice(None)) -> Array:
        xp = self.tiles.backend.xp
        if self.weights is None:
            return xp.ones(squares.shape)
        return self.weights[part] * _inverse_roots(squares)

    def scan(self, counts: Array, part: slice, tile: Array) -> tuple[Array, Array, Array]:
        """The scales of a wide table's tile, and its centred and plain sums of squares."""
        raw = counts @ (tile * tile).T
        squares = self.moments(counts.sum(axis=1), counts @ tile.T, raw, part)[1]
        return self.scales(squares, part), squares, raw


class Resamples(HermitianOperator):
    """Their eigenvalues are sums of squares, in the units of the tiles."""

    lowest = 0.0
    dtype = np.dtype(float)
    stored_bytes = 0
    totals: Array  # of the counts
    trace: Array
    level: Array  # the sum of squares before centring, to which rounding is relative

    def __init__(self, source: Source, count: int) -> None:
        self._source, self.backend, self.size = source, source.tiles.backend, source.tiles.size
        self.batch, self.null = (count,), self.backend.xp.zeros((0, self.size))

    @abstractmethod
    def coordinates(self, vectors: Array, values: Array) -> Array:
        """The components that eigenvectors stand for: themselves, or as weights of the rows."""

    @abstractmethod
    def probes(self, components: Array) -> Array:
        """Rows whose products with `coordinates` are the cosines with some components."""

    def _sweep(self, vectors: Array, weights: Array) -> Array:
        return self._source.tiles.total(_sweep, (weights,), vectors)[0]

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        return ROUNDING_FACTOR * EPS * norm + 0 * values

    def block_size(self, count: int) -> int:
        return 2  # the least that shows a tie

    def estimate_apply_seconds(self, block: int) -> float:
        """For one member, as is `estimate_dense_seconds`."""
        return 4 * block * self._source.tiles.length * self.size / self.backend.speeds.blas_flops

    def estimate_dense_seconds(self) -> float:
        return 1.5 * self._source.tiles.length * self.size**2 / self.backend.speeds.blas_flops


class TallResamples(Resamples):
    """Variables by variables. With `is_formed`, products use the explicit matrices."""

    def __init__(self, source: Source, counts: Array, is_formed: bool) -> None:
        super().__init__(source, len(counts))
        self._counts, self._formed, self.totals = counts, None, counts.sum(axis=1)
        self._sums, grams = source.tiles.total(_weighted_sums, (counts,), is_formed)
        raw = grams.diagonal(axis1=1, axis2=2) if is_formed else grams
        self._means, squares = source.moments(self.totals, self._sums, raw)
        self._measure(squares, raw)
        if is_formed:
            self._formed = self._finished(grams)

    def _measure(self, squares: Array, raw: Array) -> None:
        self._scales = self._source.scales(squares)
        self.trace, self.level = ((sums * self._scales**2).sum(axis=1) for sums in (squares, raw))

    def _finished(self, grams: Array) -> Array:
        grams -= self._means[:, :, None] * self._sums[:, None]
        if self._source.weights is not None:
            grams *= self._scales[:, :, None] * self._scales[:, None]
        return grams

    def _uncentred(self, vectors: Array) -> Array:
        return self._sweep(vectors, self._counts)

    def apply(self, vectors: Array) -> Array:
        if self._formed is not None:
            return vectors @ self._formed
        vectors = vectors * self._scales[:, None]
        excess = (vectors @ self._means[:, :, None]) * self._sums[:, None]
        return (self._uncentred(vectors) - excess) * self._scales[:, None]

    def to_dense(self, basis: Array | None = None) -> Array:
        if self._formed is not None:
            return self._formed
        return self._finished(self._source.tiles.weighted_grams(self._counts))

    def coordinates(self, vectors: Array, values: Array) -> Array:
        return vectors

    def probes(self, components: Array) -> Array:
        return components

    def estimate_apply_seconds(self, block: int) -> float:
        if self._formed is None:
            return super().estimate_apply_seconds(block)
        return 8 * self.size**2 / self.backend.speeds.bytes

    def estimate_dense_seconds(self) -> float:
        return super().estimate_dense_seconds() if self._formed is None else 0.0


class TallDeletions(TallResamples):
    """Each lacks one of some `rows` of centred tiles: the whole Gram matrix less a rank of one."""

    def __init__(self, source: Source, rows: slice) -> None:
        Resamples.__init__(self, source, rows.stop - rows.start)
        samples, self._formed = source.tiles.length, None
        self.totals = self.backend.xp.full(self.batch, samples - 1.0)
        self._sums = source.tiles.block(rows, slice(None))
        self._means = self._sums * (samples / (samples - source.centred))
        raw = source.gram.diagonal()
        self._measure(self.backend.xp.maximum(raw - self._means * self._sums, EPS * raw), raw)

    def _uncentred(self, vectors: Array) -> Array:
        return times(vectors, self._source.gram)

    def to_dense(self, basis: Array | None = None) -> Array:
        return self._finished(self.backend.xp.tile(self._source.gram, (*self.batch, 1, 1)))

    def estimate_apply_seconds(self, block: int) -> float:
        return 2 * block * self.size**2 / self.backend.speeds.blas_flops

    def estimate_dense_seconds(self) -> float:
        return 0.0


class WideResamples(Resamples):
    """Samples by samples: the table's Gram matrix between the roots of the counts, recentred.

    If each resample is standardised they share no Gram matrix, and products read the tiles.
    """

    def __init__(self, source: Source, counts: Array) -> None:
        super().__init__(source, len(counts))
        xp = self.backend.xp
        self._roots, self.totals = xp.sqrt(counts)[:, None], counts.sum(axis=1)
        self._shares = (counts / self.totals[:, None] * source.centred)[:, None]
        self._factors = None  # of each resample's squared columns
        if source.weights is None:
            self.level = counts @ source.gram.diagonal()
            self.trace = self.level - ((counts @ source.gram) * self._shares[:, 0]).sum(axis=1)
            return
        self._factors = xp.empty((len(counts), source.tiles.length))
        self.trace, self.level = xp.zeros((2, len(counts)))
        for part, tile in source.tiles:
            scales, squares, raw = source.scan(counts, part, tile)
            self._factors[:, part] = factors = scales * scales
            self.trace += (squares * factors).sum(axis=1)
            self.level += (raw * factors).sum(axis=1)

    def _row_weights(self, vectors: Array) -> Array:
        weights = vectors * self._roots
        weights -= (vectors @ self._roots.mT) * self._shares
        return weights

    def _recentred(self, products: Array) -> Array:
        products -= products @ self._shares.mT
        products *= self._roots
        return products

    def apply(self, vectors: Array) -> Array:
        weights = self._row_weights(vectors)
        if self._factors is None:
            return self._recentred(times(weights, self._source.gram))
        return self._recentred(self._sweep(weights, self._factors))

    def to_dense(self, basis: Array | None = None) -> Array:
        if self._factors is None:
            grams = self.backend.xp.tile(self._source.gram, (*self.batch, 1, 1))
        else:
            grams = self._source.tiles.weighted_grams(self._factors)
        return self._recentred(self._recentred(grams).mT)

    def coordinates(self, vectors: Array, values: Array) -> Array:
        weights = self._row_weights(vectors)
        weights *= _inverse_roots(values)[:, :, None]
        return weights

    def eigenvectors(self, components: Array, values: Array) -> Array:
        """Those of a batch of one, whose components were found in another way."""
        scores = self.probes(components).reshape(1, len(components), -1)
        return self._recentred(scores) * _inverse_roots(values)[:, :, None]

    def probes(self, components: Array) -> Array:
        return self._source.tiles.total(_images, (components, self._factors))[0]

    def estimate_apply_seconds(self, block: int) -> float:
        if self._factors is None:
            return 2 * block * self.size**2 / self.backend.speeds.blas_flops
        return super().estimate_apply_seconds(block)

    def estimate_dense_seconds(self) -> float:
        return 0.0 if self._factors is None else super().estimate_dense_seconds()
