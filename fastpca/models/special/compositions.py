"""Parts of a whole, and shapes (Jolliffe, Sections 13.2 and 13.3)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import place_of
from fastpca.inputs.tables import to_fitted_table, to_table
from fastpca.models.derived import Encoded, EngineOptions, real_values
from fastpca.operators.centered import result_type
from fastpca.operators.constant_columns import is_constant
from fastpca_kernels.matrices import slices


def log_ratios(table: Table, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's logarithms less their mean, and that mean."""
    values = real_values(table, model, is_checked=False)
    ratios, means = np.empty(values.shape), np.empty(len(values))

    def work(part: slice) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(values[part], out=ratios[part])
            means[part] = logs @ np.full(values.shape[1], 1 / values.shape[1])
            logs -= means[part, None]

    with NumpyBackend(values.size) as backend:
        backend.map_reduce(work, slices(len(values), max(2**15 // values.shape[1], 1)))
    if not np.isfinite(means).all():
        real_values(table, model)  # which refuses NaN and infinity
        row, column = map(int, np.unravel_index(values.argmin(), values.shape))
        cause = "Negative values in data" if values.min() < 0 else "A zero has no logarithm"
        raise ValueError(
            f"{cause}: X is {values.min():g} at {place_of(table, row, column)}, but {model} needs "
            "positive values. Replace zeros by a share of the detection limit, merge that part "
            "with another, or use fp.CorrespondenceAnalysis for counts."
        )
    return ratios, means


class OfLogRatios(EngineOptions, Encoded):
    resampling_unit: str | None = "rows"

    def _encode(self, table: Table) -> Table:
        return table._replace(values=log_ratios(table, type(self).__name__)[0])

    def _of_ratios(self, table: Table, ratios: np.ndarray) -> None:
        pca = self._pca(self._wanted(table, table.columns.size - 1), standardize=self.standardize)
        self._fit_pca(pca, table._replace(values=ratios))
        self._take(pca, table.columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@add_shared_entries()
@dataclass(repr=False, eq=False)
class CompositionalPCA(OfLogRatios):
    """PCA of compositional data, which are positive parts of a whole.

    It decomposes the centered log-ratios ``log(X) - log(X).mean(axis=1, keepdims=True)``, so the
    rows need not sum to 1. There are at most ``n_features - 1`` components. `inverse_transform`
    returns proportions that sum to 1.

    Parameters
    ----------
    standardize : bool, default=False
        Whether to divide each log-ratio by its standard deviation.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        Geometric mean of each part, normalized to sum to 1.
    mean_ : ndarray of shape (n_features,)
        Mean of each centered log-ratio.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    scale_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.3.
    * Aitchison, J. (1983). Principal component analysis of compositional data. *Biometrika*, 70,
      57-65.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.CompositionalPCA(1).fit([[1, 4, 2], [40, 10, 20], [2, 2, 2]]).components_.round(3) + 0
    array([[ 0.707, -0.707,  0.   ]])
    """

    _: KW_ONLY
    standardize: bool = False

    def _analyse(self, table: Table) -> None:
        ratios, log_means = log_ratios(table, type(self).__name__)
        if self.standardize:
            # A relative error of X is an absolute error of its logarithm, which is rounded again.
            stds = ratios.std(axis=0)
            magnitudes = abs(ratios).max(axis=0) + abs(log_means).max()
            is_fixed = is_constant(stds, 1.0, result_type(table.values.dtype))
            is_fixed |= is_constant(stds, magnitudes, float)
            ratios[:, is_fixed] = ratios[:, is_fixed].mean(axis=0)
        self._of_ratios(table, ratios)
        self.center_ = softmax(self.mean_)

    def _decode(self, values: np.ndarray) -> np.ndarray:
        return softmax(values, axis=1)


def _turned(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each rotated, but not reflected, to lie nearest the target."""
    left, _, right = np.linalg.svd(shapes.mT @ target)
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return shapes @ (left @ right)


def _landmarks(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Centred and of unit size, and their sizes."""
    shapes = real_values(table, "ShapePCA").reshape(-1, *table.columns.shape)
    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    if not (sizes := np.linalg.norm(shapes, axis=(1, 2))).all():
        raise ValueError(
            f"The landmarks of sample {table.rows.describe(int(sizes.argmin()))} all coincide, so "
            "it has no shape. Drop it."
        )
    return shapes / sizes[:, None, None], sizes


@add_shared_entries()
@dataclass(repr=False, eq=False)
class ShapePCA(OfLogRatios):
    """PCA of shape, after the removal of size.

    X has one of two forms. For a table of positive measurements, size is the geometric mean of a
    row, and shape is ``log(X / size)``. For landmarks of shape (n_samples, n_landmarks, 2 or 3),
    size is the root sum of squares about the centroid, and the shapes are aligned by Procrustes
    rotation. `inverse_transform` returns shapes of unit size.

    Attributes
    ----------
    allometry_ : ndarray of shape (n_components,)
        Correlation of each score with the logarithm of size.
    mean_ : ndarray of shape (n_features,)
        Mean shape.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.2.
    * Dryden, I.L. and Mardia, K.V. (1998). *Statistical Shape Analysis*. Chichester: Wiley.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[1, 4], [20, 20], [400, 100]]
    >>> model = fp.ShapePCA(1).fit(X)
    >>> model.size(X).round(3), model.allometry_.round(3)
    (array([  2.,  20., 200.]), array([1.]))
    """

    _target = cast(Any, None)  # the mean shape of landmarks

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        table = to_table(X, "X", dim, many_dimensions=True)
        if table.columns.shape[1:] not in [(), (2,), (3,)]:
            raise ValueError(
                f"X has {' x '.join(map(str, table.columns.shape))} values for each sample, but "
                "landmarks must come as samples by landmarks by 2 or 3 coordinates. Transpose it."
            )
        return table

    def _encode(self, table: Table) -> Table:
        if self._target is None:
            return super()._encode(table)
        shapes = _landmarks(table._replace(columns=self._input))[0]
        return table._replace(values=_turned(shapes, self._target).reshape(len(shapes), -1))

    def _decode(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self._target is None else values

    def _analyse(self, table: Table) -> None:
        if len(table.columns.shape) == 1:
            (values, logs), target = log_ratios(table, "ShapePCA"), None
            self._of_ratios(table, values)
        else:
            shapes, sizes = _landmarks(table)
            mean, logs = shapes[0], np.log(sizes)
            for _ in range(200):
                target = mean / np.linalg.norm(mean)
                mean = (aligned := _turned(shapes, target)).mean(axis=0)
                if abs(mean / np.linalg.norm(mean) - target).max() < 1e-10:
                    break
            points, dimensions = table.columns.shape
            most = points * dimensions - dimensions * (dimensions + 1) // 2
            pca, values = self._pca(self._wanted(table, most)), aligned.reshape(len(shapes), -1)
            self._fit_pca(pca, table._replace(values=values))
            self._take(pca, table.columns)
        logs = logs - logs.mean()
        products = self.components_ @ (logs @ values) * self._factors(True)[0]
        self._target, self.allometry_ = (
            target,
            products / (np.sqrt(logs @ logs * (len(logs) - 1)) or 1),
        )

    def size(self, X: Any) -> Any:
        """Return the size of each sample.

        Parameters
        ----------
        X : array-like
            Measurements or landmarks, in the form passed to `fit`.

        Returns
        -------
        array-like of shape (n_samples,)
            Geometric mean of the measurements, or centroid size of the landmarks.
        """
        self._require_fit()
        table = to_fitted_table(X, self._input, "ShapePCA")._replace(columns=self._input)
        sizes = (
            np.exp(log_ratios(table, "ShapePCA")[1])
            if self._target is None
            else _landmarks(table)[1]
        )
        return table.rows.wrap(sizes, None, "size")

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return super()._table() | {"with size": (self.allometry_, ".3f")}
