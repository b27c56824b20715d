"""Kernels for many replicates, with the signatures of `fastpca_kernels.reference`."""

from typing import Any

import cupy
import numpy as np

from fastpca_kernels.cuda import instances
from fastpca_kernels.cuda.launch import launch
from fastpca_kernels.matrices import Array, Draws
from fastpca_kernels.reference.resampling import EPS, HALVINGS, SECULAR_STEPS, SETTLED

THREADS = 128


def _fill(kernel: str, out: Array, *arguments: Any) -> Array:
    """One thread for each element."""
    launch(
        instances.simple(kernel, out.dtype), (-(-out.size // THREADS),), THREADS, *arguments, out
    )
    return out


def resample_counts(draws: Draws, part: slice) -> Array:
    out = cupy.zeros((part.stop - part.start, draws.rows))
    return _fill("counts", out, draws.key, part.start, *out.shape, draws.block, draws.stationary)


def secular_offsets(gaps: Array, squares: Array) -> Array:
    out = cupy.full((len(gaps) - 1, len(squares)), np.nan)
    inputs = cupy.ascontiguousarray(gaps), cupy.ascontiguousarray(squares.T)
    limits = cupy.asarray(np.array([8 * EPS, SETTLED]))
    return _fill("secular", out, *inputs, gaps.shape[1], *out.shape, SECULAR_STEPS, limits).T


def tridiagonal_values(diagonals: Array, squares: Array, count: int) -> Array:
    out = cupy.empty((count, len(diagonals)))
    inputs = cupy.ascontiguousarray(diagonals.T), cupy.ascontiguousarray(squares.T)
    return _fill("bisect", out, *inputs, diagonals.shape[1], *out.shape, HALVINGS).T
