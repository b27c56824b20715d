"""Column moments in double precision, at the speed of one read."""

from typing import Any

import numpy as np

from fastpca_kernels import reference
from fastpca_kernels.cpu import layout, simd
from fastpca_kernels.cpu.compiled import kernel, subroutine
from fastpca_kernels.cpu.fetching import cursor_at, fetch_runs
from fastpca_kernels.cpu.simd import SPAN, VECTOR_BYTES
from fastpca_kernels.matrices import slices

LANES = VECTOR_BYTES // 8
DEPTH = 6
CHAIN = 256  # terms in one running sum
SLAB = 2**16  # samples for each call, which bounds the array of unit weights
PANEL_BYTES = 4096


@subroutine
def _accumulate(sums: Any, x: Any, shift: Any, weight: Any, masked: Any) -> Any:
    deviation = simd.subtract(x, shift, masked)
    weighted = simd.multiply(deviation, weight)
    return (
        sums[0] if masked is None else simd.add(sums[0], simd.where_present(x, weight)),
        simd.add(sums[1], weighted),
        simd.multiply_add(weighted, deviation, sums[2]),
    )


@kernel
def _of_samples_in_runs(
    data: Any, stride: int, height: int, width: int, shift: Any, weights: Any, masked: Any, out: Any
) -> None:
    span, panel = simd.zeros(out, SPAN), simd.elements_in(PANEL_BYTES, data) * SPAN
    ahead = DEPTH * max(simd.elements_in(PANEL_BYTES, data) // width, 1)
    pace = np.intp(LANES), np.intp(1)
    for left in range(0, width, panel):
        right = min(left + panel, width)
        for top in range(0, height, DEPTH):
            cursor = cursor_at(data, left + (top + ahead) * stride, right - left, stride, *pace)
            for i in range(left, right, SPAN * LANES):
                centre = simd.load(shift, 0, i, LANES, width - LANES, span)
                sums = (span, span, span)
                for row in range(top, min(top + DEPTH, height)):
                    cursor = fetch_runs(data, cursor)
                    x = simd.load(data, row * stride, i, LANES, width - LANES, span)
                    sums = _accumulate(
                        sums, x, centre, simd.broadcast(weights, row, 0, span), masked
                    )
                simd.add_tile(out, i, out.shape[1], simd.join(sums), span)


@kernel
def _of_variables_in_runs(
    data: Any, stride: int, height: int, width: int, shift: Any, weights: Any, masked: Any, out: Any
) -> None:
    span = simd.zeros(out, SPAN)
    for row in range(0, height, SPAN):
        centre = simd.broadcast(shift, row, 1, span)
        for left in range(0, width, CHAIN * LANES):
            sums = (span, span, span)
            for i in range(left, min(left + CHAIN * LANES, width), LANES):
                at = min(i, width - LANES)
                x = simd.load(data, at, row * stride, stride, (height - 1) * stride, span)
                sums = _accumulate(sums, x, centre, simd.load_each(weights, i, 0, span), masked)
            padded = (sums[0], sums[1], sums[2], span)  # totals are taken of a power of two
            simd.add_totals(out, 4 * row, 4, simd.join(padded))


def _of_slab(
    values: np.ndarray, shift: np.ndarray, weights: np.ndarray, masked: bool
) -> np.ndarray:
    (samples, variables), memory = values.shape, layout.locate(values, shift.dtype)
    if memory is None:
        return reference.moments(values, shift, weights, masked)
    data, stride, by_rows = memory
    shift = np.concatenate([shift, np.zeros(SPAN)])
    if by_rows:
        out = layout.padded_zeros(3, variables, float)
        _of_samples_in_runs(data, stride, samples, variables, shift, weights, masked or None, out)
        return layout.unpad(out, variables, float)
    out, weights = np.zeros((variables + SPAN, 4)), layout.pad(weights[None], 1, float)
    _of_variables_in_runs(data, stride, variables, samples, shift, weights, masked or None, out)
    return out[:variables, :3].T


def moments(
    values: np.ndarray, shift: np.ndarray, weights: np.ndarray | None, masked: bool
) -> np.ndarray:
    total = np.zeros((3, len(shift)), shift.dtype)
    for part in slices(len(values), SLAB):
        weight = np.ones(part.stop - part.start) if weights is None else np.array(weights[part])
        total += _of_slab(values[part], shift, weight, masked)
    if not masked:  # the kernels count only where that differs between columns
        total[0] = len(values) if weights is None else weights.sum()
    return total
