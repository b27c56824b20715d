"""Reads delimited text: the layout from the leading rows, then all values in one parser call."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, compress, count, filterfalse
from pathlib import Path
from typing import Any

import pandas as pd

from fastpca.inputs.roles import is_identifier_name, match_names
from fastpca.io.tables.cells import (
    MISSING_MARKERS,
    ZERO_PADDED_PATTERN,
    find_decimal_marks,
    is_number,
)
from fastpca.io.tables.decoding import read_text
from fastpca.io.tables.formats import CODECS_BY_SUFFIX
from fastpca.io.tables.grid import Grid
from fastpca.io.tables.header import (
    Layout,
    Row,
    count_cells,
    find_layout,
    make_unique_names,
)
from fastpca.io.tables.options import TableOptions, describe_option
from fastpca.io.tables.rows import MAX_FOOTER_ROWS, is_footnote

HEAD_CHARACTERS = 2**14
MAX_HEAD_CHARACTERS = 2**22
FOOTER_CHARACTERS = 2**11
HEAD_EXTRA_LINES = 12
# The parser's cost for each option of each column is noticeable in shorter columns than these.
MIN_COLUMN_CHARACTERS_FOR_ALL_MARKERS = 2**17
MIN_COLUMN_CHARACTERS_FOR_DTYPES = 2**12
MAX_NARROW_WIDTH = 100
MAX_UNCHUNKED_CHARACTERS = 2**25
_LINE = re.compile(r"([^\r\n]*)(\r\n?|\n|\Z)")
_SEPARATORS = "\t;,|"
_SINGLE_COLUMN = "\x1f"
_NUMERIC_TOKEN = re.compile(
    r'(?:^|[\s,;|"])[-+]?[.,]?[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?(?:[\s,;|"%]|$)'
)
_PLAIN_NUMBERS = {
    decimal: re.compile(rf"-?(0[0-9]?|[1-9][0-9]*)(\{decimal}[0-9]+)?([eE][-+]?[0-9]+)?|")
    for decimal in ".,"
}


def _read_head(text: str, header_row: int) -> tuple[list[str], list[int]]:
    """Return the leading lines and their offsets. Only those with numbers count to the limit."""
    lines: list[str] = []
    offsets = []
    total_count = character_count = extra_line_count = 0
    for match in _LINE.finditer(text):
        lines.append(line := match[1] + "\n")
        offsets.append(match.start())
        if len(lines) <= header_row:
            continue
        total_count += len(line)
        if not line.startswith(("# ", "##", "!")) and _NUMERIC_TOKEN.search(line):
            character_count += len(line)
        extra_line_count += character_count > HEAD_CHARACTERS or total_count > MAX_HEAD_CHARACTERS
        if extra_line_count >= HEAD_EXTRA_LINES:
            break
    return lines, offsets


def _read_tail(text: str, character_count: int) -> list[str]:
    """Return the last lines, of which the final one is empty after a line break."""
    lines = text[-character_count:].replace("\r", "\n").split("\n")
    return lines[len(text) > character_count :] or [""]


def _split_line(line: str, separator: str) -> list[str]:
    return next(_split_rows([line], separator))[0].cells


def _split_rows(lines: list[str], separator: str) -> Iterator[tuple[Row, int]]:
    """Yield each row with the number of lines before it."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line_count = 0
    for number, cells in enumerate(reader, 1):
        yield Row(number, list(map(str.strip, cells)) or [""]), line_count
        line_count = reader.line_num


def _are_commas_decimal(lines: list[str]) -> bool:
    """Whether the commas are inside the numbers of one column, or of columns between spaces."""
    token_counts = set()
    for line in lines:
        tokens = [token for token in line.split() if "," in token]
        if not all(map(is_number, tokens)):
            return False
        token_counts.add(len(tokens))
    return bool(token_counts - {1})


def _detect_separator(lines: list[str]) -> str:
    """Choose the separator that isolates the most digits as numbers; spaces are the last resort."""
    lines = [line[:1000] for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    sample = lines[len(lines) // 4 :]
    sample = sample[:: len(sample) // 20 + 1]
    scores: dict[str, int] = {}
    for separator in _SEPARATORS + " ":
        if separator != " " and not any(separator in line for line in sample):
            continue
        if separator == " " and scores:
            break
        # Lines are split one by one, since the sample cuts through multi-line cells.
        rows = [_split_line(line, separator) for line in sample]
        rows = [cells for cells in rows if len(cells) > 1]
        if separator == " " and len(rows) > len(sample) / 2:
            widths = Counter(map(len, rows))
            is_regular = max(widths.values()) > len(sample) / 2 or min(widths) > 2
            return " " if is_regular else _SINGLE_COLUMN
        if separator == "," and _are_commas_decimal(lines):
            continue
        if separator != " " and rows and len(rows) >= len(sample) / 2:
            scores[separator] = sum(map(len, filter(is_number, chain.from_iterable(rows))))
    return max(scores, key=scores.__getitem__, default=_SINGLE_COLUMN)


def _find_decimal_evidence(layout: Layout) -> set[str]:
    """Return the marks of those leading numbers that are valid under only one convention."""
    evidence = set()
    for position in layout.numeric_columns:
        for row in layout.data_rows:
            cell = row.cells[position] if position < len(row.cells) else ""
            if len(marks := find_decimal_marks(cell)) == 1:
                evidence.add(marks[0])
                break
    return evidence


def _find_text_positions(
    layout: Layout, names: list[str], decimal: str, markers: set[str], *, is_decimal_known: bool
) -> set[int]:
    """Return the columns whose text the parser must not interpret."""
    rows = [row.cells for row in layout.data_rows if any(map(is_number, row.cells))]
    cells = set().union(*rows) - markers
    other_cells = set(filterfalse(_PLAIN_NUMBERS[decimal].fullmatch, cells))
    text_cells = {
        cell
        for cell in other_cells
        if re.fullmatch(ZERO_PADDED_PATTERN, cell) or find_decimal_marks(cell) != [decimal]
    }
    if not is_decimal_known:
        text_cells.update(cell for cell in cells - other_cells if cell[-4:-3] == decimal)
    positions = {index for index, name in enumerate(names) if is_identifier_name(name)}
    for row in rows if text_cells else ():
        positions.update(compress(count(), map(text_cells.__contains__, row)))
    return positions


def _build_column_arguments(
    layout: Layout, width: int, text_positions: set[int], markers: set[str], character_count: int
) -> dict[str, Any]:
    """Return the parser's arguments that keep text verbatim, and apply markers to the rest."""
    import pyarrow

    column_characters = character_count / width
    if column_characters < MIN_COLUMN_CHARACTERS_FOR_ALL_MARKERS:  # others are handled later
        markers = markers.intersection(chain.from_iterable(row.cells for row in layout.data_rows))
    # Some column keeps its markers, which tell a sample without values from an empty row.
    verbatim_positions = text_positions or ({0} if markers else set())
    if width > MAX_NARROW_WIDTH and column_characters < MIN_COLUMN_CHARACTERS_FOR_DTYPES:
        return {
            # The space hides a marker from the parser, and is stripped afterwards.
            "converters": dict.fromkeys(verbatim_positions, " {}".format),
            "na_values": ["", *markers],
            "low_memory": character_count > MAX_UNCHUNKED_CHARACTERS,
        }
    na_values = {
        position: [""] if position in verbatim_positions else ["", *markers]
        for position in range(width)
    }
    # The parser builds this dtype directly, but "str" through Python objects.
    dtypes = dict.fromkeys(text_positions, pd.ArrowDtype(pyarrow.large_string()))
    return {"dtype": dtypes or None, "na_values": na_values if markers else [""]}


def _check_last_line(text: str, separator: str, width: int) -> None:
    """A truncated file would seem to end with missing values, after a number that lacks digits."""
    cells = _split_line(_read_tail(text, 256 * width + FOOTER_CHARACTERS)[-1], separator)
    if len(cells) < width and any(map(is_number, cells)) and not is_footnote(cells[0]):
        raise ValueError(
            f"it ends after {len(cells)} of the {width} cells of a row, so it may be cut short. "
            "Fetch it again, or complete that row"
        )


def _parse_values(
    text: str, offset: int, preamble: list[str], utf8_path: Path | None, **arguments: Any
) -> pd.DataFrame:
    """Parse `text` from `offset`. The lines before it are `preamble`."""
    # Given a path, pandas parses on several threads, but then skips lines rather than rows.
    is_preamble_plain = all(line.count('"') % 2 == 0 for line in preamble)
    has_line_feeds = not re.search("\r(?!\n)", text[: offset + HEAD_CHARACTERS].rstrip("\r"))
    source: Any
    if utf8_path is not None and is_preamble_plain and has_line_feeds:
        source, skipped_count = utf8_path.resolve(), len(preamble)
    else:
        source, skipped_count = io.TextIOWrapper(io.BytesIO(text[offset:].encode()), "utf-8"), 0
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                source,
                header=None,
                skiprows=skipped_count,
                compression=None,
                keep_default_na=False,
                skip_blank_lines=False,
                **arguments,
            )
    except pd.errors.ParserError as error:
        message = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        shift = len(preamble) - skipped_count
        message = re.sub(r"(?<=line )\d+", lambda match: str(int(match[0]) + shift), message)
        raise ValueError(
            f"{message}. Correct the quotes or separators of that row, or set "
            f"{describe_option('separator')} or {describe_option('header_row')}"
        ) from None


def _read_grid(text: str, utf8_path: Path | None, options: TableOptions) -> Grid:
    lines, offsets = _read_head(text, options.header_row or 0)
    separator = options.separator or _detect_separator(
        lines[max((options.header_row or 0) - 1, 0) :]
    )
    rows_with_offsets = list(_split_rows(lines, separator))
    rows = [row for row, _ in rows_with_offsets]
    layout = find_layout(rows, options, is_whitespace=separator == " ")
    first_row_number = layout.data_rows[0].number
    width = max(len(layout.names or ()), *(len(row.cells) for row in layout.data_rows))
    # The parser refuses rows beyond this width, and a footer may have many separators.
    tail = _read_tail(text, FOOTER_CHARACTERS)[-MAX_FOOTER_ROWS:]
    width = max(width, *(len(_split_line(line, separator)) for line in tail))
    names = make_unique_names(layout.names or (), width)
    usual_width = Counter(len(row.cells) for row in layout.data_rows).most_common(1)[0][0]

    evidence = {options.decimal} if options.decimal else _find_decimal_evidence(layout)
    decimal = "," if evidence == {","} else "."
    markers = {*MISSING_MARKERS, *options.na_values}
    is_decimal_known = len(evidence) == 1 or (not evidence and separator == ",")
    text_positions = _find_text_positions(
        layout, names, decimal, markers, is_decimal_known=is_decimal_known
    )
    text_positions.update(match_names(names, options.text_columns))
    if separator == " ":
        text_positions.add(usual_width - 1)  # to tell a short row from a final marker
    preamble = lines[: rows_with_offsets[first_row_number - 1][1]]
    cells = _parse_values(
        text,
        offsets[len(preamble)],
        preamble,
        utf8_path,
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        decimal=decimal,
        skipinitialspace=any(f"{separator} " in line or line.startswith(" ") for line in lines),
        **_build_column_arguments(layout, width, text_positions, markers, len(text)),
    )
    cells.index = pd.RangeIndex(first_row_number, first_row_number + len(cells))
    if options.skip_footer is None and pd.isna(cells.iat[-1, usual_width - 1]):
        filled_width = max(count_cells(row.cells) for row in layout.data_rows)
        _check_last_line(text, separator, min(usual_width, filled_width))
    return Grid(cells, layout, separator, decimal, evidence)


def read_text_grid(path: Path, options: TableOptions) -> Grid:
    try:
        text, encoding = read_text(path, options.encoding)
        is_plain_utf8 = encoding == "utf-8" and path.suffix.lower() not in CODECS_BY_SUFFIX
        grid = _read_grid(text, path if is_plain_utf8 else None, options)
    except UnicodeError as error:
        raise ValueError(
            f"{error}. Set {describe_option('encoding')}, for example to cp1252. If the file is "
            "not text, save it as CSV, Parquet or a workbook"
        ) from None
    except csv.Error as error:
        raise ValueError(
            f"{error}. Correct its quotes, or set {describe_option('separator')}"
        ) from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise ValueError(f"it is damaged ({error}). Fetch it again") from None
    if options.encoding is None and encoding == "windows-1252":
        grid.notes.append("encoding: Windows-1252")
    return grid
