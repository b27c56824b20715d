"""A shortcut for data with few columns, whose first pass has computed the cross-products."""

from dataclasses import replace

import numpy as np

from fastpca.operators.centered import CenteredMatrix, is_moderate, is_near
from fastpca.operators.gram import ROUNDING_FACTOR
from fastpca.operators.moments import Moments
from fastpca.solvers.deflation import DEFLATION_THRESHOLD, ComponentRequest
from fastpca.solvers.problem import EPS, EighResult
from fastpca.solvers.refinement import (
    MIN_EXACT_SINGLE_RATIO,
    MIN_ORTHOGONAL_RATIO,
    reorthonormalize,
)

MAX_TINY_SIZE = 2**12  # an SVD of so few elements costs less than selecting a solver


def _compute_left_vectors(
    matrix: CenteredMatrix, moments: Moments, norm: float, values: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    filters = vectors / (norm * values[:, None] ** 0.5)
    if values[-1] >= MIN_EXACT_SINGLE_RATIO * values[0]:  # a less precise product suffices
        mean = moments.shift + moments.offset
        variances = moments.squares / len(matrix.values)
        matrix = replace(matrix, is_near=is_near(matrix.backend, mean, variances))
        if matrix.dtype != filters.dtype and is_moderate(filters * matrix.scale):
            filters = (filters * matrix.scale).astype(matrix.dtype)
            matrix = replace(matrix, scale=1)
    left = matrix.combine_columns(filters)
    if values[-1] < MIN_ORTHOGONAL_RATIO * values[0]:
        return reorthonormalize(matrix.backend, left)
    return left


def try_covariance_eigh(
    matrix: CenteredMatrix,
    moments: Moments,
    norm: float,
    request: ComponentRequest,
    *,
    with_left: bool,
) -> tuple[EighResult, np.ndarray | None] | None:
    """The eigenpairs of ``C* C / norm**2`` and the left singular vectors of C, which is `matrix`.

    Returns None without cross-products, or if they do not resolve every requested eigenvalue.
    """
    if moments.products is None or matrix.baseline is not None:
        return None
    scale = matrix.scale / norm
    values, vectors = matrix.backend.eigh(moments.products * scale * scale[:, None], request.count)
    values = values[: request.count_required(values, 1)]
    is_tiny = matrix.values.size <= MAX_TINY_SIZE
    if not values[-1] >= (MIN_ORTHOGONAL_RATIO if is_tiny else DEFLATION_THRESHOLD) * values[0]:
        return None
    vectors = vectors[: len(values)] * (scale > 0)
    left = _compute_left_vectors(matrix, moments, norm, values, vectors) if with_left else None
    return EighResult(values, vectors, ROUNDING_FACTOR * EPS * (values[0] * values) ** 0.5), left
