"""The spread of replicated loadings, found tile by tile from their coordinates."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_on_device, place_like, to_host
from fastpca.chunked.stores import on_disk
from fastpca.numerics import intervals
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array, slices

HELD_BYTES = 2**28  # more coordinates than this wait in a temporary file
CACHED_BYTES = 2**25
SINGLE_FROM = 2**32  # multiplications, below which single precision saves nothing that shows


class Expansion(NamedTuple):
    """The loadings of some features are ``basis @ coordinates * factors``."""

    basis: Array  # features by coordinates
    factors: Array = None  # features by replicates


def _store(backend: Backend, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    needed = math.prod(shape) * dtype.itemsize
    if (needed <= HELD_BYTES or backend.xp is not np) and backend.has_memory_for(2 * needed):
        return backend.xp.empty(shape, dtype)
    remedy = "pass level=None, or use fewer components or resamples."
    return on_disk(shape, dtype, "Finding the intervals of the loadings", remedy)


class Loadings:
    """Means, sums of squared deviations and, with a `level`, intervals: modes by features.

    Parameters
    ----------
    reference : the model's loadings
    dimension : of a replicate's coordinates
    size, counted : how many replicates there are, and how many come before the jackknife
    may_round : whether deviations from the mean may be expanded in single precision
    step : how many replicates are held at a time
    """

    def __init__(
        self,
        backend: Backend,
        reference: np.ndarray,
        dimension: int,
        size: int,
        counted: int,
        level: float | None = None,
        may_round: bool = False,
        step: int | None = None,
    ) -> None:
        self._backend, self._counted = backend, counted
        self._level = None if reference.dtype.kind == "c" else level
        self._is_single = (
            may_round
            and reference.dtype.kind == "f"
            and reference.size * dimension * size >= SINGLE_FROM
        )
        step = step or self.step(reference, dimension, size, level)
        self.chunks, self._step = slices(size, step), step
        self._store = _store(backend, (len(reference), step, dimension), reference.dtype)
        self._start(reference)

    def _start(self, reference: np.ndarray) -> None:
        self._reference = reference
        self.means, self.squares = np.zeros_like(reference), np.zeros(reference.shape)
        self.jackknife_variances = np.zeros(reference.shape)  # of its replicates; needs a level
        kinds = ("percentile", "bca") if self._level else ()
        self.ends = {kind: np.empty((2, *reference.shape)) for kind in kinds}

    @staticmethod
    def step(reference: np.ndarray, dimension: int, size: int, level: float | None) -> int:
        """Intervals need all the replicates at once, but moments can be merged."""
        if level is not None and reference.dtype.kind != "c":
            return size
        room = CACHED_BYTES if reference.shape[1] * dimension < 2**20 else HELD_BYTES
        return min(max(room // (len(reference) * dimension * reference.itemsize), 1), size)

    def put(self, part: slice, coordinates: Array, ranks: np.ndarray, phases: np.ndarray) -> None:
        """Keep some replicates' coordinates, in the order and with the signs of the model."""
        start = part.start % self._step
        if (ranks != np.arange(ranks.shape[1])).any():
            chosen = np.arange(len(ranks))[:, None], ranks
            coordinates = coordinates[tuple(place_like(each, coordinates) for each in chosen)]
        coordinates = place_like(coordinates, self._store).swapaxes(0, 1)
        xp = self._backend.xp if is_on_device(self._store) else np
        out = self._store[:, start : start + len(ranks)]
        xp.multiply(coordinates, place_like(phases.T[:, :, None], out), out=out)

    def add(self, chunk: slice, expand: Callable[[slice], Expansion] | Tiles | None) -> None:
        """Take in the replicates that have been put. `Tiles` are a basis that is in chunks."""
        backend, count = self._backend, min(chunk.stop, self._counted) - chunk.start
        if count <= 0:
            return
        store = self._store if self._level else self._store[:, :count]
        centres = backend.xp.empty((len(store), store.shape[2]), store.dtype)

        def centre(some: slice) -> None:
            means = store[some, :count].mean(axis=1)
            centres[some] = backend.asarray(means)
            store[some] -= means[:, None]

        backend.map_reduce(centre, self._groups(store)[1])
        if not isinstance(expand, Tiles):
            self._expand(store, centres, expand, chunk.start, count)
            return
        state = {"_level": self._level, "_is_single": self._is_single}
        found = expand.by_column(_of_panel, (self._reference,), store, centres, count, state)
        self._merge_moments(..., found[0], found[1], chunk.start, count)
        self.jackknife_variances = found[2]
        self.ends = {kind: found[3 + 2 * i : 5 + 2 * i] for i, kind in enumerate(self.ends)}

    def _groups(self, store: Array) -> tuple[list[slice], list[slice]]:
        """Of the features, and of the modes."""
        (modes, features), room = self._reference.shape, self._backend.tile_elements
        width = min(max(room // store.shape[1], 256), features)
        return slices(features, width), slices(modes, max(room // (width * store.shape[1]), 1))

    def _expand(self, store: Array, centres: Array, expand: Any, before: int, count: int) -> None:
        def work(task: tuple[slice, list[slice]]) -> None:
            part, chosen = task
            expansion = None if expand is None else expand(part)
            for some in chosen:
                means, deviations = self._loadings(
                    store[some], centres[some], part, expansion, count
                )
                self._merge((some, part), means, deviations, before, count)

        parts, groups = self._groups(store)
        if len(parts) >= 8:  # a tile of the data is then worth sharing between modes
            self._backend.map_reduce(work, [(part, groups) for part in parts])
        else:
            self._backend.map_reduce(work, [(part, [some]) for part in parts for some in groups])

    def _loadings(
        self, store: Array, centres: Array, part: slice, expansion: Expansion | None, count: int
    ) -> tuple[Array, Array]:
        """Their means, and their deviations as modes by features by replicates."""
        backend = self._backend
        if expansion is None:
            return centres[:, part], backend.asarray(store[:, :, part]).mT.copy()
        basis, factors = expansion
        means, store = centres @ basis.T, backend.asarray(store)
        if self._is_single and factors is None:
            return means, basis.astype(np.float32) @ store.astype(np.float32).mT
        deviations = basis @ store.mT
        if factors is not None:
            deviations += means[:, :, None]
            deviations *= factors[:, : store.shape[1]]
            means = deviations[:, :, :count].mean(axis=2)
            deviations -= means[:, :, None]
        return means, deviations

    def _merge_moments(self, at: Any, means: Any, squares: Any, before: int, count: int) -> None:
        change = means - self.means[at]
        self.squares[at] += squares + abs(change) ** 2 * (before * count / (before + count))
        self.means[at] += change * (count / (before + count))

    def _merge(
        self, at: tuple[slice, slice], means: Array, deviations: Array, before: int, count: int
    ) -> None:
        xp, own, means = self._backend.xp, deviations[:, :, :count], to_host(means)
        squares = to_host(own[:, :, None].conj() @ own[:, :, :, None])[:, :, 0, 0].real
        self._merge_moments(at, means, squares, before, count)
        if self._level:
            ordered, estimate = xp.sort(own), xp.asarray(self._reference[at] - means)
            if deviations.shape[2] > count:
                variances = deviations[:, :, count:].var(axis=2, dtype=float)
                self.jackknife_variances[at] = to_host(variances)
            skew = intervals.acceleration(deviations[:, :, count:])
            self.ends["percentile"][:, *at] = means + intervals.percentile(ordered, self._level)
            self.ends["bca"][:, *at] = means + intervals.bca(ordered, estimate, skew, self._level)


def _of_panel(
    tiles: Tiles, reference: Array, store: Array, centres: Array, count: int, state: dict[str, Any]
) -> np.ndarray:
    """The statistics of the features in one part of data in chunks."""
    own = Loadings.__new__(Loadings)
    vars(own).update(state, _backend=tiles.backend)
    own._start(to_host(reference))
    own._expand(store, centres, lambda at: Expansion(tiles.block(slice(None), at).T), 0, count)
    moments = np.array([own.means, own.squares, own.jackknife_variances])
    return np.concatenate([moments, *own.ends.values()])
