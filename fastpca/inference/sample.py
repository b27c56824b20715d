"""A fitted model together with the data that it was fitted to."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, to_host
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import Policy
from fastpca.inputs.tables import to_fitted_table, to_score_table, to_table
from fastpca.inputs.values import survey
from fastpca.inputs.weights import frequencies_of, get_repeat_counts, weighs_samples
from fastpca.models.base import require_fitted
from fastpca.models.eof import EOF
from fastpca.models.linear import LinearModel
from fastpca.models.pca import PCA
from fastpca.models.projection import completed
from fastpca.operators.anomalies import without_baseline
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.constant_columns import exclude_constant_columns
from fastpca.operators.moments import Moments
from fastpca.operators.scanning import FirstPassPlan
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array

SAME = 1e-5  # data that differ by less than this share of their spread count as the same


def is_plain(model: Any) -> bool:
    """Whether the model is known to be the eigenvectors of a covariance or correlation matrix."""
    return type(model) in (PCA, EOF) and not (model.gaps_ and model.missing == "pairwise")


def is_reducible(model: Any) -> bool:
    """Whether a resample of the model only weighs the rows of one fixed table differently."""
    return is_plain(model) and model.standardize != "field" and not _has_filled(model)


def _has_filled(model: Any) -> bool:
    return model.gaps_ is not None and Policy.of(model.missing, False).fills


def terms_of(model: Any) -> int:
    """How many numbers the model's centre has for each feature."""
    calendar = getattr(model, "_calendar", None)
    return int(getattr(model, "center", True)) if calendar is None else calendar.terms


def require_real_pca(model: Any, task: str) -> None:
    require_fitted(model)
    if not is_plain(model) or model.components_.dtype.kind == "c":
        kind = "one of complex data" if is_plain(model) else f"a {type(model).__name__}"
        kind += " of pairwise covariances" * (getattr(model, "missing", None) == "pairwise")
        raise TypeError(
            f"{task} needs a fp.PCA or fp.EOF of real data, but model is {kind}. Use fp.bootstrap "
            "or fp.leave_one_out."
        )


def rank_of(model: Any) -> int:
    """How many of the model's modes have any variance."""
    rank = int(np.count_nonzero(to_host(model.explained_variance_)))
    if not rank:
        raise ValueError("The model has no variance at all: every feature of its data is constant.")
    return rank


@dataclass(frozen=True)
class Prepared:
    """The data on a backend, centred, scaled and weighted as the model has them."""

    data: CenteredMatrix
    moments: Moments
    rows: np.ndarray  # those that count, in the order of time if there is one
    columns: np.ndarray  # those that vary and have weight
    unit: float  # has been divided out, to bring the total sum of squares near one
    divisor: float
    centred: bool
    terms: int  # fitted to each column: none, the mean, or a baseline too
    standardised: bool
    weights: Array  # of the columns that count

    @property
    def backend(self) -> Backend:
        return self.data.backend

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.data, self.rows, self.columns)

    @cached_property
    def gram(self) -> Array:
        return self.tiles.gram()

    def variances(self, squares: Array) -> Array:
        """From sums of squares of the scaled data."""
        return squares * (self.unit / self.divisor * self.unit)


class Sample:
    def __init__(
        self, model: Any, X: Any, sample_weight: Any = None, may_weigh: bool = False
    ) -> None:
        """With `may_weigh` the samples can have weights, which in T-mode are their areas."""
        self.model, self.X, self.count = model, X, rank_of(model)
        self.backend_name = getattr(model, "backend", "auto")
        if hasattr(model, "_columns"):
            levels = getattr(model, "_compute_levels", None)
            self.table = to_fitted_table(X, model._columns, type(model).__name__, levels)
        else:
            self.table = to_table(X)
        is_ours = isinstance(model, LinearModel)
        is_t_mode = is_ours and weighs_samples(model.weighting_)
        if is_ours and may_weigh:
            model._require_fit_weights(sample_weight)
        elif is_ours and (model._is_weighted or is_t_mode):
            raise ValueError(
                "The model was fitted with weights of the samples, or their areas in T-mode, "
                "which this function does not take with X. Use fp.bootstrap, or fit without "
                "sample_weight, row_metric and areas (weights=None)."
            )
        weights = getattr(model, "weights", None) if may_weigh else None
        self.frequencies = frequencies_of(sample_weight, weights, self.table.rows)
        self.repeat_counts: np.ndarray | None = None  # set by `declare_weight_type`
        self.time_order = self.table.rows.time_order()
        self._policy = Policy.of(model.missing, model._is_for_fields) if is_ours else Policy()
        self.calendar = model._calendar if is_ours else None
        if self.time_order is None and self._policy.is_field and not is_t_mode:
            self.time_order = np.arange(self.table.rows.size)

    def declare_weight_type(self, sample_weight: Any, weight_type: str | None) -> None:
        self.repeat_counts = get_repeat_counts(sample_weight, weight_type, self.table.rows)

    def require_fitted_data(self) -> None:
        """Refuse X unless the model was fitted to it."""
        backends.run(
            self.backend_name, self.table.values, lambda backend: (self.prepare(backend).unit,)
        )

    @cached_property
    def scores(self) -> np.ndarray:
        """Of every row, for the modes that have variance."""
        table = to_score_table(self.model.transform(self.X), len(self.model.components_))[0]
        return to_host(table.values)[:, : self.count]

    def prepare(self, backend: Backend) -> Prepared:
        """Measure the data, and refuse them unless they are the model's own."""
        model, xp, is_known = self.model, backend.xp, is_plain(self.model)
        centred, standardised = (
            not is_known or model.center,
            is_known and model._recipe().is_correlation,
        )
        table = self.table.streamed(backend)
        if is_known and _has_filled(model):
            table = table._replace(
                values=completed(backend, table.loaded(backend), model._mapping().preparation)
            )
        with exceptions.suppress_warnings():
            data, moments, mean, empty, _ = survey(
                backend, table, centred, self.frequencies, self._policy, ahead=self._ahead(table)
            )
        rows = np.arange(self.table.rows.size) if self.time_order is None else self.time_order
        samples = len(rows) - (0 if empty is None else int(empty.sum()))
        if getattr(model, "n_samples_", samples) != samples:
            fitted = f"{model.n_samples_} samples" if model.n_samples_ else "a covariance matrix"
            self._refuse(f"it has {samples} samples, but the model was fitted to {fitted}")
        if data.weights is not None:
            rows = rows[to_host(data.weights)[rows] > 0]
        if self.calendar is not None:
            timing = self.calendar.timing_on(
                backend, table, np.isin(np.arange(table.rows.size), rows)
            )
            data, moments = without_baseline(data, moments, timing)
        if is_known and model.standardize:
            data, moments = exclude_constant_columns(data, moments, mean)
        divisor = float(moments.valid_weight.max()) - (model.ddof if is_known else 1)
        weights, scale, unit = xp.ones(len(mean)), data.scale, 1.0
        if is_known:
            weights = backend.asarray(model.weights_)
            scale = data.scale * weights / backend.asarray(model.scale_)
            self._compare(backend, moments, mean, scale, divisor)
            unit = 2.0 ** math.frexp(math.sqrt(model.total_variance_ * divisor))[1]
        columns = np.flatnonzero(to_host(scale if is_known else moments.valid_weight))
        return Prepared(
            replace(data, scale=scale / unit, input_dtype=np.result_type(data.dtype, float)),
            moments, rows, columns, unit, divisor, centred, terms_of(model), standardised,
            weights[columns],
        )  # fmt: skip

    def _ahead(self, table: Table) -> FirstPassPlan:
        if self.calendar is None or not is_chunked(table.values):
            return FirstPassPlan()
        return FirstPassPlan(
            timing=self.calendar.timing(table.rows, np.zeros(table.rows.size, bool))
        )

    def _compare(
        self, backend: Backend, moments: Moments, mean: Array, scale: Array, divisor: float
    ) -> None:
        spread = (moments.squares / max(divisor, 1e-300)) ** 0.5
        moved = abs(mean - backend.asarray(self.model.mean_))
        if ((moved > SAME * spread + 1e-13 * abs(mean)) & (moments.valid_weight > 0)).any():
            self._refuse("its means differ")
        if not abs(float(((spread * scale) ** 2).sum()) / self.model.total_variance_ - 1) < SAME:
            self._refuse("its total variance differs")

    def _refuse(self, reason: str) -> None:
        raise ValueError(
            f"X is not the data that the model was fitted to: {reason}. Pass those data, or fit "
            "the model to X. Any sample_weight must be that of the fit too."
        )
