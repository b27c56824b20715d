"""Kernels for many replicates. The inner loops run across replicates, which LLVM vectorises."""

import math
from typing import Any

import numpy as np

from fastpca_kernels.cpu.compiled import kernel, subroutine
from fastpca_kernels.cpu.eigenvalues import solve_tridiagonal
from fastpca_kernels.matrices import Draws, slices
from fastpca_kernels.reference.resampling import (
    EPS,
    FIRST_FACTOR,
    GOLDEN,
    HALVINGS,
    SECOND_FACTOR,
    SECULAR_STEPS,
    SETTLED,
)

LANES = 32
QL_FROM = 6  # finding one eigenvalue in so many by bisection costs as much as finding all


@subroutine
def _mix(x: Any) -> Any:
    x = (x ^ (x >> np.uint64(30))) * FIRST_FACTOR
    x = (x ^ (x >> np.uint64(27))) * SECOND_FACTOR
    return x ^ (x >> np.uint64(31))


@subroutine
def _uniform(bits: Any) -> Any:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def _count(key: Any, first: int, block: int, stationary: bool, out: Any) -> None:
    rows = out.shape[1]
    for replicate in range(len(out)):
        stream, row, left = _mix(np.uint64(first + replicate) * GOLDEN + key), 0, 0
        for _ in range(rows):
            stream += GOLDEN
            bits = _mix(stream)
            if left == 0 or (stationary and _uniform(_mix(bits)) * block < 1):
                row, left = int(_uniform(bits) * rows), rows if stationary else block
            out[replicate, np.uintp(row)] += 1
            row, left = 0 if row == rows - 1 else row + 1, left - 1


def resample_counts(draws: Draws, part: slice) -> np.ndarray:
    out = np.zeros((part.stop - part.start, draws.rows))
    _count(np.uint64(draws.key), part.start, draws.block, draws.stationary, out)
    return out


@subroutine
def _add_terms(
    upper: float, lower: float, squares: Any, offsets: Any, sums: Any, slopes: Any
) -> None:
    for lane in range(len(offsets)):
        inverse = 1 / ((upper if offsets[lane] > 0 else lower) + offsets[lane])
        term = squares[lane] * inverse
        sums[lane] += term
        slopes[lane] += term * inverse


@subroutine
def _step(gap: float, offset: float, sums: Any, slopes: Any, lane: int) -> float:
    value = 1 - sums[0, lane] - sums[1, lane]
    if abs(value) <= 8 * EPS * (1 + sums[0, lane] - sums[1, lane]):
        return offset
    x, y = (offset, gap - offset) if offset > 0 else (gap + offset, -offset)
    a, b = slopes[0, lane] * x, slopes[1, lane] * y
    c, a, b = (value + a - b) * gap, a * x, b * y
    near, middle = (a, a + b + c) if c > 2 * (a - b) else (-b, a + b - c)
    far = abs(middle) + math.sqrt((c - a + b) ** 2 + 4 * a * b)
    return 2 * near * gap / far if middle > 0 else -far * gap / (2 * c)


@kernel
def _secular(gaps: Any, squares: Any, offsets: Any, sums: Any, slopes: Any, out: Any) -> None:
    for k in range(len(gaps) - 1):
        gap, waiting = gaps[k + 1, k], len(offsets)
        for lane in range(len(offsets)):
            offsets[lane] = min(squares[k, lane], gap / 2)
        for _ in range(SECULAR_STEPS):
            for lane in range(len(offsets)):
                sums[0, lane] = sums[1, lane] = slopes[0, lane] = slopes[1, lane] = 0
            for j in range(len(squares)):
                side = int(j > k)
                _add_terms(
                    gaps[k, j], gaps[k + 1, j], squares[j], offsets, sums[side], slopes[side]
                )
            for lane in range(len(offsets)):
                if math.isnan(out[lane, k]):
                    following = _step(gap, offsets[lane], sums, slopes, lane)
                    if abs(following - offsets[lane]) <= SETTLED * abs(following):
                        out[lane, k], waiting = following, waiting - 1
                    offsets[lane] = following
            if not waiting:
                break


def secular_offsets(gaps: np.ndarray, squares: np.ndarray) -> np.ndarray:
    out = np.full((len(squares), len(gaps) - 1), np.nan)
    for part in slices(len(squares), LANES):
        lanes = part.stop - part.start
        work = np.empty(lanes), np.empty((2, lanes)), np.empty((2, lanes))
        _secular(gaps, squares[part].T.copy(), *work, out[part])
    return out


@kernel
def _bisect(diagonals: Any, squares: Any, pivots: Any, larger: Any, out: Any) -> None:
    for k in range(len(out)):
        points, step = out[k], 0.25
        for _ in range(HALVINGS):
            for lane in range(len(points)):
                pivots[lane], larger[lane] = 1, 0
            for i in range(len(diagonals)):
                diagonal, square = diagonals[i], squares[i]
                for lane in range(len(points)):
                    # A zero pivot makes the next one infinite, which counts as it should.
                    pivots[lane] = diagonal[lane] - points[lane] - square[lane] / pivots[lane]
                    larger[lane] += pivots[lane] >= 0
            for lane in range(len(points)):
                points[lane] += step if larger[lane] > k else -step
            step /= 2


def tridiagonal_values(diagonals: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
    if QL_FROM * count >= diagonals.shape[1]:
        return solve_tridiagonal(diagonals, squares)[:, :count]
    out, lanes = np.full((count, len(diagonals)), 0.5), len(diagonals)
    _bisect(diagonals.T.copy(), squares.T.copy(), np.empty(lanes), np.empty(lanes), out)
    return out.T
