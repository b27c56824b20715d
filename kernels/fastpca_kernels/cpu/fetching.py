"""Prefetching that is paced by the arithmetic, which hides the wait for memory."""

from typing import Any

from fastpca_kernels.cpu import simd
from fastpca_kernels.cpu.compiled import subroutine

# In bytes: the place, the end of its run, the step, the width of a run, and their stride.
Cursor = tuple[int, int, int, int, int]


@subroutine
def cursor_at(data: Any, start: int, width: int, stride: int, length: int, steps: int) -> Cursor:
    """A cursor that takes so many `steps` for each `length` elements."""
    size = data.itemsize
    step = -(-length * size // steps)
    return start * size, (start + width) * size, step, width * size, stride * size


def _fetcher(runs: int) -> Any:
    """As an argument, `runs` would leave a loop in the code."""

    def fetch(data: Any, cursor: Cursor) -> Cursor:
        at, end, step, width, stride = cursor
        for run in range(runs):
            simd.prefetch(data, at + run * stride)
        # As conditional moves, this would be a fifth of the instructions of a product.
        if simd.seldom(at + step >= end):
            return end + runs * stride - width, end + runs * stride, step, width, stride
        return at + step, end, step, width, stride

    # Numba tells closures apart by a counter, which can collide between cached kernels.
    fetch.__qualname__ += f"_{runs}"
    return subroutine(fetch)


fetch_run = _fetcher(1)
fetch_runs = _fetcher(simd.SPAN)  # side by side, which on short runs is a seventh faster
