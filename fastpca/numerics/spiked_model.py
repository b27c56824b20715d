"""Random-matrix results for eigenvalues that lie outside the bulk of a sample covariance matrix.

Sample eigenvalues are in descending order. `degrees_of_freedom` is the number of samples less the
terms of the mean. The samples-by-samples matrix has that many eigenvalues, of which those beyond
the rank are zero.

References
----------
Bai, Z. and Yao, J. (2012). On sample eigenvalues in a generalized spiked population model.
Journal of Multivariate Analysis 106, 167-177.
Paul, D. (2007). Asymptotics of sample eigenstructure for a large dimensional spiked covariance
model. Statistica Sinica 17, 1617-1642.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import betaincinv

# For a Gaussian orthogonal ensemble of order 2 to 5 with off-diagonal variance 1, the range of the
# eigenvalues or their largest gap exceeds these with probability 5%. For order 2 that is
# 2 sqrt(chi-squared(2)); the others are the 97% quantiles of 200,000 simulated matrices.
CRITICAL_RANGES = np.array([4.90, 6.87, 8.08, 9.10])
CRITICAL_GAPS = np.array([4.90, 4.85, 4.50, 4.24])
WINDOW_LENGTH = len(CRITICAL_RANGES) + 1
QUADRATURE_NODES, QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(16)


def estimate_spikes(
    eigenvalues: np.ndarray, degrees_of_freedom: float, design_effects: np.ndarray
) -> np.ndarray:
    """The population's leading eigenvalues, from all the sample's. NaN where the map has a pole.

    `design_effects[i, j]` is the variance of the sample covariance of modes i and j, relative to
    independent normal samples. It has one row for each leading mode, and a zero omits a pair.
    """
    leading = eigenvalues[: len(design_effects), None]
    gaps = np.where(leading == eigenvalues, np.inf, leading - eigenvalues)
    inflations = 1 + (design_effects * (eigenvalues / gaps)).sum(axis=1) / degrees_of_freedom
    return np.asarray(leading[:, 0] / np.where(inflations > 0, inflations, np.nan))


class EigenvalueWindows:
    """Each leading eigenvalue with the four that follow it, and a model of all later ones.

    The later nonzero eigenvalues follow a beta distribution with their mean and a square-root edge
    at the last of the window, as the Marchenko-Pastur law has. So the results for a mode need only
    its window and the trace, and do not depend on how many eigenvalues are known.

    Parameters
    ----------
    shares : the leading eigenvalues divided by the trace
    rank : the number of nonzero eigenvalues
    degrees_of_freedom : float
    """

    def __init__(self, shares: np.ndarray, rank: int, degrees_of_freedom: float) -> None:
        if len(shares) == rank:
            shares = np.pad(shares, (0, WINDOW_LENGTH - 1))
        windows = sliding_window_view(shares, WINDOW_LENGTH)
        self._windows = windows / windows[:, :1]
        starts = np.arange(len(windows))
        later_counts = np.maximum(rank - starts - WINDOW_LENGTH, 0)
        later_sums = 1 - shares.cumsum()[WINDOW_LENGTH - 1 :]
        means = later_sums / np.maximum(later_counts * windows[:, -1], 1e-300)
        means = means.clip(1e-6, 1 - 1e-6)[:, None]
        quantiles = betaincinv(1.5 * means / (1 - means), 1.5, (1 + QUADRATURE_NODES) / 2)
        zero_counts = np.maximum(degrees_of_freedom - starts - WINDOW_LENGTH - later_counts, 0)
        self._later_values = np.c_[quantiles * self._windows[:, -1:], np.zeros(len(windows))]
        self._later_counts = np.c_[later_counts[:, None] * QUADRATURE_WEIGHTS / 2, zero_counts]

    def __len__(self) -> int:
        return len(self._windows)

    def _sum_resolvent(self, points: np.ndarray, power: int) -> np.ndarray:
        """The sum of ``(point / (point - value)) ** power`` over the values after each window."""
        gaps = np.maximum(1 - self._later_values / points[..., None], 1e-12)
        return np.asarray((self._later_counts / gaps**power).sum(axis=-1))

    def _standardize_ranges(self, pairs: np.ndarray, run_length: int) -> np.ndarray:
        """Log ratios of `pairs` of a run's eigenvalues, in units of their coupling's error."""
        highest, lowest = self._windows.T[pairs.T]
        is_zero = lowest == 0
        highest, lowest = np.where(is_zero, 1, [highest, lowest])
        centers = np.sqrt(highest * lowest)
        gaps = np.maximum(1 - self._windows[:, run_length:] / centers[..., None], 1e-12)
        precisions = run_length / 2 + (gaps**-2).sum(axis=-1) + self._sum_resolvent(centers, 2)
        return np.where(is_zero, np.inf, np.log(highest / lowest) * np.sqrt(precisions))

    def compute_tie_statistics(self, run_length: int) -> np.ndarray:
        """The evidence that the `run_length` eigenvalues from each mode on are unequal.

        If the population's are equal, and the samples independent and normal, it exceeds 1 in at
        most 5% of the samples.
        """
        pairs = [(0, run_length - 1), *((index, index + 1) for index in range(run_length - 1))]
        ranges = self._standardize_ranges(np.array(pairs), run_length)
        largest_gaps = ranges[1:].max(axis=0) / CRITICAL_GAPS[run_length - 2]
        return np.asarray(np.maximum(ranges[0] / CRITICAL_RANGES[run_length - 2], largest_gaps))

    def compute_slopes(self) -> np.ndarray:
        """The derivative of each sample eigenvalue with respect to the population's."""
        points, counts = np.ones(len(self)), self._later_counts.sum(axis=1)
        numerators = (1 + self._sum_resolvent(points, 1)) ** 2
        return np.asarray(numerators / ((1 + counts) * (1 + self._sum_resolvent(points, 2))))
