"""A real cluster of two processes on this machine."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from support import make_field, with_spectrum

import fastpca as fp
from fastpca.backends import progress
from fastpca.cli import main, resources

FIELD = make_field(48, lat=np.linspace(-90, 90, 31), longitudes=40)
LITTLE = "1.8 MB"


@pytest.fixture(scope="module")
def cluster():
    with resources._local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("chunks", [{"lat": 2}, {"time": 2}, {"time": 10, "lon": 7}], ids=str)
def test_fits_and_bootstraps_agree_with_those_in_memory(client, chunks, monkeypatch):
    lazy = client.persist(FIELD.chunk(chunks))
    monkeypatch.setattr("fastpca.chunked.matrix.ChunkedMatrix.whole", None)  # the data stay there
    models = fp.EOF(3, anomalies="month"), fp.HilbertEOF(2)
    with fp.config(memory=LITTLE):
        found = [type(each)(**each.get_params()).fit(lazy) for each in models]
        errors = fp.bootstrap(found[0], lazy, 20).components.standard_error
        rebuilt = found[0].inverse_transform(found[0].transform(lazy)).compute()
    for one, other in zip(found, models, strict=True):
        assert_allclose(one.scores_, other.fit(FIELD).scores_, atol=1e-5)
    assert_allclose(errors, fp.bootstrap(models[0], FIELD, 20).components.standard_error, atol=1e-6)
    assert_allclose(rebuilt, models[0].inverse_transform(models[0].scores()), atol=1e-6)


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    def read(block, block_id=None):
        (tmp_path / f"process-{os.getpid()}").touch()
        if block_id == (0, 9, 0) and (tmp_path / "doom").exists():
            (tmp_path / "doom").unlink()
            os._exit(1)
        return block

    array = FIELD.chunk(lat=2).data
    lazy = FIELD.copy(data=array.map_blocks(read, meta=array))
    with fp.config(memory="600 kB"):
        expected = fp.EOF(3).fit(lazy)
        assert len(list(tmp_path.glob("process-*"))) == 2
        (tmp_path / "doom").touch()
        found = fp.EOF(3).fit(lazy)
    assert not (tmp_path / "doom").exists()
    assert not (tmp_path / f"process-{os.getpid()}").exists()
    assert_array_equal(found.components_, expected.components_)
    assert_allclose(found.scores_, fp.EOF(3).fit(FIELD).scores_, atol=1e-6)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_progress_and_ctrl_c(request, where, tmp_path, monkeypatch, capsys):
    if where == "cluster":
        request.getfixturevalue("client")
    monkeypatch.setattr(progress, "DELAY", 0)
    # A cluster reports progress with a delay, so the interrupt waits for the first report.
    shown_path, sent_path = (tmp_path.parent / f"{where}-{event}" for event in ("shown", "sent"))
    show = progress.Progress._show
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    monkeypatch.setattr(progress.Progress, "_show", lambda *args: (show(*args), shown_path.touch()))
    # A shell's background jobs start with the signal ignored.
    caller, before = os.getpid(), signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def read(block, block_id=None):
        (tmp_path / str(block_id)).touch()
        time.sleep(0.05)
        read_count = len(list(tmp_path.iterdir()))
        if read_count > 30 and shown_path.exists() and not sent_path.exists():
            sent_path.write_text(str(read_count))
            os.kill(caller, signal.SIGINT)
        return block

    array = da.random.default_rng(0).standard_normal((50, 100_000), chunks=(-1, 200))
    with fp.config(memory="12 MB"), pytest.raises(KeyboardInterrupt):
        fp.PCA(2).fit(array.map_blocks(read, meta=array))
    time.sleep(1)
    assert len(list(tmp_path.iterdir())) < int(sent_path.read_text()) + 119
    assert "passes over the data" in capsys.readouterr().err


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_the_command_joins_or_starts_a_cluster(cluster, tmp_path, capsys):
    for year, part in FIELD.groupby("time.year"):
        part.to_netcdf(tmp_path / f"{year}.nc", encoding={"tas": {"zlib": True}})
    files, model = sorted(map(str, tmp_path.glob("*.nc"))), tmp_path / "model"

    def run(*options):
        with pytest.raises(SystemExit) as end:
            main(["eof", *files, "--modes", "3", "--save", str(model), *options])
        return end.value.code, capsys.readouterr().err

    for options in (["--scheduler", cluster.scheduler_address], ["--workers", "1"]):
        assert run(*options)[0] == 0
        assert fp.load(model).info_.chunks
        assert_allclose(fp.load(model).scores_, fp.EOF(3).fit(FIELD).scores_, atol=1e-6)
    assert "Choose one" in run("--workers", "1", "--scheduler", cluster.scheduler_address)[1]
    content = bytearray((tmp_path / "2002.nc").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 99] = bytes(99)
    files[2] = str(tmp_path / "damaged.nc")
    (tmp_path / "damaged.nc").write_bytes(content)
    assert "damaged.nc cannot be read" in run("--scheduler", cluster.scheduler_address)[1]


def test_dask_frame_is_streamed_on_the_workers(client):
    frame = pd.DataFrame(with_spectrum("power law", (600, 5)))
    model = fp.PCA(2)
    scores = model.fit_transform(dd.from_pandas(frame, npartitions=4))
    assert model.info_.chunks == 4
    assert_allclose(scores, fp.PCA(2).fit_transform(frame), atol=1e-9)
