"""All eigenvalues of many small symmetric matrices. Each SIMD lane holds one matrix."""

import math
from typing import Any

import numpy as np

from fastpca_kernels.cpu import layout, simd
from fastpca_kernels.cpu.compiled import kernel, subroutine
from fastpca_kernels.matrices import slices

LANES = simd.VECTOR_BYTES // 8
MAX_BATCHED_ORDER = 400  # larger matrices leave the cache, and LAPACK's blocked reduction wins
QL_LANES = 64  # enough to hide the latency of the divisions
MAX_QL_STEPS = 30  # for each eigenvalue
# For spectra in [0, 1]: a squared off-diagonal that is negligible, and one that avoids 0 / 0.
CONVERGED_SQUARE = 1e-28
MIN_SQUARE = 1e-100


@subroutine
def _rotate_rows(
    diagonal: Any, square: Any, next_diagonal: Any, next_square: Any,
    shifts: Any, gammas: Any, pivots: Any, sines: Any,
) -> None:  # fmt: skip
    """One plane rotation of the root-free QL iteration of Pal, Walker and Kahan."""
    for lane in range(len(shifts)):
        coupling, pivot = max(square[lane], MIN_SQUARE), max(pivots[lane], MIN_SQUARE)
        radius = pivot + coupling
        next_square[lane] = sines[lane] * radius
        inverse = 1 / (radius * pivot)
        cosine, sine = pivot * pivot * inverse, coupling * pivot * inverse
        previous = math.copysign(max(abs(gammas[lane]), MIN_SQUARE**0.5), gammas[lane])
        gamma = cosine * (diagonal[lane] - shifts[lane]) - sine * previous
        next_diagonal[lane] = previous + (diagonal[lane] - gamma)
        gammas[lane], sines[lane] = gamma, sine
        pivots[lane] = gamma * radius * (gamma * radius * inverse)


@kernel
def _iterate_ql(diagonals: Any, squares: Any, work: Any) -> None:
    """Replace `diagonals` by the eigenvalues. `squares[i]` couples rows i and i + 1."""
    size, shifts, gammas, pivots, sines = len(diagonals), work[0], work[1], work[2], work[3]
    for first in range(size - 1):
        for _ in range(MAX_QL_STEPS):
            largest = 0.0
            for lane in range(len(shifts)):
                largest = max(largest, squares[first, lane])
            if largest < CONVERGED_SQUARE:
                break
            for lane in range(len(shifts)):
                square = max(squares[first, lane], MIN_SQUARE)
                half_gap = (diagonals[first + 1, lane] - diagonals[first, lane]) / 2
                root = math.copysign(math.sqrt(half_gap * half_gap + square), half_gap)
                shifts[lane] = diagonals[first, lane] - square / (half_gap + root)
                gammas[lane] = diagonals[size - 1, lane] - shifts[lane]
                pivots[lane], sines[lane] = gammas[lane] * gammas[lane], 0
            for i in range(size - 2, first - 1, -1):
                _rotate_rows(
                    diagonals[i], squares[i], diagonals[i + 1], squares[i + 1],
                    shifts, gammas, pivots, sines,
                )  # fmt: skip
            for lane in range(len(shifts)):
                squares[first, lane] = sines[lane] * pivots[lane]
                diagonals[first, lane] = shifts[lane] + gammas[lane]


def solve_tridiagonal(diagonals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """All the eigenvalues that `tridiagonal_values` defines."""
    eigenvalues = np.empty(diagonals.shape)
    for batch in slices(len(diagonals), QL_LANES):
        values, couplings = diagonals[batch].T.copy(), np.roll(squares[batch], -1, axis=1).T.copy()
        _iterate_ql(values, couplings, np.empty((4, values.shape[1])))
        eigenvalues[batch] = values.T
    eigenvalues.sort(axis=1)
    return eigenvalues[:, ::-1]


@subroutine
def _build_reflector(row: Any, length: int, reflector: Any, square: Any) -> None:
    """The vector v for which I - v v' maps `row[:length]` to a multiple of its last axis."""
    total = zero = simd.zeros(row, 1)
    for offset in range(0, length * LANES, LANES):
        entry = simd.load_each(row, offset, 0, zero)
        total = simd.multiply_add(entry, entry, total)
    simd.store(square, 0, 0, total)
    last = reflector[length - 1]
    for lane in range(LANES):
        product = square[lane] + abs(row[length - 1, lane]) * math.sqrt(square[lane])
        last[lane] = 1 / math.sqrt(product) if product > MIN_SQUARE else 0.0
    scale = simd.load_each(last, 0, 0, zero)
    for offset in range(0, (length - 1) * LANES, LANES):
        simd.store(reflector, offset, 0, simd.multiply(scale, simd.load_each(row, offset, 0, zero)))
    for lane in range(LANES):
        value = row[length - 1, lane]
        last[lane] *= value + math.copysign(math.sqrt(square[lane]), value)


@subroutine
def _update_row(row: Any, index: int, old: Any, new: Any) -> None:
    """Add v w' + w v' for `old` = (v, w), and the row's terms of A v to w for `new` = (v, w)."""
    total = zero = simd.zeros(row, 1)
    end, old_v, old_w, new_v, new_w = index * LANES, old[0], old[1], new[0], new[1]
    v, w = simd.load_each(old_v, end, 0, zero), simd.load_each(old_w, end, 0, zero)
    entry = simd.load_each(new_v, end, 0, zero)
    for offset in range(0, end + LANES, LANES):
        cell = simd.load_each(row, offset, 0, zero)
        cell = simd.multiply_add(v, simd.load_each(old_w, offset, 0, zero), cell)
        cell = simd.multiply_add(w, simd.load_each(old_v, offset, 0, zero), cell)
        simd.store(row, offset, 0, cell)
        total = simd.multiply_add(cell, simd.load_each(new_v, offset, 0, zero), total)
        sums = simd.multiply_add(cell, entry, simd.load_each(new_w, offset, 0, zero))
        simd.store(new_w, offset, 0, sums)
    simd.store(new_w, end, 0, total)


@subroutine
def _complete_update(vectors: Any, length: int) -> None:
    """Turn w = A v into the w for which A + v w' + w v' is A reflected by v."""
    overlap = zero = simd.zeros(vectors, 1)
    v, w = vectors[0], vectors[1]
    for offset in range(0, length * LANES, LANES):
        entry = simd.load_each(v, offset, 0, zero)
        overlap = simd.multiply_add(entry, simd.load_each(w, offset, 0, zero), overlap)
    spare = w[length]
    for lane in range(LANES):
        spare[lane] = 0.5
    overlap = simd.multiply(overlap, simd.load_each(spare, 0, 0, zero))
    for offset in range(0, length * LANES, LANES):
        term = simd.multiply(overlap, simd.load_each(v, offset, 0, zero))
        simd.store(w, offset, 0, simd.subtract(term, simd.load_each(w, offset, 0, zero), None))


@kernel
def _tridiagonalize(batch: Any, packed: Any, vectors: Any, diagonals: Any, squares: Any) -> None:
    """Householder's reduction of `batch` divided by its traces. Spare lanes repeat the last.

    `packed` takes the lower triangles, and `vectors` must be zero. Each step's update is applied
    during the next step's product, so that a step reads the matrices once.
    """
    size = len(diagonals)
    for lane in range(LANES):
        source, trace = batch[min(lane, len(batch) - 1)], 0.0
        for i in range(size):
            trace += source[i, i]
        diagonals[0, lane] = 1 / trace
    for i in range(size):
        row = packed[i * (i + 1) // 2 :]
        for lane in range(LANES):
            source, scale = batch[min(lane, len(batch) - 1), i], diagonals[0, lane]
            for j in range(i + 1):
                row[j, lane] = scale * source[j]
    for length in range(size - 1, -1, -1):
        old, new, row = (
            vectors[length % 2],
            vectors[1 - length % 2],
            packed[length * (length + 1) // 2 :],
        )
        _update_row(row, length, old, new)
        for lane in range(LANES):
            diagonals[length, lane] = row[length, lane]
        if length:
            _build_reflector(row, length, new[0], squares[length])
            for i in range(length):
                _update_row(packed[i * (i + 1) // 2 :], i, old, new)
            _complete_update(new, length)


def compute_gram_shares(grams: np.ndarray) -> np.ndarray:
    """The eigenvalues of each Gram matrix, in descending order, divided by their sum."""
    count, size = grams.shape[:2]
    diagonals, squares = np.zeros((2, -(-count // LANES), size, LANES))
    packed = layout.aligned_zeros(size * (size + 1) // 2, LANES, float)
    for group, batch in enumerate(slices(count, LANES)):
        vectors = layout.aligned_zeros(4 * size, LANES, float).reshape(2, 2, size, LANES)
        _tridiagonalize(grams[batch], packed, vectors, diagonals[group], squares[group])
    by_matrix = (values.mT.reshape(-1, size)[:count] for values in (diagonals, squares))
    return solve_tridiagonal(*by_matrix).clip(0)
