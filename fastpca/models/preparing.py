"""From a table to the matrix that is analysed: gaps, the baseline, scales and weights."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastpca import exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, to_host
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import Gaps, Policy, require_observed_baseline
from fastpca.inputs.seasons import Calendar
from fastpca.inputs.units import weight_by_units
from fastpca.inputs.values import Survey, survey
from fastpca.models.recipe import Recipe, checked_weights
from fastpca.numerics.completion import Filler, complete, require_real
from fastpca.numerics.filling import Filled, Filling, Iteration, fill
from fastpca.operators.anomalies import without_baseline
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.constant_columns import exclude_constant_columns
from fastpca.operators.moments import Moments
from fastpca.operators.scanning import FirstPassPlan
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.precision import select_gram_dtype
from fastpca_kernels.matrices import Array, double, slices

BY_MEANS = Filling(0, tol=1e-9)
FAINT = 1e-4  # dividing by a weight below this share of the largest would magnify rounding


class Preparation(NamedTuple):
    """What a model does to data before it projects them."""

    mean: Array
    scale: Array
    weights: Array
    mask: Array
    variances: Array  # of each feature, in its own units
    policy: Policy = Policy()
    calendar: Calendar | None = None
    terms: Array = None  # of the baseline
    filler: Filler | None = None


class Analysed(NamedTuple):
    preparation: Preparation
    data: CenteredMatrix  # scaled and weighted
    moments: Moments
    varies: Array  # which columns are neither constant nor masked
    table: Table  # on the backend, and without the gaps that were filled
    empty: Array | None  # which samples are left out
    samples: int
    divisor: float
    gaps: Gaps | None


def gap_mask(backend: Backend, data: CenteredMatrix, needed: Array) -> Array:
    """Which values are NaN, in the needed columns of the samples that count."""
    gaps = backend.xp.empty(data.values.shape, bool)
    for part in slices(len(gaps), max(backend.tile_elements // len(needed), 1)):
        gaps[part] = backend.xp.isnan(backend.asarray(data.values[part])) & needed
    if data.weights is not None:
        gaps[data.weights == 0] = False
    return gaps


def _learn_filling(
    found: Survey,
    table: Table,
    recipe: Recipe,
    weights: np.ndarray | None,
    timing: SeasonalDesignMatrix | None,
) -> Filled:
    data, needed = found.data, found.moments.valid_weight > 0
    backend, options = data.backend, recipe.missing
    require_real(data.values)
    backend.require_memory(
        data.values.size * (data.dtype.itemsize + 2),
        f"missing={recipe.policy.missing!r}, which works on a copy of X,",
        "Select a part of it, or drop the gaps.",
    )
    data = replace(
        data, values=backend.load(data.values) if is_chunked(data.values) else data.values
    )
    if not isinstance(options, Filling):
        options = Filling() if options == "fill" else BY_MEANS
    gaps = gap_mask(backend, data, needed)
    if timing is not None:
        require_observed_baseline(to_host(gaps), to_host(data.weights), timing, table)
    factors = checked_weights(weights, ~needed, table.columns)
    iteration = Iteration(
        data,
        gaps,
        recipe.center,
        timing,
        lambda squares: factors / recipe.divisors(squares, factors, table.columns),
        options.regularize,
        recipe.options.rng(),
        is_scaled=bool(recipe.standardize),
    )
    return fill(iteration, data, options)


def look_ahead(
    table: Table, recipe: Recipe, frequencies: np.ndarray | None, weights: np.ndarray | None,
    goal: ComponentRequest | None,
) -> FirstPassPlan:  # fmt: skip
    """What the first read can do for later steps. No `goal` is all modes."""
    values, timing, held = table.values, None, None
    if not is_chunked(values):
        solver = recipe.options.solver
        return FirstPassPlan(None if goal is None else select_gram_dtype(values, goal, solver))
    arithmetic: Any = double(values.dtype)
    if goal is not None:
        arithmetic = select_gram_dtype(values, goal, recipe.options.solver)
    if recipe.has_baseline:
        calendar = recipe.learn_calendar(table.rows, frequencies)
        timing = calendar.timing(table.rows, None if frequencies is None else frequencies > 0)
        arithmetic = None if arithmetic is None else double(arithmetic)
    if (
        not values.is_tall
        and recipe.standardize
        and (timing is not None or not recipe.is_correlation)
    ):
        arithmetic = None  # the scales are not yet known
    if weights is not None:
        held = np.flatnonzero(weights < FAINT * np.nan_to_num(weights).max())
    return FirstPassPlan(arithmetic, weights, recipe.is_correlation, timing, held)


def prepare(
    backend: Backend,
    table: Table,
    recipe: Recipe,
    frequencies: np.ndarray | None,
    weights: np.ndarray | None,
    has_own_weights: bool = False,
    goal: ComponentRequest | None = None,
    *,
    is_whitened: bool = False,
) -> Analysed:
    """`is_whitened` if the caller scales the principal components, which magnifies rounding too."""
    table, policy, calendar, timing, filler = (
        table.streamed(backend),
        recipe.policy,
        None,
        None,
        None,
    )
    if not (recipe.standardize or has_own_weights):
        weights = weight_by_units(weights, table.columns, recipe.center)
    ahead = look_ahead(table, recipe, frequencies, weights, goal)
    found = survey(backend, table, recipe.center, frequencies, policy, recipe.is_correlation, ahead)
    gaps, mask = found.gaps, found.moments.valid_weight == 0
    is_scaled = bool(recipe.standardize) or is_whitened
    samples = table.rows.size - (0 if found.empty_rows is None else int(found.empty_rows.sum()))
    counts = to_host(found.data.weights)
    divisor = recipe.divisor(samples, samples if counts is None else float(counts.sum()))
    if recipe.has_baseline:
        calendar = recipe.learn_calendar(table.rows, counts)
        timing = calendar.timing_on(backend, table, None if counts is None else counts > 0)
    if gaps is not None and policy.fills:
        if is_scaled:
            data, moments = exclude_constant_columns(found.data, found.moments, found.mean)
            found = found._replace(data=data, moments=moments)
        filler, rank, iterations, errors = _learn_filling(found, table, recipe, weights, timing)
        gaps = replace(gaps, rank=rank, iterations=iterations, errors=errors)
        table = table._replace(
            values=complete(backend, backend.load(table.values), filler, timing, mask)
        )
        with exceptions.suppress_warnings():
            found = survey(backend, table, recipe.center, frequencies, policy)
    data, moments = found.data, found.moments
    if timing is not None:
        data, moments = without_baseline(data, moments, timing)
    if is_scaled:
        data, moments = exclude_constant_columns(data, moments, found.mean)
    variances = moments.squares / divisor
    scale, factors = recipe.scales(variances, weights, mask, table.columns)
    terms = None if data.baseline is None else data.baseline.terms
    return Analysed(
        Preparation(found.mean, scale, factors, mask, variances, policy, calendar, terms, filler),
        replace(data, scale=data.scale * factors / scale),
        moments, data.scale > 0, table, found.empty_rows, samples, divisor, gaps,
    )  # fmt: skip
