"""Principal coordinates, or classical scaling (Jolliffe, Section 5.2)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist, squareform

from fastpca.backends.devices import move_argument_to_host, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import place_of
from fastpca.inputs.tables import to_table
from fastpca.models.embedding import Embedding
from fastpca.models.pca import PCA
from fastpca.models.spans import require_real
from fastpca.operators.constant_columns import snap_constant_columns
from fastpca.operators.similarity import Filler
from fastpca.solvers.signs import fix_signs

GIVEN = ("precomputed", "similarity")
ALIASES = {"manhattan": "cityblock", "l1": "cityblock", "bray": "braycurtis"}


@add_shared_entries()
@dataclass(repr=False, eq=False)
class PrincipalCoordinates(Embedding):
    """Principal coordinate analysis, or classical multidimensional scaling.

    It finds points in a few dimensions whose Euclidean distances approximate the distances D. The
    coordinates are the leading eigenvectors of ``-J @ D**2 @ J / 2``, times the square roots of the
    eigenvalues. J is the centering matrix.

    Parameters
    ----------
    n_components : int, float or None, default=2
        Number of coordinates, or the fraction of the variance that they must explain. None keeps
        all that have a positive eigenvalue.
    metric : str or callable, default="euclidean"
        "precomputed" if X holds distances, square or condensed; "similarity" if it holds
        similarities; or any metric of `scipy.spatial.distance.cdist` between its rows. "euclidean"
        gives the scores of a PCA without forming D. With any other metric between rows, the model
        stores a copy of X, and `save` writes it.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Coordinates of the training samples.
    eigenvalues_ : ndarray of shape (n_components,)
        Sum of squares of each coordinate, as in R's cmdscale.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        `eigenvalues_` over the sum of the positive eigenvalues. For more than 3000 samples it is
        NaN if some eigenvalues are negative, unless ``solver="full"``.
    smallest_eigenvalue_ : float
        It is negative if the distances are not Euclidean. It is an estimate if `spectrum_` is None.
    spectrum_ : ndarray of shape (n_samples,) or None
        All eigenvalues, if `metric` is not "euclidean" and there are at most 1000 samples, or 3000
        if some eigenvalues are negative.
    explained_variance_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 5.2.
    * Gower, J.C. (1966). Some distance properties of latent root and vector methods used in
      multivariate analysis. *Biometrika*, 53, 325-338.

    Examples
    --------
    >>> import fastpca as fp
    >>> D = [[0, 3, 9], [3, 0, 6], [9, 6, 0]]
    >>> fp.PrincipalCoordinates(1, metric="precomputed").fit_transform(D).round(6).T
    array([[-4., -1.,  5.]])
    """

    n_components: Any = 2
    _: KW_ONLY
    metric: Any = "euclidean"

    @property
    def _is_given(self) -> bool:
        return self.metric in GIVEN

    def _read(self, X: Any) -> tuple[Table, np.ndarray]:
        if self.metric == "precomputed" and getattr(X, "ndim", 2) == 1:
            X = squareform(np.asarray(move_argument_to_host(X)))
        table, values = super()._read(X)
        if self.metric in ("seuclidean", "mahalanobis"):
            values = snap_constant_columns(values, table.values.dtype)
        if self.metric == "precomputed":
            own = abs(values.diagonal())
            if values.min() < 0 or own.max() > 1e-6 * values[own.argmax()].max():
                at = (
                    np.unravel_index(values.argmin(), values.shape)
                    if values.min() < 0
                    else [own.argmax()] * 2
                )
                raise ValueError(
                    f"X is {values[tuple(at)]:g} at {place_of(table, *map(int, at))}, but "
                    "distances are not negative, and zero on the diagonal. Use metric='similarity' "
                    "for those."
                )
        return table, values

    def _measure(self, reference: np.ndarray) -> Callable[[Any, Any], np.ndarray]:
        metric, options = ALIASES.get(self.metric, self.metric), {}
        try:  # SciPy would take these two from each tile
            if metric == "seuclidean":
                variances = (reference - reference[0]).var(axis=0, ddof=1)
                options = {"V": np.where(variances > 0, variances, np.inf)}
            elif metric == "mahalanobis":
                options = {
                    "VI": np.linalg.pinv(np.atleast_2d(np.cov((reference - reference[0]).T)))
                }
            cdist(reference[:1], reference[:1], metric, **options)
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"metric={self.metric!r} does not apply ({error}). Use 'precomputed', "
                "'similarity', or a metric of scipy.spatial.distance.cdist."
            ) from None
        return lambda first, second: cdist(first, second, metric, **options)

    def _filler(self, reference: np.ndarray) -> Callable[[np.ndarray], Filler]:
        measure: Any = None if self._is_given else self._measure(reference)

        def of(values: np.ndarray) -> Filler:
            def fill(rows: slice, columns: slice, out: np.ndarray) -> None:
                tile = (
                    measure(values[rows], reference[columns]) if measure else values[rows, columns]
                )
                if self.metric == "similarity":
                    out[...] = tile
                else:
                    np.multiply(tile * -0.5, tile, out=out)

            return fill

        return of

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the coordinates of the samples.

        Parameters
        ----------
        X : array-like
            Data of shape (n_samples, n_features), or the distances or similarities, according to
            `metric`.

        Returns
        -------
        self
            The fitted model.
        """
        if self.metric != "euclidean":
            super().fit(X)
            self._axes: PCA | None = None
            return self
        pca, table = self._pca(self.n_components), to_table(X)
        require_real(table.values, type(self).__name__)
        scores = to_host(pca._fit(table, None, with_scores=True)).astype(float)
        is_kept = (values := to_host(pca.singular_values_) ** 2) > 0
        rank = int(is_kept.sum())
        factors = np.ones(len(values))
        factors[:rank] = fix_signs(NumpyBackend(0), scores.T[:rank])
        count = max(rank, 1) if self.n_components is None else len(values)
        total = pca.total_variance_ * (table.rows.size - 1) or 1.0
        self._keep(table, values[:count], scores[:, :count], total, pca.info_)
        self._axes, self._signs = pca, factors[:count]
        self._means = self._reference = self.spectrum_ = None
        self.smallest_eigenvalue_ = 0.0
        return self

    def _coordinates(self, table: Table) -> np.ndarray:
        if self._axes is None:
            return super()._coordinates(table)
        return to_host(self._axes._project(table))[:, : self.n_components_] * self._signs

    def _heading(self) -> list[str]:
        metric = getattr(self.metric, "__name__", self.metric)
        title = f"Principal coordinates of {self.n_samples_} samples, metric: {metric}"
        return [title, *self._describe_spectrum(), str(self.info_)]
