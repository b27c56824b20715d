"""`fp.compare` and `fastpca bench`. No test rests on how long anything takes."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from support import HERE, make_field

import fastpca as fp
from fastpca.cli import main
from fastpca.comparing import peers
from fastpca.comparing.timing import peak_memory

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 20)) / np.arange(1, 21)


def test_every_solver_and_peer_has_a_row():
    table = fp.compare(X, 3, seconds=0).table
    assert {"fastpca lanczos", "fastpca numba", "scikit-learn", "Gram recipe"} < set(table.index)
    assert (table.error < 1e-6).all()
    assert_allclose(table.ratio * table.seconds["fastpca"], table.seconds)
    assert table.note["fastpca numba"].endswith("on numba")


def test_it_shows_the_error_of_a_peer():
    far = (RNG.standard_normal((900, 6)) + 3000).astype(np.float32)
    exact = np.linalg.eigvalsh(np.cov(far.T.astype(float)))[:-3:-1]
    errors = fp.compare(far, 2, methods="scikit-learn", seconds=0).table.error
    assert_allclose(
        errors["scikit-learn"], abs(PCA(2).fit(far).explained_variance_ / exact - 1).max()
    )
    assert errors["fastpca"] < 1e-6 < errors["scikit-learn"]


def test_the_reference_holds_tiny_variances_and_ignores_zeros():
    left = np.linalg.qr(np.c_[np.ones(60), X[:, :4]])[0][:, 1:]
    values = np.array([1, 1e-3, 1e-7, 0])
    graded = left * values @ np.linalg.qr(X[:4, :4])[0]
    assert_allclose(peers.exact_variances(graded, 3), values[:3] ** 2 / 59, rtol=1e-7)
    assert fp.compare(graded, 4, methods=[], seconds=0).table.error["fastpca"] < 1e-6


def test_memory_is_the_peak():
    assert_allclose(peak_memory(lambda: np.ones(10**6).sum()), 8e6, rtol=0.01)


def test_a_peer_that_fails_gets_a_note(tmp_path):
    found = fp.compare(scipy.sparse.csr_array(X), 20, methods=["scikit-learn"], seconds=0)
    assert "failed: " in repr(found)
    found.to_json(tmp_path / "times.json")
    ours, theirs = json.loads((tmp_path / "times.json").read_text())["methods"]
    assert ours["error"] < 1e-9
    assert theirs["seconds"] is None


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.where(X > 1, np.nan, X), {}, "X has gaps"),
        (X[:, :1], {}, "n_components"),
        (X, {"methods": ["sklearn"]}, "'scikit-learn'"),
        (X, {"seconds": -1}, "seconds"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(ValueError, match=message):
        fp.compare(data, 2, **options)


@pytest.mark.parametrize("kept", [0, 20, 999])
def test_a_truncated_matrix_is_named(kept, tmp_path, capsys):
    np.save(path := tmp_path / "matrix.npy", X)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SystemExit, match="1"):
        main(["bench", str(path)])
    assert "matrix.npy: it is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["field.nc", "matrix.npy", "arrests.csv"])
def test_the_command(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_field().to_netcdf("field.nc")
    np.save("matrix.npy", X)
    Path("arrests.csv").write_bytes((HERE / "data/USArrests.csv").read_bytes())
    options = "--components 2 --seconds 0 --method scikit-learn --json t.json --plot t.svg"
    with pytest.raises(SystemExit, match="0"):
        main(["bench", name, *options.split()])
    assert "2 components of" in capsys.readouterr().out
    assert all(row["error"] < 1e-5 for row in json.loads(Path("t.json").read_text())["methods"])
    assert "scikit-learn" in Path("t.svg").read_text()
