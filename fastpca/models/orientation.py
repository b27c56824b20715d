"""Signs, or phases, that tie modes to a region or to an index."""

from typing import Any

import numpy as np

from fastpca.inputs.arrays import as_numbers, library_of
from fastpca.inputs.axes import Axis
from fastpca.inputs.counts import mode_positions
from fastpca.inputs.labels import (
    get_first_index,
    get_first_stamps,
    is_default_index,
    match_date_indexes,
)


def _in_region(columns: Axis, region: Any) -> np.ndarray:
    names = columns.names()
    if isinstance(region, dict) and hasattr(columns.fields[0][1], "coords"):
        from fastpca.inputs.regions import inside

        # Of combined fields, the first sets the sign.
        (span, first), chosen = columns.fields[0], np.zeros(columns.size)
        chosen[span] = first.flat(inside(first.coords, region, "region"))  # type: ignore[attr-defined]
        return chosen
    labels = [region] if isinstance(region, str) else region
    if names and isinstance(labels, list) and all(isinstance(label, str) for label in labels):
        if absent := [label for label in labels if label not in names]:
            raise ValueError(f"region names {absent[0]!r}, which is not among the fitted columns.")
        return np.array([name in labels for name in names], float)
    return np.nan_to_num(as_numbers(columns.arrange(region, "region"), "region") * 1.0)


def over_region(components: np.ndarray, columns: Axis, region: Any, mask: np.ndarray) -> np.ndarray:
    chosen = _in_region(columns, region) * ~mask
    if not chosen.any():
        raise ValueError("region holds no feature that has data. Choose another.")
    return components @ chosen.conj()


def _align_index(index: Any, rows: Axis) -> Any:
    """`index` at the labels of `rows`, with NaN where it has no value."""
    if library_of(index) == "xarray" and hasattr(rows, "match_dates"):
        own_indexes = rows.coords.indexes  # type: ignore[attr-defined]
        dates = {
            dim: rows.match_dates(dim, index, "index") for dim in index.dims if dim in own_indexes
        }
        if dates:
            for dim, indices in dates.items():
                if indices is not None:
                    index = index.assign_coords({dim: np.arange(index.sizes[dim])})
                    index = index.reindex({dim: indices}).assign_coords({dim: own_indexes[dim]})
            return index.reindex({dim: own_indexes[dim] for dim in dates})
    labels, index_labels = rows.get_index(), get_first_index(index)
    if labels is None or index_labels is None:
        return index
    stamps = rows.get_index_stamps(), get_first_stamps(index)
    indices = match_date_indexes(labels, index_labels, "index", stamps)
    if indices is not None:
        return np.append(np.asarray(index), np.nan)[indices]
    is_counted = hasattr(rows, "coords") and is_default_index(index_labels)
    if index_labels.equals(labels) or (is_counted and labels.dtype.kind != "i"):
        return index
    return (index.to_series() if library_of(index) == "xarray" else index).reindex(labels)


def with_index(
    scores: np.ndarray, rows: Axis, index: Any, weights: np.ndarray | None
) -> np.ndarray:
    """The weighted covariance of each mode with an index, up to a factor."""
    index = as_numbers(rows.arrange(_align_index(index, rows), "index"), "index") * 1.0
    is_shared = ~np.isnan(index) & ~np.isnan(scores[:, 0])
    if len(np.unique(index[is_shared])) < 2:
        raise ValueError(
            "index does not vary over the samples that it shares with the model. Check that its "
            "time labels are those of the fitted data."
        )
    weights = (np.ones(len(index)) if weights is None else weights)[is_shared]
    deviations = index[is_shared] - np.average(index[is_shared], weights=weights)
    return (deviations * weights) @ scores[is_shared].conj()


def factors(sums: np.ndarray, modes: Any) -> np.ndarray:
    """Those that make the chosen modes' sums real and positive."""
    chosen = slice(None) if modes is None else mode_positions(modes, len(sums))
    found = np.ones(len(sums), sums.dtype)
    found[chosen] = np.where(sums == 0, 1, np.sign(sums).conj())[chosen]
    return found
