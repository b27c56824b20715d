"""Joining the pieces of a field along time and members. Only the selection is read."""

from collections.abc import Hashable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastpca.containers.cf.time_coordinates import has_dates
from fastpca.containers.cf.units import Quantity, convert_units, estimate_level, get_units
from fastpca.inputs import regions
from fastpca.io.netcdf.loading import Segment, load_members
from fastpca.io.netcdf.members import group_by_member, label_members
from fastpca.io.netcdf.pieces import (
    Piece,
    align_grids,
    check_scalars,
    decode_times,
    select_by_scalars,
)
from fastpca_kernels.matrices import compact

_SAMPLE_DIMS_KEY = "fastpca_sample_dims"


class JoinOptions(NamedTuple):
    ranges: dict[Any, Any]
    period: Any
    fallback_dim: Any  # joined along if there is no time dimension
    drop_duplicates: bool
    one_member_per_file: bool


def _concatenate_labels(pieces: list[Piece], dim: Any) -> xr.Dataset:
    """Return the coordinates along `dim` alone that all pieces have."""
    coords = [piece.field.coords.variables for piece in pieces]
    return xr.Dataset(
        coords={
            name: xr.Variable.concat([item[name].to_base_variable() for item in coords], dim)
            for name in coords[0]
            if all(name in item and item[name].dims == (dim,) for item in coords)
        }
    )


def _remove_duplicates(
    order: np.ndarray, times: xr.DataArray, paths: np.ndarray, drop_duplicates: bool
) -> np.ndarray:
    """Return `order` with each time once. `paths` has the file of each time."""
    is_duplicate = times.to_index()[order].duplicated()
    if is_duplicate.any() and not drop_duplicates:
        second = order[is_duplicate.argmax()]
        time = times.values[second]
        first = order[(times.values[order] == time).argmax()]
        is_one_file = paths[first] == paths[second]
        location = "twice in" if is_one_file else f"in both {paths[first]} and"
        raise ValueError(
            f"The time {time} is {location} {paths[second]}. Exclude it with --period, or keep the "
            "first with --drop-duplicates."
            + ("" if is_one_file else " If each file is an ensemble member, add --members.")
        )
    return order[~is_duplicate]


def _select_times(
    pieces: list[Piece], dim: Any, options: JoinOptions
) -> tuple[list[Segment], xr.Dataset]:
    """Return the selected times of one member in order: their segments, and their labels."""
    labels, sizes = _concatenate_labels(pieces, dim), [piece.field.sizes[dim] for piece in pieces]
    piece_indices, order = np.repeat(np.arange(len(pieces)), sizes), np.arange(sum(sizes))
    if len(pieces) > 1 and dim in labels.indexes:
        order = np.argsort(labels[dim].values, kind="stable")
    if options.period is not None:
        order = order[regions.inside(labels, {dim: options.period}, "--period").values[order]]
    if options.ranges:
        order = order[regions.inside(labels, options.ranges, "The selection").values[order]]
    if not len(order):
        raise ValueError(f"The selection from {pieces[0].path} has no {dim}. Widen it.")
    if dim in labels.indexes and (len(pieces) > 1 or has_dates(labels[dim].variable)):
        paths = np.array([piece.path for piece in pieces], object)[piece_indices]
        order = _remove_duplicates(order, labels[dim], paths, options.drop_duplicates)
    starts, owners, segments = np.r_[0, np.cumsum(sizes)], piece_indices[order], []
    by_piece = np.split(
        np.argsort(owners, kind="stable"),
        np.cumsum(np.bincount(owners, minlength=len(pieces)))[:-1],
    )
    for piece, start, indices in zip(pieces, starts, by_piece, strict=False):
        if len(indices):
            field = piece.field.isel({dim: compact(order[indices] - start)})
            segments.append(Segment(piece.path, field, indices))
    segments.sort(key=lambda segment: segment.indices[0])
    return segments, labels.isel({dim: order}, missing_dims="ignore")


def _check_member_times(times: dict[Any, xr.DataArray]) -> None:
    (first_label, first), *others = times.items()
    for label, other in others:
        if not first.variable.equals(other.variable):
            first_span, other_span = (
                f"{item.size} from {item.values[0]} to {item.values[-1]}" for item in (first, other)
            )
            raise ValueError(
                f"The members have different times: {first_label} has {first_span}, and {label} "
                f"has {other_span}. Select the times that they share with --period."
            )


def _convert_to_first_units(members: list[list[Segment]]) -> list[list[Segment]]:
    first_path, first, _ = members[0][0]
    target = Quantity(first_path, first.attrs, cache(partial(estimate_level, first)))

    def convert_segment(segment: Segment) -> Segment:
        path, field, _ = segment
        if (get_units(field.attrs) is None) != (get_units(first.attrs) is None):
            raise ValueError(
                f"{first.name} has units in only one of {first_path} and {path}. Add the "
                "attribute units to the other."
            )
        return segment._replace(field=convert_units(field, f"{field.name} in {path}", target))

    return [list(map(convert_segment, segments)) for segments in members]


def join_pieces(pieces: list[Piece], options: JoinOptions) -> xr.DataArray:
    """Return one field, on the grid of the first piece and in the units of the earliest."""
    pieces, dim = decode_times(pieces, options.fallback_dim)
    pieces, member_dim = label_members(pieces, dim, options.one_member_per_file)
    pieces = select_by_scalars(pieces, options.ranges)
    check_scalars(pieces, ignored={member_dim})
    pieces = align_grids(pieces, dim)
    first = pieces[0].field
    time_ranges = {
        name: ends
        for name, ends in options.ranges.items()
        if name in first.coords and first[name].dims == (dim,)
    }
    grid_ranges = {name: ends for name, ends in options.ranges.items() if name not in time_ranges}
    box, region_mask = regions.box(first, grid_ranges, "The selection")
    pieces = [piece.with_field(piece.field.isel(box)) for piece in pieces]
    selections = {
        label: _select_times(member_pieces, dim, options._replace(ranges=time_ranges))
        for label, member_pieces in group_by_member(pieces, member_dim).items()
    }
    members = _convert_to_first_units([segments for segments, _ in selections.values()])
    template, labels = members[0][0].field, next(iter(selections.values()))[1]
    sizes = dict(template.sizes) | {dim: sum(len(segment.indices) for segment in members[0])}
    coords = template.isel({dim: 0}, drop=True).coords.to_dataset().assign_coords(labels.coords)
    dims: tuple[Hashable, ...] = template.dims
    if len(members) > 1:
        _check_member_times(
            {
                label: xr.concat([segment.field[dim] for segment in segments], dim)
                if dim not in times.coords
                else times[dim]
                for label, (segments, times) in selections.items()
            }
        )
        dims = (member_dim, *dims)
        member_labels = (member_dim, list(selections), {"standard_name": "realization"})
        coords = coords.assign_coords({member_dim: member_labels})
    values = load_members(members, list(sizes.values()), template.get_axis_num(dim))
    field = xr.DataArray(values, coords.compute().coords, dims, template.name, template.attrs)
    field = field if region_mask is None else field.where(region_mask)
    if len(members) > 1:
        field.encoding[_SAMPLE_DIMS_KEY] = [member_dim, dim]
    return field


def get_sample_dims(fields: xr.DataArray | list[xr.DataArray]) -> list[Hashable] | None:
    """Return the member and time dimensions if the files were joined as an ensemble."""
    return (fields[0] if isinstance(fields, list) else fields).encoding.get(_SAMPLE_DIMS_KEY)
