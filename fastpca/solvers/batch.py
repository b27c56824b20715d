"""The leading eigenpairs of a batch of matrices, by Lanczos in lockstep or by LAPACK."""

from contextlib import suppress
from functools import cache

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.operators.base import HermitianOperator
from fastpca.solvers.lanczos import solve_lanczos
from fastpca.solvers.problem import ConvergenceError, ConvergenceMonitor, EigenProblem, Tolerance
from fastpca_kernels.matrices import Array


def estimate_product_count(n_pairs: int) -> int:
    """The number of matrix-vector products that Lanczos typically needs."""
    return 16 + 4 * n_pairs


def _estimate_lapack_seconds(size: int) -> float:
    return size**3 / 1e10 + size**2 * 5e-8


def _estimate_lanczos_seconds(operator: HermitianOperator, n_pairs: int, n_products: int) -> float:
    basis_size = min(n_products, 4 * n_pairs + 48)
    orthogonalization_seconds = n_products * (operator.size * (basis_size / 4 + 6) / 3e9 + 1e-6)
    ritz_seconds = _estimate_lapack_seconds(basis_size) * 3 * n_products / basis_size
    return operator.estimate_apply_seconds(n_products) + orthogonalization_seconds + ritz_seconds


class _BatchCostMonitor(ConvergenceMonitor):
    """Stops Lanczos when its estimated cost reaches that of LAPACK."""

    def __init__(self, operator: HermitianOperator, n_pairs: int) -> None:
        super().__init__("lanczos")
        self._operator = operator
        self._n_pairs = n_pairs
        self._product_count = 0
        self._recorded_iteration = 0
        self._budget = operator.estimate_dense_seconds() + _estimate_lapack_seconds(operator.size)

    def is_within_budget(self, n_products: int) -> bool:
        return _estimate_lanczos_seconds(self._operator, self._n_pairs, n_products) < self._budget

    def record_iteration(
        self, values: np.ndarray, residuals: np.ndarray, error: float, block_size: int
    ) -> None:
        super().record_iteration(values.ravel(), residuals.ravel(), error, block_size)
        self._product_count += block_size * (self.iteration_count - self._recorded_iteration)
        self._recorded_iteration = self.iteration_count
        if not self.is_within_budget(self._product_count):
            raise ConvergenceError("LAPACK is faster.")


def solve_batch(
    operator: HermitianOperator, n_pairs: int, tolerance: Tolerance
) -> tuple[np.ndarray, Array]:
    """Each matrix's eigenvalues, on the host in descending order, and its eigenvectors as rows."""
    monitor = _BatchCostMonitor(operator, n_pairs)
    if monitor.is_within_budget(estimate_product_count(n_pairs)):
        get_rng = cache(lambda: np.random.default_rng(0))
        problem = EigenProblem(operator, n_pairs, tolerance, get_rng, operator.null)
        with suppress(ConvergenceError):
            return solve_lanczos(problem, monitor)[:2]
    size = operator.size
    operator.backend.require_memory(
        3 * 8 * operator.batch[0] * size**2,
        f"Decomposing {operator.batch[0]} matrices of {size} x {size}",
        "Fit fewer components.",
    )
    values, columns = operator.backend.xp.linalg.eigh(operator.to_dense())
    return to_host(values)[:, ::-1][:, :n_pairs], columns.mT[:, ::-1][:, :n_pairs]
