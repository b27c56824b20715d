"""The first look at the values: their moments, their mask, and whatever is wrong with them."""

from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from fastpca import exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_chunked, is_sparse
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import (
    Gaps,
    Policy,
    column_of,
    find_missing,
    incomplete_rows,
    place_of,
    refuse_gaps,
)
from fastpca.inputs.markers import check_markers
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.constant_columns import is_constant
from fastpca.operators.moments import Moments, compute_moments
from fastpca.operators.scanning import FirstPassPlan, scan
from fastpca_kernels.matrices import Array, double

RANGE = 1e140  # beyond this factor of one, squares leave the range of float64
_VALID_RANGE_HINT = (
    " Values outside the attribute valid_range count as NaN: if it is wrong, delete it "
    "(--ignore-valid-range)."
)


class Survey(NamedTuple):
    data: CenteredMatrix  # with a scale of one, or of zero for a constant or masked column
    moments: Moments
    mean: Array
    empty_rows: Array | None  # which samples are wholly missing or dropped, if any
    gaps: Gaps | None


def refuse_column(
    table: Table, column: int, masked: bool, name: str = "X", remedy: str = ""
) -> NoReturn:
    """Say why the sum of squares of a column is not finite."""
    values = column_of(table, column)
    if not masked and np.isnan(values).any():
        raise ValueError(
            f"{name} contains NaN (a missing or masked value) at "
            f"{place_of(table, int(np.isnan(values).argmax()), column)}. "
            + (
                "A sparse matrix can have no gaps: fill them, or make it dense."
                if is_sparse(table.values)
                else remedy or "Give fp.PCA missing='fill', 'drop_samples' or 'drop_features'."
            )
        )
    if np.isinf(values).any():
        raise ValueError(
            f"{name} contains infinity at {place_of(table, int(np.isinf(values).argmax()), column)}"
            ". Replace it or drop that sample."
        )
    raise ValueError(
        f"{name} reaches {np.nanmax(abs(values)):.1e} in feature {table.columns.describe(column)}, "
        "too large to square. Rescale it, or mask it if it is a fill value."
    )


def _refuse_faint(backend: Backend, table: Table, data: CenteredMatrix, columns: Array) -> None:
    """Tell constant columns from those whose squares have underflowed."""
    counted = backend.xp.ones(table.rows.size, bool) if data.weights is None else data.weights > 0
    for indices, block in data.in_columns(columns):
        if is_sparse(block.values):  # whose constant columns are zero by now
            varies = abs(block.values).T @ counted.astype(float) > 0
        else:
            varies = (abs(backend.asarray(block.values)[counted] - block.shift) > 0).any(axis=0)
        if varies.any():
            raise ValueError(
                f"X varies by less than {1 / RANGE:.0e} in feature "
                f"{table.columns.describe(int(indices[varies.argmax()]))}, too little to square. "
                "Rescale it."
            )


def _check_range(table: Table, data: CenteredMatrix, moments: Moments, each_column: bool) -> None:
    backend, weight = data.backend, float(moments.valid_weight.max())
    largest = float(moments.squares.max()) / weight
    if not largest < RANGE**2:
        is_good = moments.squares / weight < RANGE**2
        refuse_column(table, int(is_good.argmin()), data.masked)
    if (each_column or largest < RANGE**-2) and table.values.dtype.char in "dDgG":
        is_faint = (moments.squares / weight < RANGE**-2) & (moments.valid_weight > 0)
        is_faint &= ~is_constant(1 / RANGE, data.shift, table.values.dtype)
        _refuse_faint(backend, table, data, backend.xp.flatnonzero(is_faint))


def _apply(
    backend: Backend, table: Table, present: Array, policy: Policy
) -> tuple[Array | None, Array | None, Gaps | None]:
    """The samples and the features to leave out, and an account of the gaps."""
    needed = present > 0
    empty, counts = missing = find_missing(backend, table, present, needed)
    samples, features = (
        table.rows.size - (0 if empty is None else int(empty.sum())),
        int(needed.sum()),
    )
    if not policy.is_field and (samples, features) != table.values.shape:
        exceptions.warn(
            f"{table.rows.size - samples} sample(s) and {table.columns.size - features} feature(s) "
            "of X have no value at all, and are left out."
        )
    if not counts.any():
        return empty, None, None
    if policy.missing == "raise":
        refuse_gaps(
            table, missing, needed,
            "Only features or samples that are missing throughout count as a mask. Pass "
            "missing='fill' to estimate the gaps, or 'drop_features' or 'drop_samples'."
            + _VALID_RANGE_HINT * hasattr(table.columns.fields[0][1], "attrs"),
        )  # fmt: skip
    rows, columns = incomplete_rows(backend, table, missing), counts > 0
    gaps = Gaps(
        policy.missing, int(counts.sum()), int(rows.sum()) - table.rows.size + samples,
        int(columns.sum()),
    )  # fmt: skip
    if policy.fills:
        return empty, None, gaps
    kind = policy.missing.removeprefix("drop_")
    lost, total = getattr(gaps, kind), samples if kind == "samples" else features
    if lost == total:
        raise ValueError(
            f"missing={policy.missing!r} would drop all {total} {kind} of X, as each has a gap. "
            "Use missing='fill'."
        )
    exceptions.warn(
        f"{lost} of the {total} {kind} of X are dropped for {gaps.values} gap(s), which leaves "
        f"{total - lost}. missing='fill' would keep them."
    )
    return (rows, None, gaps) if kind == "samples" else (empty, columns, gaps)


def survey(
    backend: Backend,
    table: Table,
    center: bool,
    weights: Array | None = None,
    policy: Policy = Policy(),  # noqa: B008
    each_column: bool = False,
    ahead: FirstPassPlan = FirstPassPlan(),  # noqa: B008
) -> Survey:
    """Measure a table. With `each_column`, every column must be in range, not just the largest.

    Gaps that the policy fills are still in the data, and left out of their moments.
    """
    empty = dropped = gaps = None
    masked = may_have_mask = policy.allows_mask(table.values)
    counts: Array | None = None if weights is None else backend.asarray(weights)
    values, removed = table.values, 0.0
    is_weighted = is_streamed = is_chunked(values)  # a read gives the plain counts too
    if is_streamed:
        values, moments = scan(backend, values, counts, center, masked, ahead)
        present, table = backend.asarray(values.notes.counted), table._replace(values=values)
    elif may_have_mask:  # counted without weights, so that the counts are exact
        values, moments, removed = compute_moments(backend, values, None, center, masked)
        present, is_weighted = moments.valid_weight, counts is None
    if may_have_mask:  # first, as a marker in a masked cell looks like gaps in the other samples
        check_markers(table, moments, counts if is_weighted else None, is_field=policy.is_field)
    if may_have_mask and (masked := bool((present < table.rows.size).any())):
        empty, dropped, gaps = _apply(backend, table, present, policy)
    if empty is not None:
        counts = ~empty * (1.0 if counts is None else counts)
        if not counts.any():
            raise ValueError("sample_weight is zero for every sample that has data.")
        is_weighted &= gaps is None or policy.missing != "drop_samples"  # else they add nothing
        if is_streamed:
            values.notes.terms = None
    if is_streamed and not is_weighted:
        values, moments = scan(backend, values, counts, center, masked, ahead._replace(timing=None))
    elif not is_weighted:
        is_squared = ahead.compute_dtype is not None and ahead.compute_dtype == double(values.dtype)
        values, moments, removed = compute_moments(
            backend, table.values, counts, center, masked, is_squared
        )
    if not may_have_mask:
        check_markers(table, moments, counts, is_field=policy.is_field)
    if dropped is not None:
        moments = replace(
            moments,
            squares=moments.squares * ~dropped,
            valid_weight=moments.valid_weight * ~dropped,
        )
    scale = (moments.squares > 0).astype(float)
    data = CenteredMatrix(
        backend, values, moments.shift, moments.offset, scale, counts, masked, table.values.dtype
    )
    _check_range(table, data, moments, each_column)
    return Survey(data, moments, moments.shift + moments.offset + removed, empty, gaps)
