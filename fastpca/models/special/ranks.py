"""PCA of ranks (Jolliffe, Section 13.1)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.models.derived import Encoded, EngineOptions, real_values
from fastpca_kernels.matrices import slices


@add_shared_entries()
@dataclass(repr=False, eq=False)
class RankPCA(EngineOptions, Encoded):
    """PCA of ranks, which decomposes Spearman's correlation matrix.

    The result is invariant to increasing transformations of the features. Tied values get their
    mean rank. `transform` and `inverse_transform` interpolate between the training values and their
    ranks, so the model stores each feature's distinct values, and `save` writes them.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Mean of each feature's ranks.
    scale_ : ndarray of shape (n_features,)
        Standard deviation of each feature's ranks.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.1.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[1, 1], [2, 10], [3, 100], [4, 1000]]
    >>> fp.RankPCA(1).fit(X).explained_variance_ratio_.round(3)
    array([1.])
    """

    standardize = True
    resampling_unit = "rows"

    _needs_common_units = False

    def _analyse(self, table: Table) -> None:
        values = real_values(table, "RankPCA", is_scaled=True)
        ranks, samples = np.empty(values.shape[::-1]), len(values)
        scales: list[Any] = [None] * len(ranks)

        def work(part: slice) -> None:
            columns = np.ascontiguousarray(values[:, part].T)
            order = columns.argsort()
            order += np.arange(0, order.size, samples)[:, None]
            ordered, is_new = columns.ravel()[order], np.ones(order.shape, bool)
            np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
            starts = np.flatnonzero(is_new)
            counts = np.diff(starts, append=order.size)
            own = np.array([ordered.ravel()[starts], starts % samples + (counts + 1) / 2])
            ranks[part].ravel()[order.ravel()] = own[1].repeat(counts)
            ends = [0, *is_new.sum(axis=1).cumsum().tolist()]
            scales[part] = [own[:, start:stop] for start, stop in pairwise(ends)]

        with NumpyBackend(values.size) as backend:
            backend.map_reduce(work, slices(len(ranks), max(2**15 // samples, 1)))
        pca = self._pca(self.n_components, standardize=True)
        pca._fit(table._replace(values=ranks.T), None, False)
        self._take(pca, table.columns)
        self._scales = scales

    def _encode(self, table: Table) -> Table:
        pairs = zip(real_values(table, "RankPCA").T, self._scales, strict=True)
        return table._replace(values=np.array([np.interp(x, *scale) for x, scale in pairs]).T)

    def _decode(self, values: np.ndarray) -> np.ndarray:
        pairs = zip(values.T, self._scales, strict=True)
        return np.array([np.interp(x, *scale[::-1]) for x, scale in pairs]).T
