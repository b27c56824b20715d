"""Errors and intervals from formulas, without resampling (Jolliffe, Sections 3.6 and 3.7.2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level
from fastpca.inference.estimates import CorrectedEstimate, Interval, describe
from fastpca.inference.normal import Variances, require_covariance
from fastpca.inference.spectrum import Analysis
from fastpca.inference.spike_corrections import correct_spikes


@dataclass(frozen=True, repr=False, eq=False)
class CorrectedVariances(CorrectedEstimate, Variances):
    def interval(  # type: ignore[override]
        self, level: float = 0.95, method: str = "corrected", joint: bool = False
    ) -> Interval:
        """The confidence interval of each variance.

        Parameters
        ----------
        level : float
        method : {"corrected", "log", "plain"}
            "corrected" lies around `bias_corrected` and is NaN where `reasons` says why. The others
            take the estimate's logarithm, or the estimate itself, to be normal and unbiased.
        joint : bool
            Whether `level` is that of all the intervals together.
        """
        settings.check_choice("method", method, ("corrected", "log", "plain"))
        if method != "corrected":
            return Variances.interval(self, level, method, joint)
        interval_count = max(self.reasons.count(None), 1) if joint else 1
        return self._compute_corrected_interval(check_level(level) ** (1 / interval_count))


@dataclass(frozen=True, repr=False, eq=False)
class NormalTheory:
    """What `normal_theory` found.

    Attributes
    ----------
    explained_variance, explained_variance_ratio, components
        Each has `estimate`, `standard_error`, `bias_corrected`, ``interval(level)`` and `reasons`,
        which says why a mode has no interval.
    n_effective : the number of independent samples, for each mode
    """

    explained_variance: CorrectedVariances
    explained_variance_ratio: CorrectedEstimate
    components: CorrectedEstimate
    n_effective: Any

    def summary(self) -> str:
        """A table of the variances and their errors."""
        return describe("Normal theory", self.explained_variance, self.explained_variance_ratio)

    __repr__ = summary


@add_shared_entries(INFERENCE_ENTRIES)
def normal_theory(model: Any, X: Any = None, *, n_effective: float | None = None) -> NormalTheory:
    """Compute standard errors and intervals of a covariance PCA, without resampling.

    The standard error of a variance is ``variance * sqrt(2 / df)``, for df degrees of freedom. The
    standard errors assume many normal samples and distinct eigenvalues; the loadings of tied modes
    have infinite errors. The default intervals also hold for few samples of many features. They
    allow for heavy tails if the scores are known, from `X` or from an `EOF`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data. It is required unless the model has all its components.

    Returns
    -------
    NormalTheory
        Its `explained_variance`, `explained_variance_ratio` and `components` have the estimates and
        intervals described under `bootstrap`. `n_effective` has one value for each mode.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 3.6 and 3.7.2.
    * Anderson, T.W. (1963). Asymptotic theory for principal component analysis. *Ann. Math.
      Statist.*, 34, 122-148.

    Examples
    --------
    >>> import fastpca as fp
    >>> pca = fp.PCA().fit_covariance([[10, 0], [0, 5]], n_samples=201)
    >>> fp.normal_theory(pca).explained_variance.standard_error
    array([1. , 0.5])
    """
    analysis = Analysis(model, X, "normal_theory")
    spectrum = analysis.whole_spectrum(True, with_scores=n_effective is None)
    sample_counts = analysis.effective_samples(n_effective)
    require_covariance(analysis, spectrum.is_correlation)
    assert spectrum.components is not None
    count, labels, variances = analysis.count, analysis.labels, analysis.variances
    degrees_of_freedom = analysis.freedom(sample_counts)
    shares, all_shares = variances / analysis.total, spectrum.values / analysis.total
    share_factors = np.maximum(2 * (1 - 2 * shares + all_shares @ all_shares), 0)
    gaps = all_shares[:count, None] - all_shares
    is_tied = abs(gaps) <= 1e-12 * all_shares
    couplings = all_shares[:count, None] * all_shares / np.where(is_tied, np.inf, gaps) ** 2
    loading_errors = np.sqrt(couplings @ spectrum.components**2 / degrees_of_freedom[:, None])
    loading_errors[is_tied.sum(axis=1) > 1] = np.inf
    variance_correction, share_correction, loading_correction = correct_spikes(
        analysis, spectrum, couplings, n_effective
    )
    return NormalTheory(
        CorrectedVariances(
            "explained_variance",
            labels,
            variances,
            variances * np.sqrt(2 / degrees_of_freedom),
            np.inf,
            _correction=variance_correction,
        ),
        CorrectedEstimate(
            "explained_variance_ratio",
            labels,
            shares,
            shares * np.sqrt(share_factors / degrees_of_freedom),
            np.inf,
            _correction=share_correction,
        ),
        CorrectedEstimate(
            "components",
            labels,
            spectrum.components[:count],
            loading_errors,
            np.inf,
            _correction=loading_correction,
        ),
        labels.by_mode(sample_counts, "n_effective", np.nan),
    )
