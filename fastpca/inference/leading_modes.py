"""The leading modes of a sample, which set its block lengths whatever the model's n_components."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference.reweighting import can_reweigh, solve_shared_gram
from fastpca.inference.sample import Prepared, Sample, is_plain
from fastpca.inference.separation import Separation, analyze_separation
from fastpca.inference.spectrum import Axes, principal_axes
from fastpca.inputs.counts import check_integer
from fastpca.numerics import persistence
from fastpca.numerics.corrected_intervals import Runs
from fastpca.numerics.spiked_model import WINDOW_LENGTH

BLOCK_LENGTH_MODES = 10  # whose persistence sets the length of the blocks
MIN_JACKKNIFE_BLOCKS = 6
AUTOREGRESSION_ORDER = 8  # the highest that is fitted to a mode's scores


def check_block_length(block_length: Any, row_count: int) -> int:
    return check_integer(
        block_length, "block_length", 1, row_count // 2, "half the number of samples"
    )


def _estimate_block_length(scores: np.ndarray, *, is_stationary: bool = False) -> int:
    # A variance is a mean of squared scores, so their persistence is what matters.
    magnitudes = abs(scores).astype(float)
    series = (magnitudes / np.maximum(magnitudes.max(axis=0), 1e-300)) ** 2
    return persistence.block_length(series, is_stationary)


@dataclass(frozen=True)
class LeadingModes:
    """Only a real PCA has `separation`, `variances` and `shares`."""

    mode_count: int  # of the model
    scores: np.ndarray | None  # rows in time order by modes; None for independent samples
    autocorrelations: np.ndarray
    separation: Separation | None = None
    variances: np.ndarray | None = None
    shares: np.ndarray | None = None

    @staticmethod
    def from_scores(mode_count: int, scores: np.ndarray | None) -> "LeadingModes":
        """Modes beyond `scores` take the autocorrelation of the last."""
        if scores is None:
            return LeadingModes(mode_count, None, np.zeros(mode_count))
        autocorrelations = persistence.estimate_autocorrelations(scores, AUTOREGRESSION_ORDER)
        padding = (0, max(mode_count - len(autocorrelations), 0))
        return LeadingModes(mode_count, scores, np.pad(autocorrelations, padding, "edge"))

    @cached_property
    def runs(self) -> Runs:
        return [] if self.separation is None else self.separation.find_runs(self.mode_count)

    @property
    def extra_mode_count(self) -> int:
        """How many modes beyond the model's are tied with one of its own."""
        return max([self.mode_count, *(stop for _, stop in self.runs)]) - self.mode_count

    def get_pooled_slopes(self) -> np.ndarray:
        """For each mode and then each run, the slope of `Separation`; 1 if that is unknown."""
        if self.separation is None:
            return np.ones(self.mode_count)
        starts = [*range(self.mode_count), *(start for start, _ in self.runs)]
        return self.separation.slopes[starts]

    def get_estimates(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """The variances and shares, with the extra modes, as precise as those of replicates."""
        if self.variances is None or self.shares is None:
            variances, shares = (
                to_host(values)[: self.mode_count].astype(float)
                for values in (model.explained_variance_, model.explained_variance_ratio_)
            )
            return variances, shares
        count = self.mode_count + self.extra_mode_count
        return self.variances[:count], self.shares[:count]

    def estimate_block_length(self, *, is_stationary: bool) -> int:
        assert self.scores is not None
        scores = self.scores[:, :BLOCK_LENGTH_MODES]
        return _estimate_block_length(scores, is_stationary=is_stationary)

    def estimate_deletion_length(self) -> int:
        """How many successive rows a jackknife replicate lacks.

        Modes inside the bulk are ignored: they are the smoothest combinations of the noise.
        """
        if self.scores is None:
            return 1
        row_count, indices = len(self.scores), np.arange(self.scores.shape[1])[:BLOCK_LENGTH_MODES]
        if self.separation is not None:
            indices = indices[~self.separation.is_in_bulk[indices] | (indices == 0)]
        correlation = float((self.autocorrelations[indices] ** 2).max())
        length = persistence.compute_ar1_block_length(correlation, row_count)
        if persistence.variance_inflation(self.scores[:, indices].real).max() > (
            persistence.PERSISTENT
        ):
            length = max(length, _estimate_block_length(self.scores[:, indices]))
        return max(1, min(round(length), row_count // MIN_JACKKNIFE_BLOCKS))


def is_real_pca(sample: Sample) -> bool:
    return is_plain(sample.model) and sample.table.values.dtype.kind != "c"


def count_leading_modes(sample: Sample, prepared: Prepared) -> int:
    """Enough to test the model's last mode and its neighbor for ties."""
    max_rank = min(len(prepared.rows) - prepared.terms, len(prepared.columns))
    return min(max(sample.count, BLOCK_LENGTH_MODES) + WINDOW_LENGTH, max(max_rank, sample.count))


def find_leading_modes(
    sample: Sample, prepared: Prepared, *, is_serial: bool, axes: Axes | None = None
) -> LeadingModes:
    """`is_serial` says that successive rows may be correlated. `axes` saves a decomposition."""
    if is_real_pca(sample):
        count = count_leading_modes(sample, prepared)
        axes = _compute_axes(sample, prepared, count) if axes is None else axes
        if len(axes.values) >= sample.count:
            return _analyze_axes(sample, prepared, axes, count, is_serial=is_serial)
    scores = sample.scores[prepared.rows] if is_serial else None
    return LeadingModes.from_scores(sample.count, scores)


def _compute_axes(sample: Sample, prepared: Prepared, count: int) -> Axes:
    if not (prepared.tiles.is_tall or prepared.standardised) and can_reweigh(sample, prepared):
        return solve_shared_gram(sample, prepared, count)
    return principal_axes(sample, prepared, count)


def _analyze_axes(
    sample: Sample, prepared: Prepared, axes: Axes, count: int, *, is_serial: bool
) -> LeadingModes:
    variances = prepared.variances(axes.values[:count] ** 2)
    shares = variances / sample.model.total_variance_
    unit_scores, row_count = to_host(axes.left[:count]), len(prepared.rows)
    rank = min(row_count - prepared.terms, len(prepared.columns))
    rank = len(shares) if len(shares) < count else max(rank, count)
    repeat_counts, sample_count = None, float(row_count)
    if sample.repeat_counts is not None and not is_serial:
        repeat_counts = sample.repeat_counts[prepared.rows]
        sample_count = float(repeat_counts.sum())
    autocorrelations = np.zeros(len(shares))
    if is_serial:
        autocorrelations = persistence.estimate_autocorrelations(
            unit_scores.T, AUTOREGRESSION_ORDER
        )
    separation = analyze_separation(
        shares, rank, sample_count - prepared.terms, autocorrelations, unit_scores, repeat_counts
    )
    scores = unit_scores.T if is_serial else None
    return LeadingModes(sample.count, scores, autocorrelations, separation, variances, shares)
