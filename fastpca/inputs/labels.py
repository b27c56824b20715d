"""Matching the labels of an argument to those of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastpca.backends.devices import move_argument_to_host
from fastpca.inputs.arrays import library_of
from fastpca.inputs.axes import Stamps
from fastpca.inputs.matching import convert_index_to_stamps, match_times

StampsPair = tuple[Stamps | None, Stamps | None]


def get_first_index(values: Any) -> Any:
    """The labels of the first dimension as a pandas index, or None if it has no labels."""
    if library_of(values) == "pandas":
        return values.index
    if library_of(values) == "xarray" and getattr(values, "ndim", 0) > 0:
        return values.indexes.get(values.dims[0])
    return None


def is_default_index(index: Any) -> bool:
    return index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def get_first_stamps(values: Any) -> Stamps | None:
    """The times along the first dimension of a DataArray, with their bounds."""
    if library_of(values) != "xarray" or getattr(values, "ndim", 0) == 0:
        return None
    from fastpca.containers.cf.time_coordinates import decode_time, get_dimension_stamps

    return get_dimension_stamps(decode_time(values).coords, values.dims[0])


def is_permutation(expected: Any, actual: Any) -> bool:
    """Whether two indexes have the same labels, which then name the same samples."""
    return len(expected) == len(actual) and actual.is_unique and bool(expected.isin(actual).all())


def match_date_indexes(
    expected: Any, actual: Any, name: str, stamps: StampsPair = (None, None)
) -> np.ndarray | None:
    """Apply `match_times` to two pandas indexes, or to the `stamps` that are known for them."""
    times = list(stamps)
    for side, index in enumerate((expected, actual)):
        is_dates = index.dtype.kind == "M" or hasattr(index, "year")
        if times[side] is None and is_dates:
            times[side] = convert_index_to_stamps(index)
    return match_times(times[0], times[1], name)


def match_labels(
    expected: Any,
    actual: Any,
    name: str,
    *,
    strict: bool = False,
    stamps: StampsPair = (None, None),
) -> np.ndarray | None:
    """The position in `actual` of each `expected` label, or None if the order is to be kept.

    Both are pandas indexes or None. Unless `strict`, an index of 0, 1, 2, ... that does not match
    the other counts as no labels.
    """
    if expected is None or actual is None or expected.equals(actual):
        return None
    if actual.is_unique:
        is_same_set = is_permutation(expected, actual)
        indices = None if is_same_set else match_date_indexes(expected, actual, name, stamps)
        if indices is None:
            indices = actual.get_indexer(expected)
        if (indices >= 0).all():
            return indices
        cause = f"has no entry for {expected[indices < 0].tolist()[0]!r}"
    else:
        cause = f"has several entries for {actual[actual.duplicated()].tolist()[0]!r}"
    if not strict and (is_default_index(expected) or is_default_index(actual)):
        return None
    raise ValueError(
        f"{name} {cause}. Give one for every label, or pass a NumPy array to match by position."
    )


def align_to_labels(
    values: Any, labels: Any, name: str, *, strict: bool = False, stamps: Stamps | None = None
) -> Any:
    """A Series, DataArray or dict with its first dimension in the order of `labels`.

    Anything else keeps its order, as does everything if `labels` is None. GPU arrays are copied to
    the host. `stamps` are the times of `labels`.
    """
    values = move_argument_to_host(values)
    if labels is None or not (isinstance(values, Mapping) or library_of(values)):
        return values
    import pandas

    if isinstance(values, Mapping) and not library_of(values):
        keys = pandas.Index(list(values), tupleize_cols=False)
        values, strict = pandas.Series(list(values.values()), keys), True
    if not isinstance(labels, pandas.Index):
        labels = pandas.Index(labels, tupleize_cols=False)
    indices = match_labels(
        labels,
        get_first_index(values),
        name,
        strict=strict,
        stamps=(stamps, get_first_stamps(values)),
    )
    if indices is None:
        return values
    return values.iloc[indices] if library_of(values) == "pandas" else values[indices]
