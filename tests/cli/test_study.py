from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp

FIELD = make_field(60)


def results(run, line):
    status, _, complaints = run(f"{line} -o out.nc")
    assert (status, complaints) == (0, "")
    return xr.load_dataset("out.nc", decode_times=False)


def test_a_whole_study_of_many_files(run):
    gappy = FIELD.where(np.random.default_rng(0).random(FIELD.shape) > 0.02)
    gappy[:24].to_netcdf("b.nc")
    gappy[24:30, ::-1].transpose("lon", "time", "lat").to_netcdf("a.nc")
    gappy[31:].to_netcdf("c.nc", encoding={"time": {"units": "hours since 1990-01-01"}})
    gappy[30].to_netcdf("d.nc")
    out = results(
        run,
        "eof b.nc a.nc d.nc c.nc --lat -30 60 --lon -100 140 --period 2000-03 2004 --modes 3 "
        "--anomalies month --detrend --missing fill --rotate varimax --bootstrap 5 --save m.fp "
        "--plot maps.pdf --scree scree.png",
    )
    part = gappy[2:, 1:5, [0, 1, 2, 3, 6, 7]]
    expected = fp.rotate(fp.EOF(3, anomalies="month", detrend=True, missing="fill").fit(part))
    assert_allclose(out.components, expected.components())
    assert out.components_standard_error.max() > 0
    assert Path("maps.pdf").stat().st_size > Path("m.fp").stat().st_size / 10
    projected = results(run, "project m.fp c.nc --reconstruct")
    assert_allclose(projected.scores, expected.scores()[29:], atol=1e-9)
    assert_allclose(projected.reconstruction, expected.inverse_transform(expected.scores()[29:]))


@pytest.mark.parametrize(
    "time",
    [
        xr.date_range("2000", periods=60, freq="MS", calendar="noleap", use_cftime=True),
        ("time", np.arange(60.0) + 2400, {"units": "months since 1800-01-01"}),
    ],
    ids=["no leap", "months since"],
)
def test_a_period_in_any_calendar(run, time):
    field = FIELD.assign_coords(time=time)
    field[:20].to_netcdf("a.nc"), field[20:].to_netcdf("b.nc")
    out = results(run, "eof b.nc a.nc --period 2001 2003-06 --modes 2")
    assert_allclose(out.scores, fp.EOF(2).fit(FIELD[12:42]).scores())


def test_files_on_both_sides_of_numpys_last_date(run):
    time = xr.date_range("2259", periods=60, freq="MS", use_cftime=True)
    field = FIELD.assign_coords(time=time)
    field[:20].to_netcdf("a.nc"), field[20:].to_netcdf("b.nc")
    assert_allclose(results(run, "eof a.nc b.nc").scores, fp.EOF().fit(FIELD).scores())


def test_fields_from_separate_files_and_a_level(run):
    levels = xr.concat(
        [FIELD, FIELD**2, -FIELD], xr.DataArray([850, 500, 200], dims="level", name="level")
    )
    levels.rename("u").to_netcdf("u.nc"), levels.roll(time=1).rename("v").to_netcdf("v.nc")
    assert "several fields: u, v" in run("eof u.nc v.nc")[2]
    out = results(
        run, "eof u.nc v.nc --var u --var v --balance --select level=200:500 --modes 2 --save m"
    )
    expected = fp.EOF(2, standardize="field").fit([levels[1:], levels[1:].roll(time=1)])
    assert_allclose(out.components_v, expected.components()[1])
    assert_allclose(results(run, "project m v.nc u.nc").scores, expected.scores(), atol=1e-9)


def test_a_region_of_a_curvilinear_grid(run):
    y, x = np.indices((6, 8))
    grid = {"lat": (("y", "x"), 5.0 * y + x), "lon": (("y", "x"), 5.0 * x - y - 10)}
    field = xr.DataArray(FIELD.values, grid, ("time", "y", "x"), "t")
    field.to_netcdf("a.nc")
    out = results(run, "eof a.nc --lat 10 25 --lon 355 15 --modes 1 --save m")
    inside = (field.lat >= 10) & (field.lat <= 25) & (field.lon >= -5) & (field.lon <= 15)
    assert out.components.count() == field[0].where(inside).count()
    assert_allclose(results(run, "project m a.nc --lat 10 25 --lon 355 15").scores, out.scores)


def test_project_prints_fills_and_refuses(run):
    run("eof in.nc --modes 2 --save m")
    status, printed, _ = run("project m in.nc --normalized --period 2001-02 2001-03")
    header, _, *rows = printed.splitlines()
    assert (status, header.split(), rows[0].split()[0]) == (0, ["PC1", "PC2"], "2001-02-01")
    expected = fp.load("m").scores(normalized=True)[13:15]
    assert_allclose([[float(x) for x in row.split()[1:]] for row in rows], expected, atol=1e-6)
    make_field().where(make_field().lon > 0).to_netcdf("less.nc")
    assert results(run, "project m less.nc --fill").scores.notnull().all()
    before = Path("m").read_bytes()
    for line, message in [
        ("m less.nc", "--fill"),
        ("in.nc in.nc", "not written by fp.save"),
        ("absent in.nc", "There is no file absent"),
        ("m in.nc -o m", "is the input file"),
        ("m in.nc --reconstruct", "Add --output"),
    ]:
        status, _, complaints = run(f"project {line}")
        assert (status, len(complaints.splitlines())) == (1, 1)
        assert message in complaints
    assert Path("m").read_bytes() == before
