import numpy as np
import pytest
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from support import BACKENDS, EPS, SOLVERS, SPECTRA, assert_orthonormal, assert_signs, normal

import fastpca as fp

SIZE = 131
KINDS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array, aslinearoperator]


def hermitian(values, dtype=float, seed=0):
    basis = np.linalg.qr(normal(np.random.default_rng(seed), (SIZE, SIZE), dtype))[0]
    matrix = (basis * values) @ basis.conj().T
    return ((matrix + matrix.conj().T) / 2).astype(dtype)


def assert_pairs(S, values, vectors, which="largest"):
    eps = np.finfo(S.dtype).eps
    rtol, tol = (1e-5, 1e-5) if eps > EPS else (1e-8, 1e-6)
    exact = np.linalg.eigvalsh(S.astype(complex))
    floor, exact = (
        100 * eps * abs(exact).max(),
        exact[:: -1 if which == "largest" else 1][: len(values)],
    )
    assert (abs(values - exact) <= rtol * abs(exact) + floor).all()
    residuals = np.linalg.norm(S.astype(complex) @ vectors - vectors * values, axis=0)
    assert (residuals <= np.maximum(tol * abs(exact), floor)).all()
    assert_orthonormal(vectors.T)
    assert_signs(vectors.T)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_spectra(spectrum, solver, dtype):
    S = hermitian(SPECTRA[spectrum](SIZE), dtype)
    assert_pairs(S, *fp.eigh(S, 10, solver=solver))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("which", ["largest", "smallest"])
def test_both_ends_of_an_indefinite_matrix(kind, solver, backend, dtype, which):
    S = hermitian(np.linspace(-2, 1, SIZE) ** 3, dtype)
    assert_pairs(S, *fp.eigh(kind(S), 4, which=which, solver=solver, backend=backend), which)


@pytest.mark.parametrize("solver", ["auto", "lanczos", "full"])
@pytest.mark.parametrize("magnitude", [1e-200, 1, 1e200])
def test_the_last_pairs_of_a_singular_matrix(solver, magnitude):
    S = hermitian(np.r_[np.zeros(9), np.linspace(1, 5, SIZE - 9)])
    values, vectors = fp.eigh(S * magnitude, 11, which="smallest", solver=solver)
    assert_pairs(S, values / magnitude, vectors, "smallest")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("types", [("f8", "f8"), ("f8", "c16"), ("c16", "f8")])
def test_a_pencil_matches_lapack(kind, solver, types):
    S = hermitian(SPECTRA["power law"](SIZE), types[0])
    B = hermitian(np.linspace(1e3, 9e3, SIZE), types[1], seed=1)
    values, vectors = fp.eigh(kind(S), 5, B=kind(B), solver=solver)
    np.testing.assert_allclose(values, scipy.linalg.eigvalsh(S, B)[:-6:-1], rtol=1e-8)
    np.testing.assert_allclose(vectors.conj().T @ B @ vectors, np.eye(5), atol=1e-12)
    errors = np.linalg.norm(S @ vectors - B @ vectors * values, axis=0)
    assert (errors <= 1e-6 * np.linalg.norm(S @ vectors, axis=0)).all()


def test_a_large_sparse_matrix_restarts_and_is_never_dense():
    diagonal = np.linspace(0, 1, 30000) ** 200
    result = fp.eigh(sparse.diags_array(diagonal), 3)
    np.testing.assert_allclose(result[0], diagonal[:-4:-1], rtol=1e-8)
    assert result.info.routes == ("lanczos",)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [0, 2])
def test_a_multiple_of_the_identity(solver, scale):
    S = scale * np.eye(SIZE)
    assert_pairs(S, *fp.eigh(S, 12, solver=solver))


@pytest.mark.parametrize(
    ("S", "options", "message"),
    [
        (np.ones((2, 3)), {}, "S must be a square matrix, not 2 x 3"),
        (np.tril(np.ones((3, 3))), {}, "S is not symmetric"),
        ([[1, 1j], [1j, 1]], {}, "S is not symmetric"),
        ([[1, np.nan], [np.nan, 1]], {}, "S contains NaN"),
        (aslinearoperator(np.full((2, 2), np.inf)), {}, "S returned NaN or infinity"),
        (np.eye(2), {"n_components": 3}, "n_components=3 is too many"),
        (np.eye(2), {"which": "LM"}, "which must be one of"),
        (np.eye(2), {"B": np.eye(3)}, "B must be 2 x 2"),
        (np.eye(2), {"B": np.ones((2, 2))}, "B is not positive definite"),
    ],
)
def test_bad_input(S, options, message):
    with pytest.raises(ValueError, match=message):
        fp.eigh(S, **options)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize(("dtype", "variance"), [("f8", 1e7), ("f8", 1e12), ("f4", 1e6)])
def test_a_dominant_variance_does_not_hide_asymmetry(container, dtype, variance):
    S = np.cov(np.random.default_rng(0).standard_normal((200, 300))).astype(dtype)
    S[0, 0] = variance
    with pytest.raises(ValueError, match="S is not symmetric"):
        fp.eigh(container(np.tril(S)), 3)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_asymmetry_from_rounding_is_accepted(dtype):
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((200, 200)))[0]
    variances = np.geomspace(1, 1e-7 if dtype == "f8" else 1e-2, 200)
    precision = scipy.linalg.lu_solve(
        scipy.linalg.lu_factor((basis * variances @ basis.T).astype(dtype)),
        np.eye(200, dtype=dtype),
    )
    assert (precision != precision.T).any()
    assert fp.eigh(precision, 2)[0] == pytest.approx(1 / variances[:-3:-1], rel=1e-4)
