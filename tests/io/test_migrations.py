"""Files of every format version load, and give the outputs that their own release gave."""

import copy
import json
import tarfile

import pytest
from manifests import read_model_file, write_model_file
from numpy.testing import assert_allclose
from saved_models import CASES, extract_numbers, get_archive_path, record_outputs

import fastpca as fp
from fastpca.io.migrations import migrate_model
from fastpca.io.model_file import VERSION

VERSIONS = range(1, VERSION + 1)


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    for version in VERSIONS:
        with tarfile.open(get_archive_path(version)) as archive:
            archive.extractall(directory / str(version), filter="data")
    return directory


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (version, name)
        for name, case in CASES.items()
        for version in range(case.first_version, VERSION + 1)
    ],
)
def test_saved_model_gives_recorded_outputs(version, name, saved_directory):
    model_path = saved_directory / str(version) / f"{name}.fastpca"
    expected = json.loads(model_path.with_suffix(".json").read_text())
    actual = record_outputs(fp.load(model_path), CASES[name], expected)
    assert expected.keys() - actual.keys() == set()
    tolerance = 1e-5 if "float32" in name else 1e-7
    for key, value in expected.items():
        if isinstance(value, str):
            assert actual[key] == value, key
        else:
            assert_allclose(actual[key], value, rtol=tolerance, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("version", VERSIONS[:-1])
def test_old_model_can_be_saved_again(version, saved_directory, path):
    for model_path in (saved_directory / str(version)).glob("*.fastpca"):
        model = fp.load(model_path)
        fp.save(model, path)
        assert extract_numbers(str(fp.load(path))) == extract_numbers(str(model)), model_path.name


def test_migration_does_not_modify_its_argument(saved_directory):
    tree = read_model_file(saved_directory / "3/rotated_eof.fastpca")[0]["model"]
    original = copy.deepcopy(tree)
    assert migrate_model(tree, 3)["$type"] == "rotated"
    assert tree == original


def test_user_attributes_survive_migration_and_saving(tmp_path):
    migrated = fp.load(get_archive_path(3).with_name("user-attributes-3.fastpca"))
    fp.save(migrated, tmp_path / "model")
    for model in (migrated, fp.load(tmp_path / "model")):
        assert model.period == "1979-2020"
        assert model.metadata == {"run": 7}
        assert_allclose(model.components_, [[0.6, 0.8]])


@pytest.mark.parametrize("name", ["transform", "components_", "_stream", "__class__", "whiten"])
def test_user_attribute_cannot_replace_model_state(name, tmp_path):
    path = tmp_path / "model"
    fp.save(fp.PCA(1), path)
    manifest, arrays = read_model_file(path)
    manifest["model"]["user_attributes"] = {"$dict": [[name, 1]]}
    write_model_file(path, manifest, arrays)
    with pytest.raises(ValueError, match="reserved name"):
        fp.load(path)
