"""Tables of the loadings with their confidence intervals."""

import numpy as np
import pandas as pd

from fastpca.reporting.markup import Markup, tag, wrap_table

COMPONENTS_PER_TABLE = 3
BAR_WIDTH = 80
POSITIVE_COLOR, NEGATIVE_COLOR = "#e59a93", "#93b9dc"


def _draw_bar(value: float, lower: float, upper: float, max_value: float) -> Markup:
    """A bar from zero to `value`, with a line over its interval unless that is NaN."""
    center = BAR_WIDTH / 2
    end, start, stop = center * (1 + np.array([value, lower, upper]) / max_value)
    color = POSITIVE_COLOR if value > 0 else NEGATIVE_COLOR
    shapes = [
        tag(
            "rect",
            x=f"{min(center, end):.1f}",
            width=f"{abs(end - center):.1f}",
            height=12,
            fill=color,
        ),
        tag("path", d=f"M{center} 0v12", stroke="#999"),
    ]
    if not np.isnan(lower):
        shapes.append(tag("path", d=f"M{start:.1f} 6H{stop:.1f}", stroke="#1c1c1c"))
    return tag("td", tag("svg", *shapes, width=BAR_WIDTH, height=12, **{"aria-hidden": "true"}))


def build_loading_tables(
    loadings: pd.DataFrame, lower: np.ndarray, upper: np.ndarray, caption: str
) -> list[Markup]:
    """The arrays are variables by components. Limits of NaN mean that there is no interval."""
    values = loadings.to_numpy()
    max_value = float(np.nanmax(np.abs([values, lower, upper])))
    digits = 2 if np.median(abs(values)) >= 0.1 else 3
    has_interval = ~np.isnan(lower).all(axis=0)

    def format_value(value: float) -> str:
        return f"{value:z.{digits}f}"

    def build_cells(row: int, column: int) -> list[Markup]:
        value, low, high = values[row, column], lower[row, column], upper[row, column]
        cells = [tag("td", format_value(value), class_="loading")]
        if has_interval[column]:
            text = "" if np.isnan(low) else f"{format_value(low)} to {format_value(high)}"
            cells.append(tag("td", text, class_="interval"))
        return [*cells, _draw_bar(value, low, high, max_value)]

    tables = []
    for start in range(0, values.shape[1], COMPONENTS_PER_TABLE):
        columns = range(start, min(start + COMPONENTS_PER_TABLE, values.shape[1]))
        headers = []
        for column in columns:
            headers.append(tag("th", loadings.columns[column], class_="loading"))
            headers += [tag("th", "95% interval", class_="interval")] * bool(has_interval[column])
            headers.append(tag("th"))
        rows = [
            (name, [cell for column in columns for cell in build_cells(row, column)])
            for row, name in enumerate(loadings.index)
        ]
        tables.append(wrap_table(headers, rows, "The loadings, continued." if start else caption))
    return tables
