"""Filling gaps by iterative SVD (Jolliffe, Section 13.6; DINEOF; Josse and Husson 2012).

Each iteration takes one step of subspace iteration from the last one's vectors, and replaces the
gaps by the reconstruction. Means, scales and the baseline are estimated again each time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.limits import require_iterative_components
from fastpca.numerics.completion import Filler, ridge_of
from fastpca.operators.anomalies import without_baseline
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.constant_columns import exclude_constant_columns
from fastpca.operators.moments import compute_moments
from fastpca.solvers.basis import draw_random_vectors, orthonormalize
from fastpca.solvers.problem import ConvergenceError
from fastpca_kernels.matrices import Array, slices

MOST_ITERATIONS = 20000
MOST_MOMENTUM = 0.9
HELD_OUT = 0.03  # of the values; of a small table, up to a tenth
MOST_CHECKED = 20000  # held-out values whose errors are measured
MIN_HELD_OUT_ROWS = 40  # the errors within one gap are not independent
GAIN = 0.003  # a smaller fall in the held-out error is not worth another mode
MARGIN = 0.5  # nor is a fall of less than this many standard errors
VALIDATION_TOL = 0.005
MAX_VALIDATION_ITERATIONS = 100  # for each rank
POLL_INTERVAL = 5  # iterations
ALWAYS_TRIED = 8  # modes


@dataclass(frozen=True)
class Filling:
    """Options for the low-rank imputation of missing values, to pass as `missing`.

    The imputation alternates between a truncated decomposition of the completed data and the update
    ``X[gaps] = (mean + scores @ components)[gaps]``. ``missing="fill"`` is the same as
    ``missing=Filling()``.

    Parameters
    ----------
    rank : int or None, default=None
        Number of components. None selects the number that best predicts held-out values.
    regularize : bool, default=True
        Whether to shrink each component by its fraction of noise, which reduces overfitting. False
        gives the DINEOF method.
    max_rank : int, default=100
        Largest rank to try if `rank` is None.
    tol : float, default=0.001
        The iteration stops when the change of the imputed values, relative to the standard
        deviation of the residuals, is below `tol`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.6.
    * Beckers, J.-M. and Rixen, M. (2003). EOF calculations and data filling from incomplete
      oceanographic datasets. *J. Atmos. Oceanic Technol.*, 20, 1839-1856.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.outer(np.arange(10.0), [1, 2, 3, 4])
    >>> X[5, 1] = np.nan
    >>> model = fp.PCA(1, missing=fp.Filling(rank=1)).fit(X)
    >>> model.fill(X)[5].round(1)
    array([ 5., 10., 15., 20.])
    """

    rank: int | None = None
    regularize: bool = True
    max_rank: int = 100
    tol: float = 1e-3

    def __post_init__(self) -> None:
        for name, value in [("rank", self.rank or 0), ("max_rank", self.max_rank)]:
            if not isinstance(value, Integral) or isinstance(value, bool) or value < 0:
                raise ValueError(f"{name} must be an integer that is not negative, not {value!r}.")
        if not isinstance(self.regularize, bool | np.bool_):
            raise ValueError(f"regularize must be True or False, not {self.regularize!r}.")
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1, not {self.tol!r}.")


class Filled(NamedTuple):
    filler: Filler
    rank: int
    iterations: int
    errors: np.ndarray


class Iteration:
    """A centred copy of the data, and the leading subspace of its last completion.

    Parameters
    ----------
    data : the values with their gaps, about the means of the rest
    gaps : which values to estimate
    factors_of : gives the factor of each column from its sum of squares
    is_scaled : whether those factors standardize
    """

    def __init__(
        self, data: CenteredMatrix, gaps: Array, center: bool, timing: SeasonalDesignMatrix | None,
        factors_of: Callable[[Array], Array], regularize: bool, rng: np.random.Generator,
        is_scaled: bool,
    ) -> None:  # fmt: skip
        self.backend, self.gaps, self.rng, self.steps = data.backend, gaps, rng, 0
        self._center, self._timing, self._factors_of = center, timing, factors_of
        self._is_scaled = is_scaled
        self._regularize, self._weights, self._origin = (
            regularize,
            data.weights,
            data.shift + data.offset,
        )
        xp, (samples, variables) = self.backend.xp, gaps.shape
        self.values = xp.empty(gaps.shape, data.dtype)
        width = min(variables, max(2048, self.backend.tile_elements // 8 // samples))
        height = max(self.backend.tile_elements // 8 // width, 1)
        self._tiles = [(a, b) for a in slices(samples, height) for b in slices(variables, width)]

        def copy(at: tuple[slice, slice]) -> None:
            tile = self.backend.asarray(data.values[at]) - self._origin[at[1]]
            self.values[at] = xp.where(xp.isnan(tile) | (data.scale[at[1]] == 0), 0, tile)

        self.backend.map_reduce(copy, self._tiles)
        self._roots = xp.ones(samples) if data.weights is None else xp.sqrt(data.weights)
        self._samples, self._variables = int((self._roots > 0).sum()), int((data.scale > 0).sum())
        self._freedom = self._samples - (center if timing is None else timing.size)
        self.most = max(min(self._freedom, self._variables) - 1, 0)  # leaves one for the noise
        self.scores, self.patterns = xp.empty((0, samples)), xp.empty((0, variables))
        self._squares = np.empty(0)
        self._last: Any = None

    def _measure(self) -> CenteredMatrix:
        moments = compute_moments(self.backend, self.values, self._weights, self._center)[1]
        scale = (moments.squares > 0).astype(float)
        data = CenteredMatrix(
            self.backend, self.values, moments.shift, moments.offset, scale, self._weights
        )
        if self._timing is not None:
            data, moments = without_baseline(data, moments, self._timing)
        if self._is_scaled:  # a column may hold nothing but the baseline
            mean = self._origin + moments.shift + moments.offset
            data, moments = exclude_constant_columns(data, moments, mean)
        self.mean, self.baseline = moments.shift + moments.offset, data.baseline
        self.factors = self._factors_of(moments.squares) * data.scale
        self._total = float(moments.squares @ self.factors**2)
        return replace(data, input_dtype=float)

    def _refine(self, data: CenteredMatrix, rank: int) -> None:
        """One step of subspace iteration, with a few vectors more than the rank."""
        xp, block = self.backend.xp, min(-(-(rank + 2 + rank // 8) // 4) * 4, self.most + 1)
        extra = draw_random_vectors(
            xp, self.rng, max(block - len(self.scores), 0), len(self._roots), float
        )
        left = xp.concatenate([self.scores[:block], extra]) * self._roots
        left = orthonormalize(xp, left, left[:0], lambda: self.rng)
        patterns = data.combine_rows(left * self._roots)
        scaled = patterns * self.factors
        squares, turn = self.backend.eigh(scaled @ scaled.T, block)
        self._squares = np.where(squares > 1e-14 * squares[0], squares, 0)
        lengths = np.sqrt(np.where(self._squares > 0, squares, np.inf))
        self.patterns = turn / xp.asarray(lengths)[:, None] @ patterns
        self.scores = data.combine_columns(self.patterns * self.factors**2)

    def _left(self, rank: int) -> float:
        return max(self._total - float(self._squares[:rank].sum()), 0)

    def ridge(self, rank: int) -> np.ndarray:
        if not (self._regularize and rank):
            return np.zeros(rank)
        size = self._samples * self._variables / min(self._freedom, self._variables)
        noise = size * self._left(rank) / ((self._freedom - rank) * (self._variables - rank))
        return ridge_of(self._squares[:rank], min(noise, float(self._squares[rank])))

    def step(self, rank: int, momentum: float = 0) -> tuple[float, float]:
        """How far the gaps moved, and the spread of the residuals, both as mean squares."""
        xp, data = self.backend.xp, self._measure()
        if rank:
            self._refine(data, rank)
        shrunk = self.scores[:rank].T / xp.asarray(1 + self.ridge(rank))
        left = xp.concatenate([shrunk, xp.ones((len(shrunk), 1))], axis=1)
        right, squares = xp.concatenate([self.patterns[:rank], self.mean[None]]), self.factors**2
        baseline, (last, self._last) = self.baseline, (self._last, (left, right, self.baseline))
        if momentum:  # on the factors, so that no second copy is needed
            left = xp.concatenate([(1 + momentum) * left, -momentum * last[0]], axis=1)
            right = xp.concatenate([right, last[1]])
            if baseline is not None:
                baseline = baseline._replace(
                    terms=baseline.terms + momentum * (baseline.terms - last[2].terms)
                )

        def update(at: tuple[slice, slice]) -> Array:
            change = left[at[0]] @ right[:, at[1]]
            if baseline is not None:
                change += baseline.block(*at)
            change -= self.values[at]
            change *= self.gaps[at]
            self.values[at] += change
            change *= change
            return (change @ squares[at[1]]).sum()

        self.steps += 1
        moved = float(self.backend.map_reduce(update, self._tiles))
        # Without noise there are no residuals to compare with, only rounding.
        least = (1e-8 if self.values.dtype == float else 1e-6) * self._total
        size = float((self._roots**2).sum()) * max(self._variables, 1)
        return moved, (self._left(rank) + least) / size

    def converge(
        self,
        rank: int,
        tol: float,
        max_iterations: int,
        should_stop: Callable[[], bool] | None = None,
    ) -> bool:
        """Iterate, and return whether the gaps settled. `should_stop` is polled periodically."""
        count, before, slow = int(self.gaps.sum()), np.inf, 0
        rounding = (8 * np.finfo(self.values.dtype).eps * float(abs(self.values).max())) ** 2
        for step in range(max_iterations):
            momentum = min(slow / (slow + 3), MOST_MOMENTUM)  # Nesterov's, once progress is slow
            moved, spread = self.step(rank, momentum)
            slow += slow > 0 or moved > 0.4 * before
            is_stuck = before <= moved <= count * rounding * float(self.factors.max()) ** 2
            if (moved * (1 - momentum) ** 2 <= count * tol**2 * spread or is_stuck) and (
                step > 1 or not rank
            ):
                return True
            before = moved
            if should_stop is not None and (step + 1) % POLL_INTERVAL == 0 and should_stop():
                break
        return False

    def filler(self, rank: int) -> Filler:
        terms = None if self.baseline is None else self.baseline.terms
        ridge = self.backend.xp.asarray(self.ridge(rank))
        return Filler(
            self._origin + self.mean, terms, self.patterns[:rank].copy(), self.factors, ridge
        )


def _choose_held_out_indices(
    gaps: np.ndarray, rows: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return flat indices of values to hide, in the shapes of other rows' gaps.

    Isolated values are easier to fill than a cloud, and would favor too high a rank. They are added
    only if the gaps are too few to give a usable sample.
    """
    gap_counts, width = gaps.sum(axis=1), gaps.shape[1]
    known_count = len(rows) * len(columns) - int(gap_counts.sum())
    min_count = int(max(min(1000, known_count / 10), 1))
    target_count = max(int(HELD_OUT * known_count), min_count)
    min_row_count = min(MIN_HELD_OUT_ROWS, len(rows) // 4)
    donors, candidates = np.flatnonzero(gap_counts), rng.permutation(rows)[: len(rows) // 2]
    batch_size = int(target_count / gap_counts[donors].mean() / 8) + 1
    batches, count, row_count = [np.empty(0, int)], 0, 0
    for batch in slices(len(candidates), batch_size):
        if count >= target_count and row_count >= min_row_count:
            break
        batch_rows = candidates[batch]
        hidden = gaps[rng.choice(donors, len(batch_rows))] & ~gaps[batch_rows]
        hidden[hidden.sum(axis=1) + gap_counts[batch_rows] >= len(columns)] = False
        row_indices, column_indices = np.nonzero(hidden)
        batches.append(batch_rows[row_indices] * width + column_indices)
        count += len(row_indices)
        row_count += int(hidden.any(axis=1).sum())
    extra_count = max(min_count - count, 0)
    isolated = rng.choice(rows, extra_count) * width + rng.choice(columns, extra_count)
    return np.unique(np.concatenate([*batches, isolated[~gaps.ravel()[isolated]]]))


def _compute_misfits(
    iteration: Iteration, truth: Array, rows: Array, columns: Array, ranks: range
) -> Array:
    """Return the errors at some positions of the last fit, truncated to each of `ranks`."""
    misfit, rank = truth - iteration.mean[columns], ranks[-1]
    if iteration.baseline is not None:
        timing, terms = iteration.baseline.timing.rows(rows), iteration.baseline.terms
        misfit -= terms[timing.seasons, columns]
        if timing.times is not None:
            misfit -= timing.times * terms[timing.get_slope_indices(), columns]
    parts = iteration.scores[:rank, rows] * iteration.patterns[:rank, columns]
    shrinkage = np.array([np.pad(1 / (1 + iteration.ridge(k)), (0, rank - k)) for k in ranks])
    return misfit - iteration.backend.xp.asarray(shrinkage) @ parts


def _select_rank(squared_errors: dict[int, np.ndarray]) -> int:
    """Return the lowest rank that is not clearly worse than the best.

    `squared_errors` has, for each rank, a sum for each sample with held-out values.
    """
    ranks = sorted(squared_errors)
    errors = np.array([squared_errors[rank] for rank in ranks])
    totals = errors.sum(axis=1)
    best = int(totals.argmin())
    standard_errors = (errors - errors[best]).std(axis=1) * errors.shape[1] ** 0.5
    margins = np.maximum(MARGIN * standard_errors, 2 * GAIN * totals[best]) + 1e-12 * totals[0]
    return ranks[int(np.argmax(totals <= totals[best] + margins))]


def _validate_ranks(
    iteration: Iteration, data: CenteredMatrix, max_rank: int
) -> tuple[int, np.ndarray]:
    """Return the rank that best predicts held-out values, and the relative error of each rank.

    Each fit must converge, because high ranks overfit only in later iterations. The ranks grow by
    half. Those between them are estimated by truncation, which is optimistic, so the most
    promising one is then fitted too.
    """
    xp, rng, values, gaps = data.backend.xp, iteration.rng, iteration.values, iteration.gaps
    counted = (
        np.arange(len(gaps)) if data.weights is None else np.flatnonzero(to_host(data.weights))
    )
    hidden = _choose_held_out_indices(
        to_host(gaps), counted, np.flatnonzero(to_host(data.scale)), rng
    )
    if not len(hidden):
        return 0, np.ones(1)
    at = tuple(map(xp.asarray, np.divmod(rng.permutation(hidden), gaps.shape[1])))
    truth, (rows, columns) = values[at], (indices[:MOST_CHECKED] for indices in at)
    values[at], gaps[at] = 0, True
    row_groups = np.unique(to_host(rows), return_inverse=True)[1]
    estimates: dict[int, np.ndarray] = {}
    fitted: dict[int, np.ndarray] = {}
    weights: Array = None

    def fit_rank(rank: int) -> None:
        nonlocal weights
        history: list[float] = []

        def is_overfitting() -> bool:
            """Whether the error is rising and above the best, so that this rank cannot win."""
            if not fitted:
                return False
            ranks = range(rank, rank + 1)
            misfit = _compute_misfits(iteration, truth[:MOST_CHECKED], rows, columns, ranks)
            history.append(float(((misfit * weights) ** 2).sum()))
            best = min(squares.sum() for squares in fitted.values())
            return len(history) > 1 and history[-1] > max(history[-2], best)

        iteration.converge(rank, VALIDATION_TOL, MAX_VALIDATION_ITERATIONS, is_overfitting)
        weights = iteration.factors[columns] if weights is None else weights
        ranks = range(min(max(len(estimates) - 1, 0), rank), rank + 1)
        misfits = _compute_misfits(iteration, truth[:MOST_CHECKED], rows, columns, ranks)
        squares = {
            k: np.bincount(row_groups, misfit**2)
            for k, misfit in zip(ranks, to_host(misfits * weights), strict=True)
        }
        previous = ranks[0]
        if previous in fitted:
            # If the added modes explain nothing, any gain is that of more iterations.
            is_converging = (
                squares[previous].sum() <= (1 + 2 * GAIN) * squares[rank].sum()
                and squares[previous].sum() < fitted[previous].sum()
            )
            fitted[previous] = squares[previous] = (squares if is_converging else fitted)[previous]
        estimates.update(squares)
        fitted[rank] = squares[rank]

    fit_rank(rank := 0)
    while rank < max_rank and fitted[rank].sum() > 1e-12 * fitted[0].sum():
        fit_rank(rank := min(rank + max(rank // 2, 1), max_rank))
        if rank >= max(ALWAYS_TRIED, 3 * _select_rank(fitted)):  # the errors have plateaus
            break
    if (candidate := _select_rank(estimates)) not in fitted:
        fit_rank(candidate)
    values[at], gaps[at] = truth, False
    errors = np.sqrt([squares.sum() for squares in estimates.values()])
    return _select_rank(fitted), errors / errors[0] if errors[0] else np.ones(1)


def fill(iteration: Iteration, data: CenteredMatrix, options: Filling) -> Filled:
    rank, errors = options.rank, np.empty(0)
    if rank is None:
        rank, errors = _validate_ranks(iteration, data, min(options.max_rank, iteration.most))
    elif rank > iteration.most:
        raise ValueError(
            f"Filling(rank={rank}) is too high: that many modes reproduce X whatever its gaps "
            f"hold. Use at most {iteration.most}."
        )
    require_iterative_components(rank, "Filling gaps")
    if not iteration.converge(rank, options.tol, MOST_ITERATIONS):
        raise ConvergenceError(
            f"Filling from {rank} modes has not settled in {MOST_ITERATIONS} iterations. Pass "
            "missing=fp.Filling(...) with a lower rank, regularize=True or a larger tol."
        )
    return Filled(iteration.filler(rank), rank, iteration.steps, errors)
