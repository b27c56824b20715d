"""Opening netCDF files and zarr stores."""

from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from fastpca.io.netcdf.groups import Group, resolve_groups

# `open_groups` ignores decode_cf=False.
_NO_DECODING: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords", "concat_characters"),
    False,
)


def _count_header_bytes(name: str, item: Any) -> int:
    """Return the size of a dimension's, variable's or file's header in the classic format."""

    def pad(length: int) -> int:
        return 4 + -(-length // 4) * 4

    attrs = {key: item.getncattr(key) for key in getattr(item, "ncattrs", list)()}
    sizes = {key: len(v) if isinstance(v, str | bytes) else v.nbytes for key, v in attrs.items()}
    return pad(len(name)) + 4 + sum(pad(len(key)) + 4 + pad(size) for key, size in sizes.items())


def _check_complete(path: Path) -> None:
    """The netCDF library reads zeros past the end of a truncated classic file."""
    with netCDF4.Dataset(path) as file:
        if file.disk_format == "NETCDF3":
            items = [("", file), *file.dimensions.items(), *file.variables.items()]
            min_size = 24 + sum(_count_header_bytes(*item) for item in items)
            min_size += sum(
                20 + 4 * v.ndim + int(v.size) * v.dtype.itemsize for v in file.variables.values()
            )
            if path.stat().st_size < min_size:
                raise ValueError("it ends before its data do")


def _choose_engine(path: Path) -> str:
    if path.is_file():
        return "netcdf4"
    if not path.is_dir():
        raise FileNotFoundError(f"There is no file {path}. Check its name.")
    if not any((path / name).is_file() for name in ("zarr.json", ".zgroup")):
        raise ValueError(f"{path} is a directory, but not a zarr store. Name the files in it.")
    if not find_spec("zarr"):
        raise ValueError(f"{path} is a zarr store. To read it, install fastpca's extra 'dask'.")
    return "zarr"


def open_groups(path: Path, stack: ExitStack) -> dict[str, Group]:
    """Open a file or store lazily and undecoded. `stack` closes it."""
    engine = _choose_engine(path)
    try:
        if engine == "netcdf4":
            _check_complete(path.resolve())
        datasets = xr.open_groups(path.resolve(), engine=engine, cache=False, **_NO_DECODING)
        for dataset in datasets.values():
            stack.enter_context(dataset)
        return resolve_groups(datasets)
    except PermissionError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        file_type = "zarr store" if engine == "zarr" else "netCDF file"
        raise ValueError(
            f"{path} is not a {file_type}, or is damaged ({cause}). Fetch or write it again."
        ) from None
