"""The times and errors of several methods."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastpca.plot.planes import ACCENT, INK, Plane

EXACT = 1e-16  # where an error of zero is drawn


def time_against_error(
    seconds: Any, errors: Any, names: list[str], is_ours: np.ndarray, title: str
) -> Figure:
    logs = np.log10(np.column_stack([seconds, np.maximum(errors, EXACT)]))
    origin = np.floor(logs.min(axis=0))  # which a plane always shows
    plane = Plane(["seconds", "largest relative error of a variance"], top=16)
    plane.frame(np.vstack([points := logs - origin, [1, 1]]), is_map=False)
    ticks = np.outer(10.0 ** np.arange(np.ceil(points[:, 0].max()) + 1), [1, 2, 5]).ravel()
    ticks = ticks[np.log10(ticks) <= plane.axes.get_xlim()[1]]
    ticks = ticks[:: 1 if len(ticks) < 10 else 3]
    plane.axes.set_xticks(np.log10(ticks), [f"{tick * 10 ** origin[0]:g}" for tick in ticks])
    plane.axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    plane.axes.yaxis.set_major_formatter(lambda power, _: f"1e{power + origin[1]:.0f}")
    plane.axes.set_title(title, size=10)
    plane.dots(points[is_ours], len(names), INK)
    plane.dots(points[~is_ours], len(names), ACCENT, "s")
    plane.label(points, names)
    return plane.figure
