"""Results that unpack like those of NumPy and also say how they were computed."""

from typing import Any, Self

from fastpca.solvers.options import SolverInfo


class Result(tuple[Any, ...]):
    """A tuple of arrays with an `info` attribute."""

    info: SolverInfo

    def with_info(self, info: SolverInfo) -> Self:
        self.info = info
        return self
