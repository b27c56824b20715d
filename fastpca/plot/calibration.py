"""Axes of a biplot that are marked in their variable's units (Gower and Hand, 1996)."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fastpca.backends.devices import all_to_host
from fastpca.models.pca import PCA
from fastpca.plot.planes import ACCENT, Plane


def calibrated_axes(
    model: Any, chosen: Any, alpha: Any, arrows: np.ndarray
) -> list[tuple[float, np.ndarray]]:
    """For each chosen variable, its mean and the step in the plane that adds one to it."""
    chosen = [chosen] if np.ndim(chosen) == 0 else list(chosen)
    if not chosen:
        return []
    if type(model) is not PCA or np.ptp(alpha):
        raise ValueError("calibrated needs a PCA and one alpha. Leave it out to draw arrows alone.")
    own, found = all_to_host(model._preparation()), []
    names = list(model._columns.names() or range(model._columns.size))
    for name in chosen:
        if name not in names:
            raise ValueError(f"calibrated names {name!r}, which is no variable of the model.")
        arrow = arrows[:, (at := names.index(name))]
        if not (square := arrow @ arrow) > 0:
            raise ValueError(f"calibrated names {name!r}, which does not vary in this plane.")
        found.append((float(own.mean[at]), arrow / square * own.weights[at] / own.scale[at]))
    return found


def draw_scale(plane: Plane, mean: float, step: np.ndarray) -> None:
    limits, moves = np.array([plane.axes.get_xlim(), plane.axes.get_ylim()]), step != 0
    crossings = np.sort(limits[moves] / step[moves, None], axis=1)
    low, high = crossings[:, 0].max(), crossings[:, 1].min()
    values = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(mean + low, mean + high))
    values = values[(values > mean + low) & (values < mean + high)]
    marks, texts = np.outer(values - mean, step), [f"{value:.12g}" for value in values]
    plane.axes.plot(*np.outer([low, high], step).T, color=ACCENT, linewidth=0.5)
    plane.axes.plot(*marks.T, "+", color=ACCENT, label=" ".join(texts))
    plane.label(marks, texts, ACCENT)
