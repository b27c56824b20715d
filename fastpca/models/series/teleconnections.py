"""Empirical orthogonal teleconnections (Jolliffe, Section 11.2.3)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.counts import limit_default, table_goal
from fastpca.models.fitting import Fit, faint_columns
from fastpca.models.linear import LinearModel
from fastpca.models.projection import Mapping, regress
from fastpca.models.series.base import FieldModel
from fastpca.models.spans import Span, span_of
from fastpca.solvers.deflation import ComponentRequest

EXHAUSTED = 1e-9  # of a cell's variance; less than this is left by rounding


def _base_points(
    axes: np.ndarray, values: np.ndarray, goal: ComponentRequest
) -> tuple[list[int], np.ndarray]:
    """For the matrix ``values[:, None] * axes``: the columns, and their orthonormal residuals.

    A column's criterion is ``r' G r / r' r`` for its residual r, where G is diagonal here.
    """
    squares = (values / values[0]) ** 2
    lengths, reach = (np.einsum("i,ij,ij->j", each, axes, axes) for each in (squares, squares**2))
    floor, roots, points = EXHAUSTED * lengths, squares**0.5, list[int]()
    basis, gains = np.empty((0, len(values))), list[float]()
    while goal.count_required(np.array(gains), squares.sum()) is None and (lengths > floor).any():
        criteria = np.divide(reach, lengths, out=np.zeros(len(reach)), where=lengths > floor)
        points.append(int((criteria >= criteria.max() * (1 - 1e-9)).argmax()))
        new = roots * axes[:, points[-1]]
        for _ in range(2):
            new -= basis @ new @ basis
        new /= np.linalg.norm(new)
        pulled = squares * new
        along, across = np.stack([new, pulled - basis @ pulled @ basis]) * roots @ axes
        gains.append(pulled @ new)
        lengths, reach = lengths - along**2, reach - 2 * along * across + gains[-1] * along**2
        basis = np.vstack([basis, new])
    return points, basis


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class EOT(FieldModel, LinearModel):
    """Empirical orthogonal teleconnections: modes that are tied to base points.

    Each base point j maximizes the variance that its series explains,
    ``sum(S[:, j]**2) / S[j, j]``, where S is the covariance matrix after regression on the earlier
    scores. The score is proportional to the residual series at that point, and the map is the
    regression of the field on the score. The original method corresponds to ``center=False``.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of modes, or the fraction of the variance that they must explain. "auto" is at most
        10, and None is all.

    Attributes
    ----------
    base_points_ : ndarray of shape (n_components,)
        Index of each base point among the features, flattened in C order. `summary` shows their
        labels.
    components_ : ndarray of shape (n_components, n_features)
        Maps of unit norm, each positive at its base point.
    scores_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_, n_samples_
    n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 11.2.3.
    * van den Dool, H.M., Saha, S. and Johansson, Å. (2000). Empirical orthogonal teleconnections.
      *J. Climate*, 13, 1421-1435.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.EOT(1).fit([[1, 2, 0], [0, 0, 0], [0, 2, 1], [-1, -4, -1]]).base_points_
    array([1])
    """

    resampling_unit = None

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Compute the teleconnections of X.

        Returns
        -------
        self
            The fitted model.
        """
        table = self._read(X, y, dim)
        goal = table_goal(
            self._get_n_components(), table.rows.size, table.columns.size, allow_share=True
        )

        def job(backend: Backend) -> tuple[Any, ...]:
            analysed, weighting = self._prepare(backend, table)
            return *self._solve(span_of(analysed, self._recipe()), goal), weighting

        fit, points, weighting = backends.run(self.backend, table.values, job, goal.count)
        self._keep(fit, table, weighting)
        self.base_points_ = points
        return self

    def _solve(self, span: Span, goal: ComponentRequest) -> tuple[Fit, np.ndarray]:
        analysed, values = span.analysed, span.values
        data, faint = analysed.data, faint_columns(analysed)
        axes = to_host(span.expand(np.eye(len(values)), float))
        points, basis = _base_points(axes, values, goal)
        count = limit_default(self._get_n_components(), len(points))
        if isinstance(count, int) and len(points) < count:
            raise ValueError(
                f"n_components={count} is too many: {len(points)} base points explain "
                f"all of X. Ask for at most {len(points)}."
            )
        lengths = np.linalg.norm(basis * values, axis=1, keepdims=True)
        coordinates = basis * values / lengths
        patterns, filters = coordinates @ axes, np.zeros((len(points), axes.shape[1]))
        filters[:, points] = np.linalg.inv(np.triu(patterns[:, points])).T
        scores = basis * lengths @ to_host(span.found.left)
        if analysed.empty is not None:
            scores[:, to_host(analysed.empty)] = np.nan
        slopes = np.empty((len(points), 0))
        if len(faint):
            slopes = coordinates @ to_host(regress(data, faint, span.found))
        place = data.backend.asarray
        maps = (place(each.astype(data.dtype)) for each in (patterns, filters))
        fit = Fit(
            Mapping(analysed.preparation, *maps, faint, place(slopes)),  # type: ignore[call-arg]
            place(lengths[:, 0] ** 2 / analysed.divisor), span.found.norm**2 / analysed.divisor,
            analysed.samples, analysed.divisor, span.info, place(scores.T.astype(data.dtype)),
            analysed.gaps,
        )  # fmt: skip
        return fit, np.array(points)

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        places = [self._columns.describe(point) for point in self.base_points_.tolist()]
        return super()._table() | {"base point": (np.array(places), "s")}
