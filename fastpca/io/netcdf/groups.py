"""Groups (CF 2.7): the variables of other groups that a group's variables refer to."""

import posixpath
from collections.abc import Hashable
from pathlib import PurePosixPath
from typing import NamedTuple

import xarray as xr

_REFERENCE_ATTRIBUTES = ("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures")


class Group(NamedTuple):
    dataset: xr.Dataset  # undecoded, with the variables and attributes that are in scope
    local_names: frozenset[Hashable]


def _add_variable(variables: dict[Hashable, xr.Variable], name: Hashable, new: xr.Variable) -> None:
    """Add a variable unless a nearer one has its name, or its dimensions have other sizes."""
    if name not in variables and all(
        variable.sizes.get(dim, size) == size
        for variable in variables.values()
        for dim, size in new.sizes.items()
    ):
        variables[name] = new.to_base_variable()


def _resolve_paths(
    variables: dict[Hashable, xr.Variable], group_path: str, datasets: dict[str, xr.Dataset]
) -> None:
    """Add the variables that attributes name by path, and shorten those paths to names."""
    for variable in list(variables.values()):
        for key in _REFERENCE_ATTRIBUTES:
            references = variable.attrs.get(key)
            if not (isinstance(references, str) and "/" in references):
                continue
            for reference in references.split():
                path = posixpath.normpath(posixpath.join(group_path, reference))
                parent, name = posixpath.split(path)
                if parent in datasets and name in datasets[parent].variables:
                    _add_variable(variables, name, datasets[parent].variables[name])
            variable.attrs[key] = " ".join(map(posixpath.basename, references.split()))


def _resolve_group(group_path: str, datasets: dict[str, xr.Dataset]) -> Group:
    dataset = datasets[group_path]
    variables = {name: item.to_base_variable() for name, item in dataset.variables.items()}
    attrs = dict(dataset.attrs)
    _resolve_paths(variables, group_path, datasets)
    for parent in map(str, PurePosixPath(group_path).parents):
        attrs = datasets[parent].attrs | attrs
        for name, variable in datasets[parent].variables.items():
            _add_variable(variables, name, variable)
    # The "lateral search" finds coordinate variables in any other group.
    for other_path in sorted(datasets, key=lambda path: path.count("/")):
        for dim in set(dataset.dims) & set(datasets[other_path].indexes):
            _add_variable(variables, dim, datasets[other_path].variables[dim])
    return Group(xr.Dataset(variables, attrs=attrs), frozenset(dataset.variables))


def resolve_groups(datasets: dict[str, xr.Dataset]) -> dict[str, Group]:
    """Return each group by the prefix of its variables' paths, such as "" or "ocean/"."""
    if len(datasets) == 1:
        (dataset,) = datasets.values()
        return {"": Group(dataset, frozenset(dataset.variables))}
    return {
        f"{path}/".lstrip("/"): _resolve_group(path, datasets)
        for path, dataset in datasets.items()
        if dataset.variables
    }
