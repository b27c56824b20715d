"""Chosen rows and columns of a table as dense tiles, for products with very many vectors."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, is_sparse, map_arrays, namespace, to_host
from fastpca.chunked.matrix import Sums, add, joined
from fastpca.operators.baseline import Layout, SeasonalDesignMatrix, SeasonalTrend
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.pairs import pair_places, pair_products
from fastpca_kernels.matrices import Array, compact, slices

SHORTEST = 512  # along the long axis: BLAS is slow on less
PAIRS_UP_TO = 48  # columns
SHARED_UP_TO = 1500  # each thread can afford a Gram matrix, and BLAS threads would spin on after


class Tiles:
    """The centred and scaled values, without sample weights, real and in double precision.

    A tile is a run of the long axis by the whole of the short one.
    """

    def __init__(
        self,
        data: CenteredMatrix,
        rows: np.ndarray,
        columns: np.ndarray,
        is_tall: bool | None = None,
    ) -> None:
        self.backend, self.rows, self.columns, self._data = data.backend, rows, columns, data
        self.is_tall = len(rows) >= len(columns) if is_tall is None else is_tall
        self.length, self.size = (len(rows), len(columns))[:: 1 if self.is_tall else -1]
        self.parts = slices(
            self.length, max(SHORTEST, self.backend.tile_elements // 4 // self.size)
        )
        self._values = data.values
        if is_sparse(data.values):
            self._values = data.values.asformat("csr" if self.is_tall else "csc")
        self._shift, self._offset, self._scale = (
            vector[columns] for vector in (data.shift, data.offset, data.scale)
        )
        self._baseline = data.baseline
        self._held: dict[int, Array] = {}
        self._lock = threading.Lock()

    @property
    def is_streamed(self) -> bool:
        return is_chunked(self._values)

    def _fold(self, work: Any, long: tuple[Array, ...], shared: Any, is_summed: bool) -> Sums:
        data, xp, positions = self._data, self.backend.xp, (self.rows, self.columns)
        values = data.values.replace(swap_axes=self.is_tall != data.values.is_tall)
        used, short = positions[:: 1 if self.is_tall else -1]
        length, spread = values.shape[not self.is_tall], []
        for array in (xp.ones(len(used), bool), *long):
            spread.append(None if array is None else widen(array, used, length))
        timing, terms = data.baseline or (SeasonalDesignMatrix(None, 0, None), None)
        of_rows = (timing.seasons, timing.times, *(spread if self.is_tall else ()))
        of_columns = (data.shift, data.offset, data.scale, terms, *(() if self.is_tall else spread))
        return values.in_panels(self.backend).reduce_blocks(
            self.backend, _on_panel, of_rows, of_columns, timing.layout, short, work, is_summed,
            *shared, merges=Sums(total=_add_each), needed=32 * self.size**2,
        )  # fmt: skip

    def total(self, work: Callable[..., Any], long: tuple[Array, ...] = (), *shared: Any) -> Any:
        """``work(tiles, *long, *shared)``, whose tuples of arrays add up over the long axis.

        Data in chunks stay where they are: each part gets its part of the `long` arrays.
        """
        if not self.is_streamed:
            return work(self, *long, *shared)
        return tuple(map(self.backend.asarray, self._fold(work, long, shared, True).total))

    def by_column(self, work: Callable[..., Any], long: tuple[Array, ...], *shared: Any) -> Any:
        """As `total`, for wide data in chunks and one array whose last axis is the columns."""
        parts = self._fold(work, long, shared, False).by_column
        return joined(parts, size=len(self._data.scale))[..., compact(self.columns)]

    def block(self, rows: Any, columns: slice) -> Array:
        """Samples by variables, whichever axis is the long one."""
        with self._lock:
            if self.is_streamed:  # whose chunks would be read again for each tile
                self._values = self._values.whole(self.backend)
        across, down = compact(self.columns[columns]), compact(self.rows[rows])
        if self.is_tall or columns == slice(None):
            values = self._values[down][:, across]
        else:
            values = self._values[:, across][down]
        return self._preprocess(values, down, columns)

    def read_all(self) -> Array:
        """As one `block` of everything, but of data in chunks only these values are loaded."""
        if not self.is_streamed:
            return self.block(slice(None), slice(None))
        return self._preprocess(self._values[self.rows, self.columns], self.rows, slice(None))

    def _preprocess(self, values: Any, rows: Any, columns: slice) -> Array:
        block = self.backend.asarray(values.toarray() if is_sparse(values) else values)
        block = self.backend.xp.subtract(block, self._shift[columns], dtype=float)
        block -= self._offset[columns]
        if self._baseline is not None:
            block -= self._baseline.block(rows, compact(self.columns[columns]))
        block *= self._scale[columns]
        return block

    def __getitem__(self, part: slice) -> Array:
        if part.start in self._held:
            return self._held[part.start]
        return self.block(part, slice(None)) if self.is_tall else self.block(slice(None), part).T

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        return ((part, self[part]) for part in self.parts)

    def hold(self) -> None:
        """Keep the tiles for many passes, if memory is plentiful."""
        if not (self._held or self.is_streamed) and self.backend.has_memory_for(
            4 * 8 * self.length * self.size
        ):
            self._held = {part.start: tile for part, tile in self}

    def gram(self) -> Array:
        def square(part: slice) -> Array:
            tile = self[part]
            return tile.T @ tile

        if self.is_streamed:
            return self.total(_gram)[0]
        is_shared = self.size <= SHARED_UP_TO or self.backend.threads == 1
        if is_shared and self.backend.xp is np:
            return self.backend.map_reduce(square, self.parts, 16 * self.size**2)
        return self.backend.gram_of_tiles((tile for _, tile in self), self.size, np.dtype(float))

    def weighted_grams(self, weights: Array) -> Array:
        """``T.T @ diag(w) @ T`` for each row w of `weights`, which are not negative."""
        if self.is_streamed:
            return self.total(_weighted_grams, (weights,))[0]
        if self.size <= PAIRS_UP_TO:
            return self._from_pairs(weights)
        xp = self.backend.xp
        grams = xp.zeros((len(weights), self.size, self.size))
        for part, tile in self:
            for gram, roots in zip(grams, xp.sqrt(weights[:, part]), strict=True):
                used = xp.flatnonzero(roots)
                scaled = tile[used]
                scaled *= roots[used, None]
                gram += scaled.T @ scaled
        return grams

    def _from_pairs(self, weights: Array) -> Array:
        """The products of all pairs of columns serve every replicate, in one matrix product."""
        xp, count = self.backend.xp, self.size * (self.size + 1) // 2
        step = max(self.backend.tile_elements // 2 // count, SHORTEST)
        sums = xp.zeros((len(weights), count))
        for part, tile in self:
            for piece in slices(len(tile), step):
                sums += weights[:, part][:, piece] @ pair_products(tile[piece].T).T
        return sums.take(xp.asarray(pair_places(self.size)), axis=1)


def _gram(tiles: Tiles) -> tuple[Array]:
    return (tiles.gram(),)


def _weighted_grams(tiles: Tiles, weights: Array) -> tuple[Array]:
    return (tiles.weighted_grams(weights),)


def _add_each(totals: tuple[np.ndarray, ...], terms: tuple[np.ndarray, ...]) -> Any:
    return tuple(map(add, totals, terms))


def _on_panel(
    backend: Backend, block: Array, of_rows: Any, of_columns: Any, layout: Layout, short: Array,
    work: Callable[..., Any], is_summed: bool, *shared: Any,
) -> Sums:  # fmt: skip
    (season, times, *by_row), (shift, offset, scale, terms, *by_column) = of_rows, of_columns
    is_used, *long = by_row or by_column
    if not len(used := np.flatnonzero(to_host(is_used))):
        return Sums()
    baseline = (
        None
        if terms is None
        else SeasonalTrend(SeasonalDesignMatrix.from_layout(season, times, layout), terms)
    )
    data = CenteredMatrix(backend, block, shift, offset, scale, baseline=baseline)
    rows, columns = (used, to_host(short)) if by_row else (to_host(short), used)
    found = work(
        Tiles(data, rows, columns, bool(by_row)),
        *map_arrays(lambda each: each[..., used], tuple(long)),
        *shared,
    )
    return Sums(total=found) if is_summed else Sums(by_column=widen(found, used, len(is_used)))


def widen(values: Array, columns: np.ndarray, features: int) -> Array:
    """With zeros for the features that are not among `columns`."""
    whole = namespace(values).zeros((*values.shape[:-1], features), values.dtype)
    whole[..., columns] = values
    return whole
