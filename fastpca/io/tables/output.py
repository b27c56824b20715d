"""Writing a table that a spreadsheet opens as it is."""

import csv
import hashlib
import io
import tempfile
from pathlib import Path
from typing import IO, Any

import pandas as pd

from fastpca.io.tables.formats import (
    CODECS_BY_SUFFIX,
    NUMPY_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
)
from fastpca.storage.atomic import PathLike, replacing


def _escape_formula(label: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(label, str) and label.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{label}" if is_formula else label


def _serialize_table(frame: pd.DataFrame, path: PathLike, file: IO[bytes]) -> None:
    """Write `frame` to `file`, in the format that the suffix of `path` selects."""
    import pyarrow
    import pyarrow.csv

    suffix = Path(path).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        raise ValueError(f"{path} would be no workbook. End its name in .csv, which Excel opens.")
    if suffix in (*NUMPY_SUFFIXES, *CODECS_BY_SUFFIX):
        raise ValueError(f"{path} would be no {suffix} file. End its name in .csv or .parquet.")
    if suffix in PARQUET_SUFFIXES:
        frame.to_parquet(file)
        return
    separator = "\t" if suffix == ".tsv" else ","
    header = io.StringIO()
    writer = csv.writer(header, delimiter=separator, lineterminator="\n")
    writer.writerow([_escape_formula(str(frame.index.name)), *frame])
    file.write(header.getvalue().encode())
    labels = [None if pd.isna(label) else str(_escape_formula(label)) for label in frame.index]
    columns = [pyarrow.array(column, from_pandas=True) for column in (labels, *frame.to_numpy().T)]
    table = pyarrow.table(columns, names=[str(i) for i in range(len(columns))])
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    pyarrow.csv.write_csv(table, file, options)  # pandas takes ten times as long


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """A frame of numbers under its row labels: as CSV, or by its name as TSV or Parquet."""
    with replacing(path) as temporary_path, temporary_path.open("wb") as file:
        _serialize_table(frame, path, file)


def is_table_unchanged(frame: pd.DataFrame, path: Path) -> bool:
    """Whether the file at `path` has exactly the bytes that `write_table` would write."""
    with tempfile.TemporaryFile() as new_file, path.open("rb") as existing_file:
        _serialize_table(frame, path, new_file)
        new_file.seek(0)
        new_digest = hashlib.file_digest(new_file, "sha256").digest()
        return new_digest == hashlib.file_digest(existing_file, "sha256").digest()
