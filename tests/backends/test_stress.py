"""Long loops, other processes, and a kill at the worst moment."""

import gc
import io
import sys
import threading
import tracemalloc
import zipfile

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from support import make_field, run_python

import fastpca as fp

X = np.random.default_rng(0).standard_normal((300, 90)) / np.arange(1, 91)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_hundreds_of_fits_leave_nothing_behind(backend):
    field, process = make_field(), psutil.Process()

    def held_after(rounds):
        for rows in rounds:  # a new shape each time, which a cache could keep
            fp.PCA(2, solver="lanczos", backend=backend).fit(X[:rows]).transform(X)
            if not rows % 10:
                fp.EOF(2, backend=backend).fit(field).components()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], threading.active_count(), process.num_fds()

    held_after(range(100, 110))
    tracemalloc.start()
    try:
        first, later = held_after(range(100, 120)), held_after(range(120, 300))
    finally:
        tracemalloc.stop()
    assert later[0] - first[0] < X.nbytes
    assert later[1] <= first[1]
    assert later[2] <= first[2]


def test_joblib_workers_read_a_shared_map_and_return_their_models():
    jobs = [joblib.delayed(fp.PCA(k, solver="lanczos").fit)(X) for k in (1, 2, 3)]
    models = joblib.Parallel(2, max_nbytes=1000)(jobs)
    joblib.externals.loky.get_reusable_executor().shutdown()
    exact = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    for count, model in enumerate(models, 1):
        assert_allclose(model.transform(X).var(axis=0, ddof=1), exact[:count])


def test_a_kill_while_saving_keeps_the_old_model(tmp_path):
    fp.save(old := fp.PCA(2).fit(X), path := tmp_path / "model")
    printed = run_python(f"""
        import os, signal, numpy as np, fastpca as fp
        def write_half(file, **arrays):
            file.write(b"PK"), file.flush(), os.kill(os.getpid(), signal.SIGKILL)
        np.savez, model = write_half, fp.PCA(1).fit(np.eye(3))
        if not (child := os.fork()):
            fp.save(model, {str(path)!r})
        print(os.WTERMSIG(os.waitpid(child, 0)[1]))
    """)
    assert printed.strip() == "9"
    assert_allclose(fp.load(path).transform(X), old.transform(X))


def test_a_model_file_that_claims_a_terabyte_is_refused(tmp_path):
    fp.save(fp.PCA(2).fit(X), tmp_path / "model")
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**37,)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "model") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name) if "manifest" in name else claim.getvalue())
    with pytest.raises(ValueError, match="is damaged"):
        fp.load(tmp_path / "bad")


def test_a_sound_model_that_memory_cannot_hold_is_not_called_damaged(tmp_path):
    fp.save(fp.PCA().fit(X), tmp_path / "model")
    with fp.config(memory=20_000), pytest.raises(MemoryError, match=r"Loading .*model needs"):
        fp.load(tmp_path / "model")


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_damaged_files_under_a_memory_cap(tmp_path):
    field, frame = make_field(), pd.DataFrame(X[:30, :4]).add_prefix("x")
    field.to_netcdf(tmp_path / "classic.nc", format="NETCDF3_CLASSIC")
    field.to_netcdf(tmp_path / "packed.nc", encoding={"tas": {"zlib": True}})
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    frame.to_parquet(tmp_path / "table.parquet")
    np.save(tmp_path / "matrix.npy", frame)
    fp.save(fp.EOF(2).fit(field), tmp_path / "saved.model")
    printed = run_python(f"""
        import pathlib, resource, numpy as np, psutil, fastpca as fp
        from fastpca.cli.bench import _read_data
        from fastpca.io.tables.options import TableOptions
        def read(path):
            if path.suffix == ".model":
                return fp.load(path)
            return _read_data(path, None, None, TableOptions()).sum()
        files, rng = sorted(pathlib.Path({str(tmp_path)!r}).iterdir()), np.random.default_rng(0)
        for path in files:
            read(path)
        cap = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for path in files:
            good = path.read_bytes()
            for turn, at in enumerate(4 * rng.integers(min(len(good), 1200) // 4, size=24)):
                damage = [b"", b"\\x7f\\xff\\xff\\xf0", bytes(4)][turn % 3]
                bad = path.with_stem(f"bad{{turn}}")
                bad.write_bytes(good[:at] + (damage and damage + good[at + 4 :]))
                try:
                    read(bad)
                    assert damage or path.suffix == ".csv", bad
                except ValueError:
                    pass
        print("done")
    """)
    assert printed.endswith("done")
