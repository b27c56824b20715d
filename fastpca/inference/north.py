"""North's errors of the eigenvalues, and which modes are distinct (Jolliffe, Section 6.1.7)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.corrections import Correction
from fastpca.inference.estimates import describe
from fastpca.inference.labels import unlabelled
from fastpca.inference.leading_modes import AUTOREGRESSION_ORDER, LeadingModes
from fastpca.inference.normal import Variances
from fastpca.inference.normal_theory import CorrectedVariances
from fastpca.inference.sample import terms_of
from fastpca.inference.separation import analyze_separation
from fastpca.inference.spectrum import Analysis, Spectrum
from fastpca.inference.spike_corrections import (
    compute_design_effects,
    correct_variances,
    get_scores,
)
from fastpca.models.base import SUMMARY_MODES
from fastpca.numerics import persistence
from fastpca.numerics.spiked_model import CRITICAL_GAPS, WINDOW_LENGTH, estimate_spikes


@dataclass(frozen=True, repr=False, eq=False)
class North:
    """The result of `north`.

    Attributes
    ----------
    explained_variance, explained_variance_ratio
        Each has `estimate`, `standard_error` and ``interval(level)``. The corrected method adds
        `bias_corrected`, and `reasons`, which says why a mode has no interval.
    n_effective : array
        The number of independent samples, for each mode.
    separated : array of bool
        Whether each mode is distinct from both neighbors. With the corrected method, a mode that
        is in no group can still lack the evidence for that.
    groups : list of tuple of int
        The modes that lie within one standard error of each other. The last group may end with the
        mode after the model's.
    """

    explained_variance: Variances
    explained_variance_ratio: Variances
    n_effective: Any
    separated: Any
    groups: list[tuple[int, ...]]

    def summary(self) -> str:
        """A table of the variances and their errors."""
        is_separated = unlabelled(self.separated)[:SUMMARY_MODES]
        notes = ["" if value else "may be tied with a neighbor" for value in is_separated]
        for group in self.groups:
            notes[group[0] - 1 : group[-1]] = [f"group of {group[0]} to {group[-1]}"] * len(group)
        return describe(
            "North's rule", self.explained_variance, self.explained_variance_ratio, notes
        )

    __repr__ = summary


def find_classical_ties(spectrum: Spectrum, total: float, errors: np.ndarray) -> np.ndarray:
    """Whether each mode lies within its own or its successor's error of that successor."""
    variances = spectrum.values[: len(errors)]
    # An eigenvalue that is not known is taken to be as large as it could be.
    bound = 0 if spectrum.is_complete else total - variances.sum()
    following = np.r_[spectrum.values, bound][1 : len(errors) + 1]
    is_close = variances - following < np.maximum(errors, np.r_[errors[1:], 0])
    return np.asarray(is_close & (following > 0))


def _extend_shares(shares: np.ndarray, count: int, rank: int, long_side: float) -> np.ndarray:
    """Continue to `count` modes with those of white noise that has the remaining variance."""
    remaining, remaining_rank = max(1 - shares.sum(), 1e-15), rank - len(shares)
    if len(shares) >= count:
        return shares[:count]
    mean = remaining / remaining_rank
    ratio = min(remaining_rank / (long_side - len(shares)), 1)
    # The upper quantiles of a semicircle with the center and radius of the Marchenko-Pastur law.
    depths = (1.5 * np.pi * (np.arange(count - len(shares)) + 0.5) / remaining_rank) ** (2 / 3) / 2
    noise = mean * (1 + ratio + 2 * np.sqrt(ratio) * np.maximum(1 - depths, -0.9))
    noise *= min(shares[-1] / noise[0], remaining / noise.sum(), 1)
    return np.r_[shares, noise * (1 - 1e-9)]


def _correct_modes(
    analysis: Analysis, spectrum: Spectrum, n_effective: float | None
) -> tuple[np.ndarray, Correction, Correction]:
    """Ties with the next mode, and the intervals of variances and shares, from the leading modes.

    The later modes enter the bias through their mean.
    """
    model, count = analysis.model, analysis.count
    known_count = len(spectrum.values)
    sides = spectrum.features, model.n_samples_ - terms_of(model)
    rank = known_count if spectrum.is_complete else min(sides)
    leading_count = min(count + WINDOW_LENGTH, rank)
    shares = _extend_shares(spectrum.values / analysis.total, leading_count, rank, max(sides))
    freedom = float(analysis.freedom(n_effective or analysis.samples))

    scores = get_scores(analysis, spectrum) if n_effective is None else None
    vectors, autocorrelations = None, np.zeros(leading_count)
    if scores is not None:
        vectors = scores.unit_vectors[:leading_count]
        if scores.is_serial:
            autocorrelations = persistence.estimate_autocorrelations(
                vectors.T, AUTOREGRESSION_ORDER
            )
            autocorrelations = np.pad(autocorrelations, (0, leading_count - len(vectors)), "edge")
        # Scores of one magnitude stand for unknown ones: they add no kurtosis to any pair.
        padding = [(0, leading_count - len(vectors)), (0, 0)]
        vectors = np.pad(vectors, padding, constant_values=vectors.shape[1] ** -0.5)
    separation = analyze_separation(shares, rank, freedom, autocorrelations, vectors)
    series = scores.unit_vectors[:count].T if scores is not None and scores.is_serial else None
    modes = LeadingModes(count, series, autocorrelations, separation)
    runs, extended_count = modes.runs, count + modes.extra_mode_count

    later_count, later_share = rank - leading_count, max(1 - shares.sum(), 0)
    design_effects = np.ones((extended_count, leading_count))
    if vectors is not None:
        design_effects = compute_design_effects(vectors**2, autocorrelations, extended_count)
    for start, stop in runs:  # tied modes are pooled instead
        design_effects[start:stop, start:stop] = 0
    leading = autocorrelations[:extended_count]
    later_effects = persistence.compute_mean_inflation(
        leading * autocorrelations[-1].clip(-abs(leading), abs(leading))
    )
    corrected = estimate_spikes(
        np.r_[shares, later_share / max(later_count, 1)],
        freedom,
        np.c_[design_effects, later_count * later_effects],
    )
    squares = None
    if vectors is not None:
        squares = np.pad(vectors**2, [(0, 1), (0, 0)], constant_values=1 / vectors.shape[1])
        shares = np.r_[shares, later_share]
    intervals = correct_variances(analysis, modes, shares, corrected, squares, freedom)

    is_in_bulk = np.r_[separation.is_in_bulk, False]
    is_tied = (separation.is_tied[0] | (is_in_bulk[:-1] & is_in_bulk[1:]))[:count]
    if known_count == count < rank:  # the next eigenvalue could be as large as all that remains
        bound = max(1 - shares[:count].sum(), 1e-300)
        is_tied[-1] |= np.log(shares[count - 1] / bound) * freedom**0.5 < CRITICAL_GAPS[0]
    return is_tied, *intervals


@add_shared_entries(INFERENCE_ENTRIES)
def north(
    model: Any, X: Any = None, *, n_effective: float | None = None, method: str = "corrected"
) -> North:
    """Compute North's standard errors of the variances, and find the modes that are separated.

    The standard error is ``variance * sqrt(2 / n_effective)``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data. It provides the eigenvalue after the last mode, without which that mode
        seldom counts as separated, and lets a `PCA` allow for heavy tails.
    method : {"corrected", "classical"}, default="corrected"
        "corrected" separates two modes if their equality is rejected at the 5% level, which takes a
        gap of about 3.5 standard errors, and corrects the intervals for bias. "classical" is the
        rule of thumb: a gap of one standard error, and intervals centered on the estimates. It
        separates most pairs of equal eigenvalues.

    Returns
    -------
    North
        Its `explained_variance` and `explained_variance_ratio` have `estimate`, `standard_error`
        and ``interval(level)``. `separated` and `n_effective` have the shape (n_components,).
        `groups` lists the modes that are within one standard error of each other.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 6.1.7.
    * North, G.R., Bell, T.L., Cahalan, R.F. and Moeng, F.J. (1982). Sampling errors in the
      estimation of empirical orthogonal functions. *Mon. Weather Rev.*, 110, 699-706.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> fp.north(fp.PCA().fit_covariance(np.diag([9, 4, 3.8, 1]), n_samples=200)).groups
    [(2, 3)]
    """
    settings.check_choice("method", method, ("corrected", "classical"))
    analysis = Analysis(model, X, "north")
    count, labels, variances = analysis.count, analysis.labels, analysis.variances
    sample_counts = analysis.effective_samples(n_effective)
    errors = variances * np.sqrt(2 / sample_counts)
    variance_fields = "explained_variance", labels, variances, errors, np.inf
    share_fields = (
        "explained_variance_ratio",
        labels,
        variances / analysis.total,
        errors / analysis.total,
        np.inf,
    )
    if method == "classical":
        spectrum = analysis.spectrum(count + 1)
        is_tied = is_grouped = find_classical_ties(spectrum, analysis.total, errors)
        estimates = Variances(*variance_fields), Variances(*share_fields)
    else:
        spectrum = analysis.spectrum(count + WINDOW_LENGTH, n_effective is None, with_scores=True)
        is_grouped = find_classical_ties(spectrum, analysis.total, errors)
        is_tied, variance_correction, share_correction = _correct_modes(
            analysis, spectrum, n_effective
        )
        is_tied |= is_grouped
        estimates = (
            CorrectedVariances(*variance_fields, _correction=variance_correction),
            CorrectedVariances(*share_fields, _correction=share_correction),
        )
    runs = np.split(np.arange(1, count + 2), np.flatnonzero(~is_grouped) + 1)
    return North(
        *estimates,
        labels.by_mode(sample_counts, "n_effective", np.nan),
        labels.by_mode(~(is_tied | np.r_[False, is_tied[:-1]]), "separated"),
        [tuple(run.tolist()) for run in runs if len(run) > 1],
    )
