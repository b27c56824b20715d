"""Ensembles whose members are in separate files."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import xarray as xr

from fastpca.io.netcdf.pieces import Piece

MEMBER = "member"
_MEMBER_COORDINATES = (MEMBER, "member_id", "realization", "number", "ens", "ensemble")
# The global attributes that identify a run in CMIP5, CMIP6 and CORDEX.
_MEMBER_ATTRIBUTES = (
    *("source_id", "model_id", "driving_model_id", "variant_label"),
    *("driving_model_ensemble_member", "realization", "initialization_method", "physics_version"),
)


def _find_member_coordinate(pieces: list[Piece]) -> Hashable | None:
    """Return the name of a coordinate that numbers members, if it differs between the pieces."""
    for name, first in pieces[0].field.coords.variables.items():
        if name in _MEMBER_COORDINATES or first.attrs.get("standard_name") == "realization":
            coordinates: list[Any] = [piece.field.coords.variables.get(name) for piece in pieces]
            if all(item is not None and item.dims in ((), (name,)) for item in coordinates) and any(
                not first.equals(item) for item in coordinates
            ):
                return name
    return None


def _has_overlap(pieces: list[Piece], labels: list[str], dim: Any) -> bool:
    """Whether two labels share a time. A run may also continue under another label."""
    label_by_time: dict[Any, str] = {}
    return any(
        label_by_time.setdefault(time, label) != label
        for piece, label in zip(pieces, labels, strict=True)
        for time in piece.field.indexes.get(dim, ())
    )


def _label_by_attributes(pieces: list[Piece]) -> list[str]:
    keys = [
        key
        for key in _MEMBER_ATTRIBUTES
        if all(key in piece.file_attrs for piece in pieces)
        and len({str(piece.file_attrs[key]) for piece in pieces}) > 1
    ]
    return ["_".join(str(piece.file_attrs[key]) for key in keys) for piece in pieces]


def _label_by_path(pieces: list[Piece]) -> list[str]:
    stems = [Path(piece.path).stem for piece in pieces]
    return stems if len(set(stems)) == len(stems) else [piece.path for piece in pieces]


def _split_members(field: xr.DataArray, name: Hashable) -> list[xr.DataArray]:
    if name not in field.dims:
        return [field]
    return [field.isel({name: index}) for index in range(field.sizes[name])]


def label_members(
    pieces: list[Piece], dim: Any, one_member_per_file: bool
) -> tuple[list[Piece], Hashable | None]:
    """Return pieces of one member each, and the name of the scalar coordinate that labels them.

    The name is None if the files are not members of an ensemble.
    """
    if (name := _find_member_coordinate(pieces)) is not None:
        return [
            piece.with_field(field)
            for piece in pieces
            for field in _split_members(piece.field, name)
        ], name
    labels = _label_by_path(pieces) if one_member_per_file else _label_by_attributes(pieces)
    if not (one_member_per_file or (len(set(labels)) > 1 and _has_overlap(pieces, labels, dim))):
        return pieces, None
    if MEMBER in pieces[0].field.dims:
        raise ValueError(
            f"The files are members of an ensemble, but {pieces[0].path} already has a dimension "
            f"called {MEMBER!r}. Rename it."
        )
    return [
        piece.with_field(piece.field.assign_coords({MEMBER: label}))
        for piece, label in zip(pieces, labels, strict=True)
    ], MEMBER


def group_by_member(pieces: list[Piece], name: Hashable | None) -> dict[Any, list[Piece]]:
    """Return the pieces of each member, sorted by its label."""
    members: dict[Any, list[Piece]] = {}
    for piece in pieces:
        members.setdefault(None if name is None else piece.field[name].item(), []).append(piece)
    return {
        label: members[label] for label in sorted(members, key=lambda key: (str(type(key)), key))
    }
