"""The components of curves (Jolliffe, Section 12.3)."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fastpca import settings
from fastpca.backends import resources
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, check_number
from fastpca.inputs.labels import align_to_labels
from fastpca.limits import require_within_limit
from fastpca.models.derived import real_values
from fastpca.models.mapped import Mapped
from fastpca.numerics import bases

USUAL_FUNCTIONS = 25


def _own_grid(columns: Axis) -> Any:
    """The labels of the columns if they are numbers, and else even steps from 0 to 1."""
    labels = getattr(columns, "labels", None)
    if len(getattr(columns, "dims", ())) == 1 and columns.dims[0] in columns.coords:  # type: ignore[attr-defined]
        labels = columns.coords[columns.dims[0]].values  # type: ignore[attr-defined]
    if labels is not None and (labels := np.asarray(labels)).dtype.kind in "mM":
        return (labels - labels[0]) / np.timedelta64(1, "D")
    with suppress(TypeError, ValueError):
        if labels is not None:
            return labels.astype(float)
    return np.linspace(0, 1, columns.size)


@add_shared_entries()
@dataclass(repr=False, eq=False)
class FunctionalPCA(Mapped):
    """Functional PCA of curves. Each row of X is one curve, sampled on a grid.

    The components f are the eigenfunctions of the covariance function S:
    ``integral(S(s, t) * f(t) dt) = variance * f(s)``. A score is the integral of f times a centered
    curve.

    Parameters
    ----------
    grid : array-like of shape (n_features,) or None, default=None
        Increasing sampling points. None selects the column labels if they are numbers or dates (in
        days), and otherwise even steps from 0 to 1.
    basis : {"bspline", "fourier"} or None, default=None
        Basis, cubic splines or sinusoids, to which each curve is fitted first. None integrates by
        the trapezoidal rule.
    n_basis : int or None, default=None
        Number of basis functions. None means 25, or about half the grid points if that is fewer.
    period : float or None, default=None
        Period of periodic curves. With ``basis="fourier"``, None means the range of the grid plus
        one step.
    smoothing : float, default=0
        Roughness penalty. Each component satisfies
        ``integral(f**2) + smoothing * integral(f''**2) = 1``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Eigenfunctions, evaluated on the grid.
    grid_ : ndarray of shape (n_features,)
        Sampling points.
    explained_variance_, explained_variance_ratio_, singular_values_, mean_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.3.
    * Ramsay, J.O. and Silverman, B.W. (1997). *Functional Data Analysis*. New York: Springer.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> walks = np.random.default_rng(0).standard_normal((5000, 200)).cumsum(axis=1) / 200**0.5
    >>> fp.FunctionalPCA(2).fit(walks).explained_variance_.round(2)  # 4 / pi**2, and a ninth of it
    array([0.4 , 0.05])
    """

    _: KW_ONLY
    grid: Any = None
    basis: str | None = None
    n_basis: int | None = None
    period: float | None = None
    smoothing: float = 0
    ddof: float = 1

    def _points(self, columns: Axis) -> tuple[np.ndarray, float | None]:
        grid = align_to_labels(self.grid, columns.get_index(), "grid")
        points = np.asarray(_own_grid(columns) if grid is None else grid, float)
        if (
            points.shape != (columns.size,)
            or len(points) < 2
            or not (np.diff(points) > 0).all()
            or not np.isfinite(points).all()
        ):
            raise ValueError(
                f"grid must be {columns.size} rising numbers, one for each column of X, and X "
                f"needs two (n_features={columns.size}). Sort the columns, or pass grid."
            )
        span = points[-1] - points[0]
        if self.period is None:
            return points, span * len(points) / (
                len(points) - 1
            ) if self.basis == "fourier" else None
        if check_number(self.period, "period") <= span or self.basis == "bspline":
            raise ValueError(
                f"period must exceed the grid's span of {span:g}, and needs basis='fourier' or "
                "None. Drop a last column that repeats the first."
            )
        return points, float(self.period)

    def _expansion(self, points: np.ndarray, period: Any) -> tuple[bases.Basis, np.ndarray]:
        """Also the matrix that gives the coefficients of a curve."""
        settings.check_choice("basis", self.basis, ("bspline", "fourier"))
        least = 4 if self.basis == "bspline" else 1
        usual = max(min(USUAL_FUNCTIONS, len(points) // 2 | 1), least)
        count = check_integer(
            usual if self.n_basis is None else self.n_basis, "n_basis", least, len(points)
        )
        if self.basis == "bspline":
            basis = bases.splines(points, np.quantile(points, np.linspace(0, 1, count - 2)))
        else:
            basis = bases.fourier(points, count, period)
        left, singular, right = np.linalg.svd(basis.values, full_matrices=False)
        if singular[-1] < 1e-8 * singular[0]:
            raise ValueError(f"The grid cannot tell n_basis={count} functions apart. Use fewer.")
        return basis, left / singular @ right

    def _compute_metric_root(self) -> np.ndarray:
        return self._maps(*self._points(self._columns), smoothing=0)[0]

    def _maps(
        self, points: np.ndarray, period: Any, smoothing: float
    ) -> tuple[np.ndarray, np.ndarray]:
        widths = bases.cell_widths(points, period)
        if self.basis is None and not smoothing:
            return widths**0.5, widths**-0.5
        if self.basis is None:
            resources.require_memory(
                40.0 * len(points) ** 2, "Smoothing on the grid", "Pass a basis."
            )
            require_within_limit(
                "dense_order", len(points), "Smoothing on the grid", "pass a basis"
            )
            basis, fit = (
                bases.Basis(
                    np.eye(len(points)), np.diag(widths), bases.grid_roughness(points, period)
                ),
                None,
            )
        else:
            basis, fit = self._expansion(points, period)
        lower = np.linalg.cholesky(basis.products + smoothing * basis.roughness)
        backward = solve_triangular(lower, basis.values.T, lower=True)
        if fit is None:
            return widths[:, None] * backward.T, backward
        return fit @ solve_triangular(lower, basis.products, lower=True).T, backward

    def _analyse(self, table: Table) -> None:
        divisor = self._pca(1, ddof=self.ddof)._recipe().divisor(table.rows.size, table.rows.size)
        values, (points, period) = real_values(table, "FunctionalPCA"), self._points(table.columns)
        smoothing = check_number(self.smoothing, "smoothing")
        self._of_image(table, values, *self._maps(points, period, smoothing), divisor)
        self.grid_ = points
