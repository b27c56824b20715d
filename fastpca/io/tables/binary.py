"""Reads Parquet and NumPy files, which store their own types."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from fastpca.backends.resources import require_memory
from fastpca.inputs.roles import format_names
from fastpca.io.tables.options import describe_option

_NUMPY_ERRORS = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


def read_parquet_frame(path: Path) -> pd.DataFrame:
    """`path` is a file, or a directory of files that may be partitioned."""
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(path.resolve())
    except PermissionError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        kind = "directory of Parquet files" if path.is_dir() else "Parquet file"
        raise ValueError(f"it is no {kind}, or is damaged ({error}). Save it again") from None
    if not table.num_columns:
        raise ValueError("it is empty")
    for position, field in enumerate(table.schema):
        if pyarrow.types.is_decimal(field.type):
            # Arrow's direct cast is not correctly rounded.
            values = table[position].cast(pyarrow.string()).cast(pyarrow.float64())
            table = table.set_column(position, field.name, values)
    frame = table.to_pandas()
    has_default_index = frame.index.names == [None] and frame.index.dtype.kind == "i"
    return frame.reset_index(drop=has_default_index, allow_duplicates=True)


def read_array(path: Path, name: str | None = None) -> Any:
    """Return a memory map of a .npy file, or the sparse matrix or array `name` of a .npz file."""
    try:
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, "r").view(np.ndarray)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            names = archive.files
            if {"format", "shape", "data"} <= set(names):
                return scipy.sparse.csr_array(scipy.sparse.load_npz(path))
            if name in names or (name is None and len(names) == 1):
                return np.asarray(archive[name or names[0]])
    except (*_NUMPY_ERRORS, KeyError) as error:
        raise ValueError(
            f"it is damaged, or no array of numbers ({error}). Write it with numpy.save"
        ) from None
    raise ValueError(
        f"it has the arrays {format_names(names)}. Choose one with {describe_option('sheet')}"
    )


def read_array_frame(path: Path, name: str | None) -> pd.DataFrame:
    array = read_array(path, name)
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim != 1):
        raise ValueError(f"its array has the shape {array.shape}. Save samples by variables")
    if scipy.sparse.issparse(array):
        required_bytes = 8.0 * array.shape[0] * array.shape[1]
        require_memory(required_bytes, f"A dense table of {path}", "Pass the matrix to fp.PCA.")
        array = array.toarray()
    frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("=")), copy=False)
    return frame if array.dtype.names else frame.set_axis([""] * frame.shape[1], axis=1)
