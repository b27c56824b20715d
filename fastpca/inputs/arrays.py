"""Arrays, masked arrays and sparse matrices, taken as they are wherever possible."""

import sys
from typing import Any

import numpy as np

from fastpca.backends import resources
from fastpca.backends.devices import adopt, is_on_device
from fastpca.inputs import lazy
from fastpca.inputs.axes import Axis, Table
from fastpca.operators.centered import result_type


def library_of(value: Any) -> str:
    """The labelled-data library that a value belongs to, found without importing any."""
    if type(value) is np.ndarray:
        return ""
    for library, kinds in (
        ("pandas", ("DataFrame", "Series")),
        ("polars", ("DataFrame", "Series", "LazyFrame")),
        ("xarray", ("DataArray", "Dataset")),
    ):
        module = sys.modules.get(library)
        if module and isinstance(value, tuple(getattr(module, kind, ()) for kind in kinds)):
            return library
    return ""


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    for value in values.flat:
        if isinstance(value, str | bytes):
            raise ValueError(f"{name} holds text, such as {value!r}. Convert it to numbers first.")
    is_complex = any(isinstance(value, complex | np.complexfloating) for value in values.flat)
    try:
        return values.astype(complex if is_complex else float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold only numbers: {error}.") from None


def as_numbers(X: Any, name: str) -> Any:
    """An array of real or complex numbers of any shape. Masked entries become NaN."""
    if (type(X) is np.ndarray and X.dtype.kind == "f") or is_on_device(X := adopt(X)):
        return X
    X = lazy.compute(X, name)
    if hasattr(X, "__dask_graph__"):  # such as a DataArray
        resources.require_memory(getattr(X, "nbytes", 0), f"Loading {name}", "Select a part of it.")
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if values.dtype.kind == "O":
        values = _from_objects(values, name)
    if values.dtype.kind not in "biufc":
        kind = "text" if values.dtype.kind in "SUT" else f"values of type {values.dtype}"
        raise ValueError(f"{name} holds {kind}, but must hold numbers. Convert it first.")
    if values.dtype.kind == "b":  # which the compiled kernels cannot read
        values = values.view(np.uint8)
    if np.ma.isMaskedArray(X) and X.mask.any():
        return np.where(X.mask, np.array(np.nan, result_type(values.dtype)), values)
    return values


def _sparse(X: Any) -> Any:
    X = X if X.format in ("csr", "csc") else X.tocsr()
    if not X.has_canonical_format:  # repeated entries would spoil the sums of squares
        X = X.copy()
        X.sum_duplicates()
    return X


def check_shape(shape: tuple[int, ...], name: str, many_dimensions: bool) -> None:
    if len(shape) < 2 or (len(shape) > 2 and not many_dimensions):
        remedy = (
            "Reshape your data with reshape(-1, 1) for one variable, or reshape(1, -1) for one "
            "sample."
            if len(shape) < 2
            else "Reshape it, or use fp.EOF for a field."
        )
        raise ValueError(
            f"{name} must be a matrix of samples by variables, not of shape {shape}. {remedy}"
        )
    if 0 in shape:
        kind = "feature" if shape[0] else "sample"
        raise ValueError(
            f"{name} is empty: it has 0 {kind}(s) (shape={shape}) while a minimum of 1 is "
            "required. Check the selection that produced it."
        )


def from_array(X: Any, name: str, many_dimensions: bool) -> Table:
    """With `many_dimensions`, every dimension after the first is flattened into the columns."""
    libraries = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    is_sparse = type(X) is not np.ndarray and any(each and each.issparse(X) for each in libraries)
    if type(X) is not np.ndarray and lazy.is_dask(X := lazy.as_lazy(X, name)):
        check_shape(X.shape, name, many_dimensions)
        return Table(lazy.from_dask([X], 1, name), Axis(X.shape[:1]), Axis(X.shape[1:]))
    values = X if is_sparse else as_numbers(X, name)
    shape = values.shape
    check_shape(shape, name, many_dimensions)
    values = _sparse(values) if is_sparse else lazy.from_map(values.reshape(shape[0], -1))
    return Table(values, Axis(shape[:1]), Axis(shape[1:]))
