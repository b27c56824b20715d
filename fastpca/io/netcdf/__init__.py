"""Fields from netCDF files and zarr stores: one file, or a record that is split over many."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.missing_values import declare_missing_values, drop_valid_range
from fastpca.containers.cf.references import select_field
from fastpca.io.netcdf.files import open_groups
from fastpca.io.netcdf.joining import JoinOptions, get_sample_dims, join_pieces
from fastpca.io.netcdf.pieces import Piece
from fastpca.io.netcdf.variables import FileVariable, choose_variables, list_variables
from fastpca.storage.atomic import PathLike

__all__ = ["get_sample_dims", "read_fields"]


def _to_piece(
    path: str, variable: FileVariable, missing_values: Sequence[float], ignore_valid_range: bool
) -> Piece:
    field = declare_missing_values(select_field(*variable), missing_values)
    field = drop_valid_range(field) if ignore_valid_range else field
    return Piece(path, decode_field(field), variable.dataset.attrs)


def read_fields(
    paths: Sequence[PathLike],
    variables: Sequence[str] = (),
    ranges: dict[Any, Any] | None = None,
    period: Any = None,
    dim: Any = None,
    usual: Sequence[Any] = (),
    option: str = "--var",
    series: bool = False,
    optional: bool = False,
    *,
    drop_duplicates: bool = False,
    one_member_per_file: bool = False,
    missing_values: Sequence[float] | None = None,
    ignore_valid_range: bool = False,
) -> Any:
    """Return a DataArray, or a list of several, in the order of time.

    Without `variables` it is the `usual` ones if the files have them, or else their only field,
    which with `series` may have one dimension. `optional` ranges may name absent coordinates.
    """
    # The warnings concern odd spellings of dates, and references to other files.
    with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        if len({Path(path).expanduser().resolve() for path in paths}) < len(paths):
            raise ValueError("A file is named twice. Give each once.")
        files = {
            path: list_variables(open_groups(Path(path), stack), variables)
            for path in (os.path.expanduser(path) for path in paths)
        }
        fields = []
        for name in choose_variables(files, variables, usual, option, series):
            pieces = [
                _to_piece(path, file_variables[name], missing_values or (), ignore_valid_range)
                for path, file_variables in files.items()
                if name in file_variables
            ]
            field_ranges = {
                key: ends
                for key, ends in (ranges or {}).items()
                if not optional or key in ("lat", "lon") or key in pieces[0].field.coords
            }
            options = JoinOptions(field_ranges, period, dim, drop_duplicates, one_member_per_file)
            fields.append(join_pieces(pieces, options))
    return fields[0] if len(fields) == 1 else fields
