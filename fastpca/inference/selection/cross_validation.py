"""How well each further component predicts cells that it has not seen (Jolliffe, Section 6.1.5)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpca import backends, settings
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_positive
from fastpca.inference.deletions import deletion_factor
from fastpca.inference.labels import Labels
from fastpca.inference.sample import Prepared, Sample
from fastpca.inference.selection.parallel import ParallelOptions
from fastpca.inference.spectrum import Analysis, Axes, principal_axes
from fastpca.inputs.counts import check_integer
from fastpca.numerics import rules
from fastpca.numerics.persistence import PERSISTENT
from fastpca.numerics.secular import Downdates
from fastpca.solvers.problem import ConvergenceError
from fastpca_kernels.matrices import Array, slices

METHODS = ("eastment-krzanowski", "wold")
BLOCKS = 7
RED_NOISE_RESAMPLES = 200
NIPALS_STEPS = 300  # only a component of noise needs more, and that fails the test either way
NIPALS_SETTLED = 1e-7


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `cross_validate` found. Modes that cannot be tested are NaN.

    Attributes
    ----------
    n_components : int
    press : the sum of squared errors of prediction with the first m modes
    criterion : Eastment and Krzanowski's W, or Wold's R
    total : the sum of squares, which is `press` with no mode
    """

    n_components: int
    press: Any
    criterion: Any
    total: float


def _eastment_krzanowski(prepared: Prepared, axes: Axes, count: int) -> np.ndarray:
    """Cell (i, j) has the scores of the table without j, and the loadings of that without i."""
    backend, xp = prepared.backend, prepared.backend.xp
    singular, downdates = xp.asarray(axes.values), Downdates(backend, axes.values**2, count)
    sides = [(axes.left, deletion_factor(prepared)), (axes.right, 1.0)]
    (short, short_factor), (long, long_factor) = sorted(sides, key=lambda side: side[0].shape[1])
    rank, size = short.shape
    backend.require_memory(
        8 * count * size * rank, f"Cross-validating {count} components", "Fit fewer."
    )

    def without(vectors: Array, factor: float) -> Array:
        values, turned = downdates(vectors.T * (singular * factor))
        signs = xp.where(turned.diagonal(axis1=1, axis2=2) < 0, -1, 1)
        turned *= (signs * values**0.25)[:, :, None]
        return turned.swapaxes(0, 1)

    def hold(part: slice) -> None:
        held[:, part] = without(short[:, part], short_factor)

    def errors(part: slice) -> np.ndarray:
        tile, press = long[:, part], xp.empty(count)
        residual = (tile.T * singular) @ short
        for k, turned in enumerate(without(tile, long_factor)):
            term = turned @ short
            term *= tile.T @ held[k].T
            residual -= term
            press[k] = xp.vdot(residual, residual)
        backend.progress.advance(part.stop - part.start)
        return to_host(press)

    held, step = xp.empty((count, size, rank)), 128 * max(backend.tile_elements // 2**22, 1)
    needed = 8 * step * count * rank
    backend.map_reduce(hold, slices(size, step // 4), needed)
    backend.progress.begin(long.shape[1], "deletions")
    press = backend.map_reduce(errors, slices(long.shape[1], step), needed)
    if np.isnan(press).any():
        raise ConvergenceError("The secular equation did not settle. Use method='wold'.")
    return press


def _predicted(xp: Any, table: Array, seen: Array, start: Array) -> Array:
    """Each block's cells from a rank-one fit to the others, by alternating least squares.

    `table` is classes of rows x rows x columns, and `seen` classes x columns x blocks.
    """
    loadings = start[:, None] * xp.ones(seen.shape[2])
    for _ in range(NIPALS_STEPS):
        used = loadings * seen
        scores = table @ (used / xp.maximum((used * used).sum(axis=1, keepdims=True), 1e-300))
        weights = ((scores * scores).sum(axis=1, keepdims=True) * seen).sum(axis=0)
        before, fitted = (
            loadings,
            ((table.mT @ scores) * seen).sum(axis=0) / xp.maximum(weights, 1e-300),
        )
        loadings = fitted / xp.maximum(xp.sqrt((fitted * fitted).sum(axis=0)), 1e-300)
        if abs(loadings - before).max() < NIPALS_SETTLED:
            break
    return scores @ (fitted * (1 - seen)).mT


def _wold(prepared: Prepared, axes: Axes, limits: np.ndarray, blocks: int) -> np.ndarray:
    """Cell (i, j) is in block (i + j) modulo `blocks`, so rows that far apart share gaps.

    It ends with the first mode whose sum of squared errors exceeds its limit.
    """
    backend, xp, count = prepared.backend, prepared.backend.xp, len(limits)
    tiles = prepared.tiles  # a wide table is transposed, as a step's cost is mostly in its width
    backend.require_memory(
        32 * tiles.length * tiles.size, "Wold's cross-validation", "Use fewer cells."
    )
    table = xp.zeros((-(-tiles.length // blocks) * blocks, tiles.size))
    for part, tile in tiles:
        table[part] = tile
    table = table.reshape(-1, blocks, tiles.size).swapaxes(0, 1).copy()
    block_of = (xp.arange(blocks)[:, None] + xp.arange(tiles.size)) % blocks
    seen, press = (block_of[:, :, None] != xp.arange(blocks)).astype(float), np.full(count, np.nan)
    backend.progress.begin(count, "components")
    for k, component in enumerate((axes.right if tiles.is_tall else axes.left)[:count]):
        press[k] = float(((table - _predicted(xp, table, seen, component)) ** 2).sum())
        if press[k] > limits[k]:
            break
        table -= (table @ component)[:, :, None] * component
        backend.progress.advance(1)
    return press


@add_shared_entries(INFERENCE_ENTRIES)
def cross_validate(
    model: Any,
    X: Any,
    method: str = "eastment-krzanowski",
    *,
    cutoff: float = 1.0,
    blocks: int = BLOCKS,
) -> CrossValidation:
    """Choose the number of components by predicting held-out values.

    The columns keep the scales and weights of the fit. Both methods seldom keep noise, but they
    miss weak components that `parallel_analysis` finds. If the modes of a field or a dated table
    are autocorrelated, the result is limited to the number that `parallel_analysis` distinguishes
    from red noise.

    Parameters
    ----------
    method : {"eastment-krzanowski", "wold"}, default="eastment-krzanowski"
        The first predicts each value without its row and its column, and keeps the modes up to the
        last whose W exceeds `cutoff`. The second holds out diagonal blocks of values, and keeps
        modes while their R is below `cutoff`.
    cutoff : float, default=1.0
        Threshold of W or R. Krzanowski later suggested 0.9 for W.
    blocks : int, default=7
        Number of blocks in Wold's method, from 3 to 20.

    Returns
    -------
    CrossValidation
        Its `n_components` is the chosen number. `press`, the sum of squared prediction errors, and
        `criterion`, W or R, have one value for each mode, or NaN if it cannot be tested. `total` is
        the sum of squares of the data.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 6.1.5.
    * Eastment, H.T. and Krzanowski, W.J. (1982). Cross-validatory choice of the number of
      components from a principal component analysis. *Technometrics*, 24, 73-77.
    * Wold, S. (1978). Cross-validatory estimation of the number of components in factor and
      principal components models. *Technometrics*, 20, 397-405.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((80, 2)) @ rng.normal(0, 3, (2, 20)) + rng.standard_normal((80, 20))
    >>> fp.cross_validate(fp.PCA(6).fit(X), X).n_components
    2
    """
    settings.check_choice("method", method, METHODS)
    cutoff, blocks = check_positive(cutoff, "cutoff"), check_integer(blocks, "blocks", 3, 20)
    analysis = Analysis(model, X, "cross_validate")
    if analysis.sample is None:
        raise TypeError("X must be the data that the model was fitted to, not None.")
    result = validate(analysis.sample, method, cutoff, blocks)
    return replace(result, n_components=_limit_to_red_noise(analysis, result.n_components))


def _limit_to_red_noise(analysis: Analysis, count: int) -> int:
    """Persistent noise predicts its own neighboring samples, so its modes pass as components."""
    if not count or analysis.samples <= PERSISTENT * analysis.effective_samples()[:count].min():
        return count
    options = ParallelOptions(RED_NOISE_RESAMPLES, key=0)
    comparison = options.compare(analysis, count)
    assert comparison is not None
    return comparison.count_significant(options.quantile)


def validate(
    sample: Sample, method: str, cutoff: float = 1, blocks: int = BLOCKS, is_brief: bool = False
) -> CrossValidation:
    """With `is_brief`, Wold's method skips the modes after the first that fails: the slow ones."""
    model, labels = sample.model, Labels.of(sample.model)

    def job(backend: Backend) -> tuple[CrossValidation]:
        prepared = sample.prepare(backend)
        freedom, features = len(prepared.rows) - prepared.terms, len(prepared.columns)
        count = min(sample.count, freedom - 1, features - 1)
        if count < 1:
            raise ValueError(
                f"X has {len(prepared.rows)} samples of {features} features that vary, too few to "
                "predict one from the others."
            )
        is_wold = method == "wold"
        axes = principal_axes(sample, prepared, count if is_wold else None)
        count, total = min(count, len(axes.values)), model.total_variance_ * prepared.divisor
        modes = np.arange(1, count + 1)
        if is_wold:
            removed = np.r_[0, (axes.values[: count - 1] * prepared.unit) ** 2]
            left = np.maximum(total - removed.cumsum(), 1e-15 * total)
            limits = left / prepared.unit**2 * (cutoff if is_brief else np.inf)
            press = _wold(prepared, axes, limits, blocks) * prepared.unit**2
            criterion = press / left
            chosen = rules.leading_run(criterion < cutoff)
        else:
            press = _eastment_krzanowski(prepared, axes, count) * prepared.unit**2
            ratio = (freedom - modes) * (features - modes) / (freedom + 1 + features - 2 * modes)
            criterion = -np.diff(np.r_[total, press]) / np.maximum(press, 1e-30 * total) * ratio
            chosen = rules.last_above(criterion, cutoff)
        press, criterion = (
            labels.by_mode(values, name, np.nan)
            for values, name in [(press, "press"), (criterion, "criterion")]
        )
        return (CrossValidation(chosen, press, criterion, total),)

    table = sample.table
    replicates = 0 if method == "wold" else table.rows.size + table.columns.size
    return backends.run(sample.backend_name, table.values, job, sample.count, replicates)[0]
