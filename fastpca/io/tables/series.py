"""Series from a table file, with the times that its columns give."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fastpca.inputs.axes import Stamps
from fastpca.inputs.roles import convert_to_numbers, format_names, match_names
from fastpca.inputs.times import decode, even_step
from fastpca.io.tables.options import TableOptions
from fastpca.io.tables.reader import SourceTable, load_table
from fastpca.storage.atomic import PathLike

_DATE_PARTS = ("year", "month", "day", "hour")
_TIME_NAMES = ("time", "date", "datetime", "timestamp", "t", "period")


def _is_evenly_spaced(dates: pd.Series) -> bool:
    values = decode(Stamps(np.arange(len(dates)), dates.to_numpy())).values
    steps = np.diff(np.sort(values))
    return even_step(values) is not None and steps.max() < 1.5 * steps.min()


def _parse_dates(column: pd.Series, path: PathLike, date_format: str | None) -> np.ndarray:
    """Of the two readings of 01/02/2024, choose the one that makes even steps."""
    attempts: list[dict] = [{"format": date_format or "ISO8601"}]
    attempts += [] if date_format else [{"dayfirst": False}, {"dayfirst": True}]
    candidates = []
    invalid = column
    for arguments in attempts:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(column, errors="coerce", utc=True, **arguments)
        dates = dates.dt.tz_localize(None)
        if dates.notna().all():
            if "format" in arguments:
                return dates.to_numpy()
            candidates.append(dates)
        invalid = min(invalid, column[dates.isna()], key=len)
    candidates = [dates for dates in candidates if _is_evenly_spaced(dates)] or candidates
    if not candidates:
        raise ValueError(
            f"In {path}, column {column.name!r} should hold the times, but {invalid.iloc[0]!r} is "
            "no date like the others. Correct it, or set --date-format, for example to %d/%m/%Y."
        )
    if not candidates[0].equals(candidates[-1]):
        example = column[candidates[0] != candidates[-1]].iloc[0]
        raise ValueError(
            f"In {path}, dates such as {example!r} could start with the day or the month. Set "
            "--date-format, for example to %d/%m/%Y."
        )
    return candidates[0].to_numpy()


def _assemble_dates(parts: pd.DataFrame, path: PathLike) -> np.ndarray:
    """`parts` has the columns year and month, and possibly day and hour."""
    numbers = parts.rename(columns=str.lower)
    if numbers["month"].dtype.kind not in "iuf":
        months = pd.to_datetime(numbers["month"].str[:3], format="%b", errors="coerce")
        numbers["month"] = months.dt.month
    dates = pd.to_datetime(numbers.assign(day=numbers.get("day", 1)), errors="coerce")
    if dates.isna().any():
        raise ValueError(
            f"In {path}, {parts[dates.isna()].iloc[0].tolist()} is no date. Correct or delete that "
            "row."
        )
    return dates.to_numpy()


def _find_times(
    table: SourceTable, path: PathLike, date_format: str | None
) -> tuple[np.ndarray | None, list[str]]:
    """Return the times, and the columns that hold them."""
    frame = table.frame
    names = {name.lower(): name for name in frame}
    if "year" in names and "month" in names:
        columns = [names[part] for part in _DATE_PARTS if part in names]
        table.check_columns(columns)
        return _assemble_dates(frame[columns], path), columns
    name = next((names[key] for key in (*_TIME_NAMES, *_DATE_PARTS) if key in names), None)
    if name is None and (date_format or frame.dtypes.iloc[0].kind not in "biuf"):
        name = frame.columns[0]
    if name is None:
        return None, []
    if date_format:
        return _parse_dates(frame[name].astype(str), path, date_format), [name]
    table.check_columns([name])
    if frame[name].dtype.kind in "iuf":
        return frame[name].to_numpy(), [name]
    if frame[name].astype(str).str.fullmatch("[0-9]{1,5}").all():  # zero-padded steps
        return frame[name].to_numpy(int), [name]
    return _parse_dates(frame[name], path, None), [name]


def _restore_empty_rows(values: pd.DataFrame, table: SourceTable) -> pd.DataFrame:
    """Without times, an empty row between samples is a missing value at that step."""
    empty_rows = table.empty_row_numbers
    empty_rows = empty_rows[
        (empty_rows > table.row_numbers[0]) & (empty_rows < table.row_numbers[-1])
    ]
    is_double_spaced = (np.diff(table.row_numbers) == 2).all()
    if empty_rows.empty or is_double_spaced:
        return values
    return values.set_axis(table.row_numbers).reindex(table.row_numbers.union(empty_rows))


def read_series(
    path: PathLike, columns: Sequence[str], options: TableOptions, date_format: str | None = None
) -> tuple[xr.DataArray, list[str]]:
    """Return `columns`, by default the only numeric one, and notes on what was left out."""
    table = load_table(path, options)
    frame = table.frame
    if frame.empty:
        raise ValueError(f"{path} has no values. Check --na-values.")
    times, time_columns = _find_times(table, path, date_format)
    other_columns = [name for name in frame if name not in time_columns]
    numeric = list(frame[other_columns].select_dtypes("number"))
    positions = match_names(other_columns, columns)
    if len(positions) < len(columns):
        unknown = next(name for name in columns if not match_names(other_columns, [name]))
        raise ValueError(
            f"--var {unknown} is no column of numbers in {path}, which has: "
            f"{format_names(numeric)}."
        )
    selected = [other_columns[position] for position in dict.fromkeys(positions)]
    table.check_columns(selected or other_columns)
    if not (selected or numeric):
        raise ValueError(f"{path} has no column of numbers besides its times. Check its layout.")
    if not selected and len(numeric) > 1:
        raise ValueError(
            f"{path} has several series: {format_names(numeric)}. Choose one with --var, or repeat "
            "--var to analyse some together."
        )
    selected = selected or numeric
    values = convert_to_numbers(frame, selected, "--var")[selected]
    if times is None:
        values = _restore_empty_rows(values, table)
    coords = {"series": selected} | ({} if times is None else {"time": times})
    series = xr.DataArray(values.to_numpy(float, na_value=np.nan), coords, ("time", "series"))
    if len(selected) == 1:
        series = series.isel(series=0, drop=True).rename(selected[0])
    notes = [f"series: {format_names(selected)}"]
    if time_columns:
        notes.append(f"times: {format_names(time_columns)}")
    if unused := pd.Index(other_columns).difference(selected, sort=False).tolist():
        notes.append(f"not used: {format_names(unused)} ({'not in --var' if columns else 'text'})")
    return series, notes + table.notes
