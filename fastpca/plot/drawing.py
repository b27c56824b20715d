"""One field on one set of axes: a map on any kind of grid, a section, or a line."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fastpca.containers.cf.coordinates import find_location, unwrap_longitudes
from fastpca.inputs import geography, times
from fastpca.inputs.axes import Stamps
from fastpca.inputs.fields import time_dims

MASK_COLOUR = "0.78"
WARM, COLD = "#c9534a", "#4a86bd"
DOTS = 70  # the most stipples across a map
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # names from a file are plain text
_DOWNWARD = ("pa", "hpa", "mb", "mbar", "millibar", "millibars")


def geography_of(values: xr.DataArray) -> tuple[Any, Any]:
    return find_location(values.coords)[:2]


def is_scattered(values: xr.DataArray) -> bool:
    north, east = geography_of(values)
    return north is not None and east is not None and north.ndim == 1 and north.dims == east.dims


def first_slice(values: xr.DataArray, most: int) -> tuple[dict[Any, int], list[Any], str]:
    """Where to cut all but `most` dimensions, those that are left, and a note of the cuts."""
    earth = list(
        dict.fromkeys(
            dim for angles in geography_of(values) if angles is not None for dim in angles.dims
        )
    )
    dims = [dim for dim in values.dims if dim not in earth] + earth
    if most == 1:
        dims.sort(key=lambda dim: (dim in time_dims(values), values.sizes[dim]))
    long = [dim for dim in dims if values.sizes[dim] > 1] or dims[-1:]
    kept = long[-(1 if is_scattered(values) else most) :]
    note = "".join(f", {dim} = {values[dim].values[0]}" for dim in long if dim not in kept)
    return {dim: 0 for dim in dims if dim not in kept}, kept, note


def _degrees(axis: Any, kind: str) -> None:
    def label(value: float, _: Any) -> str:
        value = value if kind == "latitude" else (value + 180) % 360 - 180
        side = ("SN" if kind == "latitude" else "WE")[int(value > 0)] * (abs(value) not in (0, 180))
        return f"{abs(value):g}°{side}"

    axis.set_major_locator(
        MaxNLocator(6 if kind == "latitude" else 7, steps=[1, 1.5, 2, 3, 5, 6, 10])
    )
    axis.set_major_formatter(FuncFormatter(label))


def _in_degrees(axes: Any) -> None:
    _degrees(axes.xaxis, "longitude")
    _degrees(axes.yaxis, "latitude")


def _positions(axis: Any, values: xr.DataArray, dim: Any) -> np.ndarray:
    """Where to draw the points along a dimension. Labels the axis."""
    index, attrs, label = values.indexes.get(dim), values[dim].attrs, str(dim)
    points = np.arange(values.sizes[dim])
    if index is not None and index.is_unique:
        is_decoded = index.dtype.kind == "M" or not (
            isinstance(index, xr.CFTimeIndex) or dim in time_dims(values)
        )
        found = (
            None
            if is_decoded or index.nlevels > 1 or isinstance(index[0], str)
            else times.decode(Stamps(points, index.values, attrs))
        )
        if found is not None and found.kind == times.DATES:
            points, label = found.values, "year"
        elif index.dtype.kind in "iufM":
            points, units = values[dim].values, attrs.get("units")
            label = "" if index.dtype.kind == "M" else f"{label} ({units})" if units else label
            for kind in ("latitude", "longitude"):
                if geography.is_coordinate(kind, dim, attrs) and not str(units).startswith("rad"):
                    _degrees(axis, kind)
                    return unwrap_longitudes(points) if kind == "longitude" else points
    axis.set_label_text(label, **LITERAL)
    return points


def _along_time(axes: Any, x: np.ndarray) -> None:
    axes.axhline(0, color="0.4", linewidth=0.6)
    if x.dtype.kind == "M":
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=9))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    axes.margins(x=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw_line(axes: Any, values: xr.DataArray, marked: Any = None) -> None:
    points = _positions(axes.xaxis, values, values.dims[0])
    order = np.argsort(points)
    x, y = points[order], values.values[order]
    for side, colour in [(y > 0, WARM), (y < 0, COLD)] if len(x) <= 20000 else []:
        axes.fill_between(x, y, where=side, interpolate=True, color=colour, alpha=0.7, linewidth=0)
    axes.plot(x, y, color="0.15", linewidth=0.7)
    if marked is not None:
        axes.scatter(x[marked[order]], y[marked[order]], 8, "black", linewidths=0, zorder=3)
    _along_time(axes, x)


def _mesh(axes: Any, values: xr.DataArray) -> tuple[np.ndarray, np.ndarray, Any]:
    """The x and y of each cell, and the order in which to draw the cells."""
    north, east = geography_of(values)
    if north is not None and east is not None and north.ndim == east.ndim == 2:
        y, x = (
            north.transpose(*values.dims).values,
            unwrap_longitudes(east.transpose(*values.dims).values),
        )
        # A grid over a pole or around the globe has a seam in any map of longitudes.
        if all((abs(np.diff(x, axis=axis)) < 30).all() for axis in (0, 1)) and np.isfinite(y).all():
            _in_degrees(axes)
            return x, y, ...
    y, x = (
        _positions(axis, values, dim)
        for axis, dim in zip([axes.yaxis, axes.xaxis], values.dims, strict=True)
    )
    attrs = values[values.dims[0]].attrs
    if attrs.get("positive") == "down" or str(attrs.get("units")).lower() in _DOWNWARD:
        axes.yaxis.set_inverted(True)
    order = np.ix_(np.argsort(y), np.argsort(x))
    x, y = np.meshgrid(x, y)
    return x[order], y[order], order


def _edges(centres: np.ndarray) -> np.ndarray:
    for _ in range(2):
        ends = np.concatenate(
            [
                centres[:1] - (centres[1:2] - centres[:1]),
                centres,
                centres[-1:] + (centres[-1:] - centres[-2:-1]),
            ]
        )
        centres = (ends[:-1] + (ends[1:] - ends[:-1]) / 2).T
    return centres


def draw_map(
    axes: Any, values: xr.DataArray, limit: float, marked: Any = None, style: str = "signed"
) -> Any:
    """Returns what a colour bar needs. `marked` cells are stippled."""
    scale, low, high = {
        "signed": ("RdBu_r", -limit, limit),
        "size": ("YlOrRd", 0, limit),
        "angle": ("twilight_shifted", -180, 180),
    }[style]
    colours = {"cmap": scale, "vmin": low, "vmax": high, "rasterized": True}
    if values.ndim == 1:
        north, east = geography_of(values)
        x, y, size = (
            unwrap_longitudes(east.values),
            north.values,
            float(np.clip(8e4 / values.size, 0.5, 60)),
        )
        shown = axes.scatter(x, y, size, values.values, linewidths=0, **colours)
        _in_degrees(axes)
        order, sparse = ..., (slice(None, None, -(-2 * len(x) // DOTS**2)),)
        axes.margins(0.02)
    else:
        x, y, order = _mesh(axes, values)
        shown = axes.pcolormesh(_edges(x), _edges(y), values.values[order], **colours)
        sparse = (slice(None, None, -(-max(x.shape) // DOTS)),) * 2  # type: ignore[assignment]
    if marked is not None:
        dots = marked[order][sparse]
        axes.scatter(x[sparse][dots], y[sparse][dots], 1.1, "black", linewidths=0)
    if all(
        isinstance(axis.get_major_formatter(), FuncFormatter) for axis in (axes.xaxis, axes.yaxis)
    ):
        axes.set_aspect(1 / max(np.cos(np.radians(np.nanmean(y))), 0.4), anchor="W")
        axes.set_ylim(np.clip(axes.get_ylim(), -90, 90))
    axes.set_facecolor(MASK_COLOUR)
    return shown


def limit_of(values: xr.DataArray) -> float:
    return float(np.nan_to_num(abs(values.values), posinf=0).max()) or 1.0


def units_of(values: xr.DataArray) -> str:
    return "" if (units := values.attrs.get("units", "1")) == "1" else str(units)


def draw(
    axes: Any,
    values: xr.DataArray,
    most: int,
    marked: Any = None,
    limit: float | None = None,
    has_bar: bool = True,
    style: str = "signed",
) -> str:
    """The first slice of `most` dimensions.

    Returns a note of where the other dimensions were cut.
    """
    cuts, dims, note = first_slice(values, most)
    values, units = values.isel(cuts).transpose(*dims).real, units_of(values)
    marked = None if marked is None else marked.isel(cuts).transpose(*dims).values
    if values.ndim == 1 and not is_scattered(values):
        draw_line(axes, values, marked)
        axes.set_ylabel(units, **LITERAL)
        return note
    shown = draw_map(axes, values, limit or limit_of(values), marked, style)
    if has_bar:
        bar = axes.figure.colorbar(shown, cax=axes.inset_axes([1.02, 0, 0.025, 1]))
        bar.set_label(units, **LITERAL)
    return note


def draw_series(axes: Any, series: dict[str, xr.DataArray]) -> str:
    """Some lines along time, by their names. Returns a note of where other dimensions were cut."""
    for (name, values), colour in zip(series.items(), ["0.15", WARM], strict=False):
        if values.ndim > 1 and values.dims[-1] not in time_dims(values):  # the strongest feature
            along = (time_dims(values) or values.dims)[0]
            cuts: Any = abs(values).max([along]).fillna(0).argmax(...)
            note = "".join(f", {dim} = {values[dim].values[at]}" for dim, at in cuts.items())
        else:
            cuts, _, note = first_slice(values, 1)
        values = values.isel(cuts)
        x = _positions(axes.xaxis, values, values.dims[0])
        axes.plot(np.sort(x), values.values[np.argsort(x)], color=colour, linewidth=0.8, label=name)
    _along_time(axes, x)
    if len(series) > 1:
        axes.legend(frameon=False, ncols=2, fontsize=8, loc="lower right", bbox_to_anchor=(1, 0.97))
    return note


def shape_of(values: xr.DataArray) -> float:
    """The height over the width that a field will be drawn with."""
    north, east = geography_of(values)
    if north is None or east is None or min(north.size, east.size) < 2:
        return 0.45
    across = np.nanmax(x := unwrap_longitudes(east.values)) - np.nanmin(x)
    stretch = max(np.cos(np.radians(float(north.mean()))), 0.4)
    return float(np.clip(float(north.max() - north.min()) / stretch / max(across, 1e-9), 0.25, 0.8))
