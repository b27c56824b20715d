"""Which sample of one table goes with which sample of another."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastpca import settings
from fastpca.inputs.axes import Axis, Stamps
from fastpca.inputs.matching import compute_time_keys, decode_if_time
from fastpca.inputs.members import get_other_labels
from fastpca.inputs.times import DATES, POSITIONS, Times, even_step

WAYS = ("auto", "label", "day", "month", "year", "position")


class Pairs(NamedTuple):
    first: np.ndarray  # positions, in the order of time if there is one
    second: np.ndarray
    way: str


class _Labels(NamedTuple):
    others: dict[Any, np.ndarray]  # of each row, along the dimensions that are not time
    along: np.ndarray | None  # along time, or the only dimension; None if it has no labels
    steps: np.ndarray
    stamps: Stamps | None = None
    times: Times | None = None


def _labels_of(rows: Axis) -> _Labels:
    stamps = rows.stamps(None)
    steps, along = (np.arange(rows.size), None) if stamps is None else stamps[:2]
    others = get_other_labels(rows, None if stamps is None else stamps.name)
    if hasattr(rows, "coords") and stamps is None:
        steps = np.zeros(rows.size, int)
    elif (index := getattr(rows, "labels", None)) is not None:
        is_counted = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
        if is_counted or index.nlevels > 1:
            return _Labels({}, None if is_counted else index.to_numpy(), steps)
    times = decode_if_time(stamps)
    return _Labels(
        others, None if times and times.kind == POSITIONS else along, steps, stamps, times
    )


def _index(labels: _Labels, keys: np.ndarray) -> pd.Index:
    others = [labels.others[dim] for dim in sorted(labels.others, key=str)]
    return (
        pd.MultiIndex.from_arrays([*others, keys])
        if others
        else pd.Index(keys, tupleize_cols=False)
    )


def _keys(sides: list[_Labels], way: str, lag: int) -> tuple[list[np.ndarray], str]:
    dates = [side.times for side in sides if side.times is not None and side.times.kind == DATES]
    is_labelled = [side.along is not None for side in sides]
    if way == "position" or (way == "auto" and not any(is_labelled)):
        if len(sides[0].steps) != len(sides[1].steps):
            raise ValueError(
                f"X has {len(sides[0].steps)} samples and y has {len(sides[1].steps)}, so they "
                "cannot be paired by position. Cut them to one length, or label them."
            )
        return [side.steps for side in sides], "position"
    hint = ", or pass pair_by='month', 'day' or 'label' to pair them as they are"
    keys = compute_time_keys(
        sides[0].stamps, sides[1].stamps, ("X", "y"), way, is_linear=bool(lag), hint=hint
    )
    if keys is not None:
        return [keys.first, keys.second], keys.unit
    if way not in ("auto", "label"):
        raise ValueError(f"pair_by={way!r} needs dates in both X and y. Use 'label' or 'position'.")
    units = {side.times.units for side in sides if side.times is not None} - {""}
    if dates or not all(is_labelled) or len(units) > 1:
        raise ValueError(
            "The samples of X and y are not labelled alike, so they cannot be matched. Give both "
            "the same kind of labels, or pass pair_by='position' if they are in the same order."
        )
    return [side.along for side in sides], "label"  # type: ignore[misc]


def pair(first: Axis, second: Axis, way: str, lag: int) -> Pairs:
    """Each sample of the first, with the one of the second that is `lag` steps later."""
    settings.check_choice("pair_by", way, WAYS)
    sides = [_labels_of(first), _labels_of(second)]
    if set(sides[0].others) != set(sides[1].others):
        raise ValueError("X and y have different dimensions of samples. Give them the same ones.")
    keys, way = _keys(sides, way, lag)
    if lag:
        step = even_step(keys[0].astype(float)) if keys[0].dtype.kind in "iuf" else None
        if step is None or keys[1].dtype.kind not in "iuf":
            raise ValueError("lag needs evenly spaced times, but the samples of X have none.")
        keys = [
            np.rint(((side_keys - keys[0].min()) / step - shift) * 100)
            for side_keys, shift in zip(keys, (0, lag), strict=True)
        ]
    first_index, second_index = map(_index, sides, keys)
    if first_index.equals(second_index):
        partners = np.arange(len(first_index))
    elif first_index.is_unique and second_index.is_unique:
        partners = second_index.get_indexer(first_index)
    else:
        raise ValueError(
            f"X or y has several samples with one {way}, so they cannot be paired. Make the labels "
            "distinct, or pass pair_by='position'."
        )
    order = first.time_order()
    order = np.arange(first.size) if order is None else order
    order = order[partners[order] >= 0]
    if len(order) < 3:
        raise ValueError(
            f"X and y have only {len(order)} samples in common by "
            f"{way}{f' at lag={lag}' * bool(lag)}. "
            "Check their periods, or pass pair_by='year' or 'position'."
        )
    return Pairs(order, partners[order], way)
