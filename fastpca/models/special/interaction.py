"""The interaction in a two-way table (Jolliffe, Sections 13.4 and 14.2.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.tables import to_fitted_table
from fastpca.models.derived import Encoded, EngineOptions, real_values


@add_shared_entries()
@dataclass(repr=False, eq=False)
class InteractionPCA(EngineOptions, Encoded):
    """PCA of the interaction in a two-way table: double centering, or the AMMI model.

    The model is::

        X ~ grand_mean_ + row_effects_[:, None] + column_effects_ + scores @ components_

    `inverse_transform` omits the row effects, which the scores do not determine. `fitted` includes
    them.

    Attributes
    ----------
    grand_mean_ : float
        Mean of all values.
    row_effects_ : ndarray of shape (n_samples,)
        Row means minus the grand mean.
    column_effects_ : ndarray of shape (n_features,)
        Column means minus the grand mean.
    sums_of_squares_ : dict
        Sums of squares, with the keys "rows", "columns" and "interaction". Each mode explains its
        squared singular value of the last.
    df_ : ndarray of shape (n_components,)
        Gollob's degrees of freedom of mode m, ``n_samples + n_features - 1 - 2 * m``.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 13.4 and 14.2.3.
    * Mandel, J. (1971). A new analysis of variance model for non-additive data. *Technometrics*,
      13, 1-18.

    Examples
    --------
    >>> import fastpca as fp
    >>> model = fp.InteractionPCA().fit([[1, 2], [3, 8]])
    >>> model.row_effects_, model.singular_values_.round(6)
    (array([-2.,  2.]), array([2.]))
    """

    resampling_unit = "rows"

    def _encode(self, table: Table) -> Table:
        values = real_values(table, "InteractionPCA")
        return table._replace(values=values - values.mean(axis=1, keepdims=True))

    def _decode(self, values: np.ndarray) -> np.ndarray:
        return values + self.grand_mean_

    def _analyse(self, table: Table) -> None:
        values, (rows, columns) = real_values(table, "InteractionPCA"), table.values.shape
        pca, means = self._pca(self._wanted(table, columns - 1)), values.mean(axis=1)
        self._fit_pca(pca, table._replace(values=values - means[:, None]))
        self._take(pca, table.columns)
        self.grand_mean_: float = float(means.mean())
        self.row_effects_, self.column_effects_ = means - self.grand_mean_, self.mean_
        self.sums_of_squares_ = {
            "rows": float(columns * (self.row_effects_**2).sum()),
            "columns": float(rows * (self.column_effects_**2).sum()),
            "interaction": self.total_variance_ * (rows - 1),
        }
        self.df_ = rows + columns - 1 - 2 * np.arange(1, self.n_components_ + 1)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def fitted(self, X: Any) -> Any:
        """Return the fitted values of the model for X.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The row means of `X`, plus the column effects and the part of the interaction that the
            components explain.
        """
        self._require_fit()
        table = to_fitted_table(X, self._input, "InteractionPCA")
        values = real_values(table, "InteractionPCA")
        found = self._project(self._encode(table), False) @ self.components_ + self.mean_
        return table.rows.wrap(found + values.mean(axis=1, keepdims=True), self._input, "")
