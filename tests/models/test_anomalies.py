import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose
from support import BACKENDS, SOLVERS, assert_contract, import_or_mock, make_field, with_spectrum

import fastpca as fp


def design(seasons, times=None):
    columns = [seasons[:, None] == np.unique(seasons)]
    return np.column_stack(columns if times is None else [*columns, times - times.mean()]) * 1.0


def residuals(X, H):
    X = X.astype(np.result_type(X.dtype, float))
    for _ in range(2):
        X = X - H @ np.linalg.lstsq(H, X)[0]
    return X


def seasonal(shape, dtype, amplitude, spectrum="power law"):
    steps, rng = np.arange(shape[0]), np.random.default_rng(1)
    H = design(steps % 12, steps / shape[0])
    X = with_spectrum(spectrum, shape, np.result_type(dtype, float))
    return (X + amplitude * X.std() * H @ rng.standard_normal((13, shape[1]))).astype(dtype), H


def with_cycle(field):
    month, years = field.time.dt.month, field.time.dt.year
    return (
        field
        + 9 * np.cos(month + field.lon / 50)
        + 0.3 * (years - years[0].item()) * np.cos(field.lat)
    )


@pytest.mark.parametrize("shape", [(64, 400), (500, 40)], ids=["wide", "tall"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("amplitude", [3, 3e4])
@pytest.mark.parametrize(
    ("solver", "backend"),
    [*((solver, "numpy") for solver in SOLVERS), ("lanczos", "numba"), ("gram", "numba")]
    + [pytest.param(solver, "cupy", marks=pytest.mark.gpu) for solver in ("lanczos", "gram")],
)
def test_the_contract_holds_under_any_cycle(shape, dtype, amplitude, solver, backend):
    X, H = seasonal(shape, dtype, amplitude)
    eof = fp.EOF(5, anomalies=12, detrend=True, solver=solver, backend=backend).fit(X)
    C = residuals(X, H)
    assert_contract(C, eof.singular_values_**2, eof.components_)
    assert eof.total_variance_ == pytest.approx((abs(C) ** 2).sum() / (len(X) - 1), rel=1e-9)
    for scores in (eof.scores(), eof.transform(X)):
        assert_allclose(scores, C @ eof.components_.conj().T, atol=1e-5)


@pytest.mark.parametrize("shape", [(400, 3000), (3000, 400)])
@pytest.mark.parametrize("amplitude", [1, 10, 30])
@pytest.mark.parametrize("solver", ["lanczos", "gram"])
def test_single_precision_near_its_limit(shape, amplitude, solver):
    X, H = seasonal(shape, "float32", amplitude)
    eof = fp.EOF(10, anomalies=12, detrend=True, solver=solver, backend="numba").fit(X)
    assert_contract(residuals(X, H), eof.singular_values_**2, eof.components_)


@pytest.mark.parametrize("shape", [(64, 400), (500, 40)])
@pytest.mark.parametrize("spectrum", ["graded", "steep"])
@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
def test_small_eigenvalues_under_a_cycle(shape, spectrum, solver):
    X, H = seasonal(shape, float, 5, spectrum)
    eof = fp.EOF(8, anomalies=12, detrend=True, solver=solver).fit(X)
    assert_contract(residuals(X, H), eof.singular_values_**2, eof.components_)


@pytest.mark.parametrize("shape", [(64, 400), (500, 40)])
@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
def test_the_rank_is_that_of_the_anomalies(shape, solver):
    X = seasonal(shape, float, 1e3, "rank 4")[0]
    with pytest.warns(UserWarning, match="rank of the data, which is 4"):
        fp.EOF(7, anomalies=12, detrend=True, solver=solver).fit(X)


@pytest.mark.parametrize("times", [40, 200])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_masked_field_equals_xarrays_anomalies(times, backend):
    field = with_cycle(make_field(times))
    field[[0, 7]] = np.nan
    months = field.groupby("time.month")
    expected = fp.EOF(4, standardize=True).fit(
        (months - months.mean()).drop_vars(["month", "height"]).assign_coords(height=2.0)
    )
    eof = fp.EOF(4, anomalies="month", standardize=True, backend=backend).fit(field)
    xr.testing.assert_allclose(eof.scores(), expected.scores())
    xr.testing.assert_allclose(eof.components("regression"), expected.components("regression"))
    xr.testing.assert_allclose(eof.climatology(), months.mean())
    assert "monthly anomalies" in eof.summary()


def test_the_baseline_is_applied_to_new_data_and_restored():
    field = with_cycle(make_field(200))
    eof = fp.EOF(None, anomalies="month", detrend=True, weights=None).fit(field[:100])
    years = (field.time - field.time[0]).dt.days.values / 365.2425
    H, X = design(field.time.dt.month.values, years), field.fillna(0).values.reshape(200, -1)
    terms = np.linalg.lstsq(H[:100], X[:100])[0]
    scores = eof.transform(field[100:])
    assert_allclose(scores, (X - H @ terms)[100:] @ eof.components_.T, atol=1e-9)
    assert_allclose(eof.trend().fillna(0).values.ravel(), terms[-1], atol=1e-10)
    middle = terms[:12] + H[:100, -1].mean() * terms[-1]
    assert_allclose(eof.climatology().fillna(0).values.reshape(12, -1), middle)
    xr.testing.assert_allclose(eof.inverse_transform(scores), field[100:])
    one = eof.transform(field[150])
    xr.testing.assert_allclose(eof.inverse_transform(one), field[150])
    anomaly = eof.inverse_transform(one, with_mean=False)
    assert_allclose(anomaly.fillna(0).values.ravel(), (X - H @ terms)[150], atol=1e-9)


FIELD = with_cycle(make_field(60))


def in_calendar(name):
    dates = import_or_mock("cftime").datetime
    return [dates(2000 + month // 12, month % 12 + 1, 1, calendar=name) for month in range(60)]


LABELS = {
    "mid-month": FIELD.time.values + np.timedelta64(15, "D"),
    "month-end": pd.date_range("2000", periods=60, freq="ME"),
    "360 days": in_calendar("360_day"),
    "no leap": in_calendar("noleap"),
    "months since": ("time", np.arange(60) + 480.5, {"units": "months since 1960-01-01"}),
    "undecoded": (
        "time",
        np.arange(60) * 30,
        {"units": "days since 2000-1-1", "calendar": "360_day"},
    ),
    "months": ("time", np.arange(60), {"units": "Months"}),
    "YYYYMM": FIELD.time.dt.strftime("%Y%m").values.astype(int),
    "YYYYMMDD": FIELD.time.dt.strftime("%Y%m15").values.astype(int),
    "text": FIELD.time.dt.strftime("%Y-%m").values,
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("anomalies", ["month", 12])
def test_any_spelling_of_months(labels, anomalies, tmp_path):
    expected = fp.EOF(3, anomalies="month", detrend=True).fit(FIELD).scores_
    field = FIELD.assign_coords(time=labels)
    fp.save(fp.EOF(3, anomalies=anomalies, detrend=True).fit(field), tmp_path / "model")
    eof = fp.load(tmp_path / "model")
    assert_allclose(eof.scores(), expected, atol=0.02)  # months differ in length
    xr.testing.assert_allclose(eof.transform(field[17:40]), eof.scores()[17:40])


@pytest.mark.parametrize("anomalies", ["month", 12])
def test_gaps_in_time_disorder_and_members(anomalies):
    winters = FIELD[FIELD.time.dt.season == "DJF"]
    months = winters.groupby("time.month")
    expected = fp.EOF(2).fit((months - months.mean()).drop_vars(["month", "height"])).scores()
    eof = fp.EOF(2, anomalies=anomalies).fit(winters[::-1])
    xr.testing.assert_allclose(eof.scores()[::-1], expected)
    both = xr.concat([winters, winters], "member")
    scores = fp.EOF(2, anomalies=anomalies).fit(both, dim=["member", "time"]).scores()
    xr.testing.assert_allclose(scores[1], expected)
    with pytest.raises(ValueError, match=r"2000-03-01.*time of the year that the fitted data lack"):
        eof.transform(FIELD)
    assert eof.transform(FIELD.where(FIELD.time.dt.season == "DJF"))[2].isnull().all()


@pytest.mark.parametrize("anomalies", ["day", "dayofyear"])
@pytest.mark.parametrize("features", [6, 2000])
def test_daily_anomalies(anomalies, features):
    dates = pd.date_range("2019-01-01", "2022-12-31")
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((len(dates), features)), dates)
    frame[[0, 1]] *= [30, 20]
    keys = (
        dates.strftime("%m%d").str.replace("0229", "0228")
        if anomalies == "day"
        else dates.day_of_year
    )
    expected = fp.PCA(2, tol=1e-10).fit_transform(frame - frame.groupby(keys).transform("mean"))
    assert_allclose(
        fp.EOF(2, anomalies=anomalies, tol=1e-10).fit(frame).scores(), expected, atol=1e-7
    )


@pytest.mark.parametrize("shape", [(48, 100), (100, 20)])
def test_sparse_data_and_sample_weights(shape):
    X = scipy.sparse.random_array(shape, density=0.3, random_state=0, format="csr")
    counts = np.random.default_rng(0).integers(1, 4, shape[0])
    rows = np.repeat(np.arange(shape[0]), counts)
    C = residuals(X.toarray()[rows], design(rows % 4, rows * 1.0))
    for data in (X, X.toarray()):
        eof = fp.EOF(3, anomalies=4, detrend=True).fit(data, sample_weight=counts)
        assert_contract(C, eof.singular_values_**2, eof.components_)


def test_a_cell_that_is_all_cycle_is_constant():
    field = FIELD.copy()
    field[:, 0, 0] = 271.35 + 0.1 * field.time.dt.month
    with pytest.warns(UserWarning, match=r"1 feature\(s\) are constant"):
        eof = fp.EOF(3, anomalies="month", standardize=True).fit(field)
    assert not eof.components_[:, 0].any()
    assert_allclose(eof.inverse_transform(eof.scores())[:, 0, 0], field[:, 0, 0])


def test_the_field_is_not_copied():
    X = seasonal((1200, 20000), "float32", 3, "rank 4")[0]
    eof = fp.EOF(4, anomalies=12, detrend=True).fit(X)
    tracemalloc.start()
    eof.fit(X)
    assert tracemalloc.get_traced_memory()[1] < 0.15 * X.nbytes
    tracemalloc.stop()


MONTHLY = fp.EOF(2, anomalies="month", detrend=True).fit(FIELD)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.EOF(2, anomalies="monthly").fit(FIELD), "anomalies must be None, 'month'"),
        (lambda: fp.EOF(2, anomalies=True).fit(FIELD), "anomalies must be"),
        (lambda: fp.EOF(2, detrend="linear").fit(FIELD), "detrend must be True or False"),
        (lambda: fp.EOF(2, detrend=True, center=False).fit(FIELD), "need center=True"),
        (lambda: fp.EOF(2, anomalies="month").fit(FIELD.values), "needs dates.*anomalies=12"),
        (lambda: fp.EOF(2, anomalies="month").fit(FIELD[:12]), "too few"),
        (
            lambda: fp.EOF(2, anomalies=2).fit(FIELD.assign_coords(time=np.arange(60.0) ** 1.1)),
            "evenly",
        ),
        (lambda: fp.EOF(2, detrend=True).fit(FIELD, dim=["lat", "lon"]), "T-mode"),
        (
            lambda: fp.EOF(2, detrend=True).fit(FIELD.values).transform(FIELD.values[:9]),
            "cannot place",
        ),
        (lambda: MONTHLY.transform(FIELD.values), "have no labels, but the model's"),
        (lambda: MONTHLY.transform(FIELD.mean("time")), "have no labels"),
        (
            lambda: MONTHLY.transform(FIELD.assign_coords(time=FIELD.time.shift(time=1))),
            "has no time",
        ),
        (lambda: fp.EOF(2).fit(FIELD).climatology(), "without anomalies"),
        (lambda: fp.EOF(2, anomalies=12).fit(FIELD).trend(), "without detrend"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
