"""The files that this process has analyzed, so that no output replaces one."""

import os
from typing import Any

from fastpca.chunked.stores import map_of
from fastpca.inputs.arrays import library_of

_source_files: set[tuple[int, int, int]] = set()


def _identify_file(path: Any) -> tuple[int, int, int] | None:
    """The same through any link. The time tells apart a later file that reuses the inode."""
    try:
        status = os.stat(path)
    except (OSError, TypeError, ValueError):  # such as a URL or a file object
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns


def record_source_file(path: Any) -> None:
    if identity := _identify_file(path):
        _source_files.add(identity)


def is_source_file(path: Any) -> bool:
    return _identify_file(path) in _source_files


def record_sources(X: Any) -> None:
    """Record the files behind a memory map or xarray data."""
    if (memory_map := map_of(X)) is not None:
        record_source_file(memory_map.filename)
    elif library_of(X) == "xarray":
        # Arithmetic drops the encoding of the values, but keeps that of the coordinates.
        variables = getattr(X, "variables", None) or X.coords.variables
        paths = (item.encoding.get("source") for item in (X, *variables.values()))
        for path in {path for path in paths if isinstance(path, str | os.PathLike)}:
            record_source_file(path)
    elif isinstance(X, list | tuple) and X and library_of(X[0]) == "xarray":
        for field in X:
            record_sources(field)
