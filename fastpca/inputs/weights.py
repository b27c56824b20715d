"""Weights of samples and of variables."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.devices import to_host
from fastpca.containers.cf import areas as cf_areas
from fastpca.inputs import geography
from fastpca.inputs.arrays import as_numbers
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.labels import align_to_labels
from fastpca_kernels.matrices import Array

_OF_SAMPLES = " of the samples"


def _arranged(weights: Any, axis: Axis, name: str) -> np.ndarray:
    values = as_numbers(axis.arrange(weights, name), name)
    if values.dtype.kind == "c":
        raise ValueError(f"{name} must be real numbers, not complex.")
    return values.astype(float)


def check_weights(weights: Array, axis: Axis, name: str) -> Array:
    bad = ~((weights >= 0) & (weights < np.inf))
    if bad.any():
        position = int(bad.argmax())
        raise ValueError(
            f"{name} must be finite and not negative, but is {float(weights[position])} at "
            f"{axis.describe(position)}. Use zero to leave something out."
        )
    if not weights.any():
        raise ValueError(f"{name} is zero everywhere. At least one weight must be positive.")
    return weights


def sample_weights(weights: Any, rows: Axis, name: str = "sample_weight") -> np.ndarray | None:
    if weights is None:
        return None
    layout = rows
    if not hasattr(rows, "coords"):  # unlike for columns, a default index counts as no labels
        layout = Axis(rows.shape)
        weights = align_to_labels(weights, rows.get_index(), name)
    return check_weights(_arranged(weights, layout, name), rows, name)


def get_repeat_counts(sample_weight: Any, weight_type: str | None, rows: Axis) -> np.ndarray | None:
    """`sample_weight` if it counts repeated observations; None if each row is one observation."""
    if weight_type is not None:
        settings.check_choice("weight_type", weight_type, ("frequency", "sampling"))
    if weight_type == "sampling" or (counts := sample_weights(sample_weight, rows)) is None:
        return None
    total = float(counts.sum())
    if weight_type is None:
        raise ValueError(
            f"sample_weight needs a weight_type, because the {rows.size} rows can be {total:g} "
            f"observations or {rows.size}. Pass weight_type='frequency' for counts of repeated "
            "observations, or weight_type='sampling' for survey or importance weights."
        )
    if total < 2:
        raise ValueError(
            f"sample_weight sums to {total:g}, but frequencies must sum to at least 2. Pass "
            "weight_type='sampling' if each row is one observation."
        )
    return counts


def count_observations(weights: np.ndarray, repeat_counts: np.ndarray | None) -> float:
    """Kish's effective sample size, where each row shares its weight among its repeats."""
    is_used = weights > 0
    fractions = weights[is_used] / weights.sum()
    repeats = 1 if repeat_counts is None else repeat_counts[is_used]
    return float(1 / (fractions**2 / repeats).sum())


def _coords(axis: Axis) -> Any:
    return axis.coords.coords if hasattr(axis, "coords") else {}


def _find_valid_cells(table: Table, columns: slice, axis: Axis) -> Any:
    """Return which cells of a field have data in its first, middle or last sample."""
    indices = np.unique([0, table.rows.size // 2, table.rows.size - 1])
    samples = np.asarray(to_host(table.values[indices]))[:, columns]
    return axis.alone(~np.isnan(samples).all(axis=0), "is_valid").variable


def _by_geography(
    name: str, axis: Axis, find_valid_cells: Callable[[], Any] | None = None
) -> tuple[Any, str]:
    settings.check_choice("weights", name, ("auto", "coslat"))
    if name == "auto":
        return cf_areas.compute_area_weights(_coords(axis), find_valid_cells)
    if (latitude := geography.find("latitude", _coords(axis))) is None:
        raise ValueError(
            "weights='coslat' needs a DataArray with a latitude coordinate across its "
            "features, named 'lat' or with units 'degrees_north'. Add one, or pass the weights."
        )
    cf_areas.check_latitude(latitude)
    return np.sqrt(cf_areas.compute_cosine(latitude)), "coslat"


def _is_t_mode(weights: Any, rows: Axis) -> bool:
    """Whether named weights go with the samples, as those are places. A ship's track is not."""
    latitude = geography.find("latitude", _coords(rows)) if isinstance(weights, str) else None
    if latitude is None:
        return False
    from fastpca.inputs.fields import time_dims

    return not set(latitude.dims) & set(time_dims(rows.wrap(np.empty(rows.size), None, "t")))


def frequencies_of(given: Any, weights: Any, rows: Axis) -> np.ndarray | None:
    """The user's sample weights, and in T-mode the areas, whose mean is one."""
    frequencies = sample_weights(given, rows)
    if not _is_t_mode(weights, rows) or (factors := _by_geography(weights, rows)[0]) is None:
        return frequencies
    areas = np.nan_to_num(_arranged(factors, rows, "weights")) ** 2
    return areas / areas.mean() * (1 if frequencies is None else frequencies)


def get_fitted_areas(weights: Any, fitted_rows: Axis | None, rows: Axis) -> np.ndarray | None:
    """The T-mode areas of `rows`, on the scale of the fit if those are among the fitted rows."""
    if fitted_rows is not None:
        with suppress(ValueError):
            areas = fitted_rows.alone(frequencies_of(None, weights, fitted_rows), "area")
            return rows.arrange(areas, "X")
    return frequencies_of(None, weights, rows)


def refuse_t_mode_areas(weighting: str, task: str) -> None:
    if weighs_samples(weighting):
        raise ValueError(
            f"{task} cannot weight the samples by their areas, as T-mode requires. Fit with "
            "weights=None to treat all places alike."
        )


def weighs_samples(weighting: str) -> bool:
    """Whether a kind that `column_weights` has named is that of T-mode."""
    return weighting.endswith(_OF_SAMPLES)


def column_weights(weights: Any, table: Table) -> tuple[np.ndarray | None, str]:
    """One weight for each column, not yet checked, and the name of their kind."""
    if not isinstance(weights, str):
        return (
            (None, "none")
            if weights is None
            else (_arranged(weights, table.columns, "weights"), "given")
        )
    if _is_t_mode(weights, table.rows):
        kind = _by_geography(weights, table.rows)[1]
        return None, kind if kind == "none" else kind + _OF_SAMPLES
    found = [
        (axis, *_by_geography(weights, axis, partial(_find_valid_cells, table, columns, axis)))
        for columns, axis in table.columns.fields
    ]
    kind = ", ".join(dict.fromkeys(kind for *_, kind in found))
    if kind == "none":
        return None, kind
    return np.concatenate(
        [
            np.ones(axis.size) if each is None else _arranged(each, axis, "weights")
            for axis, each, _ in found
        ]
    ), kind


def area_weights(field: Any) -> Any:
    """Return the factors that ``weights="auto"`` applies to the cells of a field.

    They are ``sqrt(cos(latitude))`` on a regular grid, and ``sqrt(area / max(area))`` on other
    grids. Multiply them by other factors, such as the square root of layer thickness, and pass the
    product as `weights`.

    Parameters
    ----------
    field : DataArray or Dataset
        Field with a latitude coordinate or cell areas. Of a Dataset, the largest variable is used.

    Returns
    -------
    DataArray
        The factors, over the grid dimensions on which they depend.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.2.1.
    * North, G.R., Bell, T.L., Cahalan, R.F. and Moeng, F.J. (1982). Sampling errors in the
      estimation of empirical orthogonal functions. *Mon. Weather Rev.*, 110, 699-706.

    Examples
    --------
    >>> import xarray as xr, fastpca as fp
    >>> field = xr.DataArray([[1, 2], [3, 4]], {"level": [850, 500], "lat": [0, 60]})
    >>> thickness = xr.DataArray([100, 400], {"level": [850, 500]})
    >>> (fp.area_weights(field) * thickness**0.5).values.round(2)
    array([[10.  , 20.  ],
           [ 7.07, 14.14]])
    """
    import xarray as xr

    from fastpca.containers.cf.grid import attach_grid
    from fastpca.containers.cf.references import select_field

    if not isinstance(field, xr.DataArray | xr.Dataset):
        raise TypeError(f"field must be a DataArray or Dataset, not a {type(field).__name__}.")
    if isinstance(field, xr.Dataset) and field.data_vars:
        field = select_field(field, max(field.data_vars, key=lambda name: field[name].size))
    if isinstance(field, xr.DataArray):
        field = attach_grid(field)
    weights = cf_areas.compute_area_weights(field.coords)[0]
    if weights is None:
        if (latitude := geography.find("latitude", field.coords)) is None:
            raise ValueError(
                "field has no latitude. Name that coordinate 'lat', or give it CF units."
            )
        weights = xr.ones_like(latitude)
    coords = {
        name: c for name, c in field.coords.items() if c.ndim and set(c.dims) <= set(weights.dims)
    }
    return xr.DataArray(weights.data, coords, weights.dims, "weights")
