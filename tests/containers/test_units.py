import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import run_python

import fastpca as fp
from fastpca.containers.cf.units import find_conversion

pytest.importorskip("cf_units")

CELSIUS = xr.DataArray(
    15 + np.random.default_rng(0).standard_normal((24, 4, 5)),
    dims=("time", "y", "x"),
    name="sst",
    attrs={"units": "degC"},
)
SCALES = {"degC": (1, 0), "K": (1, 273.15), "degF": (1.8, 32)}


def to_units(field, units, is_difference=False, **attrs):
    scale, offset = SCALES[units]
    return (field * scale + offset * (not is_difference)).assign_attrs(units=units, **attrs)


@pytest.mark.parametrize(
    "spellings",
    [
        ("degC", "deg C", "degrees_C", "degrees Celsius", "°C", "C", "Deg. C", "celsius"),
        ("K", "Kelvin", "degK", "deg K", "degrees Kelvin", "k"),
        ("hPa", "mb", "millibars", "100 Pa"),
        ("m/s", "m s-1", "m s**-1", "meter second-1", "M/S", "m/sec"),
        ("W/m2", "W/M2", "W/m^2", "W m-2"),
        ("psu", "PSU", "1e-3", "0.001", "g/kg"),
        ("1", "(0 - 1)", "fraction", "kg/kg"),
        ("m of water", "M of Water"),
        ("gpm", "m"),
    ],
)
def test_spellings(spellings):
    for spelling in spellings[1:]:
        assert find_conversion(spelling, spellings[0]) == (1, 0)
        assert find_conversion(spellings[0], spelling) == (1, 0)


@pytest.mark.parametrize(
    ("source", "target", "scale"),
    [
        ("hPa", "Pa", 100),
        ("mm/day", "m s-1", 1e-3 / 86400),
        ("%", "1", 0.01),
        ("g/kg", "kg kg-1", 1e-3),
        ("degF/month", "K/month", 1 / 1.8),
        ("mPa", "MPa", 1e-9),
    ],
)
def test_new_data_are_converted(source, target, scale):
    model = fp.EOF(2).fit((CELSIUS * scale).assign_attrs(units=target))
    assert_allclose(model.transform(CELSIUS.assign_attrs(units=source)), model.scores())


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("m", "K"),
        ("s", "Hz"),
        ("mm/day", "kg m-2 s-1"),
        ("mm/month", "mm/day"),
        ("ppmv", "kg/kg"),
        ("psu", "1"),
        ("lg(re 1 mW)", "W"),
        ("apples", "m"),
        ("days since 2000-01-01", "days since 1990-01-01"),
    ],
)
def test_other_units_are_refused(source, target):
    model = fp.EOF(2).fit(CELSIUS.assign_attrs(units=target))
    with pytest.raises(ValueError, match="cannot be converted"):
        model.transform(CELSIUS.assign_attrs(units=source))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("is_difference", [False, True])
@pytest.mark.parametrize(
    ("source", "target"), [("K", "degC"), ("degC", "K"), ("degF", "K"), ("K", "degF")]
)
def test_temperatures_and_their_differences(source, target, is_difference, center):
    field = CELSIUS - 15 * is_difference
    model = fp.EOF(2, center=center).fit(to_units(field, target, is_difference))
    new = to_units(field, source, is_difference)
    assert_allclose(model.transform(new), model.scores(), atol=1e-10)
    assert new.units == source


def test_celsius_and_fahrenheit():
    model = fp.EOF(2).fit(CELSIUS)
    assert_allclose(model.transform(to_units(CELSIUS, "degF")), model.scores())
    model = fp.EOF(2).fit(anomalies := CELSIUS - 15)
    with pytest.raises(ValueError, match="units_metadata"):
        model.transform(to_units(anomalies, "degF", True))
    for attrs in ({"units_metadata": "temperature: difference"}, {"long_name": "SST anomaly"}):
        assert_allclose(model.transform(to_units(anomalies, "degF", True, **attrs)), model.scores())


def test_temperatures_are_refused_by_a_model_of_differences():
    model = fp.EOF(2).fit(to_units(CELSIUS - 15, "degC", long_name="SST anomaly"))
    with pytest.raises(ValueError, match="one holds temperatures"):
        model.transform(to_units(CELSIUS, "K"))


def test_dask_batches_and_saved_models(tmp_path):
    pytest.importorskip("dask")
    kelvin = to_units(CELSIUS, "K")
    model = fp.EOF(2).fit(kelvin)
    fp.save(model, tmp_path / "model")
    assert_allclose(fp.load(tmp_path / "model").transform(CELSIUS.chunk(time=5)), model.scores())
    batches = fp.EOF(2).partial_fit(kelvin[:1]).partial_fit(CELSIUS[1:])
    assert_allclose(batches.explained_variance_, model.explained_variance_)


def test_a_marker_is_found_before_conversion():
    kelvin = to_units(CELSIUS, "K")
    kelvin[0, 0, 0] = -9999
    with pytest.raises(ValueError, match="contains -9999"):
        fp.EOF(2).fit(CELSIUS).transform(kelvin)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("units", "scale"), [(("hPa", "Pa"), 100), (("K", "degF"), 1.8)])
def test_combined_fields_are_converted(units, scale, method):
    first, second = CELSIUS.assign_attrs(units=units[0]), CELSIUS[::-1] ** 2 / 30
    fields = [first, (second * scale).assign_attrs(units=units[1])]
    model = getattr(fp.EOF(23), method)(fields)
    expected = fp.EOF(23).fit([first, second.assign_attrs(units=units[0])])
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    rebuilt = model.inverse_transform(model.transform(fields))[1]
    assert_allclose(rebuilt, fields[1])
    assert rebuilt.units == units[1]


def test_equal_units_need_no_library():
    code = """
        import sys, numpy as np, xarray as xr, fastpca as fp
        field = xr.DataArray(np.eye(4), dims=("time", "x"), attrs={"units": "K"})
        fp.EOF(1, backend="numpy").fit([field, field]).transform([field, field])
        print("cf_units" in sys.modules)
    """
    assert run_python(code).strip() == "False"
