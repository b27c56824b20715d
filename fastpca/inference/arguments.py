"""Checks of the arguments that several functions take."""

from numbers import Real
from typing import Any

from fastpca.inputs.counts import check_integer

MOST_RESAMPLES = 10**7


def check_level(level: Any, name: str = "level") -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"{name} must be a share between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def check_resamples(count: Any) -> int:
    return check_integer(count, "n_resamples", 2, MOST_RESAMPLES)


def check_positive(value: Any, name: str, above: float = 0) -> float:
    if not (isinstance(value, Real) and above < float(value) < float("inf")):
        raise ValueError(f"{name} must be a number above {above:g}, not {value!r}.")
    return float(value)
