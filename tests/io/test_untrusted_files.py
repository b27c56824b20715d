"""An edited file yields only a model, opens no other path, and stays within the memory limit."""

import builtins
import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from manifests import read_model_file, walk_objects, write_model_file
from saved_models import X

import fastpca as fp

MEMORY_LIMIT = 2_000_000
BYTES = {"$array": "bytes"}
LAZY_RANGE = {"$range": [0, 3_000_000, 1]}


def write_parameter(path, node, **arrays):
    """Write a valid file of an unfitted PCA, but with `node` as its weights."""
    fp.save(fp.PCA(), path)
    manifest = read_model_file(path)[0]
    manifest["model"]["parameters"]["weights"] = node
    write_model_file(path, manifest, arrays, np.savez_compressed)


def assert_refused_within_limit(path, error_type, message):
    tracemalloc.start()
    try:
        with fp.config(memory=MEMORY_LIMIT), pytest.raises(error_type, match=message):
            fp.load(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < MEMORY_LIMIT


@pytest.mark.parametrize(
    ("version", "node"),
    [
        (3, [1, 2]),
        (3, {"kind": "objects", "parts": [[-1], {"kind": "range", "parts": [0, 3_000_000, 1]}]}),
        (4, None),
        (4, "$type"),
        (4, {"$tuple": []}),
        (4, {"$type": "array_labels", "shape": [3]}),
    ],
)
def test_file_without_a_model_is_refused(version, node, path):
    write_model_file(path, {"format": "fastpca model", "version": version, "model": node}, {})
    assert_refused_within_limit(path, ValueError, "is damaged")


@pytest.mark.parametrize("version", [0, -1, True, 3.5, "4", None])
def test_invalid_version_is_refused(version, path):
    fp.save(fp.PCA(), path)
    write_model_file(path, read_model_file(path)[0] | {"version": version}, {})
    with pytest.raises(ValueError, match="the version is"):
        fp.load(path)


@pytest.mark.parametrize(
    "node",
    [
        {"$object_array": [[-1], LAZY_RANGE]},
        {"$index": [LAZY_RANGE, "object", None]},
        {"$variable": [["x"], LAZY_RANGE, {"$dict": []}, {"$dict": []}]},
        {"$index": [BYTES, "str", None]},
        {"$polars_series": ["x", {"$object_array": [[100], [BYTES] * 100]}]},
        [[]] * 40_000,
        {"$array": "large"},
    ],
    ids=["objects", "index", "variable", "labels", "shared array", "manifest", "compressed array"],
)
def test_small_file_cannot_allocate_beyond_the_limit(node, path):
    large_size = 10**7 if node == {"$array": "large"} else 0
    write_parameter(path, node, bytes=np.ones(10**5, np.uint8), large=np.zeros(large_size, bool))
    assert path.stat().st_size < 20_000
    assert_refused_within_limit(path, MemoryError, r"Loading .* needs about")


@pytest.mark.parametrize(
    "node",
    [
        {"$index": [{"$array": "few"}, "U10000000", None]},
        {"$index": [{"$array": "few"}, "interval[V10000000, right]", None]},
        {"$variable": [["x"], ["a" * 20_000, *"b" * 1000], {"$dict": []}, {"$dict": []}]},
    ],
    ids=["text dtype", "interval dtype", "padded text"],
)
def test_wide_dtype_is_refused(node, path):
    write_parameter(path, node, few=np.zeros(3))
    assert_refused_within_limit(path, ValueError, "is damaged")


def test_array_with_empty_items_is_refused(path):
    write_parameter(path, {"$array": "empty"})
    with zipfile.ZipFile(path, "a") as archive, archive.open("empty.npy", "w") as member:
        header = {"descr": "<U0", "fortran_order": False, "shape": (10**9,)}
        np.lib.format.write_array_header_1_0(member, header)
    assert_refused_within_limit(path, ValueError, "empty has 0 bytes")


def test_large_zip_directory_is_refused(path):
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(8000):
            archive.writestr(str(index), b"")
    assert_refused_within_limit(path, MemoryError, r"Loading .* needs about")


def test_unbounded_decompressor_is_refused(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("manifest.npy", b"")
    assert_refused_within_limit(path, ValueError, "compression method 12")


def test_pickled_array_is_refused(path):
    write_parameter(path, {"$array": "pickled"}, pickled=np.array([{}]))
    with pytest.raises(ValueError, match="is damaged"):
        fp.load(path)


def test_deep_nesting_is_refused(path):
    write_parameter(path, "nested")
    text = json.dumps(read_model_file(path)[0]).replace('"nested"', "[" * 5000 + "]" * 5000)
    with path.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(text.encode(), np.uint8))
    with pytest.raises(ValueError, match="is damaged"):
        fp.load(path)


@pytest.mark.parametrize(
    "dtype",
    [
        "datetime64[ns, dateutil/{}]",
        "datetime64[ns, {}]",
        "datetime64[ns, dateutil/marker]",
        "datetime64[ns, ../marker]",
        "interval[datetime64[ns, dateutil/{}], right]",
        "timestamp[ns, tz=dateutil/{}][pyarrow]",
    ],
)
def test_time_zone_cannot_name_a_path(dtype, path, monkeypatch):
    marker_path = path.with_name("marker")
    marker_path.touch()
    node = {"$index": [{"$array": "times"}, dtype.format(marker_path), None]}
    write_parameter(path, node, times=np.zeros(1, "M8[ns]"))
    opened = []
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", lambda file, *args, **options: opened.append(file))
        with pytest.raises(ValueError, match="unsupported dtype"):
            fp.load(path)
    assert opened == []


def test_time_zone_that_could_not_be_loaded_is_not_saved(path):
    times = pd.date_range("2020", periods=len(X), tz="dateutil/Europe/Paris")
    with pytest.raises(TypeError, match="name time zones as in 'Europe/Paris'"):
        fp.save(fp.EOF(2).fit(pd.DataFrame(X, times)), path)


@pytest.mark.parametrize(
    "generator",
    [
        np.random.RandomState(0),
        np.random.RandomState(np.random.Philox(0)),
        np.random.Generator(np.random.MT19937(0)),
        np.random.Generator(np.random.Philox(0)),
    ],
    ids=["legacy", "legacy Philox", "MT19937", "Philox"],
)
@pytest.mark.filterwarnings("ignore:get_state and legacy")
def test_generator_position_out_of_range_is_refused(generator, path):
    fp.save(fp.PCA(random_state=generator), path)
    assert fp.load(path).random_state.random() == generator.random()
    manifest, arrays = read_model_file(path)
    for node in walk_objects(manifest):
        for item in node.get("$dict", []):
            if item[0] in ("pos", "buffer_pos"):
                item[1] = -(10**8)
        if "$tuple" in node:
            node["$tuple"][2] = -(10**8)
    write_model_file(path, manifest, arrays)
    with pytest.raises(ValueError, match="position of a random generator"):
        fp.load(path)
