"""What a model of one table or field remembers of how that was prepared."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import namespace, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import OWN_UNITS, Axis, Table
from fastpca.inputs.gaps import Gaps, Policy
from fastpca.inputs.markers import check_markers
from fastpca.inputs.seasons import Calendar
from fastpca.inputs.tables import is_labelled_field, to_fitted_table
from fastpca.inputs.times import MISSING_BOUNDS_REMEDY
from fastpca.inputs.units import estimate_levels
from fastpca.models.base import Model
from fastpca.models.fitting import Fit
from fastpca.models.preparing import Preparation
from fastpca.models.projection import completed, whitening
from fastpca.numerics.completion import Filler
from fastpca.operators.constant_columns import is_constant
from fastpca_kernels.matrices import Array

Result = tuple[str, str, Any, tuple[str, ...]]  # name, meaning, values, dimensions if unlabelled
MAPS, MODES = ("mode", "feature"), ("mode",)


@cache
def _option_names(kind: Any) -> tuple[str, ...]:
    """`get_params` inspects a signature, which is a sixth of a small fit."""
    return tuple(kind().get_params(deep=False))


class Prepared(Model):
    """Methods without a final underscore return the kind of container that came in."""

    backend: str
    components_: Array
    standardize: bool | str
    missing: Any = "raise"
    _is_for_fields = False  # takes more than two dimensions and a mask, and keeps its scores

    # Parts that only some fits have.
    gaps_: Gaps | None = None
    var_: Array = None
    scores_: Array = None
    _calendar: Calendar | None = None
    _terms: Array = None
    _filler: Filler | None = None

    def _keep(self, fit: Fit, table: Table, weighting: str) -> None:
        own = fit.mapping.preparation
        self.mean_, self.scale_, self.weights_, self.mask_, self.var_ = own[:5]
        self._calendar, self._terms, self._filler = own.calendar, own.terms, own.filler
        self.explained_variance_, self.gaps_ = fit.variances, fit.gaps
        self.n_components_ = len(fit.variances)
        self._columns, self.weighting_, self.total_variance_ = table.columns, weighting, fit.total
        self.explained_variance_ratio_ = self.explained_variance_ / (fit.total or 1)
        self.singular_values_ = (self.explained_variance_ * fit.divisor) ** 0.5
        self.n_samples_, self.info_ = fit.samples, fit.info
        if self._is_for_fields:
            self.scores_, self._rows = fit.scores, table.rows
        self._name_features(table.columns)

    def _adopt(self, source: "Prepared") -> None:
        """Take over everything that another model has learnt."""
        for name in ("feature_names_in_", "scores_", "_rows", "_in_time", "noise_variance_"):
            self.__dict__.pop(name, None)  # of an earlier fit
        kind: Any = type(source)
        skipped = {*_option_names(kind), "_stream", "_scatter", "_sklearn_output_config"}
        self.__dict__.update({k: v for k, v in vars(source).items() if k not in skipped})

    def _preparation(self) -> Preparation:
        self._require_fit()
        return Preparation(
            self.mean_, self.scale_, self.weights_, self.mask_, self.var_,
            Policy.of(self.missing, self._is_for_fields), self._calendar, self._terms, self._filler,
        )  # fmt: skip

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _units(self, power: int = 1) -> str | None:
        """Of a score, to a power. Weights are taken to have none."""
        units = "1" if self.standardize else self._columns.units
        return units if units in (None, "1") or power == 1 else f"({units})^{power}"

    def _compute_inverse_stds(self) -> Array:
        """One over the standard deviation of each feature, and zero for a constant one."""
        varies = ~is_constant(self.var_**0.5, self.mean_, self.components_.dtype)
        return whitening(self.var_ * varies)

    def _compute_levels(self) -> Array:
        return estimate_levels(self.mean_, self.var_, self.mask_)

    def _read_new(self, X: Any) -> Table:
        self._require_fit()
        table = to_fitted_table(X, self._columns, type(self).__name__, self._compute_levels)
        if self._is_for_fields and not is_labelled_field(X):
            check_markers(table, is_field=True)
        return table

    def _filling(self) -> Filler:
        raise NotImplementedError

    @add_shared_entries(NEW_DATA_ENTRIES)
    def fill(self, X: Any) -> Any:
        """Return a copy of X with its missing values imputed.

        A model that imputed values during `fit` applies the same imputation. Any other fits its
        components to the observed values of each sample.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The completed data, in the container type of `X`. Masked features stay NaN.
        """
        table = self._read_new(X)
        own = self._preparation()._replace(filler=self._filling())

        def job(backend: Backend) -> tuple[Array]:
            return (completed(backend, table.loaded(backend), own),)

        return table.rows.wrap(backends.run(self.backend, table.values, job)[0], self._columns, "")

    def _by_mode(self, name: str, units: str | None) -> Any:
        self._require_fit()
        return self._columns.by_mode(getattr(self, f"{name}_"), name, units)

    def _as_maps(self, values: Array, rows: Axis, name: str, units: str | None) -> Any:
        """`values` must be a fresh array."""
        if self.mask_.any():
            values[:, self.mask_] = np.nan
        return rows.wrap(values, self._columns, name, units)

    def explained_variance(self) -> Any:
        """Return the variance of each mode's scores, before any whitening.

        Returns
        -------
        array-like of shape (n_components,)
            `explained_variance_`, labeled by mode if the training data had labels.
        """
        self._require_fit()
        return self._by_mode("explained_variance", self._units(2))

    def explained_variance_ratio(self) -> Any:
        """Return the fraction of the total variance that each mode explains.

        Returns
        -------
        array-like of shape (n_components,)
            `explained_variance_ratio_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("explained_variance_ratio", "1")

    def singular_values(self) -> Any:
        """Return the singular values of the centered, scaled and weighted data.

        Returns
        -------
        array-like of shape (n_components,)
            `singular_values_`, labeled by mode if the training data had labels.
        """
        self._require_fit()
        return self._by_mode("singular_values", self._units())

    def _baseline(self, option: str, is_there: Any) -> Calendar:
        self._require_fit()
        if self._calendar is None or not is_there(self._calendar):
            raise ValueError(f"The model was fitted without {option}. Pass that to fp.EOF.")
        return self._calendar

    def climatology(self) -> Any:
        """Return the seasonal cycle of a model that was fitted with `anomalies`.

        Returns
        -------
        array-like of shape (n_seasons, n_features)
            Mean of each season. With a trend, it is the value at the middle of the record. An
            ensemble that is not pooled adds its member dimensions.
        """
        calendar = self._baseline("anomalies", lambda calendar: calendar.cycle is not None)
        means, labels = calendar.arrange_climatology(self.mean_, self._terms)
        return self._as_maps(means, self._columns.labelled(labels), "climatology", OWN_UNITS)

    def trend(self) -> Any:
        """Return the linear trend of a model that was fitted with ``detrend=True``.

        Returns
        -------
        array-like of shape (n_features,)
            Slope of each feature: per year for dates, and otherwise per unit of the time labels. An
            ensemble that is not pooled adds its member dimensions.
        """
        calendar = self._baseline("detrend=True", lambda calendar: calendar.has_trend)
        slopes = calendar.arrange_slopes(self._terms)
        slopes = namespace(slopes).where(self.mask_, np.nan, slopes)
        units, per = self._columns.units, (calendar.units.split() or [""])[0]
        units = f"{units} {per}-1" if units and per else None
        if calendar.members:
            return self._as_maps(slopes, self._columns.labelled(calendar.members), "trend", units)
        return self._columns.alone(slopes[0], "trend", units)

    def _title(self) -> str:
        return type(self).__name__

    def _heading(self) -> list[str]:
        masked = int(self.mask_.sum())
        samples = (
            "a covariance matrix of" if self.n_samples_ is None else f"{self.n_samples_} samples x"
        )
        return [
            f"{self._title()} of {samples} {len(self.mask_) - masked} features"
            + (f" ({masked} more are masked)" if masked else "")
            + (f", {self._calendar.describe()}" if self._calendar else "")
            + (", standardised" if self.standardize else "")
            + (" by field" if self.standardize == "field" else "")
            + f", weights: {self.weighting_}",
            *([str(self.gaps_)] if self.gaps_ else []),
            str(self.info_),
        ]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        shares = to_host(self.explained_variance_ratio_)
        return {
            "variance": (to_host(self.explained_variance_), ".6g"),
            "share": (shares, ".1%"),
            "cumulative": (shares.cumsum(), ".1%"),
        }

    def _results(self) -> Iterator[Result]:
        """What `to_netcdf` writes."""
        yield "explained_variance", "variance of the score", self.explained_variance(), MODES
        text = "share of the total variance"
        yield "explained_variance_ratio", text, self.explained_variance_ratio(), MODES
        if (calendar := self._calendar) is not None and calendar.has_unknown_seasons:
            exceptions.warn(
                "The climatology is not written, because the time bounds that define its months "
                f"were unavailable. {MISSING_BOUNDS_REMEDY}"
            )
        elif calendar is not None and calendar.cycle is not None:
            yield "climatology", "mean of each season", self.climatology(), ("season", "feature")
        if calendar is not None and calendar.has_trend:
            yield (
                "trend",
                f"linear trend per {calendar.units or 'step'}",
                self.trend(),
                ("feature",),
            )
