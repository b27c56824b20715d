"""Correspondence analysis, and PCA of mixed columns (Jolliffe, Sections 5.4 and 13.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastpca import exceptions
from fastpca.backends.devices import is_sparse
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.alignment import align_rows
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.categories import (
    Coding,
    are_categorical,
    find_constant_frame_columns,
    has_categories,
    to_frame,
)
from fastpca.inputs.gaps import place_of
from fastpca.inputs.tables import require_fitted_columns, to_table
from fastpca.models.derived import Encoded, EngineOptions, by_feature, real_values
from fastpca.models.projection import whitening
from fastpca.models.recipe import check_flag


def _counts(table: Table, name: str = "X") -> Any:
    counts = real_values(table, "CorrespondenceAnalysis", name, dense=False)
    if counts.min() < 0:
        row, column = np.unravel_index(counts.argmin(), counts.shape)
        raise ValueError(
            f"Negative values in data: {name} is {counts.min():g} at "
            f"{place_of(table, int(row), int(column))}, but must hold counts or other amounts. "
            "Use fp.PCA for measurements."
        )
    return counts


def _profiles(counts: Any) -> tuple[Any, np.ndarray]:
    """Each row over its sum, and those sums."""
    sums = counts @ np.ones(counts.shape[1])
    shares = 1 / np.where(sums > 0, sums, 1)
    if not is_sparse(counts):
        return counts * shares[:, None], sums
    counts = counts.tocsr()
    parts = counts.data * np.repeat(shares, np.diff(counts.indptr)), counts.indices, counts.indptr
    return scipy.sparse.csr_array(parts, counts.shape), sums


class Categorical(EngineOptions, Encoded):
    """What the analyses of indicator columns share."""

    _coding: Coding | None = None

    def _read_new(self, X: Any) -> Table:
        self._require_fit()
        if self._coding is None:
            return super()._read_new(X)
        table = to_frame(X)
        require_fitted_columns(table.columns, self._input, type(self).__name__)
        return self._coding.encode(table)

    def _of_indicators(self, table: Table, are_categories: list[bool], divisor: int) -> None:
        coding = Coding.learn(table.values, are_categories)
        coded, samples = coding.encode(table), table.rows.size
        self._divisor(table)
        numbers, variances = (
            np.flatnonzero(~coding.is_indicator),
            coded.values.sum(axis=0) / samples,
        )
        if len(numbers):
            some = Table(coded.values[:, numbers], coded.rows, coded.columns.take(numbers))
            values = real_values(some, type(self).__name__)
            variances[numbers] = values.var(axis=0)
            constants = find_constant_frame_columns(table.values.iloc[:, coding.owners[numbers]])
            variances[numbers[constants]] = 0
        most = len(variances) - sum(are_categories)
        pca = self._pca(self._wanted(table, most), weights=whitening(variances * divisor), ddof=0)
        self._fit_pca(pca, coded, None)
        self._take(pca, table.columns)
        self._coding = coding

    def correlation_ratios(self) -> Any:
        """Return the squared correlation ratio of each variable with each score.

        For a categorical variable it is the fraction of the score's variance that lies between the
        categories. For a numeric variable it is the squared correlation.

        Returns
        -------
        array-like of shape (n_variables, n_components)
            Values from 0 to 1, with one row for each input column.
        """
        self._require_fit()
        if self._coding is None:
            raise ValueError("A contingency table has no variables. Use fp.interpret.")
        starts = self._coding.owners.searchsorted(range(self._input.size))
        shares = np.add.reduceat(self.components_**2, starts, axis=1)
        spans = np.add.reduceat(self.var_ * self.weights_**2, starts)
        sizes = np.maximum(np.bincount(self._coding.owners) - 1, 1)
        scale = np.divide(sizes, spans, out=np.zeros(len(spans)), where=spans > 0)
        return by_feature(self._input, shares * self.explained_variance_[:, None] * scale, "eta2")


@add_shared_entries()
@dataclass(repr=False, eq=False)
class CorrespondenceAnalysis(Categorical):
    """Correspondence analysis of a table of counts, or of categorical variables.

    With ``P = X / X.sum()`` and its row and column sums r and c, it computes the SVD of::

        (P - outer(r, c)) / sqrt(outer(r, c))

    This is the PCA of the row profiles in the chi-squared metric. `transform` returns the principal
    coordinates of any rows, including supplementary ones.

    Parameters
    ----------
    multiple : bool or "auto", default="auto"
        Whether each column is a categorical variable, whose indicators are analyzed (multiple
        correspondence analysis). A missing value is then a category. "auto" is True if X holds
        text, categorical or Boolean values.

    Attributes
    ----------
    inertias_ : ndarray of shape (n_components,)
        Squared singular values. They equal `explained_variance_`.
    total_inertia_ : float
        Pearson's chi-squared statistic divided by the sum of the counts.
    row_masses_ : ndarray of shape (n_samples,)
        Row sums r.
    column_masses_ : ndarray of shape (n_columns,)
        Column sums c; with `multiple`, one for each category.
    explained_variance_ratio_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    See Also
    --------
    interpret : Contributions and quality of representation of the rows and columns.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 5.4 and 13.1.
    * Greenacre, M.J. (1984). *Theory and Applications of Correspondence Analysis*. London: Academic
      Press.

    Examples
    --------
    >>> import fastpca as fp
    >>> ca = fp.CorrespondenceAnalysis().fit([[30, 10], [10, 30]])
    >>> ca.inertias_.round(6), ca.column_coordinates().round(6).T
    (array([0.25]), array([[ 0.5, -0.5]]))
    """

    _: KW_ONLY
    multiple: Any = "auto"

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        check_flag("multiple", self.multiple, "auto")
        is_multiple = has_categories(X) if self.multiple == "auto" else self.multiple
        return to_frame(X) if is_multiple else to_table(X, "X", dim)

    def _analyse(self, table: Table) -> None:
        if hasattr(table.values, "iloc"):
            self._of_variables(table)
        else:
            self._of_counts(table)
        self.inertias_, self.total_inertia_ = self.explained_variance_, self.total_variance_
        self.column_masses_ = self.mean_ / self.mean_.sum()

    def _of_variables(self, table: Table) -> None:
        numbers = list(table.values.columns[~np.array(are_categorical(table.values))])
        if numbers and self.multiple == "auto":
            raise ValueError(
                f"X has categories, but also numbers in column {numbers[0]!r}. Move any row labels "
                "to the index, pass multiple=True if all are categories, or use fp.MixedPCA."
            )
        self._of_indicators(table, [True] * table.columns.size, table.columns.size)
        self.row_masses_ = np.full(table.rows.size, 1 / table.rows.size)

    def _of_counts(self, table: Table) -> None:
        self._divisor(table)
        profiles, rows = _profiles(_counts(table))
        columns, used = rows @ profiles, [np.count_nonzero(rows)]
        used.append(np.count_nonzero(columns))
        if min(used) < 2:
            raise ValueError(
                f"X has counts in {used[0]} sample(s) and {used[1]} feature(s), but needs two of "
                "each. Check the selection."
            )
        if used != list(profiles.shape):
            exceptions.warn(
                f"{len(rows) - used[0]} row(s) and {len(columns) - used[1]} column(s) of X have no "
                "counts, and are left out. Their coordinates are NaN."
            )
        total = rows.sum()
        pca = self._pca(
            self._wanted(table, int(min(used)) - 1), weights=whitening(columns / total), ddof=0
        )
        self._fit_pca(pca, table._replace(values=profiles), rows / total)
        self._take(pca, table.columns)
        self._coding, self.row_masses_, self._total = None, rows / total, total

    def _encode(self, table: Table) -> Table:
        return table._replace(values=_profiles(_counts(table))[0])

    def _project(self, table: Table, normalized: bool | None = None) -> Any:
        scores = super()._project(table, normalized)
        scores[table.values @ np.ones(table.columns.size) == 0] = np.nan
        return scores

    def _get_sample_weights(self, X: Any, rows: Axis, sample_weight: Any) -> np.ndarray | None:
        if self._coding is not None or sample_weight is not None:
            return super()._get_sample_weights(X, rows, sample_weight)
        return _profiles(_counts(to_table(X)))[1] / self._total

    def column_coordinates(self, X: Any = None, supplementary: Any = None) -> Any:
        """Return the principal coordinates of the fitted or of supplementary columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None, default=None
            Training counts. Pass them only together with `supplementary`.
        supplementary : array-like of shape (n_samples, n_columns) or None, default=None
            Further columns of counts for the rows of `X`. None selects the fitted columns.

        Returns
        -------
        array-like of shape (n_columns, n_components)
            The coordinates; NaN for a column without counts.
        """
        self._require_fit()
        if (X is None) != (supplementary is None):
            raise ValueError("Pass both X and supplementary, or neither.")
        if supplementary is None:
            masses = np.where(self.column_masses_ > 0, self.column_masses_, np.nan)
            found = self.components_ * (self.inertias_[:, None] / masses) ** 0.5
            return by_feature(self._columns, found, "column_coordinates")
        active = self._read_new(X)
        table = align_rows(to_table(supplementary, "supplementary"), active.rows, "supplementary")
        scores = self._project(active, True)
        profiles, sums = _profiles(_counts(table, "supplementary").T)
        found = np.where(sums > 0, (profiles @ np.nan_to_num(scores)).T, np.nan)
        return by_feature(table.columns, found, "column_coordinates")

    def _title(self) -> str:
        return "Multiple correspondence analysis" if self._coding else "Correspondence analysis"

    def _heading(self) -> list[str]:
        title = f"{self._title()} of {self.n_samples_} rows x {len(self.mean_)} columns"
        return [f"{title}, total inertia {self.total_inertia_:.6g}", str(self.info_)]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {
            name.replace("variance", "inertia"): each for name, each in super()._table().items()
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@add_shared_entries()
@dataclass(repr=False, eq=False)
class MixedPCA(Categorical):
    """PCA of numeric and categorical variables (factor analysis of mixed data).

    Numeric variables are standardized, and the indicator of each category is divided by the square
    root of its proportion. A variable therefore adds at most 1 to the variance of a component.
    Variances have the divisor n_samples, as in R's FactoMineR.

    Parameters
    ----------
    categorical : list of str or int, or None, default=None
        Names or indices of the numeric columns that hold categories. Text, categorical and Boolean
        columns are always categorical.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_columns)
        Orthonormal components, with one column for each numeric variable and each category.
        `components` labels a category as in ``color=red``.
    explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.1.
    * Pagès, J. (2004). Analyse factorielle de données mixtes. *Revue de Statistique Appliquée*,
      52(4), 93-111.

    Examples
    --------
    >>> import pandas as pd
    >>> import fastpca as fp
    >>> X = pd.DataFrame({"length": [1, 2, 8, 9], "color": ["red", "red", "blue", "blue"]})
    >>> fp.MixedPCA(1).fit(X).explained_variance_.round(2)
    array([1.99])
    """

    _: KW_ONLY
    categorical: Any = None

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        return to_frame(X)

    def _analyse(self, table: Table) -> None:
        named = (
            []
            if self.categorical is None
            else table.columns.positions(self.categorical, "categorical")
        )
        flags = enumerate(are_categorical(table.values))
        self._of_indicators(table, [i in named or flag for i, flag in flags], 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = False, True
        return tags
