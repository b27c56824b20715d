"""Periods, tapers and the modes of tapered Fourier coefficients. Series are columns."""

import numpy as np
from scipy import fft

from fastpca.numerics.red_noise import autocovariances


def dominant_periods(series: np.ndarray, reach: int) -> np.ndarray:
    """From autocovariances that are tapered over `reach` lags. Infinite where the mean wins."""
    lags, length = (
        np.arange(min(reach, len(series))),
        fft.next_fast_len(max(2 * reach, 2**14), real=True),
    )
    taper = (
        np.cos(np.pi * lags / len(lags) / 2) ** 2 * (1 - lags / len(series)) * np.where(lags, 2, 1)
    )
    sums = (autocovariances(each[None, :, None], lags) for each in series.T.astype(float))
    peaks = np.array([fft.rfft(each * taper, length).real.argmax() for each in sums])
    return np.divide(length, peaks, out=np.full(len(peaks), np.inf), where=peaks > 0)


def group_by_correlation(correlations: np.ndarray, threshold: float) -> list[list[int]]:
    """By average linkage. The members count from 1."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(correlations) == 1:
        return [[1]]
    distances = (1 - abs(correlations[np.triu_indices(len(correlations), 1)])).clip(0)
    labels = fcluster(linkage(distances, "average"), 1 - threshold, "distance")
    return [(np.flatnonzero(labels == label) + 1).tolist() for label in dict.fromkeys(labels)]


def slepians(times: int, bandwidth: float, count: int) -> np.ndarray:
    from scipy.signal.windows import dpss

    return dpss(times, bandwidth, count, norm=2).reshape(count, times)


def tapered(series: np.ndarray, tapers: np.ndarray, length: int) -> np.ndarray:
    """Frequencies by pieces and tapers by channels, from pieces by times by channels."""
    spectra = fft.rfft(series.mT[:, None] * tapers[:, None], length)
    return np.ascontiguousarray(spectra.reshape(-1, *spectra.shape[2:]).transpose(2, 0, 1))


def leading_shares(coefficients: np.ndarray) -> np.ndarray:
    """The first mode's share of the power at each frequency."""
    rows = coefficients if coefficients.shape[1] <= coefficients.shape[2] else coefficients.mT
    values = np.linalg.eigvalsh(rows @ rows.conj().mT)
    return values[:, -1] / values.sum(axis=1).clip(1e-300)


def peaks(values: np.ndarray, reach: int, count: int) -> np.ndarray:
    """The highest, each further than `reach` from those before."""
    left, found = values.copy(), list[int]()
    while len(found) < count and left.max() > -np.inf:
        found.append(at := int(left.argmax()))
        left[max(at - reach, 0) : at + reach + 1] = -np.inf
    return np.array(found, int)
