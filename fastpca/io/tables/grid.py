"""The cells below a header, before rows are selected and text columns are converted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastpca.io.tables.cells import format_cell
from fastpca.io.tables.header import Layout

_NUMBER_PLACEHOLDER = "0"


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def match_cells(column: pd.Series, pattern: str) -> np.ndarray:
    """Like `column.str.fullmatch`, which spends milliseconds on inspecting a long pattern."""
    import pyarrow.compute

    cells = pyarrow.array(column, pyarrow.large_string())
    matches = pyarrow.compute.match_substring_regex(cells, f"^(?:{pattern})$")
    return np.array(matches.fill_null(False), bool)


def _strip_cells(column: pd.Series) -> Any:
    """Return the text without surrounding spaces, and blank cells as missing."""
    import pyarrow.compute

    column = column.astype("str") if column.dtype == np.dtype(object) else column
    cells = pyarrow.compute.utf8_trim_whitespace(pyarrow.array(column, pyarrow.large_string()))
    is_blank = pyarrow.compute.equal(cells, "")
    if pyarrow.compute.any(is_blank).as_py():
        cells = pyarrow.compute.if_else(is_blank, None, cells)
    return pd.array(cells, "str")


@dataclass
class Grid:
    """`cells` has the file's row numbers as its index, and positions as its column labels.

    A column is either typed by the parser or text. Where a parser returns both in one column, the
    text has a placeholder for each number, and `typed_numbers` holds the values, so that the
    conventions for decimal marks never apply to them.
    """

    cells: pd.DataFrame
    layout: Layout | None = None  # None for formats that store their own column names
    separator: str | None = None
    parsed_decimal: str | None = None  # the decimal mark with which the parser typed columns
    decimal_evidence: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    typed_numbers: dict[int, pd.Series] = field(default_factory=dict)
    text_positions: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        for position, dtype in enumerate(self.cells.dtypes.tolist()):
            if dtype.kind not in "OU":
                continue
            is_mixed = dtype == np.dtype(object) and self.layout is not None
            if is_mixed or isinstance(dtype, pd.StringDtype) or dtype.kind == "U":
                column = self._split_numbers(position) if is_mixed else self.cells[position]
                self.cells.isetitem(position, _strip_cells(column))
                self.text_positions.append(position)

    def _split_numbers(self, position: int) -> pd.Series:
        column = self.cells[position]
        is_typed = np.array([type(value) in (int, float) for value in column.to_numpy()], bool)
        self.typed_numbers[position] = column[is_typed].astype(float).dropna()
        return column.mask(is_typed & column.notna(), _NUMBER_PLACEHOLDER)

    def get_text(self, position: int, column: pd.Series) -> pd.Series:
        """Return `column`, a part of the column at `position`, without placeholders."""
        if position not in self.typed_numbers:
            return column
        numbers = self.typed_numbers[position].reindex(column.index).dropna()
        column = column.copy()
        column.loc[numbers.index] = [format_cell(number) for number in numbers.tolist()]
        return column
