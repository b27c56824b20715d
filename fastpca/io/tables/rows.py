"""Finds the rows below the header that are not samples."""

import re

import numpy as np
import pandas as pd

from fastpca.inputs.summary_rows import is_summary_label
from fastpca.io.tables.cells import ERROR_PATTERN, MISSING_MARKERS, NUMBER_PATTERN, is_number
from fastpca.io.tables.grid import Grid, is_text, match_cells
from fastpca.io.tables.header import Layout
from fastpca.io.tables.options import describe_option

MAX_FOOTER_ROWS = 30  # of those that contain numbers
_FOOTNOTE = re.compile(
    r"(?i)(data )?(sources?|notes?|footnotes?|quelle|fuente|fonte|bron|copyright|exported|generated"
    r"|downloaded|retrieved|(last )?updated)\b[^:]{0,12}:|\xa9|\*+ \w"
)


def is_footnote(text: str) -> bool:
    return _FOOTNOTE.match(text) is not None


def _find_numbers(column: pd.Series) -> np.ndarray:
    return match_cells(column, NUMBER_PATTERN) if is_text(column) else pd.notna(column.to_numpy())


def _count_numbers(rows: pd.DataFrame, layout: Layout) -> np.ndarray:
    """Count the numbers in the inspected numeric columns of each row."""
    return np.sum([_find_numbers(rows[position]) for position in layout.numeric_columns], axis=0)


def _is_mostly_numbers(grid: Grid, layout: Layout, position: int) -> bool:
    cells = grid.cells.iloc[position].to_numpy()[layout.numeric_columns]
    count = sum(is_number(cell) if isinstance(cell, str) else pd.notna(cell) for cell in cells)
    return count > len(cells) / 2


def get_first_text(grid: Grid, row_number: int) -> str:
    """Return the first cell of a row that is text, or an empty string."""
    for position in grid.text_positions:
        cell = grid.cells.at[row_number, position]
        if isinstance(cell, str) and not is_number(cell):
            return cell
    return ""


def _find_comments(grid: Grid, layout: Layout) -> np.ndarray:
    """A row that starts with "#" is a sample if that cell is a label beside numbers."""
    if 0 not in grid.text_positions:
        return np.zeros(len(grid.cells), bool)
    first_column = grid.cells[0]
    is_comment = first_column.str.startswith("#").to_numpy(bool, copy=True)
    if not is_comment.any():
        return is_comment
    cells = first_column[is_comment]
    is_value = cells.str.fullmatch(ERROR_PATTERN) | cells.isin(MISSING_MARKERS)
    counts = _count_numbers(grid.cells[is_comment], layout)
    is_label = (0 not in layout.numeric_columns) & np.where(
        cells.str.startswith("# "), counts == len(layout.numeric_columns), counts > 0
    )
    is_comment[is_comment] = ~is_value.to_numpy(bool) & ~is_label
    return is_comment


def _find_repeated_headers(grid: Grid, layout: Layout) -> np.ndarray:
    """Concatenated files repeat their header."""
    names = layout.names or []
    positions = [position for position in grid.text_positions if position < len(names)]
    positions = [position for position in positions if names[position]][:8]
    is_header = np.full(len(grid.cells), bool(positions))
    for position in positions:
        if is_header.any():
            is_header &= (grid.cells[position] == names[position]).to_numpy(bool)
    return is_header


def _is_note(grid: Grid, layout: Layout, row_number: int) -> bool:
    text = get_first_text(grid, row_number)
    is_in_numeric_column = 0 in layout.numeric_columns and grid.cells.at[row_number, 0] == text
    if is_in_numeric_column and is_summary_label(text):
        return True
    # Labels such as "Source 1: well" are no footnotes if the first sample has one too.
    return is_footnote(text) and not is_footnote(get_first_text(grid, grid.cells.index[0]))


def _is_unreadable_sample(grid: Grid, layout: Layout, row_number: int) -> bool:
    """Whether a row without numbers has a cell in every numeric column, as a sample has."""
    is_filled = all(pd.notna(grid.cells.at[row_number, index]) for index in layout.numeric_columns)
    return is_filled and not _is_note(grid, layout, row_number)


def _find_footer_start(
    grid: Grid, layout: Layout, is_empty: np.ndarray, has_numbers: np.ndarray
) -> int:
    """Return the position of the first row of the footer, or the number of rows."""
    row_numbers = grid.cells.index
    end = int(np.flatnonzero(has_numbers).max(initial=-1)) + 1
    if end < len(row_numbers) and _is_unreadable_sample(grid, layout, row_numbers[end]):
        while end < len(row_numbers) and _is_unreadable_sample(grid, layout, row_numbers[end]):
            end += 1
        return end
    tail_start = max(end - MAX_FOOTER_ROWS, 1)
    footer_start = end
    for position in reversed(range(tail_start, end)):
        row_number = row_numbers[position]
        if _is_note(grid, layout, row_number):
            footer_start = position
        elif is_empty[position] and has_numbers[position:footer_start].any():
            if is_empty[:position].sum() < 2 and position > footer_start - position:
                _raise_ambiguous_footer(grid, is_empty, position)
            break
        elif _is_mostly_numbers(grid, layout, position) or is_summary_label(
            get_first_text(grid, row_number)
        ):
            break
    return footer_start


def _raise_ambiguous_footer(grid: Grid, is_empty: np.ndarray, position: int) -> None:
    row_numbers = grid.cells.index[position:][~is_empty[position:]]
    raise ValueError(
        f"row {row_numbers[0]} follows an empty row and has few numbers, so it could start a "
        f"footer or be a sample. Set {describe_option('skip_footer')} to {len(row_numbers)} to "
        "leave out the rest, or to 0 to keep it"
    )


def find_non_samples(grid: Grid, layout: Layout, skip_footer: int | None) -> dict[str, pd.Index]:
    """Return the numbers of the rows to leave out, by reason."""
    cells = grid.cells
    # Nearly all rows show that they are samples in one column, so the others need not be scanned.
    positions = layout.numeric_columns
    probe = next((index for index in positions if index not in grid.text_positions), positions[0])
    has_numbers = _find_numbers(cells[probe])
    is_empty = np.zeros(len(cells), bool)
    for position in positions:
        if has_numbers.all():
            break
        has_numbers[~has_numbers] = _find_numbers(cells[position][~has_numbers])
    if (is_undecided := ~has_numbers).any():
        rows = cells[is_undecided]
        is_empty[is_undecided] = rows.isna().all(axis=1)
        has_numbers[is_undecided] = np.any(
            [rows.select_dtypes("number").notna().any(axis=1)]
            + [_find_numbers(rows[position]) for position in grid.text_positions],
            axis=0,
        )
    is_comment = _find_comments(grid, layout)
    is_header = _find_repeated_headers(grid, layout)
    is_footer = ~is_empty
    if skip_footer is None:
        footer_start = _find_footer_start(grid, layout, is_empty, has_numbers & ~is_comment)
        is_footer[:footer_start] = False
    else:
        is_footer[np.flatnonzero(is_footer)[: -skip_footer or None]] = False
    masks = {
        "empty": is_empty,
        "comment": is_comment & ~is_footer,
        "repeated header": is_header & ~is_footer & ~is_comment,
        "footer": is_footer,
    }
    return {reason: cells.index[mask] for reason, mask in masks.items() if mask.any()}
