"""Replicates by fitting the model again, which serves any model that says what may be resampled."""

import inspect
import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from fastpca import exceptions
from fastpca.backends.devices import is_chunked, place_like, to_dense, to_host
from fastpca.inference.replicates import Route, Solved
from fastpca.inference.sample import Prepared, Sample
from fastpca.inference.schemes import Scheme
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.tables import in_memory, to_fitted_table
from fastpca.models.base import require_fitted
from fastpca.operators.centered import result_type
from fastpca_kernels.matrices import Array, double


def require_resampling(model: Any) -> None:
    require_fitted(model)
    if getattr(model, "resampling_unit", None) != "rows" and _is_ours(model):
        raise TypeError(
            f"The samples of a {type(model).__name__} cannot be left out or drawn singly. Use "
            "fp.bootstrap for coupled and Hilbert models, and fp.monte_carlo for oscillations."
        )
    if getattr(model, "resampling_unit", None) != "rows":
        raise TypeError(
            f"model is a {type(model).__name__}, which does not say what may be resampled. If its "
            "rows may be, give it the attribute resampling_unit = 'rows'."
        )
    for name in ("components_", "explained_variance_", "explained_variance_ratio_"):
        if not hasattr(model, name):
            raise ValueError(f"model has no {name}. Fit it first.")


def _is_ours(model: Any) -> bool:
    """A subclass from elsewhere may do anything in its `fit`."""
    inner = getattr(model, "model", None)
    return type(model).__module__.startswith("fastpca.") and (inner is None or _is_ours(inner))


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


class Refits(Route):
    """Resamples of rows."""

    def __init__(self, sample: Sample, prepared: Prepared, scheme: Scheme) -> None:
        self._sample, self._prepared, self._scheme = sample, prepared, scheme
        self.backend, self.size, self.columns = prepared.backend, scheme.size, prepared.columns
        self.reference = self._components(sample.model)[: sample.count]
        self.dimension = len(self.columns)

    def _components(self, model: Any) -> np.ndarray:
        components = to_host(model.components_)[:, self.columns]
        return components.astype(double(components.dtype))

    @cached_property
    def _values(self) -> Any:
        """What is resampled: the data without the model's baseline, and with its mask."""
        model, values = self._sample.model, self._sample.table.values
        if is_chunked(values) and values.is_small:
            values = values.whole(self.backend)
        baseline, gaps = self._prepared.data.baseline, getattr(model, "gaps_", None)
        if not _is_ours(model) or (
            baseline is None and not (gaps and gaps.method == "drop_features")
        ):
            return values
        self.backend.require_memory(
            24 * math.prod(values.shape), "Refitting", "Select a part of X."
        )
        copy = np.asarray(to_dense(values))
        centre = np.where(
            to_host(model.mask_), np.nan, 0 if baseline is None else to_host(model.mean_)
        )
        if baseline is not None:
            centre = centre + to_host(baseline.timing.spread(self.backend.asarray(model._terms)))
        return place_like((copy - centre).astype(result_type(values.dtype)), values)

    def _fit(self, values: Array, rows: np.ndarray, weights: np.ndarray | None, count: int) -> Any:
        model, table = self._sample.model, self._sample.table
        with exceptions.suppress_warnings():
            if _is_ours(model):  # which needs no labels
                fresh = model._replica(min(count, len(rows)))
                fresh._fit(Table(values, Axis(rows.shape), table.columns), weights, False)
                return fresh
            fresh = clone(model)
            if isinstance(getattr(model, "n_components", 0), Real | None):
                fresh.n_components = len(model.components_)
            options: dict[str, Any] = {} if weights is None else {"sample_weight": weights}
            values = table.rows.take(rows).wrap(values, table.columns, "")
            if hasattr(values, "dims") and "dim" in inspect.signature(fresh.fit).parameters:
                options["dim"] = values.dims[0]
            return fresh.fit(values, **options)

    def _solved(self, fitted: Any, count: int) -> Solved:
        found = [
            to_host(fitted.explained_variance_),
            to_host(fitted.explained_variance_ratio_),
            self._components(fitted),
        ]
        variances, shares, components = (
            np.concatenate([each[:count], np.zeros((count, *each.shape[1:]))])[None, :count]
            for each in found
        )
        cosines = _unit_rows(components[0]) @ _unit_rows(self.reference).conj().T
        return Solved(variances, shares, components, cosines[None])

    def refit(self, index: int) -> Solved:
        part = slice(index, index + 1)
        counts, rows = to_host(self._scheme.draw(part))[0], self._prepared.rows
        count = self.count_modes(part)
        if is_chunked(self._values) and _is_ours(self._sample.model):  # which are left in place
            whole = np.bincount(rows, counts, len(self._values))
            return self._solved(self._fit(self._values, np.arange(len(whole)), whole, count), count)
        weights = None if self._sample.frequencies is None else counts
        if weights is None:
            rows = np.repeat(rows, counts.astype(int))
        return self._solved(self._fit(self._values[rows], rows, weights, count), count)


class ResidualRefits(Refits):
    """The model's reconstruction, plus residuals drawn within each feature.

    Whole rows of residuals would not do: they are orthogonal to the components, and so could
    never change a variance. The residuals are enlarged for the freedom that the fit used up.
    Of `scheme`, only the jackknife's deletions are used.
    """

    def __init__(self, sample: Sample, prepared: Prepared, scheme: Scheme, key: int) -> None:
        super().__init__(sample, prepared, scheme)
        self._key, model, rows = key, sample.model, prepared.rows
        freedom = len(rows) - prepared.terms - sample.count, len(self.columns) - sample.count
        if min(freedom) <= 0:
            raise ValueError(
                "method='residual' needs residuals, but the model's components span all of X. Fit "
                "fewer, or use method='rows'."
            )
        values, options = self._values, {} if sample.calendar is None else {"with_mean": False}
        prepared.backend.require_memory(
            40 * len(rows) * values.shape[1], "Resampling residuals", "Use method='rows'."
        )
        rebuilt = model.inverse_transform(model.transform(sample.X), **options)
        fitted = in_memory(
            to_fitted_table(rebuilt, sample.table.columns, type(model).__name__)
        ).values
        values = to_dense(values[rows])
        self._fitted = to_host(fitted[rows]).astype(double(fitted.dtype))
        self._residuals = values - self._fitted
        self._residuals *= (len(rows) * len(self.columns) / freedom[0] / freedom[1]) ** 0.5

    def refit(self, index: int) -> Solved:
        if index >= self.jackknife_start:
            return super().refit(index)
        rows, shape = self._prepared.rows, self._residuals.shape
        chosen = np.random.default_rng([self._key, index]).integers(len(rows), size=shape)
        values = self._fitted + np.take_along_axis(self._residuals, chosen, axis=0)
        values, count = place_like(values, self._sample.table.values), len(self.reference)
        return self._solved(self._fit(values, rows, None, count), count)
