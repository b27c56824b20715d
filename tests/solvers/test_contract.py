"""The accuracy contract over solver x backend x type x layout."""

import numpy as np
import pytest
from scipy import sparse
from support import (
    BACKENDS,
    SOLVERS,
    SPECTRA,
    assert_contract,
    assert_fit,
    assert_orthonormal,
    centred,
    with_spectrum,
)

import fastpca as fp

pytestmark = pytest.mark.filterwarnings("ignore:n_components=.* exceeds the rank")

SHAPES = {"tall": (331, 67), "wide": (71, 413)}
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "window": lambda X: np.pad(X, 3, constant_values=99)[3:-3, 3:-3],
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": lambda X: np.frombuffer(b" " + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    "masked": lambda X: np.ma.masked_array(X, np.zeros(X.shape, bool)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectra(spectrum, shape, dtype, solver, backend):
    X = with_spectrum(spectrum, shape, dtype)
    for order in "CF":
        pca = fp.PCA(10, solver=solver, backend=backend).fit(np.asarray(X, order=order))
        assert_fit(pca, X)
        assert pca.components_.dtype == dtype
        assert pca.info_.backend == backend
        assert solver in ("auto", pca.info_.solver)


@pytest.mark.parametrize("spectrum", ["power law", "tied", "graded", "rank 4"])
@pytest.mark.parametrize("kind", ["complex128", "complex64", "float64", "float32"])
@pytest.mark.parametrize("center", [True, False])
def test_both_factors(spectrum, kind, center, shape, solver):
    X = with_spectrum(spectrum, shape, kind)
    U, s, Vt = fp.svd(X, 10, center=center, solver=solver)
    C = centred(X) if center else X.astype(complex)
    assert_contract(C, s.astype(float) ** 2, Vt)
    assert_orthonormal(U.T)
    errors = np.linalg.norm(C @ Vt.conj().T - U * s, axis=0)
    assert (errors <= 1e-5 * s + 100 * np.finfo(kind).eps * s[0]).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, shape, dtype, solver, backend):
    X = with_spectrum("power law", shape, dtype) + np.linspace(-1, 3, shape[1], dtype=dtype)
    given = LAYOUTS[layout](X)
    if isinstance(given, np.ndarray):
        given.flags.writeable = False
    pca = fp.PCA(5, solver=solver, backend=backend).fit(given)
    assert_fit(pca, X)
    assert pca.components_.dtype == dtype
    expected = centred(X) @ pca.components_.T
    np.testing.assert_allclose(pca.transform(given), expected, atol=30 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "kind", ["bool", "uint8", "int16", "int64", ">i4", "float16", "longdouble"]
)
def test_other_types(kind, shape, backend):
    X = (abs(with_spectrum("power law", shape)) * 2000).round().astype(kind)
    for solver in ["lanczos", "gram"]:
        assert_fit(fp.PCA(5, solver=solver, backend=backend).fit(X), X)


@pytest.mark.parametrize("spectrum", ["power law", "graded", "rank 4"])
def test_all_components(spectrum, shape, dtype, solver):
    X = with_spectrum(spectrum, shape, dtype)
    pca = fp.PCA(solver=solver).fit(X)
    assert pca.n_components_ == min(shape)
    assert_fit(pca, X)


def test_large_mean(shape, dtype, solver, backend):
    X = (101325 + np.random.default_rng(0).standard_normal(shape)).astype(dtype)
    pca = fp.PCA(5, solver=solver, backend=backend)
    scores = pca.fit_transform(X)
    assert_fit(pca, X)
    for found in (scores, pca.transform(X)):
        np.testing.assert_allclose(found, centred(X) @ pca.components_.T, atol=1e-4)


@pytest.mark.parametrize("magnitude", [1e-25, 1e-11, 1e11, 1e25])
def test_magnitudes(magnitude, shape, dtype, solver, backend):
    X = ((with_spectrum("power law", shape) * 30 + 1) * magnitude).astype(dtype)
    assert_fit(fp.PCA(5, solver=solver, backend=backend).fit(X), X)


def test_columns_of_every_magnitude_standardised(shape, dtype, solver, backend):
    X = (with_spectrum("power law", shape) * np.logspace(-25, 25, shape[1])).astype(dtype)
    pca = fp.PCA(5, standardize=True, solver=solver, backend=backend).fit(X)
    C = centred(X) / centred(X).std(axis=0, ddof=1)
    assert_contract(C, pca.singular_values_**2, pca.components_)
    np.testing.assert_allclose(pca.transform(X), C @ pca.components_.T, atol=1e-4)


def test_constant_columns_get_zero_loadings(shape, dtype, solver, backend):
    X = with_spectrum("power law", shape, dtype)
    X[:, ::3] = np.linspace(0.1, 1e9, len(X[0, ::3]))
    pca = fp.PCA(5, solver=solver, backend=backend).fit(X)
    assert_fit(pca, X)
    assert not pca.components_[:, ::3].any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_one_hot_data_with_many_equal_eigenvalues(container, dtype, solver, backend):
    counts = np.r_[np.full(21, 300), np.full(40, 100)]
    X = np.eye(61, dtype=dtype)[np.repeat(np.arange(61), counts)]
    assert_fit(fp.PCA(25, solver=solver, backend=backend).fit(container(X)), X)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("density", [0.02, 0.3])
@pytest.mark.parametrize("kind", ["float64", "complex128"])
def test_sparse_with_a_full_column_far_from_zero(container, density, kind, shape, solver, backend):
    rng = np.random.default_rng(0)
    X = abs(with_spectrum("power law", shape)) * (rng.random(shape) < density) * 100
    X = X * np.exp(1j * rng.random(shape)) if kind == "complex128" else X
    for far in (False, True):
        X[:, 3] = far * (1e9 + rng.standard_normal(len(X)))
        X[:, 4] = far * 0.1
        assert_fit(fp.PCA(6, solver=solver, backend=backend).fit(container(X)), X)


@pytest.mark.parametrize("size", [(2, 1), (2, 2), (2, 9), (9, 1), (3, 3), (17, 17)])
def test_smallest_shapes(size, solver, backend):
    X = np.random.default_rng(0).standard_normal(size)
    assert_fit(fp.PCA(solver=solver, backend=backend).fit(X), X)


def test_an_outlier_in_the_first_row_costs_no_digits(backend):
    X = np.random.default_rng(0).standard_normal((40000, 9))
    X[0] = 1e6
    pca = fp.PCA(backend=backend).fit(X)
    assert_fit(pca, X)
    assert pca.total_variance_ == pytest.approx(centred(X).var(axis=0, ddof=1).sum(), rel=1e-12)


def test_no_variance_at_all(solver):
    pca = fp.PCA(2, solver=solver, whiten=True).fit(np.full((5, 3), 0.1))
    assert not pca.explained_variance_.any()
    assert not pca.explained_variance_ratio_.any()
    assert not pca.transform(np.ones((1, 3))).any()
    assert_orthonormal(pca.components_)


@pytest.mark.parametrize("size", [(2300, 300), (290, 2500)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spectrum", ["power law", "graded"])
def test_several_threads_and_tiles(size, order, spectrum, dtype, backend):
    X = np.asarray(with_spectrum(spectrum, size, dtype), order=order)
    for solver in ["lanczos", "gram", "full"]:
        with fp.config(threads=3):
            assert_fit(fp.PCA(10, solver=solver, backend=backend).fit(X), X)


def test_a_wide_cluster_that_shows_only_partly_at_first(solver):
    """After two steps a block of 8 has met six of these 40 nearly equal eigenvalues."""
    X = np.eye(303)[np.arange(3374) % 303] * (1 + 1e-7 * np.random.default_rng(0).normal(size=303))
    assert_fit(fp.PCA(2, solver=solver, backend="numpy").fit(X), X)


@pytest.mark.parametrize("seed", range(60))
def test_random_clustered_spectra(seed):
    rng = np.random.default_rng(seed)
    shape, depth = rng.integers(4, 120, 2), rng.choice([1, 3.9, 5.9, 12, 30])
    rank = min(shape[0] - 1, shape[1])
    levels = 10 ** -(rng.integers(0, 4, rank) * depth / 3)
    values = levels * (1 + 10 ** rng.uniform(-9, -3) * rng.standard_normal(rank))
    left, right = (np.linalg.qr(centred(rng.normal(size=(n + 1, rank))))[0] for n in shape)
    X = (left * np.sqrt(values) @ right.T).astype(rng.choice(["float32", "float64"]))
    assert_fit(fp.PCA(rng.integers(1, rank + 1), solver=SOLVERS[seed % 6]).fit(X), X)


def test_a_failure_of_the_subset_driver_is_survived(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("Internal Error.")

    monkeypatch.setattr("scipy.linalg.eigh", fail)
    X = with_spectrum("tied", (200, 90))
    assert_fit(fp.PCA(3, solver="gram").fit(X), X)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("kind", ["periodic", "far first row", "constant"])
def test_one_read_of_a_narrow_table_survives_a_misleading_shift(kind, backend):
    X = with_spectrum("steep", (2560, 20)) + 1e6
    if kind == "constant":
        X[:, 3] = 0.1
    else:
        X[:: 10 if kind == "periodic" else len(X)] += 5
    pca = fp.PCA(6, backend=backend).fit(X)
    assert_fit(pca, X)
    assert (pca.var_ == 0).sum() == (kind == "constant")
    np.testing.assert_allclose(pca.var_, centred(X).var(axis=0, ddof=1), 1e-12, 1e-30)


@pytest.mark.parametrize("mean", [0, 7, 9, 1e3])
def test_scores_keep_their_digits_whatever_the_mean(mean, shape, dtype):
    X = with_spectrum("power law", shape)
    X = (X / X.std(axis=0) + mean).astype(dtype)
    pca = fp.PCA(3).fit(X)
    expected = centred(X) @ pca.components_.T.astype(float)
    allowed = 30 * np.finfo(dtype).eps * abs(expected).max()
    np.testing.assert_allclose(pca.transform(X), expected, rtol=0, atol=allowed)


def test_both_factors_of_a_narrow_table_in_unlike_units():
    X = np.random.default_rng(0).standard_normal((600, 12)) * np.logspace(0, -2.9, 12)
    X = X @ np.linalg.qr(X[:12])[0]
    U, s, Vt = found = fp.svd(X)
    assert found.info.passes == 2
    assert_contract(X, s**2, Vt)
    assert_orthonormal(U.T)
    np.testing.assert_allclose(U * s @ Vt, X, atol=1e-11)


@pytest.mark.parametrize("shape", [(30, 50), (50, 30), (90, 160)])
def test_constant_columns_beside_a_graded_spectrum(shape, dtype, solver, backend):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, min(shape))))[0] for size in shape)
    X = (left * 10.0 ** (-0.9 * np.arange(min(shape))) @ right.T).astype(dtype)
    X[:, [0, 1, 3, 6, 9]] = 0
    pca = fp.PCA(20, solver=solver, backend=backend).fit(X)
    assert_fit(pca, X)
    assert not pca.components_[pca.explained_variance_ > 0][:, [0, 1, 3, 6, 9]].any()
