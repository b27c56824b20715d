"""Finds the modes that stronger ones hide, by testing each against the noise that those leave."""

import numpy as np

from fastpca.inference.selection.centered_table import Vector
from fastpca.inference.selection.noise_model import NoiseModel
from fastpca.numerics.noise_edge import compute_edge_quantile
from fastpca.numerics.rules import leading_run

MAX_ROUNDS = 8
MAX_HIDDEN_MODES = 80  # in one round
MAX_MODES_WITHOUT_GAP = 12
GAP_SPAN = 4  # spacings of the following eigenvalues that a gap must exceed (Onatski 2010)
# In noise variances. Very many samples make the slightest misfit of the factors significant.
MIN_EIGENVALUE = 1.1


def _has_gap(eigenvalues: Vector, rank: int, max_rank: int) -> bool:
    following = eigenvalues[rank : rank + GAP_SPAN + 1]
    if len(following) < max(min(max_rank - rank, GAP_SPAN + 1), 2):
        return False
    return bool(eigenvalues[rank - 1] - following[0] > np.ptp(following))


def _find_significant_modes(noise: NoiseModel, quantile: float) -> tuple[int, Vector, Vector]:
    """The factors and the modes above the edge of their noise: count, eigenvalues and loadings."""
    edge = compute_edge_quantile(noise.effective_freedom, noise.effective_columns, quantile)
    extra_count = max(2 * GAP_SPAN, noise.table.free_mode_count)
    while True:
        count = min(noise.rank + extra_count, noise.max_rank)
        eigenvalues, loadings = noise.decompose(count)
        rank = noise.rank + leading_run(eigenvalues[noise.rank :] > max(edge, MIN_EIGENVALUE))
        if rank + GAP_SPAN < count or count == noise.max_rank or extra_count >= MAX_HIDDEN_MODES:
            return rank, eigenvalues, loadings
        extra_count = min(4 * extra_count, MAX_HIDDEN_MODES)


def _remove_surplus_factors(noise: NoiseModel, min_rank: int, quantile: float) -> NoiseModel:
    """A round may add too many modes, because those not yet fitted distort the noise variances."""
    while noise.rank > min_rank:
        smaller = noise.fit_factors(noise.decompose(noise.rank - 1)[1])
        if _find_significant_modes(smaller, quantile)[0] > smaller.rank:
            break
        noise = smaller
    return noise


def deflate_noise(
    noise: NoiseModel, loadings: Vector, quantile: float, *, needs_gap: bool
) -> NoiseModel:
    """The noise beneath the modes of `loadings`, and beneath all that then become significant.

    In a smoothly decaying spectrum, as of most fields, removing some modes makes further ones
    significant without end. With `needs_gap` they count only up to a gap in the spectrum, or if
    one more round leaves nothing but noise.
    """
    if needs_gap:
        quantile = 1 - (1 - quantile) / MAX_ROUNDS  # the rounds share the test's size
    accepted, is_accepted, follows_accepted = noise, True, False
    for _ in range(MAX_ROUNDS):
        noise = noise.fit_factors(loadings)
        rank = noise.rank
        if noise.is_testable:
            rank, eigenvalues, loadings = _find_significant_modes(noise, quantile)
        if is_accepted:
            accepted = noise
        elif rank == noise.rank and follows_accepted:
            return _remove_surplus_factors(noise, accepted.rank + 1, quantile)
        if rank in (noise.rank, noise.max_rank):
            break
        follows_accepted = is_accepted
        is_accepted = not needs_gap or _has_gap(eigenvalues, rank, noise.max_rank)
        if not is_accepted and rank > accepted.rank + MAX_MODES_WITHOUT_GAP:
            break
        loadings = loadings[:, :rank]
    return accepted
