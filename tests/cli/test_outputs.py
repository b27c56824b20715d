"""No command replaces an input, or a file that the user did not name."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import HERE, make_field, read_files

import fastpca as fp


@pytest.fixture(autouse=True)
def input_files(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy(HERE / "data/iris.csv", "t.csv")
    shutil.copy("in.nc", "other.nc")
    os.link("t.csv", "hard.csv")
    os.symlink("in.nc", "symbolic.png")
    fp.save(fp.EOF(2).fit(make_field()), "model")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pca ~/t.csv --scores t.csv", "is the input file"),
        ("pca t.csv --loadings ~/t.csv", "is the input file"),
        ("pca t.csv --report hard.csv", "is the input file"),
        ("pca t.csv --save t-scores.csv", "name the same file"),
        ("pca t.csv --scores out.csv --loadings ~/OUT.csv", "name the same file"),
        ("eof ~/in.nc --scree symbolic.png", "is the input file"),
        ("eof -o in.nc other.nc", "is a data file"),  # the expansion of `eof -o *.nc`
        ("mca in.nc ~/other.nc --save other.nc", "is the input file"),
        ("ssa ~/t.csv -o hard.csv", "is the input file"),
        ("project ~/model in.nc -o model", "is the input file"),
        ("bench ~/t.csv --json t.csv", "is the input file"),
        ("eof in.nc -o model", "is a saved model"),
    ],
)
def test_refusal_leaves_all_files_unchanged(run, line, message):
    expected = read_files()
    exit_status, _, errors = run(line)
    assert exit_status == 1
    assert message in errors
    assert read_files() == expected


def test_tilde_is_expanded_in_inputs(run):
    assert run("project ~/model ~/in.nc -o ~/scores.nc")[0] == 0
    assert Path("scores.nc").is_file()


@pytest.mark.parametrize("name", ["scores", "loadings"])
def test_edited_default_output_is_replaced_only_on_request(run, name):
    assert [run("pca t.csv")[0] for _ in range(2)] == [0, 0]
    path = Path(f"t-{name}.csv")
    original_content = path.read_bytes()
    for option in ("--overwrite", f"--{name} {path}"):
        pd.read_csv(path).assign(notes="checked").to_csv(path, index=False)
        expected = read_files()
        exit_status, _, errors = run("pca t.csv --save new-model")
        assert exit_status == 1
        assert f"{path} exists and differs from these results. Add --overwrite" in errors
        assert read_files() == expected
        assert run(f"pca t.csv {option}")[0] == 0
        assert path.read_bytes() == original_content
