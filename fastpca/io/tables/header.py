"""Locates the header and the first data row in the leading rows of a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np

from fastpca.inputs.roles import is_label_name
from fastpca.io.tables.cells import (
    MISSING_MARKERS,
    UNREADABLE_NUMBER_PATTERN,
    find_number_indices,
    is_number,
)
from fastpca.io.tables.options import TableOptions, describe_option

MAX_INSPECTED_COLUMNS = 64
_UNIT = re.compile(r"[(\[].*[)\]]|%|\xb0[CF]?|[kcm\xb5]?[mgsl](/\w+)?|(?i:units?)")


class NoNumbersError(ValueError):
    """The file or sheet holds no table of numbers."""


class Row(NamedTuple):
    number: int  # 1-based, as a spreadsheet shows it
    cells: list[str]


@dataclass
class Layout:
    names: list[str] | None  # one for each column, or None without a header
    data_rows: list[Row]  # the leading ones
    skipped_rows: list[Row]  # titles, units and comments above the data
    numeric_columns: list[int]  # among the inspected columns
    has_row_names: bool = False


def count_cells(cells: list[str]) -> int:
    """Count the cells up to the last non-empty one."""
    return next((index + 1 for index in reversed(range(len(cells))) if cells[index]), 0)


def is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith(("# ", "##"))


class _Profile:
    """Which of the inspected cells of each non-empty row are numbers, and which are text."""

    def __init__(self, rows: list[Row], na_values: Sequence[str]) -> None:
        markers = {"", *MISSING_MARKERS, *na_values}
        self.rows = rows
        self.numbers: list[set[int]] = []
        self.texts: list[set[int]] = []
        for row in rows:
            cells = row.cells[:MAX_INSPECTED_COLUMNS]
            filled = set(range(len(cells)))
            if not markers.isdisjoint(cells):
                filled = {index for index in filled if cells[index] not in markers}
            numbers = find_number_indices(cells) & filled
            self.numbers.append(numbers)
            self.texts.append(filled - numbers)
        candidates = [index for index, numbers in enumerate(self.numbers) if numbers]
        if not candidates:
            raise NoNumbersError("it has no row of numbers")
        # Titles and metadata come first, so the later rows show what the data look like.
        candidates = [index for index in candidates if not is_comment(rows[index].cells)] or (
            candidates
        )
        body = candidates[len(candidates) // 4 :]
        self.usual_number_count = median(len(self.numbers[index]) for index in body)
        self.width = Counter(len(rows[index].cells) for index in body).most_common(1)[0][0]
        number_counts = Counter(chain.from_iterable(self.numbers[index] for index in body))
        text_counts = Counter(chain.from_iterable(self.texts[index] for index in body))
        self.numeric_columns = {
            column for column, count in number_counts.items() if count >= text_counts[column]
        } or set(number_counts)
        self.filled_count = median(len(self.numbers[index] | self.texts[index]) for index in body)

    def is_full_of_numbers(self, index: int) -> bool:
        is_full = len(self.numbers[index]) > self.usual_number_count / 2
        return is_full and len(self.numbers[index] | self.texts[index]) > self.filled_count / 2

    def has_names(self, index: int, *, is_whitespace: bool) -> bool:
        cells = self.rows[index].cells
        if not self.texts[index]:
            return False
        if is_whitespace and len(cells) - (cells[0] == "#") not in (self.width, self.width - 1):
            return False
        # R writes no name above its row names, which moves the names one column to the left.
        shift = int(len(cells) == self.width - 1 and 0 not in self.numeric_columns)
        named_columns = {column + shift for column in self.texts[index]}
        filled_count = len(self.texts[index] | self.numbers[index]) + shift
        return (
            len(named_columns & self.numeric_columns) >= len(self.numeric_columns) / 2
            and filled_count >= min(self.filled_count / 2 + 0.5, len(self.numeric_columns) + 1)
            and (filled_count > 1 or len(self.numeric_columns) == 1)
        )

    def is_complete_header(self, index: int) -> bool:
        names = {self.rows[index].cells[column] for column in self.texts[index]}
        is_full = len(names) >= self.filled_count - 1 and self.numeric_columns <= self.texts[index]
        return is_full and not is_comment(self.rows[index].cells)

    def has_unreadable_numbers(self, index: int) -> bool:
        """Whether a row of text is rather a sample with cells such as "<0.1" or "about 5"."""
        cells = self.rows[index].cells
        unreadable_count = sum(
            re.fullmatch(UNREADABLE_NUMBER_PATTERN, cells[column]) is not None
            or is_number(unicodedata.normalize("NFKC", cells[column]).split()[-1])
            for column in (self.texts[index] | self.numbers[index]) & self.numeric_columns
        )
        return unreadable_count > len(self.numeric_columns) / 2

    def get_values(self, indices: Sequence[int], columns: Sequence[int]) -> np.ndarray:
        """Return rough values for comparing rows, with NaN for anything but a plain number."""
        values = np.full((len(indices), len(columns)), np.nan)
        for row_index, index in enumerate(indices):
            for column_index, column in enumerate(columns):
                cell = self.rows[index].cells[column] if column in self.numbers[index] else ""
                if re.fullmatch(r"-?\d*[.,]?\d+([eE][-+]?\d+)?", cell):
                    values[row_index, column_index] = float(cell.replace(",", "."))
        return np.where(np.isfinite(values), values, np.nan)


def _is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(values) > 1 and bool((steps > 0).all() or (steps < 0).all())


def _is_evenly_spaced(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(values) > 2 and _is_monotonic(values) and np.allclose(steps, steps[0])


def _are_years(values: np.ndarray) -> bool:
    is_year = (values >= 1800) & (values <= 2200) & (values == np.round(values))
    return _is_monotonic(values) and bool(is_year.all())


def _is_numeric_header(profile: _Profile, index: int) -> bool | None:
    """Whether a row of numbers names the columns, as years do. None if that is ambiguous."""
    cells = profile.rows[index].cells
    later = range(index + 1, len(profile.rows))
    below = [other for other in later if profile.is_full_of_numbers(other)][:30]
    if not below:
        return False
    columns = sorted(profile.numbers[index] & profile.numeric_columns)
    values = profile.get_values([index], columns)[0]
    body = profile.get_values(below, columns)
    has_labels = all(0 in profile.texts[other] for other in below)
    if profile.texts[index] & profile.numeric_columns or (has_labels and is_label_name(cells[0])):
        return True
    is_corner_empty = not cells[0] and all(profile.rows[other].cells[0] for other in below)
    if is_corner_empty and (has_labels or _is_monotonic(values)):
        return True
    if has_labels and len(cells) == profile.width - 1 and 0 in profile.numbers[index]:
        return True
    if len(values) < 2:
        return False
    if _are_years(values) and not any(map(_are_years, body)):
        return True
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    margin = (high - low) * max(1, 6 / len(below))
    is_out_of_range = np.mean((values < low - margin) | (values > high + margin)) > 0.6
    if _is_evenly_spaced(values) and not any(map(_is_evenly_spaced, body)):
        is_body_fractional = bool((body != np.round(body))[~np.isnan(body)].any())
        is_integral = bool((values == np.round(values)).all())
        return len(values) > 3 or is_out_of_range or (is_integral and is_body_fractional) or None
    if _is_monotonic(values) and np.mean([_is_monotonic(row) for row in body]) < 0.5:
        if len(values) >= 8 or (len(values) > 2 and is_out_of_range):
            return True
        if len(values) > 3 and has_labels and not any(map(_is_monotonic, body)):
            return None
    return None if is_out_of_range and len(below) > 1 else False


def _rank_name_row(row: Row) -> tuple[bool, int, bool, int]:
    """Rank adjacent rows of text: names are more distinct than groups, and are not units."""
    filled = [cell for cell in row.cells if cell]
    is_units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > (len(filled) - 1) / 2
    is_commented = is_comment(row.cells) and row.cells[0] != "#"  # "#" can name a column
    return not is_commented, len(set(filled)), not is_units, row.number


def _find_header(profile: _Profile, *, is_whitespace: bool) -> tuple[int | None, int]:
    """Return the indices of the header, if there is one, and of the first data row."""
    rows = profile.rows
    indices = range(len(rows))
    are_names = [profile.has_names(index, is_whitespace=is_whitespace) for index in indices]
    candidates = [
        index for index in indices if profile.is_full_of_numbers(index) and not are_names[index]
    ] or [index for index in indices if profile.numbers[index]]
    # Beside a single series, metadata such as "elevation,412" resemble data.
    if profile.usual_number_count == 1:
        for index in range(1, candidates[len(candidates) // 2]):
            follows_break = rows[index].number > rows[index - 1].number + 1
            if are_names[index] and follows_break and rows[index].cells != rows[0].cells:
                candidates = [candidate for candidate in candidates if candidate > index]
                break
    start = next(
        (index for index in candidates if not is_comment(rows[index].cells)), candidates[0]
    )
    last = next((index for index in reversed(range(start)) if are_names[index]), None)
    if last is None:
        return _find_numeric_header(profile, start)
    first = last
    while first and are_names[first - 1] and rows[first - 1].number == rows[first].number - 1:
        first -= 1
    for index in range(first, last):
        if profile.is_complete_header(index) and profile.has_unreadable_numbers(index + 1):
            last = index
            break
    header = first
    if first < last:
        header = max(range(first, last + 1), key=lambda index: _rank_name_row(rows[index]))
    # Group names or a comment may stand above a header of years.
    if start == last + 1 and not profile.is_complete_header(header):
        values = profile.get_values([start], sorted(profile.numbers[start]))[0]
        if len(values) > 2 and _is_monotonic(values) and _is_numeric_header(profile, start):
            return start, start + 1
    return header, last + 1


def _find_numeric_header(profile: _Profile, start: int) -> tuple[int | None, int]:
    """Like `_find_header`, where no row of text names the columns."""
    rows = profile.rows
    is_header = _is_numeric_header(profile, start)
    if is_header is None:
        raise ValueError(
            f"row {rows[start].number} ({', '.join(rows[start].cells[:5])}) could be the header "
            f"or a sample. Set {describe_option('header_row')} to {rows[start].number}, or to 0 "
            "if there is no header"
        )
    if is_header:
        return start, start + 1
    while (
        start
        and rows[start - 1].number == rows[start].number - 1
        and profile.numbers[start - 1] & profile.numeric_columns
        and not profile.texts[start - 1] & profile.numeric_columns
    ):
        start -= 1
    return None, start


def _align_names(header: Row, data_rows: list[Row]) -> tuple[list[str], bool]:
    """Return a name for each column, and whether the first column holds R's row names."""
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")
    rows = [row.cells for row in data_rows if any(map(is_number, row.cells[1:] or row.cells))]
    rows = [cells for cells in rows if not is_comment(cells)]
    if not rows:
        return names, False
    if names[0] == "#" and all(len(cells) == len(names) - 1 for cells in rows):
        return names[1:], False
    name_count = count_cells(names)
    if all(len(cells) < name_count for cells in rows):
        raise ValueError(
            f"the header in row {header.number} has {name_count} names, but the rows have at most "
            f"{max(map(len, rows))} cells. Give each column one name, or set "
            f"{describe_option('header_row')} or {describe_option('separator')}"
        )
    longer_rows = [cells for cells in rows if count_cells(cells) > name_count]
    if len(longer_rows) <= len(rows) / 2:
        return names, False
    labels = [cells[0] for cells in longer_rows]
    could_be_row_names = (
        bool(names[0])
        and not is_label_name(names[0])
        and len(set(labels)) == len(labels)
        and all(label.isdecimal() or not is_number(label) for label in labels)
        and all(count_cells(cells) == name_count + 1 for cells in longer_rows)
    )
    has_text_labels = not any(map(is_number, labels))
    if could_be_row_names and len(longer_rows[0]) == len(names) + 1:
        if has_text_labels or (len(labels) > 2 and _is_monotonic(np.array(labels, float))):
            return ["", *names], True
    elif could_be_row_names and has_text_labels and is_number(longer_rows[0][name_count]):
        raise ValueError(
            f"the header in row {header.number} lacks the name of either the first or the last "
            "column. Add that name"
        )
    return names, False


def find_layout(rows: list[Row], options: TableOptions, *, is_whitespace: bool = False) -> Layout:
    """`rows` are the leading rows. With `is_whitespace`, runs of spaces separate the cells."""
    rows = [row for row in rows if any(row.cells)]
    if all(is_comment(row.cells) for row in rows):
        raise NoNumbersError("it is empty")
    header: int | None
    if options.header_row:
        row_numbers = [row.number for row in rows]
        if options.header_row not in row_numbers:
            raise ValueError(
                f"{describe_option('header_row')} is {options.header_row}, but that row is empty. "
                "Count the rows from 1"
            )
        header = row_numbers.index(options.header_row)
        start = header + 1
        profile = _Profile(rows[start:], options.na_values)
    elif options.header_row == 0:
        header = None
        profile = _Profile(rows, options.na_values)
        start = next(index for index, numbers in enumerate(profile.numbers) if numbers)
    else:
        profile = _Profile(rows, options.na_values)
        header, start = _find_header(profile, is_whitespace=is_whitespace)
    if start == len(rows):
        raise NoNumbersError("it has no row of numbers")
    skipped_rows = [row for index, row in enumerate(rows[:start]) if index != header]
    layout = Layout(None, rows[start:], skipped_rows, sorted(profile.numeric_columns))
    if header is not None:
        layout.names, layout.has_row_names = _align_names(rows[header], layout.data_rows)
    return layout


def make_unique_names(names: Sequence[str], column_count: int) -> list[str]:
    """Name empty and absent names by their position, and number the repeated ones."""
    padded = [*names[:column_count], *[""] * (column_count - len(names))]
    padded = [name or f"column {index}" for index, name in enumerate(padded, 1)]
    reserved = set(padded)
    if len(reserved) == len(padded):
        return padded
    occurrences = Counter[str]()
    unique_names = []
    for name in padded:
        occurrences[name] += 1
        while occurrences[name] > 1 and f"{name} ({occurrences[name]})" in reserved:
            occurrences[name] += 1
        unique_names.append(name if occurrences[name] == 1 else f"{name} ({occurrences[name]})")
    return unique_names
