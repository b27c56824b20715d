"""Classes as separate subspaces (Jolliffe, Section 9.1)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastpca.backends.devices import is_sparse
from fastpca.docstrings import CLASS_ENTRIES, NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.models.classes.base import Classifier, Grouped
from fastpca.models.derived import EngineOptions, real_values
from fastpca.models.recipe import check_flag
from fastpca.models.rows import rows_of
from fastpca.operators.constant_columns import snap_constant_columns


@add_shared_entries()
@dataclass(repr=False, eq=False)
class SIMCA(EngineOptions, Classifier):
    """Soft independent modeling of class analogies: classification by one PCA per class.

    A sample x is assigned to the class with the smallest squared residual
    ``norm(c - c @ A.T @ A)**2``, where ``c = (x - mean) / scale`` and A holds the components of
    that class.

    Parameters
    ----------
    n_components : int, float or dict, default=2
        Number of components of each class, or the fraction of its variance that they must explain.
        A dict gives one value for each class label.
    scaled : bool, default=True
        Whether to divide each squared residual by its expected value in that class, so that a class
        with large residuals accepts more distant samples.
    standardize : bool, default=False
        Whether to divide each feature by its standard deviation within each class.

    Attributes
    ----------
    models_ : list of PCA
        Fitted model of each class.
    n_components_ : ndarray of shape (n_classes,)
        Number of components of each class.
    classes_, n_features_in_, feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.1.
    * Wold, S. (1976). Pattern recognition by means of disjoint principal components models. *Patt.
      Recog.*, 8, 127-139.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> t = np.linspace(-5, 5, 10)
    >>> noise = 0.1 * np.cos(7 * t)
    >>> X = np.r_[np.c_[t, noise], np.c_[noise, t]]
    >>> model = fp.SIMCA(1).fit(X, ["horizontal"] * 10 + ["vertical"] * 10)
    >>> model.predict([[9, 0], [0, 9]]).tolist()
    ['horizontal', 'vertical']
    """

    n_components: Any = 2
    _: KW_ONLY
    scaled: bool = True
    standardize: bool = False

    _numbers_rows = False

    def _count(self, grouped: Grouped, index: int) -> Any:
        if not isinstance(self.n_components, Mapping):
            return self.n_components
        if grouped.classes[index] not in self.n_components:
            raise ValueError(f"n_components lacks the class {grouped.name(index)}. Give every one.")
        return self.n_components[grouped.classes[index]]

    @add_shared_entries(CLASS_ENTRIES)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a PCA to each class.

        Returns
        -------
        self
            The fitted model.
        """
        check_flag("scaled", self.scaled)
        grouped, models, left = Grouped.of(X, y, self), [], []
        values = real_values(grouped.table, "SIMCA", dense=False)
        for index, size in enumerate(grouped.sizes.tolist()):
            pca = self._pca(self._count(grouped, index), standardize=self.standardize)
            members = values[np.flatnonzero(grouped.codes == index)]
            if self.standardize and not is_sparse(members):
                members = snap_constant_columns(members, grouped.table.values.dtype)
            own = Table(members, Axis((size,)), grouped.table.columns)
            try:
                pca._fit(own, None, False)
            except ValueError as error:
                raise ValueError(f"In class {grouped.name(index)}: {error}") from None
            rest = pca.total_variance_ - pca.explained_variance_.sum()
            if rest <= 1e-12 * pca.total_variance_:
                raise ValueError(
                    f"{pca.n_components_} component(s) hold all of class {grouped.name(index)} "
                    f"(n_samples={size}, n_features={values.shape[1]}), so no distance from them "
                    "is usual. Lower n_components."
                )
            models.append(pca)
            left.append(rest * (size - 1) / (size - 1 - pca.n_components_))
        self.classes_, self.models_, self._left = grouped.classes, models, np.array(left)
        self.n_components_ = np.array([each.n_components_ for each in models])
        self._columns = grouped.table.columns
        self._name_features(self._columns)
        return self

    def _merits(self, table: Table) -> np.ndarray:
        squares = np.column_stack([rows_of(each, table).residuals for each in self.models_])
        return -squares / (self._left if self.scaled else 1)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def distances(self, X: Any) -> Any:
        """Return the squared distance of each sample from the subspace of each class.

        Returns
        -------
        array-like of shape (n_samples, n_classes)
            The squared residuals; with `scaled`, divided by their expected values.
        """
        rows, merits = self._judge(X)
        return self._by_class(rows, -merits, "distances")

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        shares = np.array([each.explained_variance_ratio_.sum() for each in self.models_])
        return {
            "class": (self.classes_.astype(str), "s"),
            "components": (self.n_components_, "d"),
            "share": (shares, ".1%"),
        }

    def _heading(self) -> list[str]:
        return [f"SIMCA of {len(self.classes_)} classes in {self.n_features_in_} features"]
