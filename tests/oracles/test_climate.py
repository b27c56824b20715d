"""Ordinary but hard inputs, on real climate files."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from references import climate
from support import SOLVERS, assert_orthonormal

import fastpca as fp

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")


@pytest.fixture(scope="module")
def pacific():
    return climate("pacific_ssta_2deg_1970-2003").ssta


@pytest.fixture(scope="module")
def hadisst():
    return climate("HadISST_sst_5x5").sst


@pytest.fixture(scope="module")
def runs():
    return [climate(f"{name}_north_america").air_temperature for name in ("A1B", "E1")]


def percent(model, mode=0):
    return round(100 * model.explained_variance_ratio_[mode], 1)


def test_land_comes_back(pacific):
    eof = fp.EOF(1).fit(pacific)
    assert percent(eof) == 39.7
    assert (eof.components().isnull() == pacific[0].isnull()).all()


@pytest.mark.parametrize("share", [0, 0.01, 0.1])
def test_gaps_in_the_sea(pacific, share):
    gappy = pacific.where(np.random.default_rng(0).random(pacific.shape) >= share)
    gappy[5, 15, 40] = np.nan
    count = int(gappy.isnull().sum() - pacific.isnull().sum())
    with pytest.raises(ValueError, match=f"{count} NaN value.*missing='fill'"):
        fp.EOF(3).fit(gappy)
    dropping = fp.EOF(3, missing="drop_features")
    with (
        pytest.raises(ValueError, match="all 2261")
        if share == 0.1
        else pytest.warns(match="of the 2261")
    ):
        dropping.fit(gappy)
    eof = fp.EOF(3, missing="fill").fit(gappy)
    assert eof.gaps_.values == count
    assert_allclose(eof.explained_variance_, fp.EOF(3).fit(pacific).explained_variance_, rtol=2e-3)
    assert ((eof.fill(gappy) - pacific) ** 2).sum() / count < (
        0.1 if share else 0.3
    ) * pacific.var()


def test_anomalies_of_raw_temperatures(hadisst):
    eof = fp.EOF(0.999, anomalies="month").fit(hadisst)
    assert (percent(fp.EOF(1).fit(hadisst)), percent(eof)) == (80.5, 42.4)
    assert eof.n_components_ > 111
    assert eof.explained_variance_ratio_.sum() >= 0.999
    assert_allclose(eof.transform(hadisst[200:207]), eof.scores()[200:207], atol=1e-4)


def test_errors_of_persistent_anomalies(hadisst):
    eof = fp.EOF(4, anomalies="month").fit(hadisst)
    blocks, again, months = (fp.bootstrap(eof, hadisst, 500, block_length=n) for n in (24, 24, 1))
    assert 9.5 < blocks.explained_variance.standard_error[0] < 12.5
    assert months.explained_variance.standard_error[0] < 4.2
    assert blocks.mixed.values.tolist()[:3] == [False, True, True]
    xr.testing.assert_identical(blocks.components.standard_error, again.components.standard_error)
    assert fp.north(eof).n_effective[0] < 80


def test_times_come_back_as_they_were(runs, tmp_path):
    for field in (runs[0], climate("zonal_mean_levels").U):
        fp.save(fp.EOF(2, detrend=True).fit(field[:100]), tmp_path / "model")
        scores = fp.load(tmp_path / "model").transform(field[100:])
        xr.testing.assert_identical(scores.time.variable, field.time[100:].variable)
        assert scores.notnull().all()


def test_the_pole_and_a_single_level():
    field = climate("hgt_djf").z
    eof = fp.EOF(None).fit(field)
    assert eof.components("regression").notnull().all()
    assert_allclose(eof.inverse_transform(eof.scores()), field, atol=2e-3)


def test_a_curvilinear_grid_with_constant_cells():
    field = climate("regcm_precip_curvilinear", decode_times=False).set_coords(["lat", "lon"]).pre
    with pytest.raises(ValueError, match=r"53 NaN.*valid_range"):  # rain above 500 mm
        fp.EOF(3).fit(field)
    del field.attrs["valid_range"]
    with pytest.warns(UserWarning, match="238 feature"):
        eof = fp.EOF(3, standardize=True).fit(field)
    assert (eof.weighting_, eof.n_samples_, eof.components().lat.ndim) == ("area", 36, 2)
    assert (eof.components()[0] == 0).sum() == 238
    assert eof.components("correlation").notnull().all()
    by_months, by_steps = (fp.EOF(2, anomalies=each).fit(field) for each in ("month", 12))
    assert_array_equal(by_months.scores_, by_steps.scores_)


def test_bounds_are_no_fields():
    dataset = climate("sst_ndjfm_anom")
    xr.testing.assert_identical(
        fp.EOF(2).fit(dataset).components(), fp.EOF(2).fit(dataset.sst).components()
    )


def test_three_variables_on_levels():
    fields = climate("zonal_mean_levels")[["U", "T", "Q"]]
    with pytest.raises(ValueError, match="different units"):
        fp.EOF(2).fit(fields)
    weights = fp.area_weights(fields) * fields.lev.copy(data=-np.gradient(fields.lev)) ** 0.5
    eof = fp.EOF(2, weights=weights, standardize="field", anomalies="month").fit(fields)
    assert eof.total_variance_ == pytest.approx(3)
    assert eof.components("regression")["T"].units == fields["T"].units


def test_dimensions_and_weights_go_by_name(pacific):
    field = pacific.isel(lon=slice(20, 50))
    expected, weights = fp.EOF(2).fit(field).scores(), fp.area_weights(field)
    for given in ("auto", weights, weights.assign_coords(lat=weights.lat.astype(float) + 1e-6)):
        found = fp.EOF(2, weights=given).fit(field.transpose("lat", "lon", "time")).scores()
        xr.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"weights has shape \(30,\)"):
        fp.EOF(2, weights=weights.values).fit(field)


@pytest.mark.parametrize("unpacked", [False, True])
def test_results_are_not_packed(unpacked, tmp_path):
    eof = fp.EOF(None).fit(climate("era5land_t2m_packed", mask_and_scale=unpacked))
    rebuilt = eof.inverse_transform(eof.scores())
    assert not {"scale_factor", "add_offset"} & {*rebuilt.attrs, *rebuilt.encoding}
    assert_allclose(rebuilt, climate("era5land_t2m_packed").t2m, atol=1e-4)


def test_pressure_in_single_precision():
    X = np.float32(
        101325 + np.random.default_rng(0).standard_normal((5000, 10)) * np.arange(10, 101, 10)
    )
    expected = np.linalg.eigvalsh(np.cov(X.astype(float).T))[::-1]
    assert_allclose(fp.EOF().fit(X).explained_variance_, expected, rtol=1e-5)


def test_projecting_another_run(runs):
    first, other = runs
    eof = fp.EOF(None).fit(first)
    assert_allclose(eof.transform(first), eof.scores(), atol=1e-3)
    assert_allclose(eof.inverse_transform(eof.scores()), first, atol=5e-4)
    assert eof.inverse_transform(eof.scores()).units == "K"
    expected = eof.transform(other)
    for changed in (
        other[:, ::-1],
        other.assign_coords(longitude=other.longitude - 360),
        other.assign_coords(latitude=other.latitude.astype(float) + 1e-6),
    ):
        assert_allclose(eof.transform(changed), expected, atol=1e-3)
    assert_allclose(eof.transform(other[7]), expected[7], atol=1e-3)
    assert_allclose(
        eof.transform(xr.concat(runs, "member", coords="minimal", compat="override"))[1],
        expected,
        atol=1e-3,
    )
    with pytest.raises(ValueError, match="another grid"):
        eof.transform(other.assign_coords(latitude=other.latitude + 0.5))


def test_projecting_with_one_more_cell_masked(pacific):
    eof, less = fp.EOF(3).fit(pacific), pacific.copy()
    less[:, 15, 40] = np.nan
    with pytest.raises(ValueError, match=r"model.fill\(X\)"):
        eof.transform(less)
    assert_allclose(eof.transform(eof.fill(less)), eof.scores(), atol=0.1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_signs_do_not_depend_on_the_route(pacific, solver):
    with fp.config(threads=1):
        found = fp.EOF(3, solver=solver, detrend=True).fit(pacific)
    assert_allclose(found.components_, fp.EOF(3, detrend=True).fit(pacific).components_, atol=1e-5)


def test_more_modes_than_a_short_record_has(pacific):
    with pytest.raises(ValueError, match="at most 4"):
        fp.EOF(5).fit(pacific[:4])
    with pytest.warns(UserWarning, match="rank of the data, which is 3"):
        assert_orthonormal(fp.EOF(4).fit(pacific[:4]).components_)


def test_a_field_streamed_a_year_at_a_time(pacific):
    streamed, whole = fp.EOF(20), fp.EOF(20).fit(pacific.astype(float))
    for start in range(0, 399, 12):
        streamed.partial_fit(pacific[start : start + 12])
    xr.testing.assert_allclose(streamed.components(), whole.components(), atol=1e-7)
    assert streamed.error_bound_ == 0


def test_rotating_ten_modes(pacific):
    eof = fp.EOF(10).fit(pacific)
    varimax, promax = fp.rotate(eof), fp.rotate(eof, "promax")
    assert round(100 * varimax.explained_variance_ratio_.sum(), 1) == 74.6
    assert "74.6% of the variance" in promax.summary()
    assert_allclose(np.corrcoef(promax.scores_.T), promax.phi_, atol=1e-5)
    assert fp.bootstrap(varimax, pacific, 4).explained_variance.replicates.values[
        :, 0
    ].mean() == pytest.approx(varimax.explained_variance_[0], rel=0.3)
    with pytest.raises(ValueError, match="from 1 to 10"):
        fp.rotate(eof, n_modes=15)


def test_complex_wind():
    wind = climate("NCEP_wind10m_5x5")
    eof = fp.EOF(3, anomalies="month").fit(wind.u + 1j * wind.v)
    assert eof.explained_variance_.dtype == float
    assert_allclose(eof.transform(wind.u + 1j * wind.v), eof.scores(), atol=1e-4)
