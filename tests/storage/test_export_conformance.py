"""Exports as the IOOS CF checker and CDO see them. Neither program uses the network."""

import os
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from grids import (
    make_curvilinear,
    make_dataset,
    make_icosahedral,
    make_polar_stereographic,
    make_regular,
    make_rotated,
)
from numpy.testing import assert_allclose, assert_array_equal

import fastpca as fp
from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.references import select_field

PRESSURE = {"units": "hPa", "standard_name": "air_pressure", "positive": "down"}
HEIGHT = {"units": "m", "standard_name": "height", "positive": "up", "axis": "Z"}


def make_field(**sizes):
    """Return a field with bounds, and with more dimensions after time."""
    field = decode_field(select_field(make_regular(), "tas"))
    shape = (24, *sizes.values(), 6, 18)
    values = np.random.default_rng(0).standard_normal(shape)
    dims = ("time", *sizes, "lat", "lon")
    return xr.DataArray(values, field.coords, dims, "tas", field.attrs)


def make_levels(level_count, attrs=PRESSURE):
    labels = np.linspace(850, 200, level_count)
    return make_field(plev=level_count).assign_coords(plev=("plev", labels, attrs))


def make_measures():
    dataset = make_regular()
    dataset["areacella"] = ("lat", "lon"), np.ones((6, 18)), {"units": "m2"}
    dataset.tas.attrs["cell_measures"] = "area: areacella"
    return dataset


def make_time_bounds(calendar):
    edges = xr.date_range("2000", periods=25, freq="MS", calendar=calendar).values
    dataset = make_regular().assign_coords(time=("time", edges[1:], {"bounds": "time_bnds"}))
    return dataset.assign(time_bnds=(("time", "bnds"), np.c_[edges[:-1], edges[1:]]))


def make_stations():
    coords = {
        "lat": ("station", [41.0, 47, 52, 58, 44]),
        "lon": ("station", [3.0, 15, -2, 11, 24]),
        "station": list("abcde"),
    }
    return make_dataset({"station": 5}, coords)


def make_cubed_sphere():
    grid = make_curvilinear()
    dims = ("face", "y", "x")
    coords = {
        "lat": (dims, [grid.nav_lat.values] * 2),
        "lon": (dims, [grid.nav_lon.values, grid.nav_lon.values + 84]),
    }
    return make_dataset({"face": 2, "y": 21, "x": 21}, coords)


def make_invalid_metadata():
    time = {"units": "mon", "axis": "T", "standard_name": "time", "time origin": "none"}
    depth = {"units": "METERS", "axis": "z", "positive": "Down", "standard_name": "zlev"}
    field = make_field(depth=2).assign_attrs(units="psu")
    return field.assign_coords(time=("time", np.arange(24.0), time), depth=("depth", [5, 9], depth))


def fit_eof(data, dim=None, **options):
    return fp.EOF(3, **options).fit(data, dim=dim)


ABSOLUTE_TIME = ("time", 19850101.5 + np.arange(24), {"units": "day as %Y%m%d.%f"})
SIGMA = {
    "standard_name": "atmosphere_sigma_coordinate",
    "formula_terms": "sigma: plev ps: ps ptop: ptop",
    "positive": "down",
    "units": "1",
}
MODELS = {
    "regular": lambda: fit_eof(make_regular(), anomalies="month", detrend=True),
    "scalar height": lambda: fit_eof(make_field().assign_coords(height=((), 2.0, HEIGHT))),
    "one level": lambda: fit_eof(make_levels(1)),
    "levels": lambda: fit_eof(make_levels(3), anomalies="month"),
    "sigma": lambda: fit_eof(make_levels(3, SIGMA)),
    "levels last": lambda: fit_eof(make_levels(3).transpose("lon", "lat", "plev", "time")),
    "ensemble": lambda: fit_eof(make_field(member=3), ["member", "time"]),
    "T-mode": lambda: fit_eof(make_field(), ["lat", "lon"]),
    "seam": lambda: fit_eof(make_field().isel(lon=[0, 1, 15, 16, 17])),
    "stacked": lambda: fit_eof(make_field().stack(cell=["lat", "lon"])),
    "measures": lambda: fit_eof(make_measures()),
    "time bounds": lambda: fit_eof(make_time_bounds("standard")),
    "360 days": lambda: fit_eof(make_time_bounds("360_day")),
    "rotated pole": lambda: fit_eof(make_rotated()),
    "projected": lambda: fit_eof(make_polar_stereographic()),
    "curvilinear": lambda: fit_eof(make_curvilinear()),
    "cubed sphere": lambda: fit_eof(make_cubed_sphere()),
    "mesh": lambda: fit_eof(make_icosahedral()[0]),
    "stacked levels": lambda: fit_eof(make_levels(3).stack(cell=["lat", "lon"])),
    "stations": lambda: fit_eof(make_stations()),
    "combined": lambda: fit_eof([make_field(), make_field()[:, 1:4].rename("low")]),
    "varimax": lambda: fp.rotate(fp.EOF(4).fit(make_field()), "promax"),
    "MCA": lambda: fp.MaxCovariance(2).fit(make_regular(), make_rotated()),
    "lagged MCA": lambda: fp.MaxCovariance(3, lag=2).fit(make_field(), make_field()[:, :3]),
    "invalid metadata": lambda: fit_eof(make_invalid_metadata(), detrend=True),
    "repeated times": lambda: fit_eof(make_field().isel(time=[*range(24), 3])),
    "absolute times": lambda: fit_eof(make_field().assign_coords(time=ABSOLUTE_TIME)),
    "multitaper": lambda: fp.MultitaperSVD(1).fit(make_field()),
    "frequency": lambda: fp.FrequencyPCA(2).fit(make_field()),
    "Hilbert": lambda: fp.HilbertEOF(2).fit(make_field()),
    "SSA": lambda: fp.SSA(3, window=3).fit(make_field()),
}
GRIDS_WITHOUT_AXES = (
    "stacked",
    "stacked levels",
    "curvilinear",
    "cubed sphere",
    "mesh",
    "stations",
)
UNMAPPED_MODELS = {
    "zonal mean": lambda: fit_eof(make_levels(3).mean("lon")),
    "array": lambda: fit_eof(make_field().values),
    "table": lambda: fit_eof(pd.DataFrame(make_field().values[:, :, 0], columns=list("abcdef"))),
}


@pytest.fixture(scope="module", params=MODELS | UNMAPPED_MODELS)
def export(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "results.nc"
    fp.to_netcdf((MODELS | UNMAPPED_MODELS)[request.param](), path)
    return request.param, path


def run_cdo(*arguments):
    if shutil.which("cdo") is None and not os.environ.get("FASTPCA_REQUIRE_CDO"):
        pytest.skip("needs cdo")
    result = subprocess.run(["cdo", "-s", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "skipped" not in result.stderr
    return result.stdout


def test_cf_checker_finds_no_error(export):
    with warnings.catch_warnings(action="ignore"):  # the checker's own
        from compliance_checker.base import BaseCheck
        from compliance_checker.suite import CheckSuite

        suite = CheckSuite()
        suite.load_all_available_checkers()
        with suite.load_dataset(str(export[1])) as dataset:
            results, exceptions = suite.run_all(dataset, ["cf:1.11"])["cf:1.11"]
    assert not exceptions
    if export[0] in GRIDS_WITHOUT_AXES:  # the checker wants dimensions without an axis leftmost
        results = [result for result in results if result.name != "§2.4 Dimensions"]
    failures = [
        (result.weight, result.name, result.msgs)
        for result in results
        if result.weight >= BaseCheck.MEDIUM and result.value[0] < result.value[1]
    ]
    assert not failures, "\n".join(map(str, failures))


def test_cdo_reads_averages_and_remaps(export, tmp_path):
    case, path = export
    dataset = xr.load_dataset(path, decode_coords="all")
    names = set(run_cdo("showname", path).split()) - {"scalar_coordinates"}
    for name in set(dataset.data_vars) - names - {"scalar_coordinates"}:
        parts = [dataset[part] for part in dataset if part in names and part.startswith(name)]
        assert_array_equal(np.sort(parts, axis=None), np.sort(dataset[name], axis=None))
    run_cdo("timmean", path, tmp_path / "time_mean.nc")
    run_cdo("fldmean", path, tmp_path / "field_mean.nc")
    if case in UNMAPPED_MODELS:
        return
    run_cdo("remapnn,r36x18", path, tmp_path / "remapped.nc")
    remapped = xr.load_dataset(tmp_path / "remapped.nc")
    maps = [name for name in names if ("scores" if case == "T-mode" else "components") in name]
    assert maps
    for name in maps:
        assert remapped[name].shape[-2:] == (18, 36)
        values = remapped[name].values[remapped[name].notnull().values]
        assert values.size
        assert np.isin(values, dataset[name]).all()


def test_invalid_metadata_are_replaced_and_recorded(tmp_path):
    fp.to_netcdf(MODELS["invalid metadata"](), tmp_path / "results.nc")
    dataset = xr.load_dataset(tmp_path / "results.nc")
    assert dataset.scores.attrs["units"] == "1e-3"
    assert dataset.scores.attrs["original_units"] == "psu"
    assert dataset.explained_variance.attrs["units"] == "(1e-3)^2"
    assert dataset.depth.attrs["positive"] == "down"
    assert dataset.time.attrs["original_units"] == "mon"
    assert_array_equal(dataset.time, np.arange(24))


def test_absolute_times_become_dates(tmp_path):
    fp.to_netcdf(MODELS["absolute times"](), tmp_path / "results.nc")
    expected = pd.date_range("1985-01-01 12:00", periods=24)
    assert_array_equal(xr.load_dataset(tmp_path / "results.nc").time, expected)


def test_cdo_averages_with_the_fitted_areas(tmp_path):
    model = fit_eof(make_icosahedral()[0])
    fp.to_netcdf(model, tmp_path / "results.nc")
    run_cdo("fldmean", "-selname,regression", tmp_path / "results.nc", tmp_path / "mean.nc")
    expected = np.average(model.components("regression"), axis=1, weights=model.weights_**2)
    assert_allclose(xr.load_dataset(tmp_path / "mean.nc").regression.values.ravel(), expected)
