import numpy as np
import pytest
import xarray as xr

from fastpca.containers.cf.areas import compute_area_weights

LON = np.arange(0.0, 360, 10)


def weights_of(**coords):
    return compute_area_weights(xr.Dataset(coords=coords).coords)


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        (np.arange(90.0, -91, -5), LON),
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(64)[0])), LON),
        (np.r_[-60:-30:5, 30:60:5], np.r_[0:30:10, 330:360:10]),
        (np.r_[10:50:5], np.r_[330:360:10, 0:30:10]),
        ([45], [10, 20]),
    ],
    ids=["regular", "Gaussian", "with holes", "across the meridian", "one row"],
)
def test_regular_grids_are_weighted_by_latitude(lat, lon):
    weights, kind = weights_of(lat=lat, lon=lon)
    assert kind == "coslat"
    np.testing.assert_allclose(weights**2, np.cos(np.radians(lat)), atol=1e-15)


def test_an_equal_area_grid_has_equal_weights():
    weights, kind = weights_of(lat=np.degrees(np.arcsin(np.linspace(-0.8, 0.8, 200))), lon=LON)
    assert kind == "area"
    np.testing.assert_allclose(weights, 1, rtol=0.01)


def test_a_rotated_grid_has_the_areas_of_its_own_latitudes():
    north, east = np.radians(np.meshgrid(np.arange(-40, 41), np.arange(-30, 31), indexing="ij"))
    x, y, z = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    x, z = -0.5 * x + 0.75**0.5 * z, 0.75**0.5 * x + 0.5 * z  # over the pole and the date line
    weights, kind = weights_of(
        a=(("j", "i"), np.degrees(np.arcsin(z.clip(-1, 1))), {"units": "degrees_north"}),
        b=(("j", "i"), np.degrees(np.arctan2(y, x)), {"standard_name": "longitude"}),
    )
    assert kind == "area"
    np.testing.assert_allclose(weights**2, np.cos(north), rtol=0.01)


def test_few_points_have_equal_weights_or_their_stated_areas():
    points = {"lat": ("cell", [0.0, 10, 50]), "lon": ("cell", [5.0, 0, 9])}
    assert weights_of(**points) == (None, "none")
    weights, _ = weights_of(**points, size=("cell", [1, 4, 16], {"standard_name": "cell_area"}))
    assert weights.values.tolist() == [0.25, 0.5, 1]


def test_units_of_latitude():
    assert weights_of(x=[1, 2]) == (None, "none")
    np.testing.assert_allclose(
        weights_of(lat=("lat", [0, 1], {"units": "radians"}))[0] ** 2, np.cos([0, 1])
    )
    with pytest.raises(ValueError, match="reaches 179"):
        weights_of(lat=np.arange(180))


def scattered(lat, lon):
    return weights_of(lat=("cell", np.ravel(lat)), lon=("cell", np.ravel(lon)))[0].values ** 2


def test_scattered_points_have_their_voronoi_areas():
    from scipy.spatial import SphericalVoronoi

    steps = np.arange(3000)
    lat, lon = np.degrees(np.arcsin(np.tanh((steps - 1499.5) / 900) * 1.07)), steps * 137.50776405
    north, east = np.radians([lat, lon])
    points = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    ratios = (scattered(lat, lon) / SphericalVoronoi(points).calculate_areas())[100:-100]
    np.testing.assert_allclose(ratios, np.median(ratios), rtol=0.02)


def test_coasts_and_edges_of_a_mesh_get_no_more_than_their_share():
    steps = np.arange(20000)
    lat, lon = np.degrees(np.arcsin((steps + 0.5) / 10000 - 1)), steps * 137.50776405 % 360
    sea = (abs(lat) < 50) & (lon < 200) & ((abs(lat) > 15) | (abs(lon - 100) > 30))
    areas = scattered(lat[sea], lon[sea])
    assert 0.75 < areas.min() / np.median(areas) < areas.max() / np.median(areas) < 1.6
    assert areas.std() < 0.05 * areas.mean()


def test_a_reduced_grid_has_the_areas_of_its_rings():
    rings = np.arange(-87.5, 90, 5)
    counts = np.maximum(np.rint(72 * np.cos(np.radians(rings)) ** 0.5), 8).astype(int)
    lon = np.concatenate([np.arange(count) * 360 / count for count in counts])
    areas = np.add.reduceat(scattered(rings.repeat(counts), lon), np.r_[0, counts.cumsum()[:-1]])
    ratios = (areas / np.cos(np.radians(rings)))[1:-1]
    np.testing.assert_allclose(ratios, np.median(ratios), rtol=0.02)
