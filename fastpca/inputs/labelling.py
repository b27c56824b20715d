"""Any labelled result as DataArrays on the host, for files and figures."""

from typing import Any

import numpy as np
import xarray as xr

from fastpca.backends.devices import to_host
from fastpca.inputs.arrays import library_of


def _as_field(values: Any, dims: tuple[str, ...]) -> xr.DataArray:
    if isinstance(values, xr.DataArray):
        return values.copy(data=to_host(values.data))
    array = np.asarray(to_host(values))
    if (
        library_of(values) == "pandas"
        and values.index.nlevels > 1
        and set(values.index.names) < set(dims)
    ):
        levels = [values.index.get_level_values(name).unique() for name in values.index.names]
        axes = [*levels, *values.axes[1:]]
        coords = {dim: np.asarray(each) for dim, each in zip(dims, axes, strict=False)}
        return xr.DataArray(array.reshape([len(each) for each in axes]), coords)
    dims = dims[: array.ndim]  # a single series has no features
    if array.ndim > len(dims):
        dims = (*dims[:-1], *(f"{dims[-1]}_{i}" for i in range(array.ndim - len(dims) + 1)))
    labels = dict(zip(dims, values.axes, strict=True)) if library_of(values) == "pandas" else {}
    if library_of(values) == "polars" and array.ndim == 2:
        labels[dims[1]] = values.columns
    coords = {dim: np.asarray(each) for dim, each in labels.items()}
    if "mode" in dims:
        coords["mode"] = np.arange(1, array.shape[dims.index("mode")] + 1)
    return xr.DataArray(array, coords, dims)


def as_fields(values: Any, *dims: str) -> dict[str, xr.DataArray]:
    """By the name of each combined field, or "" for a single one. `dims` name an array's axes."""
    if isinstance(values, xr.Dataset):
        return {str(name): _as_field(each, dims) for name, each in values.data_vars.items()}
    if isinstance(values, list):
        return {str(i): _as_field(each, dims) for i, each in enumerate(values, 1)}
    return {"": _as_field(values, dims)}


def named_fields(model: Any, values: Any, *dims: str) -> dict[str, xr.DataArray]:
    """As `as_fields`, for a result over a model's features, whose names a list does not carry."""
    fields = as_fields(values, *dims)
    if not isinstance(values, list):
        return fields
    names = [axis.name for _, axis in model._columns.fields]
    if None not in names and len(set(names)) == len(names):
        return dict(zip(map(str, names), fields.values(), strict=True))
    return fields
