"""Leaving out one sample at a time (Jolliffe, Sections 3.7.2 and 10.2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference import schemes
from fastpca.inference.corrections import (
    MIXED,
    Correction,
    Jackknife,
    add_reason,
    compute_baseline_factors,
    find_reasons,
)
from fastpca.inference.deletions import Downdating, Restandardising
from fastpca.inference.estimates import CorrectedEstimate, Replicated, describe, mean_and_spread
from fastpca.inference.labels import Labels, scatter_rows
from fastpca.inference.leading_modes import (
    LeadingModes,
    check_block_length,
    count_leading_modes,
    find_leading_modes,
)
from fastpca.inference.loadings import Loadings
from fastpca.inference.refits import Refits, require_resampling
from fastpca.inference.replicates import replicate
from fastpca.inference.reweighting import Reweighting, can_reweigh
from fastpca.inference.sample import Prepared, Sample, is_plain, is_reducible
from fastpca.inference.spectrum import principal_axes
from fastpca.limits import require_within_limit
from fastpca.numerics.corrected_intervals import FRACTION, POSITIVE
from fastpca.numerics.spiked_model import CRITICAL_RANGES
from fastpca.operators.tiles import widen

MAX_BLOCKS = 200  # deleted for the standard errors of correlated samples
# A mode that only turns toward a neighbor has this squared error at the 5% test of their tie.
MAX_SQUARED_ANGLE = 1 / CRITICAL_RANGES[0] ** 2


@dataclass(frozen=True, repr=False, eq=False)
class Jackknifed(Replicated):
    @property
    def influence(self) -> Any:
        """The estimate less its value without each sample: samples by modes."""
        return self._labels.by_row(self._estimate - self._replicates, self._rows, self._name)


@dataclass(frozen=True, repr=False, eq=False)
class LeaveOneOut:
    """What `leave_one_out` found.

    Attributes
    ----------
    explained_variance, explained_variance_ratio
        Each has `estimate`, `bias_corrected`, ``interval(level)`` and `reasons`, as for
        `bootstrap`; the jackknife's `standard_error` and `bias`; `replicates`, its values without
        each sample; and `influence`, the estimate less those.
    components
        Has `estimate`, `bias_corrected`, ``interval(level)``, `reasons` and `standard_error`.
    angles
        By how many degrees each component turns without each sample: samples by modes.
    subspace_loss
        As for `bootstrap`. Its `bias` estimates the loss against the population's subspace.
    block_length : int
    """

    explained_variance: Jackknifed
    explained_variance_ratio: Jackknifed
    components: CorrectedEstimate
    angles: Any
    subspace_loss: Jackknifed
    block_length: int

    def summary(self) -> str:
        """A table of the variances and their errors."""
        title = f"Jackknife of {(self.components._freedom + 1) * self.block_length:.0f} samples"
        if self.block_length > 1:
            title += f", in blocks of {self.block_length}"
        return describe(title, self.explained_variance, self.explained_variance_ratio)

    __repr__ = summary


def _build_route(
    sample: Sample, prepared: Prepared, *, is_serial: bool
) -> tuple[Refits, LeadingModes]:
    model, count = sample.model, sample.count
    if len(prepared.rows) < 3 or prepared.divisor <= 1:
        raise ValueError(f"X has {len(prepared.rows)} samples, too few to leave one out.")
    scheme = schemes.deleting(prepared.backend, np.arange(len(prepared.rows)))
    is_real = is_reducible(model) and sample.table.values.dtype.kind != "c"
    is_downdated = is_real and (not prepared.standardised or can_reweigh(sample, prepared))
    if not is_downdated:
        require_within_limit(
            "refit_samples", len(prepared.rows), "leave_one_out by refitting", "use fp.bootstrap"
        )
    elif prepared.standardised and not prepared.tiles.is_tall:  # each sample reads the data
        require_within_limit(
            "repeated_order",
            len(prepared.rows),
            "leave_one_out of wide standardized data",
            "use fp.bootstrap",
        )
    axes, is_scaled = None, prepared.standardised
    if is_downdated:
        axis_count = count_leading_modes(sample, prepared) if is_scaled else None
        axes = principal_axes(sample, prepared, axis_count)
    modes = find_leading_modes(sample, prepared, is_serial=is_serial, axes=axes)
    if axes is None or len(axes.values) < count:
        return Refits(sample, prepared, scheme), modes
    if is_scaled:
        return Restandardising(sample, prepared, scheme, axes), modes
    return Downdating(sample, prepared, scheme, axes), modes


def _choose_deletion_length(modes: LeadingModes, row_count: int, block_length: int | None) -> int:
    """How many successive rows the replicates behind the standard errors lack."""
    if block_length is not None:
        return check_block_length(block_length, row_count)
    length = modes.estimate_deletion_length()
    return length if length == 1 else max(length, 2 * row_count // MAX_BLOCKS)


def _build_block_route(sample: Sample, prepared: Prepared, block_length: int) -> Refits:
    """For the moving-block jackknife (Künsch 1989), with blocks that overlap."""
    row_count = len(prepared.rows)
    block_count = min(row_count, max(MAX_BLOCKS, -(-row_count // block_length)))
    scheme = schemes.deleting_blocks(prepared.backend, row_count, block_length, block_count)
    return (Reweighting if can_reweigh(sample, prepared) else Refits)(sample, prepared, scheme)


@add_shared_entries(INFERENCE_ENTRIES)
def leave_one_out(model: Any, X: Any, *, block_length: int | None = None) -> LeaveOneOut:
    """Compute the exact effect of deleting each sample, and jackknife standard errors.

    For n replicates t, the standard error is ``sqrt((n - 1) * mean((t - mean(t))**2))``. Each
    replicate is centered and standardized again, and matched to the model's modes in order and
    sign.

    Parameters
    ----------
    model : estimator
        A fitted model.
    block_length : int or None, default=None
        Number of consecutive samples that are deleted together for the standard errors and biases.
        None means 1, or for samples labeled by time an estimate from the leading modes. The
        replicates, influences and angles always refer to single samples.

    Returns
    -------
    LeaveOneOut
        Its `explained_variance`, `explained_variance_ratio` and `components` have the estimates and
        intervals described under `bootstrap`. The first two also have `replicates` and `influence`,
        of shape (n_samples, n_components). `angles`, of that shape, holds the rotation of each
        component in degrees.

    See Also
    --------
    influence : The first-order approximation.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 3.7.2 and 10.2.
    * Künsch, H. R. (1989). The jackknife and the bootstrap for general stationary observations.
      Annals of Statistics 17, 1217-1241.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[1, 0], [2, 0], [3, 0], [10, 0]]
    >>> fp.leave_one_out(fp.PCA(1).fit(X), X).explained_variance.replicates[-1].round(9)
    array([1.])
    """
    require_resampling(model)
    sample = Sample(model, X)
    table, labels = sample.table, Labels.of(model, sample.table.columns)

    def job(backend: Backend) -> tuple[LeaveOneOut]:
        prepared = sample.prepare(backend)
        is_serial = sample.time_order is not None if block_length is None else block_length != 1
        route, modes = _build_route(sample, prepared, is_serial=is_serial)
        size, rows, count = route.size, prepared.rows, sample.count
        length = _choose_deletion_length(modes, len(rows), block_length)
        error_route = route if length == 1 else _build_block_route(sample, prepared, length)
        error_route.extra_mode_count = modes.extra_mode_count
        replicate_count = error_route.size
        loadings = Loadings(
            backend, error_route.reference, error_route.dimension, replicate_count, replicate_count
        )
        for_errors = replicate(error_route, loadings)
        found = for_errors if length == 1 else replicate(route, None)
        factor = size / length - 1  # of the variance and the bias; also the degrees of freedom

        jackknife = Jackknife(modes, size / length)
        variances, shares = modes.get_estimates(model)
        mean_squares = loadings.squares / replicate_count
        if modes.separation is None:
            is_mixed = factor * np.mean(1 - for_errors.cosines**2, axis=0) > MAX_SQUARED_ANGLE
        else:
            is_mixed = modes.separation.is_mixed
        reasons = find_reasons(modes, is_mixed)
        variance_replicates, share_replicates = for_errors.get_statistics(is_ranked=is_plain(model))
        factors = compute_baseline_factors(model, modes.autocorrelations[: len(variances)])
        variance_correction = jackknife.correct(
            factors * variances, factors * variance_replicates, POSITIVE, reasons
        )
        share_correction = jackknife.correct(shares, share_replicates, FRACTION, reasons)

        def build_statistic(
            name: str, field: str, estimate: np.ndarray, correction: Correction | None = None
        ) -> Jackknifed:
            mean, spread = mean_and_spread(getattr(for_errors, field))
            error = spread * (factor * (replicate_count - 1) / replicate_count) ** 0.5
            replicates = scatter_rows(getattr(found, field), rows, table.rows.size)
            bias = factor * (mean - estimate)
            return Jackknifed(
                name,
                labels,
                estimate,
                error,
                factor,
                replicates,
                table.rows,
                bias,
                _correction=correction,
            )

        estimate, mean_squares = (
            widen(values, route.columns, table.columns.size)
            for values in (route.reference, mean_squares)
        )
        loading_correction = None
        if estimate.dtype.kind != "c":
            loading_correction = jackknife.correct_loadings(
                estimate,
                mean_squares,
                (factors * variances)[:count] / variance_correction.values,
                add_reason(variance_correction.reasons, is_mixed, MIXED),
            )
        errors = np.sqrt(factor * mean_squares)
        angles = scatter_rows(np.degrees(np.arccos(found.cosines)), rows, table.rows.size)
        result = LeaveOneOut(
            build_statistic(
                "explained_variance", "variances", variances[:count], variance_correction
            ),
            build_statistic("explained_variance_ratio", "shares", shares[:count], share_correction),
            CorrectedEstimate(
                "components", labels, estimate, errors, factor, _correction=loading_correction
            ),
            labels.by_row(angles, table.rows, "angles", np.nan),
            build_statistic("subspace_loss", "losses", np.zeros(sample.count)),
            length,
        )
        return (result,)

    return backends.run(sample.backend_name, table.values, job, sample.count, table.rows.size)[0]
