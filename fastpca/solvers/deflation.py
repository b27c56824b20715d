"""The leading eigenpairs of a Gram operator, each accurate relative to its own eigenvalue.

Rounding in a Gram product is relative to the largest eigenvalue. Much smaller eigenvalues are
therefore computed in a later stage, with the larger pairs locked, or in double precision.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastpca.operators.gram import GramOperator
from fastpca.solvers.options import SolverOptions
from fastpca.solvers.planner import select_solver, solve_eigenproblem
from fastpca.solvers.problem import EPS, EigenProblem, EighResult, Tolerance

# The smallest fraction of a stage's first eigenvalue that the stage resolves.
DEFLATION_THRESHOLD = 1e-6
SINGLE_DEFLATION_THRESHOLD = 1e-4
# A dense single-precision matrix repeats its rounding errors; implicit products average them.
DENSE_SINGLE_PENALTY = 10
MAX_TREND_EXCESS = 1e3  # a larger seasonal trend is removed before the Gram matrix is formed
RANK_THRESHOLD = (50 * EPS) ** 2  # eigenvalues below this fraction of the first are rounding
INITIAL_COMPONENT_COUNT = 12  # of the search for a variance ratio


class InsufficientPrecision(Exception):
    """Single precision cannot resolve the requested eigenvalues."""


@dataclass(frozen=True)
class ComponentRequest:
    """`count` components, or the fewest of them that explain `variance_ratio` of the trace."""

    count: int
    variance_ratio: float | None = None

    @property
    def initial_count(self) -> int:
        if self.variance_ratio is None:
            return self.count
        return min(self.count, INITIAL_COMPONENT_COUNT)

    def count_required(self, values: np.ndarray, trace: float) -> int | None:
        """How many of the leading `values` satisfy the request, or None if more are needed."""
        if self.variance_ratio is not None:
            indices = np.flatnonzero(np.cumsum(values) >= self.variance_ratio * trace * (1 - 1e-14))
            if len(indices):
                return int(indices[0]) + 1
        return self.count if len(values) >= self.count else None


def compute_rank(values: np.ndarray, trend_sum_squares: float) -> int:
    """The number of eigenvalues above rounding, and at least 1."""
    return max(int((values > RANK_THRESHOLD * values.max(initial=trend_sum_squares)).sum()), 1)


def _compute_threshold_factor(
    gram: GramOperator, values: np.ndarray, tolerance: Tolerance, *, is_dense: bool, is_first: bool
) -> float:
    """The factor on the deflation threshold of a stage that has computed `values`."""
    factor = 1.0
    if is_dense and gram.is_single:
        factor = DENSE_SINGLE_PENALTY
    elif is_dense and gram.is_streamed:  # a looser tolerance can save a pass
        factor = float(np.clip(1e-8 / tolerance.value, 1e-3, 1))
    if gram.is_single or (is_dense and is_first):
        trend_excess = gram.largest(values) / max(values[0], 1e-300)
        factor *= trend_excess if gram.is_single else min(trend_excess, MAX_TREND_EXCESS)
    return factor


def _solve_with_deflation(
    gram: GramOperator,
    request: ComponentRequest,
    solver: str,
    options: SolverOptions,
    tolerance: Tolerance,
    solver_history: list[str],
) -> EighResult:
    xp = gram.backend.xp
    locked = gram.null
    values = residuals = np.empty(0)
    threshold = DEFLATION_THRESHOLD
    if gram.is_single:  # rounding errors average out less in short vectors
        threshold = SINGLE_DEFLATION_THRESHOLD * max(1, 300 / gram.size)
    while (n_required := request.count_required(values, gram.trace)) is None:
        norm = 0 if gram.is_single else gram.largest(values)
        n_pairs = request.count - len(values)
        problem = EigenProblem(gram, n_pairs, tolerance, options.rng, locked, norm, threshold)
        stage = solve_eigenproblem(problem, solver, values, solver_history)
        if len(values) and stage.values[0] <= RANK_THRESHOLD * norm:
            n_required = len(values)
            break
        is_dense = solver_history[-1] == "gram"
        problem.deflation_threshold *= _compute_threshold_factor(
            gram, stage.values, tolerance, is_dense=is_dense, is_first=not len(values)
        )
        n_resolved = problem.count_resolvable(stage.values)
        if gram.is_single and (
            problem.deflation_threshold > 1
            or request.count_required(stage.values[:n_resolved], gram.trace) is None
        ):
            raise InsufficientPrecision
        locked = xp.concatenate([locked, stage.vectors[:n_resolved]])
        values = np.concatenate([values, stage.values[:n_resolved]])
        residuals = np.concatenate([residuals, stage.residuals[:n_resolved]])
    n_pairs = min(n_required, compute_rank(values, gram.trend_sum_squares))
    order = np.argsort(-values, kind="stable")[:n_pairs]
    return EighResult(values[order], locked[xp.asarray(len(gram.null) + order)], residuals[order])


def search_component_count[Result](
    request: ComponentRequest, trace: float, solve: Callable[[int], tuple[np.ndarray, Result]]
) -> tuple[np.ndarray, Result]:
    """Call `solve` with more components until its eigenvalues satisfy `request` or end in zero."""
    n_components = request.initial_count
    while True:
        values, result = solve(n_components)
        ratio = request.variance_ratio
        if not values[-1] or ratio is None or request.count_required(values, trace):
            return values, result
        # No later eigenvalue exceeds the last one, which bounds the number still needed.
        min_missing = (ratio * trace - values.sum()) / values[-1]
        n_components = max(2 * len(values), len(values) + math.ceil(2 * min_missing))
        n_components = min(request.count, n_components)


def compute_leading_eigenpairs(
    gram: GramOperator,
    request: ComponentRequest,
    options: SolverOptions,
    tolerance: Tolerance,
    solver_history: list[str],
) -> EighResult:
    """The requested eigenpairs, without those beyond the rank."""

    def solve(n_pairs: int) -> tuple[np.ndarray, EighResult]:
        solver = options.solver
        if request.variance_ratio is not None:
            selected = select_solver(gram, n_pairs) if solver == "auto" else solver
            if selected == "gram":  # all eigenvalues of a dense matrix cost little more
                solver = "gram"
                n_pairs = request.count
        stage_request = ComponentRequest(n_pairs, request.variance_ratio)
        pairs = _solve_with_deflation(
            gram, stage_request, solver, options, tolerance, solver_history
        )
        # A final zero tells the search that the rank is exhausted.
        return np.append(pairs.values, [0.0] * (len(pairs.values) < n_pairs)), pairs

    return search_component_count(request, gram.trace, solve)[1]
