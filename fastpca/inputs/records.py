"""The order of samples in time, for the methods that depend on even steps."""

import numpy as np

from fastpca.inputs.axes import Axis
from fastpca.inputs.times import times_of


def _refuse(rows: Axis, before: int, after: int, cause: str) -> ValueError:
    return ValueError(
        f"This method needs even steps in time, but X has {cause} between the samples "
        f"{rows.describe(int(before))} and {rows.describe(int(after))}. Select an unbroken period, "
        "or interpolate. Separate seasons or runs can go along a second dimension in dim."
    )


def record_of(rows: Axis, empty: np.ndarray | None) -> np.ndarray:
    """Positions, as series by times. Empty steps at either end are left out."""
    times, stamps = times_of(rows).values, rows.stamps(None)
    assert stamps is not None
    series = np.argsort(stamps.steps, kind="stable").reshape(int(stamps.steps.max()) + 1, -1).T
    order = np.take_along_axis(series, np.argsort(times[series], axis=1, kind="stable"), axis=1)
    if empty is not None:
        used = np.flatnonzero(~empty[order].all(axis=0))
        order = order[:, used[0] : used[-1] + 1]
        if empty[order].any():
            series, time = np.argwhere(empty[order])[0]
            ends = order[series, [max(time - 1, 0), min(time + 1, order.shape[1] - 1)]]
            raise _refuse(rows, ends[0], ends[1], "a step without values")
    differences = np.diff(times[order], axis=1)
    if differences.size:
        is_odd = ~(abs(differences - (usual := np.median(differences))) < 0.25 * usual)
        if is_odd.any():
            series, time = np.argwhere(is_odd)[0]
            cause = "an uneven step" if differences[series, time] else "no step"
            raise _refuse(rows, order[series, time], order[series, time + 1], cause)
        drift = (differences - differences.mean(axis=1, keepdims=True)).cumsum(axis=1)
        if (abs(drift) > 0.25 * usual).any():
            raise _refuse(rows, order[0, 0], order[0, -1], "steps that drift")
    return order
