"""The labels of one side of a table. Each kind of container has its own kind of axis."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import move_argument_to_host, namespace
from fastpca_kernels.matrices import Array

OWN_UNITS = "those of the data"


class Stamps(NamedTuple):
    """What rows say of their times."""

    steps: np.ndarray  # the position of each along time
    labels: np.ndarray | None = None  # of each
    attrs: dict[str, Any] = {}  # noqa: RUF012
    name: Any = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # the start and end of each period
    has_missing_bounds: bool = False  # the coordinate names bounds that are unavailable
    utc_labels: np.ndarray | None = None  # if the labels are local times

    @property
    def is_labelled_at_end(self) -> bool:
        if self.bounds is None:
            return False
        lower, upper = self.bounds
        return bool(((self.labels == upper) & (lower < upper)).any())


def mode_names(count: int) -> list[str]:
    return [f"PC{mode}" for mode in range(1, count + 1)]


@dataclass(frozen=True)
class Axis:
    """The rows or columns of a plain array: only a shape, which is flattened in C order."""

    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def names(self) -> list[Any] | None:
        """One label for each position, if the container has such."""
        return None

    def get_index(self) -> Any:
        """The labels as a pandas index, if they lie along one dimension."""
        return None

    def get_index_stamps(self) -> Stamps | None:
        """The times of `get_index`, if the container knows more of them than the index does."""
        return None

    def describe(self, position: int) -> str:
        """A position as the user knows it, for messages."""
        if names := self.names():
            return repr(names[position])
        index = tuple(int(i) for i in np.unravel_index(position, self.shape))
        return str(index[0] if len(index) == 1 else index)

    def positions(self, selection: Any, name: str) -> list[int]:
        """Of some labels; or as they are, from zero, where they are no labels."""
        index_by_label, indices = {label: i for i, label in enumerate(self.names() or [])}, []
        for item in [selection] if np.ndim(selection) == 0 else selection:
            is_position = isinstance(item, int | np.integer) and 0 <= item < self.size
            if item not in index_by_label and not is_position:
                raise ValueError(
                    f"{name} has {item!r}, which is neither a label of X nor a position from 0 to "
                    f"{self.size - 1}. Check its spelling."
                )
            indices.append(index_by_label.get(item, item))
        return indices

    def modes(self, count: int) -> "Axis":
        """An axis of this kind that numbers components."""
        return Axis((count,))

    def numbered(self, count: int, name: str) -> "Axis":
        """An axis of this kind that counts something else from zero."""
        return Axis((count,))

    def labelled(self, labels: dict[str, np.ndarray]) -> "Axis":
        """An axis of this kind with some named and labelled dimensions."""
        return Axis(tuple(map(len, labels.values())))

    def stamps(self, name: Any) -> Stamps | None:
        """None if these rows cannot be times. `name` is where to look first."""
        return Stamps(np.arange(self.size))

    @property
    def fields(self) -> "list[tuple[slice, Axis]]":
        """The positions and the axis of each variable that these columns combine."""
        return [(slice(0, self.size), self)]

    @property
    def units(self) -> str | None:
        return None

    def take(self, positions: np.ndarray) -> "Axis":
        """The places at some flat positions, which may repeat."""
        return self.numbered(len(positions), "sample")

    def time_order(self) -> np.ndarray | None:
        """The flat positions in the order of time, one series after another, if these are times."""
        return None

    def wrap(
        self, values: Array, columns: "Axis | None", name: str, units: str | None = None
    ) -> Any:
        """A container of this kind, with this axis as its rows. No `columns` makes it 1-D."""
        return values.reshape(self.shape + (() if columns is None else columns.shape))

    def by_mode(self, values: Array, name: str, units: str | None = None) -> Any:
        """A copy of one value for each mode, in this axis's kind of container."""
        return self.modes(len(values)).wrap(values.copy(), None, name, units)

    def alone(self, values: Array, name: str, units: str | None = None) -> Any:
        """One value for each of these columns."""
        return self.wrap(values, None, name, units)

    def chosen_modes(self, count: int) -> np.ndarray | None:
        """Which of `count` components these columns of scores stand for, if they say."""
        names, known = self.names(), {name: i for i, name in enumerate(mode_names(count))}
        if names is None or not all(name in known for name in names):
            return None
        return np.array([known[name] for name in names])

    def arrange(self, weights: Any, name: str) -> Any:
        """Numbers that the user gave for this axis, in its order, flat."""
        weights = np.asarray(move_argument_to_host(weights))
        try:
            if weights.shape != (self.size,):
                # One dimension could stand for any of several, so it is never broadcast.
                if weights.ndim != len(self.shape) or weights.ndim == 1:
                    raise ValueError
                weights = np.broadcast_to(weights, self.shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {weights.shape}, but needs shape {self.shape}"
                + (
                    "."
                    if len(self.shape) == 1
                    else ", with 1 for any dimension that it is constant along."
                )
            ) from None
        return weights.reshape(-1)


def wrap_some(
    rows: Axis, positions: np.ndarray, values: Array, columns: Axis, name: str, units: str | None
) -> Any:
    """Values for some of the rows. Several dimensions can only be kept whole, with NaN."""
    if len(rows.shape) == 1:
        return rows.take(positions).wrap(values, columns, name, units)
    whole = namespace(values).full((rows.size, values.shape[1]), np.nan, values.dtype)
    whole[positions] = values
    return rows.wrap(whole, columns, name, units)


class Table(NamedTuple):
    values: Any  # two-dimensional: an array, a CSR or CSC matrix, or `ChunkedMatrix`
    rows: Axis
    columns: Axis

    def loaded(self, backend: Backend) -> "Table":
        return Table(backend.load(self.values), self.rows, self.columns)

    def streamed(self, backend: Backend) -> "Table":
        return Table(backend.stream(self.values), self.rows, self.columns)
