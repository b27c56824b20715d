"""The time and memory of one call."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

MOST_ROUNDS = 200
SETTLING = 0.2  # seconds, for which the last call's BLAS threads may still spin


def best_time(call: Callable[[], Any], patience: float = 1.5) -> tuple[float, Any]:
    """The least seconds in about `patience` seconds of rounds, and what the call returned."""
    seconds: list[float] = []
    while not seconds or (sum(seconds) < patience and len(seconds) < MOST_ROUNDS):
        if not seconds or seconds[-1] > SETTLING / 4:
            time.sleep(min(SETTLING, patience))
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def peak_memory(call: Callable[[], Any]) -> int:
    """The most bytes that Python and NumPy add, results included. Tracing slows the call."""
    if not (was_tracing := tracemalloc.is_tracing()):
        tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        call()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
