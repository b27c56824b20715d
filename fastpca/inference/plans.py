"""Which resamples a bootstrap draws, and the route that solves them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastpca import settings
from fastpca.backends import Backend
from fastpca.inference import schemes
from fastpca.inference.arguments import check_resamples
from fastpca.inference.corrections import Jackknife
from fastpca.inference.leading_modes import LeadingModes, check_block_length, find_leading_modes
from fastpca.inference.refits import Refits, ResidualRefits
from fastpca.inference.reweighting import Reweighting, can_reweigh
from fastpca.inference.sample import Sample
from fastpca.solvers.options import SolverOptions
from fastpca_kernels.matrices import Draws

METHODS = ("auto", "rows", "circular", "stationary", "residual")
BLOCK_METHODS = ("circular", "stationary")


class Resampling(NamedTuple):
    """The resamples of a bootstrap, followed by the deletions of a jackknife."""

    scheme: schemes.Scheme
    block_length: int
    jackknife: Jackknife


@dataclass(frozen=True)
class Plan:
    method: str
    size: int
    block_length: int | None
    indices: np.ndarray | None
    key: int

    def is_serial(self, sample: Sample) -> bool:
        """Whether successive rows may be correlated."""
        if self.method == "residual":
            return sample.time_order is not None
        return self.method in BLOCK_METHODS and self.block_length != 1

    def _choose_lengths(self, modes: LeadingModes, row_count: int) -> tuple[int, int]:
        """Of the bootstrap's blocks and of the jackknife's."""
        if self.block_length is not None:
            block_length = check_block_length(self.block_length, row_count)
            return block_length, block_length
        block_length = 1
        if self.method in BLOCK_METHODS:
            block_length = modes.estimate_block_length(is_stationary=self.method == "stationary")
        return block_length, modes.estimate_deletion_length()

    def build_resampling(
        self, sample: Sample, backend: Backend, rows: np.ndarray, modes: LeadingModes
    ) -> Resampling:
        weights = None if sample.frequencies is None else sample.frequencies[rows]
        if self.method == "rows" and weights is not None and sample.repeat_counts is not None:
            counts = sample.repeat_counts[rows]
            areas = backend.asarray(weights / counts)  # all 1, except in T-mode
            scheme = schemes.by_frequency(backend, self.size, self.key, counts).carrying(areas)
            return Resampling(scheme, 1, Jackknife(modes, schemes.GROUPS))
        block_length, deletion_length = self._choose_lengths(modes, len(rows))
        if self.indices is None:
            draws = Draws(self.key, len(rows), block_length, self.method == "stationary")
            scheme = schemes.in_blocks(backend, self.size, draws)
        else:
            scheme = schemes.from_indices(backend, self.indices, rows, sample.table.rows.size)
        groups = schemes.jackknife_groups(
            len(rows), deletion_length, self.key, is_serial=self.is_serial(sample)
        )
        deletions = schemes.deleting(backend, groups)
        scheme = scheme.then(deletions, backend.xp)
        if weights is not None:
            scheme = scheme.carrying(backend.asarray(weights))
        return Resampling(scheme, block_length, Jackknife(modes, deletions.size))

    def route(self, sample: Sample, backend: Backend) -> tuple[Refits, Resampling]:
        prepared = sample.prepare(backend)
        modes = find_leading_modes(sample, prepared, is_serial=self.is_serial(sample))
        resampling = self.build_resampling(sample, backend, prepared.rows, modes)
        route: Refits
        if self.method == "residual":
            route = ResidualRefits(sample, prepared, resampling.scheme, self.key)
        else:
            route_type = Reweighting if can_reweigh(sample, prepared) else Refits
            route = route_type(sample, prepared, resampling.scheme)
        route.jackknife_start, route.extra_mode_count = self.size, modes.extra_mode_count
        return route, resampling


def make_plan(
    sample: Sample, size: Any, method: str, block_length: Any, indices: Any, random_state: Any
) -> Plan:
    settings.check_choice("method", method, METHODS)
    key = SolverOptions("auto", None, random_state).key()
    if indices is not None:
        if method != "auto" or block_length is not None:
            raise ValueError("indices fix the resamples, so leave out method and block_length.")
        indices = schemes.check_indices(indices, sample.table.rows.size)
        return Plan("indices", len(indices), None, indices, key)
    if method == "auto":
        method = "rows" if block_length is None and sample.time_order is None else "circular"
    if block_length is not None and method in ("rows", "residual"):
        raise ValueError(
            f"method={method!r} has no blocks. Leave out block_length, or use 'circular'."
        )
    if method == "residual" and sample.frequencies is not None:
        raise ValueError("method='residual' takes no sample_weight. Use method='rows'.")
    return Plan(method, check_resamples(size), block_length, None, key)
