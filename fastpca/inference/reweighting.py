"""Replicates without refits: the data are reduced once, and resamples only weigh their rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastpca.backends.devices import is_sparse, to_host
from fastpca.inference.loadings import Expansion
from fastpca.inference.refits import Refits
from fastpca.inference.replicates import Solved
from fastpca.inference.sample import Prepared, Sample, is_reducible
from fastpca.inference.schemes import Scheme
from fastpca.inference.spectrum import Axes
from fastpca.operators.constant_columns import get_constant_tolerance
from fastpca.operators.resampled import EPS, Resamples, Source, TallResamples, WideResamples
from fastpca.operators.tiles import Tiles
from fastpca.solvers.batch import estimate_product_count, solve_batch
from fastpca.solvers.problem import Tolerance
from fastpca_kernels.matrices import Array

RESOLVED = 1e-8  # a Gram matrix gives eigenvalues down to this share of its size
PIVOT_ROWS = 31
SPARSE_UP_TO = 2**25  # elements; beyond that, sparse refits beat dense products


def can_reweigh(sample: Sample, prepared: Prepared) -> bool:
    model, values, size = sample.model, sample.table.values, prepared.tiles.size
    if not is_reducible(model) or values.dtype.kind == "c":
        return False
    if is_sparse(values) and prepared.tiles.length * size > max(SPARSE_UP_TO, 20 * values.nnz):
        return False
    needs_gram = not prepared.tiles.is_tall and not prepared.standardised
    smallest = float(model.explained_variance_ratio_[sample.count - 1])
    return smallest > 4 * RESOLVED and prepared.backend.has_memory_for(needs_gram * 16 * size**2)


def solve_shared_gram(sample: Sample, prepared: Prepared, count: int) -> Axes:
    """The singular values and left vectors of a wide table, from the replicates' Gram matrix."""
    source = Source(prepared.tiles, prepared.centred, None)
    source.gram = prepared.gram
    rows, frequencies = prepared.rows, sample.frequencies
    counts = np.ones(len(rows)) if frequencies is None else frequencies[rows]
    operator = WideResamples(source, prepared.backend.asarray(counts[None]))
    with prepared.backend.limit_blas_threads():
        values, vectors = solve_batch(operator, count, Tolerance.for_dtype(np.dtype(float), None))
    rank = np.count_nonzero(values[0] > len(rows) * EPS * values[0, 0])
    return Axes(np.sqrt(values[0, :rank]), None, vectors[0, :rank])


def _about_medians(prepared: Prepared) -> Tiles:
    """Unlike a mean, a median leaves no cancellation in a resample that lacks the rare values."""
    data, rows, columns = prepared.data, prepared.rows, prepared.columns
    xp, zeros = data.backend.xp, data.backend.xp.zeros(len(data.scale))
    shift = zeros.copy()
    if prepared.centred:
        some = rows[:: -(-len(rows) // PIVOT_ROWS)]
        raw = Tiles(replace(data, shift=zeros, offset=zeros, scale=zeros + 1), some, columns)
        shift[columns] = xp.sort(raw.block(slice(None), slice(None)), axis=0)[len(some) // 2]
    scale = 1 / xp.sqrt(xp.where(data.scale > 0, prepared.moments.squares, 1))
    return Tiles(replace(data, shift=shift, offset=zeros, scale=scale), rows, columns)


def _compute_constant_variances(prepared: Prepared) -> Array:
    """A resample that lacks a column's rare values may leave only its rounding errors.

    The result is in the units of `_about_medians`.
    """
    data, columns = prepared.data, prepared.columns
    stds = get_constant_tolerance(data.values.dtype) * abs(data.shift + data.offset)[columns]
    return (stds / prepared.moments.squares[columns] ** 0.5) ** 2


class Reweighting(Refits):
    """The few replicates that rounding may have spoilt are still refitted."""

    def __init__(self, sample: Sample, prepared: Prepared, scheme: Scheme) -> None:
        super().__init__(sample, prepared, scheme)
        self.tolerance = Tolerance.for_dtype(sample.model.components_.dtype, sample.model.tol)
        self._heaviest = float(prepared.weights.max())
        weights = prepared.weights / self._heaviest if prepared.standardised else None
        constant_variances = None if weights is None else _compute_constant_variances(prepared)
        self._source = Source(self._tiles(), prepared.centred, weights, constant_variances)
        tiles, products = self._source.tiles, estimate_product_count(sample.count)
        self.dimension = tiles.size
        self._is_formed = tiles.size < (40 if tiles.is_streamed else 3) * products  # spares reads
        self._probes: Array = None
        shares_gram = weights is None and not tiles.is_tall
        if not shares_gram or tiles.length * tiles.size < 2**22:
            tiles.hold()
        if shares_gram:
            self._source.gram = prepared.gram
            with self.backend.limit_blas_threads():
                self._probes = self._operator(slice(0, 1))[0].probes(self._targets())
        small = tiles.size * min(3 * tiles.size, 3 * products)
        long = tiles.length + (2 * tiles.length if tiles.is_streamed else 6 * tiles.parts[0].stop)
        self.replicate_bytes = 8 * (small + (0 if shares_gram else long))
        most = 256 if self._is_formed else 64
        room = max(2**26, 0 if shares_gram else tiles.length * tiles.size * 2)
        self.is_serial = tiles.is_streamed and not shares_gram  # each batch is a read
        if self.backend.xp is not np or self.is_serial:
            most, room = 1024, self.backend.free_memory() // (3 if self.is_serial else 8)
        elif not self.backend.has_memory_for(4 * room):
            room = self.backend.free_memory() // 4
        self.batch = int(np.clip(room // self.replicate_bytes, 1, most))

    def _tiles(self) -> Tiles:
        prepared = self._prepared
        return _about_medians(prepared) if prepared.standardised else prepared.tiles

    def _targets(self) -> Array:
        return self.backend.asarray(self.reference)

    def _operator(self, part: slice) -> tuple[Resamples, np.ndarray]:
        """Also the number of distinct rows in each resample."""
        counts = self._scheme.draw(part)
        if self._source.tiles.is_tall:
            operator: Resamples = TallResamples(self._source, counts, self._is_formed)
        else:
            operator = WideResamples(self._source, counts)
        # So many distinct rows are all but certain, and counting them would take a pass.
        is_many = counts.shape[1] > 8 * len(self.reference) + 64
        distinct = np.full(len(counts), np.inf) if is_many else to_host((counts > 0).sum(axis=1))
        return operator, distinct

    def _unit(self, operator: Resamples) -> np.ndarray:
        """The variance that an eigenvalue of one stands for."""
        prepared, totals = self._prepared, to_host(operator.totals)
        if prepared.standardised:
            return np.full((len(totals), 1), self._heaviest**2)
        divisors = totals[:, None] - self._sample.model.ddof
        if (divisors <= 0).any():
            raise ValueError(
                f"A resample counts as {totals.min():g} samples, which is not more than "
                f"ddof={self._sample.model.ddof}. Fit the model with a smaller ddof."
            )
        return prepared.unit / divisors * prepared.unit

    def solve(self, part: slice) -> tuple[Solved, np.ndarray]:
        operator, distinct = self._operator(part)
        values, vectors = solve_batch(operator, self.count_modes(part), self.tolerance)
        is_zero = np.arange(values.shape[1]) >= (distinct - self._prepared.centred)[:, None]
        is_faint = values <= RESOLVED * to_host(operator.level)[:, None]
        values = np.where(is_zero | is_faint, 0, values)
        coordinates = operator.coordinates(vectors, self.backend.asarray(values))
        probes = operator.probes(self._targets()) if self._probes is None else self._probes
        shares = values / np.maximum(to_host(operator.trace), 1e-300)[:, None]
        cosines = to_host(coordinates @ probes.mT)
        solved = Solved(values * self._unit(operator), shares, coordinates, cosines)
        return solved, (is_faint & ~is_zero).any(axis=1)

    def refit(self, index: int) -> Solved:
        solved = super().refit(index)
        if self._source.tiles.is_tall:
            return solved
        counts = self._scheme.draw(slice(index, index + 1))
        operator = WideResamples(self._source, counts)
        values = self.backend.asarray(solved.variances / self._unit(operator))
        vectors = operator.eigenvectors(self.backend.asarray(solved.coordinates[0]), values)
        return solved._replace(coordinates=operator.coordinates(vectors, values))

    def expansion(self, part: slice) -> Callable[[slice], Expansion] | Tiles | None:
        source = self._source
        if source.tiles.is_tall:
            return None
        if source.tiles.is_streamed and source.weights is None:
            return source.tiles
        counts = None if source.weights is None else self._scheme.draw(part)

        def expand(columns: slice) -> Expansion:
            tile = source.tiles.block(slice(None), columns).T
            factors = None if counts is None else source.scan(counts, columns, tile)[0].T
            return Expansion(tile, factors)

        return expand
