"""P-values for the fit of factor analysis and of common principal components.

The chi-squared limit of their likelihood ratios needs many independent normal samples for each
feature. These tests of the same hypotheses do not.
"""

import math
import operator

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, gammaincc, polygamma

from fastpca.numerics import row_whitening, sphericity
from fastpca.numerics.diagonalising import common_axes
from fastpca.numerics.group_scatter import GroupScatter
from fastpca.numerics.u_statistics import (
    RowGroups,
    compute_sign_flip_significance,
    multiply_flattened,
)

MAX_TOTAL_GROUPS = 96  # of rows, in all classes together
REFIT_TOLERANCE = 1e-3
MAX_REFIT_SWEEPS = 100
MAX_AUTOCORRELATION_ROWS = 4096


def compute_normal_factor_p_value(
    objective: float, n_samples: float, n_features: int, factor_count: int
) -> float:
    """For normal data, from a gamma distribution with the mean and variance of `objective`.

    Those are the moments of minus the log determinant of the residuals' correlation matrix, which
    is a sum of log beta variables, less one degree of freedom for each factor.
    """
    df = n_samples - 1 - factor_count
    halves = (df - np.arange(1, n_features - factor_count)) / 2
    if halves.min() <= 0:
        return math.nan
    fraction = 1 - factor_count / math.comb(n_features - factor_count, 2)
    mean = fraction * (digamma(df / 2) - digamma(halves)).sum()
    variance = fraction * (polygamma(1, halves) - polygamma(1, df / 2)).sum()
    return float(gammaincc(mean**2 / variance, objective * mean / variance))


def compute_factor_p_value(
    data: np.ndarray | GroupScatter, uniquenesses: np.ndarray, factor_count: int, *, is_series: bool
) -> float:
    """Test that the standardized `data` are uncorrelated but for `factor_count` factors.

    Divided by the unique deviations, such data are spherical but for that many leading modes.
    """
    n_features, scales = len(uniquenesses), np.sqrt(uniquenesses)
    if isinstance(data, np.ndarray):
        return sphericity.compute_row_significance(
            data / scales,
            np.ones((len(data), 1)),
            n_features,
            factor_count,
            is_series=is_series,
            is_diagonal=True,
        ).p_value
    data = data._replace(matrices=data.matrices / np.outer(scales, scales))
    eigenvalues, vectors = np.linalg.eigh(data.matrices.sum(axis=0))
    dimension, n_samples = n_features - factor_count, int((data.groups.indices >= 0).sum())
    ratios = eigenvalues[dimension:] / eigenvalues[:dimension].mean()
    added_df = sphericity.compute_nearness(ratios, dimension, n_samples) - factor_count
    return sphericity.compute_scatter_significance(
        data, vectors.T[dimension:], added_df / n_samples, is_diagonal=True
    ).p_value


def _whiten_rows(
    rows: np.ndarray, axes: np.ndarray, stds: np.ndarray, *, is_series: bool
) -> np.ndarray:
    """`rows` itself, unless there are few independent samples for each feature."""
    (n_samples, n_features), filters = rows.shape, axes.T / stds
    autocorrelation = 0.0
    if is_series:
        scores = rows[:MAX_AUTOCORRELATION_ROWS] @ filters
        autocorrelation = row_whitening.compute_pooled_autocorrelations(scores, 1)[0]
    scales_rows = n_features >= sphericity.MIN_SCALING_FEATURES
    is_short = row_whitening.needs_whitening(n_samples, n_features, autocorrelation)
    if not (is_short and (scales_rows or is_series)):
        return rows
    ones = np.ones((n_samples, 1))
    residuals = row_whitening.whiten_rows(
        rows @ filters, ones, 0, n_features, scales_rows=scales_rows, is_series=is_series
    )
    return np.asarray((residuals.values * stds) @ axes)


def _refit_axes(classes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The common axes, and the variance along them in each class."""
    dfs = np.array([len(rows) - 1.0 for rows in classes])
    matrices = np.array([rows.T @ rows for rows in classes]) / dfs[:, None, None]
    axes = common_axes(matrices, dfs, REFIT_TOLERANCE, MAX_REFIT_SWEEPS)[0]
    return axes, np.vecdot(axes @ matrices, axes)


def compute_common_axes_p_value(
    classes: list[np.ndarray], axes: np.ndarray, variances: np.ndarray, *, is_series: bool
) -> float:
    """Test that the scores on the fitted `axes` are uncorrelated in every class.

    `classes` holds the centered rows of each class, and `variances` those of its scores. Turning
    a pair of axes changes their correlations in all classes at once; the fit has used up that
    direction, so the test omits it.
    """
    whitened = [
        _whiten_rows(rows, axes, stds, is_series=is_series)
        for rows, stds in zip(classes, np.sqrt(variances), strict=True)
    ]
    if not all(map(operator.is_, classes, whitened)):
        classes, (axes, variances) = whitened, _refit_axes(whitened)
    first, second = np.triu_indices(len(axes), 1)
    sizes = np.array([len(rows) for rows in classes])[:, None]
    ratios = np.sqrt(variances[:, first] / variances[:, second])
    directions = np.sqrt(sizes) * (ratios - 1 / ratios)
    directions /= np.linalg.norm(directions, axis=0).clip(1e-300)
    max_groups = max(MAX_TOTAL_GROUPS // len(classes), 4)
    all_sums, fitted_sums, masks, null_mean, variance_factor = [], [], [], 0.0, 0.0
    for rows, class_variances, direction in zip(classes, variances, directions, strict=True):
        filters, correlations = axes.T / (np.sqrt(class_variances) * len(rows) ** 0.25), None
        if is_series:
            scores = rows[:MAX_AUTOCORRELATION_ROWS] @ filters
            correlations = row_whitening.compute_product_autocorrelations(scores)
        groups = RowGroups.build(len(rows), len(axes), correlations, max_groups)
        stacked = groups.stack(rows) @ filters
        sums = (stacked.mT @ stacked)[:, first, second]
        all_sums.append(multiply_flattened(sums))
        fitted_sums.append(sums * direction)
        masks.append(1 - groups.select_distant(np.ones((len(sums), len(sums)))))
        # Centering correlates all rows, by as much as the variance of their mean.
        inflation = 1 if correlations is None else 1 + 2 * np.sqrt(correlations).sum()
        null_mean += (1 - direction**2).sum() * inflation**2 / len(rows)
        variance_factor += groups.variance_factor / len(classes)
    products = block_diag(*all_sums) - multiply_flattened(np.concatenate(fitted_sums))
    products *= 1 - block_diag(*masks)
    return compute_sign_flip_significance(products, null_mean, variance_factor).p_value
