"""Covariances from the samples that each pair of variables has in common (Jolliffe, 13.6)."""

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array, slices


def pairwise_covariance(
    data: CenteredMatrix, columns: np.ndarray, center: bool, ddof: float, by_correlation: bool
) -> tuple[Array, Array]:
    """The matrix of some columns, and the weight of the samples that each pair shares.

    Each pair has its own means, and `by_correlation` its own standard deviations, as in R's
    ``use = "pairwise.complete.obs"``.
    """
    backend, xp, size = data.backend, data.backend.xp, len(columns)
    backend.require_memory(
        64 * size**2, f"The pairwise covariances of {size} features", "Use missing='fill'."
    )
    rows = np.arange(len(data.values))
    rows = rows if data.weights is None else rows[to_host(data.weights) > 0]
    tiles, (counts, products, sums, squares) = Tiles(data, rows, columns), xp.zeros((4, size, size))
    for part in slices(len(rows), max(backend.tile_elements // size, 512)):
        block = tiles.block(part, slice(None))
        is_known = ~xp.isnan(block)
        roots = 1.0 if data.weights is None else xp.sqrt(data.weights[rows[part]])[:, None]
        block, known = xp.where(is_known, block, 0), is_known * roots
        weighted = block * roots
        counts += known.T @ known
        products += weighted.T @ weighted
        if center:
            sums += weighted.T @ known
        if by_correlation:
            squares += (weighted * block).T @ known
    with np.errstate(divide="ignore", invalid="ignore"):
        products -= sums * sums.T / counts
        if not by_correlation:
            return products / (counts - ddof), counts
        spreads = xp.sqrt(xp.maximum(squares - sums**2 / counts, 0))
        own = spreads.diagonal() / xp.sqrt(counts.diagonal() - ddof)
        varies = spreads > 1e-7 * xp.sqrt(squares)
        correlations = xp.where(varies & varies.T, products / spreads / spreads.T, 0)
        return correlations * own * own[:, None], counts
