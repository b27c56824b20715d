"""Ways to resample rows. A resample is how often it counts each row that has data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import move_argument_to_host
from fastpca_kernels.matrices import Array, Draws, slices

# The corrected and BCa intervals need a jackknife, for which groups of rows will do (Efron and
# Narasimhan 2020).
UNGROUPED_UP_TO = 100
GROUPS = 50
PARTITION_CHUNK_ROWS = 2**14


@dataclass(frozen=True)
class Scheme:
    size: int  # how many resamples
    draw: Callable[[slice], Array]  # resamples by rows

    def then(self, other: "Scheme", xp: Any) -> "Scheme":
        def draw(part: slice) -> Array:
            start, stop = part.start - self.size, part.stop - self.size
            if stop <= 0:
                return self.draw(part)
            later = other.draw(slice(max(start, 0), stop))
            if start >= 0:
                return later
            return xp.concatenate([self.draw(slice(part.start, self.size)), later])

        return Scheme(self.size + other.size, draw)

    def carrying(self, weights: Array) -> "Scheme":
        """Each row brings its weight along."""
        return replace(self, draw=lambda part: self.draw(part) * weights)


def in_blocks(backend: Backend, size: int, draws: Draws) -> Scheme:
    return Scheme(size, lambda part: backend.resample_counts(draws, part))


def _from_host(backend: Backend, size: int, counts: Callable[[int], np.ndarray]) -> Scheme:
    def draw(part: slice) -> Array:
        return backend.asarray(np.array([counts(i) for i in range(part.start, part.stop)], float))

    return Scheme(size, draw)


def by_frequency(backend: Backend, size: int, key: int, frequencies: np.ndarray) -> Scheme:
    """As if each row were written out as often as it counts, followed by a jackknife."""
    rounded, total = np.maximum(np.rint(frequencies), 1).astype(np.int64), frequencies.sum()
    # The groups must partition the observations, or first-order changes would count as bias.
    partition = np.empty((len(rounded), GROUPS), np.min_scalar_type(rounded.max()))
    partition_rng = np.random.default_rng([key, 0, 1])
    for rows in slices(len(rounded), PARTITION_CHUNK_ROWS):
        partition[rows] = partition_rng.multinomial(rounded[rows], np.full(GROUPS, 1 / GROUPS))

    def counts(i: int) -> np.ndarray:
        if i < size:
            return np.random.default_rng([key, i]).multinomial(round(total), frequencies / total)
        return (rounded - partition[:, i - size].astype(np.int64)) * (frequencies / rounded)

    return _from_host(backend, size + GROUPS, counts)


def check_indices(indices: Any, samples: int) -> np.ndarray:
    try:
        indices = np.asarray(move_argument_to_host(indices))
    except ValueError:
        raise ValueError("indices must have equally many rows in each resample.") from None
    if indices.ndim != 2 or min(indices.shape) < 2 or indices.dtype.kind not in "iu":
        raise ValueError(
            "indices must be integers of shape (resamples, rows), with at least 2 of each, not "
            f"{indices.dtype} of shape {indices.shape}."
        )
    if not 0 <= indices.min() <= indices.max() < samples:
        raise ValueError(
            f"indices run from {indices.min()} to {indices.max()}, but the rows of X are 0 to "
            f"{samples - 1}. Count them from zero."
        )
    return indices


def from_indices(backend: Backend, indices: np.ndarray, rows: np.ndarray, samples: int) -> Scheme:
    def counts(i: int) -> np.ndarray:
        found = np.bincount(indices[i].astype(np.intp), minlength=samples)[rows]
        if found.sum() < 2:
            raise ValueError(f"indices[{i}] has fewer than 2 rows with data. Choose others.")
        return found

    return _from_host(backend, len(indices), counts)


def deleting(backend: Backend, groups: np.ndarray) -> Scheme:
    """Each resample lacks one group of rows. The groups count from zero."""
    labels = backend.xp.asarray(groups)
    return Scheme(
        int(groups.max()) + 1,
        lambda part: (labels != backend.xp.arange(part.start, part.stop)[:, None]).astype(float),
    )


def deleting_blocks(backend: Backend, row_count: int, block_length: int, size: int) -> Scheme:
    """Each resample lacks a run of rows. The runs start evenly spaced, and wrap around the end."""
    starts = backend.xp.arange(size) * row_count // size
    rows = backend.xp.arange(row_count)
    return Scheme(
        size, lambda part: ((rows - starts[part, None]) % row_count >= block_length).astype(float)
    )


def jackknife_groups(rows: int, block: int, key: int, *, is_serial: bool) -> np.ndarray:
    """Runs of at least a block if `is_serial`, else random sets. All -1 if there are too few."""
    count = rows // block if rows // block <= UNGROUPED_UP_TO else GROUPS
    if count < 3:
        return np.full(rows, -1)
    groups = np.arange(rows) * count // rows
    return groups if is_serial else np.random.default_rng(key).permutation(groups)
