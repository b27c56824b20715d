"""How many components are asked for, and other numbers among the options."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends.devices import move_argument_to_host, to_host
from fastpca.solvers.deflation import ComponentRequest


class DefaultCount(int):
    """A default `n_components`, which is lowered to what the data allow instead of refused."""


def limit_default(count: Any, max_count: int) -> Any:
    """Lower a default `count` to `max_count`. Any other value is returned as it is."""
    return DefaultCount(max(min(count, max_count), 1)) if isinstance(count, DefaultCount) else count


def to_goal(
    n_components: Any, max_value: int, reason: str, allow_share: bool = False
) -> ComponentRequest:
    """`reason` says why `max_value` is the limit."""
    if n_components is None:
        return ComponentRequest(max_value)
    n_components = limit_default(n_components, max_value)
    if (
        isinstance(n_components, Integral)
        and not isinstance(n_components, bool)
        and int(n_components) > 0
    ):
        if int(n_components) > max_value:
            raise ValueError(
                f"n_components={n_components} is too many: {reason}. Ask for at most {max_value}."
            )
        return ComponentRequest(int(n_components))
    if allow_share and isinstance(n_components, Real) and 0 < float(n_components) < 1:
        return ComponentRequest(max_value, float(n_components))
    share = ", a share of the variance between 0 and 1," if allow_share else ""
    raise ValueError(
        f"n_components must be a positive integer{share} or None for all, not {n_components!r}."
    )


def table_goal(
    n_components: Any, samples: int, features: int, allow_share: bool = False
) -> ComponentRequest:
    reason = f"the data have n_samples={samples} and n_features={features}"
    n_components = limit_default(
        n_components, samples - 1
    )  # centering removes one degree of freedom
    return to_goal(n_components, min(samples, features), reason, allow_share)


def check_integer(value: Any, name: str, min_value: int, max_value: int, reason: str = "") -> int:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and min_value <= int(value) <= max_value):
        raise ValueError(
            f"{name} must be an integer from {min_value} to {max_value}"
            f"{reason and f' ({reason})'}, not {value!r}."
        )
    return int(value)


def check_number(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a number that is not negative, not {value!r}.")
    return float(value)


def mode_positions(modes: Any, count: int) -> np.ndarray:
    """From zero, of one mode or several that are counted from 1."""
    numbers = np.atleast_1d(np.asarray(move_argument_to_host(modes)))
    is_valid = (
        numbers.ndim == 1 and numbers.dtype.kind in "iu" and len(set(numbers)) == len(numbers) > 0
    )
    if not (is_valid and numbers.min() >= 1 and numbers.max() <= count):
        raise ValueError(
            f"modes must be distinct numbers from 1 to {count}, as many as the model has, not "
            f"{modes!r}."
        )
    return numbers.astype(int) - 1


def warn_beyond_rank(n_components: Any, values: Any) -> None:
    if isinstance(n_components, Integral) and (rank := np.count_nonzero(to_host(values))) < len(
        values
    ):
        exceptions.warn(
            f"n_components={n_components} exceeds the rank of the data, which is {rank}. The "
            "components beyond it have no variance, and their directions are arbitrary."
        )
