"""Which season each sample is in and how far along the trend, for fitted and for new data."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse, namespace, place_like, to_host
from fastpca.inputs.axes import Axis, Stamps, Table
from fastpca.inputs.members import Members, find_members, get_member_indices
from fastpca.inputs.times import (
    DATES,
    MISSING_BOUNDS_REMEDY,
    POSITIONS,
    Times,
    even_step,
    has_ambiguous_periods,
    is_monthly_or_coarser,
    times_of,
)
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca_kernels.matrices import Array

CYCLES = ("month", "day", "dayofyear")
# How the labels of a record relate to its time bounds. Models of format 3 and older ignore bounds.
AT_END, UNAVAILABLE, IGNORED = "labelled at end", "unavailable", "ignored"


def _get_bounds_status(stamps: Stamps, times: Times) -> str:
    if has_ambiguous_periods(stamps, times):
        return UNAVAILABLE
    return AT_END if stamps.is_labelled_at_end else ""


def check_anomalies(anomalies: Any) -> None:
    is_period = isinstance(anomalies, Integral) and int(anomalies) > 1
    if not (anomalies is None or is_period or (isinstance(anomalies, str) and anomalies in CYCLES)):
        raise ValueError(
            "anomalies must be None, 'month', 'day', 'dayofyear' or the number of samples in a "
            f"cycle, not {anomalies!r}."
        )


@dataclass(frozen=True)
class Calendar:
    cycle: Any  # one of CYCLES, a number of steps, or None
    has_trend: bool
    coordinate: Any  # the name of the fitted times
    kind: str
    units: str
    length: int  # of the fitted record, which is all that is known of unlabelled samples
    start: float
    step: float | None = None
    bounds_status: str = ""
    members: Members = field(default_factory=dict)  # that each have their own cycle and trend
    seasons: Any = None  # their labels, rising within each member
    season_members: Any = None  # the flat index in `members` of each season, rising; None if pooled
    centres: Any = None  # the mean time of each season
    middle: float = 0.0  # and of all samples

    @property
    def terms(self) -> int:
        """How many numbers are fitted to each variable, its mean included."""
        return len(self.seasons) + self.has_trend * len(self.member_starts)

    @property
    def member_indices(self) -> np.ndarray:
        """The flat index in `members` of each season."""
        return (
            np.zeros(len(self.seasons), int) if self.season_members is None else self.season_members
        )

    @property
    def member_starts(self) -> tuple[int, ...]:
        return tuple(np.unique(self.member_indices, return_index=True)[1].tolist())

    @property
    def has_unknown_seasons(self) -> bool:
        """Whether the dates of the seasons depend on time bounds that were unavailable."""
        return self.bounds_status == UNAVAILABLE and self.cycle in CYCLES

    def describe(self) -> str:
        names = {"month": "monthly", "day": "daily", "dayofyear": "day-of-year"}
        steps = ["detrended"] * self.has_trend
        if self.cycle is not None:
            steps.insert(0, f"{names.get(self.cycle, f'{self.cycle}-step')} anomalies")
        return ", ".join(steps) + f" by {' and '.join(map(str, self.members))}" * bool(self.members)

    def _labels(self, times: Times) -> np.ndarray:
        if self.cycle is None:
            return np.zeros(len(times.values), int)
        if self.step is not None:
            positions = (times.values - self.start) / self.step
            if (abs(positions - np.rint(positions)) > 0.3).any():
                raise ValueError(
                    f"The times of X lie between the steps that the cycle of {self.cycle} was "
                    "fitted to. Use the same times, or anomalies='month' with dates."
                )
            return np.rint(positions).astype(int) % self.cycle + 1
        if (times.months if self.cycle == "month" else times.days) is None:
            raise ValueError(
                f"anomalies={self.cycle!r} needs dates, but the samples of X have "
                f"{'months only' if times.kind == DATES else times.kind}. Give them dates, or pass "
                "the number of samples in a cycle, such as anomalies=12."
            )
        if self.cycle != "day":
            return times.months if self.cycle == "month" else times.days_of_year
        dates = 100 * times.months + times.days
        return np.where((dates == 229) & (times.year_days % 1 > 0), 228, dates)

    @classmethod
    def learn(
        cls,
        rows: Axis,
        cycle: Any,
        has_trend: bool,
        weights: np.ndarray | None,
        *,
        pool_members: bool,
    ) -> Self:
        times, stamps, step = times_of(rows), rows.stamps(None), None
        assert stamps is not None
        if cycle == "month" and times.kind != DATES and times.units.lower().startswith("mon"):
            cycle, step = 12, 1.0
        elif isinstance(cycle, Integral):
            cycle, step = int(cycle), even_step(times.values)
            if step is None:
                raise ValueError(
                    f"anomalies={cycle} needs evenly spaced times, but those of X are not. Use "
                    "dates, with anomalies='month' or 'day'."
                )
        calendar = cls(
            cycle, bool(has_trend), stamps.name, times.kind, times.units,
            len(np.unique(times.values)), float(times.values.min()), step,
            _get_bounds_status(stamps, times), {} if pool_members else find_members(rows, stamps),
        )  # fmt: skip
        # Monthly samples form the same groups whether their labels are starts or ends.
        if calendar.has_unknown_seasons and (
            cycle == "dayofyear" or not is_monthly_or_coarser(times)
        ):
            raise ValueError(
                f"anomalies={cycle!r} needs the date of each sample, but the time bounds of X are "
                "unavailable, and its times may mark the starts or the ends of its periods. "
                + MISSING_BOUNDS_REMEDY
            )
        weights = np.ones(rows.size) if weights is None else weights
        is_used = weights > 0
        labels, values, weights = (
            calendar._labels(times)[is_used],
            times.values[is_used],
            weights[is_used],
        )
        members = get_member_indices(rows, calendar.members)[is_used]
        _, first, indices = np.unique(members * (labels.max() + 1) + labels, True, True)
        calendar = replace(
            calendar,
            seasons=labels[first],
            season_members=members[first] if calendar.members else None,
            centres=np.bincount(indices, weights * values) / np.bincount(indices, weights),
            middle=float(np.average(values, 0, weights)),
        )
        has_slope = np.isin(members[first], members[values != values[first][indices]])
        if len(values) <= calendar.terms or (has_trend and not has_slope.all()):
            raise ValueError(
                f"X has {len(values)} samples at {len(np.unique(values))} times, too few to be "
                f"taken as {calendar.describe()}, which fits {calendar.terms} numbers to each "
                "feature. Use a longer record, or leave out anomalies or detrend"
                + (", or pass pool_members=True." if calendar.members else ".")
            )
        return calendar

    def _check(self, times: Times) -> None:
        if self.kind == POSITIONS and times.kind == POSITIONS:
            if len(np.unique(times.values)) == self.length:
                return
            raise ValueError(
                f"The model was fitted to {self.length} times without labels, so it cannot place "
                f"those of X in its {self.describe()} record. Fit and project labelled data."
            )
        if (times.kind, times.units) != (self.kind, self.units):
            actual, fitted = (
                record.kind
                + f" in {record.units!r}" * (record.kind != DATES and bool(record.units))
                for record in (times, self)
            )
            raise ValueError(
                f"The samples of X have {actual}, but the model's {self.describe()} record has "
                f"{fitted}. Label them as the fitted data were."
            )

    def _check_bounds(self, stamps: Stamps, times: Times) -> None:
        """Two records that both lack their bounds are taken to have one convention."""
        if self.bounds_status == UNAVAILABLE:
            is_mixed = not stamps.has_missing_bounds
        else:
            is_single_end = self.bounds_status == AT_END and np.ptp(times.values) == 0
            is_mixed = has_ambiguous_periods(stamps, times) or (
                is_single_end and stamps.has_missing_bounds
            )
        has_ends = self.bounds_status == AT_END or stamps.is_labelled_at_end
        if is_mixed and self.bounds_status != IGNORED and (self.cycle is not None or has_ends):
            name = "The fitted record" if self.bounds_status == UNAVAILABLE else "X"
            raise ValueError(
                f"{name} has lost its time bounds, so its times may mark the starts or the ends of "
                f"its periods, and X cannot be placed in the fitted cycle. {MISSING_BOUNDS_REMEDY}"
            )

    def timing(
        self, rows: Axis, needed: np.ndarray | None = None, values: Any = None
    ) -> SeasonalDesignMatrix:
        """On the host. Rows not `needed`, or whose `values` are all NaN, may be in any season."""
        times = times_of(rows, self.coordinate, uses_bounds=self.bounds_status != IGNORED)
        stamps = rows.stamps(self.coordinate)
        assert stamps is not None
        self._check(times)
        self._check_bounds(stamps, times)
        labels = self._labels(times)
        label_count = max(labels.max(), self.seasons.max()) + 1
        keys = get_member_indices(rows, self.members) * label_count + labels
        fitted_keys = self.member_indices * label_count + self.seasons
        season_indices = np.minimum(np.searchsorted(fitted_keys, keys), len(self.seasons) - 1)
        is_new = (fitted_keys[season_indices] != keys) & (True if needed is None else needed)
        if is_new.any() and values is not None and not is_sparse(values):
            is_new[is_new] = ~np.isnan(to_host(values[np.flatnonzero(is_new)])).all(axis=1)
        if is_new.any():
            raise ValueError(
                f"Sample {rows.describe(int(is_new.argmax()))} of X is at a time of the year that "
                "the fitted data lack, so it has no anomaly. Select the fitted seasons."
            )
        elapsed = times.values - self.centres[season_indices] if self.has_trend else None
        return SeasonalDesignMatrix(season_indices, len(self.seasons), elapsed, self.member_starts)

    def timing_on(
        self, backend: Backend, table: Table, needed: np.ndarray | None = None
    ) -> SeasonalDesignMatrix:
        return self.timing(table.rows, needed, table.values).convert_arrays(backend.asarray)

    def arrange_climatology(self, mean: Array, terms: Array) -> tuple[Array, dict[Any, np.ndarray]]:
        """Return the mean of each member and season in the middle of the record, and the labels."""
        if self.has_unknown_seasons:
            raise ValueError(
                "The months of the climatology are unknown: the time bounds of X were unavailable, "
                "and its times may mark the starts or the ends of its periods. Fit again. "
                + MISSING_BOUNDS_REMEDY
            )
        means = mean + terms[: len(self.seasons)]
        if self.has_trend:
            trend_indices = np.unique(self.member_indices, return_inverse=True)[1]
            slopes = terms[place_like(len(self.seasons) + trend_indices, terms)]
            means += place_like(self.middle - self.centres, means)[:, None] * slopes
        seasons, indices = np.unique(self.seasons, return_inverse=True)
        labels = self.members | {self.cycle if isinstance(self.cycle, str) else "season": seasons}
        return _fill_grid(means, self.member_indices * len(seasons) + indices, labels), labels

    def arrange_slopes(self, terms: Array) -> Array:
        """Return one row of slopes for each member."""
        return _fill_grid(terms[len(self.seasons) :], np.unique(self.member_indices), self.members)


def _fill_grid(rows: Array, indices: np.ndarray, labels: dict[Any, np.ndarray]) -> Array:
    """Place `rows` at flat `indices` of the grid of `labels`, and NaN elsewhere."""
    shape = math.prod(map(len, labels.values())), rows.shape[1]
    grid = namespace(rows).full(shape, np.nan, rows.dtype)
    grid[place_like(indices, rows)] = rows
    return grid
