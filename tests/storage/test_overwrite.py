"""No output replaces an input, and a killed writer leaves nothing for good."""

import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import make_field, read_files, run_python

import fastpca as fp
from fastpca.storage.atomic import replacing

FIELD = make_field()
FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 3)), columns=list("abc"))
DATA_WRITERS = {
    "field.nc": FIELD.to_netcdf,
    "classic": lambda path: FIELD.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "table.csv": FRAME.to_csv,
    "table.parquet": FRAME.to_parquet,
    "table.xlsx": FRAME.to_excel,
    "matrix.npy": lambda path: np.save(path, FRAME),
    "matrices.npz": lambda path: np.savez(path, X=FRAME),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def writers():
    model = fp.EOF(2).fit(FIELD)
    return {
        "save": lambda path: fp.save(model, path),
        "to_netcdf": lambda path: fp.to_netcdf(model, path),
        "report": fp.report(FRAME).save,
    }


def assert_refused(write, path, message):
    expected = read_files()
    with pytest.raises((ValueError, FileExistsError), match=message):
        write(path)
    assert read_files() == expected


@pytest.mark.parametrize("name", DATA_WRITERS)
def test_data_files_are_not_replaced(name, writers):
    DATA_WRITERS[name](name)
    for write in writers.values():
        assert_refused(write, name, "which may be an input. Choose another name, or delete")


@pytest.mark.parametrize("name", ["output", "output.txt", "output.npz"])
@pytest.mark.parametrize("writer", ["save", "to_netcdf", "report"])
def test_empty_files_and_earlier_outputs_are_replaced(writer, name, writers):
    Path(name).touch()
    for _ in range(2):
        previous_inode = os.stat(name).st_ino
        writers[writer](name)
        assert os.stat(name).st_ino != previous_inode
    assert os.listdir() == [name]


def test_only_a_model_replaces_a_model(writers):
    writers["save"]("model")
    assert_refused(writers["to_netcdf"], "model", "is a saved model")
    assert_refused(writers["report"], "model", "is a saved model")
    fp.save(fp.load("model"), "model")
    Path("model").write_bytes(Path("model").read_bytes()[:500])
    writers["save"]("model")
    assert fp.load("model").n_components_ == 2


@pytest.mark.parametrize("alias", ["results.nc", "~/results.nc", "symbolic.nc", "hard.nc"])
def test_results_are_not_replaced_once_they_are_an_input(alias, writers):
    writers["to_netcdf"]("results.nc")
    os.symlink("results.nc", "symbolic.nc")
    os.link("results.nc", "hard.nc")
    scores = xr.load_dataset("results.nc").scores.rename(mode="series")
    model = fp.EOF(1).fit(2 * scores)
    assert_refused(lambda path: fp.to_netcdf(model, path), alias, "is the input file")
    os.remove("results.nc")
    for _ in range(2):
        fp.to_netcdf(model, "results.nc")
    assert xr.load_dataset("results.nc").sizes["mode"] == 1


def test_memory_map_is_not_replaced():
    FRAME.to_numpy().tofile("raw")
    model = fp.PCA(1).fit(np.memmap("raw", float, "r", shape=FRAME.shape)[2:])
    assert_refused(lambda path: fp.save(model, path), "raw", "is the input file")


def test_report_does_not_replace_its_table():
    FRAME.to_csv("table", index=False)
    os.link("table", "hard")
    assert_refused(lambda path: fp.report("~/table", path), "hard", "is the input file")
    assert_refused(fp.report("table").save, "table", "is the input file")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_files_of_a_zarr_store_are_not_replaced(zarr_format, writers):
    FIELD.to_dataset().to_zarr("store", zarr_format=zarr_format, consolidated=False)
    for path in read_files():
        assert_refused(writers["save"], path, "part of a zarr store")
    writers["save"]("store/model")
    assert fp.load("store/model").n_components_ == 2


def test_temporary_file_is_as_private_as_the_output():
    Path("expected").touch()
    Path("private").touch(0o600)
    for name, expected_name in [("new", "expected"), ("private", "private")]:
        expected_mode = stat.S_IMODE(os.stat(expected_name).st_mode)
        with replacing(name) as temporary_path:
            assert stat.S_IMODE(temporary_path.stat().st_mode) == expected_mode
        assert stat.S_IMODE(os.stat(name).st_mode) == expected_mode


def test_next_write_deletes_the_file_of_a_killed_writer(writers):
    run_python("""
        import os
        from fastpca.storage.atomic import replacing
        with replacing("killed") as temporary_path:
            temporary_path.write_text("incomplete")
            os._exit(0)
    """)
    assert [path.is_file() for path in Path().iterdir()] == [True]
    with replacing("running") as temporary_path:
        writers["save"]("model")
        assert sorted(os.listdir()) == [temporary_path.name, "model"]


def test_temporary_file_of_another_host_is_deleted_after_a_day(writers):
    recent = Path(".fastpca-00000000-999999999-000000000000.tmp")
    expired = Path(".fastpca-00000000-1-000000000000.tmp")
    unrelated = Path(".fastpca-notes.tmp")
    recent.touch()
    for path in (expired, unrelated):
        path.touch()
        os.utime(path, (0, 0))
    writers["save"]("model")
    assert set(Path().iterdir()) == {recent, unrelated, Path("model")}
