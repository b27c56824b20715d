"""What the models need for the units of their fields."""

from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inputs.axes import Axis
from fastpca_kernels.matrices import Array


def estimate_levels(means: Array, variances: Array, mask: Array) -> np.ndarray:
    """Return a typical fitted value of each feature, and NaN for a masked one."""
    is_uncentered = variances is not None and not means.any()
    return np.where(to_host(mask), np.nan, to_host(variances**0.5 if is_uncentered else means))


def _find_field_conversions(columns: Axis) -> tuple[list[str], list[Any]]:
    """Return the distinct units, and each field's conversion to the first, or None if it has none.

    Both lists are empty unless the fields have at least two spellings of their units.
    """
    if len(columns.fields) == 1:
        return [], []
    from fastpca.containers.cf.units import find_conversion, get_units  # imports xarray

    units = [get_units(getattr(axis, "attrs", None)) for _, axis in columns.fields]
    known_units = list(dict.fromkeys(filter(None, units)))
    if len(known_units) < 2:
        return [], []
    target = known_units[0]
    return known_units, [find_conversion(field_units or target, target) for field_units in units]


def weight_by_units(
    weights: np.ndarray | None, columns: Axis, is_centered: bool
) -> np.ndarray | None:
    """Return `weights` times the factors that convert each field to the units of the first.

    The values are not converted, so maps and reconstructions keep each field's own units.
    """
    known_units, conversions = _find_field_conversions(columns)
    if not conversions:
        return weights
    factors = np.ones(columns.size)
    for (span, _), conversion in zip(columns.fields, conversions, strict=True):
        # Centering removes the offset between temperature scales.
        if conversion is None or (conversion.offset and not is_centered):
            raise ValueError(
                f"The fields have different units ({', '.join(known_units)}), so the result would "
                "depend on the choice of units. Pass standardize='field' (eof --balance) to give "
                "each field the same variance, standardize=True (--standardize) for each feature, "
                "or weights with one item for each field."
            )
        factors[span] = conversion.scale
    if (factors == 1).all():
        return weights
    return factors if weights is None else weights * factors


def require_common_units(columns: Axis, model_name: str, *, can_standardize: bool) -> None:
    """Raise unless all fields have the same units, for a model that does not convert them."""
    known_units, conversions = _find_field_conversions(columns)
    for conversion in conversions:
        if conversion is None or conversion.scale != 1 or conversion.offset:
            raise ValueError(
                f"The fields have different units ({', '.join(known_units)}), so the result of "
                f"{model_name} would depend on the choice of units. "
                + ("Pass standardize=True, or convert" if can_standardize else "Convert")
                + " or scale them to one unit first."
            )
