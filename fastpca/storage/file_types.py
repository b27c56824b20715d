"""Recognizes files that could be the input of an analysis."""

import re
import zipfile
from enum import Enum
from pathlib import Path

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
_NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_DATA_SIGNATURES = (b"\x93NUMPY", b"GRIB", b"\xd0\xcf\x11\xe0")  # the last is that of .xls
_DOCUMENT_SIGNATURES = (b"<", b"{")  # HTML and JSON
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_ZARR_CHUNK_NAME = re.compile(r"(c|\d+)(\.\d+)*")


class FileType(Enum):
    """The values are for error messages."""

    MODEL = "a saved model"
    TABLE = "a table"
    DATA = "a data file"


def is_zarr_member(path: Path) -> bool:
    """Whether `path` is a chunk or a metadata file of a zarr store, or would become one."""
    has_zarr_name = path.name in _ZARR_METADATA or _ZARR_CHUNK_NAME.fullmatch(path.name)
    return bool(has_zarr_name) and any(
        (directory / name).is_file() for directory in path.parents for name in _ZARR_METADATA
    )


def _is_fastpca_netcdf(path: Path) -> bool:
    try:
        import netCDF4

        with netCDF4.Dataset(path) as dataset:
            return str(getattr(dataset, "source", "")).startswith("fastpca ")
    except (ImportError, OSError, RuntimeError):
        return False


def _detect_archive_type(path: Path) -> FileType | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return FileType.MODEL if "manifest.npy" in archive.namelist() else FileType.DATA
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # a damaged one is no input
        return None


def detect_file_type(path: Path, suffix: str) -> FileType | None:
    """None for other files, such as empty ones, figures, reports and fastpca's netCDF results."""
    try:
        with path.open("rb") as file:
            header = file.read(8)
    except OSError:
        return None
    if header.startswith(b"PK\x03\x04"):
        return _detect_archive_type(path)
    if header.startswith(_NETCDF_SIGNATURES):
        return None if _is_fastpca_netcdf(path) else FileType.DATA
    if header.startswith(_DATA_SIGNATURES):
        return FileType.DATA
    is_text_table = suffix.lower() in _TEXT_SUFFIXES and not header.startswith(_DOCUMENT_SIGNATURES)
    return FileType.TABLE if header.startswith(b"PAR1") or (header and is_text_table) else None
