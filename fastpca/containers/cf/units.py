"""Comparison and conversion of units (CF 3.1). UDUNITS is loaded only if two spellings differ."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastpca.backends.devices import to_host
from fastpca.containers.cf.elementwise import map_values
from fastpca.containers.cf.markers import reject_markers
from fastpca.operators.centered import result_type

_UNKNOWN_UNITS = ("", "-", "?", "n/a", "none", "unknown")
# Common spellings that UDUNITS rejects or misreads: to it, "C" is a coulomb and "mb" an area.
_DEGREES = r"(?:°|\bdeg(?:ree)?s?\.?)[ _]?"
_SPELLINGS = [
    (rf"{_DEGREES}c(?:elsius|entigrade)?\b|^c$", "degC"),
    (rf"{_DEGREES}f(?:ahrenheit)?\b|^f$", "degF"),
    (rf"{_DEGREES}k(?:elvin)?\b|^k$", "K"),
    (r"\bmb\b", "mbar"),
    (r"\bgpm\b", "m"),
    (r"^(?:psu|pss(?:-?78)?)$", "1e-3"),
    (r"^(?:fraction|dimensionless|unitless|\(0 ?- ?1\))$", "1"),
]
_DIFFERENCE = re.compile(
    r"anomal|difference|standard[_ ](?:error|deviation)|: range\b", re.IGNORECASE
)
_MIN_ON_SCALE_KELVIN = 100  # no temperature on Earth is lower, and no typical difference higher


class Conversion(NamedTuple):
    """``converted = value * scale + offset``. Only temperatures have an offset."""

    scale: float = 1.0
    offset: float = 0.0


class Quantity(NamedTuple):
    """One side of a conversion."""

    name: str  # for messages
    attrs: Mapping[Any, Any]
    estimate_level: Callable[[], float]  # a typical value, or NaN; it may read data


def get_units(attrs: Mapping[Any, Any] | None) -> str | None:
    units = " ".join(str((attrs or {}).get("units", "")).split())
    return None if units.lower() in _UNKNOWN_UNITS else units


def _normalize_spelling(units: str) -> str:
    for pattern, replacement in _SPELLINGS:
        units = re.sub(pattern, replacement, units, flags=re.IGNORECASE)
    return units


def _parse_exact_units(units: str) -> Any:
    import cf_units

    try:
        with cf_units.suppress_errors():
            return cf_units.Unit(units)
    except ValueError:
        return None


def _parse_units(units: str) -> Any:
    unit = _parse_exact_units(units)
    return _parse_exact_units(units.lower()) if unit is None else unit


@lru_cache(256)
def find_valid_spelling(units: str) -> str | None:
    """Return a spelling that UDUNITS reads with the intended meaning, or None if there is none."""
    # The units of variances and trends are built from those of the field.
    if match := re.fullmatch(r"\((.+)\)(\^-?\d+)|(.+)( \w+-1)", units):
        base_units = match[1] or match[3]
        units = units.replace(base_units, _normalize_spelling(base_units), 1)
    units = _normalize_spelling(units)
    for spelling in (units, units.lower()):
        unit = _parse_exact_units(spelling)
        if unit is not None and not (unit.is_unknown() or unit.is_no_unit()):
            return spelling
    return None


def _classify_ratio(units: str) -> str | None:
    """Return what a dimensionless unit is a ratio of. UDUNITS equates kg/kg and mol/mol."""
    if units.startswith("pp"):
        return "mole"
    symbol = re.match(r"[^\W\d]*", units)
    numerator = _parse_units(symbol[0]) if symbol and symbol[0] else None
    kinds = ("kg", "mole", "m")
    return next((kind for kind in kinds if numerator and numerator.is_convertible(kind)), None)


@lru_cache(256)
def find_conversion(source: str, target: str) -> Conversion | None:
    """Return the conversion between two units, or None if there is no exact one."""
    source, target = _normalize_spelling(source), _normalize_spelling(target)
    if source == target:
        return Conversion()
    source_unit, target_unit = _parse_units(source), _parse_units(target)
    if source_unit is None or target_unit is None:
        return Conversion() if source.lower() == target.lower() else None
    if not source_unit.is_convertible(target_unit):
        return None
    # To UDUNITS a month has 30.44 days, but a total per month refers to the calendar's month.
    if ("month" in source.lower()) != ("month" in target.lower()):
        return None
    offset, first, second = source_unit.convert(np.array([0.0, 1024, 2048]), target_unit).tolist()
    scale = (first - offset) / 1024
    # It also converts reciprocal and logarithmic units.
    if not (np.isfinite(offset) and np.isclose(second - first, first - offset, 1e-9, 0)):
        return None
    scale = float(f"{scale:.14g}")
    if offset and not source_unit.is_convertible("K"):
        return None
    if source_unit.is_convertible("1"):
        kinds = {_classify_ratio(source), _classify_ratio(target)} - {None}
        # Salinity has the same numbers in the units "psu", "1e-3", "1" and "ppt".
        is_salinity = bool({source, target} & {"1e-3", "0.001", "ppt"})
        if len(kinds) > 1 or (is_salinity and scale != 1):
            return None
    return Conversion(scale, offset)


def compute_median(values: np.ndarray) -> float:
    """Return the median of the finite values, or NaN if there is none."""
    values = values.real[np.isfinite(values)]
    return float(np.median(values)) if values.size else np.nan


def estimate_level(field: xr.DataArray) -> float:
    """Return the median of a slice of the field, or NaN if the slices tried have no values."""
    size = field.shape[0]
    for index in dict.fromkeys(size * eighths // 8 for eighths in (4, 2, 6, 0, 1, 3, 5, 7)):
        level = compute_median(to_host(field.variable[index : index + 1].compute().data))
        if not np.isnan(level):
            return level
    return np.nan


def _is_difference(quantity: Quantity) -> bool | None:
    """Whether temperatures are differences such as anomalies, or None if that is unknown."""
    # Values come first, because anomalies often inherit the attributes of temperatures.
    is_kelvin = find_conversion(str(get_units(quantity.attrs)), "K") == Conversion()
    if is_kelvin and not np.isnan(level := quantity.estimate_level()):
        return level < _MIN_ON_SCALE_KELVIN
    metadata = str(quantity.attrs.get("units_metadata"))
    if "on_scale" in metadata or "difference" in metadata:
        return "difference" in metadata
    descriptions = (
        quantity.attrs.get(key) for key in ("standard_name", "long_name", "cell_methods")
    )
    return True if _DIFFERENCE.search(" ".join(map(str, descriptions))) else None


def _resolve_offset(conversion: Conversion, source: Quantity, target: Quantity) -> Conversion:
    """Drop the offset for temperature differences (CF 3.1.2)."""
    difference_flags = {_is_difference(source), _is_difference(target)} - {None}
    if len(difference_flags) == 1:
        return Conversion(conversion.scale) if difference_flags.pop() else conversion
    units = f"{source.name} is in {get_units(source.attrs)} and {target.name} in "
    units += str(get_units(target.attrs))
    if difference_flags:
        raise ValueError(
            f"{units}, and one holds temperatures but the other temperature differences. Give "
            "the same quantity, or correct the attribute units_metadata."
        )
    level = source.estimate_level() * conversion.scale + conversion.offset
    if abs(level - target.estimate_level()) < abs(conversion.offset) / 3:
        return conversion
    raise ValueError(
        f"{units}, but it is unknown whether they are temperatures or differences. Set the "
        "attribute units_metadata to 'temperature: on_scale' or 'temperature: difference'."
    )


def _convert_block(
    values: Any, conversion: Conversion, dtype: np.dtype, field_name: Any, attrs: dict[Any, Any]
) -> Any:
    # A converted marker could not be recognized.
    result = reject_markers(values, field_name, attrs).astype(np.result_type(dtype, float))
    result *= conversion.scale
    result += conversion.offset
    return result.astype(dtype, copy=False)


def convert_units(field: xr.DataArray, name: str, target: Quantity) -> xr.DataArray:
    """Return the field in the units of `target`, lazily. Unknown units are taken to be equal."""
    source_units, target_units = get_units(field.attrs), get_units(target.attrs)
    if source_units is None or target_units is None or source_units == target_units:
        return field
    conversion = find_conversion(source_units, target_units)
    if conversion is None:
        raise ValueError(
            f"{name} has the units {source_units!r}, which cannot be converted to "
            f"{target_units!r}, those of {target.name}. Convert the values and set the attribute "
            "units, or only set it if it is wrong."
        )
    if conversion.offset:
        source = Quantity(name, field.attrs, partial(estimate_level, field))
        conversion = _resolve_offset(conversion, source, target)
    if conversion != Conversion():
        dtype = result_type(field.dtype)
        convert = partial(
            _convert_block, conversion=conversion, dtype=dtype, field_name=name, attrs=field.attrs
        )
        field = map_values(field, convert, dtype)
    return field.assign_attrs(units=target_units)
