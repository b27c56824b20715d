import numpy as np
import pytest
import xarray as xr
from support import BACKENDS, SOLVERS, assert_contract, assert_orthonormal, centred, make_field

import fastpca as fp
from fastpca.synthetic import sea_surface

FIELD = make_field()


def weighted_sea(field):
    """The matrix that is analysed, and which cells it holds."""
    cosine = np.cos(np.radians(field.lat.astype(float))).where(field.lat < 90, 0)
    values = field.dropna("time", how="all").values.reshape(-1, field[0].size)
    sea = ~np.isnan(values[0])
    return centred(values[:, sea]) * np.sqrt(cosine.values).repeat(len(field.lon))[sea], sea


@pytest.mark.parametrize("times", [30, 200], ids=["wide", "tall"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("time_last", [False, True])
def test_masked_cells_and_steps(times, dtype, solver, backend, time_last):
    field = make_field(times, dtype)
    field[[0, 7]] = np.nan
    C, sea = weighted_sea(field)
    if time_last:
        field = field.transpose(..., "time")
        field = field.copy(data=np.ascontiguousarray(field))
    eof = fp.EOF(5, solver=solver, backend=backend).fit(field)
    assert_contract(C, eof.explained_variance_ * (times - 3), eof.components_[:, sea])
    assert (eof.components().isnull().values.reshape(5, -1) == ~sea).all()
    for scores in (eof.scores(), eof.transform(field)):
        assert scores[[0, 7]].isnull().all()
        np.testing.assert_allclose(scores.dropna("time"), C @ eof.components_[:, sea].T, atol=2e-4)


def test_planted_modes_are_found():
    field, planted = sea_surface(240, 36, 72)
    eof = fp.EOF(4).fit(field)
    np.testing.assert_allclose(eof.explained_variance(), planted["variance"][:4], rtol=0.03)
    assert (abs((eof.components() * planted).sum(["lat", "lon"])) > 0.98).all()


@pytest.mark.parametrize("times", [30, 200])
@pytest.mark.parametrize("standardize", [False, True])
def test_all_modes_rebuild_the_field_with_its_pole(times, standardize):
    field = make_field(times, longitudes=12)
    eof = fp.EOF(None, standardize=standardize).fit(field)
    assert_orthonormal(eof.components_[:, ~eof.mask_])
    rebuilt = eof.inverse_transform(eof.scores())
    assert (rebuilt.name, rebuilt.attrs) == ("tas", {"units": "K"})
    xr.testing.assert_allclose(rebuilt[:, :-1], field[:, :-1])
    # The pole has no weight, so it comes back as its regression on the scores.
    design = np.c_[np.ones(times), eof.scores_]
    np.testing.assert_allclose(
        rebuilt[:, -1], design @ np.linalg.lstsq(design, field.values[:, -1])[0]
    )


def test_chosen_modes_add_up():
    eof = fp.EOF(3).fit(FIELD)
    parts = [eof.inverse_transform(eof.scores().sel(mode=modes)) for modes in ([3, 1], 2)]
    xr.testing.assert_allclose(sum(parts) - FIELD.mean("time"), eof.inverse_transform(eof.scores()))


def test_labels_and_units():
    eof = fp.EOF(2).fit(FIELD, "time")
    assert eof.components().dims == ("mode", "lat", "lon")
    assert eof.scores().dims == ("time", "mode")
    assert eof.scores().indexes["time"].equals(FIELD.indexes["time"])
    assert eof.singular_values().mode.values.tolist() == [1, 2]
    assert (eof.scores().units, eof.explained_variance().units) == ("K", "(K)^2")
    assert "30 samples x 45 features (3 more are masked), weights: coslat" in eof.summary()


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.transpose("lon", "time", "lat"),
        lambda f: f.isel(lat=slice(None, None, -1)),
        lambda f: f.assign_coords(lon=f.lon - 360),
        lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
        lambda f: f.assign_coords(lat=f.lat.astype(float) + 1e-6, lon=f.lon - 1e-6),
        lambda f: f.to_dataset(),
        lambda f: f.fillna(-999).assign_attrs(missing_value=-999),
    ],
)
def test_the_same_field_stored_otherwise(change):
    eof = fp.EOF(3).fit(FIELD)
    xr.testing.assert_allclose(eof.transform(change(FIELD)), eof.scores())
    np.testing.assert_allclose(
        fp.EOF(3).fit(change(FIELD)).explained_variance_, eof.explained_variance_, rtol=1e-6
    )


def test_a_repeated_meridian_is_matched_to_itself():
    field = FIELD.assign_coords(lon=np.linspace(0, 360, 8))
    eof = fp.EOF(3).fit(field)
    xr.testing.assert_allclose(eof.transform(field[..., ::-1]), eof.scores())


def test_new_data_keep_their_own_samples():
    eof = fp.EOF(3).fit(FIELD)
    xr.testing.assert_allclose(eof.transform(FIELD[20:]), eof.scores()[20:])
    np.testing.assert_allclose(eof.transform(FIELD[4]), eof.scores()[4])
    members = eof.transform(xr.concat([FIELD, FIELD.fillna(0)], "member"))
    assert members.dims == ("member", "time", "mode")
    xr.testing.assert_allclose(members[1], eof.scores())


def test_several_sample_dimensions_and_plain_arrays():
    expected = fp.EOF(3, weights=None).fit(FIELD)
    runs = xr.DataArray(FIELD.values.reshape(2, 15, 6, 8), dims=("run", "time", "y", "x"))
    for scores in (
        fp.EOF(3).fit(runs, dim=["run", "time"]).scores().values.reshape(30, 3),
        fp.EOF(3).fit(FIELD.values).scores(),
        fp.EOF(3).fit(np.ma.masked_greater(FIELD.fillna(1e20).values, 1e19)).scores(),
    ):
        np.testing.assert_allclose(scores, expected.scores_, atol=1e-10)


def test_given_weights():
    expected, weights = fp.EOF(3).fit(FIELD), np.sqrt(np.cos(np.radians(FIELD.lat.astype(float))))
    shifted = weights[::-1].assign_coords(lat=weights.lat[::-1].astype(float) + 1e-6)
    for given in (
        "coslat",
        shifted,
        weights.values[:, None],
        weights.where(FIELD[0].notnull()).drop_vars("time"),
    ):
        np.testing.assert_allclose(
            fp.EOF(3, weights=given).fit(FIELD).scores_, expected.scores_, atol=1e-10
        )


def with_value(value):
    field = FIELD.copy()
    field[5, 2, 3] = value
    return field


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (
            with_value(np.nan),
            r"1 NaN value\(s\) in 1 of the 45 .*time=2000-06-01.*lat=0.0, lon=135.0",
        ),
        (with_value(np.inf), "infinity at sample"),
        (FIELD * np.nan, "entirely NaN"),
        (FIELD[:0], "X is empty"),
    ],
)
def test_bad_values(field, message):
    for call in (fp.EOF(2).fit, fp.EOF(2).fit(FIELD).transform):
        with pytest.raises(ValueError, match=message):
            call(field)


def test_a_cell_missing_only_at_first_is_no_mask():
    with pytest.raises(ValueError, match="3 NaN value"):
        fp.EOF(2).fit(
            FIELD.where((FIELD.time > FIELD.time[2]) | (FIELD.lat != 0) | (FIELD.lon != 0))
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.EOF(2).fit(FIELD, dim="month"), "dim must name some"),
        (
            lambda: fp.EOF(2).fit(FIELD.drop_vars("time").rename(time="t")),
            "no single time dimension",
        ),
        (lambda: fp.EOF(2).fit(FIELD.rename(lon="mode")), "Rename it"),
        (lambda: fp.EOF(46).fit(make_field(60)), "n_components=46 is too many.*n_features=45"),
        (lambda: fp.EOF(2, weights=np.ones(6)).fit(FIELD[..., :6]), r"weights has shape \(6,\)"),
        (lambda: fp.EOF(2, weights=FIELD.lat[1:] ** 2).fit(FIELD), "no single point at lat=-60"),
        (
            lambda: fp.EOF(2, weights="coslat").fit(FIELD.values),
            "needs a DataArray with a latitude",
        ),
        (
            lambda: fp.EOF(2).fit(FIELD).transform(FIELD.assign_coords(lon=FIELD.lon + 1)),
            "another grid",
        ),
        (lambda: fp.EOF(2).fit(FIELD).transform(FIELD.mean("lon")), "lacks the dimension 'lon'"),
        (
            lambda: fp.EOF(2).fit(FIELD).inverse_transform(fp.EOF(3).fit_transform(FIELD)),
            "has 1 to 2",
        ),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
