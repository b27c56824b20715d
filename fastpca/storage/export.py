"""Results as CF netCDF."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from fastpca import __version__
from fastpca.containers.cf.bounds import get_vertex_name, list_vertex_names
from fastpca.inference.outcomes import require_bootstrap_of
from fastpca.inputs.labelling import named_fields
from fastpca.models.prepared import MAPS, MODES, Result
from fastpca.storage.atomic import PathLike, replacing
from fastpca.storage.export_layout import add_cdo_slices, arrange_field, declare_mode_as_level
from fastpca.storage.export_metadata import encode_dataset


def _errors(name: str, estimate: Any, dims: tuple[str, ...]) -> Iterator[Result]:
    yield f"{name}_standard_error", "bootstrap standard error", estimate.standard_error, dims
    if estimate._level and estimate._estimate.dtype.kind != "c":
        yield f"{name}_bias_corrected", "bias-corrected estimate", estimate.bias_corrected, dims
        for end, values in zip(("lower", "upper"), estimate.interval(), strict=True):
            yield (
                f"{name}_{end}",
                f"{end} end of the {100 * estimate._level:g}% interval",
                values,
                dims,
            )


def _rename_conflicts(
    field: xr.DataArray, sizes: dict[Any, int], coords: dict[Any, xr.Variable], suffix: str
) -> xr.DataArray:
    """Rename the dimensions and coordinates that earlier fields have with other values."""
    variables = field.coords.variables

    def get_labels(variables: Any, dim: Any) -> xr.Variable:
        return variables[dim] if dim in variables else xr.Variable([dim], np.arange(sizes[dim]))

    dims = {
        dim
        for dim, size in field.sizes.items()
        if dim in sizes
        and (size != sizes[dim] or not get_labels(variables, dim).equals(get_labels(coords, dim)))
    }
    names = dims | {
        name
        for name, variable in variables.items()
        if name in coords
        and (dims & set(variable.dims) or not _is_same_coordinate(variable, coords[name]))
    }
    new_names = {name: f"{name}_{suffix}" for name in names}
    for name in variables:
        for index, vertex_name in enumerate(list_vertex_names(variables, name)):
            if name in names:
                new_names[vertex_name] = get_vertex_name(new_names[name], index)
            elif new_names.pop(vertex_name, None):  # a shared coordinate has one set of bounds
                field = field.drop_vars(vertex_name)
    return field.rename(new_names) if new_names else field


def _is_same_coordinate(first: xr.Variable, second: xr.Variable) -> bool:
    return first.identical(second) if "grid_mapping_name" in first.attrs else first.equals(second)


def _split_complex(field: xr.DataArray) -> dict[str, xr.DataArray]:
    return {"_real": field.real, "_imag": field.imag} if field.dtype.kind == "c" else {"": field}


def write(
    results: list[tuple[str, str, dict[str, xr.DataArray]]], attrs: dict[str, Any], path: PathLike
) -> None:
    """Write `results`, each of which has a name, a long name, and its fields by their names."""
    source = f"fastpca {__version__}"
    attrs = {"Conventions": "CF-1.11", "source": source, "history": f"Created by {source}"} | attrs
    variables: dict[str, xr.DataArray] = {}
    sizes: dict[Any, int] = {}
    coords: dict[Any, xr.Variable] = {}  # not a Dataset, whose every update takes linear time

    def register_coordinates(field: xr.DataArray) -> None:
        sizes.update(field.sizes)
        for key, variable in field.coords.variables.items():
            coords.setdefault(key, variable)

    for name, long_name, fields in results:
        for label, field in fields.items():
            field = arrange_field(field).assign_attrs(long_name=long_name)
            field = _rename_conflicts(field, sizes, coords, label or name.partition("_")[0])
            register_coordinates(field)
            for suffix, values in _split_complex(field).items():
                variables[f"{name}{label and '_'}{label}{suffix}"] = values
    variables = add_cdo_slices(variables)
    for field in variables.values():  # some copies have a new level
        register_coordinates(field)
    stored = encode_dataset(coords, variables, attrs)
    declare_mode_as_level(stored)
    with replacing(path) as temporary_path:
        stored.to_netcdf(temporary_path, engine="netcdf4")


def results_of(model: Any, bootstrap: Any = None) -> list[tuple[str, str, dict[str, xr.DataArray]]]:
    sides = {"x_": model.x_, "y_": model.y_} if hasattr(model, "x_") else {"": model}
    results = [(model, "", result) for result in model._results()]
    if bootstrap is not None:
        require_bootstrap_of(model, bootstrap, "bootstrap")
        for name in (
            "explained_variance",
            "explained_variance_ratio",
            "singular_values",
            "correlations",
        ):
            if hasattr(bootstrap, name):
                results += [
                    (model, "", result) for result in _errors(name, getattr(bootstrap, name), MODES)
                ]
        text = "share of resamples in which the mode turns away"
        results.append((model, "", ("mixing", text, bootstrap.mixing, MODES)))
    for index, (prefix, side) in enumerate(sides.items()):
        side_results = list(model._results_of(index)) if prefix else []
        if bootstrap is not None:
            side_results += _errors(
                "components", bootstrap.components[index] if prefix else bootstrap.components, MAPS
            )
        results += [(side, prefix, result) for result in side_results]
    return [
        (
            prefix + name,
            text,
            named_fields(owner, values, *(prefix * (dim == "feature") + dim for dim in dims)),
        )
        for owner, prefix, (name, text, values, dims) in results
    ]


def attributes_of(model: Any) -> dict[str, str]:
    title, *notes = model._heading()
    return {"title": title, "comment": "\n".join(notes)}


def _describe_missing_intervals(bootstrap: Any) -> dict[str, str]:
    """A global attribute that says why limits are missing, by mode."""
    if bootstrap is None:
        return {}
    if isinstance(bootstrap.components, tuple):
        statistic, loadings = bootstrap.singular_values, bootstrap.components[0]
    else:
        statistic, loadings = bootstrap.explained_variance, bootstrap.components
    reasons = (statistic if loadings._correction is None else loadings).reasons
    lines = [f"mode {mode}: {reason}" for mode, reason in enumerate(reasons, 1) if reason]
    return {"missing_intervals": "\n".join(lines)} if lines else {}


def to_netcdf(model: Any, path: PathLike, *, bootstrap: Any = None) -> None:
    """Write the maps, scores and variances of a model to a netCDF file.

    Combined fields get one variable each, as in ``components_u``. Complex results are split into
    variables with the suffixes ``_real`` and ``_imag``.

    Parameters
    ----------
    model : estimator
        A fitted model.
    path : str or path-like
        Output path. It may replace earlier results, but not a data file or a saved model.
    bootstrap : result object or None, default=None
        Result of `bootstrap` for this model, which adds standard errors, bias-corrected estimates
        and intervals. The attribute `missing_intervals` says why a mode has none.

    See Also
    --------
    save : Write a model that `load` can read back.

    Examples
    --------
    >>> import xarray as xr
    >>> import fastpca as fp
    >>> from tempfile import TemporaryDirectory
    >>> from fastpca.synthetic import sea_surface
    >>> field, _ = sea_surface(24, 9, 18)
    >>> with TemporaryDirectory() as directory:
    ...     fp.to_netcdf(fp.EOF(2).fit(field), f"{directory}/modes.nc")
    ...     print(xr.load_dataset(f"{directory}/modes.nc")["components"].dims)
    ('mode', 'lat', 'lon')
    """
    if not hasattr(model, "_results"):
        raise TypeError(
            f"model must be a fastpca model, not a {type(model).__name__}. The path comes second."
        )
    model._require_fit()
    results = results_of(model, bootstrap)
    write(results, attributes_of(model) | _describe_missing_intervals(bootstrap), path)
