"""The missing values that xarray does not mask (CF 2.5.1, and the netCDF attribute conventions).

These are values outside the valid range, the default fill value of the stored type, and a
`missing_value` or `_FillValue` that is text.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastpca.backends.devices import namespace
from fastpca.containers.cf.assembly import replace_metadata
from fastpca.containers.cf.elementwise import is_loaded, iterate_blocks, map_values
from fastpca.operators.centered import result_type

if TYPE_CHECKING:  # the check of a NumPy array for markers must not import xarray
    import xarray as xr

DEFAULT_FLOAT_FILL = 9.969209968386869e36
SINGLE_EPSILON = 2.0**-23
# The netCDF user guide gives bytes no default fill value.
_DEFAULT_INTEGER_FILLS = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
}
_RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
_FILL_KEYS = ("_FillValue", "missing_value")
_MASKED_KEY = "fastpca_masked"
_DECLARED_KEY = "fastpca_missing_values"
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Storage(NamedTuple):
    """How a file stores the values: ``value = stored * scale + offset``."""

    dtype: np.dtype
    scale: float
    offset: float
    is_packed: bool
    epsilon: float  # the relative rounding error of unpacked values

    def unpack(self, stored: float) -> float:
        return stored * self.scale + self.offset

    def pack(self, values: Any) -> Any:
        return ((values.astype(float) - self.offset) / self.scale).round()

    def get_tolerance(self, value: Any) -> Any:
        return 2 * self.epsilon * (abs(value) + abs(self.offset)) if self.is_packed else 0

    def is_representable(self, values: Any) -> Any:
        """Files that xarray has joined keep the first one's packing, but may have their own."""
        stored = self.pack(values)
        limits = np.iinfo(self.dtype)
        is_near = abs(self.unpack(stored) - values) <= self.get_tolerance(values)
        return is_near & (limits.min <= stored) & (stored <= limits.max)


class _Interval(NamedTuple):
    """Invalid values, with both ends included."""

    low: float
    high: float
    storage: Storage | None = None  # the packing that the ends depend on


def get_storage(field: xr.DataArray) -> Storage:
    encoding = field.encoding
    dtype = np.dtype(encoding.get("dtype", field.dtype))
    if dtype.kind == "i" and encoding.get("_Unsigned") == "true":
        dtype = np.dtype(f"u{dtype.itemsize}")
    scale, offset = (
        np.ravel(encoding.get(key, default))[0]
        for key, default in (("scale_factor", 1), ("add_offset", 0))
    )
    epsilon = max(float(np.finfo(result_type(item.dtype)).eps) for item in (field, scale, offset))
    return Storage(dtype, float(scale), float(offset), bool(scale != 1 or offset != 0), epsilon)


def _parse_numbers(attribute: Any, storage: Storage) -> list[Any]:
    """Return an attribute's numbers. Only those of an integer type or spelling are `int`."""
    numbers = np.ravel(attribute)
    if numbers.dtype.kind not in "iuf":
        words = _NUMBER.findall(" ".join(numbers.astype(str)))
        return [int(word) if word.lstrip("+-").isdigit() else float(word) for word in words]
    if numbers.dtype.kind == "i" and storage.dtype.kind == "u":
        is_same_size = numbers.itemsize == storage.dtype.itemsize
        numbers = numbers.view(f"u{numbers.itemsize}") if is_same_size else numbers
    return [number for number in numbers.tolist() if not np.isnan(number)]


def _unpack_to_interval(stored: float, storage: Storage) -> _Interval:
    """Return the unpacked values that stand for one stored value."""
    if storage.dtype.kind == "f":
        with np.errstate(over="ignore"):
            stored = float(storage.dtype.type(stored))
    value = storage.unpack(stored)
    tolerance = storage.get_tolerance(value)
    if storage.dtype.kind != "f":
        tolerance = min(tolerance, abs(storage.scale) / 2)
    return _Interval(value - tolerance, value + tolerance)


def _build_rounding_interval(value: float) -> _Interval:
    """Return the values that equal `value` in single precision."""
    return _Interval(value - SINGLE_EPSILON * abs(value), value + SINGLE_EPSILON * abs(value))


def _list_fill_intervals(field: xr.DataArray, storage: Storage) -> list[_Interval]:
    encoding = field.encoding
    fills = [
        number
        for key in _FILL_KEYS
        if isinstance(encoding.get(key), str | bytes)
        for number in _parse_numbers(encoding[key], storage)
    ]
    intervals = [_unpack_to_interval(fill, storage) for fill in fills]
    intervals += map(_build_rounding_interval, encoding.get(_DECLARED_KEY, ()))
    if "dtype" not in encoding or encoding.get("_FillValue") is not None:
        return intervals
    if storage.dtype.kind == "f" and storage.dtype.itemsize >= 4:
        # Programs also write the printed form, 9.96921e36, as a double.
        intervals.append(_build_rounding_interval(storage.unpack(DEFAULT_FLOAT_FILL)))
    elif "compressors" not in encoding:  # zarr has no such default
        stored_type = np.dtype(encoding["dtype"])
        if (fill := _DEFAULT_INTEGER_FILLS.get(stored_type.str[1:])) is not None:
            fill = np.array(fill, stored_type).astype(storage.dtype).item()
            intervals.append(_unpack_to_interval(fill, storage))
    return intervals


def _is_derived(field: xr.DataArray) -> bool:
    """Whether the field was computed from a file's values, whose attributes it has inherited."""
    return "dtype" not in field.encoding and any(
        "dtype" in variable.encoding for variable in field.coords.variables.values()
    )


def _parse_valid_range(attrs: Mapping[Any, Any], storage: Storage, name: Any) -> list[Any]:
    """Return the valid minimum and maximum, either of which may be None."""
    ends = _parse_numbers(attrs.get("valid_range", ()), storage)
    if len(ends) != 2:
        ends = [
            next(iter(_parse_numbers(attrs.get(key, ()), storage)), None)
            for key in ("valid_min", "valid_max")
        ]
    is_signed_byte = storage.dtype == np.int8 and isinstance(ends[1], int)
    if (None not in ends and ends[0] > ends[1]) or (is_signed_byte and ends[1] > 127):
        raise ValueError(
            f"The valid range of {name or 'the field'}, {ends[0]} to {ends[1]}, is no range of "
            f"{storage.dtype}. Correct the attribute, or add _Unsigned='true' for unsigned data."
        )
    return ends


def _list_range_intervals(field: xr.DataArray, storage: Storage) -> list[_Interval]:
    if not any(key in field.attrs for key in _RANGE_KEYS) or _is_derived(field):
        return []
    intervals, is_quantized = [], storage.is_packed and storage.dtype.kind in "iu"
    for end, sign in zip(
        _parse_valid_range(field.attrs, storage, field.name), (-1, 1), strict=True
    ):
        if end is None:
            continue
        packing = None
        if not is_quantized:
            sign = sign if storage.scale > 0 else -sign
            low, high, _ = _unpack_to_interval(end, storage)
            limit = np.nextafter(high if sign > 0 else low, sign * np.inf)
        elif isinstance(end, int):
            limit, packing = storage.unpack(end + sign / 2), storage
            sign = sign if storage.scale > 0 else -sign
        else:  # NCEP and others give the range in the unpacked type and units
            limit = end + sign * abs(storage.scale) * 0.75
        low, high = (limit, np.inf) if sign > 0 else (-np.inf, limit)
        intervals.append(_Interval(low, high, packing))
    return intervals


def compute_extremes(values: Any) -> tuple[float, float]:
    """Return the minimum and maximum without NaN. Without any value they are inf and -inf."""
    low, high = np.inf, -np.inf
    values = values.compressed() if np.ma.isMaskedArray(values) else values
    for block in iterate_blocks(values) if values.size else ():
        if isinstance(block, np.ndarray):
            ends = np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)
        else:
            ends = namespace(block).nanmin(block), namespace(block).nanmax(block)
        low, high = min(low, float(ends[0])), max(high, float(ends[1]))  # these skip a NaN
    return low, high


def _select_overlapping(values: Any, intervals: list[_Interval]) -> list[_Interval]:
    low, high = compute_extremes(values)
    return [interval for interval in intervals if interval.low <= high and low <= interval.high]


def _mask_block(values: Any, intervals: list[_Interval], dtype: np.dtype) -> Any:
    result = values
    for low, high, storage in _select_overlapping(values, intervals):
        # A Python float would be rounded to the precision of the values.
        is_invalid = (values >= np.float64(low)) & (values <= np.float64(high))
        if storage is not None:
            is_invalid &= storage.is_representable(values)
        result = namespace(values).where(is_invalid, dtype.type(np.nan), result)
    return result.astype(dtype, copy=False)


def drop_valid_range(field: xr.DataArray) -> xr.DataArray:
    attrs = {key: value for key, value in field.attrs.items() if key not in _RANGE_KEYS}
    return replace_metadata(field, attrs=attrs)


def declare_missing_values(field: xr.DataArray, values: Sequence[float]) -> xr.DataArray:
    """Return the field with more values for `mask_missing_values` to mask, in unpacked units."""
    return replace_metadata(field, encoding=field.encoding | {_DECLARED_KEY: tuple(values)})


def mask_missing_values(field: xr.DataArray) -> xr.DataArray:
    """Return an unpacked field with NaN for its invalid values, and without its valid range."""
    if field.dtype.kind not in "iuf" or _MASKED_KEY in field.encoding:
        return field
    if not (field.encoding or any(key in field.attrs for key in _RANGE_KEYS)):
        return field
    storage = get_storage(field)
    intervals = _list_fill_intervals(field, storage) + _list_range_intervals(field, storage)
    if intervals and is_loaded(field):
        intervals = _select_overlapping(field.data, intervals)
    if intervals:
        dtype = result_type(field.dtype)
        field = map_values(field, partial(_mask_block, intervals=intervals, dtype=dtype), dtype)
    field = drop_valid_range(field)  # results inherit the attributes, but not the range of values
    field.encoding[_MASKED_KEY] = True
    return field
