"""Combined fields, T-mode, and grids other than regular ones."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import make_field, signed_like

import fastpca as fp

HEAT = make_field(40)
WIND = (
    (100 * make_field(40, lat=(-20, 10, 40), longitudes=5).roll(time=9))
    .rename("u")
    .assign_attrs(units="m/s")
)
BOTH = xr.Dataset({"tas": HEAT, "u": WIND.rename(lat="latitude", lon="longitude")})


def prepared(field):
    weights = np.cos(np.radians(field.lat.astype(float))).clip(0).round(15) ** 0.5
    return ((field - field.mean("time")) * weights).fillna(0).values.reshape(40, -1)


@pytest.mark.parametrize("fields", [BOTH, [HEAT, WIND[::-1]]], ids=["dataset", "list"])
def test_fields_are_balanced_and_split_again(fields, tmp_path):
    C = np.hstack([each / np.linalg.norm(each) * 39**0.5 for each in map(prepared, (HEAT, WIND))])
    fp.save(fp.EOF(39, standardize="field").fit(fields, "time"), tmp_path / "model")
    eof = fp.load(tmp_path / "model")
    assert_allclose(eof.scores_, fp.PCA(39).fit_transform(C), atol=1e-9)
    assert eof.total_variance_ == pytest.approx(2)
    xr.testing.assert_allclose(eof.transform(fields), eof.scores())
    maps, rebuilt = eof.components("regression"), eof.inverse_transform(eof.scores())
    assert type(maps) is type(rebuilt) is type(fields)
    for key, field in zip(BOTH if fields is BOTH else (0, 1), (HEAT, WIND), strict=True):
        assert maps[key].units == field.units
        assert_allclose(rebuilt[key], field)


def test_mixed_units_need_a_scale():
    pytest.importorskip("cf_units")
    for fit in (fp.EOF(2).fit, fp.EOF(2).partial_fit, fp.SSA(2).fit):
        with pytest.raises(ValueError, match=r"different units \(K, m/s\).*standardize='field'"):
            fit(BOTH)
    weights = {"tas": fp.area_weights(HEAT), "u": 0.01}
    C = np.hstack([prepared(HEAT), 0.01 * WIND.fillna(0).values.reshape(40, -1)])
    assert_allclose(
        fp.EOF(2, weights=weights).fit(BOTH).scores_, fp.PCA(2).fit_transform(C), atol=1e-9
    )


@pytest.mark.parametrize(
    "units",
    [
        ("m/s", "m s-1"),
        ("W m**-2", "W/m^2"),
        ("K", "degC"),
        ("Kelvin", "degrees_Celsius"),
        ("mbar", "hPa"),
    ],
)
def test_spellings_of_one_unit_are_not_mixed_units(units):
    pytest.importorskip("cf_units")
    fields = [
        field.assign_attrs(units=name) for field, name in zip((HEAT, WIND), units, strict=True)
    ]
    expected = sum(fp.EOF(1).fit(field).total_variance_ for field in fields)
    assert_allclose(fp.EOF(1).fit(fields).total_variance_, expected)


@pytest.mark.parametrize("units", [("m/s", "m s"), ("1", "1e-3"), ("s", "Hz"), ("kg/kg", "ppmv")])
def test_similar_units_are_mixed_units(units):
    pytest.importorskip("cf_units")
    fields = [
        field.assign_attrs(units=name) for field, name in zip((HEAT, WIND), units, strict=True)
    ]
    with pytest.raises(ValueError, match="different units"):
        fp.EOF(1).fit(fields)


def test_combined_fields_are_rotated_filled_and_resampled():
    gappy = BOTH.copy(deep=True)
    gappy["u"][3, 0, 0] = np.nan
    rows = np.random.default_rng(0).integers(40, size=(3, 40))
    model = fp.EOF(2, standardize="field", missing="mean", detrend=False)
    found = fp.bootstrap(model.fit(gappy), gappy, indices=rows)
    assert (
        set(found.components.standard_error) == set(fp.rotate(model).components()) == {"tas", "u"}
    )
    assert model.fill(gappy)["u"][3, 0, 0] == pytest.approx(gappy["u"][:, 0, 0].mean())
    expected = [model.fit(gappy.isel(time=i)).explained_variance_[::-1] for i in rows]
    assert_allclose(np.sort(found.explained_variance.replicates), expected)


def test_t_mode_weighs_the_places():
    eof = fp.EOF(3).fit(HEAT, dim=["lat", "lon"])
    X = HEAT.values.reshape(40, -1).T
    areas = np.cos(np.radians(HEAT.lat.values.astype(float))).round(15).repeat(8)
    sea = ~np.isnan(X[:, 0])
    S = np.cov(X[sea].T, aweights=areas[sea])
    values, vectors = np.linalg.eigh(S)
    assert_allclose(eof.explained_variance_ratio_, values[:-4:-1] / values.sum())
    assert_allclose(
        signed_like(eof.components_.T, vectors[:, :-4:-1]), vectors[:, :-4:-1], atol=1e-9
    )
    assert (eof.components().dims, eof.scores().dims) == (("mode", "time"), ("lat", "lon", "mode"))
    xr.testing.assert_allclose(eof.transform(HEAT), eof.scores())
    assert fp.bootstrap(eof, HEAT, 5).method == "rows"


def test_a_track_is_no_map():
    track = (
        HEAT[:, 0]
        .drop_vars("lat")
        .rename(lon="depth")
        .assign_coords(lat=("time", np.linspace(0, 80, 40)))
    )
    assert fp.EOF(2).fit(track).weighting_ == "none"


def test_stacked_and_bare_fields():
    expected = fp.EOF(3).fit(HEAT).scores_
    cells = HEAT.stack(cell=["lat", "lon"]).dropna("cell")
    assert_allclose(fp.EOF(3).fit(cells).scores_, expected, atol=1e-10)
    bare = fp.EOF(3).fit(xr.DataArray(HEAT.values))
    assert_allclose(bare.scores_, fp.EOF(3, weights=None).fit(HEAT).scores_)


BALANCED = fp.EOF(2, standardize="field").fit(BOTH)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.EOF(2).fit([HEAT, WIND[1:]]), "different samples along 'time'"),
        (lambda: fp.EOF(2).fit([HEAT[:-1], WIND[1:]]), "different samples along 'time'"),
        (
            lambda: fp.EOF(2, weights=[1]).fit([HEAT, WIND]),
            "one item for each of the fields tas, u",
        ),
        (lambda: BALANCED.transform(BOTH[["u"]]), "lacks the field 'tas'"),
        (lambda: BALANCED.transform(HEAT), "one item for each"),
        (
            lambda: BALANCED.transform(BOTH.assign(u=BOTH.u.shift(time=1))),
            r"feature u\(latitude=-20",
        ),
        (lambda: fp.EOF(2).fit(HEAT.rename("t")).transform(BOTH), "several fields"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
