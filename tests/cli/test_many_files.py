import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

import fastpca as fp
from fastpca.io.netcdf import read_fields


def make_field(seed=0):
    coords = {"time": pd.date_range("2000", periods=36, freq="MS"), "lat": [0.0, 30, 60]}
    values = 280 + np.random.default_rng(seed).standard_normal((36, 3, 4))
    return xr.DataArray(values, coords, ("time", "lat", "x"), "tas", {"units": "K"})


FIELD = make_field()
MEMBERS = [make_field(seed) for seed in range(3)]


@pytest.fixture
def check_fit(run):
    def check_fit(arguments, field, **options):
        status, _, errors = run(f"eof {arguments} --modes 2 --save model")
        assert status == 0, errors
        model, expected = fp.load("model"), fp.EOF(2).fit(field, **options)
        assert_allclose(model.explained_variance_, expected.explained_variance_)
        assert_allclose(model.scores(), expected.scores(), atol=1e-9)
        return model

    return check_fit


@pytest.fixture
def check_error(run):
    def check_error(arguments, message):
        status, _, errors = run(f"eof {arguments}")
        assert status == 1
        assert message in errors

    return check_error


def test_scalar_coordinates_must_agree(check_fit, check_error):
    for name, times, level, units in [
        ("a", slice(12), 500, "hPa"),
        ("b", slice(12, None), 850, "hPa"),
        ("c", slice(12, None), 50000, "Pa"),
    ]:
        FIELD[times].assign_coords(level=((), level, {"units": units})).to_netcdf(f"{name}.nc")
    check_error("a.nc b.nc", "level=850 hPa in b.nc, but 500 hPa in a.nc")
    check_fit("a.nc c.nc", FIELD)
    check_fit("a.nc b.nc --select level=850", FIELD[12:])
    check_error("a.nc b.nc --select level=700", "selects nothing")


def test_one_file_for_each_time(check_fit):
    for index in range(12):
        step = FIELD[index]
        step.assign_coords(issued=step.time.values, forecast_period=index).to_netcdf(f"{index}.nc")
    model = check_fit(" ".join(f"{index}.nc" for index in range(12)[::-1]), FIELD[:12])
    assert_array_equal(model.scores().forecast_period, np.arange(12))


@pytest.mark.parametrize("memory", ["1 GB", "4 kB"])
def test_files_of_one_time_are_read_only_if_selected(tmp_path, monkeypatch, memory):
    paths = [tmp_path / f"{index}.nc" for index in range(24)]
    for index, path in enumerate(paths):
        FIELD[index].rename(time="valid_time").to_netcdf(path)
    read_paths, read = set(), NetCDF4ArrayWrapper._getitem

    def record_read(array, key):
        if array.variable_name == "tas":
            read_paths.add(array.datastore._filename)
        return read(array, key)

    monkeypatch.setattr(NetCDF4ArrayWrapper, "_getitem", record_read)
    with fp.config(memory=memory):
        assert_array_equal(read_fields(paths, period=("2001", "2001")), FIELD[12:24])
    assert read_paths == set(map(str, paths[12:]))


def test_repeated_times(check_fit, check_error):
    FIELD[:25].to_netcdf("a.nc")
    xr.concat([FIELD[24:25] + 5, FIELD[25:]], "time").to_netcdf("b.nc")
    xr.concat([FIELD, FIELD[-1:] + 5], "time").to_netcdf("twice.nc")
    check_error("a.nc b.nc", "is in both a.nc and b.nc")
    check_error("twice.nc", "is twice in twice.nc")
    for files in ("a.nc b.nc", "twice.nc"):
        check_fit(f"{files} --period 2000 2001", FIELD[:24])
        check_fit(f"{files} --drop-duplicates", FIELD)


@pytest.mark.parametrize("memory", ["1 GB", "10 kB"])
@pytest.mark.parametrize("seed", range(4))
def test_any_split_into_files_gives_the_field(tmp_path, seed, memory):
    rng = np.random.default_rng(seed)
    indices = rng.permutation(np.r_[:36, rng.integers(36, size=6)])
    paths = [tmp_path / f"{number}.nc" for number in range(4)]
    for path, part in zip(paths, np.array_split(indices, 4), strict=True):
        piece = FIELD[part] if rng.random() < 0.5 else FIELD[part, ::-1].T
        piece.to_netcdf(
            path, encoding={"time": {"units": f"days since {rng.integers(1900, 2000)}-1-1"}}
        )
    with fp.config(memory=memory):
        field = read_fields(paths, drop_duplicates=True)
    assert (field.chunks is not None) == (memory == "10 kB")
    xr.testing.assert_equal(field.transpose(*FIELD.dims).sortby("lat"), FIELD)


def test_selection_by_a_coordinate_along_time(check_fit):
    FIELD.assign_coords(month=FIELD.time.dt.month).to_netcdf("a.nc")
    check_fit("a.nc --select month=1:3", FIELD[FIELD.time.dt.month.values <= 3])


def test_epochs_in_months(check_fit):
    for year in range(3):
        time = ("time", np.arange(12), {"units": f"months since {2000 + year}-01-01"})
        FIELD[12 * year : 12 * year + 12].assign_coords(time=time).to_netcdf(f"{year}.nc")
    check_fit("2.nc 0.nc 1.nc --period 2000-07 2002", FIELD[6:])


def test_files_are_converted_to_the_units_of_the_earliest(check_fit, check_error, run):
    FIELD[:12].to_netcdf("a.nc")
    (FIELD[12:24] - 273.15).assign_attrs(units="deg C").to_netcdf("b.nc")
    FIELD[24:].assign_attrs(units="Kelvin").to_netcdf("c.nc")
    FIELD[24:].drop_attrs().to_netcdf("none.nc")
    model = check_fit("b.nc c.nc a.nc", FIELD)
    assert model.scores().units == "K"
    assert run("project model b.nc -o out.nc")[0] == 0
    assert_allclose(xr.load_dataset("out.nc").scores, model.scores()[12:24], atol=1e-9)
    check_error("a.nc none.nc", "units in only one of")


def test_a_wrong_valid_range(check_fit, check_error):
    FIELD.assign_attrs(valid_max=282.0).to_netcdf("a.nc")
    check_error("a.nc", "--ignore-valid-range")
    check_fit("a.nc --ignore-valid-range", FIELD)


def test_an_undeclared_marker(check_fit, check_error):
    FIELD.where(FIELD.time < FIELD.time[-1], -9999).to_netcdf("a.nc")
    check_error("a.nc", "--missing-value")
    check_fit("a.nc --missing-value -9999", FIELD.where(FIELD.time < FIELD.time[-1]))


@pytest.mark.parametrize(
    ("label_member", "option"),
    [
        (lambda dataset, number: dataset.assign_coords(realization=number), ""),
        (lambda dataset, number: dataset.expand_dims(number=[number]), ""),
        (lambda dataset, number: dataset.assign_attrs(variant_label=f"r{number}i1p1f1"), ""),
        (lambda dataset, number: dataset, "--members"),
    ],
)
def test_one_file_for_each_member(check_fit, check_error, run, label_member, option):
    for number, member in enumerate(MEMBERS):
        label_member(member.to_dataset(), number).to_netcdf(f"{number}.nc")
    expected = xr.concat(MEMBERS, "member")
    model = check_fit(f"2.nc 0.nc 1.nc {option} -o eofs.nc", expected, dim=["member", "time"])
    assert run(f"project model 0.nc 1.nc 2.nc {option} -o out.nc")[0] == 0
    scores = xr.load_dataset("out.nc").scores.transpose(*model.scores().dims)
    assert_allclose(scores, model.scores(), atol=1e-9)
    label_member(MEMBERS[1][:24].to_dataset(), 1).to_netcdf("1.nc")
    check_error(f"0.nc 1.nc {option}", "The members have different times")
    check_fit(f"0.nc 1.nc {option} --period 2000 2001", expected[:2, :24], dim=["member", "time"])


@pytest.mark.parametrize("memory", ["1 GB", "20 kB"])
def test_members_in_several_files_each(tmp_path, memory):
    for number, member in enumerate(MEMBERS):
        for start in (0, 18):
            piece = member[start : start + 18].assign_coords(member=number)
            piece.to_netcdf(tmp_path / f"{start}-{number}.nc")
    paths = sorted(tmp_path.iterdir())
    with fp.config(memory=memory):
        assert_array_equal(read_fields(paths), MEMBERS)
        assert_array_equal(read_fields(paths, ranges={"member": ["1"]}), MEMBERS[1])


def test_a_run_may_continue_under_another_label(check_fit):
    FIELD[:12].to_dataset().assign_attrs(variant_label="r1i1p1f1").to_netcdf("a.nc")
    FIELD[12:].to_dataset().assign_attrs(variant_label="r1i1p1f2").to_netcdf("b.nc")
    check_fit("a.nc b.nc", FIELD)


def test_groups(check_fit, check_error):
    bare = FIELD.drop_vars(["time", "lat"])
    groups = {"/": FIELD.coords.to_dataset(), "/model/surface": bare.to_dataset()}
    xr.DataTree.from_dict(groups).to_netcdf("one.nc")
    check_fit("one.nc --period 2000 2001", FIELD[:24])
    groups["/observed"] = MEMBERS[1].drop_vars(["time", "lat"]).to_dataset()
    xr.DataTree.from_dict(groups).to_netcdf("two.nc")
    check_error("two.nc", "several fields: observed/tas, model/surface/tas")
    check_error("two.nc --var tas", "is in several groups")
    check_fit("two.nc --var /observed/tas -o out.nc", MEMBERS[1])


def test_coordinates_named_by_path(check_fit):
    field = FIELD.drop_vars("lat").rename(lat="y").assign_attrs(coordinates="../grid/phi")
    grid = xr.Dataset({"phi": ("y", FIELD.lat.values, {"units": "degrees_north"})})
    xr.DataTree.from_dict({"/data": field.to_dataset(), "/grid": grid}).to_netcdf("a.nc")
    check_fit("a.nc", FIELD)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_stores(check_fit, check_error, zarr_format):
    FIELD[:12].to_netcdf("a.nc")
    FIELD[12:].to_zarr("b.zarr", zarr_format=zarr_format, consolidated=False)
    check_fit("b.zarr", FIELD[12:])
    check_fit("a.nc b.zarr", FIELD)
    check_error(".", "not a zarr store")
