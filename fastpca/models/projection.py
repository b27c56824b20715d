"""Between data and scores, with the centre, scale and components of a fitted model."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, is_sparse, namespace
from fastpca.chunked.matrix import Sums, joined
from fastpca.inputs import lazy
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.gaps import Missing, find_missing, incomplete_rows, refuse_gaps
from fastpca.inputs.values import refuse_column
from fastpca.models.preparing import Preparation
from fastpca.numerics.completion import Filler, complete
from fastpca.operators.baseline import SeasonalDesignMatrix, SeasonalTrend
from fastpca.operators.centered import CenteredMatrix, is_moderate, is_near, result_type
from fastpca.operators.moments import compute_moments
from fastpca.operators.scanning import scan
from fastpca.solvers.svd import SVDResult
from fastpca_kernels.matrices import Array, double, slices


class Mapping(NamedTuple):
    """Prepared data C have ``scores = C @ filters.conj().T``, and C is ``scores @ patterns``."""

    preparation: Preparation
    patterns: Array
    filters: Array
    faint: Array  # the columns whose weight is too small to divide by
    slopes: Array  # which rebuild those from the scores instead

    def in_data_units(self, modes: Any = slice(None)) -> Array:
        """What a unit of each of some modes' scores adds to the data."""
        xp, weights = namespace(self.patterns), self.preparation.weights
        patterns = self.patterns[modes] * (
            self.preparation.scale / xp.where(weights > 0, weights, np.inf)
        )
        patterns[:, self.faint] = self.slopes[modes]
        return patterns

    def filler(self, ridge: Array) -> Filler:
        """From as many leading modes as there are penalties."""
        own = self.preparation
        patterns = self.in_data_units(slice(len(ridge)))
        if patterns.dtype.kind == "c" and own.mean.dtype.kind != "c":  # waves in real data
            xp = namespace(patterns)
            patterns, ridge = xp.concatenate([patterns.real, patterns.imag]), xp.tile(ridge, 2)
        return Filler(own.mean, own.terms, patterns, own.weights / own.scale, ridge)


def whitening(variances: Array) -> Array:
    """The inverse of each standard deviation that is not zero."""
    xp = namespace(variances)
    return 1 / xp.sqrt(xp.where(variances > 0, variances, np.inf))


def product_type(values: Any, components: Array) -> np.dtype:
    dtype = result_type(values.dtype)
    return np.result_type(dtype, np.complex64) if components.dtype.kind == "c" else dtype


def timing_of(
    backend: Backend, table: Table, preparation: Preparation
) -> SeasonalDesignMatrix | None:
    return None if preparation.calendar is None else preparation.calendar.timing_on(backend, table)


def _inspect(backend: Backend, table: Table, mask: Array, may_lack: bool) -> Missing | None:
    """Refuse values that are not finite, other than NaN if the data `may_lack` some."""
    if is_chunked(table.values):
        values, moments = scan(backend, table.values, None, center=False, masked=may_lack)
        table = table._replace(values=values)
    else:
        moments = compute_moments(backend, table.values, None, center=False, masked=may_lack)[1]
    if not (is_finite := backend.xp.isfinite(moments.squares)).all():
        refuse_column(table, int(is_finite.argmin()), may_lack)
    return find_missing(backend, table, moments.valid_weight, ~mask) if may_lack else None


def _of_masked_block(backend: Backend, block: Array, _: Any, of_columns: Any) -> Sums:
    """NaN unless all of the block is finite or masked."""
    (mean, mask, vectors), xp = of_columns, backend.xp
    moments = compute_moments(backend, block, None, center=False, masked=True)[1]
    is_clean = (
        xp.isfinite(moments.squares).all() and (mask | (moments.valid_weight == len(block))).all()
    )
    data = CenteredMatrix(
        backend, block, mean, xp.zeros_like(mean), xp.ones(len(mean)), masked=True
    )
    return Sums(by_row=data.combine_columns(vectors) * (1 if is_clean else np.nan))


def _hopeful_product(data: CenteredMatrix, vectors: Array, mask: Array | None) -> Array | None:
    """A bad value spoils its scores, so clean data need no pass of their own."""
    if mask is None:
        product = data.combine_columns(vectors)
    elif is_chunked(data.values):
        found = data.values.reduce_blocks(
            data.backend, _of_masked_block, (), (data.shift, mask, vectors)
        )
        product = data.subtract_trend(data.backend.asarray(joined(found.by_row)), vectors)
    else:
        return None
    return product if data.backend.xp.isfinite(product.sum()) else None


def _checked_product(
    data: CenteredMatrix, table: Table, vectors: Array, preparation: Preparation
) -> Array:
    """Modes by samples. Samples that are missing, or dropped for their gaps, give NaN."""
    backend, policy, mask = data.backend, preparation.policy, preparation.mask
    may_lack = policy.allows_mask(table.values)
    product = _hopeful_product(data, vectors, mask if may_lack and mask.any() else None)
    if product is not None:
        return product
    missing = _inspect(backend, table, mask, may_lack)
    empty = None if missing is None else missing.empty
    if missing is not None and missing.counts.any():
        if preparation.filler is not None and policy.fills:
            timing = None if data.baseline is None else data.baseline.timing
            data = replace(
                data,
                values=complete(
                    backend, backend.load(data.values), preparation.filler, timing, mask
                ),
            )
        elif policy.missing == "drop_samples":
            empty = incomplete_rows(backend, table, missing)
        else:
            remedy = "To fit the other values, use model.transform(model.fill(X)), or --fill."
            refuse_gaps(table, missing, ~mask, remedy)
    product = replace(data, masked=may_lack).combine_columns(vectors)
    if empty is not None:
        product[:, empty] = np.nan
    return product


def project(backend: Backend, table: Table, mapping: Mapping, factors: Array) -> Array:
    """The scores of a table, each mode's times its factor: samples by modes."""
    xp, (own, filters, factors) = (
        backend.xp,
        backend.asarrays((mapping.preparation, mapping.filters, factors)),
    )
    dtype, timing = product_type(table.values, filters), timing_of(backend, table, own)
    needed = table.rows.size * len(filters) * dtype.itemsize
    backend.require_memory(needed, "Holding the scores", "Transform X in batches.")
    vectors = filters.conj() * (own.weights / own.scale)
    vectors *= factors[:, None]
    # A baseline is taken from the products, which may cancel most of their digits.
    may_round = dtype != double(dtype) and timing is None and not is_sparse(table.values)
    vectors = vectors.astype(
        dtype if may_round and is_moderate(vectors) else double(dtype), copy=False
    )
    data = CenteredMatrix(
        backend, table.values, own.mean, xp.zeros(len(own.mean)), xp.ones(len(own.mean)),
        baseline=None if timing is None else SeasonalTrend(timing, own.terms),
        is_near=is_near(backend, own.mean, own.variances),
    )  # fmt: skip
    with np.errstate(invalid="ignore", over="ignore"):
        return _checked_product(data, table, vectors, own).T.astype(dtype, copy=False)


def _project_rows(name: str, columns: Axis, mapping: Mapping, factors: Array, rows: Any) -> Array:
    table = Table(np.ma.filled(rows, np.nan), Axis(rows.shape[:1]), columns)
    return backends.run(name, rows, lambda b: (project(b, table.loaded(b), mapping, factors),))[0]


def project_lazily(table: Table, backend: str, mapping: Mapping, factors: Array) -> Any:
    """For scores that memory would not hold. Bad values are refused when they are computed."""
    rows, dtype = lazy.by_rows(table.values), product_type(table.values, mapping.filters)
    work = partial(_project_rows, backend, table.columns, mapping, factors)
    return rows.map_blocks(
        work, chunks=(rows.chunks[0], len(factors)), meta=np.empty((0, 0), dtype)
    )


def completed(backend: Backend, table: Table, preparation: Preparation) -> Array:
    """A copy of a table, with the preparation's filler in its gaps."""
    own = backend.asarrays(preparation)
    if is_sparse(table.values):
        raise ValueError("X is sparse, and so can have no gaps. Make it dense to fill it.")
    with np.errstate(invalid="ignore", over="ignore"):
        _inspect(backend, table, own.mask, table.values.dtype.kind in "fc")
    return complete(backend, table.values, own.filler, timing_of(backend, table, own), own.mask)


def regress(data: CenteredMatrix, columns: Array, triplets: SVDResult) -> Array:
    """How some centred columns, unscaled, follow each score."""
    xp, values = data.backend.xp, triplets.values
    inverse = xp.asarray(np.divide(1, values, out=np.zeros(len(values)), where=values > 0))
    series = triplets.left.conj() * inverse[:, None]
    series = series if data.weights is None else series * xp.sqrt(data.weights)
    return xp.concatenate(
        [some.combine_rows(series) for _, some in data.in_columns(columns)], axis=1
    )


def reconstruct(
    backend: Backend, scores: Table, patterns: Array, preparation: Preparation, with_mean: bool,
    is_lazy: bool = False,
) -> Array:  # fmt: skip
    """The data that some scores stand for, given their patterns in the units of the data."""
    xp, (own, patterns) = backend.xp, backend.asarrays((preparation, patterns))
    values = scores.values.toarray() if is_sparse(scores.values) else scores.values
    is_lazy = is_chunked(values) or (is_lazy and xp is np and find_spec("dask") is not None)
    row_bytes = len(own.mean) * result_type(values.dtype).itemsize
    values = lazy.by_rows(values, row_bytes) if is_lazy else backend.asarray(values)
    left = [values]
    if patterns.dtype.kind == "c" and own.mean.dtype.kind != "c":  # real data are the real part
        left = [values.real, -values.imag]
        patterns = xp.concatenate([patterns.real, patterns.imag])
    dtype = product_type(left[0], patterns)
    needed = 0 if is_lazy else values.shape[0] * len(own.mean) * dtype.itemsize
    backend.require_memory(needed, "The reconstruction", "Pass the scores in batches.")
    # With the mean and the baseline as more modes, the result is written once.
    left.append(left[0][:, :1] ** 0)  # ones; `ones_like` fails with Dask's query planning
    right = [patterns, xp.where(own.mask, np.nan, own.mean * with_mean)[None]]
    timing = timing_of(backend, scores, own) if with_mean else None
    # The design matrix of an ensemble grows with the square of the number of members.
    if timing is not None and len(timing.member_starts) == 1:
        left.append(timing.columns(slice(0, timing.size)).T)
        right.append(own.terms)
        timing = None
    maps = xp.concatenate(right, dtype=dtype)
    result = (
        lazy.product(left, maps) if is_lazy else xp.concatenate(left, axis=1, dtype=dtype) @ maps
    )
    if timing is None:
        return result
    baseline = SeasonalTrend(timing, own.terms)
    if is_lazy:
        return result.map_blocks(partial(_add_baseline, baseline), meta=np.empty((0, 0), dtype))
    for rows in slices(len(result), max(backend.tile_elements // result.shape[1], 1)):
        result[rows] += baseline.block(rows, ...)
    return result


def _add_baseline(baseline: SeasonalTrend, block: np.ndarray, block_info: Any = None) -> np.ndarray:
    rows, columns = (slice(*ends) for ends in block_info[0]["array-location"])
    return (block + baseline.block(rows, columns)).astype(block.dtype, copy=False)
