"""What every space-time model keeps to."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from catalogue import PAIRED_MODELS, SERIES_MODELS
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import BACKENDS, import_or_mock, make_field

import fastpca as fp

pl = import_or_mock("polars")

FIELD = make_field(72)
FIELD = FIELD + 2 * np.cos(FIELD.time.dt.month * np.pi / 3 - np.radians(FIELD.lon))
FIELD = FIELD.rename("tas").assign_attrs(units="K")
SERIES = [*SERIES_MODELS, fp.SSA(3, window=30)]
PAIRED = [*PAIRED_MODELS, fp.OptimalFingerprint(4)]
each_model = pytest.mark.parametrize("model", SERIES + PAIRED, ids=repr)
each_series = pytest.mark.parametrize("model", SERIES, ids=repr)


def fit(model, X, **options):
    model = clone(model).set_params(**options)
    if isinstance(model, fp.OptimalFingerprint):
        return model.fit(X, X[:3] - X[3:6].to_numpy() if hasattr(X, "to_numpy") else X[:3] - X[3:6])
    noise = np.roll(np.asarray(X), 5, axis=0) + np.roll(np.asarray(X), 6, axis=0)
    other = X.copy(data=noise) if hasattr(X, "dims") else noise
    if isinstance(X, pd.DataFrame):
        other = pd.DataFrame(noise, X.index, X.columns)
    return model.fit(X, other)


def scores_of(model):
    return model.scores()[0] if hasattr(model, "x_") else model.scores()


@each_model
@pytest.mark.parametrize("backend", BACKENDS)
def test_backends_agree_and_the_fitted_data_give_their_scores(model, backend):
    options = {"anomalies": 4, "detrend": True, "standardize": True}
    fitted = fit(model, FIELD, backend=backend, **options)
    expected = scores_of(fit(model, FIELD, backend="numpy", **options))
    assert_allclose(scores_of(fitted), expected, atol=1e-7)
    assert_allclose(fitted.transform(FIELD[:, ::-1]), expected, atol=1e-7)
    assert fitted.transform(FIELD).time.equals(expected.time)


@each_model
@pytest.mark.gpu
def test_data_on_the_gpu_give_results_there(model):
    import cupy

    X = FIELD.values[:, 0]
    other = np.roll(X, 5, axis=0)[: 3 if isinstance(model, fp.OptimalFingerprint) else None]
    found, expected = (
        clone(model).fit(move(X), move(other)) for move in (cupy.asarray, np.asarray)
    )
    assert_allclose(found.transform(cupy.asarray(X)).get(), expected.transform(X), atol=1e-7)
    assert found.summary().splitlines()[-1] == expected.summary().splitlines()[-1]


@each_series
def test_the_options_are_those_of_an_eof(model):
    eof = fp.EOF(None, anomalies="month", detrend=True).fit(FIELD)
    anomalies = eof.inverse_transform(eof.scores(), with_mean=False)
    weighted = (anomalies * fp.area_weights(FIELD)).fillna(0).values.reshape(72, -1)
    found = fit(model, FIELD, anomalies="month", detrend=True)
    assert_allclose(found.scores(), fit(model, weighted).scores(), atol=1e-6)


@each_model
@pytest.mark.parametrize("kind", ["field", "single", "array", "frame", "combined"])
def test_it_saves_exports_and_draws(model, kind, tmp_path):
    frame = pd.DataFrame(FIELD.values[:, 0], FIELD.time.values, list("abcdefgh"))
    data = {"field": FIELD, "single": FIELD.astype("f"), "array": FIELD.values, "frame": frame}.get(
        kind
    )
    if kind == "combined":
        data = xr.Dataset({"a": FIELD, "b": FIELD.roll(time=3)})
        other = (
            data.isel(time=[0, 1]) - 280
            if isinstance(model, fp.OptimalFingerprint)
            else data.roll(time=7)
        )
        fitted = clone(model).fit(data, other)
    else:
        fitted = fit(model, data)
    fp.save(fitted, tmp_path / "model")
    loaded = fp.load(tmp_path / "model")
    assert loaded.summary() == fitted.summary()
    assert_allclose(loaded.transform(data), fitted.transform(data), rtol=0)
    assert (np.finfo(np.asarray(scores_of(loaded)).dtype).bits == 32) == (kind == "single")
    fp.to_netcdf(loaded, tmp_path / "out.nc")
    assert any("components" in name for name in xr.load_dataset(tmp_path / "out.nc"))
    fp.plot.modes(loaded, 1).savefig(io.BytesIO(), format="png", dpi=20)


@each_series
def test_time_is_put_in_order_and_empty_ends_are_left_out(model):
    expected = fit(model, FIELD[4:]).scores()
    field = FIELD.where(FIELD.time >= FIELD.time[4])[np.random.default_rng(0).permutation(72)]
    found = fit(model, field).scores().dropna("time").sortby("time")
    xr.testing.assert_allclose(found, expected, atol=1e-7)


@each_series
def test_members_are_separate_series(model):
    both = xr.concat([FIELD, FIELD], "member").transpose("time", ...)
    found = clone(model).set_params(n_pcs=8) if hasattr(model, "n_pcs") else clone(model)
    expected = clone(found).fit(FIELD).scores()
    scores = found.fit(both, dim=["time", "member"]).scores().isel(member=1).dropna("time")
    assert_allclose(scores, expected, atol=1e-6)


@each_series
@pytest.mark.parametrize(
    ("field", "message"),
    [
        (FIELD[FIELD.time.dt.season == "DJF"], "uneven step between.*2000-02-01.*2000-12-01"),
        (FIELD.where(FIELD.time != FIELD.time[9]), "a step without values"),
        (FIELD[np.r_[:30, 29:72]], "no step"),
        (FIELD * 1j, "Complex data"),
        (FIELD * 0, "no variance"),
    ],
    ids=["winters", "empty", "twice", "complex", "constant"],
)
@pytest.mark.filterwarnings("ignore:.*exceeds the rank")
def test_unsuitable_records_are_refused(model, field, message):
    with pytest.raises(ValueError, match=message):
        fit(model, field)


@each_series
def test_gaps_in_new_data_are_filled(model):
    fitted, gappy = fit(model, FIELD, missing="fill"), FIELD.copy()
    gappy[30, 2, 2] = np.nan
    assert_allclose(fitted.transform(gappy), fitted.transform(fitted.fill(gappy)), atol=1e-9)
    assert abs(fitted.fill(gappy) - FIELD).max() < 4 * FIELD[:, 2, 2].std()


def test_a_second_fit_leaves_nothing_of_the_first():
    model = fp.Rotated(fp.EOF(3, detrend=True)).fit(FIELD).set_params(model=fp.PCA(2))
    assert model.fit(FIELD.values[:, 0]).scores_ is None


@each_series
def test_time_is_never_shuffled(model):
    with pytest.raises(TypeError, match="cannot be left out"):
        fp.leave_one_out(fit(model, FIELD), FIELD)


@pytest.mark.parametrize(
    "wrap",
    [
        np.array,
        list,
        lambda x: pd.Series(x, pd.date_range("2000", periods=72), name="x"),
        lambda x: pl.Series("x", x),
        lambda x: FIELD[:, 0, 0],
    ],
)
def test_a_single_series_comes_back_as_one(wrap, tmp_path):
    series = wrap(FIELD.values[:, 0, 0])
    fp.save(fp.SSA(None, window=20).fit(series), tmp_path / "model")
    ssa = fp.load(tmp_path / "model")
    for rebuilt in (ssa.reconstruct(), ssa.reconstruct(X=series)):
        assert type(rebuilt) is (np.ndarray if type(series) is list else type(series))
        assert_allclose(rebuilt, series)
    fp.to_netcdf(ssa, tmp_path / "out.nc")
    fp.plot.modes(ssa).savefig(io.BytesIO(), format="png", dpi=20)
