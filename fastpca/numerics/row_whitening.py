"""Transformations of the rows of a matrix that make them uncorrelated and of equal variance.

With about as many features as samples, persistence and unequal row norms are as visible in the
spectrum as structure among the features. They are also well estimated then, from all features.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtbtrs

from fastpca.backends.host import NumpyBackend
from fastpca.numerics.persistence import compute_mean_inflation
from fastpca.operators.products import Products
from fastpca.solvers.batch import solve_batch
from fastpca.solvers.problem import Tolerance

MAX_ORDER = 8
MAX_AUTOCORRELATION = 0.995
MAX_LAG = 64
MAX_LAG_ELEMENTS = 2**16
# Rows are whitened if there are fewer independent samples than this for each feature.
WHITENING_SAMPLES_PER_FEATURE = 4
SCALING_STEPS = 2
SERIES_STEPS = 5
MIN_RELATIVE_NORM = 1e-3
MAX_DIRECT_ORDER = 200
AXIS_TOLERANCE = Tolerance(1e-3, 1e-3)


def _compute_leading_axes(values: np.ndarray, mode_count: int) -> np.ndarray:
    """The leading right singular vectors, as rows."""
    order = values.shape[1]
    if order <= MAX_DIRECT_ORDER:
        return NumpyBackend(order**2).eigh(values.T @ values, mode_count)[1]
    with NumpyBackend(values.size) as backend:
        operator = Products(backend, 1, lambda images, _: images, values)
        return np.asarray(solve_batch(operator, mode_count, AXIS_TOLERANCE)[1][0])


@dataclass(frozen=True)
class Residuals:
    """A matrix without its projections on some regressors and on its own leading modes."""

    values: np.ndarray
    basis: np.ndarray  # orthonormal columns that span the regressors and the scores of the modes
    axes: np.ndarray  # of the modes, as rows
    sum_squares: np.ndarray  # of the modes

    @classmethod
    def build(cls, values: np.ndarray, regressors: np.ndarray, mode_count: int = 0) -> Self:
        basis = np.linalg.qr(regressors)[0]
        values = values - basis @ (basis.T @ values)
        if not mode_count:
            return cls(values, basis, values[:0], np.zeros(0))
        axes = _compute_leading_axes(values, mode_count)
        scores = values @ axes.T
        values -= scores @ axes
        sum_squares = np.vecdot(scores.T, scores.T)
        basis = np.hstack([basis, scores / np.sqrt(sum_squares).clip(1e-300)])
        return cls(values, basis, axes, sum_squares)

    @property
    def df(self) -> int:
        return len(self.values) - self.basis.shape[1]

    @cached_property
    def row_variance(self) -> float:
        """The expected squared norm of a row before the projection."""
        return float(np.vdot(self.values, self.values)) / self.df

    def restore_basis(self) -> np.ndarray:
        """Append `basis` with the variance that it removed, which makes white rows uncorrelated."""
        return np.hstack([self.values, math.sqrt(self.row_variance) * self.basis])

    def compute_restored_squares(self) -> np.ndarray:
        """The squared row norms of `restore_basis`."""
        squares = np.vecdot(self.values, self.values)
        return np.asarray(squares + self.row_variance * np.vecdot(self.basis, self.basis))


def compute_pooled_autocorrelations(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Of all columns together, from lag 1 to `max_lag`."""
    flat, width = values.ravel(), values.shape[1]
    sums = [flat[lag * width :] @ flat[: -lag * width] for lag in range(1, max_lag + 1)]
    return np.asarray(np.array(sums) / (flat @ flat or 1.0))


def compute_product_autocorrelations(values: np.ndarray) -> np.ndarray:
    """The autocorrelations of products of two columns, up to the last significant lag."""
    values = values[: max(MAX_LAG_ELEMENTS // values.shape[1], 16 * MAX_LAG)]
    for max_lag in (2, 8, MAX_LAG):
        correlations = compute_pooled_autocorrelations(values, min(len(values) // 4, max_lag))
        is_significant = np.r_[abs(correlations) > 2 / math.sqrt(len(values)), False]
        if (lag_count := is_significant.argmin()) < max_lag:
            break
    return np.asarray(correlations[:lag_count] ** 2)


def compute_inflation(autocorrelation: float) -> float:
    """The variance of the mean of a first-order autoregression, relative to independence."""
    return float(compute_mean_inflation(np.minimum(abs(autocorrelation), MAX_AUTOCORRELATION)))


def needs_whitening(n_samples: int, dimension: int, autocorrelation: float) -> bool:
    inflation = compute_inflation(autocorrelation)
    return WHITENING_SAMPLES_PER_FEATURE * dimension * inflation > n_samples


class InnovationFilter(NamedTuple):
    """The banded matrix that turns an autoregression into prediction errors of equal variance."""

    bands: np.ndarray  # bands[lag, i] is the weight of row i in the error of row i + lag

    @classmethod
    def fit(cls, values: np.ndarray, column_count: int) -> Self:
        """One Yule-Walker fit for all columns, `column_count` of them independent, by least BIC."""
        n_samples = len(values)
        max_order = min(MAX_ORDER, n_samples // 8)
        correlations = compute_pooled_autocorrelations(values, max_order)
        correlations *= n_samples / (n_samples - np.arange(1, max_order + 1))
        coefficients, variance, size = np.zeros(0), 1.0, n_samples * column_count
        weights, criteria = [np.ones(1)], [0.0]
        for order in range(max_order):
            partial = (correlations[order] - coefficients @ correlations[:order][::-1]) / variance
            partial = min(max(partial, -MAX_AUTOCORRELATION), MAX_AUTOCORRELATION)
            coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
            variance *= 1 - partial**2
            weights.append(np.append(1, -coefficients) / math.sqrt(variance))
            criteria.append(size * math.log(variance) + (order + 1) * math.log(size))
        order = int(np.argmin(criteria))
        bands = np.repeat(weights[order][:, None], n_samples, axis=1)
        for index in range(order):  # these rows have fewer predecessors than the order
            lags = np.arange(index + 1)
            bands[lags, index - lags] = weights[index]
        return cls(bands)

    def apply(self, values: np.ndarray) -> np.ndarray:
        innovations = values * self.bands[0, :, None]
        for lag in range(1, len(self.bands)):
            innovations[lag:] += values[:-lag] * self.bands[lag, :-lag, None]
        return innovations

    def invert(self, innovations: np.ndarray) -> np.ndarray:
        return np.asarray(dtbtrs(self.bands, innovations, uplo="L")[0])


def whiten_rows(
    values: np.ndarray,
    regressors: np.ndarray,
    mode_count: int,
    dimension: int,
    *,
    scales_rows: bool,
    is_series: bool,
) -> Residuals:
    """Scale the rows, then filter them, so that the residuals have uncorrelated rows of one norm.

    The scales, the filter and the modes depend on each other, and are estimated in turn. The first
    scales include the modes, because a large row would otherwise be taken for a mode. `dimension`
    is the number of features less `mode_count`.
    """
    scales = np.ones((len(values), 1))
    squares = np.vecdot(values, values)
    restored, row_filter = None, None
    for _ in range(SERIES_STEPS if is_series else SCALING_STEPS + bool(mode_count)):
        norms = np.sqrt(squares)[:, None] if scales_rows else np.ones_like(scales)
        norms = np.maximum(norms, MIN_RELATIVE_NORM * norms.mean() or 1.0)
        scales *= norms
        matrices = [values / scales, regressors / scales]
        if restored is not None:
            unfiltered = restored if row_filter is None else row_filter.invert(restored)
            row_filter = InnovationFilter.fit(unfiltered / norms, dimension)
            matrices = [row_filter.apply(matrix) for matrix in matrices]
        residuals = Residuals.build(matrices[0], matrices[1], mode_count)
        squares = residuals.compute_restored_squares()
        restored = residuals.restore_basis() if is_series else None
    return residuals
