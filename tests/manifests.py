"""Reading and writing the contents of a model file, without fastpca."""

import json

import numpy as np


def read_model_file(path):
    """Return the manifest, and the other arrays by name."""
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def write_model_file(path, manifest, arrays, savez=np.savez):
    with path.open("wb") as file:
        savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def walk_objects(node):
    """Yield every JSON object in a tree."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from walk_objects(item)
