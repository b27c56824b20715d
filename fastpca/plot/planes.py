"""Points and arrows in a plane, with labels that do not cover each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from fastpca.plot.drawing import LITERAL

INK, ACCENT, FAINT = "#1f4e79", "#b5402e", "0.75"
WIDTH, HEIGHT = 400.0, 330.0  # of the axes, in points
FONT = 8
MOST_LABELS, LONGEST_LABEL = 70, 28
MOST_POINTS = 20_000
_DIRECTIONS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])


def shortened(label: Any) -> str:
    text = " ".join(str(label).split())
    half = LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def thinned(points: np.ndarray) -> np.ndarray:
    """The positions of a random sample of many points, and of all that stand alone."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(rows) <= MOST_POINTS:
        return rows
    x, y = ((each - each.min()) / (np.ptp(each) or 1) * 119.9 for each in points[rows].T)
    cells = x.astype(int) * 120 + y.astype(int)
    chances = np.maximum(2 / np.bincount(cells)[cells], MOST_POINTS / len(rows))
    return rows[np.random.default_rng(0).random(len(rows)) < chances]


class Plane:
    """Axes of a fixed size, so that the room that a label takes is known before it is drawn."""

    def __init__(
        self, titles: Sequence[str], side: float = 0, width: float = WIDTH, top: float = 0
    ) -> None:
        """`side` and `top` are more room on the right and above, in points."""
        whole = np.array([62 + width + 14 + side, 44 + HEIGHT + 14 + top])
        self.figure, self._size = Figure(figsize=tuple(whole / 72)), np.array([width, HEIGHT])
        self.axes = self.figure.add_axes((*((62, 44) / whole), *(self._size / whole)))
        self.axes.set_xlabel(titles[0], **LITERAL)
        self.axes.set_ylabel(titles[1], **LITERAL)
        self._boxes, self._points = np.empty((0, 4)), np.empty((0, 2))

    def frame(self, points: np.ndarray, is_map: bool = True) -> None:
        """Set the limits. A map has one scale on both axes, and a cross at the origin."""
        points = np.vstack([points[np.isfinite(points).all(axis=1)], [0, 0]])
        low, high = points.min(axis=0), points.max(axis=0)
        spans = np.where(high > low, high - low, (high - low).max() or 1) * 1.16
        spans = (spans / self._size).max() * self._size if is_map else spans
        self._low, self._spans = (low + high - spans) / 2, spans
        self.axes.set(xlim=self._low[0] + [0, spans[0]], ylim=self._low[1] + [0, spans[1]])
        if is_map:
            self.axes.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
            self.axes.axvline(0, color=FAINT, linewidth=0.6, zorder=0)

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return (points - self._low) / self._spans * self._size

    def dots(self, points: np.ndarray, among: int, color: Any = INK, marker: str = "o") -> Any:
        """`among` is how many there are in all."""
        size, is_crowd = float(np.clip(14 / among**0.2, 2.2, 5)), among > 2000
        self._points = np.vstack([self._points, self._placed(points[:2000])])
        return self.axes.plot(
            *points.T, linestyle="", marker=marker, markersize=size, color=color, markeredgewidth=0,
            alpha=0.45 if is_crowd else 0.85, rasterized=is_crowd,
        )[0]  # fmt: skip

    def arrows(self, points: np.ndarray) -> None:
        zeros, is_crowd = np.zeros(len(points)), len(points) > 60
        self.axes.quiver(
            zeros, zeros, *points.T, angles="xy", scale_units="xy", scale=1, color=ACCENT,
            width=0.0012 if is_crowd else 0.0025, headwidth=5, alpha=0.4 if is_crowd else 0.9,
            zorder=3,
        )  # fmt: skip

    def label(self, points: np.ndarray, names: Sequence[Any], color: str = "0.15") -> None:
        """In the order given. A label that finds no free place is left out."""
        renderer, font = RendererAgg(8, 8, 72), FontProperties(size=FONT)
        gaps = np.repeat([4, 13, 24], len(_DIRECTIONS))
        ways = np.tile(_DIRECTIONS, (3, 1))
        units = ways / np.linalg.norm(ways, axis=1, keepdims=True)
        for point, text in zip(points[:MOST_LABELS], map(shortened, names), strict=False):
            width = renderer.get_text_width_height_descent(text, font, ismath=False)[0]
            half, at = np.array([width * 1.06 + 3, FONT + 2.5]) / 2, self._placed(point)
            centres = at + units * gaps[:, None] + ways * half
            low, high = centres - half, centres + half
            is_taken = (
                ((low[:, None] < self._boxes[:, 2:]) & (high[:, None] > self._boxes[:, :2]))
                .all(axis=2)
                .any(axis=1)
            )
            is_free = ~is_taken & (low >= 0).all(axis=1) & (high <= self._size).all(axis=1)
            if not is_free.any():
                continue
            covered = (abs(self._points - centres[:, None]) < half + 2).all(axis=2).sum(axis=1)
            outward = units @ point / (np.linalg.norm(point) or 1)
            best = np.where(
                is_free, np.minimum(covered, 3) * 10 + gaps - 2 * outward, np.inf
            ).argmin()
            self._boxes = np.vstack([self._boxes, [*low[best], *high[best]]])
            place = self._low + centres[best] / self._size * self._spans
            self.axes.text(
                place[0],
                place[1],
                text,
                size=FONT,
                color=color,
                ha="center",
                va="center",
                zorder=4,
                **LITERAL,
            )
            if gaps[best] > 4:
                end = point + units[best] * gaps[best] / self._size * self._spans
                self.axes.plot(*np.array([point, end]).T, color="0.55", linewidth=0.4)

    def legend(self, handles: list[Any], names: list[Any]) -> None:
        legend = self.axes.legend(
            handles, [" " + shortened(name) for name in names], loc="upper left",
            bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT, handletextpad=0,
        )  # fmt: skip
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
            text.set(**LITERAL)
            handle.set(markersize=5, alpha=1)  # type: ignore[union-attr]
