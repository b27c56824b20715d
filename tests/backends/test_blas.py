"""BLAS limits apply from any thread, and leave threadpoolctl usable."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import get_blas_thread_counts, use_blas_thread_count, with_spectrum
from threadpoolctl import threadpool_limits

import fastpca as fp
from fastpca.backends import blas
from fastpca.backends.blas import blas_threads
from fastpca.backends.threads import sum_in_parallel
from fastpca.solvers.lanczos import KrylovBasis
from fastpca_kernels.matrices import slices

X = with_spectrum("power law", (700, 400))


@pytest.fixture(autouse=True)
def threaded_blas():
    with use_blas_thread_count(2):
        yield


def call_in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def measure_limit(limiter, limit=1):
    with limiter(limit):
        return get_blas_thread_counts()


def fit_components(solver="lanczos", thread_count=2):
    with fp.config(threads=thread_count):
        return fp.PCA(5, solver=solver).fit(X).components_


@pytest.mark.parametrize("limiter", [threadpool_limits, blas_threads])
def test_other_threads_can_set_limits_after_a_fit(limiter):
    fit_components()
    assert call_in_thread(measure_limit, limiter) == {1}
    assert get_blas_thread_counts() == {2}


def test_user_keeps_limit_and_control_across_a_fit():
    with threadpool_limits(3, "blas"):
        fit_components()
        assert get_blas_thread_counts() == {3}
        assert call_in_thread(measure_limit, threadpool_limits) == {3}
    with threadpool_limits(1, "blas"):
        assert measure_limit(blas_threads, 2) == {1}


def test_overlapping_limits_are_restored_by_the_last_thread():
    limit = blas_threads(1)
    with ThreadPoolExecutor(1) as executor:
        with blas_threads(1):
            executor.submit(limit.__enter__).result()
        assert get_blas_thread_counts() == {1}
        executor.submit(limit.__exit__, None, None, None).result()
    assert get_blas_thread_counts() == {2}


def test_temporary_limit_of_another_thread_is_not_restored():
    limit = blas_threads(1)
    with threadpool_limits(3, "blas"):
        call_in_thread(limit.__enter__)
    call_in_thread(limit.__exit__, None, None, None)
    assert get_blas_thread_counts() == {2}


def test_lanczos_has_one_blas_thread_in_a_worker_thread(monkeypatch):
    """The rounding of a matrix product depends on the number of BLAS threads."""
    expand = KrylovBasis.expand
    thread_counts = set()

    def record_and_expand(self):
        thread_counts.update(get_blas_thread_counts())
        expand(self)

    monkeypatch.setattr(KrylovBasis, "expand", record_and_expand)
    expected = fit_components()
    np.testing.assert_array_equal(call_in_thread(fit_components), expected)
    assert thread_counts == {1}


@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
def test_bits_do_not_depend_on_the_calling_thread(solver):
    expected = fit_components(solver)
    np.testing.assert_array_equal(call_in_thread(fit_components, solver), expected)
    expected = fit_components(solver, 1)
    with ThreadPoolExecutor(3) as executor:
        for actual in executor.map(fit_components, [solver] * 6, [1] * 6):
            np.testing.assert_array_equal(actual, expected)


class ThreadLocalLibrary(threading.local):
    """A mock of threadpoolctl's controller for MKL."""

    num_threads = 8

    def set_num_threads(self, thread_count):
        self.num_threads = thread_count


def test_thread_local_limit_is_set_in_every_worker(monkeypatch):
    library = ThreadLocalLibrary()
    libraries = blas._find_libraries()._replace(thread_local=[library])
    monkeypatch.setattr(blas, "_find_libraries", lambda: libraries)
    barrier = threading.Barrier(3, timeout=60)

    def get_thread_count(part):
        barrier.wait()
        return [library.num_threads]

    assert sum_in_parallel(get_thread_count, slices(3, 1), 3, lambda part: None) == [1, 1, 1]
    assert library.num_threads == 8
