import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from support import HOST_BACKENDS, assert_fit, with_spectrum

import fastpca as fp
from fastpca.operators.square import Formed
from fastpca.solvers import planner, problem


def decaying(shape, dtype="float64"):
    rng = np.random.default_rng(0)
    patterns = rng.standard_normal((60, shape[1])) / np.arange(1, 61)[:, None] ** 0.5
    return rng.standard_normal((shape[0], 60), dtype) @ patterns.astype(dtype) + 1


def added_memory(call):
    call()  # compiling allocates too
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "count", "solver", "passes"),
    [
        ((4, 150), None, "full", 2),
        ((150, 4), None, "gram", 1),
        ((2000, 200), None, "gram", 1),
        ((90000, 50), 5, "gram", 1),
        ((2000, 600), None, "gram", 2),
        ((3000, 1500), 5, "lanczos", None),
    ],
)
def test_the_route_follows_the_cost(shape, count, solver, passes):
    X = decaying(shape) + np.random.default_rng(1).standard_normal(shape)
    info = fp.PCA(count).fit(X).info_
    assert info.routes == (solver,)
    assert info.backend == ("numba" if X.size > 4e6 else "numpy")
    assert passes in (info.passes, None)
    assert info.residuals.max() < 1e-6


def test_noise_changes_route_early():
    X = np.random.default_rng(0).standard_normal((9000, 700))
    pca = fp.PCA(5).fit(X)
    assert pca.info_.routes == ("lanczos", "gram")
    assert pca.info_.passes <= 6
    assert_fit(pca, X)


def test_without_room_for_the_matrix_lanczos_sees_it_through():
    X = np.random.default_rng(0).standard_normal((9000, 700))
    with fp.config(memory="4 MB"):
        pca = fp.PCA(5).fit(X)
    assert pca.info_.routes == ("lanczos",)
    assert_fit(pca, X)


@pytest.mark.parametrize("solver", ["lanczos", "power", "randomized"])
def test_a_named_solver_that_stalls_raises_with_its_residuals(solver, monkeypatch):
    monkeypatch.setattr(problem, "MAX_STALLED_ITERATIONS", 0)
    with pytest.raises(fp.ConvergenceError, match=f"solver='{solver}' stalled") as caught:
        fp.PCA(3, solver=solver).fit(with_spectrum("flat", (400, 300)))
    assert caught.value.residuals.max() > 1e-6


def test_tol_trades_passes_for_accuracy():
    X = with_spectrum("power law", (400, 300))
    rough, usual, fine = (
        fp.PCA(5, solver="randomized", tol=tol).fit(X) for tol in (0.1, None, 1e-12)
    )
    assert rough.info_.passes < usual.info_.passes < fine.info_.passes
    np.testing.assert_allclose(rough.explained_variance_, fine.explained_variance_, rtol=0.1)
    assert fine.info_.residuals.max() <= 1e-12


@pytest.mark.parametrize("backend", HOST_BACKENDS)
@pytest.mark.parametrize("shape", [(1200, 16000), (16000, 1200), (4400, 4400)])
def test_a_krylov_fit_adds_little_memory(backend, shape):
    X = decaying(shape, "float32")
    with fp.config(threads=2):
        pca, added = added_memory(lambda: fp.PCA(10, solver="lanczos", backend=backend).fit(X))
    assert added - pca.components_.nbytes < 0.15 * X.nbytes


@pytest.mark.parametrize("backend", HOST_BACKENDS)
def test_a_gram_fit_adds_only_small_matrices(backend):
    X = decaying((200000, 50), "float32")
    with fp.config(threads=2):
        assert added_memory(lambda: fp.PCA(backend=backend).fit(X))[1] < 3e6


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.filterwarnings("ignore:.*are constant")
def test_a_sparse_matrix_stays_sparse(standardize):
    rng = np.random.default_rng(0)
    places = rng.integers(0, 100000, 400000), (90000 ** rng.random(400000)).astype(int)
    X = sparse.csr_array((np.ones(400000), places), (100000, 90000))
    assert (
        added_memory(lambda: fp.PCA(3, standardize=standardize, tol=0.1).fit(X))[1]
        < 0.005 * 8 * 100000 * 90000
    )


@pytest.mark.parametrize("spectrum", ["flat", "tied past the end", "graded", "rank 4"])
@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
@pytest.mark.filterwarnings("ignore:n_components=.* exceeds the rank")
def test_lanczos_on_a_large_gram_matrix(spectrum, shape, monkeypatch):
    monkeypatch.setattr(planner, "MIN_DENSE_LANCZOS_ORDER", 0)
    monkeypatch.setattr(
        planner,
        "select_solver",
        lambda operator, _: "lanczos" if isinstance(operator, Formed) else "gram",
    )
    monkeypatch.setattr(Formed, "estimate_dense_seconds", lambda _: 1e9)
    for dtype in ("float64", "float32"):
        X = with_spectrum(spectrum, shape, dtype)
        assert_fit(fp.PCA(10).fit(X), X)
