"""An eigenproblem, its convergence criterion and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastpca.operators.base import HermitianOperator
from fastpca_kernels.matrices import Array

EPS = float(np.finfo(float).eps)
MAX_STALLED_ITERATIONS = 400  # in which the largest error must halve


class ConvergenceError(RuntimeError):
    """Error raised when an iterative method does not reach its tolerance.

    Parameters
    ----------
    message : str
        Description of the failure and its remedy.
    residuals : ndarray or None, default=None
        Residual norm of each eigenpair relative to its eigenvalue, if an eigensolver failed. It is
        stored as the attribute `residuals`.

    See Also
    --------
    PCA : The parameters `solver` and `tol`.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((100, 5))
    >>> try:
    ...     fp.ICA(max_iter=2).fit(X)
    ... except fp.ConvergenceError as error:
    ...     print(str(error).split(".")[0])
    ICA did not converge in max_iter=2 steps
    """

    def __init__(self, message: str, residuals: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.residuals = residuals


class EighResult(NamedTuple):
    """Eigenvalues in descending order, eigenvectors as rows, and the norms of their residuals."""

    values: np.ndarray
    vectors: Array
    residuals: np.ndarray


@dataclass(frozen=True)
class Tolerance:
    """Upper limits of each pair's residual and eigenvalue error, relative to the eigenvalue."""

    residual: float
    value: float

    @staticmethod
    def for_dtype(dtype: np.dtype, tol: float | None) -> "Tolerance":
        """The accuracy contract for data of `dtype`, with `tol` as the residual if it is set."""
        residual, value = (1e-5, 1e-5) if np.finfo(dtype).bits == 32 else (1e-6, 1e-8)
        if tol is None:
            return Tolerance(residual, value)
        return Tolerance(tol, value * max(1, tol / residual) ** 2)


def compute_relative_residuals(residuals: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.divide(residuals, abs(values), out=np.zeros(len(values)), where=values != 0)


@dataclass
class EigenProblem:
    """The `n_pairs` largest eigenpairs of `operator` that are orthogonal to `locked_vectors`.

    The methods take all Ritz values of the current search space, in descending order.
    """

    operator: HermitianOperator
    n_pairs: int
    tolerance: Tolerance
    get_rng: Callable[[], np.random.Generator]
    locked_vectors: Array
    locked_norm: float = 0.0  # the largest eigenvalue of the locked vectors
    # Eigenvalues below this fraction of the first are left to a later, deflated problem.
    deflation_threshold: float = 0.0

    @property
    def search_dimension(self) -> int:
        return self.operator.size - len(self.locked_vectors)

    def count_resolvable(self, values: np.ndarray) -> int:
        """The number of requested eigenvalues above the deflation threshold."""
        if not self.deflation_threshold:
            return self.n_pairs
        return max(1, int((values[: self.n_pairs] >= self.deflation_threshold * values[0]).sum()))

    def estimate_norm(self, values: np.ndarray) -> np.ndarray:
        """The largest absolute eigenvalue, including those of the locked vectors."""
        return abs(values).max(axis=-1, keepdims=True, initial=self.locked_norm)

    def estimate_residual_floor(self, values: np.ndarray) -> np.ndarray:
        """The residual of each requested pair that is due to rounding."""
        rounding_error = self.operator.estimate_rounding_error(
            values[..., : self.n_pairs], self.estimate_norm(values)
        )
        projection_error = 4 * EPS * abs(values).max(axis=-1, keepdims=True)
        return np.maximum(rounding_error, projection_error + 1e-300)

    def compute_error(
        self, values: np.ndarray, residuals: np.ndarray, block_size: int
    ) -> np.ndarray:
        """The largest ratio of a residual to its limit; at most 1 on convergence.

        An eigenvalue's error is at most ``min(residual, residual**2 / gap)``. A block resolves a
        cluster smaller than itself, so the gap is measured `block_size / 2` values further on.
        """
        leading = values[..., : self.n_pairs]
        n_resolvable = self.count_resolvable(values)
        neighbors = np.minimum(np.arange(self.n_pairs) + block_size // 2, values.shape[-1] - 1)
        max_value_error = self.tolerance.value / 4 * abs(leading)
        gaps = leading - values[..., neighbors]
        value_limit = np.sqrt(max_value_error * np.maximum(max_value_error, gaps))
        # Pairs that will be locked must be accurate relative to the smaller ones that follow.
        scale = leading if n_resolvable == self.n_pairs else leading[-1]
        vector_limit = 0.8 * self.tolerance.residual * abs(scale)
        limit = np.minimum(vector_limit, value_limit)
        limit = np.maximum(limit, self.estimate_residual_floor(values))
        if self.operator.is_single:  # double precision can meet what rounding prevents here
            limit = np.minimum(limit, np.maximum(value_limit, 1e-300))
        return (residuals / limit)[..., :n_resolvable].max(axis=-1)


class ConvergenceMonitor:
    """Counts the iterations of a solver, and raises `ConvergenceError` if it stalls."""

    def __init__(self, solver: str) -> None:
        self.solver = solver
        self.iteration_count = 0
        self.restart()

    def restart(self) -> None:
        """Discard the error history, because the solver starts from a new block."""
        self._min_error = float("inf")
        self._min_error_iteration = self.iteration_count

    @property
    def stalled_iteration_count(self) -> int:
        return self.iteration_count - self._min_error_iteration

    def record_iteration(
        self, values: np.ndarray, residuals: np.ndarray, error: float, block_size: int
    ) -> None:
        """Record the Ritz values of an iteration that did not converge."""
        if error < self._min_error / 2:
            self._min_error = error
            self._min_error_iteration = self.iteration_count
        elif self.stalled_iteration_count > MAX_STALLED_ITERATIONS:
            residuals = compute_relative_residuals(residuals, values[: len(residuals)])
            raise ConvergenceError(
                f"solver={self.solver!r} stalled after {self.iteration_count} steps with relative "
                f"residuals {np.array2string(residuals, precision=1, threshold=12)}. The "
                "eigenvalues are too close together for it: use solver='auto' or 'full', or a "
                "larger tol.",
                residuals,
            )
