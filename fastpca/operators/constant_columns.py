"""The rule by which a column counts as constant in every method that scales columns.

Scaling a column that varies only by rounding would give those errors a variance of one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpca.operators.centered import CenteredMatrix, result_type
from fastpca.operators.moments import Moments
from fastpca_kernels.matrices import Array

# Largest standard deviation of a constant column, in units of eps * magnitude, by the bits of the
# type. Single precision has few digits to spare for real variation about a large mean.
MAX_ROUNDINGS = {32: 4, 64: 16}
SCREENING_ROWS = 64


def get_constant_tolerance(dtype: Any) -> float:
    """The largest ratio of standard deviation to magnitude in a constant column of that type."""
    if np.dtype(dtype).kind in "biu":
        return 0.0
    precision = np.finfo(result_type(dtype))
    return MAX_ROUNDINGS[precision.bits] * float(precision.eps)


def is_constant(stds: Array, magnitudes: Array, dtype: Any) -> Array:
    """Whether each standard deviation is only the rounding of values of that magnitude and type."""
    return stds <= get_constant_tolerance(dtype) * abs(magnitudes)


def exclude_constant_columns(
    data: CenteredMatrix, moments: Moments, mean: Array
) -> tuple[CenteredMatrix, Moments]:
    """Set the scale and the sum of squares of the constant columns to zero."""
    weights = data.backend.xp.where(moments.valid_weight > 0, moments.valid_weight, 1)
    magnitudes = abs(mean)
    if moments.removed is not None:  # the values were rounded with their baseline in them
        magnitudes = magnitudes + (moments.removed / weights) ** 0.5
    dtype = data.values.dtype if data.input_dtype is None else data.input_dtype
    varies = ~is_constant((moments.squares / weights) ** 0.5, magnitudes, dtype)
    return (
        replace(data, scale=data.scale * varies),
        replace(moments, squares=moments.squares * varies),
    )


def find_constant_columns(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Indices of the constant columns of a dense host array that was converted from `dtype`.

    NaN is ignored. Only the columns that look constant in a few rows are read in full.
    """
    if not len(values):
        return np.arange(values.shape[1])
    screened = values[:: -(-len(values) // SCREENING_ROWS)]
    with np.errstate(invalid="ignore", over="ignore"):
        highest = np.fmax.reduce(screened)
        # The standard deviation is at least range / sqrt(2 n).
        lower_bounds = (highest - np.fmin.reduce(screened)) / (2 * len(values) ** 0.5)
        indices = np.flatnonzero(is_constant(lower_bounds, highest, dtype) | np.isnan(highest))
        candidates = values[:, indices]
        origins = np.nan_to_num(np.fmax.reduce(candidates))
        deviations = (candidates - origins) / np.where(origins == 0, 1, abs(origins))
        counts = np.maximum((~np.isnan(deviations)).sum(axis=0), 1)
        deviations -= np.nansum(deviations, axis=0) / counts
        relative_stds = (np.nansum(deviations**2, axis=0) / counts) ** 0.5
    return indices[is_constant(relative_stds, np.sign(origins), dtype)]


def snap_constant_columns(values: np.ndarray, dtype: Any) -> np.ndarray:
    """`values`, which has no NaN, or a copy in which the constant columns are exactly constant."""
    indices = find_constant_columns(values, dtype)
    constants = values[:, indices]
    if (constants == constants[0]).all():
        return values
    values = values.copy()
    values[:, indices] = np.median(constants, axis=0)
    return values
