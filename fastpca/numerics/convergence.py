"""Ending an iteration that does not converge."""

from fastpca.solvers.problem import ConvergenceError


def require_convergence(step_count: int, max_iter: int, subject: str, remedy: str = "") -> None:
    """Refuse a result that used up its steps. ``max_iter=1`` asks for one step, and passes."""
    if step_count >= max_iter > 1:
        raise ConvergenceError(
            f"{subject} did not converge in max_iter={max_iter} steps. Raise max_iter or tol"
            f"{remedy and f', or {remedy}'}."
        )


class StallDetector:
    """Detects a cycle or a drift: the change of a step has not halved within `window` steps."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._reference = float("inf")
        self._step_count = 0

    def has_stalled(self, change: float) -> bool:
        """Record the change of one more step."""
        self._step_count += 1
        if change < self._reference / 2:
            self._reference = change
            self._step_count = 0
        return self._step_count >= self._window
