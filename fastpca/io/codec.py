"""Conversion between models and JSON trees that refer to arrays.

A node is a JSON scalar, a list, or one of these objects:

- ``{"$array": name}``: an array of the archive
- ``{"$<kind>": parts}``: a value that `values` builds
- ``{"$type": tag, ...}``: a model or component that `schema` declares
- any other: a `Record`
"""

from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.io import values
from fastpca.io.archive import ArchiveReader, MemoryBudget
from fastpca.io.records import TYPE_KEY, Record
from fastpca.io.schema import find_schema, get_schema


class Encoder:
    """Converts values to nodes, and collects their arrays by name in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names_by_id: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        value = to_host(value)
        if type(value) is list:
            return [self.encode(item) for item in value]
        if isinstance(value, Record):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
            array = np.asarray(value)
            name = self._names_by_id.setdefault(id(array), f"array{len(self.arrays)}")
            self.arrays[name] = array
            return {"$array": name}
        if (schema := find_schema(value)) is not None:
            return self.encode(schema.export_record(value))
        kind, parts = values.split_value(value)
        return {f"${kind}": self.encode(list(parts))}


def decode(node: Any, archive: ArchiveReader, budget: MemoryBudget) -> Any:
    if isinstance(node, list):
        return [decode(item, archive, budget) for item in node]
    if not isinstance(node, dict):
        return node
    if TYPE_KEY in node or not any(key.startswith("$") for key in node):
        schema = get_schema(node[TYPE_KEY]) if TYPE_KEY in node else None
        record = Record({key: decode(item, archive, budget) for key, item in node.items()})
        return record if schema is None else schema.build_object(record)
    [(key, content)] = node.items()
    if key == "$array":
        return archive.read_array(content)
    if not isinstance(content, list):
        raise TypeError(f"the parts of {key} are not a list")
    kind = key.removeprefix("$")
    parts = decode(content, archive, budget)
    budget.reserve(values.estimate_label_bytes(kind, parts))
    return values.build_value(kind, parts)
