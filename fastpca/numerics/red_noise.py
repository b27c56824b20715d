"""First-order autoregressions like some data, which are series by times by channels."""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft, linalg

MOST_PERSISTENT = 0.999
FOLD_COUNT = 5


def autocovariances(series: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Summed over the channels."""
    count, times = series.shape[:2]
    length = fft.next_fast_len(times + int(lags.max()), real=True)
    spectra = fft.rfft(series, length, axis=1)
    powers = (spectra.real**2 + spectra.imag**2).sum(axis=(0, 2))
    return fft.irfft(powers, length)[lags] / (count * (times - lags))


def _filter_in_place(values: np.ndarray, persistence: np.ndarray) -> None:
    """Turn innovations into autoregressions."""
    from scipy.signal import lfilter

    _, times, channels = values.shape
    if times < 8 * channels:
        for time in range(1, times):
            values[:, time] += persistence * values[:, time - 1]
    else:
        for channel, coefficient in enumerate(persistence):
            values[:, :, channel] = lfilter([1], [1, -coefficient], values[:, :, channel])


class RedNoise(NamedTuple):
    shape: tuple[int, ...]
    persistence: np.ndarray
    variances: np.ndarray
    mixing: np.ndarray | None  # makes the channels' innovations correlated

    @staticmethod
    def like(series: np.ndarray, is_joint: bool, terms: int = 1) -> "RedNoise":
        """`terms` is 1 for data without their mean, and 2 without their trend too."""
        samples, squares = series[:, :, 0].size, (series**2).mean(axis=(0, 1))
        found = (series[:, 1:] * series[:, :-1]).mean(axis=(0, 1)) / squares.clip(1e-300)
        # What was removed took some persistence and some variance with it (Kendall 1954).
        persistence = (found + (terms + (2 + terms) * found) / samples).clip(
            -MOST_PERSISTENT, MOST_PERSISTENT
        )
        lost = np.minimum(terms * (1 + persistence) / (1 - persistence) / samples, 0.75)
        mixing: Any = None
        if is_joint and series.shape[2] > 1:
            shocks = (series[:, 1:] - persistence * series[:, :-1]).reshape(-1, series.shape[2])
            mixing = np.linalg.qr(shocks / np.linalg.norm(shocks, axis=0).clip(1e-300), mode="r")
        return RedNoise(series.shape, persistence, squares / (1 - lost), mixing)

    def autocovariances(self, lags: np.ndarray) -> np.ndarray:
        return self.persistence ** lags[:, None] @ self.variances

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        count, times, _ = self.shape
        if self.mixing is None:
            values = rng.standard_normal(self.shape)
        else:
            values = rng.standard_normal((count, times, len(self.mixing))) @ self.mixing
        values[:, 1:] *= np.sqrt(1 - self.persistence**2)
        _filter_in_place(values, self.persistence)
        values *= np.sqrt(self.variances)
        return values


def _count_separated_modes(scores: np.ndarray, feature_count: int) -> int:
    """How many leading PCs exceed the largest that red noise like the later ones could have."""
    sample_count = scores[:, :, 0].size
    squares = (scores**2).sum(axis=(0, 1))
    lag_products = (scores[:, 1:] * scores[:, :-1]).sum(axis=(0, 1))
    tail_squares, tail_products = np.cumsum([squares[::-1], lag_products[::-1]], axis=1)[:, ::-1]
    persistence = abs(tail_products / tail_squares.clip(1e-300)).clip(max=MOST_PERSISTENT)
    indices = np.arange(len(squares))
    features, samples = feature_count - indices, sample_count - indices
    aspect_ratios = features / samples * (1 + persistence) / (1 - persistence)
    edges = tail_squares / features * (1 + np.sqrt(aspect_ratios)) ** 2
    return min(int(np.argmax(np.r_[squares <= edges, True])), sample_count // FOLD_COUNT)


def _estimate_residual_persistence(scores: np.ndarray, mode_count: int) -> float:
    """The lag-one correlation of what `mode_count` PCs of the other times leave of each run."""
    channel_count = scores.shape[2]
    gram = np.tensordot(scores, scores, ((0, 1), (0, 1)))
    products = squares = 0.0
    for fold in np.array_split(scores, FOLD_COUNT, axis=1):
        axes = np.empty((channel_count, 0))
        if mode_count:
            training_gram = gram - np.tensordot(fold, fold, ((0, 1), (0, 1)))
            subset = (channel_count - mode_count, channel_count - 1)
            axes = linalg.eigh(training_gram, subset_by_index=subset)[1]
        residuals = fold - fold @ axes @ axes.T
        products += np.vdot(residuals[:, 1:], residuals[:, :-1])
        squares += (np.sum(residuals[:, 1:] ** 2) + np.sum(residuals[:, :-1] ** 2)) / 2
    return products / max(squares, 1e-300)


class PermutedRedNoise(NamedTuple):
    """Red noise of a wide field's PCs, whose innovations are those of the data in a random order.

    In a wide field the PCs of red noise are sorted by frequency, so the persistence of each one is
    an artifact, and so are their variances. The permutation keeps the spatial covariance.
    """

    innovations: np.ndarray
    persistence: np.ndarray

    @staticmethod
    def fit(scores: np.ndarray, feature_count: int, terms: int) -> "PermutedRedNoise":
        """Separated PCs keep their own persistence, and the others share one."""
        persistence = RedNoise.like(scores, is_joint=False, terms=terms).persistence
        mode_count = _count_separated_modes(scores, feature_count)
        if mode_count < len(persistence):
            shared = _estimate_residual_persistence(scores, mode_count)
            shared += terms * (1 + shared) / scores[:, :, 0].size
            persistence[mode_count:] = np.clip(shared, -MOST_PERSISTENT, MOST_PERSISTENT)
        innovations = scores.copy()
        innovations[:, 1:] -= persistence * scores[:, :-1]
        innovations[:, 0] *= np.sqrt(1 - persistence**2)
        return PermutedRedNoise(innovations, persistence)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        values = rng.permutation(self.innovations, axis=1)
        values[:, 0] /= np.sqrt(1 - self.persistence**2)
        _filter_in_place(values, self.persistence)
        return values
