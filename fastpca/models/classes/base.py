"""What models of samples in groups share."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from fastpca.backends import Backend
from fastpca.docstrings import CLASS_ENTRIES, NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.companions import to_groups
from fastpca.inputs.labels import align_to_labels
from fastpca.inputs.tables import to_fitted_table, to_table
from fastpca.inputs.values import survey
from fastpca.inputs.weights import sample_weights
from fastpca.models.base import Model
from fastpca.models.preparing import Preparation
from fastpca.models.spans import require_real
from fastpca.operators.anomalies import without_baseline
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.constant_columns import exclude_constant_columns
from fastpca.operators.moments import Moments
from fastpca_kernels.matrices import Array


class Grouped(NamedTuple):
    table: Table
    classes: np.ndarray
    codes: np.ndarray

    @staticmethod
    def of(X: Any, y: Any, model: Any, least: int = 2) -> "Grouped":
        table, name = model._check_units(to_table(X)), type(model).__name__
        require_real(table.values, name)
        model._divisor(table)
        return Grouped(table, *to_groups(y, table.rows, name, least=least))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @property
    def freedom(self) -> int:
        """Of the variation within the groups."""
        if len(self.codes) == len(self.classes):
            raise ValueError("Every sample is a group of its own. Check that y labels the groups.")
        return len(self.codes) - len(self.classes)

    def name(self, index: int) -> str:
        return repr(self.classes[index : index + 1].tolist()[0])


def split_rows(
    values: np.ndarray, codes: np.ndarray, time_order: np.ndarray | None
) -> list[np.ndarray]:
    """A copy of the rows of each group, in the order of time if there is one."""
    order = np.arange(len(codes)) if time_order is None else time_order
    ordered_codes = codes[order]
    return [values.take(order[ordered_codes == code], axis=0) for code in range(codes.max() + 1)]


class Within(NamedTuple):
    """A table less the mean of each sample's group, which is never formed."""

    data: CenteredMatrix
    moments: Moments
    preparation: Preparation
    offsets: Array  # of the groups' means from the overall one, in the units of the data


def within(backend: Backend, grouped: Grouped, standardize: bool) -> Within:
    found, xp = (
        survey(backend, grouped.table.loaded(backend), True, each_column=standardize),
        backend.xp,
    )
    timing = SeasonalDesignMatrix(backend.asarray(grouped.codes), len(grouped.classes), None)
    data, moments, dtype = found.data, found.moments, found.data.input_dtype
    if standardize:  # before the means of the groups, which would differ by rounding
        data, moments = exclude_constant_columns(data, moments, found.mean)
    data, moments = without_baseline(replace(data, input_dtype=float), moments, timing)
    if standardize:
        data, moments = exclude_constant_columns(
            replace(data, input_dtype=dtype), moments, found.mean
        )
    variances, ones = moments.squares / grouped.freedom, xp.ones(len(found.mean))
    scale = xp.where(variances > 0, variances**0.5, 1) if standardize else ones
    own = Preparation(found.mean, scale, ones, ones == 0, variances)
    assert data.baseline is not None
    return Within(
        replace(data, scale=data.scale / scale, input_dtype=float),
        moments,
        own,
        data.baseline.terms,
    )


def log_priors(priors: Any, grouped: Grouped) -> np.ndarray:
    sizes = values = grouped.sizes
    if priors is not None:
        values = np.asarray(align_to_labels(priors, grouped.classes, "priors"), float)
    if values.shape != sizes.shape or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"priors must be {len(sizes)} positive numbers, by class or in the order of the sorted "
            f"classes, not {priors!r}."
        )
    return np.log(values / values.sum())


def class_axis(rows: Axis, classes: np.ndarray) -> Axis:
    """A column for each class, in the kind of container that has those rows."""
    return rows.labelled({"class": classes})


class Classifier(ClassifierMixin, Model):
    """A sample goes to the class with the largest merit."""

    classes_: np.ndarray
    _columns: Axis

    def _merits(self, table: Table) -> np.ndarray:
        raise NotImplementedError

    def _judge(self, X: Any) -> tuple[Axis, np.ndarray]:
        self._require_fit()
        table = to_fitted_table(X, self._columns, type(self).__name__)
        require_real(table.values, type(self).__name__)
        return table.rows, self._merits(table)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict(self, X: Any) -> Any:
        """Predict the class of each sample.

        Returns
        -------
        array-like of shape (n_samples,)
            Labels from `classes_`, in the container type of `X`.
        """
        rows, merits = self._judge(X)
        return rows.wrap(self.classes_[merits.argmax(axis=1)], None, "class")

    @add_shared_entries(NEW_DATA_ENTRIES, CLASS_ENTRIES)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Weight of each sample. None means equal weights.

        Returns
        -------
        float
            Weighted fraction of the samples whose class is predicted correctly.
        """
        self._require_fit()
        rows = to_fitted_table(X, self._columns, type(self).__name__).rows
        classes, codes = to_groups(y, rows, type(self).__name__, least=1)
        return super().score(X, classes[codes], sample_weights(sample_weight, rows))

    def _by_class(self, rows: Axis, values: np.ndarray, name: str) -> Any:
        return rows.wrap(values, class_axis(rows, self.classes_), name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags


class Probabilistic(Classifier):
    """Its merits are log posterior probabilities, up to a term for each sample."""

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict_proba(self, X: Any) -> Any:
        """Return the posterior probability of each class.

        Returns
        -------
        array-like of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        rows, merits = self._judge(X)
        return self._by_class(rows, softmax(merits, axis=1), "probability")
