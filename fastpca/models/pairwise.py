"""Principal components of covariances that were taken pair by pair (Jolliffe, Section 13.6)."""

from dataclasses import replace

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inputs.axes import Table
from fastpca.limits import require_within_limit
from fastpca.models.covariance import fit_matrix
from fastpca.models.fitting import Fit, goal_of
from fastpca.models.preparing import Analysed
from fastpca.models.recipe import Recipe
from fastpca.numerics.pairwise import pairwise_covariance


def fit_pairwise(analysed: Analysed, table: Table, recipe: Recipe) -> Fit:
    """`analysed` is the table with means in its gaps. The fit has no scores."""
    backend, own = analysed.data.backend, analysed.preparation
    xp, columns = backend.xp, np.flatnonzero(to_host(~own.mask))
    goal_of(analysed, recipe)
    require_within_limit("dense_order", len(columns), "missing='pairwise'", "use missing='fill'")
    data = replace(analysed.data, values=backend.load(table.values), scale=analysed.varies * 1.0)
    matrix, counts = pairwise_covariance(
        data, columns, recipe.center, recipe.ddof, recipe.is_correlation
    )
    if (is_short := counts < max(2, recipe.ddof + 1e-9)).any():
        pair = (
            table.columns.describe(int(columns[i]))
            for i in divmod(int(is_short.argmax()), len(columns))
        )
        raise ValueError(
            f"Features {' and '.join(pair)} of X share fewer than 2 samples, so they have no "
            "covariance. Use missing='fill'."
        )
    whole, at = xp.zeros((table.columns.size,) * 2), xp.asarray(columns)
    whole[at[:, None], at] = (matrix + matrix.T) / 2
    count = (
        min(analysed.samples, len(columns)) if recipe.n_components is None else recipe.n_components
    )
    square = Table(whole, table.columns, table.columns)
    fit = fit_matrix(
        backend, square, replace(recipe, n_components=count), to_host(own.weights), own.mean,
        analysed.samples, own.mask,
    )  # fmt: skip
    found = fit.mapping.preparation._replace(
        policy=own.policy, calendar=own.calendar, terms=own.terms
    )
    patterns = fit.mapping.patterns.astype(data.dtype)
    mapping = fit.mapping._replace(preparation=found, patterns=patterns, filters=patterns)
    return fit._replace(mapping=mapping, divisor=analysed.divisor, gaps=analysed.gaps)
