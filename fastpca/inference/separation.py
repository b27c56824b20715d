"""Which leading modes of a PCA are tied with their neighbors, or lie inside the noise bulk."""

from dataclasses import dataclass

import numpy as np

from fastpca.numerics.corrected_intervals import Runs
from fastpca.numerics.persistence import compute_mean_inflation
from fastpca.numerics.spiked_model import WINDOW_LENGTH, EigenvalueWindows

MAX_LEVERAGE = 0.5  # of one sample, as a fraction of a mode's variance


@dataclass(frozen=True)
class Separation:
    """Each array has an entry for every mode whose `WINDOW_LENGTH` eigenvalues are known."""

    is_tied: np.ndarray  # [run length - 2, start]: equal eigenvalues are not rejected at 5%
    is_in_bulk: np.ndarray
    is_localized: np.ndarray  # one sample exceeds MAX_LEVERAGE
    slopes: np.ndarray  # of the sample eigenvalue with respect to the population's

    @property
    def is_mixed(self) -> np.ndarray:
        """Whether a mode's direction is undetermined."""
        is_paired = self.is_tied[0]
        return np.asarray(is_paired | np.r_[False, is_paired[:-1]] | self.is_in_bulk)

    def find_runs(self, mode_count: int) -> Runs:
        """The tied runs that contain one of the first `mode_count` modes outside the bulk."""
        runs = [
            (start, start + index + 2)
            for index, start in np.argwhere(self.is_tied[:-1, :mode_count]).tolist()
        ]
        is_in_bulk = self.is_in_bulk[:mode_count]
        return [(start, stop) for start, stop in runs if not is_in_bulk[start:stop].all()]


def _compute_kurtosis_factors(products: np.ndarray, run_length: int, count: int) -> np.ndarray:
    """Mardia's kurtosis of each run of modes, relative to that of normal scores."""
    members = np.arange(count)[:, None] + np.arange(run_length)
    sums = products[members[:, :, None], members[:, None]].sum(axis=(1, 2))
    return np.asarray(sums / (run_length * (run_length + 2)))


def analyze_separation(
    shares: np.ndarray,
    rank: int,
    degrees_of_freedom: float,
    autocorrelations: np.ndarray,
    unit_scores: np.ndarray | None = None,
    repeat_counts: np.ndarray | None = None,
) -> Separation:
    """Test each run of 2 to 5 successive eigenvalues for equality.

    A mode is inside the bulk if it belongs to a run of 5 that is not rejected.

    Parameters
    ----------
    shares : the leading eigenvalues divided by the trace
    rank : the number of nonzero eigenvalues
    degrees_of_freedom : float
    autocorrelations : of each mode's scores at lag one
    unit_scores : the left singular vectors as rows, optional
        Without them the scores are taken to be normal.
    repeat_counts : how many observations each sample represents, optional
    """
    windows = EigenvalueWindows(shares, rank, degrees_of_freedom)
    count = len(windows)
    products, is_localized = 1 + 2 * np.eye(len(shares)), np.zeros(count, bool)
    if unit_scores is not None:
        squares = unit_scores * unit_scores
        leverages = squares if repeat_counts is None else squares / repeat_counts
        products = (degrees_of_freedom + 2) * (leverages @ squares.T)
        is_localized = leverages[:count].max(axis=1) > MAX_LEVERAGE
    products = np.pad(products, (0, WINDOW_LENGTH), constant_values=1)
    padded = np.append(autocorrelations, np.zeros(WINDOW_LENGTH))
    first = padded[:count, None]
    following = padded[np.arange(count)[:, None] + np.arange(1, WINDOW_LENGTH)]
    # The leading vectors of red noise are far smoother than the noise itself.
    capped = following.clip(-abs(first), abs(first))

    lengths = range(2, WINDOW_LENGTH + 1)
    statistics = np.array([windows.compute_tie_statistics(length) for length in lengths])
    kurtosis_factors = [_compute_kurtosis_factors(products, length, count) for length in lengths]
    squared_statistics = statistics**2 / np.array(kurtosis_factors)
    correlations = ((first * capped).cumsum(axis=1) / np.arange(1, WINDOW_LENGTH)).T.clip(0)
    is_tied = squared_statistics <= compute_mean_inflation(correlations)
    is_in_bulk = np.convolve(is_tied[-1], np.ones(WINDOW_LENGTH))[:count] > 0
    if rank > degrees_of_freedom / 2:  # the bulk then reaches nearly to zero, with large ratios
        is_in_bulk = np.logical_or.accumulate(is_in_bulk)
    pair_inflations = compute_mean_inflation((first * following)[:, 0].clip(0))
    is_tied[0] |= (squared_statistics[0] <= pair_inflations) & ~np.append(is_in_bulk[1:], True)
    return Separation(is_tied, is_in_bulk, is_localized, windows.compute_slopes())
