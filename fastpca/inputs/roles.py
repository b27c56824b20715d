"""Which columns of a frame are its variables, its row labels and its groups."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastpca.inputs.categories import find_constant_frame_columns, to_frame
from fastpca.inputs.summary_rows import find_summary_rows

MAX_GROUP_COUNT = 20
MIN_DISTINCT_LABEL_RATIO = 0.7
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\s_.-])?id|id[\s_.-].*|zip([\s_.]?code)?|post(al)?[\s_.]?code|plz|fips)"
    r"|.*[a-z]I[Dd]"
)
# These also name variables (NO is nitric oxide), so their values must be distinct as well.
_COUNTER_NAME = re.compile(r"(?i:index|row(\.?names?)?|no\.|nr\.?|obs|case|#|unnamed: 0)|[Nn]o")
_DATE_NAME = re.compile(r"(?i)(.*(?<![\s_.-]to)[\s_.-])?(date|datetime|timestamp)")
_LABEL_NAME = re.compile(
    r"(?i)(.*[\s_.-])?(name|label|sample|specimen|subject|country|region|state|city|site|station"
    r"|species|gene|product|wavelength)"
)


class Roles(NamedTuple):
    variables: pd.DataFrame  # under the row labels
    groups: pd.Series | None
    notes: list[str]  # what was used for what, and what was left out


def format_names(names: Sequence[Any], max_count: int = 60) -> str:
    remainder = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(map(str, names[:max_count])) + remainder


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def is_label_name(name: str) -> bool:
    """Whether `name` usually stands above row labels."""
    return is_identifier_name(name) or _LABEL_NAME.fullmatch(name) is not None


def _normalize_name(name: Any) -> str:
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


class _NameIndex:
    """Looks up names. Letter case matters only where it tells two names apart."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        self._normalized = defaultdict(list)
        for name, position in self._exact.items():
            self._normalized[_normalize_name(name)].append(position)

    def find(self, name: Any) -> int | None:
        if name in self._exact:
            return self._exact[name]
        positions = self._normalized.get(_normalize_name(name), [])
        return positions[0] if len(positions) == 1 else None


def match_names(names: Sequence[Any], requested: Sequence[Any]) -> list[int]:
    """Return the positions in `names` of those requested names that occur."""
    if not len(requested):
        return []
    positions = map(_NameIndex(names).find, requested)
    return [position for position in positions if position is not None]


def find_columns(frame: pd.DataFrame, requested: Any, option: str) -> list[Any]:
    """Return the requested columns. An item is a name, or several names between commas."""
    if requested is None or not len(items := [requested] if np.ndim(requested) == 0 else requested):
        return []
    names = frame.columns.tolist()
    index = _NameIndex(names)
    columns = []
    for item in items:
        is_list = isinstance(item, str) and index.find(item) is None
        for name in item.split(",") if is_list else [item]:
            if (position := index.find(name)) is None:
                raise ValueError(
                    f"{option} names {name!r}, but the table has: {format_names(names)}. Check its "
                    "spelling."
                )
            columns.append(names[position])
    return list(dict.fromkeys(columns))


def _is_identifier(frame: pd.DataFrame, name: Any) -> bool:
    """Whether a numeric column holds integers that are named as identifiers or count the rows."""
    if not isinstance(name, str):
        return False
    is_first = name == frame.columns[0]
    is_unnamed_index = is_first and name == "column 1" and "column 2" not in frame
    is_counter = is_unnamed_index or bool(_COUNTER_NAME.fullmatch(name))
    if not (is_first or is_counter or is_identifier_name(name)):
        return False
    values = frame[name].dropna().to_numpy(float)
    if not np.isfinite(values).all() or (values % 1).any():
        return False
    if is_identifier_name(name) or (is_counter and len(np.unique(values)) == len(values)):
        return True
    return len(values) > 5 and bool((np.diff(values) == 1).all())


def _find_non_variables(frame: pd.DataFrame) -> dict[Any, str]:
    """Return the reason for each column that is not a variable by default."""
    reasons = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "mM" or (isinstance(name, str) and _DATE_NAME.fullmatch(name)):
            reasons[name] = "dates"
        elif dtype.kind not in "biuf":
            first_cell = next(iter(frame[name].iloc[:100].dropna()), "")
            reasons[name] = "text" if isinstance(first_cell, Hashable) else "nested values"
        elif _is_identifier(frame, name):
            reasons[name] = "identifier"
    return reasons


def convert_to_numbers(frame: pd.DataFrame, names: list[Any], option: str) -> pd.DataFrame:
    """Return `frame` with numbers in the columns `names`, which may be zero-padded digits."""
    dtypes = frame.dtypes.to_dict()
    converted = {name: frame[name] for name in names if dtypes[name].kind not in "biuf"}
    frame = frame.copy(deep=False) if converted else frame
    for name, column in converted.items():
        if not column.dropna().astype(str).str.isdecimal().all():
            raise ValueError(f"{option} names {name!r}, which holds no numbers. Leave it out.")
        frame[name] = column.astype(float)
    return frame


def _choose_label_and_group(
    frame: pd.DataFrame, reasons: dict[Any, str], labels: list[Any], groups: list[Any]
) -> tuple[list[Any], list[Any]]:
    """Complete the user's choice. Each list has at most one column."""
    distinct_counts = {
        name: frame[name].nunique()
        for name, reason in reasons.items()
        if reason in ("text", "dates") and name not in labels + groups
    }
    if not labels and frame.index.dtype.kind == "i":
        min_count = MIN_DISTINCT_LABEL_RATIO * len(frame)
        labels = [name for name, count in distinct_counts.items() if count > min_count]
        labels.sort(key=lambda name: reasons[name] == "dates")
        labels += [
            name
            for name, reason in reasons.items()
            if reason == "identifier" and name not in groups
        ]
    groups = groups or [
        name
        for name, count in distinct_counts.items()
        if 1 < count <= MAX_GROUP_COUNT and count < len(frame) and name not in labels[:1]
    ]
    return labels[:1], groups[:1]


def _list_unused(reasons: dict[Any, str]) -> list[str]:
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(name)
    return [
        f"not used: {format_names(names)} ({reason})" for reason, names in names_by_reason.items()
    ]


def assign_roles(
    X: Any,
    columns: Any = None,
    exclude: Any = None,
    label: Any = None,
    group: Any = None,
    *,
    prefix: str = "",
    column_errors: Mapping[Any, str] | None = None,
    drop_summary_rows: bool = True,
    is_for_fit: bool = True,
) -> Roles:
    """Split a table into variables, labels and groups, and list what remains with its reason.

    `prefix` precedes the parameter names in messages. `column_errors` has the message to raise
    for a column if it would be a variable. Without `is_for_fit`, the variables need not vary.
    """
    frame = to_frame(X).values
    if not frame.columns.is_unique:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"The table has two columns called {duplicate!r}. Rename one.")
    selected = find_columns(frame, columns, prefix + "columns")
    excluded = find_columns(frame, exclude, prefix + "exclude")
    labels = find_columns(frame, label, prefix + "label")[:1]
    groups = find_columns(frame, group, prefix + "group")[:1]
    assigned = {*excluded, *labels, *groups}
    for name in selected or frame.columns.tolist():
        if column_errors and name in column_errors and (selected or name not in assigned):
            raise ValueError(column_errors[name])
    frame = convert_to_numbers(frame, selected, prefix + "columns")

    summary_rows = find_summary_rows(frame) if drop_summary_rows else {}
    row_notes = [
        f"left out: row {position + 1} (summary: {text!r})"
        for position, text in summary_rows.items()
    ]
    if summary_rows:
        frame = frame.iloc[np.delete(np.arange(len(frame)), list(summary_rows))]

    reasons = _find_non_variables(frame) | dict.fromkeys(excluded, "excluded")
    if selected:
        reasons = dict.fromkeys(frame, f"not in {prefix}columns") | reasons
        for name in selected:
            del reasons[name]
    candidates = selected or [
        name for name in frame if name not in reasons and name not in assigned
    ]
    is_varying = np.ones(len(candidates), bool)
    if is_for_fit:
        is_varying[find_constant_frame_columns(frame[candidates])] = False
    used = list(compress(candidates, is_varying))
    values = frame[used].to_numpy(float, na_value=np.nan)
    has_values = ~np.isnan(values).all(axis=1) | (not used)
    samples = frame if has_values.all() else frame[has_values]
    labels, groups = _choose_label_and_group(samples, reasons, labels, groups)
    reasons |= dict.fromkeys(compress(candidates, ~is_varying), "constant")
    column_notes = _list_unused({k: v for k, v in reasons.items() if k not in labels + groups})
    if is_for_fit and (len(used) < 2 or len(samples) < 3):
        raise ValueError(
            f"The table has {len(used)} column(s) of numbers that vary, in {len(samples)} row(s), "
            "but needs two columns and three rows. For categories, use fp.MixedPCA."
            + "".join(f" {note[0].upper()}{note[1:]}." for note in column_notes)
        )

    index = pd.Index(frame[labels[0]].convert_dtypes(), name=labels[0]) if labels else frame.index
    if not has_values.all():
        noun = "sample" if (~has_values).sum() == 1 else "samples"
        row_notes.append(f"left out: {noun} {format_names(index[~has_values])} (no values)")
        values, index = values[has_values], index[has_values]
    variables = pd.DataFrame(values, index, used, copy=False)
    return Roles(
        variables,
        pd.Series(samples[groups[0]].to_numpy(), index, name=groups[0]) if groups else None,
        [
            f"{len(used)} variables: {format_names(used)}",
            *(f"row labels: {name}" for name in labels),
            *(f"groups: {name}" for name in groups),
            *column_notes,
            *row_notes,
        ],
    )
