"""The members of an ensemble: what distinguishes samples apart from their time."""

from typing import Any

import numpy as np

from fastpca.inputs.axes import Axis, Stamps

Members = dict[Any, np.ndarray]
_DATE_TYPES = ("date", "period")


def get_other_labels(rows: Axis, time_name: Any) -> dict[Any, np.ndarray]:
    """Return each sample's unique label, or else its index, along each dimension except time."""
    coords = getattr(rows, "coords", None)
    if coords is None:
        return {}
    time_dims = coords[time_name].dims if time_name in coords else (time_name,)
    dims = rows.dims  # type: ignore[attr-defined]
    indices = np.unravel_index(np.arange(rows.size), rows.shape) if dims else ()
    labels = {dim: index.to_numpy() for dim, index in coords.indexes.items() if index.is_unique}
    return {
        dim: labels[dim][index] if dim in labels else index
        for dim, index in zip(dims, indices, strict=True)
        if dim not in time_dims
    }


def _get_stacked_labels(rows: Axis) -> dict[Any, np.ndarray]:
    """Return the levels of a MultiIndex of samples."""
    index = rows.get_index()
    if index is None or index.nlevels == 1:
        return {}
    return {
        f"level_{level}" if name is None else name: index.get_level_values(level).to_numpy()
        for level, name in enumerate(index.names)
    }


def find_members(rows: Axis, stamps: Stamps) -> Members:
    """Return the members' labels by dimension, or nothing if the samples are one series."""
    import pandas

    labels = get_other_labels(rows, stamps.name)
    stacked = _get_stacked_labels(rows)
    if stacked and stamps.labels is not None and not pandas.Index(stamps.labels).is_unique:
        labels = {
            name: values
            for name, values in stacked.items()
            if name != stamps.name
            and not pandas.Index(values).inferred_type.startswith(_DATE_TYPES)
        }
    members = {name: pandas.unique(values) for name, values in labels.items()}
    return {name: values for name, values in members.items() if len(values) > 1}


def _find_labels(rows: Axis, name: Any, member_count: int) -> np.ndarray | None:
    coords = getattr(rows, "coords", {})
    labels = get_other_labels(rows, None).get(name)
    if labels is not None:
        is_labelled = name in rows.coords.indexes and rows.coords.indexes[name].is_unique  # type: ignore[attr-defined]
        return labels if is_labelled or labels.max() + 1 == member_count else None
    if name in coords:
        return rows.flat(coords[name].variable)  # type: ignore[attr-defined]
    return _get_stacked_labels(rows).get(name)


def get_member_indices(rows: Axis, members: Members) -> np.ndarray:
    """Return each sample's flat index in the grid of `members`."""
    indices = np.zeros(rows.size, int)
    for name, fitted_labels in members.items():
        import pandas

        labels = _find_labels(rows, name, len(fitted_labels))
        matches = None if labels is None else pandas.Index(fitted_labels).get_indexer(labels)
        if labels is None or matches is None or (matches < 0).any():
            cause = f"has no {name!r} labels"
            if labels is not None and matches is not None:
                cause = f"has {name}={labels[matches.argmin()]}, which the fitted data lack"
            raise ValueError(
                f"The model removes the cycle or trend of each {name!r} separately, but X {cause}. "
                "Label X with a fitted member, or fit with pool_members=True."
            )
        indices = indices * len(fitted_labels) + matches
    return indices
