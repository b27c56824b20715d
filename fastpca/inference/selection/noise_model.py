"""Models a table as common factors plus independent noise, and whitens it by that noise.

Each column has its own noise variance, and each row its own scale. Rescaling rows and columns does
not change the rank of the factors, and it brings the spectrum of the noise close to that of
independent normal columns (Landa, Zhang and Kluger 2022).
"""

import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastpca.inference.selection.centered_table import CenteredTable, Vector
from fastpca.numerics.noise_edge import count_effective_samples, estimate_autocorrelations

MIN_NOISE_SHARE = 1e-10  # of a column's variance; below it the residual is rounding error
MIN_ROW_VARIANCE = 0.1  # relative to the mean row
MAX_FACTOR_ITERATIONS = 60
NOISE_TOLERANCE = 0.1  # in standard errors of a column's variance
DOMINANT_ROW_SHARE = 0.02  # of the noise's variance
MAX_TRIMMING_STEPS = 6
MIN_EXTREME_SQUARE = 16.0  # normal data seldom have larger squared standard scores
MOMENT_CELLS = 2**19  # residuals from which the tails and the persistence are estimated
RUN_LENGTH = 64  # successive rows in that sample
MIN_SERIES_LENGTH = 8
MIN_VISIBLE_RATIO = 0.25


def _measure_row_dispersion(residuals: Vector, dimension: int) -> tuple[float, float]:
    """The variance of the rows' sums of squares beyond that of independent columns, and in all.

    `residuals` span `dimension` dimensions, and are scaled here to unit variance in each. An excess
    within two standard errors is returned as zero.
    """
    n_rows = len(residuals)
    squares = residuals**2
    squares *= dimension / max(squares.sum() / n_rows, np.finfo(float).tiny)
    cumulants = np.vdot(squares, squares) / n_rows - 3 * (squares.mean(axis=0) ** 2).sum()
    observed = float(squares.sum(axis=1).var())
    excess = observed - (2 * dimension + float(cumulants))
    standard_error = np.sqrt(8 * dimension * (dimension + 2) / n_rows)
    return excess * (excess > 2 * standard_error), observed


@dataclass
class NoiseModel:
    """The noise that `rank` factors leave in `table`.

    `freedom` is the degrees of freedom of each column. With `has_samples` false the rows are only
    a square root of the covariance matrix, and the noise is taken to be normal.
    """

    table: CenteredTable
    freedom: float
    fixed_inflation: float | None = None
    has_samples: bool = True
    is_time_series: bool = False
    rank: int = 0
    parent: "NoiseModel | None" = None  # the model in whose noise the last factors were found
    _inflation: float = 1.0
    noise_variances: Vector = field(init=False)
    column_weights: Vector = field(init=False)
    _trimming_weights: Vector = field(init=False)
    _loadings: Vector = field(init=False)
    _modes: tuple[Vector, Vector] | None = None

    def __post_init__(self) -> None:
        self.noise_variances = self.table.variances
        self.column_weights = np.ones(self.table.n_columns)
        self._trimming_weights = np.ones(self.table.n_rows)
        self._loadings = np.zeros((self.table.n_columns, 0))
        self._fit_rows()

    @property
    def inflation(self) -> float:
        """The ratio of the samples to as informative a number of independent normal ones."""
        return self.fixed_inflation or self._inflation

    @property
    def effective_freedom(self) -> float:
        return self.freedom / self.inflation - self.rank

    @property
    def effective_columns(self) -> float:
        return float(self.column_weights.mean()) * (self.table.n_columns - self.rank)

    @property
    def max_rank(self) -> int:
        return min(round(self.freedom), self.table.n_columns)

    @property
    def is_testable(self) -> bool:
        """Whether the covariances outnumber the parameters (Ledermann 1937), and samples remain."""
        n_columns = self.table.n_columns
        return (n_columns - self.rank) ** 2 > n_columns + self.rank and self.effective_freedom >= 2

    def decompose(self, count: int) -> tuple[Vector, Vector]:
        """At most `count` eigenvalues in units of the noise variance, and loadings as columns."""
        count = min(count, self.max_rank)
        if self._modes is None or len(self._modes[0]) < count:
            scales = np.sqrt(self.column_weights / self.noise_variances)
            computed_count = max(count, self.rank + self.table.free_mode_count)
            eigenvalues, vectors = self.table.decompose(scales, min(computed_count, self.max_rank))
            self._modes = eigenvalues, vectors / scales[:, None]
        return self._modes[0][:count], self._modes[1][:, :count]

    def fit_factors(self, loadings: Vector) -> Self:
        """The noise beneath one factor for each column of `loadings`, which start the search."""
        noise = copy.copy(self)
        noise.table, noise.rank = copy.copy(self.table), loadings.shape[1]
        noise._modes = None
        noise.parent = self
        # Too few factors can drive a noise variance to zero, a local optimum for more factors.
        noise.noise_variances = self.table.variances
        noise._fit_columns(loadings)
        noise._fit_rows()
        return noise

    def count_visible_factors(self) -> int:
        """How many factors are not far below the noise of the noisiest column, in table units."""
        deviations = np.sqrt(self.noise_variances)[:, None]
        filters = np.linalg.qr(self._loadings / deviations)[0] / deviations
        covariances = self.table.apply_covariance(filters)
        # Of the table's regression on the factors' scores.
        variances = np.linalg.eigvals(
            np.linalg.solve(filters.T @ covariances, covariances.T @ covariances)
        ).real
        return int((variances > MIN_VISIBLE_RATIO * self.noise_variances.max()).sum())

    def _fit_columns(self, loadings: Vector) -> None:
        """Maximum-likelihood factor analysis, by subspace iteration from `loadings`."""
        table = self.table
        floor = MIN_NOISE_SHARE * table.variances
        tolerance = NOISE_TOLERANCE * np.sqrt(2 / self.freedom)
        for _ in range(MAX_FACTOR_ITERATIONS):
            deviations = np.sqrt(self.noise_variances)[:, None]
            basis = np.linalg.qr(loadings / deviations)[0]
            loadings = table.apply_covariance(basis / deviations)
            image = loadings / deviations
            explained = np.vecdot(basis, 2 * image - basis @ (basis.T @ image))
            previous = self.noise_variances
            # A projection leaves each column one minus its leverage of the noise variance.
            remaining_shares = np.maximum(1 - np.vecdot(basis, basis), 1e-6)
            variances = (table.variances - explained * previous) / remaining_shares
            self.noise_variances = np.clip(variances, floor, table.variances)
            if np.mean(np.log(self.noise_variances / previous) ** 2) < tolerance**2:
                break
        self._loadings = loadings

    def _limit_extreme_cells(self) -> None:
        """Lower the weights of rows with extreme cells, and of columns that have little else."""
        table = self.table
        # Two squared scores of this size in one row bring their columns to the detection limit.
        bound = max(np.sqrt(table.n_rows * table.n_columns), MIN_EXTREME_SQUARE)
        for step in range(MAX_TRIMMING_STEPS + 1 if table.n_rows > bound else 0):
            by_row, by_column = table.find_largest_squares()
            if by_column.max() <= bound or step == MAX_TRIMMING_STEPS:
                self.column_weights = bound / np.maximum(by_column, bound)
                break
            factors = np.where(by_row > bound, bound / 2 / np.maximum(by_row, bound), 1)
            self._trimming_weights = self._trimming_weights * factors
            table.set_row_weights(table.row_weights * factors)
        self.noise_variances = table.variances

    def _fit_rows(self, *, may_repeat: bool = True) -> None:
        """Weigh the rows by their residual variances, and measure what dependence remains."""
        if not self.has_samples or self.rank == self.table.n_columns:
            return
        table = self.table
        dimension = table.n_columns - self.rank
        indices = _choose_rows(table.n_rows, table.n_columns)
        scales = self.noise_variances**-0.5
        basis = np.linalg.qr(self._loadings * scales[:, None])[0]
        scores = table.project(basis * scales[:, None])
        residuals = table.get_rows(indices) * scales - scores[indices] @ basis.T
        excess, dispersion = _measure_row_dispersion(residuals, dimension)
        # Rows of independent columns differ by chance, and weighing by that would correlate
        # skewed columns. So the row variances shrink to their mean by the share that is chance.
        row_variances = np.ones(table.n_rows)
        if excess:
            row_squares = table.sum_row_squares(scales**2) - np.vecdot(scores, scores)
            row_squares = np.maximum(row_squares, MIN_NOISE_SHARE)
            row_variances += min(excess / dispersion, 1) * (row_squares / row_squares.mean() - 1)
        row_weights = self._trimming_weights / np.maximum(row_variances, MIN_ROW_VARIANCE)
        if table.set_row_weights(row_weights) and self.rank:
            self._fit_columns(self._loadings)
        # Dominant rows inflate the columns' variances, and so hide a part of their own.
        if may_repeat and row_variances.max() > DOMINANT_ROW_SHARE * table.n_rows and excess:
            if not self.rank:
                self.noise_variances = table.variances
            self._fit_rows(may_repeat=False)
            return
        if not self.rank:
            self._limit_extreme_cells()
        residuals *= np.sqrt(table.row_weights[indices])[:, None]
        excess = _measure_row_dispersion(residuals, dimension)[0]
        # The mean of z_i**2 * z_j**2, by which the variance of each correlation grows.
        self._inflation = 1 + excess / max(dimension * (dimension - 1), 1)
        if self.is_time_series and table.n_rows >= MIN_SERIES_LENGTH:
            correlations = estimate_autocorrelations(residuals, indices, table.n_rows, self.rank)
            self._inflation *= table.n_rows / count_effective_samples(
                correlations, table.n_rows, dimension
            )


def _choose_rows(n_rows: int, n_columns: int) -> NDArray[np.intp]:
    """All rows of a small table, and evenly spaced runs of rows of a large one."""
    run_count = max(MOMENT_CELLS // n_columns // RUN_LENGTH, 2)
    if n_rows <= run_count * RUN_LENGTH:
        return np.arange(n_rows)
    starts = np.linspace(0, n_rows - RUN_LENGTH, run_count).astype(np.intp)
    return (starts[:, None] + np.arange(RUN_LENGTH)).ravel()
