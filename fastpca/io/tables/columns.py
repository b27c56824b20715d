"""Decides which text columns hold numbers, and under which decimal mark."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastpca.inputs.roles import is_identifier_name, is_label_name, match_names
from fastpca.io.tables.cells import (
    ERROR_PATTERN,
    GROUP_MARKS,
    MISSING_MARKERS,
    NUMBER_PATTERN,
    NUMBER_PATTERNS,
    UNIT_SYMBOLS,
    UNREADABLE_NUMBER_PATTERN,
    ZERO_PADDED_PATTERN,
)
from fastpca.io.tables.grid import Grid, match_cells
from fastpca.io.tables.options import TableOptions, describe_option

TYPE_SAMPLE_SIZE = 300
MAX_EXACT_DIGITS = 15
_NUMERIC_CELL = re.compile(f"{NUMBER_PATTERN}|{UNREADABLE_NUMBER_PATTERN}")
_PLAIN_NUMBER = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"


class _ColumnError(ValueError):
    """The message continues the sentence "column <name> ..."."""


@dataclass
class _NumericText:
    """The non-missing cells of a column of numbers, other than those the parser has typed."""

    cells: pd.Series
    decimal_marks: list[str]  # those under which every cell is a number
    is_plain: bool = False


def _describe_first(cells: pd.Series) -> str:
    return f"{cells.iloc[0]!r} in row {cells.index[0]}"


def _holds_numbers(cells: Sequence[str]) -> bool:
    return sum(map(bool, map(_NUMERIC_CELL.fullmatch, cells))) >= len(cells) / 2


def _sample_cells(column: pd.Series, markers: set[str]) -> list[str]:
    """Return evenly spaced cells of `column` that are not missing."""
    cells = column.iloc[:: len(column) // TYPE_SAMPLE_SIZE + 1].tolist()
    return [cell for cell in cells if isinstance(cell, str) and cell not in markers]


def _convert_booleans(column: pd.Series) -> pd.Series | None:
    if str(column.iloc[0]).lower() not in ("true", "false"):
        return None
    lowercase = column.str.lower()
    return lowercase == "true" if lowercase.isin(["true", "false"]).all() else None


def _are_digits(cells: pd.Series) -> bool:
    import pyarrow.compute

    is_digits = pyarrow.compute.ascii_is_decimal(pyarrow.array(cells, pyarrow.large_string()))
    return bool(pyarrow.compute.all(is_digits).as_py())


def _holds_codes(cells: pd.Series, name: str, position: int) -> bool:
    """Whether converting the cells to numbers would alter identifiers."""
    is_named = is_identifier_name(name) or (position == 0 and is_label_name(name))
    if not _are_digits(cells):
        return is_named and not match_cells(cells, NUMBER_PATTERN).all()
    is_long = is_named and cells.str.len().max() > MAX_EXACT_DIGITS
    return is_long or bool(match_cells(cells[cells.str.startswith("0")], ZERO_PADDED_PATTERN).any())


def _validate_numbers(
    cells: pd.Series, decimal: str | None, *, has_decimal_point: bool
) -> _NumericText:
    # Fast path for the usual cases: integers, or the decimal point that the file has shown.
    pattern = _PLAIN_NUMBER if has_decimal_point else "-?[0-9]+"
    if _are_digits(cells) or match_cells(cells, pattern).all():
        return _NumericText(cells, [".", ","], is_plain=True)
    matches = {mark: match_cells(cells, NUMBER_PATTERNS[mark]) for mark in decimal or ".,"}
    if marks := [mark for mark, is_valid in matches.items() if is_valid.all()]:
        return _NumericText(cells, marks)
    invalid = cells[~max(matches.values(), key=np.count_nonzero)]
    is_error = re.fullmatch(ERROR_PATTERN, invalid.iloc[0])
    raise _ColumnError(
        f"{'has the spreadsheet error' if is_error else 'holds numbers but also'} "
        f"{_describe_first(invalid)}. Correct that cell, or declare it missing with "
        f"{describe_option('na_values')}. If the row starts a footer, set "
        f"{describe_option('skip_footer')}. If the column is no variable, name it in text_columns "
        "(--exclude or --label)"
    )


def _choose_decimal(column: _NumericText, evidence: set[str], separator: str | None) -> str:
    """Settle cells such as 2.438 by the other columns, or else by the separator."""
    if len(column.decimal_marks) == 1:
        return column.decimal_marks[0]
    is_marked = column.cells.str.contains("[.,][0-9]")
    if len(evidence) == 1 or not is_marked.any():
        return min(evidence, default=".")
    marked = column.cells[is_marked]
    if not evidence:
        has_commas = marked.str.contains(",").any()
        # Beside plain integers, a mark before three digits suggests thousands.
        suggests_thousands = not is_marked.all()
        if separator == "," and (suggests_thousands or not has_commas):
            return "."
        if separator != ";" and not has_commas and not suggests_thousands:
            return "."
    raise _ColumnError(
        f"has {_describe_first(marked)}, which could have a decimal or a thousands mark. Set "
        f"{describe_option('decimal')} to '.' or ','"
    )


def _cast_to_float(cells: pd.Series) -> pd.Series:
    import pyarrow

    values = pyarrow.array(cells, pyarrow.large_string()).cast(pyarrow.float64())
    return pd.Series(np.asarray(values), cells.index)


def _parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Reduce validated cells to plain notation for Arrow's parser."""
    symbols = [symbol for symbol in UNIT_SYMBOLS if cells.str.contains(symbol, regex=False).any()]
    thousands = "," if decimal == "." else "."
    plain = cells.str.replace(f"[+{thousands}{GROUP_MARKS}{UNIT_SYMBOLS}]", "", regex=True)
    plain = plain.str.replace(decimal, ".", regex=False).str.replace("\u2212", "-", regex=False)
    values = _cast_to_float(plain)
    if len(symbols) > 1 or symbols == ["%"]:
        lacks_symbol = ~cells.str.contains(symbols[0], regex=False) & (values != 0)
        if lacks_symbol.any():
            raise _ColumnError(
                f"has numbers with {symbols[0]!r} but also {_describe_first(cells[lacks_symbol])}. "
                "Write the column in one unit"
            )
    return values / 100 if symbols == ["%"] else values


def _are_integers(values: np.ndarray) -> np.ndarray:
    """For each column, whether int64 holds its values exactly."""
    return ((abs(values) < 10**MAX_EXACT_DIGITS) & (values == values.round())).all(axis=0)


def restore_integers(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `cells`, whose columns are positions, with int64 for floats that are integers."""
    positions = np.flatnonzero(cells.dtypes == np.dtype(float))
    positions = positions[_are_integers(cells.iloc[:10, positions].to_numpy(float))]
    if not len(positions):
        return cells
    values = cells.iloc[:, positions].to_numpy(float)
    is_integer = _are_integers(values)
    integers = pd.DataFrame(
        values[:, is_integer].astype(np.int64), cells.index, positions[is_integer]
    )
    return pd.concat([cells.drop(columns=integers.columns), integers], axis=1).sort_index(axis=1)


def _check_parsed_decimal(grid: Grid, cells: pd.DataFrame, evidence: set[str]) -> None:
    """The leading rows may not have shown the decimal mark that later rows use."""
    if grid.parsed_decimal is None or grid.decimal_evidence or evidence <= {grid.parsed_decimal}:
        return
    if (cells.select_dtypes("float") % 1 > 0).any(axis=None):
        raise ValueError(
            "it has numbers with a decimal comma and numbers with a point. Set "
            f"{describe_option('decimal')} to '.' or ','"
        )


def convert_columns(
    grid: Grid, cells: pd.DataFrame, names: list[str], options: TableOptions
) -> dict[int, str]:
    """Convert the text columns of `cells`, the sample rows of `grid`, in place.

    Returns an error message, by position, for each column that stays text although it seems to
    hold numbers. Only callers that need such a column raise it.
    """
    markers = {*MISSING_MARKERS, *options.na_values}
    requested_text = set(match_names(names, options.text_columns))
    numeric_columns: dict[int, _NumericText] = {}
    errors: dict[int, str] = {}
    for position in grid.text_positions:
        if position in requested_text:
            continue
        column = cells[position]
        if not _holds_numbers(_sample_cells(column, markers)):
            if (booleans := _convert_booleans(column)) is not None:
                cells[position] = booleans
            continue
        is_missing = column.isna() | column.isin(markers)
        filled = column[~is_missing] if is_missing.any() else column
        # The first sample may have had only missing cells.
        if not _holds_numbers(_sample_cells(filled, markers)):
            continue
        if _holds_codes(filled, names[position], position):
            continue
        if position in grid.typed_numbers:
            filled = filled[~filled.index.isin(grid.typed_numbers[position].index)]
        try:
            numeric_columns[position] = _validate_numbers(
                filled, options.decimal, has_decimal_point=grid.decimal_evidence == {"."}
            )
        except _ColumnError as error:
            errors[position] = str(error)

    marks = (column.decimal_marks for column in numeric_columns.values())
    evidence = {candidates[0] for candidates in marks if len(candidates) == 1}
    _check_parsed_decimal(grid, cells, evidence)
    evidence |= grid.decimal_evidence
    for position, numeric_text in numeric_columns.items():
        try:
            if numeric_text.is_plain:
                values = _cast_to_float(numeric_text.cells)
            else:
                decimal = _choose_decimal(numeric_text, evidence, grid.separator)
                values = _parse_numbers(numeric_text.cells, decimal)
        except _ColumnError as error:
            errors[position] = str(error)
            continue
        values = values.reindex(cells.index)
        if position in grid.typed_numbers:
            values = values.fillna(grid.typed_numbers[position])
        cells[position] = values.astype(np.int64) if _are_integers(values.to_numpy()) else values
    for position in grid.typed_numbers:
        if isinstance(cells[position].dtype, pd.StringDtype):
            cells[position] = grid.get_text(position, cells[position])
    return {
        position: f"column {names[position]!r} {errors[position]}" for position in sorted(errors)
    }
