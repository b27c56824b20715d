"""The part of a field that one file holds, and the checks that such parts belong together."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastpca.containers.cf.time_coordinates import has_dates, list_date_coordinates
from fastpca.containers.cf.units import find_conversion, get_units
from fastpca.inputs import regions
from fastpca.inputs.fields import FieldAxis, time_dims
from fastpca.io.netcdf.loading import expand_lazily

# Scalar coordinates other than dates that may change from one time to the next.
_TIME_DEPENDENT_NAMES = frozenset(
    ("year", "month", "day", "hour", "season", "forecast_period", "step", "leadtime", "expver")
)
_MONTHLY_UNITS = re.compile(r"(month|year)s? since (\d+)-(\d+)(?:-(\d+))?", re.IGNORECASE)


class Piece(NamedTuple):
    path: str
    field: xr.DataArray  # lazy
    file_attrs: Mapping[Any, Any]

    def with_field(self, field: xr.DataArray) -> "Piece":
        return self._replace(field=field)


def _list_scalars(field: xr.DataArray) -> dict[Hashable, xr.Variable]:
    return {name: item for name, item in field.coords.variables.items() if not item.ndim}


def _decode_dates(field: xr.DataArray, use_cftime: bool | None = None) -> xr.DataArray:
    """Times that xarray cannot decode, such as "months since", remain numbers."""
    try:
        coder = xr.coders.CFDatetimeCoder(use_cftime)
        dates = xr.decode_cf(field.coords.to_dataset(), decode_times=coder, decode_timedelta=False)
        return field.assign_coords(dates.coords)
    except (ValueError, OverflowError):
        return field


def _rebase_months(field: xr.DataArray, units: Any) -> xr.DataArray:
    """Express the coordinates that count months or years from another epoch in `units`."""
    target = _MONTHLY_UNITS.match(str(units))
    for name, variable in field.coords.variables.items() if target else ():
        source = _MONTHLY_UNITS.match(str(variable.attrs.get("units")))
        if not (source and target) or int(source[4] or 1) != int(target[4] or 1):
            continue
        source_step, target_step = (12 if m[1].lower() == "year" else 1 for m in (source, target))
        shift = 12 * (int(source[2]) - int(target[2])) + int(source[3]) - int(target[3])
        values = variable.values
        if shift or source_step != target_step:
            values = (values.astype(float) * source_step + shift) / target_step
        field = field.assign_coords(
            {name: (variable.dims, values, variable.attrs | {"units": units})}
        )
    return field


def _expand_time(field: xr.DataArray, fallback_dim: Any) -> xr.DataArray:
    """Give the file of a single time a time dimension."""
    if time_dims(field):
        return field
    scalars = _list_scalars(field)
    names = (fallback_dim, "time", *list_date_coordinates(field.coords))
    name = next((name for name in names if name in scalars), None)
    return field if name is None else expand_lazily(field, name)


def _broadcast_time_dependent(field: xr.DataArray, dim: Any, names: set[Hashable]) -> xr.DataArray:
    scalars, sizes = _list_scalars(field), {dim: field.sizes[dim]}
    return field.assign_coords({n: scalars[n].set_dims(sizes) for n in names if n in scalars})


def _is_same_scalar(first: xr.Variable, second: xr.Variable) -> bool:
    if not (first.dtype.kind in "iuf" and second.dtype.kind in "iuf"):
        return first.equals(second)
    value, units = float(second.values), (get_units(second.attrs), get_units(first.attrs))
    if units[0] and units[1]:
        if (conversion := find_conversion(*units)) is None:
            return False
        value = value * conversion.scale + conversion.offset
    tolerance = 0 if first.dtype.kind == second.dtype.kind == "i" else 2e-7
    return bool(np.isclose(value, first.values, tolerance, 0, equal_nan=True))


def decode_times(pieces: list[Piece], fallback_dim: Any) -> tuple[list[Piece], Any]:
    """Return the pieces with comparable times, and the dimension to join them along."""
    if len(pieces) > 1:
        pieces = [piece.with_field(_expand_time(piece.field, fallback_dim)) for piece in pieces]
    fields = [_decode_dates(piece.field) for piece in pieces]
    dim = next(iter(time_dims(fields[0])), fallback_dim)
    if len(pieces) == 1:
        return [pieces[0].with_field(fields[0])], dim if dim in fields[0].dims else fields[0].dims[
            0
        ]
    for piece in pieces:
        if dim not in piece.field.dims:
            raise ValueError(
                f"{piece.path} has no time dimension to join the files along. Name it with --dim."
            )
    if len({field[dim].dtype.kind for field in fields}) > 1:  # some are beyond NumPy's dates
        fields = [_decode_dates(piece.field, use_cftime=True) for piece in pieces]
    fields = [_rebase_months(field, fields[0][dim].attrs.get("units")) for field in fields]
    names = {
        name
        for field in fields
        for name, scalar in _list_scalars(field).items()
        if (name in _TIME_DEPENDENT_NAMES or has_dates(scalar))
        and not scalar.equals(fields[0].coords.variables.get(name))
    }
    fields = [_broadcast_time_dependent(field, dim, names) for field in fields]
    return [piece.with_field(field) for piece, field in zip(pieces, fields, strict=True)], dim


def select_by_scalars(pieces: list[Piece], ranges: dict[Any, Any]) -> list[Piece]:
    """Keep the pieces whose scalar coordinates are in `ranges`, or all if there is none."""
    selected = []
    for piece in pieces:
        scalars = _list_scalars(piece.field)
        with suppress(ValueError):  # raised for an empty selection
            regions.inside(piece.field, {k: v for k, v in ranges.items() if k in scalars}, "")
            selected.append(piece)
    return selected or pieces[:1]


def _describe_scalar(scalar: xr.Variable) -> str:
    return f"{scalar.values} {get_units(scalar.attrs) or ''}".strip()


def check_scalars(pieces: list[Piece], ignored: set[Hashable]) -> None:
    """Refuse pieces whose scalar coordinates differ: each is a dimension of size one (CF 5.7)."""
    seen: dict[Hashable, tuple[str, xr.Variable]] = {}
    for piece in pieces:
        for name, scalar in _list_scalars(piece.field).items():
            # The value of a grid mapping variable has no meaning.
            if name in ignored or "grid_mapping_name" in scalar.attrs:
                continue
            first_path, first = seen.setdefault(name, (piece.path, scalar))
            if first is not scalar and not _is_same_scalar(first, scalar):
                raise ValueError(
                    f"{piece.field.name} has {name}={_describe_scalar(scalar)} in {piece.path}, "
                    f"but {_describe_scalar(first)} in {first_path}. Choose one with --select "
                    f"{name}=VALUE, or give only its files."
                )


def _describe_layout(field: xr.DataArray, dim: Any) -> dict[str, Any]:
    return {
        "dimensions": sorted(map(str, field.dims)),
        "time units": field[dim].attrs.get("units"),
        "calendar": getattr(field.indexes.get(dim), "calendar", None),
    }


def align_grids(pieces: list[Piece], dim: Any) -> list[Piece]:
    """Return each piece with the dimensions and labels of the first, other than along `dim`."""
    first_path, first, _ = pieces[0]
    dims = tuple(name for name in first.dims if name != dim)
    coords = first.coords.to_dataset().drop_dims(dim, errors="ignore")
    grid, aligned = FieldAxis(tuple(first.sizes[name] for name in dims), dims, coords), pieces[:1]
    expected = _describe_layout(first, dim)
    for piece in pieces[1:]:
        for aspect, value in _describe_layout(piece.field, dim).items():
            if value != expected[aspect]:
                raise ValueError(
                    f"{first.name} has the {aspect} {value} in {piece.path}, but "
                    f"{expected[aspect]} in {first_path}. Convert one of them."
                )
        aligned.append(piece.with_field(grid.align(piece.field, piece.path).transpose(*first.dims)))
    return aligned
