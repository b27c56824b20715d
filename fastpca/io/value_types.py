"""The types of the values in a record."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fastpca.backends.devices import is_on_device
from fastpca.io.records import Schema, ValueType


def _is_numeric_array(value: Any) -> bool:
    return (isinstance(value, np.ndarray) or is_on_device(value)) and value.dtype.kind in "biufc"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or (_is_numeric_array(value) and value.ndim == 0)


def expect_array(*dims: str | None) -> ValueType:
    """A numeric array with these dimensions. None stands for any size."""
    return ValueType("a numeric array", _is_numeric_array, dims)


def expect_size(dim: str) -> ValueType:
    return ValueType("an integer", INTEGER.accepts, (dim,), lambda value: (value,))


def expect_sequence(item_type: ValueType) -> ValueType:
    """A list or tuple."""
    return ValueType(
        f"a sequence, each item {item_type.description}",
        lambda value: isinstance(value, list | tuple) and all(map(item_type.accepts, value)),
    )


def expect_tuple(**item_types: ValueType) -> ValueType:
    """A tuple whose items are stored under these keys."""
    return ValueType(
        f"a tuple of {', '.join(item_types)}",
        lambda value: type(value) is tuple and len(value) == len(item_types),
        item_keys=item_types,
    )


def expect_instance(*schemas: Schema, dim: str | None = None) -> ValueType:
    """An object of one of the schemas. `dim` names its ``size``."""
    return ValueType(
        " or ".join(schema.tag for schema in schemas),
        lambda value: any(schema.describes(value) for schema in schemas),
        () if dim is None else (dim,),
        lambda value: (value.size,),
    )


def _make_builtin_type(description: str, classes: Any) -> ValueType:
    return ValueType(description, lambda value: isinstance(value, classes))


ANY = _make_builtin_type("any value", object)
NONE = _make_builtin_type("None", type(None))
BOOLEAN = _make_builtin_type("a boolean", bool | np.bool_)
INTEGER = _make_builtin_type("an integer", Integral)
TEXT = _make_builtin_type("text", str)
DICT = _make_builtin_type("a dict", dict)
LABEL_ARRAY = _make_builtin_type("an array", np.ndarray)
NUMBER = ValueType("a number", _is_number)
ARRAY = expect_array()
