"""The one interpretation of a field's metadata, shared by the models and the commands."""

import xarray as xr

from fastpca.containers.cf.grid import attach_grid
from fastpca.containers.cf.markers import reject_packed_markers
from fastpca.containers.cf.missing_values import mask_missing_values
from fastpca.containers.cf.time_coordinates import decode_time

_PACKING = {"scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"}


def _unpack_values(field: xr.DataArray) -> xr.DataArray:
    if not _PACKING & set(field.attrs):  # which stay there with mask_and_scale=False
        return field
    variable = field.variable.copy(deep=False)
    variable.encoding = {}  # xarray refuses an attribute that the encoding has too
    packed = xr.Dataset({"field": variable})
    decoded = xr.decode_cf(packed, decode_times=False, decode_coords=False, decode_timedelta=False)
    encoding = decoded["field"].encoding
    if field.dtype.kind == "f" and "scale_factor" not in encoding:
        del encoding["dtype"]  # would claim that the values are those of a file
    unpacked = xr.DataArray(decoded["field"].variable, field.coords, name=field.name)
    unpacked.encoding = field.encoding | encoding
    return unpacked


def decode_field(field: xr.DataArray) -> xr.DataArray:
    """Apply the field's CF metadata. A second call changes nothing."""
    field = attach_grid(decode_time(field))
    return reject_packed_markers(mask_missing_values(_unpack_values(field)))
