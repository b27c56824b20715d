"""The default null of parallel analysis: independent columns, each with its own noise variance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.inference.selection.centered_table import CenteredTable, Vector, load_table
from fastpca.inference.selection.deflation import GAP_SPAN, deflate_noise
from fastpca.inference.selection.noise_model import NoiseModel
from fastpca.inference.spectrum import Analysis
from fastpca.numerics import nulls
from fastpca.numerics.noise_edge import compute_edge_quantile
from fastpca.numerics.rules import leading_run

ALL_MODES_UP_TO = 128  # of more modes, the leading ones are compared
FIRST_MODE_COUNT = 20


@dataclass(frozen=True)
class NullComparison:
    """A statistic for each mode, and its value in each simulation of the null."""

    statistics: Vector
    simulations: Vector  # resamples by modes
    n_effective: int | None

    def count_significant(self, quantile: float) -> int:
        thresholds = np.quantile(self.simulations, quantile, axis=0)
        return leading_run(self.statistics > thresholds * (1 + 1e-9))

    def select(self, indices: slice | np.ndarray) -> "NullComparison":
        return NullComparison(
            self.statistics[indices], self.simulations[:, indices], self.n_effective
        )

    def concatenate(self, other: "NullComparison") -> "NullComparison":
        return NullComparison(
            np.r_[self.statistics, other.statistics],
            np.c_[self.simulations, other.simulations],
            other.n_effective,
        )


def run_simulation(
    backend_name: str,
    key: int,
    n_resamples: int,
    shape: tuple[int, int],
    simulate: Callable[[nulls.Simulation], Vector],
) -> Vector:
    """Run a null that reads no data. `shape` is the matrix's order and the number of modes."""

    def simulate_on_backend(backend: Backend) -> tuple[Vector]:
        return (simulate(nulls.Simulation(backend, key, n_resamples)),)

    workload = np.broadcast_to(0.0, (shape[0], 32 * shape[1]))
    return backends.run(backend_name, workload, simulate_on_backend, 0, n_resamples)[0]


def fit_noise_model(analysis: Analysis, key: int, n_effective: float | None) -> NoiseModel | None:
    """From the data, or else from all components. None without either, or with one feature."""
    model, sample = analysis.model, analysis.sample
    freedom, inflation = max(analysis.freedom(analysis.samples), 1), None
    if n_effective is not None:
        inflation = freedom / max(analysis.freedom(round(n_effective)), 1)
    if sample is None:
        spectrum = analysis.spectrum()
        if not spectrum.is_complete or spectrum.features < 2:
            return None
        assert spectrum.components is not None
        root = spectrum.components * np.sqrt(spectrum.values / analysis.total)[:, None]
        root = root[:, (root**2).sum(axis=0) > np.finfo(float).eps ** 2]
        scores = analysis.get_time_series()
        if scores is not None and len(scores) == analysis.samples:
            values = scores / np.linalg.norm(scores.astype(float), axis=0) @ root
            series = CenteredTable(values, model.backend, is_centered=model.center)
            return NoiseModel(series, freedom, fixed_inflation=inflation, is_time_series=True)
        row_count = max(min(round(freedom), root.shape[1]), 2)
        root = np.pad(root, [(0, max(row_count - len(root), 0)), (0, 0)])
        root_table = CenteredTable(root, model.backend, is_centered=False)
        return NoiseModel(root_table, freedom, fixed_inflation=inflation or 1.0, has_samples=False)

    def load(backend: Backend) -> tuple[CenteredTable | None]:
        return (load_table(sample.prepare(backend), model, key),)

    table = backends.run(sample.backend_name, sample.table.values, load)[0]
    if table is None:
        return None
    return NoiseModel(
        table,
        max(analysis.freedom(table.n_rows), 1),
        fixed_inflation=inflation,
        is_time_series=sample.time_order is not None,
    )


@dataclass(frozen=True)
class IndependentNull:
    """Compares the whitened eigenvalues with those of a correlation matrix of normal noise."""

    n_samples: float
    n_resamples: int
    quantile: float
    key: int
    deflate: bool | None

    def _simulate(self, noise: NoiseModel, count: int) -> Vector:
        """The leading eigenvalues of the whitened noise, as resamples by at most `count` modes."""
        freedom = max(math.floor(noise.effective_freedom + 1e-6), 1)
        n_columns = max(math.ceil(noise.effective_columns - 1e-6), 1)
        count = min(count, freedom, n_columns, noise.max_rank)
        shares = run_simulation(
            noise.table.backend_name,
            self.key,
            self.n_resamples,
            (min(freedom, n_columns), count),
            lambda simulation: nulls.simulate_correlation_shares(
                simulation, count, freedom, n_columns
            ),
        )
        return n_columns * shares

    def _count_samples(self, noise: NoiseModel) -> int:
        return round(1 + (self.n_samples - 1) / noise.inflation)

    def _compare_undeflated(
        self, noise: NoiseModel, eigenvalues: Vector, noise_modes: Vector
    ) -> NullComparison:
        """Each mode meets the largest eigenvalue of the noise, until one fails.

        Horn's comparison of mode j with the noise's mode j keeps too many after weak modes: if
        j - 1 modes are real, mode j is the largest of the noise.
        """
        rank = leading_run(eigenvalues > np.quantile(noise_modes[:, 0], self.quantile))
        eigenvalues = eigenvalues[: rank + noise_modes.shape[1]]
        simulations = noise_modes[:, np.maximum(np.arange(len(eigenvalues)) - rank, 0)]
        return NullComparison(eigenvalues, simulations, self._count_samples(noise))

    def _compare_deflated(
        self, noise: NoiseModel, noise_modes: Vector, count: int
    ) -> NullComparison:
        """The factors and the next mode meet the largest eigenvalue of the noise beneath them."""
        eigenvalues = noise.decompose(count)[0]
        orders = np.clip(np.arange(len(eigenvalues)) - noise.rank, 0, noise_modes.shape[1] - 1)
        decay = noise_modes.mean(axis=0)[orders] / noise_modes[:, 0].mean()
        simulations = self._simulate(noise, 1) * decay
        comparison = NullComparison(eigenvalues, simulations, self._count_samples(noise))
        parent = noise.parent
        if noise.is_testable or parent is None or not 0 < parent.rank < noise.rank:
            return comparison
        # So many factors leave no noise, and hence thresholds of zero. Report the preceding test.
        tested = self._compare_deflated(parent, noise_modes, count).select(slice(noise.rank))
        return tested.concatenate(comparison.select(slice(noise.rank, None)))

    def run(self, noise: NoiseModel, count: int, *, is_correlation: bool) -> NullComparison:
        """Compare at least `count` modes, as far as there are any, and all that stand out."""
        edge = compute_edge_quantile(noise.effective_freedom, noise.effective_columns, 0.5)
        eigenvalues, loadings = noise.decompose(count)
        while count < min(noise.max_rank, noise.effective_freedom) and eigenvalues[-1] > edge:
            count *= 2
            eigenvalues, loadings = noise.decompose(count)
        clear_count = leading_run(eigenvalues > 1.5 * edge)
        noise_modes = self._simulate(noise, max(count - clear_count, 1))
        comparison = self._compare_undeflated(noise, eigenvalues, noise_modes)
        rank = comparison.count_significant(self.quantile)
        if rank in (0, len(comparison.statistics)):
            return comparison
        if self.deflate is not False:
            noise = deflate_noise(
                noise, loadings[:, :rank], self.quantile, needs_gap=self.deflate is None
            )
        elif not is_correlation:
            noise = noise.fit_factors(loadings[:, :rank])
        if noise.rank > rank:
            deflated = self._compare_deflated(noise, noise_modes, max(count, noise.rank + GAP_SPAN))
            deflated = deflated.select(slice(rank, None))
            if deflated.count_significant(self.quantile) > noise.rank - rank:
                # What remains is more than noise, but has no gap: the undeflated null applies.
                deflated = deflated.select(slice(noise.rank - rank))
                deflated = deflated.concatenate(comparison.select(slice(noise.rank, None)))
            comparison = comparison.select(slice(rank)).concatenate(deflated)
        if is_correlation or noise.rank >= len(comparison.statistics):
            return comparison
        # Factors of features with little variance are not among the model's leading modes.
        visible_count, indices = (
            noise.count_visible_factors(),
            np.arange(len(comparison.statistics)),
        )
        indices[visible_count:] += noise.rank - visible_count
        return comparison.select(np.minimum(indices, len(indices) - 1))
