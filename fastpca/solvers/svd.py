"""The truncated SVD of a centered matrix: the models' entry to the solvers."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked
from fastpca.operators.centered import CenteredMatrix, result_type
from fastpca.operators.gram import GramOperator, compute_frobenius_norm
from fastpca.operators.moments import Moments
from fastpca.operators.streamed import gram_fits, prefers_copy, widest_block
from fastpca.operators.streamed_gram import build_gram_operator
from fastpca.solvers.basis import complete_basis
from fastpca.solvers.covariance_eigh import MAX_TINY_SIZE, try_covariance_eigh
from fastpca.solvers.deflation import (
    DEFLATION_THRESHOLD,
    ComponentRequest,
    InsufficientPrecision,
    compute_leading_eigenpairs,
    compute_rank,
)
from fastpca.solvers.direct import compute_full_svd
from fastpca.solvers.options import SolverInfo, SolverOptions, require_dense_order
from fastpca.solvers.planner import CostBudgetExceeded, estimate_workspace_bytes
from fastpca.solvers.precision import can_use_single, is_in_single_range, should_try_single
from fastpca.solvers.problem import (
    ConvergenceError,
    EighResult,
    Tolerance,
    compute_relative_residuals,
)
from fastpca.solvers.refinement import MIN_EXACT_SINGLE_RATIO, refine_pairs
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import Array, double


@dataclass(frozen=True)
class SVDResult:
    """The approximation ``left.T @ diag(values) @ right``. Both factors have orthonormal rows."""

    values: np.ndarray
    right: Array
    left: Array  # None unless it was requested
    norm: float  # the Frobenius norm of the matrix
    info: SolverInfo


def require_svd_memory(
    backend: Backend, values: Any, request: ComponentRequest, solver: str, with_left: bool
) -> None:
    """Raise before the first pass over `values` if their SVD would exceed the free memory."""
    n_samples, n_features = values.shape
    n_components = request.initial_count
    order = min(n_samples, n_features)
    vector_size = n_features + (n_samples if with_left else 0)
    result_bytes = n_components * vector_size * result_type(values.dtype).itemsize
    itemsize = double(values.dtype).itemsize
    workspace_bytes = estimate_workspace_bytes(solver, order, n_components, itemsize)
    backend.require_memory(
        result_bytes + workspace_bytes + 80 * n_features,
        f"Finding {n_components} components of a {n_samples} x {n_features} matrix with "
        f"solver={solver!r}",
        "Ask for fewer components" + ("." if solver == "auto" else ", or use solver='auto'."),
    )
    require_dense_order(solver, order, n_components)


def _prefers_full_svd(gram: GramOperator, request: ComponentRequest, *, with_long: bool) -> bool:
    """True for tiny data, and for both factors of a square matrix, which need an SVD anyway."""
    length = gram.matrix.length
    size = gram.size
    if length * size <= MAX_TINY_SIZE:
        return True
    if not (with_long and request.initial_count >= size - 2 and length < 1.02 * size):
        return False
    workspace_bytes = estimate_workspace_bytes("full", size, size, gram.dtype.itemsize)
    return gram.backend.has_memory_for(workspace_bytes)


def _try_swap_axes(
    matrix: CenteredMatrix, request: ComponentRequest, solver: str
) -> CenteredMatrix | None:
    """A view with swapped axes, if that avoids rechunking.

    Chunks that span only the longer axis, such as the years of a wide field, allow a product with
    long vectors in one pass. That is useful if enough long vectors fit in memory.
    """
    values = matrix.values
    if not is_chunked(values) or solver in ("gram", "full"):
        return None
    short_axis = int(values.is_tall)
    if values.spans(short_axis) or short_axis in values.shared.copies:
        return None
    if not values.spans(1 - short_axis):
        return None
    n_components = request.initial_count
    needs_many = request.variance_ratio is not None or 4 * n_components > min(values.shape)
    prefers_rechunk = needs_many or prefers_copy(values)
    can_rechunk = values.can_rechunk and gram_fits(values, min(values.shape))
    block_size = widest_block(values, max(values.shape), n_components)
    if block_size < 4 or (can_rechunk and (prefers_rechunk or block_size < max(n_components, 12))):
        return None
    return replace(matrix, values=values.replace(swap_axes=True))


def _build_result(
    backend: Backend,
    pairs: EighResult,
    factors: tuple[Array, Array],
    *,
    unit: float,
    norm: float,
    compute_dtype: np.dtype,
    solver_history: list[str],
) -> SVDResult:
    """`pairs` are those of the Gram matrix over ``unit**2``; `factors` are left and right."""
    info = SolverInfo(
        tuple(solver_history),
        backend.name,
        _get_dtype_name(compute_dtype),
        round(backend.progress.passes),
        compute_relative_residuals(pairs.residuals, pairs.values),
        backend.progress.chunks,
    )
    left, right = factors
    return SVDResult(np.sqrt(pairs.values) * unit, right, left, norm, info)


@cache
def _get_dtype_name(dtype: np.dtype) -> str:
    """Cached because NumPy computes the name in Python."""
    return dtype.name


@dataclass
class _GramSolver:
    """Computes an SVD through the smaller Gram operator, and records the solvers that it runs."""

    moments: Moments
    norm: float
    request: ComponentRequest
    options: SolverOptions
    tolerance: Tolerance
    is_centered: bool
    with_left: bool
    with_right: bool
    solver_history: list[str] = field(default_factory=list)

    def solve(self, matrix: CenteredMatrix) -> SVDResult:
        """Use the precision of the data, unless it cannot meet the tolerance."""
        if can_use_single(matrix, self.moments, self.norm):
            gram = build_gram_operator(matrix, self.moments, self.is_centered, matrix.dtype)
            if should_try_single(gram, self.request, self.options.solver):
                with suppress(InsufficientPrecision, ConvergenceError):
                    return self._decompose(gram)
        gram = build_gram_operator(matrix, self.moments, self.is_centered, double(matrix.dtype))
        return self._decompose(gram)

    def _decompose(self, gram: GramOperator) -> SVDResult:
        with_long = self.with_left if gram.is_tall else self.with_right
        solver = self.options.solver
        if solver == "auto" and _prefers_full_svd(gram, self.request, with_long=with_long):
            solver = "full"
        solve = self._solve_full if solver == "full" else self._solve_truncated
        pairs, long_vectors = solve(gram, with_long=with_long)
        short_vectors = gram.expand(pairs.vectors.conj())
        return _build_result(
            gram.backend,
            pairs,
            (long_vectors, short_vectors) if gram.is_tall else (short_vectors, long_vectors),
            unit=gram.unit,
            norm=self.norm,
            compute_dtype=gram.matrix.dtype,
            solver_history=self.solver_history,
        )

    def _solve_full(self, gram: GramOperator, *, with_long: bool) -> tuple[EighResult, Array]:
        self.solver_history.append("full")
        pairs, long_vectors = compute_full_svd(gram, with_long=with_long)
        n_pairs = self.request.count_required(pairs.values, gram.trace) or self.request.count
        n_pairs = min(n_pairs, compute_rank(pairs.values, gram.trend_sum_squares))
        pairs = EighResult(*(array[:n_pairs] for array in pairs))
        if long_vectors is not None:
            return pairs, long_vectors[:n_pairs]
        if not with_long:
            return pairs, None
        is_exact = pairs.values[-1] > DEFLATION_THRESHOLD**2 * gram.largest(pairs.values)
        return refine_pairs(gram, pairs, with_long=True, is_exact=is_exact)

    def _solve_truncated(self, gram: GramOperator, *, with_long: bool) -> tuple[EighResult, Array]:
        history_start = len(self.solver_history)
        pairs = compute_leading_eigenpairs(
            gram, self.request, self.options, self.tolerance, self.solver_history
        )
        min_ratio = pairs.values[-1] / gram.largest(pairs.values)
        if gram.is_single:
            is_exact = min_ratio >= MIN_EXACT_SINGLE_RATIO
        else:  # a later stage of an iterative solver inherits errors from the locked vectors
            is_direct = set(self.solver_history[history_start:]) == {"gram"}
            is_exact = min_ratio >= DEFLATION_THRESHOLD or (is_direct and not with_long)
        return refine_pairs(gram, pairs, with_long=with_long, is_exact=is_exact)


def compute_single_precision_left_vectors(
    matrix: CenteredMatrix, moments: Moments, is_centered: bool
) -> SVDResult | None:
    """All left singular vectors of wide float32 data, or None if the data are unsuitable.

    Each eigenvalue has an error of about one single-precision rounding of the first.
    """
    norm = compute_frobenius_norm(moments.squares, matrix.scale)
    if matrix.dtype == double(matrix.dtype) or matrix.is_tall or matrix.is_implicit:
        return None
    if is_chunked(matrix.values):  # the first pass has formed the Gram matrix in double precision
        return None
    if not (norm and len(matrix.values) > 256 and is_in_single_range(matrix, moments, norm)):
        return None
    gram = GramOperator(matrix, moments, is_centered, matrix.dtype)
    if gram.trend_sum_squares > gram.trace / 4:
        return None
    values, vectors = gram.backend.eigh(gram.to_dense(), gram.size)
    rank = int((values > gram.eps * values[0]).sum())
    info = SolverInfo(("gram",), gram.backend.name, matrix.dtype.name, 0, gram.eps * np.ones(1))
    return SVDResult(
        values[:rank] ** 0.5 * gram.unit, None, gram.expand(vectors[:rank]), norm, info
    )


def _compute_max_rank(matrix: CenteredMatrix, is_centered: bool) -> int:
    xp = matrix.backend.xp
    n_removed = is_centered if matrix.baseline is None else matrix.baseline.timing.size
    n_samples = matrix.values.shape[0]
    if matrix.weights is not None:
        n_samples = int(xp.count_nonzero(matrix.weights))
    return min(n_samples - n_removed, int(xp.count_nonzero(matrix.scale)))


def compute_compact_svd(
    matrix: CenteredMatrix,
    moments: Moments,
    is_centered: bool,
    request: ComponentRequest,
    options: SolverOptions,
    with_left: bool,
    with_right: bool = True,
) -> SVDResult:
    """The leading nonzero singular triplets, with arbitrary signs.

    The scale of constant and masked columns must be zero. The singular vectors of the short axis
    are returned even if they were not requested.
    """
    backend = matrix.backend
    norm = compute_frobenius_norm(moments.squares, matrix.scale)
    n_components = min(request.count, _compute_max_rank(matrix, is_centered))
    request = ComponentRequest(n_components, request.variance_ratio)
    if not (norm and n_components):
        left, right = (backend.xp.empty((0, size), matrix.dtype) for size in matrix.values.shape)
        return _build_result(
            backend,
            EighResult(np.empty(0), right, np.empty(0)),
            (left, right),
            unit=1.0,
            norm=norm,
            compute_dtype=matrix.dtype,
            solver_history=["full"],
        )
    if options.solver == "auto" and (
        shortcut := try_covariance_eigh(matrix, moments, norm, request, with_left=with_left)
    ):
        pairs, left = shortcut
        return _build_result(
            backend,
            pairs,
            (left, pairs.vectors.conj()),
            unit=norm,
            norm=norm,
            compute_dtype=double(matrix.dtype),
            solver_history=["gram"],
        )
    tolerance = Tolerance.for_dtype(matrix.dtype, options.tol)
    solver = _GramSolver(
        moments, norm, request, options, tolerance, is_centered, with_left, with_right
    )
    if swapped := _try_swap_axes(matrix, request, options.solver):
        with suppress(CostBudgetExceeded):
            return solver.solve(swapped)
    return solver.solve(matrix)


def compute_svd(
    matrix: CenteredMatrix,
    moments: Moments,
    is_centered: bool,
    request: ComponentRequest,
    options: SolverOptions,
    with_left: bool,
) -> SVDResult:
    """The leading singular triplets of `matrix`, whose columns have the given `moments`.

    Singular values beyond the rank are zero, and their vectors complete the orthonormal sets.
    """
    xp = matrix.backend.xp
    compact = compute_compact_svd(matrix, moments, is_centered, request, options, with_left)
    rank = len(compact.values)
    n_components = request.count if request.variance_ratio is None else max(rank, 1)
    column_support = moments.valid_weight > 0 if matrix.masked else None
    right = complete_basis(xp, compact.right, n_components, column_support, options.rng)
    right = xp.ascontiguousarray(right, matrix.dtype)
    sign_factors = fix_signs(matrix.backend, right)
    left = None
    if with_left:
        row_support = matrix.weights
        if row_support is not None and xp.count_nonzero(row_support) < n_components:
            row_support = None
        left = complete_basis(xp, compact.left, n_components, row_support, options.rng)
        left = left.astype(matrix.dtype, copy=False)
        left *= sign_factors.conj()[:, None]
    values = compact.values
    info = compact.info
    if n_zeros := n_components - rank:
        values = np.pad(values, (0, n_zeros))
        info = replace(info, residuals=np.pad(info.residuals, (0, n_zeros)))
    return SVDResult(values, right, left, compact.norm, info)
