"""The smaller Gram matrix of a table, whose eigenpairs give the table's singular triplets."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastpca.operators.base import HermitianOperator, project_out
from fastpca.operators.baseline import SeasonalTrend
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.moments import Moments
from fastpca_kernels.matrices import Array, double, slices

ROUNDING_FACTOR = 16  # rounding in a product, in units of epsilon
MAX_TREND_RATIO = 100  # times the trace; a larger baseline must go before the data are squared


def compute_frobenius_norm(squares: Array, scale: Array) -> float:
    """The norm of scaled columns, whose square could overflow."""
    lengths = squares**0.5 * scale
    longest = float(lengths.max())
    return longest * float(((lengths / longest) ** 2).sum()) ** 0.5 if longest else 0.0


class GramOperator(HermitianOperator):
    """``M.conj().T @ M``, where M is C / `unit` if C is tall, and its transpose otherwise.

    `unit` is a power of two that brings the trace near one. Samples of no weight and variables
    of no scale are left out of the vectors.

    Parameters
    ----------
    data : Data
    moments : Moments
        Of the data, which are not all constant.
    centred : bool
        Whether the columns of C have a weighted mean of zero.
    arithmetic : dtype
        The type of the products with the data.
    """

    lowest = 0.0

    def __init__(
        self, data: CenteredMatrix, moments: Moments, centred: bool, arithmetic: np.dtype
    ) -> None:
        self.backend, self.is_tall = data.backend, data.is_tall
        xp, samples = data.backend.xp, data.values.shape[0]
        self.dtype, self.eps = double(arithmetic), float(np.finfo(arithmetic).eps)
        self.is_single = self.dtype != arithmetic
        norm = compute_frobenius_norm(moments.squares, data.scale)
        self.unit = 2.0 ** math.frexp(norm)[1]
        self.trace = (norm / self.unit) ** 2
        # The products contain the baseline, so their rounding is relative to it too.
        self.trend_sum_squares = 0.0
        if data.baseline is not None:
            self.trend_sum_squares = (
                compute_frobenius_norm(moments.removed, data.scale) / self.unit
            ) ** 2
        roots, columns, self._weight = None, data.scale / self.unit, float(samples)
        if data.weights is not None:
            heaviest = float(data.weights.max())
            roots, columns = xp.sqrt(data.weights / heaviest), columns * math.sqrt(heaviest)
            self._weight = float(data.weights.sum()) / heaviest
        if self.is_tall:
            self._long_scale, short_scale = roots, columns
        else:
            self._long_scale, short_scale = columns, xp.ones(samples) if roots is None else roots
        if not self.is_tall and data.is_implicit:  # keeping off the null vector centres it
            data = replace(data, shift=data.shift * 0, offset=data.offset * 0)
        self.matrix, offset = data.matrix(arithmetic, self._long_scale)
        self.stored_bytes = self.matrix.stored_bytes
        self._kept = None if short_scale.all() else xp.flatnonzero(short_scale)
        self._scale = self._compress(short_scale)
        self.size = len(self._scale)
        # What the rounded shift leaves of the mean: a term of rank one if C is tall, and a
        # component along the null vector if it is wide.
        self._offset = self._compress(offset) * self._scale if centred and self.is_tall else None
        self.null = xp.zeros((0, self.size), self.dtype)
        if centred and not self.is_tall:
            self.null = (self._scale / math.sqrt(self._weight))[None].astype(self.dtype)
        self._products: Array = moments.products if self.is_tall and not self.is_single else None
        self._baseline: SeasonalTrend | None = None
        self._roots: Array = (
            xp.ones(samples) if roots is None and data.baseline is not None else roots
        )
        if data.baseline is not None:
            self._leave_out(data.baseline)

    def _leave_out(self, baseline: SeasonalTrend) -> None:
        """As more null vectors if C is wide, and by subtracting it from each product if tall."""
        timing = baseline.timing
        self._lengths = timing.squares(self._roots**2) ** 0.5
        if self.is_tall:
            terms = self._compress(baseline.terms) * self._scale
            terms[: timing.count] += self._offset
            self._baseline, self._offset = SeasonalTrend(timing, terms), None
        else:
            design = self._compress(timing.columns(slice(0, timing.size))) * self._scale
            self.null = (design / self._lengths[:, None]).astype(self.dtype, copy=False)

    @property
    def long_indices(self) -> Array | None:
        """The rows of M whose scale is not zero, or None if all of them."""
        if self._long_scale is None or self._long_scale.all():
            return None
        return self.backend.xp.flatnonzero(self._long_scale)

    def largest(self, values: np.ndarray) -> float:
        """What rounding is relative to, given the leading eigenvalues."""
        return float(values.max(initial=self.trend_sum_squares))

    def _compress(self, vectors: Array) -> Array:
        return vectors if self._kept is None else vectors[..., self._kept]

    def expand(self, vectors: Array) -> Array:
        """Vectors with zeros at the places that were left out."""
        if self._kept is None:
            return vectors
        whole = self.backend.xp.zeros((len(vectors), self.matrix.size), vectors.dtype)
        whole[:, self._kept] = vectors
        return whole

    def apply(self, vectors: Array) -> Array:
        if self._baseline is not None:
            image = next(self.iterate_images(vectors)).conj()
            product = self._compress(self.matrix.apply_transpose(image)) * self._scale
            product -= self._baseline.timing.collect(image * self._roots) @ self._baseline.terms
            return product.conj()
        vectors = project_out(vectors, self.null)
        product = (
            self._compress(self.matrix.apply_gram(self.expand(vectors * self._scale))) * self._scale
        )
        if self._offset is not None:
            product -= self._weight * (vectors @ self._offset)[:, None] * self._offset.conj()
        return project_out(product, self.null)

    def iterate_images(self, vectors: Array, height: int | None = None) -> Iterator[Array]:
        """``vectors @ M.T``, for `height` rows of M at a time."""
        vectors = project_out(vectors, self.null)
        scaled = self.expand(vectors * self._scale)
        terms = None if self._baseline is None else self._baseline.terms @ vectors.T
        for part in slices(self.matrix.length, height or self.matrix.length):
            image = self.matrix.rows(part).apply_matrix(scaled)
            if self._offset is not None:
                excess = (vectors @ self._offset).astype(image.dtype)[:, None]
                image -= excess if self._long_scale is None else excess * self._long_scale[part]
            if self._baseline is not None:
                image -= self._baseline.timing.rows(part).spread(terms).T * self._roots[part]
            yield image

    def restricted(self, basis: Array) -> Array:
        """Products first, then squares: rounding is then relative to the restricted matrix."""
        height = max(self.backend.tile_elements // len(basis), 1024)
        with self.backend.limit_blas_threads():
            tiles = (image.T for image in self.iterate_images(basis, height))
            return self.backend.gram_of_tiles(tiles, len(basis), self.matrix.dtype)

    @property
    def tile_height(self) -> int:
        return max(4 * self.size, self.backend.tile_elements // self.size)

    def triangle(self) -> Array:
        """A few rows with the singular values and right vectors of M, found tile by tile."""
        xp = self.backend.xp
        tiles = self.iterate_images(xp.eye(self.size, dtype=self.dtype), self.tile_height)
        reduced = next(tiles).T
        for tile in tiles:
            reduced = xp.concatenate([xp.linalg.qr(reduced, mode="r"), tile.T])
        is_long = len(reduced) > 1.2 * self.size and reduced.size > 2048
        return xp.linalg.qr(reduced, mode="r") if is_long else reduced

    def to_dense(self, basis: Array | None = None) -> Array:
        if basis is None and self.trend_sum_squares > MAX_TREND_RATIO * self.trace:
            basis = self.backend.xp.eye(self.size, dtype=self.dtype)
        if basis is not None:
            return self.restricted(basis)
        is_known = self._products is not None and self._baseline is None
        gram = self._products.copy() if is_known else self.matrix.gram()
        if self._kept is not None:
            gram = gram[self._kept[:, None], self._kept]
        gram *= self._scale
        gram *= self._scale[:, None]
        if self._offset is not None and not is_known:
            self._subtract(gram, self._weight * self._offset.conj()[None], self._offset[None])
        if self._baseline is not None:
            terms = self._baseline.terms * self._lengths[:, None]
            self._subtract(gram, terms.conj(), terms)
        if len(self.null):
            products = self.null @ gram.T
            products -= (products @ self.null.T) / 2 @ self.null
            both = self.backend.xp.concatenate([products, self.null, products.conj()])
            self._subtract(gram, both[: -len(self.null)], both[len(self.null) :])
        return gram

    def _subtract(self, matrix: Array, left: Array, right: Array) -> None:
        """``matrix -= left.T @ right``, without a second matrix."""
        height = max(self.backend.tile_elements // 8 // self.size, len(left))
        for part in slices(self.size, height):
            matrix[part] -= left[:, part].T @ right

    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        # Each product with the data errs in proportion to the largest singular value.
        error = ROUNDING_FACTOR * self.eps * np.sqrt(norm)
        return error * (np.sqrt(abs(values)) + error)

    def estimate_bulk_edge(self, larger: np.ndarray) -> float:
        """By the Marchenko-Pastur law."""
        level = (self.trace - larger.sum()) / max(self.size - len(larger), 1)
        return level * (1 + math.sqrt(self.size / self.matrix.length)) ** 2

    def block_size(self, count: int) -> int:
        return self.matrix.block_size(count)

    def estimate_apply_seconds(self, block: int) -> float:
        return self.matrix.estimate_apply_gram_seconds(block) * (
            1 if self._baseline is None else 1.6
        )

    def estimate_dense_seconds(self) -> float:
        return self.matrix.estimate_gram_seconds() * (
            3 if self.trend_sum_squares > MAX_TREND_RATIO * self.trace else 1
        )
