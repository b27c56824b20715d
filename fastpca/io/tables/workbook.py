"""Reads one sheet of a workbook."""

from pathlib import Path
from typing import Any

import pandas as pd

from fastpca.inputs.roles import format_names, match_names
from fastpca.io.tables.cells import format_cell, is_number
from fastpca.io.tables.grid import Grid
from fastpca.io.tables.header import Row, find_layout
from fastpca.io.tables.options import TableOptions, describe_option

HEAD_ROWS = 200
MIN_TABLE_ROWS = 3


def _read_sheets(path: Path, sheet: str | None) -> tuple[dict[str, list[list[Any]]], list[str]]:
    """Return the rows of `sheet`, or of every sheet, and the names of all sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            metadata = workbook.sheets_metadata
            names = [item.name for item in metadata if item.typ == SheetTypeEnum.WorkSheet]
            selected = names if sheet is None else [names[i] for i in match_names(names, [sheet])]
            if not selected:
                raise ValueError(f"it has no sheet {sheet!r}, only: {format_names(names)}")
            return {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True, empty_as_none=True
                )
                for name in selected
            }, names
    except CalamineError as error:
        raise ValueError(f"it is no workbook, or is damaged ({error}). Save it again") from None


def _convert_cell(value: Any) -> Any:
    """Keep numbers and empty cells. Dates, Booleans and errors become their text."""
    if value is None or type(value) in (float, int, str):
        return value
    return str(getattr(value, "value", value))


def _format_head(rows: list[list[Any]], header_row: int = 0, first_column: int = 0) -> list[Row]:
    """Return the text of the leading rows. Only those with numbers count toward the limit."""
    head = []
    numeric_row_count = 0
    for number, values in enumerate(rows, 1):
        cells = [format_cell(_convert_cell(value)) for value in values[first_column:]]
        head.append(Row(number, cells))
        numeric_row_count += number > header_row and any(map(is_number, cells))
        if numeric_row_count == HEAD_ROWS:
            break
    return head


def _select_sheet(sheets: dict[str, list[list[Any]]]) -> str:
    row_counts = {
        name: sum(any(map(is_number, row.cells)) for row in _format_head(rows))
        for name, rows in sheets.items()
    }
    names = [name for name, count in row_counts.items() if count >= MIN_TABLE_ROWS]
    names = names or [name for name, count in row_counts.items() if count]
    if not names:
        raise ValueError("it has no sheet of numbers")
    if len(names) > 1:
        raise ValueError(
            f"it has tables in the sheets {format_names(names)}. Choose one with "
            f"{describe_option('sheet')}"
        )
    return names[0]


def read_workbook_grid(path: Path, options: TableOptions) -> Grid:
    sheets, all_names = _read_sheets(path, options.sheet)
    name = _select_sheet(sheets) if len(sheets) > 1 else next(iter(sheets))
    rows = sheets[name]
    width = len(rows[0]) if rows else 0
    first_column = next((i for i in range(width) if any(row[i] is not None for row in rows)), 0)
    head = _format_head(rows, options.header_row or 0, first_column)
    layout = find_layout(head, options)
    first_row_number = layout.data_rows[0].number
    cells = pd.DataFrame(
        [list(map(_convert_cell, row[first_column:])) for row in rows[first_row_number - 1 :]],
        pd.RangeIndex(first_row_number, len(rows) + 1),
    )
    grid = Grid(cells, layout)
    if other_names := [other for other in all_names if other != name]:
        grid.notes.append(f"sheet: {name} (not {format_names(other_names)})")
    return grid
