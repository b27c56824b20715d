import numpy as np
import pytest
import xarray as xr
from grids import (
    EAST,
    NORTH,
    convert_to_degrees,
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
from fastpca.io.netcdf import read_fields
from fastpca.numerics.cell_areas import compute_polygon_areas

READERS = {
    "command": lambda path: read_fields([path]),
    "dataset": xr.load_dataset,
    "array": lambda path: xr.load_dataset(path).tas,
    "arithmetic": lambda path: xr.load_dataset(path).tas * 1,
    "all coordinates": lambda path: xr.load_dataset(path, decode_coords="all").tas,
    "undecoded": lambda path: xr.load_dataset(path, decode_cf=False),
    "chunks": lambda path: xr.load_dataset(path).chunk(time=7).tas,
}


@pytest.fixture(params=READERS)
def reopen(request, tmp_path):
    def write_and_read(dataset):
        dataset.to_netcdf(tmp_path / "in.nc")
        return READERS[request.param](tmp_path / "in.nc")

    return write_and_read


def fit_areas(data):
    return fp.EOF(1).fit(data).weights_ ** 2


def assert_proportional(actual, expected, rtol):
    ratios = np.ravel(actual) / np.ravel(expected)
    assert_allclose(ratios, np.median(ratios), rtol=rtol)


def select_region(dataset, tmp_path, **ranges):
    dataset.to_netcdf(tmp_path / "region.nc")
    return read_fields([tmp_path / "region.nc"], ranges=ranges)


@pytest.mark.parametrize(
    "names",
    [("lat2d", "lon2d"), ("XLAT_M", "XLONG_M"), ("lat_rho", "lon_rho"), ("gphit", "glamt")],
)
def test_location_is_found_among_data_variables(reopen, names):
    dataset = make_curvilinear(*names)
    assert_proportional(fit_areas(reopen(dataset)), np.cos(np.radians(dataset[names[0]])), 0.005)


@pytest.mark.parametrize(
    ("names", "attrs"),
    [(("grid_center_lat", "grid_center_lon"), {"units": "radians"}), (("latCell", "lonCell"), {})],
)
def test_location_in_radians(reopen, names, attrs):
    grid = make_curvilinear()
    angles = np.radians([grid.nav_lat, grid.nav_lon]).reshape(2, -1)
    variables = {name: ("cell", row, attrs) for name, row in zip(names, angles, strict=True)}
    assert_allclose(
        fit_areas(reopen(make_dataset({"cell": 441}, None, variables))), np.cos(angles[0])
    )


def test_location_stored_at_every_time(reopen):
    dataset = make_curvilinear("XLAT", "XLONG")
    expected = fit_areas(dataset)
    for name in ("XLAT", "XLONG"):
        dataset.coords[name] = dataset[name].expand_dims(time=dataset.time)
    assert_allclose(fit_areas(reopen(dataset)), expected)


def test_true_location_wins_over_nominal_axes(reopen):
    dataset = make_curvilinear("geolat", "geolon")
    expected = fit_areas(dataset)
    dataset = dataset.assign_coords(y=("y", np.arange(21.0), NORTH), x=("x", np.arange(21.0), EAST))
    assert_allclose(fit_areas(reopen(dataset)), expected)


def test_coordinates_attribute_selects_the_staggered_location(tmp_path):
    dataset = make_curvilinear("TLAT", "TLONG")
    dataset = dataset.assign(ULAT=dataset.TLAT + 2, ULONG=dataset.TLONG + 2)
    dataset["salt"] = dataset.tas.assign_attrs(coordinates="TLONG TLAT")
    dataset.tas.attrs["coordinates"] = "ULONG ULAT"
    dataset.to_netcdf(tmp_path / "pop.nc")
    for field in (
        read_fields([tmp_path / "pop.nc"], ["tas"]),
        xr.load_dataset(tmp_path / "pop.nc").tas,
    ):
        assert_proportional(fit_areas(field), np.cos(np.radians(dataset.ULAT)), 0.005)


@pytest.mark.parametrize("omitted", [[], ["lat", "lon"]])
def test_region_of_a_rotated_grid_is_geographic(tmp_path, omitted):
    dataset = make_rotated()
    field = select_region(dataset.drop_vars(omitted), tmp_path, lat=(10, 20), lon=(-5, 30))
    is_inside = (abs(dataset.lat - 15) <= 5) & (abs(dataset.lon - 12.5) <= 17.5)
    assert_array_equal(field, dataset.tas.where(is_inside, drop=True))
    areas = fit_areas(dataset.drop_vars(omitted)).reshape(dataset.lat.shape)
    assert_allclose(areas[:, 0], np.cos(np.radians(dataset.rlat)))


def test_rotated_latitude_without_its_pole_selects_no_region(tmp_path):
    dataset = make_rotated().drop_vars(["lat", "lon", "pole"])
    del dataset.tas.attrs["grid_mapping"]
    with pytest.raises(ValueError, match="needs the true latitude"):
        select_region(dataset, tmp_path, lat=(10, 20))


def test_projected_grid_has_the_areas_of_its_mapping(reopen):
    dataset = make_polar_stereographic()
    scale = 1 + (dataset.y**2 + dataset.x**2) / (2 * 6371) ** 2
    assert_proportional(fit_areas(reopen(dataset)), scale**-2, 0.02)


@pytest.mark.parametrize("placeholder", [np.nan, 0, -1, -999, 1e20])
def test_gaps_in_the_location_over_land(tmp_path, placeholder):
    dataset = make_curvilinear()
    cosines = np.cos(np.radians(dataset.nav_lat.values))
    is_land = np.zeros((21, 21), bool)
    is_land[10:15, 3:9] = is_land[18, 15] = True
    dataset.tas.values[:, is_land] = 0
    dataset.nav_lat.values[is_land] = dataset.nav_lon.values[is_land] = placeholder
    assert_proportional(fit_areas(dataset)[~is_land.ravel()], cosines[~is_land], 0.005)
    assert select_region(dataset, tmp_path, lat=(-5, 5), lon=(-5, 5)).shape == (24, 3, 3)
    assert select_region(dataset, tmp_path, lat=(-2, 2), lon=(-2, 2)).shape == (24, 1, 1)


def test_curvilinear_selection_across_a_gap():
    dataset = make_curvilinear().isel(x=np.r_[0:5, 15:21])
    assert_proportional(fit_areas(dataset), np.cos(np.radians(dataset.nav_lat)), 0.005)


def test_location_ordered_by_element_and_node():
    lat, lon = (
        angles.reshape(6, 4, 6, 4).swapaxes(1, 2).reshape(36, 16)
        for angles in np.meshgrid(np.arange(0.0, 48, 2), np.arange(0.0, 48, 2), indexing="ij")
    )
    sizes = {"element": 36, "node": 16}
    dataset = make_dataset(sizes, {"lat": (tuple(sizes), lat), "lon": (tuple(sizes), lon)})
    assert_allclose(fit_areas(dataset), np.cos(np.radians(lat)).ravel())


def test_cell_measures_win_over_bounds(reopen):
    dataset = make_regular()
    areas = np.random.default_rng(1).uniform(1, 9, (6, 18))
    dataset["size"] = ("lat", "lon"), areas
    dataset.tas.attrs["cell_measures"] = "area: size"
    assert_allclose(fit_areas(reopen(dataset)), areas.ravel() / areas.max())


def test_external_cell_measures_leave_the_bounds():
    dataset = make_regular()
    dataset.tas.attrs["cell_measures"] = "area: areacella"
    assert_allclose(fit_areas(dataset), np.cos(np.radians(dataset.lat.values)).repeat(18))


@pytest.mark.parametrize("seed", range(5))
def test_rectilinear_bounds_give_exact_areas(seed):
    generator = np.random.default_rng(seed)
    lat_edges = np.sort(generator.uniform(-90, 90, 8))[:: generator.choice([-1, 1])]
    lon_edges = np.sort(generator.uniform(-170, 170, 9))
    expected = np.outer(abs(np.diff(np.sin(np.radians(lat_edges)))), np.diff(lon_edges))
    assert_proportional(fit_areas(make_regular(lat_edges, lon_edges)), expected, 1e-10)


def test_mesh_bounds_give_exact_areas(reopen):
    dataset, areas = make_icosahedral()
    assert_proportional(fit_areas(reopen(dataset)), areas, 1e-9)


def test_subset_of_a_mesh_keeps_its_areas(tmp_path):
    dataset, areas = make_icosahedral()
    dataset.to_netcdf(tmp_path / "mesh.nc")
    indices = np.random.default_rng(0).permutation(1280)[:50]
    field = xr.load_dataset(tmp_path / "mesh.nc").tas[:, indices]
    assert_proportional(fit_areas(field), areas[indices], 1e-9)


def test_reordered_field_without_labels_gets_no_location_from_its_file(tmp_path):
    make_curvilinear().to_netcdf(tmp_path / "in.nc")
    assert fp.EOF(1).fit(xr.load_dataset(tmp_path / "in.nc").tas[:, ::-1]).weighting_ == "none"


def test_triangle_centers_have_their_voronoi_areas():
    from scipy.spatial import SphericalVoronoi

    dataset = make_icosahedral()[0].drop_vars(["clat_bnds", "clon_bnds"])
    north, east = dataset.clat.values, dataset.clon.values
    points = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    assert_proportional(fit_areas(dataset), SphericalVoronoi(points).calculate_areas(), 0.005)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("layout", ["rectilinear", "curvilinear", "measures", "points", "chunks"])
def test_repeated_meridian_counts_once(layout, is_masked):
    coords = {"lat": np.arange(-60.0, 61, 20), "lon": np.arange(12) * 30 + np.float32(0.1)}
    field = make_dataset({"lat": 7, "lon": 12}, coords).tas
    copy = field[..., :1].assign_coords(lon=np.float32([360.1])) * (np.nan if is_masked else 1)
    variances = []
    for data in (field, xr.concat([field, copy], "lon")):
        if layout == "curvilinear":
            lat, lon = xr.broadcast(data.lat, data.lon)
            coords = {"lat": (("y", "x"), lat.values), "lon": (("y", "x"), lon.values)}
            data = xr.DataArray(data.values, coords, ("time", "y", "x"))
        elif layout == "measures":
            data = data.assign_coords(areacella=2 + np.sin(data.lat) + 0 * data.lon)
        elif layout == "points":
            data = data.stack(cell=["lat", "lon"]).reset_index("cell")
        elif layout == "chunks":
            data = data.chunk(time=5)
        variances.append(fp.EOF(3).fit(data).explained_variance_)
    # The steps of a curvilinear grid are one-sided at its edges.
    assert_allclose(*variances, rtol=0.005 if layout == "curvilinear" else 1e-5)


def test_two_halves_of_a_cell_are_not_copies():
    dataset = make_regular(lon_edges=np.r_[0, 15:360:30, 360.0])
    dataset = dataset.assign_coords(lon=dataset.lon.copy(data=np.arange(0.0, 361, 30)))
    assert_allclose(fit_areas(dataset).reshape(6, 13)[0], np.r_[0.5, np.ones(11), 0.5])


@pytest.mark.parametrize("make", [make_regular, make_rotated, make_polar_stereographic])
def test_decoding_is_idempotent_and_survives_saving(make, tmp_path):
    dataset = make()
    field = decode_field(select_field(dataset, "tas"))
    xr.testing.assert_identical(decode_field(field), field)
    xr.testing.assert_identical(dataset, make())
    model = fp.EOF(2).fit(dataset)
    fp.save(model, tmp_path / "model")
    xr.testing.assert_identical(fp.load(tmp_path / "model").components(), model.components())
    assert_allclose(fp.area_weights(dataset).max(), model.weights_.max())


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 1, 3, 2], [0, 1, 2, 3, 3, 4]])
def test_polygon_vertices_in_any_order_and_with_padding(order):
    """A face of a cube covers a sixth of the sphere."""
    corners = np.array([[1, 1, 1], [1, -1, 1], [1, -1, -1], [1, 1, -1], [np.nan] * 3]) / 3**0.5
    vertices = convert_to_degrees(corners[order, None].repeat(3, axis=1))
    # The last two centers are outside.
    areas = compute_polygon_areas(np.array([0.0, 10, 0]), np.array([0.0, 50, -55]), *vertices)
    assert_allclose(areas, 4 * np.pi / 6)
    small_vertices = np.divide(vertices, 9)
    assert np.isnan(compute_polygon_areas(np.zeros(3), np.full(3, 90), *small_vertices)).all()


def make_ugrid(location):
    """Return the icosahedral mesh in UGRID's layout, and the areas of its faces or nodes."""
    mesh, areas = make_icosahedral()
    corners = np.degrees(np.stack([mesh.clat_bnds, mesh.clon_bnds], axis=-1)).reshape(-1, 2)
    nodes, indices = np.unique(corners, axis=0, return_inverse=True)
    topology = {
        "cf_role": "mesh_topology",
        "node_coordinates": "node_x node_y",
        "face_node_connectivity": "face_nodes",
        "face_dimension": "face",
    }
    padded = np.c_[indices.reshape(-1, 3) + 1, np.full(len(areas), -999)].T
    variables = {
        "topology": ((), 0, topology),
        "node_y": ("node", nodes[:, 0], NORTH),
        "node_x": ("node", nodes[:, 1], EAST),
        "face_nodes": (("corner", "face"), padded, {"start_index": 1, "_FillValue": -999}),
    }
    if location == "node":
        areas = np.bincount(indices, areas.repeat(3))
    dataset = make_dataset({location: len(areas)}, None, variables, mesh="topology")
    return dataset, areas


@pytest.mark.parametrize("location", ["face", "node"])
def test_ugrid_connectivity_gives_exact_areas(reopen, location):
    dataset, areas = make_ugrid(location)
    assert_proportional(fit_areas(reopen(dataset)), areas, 1e-9)


def test_ugrid_faces_with_centers_in_radians_and_a_subset(tmp_path):
    dataset, areas = make_ugrid("face")
    mesh = make_icosahedral()[0].rename(ncells="face")
    dataset.assign_coords(clat=mesh.clat, clon=mesh.clon).to_netcdf(tmp_path / "mesh.nc")
    field = xr.load_dataset(tmp_path / "mesh.nc").tas[:, 900:100:-7]
    assert_proportional(fit_areas(field), areas[900:100:-7], 1e-9)


def test_ugrid_connectivity_is_not_applied_to_reordered_nodes(tmp_path):
    dataset, areas = make_ugrid("node")
    dataset.set_coords(["node_x", "node_y"]).to_netcdf(tmp_path / "mesh.nc")
    order = np.random.default_rng(0).permutation(len(areas))
    field = xr.load_dataset(tmp_path / "mesh.nc").tas[:, order]
    assert_allclose(fit_areas(field), fit_areas(dataset.drop_vars("topology"))[order])


def test_many_small_polygons_keep_their_relative_accuracy():
    generator = np.random.default_rng(0)
    latitude = generator.uniform(-89.99, 89.99, 12_000)
    longitude = generator.uniform(0, 360, 12_000)
    size = 10 ** generator.uniform(-4, -2.5, 12_000)
    corners = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1]])[..., None] * size
    vertices = latitude + corners[0], longitude + corners[1]
    areas = compute_polygon_areas(latitude, longitude, *vertices)
    assert_allclose(areas, np.radians(2 * size) ** 2 * np.cos(np.radians(latitude)), rtol=2e-6)
