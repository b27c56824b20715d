import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support import make_field

import fastpca as fp
from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.references import select_field

pytest.importorskip("netCDF4")

from fastpca.io.netcdf import read_fields

FIELD = make_field(48)
FIELD = (FIELD + 9 * np.cos(FIELD.time.dt.month + FIELD.lon / 50)).rename("tas")


def make_dataset(label_edge=1, calendar="standard", frequency="MS"):
    """Means, labelled with their lower (0) or upper (1) bound."""
    edges = xr.date_range("2000", periods=49, freq=frequency, calendar=calendar).values
    bounds = np.c_[edges[:-1], edges[1:]]
    time = ("time", bounds[:, label_edge], {"bounds": "time_bnds"})
    dataset = FIELD.assign_coords(time=time).to_dataset().assign(time_bnds=(("time", "nv"), bounds))
    dataset.time.encoding["units"] = "days since 1850-01-01"
    return dataset


def compute_climatology(field):
    return fp.EOF(2, anomalies="month").fit(field).climatology().values


EXPECTED_CLIMATOLOGY = FIELD.groupby("time.month").mean().values


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"decode_coords": "all"},
        {"decode_times": False},
        {"mask_and_scale": False},
        {"decode_times": xr.coders.CFDatetimeCoder(use_cftime=True)},
        {"chunks": {"time": 7}},
    ],
    ids=lambda options: ",".join(options) or "default",
)
def test_bounds_define_the_month(calendar, options, tmp_path):
    make_dataset(calendar=calendar).to_netcdf(path := tmp_path / "cesm.nc")
    with xr.open_dataset(path, **options) as dataset:
        for field in (dataset, dataset.tas, dataset.tas[::-1] * 1, read_fields([path])):
            assert_allclose(compute_climatology(field), EXPECTED_CLIMATOLOGY)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("label_edge", [0, 1])
def test_bounds_of_several_files(calendar, label_edge, tmp_path):
    dataset, paths = make_dataset(label_edge, calendar), [tmp_path / "a.nc", tmp_path / "b.nc"]
    dataset.isel(time=slice(12)).to_netcdf(paths[0])
    dataset.isel(time=slice(12, None)).to_netcdf(paths[1])
    with xr.open_mfdataset(paths, data_vars="minimal") as joined:
        for field in (joined.tas, read_fields(paths)):
            field = decode_field(field)
            assert_array_equal(np.c_[field.period_start, field.period_end], dataset.time_bnds)
    assert_array_equal(read_fields(paths, period=("2001", "2001")), FIELD[12:24])


@pytest.mark.parametrize(
    ("frequency", "change"),
    [
        ("MS", lambda field: field.rename(time="t")),
        ("D", lambda field: field.rename(time="t")),
        ("MS", lambda field: field.convert_calendar("noleap")),
    ],
)
def test_bounds_survive_renaming_and_another_calendar(frequency, change, tmp_path):
    make_dataset(frequency=frequency).to_netcdf(tmp_path / "cesm.nc")
    field = xr.load_dataset(tmp_path / "cesm.nc").tas
    actual, expected = (
        decode_field(item).period_start.dt.strftime("%Y-%m-%d") for item in (change(field), field)
    )
    assert_array_equal(actual, expected)


def test_bounds_survive_saving_and_reconstruction(tmp_path):
    dataset = make_dataset()
    fp.save(fp.EOF(None, anomalies="month").fit(dataset), tmp_path / "model")
    model = fp.load(tmp_path / "model")
    assert_array_equal(model.scores().time, dataset.time)
    assert_allclose(model.transform(FIELD), model.scores(), atol=1e-9)
    assert_allclose(model.inverse_transform(model.scores())[:, :5], FIELD[:, :5])
    assert_allclose(model.transform(select_field(dataset, "tas")[5]), model.scores()[5], atol=1e-9)
    with pytest.raises(ValueError, match="lost its time bounds"):
        model.transform(dataset.tas)


def test_bounds_of_other_samples_are_ignored(tmp_path):
    make_dataset(label_edge=0).to_netcdf(tmp_path / "monthly.nc")
    monthly = xr.load_dataset(tmp_path / "monthly.nc").tas
    assert "period_start" not in decode_field(monthly.resample(time="YS").mean()).coords
    make_dataset(frequency="D").to_netcdf(tmp_path / "daily.nc")
    daily = xr.load_dataset(tmp_path / "daily.nc").tas
    for changed in (
        daily.resample(time="MS").mean(),
        daily.assign_coords(time=daily.time - np.timedelta64(1, "D")),
    ):
        assert "period_start" not in decode_field(changed).coords
    shifted = decode_field(monthly).assign_coords(time=FIELD.indexes["time"].shift(6))
    assert_allclose(compute_climatology(shifted), np.roll(EXPECTED_CLIMATOLOGY, 6, axis=0))
    snapshots = make_dataset()
    snapshots.tas.attrs["cell_methods"] = "area: mean time: point"
    assert_allclose(compute_climatology(snapshots), np.roll(EXPECTED_CLIMATOLOGY, 1, axis=0))


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "noleap", "360_day"])
@pytest.mark.parametrize("first_year", [1, 1984])
def test_cdo_dates(calendar, first_year):
    dates = xr.date_range(
        f"{first_year:04}-01-01", periods=300, freq="30h", calendar=calendar, use_cftime=True
    )
    labels = dates.year * 10000 + dates.month * 100 + dates.day + dates.hour / 24
    attrs = {"units": "day as %Y%m%d.%f", "calendar": calendar}
    values = np.random.default_rng(0).standard_normal((300, 4)) + np.arange(300)[:, None]
    actual, expected = (
        fp.EOF(2, anomalies="month", detrend=True).fit(xr.DataArray(values, {"t": t}, ("t", "x")))
        for t in (("t", labels, attrs), dates)
    )
    assert_allclose(actual.trend(), expected.trend())
    assert_allclose(actual.climatology(), expected.climatology())


@pytest.mark.parametrize(
    "time",
    [
        (
            "time",
            FIELD.time.dt.strftime("%Y%m").values.astype(float) + 0.5,
            {"units": "month as %Y%m.%f"},
        ),
        FIELD.time.dt.strftime("%Y%m15").values.astype(float) + 0.5,
    ],
)
def test_fractional_dates(time):
    assert_allclose(compute_climatology(FIELD.assign_coords(time=time)), EXPECTED_CLIMATOLOGY)


def test_wrf_dates(tmp_path):
    text = FIELD.time.dt.strftime("%Y-%m-%d_%H:%M:%S").values.astype("S19")
    dataset = FIELD.drop_vars("time").rename(time="Time").to_dataset().assign(Times=("Time", text))
    dataset.to_netcdf(path := tmp_path / "wrfout", encoding={"Times": {"char_dim_name": "Length"}})
    for field in (dataset, xr.load_dataset(path).tas, read_fields([path])):
        assert_allclose(compute_climatology(field), EXPECTED_CLIMATOLOGY)
    assert_array_equal(read_fields([path], period=("2001", "2001")), FIELD[12:24])


def test_dates_beside_a_time_counter():
    field = FIELD.rename(time="time_counter").assign_coords(
        time_counter=("time_counter", np.zeros(48), {"axis": "T"}),
        time_centered=("time_counter", pd.date_range("2000", periods=48, freq="MS")),
    )
    assert_allclose(compute_climatology(field), EXPECTED_CLIMATOLOGY)


def test_bounds_of_files_with_a_scalar_time(tmp_path):
    dataset, paths = make_dataset(), [tmp_path / f"{index}.nc" for index in range(14)]
    for index, path in enumerate(paths):
        dataset.isel(time=index).to_netcdf(path)
    assert_array_equal(read_fields(paths).period_start, FIELD.time[:14])


@pytest.mark.parametrize("group", [None, "ocean"])
@pytest.mark.parametrize("chunks", [None, {}], ids=["lazy", "dask"])
def test_bounds_are_read_from_a_zarr_store(group, chunks, tmp_path):
    pytest.importorskip("zarr")
    options = {"group": group, "consolidated": False}
    make_dataset(label_edge=0).to_zarr(tmp_path / "store", **options)
    field = xr.open_zarr(tmp_path / "store", chunks=chunks, **options).tas
    assert_allclose(compute_climatology(field), EXPECTED_CLIMATOLOGY)
    make_dataset(label_edge=1).to_zarr(tmp_path / "store", mode="w", **options)
    field = xr.open_zarr(tmp_path / "store", chunks=chunks, **options).tas
    assert_allclose(compute_climatology(field[::-1]), EXPECTED_CLIMATOLOGY)
    assert "source" not in field.time.encoding
    with pytest.raises(ValueError, match="months of the climatology are unknown"):
        compute_climatology(field.compute())


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("label_edge", [0, 1])
def test_monthly_labels_at_an_edge_without_their_bounds(calendar, label_edge, tmp_path):
    field = make_dataset(label_edge, calendar).tas
    model, expected = (fp.EOF(2, anomalies="month").fit(item) for item in (field, FIELD))
    assert_allclose(model.scores(), expected.scores(), atol=1e-9)
    assert_allclose(model.transform(field[5:9]), expected.scores()[5:9], atol=1e-9)
    with pytest.raises(ValueError, match="months of the climatology are unknown"):
        model.climatology()
    with pytest.warns(UserWarning, match="climatology is not written"):
        fp.to_netcdf(model, tmp_path / "eofs.nc")
    assert "climatology" not in xr.load_dataset(tmp_path / "eofs.nc")
    for fitted, new_field in [(model, FIELD), (expected, field)]:
        with pytest.raises(ValueError, match="lost its time bounds"):
            fitted.transform(new_field)
    midmonth = FIELD.assign_coords(time=FIELD.time + np.timedelta64(14, "D"))
    with pytest.raises(ValueError, match="cannot be matched"):
        fp.MaxCovariance(1).fit(field, midmonth)
    assert_allclose(
        fp.MaxCovariance(1).fit(field, field[6:]).singular_values_,
        fp.MaxCovariance(1).fit(FIELD, FIELD[6:]).singular_values_,
    )
    del field.time.attrs["bounds"]
    assert_allclose(compute_climatology(field), np.roll(EXPECTED_CLIMATOLOGY, label_edge, axis=0))


def test_equal_labels_share_their_bounds_when_paired_by_month():
    dataset = make_dataset()
    assert_allclose(
        fp.MaxCovariance(1, pair_by="month").fit(dataset, dataset.tas).singular_values_,
        fp.MaxCovariance(1).fit(FIELD, FIELD).singular_values_,
    )


def test_daily_labels_at_an_edge_without_their_bounds():
    field = make_dataset(frequency="D").tas
    with pytest.raises(ValueError, match="needs the date of each sample"):
        fp.EOF(2, anomalies="month").fit(field)
    plain = field.assign_coords(time=field.time.values)
    for options in ({}, {"detrend": True}, {"anomalies": 7}):
        actual, expected = (fp.EOF(2, **options).fit(item).scores_ for item in (field, plain))
        assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("frequency", "hours"), [("MS", 14 * 24), ("MS", 12), ("ME", 0), ("D", 12)]
)
def test_labels_within_their_periods_need_no_bounds(frequency, hours):
    field = make_dataset(0, frequency=frequency).tas
    time = field.time.values + np.timedelta64(hours, "h")
    field = field.assign_coords(time=("time", time, {"bounds": "time_bnds"}))
    assert_allclose(compute_climatology(field), field.groupby("time.month").mean())


def test_resampled_and_instantaneous_samples_need_no_bounds(tmp_path):
    make_dataset(frequency="10D").to_netcdf(tmp_path / "dekads.nc")
    resampled = xr.load_dataset(tmp_path / "dekads.nc").tas.resample(time="MS").mean()
    snapshots = make_dataset(frequency="D").tas.assign_attrs(cell_methods="time: point")
    for field in (resampled, snapshots):
        assert_allclose(compute_climatology(field), field.groupby("time.month").mean())
        assert "bounds" in field.time.attrs
