from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import make_field

import fastpca as fp

FIELD = make_field()


def test_info(run):
    status, printed, _ = run("info")
    assert status == 0
    assert "numpy: available" in printed
    assert "numba: available" in printed


def test_results_and_figure(run):
    status, printed, _ = run(
        "eof in.nc --modes 3 --standardize --weights none -o out.nc --plot out.PNG"
    )
    eof, out = fp.EOF(3, standardize=True, weights=None).fit(FIELD), xr.load_dataset("out.nc")
    assert status == 0
    assert eof.summary() in printed
    for name in ("components", "scores", "explained_variance", "explained_variance_ratio"):
        xr.testing.assert_equal(
            out[name].drop_vars("height"), getattr(eof, name)().drop_vars("height", errors="ignore")
        )
    assert Path("out.PNG").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in Path().iterdir()) == ["in.nc", "out.PNG", "out.nc"]


def with_time(values, **attrs):
    return FIELD.assign_coords(time=("time", values, attrs))


SAVED_OTHERWISE = {
    "classic": lambda: FIELD.to_netcdf("other.nc", format="NETCDF3_CLASSIC"),
    "fill value": lambda: FIELD.to_netcdf(
        "other.nc", encoding={"tas": {"_FillValue": 1e20, "zlib": True}}
    ),
    "default fill value": lambda: FIELD.fillna(9.969209968386869e36).to_netcdf(
        "other.nc", encoding={"tas": {"_FillValue": None}}
    ),
    "capitals": lambda: FIELD.rename(time="TIME", lat="Latitude", lon="LON").to_netcdf("other.nc"),
    "time last": lambda: FIELD.transpose("lon", "lat", "time").to_netcdf("other.nc"),
    "months since": lambda: (
        with_time(np.arange(30.0), units="months since 1960-01-01")
        .rename(time="T")
        .to_netcdf("other.nc")
    ),
    "360 days": lambda: with_time(
        np.arange(30), units="days since 1-1-1", calendar="360_day"
    ).to_netcdf("other.nc"),
    "no time labels": lambda: FIELD.drop_vars("time").to_netcdf("other.nc"),
    "loose latitude": lambda: (
        FIELD.to_dataset()
        .rename_dims(lat="y")
        .drop_indexes("lat")
        .reset_coords("lat")
        .to_netcdf("other.nc")
    ),
    "bounds and mask": lambda: xr.Dataset(
        {
            "tas": FIELD.assign_coords(lat=FIELD.lat.assign_attrs(bounds="edges")),
            "edges": (("lat", "side"), np.zeros((6, 2))),
            "land": (("lat", "lon"), np.isnan(FIELD.values[0]) * 1),
        }
    ).to_netcdf("other.nc"),
}


@pytest.mark.parametrize("save", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_the_same_field_saved_otherwise(run, save):
    save()
    status, _, complaints = run("eof other.nc --modes 2 -o out.nc --plot out.svg")
    assert (status, complaints) == (0, "")
    found = xr.load_dataset("out.nc", decode_times=False)
    assert found.components.isnull().sum() == 2 * 3
    np.testing.assert_allclose(found.explained_variance, fp.EOF(2).fit(FIELD).explained_variance_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.nc", "There is no file absent.nc"),
        ("text.nc", "not a netCDF file"),
        ("cut.nc", "damaged"),
        ("cut3.nc", "damaged"),
        ("two.nc", "several fields: u, v. Choose one with --var"),
        ("in.nc in.nc", "named twice"),
        ("in.nc copy.nc", "is in both in.nc and copy.nc"),
        ("in.nc metres.nc", "in metres.nc has the units 'm', which cannot be converted to 'K'"),
        ("in.nc moved.nc", "moved.nc is on another grid"),
        ("in.nc two.nc --var tas", "two.nc has no tas"),
        ("in.nc --lat 1 2", "selects nothing"),
        ("in.nc --period 1990 1995", "which runs from 2000"),
        ("in.nc --period 01/2000 2001", "write a date as"),
        ("in.nc --select depth=5", "the coordinates are"),
        ("in.nc --select depth", "NAME=VALUE"),
        ("in.nc --anomalies weekly", "--anomalies must be one of"),
        ("in.nc --rotate best", "--rotate must be one of"),
        ("in.nc --save in.nc", "is the input file"),
        ("in.nc --var sst", "which has: tas"),
        ("in.nc --modes 31", "at most 30"),
        ("in.nc --dim month", "dim must name"),
        ("in.nc --solver fast", "--solver must be one of"),
        ("in.nc -o in.nc", "is the input file"),
        ("in.nc -o link.nc", "is the input file"),
        ("in.nc -o absent/out.nc", "there is no folder"),
        ("in.nc -o out.png --plot out.png", "the same file"),
        ("in.nc -o out.nc --plot out.txt", "--plot must end in"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(run, arguments, message):
    Path("text.nc").write_text("lat,lon\n")
    for name, kind in [("cut.nc", "NETCDF4"), ("cut3.nc", "NETCDF3_CLASSIC")]:
        FIELD.to_netcdf(name, format=kind)
        Path(name).write_bytes(Path(name).read_bytes()[:-4])
    later = FIELD.assign_coords(time=FIELD.time + np.timedelta64(9999, "D"))
    FIELD.to_netcdf("copy.nc")
    later.assign_attrs(units="m").to_netcdf("metres.nc")
    later.assign_coords(lon=later.lon + 1).to_netcdf("moved.nc")
    Path("link.nc").symlink_to("in.nc")
    xr.Dataset({"u": FIELD, "v": FIELD}).to_netcdf("two.nc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, complaints = run(f"eof {arguments}")
    assert status == 1
    assert message in complaints
    assert len(complaints.splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_limit(run):
    command = "eof in.nc --modes 3 --rotate varimax"
    status, _, error = run(f"--limit rotation_modes=2 {command}")
    assert status == 1
    assert "'fastpca --limit rotation_modes=3 COMMAND'" in error
    assert run(f"--limit rotation_modes=3 --limit dense_order=inf {command}")[0] == 0
    assert "must be NAME=SIZE" in run(f"--limit rotation_modes {command}")[2]


@pytest.mark.parametrize("command", ["eof few.nc", "mca few.nc few.nc", "ssa few.nc"])
def test_default_modes_fit_two_stations_and_eight_samples(run, command):
    coords = {"lat": ("station", [41.0, 47]), "lon": ("station", [3.0, 15])}
    values = np.random.default_rng(0).standard_normal((8, 2))
    xr.DataArray(values, coords, ("time", "station"), "tas").to_netcdf("few.nc")
    status, _, error = run(f"{command} -o out.nc")
    assert status == 0, error
    assert xr.load_dataset("out.nc").sizes["mode"] >= 2
    assert run(f"{command} --modes 10")[0] == 1
