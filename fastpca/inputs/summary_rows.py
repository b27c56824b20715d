"""Finds the rows of a frame that hold totals or other statistics of the remaining rows."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

MAX_SUMMARY_ROWS = 12
MIN_SAMPLE_COUNT = 3
_TOTAL = re.compile(
    r"(?i)((grand|column|overall) )?(totals?|sum|summe|gesamt|mean|average|avg)\.?:?"
)
# These are also names of samples, such as SD for South Dakota.
_STATISTIC = re.compile(
    r"(?i)(s\.?d|st(an)?d(ard)?\.? ?(dev(iation)?|err(or)?)?|sem?|cv|var(iance)?|median|range"
    r"|(min|max)(imum)?|n|count|[257][05]%)\.?:?"
)
_REDUCTIONS: dict[str, list[Any]] = {
    "med": [np.nanmedian],
    "min": [np.nanmin],
    "max": [np.nanmax],
    "s": [np.nanstd, lambda values, axis: np.nanstd(values, axis, ddof=1)],
    "cou": [lambda values, axis: (~np.isnan(values)).sum(axis)],
}


def is_summary_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text))


def _matches_statistic(numbers: pd.DataFrame, position: int, label: str) -> bool:
    """Whether the row at `position` is the statistic `label` of the rows above it."""
    values = numbers.to_numpy(float, na_value=np.nan)
    prefix = next((prefix for prefix in _REDUCTIONS if label.lower().startswith(prefix)), "")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        results = [reduce(values[:position], 0) for reduce in _REDUCTIONS.get(prefix, [])]
    return any(np.allclose(values[position], result, rtol=0.02, atol=0) for result in results)


def _is_sum_of_others(numbers: pd.DataFrame, position: int) -> bool:
    informative_count = 0
    for index in range(numbers.shape[1]):
        values = numbers.iloc[:, index].to_numpy(float, na_value=np.nan)
        if np.isnan(value := values[position]):
            continue
        with np.errstate(invalid="ignore", over="ignore"):
            if not np.isclose(np.nansum(values) - value, value, rtol=1e-6, atol=0):
                return False
        # A sum of two or three small integers can match by chance.
        informative_count += int(np.count_nonzero(np.nan_to_num(values))) > MIN_SAMPLE_COUNT + 1
    return informative_count >= 2


def find_summary_rows(frame: pd.DataFrame) -> dict[int, str]:
    """Return the label of each summary row by its position."""
    kinds = [dtype.kind for dtype in frame.dtypes]
    numeric_positions = [index for index, kind in enumerate(kinds) if kind in "iuf"][:8]
    text_positions = [index for index, kind in enumerate(kinds) if kind == "O"][:8]
    columns = [frame.iloc[:, index] for index in text_positions]
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        columns.append(frame.index.to_series())
    if not columns or len(frame) <= MIN_SAMPLE_COUNT:
        return {}
    numbers = frame.iloc[:, numeric_positions]

    def find_label(position: int) -> str:
        for column in columns:
            cell = column.iloc[position]
            # A label that recurs is a category.
            if (
                isinstance(cell, str)
                and is_summary_label(cell.strip())
                and (column == cell).sum() == 1
            ):
                return cell.strip()
        return ""

    labels: dict[int, str] = {}
    for position in reversed(
        range(max(len(frame) - MAX_SUMMARY_ROWS, MIN_SAMPLE_COUNT), len(frame))
    ):
        if not (label := find_label(position)):
            break
        labels = {position: label, **labels}
    for position, label in list(labels.items()):
        if _TOTAL.fullmatch(label) or _matches_statistic(numbers, position, label):
            break
        del labels[position]
    # A total may have any name, such as "World", and may come first.
    sample_count = len(frame) - len(labels)
    for position in (0, sample_count - 1):
        if _is_sum_of_others(numbers.iloc[:sample_count], position):
            label = columns[0].iloc[position]
            labels[position] = label if isinstance(label, str) else ""
    return dict(sorted(labels.items()))
