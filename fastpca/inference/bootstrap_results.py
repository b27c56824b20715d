"""Builds the result of a bootstrap from its replicates."""

from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference import corrections
from fastpca.inference.corrections import Correction, LoadingCorrection
from fastpca.inference.estimates import Bootstrapped, BootstrappedLoadings, mean_and_spread
from fastpca.inference.labels import Labels
from fastpca.inference.loadings import Loadings
from fastpca.inference.outcomes import Bootstrap, CoupledBootstrap
from fastpca.inference.plans import BLOCK_METHODS, Plan, Resampling
from fastpca.inference.replicates import Replicates
from fastpca.inference.sample import Sample, is_plain
from fastpca.numerics import intervals
from fastpca.numerics.corrected_intervals import CORRELATION, FRACTION, POSITIVE, Domain
from fastpca.operators.tiles import widen

MAX_MIXING = 0.05  # the fraction of replicates in which a separated mode may turn away


class Side(NamedTuple):
    """The model of one set of features, with its components and their replicates."""

    model: Any
    components: np.ndarray
    columns: np.ndarray
    loadings: Loadings


class ResultBuilder:
    def __init__(
        self,
        model: Any,
        sample: Sample,
        plan: Plan,
        resampling: Resampling,
        replicates: Replicates,
        level: float | None,
    ) -> None:
        self._model = model
        self._sample = sample
        self._plan = plan
        self._resampling = resampling
        self._replicates = replicates
        self._level = level
        self._jackknife = resampling.jackknife
        self._modes = resampling.jackknife.modes
        self._count = replicates.ranks.shape[1]
        self._labels = Labels.of(sample.model, sample.table.columns)
        self._mixing = replicates.is_turned[: plan.size].mean(axis=0)
        is_rotated = hasattr(model, "rotation_")
        is_spectral = is_plain(getattr(model, "model", model)) or model.resampling_unit != "rows"
        self._is_ranked = is_spectral and not is_rotated
        # The jackknife needs a smooth statistic, and knows nothing of the user's own resamples.
        self._uses_jackknife = is_spectral and plan.indices is None

    def _find_mixed(self) -> np.ndarray:
        is_mixed, separation = self._mixing > MAX_MIXING, self._modes.separation
        if separation is None:
            return is_mixed
        return separation.is_mixed[: self._count] | (is_mixed & (not self._uses_jackknife))

    def _correct(self, estimates: np.ndarray, replicates: np.ndarray, domain: Domain) -> Correction:
        size, count, is_mixed = self._plan.size, self._count, self._find_mixed()
        reasons = corrections.find_reasons(self._modes, is_mixed)
        if self._uses_jackknife:
            return self._jackknife.correct(estimates, replicates[size:], domain, reasons)
        reasons = corrections.add_reason(reasons, is_mixed, corrections.MIXED)
        return self._jackknife.correct_by_bootstrap(
            estimates[:count], replicates[:size, :count], replicates[size:, :count], domain, reasons
        )

    def _build_statistic(
        self, name: str, replicates: np.ndarray, correction: Correction | None
    ) -> Bootstrapped:
        size, count = self._plan.size, self._count
        estimates = to_host(getattr(self._model, f"{name}_", np.zeros(count)))[:count].astype(float)
        resamples, deletions = replicates[:size, :count], replicates[size:, :count]
        means, stds = mean_and_spread(resamples)
        accelerations = intervals.acceleration((deletions / np.where(means > 0, means, 1)).T)
        return Bootstrapped(
            name,
            self._labels,
            estimates,
            stds,
            np.inf,
            resamples,
            self._labels.columns.numbered(size, "resample"),
            means - estimates,
            self._level or 0.95,
            accelerations,
            _correction=correction,
        )

    def _correct_loadings(
        self, side: Side, estimates: np.ndarray, errors: np.ndarray, inflations: np.ndarray,
        reasons: corrections.Reasons,
    ) -> LoadingCorrection:  # fmt: skip
        reasons = corrections.add_reason(reasons, self._find_mixed(), corrections.MIXED)
        if not self._uses_jackknife:
            return self._jackknife.correct_loadings_by_bootstrap(estimates, errors**2, reasons)
        variances = widen(side.loadings.jackknife_variances, side.columns, estimates.shape[1])
        return self._jackknife.correct_loadings(estimates, variances, inflations, reasons)

    def _build_loadings(
        self, side: Side, inflations: np.ndarray, reasons: corrections.Reasons
    ) -> BootstrappedLoadings:
        def expand(values: np.ndarray) -> np.ndarray:
            return widen(values, side.columns, side.model.components_.shape[1])

        estimates = expand(side.components)
        errors = expand(np.sqrt(side.loadings.squares / (self._plan.size - 1)))
        ends = {method: expand(values) for method, values in side.loadings.ends.items()}
        correction = None
        if ends:
            correction = self._correct_loadings(side, estimates, errors, inflations, reasons)
        labels = Labels.of(side.model, self._sample.table.columns)
        return BootstrappedLoadings(
            "components", labels, estimates, errors, np.inf, self._level, ends,
            _correction=correction,
        )  # fmt: skip

    def build(self, sides: list[Side]) -> Any:
        model, count, is_coupled = self._model, self._count, len(sides) > 1
        strengths, ratios = self._replicates.get_statistics(is_ranked=self._is_ranked)
        if is_coupled:
            names = "singular_values", "correlations"
            estimates = [
                to_host(getattr(model, f"{name}_"))[:count].astype(float) for name in names
            ]
            domains = CORRELATION if all(model._is_whitened) else POSITIVE, CORRELATION
        else:
            names = "explained_variance", "explained_variance_ratio"
            estimates, domains = list(self._modes.get_estimates(model)), (POSITIVE, FRACTION)
        factors = np.ones(len(estimates[0]))
        if not (is_coupled and any(model._is_whitened)):
            autocorrelations = self._modes.autocorrelations[: len(factors)]
            factors = corrections.compute_baseline_factors(self._sample.model, autocorrelations)
        strength_correction = self._correct(factors * estimates[0], factors * strengths, domains[0])
        ratio_correction = self._correct(estimates[1], ratios, domains[1])
        inflations = (factors * estimates[0])[:count] / strength_correction.values
        components = tuple(
            self._build_loadings(side, inflations, strength_correction.reasons) for side in sides
        )
        fields = (
            self._labels.by_mode(self._mixing, "mixing", 1),
            self._labels.by_mode(self._find_mixed(), "mixed", True),
            self._plan.method,
            self._resampling.block_length if self._plan.method in BLOCK_METHODS else None,
            self._plan.size,
            self._build_statistic(names[0], strengths, strength_correction),
            self._build_statistic(names[1], ratios, ratio_correction),
        )
        if is_coupled:
            return CoupledBootstrap(*fields, components)
        losses = self._build_statistic("subspace_loss", self._replicates.losses, None)
        return Bootstrap(*fields, components[0], losses)
