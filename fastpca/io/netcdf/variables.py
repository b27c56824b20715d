"""The variables of a file, and the choice of those to analyze."""

import posixpath
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import xarray as xr

from fastpca.inputs.fields import time_dims
from fastpca.inputs.flattening import fields_in
from fastpca.io.netcdf.groups import Group


class FileVariable(NamedTuple):
    dataset: xr.Dataset
    name: Hashable


# By the path within the file, such as "sst" or "ocean/sst".
FileVariables = dict[str, FileVariable]


def _decode_dataset(dataset: xr.Dataset, requested: Sequence[str]) -> xr.Dataset:
    dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False, decode_coords="all")
    # Decoding makes a coordinate of a formula term, such as the surface pressure.
    return dataset.reset_coords(set(requested) & set(dataset.coords) - set(dataset.indexes))


def list_variables(groups: dict[str, Group], requested: Sequence[str]) -> FileVariables:
    """Return the data variables of all groups."""
    variables = {}
    for prefix, group in groups.items():
        dataset = _decode_dataset(group.dataset, [posixpath.basename(name) for name in requested])
        for name in dataset.data_vars:
            if name in group.local_names:
                variables[f"{prefix}{name}"] = FileVariable(dataset, name)
    return variables


def _list_fields(path: str, variables: FileVariables, is_series: bool) -> list[str]:
    """Return the variables that could be analyzed, preferring those with a time dimension."""
    datasets = {id(dataset): dataset for dataset, _ in variables.values()}
    field_names = {}
    for key, dataset in datasets.items():
        with suppress(ValueError):
            field_names[key] = fields_in(dataset, path, series=is_series)
    fields = {
        key: dataset[name]
        for key, (dataset, name) in variables.items()
        if name in field_names.get(id(dataset), ())
    }
    if not fields:
        raise ValueError(f"{path} has no numeric variable of two or more dimensions.")
    return [key for key, field in fields.items() if time_dims(field)] or list(fields)


def _match_name(name: Any, available: Sequence[str]) -> list[str]:
    """A name without a group matches in any group, unless the root group has it."""
    if (path := str(name).lstrip("/")) in available:
        return [path]
    return [path for path in available if posixpath.basename(path) == name]


def choose_variables(
    files: dict[str, FileVariables],
    requested: Sequence[str],
    preferred: Sequence[Any],
    option: str,
    is_series: bool,
) -> list[str]:
    """Return the `requested` variables, else the `preferred` ones, else the only field."""
    available = list(dict.fromkeys(name for variables in files.values() for name in variables))
    source = next(iter(files)) + " and the other files" * (len(files) > 1)
    if not requested and all(len(_match_name(name, available)) == 1 for name in preferred):
        requested = preferred
    names = []
    for name in requested:
        matches = _match_name(name, available)
        if not matches:
            raise ValueError(
                f"{option} {name} is not in {source}, which has: {', '.join(available)}."
            )
        if len(matches) > 1:
            raise ValueError(
                f"{option} {name} is in several groups of {source}. Choose one of: "
                f"{', '.join(matches)}."
            )
        names += matches
    for path, variables in files.items() if not requested else ():
        names += _list_fields(path, variables, is_series)
    names = list(dict.fromkeys(names))
    if len(names) > 1 and not requested:
        raise ValueError(
            f"{source} has several fields: {', '.join(names)}. Choose one with {option}, or "
            "repeat it to analyse some together."
        )
    for path, variables in files.items():
        if not set(names) & set(variables):
            raise ValueError(f"{path} has no {' or '.join(names)}. Leave that file out.")
    return names
