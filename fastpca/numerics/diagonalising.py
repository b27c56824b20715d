"""One rotation that brings several covariance matrices close to diagonal."""

from collections.abc import Iterator

import numpy as np


def _rounds(size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """All pairs, in rounds of pairs that share nothing, as in a tournament."""
    seats = np.arange(size + size % 2)
    for _ in range(len(seats) - 1):
        first, second = seats[: len(seats) // 2], seats[len(seats) // 2 :][::-1]
        is_real = (first < size) & (second < size)
        yield first[is_real], second[is_real]
        seats = np.r_[seats[0], np.roll(seats[1:], 1)]


def _angles(a: np.ndarray, b: np.ndarray, c: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For 2 x 2 blocks [[a, b], [b, c]], groups by pairs: one of Flury and Gautschi's steps."""
    factors = weights[:, None] * (a - c) / (a * c)
    along, across = (factors * (a - c)).sum(axis=0), 2 * (factors * b).sum(axis=0)
    return np.arctan2(across, along) / 2


def common_axes(
    matrices: np.ndarray, weights: np.ndarray, tol: float, most: int
) -> tuple[np.ndarray, int]:
    """Orthonormal rows that minimise the weighted log determinants of the diagonals; the sweeps."""
    pooled = np.tensordot(weights, matrices, 1)
    axes, rounds = np.linalg.eigh(pooled)[1].T.copy(), list(_rounds(len(pooled)))
    for sweep in range(1, most + 1):
        products, largest = axes @ matrices, 0.0  # the matrices on the axes are products @ axes.T
        both = np.concatenate([axes[None], products]).swapaxes(0, 1).copy()
        for first, second in rounds if len(axes) > 1 else []:
            one, other = both[first], both[second]
            a, b, c = (
                (x[:, 1:] @ y[:, 0, :, None])[:, :, 0].T
                for x, y in [(one, one), (one, other), (other, other)]
            )
            angles = _angles(a, b, c, weights)
            # Axes that are tied in every group may turn freely, and so do not count.
            gains = abs(angles) * np.sqrt(weights @ ((a - c) ** 2 / (a * c)) / weights.sum())
            largest = max(largest, float(np.minimum(gains, abs(angles)).max()))
            cosines, sines = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
            both[first], both[second] = cosines * one + sines * other, cosines * other - sines * one
        axes = both[:, 0]
        if largest <= tol:
            return axes.copy(), sweep
    return axes.copy(), most
