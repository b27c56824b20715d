import numpy as np
import pandas as pd
import pytest
import xarray as xr
from grids import make_curvilinear, make_regular, make_rotated
from numpy.testing import assert_array_equal
from support import make_field

import fastpca as fp

FIELD = make_field()


@pytest.fixture
def exported(tmp_path):
    def export(model, **options):
        fp.to_netcdf(model, tmp_path / "out.nc", **options)
        return xr.load_dataset(tmp_path / "out.nc")

    return export


def test_everything_is_there_with_its_meaning(exported):
    model = fp.rotate(fp.EOF(3, anomalies="month", detrend=True).fit(FIELD), "promax")
    errors = fp.bootstrap(model, FIELD, 3)
    out = exported(model, bootstrap=errors)
    for name, expected in {
        "regression": model.components("regression"),
        "climatology": model.climatology(),
        "trend": model.trend(),
        "rotation": model.rotation_,
        "explained_variance_bias_corrected": errors.explained_variance.bias_corrected,
        "components_upper": errors.components.interval().high,
    }.items():
        assert_array_equal(out[name], expected)
    assert out.Conventions.startswith("CF-")
    assert all(variable.long_name for variable in out.data_vars.values())
    assert (out.regression.units, out.trend.units) == ("K", "K year-1")
    with pytest.raises(ValueError, match="another model"):
        exported(fp.EOF(3).fit(FIELD), bootstrap=errors)


def test_fields_on_different_grids_stay_apart(exported):
    model = fp.EOF(2).fit([FIELD, FIELD[:, 1:4].rename("low").assign_coords(height=10.0)])
    out = exported(model)
    assert_array_equal(out.components_low, model.components()[1])
    assert_array_equal(out.components_tas, model.components()[0])
    assert (out.lat_low.size, out.lat.size, out.height_low) == (3, 6, 10)


@pytest.mark.parametrize(
    "data",
    [
        FIELD.values,
        FIELD.stack(cell=["lat", "lon"]),
        FIELD * (1 + FIELD.lon * 1j),
        pd.DataFrame(FIELD.values[:, 0], FIELD.time.values, list("abcdefgh")),
    ],
    ids=["array", "stacked", "complex", "frame"],
)
def test_any_container_is_written(exported, data):
    model = fp.EOF(2).fit(data)
    out = exported(model)
    found = (
        out.components if "components" in out else out.components_real + 1j * out.components_imag
    )
    assert_array_equal(found, np.asarray(model.components()))


@pytest.mark.parametrize(
    ("step", "encoding"),
    [
        ("1461D", {"units": "seconds since 1940-01-01", "dtype": "int32"}),
        ("100D", {"units": "hours since 1940-01-01", "dtype": "int16"}),
        ("7h", {"units": "days since 1900-01-01", "dtype": "float32"}),
        ("250ms", {}),
    ],
)
def test_times_are_exact_for_any_input_encoding(exported, step, encoding):
    field = FIELD.assign_coords(time=pd.date_range("1940", periods=30, freq=step))
    field.time.encoding = encoding
    assert_array_equal(exported(fp.EOF(2).fit(field)).time, field.time)


def test_bounds_and_grid_mapping_are_kept(exported):
    dataset = make_regular()
    edges = pd.date_range("2000", periods=25, freq="MS")
    dataset["time_bnds"] = ("time", "bnds"), np.c_[edges[:-1], edges[1:]]
    dataset.time.attrs["bounds"] = "time_bnds"
    out = exported(fp.EOF(2).fit(dataset))
    for name in ("time", "lat", "lon"):
        assert_array_equal(out[f"{name}_bnds"], dataset[f"{name}_bnds"])
    out = exported(fp.EOF(2).fit(make_rotated()))
    assert out[out.components.grid_mapping].grid_north_pole_latitude == 65


def test_each_grid_keeps_its_own_bounds(exported):
    other = make_regular(lat_edges=np.array([0.0, 5, 20, 50]))
    out = exported(fp.MaxCovariance(2).fit(make_regular(), other))
    assert_array_equal(out[out.lat_y.bounds], other.lat_bnds)
    assert_array_equal(out[out.lat.bounds], make_regular().lat_bnds)


@pytest.mark.parametrize("indices", [[0, 1, 15, 16, 17], [15, 16, 17, 0, 1]])
def test_region_across_greenwich_is_contiguous(exported, indices):
    model = fp.EOF(2).fit(make_regular().isel(lon=indices))
    out = exported(model)
    assert_array_equal(out.lon, [-60, -40, -20, 0, 20])
    assert_array_equal(out.lon_bnds, out.lon.values[:, None] + [-10, 10])
    assert_array_equal(out.components, model.components().sel(lon=[300, 320, 340, 0, 20]))


def test_curvilinear_region_across_the_seam_is_contiguous(exported):
    dataset = make_curvilinear()
    model = fp.EOF(2).fit(dataset.isel(x=np.r_[10:21, 0:10]))
    out = exported(model)
    assert_array_equal(out.nav_lon, dataset.nav_lon)
    assert_array_equal(out.components, model.components().roll(x=10))


def test_slices_for_cdo_hold_the_levels(exported):
    model = fp.EOF(2).fit(xr.concat([FIELD, FIELD**2], pd.Index([850, 500], name="plev")))
    out = exported(model)
    assert_array_equal(out.components, model.components())
    assert_array_equal(out.components_plev2, model.components().sel(plev=500))
    assert out.components_plev2.long_name.endswith("plev 500")


def test_missing_intervals_have_their_reason(exported):
    model = fp.EOF(8).fit(FIELD)
    errors = fp.bootstrap(model, FIELD, 3)
    dataset = exported(model, bootstrap=errors)
    assert dataset.explained_variance_lower.isnull()[-1]
    assert dataset.missing_intervals.splitlines()[-1].startswith("mode 8: inside the noise bulk")
