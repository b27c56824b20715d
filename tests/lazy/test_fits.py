"""Fits to data in chunks: the results of those in memory, in few reads."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from chunked import counted
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import BACKENDS, SOLVERS, SPECTRA, assert_fit, make_field, with_spectrum

import fastpca as fp

FIELD = make_field(48, lat=np.linspace(-90, 90, 31), longitudes=40)  # 476 kB
TALL_FIELD = make_field(1200)
LAYOUTS = {
    "space": (-1, 2, -1),
    "longitudes": (-1, -1, 3),
    "boxes": (10, 4, 7),
    "time": (2, -1, -1),
}


@pytest.fixture(autouse=True)
def little_memory():
    with fp.config(memory="900 kB"):
        yield


def in_memory(model, *data, **options):
    with fp.config(memory="4 GB"):
        return model.fit(*data, **options)


def assert_same(found, expected, atol=1e-7):
    assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-8)
    assert_allclose(found.total_variance_, expected.total_variance_, rtol=1e-10)
    assert_allclose(found.mean_, expected.mean_, rtol=1e-12, atol=1e-13)
    for kind in ("unit", "regression", "correlation"):
        assert_allclose(found.components(kind), expected.components(kind), atol=atol)
    if expected.scores_ is not None:
        assert_allclose(found.scores_, expected.scores_, atol=100 * atol)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((40, 2500), (-1, 300)),
        ((40, 2500), (7, 333)),
        ((2500, 40), (301, -1)),
        ((2500, 40), (-1, 2)),
    ],
)
def test_the_contract_holds(spectrum, dtype, shape, chunks):
    X = (with_spectrum(spectrum, shape, dtype) + 3 * (spectrum != "graded")).astype(dtype)
    lazy, source = counted(X, chunks)
    with fp.config(memory=2 * X.nbytes):
        pca = fp.PCA(4 if spectrum == "rank 4" else 10).fit(lazy)
    assert_fit(pca, X)
    assert pca.info_.passes == source.take_reads() <= (4 if spectrum == "graded" else 3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(30, 3000), (3000, 30)])
def test_every_solver_and_backend(solver, backend, shape):
    X = with_spectrum("power law", shape) + 1e4
    with fp.config(memory="2.5 MB", threads=1 if backend == "cupy" else 2):
        pca = fp.PCA(3, solver=solver, backend=backend).fit(da.from_array(X, 700))
    assert_fit(pca, X)
    assert (pca.info_.backend, pca.info_.chunks) == (backend, 5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("field", [FIELD, TALL_FIELD], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("options", "reads"),
    [
        ({}, 2),
        ({"center": False}, 3),
        ({"standardize": True}, 2),
        ({"anomalies": "month", "detrend": True}, 2),
        ({"anomalies": "month", "standardize": True}, 3),
        ({"standardize": "field"}, 3),
    ],
    ids=str,
)
def test_fields_are_read_two_or_three_times(layout, field, options, reads):
    steps, *cells = LAYOUTS[layout]
    lazy, source = counted(field, (steps if field is FIELD or steps < 0 else 100, *cells))
    with fp.config(memory="1.8 MB"):
        eof = fp.EOF(4, **options).fit(lazy)
    assert eof.info_.passes == source.take_reads() <= reads
    assert_same(eof, in_memory(fp.EOF(4, **options), field))
    assert_allclose(eof.transform(lazy), eof.scores(), atol=1e-7)
    assert source.take_reads() == 1


@pytest.mark.parametrize("field", [FIELD, TALL_FIELD], ids=["wide", "tall"])
@pytest.mark.parametrize("anomalies", [None, "month"])
def test_empty_steps_and_sample_weights(field, anomalies):
    field = field.copy()
    field[[0, 1, 2, 3, 4, 17]] = np.nan
    weights = np.arange(len(field)) % 5
    lazy, source = counted(field, (5, 3, -1))
    for sample_weight in (None, weights):
        eof = fp.EOF(3, anomalies=anomalies).fit(lazy, sample_weight=sample_weight)
        assert source.take_reads() <= 2 + bool(anomalies) + 3 * (sample_weight is not None)
        expected = in_memory(fp.EOF(3, anomalies=anomalies), field, sample_weight=sample_weight)
        assert_same(eof, expected)


@pytest.mark.filterwarnings("ignore:.*dropped for")
@pytest.mark.parametrize("field", [FIELD, TALL_FIELD], ids=["wide", "tall"])
@pytest.mark.parametrize("missing", ["drop_samples", "drop_features", "mean", "fill"])
def test_gaps(field, missing):
    field = field.copy()
    field[[3, 20], 3, [1, 4]] = np.nan
    lazy = field.chunk(time=10, lat=2)
    with fp.config(memory="1.8 MB"):
        eof = fp.EOF(3, missing=missing).fit(lazy)
        expected = in_memory(fp.EOF(3, missing=missing), field)
        assert_same(eof, expected)
        assert_allclose(eof.transform(lazy), expected.transform(field), atol=1e-6)
    with pytest.raises(ValueError, match=r"4 NaN value\(s\) in 2 .* sample \(time=2000-04"):
        fp.EOF(3).fit(lazy)


def test_bad_values_and_bad_arrays_are_named():
    X = with_spectrum("power law", (3000, 30))
    pca = fp.PCA(2).fit(X)
    for value, name in [(np.nan, "NaN"), (np.inf, "infinity")]:
        X[2001, 7] = value
        for call in (fp.PCA(2).fit, pca.transform):
            with pytest.raises(ValueError, match=f"{name}.* at sample 2001, feature 7"):
                call(da.from_array(X, (500, 11)))
    lazy = da.from_array(X, 500)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fp.PCA(2).fit(lazy[lazy[:, 0] > 0])
    with pytest.raises(ValueError, match="not numbers"):
        fp.PCA(2).fit(da.from_array(np.full((4, 4), "a")))
    with pytest.raises(MemoryError, match=r"A chunk of the data needs about 80 GB.*smaller chunks"):
        fp.PCA(2).fit(da.zeros((10**7, 1000), chunks=-1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("anomalies", [None, 4])
def test_a_wide_field_in_years_takes_one_read_a_step(dtype, anomalies, monkeypatch):
    monkeypatch.setattr("fastpca.chunked.matrix.has_disk_for", lambda needed: False)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 12)) / np.arange(1, 13) @ rng.standard_normal((12, 4000))
    X = (X + 0.1 * rng.standard_normal(X.shape) + 280).astype(dtype)
    lazy, source = counted(X, (12, -1))
    with fp.config(memory="8 MB"):
        eof = fp.EOF(4, anomalies=anomalies).fit(lazy)
    assert set(eof.info_.routes) == {"lanczos"}
    assert eof.info_.passes == source.take_reads() <= 7
    expected = in_memory(fp.EOF(4, anomalies=anomalies), X)
    assert_allclose(eof.explained_variance_, expected.explained_variance_, rtol=1e-5)
    assert_allclose(eof.scores_, expected.scores_, atol=2e-3)
    if not anomalies:
        assert_fit(eof, X)


@pytest.mark.parametrize(("cheap", "reads"), [(2**15, 1), (0, 6)])
def test_noise_in_years_is_rechunked_instead(cheap, reads, monkeypatch):
    monkeypatch.setattr("fastpca.operators.streamed.CHEAP_GRAM", cheap)
    X = np.random.default_rng(0).standard_normal((300, 3000))
    lazy, source = counted(X, (12, -1))
    with fp.config(memory="5 MB"):
        pca = fp.PCA(4).fit(lazy)
    assert pca.info_.routes == (("gram",) if cheap else ("lanczos", "gram"))
    assert source.take_reads() <= reads
    assert_fit(pca, X)


def test_small_data_are_read_once():
    lazy, source = counted(FIELD, LAYOUTS["boxes"])
    eof = in_memory(fp.EOF(4, anomalies="month"), lazy)
    assert eof.info_.passes == source.take_reads() == 1
    assert_same(eof, in_memory(fp.EOF(4, anomalies="month"), FIELD))


def test_layouts_of_fields():
    members = xr.concat([FIELD, FIELD[::-1].assign_coords(time=FIELD.time) * 2], "run")
    other = (FIELD[:, ::3] ** 2 / 500).rename("pr")
    for X, lazy, dim in [
        (members, members.chunk(run=1, time=7, lon=9), ["time", "run"]),
        (FIELD.T, FIELD.T.chunk(lat=4), None),
        ([FIELD, other], [FIELD.chunk(time=9, lat=5), other.chunk(time=5)], None),
        ([FIELD, other], [FIELD, other.chunk(lon=5)], None),
    ]:
        found, expected = fp.EOF(3).fit(lazy, dim=dim), in_memory(fp.EOF(3), X, dim=dim)
        assert_allclose(found.components_, expected.components_, atol=1e-7)
        assert_allclose(found.scores_, expected.scores_, atol=1e-6)
        rebuilt = found.inverse_transform(found.scores())
        with fp.config(memory="1 GB"):
            wanted = expected.inverse_transform(expected.scores())
        pairs = zip(rebuilt, wanted, strict=True) if isinstance(X, list) else [(rebuilt, wanted)]
        for one, two in pairs:
            assert one.chunks
            xr.testing.assert_allclose(one, two)


def test_results_stay_lazy():
    lazy, source = counted(FIELD, LAYOUTS["boxes"])
    local = in_memory(fp.EOF(3, anomalies="month"), FIELD)
    with fp.config(memory="1 GB"):
        expected = local.inverse_transform(local.scores())
    eof = fp.EOF(3, anomalies="month").fit(lazy)
    for rebuilt in (
        eof.inverse_transform(eof.scores()),
        local.inverse_transform(local.transform(lazy)),
    ):
        source.take_reads()
        assert rebuilt.chunks
        xr.testing.assert_allclose(rebuilt.compute(), expected)
        assert not source.take_reads()


def test_scores_too_large_for_memory_are_not_computed():
    X = with_spectrum("power law", (20000, 6))
    lazy, source = counted(X, (900, 4))
    scores = (pca := fp.PCA(6)).fit_transform(lazy)
    rebuilt = pca.inverse_transform(scores)
    assert source.take_reads() == 1
    assert_allclose(scores.compute(), (X - X.mean(axis=0)) @ pca.components_.T, atol=1e-14)
    assert_allclose(rebuilt.compute(), X, atol=1e-14)


def test_svd_and_other_kinds_of_chunks():
    X = np.random.default_rng(0).integers(0, 9, (9000, 30))
    masked = np.ma.masked_array(X, np.broadcast_to(np.arange(30) == 4, X.shape))
    for values in (X, X > 4, X.astype(">f8")):
        with fp.config(memory=3 * values.nbytes + 500_000):
            U, s, Vt = fp.svd(da.from_array(values, ((0, 4000, 0, 5000), (11, 19))), 2)
        assert_allclose(s, np.linalg.svd(values * 1.0, compute_uv=False)[:2], rtol=1e-9)
        assert_allclose(values @ Vt.T, U * s, atol=1e-7)
    found = fp.EOF(2).fit(da.from_array(masked, 500, asarray=False))
    assert_same(found, in_memory(fp.EOF(2), masked))


def test_the_same_bits_twice():
    first, second = (fp.EOF(4).fit(FIELD.chunk(lat=1)) for _ in range(2))
    assert_array_equal(first.components_, second.components_)


@pytest.mark.parametrize("chunks", [(-1, 500), (4, -1), (50, 5000)])
def test_memory_stays_under_the_cap(chunks):
    rng = da.random.default_rng(0)
    lazy = rng.standard_normal((400, 40000), chunks=chunks) + np.arange(400.0)[:, None] % 7
    fp.PCA(1).fit(lazy[:20, :500])
    tracemalloc.start()
    with fp.config(memory="40 MB", backend="numpy"):
        pca = fp.PCA(1).fit(lazy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 < lazy.nbytes / 3
    assert_allclose(pca.explained_variance_, 40000 * np.var(np.arange(400) % 7, ddof=1), rtol=0.01)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 50), st.integers(2, 900), st.booleans(), st.data())
def test_any_chunks_give_the_same_fit(short, long, is_tall, data):
    shape = (long, short) if is_tall else (short, long)
    X = np.random.default_rng(long).standard_normal(shape) * np.arange(1, shape[1] + 1) + 1e6
    chunks = [data.draw(st.integers(-(-size // 6), size)) for size in shape]
    with fp.config(memory=max(3 * X.nbytes, 250_000)):
        assert_fit(fp.PCA(1).fit(da.from_array(X, chunks)), X)
