"""The options and the diagnostics of every decomposition."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.limits import require_within_limit
from fastpca.solvers.planner import SOLVERS


class SolverOptions:
    """Checked values of `solver`, `tol` and `random_state`."""

    def __init__(self, solver: str, tol: float | None, random_state: Any) -> None:
        settings.check_choice("solver", solver, SOLVERS)
        if tol is not None and not (isinstance(tol, Real) and 0 < tol < 1):
            raise ValueError(f"tol must be None or a number between 0 and 1, not {tol!r}.")
        is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
        if not is_seed and not isinstance(
            random_state, np.random.Generator | np.random.RandomState | None
        ):
            raise ValueError(
                "random_state must be a non-negative integer, a NumPy generator or None, "
                f"not {random_state!r}."
            )
        self.solver, self.tol, self._seed = solver, tol, random_state

    @cached_property
    def _generator(self) -> np.random.Generator:
        if isinstance(self._seed, np.random.RandomState):
            return np.random.default_rng(self._seed.randint(2**31))
        return np.random.default_rng(self._seed)

    def key(self) -> int:
        """A number from which each replicate derives its own stream."""
        return int(self._generator.integers(2**63))

    def rng(self) -> np.random.Generator:
        """Created on first use, because seeding takes a tenth of the time of a small fit."""
        return self._generator


@dataclass(frozen=True)
class SolverInfo:
    """How a decomposition was computed.

    Attributes
    ----------
    routes : tuple of str
        Every solver that ran, in order. There are several after a change of route or of
        precision, or when the eigenvalues span many orders of magnitude.
    backend : str
    precision : str
        The type in which the data were multiplied.
    passes : int
        Reads of the data, the one for the means included. Of lazy data, those from their store.
    residuals : ndarray
        ``|S v - l v| / l`` for each pair: measured by the iterative solvers, and the level of
        rounding for the direct ones.
    chunks : int
        How many lazy data had, or else zero.
    """

    routes: tuple[str, ...]
    backend: str
    precision: str
    passes: int
    residuals: np.ndarray
    chunks: int = 0

    @property
    def solver(self) -> str:
        """The solver that gave the result."""
        return self.routes[-1]

    def __str__(self) -> str:
        return (
            f"solver {self.solver}, backend {self.backend}, {self.passes} passes "
            + (f"over {self.chunks} chunks " if self.chunks else "")
            + f"in {self.precision}, largest residual {self.residuals.max():.0e}"
        )


def require_dense_order(solver: str, size: int, count: int) -> None:
    """A direct solver decomposes a matrix of order `size`, and any other one of order `count`."""
    require_within_limit(
        "dense_order",
        size if solver in ("gram", "full") else count,
        f"Finding {count} components with solver={solver!r}",
        "ask for fewer with solver='auto'",
    )
