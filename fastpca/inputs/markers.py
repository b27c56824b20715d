"""The check of flattened fields for undeclared markers of missing values."""

import numpy as np

from fastpca.backends.devices import is_chunked, is_sparse, namespace
from fastpca.containers.cf.markers import has_marker_between, reject_markers
from fastpca.inputs.axes import Table
from fastpca.inputs.lazy import is_on_dask
from fastpca.operators.moments import Moments
from fastpca_kernels.matrices import Array


def _bound_values(moments: Moments, weights: Array | None) -> tuple[float, float]:
    """No squared deviation exceeds the sum of squares, so the moments bound every value."""
    min_weight = 1.0 if weights is None else float(weights[weights > 0].min())
    xp = namespace(moments.squares)
    centers = (moments.shift + moments.offset).real
    radii = xp.sqrt(moments.squares / min_weight)
    is_known = ~xp.isnan(centers + radii)
    lower = xp.where(is_known, centers - radii, np.inf).min()
    upper = xp.where(is_known, centers + radii, -np.inf).max()
    return float(lower), float(upper)


def check_markers(
    table: Table, moments: Moments | None = None, weights: Array = None, *, is_field: bool = False
) -> None:
    """Refuse a field with a marker such as -9999. Its `moments` usually save reading it.

    xarray data are always checked, and other containers if `is_field`.
    """
    is_field = is_field or hasattr(table.columns.fields[0][1], "attrs")
    # The Dask chunks of xarray data are checked as they are computed.
    if not is_field or is_on_dask(table.values) or is_sparse(table.values):
        return
    with np.errstate(invalid="ignore", over="ignore"):
        if moments is not None and not has_marker_between(*_bound_values(moments, weights)):
            return
    values = table.values.shared.store.values if is_chunked(table.values) else table.values
    for span, axis in table.columns.fields:
        attrs = (axis.attrs or {}) if hasattr(axis, "attrs") else None
        reject_markers(values[:, span], getattr(axis, "name", None), attrs)
