"""Detection of numbers such as -9999 that mark missing values without being declared."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca.containers.cf.assembly import replace_metadata
from fastpca.containers.cf.elementwise import is_loaded, iterate_blocks, map_chunks, map_values
from fastpca.containers.cf.missing_values import (
    DEFAULT_FLOAT_FILL,
    SINGLE_EPSILON,
    Storage,
    compute_extremes,
    get_storage,
)

if TYPE_CHECKING:  # the check of a NumPy array for markers must not import xarray
    import xarray as xr

_SIGNED_MARKERS = (
    *(999.9, 9999, 9999.9, 99999, 99999.9, 999999, 9999999, 32767, 2**31 - 1),
    *(9.99e8, 1e15, 1e20, 9.999e20, 1e30, 1e32, 1e33, 9e33, 9.99e33, 1e34, 1e35, 1e36, 1e38),
    *(DEFAULT_FLOAT_FILL, float(np.finfo(np.float32).max)),
)
_OTHER_MARKERS = (-99, -99.9, -99.99, -999, -999.99, -1000, -9999.99, -32768, 65535, -(2**31))
_MARKERS = np.array([*_SIGNED_MARKERS, *np.negative(_SIGNED_MARKERS), *_OTHER_MARKERS])
_TOLERANCES = SINGLE_EPSILON * abs(_MARKERS)
# Packing maps the real extremes to about -32767 and 32767.
_PACKED_MARKERS = (-32768, -9999, -999)
_CHECKED_KEY = "fastpca_checked"


def has_marker_between(low: float, high: float) -> bool:
    return bool(((low - _TOLERANCES <= _MARKERS) & (high + _TOLERANCES >= _MARKERS)).any())


def _find_isolated_marker(values: Any) -> float | None:
    """Return a usual marker that is an extreme value and lies far from all the other values."""
    low, high = extremes = compute_extremes(values)
    candidates = [value for value in extremes if has_marker_between(value, value)]
    excluded: set[float] = set()
    # A field may have several markers, such as one for land and one for ice.
    while markers := {value for value in (low, high) if has_marker_between(value, value)}:
        excluded |= markers
        low, high = np.inf, -np.inf
        for block in iterate_blocks(values):
            for value in excluded:
                block = block[block != value]
            block_low, block_high = compute_extremes(block)
            low, high = min(low, block_low), max(high, block_high)
    for value in candidates:
        if value < 0 <= low or max(low - value, value - high) > high - low:
            return value
    return None


def _reject_marker(marker: Any, field_name: Any, attrs: Mapping[Any, Any] | None) -> None:
    if attrs is None:
        raise ValueError(
            f"X contains {marker!s}, which is far from its other values and usually marks missing "
            "data. Replace it with NaN, or if the value is real, pass a DataArray that has it as "
            "an end of the attribute actual_range."
        )
    actual_range = np.ravel(attrs.get("actual_range", ()))
    if actual_range.dtype.kind in "iuf" and np.isclose(actual_range, marker, 1e-6).any():
        return
    raise ValueError(
        f"{field_name or 'The field'} contains {marker!s}, which is far from its other values "
        "and usually marks missing data, but no attribute declares it. Set the attribute "
        f"missing_value={marker!s} (--missing-value in a command), or if the value is real, "
        "make it an end of the attribute actual_range."
    )


def reject_markers(values: Any, field_name: Any, attrs: Mapping[Any, Any] | None) -> Any:
    """Return `values`, or raise ValueError if they contain an undeclared marker.

    `attrs` is None for a container that has no attributes.
    """
    if values.dtype.kind not in "iuf" or values.dtype.itemsize == 1:
        return values
    if (marker := _find_isolated_marker(values)) is not None:
        _reject_marker(values.dtype.type(marker), field_name, attrs)
    return values


def reject_markers_on_read(chunks: Any, field_name: Any, attrs: Mapping[Any, Any]) -> Any:
    """Check each chunk of a Dask array when it is computed, which needs no additional read."""
    check = partial(reject_markers, field_name=field_name, attrs=dict(attrs))
    return map_chunks(chunks, check, chunks.dtype)


def _check_packed_block(
    values: Any, storage: Storage, field_name: Any, attrs: Mapping[Any, Any]
) -> Any:
    for extreme in map(values.dtype.type, compute_extremes(values)):
        stored = storage.pack(extreme)
        if stored in _PACKED_MARKERS and _find_isolated_marker(storage.pack(values)) == stored:
            _reject_marker(extreme, field_name, attrs)
    return values


def reject_packed_markers(field: xr.DataArray) -> xr.DataArray:
    """Check a packed field that declares no missing value. Unpacking disguises its markers."""
    encoding = field.encoding
    is_exempt = any(
        encoding.get(key) is not None for key in ("_FillValue", "missing_value", _CHECKED_KEY)
    )
    if is_exempt or field.dtype.kind != "f" or not encoding.keys() & {"scale_factor", "add_offset"}:
        return field
    check = partial(
        _check_packed_block, storage=get_storage(field), field_name=field.name, attrs=field.attrs
    )
    if is_loaded(field):
        check(field.data)
    else:
        field = map_values(field, check, field.dtype)
    return replace_metadata(field, encoding=field.encoding | {_CHECKED_KEY: True})
