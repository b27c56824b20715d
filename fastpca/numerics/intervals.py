"""Bootstrap intervals from sorted replicates, which lie along the last axis."""

import numpy as np
from scipy.special import ndtr, ndtri

from fastpca.backends.devices import namespace, to_host
from fastpca_kernels.matrices import Array

METHODS = ("percentile", "basic", "bca")


def _quantiles(ordered: Array, shares: np.ndarray) -> np.ndarray:
    """Interpolated as by `numpy.quantile`, at shares that may differ between series."""
    xp, count = namespace(ordered), ordered.shape[-1]
    below, fraction = np.divmod(shares * (count - 1), 1)
    starts = np.arange(0, ordered.size, count).reshape(*ordered.shape[:-1], 1)
    places = starts + below.astype(int)
    low, high = (
        to_host(ordered.take(xp.asarray(at))).astype(float)
        for at in (places, np.minimum(places + 1, starts + count - 1))
    )
    return np.moveaxis(low + fraction * (high - low), -1, 0)


def _tails(level: float) -> np.ndarray:
    return np.array([1 - level, 1 + level]) / 2


def percentile(ordered: Array, level: float) -> np.ndarray:
    """The lower and the upper ends, on the host."""
    return _quantiles(ordered, _tails(level))


def acceleration(jackknife: Array) -> np.ndarray:
    """Efron's, from estimates that each leave out a sample or a group of them."""
    if not jackknife.shape[-1]:
        return np.zeros(jackknife.shape[:-1])
    xp = namespace(jackknife)
    changes = jackknife.mean(axis=-1, keepdims=True, dtype=float) - jackknife
    squares = changes * changes
    spread = xp.maximum(squares.sum(axis=-1) ** 1.5, 1e-300)
    return to_host((squares * changes).sum(axis=-1) / spread) / 6


def bca(ordered: Array, estimate: Array, accelerations: np.ndarray, level: float) -> np.ndarray:
    """The percentile interval, corrected for bias and skew (Efron 1987)."""
    count, estimate = ordered.shape[-1], estimate.astype(ordered.dtype)[..., None]
    below = to_host((ordered < estimate).view(np.uint8).sum(axis=-1, dtype=np.uint32))
    bias = ndtri(np.clip(below, 0.5, count - 0.5) / count)[..., None]
    shifted = bias + ndtri(_tails(level))
    # Past its pole the correction would wrap around to the other tail.
    divisor = np.maximum(1 - accelerations[..., None] * shifted, 1e-9)
    return _quantiles(ordered, ndtr(bias + shifted / divisor))
