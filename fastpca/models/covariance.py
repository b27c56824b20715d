"""Principal components of a covariance or correlation matrix (Jolliffe, Chapter 2)."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse, to_host
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import to_goal
from fastpca.limits import require_within_limit
from fastpca.models.eigh import eigenpairs_of
from fastpca.models.fitting import FAINT, Fit
from fastpca.models.preparing import Preparation
from fastpca.models.projection import Mapping
from fastpca.models.recipe import Recipe
from fastpca.operators.centered import result_type
from fastpca.operators.constant_columns import is_constant
from fastpca.operators.square import Square
from fastpca.operators.tiles import widen
from fastpca.solvers.deflation import ComponentRequest, search_component_count
from fastpca_kernels.matrices import Array, double

MAX_NEGATIVE_RATIO = 1e-6  # a negative eigenvalue beyond this share of the first is no rounding


def is_indefinite(smallest: float, largest: float) -> bool:
    return bool(smallest < -MAX_NEGATIVE_RATIO * largest)


def _sum_positive_eigenvalues(backend: Backend, S: Any) -> float:
    backend.require_memory(
        32 * S.shape[0] ** 2,
        "Finding the total variance of an indefinite matrix",
        "Use fp.eigh for its eigenvalues alone.",
    )
    require_within_limit(
        "dense_order", S.shape[0], "The total variance of an indefinite matrix", "use fp.eigh"
    )
    return float(np.linalg.eigvalsh(to_host(Square(backend, S).to_dense())).clip(0).sum())


def _variances(backend: Backend, table: Table) -> Array:
    variances = backend.asarray(table.values.diagonal()).real.astype(float)
    if not (is_valid := (variances >= 0) & (variances < np.inf)).all():
        position = int(is_valid.argmin())
        raise ValueError(
            f"S is no covariance matrix: its diagonal is {float(variances[position])} at "
            f"{table.columns.describe(position)}. Variances must be finite and not negative."
        )
    return variances


def _scaled(backend: Backend, S: Any, scale: Array) -> Any:
    """``scale[:, None] * S * scale``."""
    if (scale == 1).all():
        return S
    if not is_sparse(S):
        return backend.asarray(S) * scale * scale[:, None]
    S = S.astype(double(S.dtype)).tocsr(copy=True)
    S.data *= scale[S.indices] * scale[S.tocoo(copy=False).row]
    return S


def fit_matrix(
    backend: Backend,
    table: Table,
    recipe: Recipe,
    weights: np.ndarray | None,
    mean: np.ndarray,
    samples: int | None,
    mask: Array = None,
) -> Fit:
    xp, size, dtype = backend.xp, table.columns.size, result_type(table.values.dtype)
    goal = to_goal(recipe.n_components, size, f"S is {size} x {size}", allow_share=True)
    table = table.loaded(backend)
    variances, is_pairwise = _variances(backend, table), mask is not None
    mask = xp.zeros(size, bool) if mask is None else mask
    if recipe.standardize:
        variances = variances * ~is_constant(variances**0.5, xp.asarray(mean), dtype)
    with (
        exceptions.suppress_warnings() if is_pairwise else nullcontext()
    ):  # a table's columns have been reported
        scale, factors = recipe.scales(variances, weights, mask, table.columns)
    total = float(variances @ (factors / scale) ** 2)
    multipliers = factors / scale * (variances > 0 if recipe.standardize else 1)
    scaled = table._replace(values=_scaled(backend, table.values, multipliers))
    indices = xp.flatnonzero(~mask)
    if len(indices) < size:  # beyond the rank, a masked feature would be an eigenvector
        unmasked = Axis((len(indices),))
        scaled = Table(scaled.values[indices[:, None], indices], unmasked, unmasked)
        goal = ComponentRequest(min(goal.count, len(indices)), goal.variance_ratio)

    if is_pairwise:  # which is often indefinite
        total = _sum_positive_eigenvalues(backend, scaled.values)
    negative_values: list[float] = []

    def attempt(count: int) -> tuple[np.ndarray, Any]:
        values, *found = eigenpairs_of(
            backend, scaled, None, count, "largest", recipe.options, double(dtype)
        )
        rounding = 16 * np.finfo(dtype).eps * abs(values[0])
        if values[-1] < -1e3 * rounding:
            negative_values.append(values[-1])
            exceptions.warn(
                f"S has a negative eigenvalue, {values[-1]:.3g}, as a rounded or pairwise "
                "covariance matrix can. Such variances are reported as zero."
            )
        return np.where(values > rounding, values, 0), found

    values, (vectors, info) = search_component_count(goal, total, attempt)
    if not is_pairwise and (negative_values or is_indefinite(total - values.sum(), values[0])):
        total = _sum_positive_eigenvalues(backend, scaled.values)
        if goal.variance_ratio is not None and not goal.count_required(values, total):
            with exceptions.suppress_warnings():
                values, (vectors, info) = search_component_count(goal, total, attempt)
    count = goal.count_required(values, total) or max(int(np.count_nonzero(values)), 1)
    values, components = xp.asarray(values[:count]), vectors[:count].conj()
    if len(indices) < size:
        components = widen(components, indices, size)
    faint = xp.flatnonzero(factors < FAINT * factors.max())
    slopes = components[:, :0].copy()
    if len(faint):
        columns = table.values[:, to_host(faint)]
        columns = backend.asarray(columns.toarray() if is_sparse(columns) else columns)
        slopes = (
            (components * (factors / scale))
            @ columns
            / xp.where(values > 0, values, np.inf)[:, None]
        )
    divisor = np.nan if samples is None else samples - recipe.ddof
    info = replace(info, residuals=info.residuals[:count])
    own, components = (
        Preparation(xp.asarray(mean), scale, factors, mask, variances),
        components.astype(dtype),
    )
    return Fit(
        Mapping(own, components, components, faint, slopes), values, total, samples, divisor, info
    )
