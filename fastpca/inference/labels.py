"""Puts the model's labels on results that were computed as plain arrays on the host."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import place_like, to_host
from fastpca.inputs.arrays import library_of
from fastpca.inputs.axes import Axis


@dataclass(frozen=True)
class Labels:
    """Modes that an array lacks, as it does those beyond the rank, are filled in."""

    columns: Axis
    count: int
    mask: np.ndarray
    like: Any  # an empty array on the side, host or GPU, of the model
    units: str | None  # of a variance

    @staticmethod
    def of(model: Any, columns: Any = None) -> "Labels":
        components = model.components_
        mask = to_host(getattr(model, "mask_", np.zeros(components.shape[1], bool)))
        units = model._units(2) if hasattr(model, "_units") else None
        columns = getattr(model, "_columns", columns)
        return Labels(columns, len(components), mask, components[:0].copy(), units)

    def _padded(self, values: np.ndarray, axis: int, fill: float) -> Any:
        widths = [(0, 0)] * values.ndim
        widths[axis] = (0, self.count - values.shape[axis])
        return np.pad(values, widths, constant_values=fill)

    def _units(self, name: str) -> str | None:
        return self.units if name == "explained_variance" else None

    def by_mode(self, values: np.ndarray, name: str, fill: float = 0) -> Any:
        """Modes, or modes by features."""
        modes = self.columns.modes(self.count)
        values = self._padded(values, 0, fill if values.ndim == 1 else np.nan)
        if values.ndim == 1:
            return modes.wrap(place_like(values, self.like), None, name, self._units(name))
        values[:, self.mask] = np.nan
        return modes.wrap(place_like(values, self.like), self.columns, name)

    def by_row(self, values: np.ndarray, rows: Axis, name: str, fill: float = 0) -> Any:
        """Samples or resamples by modes."""
        values = place_like(self._padded(values, 1, fill), self.like)
        return rows.wrap(values, rows.modes(self.count), name, self._units(name))


def unlabelled(values: Any) -> np.ndarray:
    """A labelled result as a plain array on the host."""
    return np.asarray(to_host(values.data if library_of(values) == "xarray" else values))


def scatter_rows(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """At those positions among `count` rows, the others being NaN."""
    whole = np.full((count, *values.shape[1:]), np.nan)
    whole[rows] = values
    return whole
