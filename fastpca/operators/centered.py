"""A table of samples by variables, seen through centring, scaling and a mask."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, is_sparse, to_host
from fastpca.operators.base import MatrixOperator
from fastpca.operators.baseline import SeasonalTrend
from fastpca.operators.dense import Dense
from fastpca.operators.sparse import Sparse
from fastpca.operators.streamed import Streamed
from fastpca.operators.trajectory import Embedded, Trajectory
from fastpca_kernels.matrices import Array, Shifted, double, slices

# A slightly longer axis is still the better short one if it is the one that is contiguous.
NEARLY_SQUARE = 1.3
NEAR = 8  # standard deviations
SINGLE_RANGE = 1e12  # squares and their sums stay well inside float32 within this factor of one


@cache
def result_type(dtype: Any) -> np.dtype:
    """Single precision stays single; everything else gives results in double."""
    dtype = np.dtype(dtype)
    return np.dtype(dtype.char.replace("e", "f")) if dtype.char in "efF" else double(dtype)


def is_moderate(vectors: Array) -> bool:
    """Whether single precision has the range for products with them."""
    sizes = abs(vectors).max(axis=1).tolist()
    return all(1 / SINGLE_RANGE < size < SINGLE_RANGE for size in sizes if size)


def is_near(backend: Backend, mean: Array, variances: Array | None) -> bool:
    """Whether centring before a product would cost a copy, and gain less than a digit."""
    if backend.name != "numpy" or variances is None:
        return False
    return bool((abs(mean) ** 2 <= NEAR**2 * variances).all())


@dataclass(frozen=True)
class CenteredMatrix:
    """C = ``sqrt(weights)[:, None] * (values - shift - offset - baseline) * scale``."""

    backend: Backend
    values: Any
    shift: Array
    offset: Array  # kept apart from the shift, as their sum would be rounded
    scale: Array
    weights: Array | None = None
    masked: bool = False  # NaN may stand in rows of zero weight and columns of zero scale
    input_dtype: Any = None  # of the user's values, if these are a converted copy
    baseline: SeasonalTrend | None = None
    is_near: bool = False  # the centre is so near zero that it may be taken from the products

    @property
    def dtype(self) -> np.dtype:
        """Of the results."""
        return result_type(self.values.dtype if self.input_dtype is None else self.input_dtype)

    @property
    def is_implicit(self) -> bool:
        return is_sparse(self.values) or isinstance(self.values, Trajectory)

    @property
    def is_tall(self) -> bool:
        """Whether the samples are the long axis, along which the work is divided."""
        samples, variables = self.values.shape
        if is_chunked(self.values):
            return self.values.is_tall
        if self.is_implicit or max(samples, variables) > NEARLY_SQUARE * min(samples, variables):
            return samples >= variables
        return abs(self.values.strides[1]) <= abs(self.values.strides[0])

    def in_columns(self, columns: Array) -> Iterator[tuple[Array, "CenteredMatrix"]]:
        """Copies of some columns, unscaled, a few at a time."""
        values, step = self.values, len(self.scale) // 16
        if is_chunked(values):  # each part is a read
            step = values.shared.memory // (64 * len(values))
        for part in slices(len(columns), max(step, 1)):
            chosen, ones = columns[part], self.backend.xp.ones(part.stop - part.start)
            centre = {"shift": self.shift[chosen], "offset": self.offset[chosen]}
            if self.baseline is not None:
                centre["baseline"] = self.baseline._replace(terms=self.baseline.terms[:, chosen])
            notes = values.notes if is_chunked(values) else None
            some = None if notes is None else notes.columns(to_host(chosen))
            some = values[:, to_host(chosen)] if some is None else some
            yield chosen, replace(self, values=some, scale=ones, **centre)

    def matrix(
        self, dtype: np.dtype, long_scale: Array | None = None
    ) -> tuple[MatrixOperator, Array]:
        """The shifted values with the long axis first, and the part of the mean that is left."""
        shift = left = self.shift + self.offset
        if self.is_near:
            shift = self.backend.xp.zeros(len(left), dtype)
        else:
            shift = shift.astype(dtype, copy=False)
            left = self.shift - shift + self.offset
        if is_chunked(self.values):
            return Streamed(self.backend, self.values, shift, long_scale, self.masked), left
        values, wide = (self.values, False) if self.is_tall else (self.values.T, True)
        if is_sparse(values):
            return Sparse(self.backend, values, shift, wide, long_scale), left
        if isinstance(values, Trajectory):
            return Embedded(self.backend, values, shift, wide, long_scale), left
        if long_scale is not None:
            long_scale = long_scale.astype(np.finfo(dtype).dtype)
        return Dense(self.backend, Shifted(values, shift, wide, long_scale, self.masked)), left

    def _arithmetic(self, vectors: Array) -> np.dtype:
        dtype = np.result_type(self.dtype, vectors.dtype)
        return double(dtype) if is_sparse(self.values) else dtype

    def combine_columns(self, vectors: Array) -> Array:
        """``vectors @ C.T``, without the weights."""
        matrix, left = self.matrix(self._arithmetic(vectors))
        vectors = vectors * self.scale
        product = matrix.apply_matrix(vectors) if self.is_tall else matrix.apply_transpose(vectors)
        product -= (vectors @ left)[:, None].astype(product.dtype)
        return self.subtract_trend(product, vectors)

    def subtract_trend(self, product: Array, vectors: Array) -> Array:
        """Take the baseline's part out of ``vectors @ values.T``."""
        if self.baseline is not None:
            product -= self.baseline.timing.spread(self.baseline.terms @ vectors.T).T
        return product

    def combine_rows(self, vectors: Array) -> Array:
        """``vectors @ C``, without the weights."""
        matrix, left = self.matrix(self._arithmetic(vectors))
        product = matrix.apply_transpose(vectors) if self.is_tall else matrix.apply_matrix(vectors)
        product = product.astype(double(product.dtype), copy=False)
        product -= vectors.sum(axis=1)[:, None] * left
        if self.baseline is not None:
            product -= self.baseline.timing.collect(vectors) @ self.baseline.terms
        product *= self.scale
        return product
