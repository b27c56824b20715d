"""Kernels that serve many replicates at once."""

from itertools import pairwise

import numpy as np

from fastpca_kernels.matrices import Draws

EPS = float(np.finfo(float).eps)
# The constants of SplitMix64. Any element of its stream can be had without the earlier ones.
GOLDEN, FIRST_FACTOR, SECOND_FACTOR = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
SECULAR_STEPS = 60
SETTLED = 1e-8  # the iteration is quadratic, so the step after one this small is rounding
HALVINGS = 40


def _mix(x: np.ndarray) -> np.ndarray:
    x = (x ^ (x >> 30)) * FIRST_FACTOR
    x = (x ^ (x >> 27)) * SECOND_FACTOR
    return x ^ (x >> 31)


def _uniform(bits: np.ndarray) -> np.ndarray:
    return (bits >> 11).view(np.int64) * 2.0**-53


def resample_counts(draws: Draws, part: slice) -> np.ndarray:
    """How often each row is in each of some resamples."""
    rows, out = draws.rows, np.empty((part.stop - part.start, draws.rows))
    streams = _mix(np.arange(part.start, part.stop, dtype=np.uint64) * GOLDEN + draws.key)
    positions = np.arange(rows)
    steps = (positions + 1).astype(np.uint64) * GOLDEN
    for counts, stream in zip(out, streams, strict=True):
        bits = _mix(steps + stream)
        chosen = (_uniform(bits) * rows).astype(np.intp)
        if draws.block > 1:
            if draws.stationary:
                is_start = _uniform(_mix(bits)) * draws.block < 1
            else:
                is_start = positions % draws.block == 0
            starts = np.maximum.accumulate(positions * is_start)
            chosen = (chosen[starts] + positions - starts) % rows
        counts[:] = np.bincount(chosen, minlength=rows)
    return out


def secular_offsets(gaps: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The leading eigenvalues of ``diag(d) - outer(z, z)``, for each row ``z**2`` of `squares`.

    `gaps[k]` is ``d - d[k]``, for one more k than there are roots. The d fall strictly, and no z
    is zero. Each root is given by its distance from the nearer pole: ``d[k] - root`` if that is
    positive, ``d[k + 1] - root`` if negative, and NaN if the iteration did not settle.

    Each step fits one pole to the terms above the root and one to those below (Li's middle way).
    """
    out = np.full((len(squares), len(gaps) - 1), np.nan)
    for k, (upper, lower) in enumerate(pairwise(gaps)):
        gap, waiting = lower[k], np.arange(len(squares))
        offset = np.minimum(squares[:, k], gap / 2)
        for _ in range(SECULAR_STEPS):
            inverse = 1 / (np.where(offset[:, None] > 0, upper, lower) + offset[:, None])
            terms = squares[waiting] * inverse
            above, below = terms[:, : k + 1].sum(axis=1), terms[:, k + 1 :].sum(axis=1)
            terms *= inverse
            x, y = np.where(offset > 0, [offset, gap - offset], [gap + offset, -offset])
            a, b = terms[:, : k + 1].sum(axis=1) * x, terms[:, k + 1 :].sum(axis=1) * y
            value = 1 - above - below
            c, a, b = (value + a - b) * gap, a * x, b * y
            # Solve c / gap - a / x + b / y = 0 for the smaller of x and y, without cancellation.
            side = np.where(c > 2 * (a - b), 1, -1)
            middle = side * c + a + b
            far = abs(middle) + np.hypot(c - a + b, 2 * (a * b) ** 0.5)
            following = np.where(middle > 0, 2 * np.where(side > 0, a, -b), -far)
            following *= gap / np.where(middle > 0, far, 2 * c)
            is_rounding = abs(value) <= 8 * EPS * (1 + above - below)
            is_done = is_rounding | (abs(following - offset) <= SETTLED * abs(offset))
            out[waiting[is_done], k] = np.where(is_rounding, offset, following)[is_done]
            waiting, offset = waiting[~is_done], following[~is_done]
            if not len(waiting):
                break
    return out


def tridiagonal_values(diagonals: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
    """The largest eigenvalues of tridiagonal matrices whose spectra lie between zero and one.

    Each row of `squares` holds the squared off-diagonal, after a zero. The absolute error may
    reach ``2**-HALVINGS``.
    """
    from scipy.linalg import eigvalsh_tridiagonal, lapack

    size = diagonals.shape[1]
    matrices = zip(diagonals, np.sqrt(squares[:, 1:]), strict=True)
    if size == 1 or 20 * count < size:
        indices = size - count, size - 1
        rising = [eigvalsh_tridiagonal(*matrix, "i", indices) for matrix in matrices]
    else:  # SciPy's checks would cost more than a small matrix
        rising = [lapack.dsterf(*matrix)[0] for matrix in matrices]
    return np.array(rising)[:, ::-1][:, :count]
