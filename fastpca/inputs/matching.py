"""The one rule by which the times of two records are matched."""

from typing import Any, NamedTuple

import numpy as np

from fastpca.inputs.axes import Stamps
from fastpca.inputs.times import (
    DATES,
    MISSING_BOUNDS_REMEDY,
    NUMBERS,
    Times,
    decode,
    has_ambiguous_periods,
)

_MAX_STEP_RATIO = 1.2  # months have 28 to 31 days
_MONTH = 1 / 12
_DAY = 1 / 365


class TimeKeys(NamedTuple):
    """Samples of two records correspond where their keys are equal."""

    first: np.ndarray
    second: np.ndarray
    unit: str  # a value of pair_by


class _Sampling(NamedTuple):
    step: float  # the shortest time between two samples, infinite if there is only one
    is_regular: bool  # whether that is the usual step
    duration: float | None  # of a sample, if its bounds are known

    @property
    def period(self) -> float:
        return self.duration or self.step

    @property
    def has_frequency(self) -> bool:
        return self.is_regular or self.duration is not None


def _measure_sampling(times: Times) -> _Sampling:
    steps = np.diff(np.unique(times.values[np.isfinite(times.values)]))
    step = float(steps.min(initial=np.inf))
    is_regular = len(steps) > 1 and np.mean(steps < _MAX_STEP_RATIO * step) >= 0.5
    duration = None if times.durations is None else float(np.median(times.durations)) or None
    return _Sampling(step, bool(is_regular), duration)


def _are_similar(first: float, second: float) -> bool:
    return max(first, second) < _MAX_STEP_RATIO * min(first, second)


def _format_period(period: float, times: Times) -> str:
    if times.kind != DATES:
        return f"{period:.3g} {times.units}".strip()
    for unit, length in [("year", 1), ("month", _MONTH), ("day", _DAY)]:
        if period > 0.9 * length:
            return f"{round(period / length)} {unit}(s)"
    return f"{period * times.year_days * 24:.3g} hour(s)"


def _require_same_frequency(records: list[Times], names: tuple[str, str], hint: str) -> None:
    samplings = list(map(_measure_sampling, records))
    fine, coarse = sorted(samplings, key=lambda sampling: sampling.period)
    if not coarse.has_frequency or _are_similar(fine.period, coarse.period):
        return
    if _are_similar(fine.step, coarse.step):
        return
    first, second = (
        _format_period(sampling.period, times)
        for sampling, times in zip(samplings, records, strict=True)
    )
    raise ValueError(
        f"{names[0]} and {names[1]} have different frequencies: their samples represent {first} "
        f"and {second}. Average or select the finer one to the same steps{hint}."
    )


def _compute_keys(times: Times, unit: str, is_linear: bool) -> np.ndarray:
    elapsed_days = (times.values - 1970) * times.year_days
    if unit == "label":
        return np.rint(elapsed_days * 86400)
    if unit == "year":
        return times.years
    months = times.years * 12 + times.months
    if unit == "month":
        return months
    if times.days is None:
        raise ValueError("pair_by='day' needs days, but one field has months only. Use 'month'.")
    return np.floor(elapsed_days + 1e-6) if is_linear else months * 31 + times.days


def _choose_unit(records: list[Times]) -> str:
    """Monthly means are labelled with any day of their month, and daily ones with any hour."""
    for unit in ("month", "day"):
        if unit == "day" and any(times.days is None for times in records):
            break
        if all(
            len(np.unique(_compute_keys(times, unit, False))) == len(np.unique(times.values))
            for times in records
        ):
            return unit
    return "label"


def _compute_month_offset(reference: Times, duration: float, months: np.ndarray) -> int:
    """Return the usual number of months from `months` to the middle of the enclosing period."""
    order = np.argsort(reference.values)
    centers = reference.values[order] * 12
    positions = months - 0.5  # the middle of each month, on the scale of `centers`
    nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, positions)
    is_inside = abs(centers[nearest] - positions) < 6 * duration
    offsets = (_compute_keys(reference, "month", False)[order][nearest] - months)[is_inside]
    return int(np.sort(offsets)[len(offsets) // 2]) if len(offsets) else 0


def _have_equal_labels(first: Stamps, second: Stamps, *, sort: bool) -> bool:
    labels = [np.asarray(item.labels) for item in (first, second)]
    try:
        is_equal = np.array_equal(*(map(np.sort, labels) if sort else labels))
    except TypeError:  # different calendars
        return False
    return is_equal and first.attrs.get("units") == second.attrs.get("units")


def _share_bounds(stamps: list[Stamps], names: tuple[str, str], hint: str) -> list[Stamps]:
    """Records with equal labels have equal periods, unless that would move one to other dates."""
    bounded = [item for item in stamps if item.bounds is not None]
    if len(bounded) != 1 or not _have_equal_labels(*stamps, sort=True):
        return stamps
    if bounded[0].is_labelled_at_end and not any(item.has_missing_bounds for item in stamps):
        with_bounds, without = names if stamps[0] is bounded[0] else names[::-1]
        raise ValueError(
            f"The times of {with_bounds} mark the ends of its periods. {without} has the same "
            "times without bounds, so they may mark starts or ends. Label it with the middles of "
            f"its periods{hint}."
        )
    source, target = stamps if stamps[0] is bounded[0] else stamps[::-1]
    source_order, target_order = (np.argsort(np.asarray(item.labels)) for item in (source, target))
    indices = source_order[np.argsort(target_order)]
    assert source.bounds is not None
    target = target._replace(bounds=(source.bounds[0][indices], source.bounds[1][indices]))
    return [source if item is source else target for item in stamps]


def _require_known_periods(
    stamps: list[Stamps], records: list[Times], names: tuple[str, str]
) -> None:
    """Equal labels, or lost bounds in one calendar, are taken to show one convention."""
    is_one_source = all(item.has_missing_bounds for item in stamps) and (
        records[0].year_days == records[1].year_days
    )
    for item, times, name in zip(stamps, records, names, strict=True):
        if has_ambiguous_periods(item, times) and not (
            is_one_source or _have_equal_labels(*stamps, sort=True)
        ):
            raise ValueError(
                f"{names[0]} and {names[1]} cannot be matched: the time bounds of {name} are "
                "unavailable, and its times may mark the starts or the ends of its periods. "
                + MISSING_BOUNDS_REMEDY
            )


def decode_if_time(stamps: Stamps | None) -> Times | None:
    if stamps is None or stamps.labels is None or not len(stamps.labels):
        return None
    is_time = stamps.labels.dtype.kind in "Mmiuf" or hasattr(stamps.labels[0], "year")
    return decode(stamps) if is_time else None


def _build_keys(
    stamps: list[Stamps], records: list[Times], unit: str, is_linear: bool, names: tuple[str, str]
) -> list[np.ndarray]:
    if unit == "label" and all(item.utc_labels is not None for item in stamps):
        records = [decode(item._replace(labels=item.utc_labels)) for item in stamps]
    has_two_calendars = records[0].year_days != records[1].year_days
    if has_two_calendars and (unit == "label" or (unit == "day" and is_linear)):
        raise ValueError(
            f"{names[0]} and {names[1]} have different calendars. Convert one with "
            "convert_calendar."
        )
    return [_compute_keys(times, unit, is_linear) for times in records]


def _decode_labels(stamps: list[Stamps]) -> list[Times]:
    return [decode(item._replace(bounds=None)) for item in stamps]


def _infer_keys(
    stamps: list[Stamps], records: list[Times], is_linear: bool, names: tuple[str, str], hint: str
) -> TimeKeys:
    if (stamps[0].bounds is None) != (stamps[1].bounds is None):
        stamps = _share_bounds(stamps, names, hint)
        records = list(map(decode, stamps))
    _require_same_frequency(records, names, hint)
    samplings = list(map(_measure_sampling, records))
    durations = [sampling.duration or 0 for sampling in samplings]
    duration = max(durations)
    is_calendar_unit = duration > 0.9 * _MONTH or _are_similar(duration, _DAY)
    if duration and not min(durations) and not is_calendar_unit:
        # The label of a period of hours or weeks need not be near its middle.
        records = _decode_labels(stamps)
    unit = _choose_unit(records)
    keys = _build_keys(stamps, records, unit, is_linear, names)
    shortest = min(duration, *(sampling.step for sampling in samplings))
    if unit == "month" and shortest > _MAX_STEP_RATIO * _MONTH:
        longer = durations.index(duration)
        keys[1 - longer] += _compute_month_offset(records[longer], duration, keys[1 - longer])
    return TimeKeys(keys[0], keys[1], unit)


def compute_time_keys(
    first: Stamps | None,
    second: Stamps | None,
    names: tuple[str, str],
    unit: str = "auto",
    *,
    is_linear: bool = False,
    hint: str = "",
) -> TimeKeys | None:
    """Return the keys of two records, or None unless both have dates.

    With `is_linear`, differences of keys are lengths of time. `hint` is added to the remedies.
    """
    if first is None or second is None:
        return None
    stamps = [first, second]
    records = [times for times in map(decode_if_time, stamps) if times is not None]
    kinds = [times.kind for times in records]
    if kinds != [DATES, DATES]:
        are_times = kinds == [NUMBERS, NUMBERS] and all(
            str(item.name).lower() == "time" for item in stamps
        )
        if are_times and unit == "auto" and records[0].units == records[1].units:
            _require_same_frequency(records, names, hint)
        return None
    if unit != "label":
        _require_known_periods(stamps, records, names)
    if unit == "auto":
        return _infer_keys(stamps, records, is_linear, names, hint)
    if unit != "label" and any(item.has_missing_bounds for item in stamps):
        stamps = _share_bounds(stamps, names, hint)
        records = list(map(decode, stamps))
    records = _decode_labels(stamps) if unit == "label" else records
    keys = _build_keys(stamps, records, unit, is_linear, names)
    return TimeKeys(keys[0], keys[1], unit)


def match_times(
    expected: Stamps | None, actual: Stamps | None, name: str, reference_name: str = "X"
) -> np.ndarray | None:
    """Return the index in `actual` of each `expected` time, or -1. None if they are not dates."""
    import pandas

    if expected is None or actual is None:
        return None
    has_bounds = expected.bounds is not None or actual.bounds is not None
    if (
        not has_bounds
        and expected.utc_labels is None
        and _have_equal_labels(expected, actual, sort=False)
    ):
        return np.arange(len(expected.steps))
    keys = compute_time_keys(actual, expected, (name, reference_name))
    if keys is None:
        return None
    if np.array_equal(keys.first, keys.second):
        return np.arange(len(keys.first))
    index = pandas.Index(keys.first)
    if not index.is_unique:
        assert actual.labels is not None
        raise ValueError(
            f"{name} has several entries for {actual.labels[index.duplicated()][0]}. Keep one."
        )
    return index.get_indexer(keys.second)


def convert_index_to_stamps(index: Any) -> Stamps:
    """Return the times of a pandas index with one level."""
    utc_labels = None
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if getattr(index, "tz", None) is not None:  # seasons go by the local date
        utc_labels = index.tz_convert(None).to_numpy()
        index = index.tz_localize(None)
    return Stamps(np.arange(len(index)), index.to_numpy(), utc_labels=utc_labels)
