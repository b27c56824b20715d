"""Time coordinates (CF 4.4) and the period that each sample represents (CF 7.1)."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from fastpca.containers.cf.assembly import add_coordinates
from fastpca.containers.cf.references import find_referenced_variable, get_attribute
from fastpca.containers.cf.sources import record_zarr_source
from fastpca.inputs.axes import Stamps

# A DataArray cannot hold a bounds variable, so its two columns become coordinates.
PERIOD_START, PERIOD_END = "period_start", "period_end"
_PERIOD_NAMES = {PERIOD_START: "start of period", PERIOD_END: "end of period"}
_DATE_UNITS = re.compile(r" since | as %Y")


def has_dates(coordinate: xr.DataArray | xr.Variable) -> bool:
    """Whether the values are dates, decoded or not."""
    kind = coordinate.dtype.kind
    if kind == "O" and coordinate.size:
        return hasattr(coordinate.values.flat[0], "dayofyr")
    return kind == "M" or _DATE_UNITS.search(str(coordinate.attrs.get("units"))) is not None


def is_time(coordinate: xr.DataArray | xr.Variable) -> bool:
    return coordinate.attrs.get("axis") == "T" or has_dates(coordinate)


def list_date_coordinates(coords: Any) -> list[Hashable]:
    """Return the names of the coordinates with dates, the valid time before any other."""
    variables = coords.variables
    names = [
        name
        for name, variable in variables.items()
        if name not in (PERIOD_START, PERIOD_END) and has_dates(variable)
    ]
    return sorted(
        names,
        key=lambda name: (
            variables[name].dims != (name,),
            str(name).lower() != "time",
            variables[name].attrs.get("standard_name") != "time",
        ),
    )


def _read_wrf_dates(field: xr.DataArray) -> xr.DataArray:
    """WRF writes its dates as text such as 2000-01-31_12:00:00, in a variable called Times."""
    if "Time" not in field.dims or "Time" in field.coords:
        return field
    text = find_referenced_variable(field, "Times")
    if text is None or text.dims != ("Time",) or text.dtype.kind not in "SUO":
        return field
    try:
        dates = np.char.replace(text.values.astype(str), "_", "T").astype("datetime64[s]")
    except ValueError:
        return field
    return field.assign_coords(Time=dates)


def _replace_time_counters(field: xr.DataArray) -> xr.DataArray:
    """NEMO's time axis may be a counter without units, beside a coordinate with the dates."""
    variables = field.coords.variables.values()
    if not any(item.attrs.get("axis") == "T" and not has_dates(item) for item in variables):
        return field
    for name in list_date_coordinates(field.coords):
        dates = field.coords.variables[name]
        counter = field.coords.variables.get(dates.dims[0]) if dates.ndim == 1 else None
        if counter is None or has_dates(counter):
            continue
        if counter.attrs.get("axis") == "T" and "units" not in counter.attrs:
            field = field.assign_coords({dates.dims[0]: dates.to_base_variable()})
    return field


def _add_months(dates: np.ndarray, month_count: int) -> np.ndarray:
    """Return midnight on the first day of the month that is `month_count` months later."""
    if dates.dtype.kind == "M":
        return (dates.astype("datetime64[M]") + np.timedelta64(month_count, "M")).astype(
            dates.dtype
        )
    shifted = []
    for date in dates:
        year, month = divmod(12 * date.year + date.month - 1 + month_count, 12)
        shifted.append(date.replace(year=year, month=month + 1, day=1, hour=0, minute=0, second=0))
    return np.array(shifted)


def _infer_bounds(
    stored_labels: np.ndarray, stored_bounds: np.ndarray, time: xr.Variable
) -> np.ndarray | None:
    """Apply a file's convention of labeling periods by an edge to labels that it lacks.

    They come from other files, as with `open_mfdataset`, or have a new name or calendar.
    """
    labels, edges = time.values, stored_bounds.T
    if not {labels.dtype.kind, edges.dtype.kind} <= set("MO"):
        return None
    # Converting the calendar drops the source, but so do shifting and resampling the labels.
    is_from_file = "source" in time.encoding
    for label_edge, other_edge in (edges, edges[::-1]):
        if stored_labels.dtype.kind != edges.dtype.kind or (label_edge != stored_labels).any():
            continue
        if (_add_months(label_edge, 0) == label_edge).all():
            for month_count in (-12, -3, -1, 1, 3, 12):
                if (_add_months(label_edge, month_count) == other_edge).all():
                    inferred = _add_months(labels, month_count)
                    has_same_step = is_from_file or not set(inferred).isdisjoint(labels)
                    is_aligned = (_add_months(labels, 0) == labels).all()
                    return np.c_[labels, inferred] if is_aligned and has_same_step else None
        offsets = (other_edge - label_edge).astype("timedelta64[us]")
        if is_from_file and (offsets == offsets[0]).all():
            offset = offsets[0] if labels.dtype.kind == "M" else offsets[0].item()
            return np.c_[labels, labels + offset]
    return None


def _infer_bounds_from_source(
    field: xr.DataArray, time: xr.Variable, bounds_name: str
) -> np.ndarray | None:
    if time.ndim != 1 or not time.size:
        return None
    # Without its time coordinate, the field matches all the bounds in its file.
    query, paths = field.isel({time.dims[0]: 0}, drop=True), None
    if "source" in time.encoding:
        query, paths = query.drop_encoding(), [time.encoding["source"]]
    bounds = find_referenced_variable(query, bounds_name, paths)
    if bounds is None or bounds.shape[1:] != (2,):
        return None
    labels = find_referenced_variable(query, bounds.dims[0], paths)
    return None if labels is None else _infer_bounds(labels.values, bounds.values, time)


def _find_bounds(field: xr.DataArray, time: xr.Variable, bounds_name: str) -> np.ndarray | None:
    """Return the bounds of a time coordinate, with shape ``(*time.shape, 2)``."""
    # Only labels that were read from a file have its bounds: resampled ones may equal them.
    bounds = find_referenced_variable(field, bounds_name, [time.encoding.get("source")])
    if bounds is None or bounds.size != 2 * time.size or not set(time.dims) < set(bounds.dims):
        return _infer_bounds_from_source(field, time, bounds_name)
    if bounds.dims[: time.ndim] != time.dims:
        bounds = bounds.transpose(*time.dims, ...)
    if bounds.dtype.kind in "iuf" and time.dtype.kind in "MO" and "units" in time.encoding:
        attrs = {key: time.encoding[key] for key in ("units", "calendar") if key in time.encoding}
        coder = xr.coders.CFDatetimeCoder(use_cftime=time.dtype.kind == "O")
        bounds = coder.decode(xr.Variable(bounds.dims, bounds.values, attrs))
    return bounds.values.reshape(*time.shape, 2)


def _is_relabeled(field: xr.DataArray, time: xr.Variable) -> bool:
    """Whether an operation such as `resample` has replaced the times that were read from a file.

    It keeps their attributes but not their encoding, which the other coordinates still have.
    """
    variables = field.coords.variables.values()
    return not time.encoding and any("dtype" in variable.encoding for variable in variables)


def _set_bounds_attribute(field: xr.DataArray, name: Hashable, value: str | None) -> xr.DataArray:
    """Without period coordinates, this attribute means that the bounds are unavailable."""
    time = field.coords.variables[name].copy(deep=False)
    for metadata in (time.attrs, time.encoding):  # a saved model keeps no encoding
        metadata.pop("bounds", None)
    time.attrs |= {} if value is None else {"bounds": value}
    return add_coordinates(field, {name: time})


def _attach_periods(field: xr.DataArray) -> xr.DataArray:
    variables = field.coords.variables
    if PERIOD_START in variables or PERIOD_END in variables:
        return field
    name = next(iter(list_date_coordinates(field.coords)), None)
    bounds_name = None if name is None else get_attribute(variables[name], "bounds")
    if not isinstance(bounds_name, str):
        return field
    time = variables[name]
    if re.search(r"\btime\w*: point", str(field.attrs.get("cell_methods"))):
        return _set_bounds_attribute(field, name, None)
    bounds = _find_bounds(field, time, bounds_name)
    if bounds is None:
        return _set_bounds_attribute(
            field, name, None if _is_relabeled(field, time) else bounds_name
        )
    is_descending = bounds[..., 0] > bounds[..., 1]
    attrs = {key: time.attrs[key] for key in ("units", "calendar") if key in time.attrs}
    periods = {}
    for index, (name, long_name) in enumerate(_PERIOD_NAMES.items()):
        edges = np.where(is_descending, bounds[..., 1 - index], bounds[..., index])
        periods[name] = xr.Variable(
            time.dims, edges, attrs | {"long_name": long_name}, fastpath=True
        )
    return add_coordinates(field, periods)


def decode_time(field: xr.DataArray) -> xr.DataArray:
    """Label the time dimension with dates, and add the start and end of each sample's period."""
    return _attach_periods(_replace_time_counters(_read_wrf_dates(record_zarr_source(field))))


def _get_period_bounds(coords: Any, name: Hashable) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the flat lower and upper bounds of a time coordinate, if they contain its labels."""
    variables = coords.variables
    if PERIOD_START not in variables or PERIOD_END not in variables:
        return None
    time, start, end = variables[name], variables[PERIOD_START], variables[PERIOD_END]
    if not time.dims == start.dims == end.dims:
        return None
    labels, lower, upper = (variable.values.ravel() for variable in (time, start, end))
    try:
        if (lower <= labels).all() and (labels <= upper).all():  # cftime's arithmetic is slow
            return lower, upper
        tolerance = (upper - lower) / 100
        is_inside = (lower - tolerance <= labels) & (labels <= upper + tolerance)
    except TypeError:  # the labels were converted to another calendar or type
        return None
    return (lower, upper) if is_inside.all() else None


def get_coordinate_stamps(coords: Any, name: Hashable, steps: np.ndarray | None = None) -> Stamps:
    """Return the times of a coordinate, by default at each of its flat indices."""
    time = coords.variables[name]
    steps = np.arange(time.size) if steps is None else steps
    indices = steps.astype(int)
    bounds = _get_period_bounds(coords, name)
    names_bounds = get_attribute(time, "bounds") is not None
    return Stamps(
        steps,
        time.values.ravel()[indices],
        time.attrs,
        name,
        None if bounds is None else (bounds[0][indices], bounds[1][indices]),
        has_missing_bounds=names_bounds and PERIOD_START not in coords.variables,
    )


def get_dimension_stamps(coords: Any, dim: Hashable) -> Stamps | None:
    """Return the times along a dimension, or None if its labels are not times."""
    labels = coords.variables.get(dim)
    if labels is None or labels.dims != (dim,):
        return None
    is_named_time = str(dim).lower() == "time"
    return get_coordinate_stamps(coords, dim) if is_named_time or is_time(labels) else None
