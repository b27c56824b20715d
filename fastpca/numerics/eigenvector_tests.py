"""Tests that the scores along a direction are uncorrelated with those in all other directions.

The statistic is the variance of the scores that a ridge regression on the other directions
explains. Without the ridge it is that of Hallin, Paindaveine and Verdebout (2010).
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.special import betaincc

from fastpca.backends.blas import blas_threads
from fastpca.numerics import row_whitening
from fastpca.numerics.group_scatter import GroupScatter
from fastpca.numerics.row_whitening import InnovationFilter, Residuals
from fastpca.numerics.u_statistics import (
    RowGroups,
    Significance,
    compute_significance,
    multiply_flattened,
)

MIN_RIDGE = 1e-10  # of each variance, so that dependent features are harmless


def _needs_ridge(dimension: int, df: float) -> bool:
    return 2 * dimension > df


def compute_normal_significance(
    eigenvalues: np.ndarray, cosines: np.ndarray, n_features: int, df: float
) -> Significance:
    """For normal data, from the nonzero `eigenvalues` and the direction's cosines with their axes.

    Given the other directions, the scores are uniform on a sphere of `df` dimensions.
    """
    dimension, squares = n_features - 1, cosines**2
    eigenvalues = eigenvalues / eigenvalues[0]
    variance = squares @ eigenvalues
    if len(eigenvalues) == n_features and not _needs_ridge(dimension, df):
        unexplained = min(1 / (variance * (squares @ (1 / eigenvalues))), 1)
        p_value = betaincc(dimension / 2, (df - dimension) / 2, 1 - unexplained)
        mean = dimension / df
        deviation = math.sqrt(2 * mean * (1 - mean) / (df + 2))
        return Significance(float(1 - unexplained - mean) / deviation, float(p_value))
    ridge = (eigenvalues.sum() - variance) / min(dimension, df)
    if not min(ridge, variance) > MIN_RIDGE**2:
        return Significance(0.0, 1.0)
    # With F = S / (S + ridge), the hat matrix of the other directions is F less a term of rank 1.
    factors = eigenvalues / (eigenvalues + ridge)
    null_square = max(1 - squares.sum(), 0.0)
    weights = squares * (1 - factors)
    inverse = weights.sum() + null_square
    m1, m2, m3 = (weights @ factors**power / inverse for power in (1, 2, 3))
    explained = 1 - ridge * (squares @ factors) / (inverse * variance)
    t1 = factors.sum() - m1
    t2 = factors @ factors - 2 * m2 + m1**2
    t3 = (factors**3).sum() - 3 * m3 + 3 * m1 * m2 - m1**3
    size = max(df, t1**2 / t2 + 1e-9)
    mean = t1 / size
    return compute_significance(
        explained - mean,
        2 * (t2 - t1 * mean) / (size * (size + 2)),
        8 * (t3 - 3 * t2 * mean + 2 * t1 * mean**2) / (size * (size + 2) * (size + 4)),
    )


def _factorize(scatter: np.ndarray, ridge: float) -> np.ndarray:
    diagonal = scatter.diagonal()
    increments = ridge + MIN_RIDGE * np.maximum(diagonal, MIN_RIDGE * diagonal.max() or 1.0)
    return np.asarray(np.linalg.cholesky(scatter + np.diag(increments)))


def _build_complement(direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vector of a reflection that maps a unit `direction` to an axis, and the other axes."""
    pivot = int(abs(direction).argmax())
    reflector = direction.copy()
    reflector[pivot] += math.copysign(1, direction[pivot])
    reflector *= math.sqrt(2) / np.linalg.norm(reflector)
    return reflector, np.delete(np.arange(len(direction)), pivot)


def _project_on_complement(values: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The coordinates of the last axis of `values` in the directions orthogonal to `direction`."""
    reflector, indices = _build_complement(direction)
    coordinates = values.take(indices, axis=-1)
    coordinates -= (values @ reflector)[..., None] * reflector[indices]
    return coordinates


def compute_row_significance(
    values: np.ndarray,
    regressors: np.ndarray,
    direction: np.ndarray,
    *,
    is_series: bool,
    n_features: int | None = None,
) -> Significance:
    """For any distribution. `regressors` are the columns whose effects have been fitted.

    `n_features` is needed if `values` and `direction` are coordinates in fewer dimensions.
    """
    n_samples, dimension = len(values), (n_features or values.shape[1]) - 1
    scores, others = values @ direction[:, None], _project_on_complement(values, direction)
    score_residuals = Residuals.build(scores, regressors)
    correlations = None
    if is_series:
        autocorrelation = row_whitening.compute_pooled_autocorrelations(scores, 1)[0]
        if row_whitening.needs_whitening(n_samples, dimension, autocorrelation):
            row_filter = InnovationFilter.fit(score_residuals.restore_basis(), 1)
            regressors = row_filter.apply(regressors)
            score_residuals = Residuals.build(row_filter.apply(scores), regressors)
            others = Residuals.build(row_filter.apply(others), regressors).values
        correlations = row_whitening.compute_product_autocorrelations(score_residuals.values)
    scores, basis, df = score_residuals.values, score_residuals.basis, score_residuals.df
    is_wide = others.shape[1] > n_samples
    scatter = others @ others.T if is_wide else others.T @ others
    ridge = scatter.trace() / min(dimension, df) if _needs_ridge(dimension, df) else 0.0
    lower = _factorize(scatter, ridge)
    groups = RowGroups.build(n_samples, 1, correlations)
    if is_wide:
        # The hat matrix is I - ridge * inverse(scatter + ridge), and I pairs no two rows.
        group_scores = np.zeros((n_samples + 1, len(groups.indices)))
        group_scores[groups.indices, np.arange(len(groups.indices))[:, None]] = 1
        whitened = solve_triangular(lower, group_scores[:-1] * scores, lower=True).T
        products = -ridge * multiply_flattened(whitened)
    else:
        sums = (groups.stack(scores).mT @ groups.stack(others))[:, 0]
        products = multiply_flattened(solve_triangular(lower, sums.T, lower=True).T)
    trace = len(lower) - (ridge and ridge * (dtrtri(lower, lower=True)[0] ** 2).sum())
    # The projection off the regressors correlates all rows; this restores what it removed.
    products += trace / df * multiply_flattened(groups.stack(scores * basis).sum(axis=1))
    groups = replace(groups, variance_factor=groups.variance_factor * (n_samples / df) ** 2)
    return groups.compute_significance(products)


def compute_scatter_significance(scatter: GroupScatter, direction: np.ndarray) -> Significance:
    """As `compute_row_significance`, for many more rows than features."""
    total = _project_on_complement(scatter.matrices.sum(axis=0), direction)
    lower = _factorize(_project_on_complement(total.T, direction), 0.0)
    sums = _project_on_complement(scatter.matrices @ direction, direction)
    with blas_threads(1):  # SciPy's idle threads would stall NumPy's
        products = multiply_flattened(solve_triangular(lower, sums.T, lower=True).T)
    return scatter.groups.compute_significance(products)
