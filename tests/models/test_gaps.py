import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter1d
from support import BACKENDS, make_field

import fastpca as fp

OPTIONS = ["drop_samples", "drop_features", "mean", "pairwise", "fill"]
pytestmark = pytest.mark.filterwarnings("ignore:.*are dropped for", "ignore:.*negative eigenvalue")


def low_rank(shape, rank, noise, share, seed=0):
    """The signal, the data, and the data with gaps."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1])) + 50
    X = signal + noise * rng.standard_normal(shape)
    return signal, X, np.where(rng.random(shape) < share, np.nan, X)


def rms(values):
    return np.sqrt(np.nanmean(values**2))


GAPPY = low_rank((80, 12), 3, 0.3, 0.01)[2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("model", [fp.PCA, fp.EOF])
def test_dropping_equals_a_fit_of_the_rest(model, backend):
    rows, columns = (~np.isnan(GAPPY).any(axis=axis) for axis in (1, 0))
    with pytest.warns(UserWarning, match=f"{(~rows).sum()} of the 80 samples.*leaves {rows.sum()}"):
        fitted = model(2, missing="drop_samples", backend=backend).fit(GAPPY)
    scores = fitted.transform(GAPPY)
    assert_allclose(scores[rows], fp.PCA(2).fit_transform(GAPPY[rows]), atol=1e-9)
    assert np.isnan(scores[~rows]).all()
    assert fitted.n_samples_ == rows.sum()
    with pytest.warns(UserWarning, match=f"{(~columns).sum()} of the 12 features"):
        fitted = model(2, missing="drop_features", backend=backend).fit(GAPPY)
    assert_allclose(fitted.transform(GAPPY), fp.PCA(2).fit_transform(GAPPY[:, columns]), atol=1e-9)
    assert_array_equal(fitted.mask_, ~columns)
    gaps = fitted.gaps_
    assert (gaps.values, gaps.samples, gaps.features) == (
        np.isnan(GAPPY).sum(),
        (~rows).sum(),
        (~columns).sum(),
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_means_and_pairs_equal_pandas(standardize):
    frame = pd.DataFrame(low_rank((80, 6), 2, 1, 0.15)[2])
    by_means = fp.PCA(3, missing="mean", standardize=standardize).fit(frame)
    expected = fp.PCA(3, standardize=standardize).fit(frame.fillna(frame.mean()))
    assert_allclose(by_means.components_, expected.components_, atol=1e-10)
    pd.testing.assert_frame_equal(by_means.fill(frame), frame.fillna(frame.mean()))
    pairwise = fp.PCA(3, missing="pairwise", standardize=standardize).fit(frame)
    values = np.linalg.eigvalsh(frame.corr() if standardize else frame.cov())[::-1]
    assert_allclose(pairwise.explained_variance_, values[:3])
    assert_allclose(pairwise.var_, frame.var())


def test_means_with_anomalies_are_the_climatology():
    field = make_field(120)
    field = field.where(np.random.default_rng(0).random(field.shape) > 0.1) + field.time.dt.month
    months = field.groupby("time.month")
    filled = fp.EOF(2, missing="mean", anomalies="month").fit(field).fill(field)
    assert_allclose(filled, months.fillna(months.mean()), atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 500), (900, 25)], ids=["wide", "tall"])
@pytest.mark.parametrize("regularize", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_filling_finds_the_rank_and_the_signal(shape, regularize, dtype):
    signal, _, gappy = low_rank(shape, 5, 0.3, 0.25)
    gappy, gaps = gappy.astype(dtype), np.isnan(gappy)
    pca = fp.PCA(2, missing=fp.Filling(regularize=regularize)).fit(gappy)
    filled = pca.fill(gappy)
    assert pca.gaps_.rank == 5
    assert filled.dtype == dtype
    assert_array_equal(filled[~gaps], gappy[~gaps])
    assert rms((filled - signal)[gaps]) < 0.22
    assert_allclose(pca.components_, fp.PCA(2).fit(filled).components_, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("unit", [1, 1e-25, 1e17])
def test_data_without_noise_are_recovered(dtype, unit):
    signal, _, gappy = low_rank((60, 90), 3, 0, 0.2)
    gappy = (gappy * unit).astype(dtype)
    assert_allclose(fp.PCA(3, missing="fill").fit(gappy).fill(gappy) / unit, signal, atol=1e-4)


@pytest.mark.parametrize("rank", [5, 7, 11])
def test_ranks_between_the_fitted_ones_are_found(rank):
    assert fp.PCA(2, missing="fill").fit(low_rank((150, 90), rank, 0.3, 0.2)[2]).gaps_.rank == rank


@pytest.mark.parametrize("seed", range(3))
def test_large_gaps_are_not_overfitted(seed):
    rng = np.random.default_rng(seed)
    local_noise, clouds = gaussian_filter1d(rng.standard_normal((2, 200, 300)), 6, axis=2)
    X = low_rank((200, 300), 3, 0.02, 0, seed + 9)[1] + 3 * local_noise
    clouds = gaussian_filter1d(clouds, 10, axis=1)
    gaps = clouds > np.quantile(clouds, 0.6, axis=1, keepdims=True)
    gappy = np.where(gaps, np.nan, X)
    errors = [
        rms((fp.PCA(2, missing=missing).fit(gappy).fill(gappy) - X)[gaps])
        for missing in ("fill", fp.Filling(3))
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.parametrize("missing", ["mean", "pairwise", "fill"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_an_unobserved_climatology_is_not_invented(missing, backend):
    field, options = make_field(60), {"missing": missing, "backend": backend}
    field[1::12, 4, 3] = np.nan
    with pytest.raises(ValueError, match=r"climatology is unknown.*2000-02-01.*lat=60.*lon=135"):
        fp.EOF(2, anomalies="month", **options).fit(field)
    masked = field.where(field.groupby("time.month").count().min("month") > 0)
    assert fp.EOF(2, anomalies="month", **options).fit(masked).mask_.sum() == 4
    field[1:, 4, 3] = np.nan
    with pytest.raises(ValueError, match=r"lat=60.*lon=135.*determine its trend"):
        fp.EOF(2, detrend=True, **options).fit(field)


def test_each_member_is_filled_with_its_own_baseline():
    field = make_field(60) + make_field(60).time.dt.month
    members = xr.concat([field, 2 * field + np.arange(60)[:, None, None]], "member")
    members = members.where(np.random.default_rng(0).random(members.shape) > 0.05)
    model = fp.EOF(2, missing="mean", anomalies="month", detrend=True)
    filled = model.fit(members, dim=["member", "time"]).fill(members)
    for member in range(2):
        assert_allclose(filled[member], model.fit(members[member]).fill(members[member]), atol=1e-5)


def test_noise_is_filled_with_its_mean():
    gappy = low_rank((100, 60), 0, 1, 0.2)[2]
    assert fp.PCA(2, missing="fill").fit(gappy).gaps_.rank == 0


@pytest.mark.parametrize("missing", OPTIONS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_field_keeps_its_mask_and_its_scores(missing, backend, tmp_path):
    field = make_field(70) + 3 * make_field(70).time.dt.month
    field[3], field[5, 2, 3], field[9, 3:, 1] = np.nan, np.nan, np.nan
    options = {"missing": missing, "anomalies": "month", "detrend": True}
    eof = fp.EOF(3, backend=backend, **options).fit(field)
    assert eof.gaps_.values == 4
    assert "4 gaps in 2 samples and 4 features" in eof.summary()
    assert_allclose(
        eof.scores_, fp.EOF(3, backend="numpy", **options).fit(field).scores_, atol=1e-7
    )
    fp.save(eof, tmp_path / "model")
    loaded = fp.load(tmp_path / "model")
    assert loaded.summary() == eof.summary()
    xr.testing.assert_allclose(loaded.transform(field), eof.scores())
    filled = loaded.fill(field)
    assert filled[3].isnull().all()
    assert filled.isnull().sum() == 48 + 69 * 3 + 4 * (missing == "drop_features")


def test_a_cycle_and_a_cell_of_no_weight_are_filled():
    signal, _, gappy = low_rank((120, 48), 2, 0.01, 0.2)
    cycle = 20 * np.cos(np.arange(120)[:, None] * np.pi / 6 + np.arange(48) ** 2)
    field = make_field(120).copy(data=(gappy + cycle).reshape(120, 6, 8))
    eof = fp.EOF(2, missing="fill", anomalies="month").fit(field)
    assert eof.gaps_.rank == 2
    assert_allclose(eof.fill(field).values.reshape(120, 48), signal + cycle, atol=0.06)


def test_frequencies_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 3, 80)
    for missing in ("mean", "pairwise", "drop_samples", fp.Filling(2, False, tol=1e-9)):
        weighted = fp.PCA(2, missing=missing).fit(GAPPY, sample_weight=counts)
        repeated = fp.PCA(2, missing=missing).fit(GAPPY.repeat(counts, axis=0))
        assert_allclose(weighted.explained_variance_, repeated.explained_variance_)


@pytest.mark.parametrize("rotate", [False, True])
def test_new_gaps_are_refused_or_fitted_by_least_squares(rotate):
    field = make_field()
    eof, gappy = fp.EOF(4).fit(field), field.where((field.lat != 0) | (field.lon != 90))
    eof = fp.rotate(eof, "promax") if rotate else eof
    with pytest.raises(ValueError, match=r"30 NaN value.*model.fill\(X\)"):
        eof.transform(gappy)
    C = (gappy.values.reshape(30, -1) - eof.mean_) * eof.weights_
    known = ~np.isnan(C[0])
    expected = np.linalg.lstsq(eof.components_[:, known].T, C[:, known].T)[0].T
    assert_allclose(eof.transform(eof.fill(gappy)), expected, atol=1e-7)


def test_gaps_in_new_data_only():
    signal, X, gappy = low_rank((200, 30), 3, 0.1, 0.2)
    pca = fp.PCA(3, missing="fill").fit(X)
    assert pca.gaps_ is None
    assert rms(pca.transform(gappy) - pca.transform(signal)) < 0.15


def test_a_table_says_that_it_leaves_out_empty_lines():
    X = np.vstack([GAPPY, np.full(12, np.nan)])
    with pytest.warns(UserWarning, match=r"1 sample\(s\) and 0 feature\(s\) of X have no value"):
        scores = fp.PCA(2, missing="fill").fit_transform(X)
    assert np.isnan(scores).any(axis=1).tolist() == [False] * 80 + [True]


HOLED = np.where(np.eye(12), np.nan, low_rank((12, 12), 2, 1, 0)[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.PCA(1).fit(HOLED), "missing='fill'"),
        (lambda: fp.PCA(1, missing="drop").fit(HOLED), "missing must be one of"),
        (lambda: fp.PCA(1, missing="drop_samples").fit(HOLED), "would drop all 12 samples"),
        (lambda: fp.PCA(1, missing="drop_features").fit(HOLED), "would drop all 12 features"),
        (lambda: fp.PCA(1, missing="pairwise").fit(HOLED[:3]), "share fewer than 2 samples"),
        (lambda: fp.PCA(1, missing="fill").fit(HOLED * 1j), "complex"),
        (lambda: fp.PCA(1, missing="fill").fit(scipy.sparse.csr_array(HOLED)), "make it dense"),
        (lambda: fp.PCA(1, missing="fill").fit(np.where(HOLED > 52, np.inf, HOLED)), "infinity"),
        (lambda: fp.PCA(1, missing=fp.Filling(11)).fit(HOLED), "at most 10"),
        (lambda: fp.Filling(rank=-1), "rank must be"),
        (lambda: fp.Filling(tol=0), "tol must be"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
