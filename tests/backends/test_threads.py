import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    HOST_BACKENDS,
    get_blas_thread_counts,
    run_python,
    use_blas_thread_count,
    with_spectrum,
)

import fastpca as fp
from fastpca import settings
from fastpca.backends import host, progress, resources
from fastpca.backends.threads import _ThreadPool, sum_in_parallel
from fastpca_kernels.matrices import slices

X = with_spectrum("power law", (300, 8000), "float32")
each_backend = pytest.mark.parametrize("backend", HOST_BACKENDS)


@pytest.fixture(autouse=True)
def threaded_blas():
    with use_blas_thread_count(2):
        yield


def components(backend, threads=2):
    with fp.config(threads=threads, backend=backend):
        return fp.PCA(6, solver="lanczos").fit(X).components_


@each_backend
def test_the_same_call_gives_the_same_bits(backend, monkeypatch):
    monkeypatch.setattr(host, "SHORTEST_PART", 2**16)  # many parts, taken in any order
    np.testing.assert_array_equal(components(backend, 4), components(backend, 4))
    np.testing.assert_allclose(components(backend, 1), components(backend, 4), atol=1e-5)


@each_backend
def test_fits_from_several_threads(backend):
    expected, before = components(backend), get_blas_thread_counts()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(components, [backend] * 8):
            np.testing.assert_allclose(found, expected, atol=1e-6)
    assert get_blas_thread_counts() == before


@each_backend
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork(backend):
    expected = components(backend)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(120)
            os._exit(0 if np.array_equal(components(backend), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_an_interruption_stops_every_thread():
    done, interrupted, before = [], threading.Event(), get_blas_thread_counts()

    def work(part):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        threading.Event().wait(0.01)
        done.append(part)

    with pytest.raises(KeyboardInterrupt):
        sum_in_parallel(work, slices(1000, 1), 3, lambda part: None)
    assert len(done) < 500
    assert get_blas_thread_counts() == before


def test_workers_have_the_settings_of_each_call():
    barrier = threading.Barrier(3, timeout=60)

    def get_memory_limit(part):
        barrier.wait()  # so that each part runs on its own thread
        return [settings.current().memory]

    for memory in (1000, 2000, None):
        with fp.config(memory=memory):
            actual = sum_in_parallel(get_memory_limit, slices(3, 1), 3, lambda part: None)
        assert actual == [memory] * 3


def test_error_in_a_worker_reaches_the_caller():
    pool = _ThreadPool()
    with pytest.raises(ZeroDivisionError):
        pool.submit(divmod, 1, 0).result()
    assert pool.submit(divmod, 7, 2).result() == (3, 1)


def test_fit_when_no_thread_can_start(monkeypatch):
    expected = components("numpy")

    def raise_thread_limit(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("fastpca.backends.threads.pool", _ThreadPool())
    monkeypatch.setattr(threading.Thread, "start", raise_thread_limit)
    np.testing.assert_array_equal(components("numpy"), expected)


def test_fit_after_the_main_thread_has_returned():
    output = run_python("""
        import atexit, threading, dask.array, numpy as np, fastpca as fp
        X = np.random.default_rng(0).standard_normal((20000, 100))
        expected = fp.PCA(2).fit(X).explained_variance_
        def fit_models():
            for data in (X, dask.array.from_array(X, (2000, 100))):
                with fp.config(threads=2, memory="30 MB"):
                    print(np.allclose(fp.PCA(2).fit(data).explained_variance_, expected, 1e-8))
        def fit_after_main_thread():
            threading.main_thread().join()
            fit_models()
        threading.Thread(target=fit_after_main_thread).start()
        atexit.register(fit_models)
    """)
    assert output.split() == ["True"] * 4


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert resources.get_thread_count() == 1
    with fp.config(threads=5):
        assert resources.get_thread_count() == 5


@pytest.mark.parametrize(
    "setting", [{"threads": 0}, {"backend": "gpu"}, {"memory": "lots"}, {"memory": -1}]
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))), fp.config(**setting):
        pass


@pytest.mark.parametrize(("watched", "wanted"), [(True, True), (True, False), (False, True)])
def test_progress_shows_only_where_it_is_wanted(watched, wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "_is_watched", lambda: watched)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    with fp.config(progress=wanted):
        components("numpy")
        assert ("passes over the data" in capsys.readouterr().err) == (watched and wanted)
        fp.bootstrap(fp.PCA(1).fit(X[:9, :3]), X[:9, :3], 11)
        assert ("of 20 resamples" in capsys.readouterr().err) == (watched and wanted)


@pytest.mark.parametrize("threads", [1, 2, 3, 16, 64])
def test_the_parts_of_a_pass_cover_it_once(threads):
    rng = np.random.default_rng(0)
    for length, width in (2 ** rng.uniform(0, [23, 14], (40, 2))).astype(int).tolist():
        with fp.config(threads=threads), host.NumpyBackend(length * width) as backend:
            parts = backend._sum(lambda part: [part], length, width)
        assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), length]
        assert all(0 < (part.stop - part.start) * width < 1.01 * 2**27 for part in parts)
