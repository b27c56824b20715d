"""The schema declares all the state of every model, and a file must match it."""

import dataclasses
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from manifests import read_model_file, walk_objects, write_model_file
from saved_models import CASES, X, build_model

import fastpca as fp
from fastpca.io.schema import SCHEMAS, find_schema
from fastpca.io.schema.models import MODEL_SCHEMAS

get_model = cache(build_model)  # these tests modify no model
EXPORTED_MODELS = [name for name in fp.__all__ if hasattr(getattr(fp, name), "get_params")]


def get_saved_attributes(model):
    """An attribute that is None and one that is absent are stored alike."""
    unsaved = find_schema(model).unsaved
    attributes = model._state()
    if "n_components_" not in attributes:  # partial_fit leaves those of an earlier solve
        unsaved += tuple(attribute.name for attribute in find_schema(model).keys.values())
    return {
        name: value
        for name, value in attributes.items()
        if value is not None and name not in (*unsaved, "_stream")
    }


def assert_identical(actual, expected, name):
    assert isinstance(actual, pd.Index if isinstance(expected, pd.Index) else type(expected)), name
    if hasattr(expected, "get_params"):
        assert_identical(get_saved_attributes(actual), get_saved_attributes(expected), name)
    elif dataclasses.is_dataclass(expected):
        assert_identical(vars(actual), vars(expected), name)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), name
        for key in expected:
            assert_identical(actual[key], expected[key], f"{name}.{key}")
    elif isinstance(expected, list | tuple):
        assert_identical(dict(enumerate(actual)), dict(enumerate(expected)), name)
    elif isinstance(expected, xr.DataArray | xr.Dataset):
        assert actual.identical(expected), name
    elif isinstance(expected, pd.Index | pd.Series | pl.Series):
        assert (actual.equals(expected), actual.dtype) == (True, expected.dtype), name
    elif isinstance(expected, np.random.Generator | np.random.RandomState):
        assert actual.random() == expected.random(), name
    else:
        np.testing.assert_array_equal(actual, expected, name, strict=True)


@pytest.mark.parametrize("name", EXPORTED_MODELS)
def test_exported_model_has_schema_with_its_parameters(name):
    model = getattr(fp, name)()
    schema = find_schema(model)
    assert schema is not None, f"Declare {name} in fastpca/io/schema/models.py."
    assert sorted(schema.parameters) == sorted(model.get_params(deep=False))


@pytest.mark.parametrize("name", CASES)
def test_round_trip_restores_every_attribute(name, path):
    fp.save(get_model(name), path)
    assert_identical(fp.load(path), get_model(name), name)


def test_cases_give_every_declared_key_a_value(path):
    """So that the round trip and the saved files cover the whole schema."""
    fitted_tags = set()
    keys_with_values = set()
    for name in CASES:
        fp.save(get_model(name), path)
        for node in walk_objects(read_model_file(path)[0]):
            if "$type" in node and (state := node.get("state", node)):
                fitted_tags.add(node["$type"])
                keys_with_values |= {key for key, value in state.items() if value is not None}
    assert {schema.tag for schema in SCHEMAS} - fitted_tags == set(), "Add to saved_models.CASES."
    assert {key for schema in SCHEMAS for key in schema.keys} - keys_with_values == set()


def test_tags_and_keys_are_unique_and_contain_no_python_names():
    assert len({schema.tag for schema in SCHEMAS}) == len(SCHEMAS)
    assert len({schema.class_name for schema in SCHEMAS}) == len(SCHEMAS)
    word = r"[a-z]+(_[a-z]+)*"
    for schema in SCHEMAS:
        assert len({attribute.name for attribute in schema.keys.values()}) == len(schema.keys)
        for name in (schema.tag, *schema.keys):
            assert re.fullmatch(rf"({word}\.)?{word}", name), name


@pytest.mark.parametrize("attribute", ["_cache", "extra_", "transform"])
def test_undeclared_attribute_is_an_error(attribute, path):
    model = fp.Rotated(fp.PCA(2)).fit(X)
    setattr(model.model, attribute, 1)
    with pytest.raises(TypeError, match=rf"PCA has the attributes \['{attribute}'\].*schema"):
        fp.save(model, path)
    assert not path.exists()


def test_subclass_is_not_saved_as_its_base(path):
    with pytest.raises(TypeError, match="must be a fastpca model, not a PCA"):
        fp.save(type("PCA", (fp.PCA,), {})(2).fit(X), path)


def test_every_unknown_or_missing_key_is_an_error(path):
    fp.save(get_model("rotated_eof"), path)
    manifest, arrays = read_model_file(path)
    records = [node for node in walk_objects(manifest) if len(node) > 1]
    assert len(records) > 10
    for record in records:
        for key in [*record, "unknown"]:
            original = dict(record)
            if record.pop(key, ...) is ...:
                record[key] = None
            write_model_file(path, manifest, arrays)
            with pytest.raises(ValueError, match="is damaged") as error:
                fp.load(path)
            assert key == "$type" or f"'{key}'" in str(error.value)
            record.clear()
            record.update(original)


@pytest.mark.parametrize(
    ("key", "node", "message"),
    [
        ("preprocessor.mean", None, "pca.preprocessor.mean must be a numeric array"),
        ("preprocessor.mean", {"$array": "short"}, "mean has 1 features, but other keys have 6"),
        ("projection.components", {"$array": "short"}, r"has shape \(1,\), but needs 2"),
        ("n_components", 2, "has 3 modes, but other keys have 2"),
        ("solver_info", {"$type": "array_labels", "shape": [1]}, "must be solver_info"),
        ("solver_info", {"$type": "Popen"}, "unknown type 'Popen'"),
    ],
)
def test_value_of_wrong_type_or_shape_is_an_error(key, node, message, path):
    fp.save(get_model("pca"), path)
    manifest, arrays = read_model_file(path)
    manifest["model"]["state"][key] = node
    write_model_file(path, manifest, arrays | {"short": np.zeros(1)})
    with pytest.raises(ValueError, match=message):
        fp.load(path)


def test_loading_does_not_depend_on_class_defaults(path):
    fp.save(get_model("pca"), path)
    [schema] = [schema for schema in MODEL_SCHEMAS if schema.tag == "pca"]
    expected = {name for name, _, may_be_absent in schema.keys.values() if not may_be_absent}
    assert expected - vars(fp.load(path)).keys() == set()
