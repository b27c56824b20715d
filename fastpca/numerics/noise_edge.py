"""The largest eigenvalue of noise: its quantiles, and how persistence raises it."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

# The gamma distribution with the first three moments of the Tracy-Widom law (Chiani 2014).
TRACY_WIDOM_SHAPE = 46.446
TRACY_WIDOM_SCALE = 0.186054
TRACY_WIDOM_SHIFT = -9.84801
MAX_CORRELATION = 0.99
# Of red noise beneath white noise. A slower part of the data is left to the modes.
MAX_DECAY = 0.9
MAX_FREQUENCIES = 2048


def compute_edge_quantile(freedom: float, n_columns: float, quantile: float) -> float:
    """A quantile of the largest eigenvalue of the covariance matrix of standard normal columns.

    The centering and scaling of the Tracy-Widom law are those of Ma (2012).
    """
    roots = np.sqrt(np.maximum([freedom - 0.5, n_columns - 0.5], 0.5))
    deviate = TRACY_WIDOM_SCALE * gammaincinv(TRACY_WIDOM_SHAPE, quantile) + TRACY_WIDOM_SHIFT
    return float(roots.sum() * (roots.sum() + deviate * np.cbrt((1 / roots).sum())) / freedom)


def estimate_autocorrelations(
    noise: NDArray[np.float64], times: NDArray[np.intp], n_samples: int, rank: int
) -> tuple[float, float]:
    """The columns' mean correlations at lags one and two.

    `noise` holds the rows at `times` of `n_samples`, from which the mean and `rank` modes have
    been removed. That lowers the correlations, which are corrected as by Kendall (1954).
    """
    variance = max(np.vdot(noise, noise) / len(noise), np.finfo(float).tiny)
    lags = np.array([1, 2])
    products = [
        np.vecdot(noise[lag:], noise[:-lag])[times[lag:] - times[:-lag] == lag].mean()
        for lag in lags
    ]
    correlations = np.clip(np.array(products) / variance, -MAX_CORRELATION, MAX_CORRELATION)
    peak = (1 + correlations[0]) / (1 - correlations[0])
    correlations += (peak * (1 - correlations) + 2 * (1 + rank) * lags * correlations) / n_samples
    first, second = np.clip(correlations, -MAX_CORRELATION, MAX_CORRELATION)
    # An excess over a first-order autoregression counts if it is beyond two standard errors.
    return first, second if second - first**2 > 2 / np.sqrt(noise.size) else first**2


def count_effective_samples(
    autocorrelations: tuple[float, float], n_samples: int, n_columns: int
) -> float:
    """How many independent samples give the spectrum the same upper edge as persistent ones.

    The noise is white noise plus a first-order autoregression, with these `autocorrelations` at
    lags one and two. For an autoregression alone the result lies between n (1 - r) / (1 + r), for
    wide data, and n (1 - r**2) / (1 + r**2), for tall data. The edge is that of Dobriban and Owen
    (2019).
    """
    from scipy.optimize import minimize_scalar

    first, second = autocorrelations
    decay, red_share = first, 1.0
    if 0 < first < MAX_DECAY:
        decay = min(second / first, MAX_DECAY)
        red_share = first / decay
    frequency_count = min(n_samples - 1, MAX_FREQUENCIES)
    cosines = np.cos(np.pi * np.arange(1, frequency_count + 1) / (frequency_count + 1))
    powers = 1 - red_share + red_share * (1 - decay**2) / (1 + decay**2 - 2 * decay * cosines)
    powers /= powers.mean()
    ratio = n_columns / (n_samples - 1)
    edge = minimize_scalar(
        lambda point: ratio / point + np.mean(powers / (1 - powers * point)),
        bounds=(0, 1 / powers.max()),
        options={"xatol": 1e-5 * min(np.sqrt(ratio), 1) / powers.max()},
    ).fun
    return min(1 + n_columns / (np.sqrt(edge) - 1) ** 2, n_samples)
