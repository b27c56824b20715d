"""Tests that a covariance matrix is spherical or diagonal, apart from some leading modes.

They compare the sum of squares of the sample matrix with its expectation, as John (1972) and
Schott (2005) did for normal data, and Chen, Zhang and Zhong (2010) for other distributions.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import pinvh
from scipy.special import betaincc

from fastpca.numerics import row_whitening
from fastpca.numerics.group_scatter import GroupScatter
from fastpca.numerics.row_whitening import Residuals
from fastpca.numerics.u_statistics import (
    RowGroups,
    Significance,
    compute_significance,
    multiply_flattened,
    multiply_scatter_matrices,
)

# With fewer features, the norm of a row says more about its direction than about its scale.
MIN_SCALING_FEATURES = 16
# Errors of the row scales reach as far as the squared autocorrelation exceeds this.
NEGLIGIBLE_CORRELATION = 0.02
MIN_RELATIVE_EIGENVALUE = 1e-13  # smaller ones are rounding errors of a scatter matrix


def compute_nearness(ratios: np.ndarray, dimension: int, df: float) -> float:
    """The degrees of freedom that a block of equal eigenvalues regains from nearby larger modes.

    This is Lawley's (1956) term, with the population values of the spiked model. `ratios` are the
    sample eigenvalues of those modes over the mean of the block, which has `dimension` values.
    """
    aspect_ratio = dimension / df
    half = (ratios - 1 - aspect_ratio) / 2
    excess = (half + np.sqrt((half**2 - aspect_ratio).clip(0))).clip(0)
    return float((1 / np.maximum(excess**2, max(aspect_ratio, 8 / df))).sum())


def compute_john_significance(eigenvalues: np.ndarray, dimension: int, df: float) -> Significance:
    """John's test for normal data, from a beta distribution with the exact mean and variance.

    `eigenvalues` are the nonzero ones among `dimension`.
    """
    shares = eigenvalues / eigenvalues.sum()
    size, order = df * dimension, df + dimension
    # Moments of the trace of a squared Wishart matrix. Its shares are independent of its trace.
    mean = (order + 1) / (size + 2)
    trace_variance = 4 * size * (2 * order**2 + size + 5 * order + 5)
    trace_square = (size * (order + 1)) ** 2 + trace_variance
    variance = trace_square / (size * (size + 2) * (size + 4) * (size + 6)) - mean**2
    minimum = 1 / min(df, dimension)
    if not variance > 0 or minimum >= mean:
        return Significance(0.0, 1.0)
    position, center = (np.array([shares @ shares, mean]) - minimum) / (1 - minimum)
    concentration = center * (1 - center) * (1 - minimum) ** 2 / variance - 1
    p_value = betaincc(
        center * concentration, (1 - center) * concentration, min(max(position, 0), 1)
    )
    return Significance(float(shares @ shares - mean) / math.sqrt(variance), float(p_value))


def compute_schott_significance(sum_squares: float, dimension: int, df: float) -> Significance:
    """Schott's test for normal data, from three exact cumulants of the squared correlations' sum.

    `sum_squares` counts each pair of features once.
    """
    pair_count, triple_count = math.comb(dimension, 2), math.comb(dimension, 3)
    variance = 2 * (df - 1) / (df**2 * (df + 2))
    pair_cumulant = 4 * variance * (df - 2) / (df * (df + 4))
    triple_cumulant = 2 * variance / (df * (df + 2))
    return compute_significance(
        sum_squares - pair_count / df,
        pair_count * variance,
        pair_count * pair_cumulant + 6 * triple_count * triple_cumulant,
    )


def _multiply_null_parts(
    diagonals: np.ndarray, axes: np.ndarray, dimension: int, *, is_diagonal: bool
) -> np.ndarray:
    """The inner products of the parts of the groups' scatter matrices that the null explains.

    `diagonals` are theirs after the projection Q off `axes`. The null explains multiples of Q, or
    if `is_diagonal` all matrices ``Q @ diag(d) @ Q``.
    """
    if not is_diagonal:
        traces = diagonals.sum(axis=1)
        return np.outer(traces, traces) / dimension
    if not len(axes):
        return np.asarray(diagonals @ diagonals.T)
    gram = (np.eye(axes.shape[1]) - axes.T @ axes) ** 2
    try:
        factors = np.linalg.solve(np.linalg.cholesky(gram + 1e-12 * np.eye(len(gram))), diagonals.T)
    except np.linalg.LinAlgError:
        return np.asarray(diagonals @ pinvh(gram) @ diagonals.T)
    return np.asarray(factors.T @ factors)


def _compute_projection_bias(residuals: Residuals, groups: RowGroups, dimension: int) -> float:
    """The null mean of the statistic that is due to the projection off `residuals.basis`."""
    basis, row_variance = residuals.basis, residuals.row_variance
    leverages = np.vecdot(basis, basis)
    noise_pairs = groups.select_distant(multiply_scatter_matrices(groups.stack(basis))).sum()
    noise_pairs -= 2 * leverages @ (2 - leverages)
    # Rows of unequal variance keep the covariances ``basis @ offsets.T + offsets @ basis.T``.
    offsets = residuals.compute_restored_squares()[:, None] * basis
    offsets -= basis @ (basis.T @ offsets + row_variance * np.eye(basis.shape[1])) / 2
    inner, diagonal = basis.T @ offsets, 2 * np.vecdot(offsets, basis)
    covariance_squares = 2 * (np.vdot(offsets, offsets) + np.vdot(inner, inner.T))
    return float(
        noise_pairs * row_variance**2 / dimension + covariance_squares - diagonal @ diagonal
    )


def compute_row_significance(
    values: np.ndarray,
    regressors: np.ndarray,
    n_features: int,
    mode_count: int = 0,
    *,
    is_series: bool,
    is_diagonal: bool = False,
    added_df: float = 0.0,
) -> Significance:
    """Test that the rows have a spherical covariance matrix but for `mode_count` leading modes.

    `regressors` are the columns whose effects have been fitted, such as ones for the mean. With
    `is_diagonal` the variances are free, and must have been estimated and divided out. Otherwise
    `values` may be the coordinates of the rows in a space of fewer than `n_features` dimensions.
    `added_df` is Lawley's term for smaller modes that `values` omit. The result is NaN if the
    leading modes have all the variance.
    """
    n_samples, dimension = len(values), n_features - mode_count
    if values.shape[1] > n_samples and not is_diagonal:
        eigenvalues, vectors = np.linalg.eigh(values @ values.T)
        values = vectors * np.sqrt(eigenvalues.clip(0))
    residuals, autocorrelation = None, 0.0
    if is_series:
        residuals = Residuals.build(values, regressors, mode_count)
        autocorrelation = abs(row_whitening.compute_pooled_autocorrelations(residuals.values, 1)[0])
    is_whitened = row_whitening.needs_whitening(n_samples, dimension, autocorrelation)
    scales_rows = is_whitened and dimension >= MIN_SCALING_FEATURES
    if scales_rows or (is_whitened and is_series):
        residuals = row_whitening.whiten_rows(
            values, regressors, mode_count, dimension, scales_rows=scales_rows, is_series=is_series
        )
    elif residuals is None:
        residuals = Residuals.build(values, regressors, mode_count)
    if (
        residuals.row_variance * residuals.df
        <= MIN_RELATIVE_EIGENVALUE * residuals.sum_squares.sum()
    ):
        return Significance(math.nan, math.nan)
    restored = residuals.restore_basis()
    correlations = row_whitening.compute_product_autocorrelations(restored) if is_series else None
    groups = RowGroups.build(n_samples, values.shape[1], correlations)
    gap = groups.gap
    if scales_rows and autocorrelation**2 > NEGLIGIBLE_CORRELATION:
        lag_count = math.log(NEGLIGIBLE_CORRELATION, min(autocorrelation**2, 0.99))
        gap = math.ceil(min(lag_count, n_samples / 8) * len(groups.indices) / n_samples)
    # The products of all rows vary as those of `residuals.df` independent ones.
    variance_factor = groups.variance_factor * (n_samples / residuals.df) ** 2
    groups = replace(groups, gap=gap, variance_factor=variance_factor)
    stacked = groups.stack(restored)
    features = stacked[:, :, : values.shape[1]]
    products = multiply_scatter_matrices(stacked) - _multiply_null_parts(
        np.einsum("gij,gij->gj", features, features),
        residuals.axes,
        dimension,
        is_diagonal=is_diagonal,
    )
    ratios = residuals.sum_squares * dimension / (residuals.row_variance * residuals.df)
    return groups.compute_significance(
        products,
        _compute_projection_bias(residuals, groups, dimension),
        (compute_nearness(ratios, dimension, residuals.df) + added_df) / residuals.df,
    )


def compute_scatter_significance(
    data: GroupScatter,
    removed_axes: np.ndarray | None = None,
    df_fraction: float = 0.0,
    *,
    is_diagonal: bool = False,
) -> Significance:
    """As `compute_row_significance` for many more rows than features, from the groups' matrices."""
    scatter = data.matrices
    removed_axes = np.zeros((0, scatter.shape[1])) if removed_axes is None else removed_axes
    if len(removed_axes):
        scatter = scatter - (scatter @ removed_axes.T) @ removed_axes
        scatter -= removed_axes.T @ (removed_axes @ scatter)
    products = multiply_flattened(scatter) - _multiply_null_parts(
        scatter.diagonal(axis1=1, axis2=2),
        removed_axes,
        scatter.shape[1] - len(removed_axes),
        is_diagonal=is_diagonal,
    )
    return data.groups.compute_significance(products, df_fraction=df_fraction - data.lost_fraction)
