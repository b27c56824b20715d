"""Principal components of a table: the statistics around the decomposition."""

from typing import NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import table_goal
from fastpca.inputs.gaps import Gaps
from fastpca.models.preparing import FAINT, Analysed
from fastpca.models.projection import Mapping, project, regress, whitening
from fastpca.models.recipe import Recipe
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverInfo
from fastpca.solvers.svd import compute_svd, require_svd_memory
from fastpca_kernels.matrices import Array


class Fit(NamedTuple):
    mapping: Mapping
    variances: Array
    total: float
    samples: int | None
    divisor: float
    info: SolverInfo
    scores: Array = None
    gaps: Gaps | None = None


def require_memory(backend: Backend, table: Table, recipe: Recipe, with_scores: bool) -> None:
    goal = table_goal(recipe.n_components, table.rows.size, table.columns.size, allow_share=True)
    require_svd_memory(backend, table.values, goal, recipe.options.solver, with_scores)


def goal_of(analysed: Analysed, recipe: Recipe) -> ComponentRequest:
    features = int((~analysed.preparation.mask).sum())
    return table_goal(recipe.n_components, analysed.samples, features, allow_share=True)


def faint_columns(analysed: Analysed) -> Array:
    weights = analysed.preparation.weights
    return analysed.data.backend.xp.flatnonzero((weights < FAINT * weights.max()) & analysed.varies)


def fit_table(analysed: Analysed, recipe: Recipe, is_weighted: bool, with_scores: bool) -> Fit:
    """`is_weighted` if the samples were given weights."""
    data, faint = analysed.data, faint_columns(analysed)
    xp, with_left = data.backend.xp, bool(len(faint)) or (with_scores and not is_weighted)
    svd_result = compute_svd(
        data, analysed.moments, recipe.center, goal_of(analysed, recipe), recipe.options, with_left
    )
    slopes = regress(data, faint, svd_result) if len(faint) else svd_result.right[:, :0].copy()
    variances, scores = xp.asarray(svd_result.values**2 / analysed.divisor), None
    mapping = Mapping(analysed.preparation, svd_result.right, svd_result.right, faint, slopes)
    factors = whitening(variances) if recipe.whiten else xp.ones(len(variances))
    if with_scores and is_weighted:  # the left vectors omit samples without weight
        scores = project(data.backend, analysed.table, mapping, factors)
    elif with_scores:
        scores = svd_result.left.T
        scores *= xp.asarray(svd_result.values) * factors
        if analysed.empty is not None:
            scores[analysed.empty] = np.nan
    return Fit(
        mapping,
        variances,
        svd_result.norm**2 / analysed.divisor,
        analysed.samples,
        analysed.divisor,
        svd_result.info,
        scores,
        analysed.gaps,
    )
