"""T² and the squared prediction error (SPE) of samples under models that were fitted without them.

The samples of a fit lie closer to its subspace than new ones, and have larger scores. Each fold's
model comes from the Gram matrix of the short axis, which is formed once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.inference.sample import Prepared
from fastpca.limits import require_within_limit
from fastpca.models.eigh import eigh
from fastpca.models.projection import whitening
from fastpca.operators.streamed_gram import build_gram_operator
from fastpca.operators.tiles import Tiles
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.svd import require_svd_memory
from fastpca_kernels.matrices import Array

FOLD_COUNT, MAX_FOLD_COUNT = 5, 50
MAX_LAPACK_ORDER = 400
MIN_RESOLVED_FRACTION = 1e-9  # of a sum of squares, in a difference of two such sums


class HeldOutDistances(NamedTuple):
    """In the order of the rows, and in the units of the model."""

    t2: np.ndarray
    spe: np.ndarray
    training_count: float  # the mean number of samples in a fold's fit


@dataclass(frozen=True)
class _Folds:
    membership: np.ndarray  # folds by held-out rows, 0 or 1
    sample_count: int
    n_components: int
    ddof: float
    is_centered: bool

    @property
    def training_counts(self) -> np.ndarray:
        return self.sample_count - self.membership.sum(axis=1)

    def compute_precisions(self, squares: Array, total_squares: Array, counts: Array) -> Array:
        """Each column's variance in all samples over that in a fold's fit; 0 if constant there."""
        is_varying = squares > MIN_RESOLVED_FRACTION * total_squares
        ratios = is_varying * total_squares / (squares + ~is_varying)
        return ratios * (counts - self.ddof) / (self.sample_count - self.ddof)


def _compute_leading_pairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The reciprocal roots of the largest eigenvalues, and the eigenvectors as columns."""
    order = len(matrix)
    if order > MAX_LAPACK_ORDER:
        values, vectors = eigh((matrix + matrix.T) / 2, count, tol=1e-5)
    else:
        values, rows = NumpyBackend(matrix.size).eigh(matrix, count)
        vectors = rows.T
    return whitening(values.clip(0)), vectors


def _get_rows(tiles: Tiles, positions: Array, count: int) -> tuple[Array]:
    """The rows of tall `tiles` at their `positions` among `count` rows of zeros."""
    rows = tiles.backend.xp.zeros((count, tiles.size))
    for part, tile in tiles:
        rows[positions[part]] = tile
    return (rows,)


def _hold_out_tall(
    prepared: Prepared, gram: np.ndarray, rows: np.ndarray, folds: _Folds
) -> tuple[np.ndarray, np.ndarray]:
    tiles = Tiles(prepared.data, np.sort(rows), prepared.columns, is_tall=True)
    positions = prepared.backend.xp.asarray(np.argsort(rows))
    held_out = to_host(tiles.total(_get_rows, (positions,), len(rows))[0])
    t2, spe = np.empty((2, len(rows)))
    for is_member, count in zip(folds.membership > 0, folds.training_counts, strict=True):
        block = held_out[is_member]
        training_gram = gram - block.T @ block
        if folds.is_centered:
            mean = -block.sum(axis=0) / count
            training_gram -= np.outer(count * mean, mean)
            block -= mean
        if prepared.standardised:
            precisions = folds.compute_precisions(training_gram.diagonal(), gram.diagonal(), count)
            block *= np.sqrt(precisions)
            training_gram *= np.sqrt(np.outer(precisions, precisions))
        factors, axes = _compute_leading_pairs(training_gram, folds.n_components)
        scores = block @ axes
        block -= scores @ axes.T
        t2[is_member] = (count - folds.ddof) * (scores**2 @ factors**2)
        spe[is_member] = np.vecdot(block, block)
    return t2, spe


def _sum_residual_squares(
    tiles: Tiles, folds: _Folds, filters: Array, scores: Array, is_standardized: bool
) -> tuple[Array]:
    """The SPE of wide `tiles`. Row i of fold f is predicted as ``scores[i] @ filters[f] @ X``."""
    xp = tiles.backend.xp
    membership, counts = xp.asarray(folds.membership), xp.asarray(folds.training_counts)[:, None]
    bounds = np.r_[0, folds.membership.sum(axis=1).cumsum()].astype(int)
    spe = xp.zeros(tiles.size)
    for _, tile in tiles:
        block = tile.T
        axes = (filters.reshape(-1, tiles.size) @ block).reshape(*filters.shape[:2], -1)
        precisions = xp.ones((len(counts), len(tile)))
        if is_standardized:
            fold_squares = membership @ (block * block)
            total_squares = fold_squares.sum(axis=0)
            squares = total_squares - fold_squares - counts * axes[:, -1] ** 2
            precisions = folds.compute_precisions(squares, total_squares, counts)
        for fold, rows in enumerate(map(slice, bounds[:-1], bounds[1:])):
            residuals = scores[rows] @ axes[fold]
            residuals -= block[rows]
            residuals *= residuals
            spe[rows] += residuals @ precisions[fold]
    return (spe,)


def _hold_out_wide(
    prepared: Prepared, gram: np.ndarray, folds: _Folds
) -> tuple[np.ndarray, np.ndarray]:
    """Standardized folds share the scales of all samples in their subspace, but not in the SPE."""
    order = np.sort(prepared.rows).searchsorted(prepared.rows)
    if (np.diff(order) < 0).any():
        gram = gram[np.ix_(order, order)]
    t2, spe = np.empty((2, len(gram)))
    # The last filter gives the mean of the fit, whose score is 1.
    filters = np.zeros((len(folds.membership), folds.n_components + 1, len(gram)))
    scores = np.ones((len(gram), folds.n_components + 1))
    for fold, is_member in enumerate(folds.membership > 0):
        count = folds.training_counts[fold]
        filters[fold, -1] = ~is_member * folds.is_centered / count
        mean_products = gram @ filters[fold, -1]
        mean_products -= mean_products @ filters[fold, -1] / 2
        products = gram[~is_member] - mean_products
        products -= mean_products[~is_member, None]
        factors, vectors = _compute_leading_pairs(products[:, ~is_member], folds.n_components)
        filters[fold, :-1, ~is_member] = vectors * factors
        scores[is_member, :-1] = fold_scores = products[:, is_member].T @ (vectors * factors)
        t2[is_member] = (count - folds.ddof) * (fold_scores**2 @ factors**2)
        squares = (gram.diagonal() - 2 * mean_products)[is_member]
        spe[is_member] = squares - np.vecdot(fold_scores, fold_scores)
    if prepared.standardised or spe.sum() < MIN_RESOLVED_FRACTION * gram.trace():
        tiles = Tiles(prepared.data, prepared.rows, prepared.columns, is_tall=False)
        arrays = map(prepared.backend.asarray, (filters, scores))
        (total,) = tiles.total(_sum_residual_squares, (), folds, *arrays, prepared.standardised)
        spe = to_host(total)
    return t2, spe.clip(0)


def _make_folds(prepared: Prepared, row_count: int, n_components: int) -> _Folds:
    """Runs of `row_count` rows, each of which takes about a fifth of the residual freedom."""
    sample_count = len(prepared.rows)
    freedom = sample_count - prepared.terms - n_components
    if freedom * MAX_FOLD_COUNT < 2 * row_count:
        raise ValueError(
            f"n_components={n_components} leaves too few of the {sample_count} samples to hold "
            "any out. Fit fewer components."
        )
    fold_count = max(FOLD_COUNT, FOLD_COUNT * row_count // freedom)
    fold_count = min(fold_count, MAX_FOLD_COUNT, row_count)
    labels = np.arange(row_count) * fold_count // row_count
    membership = (labels == np.arange(fold_count)[:, None]).astype(float)
    ddof = sample_count - prepared.divisor
    return _Folds(membership, sample_count, n_components, ddof, prepared.centred)


def compute_held_out_distances(
    prepared: Prepared, n_components: int, max_row_count: int
) -> HeldOutDistances:
    """Cross-validate in runs of rows; of tall data, at most `max_row_count` evenly spaced ones."""
    data, rows = prepared.data, prepared.rows
    order = min(len(rows), len(prepared.columns))
    require_svd_memory(prepared.backend, data.values, ComponentRequest(1), "gram", False)
    require_within_limit("dense_order", order, "control_chart", "select fewer features")
    operator = build_gram_operator(data, prepared.moments, prepared.centred, np.dtype(float))
    gram = to_host(operator.to_dense()) * operator.unit**2
    if data.is_tall and len(rows) > max_row_count:
        rows = rows[np.arange(max_row_count) * len(rows) // max_row_count]
    folds = _make_folds(prepared, len(rows), n_components)
    if data.is_tall:
        t2, spe = _hold_out_tall(prepared, gram, rows, folds)
    else:
        t2, spe = _hold_out_wide(prepared, gram, folds)
    return HeldOutDistances(t2, spe * prepared.unit**2, float(folds.training_counts.mean()))
