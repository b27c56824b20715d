"""Selects a solver by estimated cost, and switches to a direct one if Lanczos converges slowly."""

import math
from dataclasses import replace

import numpy as np

from fastpca.operators.base import HermitianOperator
from fastpca.operators.gram import GramOperator
from fastpca.operators.square import Formed
from fastpca.solvers.direct import solve_dense
from fastpca.solvers.lanczos import compute_max_basis_size, solve_lanczos
from fastpca.solvers.problem import ConvergenceError, ConvergenceMonitor, EigenProblem, EighResult
from fastpca.solvers.subspace import solve_power, solve_randomized

ITERATIVE_SOLVERS = {"lanczos": solve_lanczos, "power": solve_power, "randomized": solve_randomized}
SOLVERS = ("auto", *ITERATIVE_SOLVERS, "gram", "full")
# From this order on, Lanczos on a dense Gram matrix can be faster than LAPACK even for noise.
MIN_DENSE_LANCZOS_ORDER = 1200


def estimate_workspace_bytes(solver: str, size: int, n_pairs: int, itemsize: int) -> float:
    """The memory that `solver` needs beyond the data and the result; for "auto", the minimum."""
    vector_counts = {
        "lanczos": compute_max_basis_size(n_pairs, 8, size * itemsize, 0) + n_pairs + 32,
        "power": 6 * (n_pairs + 8),
        "randomized": 6 * (2 * n_pairs + 12),
        "gram": (2 if 8 * n_pairs < size else 5) * size,
        "full": 16 * size,
    }
    n_vectors = min(vector_counts.values()) if solver == "auto" else vector_counts[solver]
    return itemsize * size * n_vectors


def _estimate_direct_seconds(operator: HermitianOperator, n_pairs: int) -> float:
    """The time to form and decompose the dense matrix; infinite if it does not fit in memory."""
    size = operator.size
    itemsize = operator.dtype.itemsize
    backend = operator.backend
    if not backend.has_memory_for(estimate_workspace_bytes("gram", size, n_pairs, itemsize)):
        return math.inf
    flops = size**3 * (1 if 8 * n_pairs < size else 4) * (itemsize / 8) ** 2
    return operator.estimate_dense_seconds() + flops / backend.speeds.lapack_flops + size**2 * 3e-8


def _estimate_iteration_seconds(
    operator: HermitianOperator, n_pairs: int, block_size: int
) -> float:
    speeds = operator.backend.speeds
    basis_size = 2 * n_pairs + 6 * block_size
    flops = 30 * operator.size * basis_size * block_size + 10 * basis_size**3
    product_seconds = operator.estimate_apply_seconds(block_size)
    return product_seconds + flops / speeds.lapack_flops + speeds.step_seconds


def select_solver(operator: HermitianOperator, n_pairs: int) -> str:
    """The faster of "lanczos" and "gram", assuming a decaying spectrum."""
    direct_seconds = _estimate_direct_seconds(operator, n_pairs)
    if operator.is_streamed:  # the Gram matrix needs the fewest passes
        return "gram" if direct_seconds < math.inf else "lanczos"
    block_size = operator.block_size(n_pairs)
    n_iterations = 8 + 2.2 * n_pairs / block_size
    lanczos_seconds = n_iterations * _estimate_iteration_seconds(operator, n_pairs, block_size)
    return "lanczos" if lanczos_seconds < direct_seconds else "gram"


class CostBudgetExceeded(Exception):
    """Another solver is estimated to be faster than the remaining Lanczos iterations."""


class CostMonitor(ConvergenceMonitor):
    """Raises `CostBudgetExceeded` as soon as the estimated remaining cost exceeds the budget."""

    def __init__(self, problem: EigenProblem) -> None:
        self._problem = problem
        self._budget_seconds = min(
            _estimate_direct_seconds(problem.operator, problem.n_pairs),
            problem.operator.estimate_alternative_seconds(),
        )
        super().__init__("lanczos")

    def restart(self) -> None:
        super().restart()
        self._log_errors: list[tuple[int, float]] = []

    def _estimate_remaining_iterations(self, values: np.ndarray, block_size: int) -> float:
        operator = self._problem.operator
        n_pairs = self._problem.n_pairs
        remaining = 0.0
        n_stable = min(n_pairs, len(values) - 2 * block_size)
        edge = operator.estimate_bulk_edge(values[: n_stable - 1]) if n_stable > 0 else None
        if edge is not None and 0 < values[n_stable - 1] <= edge:
            # The spacing of eigenvalues in a noise bulk sets the number of iterations.
            remaining = 6 * operator.size ** (1 / 3) - self.iteration_count
        if len(self._log_errors) > 8 and len(values) >= 2 * n_pairs:
            middle_iteration, middle_error = self._log_errors[len(self._log_errors) // 2]
            last_iteration, last_error = self._log_errors[-1]
            # Convergence accelerates, and the error does not decrease in every iteration.
            rate = 2 * max(middle_error - last_error, 1) / (last_iteration - middle_iteration)
            remaining = max(remaining, last_error / rate)
        return remaining

    def record_iteration(
        self, values: np.ndarray, residuals: np.ndarray, error: float, block_size: int
    ) -> None:
        super().record_iteration(values, residuals, error, block_size)
        if error < math.inf:
            self._log_errors.append((self.iteration_count, math.log(error)))
        remaining = self._estimate_remaining_iterations(values, block_size)
        problem = self._problem
        seconds = _estimate_iteration_seconds(problem.operator, problem.n_pairs, block_size)
        if max(remaining, self.iteration_count / 2) * seconds > self._budget_seconds:
            raise CostBudgetExceeded


def _try_lanczos(problem: EigenProblem) -> EighResult | None:
    """Return None if Lanczos stalls or is too slow, and the direct solver fits in memory."""
    try:
        with problem.operator.backend.limit_blas_threads():
            return solve_lanczos(problem, CostMonitor(problem))
    except (CostBudgetExceeded, ConvergenceError):
        if _estimate_direct_seconds(problem.operator, problem.n_pairs) == math.inf:
            raise
        return None


def solve_eigenproblem(
    problem: EigenProblem, solver: str, locked_values: np.ndarray, solver_history: list[str]
) -> EighResult:
    """Run `solver`, and append the name of each solver that ran to `solver_history`."""
    operator = problem.operator
    n_pairs = problem.n_pairs
    if solver in ITERATIVE_SOLVERS:
        solver_history.append(solver)
        with operator.backend.limit_blas_threads():
            return ITERATIVE_SOLVERS[solver](problem, ConvergenceMonitor(solver))
    is_deflated = len(locked_values) > 0
    # A Krylov basis would fill the small space that deflation has left.
    is_small = is_deflated and problem.search_dimension <= 2 * n_pairs + 64
    if solver == "auto" and not is_small and select_solver(operator, n_pairs) == "lanczos":
        solver_history.append("lanczos")
        if pairs := _try_lanczos(problem):
            return pairs
    solver_history.append("gram")
    is_large_gram = isinstance(operator, GramOperator) and operator.size >= MIN_DENSE_LANCZOS_ORDER
    if solver == "auto" and is_large_gram and not is_deflated:
        formed = Formed(operator)
        problem = replace(problem, operator=formed)
        if select_solver(formed, n_pairs) == "lanczos" and (pairs := _try_lanczos(problem)):
            return pairs
    return solve_dense(problem, locked_values)
