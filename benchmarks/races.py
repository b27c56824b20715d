"""Races between fastpca and its peers, each on a small and a large input."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpca.comparing.timing import best_time


class Race(NamedTuple):
    """Each runner takes the data, and gives numbers that all should find, or None."""

    make: Callable[[], tuple[Any, ...]]
    runners: dict[str, Callable[..., Any]]


def unchecked(function: Callable[..., Any]) -> Callable[..., None]:
    def runner(*data: Any) -> None:
        function(*data)

    return runner


def timed(
    runner: Callable[..., Any], data: tuple[Any, ...], warm_up: bool, patience: float = 1.5
) -> tuple[float, Any]:
    """The best time, and the result."""
    with warnings.catch_warnings(action="ignore"):
        if warm_up:
            runner(*data)
        return best_time(lambda: runner(*data), patience)


def run(race: Race) -> dict[str, tuple[float, float, None]]:
    """The error is how far a peer's numbers are from those of fastpca, where they should agree."""
    data = race.make()
    found = {name: timed(each, data, name == "fastpca") for name, each in race.runners.items()}
    ours = found["fastpca"][1]

    def apart(theirs: Any) -> float:
        is_known = ours is not None and theirs is not None
        return float(abs(np.asarray(theirs) - ours).max() / abs(ours).max()) if is_known else np.nan

    return {name: (seconds, apart(result), None) for name, (seconds, result) in found.items()}
