"""Missing values: which of them are a mask, which are gaps, and what may be done about gaps."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastpca import settings
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, is_sparse, to_host
from fastpca.chunked.matrix import Sums, joined
from fastpca.exceptions import format_count
from fastpca.inputs.axes import Axis, Table
from fastpca.numerics.filling import Filling
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca_kernels.matrices import Array, slices

OPTIONS = ("raise", "drop_samples", "drop_features", "mean", "pairwise", "fill")


class Policy(NamedTuple):
    missing: str = "raise"
    is_field: bool = False

    @staticmethod
    def of(missing: Any, is_field: bool) -> "Policy":
        name = "fill" if isinstance(missing, Filling) else missing
        settings.check_choice("missing", name, OPTIONS)
        return Policy(name, is_field)

    @property
    def fills(self) -> bool:
        return self.missing in OPTIONS[3:]

    def allows_mask(self, values: Any) -> bool:
        is_asked = self.is_field or self.missing != "raise"
        return is_asked and values.dtype.kind in "fc" and not is_sparse(values)


@dataclass(frozen=True)
class Gaps:
    """The gaps in the fitted data, and what was done about them.

    Attributes
    ----------
    method : str
    values, samples, features : int
        How many values were missing, in how many samples and features. A mask is not counted.
    rank, iterations : int
        Of a filling.
    errors : ndarray
        If the rank was chosen: the root-mean-square error on held-out values for each rank from
        zero, as a share of the first.
    """

    method: str
    values: int
    samples: int
    features: int
    rank: int = 0
    iterations: int = 0
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __str__(self) -> str:
        action = {
            "drop_samples": "those samples were dropped",
            "drop_features": "those features were dropped",
            "mean": "filled with means",
            "pairwise": "covariances were taken pairwise",
            "em": f"left out of the likelihood, in {self.iterations} iterations",
            "fill": f"filled from {format_count(self.rank, 'mode')}",
        }[self.method]
        if len(self.errors):
            action += (
                f", with {self.errors[self.rank]:.0%} of the error of means on held-out values"
            )
        return (
            f"{format_count(self.values, 'gap')} in {format_count(self.samples, 'sample')} and "
            f"{format_count(self.features, 'feature')}: {action}"
        )


class Missing(NamedTuple):
    empty: Array | None  # the samples that are wholly missing, if any
    counts: Array  # of the gaps in each column


def column_of(table: Table, column: int) -> np.ndarray:
    values = table.values[:, column : column + 1]
    return to_host(values.toarray() if is_sparse(values) else values)[:, 0]


def place_of(table: Table, row: int, column: int) -> str:
    return f"sample {table.rows.describe(row)}, feature {table.columns.describe(column)}"


def _count_in_block(backend: Backend, block: Array, _: Any, needed: tuple[Array]) -> Sums:
    table = Table(block, Axis(block.shape[:1]), Axis(block.shape[1:]))
    return Sums(by_row=_count_by_row(backend, table, *needed, None))


def _count_by_row(backend: Backend, table: Table, needed: Array, rows: np.ndarray | None) -> Array:
    """How many needed values each of some rows lacks, by default each of all."""
    xp, count = backend.xp, table.rows.size if rows is None else len(rows)
    if is_chunked(table.values):
        row_counts = joined(
            table.values.reduce_blocks(backend, _count_in_block, (), (needed,)).by_row
        )
        return backend.asarray(row_counts if rows is None else row_counts[rows])
    counts = xp.zeros(count, int)
    for part in slices(count, max(backend.tile_elements // len(needed), 1)):
        values = backend.asarray(table.values[part if rows is None else rows[part]])
        counts[part] = (xp.isnan(values) & needed).sum(axis=1)
    return counts


def find_missing(backend: Backend, table: Table, present: Array, needed: Array) -> Missing:
    """`present` counts the values of each column."""
    xp, samples = backend.xp, table.rows.size
    fullest = int(xp.where(needed, present, -1).argmax())
    if not present[fullest]:
        raise ValueError(
            "X is entirely NaN where it is needed. Check the selection that produced it, and any "
            "valid_range attribute."
        )
    empty = xp.zeros(samples, bool)
    if is_chunked(table.values):
        empty = backend.asarray(table.values.notes.empty).copy()
    if present[fullest] < samples - empty.sum():
        suspects = np.flatnonzero(np.isnan(column_of(table, fullest)))
        empty[suspects] = _count_by_row(backend, table, needed, suspects) == needed.sum()
    counts = xp.where(needed, samples - empty.sum() - present, 0)
    return Missing(empty if empty.any() else None, counts)


def incomplete_rows(backend: Backend, table: Table, missing: Missing) -> Array:
    """The samples that have a gap or are empty."""
    return _count_by_row(backend, table, missing.counts > 0, None) > 0


def refuse_gaps(table: Table, missing: Missing, needed: Array, remedy: str) -> None:
    if missing.counts.any():
        column = int((missing.counts > 0).argmax())
        is_gap = np.isnan(column_of(table, column))
        row = int((is_gap if missing.empty is None else is_gap & ~to_host(missing.empty)).argmax())
        raise ValueError(
            f"X has {int(missing.counts.sum())} NaN value(s) in {int((missing.counts > 0).sum())} "
            f"of the {int(needed.sum())} features that need data, the first at "
            f"{place_of(table, row, column)}. {remedy}"
        )


def require_observed_baseline(
    gaps: np.ndarray, weights: np.ndarray | None, timing: SeasonalDesignMatrix, table: Table
) -> None:
    """Refuse gaps that leave a feature's mean in some season, or its trend, undetermined."""
    timing = timing.convert_arrays(to_host)
    times = np.zeros(len(gaps)) if timing.times is None else timing.times
    rows = np.lexsort((times, timing.seasons))
    rows = rows if weights is None else rows[weights[rows] > 0]
    season_rows = np.split(rows, np.flatnonzero(np.diff(timing.seasons[rows])) + 1)
    is_ensemble = len(timing.member_starts) > 1
    hint = ", or pass pool_members=True." if is_ensemble else "."
    for start, stop in pairwise((*timing.member_starts, timing.count)):
        has_slope = np.full(gaps.shape[1], timing.times is None)
        for rows in season_rows[start:stop]:
            is_gap = gaps[rows]
            if (is_unobserved := is_gap.all(axis=0)).any():
                raise ValueError(
                    f"{is_unobserved.sum()} feature(s) of X have no value in some season, so their "
                    "climatology is unknown and cannot be filled. One is at "
                    f"{place_of(table, int(rows[0]), int(is_unobserved.argmax()))}. Mask those "
                    f"features, leave out that season, or use a coarser cycle in anomalies{hint}"
                )
            if not has_slope.all():
                first, last = is_gap.argmin(axis=0), -1 - is_gap[::-1].argmin(axis=0)
                has_slope |= times[rows[first]] != times[rows[last]]
        if not has_slope.all():
            raise ValueError(
                f"Feature {table.columns.describe(int(has_slope.argmin()))} of X has too few "
                f"values to determine its trend. Mask it, or leave out detrend{hint}"
            )
