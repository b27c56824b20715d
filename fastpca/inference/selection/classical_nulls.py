"""Nulls with all of the data's variance: normal noise, permutations and red noise."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inference.sample import Prepared
from fastpca.inference.selection.independent_null import (
    ALL_MODES_UP_TO,
    FIRST_MODE_COUNT,
    NullComparison,
    run_simulation,
)
from fastpca.inference.spectrum import Analysis, Spectrum
from fastpca.limits import require_within_limit
from fastpca.numerics import nulls
from fastpca.numerics.permutation_null import simulate_permutations

CELLS_PER_ENTRY = 128


def _count_independent_samples(prepared: Prepared) -> float:
    """Preisendorfer's n (1 - r) / (1 + r), for the lag-one correlation r of the whole table."""
    tiles, samples, lagged, squares = prepared.tiles, len(prepared.rows), 0.0, 0.0
    for _, tile in tiles:
        block = tile if tiles.is_tall else tile.T
        lagged += float((block[1:] * block[:-1]).sum())
        squares += float((block * block).sum())
    correlation = lagged / squares + 1 / samples
    if correlation < 2 / samples**0.5:
        return samples
    return samples * (1 - correlation) / (1 + correlation)


@dataclass(frozen=True)
class ClassicalNull:
    """Compares the model's eigenvalues with those of simulated tables of its total variance."""

    analysis: Analysis
    null: str
    n_resamples: int
    quantile: float
    key: int
    n_effective: float | None
    deflate: bool

    def _count_samples(self) -> int:
        """The normal null's number of samples."""
        sample, sample_count = self.analysis.sample, self.n_effective or self.analysis.samples
        if not self.n_effective and sample and sample.time_order is not None:
            sample_count = backends.run(
                sample.backend_name,
                sample.table.values,
                lambda backend: (_count_independent_samples(sample.prepare(backend)),),
            )[0]
        return max(round(sample_count), min(self.analysis.model.n_samples_, 3))

    def _simulate_from_data(self) -> np.ndarray:
        sample, task = self.analysis.sample, f"null={self.null!r}"
        if sample is None:
            raise ValueError(f"{task} needs the data. Call parallel_analysis(model, X).")

        def simulate_on_backend(backend: Backend) -> tuple[np.ndarray]:
            prepared = sample.prepare(backend)
            required_bytes = 40 * len(prepared.rows) * len(prepared.columns)
            backend.require_memory(required_bytes, task, "Use the default null.")
            require_within_limit(
                "repeated_order", prepared.tiles.size, task, "use the default null"
            )
            table = to_host(prepared.tiles.block(slice(None), slice(None)))
            simulate = nulls.red if self.null == "red" else simulate_permutations
            return (simulate(nulls.Simulation(backend, self.key, self.n_resamples), table),)

        values = sample.table.values
        # The eigenvalues of a resample cost as much as reading about this many cells.
        eigenvalue_cells = CELLS_PER_ENTRY * min(values.shape) ** 2
        workload = self.n_resamples * max(eigenvalue_cells // math.prod(values.shape), 1)
        return to_host(
            backends.run(sample.backend_name, values, simulate_on_backend, 1, workload)[0]
        )

    def _simulate_normal(self, spectrum: Spectrum, count: int, freedom: int) -> np.ndarray:
        return run_simulation(
            self.analysis.model.backend,
            self.key,
            self.n_resamples,
            (min(freedom, spectrum.features), count),
            lambda simulation: nulls.normal(
                simulation, count, freedom, spectrum.weights, spectrum.is_correlation
            ),
        )

    def _deflate(
        self, simulations: np.ndarray, observed: np.ndarray, spectrum: Spectrum, freedom: int
    ) -> None:
        """Each eigenvalue meets the first of noise with the variance that earlier ones leave."""
        remaining_variances = self.analysis.total - np.r_[0, observed.cumsum()]
        for rank in range(1, len(observed)):
            if observed[rank - 1] <= np.quantile(simulations[:, rank - 1], self.quantile):
                break
            noise = replace(
                spectrum, weights=np.ones(spectrum.features - rank), is_correlation=False
            )
            shares = self._simulate_normal(noise, len(observed) - rank, freedom - rank)
            simulations[:, rank:] = shares * remaining_variances[rank]

    def run(self, mode_count: int | None) -> NullComparison:
        analysis, model = self.analysis, self.analysis.model
        sample_count = self._count_samples() if self.null == "normal" else None
        shares = None if self.null == "normal" else self._simulate_from_data()
        freedom = max(round(analysis.freedom(sample_count or model.n_samples_)), 1)
        is_small = min(freedom, model.n_features_in_) <= ALL_MODES_UP_TO
        count = mode_count or (ALL_MODES_UP_TO if is_small else FIRST_MODE_COUNT)
        while True:
            spectrum = analysis.spectrum(count)
            max_count = min(freedom, spectrum.features)
            if not spectrum.is_complete:
                max_count = min(max_count, len(spectrum.values))
            observed = np.r_[spectrum.values, np.zeros(max_count)][: min(count, max_count)]
            if shares is None or shares.shape[1] < len(observed):
                shares = self._simulate_normal(spectrum, len(observed), freedom)
            simulations = shares[:, : len(observed)] * analysis.total
            if self.deflate:
                self._deflate(simulations, observed, spectrum, freedom)
            comparison = NullComparison(observed, simulations, sample_count)
            if mode_count or comparison.count_significant(self.quantile) < count:
                return comparison
            count *= 2
