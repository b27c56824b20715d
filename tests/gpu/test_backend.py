"""Data on the device, on their way there, and coming back when the card fails."""

import cupy
import numpy as np
import pytest
import scipy.sparse
import xarray as xr
from cupyx.scipy import sparse
from support import SOLVERS, assert_contract, assert_fit, centred, make_field, with_spectrum

import fastpca as fp
from fastpca import backends
from fastpca.backends import gpu_health
from fastpca_kernels.cuda import dense

pytestmark = pytest.mark.gpu

X = with_spectrum("power law", (90, 40)) + 2
shapes = pytest.mark.parametrize("shape", [(331, 67), (71, 413)], ids=["tall", "wide"])
CONTAINERS = {
    "C": cupy.asarray,
    "F": lambda X: cupy.asarray(X.T.copy()).T,
    "strided": lambda X: cupy.asarray(X[::-1].repeat(2, axis=1))[::-1, ::2],
    "csr": lambda X: sparse.csr_matrix(scipy.sparse.csr_matrix(X)),
    "csc": lambda X: sparse.csc_matrix(scipy.sparse.csc_matrix(X)),
}


def fetched(array):
    assert isinstance(array, cupy.ndarray)
    return array.get()


@shapes
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_device_arrays_in_and_out(shape, container, dtype, solver):
    values = with_spectrum("power law", shape, dtype) + np.linspace(0, 0.01, shape[1], dtype=dtype)
    given = CONTAINERS[container](values)
    result = fp.svd(given, 5, center=True, solver=solver)
    U, s, Vt = map(fetched, result)
    assert result.info.backend == "cupy"
    assert_contract(centred(values), s.astype(float) ** 2, Vt)
    np.testing.assert_allclose(U * s, centred(values) @ Vt.conj().T, atol=1e-5)


@shapes
@pytest.mark.parametrize("spectrum", ["graded", "rank 4", "tied"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_all_components_of_hard_spectra(shape, spectrum, solver):
    values = with_spectrum(spectrum, shape)
    pca = fp.PCA(solver=solver).fit(cupy.asarray(values))
    assert_contract(centred(values), fetched(pca.singular_values_) ** 2, fetched(pca.components_))


@pytest.mark.cuda_source
@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_a_fit_on_the_cuda_sources(shape):
    values = with_spectrum("power law", shape, "float32")
    assert_fit(fp.PCA(2, solver="lanczos", backend="cupy").fit(values), values)


@pytest.mark.parametrize("container", ["C", "csr"])
def test_a_model_on_the_device(container, tmp_path):
    counts, weights = np.arange(90) % 3, np.arange(40.0)
    options = {"standardize": True, "whiten": True}
    expected = fp.PCA(0.5, weights=weights, **options).fit(X, sample_weight=counts)
    pca, given = fp.PCA(0.5, weights=cupy.asarray(weights), **options), CONTAINERS[container](X)
    scores = pca.fit_transform(given, sample_weight=cupy.asarray(counts))
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
        "scale_",
    ):
        np.testing.assert_allclose(fetched(getattr(pca, name)), getattr(expected, name), atol=1e-6)
    assert pca.summary().splitlines()[2:] == expected.summary().splitlines()[2:]
    rebuilt = expected.inverse_transform(expected.transform(X))
    np.testing.assert_allclose(fetched(pca.inverse_transform(scores)), rebuilt)

    fp.save(pca, tmp_path / "model")
    loaded = fp.load(tmp_path / "model")
    for found in (fetched(loaded.transform(given)), loaded.transform(X), pca.transform(X)):
        np.testing.assert_allclose(found, fetched(scores), atol=1e-9)


@pytest.mark.parametrize("container", ["C", "csr"])
def test_matrices_on_the_device(container):
    S, B = np.cov(X.T), np.diag(np.arange(1.0, 41))
    found = fp.eigh(CONTAINERS[container](S), 3, B=CONTAINERS[container](B), solver="lanczos")
    for ours, expected in zip(found, fp.eigh(S, 3, B=B), strict=True):
        np.testing.assert_allclose(fetched(ours), expected, atol=1e-6)
    ours, expected = (
        fp.PCA(3, standardize=True, weights=np.arange(40)).fit_covariance(matrix)
        for matrix in (CONTAINERS[container](S), S)
    )
    np.testing.assert_allclose(fetched(ours.components()), expected.components_, atol=1e-6)
    with pytest.raises(ValueError, match="B is not positive definite"):
        fp.eigh(cupy.asarray(S), 3, B=cupy.asarray(-B))


def test_missing_values_of_a_field_on_the_device():
    field = make_field()
    field[3] = -9999
    on_device = field.copy(data=cupy.asarray(field.values))
    with pytest.raises(ValueError, match="contains -9999"):
        fp.EOF(3).fit(on_device)
    actual = fp.EOF(3).fit(on_device.assign_attrs(valid_min=-1000))
    expected = fp.EOF(3).fit(field.where(field != -9999))
    np.testing.assert_allclose(fetched(actual.explained_variance_), expected.explained_variance_)


def test_a_field_on_the_device():
    field = make_field()
    field[3] = np.nan
    expected, given = fp.EOF(3).fit(field), field.copy(data=cupy.asarray(field.values))
    eof = fp.EOF(3).fit(given)
    for found, wanted in [
        (eof.components(), expected.components()),
        (eof.transform(given), expected.scores()),
        (eof.inverse_transform(eof.scores()), expected.inverse_transform(expected.scores())),
    ]:
        xr.testing.assert_allclose(found.copy(data=fetched(found.data)), wanted, atol=1e-6)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values_on_the_device_are_located(value, word):
    spoiled = cupy.asarray(X)
    spoiled[31, 17] = value
    with pytest.raises(ValueError, match=f"{word} .*at sample 31, feature 17"):
        fp.PCA(2).fit(spoiled)


def test_a_cpu_backend_may_be_named_for_device_data():
    pca = fp.PCA(3, backend="numpy").fit(cupy.asarray(X))
    assert pca.info_.backend == "numpy"
    np.testing.assert_array_equal(fetched(pca.components_), fp.PCA(3).fit(X).components_)


def test_another_library_s_device_array():
    class Tensor:
        memory = cupy.asarray(X)

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            return self.memory.__dlpack__(**options)

    np.testing.assert_allclose(fetched(fp.svd(Tensor(), 2)[1]), fp.svd(X, 2)[1])


@pytest.mark.parametrize("shape", [(4001, 67), (71, 4013)], ids=["tall", "wide"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float32", ">f8", "int32"])
@pytest.mark.parametrize("solver", ["auto", "lanczos"])
def test_data_larger_than_the_card_are_streamed(shape, order, dtype, solver, card):
    values = np.asarray(with_spectrum("power law", shape) * 1e4, dtype, order=order)
    with fp.config(memory=values.nbytes, backend="cupy"):
        pca = fp.PCA(4, solver=solver).fit(values)
        scores = pca.transform(values)
    assert_fit(pca, values)
    np.testing.assert_allclose(scores, centred(values) @ pca.components_.T, atol=1e-3)
    assert not card.cards or card.uploaded > pca.info_.passes * values.nbytes


def test_the_card_is_described():
    assert gpu_health.describe().startswith("available (CuPy ")


@pytest.mark.stand_in
@pytest.mark.parametrize("solver", ["auto", "lanczos", "gram"])
def test_wide_data_stay_on_the_device_and_form_no_large_matrix(solver, card):
    values = cupy.asarray(with_spectrum("power law", (200, 6000)))
    fp.svd(cupy.asarray(X), 1)  # tries the card
    card.downloaded = card.largest = 0
    fp.EOF(5, solver=solver).fit(values).transform(values)
    assert card.downloaded < 0.01 * values.nbytes
    assert card.largest <= values.nbytes


@pytest.fixture
def any_transfer_pays(monkeypatch):
    monkeypatch.setattr(backends, "NUMBA_FROM", 0)
    monkeypatch.setattr(backends, "GPU_START_SECONDS", -9)


def test_host_data_move_only_if_that_pays():
    large = np.broadcast_to(np.float32(0), (1000000, 2000))
    with fp.config(threads=2):
        assert backends._transfer_pays(large, 10)
        assert not backends._transfer_pays(large, 0)
        assert not backends._transfer_pays(large[:50000], 10)


@pytest.mark.usefixtures("any_transfer_pays")
def test_host_data_that_moved_give_host_results():
    pca = fp.PCA(3).fit(X)
    assert pca.info_.backend == "cupy"
    assert_fit(pca, X)


class DriverError(RuntimeError):
    __module__ = "cupy_backends.cuda.api.driver"


def fail_with(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.usefixtures("any_transfer_pays")
@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (MemoryError("Out of memory allocating 9 bytes"), "Free some of its memory"),
        (DriverError("CUDA_ERROR_LAUNCH_FAILED"), "Check that the driver"),
        (np.linalg.LinAlgError("syevd did not converge"), "Check that the driver"),
        (ImportError("libcublas.so.13"), "CUDA libraries"),
    ],
)
def test_a_card_that_fails_in_mid_fit(error, remedy, monkeypatch):
    fp.svd(X, 1, backend="cupy")
    monkeypatch.setattr(dense, "apply_gram", fail_with(error))
    with pytest.raises(fp.GpuError, match=remedy):
        fp.PCA(3, solver="lanczos", backend="cupy").fit(X)
    with pytest.warns(UserWarning, match="The GPU failed.*Finishing on the CPU"):
        on_host, on_device = (
            fp.PCA(3, solver="lanczos").fit(data) for data in (X, cupy.asarray(X))
        )
    assert_fit(on_host, X)
    np.testing.assert_array_equal(fetched(on_device.components_), on_host.components_)


@pytest.mark.usefixtures("any_transfer_pays")
def test_missing_cuda_headers_fall_back_to_the_cpu(monkeypatch):
    """CuPy raises a plain RuntimeError at the first kernel that is not in its cache."""
    cupy_globals = {"__name__": "cupy._core.core"}
    exec("def compile(*_): raise RuntimeError('Failed to find CUDA headers')", cupy_globals)
    fp.svd(X, 1, backend="cupy")
    monkeypatch.setattr(dense, "apply_gram", cupy_globals["compile"])
    with pytest.warns(UserWarning, match="CUDA headers.*Finishing on the CPU"):
        assert_fit(fp.PCA(3, solver="lanczos").fit(X), X)

    gpu_health.run_self_test.cache_clear()
    monkeypatch.setattr(dense, "apply_gram", fail_with(KeyError("any error of the self-test")))
    with pytest.warns(UserWarning, match="self-test.*Finishing on the CPU"):
        assert_fit(fp.PCA(3).fit(X), X)
    assert gpu_health.describe().startswith("not available")


def test_errors_from_outside_cupy_are_not_attributed_to_the_gpu(monkeypatch):
    fp.svd(X, 1, backend="cupy")
    monkeypatch.setattr(dense, "apply_gram", fail_with(RuntimeError("unrelated")))
    with pytest.raises(RuntimeError, match=r"^unrelated$"):
        fp.svd(cupy.asarray(X), 3, solver="lanczos")


@pytest.mark.stand_in
@pytest.mark.usefixtures("any_transfer_pays")
def test_a_busy_gpu_falls_back_to_the_cpu(monkeypatch):
    error = DriverError("cudaErrorDevicesUnavailable")
    monkeypatch.setattr(cupy.cuda.Device, "mem_info", property(fail_with(error)))
    with pytest.warns(UserWarning, match="DevicesUnavailable.*Finishing on the CPU"):
        assert_fit(fp.PCA(3).fit(X), X)


@pytest.mark.stand_in
def test_a_card_too_full_for_the_results(card):
    values = cupy.asarray(X)
    card.largest_allowed = 100
    with pytest.warns(UserWarning, match="Finishing on the CPU|results do not fit") as caught:
        assert_fit(fp.PCA(3).fit(values), X)
    assert len(caught) == 2


@pytest.mark.usefixtures("any_transfer_pays")
def test_a_card_with_wrong_answers_is_not_trusted(monkeypatch):
    sweep = dense.apply_gram
    monkeypatch.setattr(dense, "apply_gram", lambda *arguments: sweep(*arguments) * 1.001)
    gpu_health.run_self_test.cache_clear()
    try:
        with pytest.warns(UserWarning, match="not trusted: its sweep differs"):
            assert_fit(fp.PCA(3).fit(X), X)
    finally:
        gpu_health.run_self_test.cache_clear()
