import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import BACKENDS, assert_contract

import fastpca as fp

DIMS = ["member", "time"]


def make_ensemble(feature_count=7, seed=0):
    """Three members that each have their own bias, cycle and trend."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2000", periods=48, freq="MS")
    values = rng.standard_normal((3, 48, feature_count)) * np.geomspace(3, 0.1, feature_count)
    values += 20 * rng.standard_normal((3, 12, feature_count))[:, time.month - 1]
    values += rng.standard_normal((3, 1, feature_count)) * np.arange(48)[:, None]
    return xr.DataArray(values, {"member": ["c", "a", "b"], "time": time}, (*DIMS, "x"), "v")


def fit_members(field):
    """Return the residuals and slopes of a least-squares fit to each member."""
    years = (field.time - field.time[0]).dt.days.values / 365.2425
    design = np.c_[field.time.dt.month.values[:, None] == np.arange(1, 13), years]
    terms = np.stack([np.linalg.lstsq(design, values)[0] for values in field.values])
    return field - design @ terms, terms[:, -1]


def test_each_member_loses_its_climatology():
    field = make_ensemble()
    months = field.groupby("time.month")
    model = fp.EOF(3, anomalies="month").fit(field, dim=DIMS)
    expected = fp.EOF(3).fit(months - months.mean(), dim=DIMS)
    assert_allclose(model.scores(), expected.scores(), atol=1e-9)
    xr.testing.assert_allclose(model.climatology(), months.mean().transpose("member", "month", "x"))
    assert "monthly anomalies by member" in model.summary()
    pooled = fp.EOF(3, anomalies="month", pool_members=True).fit(field, dim=DIMS)
    assert_allclose(pooled.climatology(), months.mean().mean("member"))
    assert_allclose(pooled.transform(field[1].drop_vars("member")), pooled.scores()[1])


@pytest.mark.parametrize("feature_count", [7, 300])
@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("is_chunked", [False, True])
def test_each_member_loses_its_trend(feature_count, solver, backend, is_chunked):
    field = make_ensemble(feature_count)
    residuals, slopes = fit_members(field)
    if is_chunked:
        pytest.importorskip("dask")
        field = field.chunk(member=1, time=20, x=100)
    model = fp.EOF(3, anomalies="month", detrend=True, solver=solver, backend=backend)
    model.fit(field, dim=DIMS)
    assert_contract(residuals.values.reshape(144, -1), model.singular_values_**2, model.components_)
    assert_allclose(model.trend(), slopes, atol=1e-9)
    scores = model.scores()
    baseline = model.inverse_transform(scores) - model.inverse_transform(scores, with_mean=False)
    assert_allclose(baseline, field - residuals, atol=1e-9)


def test_new_data_get_their_members_baseline(tmp_path):
    field = make_ensemble()
    fp.save(fp.EOF(None, anomalies="month", detrend=True).fit(field, dim=DIMS), tmp_path / "model")
    model = fp.load(tmp_path / "model")
    for selection in [{"member": "a"}, {"member": ["b", "c"], "time": "2001"}]:
        scores = model.transform(field.sel(selection))
        xr.testing.assert_allclose(scores, model.scores().sel(selection))
        xr.testing.assert_allclose(model.inverse_transform(scores), field.sel(selection))
    for unknown in (field[0].drop_vars("member"), field[0].assign_coords(member="z")):
        with pytest.raises(ValueError, match="pool_members=True"):
            model.transform(unknown)


@pytest.mark.parametrize(
    ("convert", "dim"),
    [
        (lambda field: field.drop_vars("member"), DIMS),
        (lambda field: field.assign_coords(member=["a", "a", "b"]), DIMS),
        (lambda field: field.transpose("x", "time", "member"), DIMS[::-1]),
        (lambda field: field.expand_dims(model=["m"]), ["model", *DIMS]),
        (lambda field: field.stack(sample=DIMS), "sample"),
        (lambda field: field.stack(sample=DIMS).T.to_pandas(), None),
    ],
    ids=["unlabelled", "repeated labels", "transposed", "two dimensions", "stacked", "frame"],
)
def test_any_layout_of_members(convert, dim):
    field = make_ensemble()
    residuals, slopes = fit_members(field)
    model = fp.EOF(3, anomalies="month", detrend=True).fit(convert(field), dim=dim)
    assert_contract(residuals.values.reshape(144, -1), model.singular_values_**2, model.components_)
    assert_allclose(model.trend(), slopes)
    assert_allclose(
        np.reshape(np.asarray(model.transform(convert(field))), (-1, 3)).std(axis=0),
        model.scores_.std(axis=0),
    )


def test_members_that_lack_seasons():
    field = make_ensemble()
    field[0] = np.nan
    field[1, ::12] = np.nan
    months = field.groupby("time.month")
    model = fp.EOF(3, anomalies="month").fit(field, dim=DIMS)
    assert_allclose(model.climatology(), months.mean().transpose("member", "month", "x"))
    assert_allclose(model.transform(field), model.scores())
    assert fp.EOF(3, detrend=True).fit(field, dim=DIMS).trend()[0].isnull().all()


def test_coupled_models_and_resamples_use_the_members_anomalies():
    X, y = make_ensemble(), make_ensemble(seed=1)
    (x_residuals, _), (y_residuals, _) = fit_members(X), fit_members(y)
    options = {"anomalies": "month", "detrend": True}
    model = fp.RDA(2, **options).fit(X, y, dim=DIMS)
    expected = fp.RDA(2).fit(x_residuals, y_residuals, dim=DIMS)
    assert_allclose(model.predict(X), expected.predict(x_residuals) + y - y_residuals, atol=1e-8)
    actual, expected = (
        fp.bootstrap(fp.EOF(2, **kept).fit(field, dim=DIMS), field, 20).explained_variance
        for field, kept in [(X, options), (x_residuals, {})]
    )
    assert_allclose(actual.standard_error, expected.standard_error, rtol=1e-5)


@pytest.mark.parametrize("pool_members", [False, True])
def test_the_command_pools_members_only_if_asked(pool_members, tmp_path):
    pytest.importorskip("netCDF4")
    cli = pytest.importorskip("fastpca.cli")
    field, path = make_ensemble(), tmp_path / "model.fastpca"
    field.to_netcdf(tmp_path / "members.nc")
    options = (
        "--dim member --dim time --anomalies month --modes 2" + " --pool-members" * pool_members
    )
    with pytest.raises(SystemExit, match="0"):
        cli.main(["eof", str(tmp_path / "members.nc"), "--save", str(path), *options.split()])
    expected = fp.EOF(2, anomalies="month", pool_members=pool_members).fit(field, dim=DIMS)
    assert_allclose(fp.load(path).explained_variance_, expected.explained_variance_)
