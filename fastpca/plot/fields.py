"""Several fields side by side, on one colour scale."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from fastpca.inputs.labelling import as_fields
from fastpca.plot.drawing import LITERAL, draw, limit_of, shape_of, units_of

MOST_PANELS = 24
WIDTH = 4.4  # of a map, in inches


def maps(fields: Any, along: Any = None) -> Figure:
    """Plot up to 24 maps with a common color scale that is centered on zero.

    Parameters
    ----------
    fields : DataArray, or dict of DataArray
        The maps. The keys of a dict are the titles of the panels.
    along : str or None, default=None
        Dimension of a DataArray that indexes the panels. None selects "mode", if it exists.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    modes : The maps of a model, next to their scores.

    Examples
    --------
    >>> import fastpca as fp
    >>> from fastpca.synthetic import sea_surface
    >>> field, _ = sea_surface(24, 9, 18)
    >>> figure = fp.plot.maps(fp.EOF(2).fit(field).components("correlation"))
    >>> figure.axes[0].get_title("left")
    'mode 1'
    """
    if isinstance(fields, xr.DataArray):
        along = along or ("mode" if "mode" in fields.dims else None)
        if along is not None and along not in fields.dims:
            raise ValueError(f"along must be one of the dimensions {fields.dims}, not {along!r}.")
        labels = [] if along is None else fields[along].to_index()[: MOST_PANELS + 1].astype(str)
        panels = [(f"{along} {x}", fields.isel({along: i})) for i, x in enumerate(labels)]
        panels = panels or [(str(fields.name or ""), fields)]
    elif isinstance(fields, Mapping) and all(
        isinstance(each, xr.DataArray) for each in fields.values()
    ):
        panels = list(fields.items())
    else:
        raise TypeError(
            f"fields must be a DataArray or a dict of them, not a {type(fields).__name__}."
        )
    if not 1 <= len(panels) <= MOST_PANELS or not all(field.ndim for _, field in panels):
        raise ValueError(f"fields must give 1 to {MOST_PANELS} maps. Select some of them.")
    panels = [(title, as_fields(field)[""]) for title, field in panels]
    columns = 1 if len(panels) in (1, 3) else 2
    rows, limit = -(-len(panels) // columns), max(limit_of(field) for _, field in panels)
    size = ((WIDTH + 0.6) * columns + 0.8, (WIDTH * shape_of(panels[0][1]) + 0.65) * rows)
    figure = Figure(figsize=size, layout="constrained")
    for index, (title, field) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(
            f"{title}{draw(axes, field, 2, limit=limit, has_bar=False)}",
            loc="left",
            size=10,
            **LITERAL,
        )
    if axes.collections[0].get_array() is not None:
        bar = figure.colorbar(axes.collections[0], ax=figure.axes, shrink=0.8, pad=0.02)
        bar.set_label(units_of(field), **LITERAL)
    return figure
