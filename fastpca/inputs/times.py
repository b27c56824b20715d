"""The time of each sample, from whatever labels it has: dates in any calendar, numbers, or none."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastpca.inputs.axes import Axis, Stamps

DATES, NUMBERS, POSITIONS = "dates", "numbers", "no labels"
_YEAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
GREGORIAN_YEAR = 365.2425
_WHOLE_UNITS = re.compile(r"\s*(month|year)s?\s+since\s+(\d+)(?:-(\d+))?", re.IGNORECASE)
MISSING_BOUNDS_REMEDY = (
    "Pass the Dataset with its bounds variable, as in dataset[['sst', 'time_bnds']]. If the times "
    "mark starts, delete their attribute 'bounds' instead."
)
_ABSOLUTE_UNITS = re.compile(r"\s*(day|month|year) as %Y")  # CDO's, such as day as %Y%m%d.%f


class Times(NamedTuple):
    """Of each row."""

    kind: str
    values: np.ndarray  # for dates, years
    units: str = ""
    years: Any = None
    months: Any = None  # from one
    days: Any = None  # of the month, where the labels tell
    days_of_year: Any = None
    year_days: float = GREGORIAN_YEAR
    durations: Any = None  # of the periods whose middles these are, in the units of `values`


def _from_datetime64(dates: np.ndarray) -> Times:
    years, months, days = (dates.astype(f"datetime64[{unit}]") for unit in "YMD")
    elapsed = days.astype(int) + (dates - days) / np.timedelta64(1, "D")
    return Times(
        DATES,
        np.where(np.isnat(dates), np.nan, 1970 + elapsed / GREGORIAN_YEAR),
        "year",
        years.astype(int) + 1970,
        (months - years).astype(int) + 1,
        (days - months).astype(int) + 1,
        (days - years).astype(int) + 1,
    )


def _split_date(date: Any) -> tuple[int, ...]:
    """Return the fields of a cftime date, which are much faster to read than to subtract."""
    microseconds = ((date.hour * 60 + date.minute) * 60 + date.second) * 10**6 + date.microsecond
    return date.toordinal(), microseconds, date.year, date.month, date.day, date.dayofyr


def _from_cftime(dates: np.ndarray) -> Times:
    year = _YEAR_DAYS.get(dates[0].calendar, GREGORIAN_YEAR)
    origin = dates[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
    ordinals, microseconds, *parts = np.array([_split_date(date) for date in dates]).T
    elapsed = ordinals - origin.toordinal() + microseconds / 86400e6
    return Times(DATES, 1970 + elapsed / year, "year", *parts)._replace(year_days=year)


def _from_months(months: np.ndarray) -> Times:
    """Counted from January of the year zero."""
    years, within = np.divmod(np.floor(np.nan_to_num(months) + 1e-3).astype(int), 12)
    return Times(DATES, months / 12, "year", years, within + 1)


def _parse_day_numbers(numbers: np.ndarray, calendar: str | None) -> np.ndarray:
    """Convert numbers such as 19850101.5, whose fraction is the time of day, to dates."""
    digits = np.floor(numbers).astype(int)
    years, months, days = digits // 10000, digits // 100 % 100, digits % 100
    seconds = np.rint((numbers - digits) * 86400).astype("timedelta64[s]")
    if calendar not in (None, "standard", "gregorian", "proleptic_gregorian"):
        import cftime

        parts = zip(years, months, days, strict=True)
        dates = np.array([cftime.datetime(*part, calendar=calendar) for part in parts])
        return dates + seconds.astype(object)
    starts = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    dates = starts + (days - 1).astype("timedelta64[D]")
    if (dates.astype("datetime64[M]") != starts).any():  # such as 30 February
        if calendar is not None:
            raise ValueError(f"a day lies outside its month in the {calendar} calendar")
        return _parse_day_numbers(numbers, "360_day" if days.max() <= 30 else "all_leap")
    return dates + seconds


def parse_absolute_days(numbers: np.ndarray, attrs: Any) -> np.ndarray | None:
    """Return the dates of CDO's absolute time axis in days, or None for other values."""
    match = _ABSOLUTE_UNITS.match(str(attrs.get("units")))
    if match is None or match[1] != "day" or numbers.dtype.kind not in "iuf":
        return None
    dates = _convert_numbers(numbers.ravel().astype(float), attrs)[0]
    return None if dates.dtype.kind == "f" else dates.reshape(numbers.shape)


def _infer_digit_unit(numbers: np.ndarray, units: str) -> str | None:
    """Return the last field of labels such as 197901 and 19790115, or None for other numbers."""
    if match := _ABSOLUTE_UNITS.match(units):
        return match[1]
    if not 1e5 < numbers.min() <= numbers.max() < 1e8:
        return None
    has_days = numbers.min() > 1e7
    months, days = (numbers // 100 % 100, numbers % 100) if has_days else (numbers % 100, 1)
    is_date = (months >= 1) & (months <= 12) & (days >= 1) & (days < 32)
    if not is_date.all() or (not has_days and (numbers % 1).any()):
        return None
    return "day" if has_days else "month"


def _convert_numbers(numbers: np.ndarray, attrs: dict[str, Any]) -> tuple[np.ndarray, bool]:
    units = str(attrs.get("units", ""))
    if match := _WHOLE_UNITS.match(units):
        first = 12 * int(match[2]) + int(match[3] or 1) - 1
        return first + numbers * (1 if match[1].lower() == "month" else 12), True
    if not np.isfinite(numbers).all():
        return numbers, False
    with suppress(ValueError, OverflowError):
        if " since " in units:
            import cftime

            return cftime.num2date(numbers, units, attrs.get("calendar", "standard")), False
        match _infer_digit_unit(numbers, units):
            case "day":
                return _parse_day_numbers(numbers, attrs.get("calendar")), False
            case "month":
                return numbers // 100 * 12 + numbers % 100 - 1, True
            case "year":
                return numbers * 12, True
    return numbers, False


def _convert_labels(labels: np.ndarray, attrs: dict[str, Any]) -> tuple[np.ndarray, bool]:
    """Return values whose differences are lengths of time, and whether they count months."""
    if labels.dtype.kind in "iuf":
        return _convert_numbers(labels.astype(float), attrs)
    if labels.dtype.kind in "Mm" or hasattr(labels[0], "dayofyr"):
        return labels, False
    try:
        return labels.astype("datetime64[s]"), False
    except (ValueError, TypeError):
        raise ValueError(
            f"The samples of X have labels such as {labels[0]!r}, which are no times. Convert "
            "them to dates or numbers, or drop them if the samples are evenly spaced."
        ) from None


def _build_times(values: np.ndarray, is_months: bool, units: str) -> Times:
    if is_months:
        return _from_months(values)
    if values.dtype.kind == "M":
        return _from_datetime64(values)
    if values.dtype.kind == "m":
        return Times(NUMBERS, values / np.timedelta64(1, "D"), "days")
    return _from_cftime(values) if values.dtype.kind == "O" else Times(NUMBERS, values, units)


def decode(stamps: Stamps) -> Times:
    """Return the time of each sample: the middle of its bounds if it has any, else its label."""
    labels, units = stamps.labels, str(stamps.attrs.get("units", ""))
    if labels is not None and len(labels) > 1 and (labels == labels[0]).all():
        labels = None if np.ptp(stamps.steps) else labels
    if labels is None:
        return Times(POSITIONS, stamps.steps.astype(float), units)
    if stamps.bounds is None:
        return _build_times(*_convert_labels(labels, stamps.attrs), units)
    edges, is_months = _convert_labels(np.concatenate(stamps.bounds), stamps.attrs)
    lower, upper = np.split(edges, 2)
    durations = upper - lower
    times = _build_times(lower + durations / 2, is_months, units)
    if edges.dtype.kind in "MO":
        days = durations.astype("timedelta64[us]") / np.timedelta64(1, "D")
        return times._replace(durations=days / times.year_days)
    return times._replace(durations=durations / 12 if is_months else durations)


def is_monthly_or_coarser(times: Times) -> bool:
    return bool((np.diff(np.unique(times.values)) * times.year_days > 27).all())


def has_ambiguous_periods(stamps: Stamps, times: Times) -> bool:
    """Whether the bounds are unavailable, and the dates depend on which edge the labels mark.

    Labels within a period, such as the 15th or the 31st of a month, or noon, are not ambiguous.
    """
    if not stamps.has_missing_bounds or times.kind != DATES:
        return False
    elapsed = times.values * 12 if times.days is None else (times.values - 1970) * times.year_days
    is_edge = abs(elapsed - np.rint(elapsed)) < 1e-6
    if not is_monthly_or_coarser(times):
        return bool(is_edge.any())
    if times.days is not None:
        is_edge &= times.days == 1
    is_midyear = len(is_edge) > 1 and (times.months == 7).all()
    return bool(is_edge.all() and not is_midyear)


def times_of(rows: Axis, name: Any = None, *, uses_bounds: bool = True) -> Times:
    """`name` is that of the time coordinate in an earlier fit."""
    stamps = rows.stamps(name)
    if stamps is None:
        raise ValueError(
            "The samples of X have no time: none of their dimensions is called time or holds "
            "dates. Name one so. Anomalies and trends cannot be taken in T-mode."
        )
    times = decode(stamps if uses_bounds else stamps._replace(bounds=None))
    if not (is_known := np.isfinite(times.values)).all():
        raise ValueError(
            f"Sample {rows.describe(int(is_known.argmin()))} of X has no time. Drop it, or give "
            "it one."
        )
    return times


def within(times: Times, first: str | None, last: str | None) -> np.ndarray:
    """Which dates lie from one year, month or day to another, both included."""

    def compare_dates(end: str) -> np.ndarray:
        if not (match := re.fullmatch(r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?))?)?", end.strip())):
            raise ValueError("write a date as 1998, 1998-01 or 1998-01-31")
        date_digits, end_digits = np.zeros(len(times.values), int), 0
        for values, text in zip(
            [times.years, times.months, times.days], match.groups(), strict=True
        ):
            if text is not None and values is not None:
                date_digits, end_digits = 100 * date_digits + values, 100 * end_digits + int(text)
        return date_digits - end_digits

    is_selected = np.ones(len(times.values), bool) if first is None else compare_dates(first) >= 0
    return is_selected if last is None else is_selected & (compare_dates(last) <= 0)


def even_step(values: np.ndarray) -> float | None:
    """The step of a regular grid of times that holds them all. Calendar months count as even."""
    unique = np.unique(values)
    if len(unique) < 2:
        return None
    steps = np.diff(unique)
    positions = np.r_[0, np.rint(steps / steps[steps < 1.5 * steps.min()].mean()).cumsum()]
    step = (unique[-1] - unique[0]) / positions[-1]
    return float(step) if (abs((unique - unique[0]) / step - positions) < 0.25).all() else None
