"""The one reader of table files, for `read_table`, `report` and the commands."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastpca.inputs.roles import Roles, assign_roles, find_columns, format_names, match_names
from fastpca.inputs.sources import record_source_file
from fastpca.inputs.summary_rows import find_summary_rows
from fastpca.io.tables.binary import read_array, read_array_frame, read_parquet_frame
from fastpca.io.tables.cells import format_cell
from fastpca.io.tables.columns import convert_columns, restore_integers
from fastpca.io.tables.formats import NUMPY_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from fastpca.io.tables.grid import Grid
from fastpca.io.tables.header import Layout, make_unique_names
from fastpca.io.tables.options import TableOptions, describe_option
from fastpca.io.tables.rows import find_non_samples, get_first_text
from fastpca.io.tables.text import read_text_grid
from fastpca.io.tables.workbook import read_workbook_grid
from fastpca.storage.atomic import PathLike

MAX_LISTED_ROWS = 20
MAX_EXCERPT_LENGTH = 40


@dataclass
class SourceTable:
    frame: pd.DataFrame  # the samples, with a default index
    row_numbers: pd.Index  # of the samples in the file
    empty_row_numbers: pd.Index
    notes: list[str]  # what was left out, and why
    column_errors: dict[str, str]  # for columns of numbers that could not be converted

    def assign_roles(self, **arguments: Any) -> Roles:
        roles = assign_roles(
            self.frame, column_errors=self.column_errors, drop_summary_rows=False, **arguments
        )
        return roles._replace(notes=roles.notes + self.notes)

    def check_columns(self, names: Sequence[str]) -> None:
        for name in names:
            if name in self.column_errors:
                raise ValueError(self.column_errors[name])


def _format_error(path: PathLike, cause: object) -> str:
    return f"Cannot read {path}: {str(cause).rstrip('.')}."


@contextmanager
def _open_source(path: PathLike) -> Iterator[Path]:
    """Protect the source from being overwritten, and name it in errors."""
    source = Path(path).expanduser()
    if not (source.is_file() or source.is_dir()):
        raise FileNotFoundError(f"There is no file {path}. Check its name.")
    for file in source.rglob("*") if source.is_dir() else [source]:
        record_source_file(file)
    try:
        yield source
    except ValueError as error:
        raise ValueError(_format_error(path, error)) from None


def _read_grid(path: Path, options: TableOptions) -> tuple[Grid, list[str]]:
    """Return the cells and the column names that the file gives."""
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    is_binary = suffix in PARQUET_SUFFIXES + NUMPY_SUFFIXES
    applicability = {
        "sheet": suffix in (*WORKBOOK_SUFFIXES, ".npz"),
        "header_row": not is_binary,
        "separator": not is_binary and suffix not in WORKBOOK_SUFFIXES,
        "encoding": not is_binary and suffix not in WORKBOOK_SUFFIXES,
    }
    for name, is_applicable in applicability.items():
        if not is_applicable and getattr(options, name) is not None:
            kind = "is no workbook" if name == "sheet" else "is not text"
            raise ValueError(f"it {kind}, so {describe_option(name)} does not apply. Remove it")
    if is_binary:
        is_parquet = suffix in PARQUET_SUFFIXES
        frame = read_parquet_frame(path) if is_parquet else read_array_frame(path, options.sheet)
        names = [str(name) for name in frame.columns]
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        frame.columns = pd.RangeIndex(len(names))
        return Grid(frame.iloc[: -(options.skip_footer or 0) or None]), names
    is_workbook = suffix in WORKBOOK_SUFFIXES
    grid = read_workbook_grid(path, options) if is_workbook else read_text_grid(path, options)
    return grid, (grid.layout and grid.layout.names) or []


def _describe_rows(row_numbers: Sequence[int], first_text: str, reason: str) -> str:
    is_range = len(row_numbers) > 2 and row_numbers[-1] - row_numbers[0] == len(row_numbers) - 1
    if is_range:
        numbers = f"{row_numbers[0]} to {row_numbers[-1]}"
    else:
        numbers = format_names(list(row_numbers), MAX_LISTED_ROWS)
    excerpt = f": {first_text[:MAX_EXCERPT_LENGTH]!r}" if first_text else ""
    return f"left out: row{'s' * (len(row_numbers) > 1)} {numbers} ({reason}{excerpt})"


def _drop_rows(cells: pd.DataFrame, row_numbers: Any) -> pd.DataFrame:
    """Avoid a copy where only the last rows are dropped."""
    is_tail = min(row_numbers) == cells.index[-len(row_numbers)]
    return cells.iloc[: -len(row_numbers)] if is_tail else cells.drop(index=row_numbers)


def _select_samples(
    grid: Grid, layout: Layout, rows_by_reason: dict[str, pd.Index], notes: list[str]
) -> pd.DataFrame:
    if layout.skipped_rows:
        first_text = next(cell for cell in layout.skipped_rows[0].cells if cell)
        row_numbers = [row.number for row in layout.skipped_rows]
        notes.append(_describe_rows(row_numbers, first_text, "above the data"))
    if layout.has_row_names:
        notes.append("the header has no name for the first column, which holds row names")
    if not rows_by_reason:
        return grid.cells
    for reason, numbers in rows_by_reason.items():
        notes.append(_describe_rows(numbers, get_first_text(grid, numbers[0]), reason))
    return _drop_rows(grid.cells, np.concatenate(list(rows_by_reason.values())))


def _check_row_lengths(grid: Grid, layout: Layout, cells: pd.DataFrame) -> None:
    """Refuse rows in which the values may have moved against the names."""
    lengths = [len(row.cells) for row in layout.data_rows]
    usual_length = max(set(lengths), key=lengths.count)
    width = usual_length if layout.names is None else len(layout.names)
    if width < cells.shape[1] and (is_long := cells.iloc[:, width:].notna().any(axis=1)).any():
        raise ValueError(
            f"row {is_long.idxmax()} has more cells than the {width} of "
            f"{'the other rows' if layout.names is None else 'the header'}. Name every column and "
            f"quote cells that contain the separator, or set {describe_option('separator')}, "
            f"{describe_option('header_row')} or {describe_option('skip_footer')}"
        )
    if grid.separator == " " and (is_short := cells[width - 1].isna()).any():
        raise ValueError(
            f"row {is_short.idxmax()} has fewer than {width} cells, and spaces do not show which "
            f"are missing. Write NA in them, or set {describe_option('header_row')} or "
            f"{describe_option('skip_footer')}"
        )


def _convert_typed_columns(
    grid: Grid, cells: pd.DataFrame, names: list[str], options: TableOptions
) -> None:
    """Apply the options to the columns that the parser has typed."""
    numeric_markers = []
    for marker in options.na_values:
        with suppress(ValueError):
            numeric_markers.append(float(marker.replace(",", ".")))
    if numeric_markers:
        is_marker = cells.select_dtypes("number").isin(numeric_markers)
        for position in is_marker.columns[is_marker.any()]:
            cells[position] = cells[position].mask(is_marker[position])
    for position in match_names(names, options.text_columns):
        if position not in grid.text_positions:
            cells[position] = cells[position].map(format_cell, na_action="ignore").astype("str")


def _find_empty_columns(cells: pd.DataFrame) -> list[int]:
    candidates = cells.columns[pd.isna(cells.iloc[0].to_numpy())]
    return list(candidates[cells[candidates].isna().all()]) if len(candidates) else []


def load_table(path: PathLike, options: TableOptions) -> SourceTable:
    with _open_source(path) as source:
        grid, file_names = _read_grid(source, options)
        notes = list(grid.notes)
        cells = grid.cells
        rows_by_reason = {}
        if grid.layout:
            rows_by_reason = find_non_samples(grid, grid.layout, options.skip_footer)
            cells = _select_samples(grid, grid.layout, rows_by_reason, notes)
            _check_row_lengths(grid, grid.layout, cells)
        if cells.empty:
            raise ValueError("it has no samples")
        names = make_unique_names(file_names, cells.shape[1])
        errors = convert_columns(grid, cells, names, options)
        # Workbooks store integers as floats, and in text an empty row makes every column float.
        if grid.layout and (grid.separator is None or rows_by_reason):
            cells = restore_integers(cells)
        _convert_typed_columns(grid, cells, names, options)
    if options.skip_footer is None and (summary_rows := find_summary_rows(cells)):
        for position, label in summary_rows.items():
            notes.append(_describe_rows([cells.index[position]], label, "summary"))
        cells = _drop_rows(cells, cells.index[list(summary_rows)])
    if empty_positions := _find_empty_columns(cells):
        named = [index for index in empty_positions if "".join(file_names[index : index + 1])]
        if named:
            notes.append(f"not used: {format_names([names[index] for index in named])} (empty)")
        cells = cells.drop(columns=empty_positions)
    row_numbers = cells.index
    cells.index = pd.RangeIndex(len(cells))
    cells.columns = [names[position] for position in cells.columns.tolist()]
    column_errors = {names[index]: _format_error(path, error) for index, error in errors.items()}
    empty_row_numbers = rows_by_reason.get("empty", row_numbers[:0])
    return SourceTable(cells, row_numbers, empty_row_numbers, notes, column_errors)


def load_matrix(path: PathLike, name: str | None) -> Any:
    """Return the array of a NumPy file as it is stored: memory-mapped, dense or sparse."""
    with _open_source(path) as source:
        return read_array(source, name)


def read_table(
    path: PathLike,
    sheet: str | None = None,
    *,
    header_row: int | None = None,
    skip_footer: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: Sequence[str] = (),
    text_columns: Sequence[str] = (),
) -> pd.DataFrame:
    r"""Read the samples of a table from a file.

    The header, separator and decimal mark are detected. Titles, comments, footers, summary rows and
    empty rows and columns are left out. An ambiguous file raises a `ValueError` that names the
    parameter to set.

    Parameters
    ----------
    path : str or path-like
        Delimited text, optionally compressed (.gz, .bz2, .zst, .lz4); a workbook; a Parquet file or
        directory; or a .npy or .npz file.
    sheet : str or None, default=None
        Sheet of a workbook, or array of a .npz file. None selects the only table.
    header_row : int or None, default=None
        Row of the column names, counted from 1, or 0 if there is none. None detects it.
    skip_footer : int or None, default=None
        Number of non-empty rows at the end that are not samples. A number turns off the detection
        of footers and summary rows.
    separator : str or None, default=None
        One character, "tab" or "space". None detects it.
    decimal : {".", ","} or None, default=None
        Decimal mark. The other character then separates thousands. None detects it.
    encoding : str or None, default=None
        Text encoding. It is required for text that is not in UTF-8, UTF-16 or Windows-1252.
    na_values : list of str, default=()
        Further cell values that mean a missing number, such as "n.d.", "#DIV/0!" or "-999".
    text_columns : list of str, default=()
        Columns to keep as text.

    Returns
    -------
    pandas.DataFrame of shape (n_samples, n_columns)
        Columns of numbers are numeric, and the others are text. ``attrs["notes"]`` lists the rows
        and columns that were left out, with the reasons.

    See Also
    --------
    report : Analyze the table and write an HTML report.

    Examples
    --------
    >>> import fastpca as fp
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "plants.csv")
    ...     _ = path.write_text("height;mass\n1,5;20\n2,25;31\n3,5;47\n")
    ...     table = fp.read_table(path)
    >>> table["height"].tolist()
    [1.5, 2.25, 3.5]
    """
    options = TableOptions(
        sheet, header_row, skip_footer, separator, decimal, encoding, na_values, text_columns
    )
    table = load_table(path, options)
    find_columns(table.frame, options.text_columns, "text_columns")
    table.check_columns(list(table.column_errors))
    table.frame.attrs["notes"] = table.notes
    return table.frame
