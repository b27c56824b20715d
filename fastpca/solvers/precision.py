"""Whether products with single-precision data can be computed in single precision."""

from typing import Any

import numpy as np

from fastpca.backends.devices import is_chunked, is_sparse
from fastpca.operators.centered import SINGLE_RANGE, CenteredMatrix, result_type
from fastpca.operators.gram import GramOperator
from fastpca.operators.moments import Moments
from fastpca.solvers.covariance_eigh import MAX_TINY_SIZE
from fastpca.solvers.deflation import SINGLE_DEFLATION_THRESHOLD, ComponentRequest
from fastpca.solvers.planner import ITERATIVE_SOLVERS, select_solver
from fastpca_kernels.matrices import double


def _is_single_gram_faster(n_components: int, size: int) -> bool:
    """With many components or few columns, the refinement costs what single precision saves."""
    return size > 256 and 10 * n_components <= size


def select_gram_dtype(values: Any, request: ComponentRequest, solver: str) -> np.dtype | None:
    """The dtype of the first Gram matrix, or None if `solver` forms none."""
    if solver not in ("auto", "gram"):
        return None
    is_single = _is_single_gram_faster(request.count, min(values.shape))
    return result_type(values.dtype) if is_single else double(values.dtype)


def is_in_single_range(matrix: CenteredMatrix, moments: Moments, norm: float) -> bool:
    """Whether the products can neither overflow nor underflow in float32."""
    total_weight = float(moments.valid_weight.max())
    sum_squares = moments.squares if matrix.baseline is None else moments.squares + moments.removed
    max_std = (float(sum_squares.max()) / total_weight) ** 0.5
    max_scale = float(matrix.scale.max()) * total_weight**0.5 / norm
    return max_std < SINGLE_RANGE and max_scale < SINGLE_RANGE


def can_use_single(matrix: CenteredMatrix, moments: Moments, norm: float) -> bool:
    """Whether the storage and the range of the data allow single-precision products."""
    if matrix.dtype == double(matrix.dtype) or is_sparse(matrix.values):
        return False
    if is_chunked(matrix.values):  # a failed attempt would cost a pass over the store
        cache = matrix.values.notes
        if cache.gram is not None and cache.ahead.compute_dtype != matrix.dtype:
            return False
        if matrix.baseline is not None and not matrix.values.swap_axes:
            return False
    return is_in_single_range(matrix, moments, norm)


def should_try_single(gram: GramOperator, request: ComponentRequest, solver: str) -> bool:
    """Whether `gram`, in single precision, is likely to be accurate enough and faster."""
    if gram.trace < SINGLE_DEFLATION_THRESHOLD * gram.trend_sum_squares * request.initial_count:
        return False
    if solver in ITERATIVE_SOLVERS:
        return True
    if solver == "full" or gram.matrix.length * gram.size <= MAX_TINY_SIZE:
        return False
    if solver == "auto" and select_solver(gram, request.initial_count) == "lanczos":
        return True
    return _is_single_gram_faster(request.count, gram.size)
