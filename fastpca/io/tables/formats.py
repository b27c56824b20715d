"""The file name suffixes of the table formats."""

from pathlib import Path

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
NUMPY_SUFFIXES = (".npy", ".npz")
CODECS_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in CODECS_BY_SUFFIX else path


def has_table_suffix(path: Path) -> bool:
    """Whether `path` names a table, for the commands that also read fields."""
    suffix = strip_compression_suffix(path).suffix.lower()
    return suffix in TEXT_SUFFIXES + WORKBOOK_SUFFIXES + PARQUET_SUFFIXES + NUMPY_SUFFIXES
