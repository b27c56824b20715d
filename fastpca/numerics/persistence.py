"""How far successive samples depend on each other. Series are columns."""

import math

import numpy as np

PERSISTENT = 1.25  # a `variance_inflation` beyond which samples do not count as independent
MAX_AUTOCORRELATION = 0.98
SAMPLES_PER_COEFFICIENT = 20
SPECTRUM_LENGTH = 1024


def _autocorrelations(series: np.ndarray) -> list[np.ndarray]:
    """Of each series from lag one on, to twice the last lag that stands out (Politis 2003)."""
    samples = len(series)
    run = max(5, math.ceil(math.sqrt(math.log10(samples))))
    longest = min(math.ceil(math.sqrt(samples)) + run, samples - 1)
    threshold, found = 2 * math.sqrt(math.log10(samples) / samples), []
    for values in series.T:
        values = values - values.mean(dtype=float)
        spectrum = np.fft.rfft(values / (abs(values).max() or 1), 2 * samples)
        sums = np.fft.irfft(abs(spectrum) ** 2)[: longest + run + 1]
        correlations = sums[1:] / (sums[0] or 1)
        is_quiet = abs(correlations) < threshold
        last = next((lag for lag in range(longest) if is_quiet[lag : lag + run].all()), longest)
        found.append(correlations[: min(2 * last, longest)])
    return found


def block_length(series: np.ndarray, stationary: bool) -> int:
    """The longest that any series needs, by Politis and White (2004) with Patton's correction."""
    samples, lengths = len(series), [1.0]
    for correlations in _autocorrelations(series):
        lags = np.arange(1, len(correlations) + 1)
        tapered = 2 * correlations * np.minimum(2 - 2 * lags / max(len(lags), 1), 1)
        ratio = (lags @ tapered) / max(abs(1 + tapered.sum()), 1e-9)
        lengths.append((ratio**2 * samples * (1 if stationary else 1.5)) ** (1 / 3))
    return max(1, round(min(max(lengths), 3 * math.sqrt(samples), samples / 3)))


def variance_inflation(series: np.ndarray) -> np.ndarray:
    """The factor by which persistence raises the variance of each normal series' own variance."""
    return np.array([1 + 2 * (each @ each) for each in _autocorrelations(series)])


def _fit_autoregression(correlations: np.ndarray, sample_count: int) -> np.ndarray:
    """The Yule-Walker coefficients, of the order with the lowest BIC, from lags 0, 1, ..."""
    coefficients = best_coefficients = correlations[1:2]
    innovation_variance = 1 - abs(correlations[1]) ** 2
    criterion = 0.0  # relative to the best so far
    for order in range(2, len(correlations)):
        predicted = coefficients @ correlations[order - 1 : 0 : -1]
        reflection = (correlations[order] - predicted) / max(innovation_variance, 1e-12)
        if abs(reflection) >= 1:
            break
        coefficients = np.append(coefficients - reflection * coefficients[::-1].conj(), reflection)
        innovation_variance *= 1 - abs(reflection) ** 2
        criterion += sample_count * math.log1p(-(abs(reflection) ** 2)) + math.log(sample_count)
        if criterion < 0:
            best_coefficients, criterion = coefficients, 0.0
    return best_coefficients


def estimate_autocorrelations(series: np.ndarray, max_order: int = 1) -> np.ndarray:
    """For each series, the parameter of an AR(1) with the same sum of squared autocorrelations.

    That sum, which sets the error of a variance, comes from an autoregression of up to `max_order`.
    For order 1 the result is the lag-one correlation, less its leading bias (Kendall 1954).
    """
    sample_count = len(series)
    max_order = max(1, min(max_order, sample_count // SAMPLES_PER_COEFFICIENT))
    deviations = (series - series.mean(axis=0)).T.astype(np.result_type(series, float), copy=False)
    deviations /= np.maximum(abs(deviations).max(axis=1, keepdims=True), 1e-300)
    covariances = np.transpose(
        [
            np.vecdot(deviations[:, : sample_count - lag], deviations[:, lag:])
            for lag in range(max_order + 1)
        ]
    )
    correlations = covariances / np.maximum(covariances[:, :1].real, 1e-300)
    parameters = abs(correlations[:, 1])
    for index in range(len(correlations) if max_order > 1 else 0):
        coefficients = _fit_autoregression(correlations[index], sample_count)
        if len(coefficients) > 1:
            spectrum = abs(np.fft.fft(np.append(1, -coefficients), SPECTRUM_LENGTH)) ** -2
            inflation = max((spectrum**2).mean() / spectrum.mean() ** 2, 1)
            parameters[index] = math.sqrt((inflation - 1) / (inflation + 1))
    if series.dtype.kind != "c":
        parameters = np.copysign(parameters, correlations[:, 1])
    parameters += (1 + 4 * parameters) / sample_count
    return np.asarray(parameters.clip(-MAX_AUTOCORRELATION, MAX_AUTOCORRELATION))


def compute_block_variances(series: np.ndarray, block_length: int, block_count: int) -> np.ndarray:
    """The variance of each series' mean, from evenly spaced blocks that wrap around the end."""
    sample_count, deviations = len(series), series - series.mean(axis=0)
    sums = np.cumulative_sum(
        np.concatenate([deviations, deviations[:block_length]]), axis=0, include_initial=True
    )
    starts = -(-np.arange(block_count) * sample_count // block_count)
    block_sums = sums[starts + block_length] - sums[starts]
    divisor = block_length * (sample_count - block_length)
    return np.asarray((block_sums * block_sums).mean(axis=0) / divisor)


def compute_mean_inflation(autocorrelations: np.ndarray, length: float = math.inf) -> np.ndarray:
    """The variance of the mean of `length` steps of an AR(1) series, relative to independence."""
    r = autocorrelations
    return np.asarray((1 + r) / (1 - r) - 2 * r * (1 - r**length) / (length * (1 - r) ** 2))


def compute_truncation_factors(
    autocorrelations: np.ndarray, block_length: float, sample_count: int
) -> np.ndarray:
    """The variance of an AR(1) series' mean, divided by its expected estimate from blocks."""
    block_count = sample_count / block_length
    full, within_block = (
        compute_mean_inflation(autocorrelations, length) for length in (sample_count, block_length)
    )
    return np.asarray(full * (block_count - 1) / (block_count * within_block - full))


def compute_ar1_block_length(autocorrelation: float, sample_count: int) -> float:
    """The length that minimizes the squared error of a block variance (Carlstein 1986)."""
    ratio = 2 * autocorrelation / (1 - autocorrelation**2)
    return float((1.5 * ratio**2 * sample_count) ** (1 / 3))


def count_baseline_degrees(
    autocorrelations: np.ndarray, season_count: int, *, has_trend: bool
) -> np.ndarray:
    """The variance that seasonal means and a trend absorb from an AR(1) series, beyond the mean's.

    The unit is one sample's variance, so independent samples lose one for each term.
    """
    seasonal = season_count * compute_mean_inflation(autocorrelations**season_count)
    return np.asarray(seasonal - (not has_trend) * compute_mean_inflation(autocorrelations))
