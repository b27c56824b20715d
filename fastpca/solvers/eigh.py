"""The leading eigenpairs of any Hermitian operator."""

import numpy as np

from fastpca.backends import Backend
from fastpca.operators.base import HermitianOperator
from fastpca.solvers.options import SolverOptions, require_dense_order
from fastpca.solvers.planner import estimate_workspace_bytes, solve_eigenproblem
from fastpca.solvers.problem import EigenProblem, EighResult, Tolerance


def require_eigh_memory(
    backend: Backend, size: int, n_pairs: int, solver: str, itemsize: int, n_copies: int = 0
) -> None:
    """Raise if the problem and `n_copies` other dense square matrices exceed the free memory."""
    planned_solver = "gram" if solver == "full" else solver
    workspace_bytes = estimate_workspace_bytes(planned_solver, size, n_pairs, itemsize)
    backend.require_memory(
        workspace_bytes + (n_pairs + n_copies * size) * size * itemsize,
        f"Finding {n_pairs} eigenpairs of a {size} x {size} problem with solver={solver!r}",
        "Ask for fewer, use solver='auto', or reduce a pencil to one operator.",
    )
    require_dense_order("full" if n_copies else solver, size, n_pairs)


def compute_eigh(
    operator: HermitianOperator,
    n_pairs: int,
    options: SolverOptions,
    input_dtype: np.dtype,
    solver_history: list[str],
) -> EighResult:
    """The `n_pairs` largest eigenpairs, to the tolerance of a matrix of `input_dtype`."""
    tolerance = Tolerance.for_dtype(input_dtype, options.tol)
    problem = EigenProblem(operator, n_pairs, tolerance, options.rng, operator.null)
    pairs = solve_eigenproblem(problem, options.solver, np.empty(0), solver_history)
    if solver_history[-1] == "gram":  # no Gram matrix was formed: LAPACK decomposed the input
        solver_history[-1] = "full"
    return pairs
