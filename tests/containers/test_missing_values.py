import tracemalloc

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastpca as fp
from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.elementwise import iterate_blocks
from fastpca.inputs.tables import to_table

netCDF4 = pytest.importorskip("netCDF4")
pytest.importorskip("dask")

from fastpca.io.netcdf import read_fields  # noqa: E402

DIMS = ("time", "y", "x")
VALUES = 15 + np.random.default_rng(0).standard_normal((24, 4, 5))
PACKING = {"scale_factor": np.float32(0.01), "add_offset": np.float32(15)}
PACKED = ((VALUES - 15) * 100).round()
FLOAT_FILL = netCDF4.default_fillvals["f4"]
ROUTES = {
    "command": lambda path: read_fields([path]),
    "loaded": xr.load_dataset,
    "lazy": xr.open_dataarray,
    "undecoded": lambda path: xr.load_dataarray(path, mask_and_scale=False),
    "dask": lambda path: xr.open_dataarray(path, chunks={"time": 5}),
}


def write_field(path, values, dtype, attrs):
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(DIMS, values.shape, strict=True):
            file.createDimension(dim, size)
        file.createVariable("time", "f8", "time")[:] = np.arange(len(values))
        variable = file.createVariable("sst", dtype, DIMS)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        variable[:] = values
    return path


def replace_last_sample(values, marker):
    return np.concatenate([values[:-1], np.full_like(values[-1:], marker)])


def compute_variances(values):
    return np.linalg.eigvalsh(np.cov(values.reshape(len(values), -1).T))[:-3:-1]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("dtype", "marker", "attrs"),
    [
        ("f4", 46, {"valid_range": np.float32([-5, 45])}),
        ("f4", -6, {"valid_min": -5.0}),
        ("f8", 46, {"valid_max": "45"}),
        ("f4", FLOAT_FILL, {}),
        ("f4", FLOAT_FILL, {"missing_value": np.float32(-1)}),
        ("f8", 9.96921e36, {}),
        ("f4", -999.9, {"missing_value": "-999.9f"}),
        ("i2", -32767, PACKING),
        ("i2", 1001, PACKING | {"valid_range": np.int16([-1000, 1000])}),
        ("i2", 1001, PACKING | {"valid_range": np.float32([5, 25])}),
        ("i2", 1001, PACKING | {"scale_factor": np.float32(-0.01), "valid_max": np.int16(1000)}),
        ("i2", -555, PACKING | {"missing_value": "-555"}),
        ("i4", -2147483647, PACKING),
    ],
)
def test_declared_missing_values_are_masked(tmp_path, route, dtype, marker, attrs):
    stored, expected = (PACKED, PACKED / 100) if "scale_factor" in attrs else (VALUES, VALUES)
    path = write_field(tmp_path / "sst.nc", replace_last_sample(stored, marker), dtype, attrs)
    model = fp.EOF(2).fit(ROUTES[route](path))
    assert model.n_samples_ == 23
    assert_allclose(model.explained_variance_, compute_variances(expected[:-1]), rtol=1e-5)
    assert np.isnan(model.transform(ROUTES[route](path))[-1]).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_mask_is_that_of_the_netcdf_library(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype = ("i2", "u2", "i4", "f4", "f8")[seed % 5]
    stored = rng.integers(0, 60, VALUES.shape).astype(dtype)
    stored[rng.random(stored.shape) < 0.1] = netCDF4.default_fillvals[dtype]
    attrs = {"valid_range": np.array([rng.integers(20), rng.integers(40, 60)], dtype)}
    attrs = attrs if seed % 3 else {}
    if seed % 2:
        attrs |= {"scale_factor": np.float32(rng.normal() / 9), "add_offset": np.float32(273.15)}
    path = write_field(tmp_path / "sst.nc", stored, dtype, attrs)
    with netCDF4.Dataset(path) as file:
        expected = np.ma.getmaskarray(file["sst"][:])
    assert_array_equal(decode_field(xr.load_dataarray(path)).isnull(), expected)
    assert_array_equal(read_fields([path]).isnull(), expected)


def test_unsigned_ranges_and_bytes(tmp_path):
    stored = np.resize(np.arange(256, dtype="u1"), VALUES.shape)
    attrs = {"_Unsigned": "true", "valid_range": np.uint8([0, 250]).view("i1")}
    path = write_field(tmp_path / "unsigned.nc", stored.view("i1"), "i1", attrs)
    assert_array_equal(read_fields([path]), np.where(stored > 250, np.nan, stored))
    assert_array_equal(read_fields([write_field(tmp_path / "u1.nc", stored, "u1", {})]), stored)
    path = write_field(tmp_path / "signed.nc", stored.view("i1"), "i1", {"valid_max": 255})
    with pytest.raises(ValueError, match="_Unsigned"):
        read_fields([path])


def test_the_range_does_not_apply_to_derived_values(tmp_path):
    path = write_field(tmp_path / "sst.nc", VALUES, "f8", {"valid_range": [0.0, 45.0]})
    sst = xr.load_dataarray(path)
    anomalies = (sst - sst.mean("time")).assign_attrs(sst.attrs)
    model = fp.EOF(2).fit(anomalies)
    assert_allclose(model.explained_variance_, compute_variances(VALUES))
    assert "valid_range" not in model.inverse_transform(model.scores()).attrs


def test_joined_files_with_their_own_packing_keep_their_values(tmp_path):
    attrs = PACKING | {"valid_range": np.int16([-1000, 1000])}
    first = xr.load_dataarray(write_field(tmp_path / "a.nc", PACKED, "i2", attrs))
    attrs["add_offset"] = np.float32(40.005)
    second = xr.load_dataarray(write_field(tmp_path / "b.nc", PACKED, "i2", attrs))
    joined = xr.concat([first, second], "time")
    joined.encoding = first.encoding
    assert_array_equal(decode_field(joined), joined)


def test_the_input_is_neither_modified_nor_copied_when_clean():
    values = replace_last_sample(VALUES, 99)
    values.flags.writeable = False
    field = xr.DataArray(values, dims=DIMS, attrs={"valid_max": 45})
    decoded = decode_field(field)
    xr.testing.assert_identical(decode_field(decoded), decoded)
    assert decoded[-1].isnull().all()
    assert field.attrs == {"valid_max": 45}
    assert np.shares_memory(decode_field(field[:-1]).data, values)


@pytest.mark.parametrize("route", ["command", "lazy"])
def test_a_file_is_masked_without_a_copy(tmp_path, route):
    values = np.random.default_rng(0).standard_normal((200, 200, 250), "f4")
    path = write_field(tmp_path / "sst.nc", replace_last_sample(values, FLOAT_FILL), "f4", {})
    tracemalloc.start()
    try:
        table = to_table(ROUTES[route](path))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(table.values, replace_last_sample(values, np.nan).reshape(200, -1))
    assert peak_bytes < 1.4 * values.nbytes


@pytest.mark.parametrize("chunks", [None, {"time": 5}])
@pytest.mark.parametrize("marker", [-99.9, -999, -9999, 1e20, -1e30, FLOAT_FILL])
def test_an_undeclared_marker_is_refused_by_name(marker, chunks):
    clean = xr.DataArray(VALUES.astype("f4"), dims=DIMS, name="sst")
    field = clean.copy()
    field[7, 2, 3] = marker
    field = field.chunk(chunks) if chunks else field
    text = str(np.float32(marker))
    model = fp.EOF(2).fit(clean)
    for call in (fp.EOF(2).fit, fp.EOF(2).partial_fit, model.transform):
        with pytest.raises(ValueError, match="sst contains") as error:
            call(field)
        assert f"missing_value={text}" in str(error.value)
    with pytest.warns(UserWarning, match="1 of the 24 samples"):
        model = fp.EOF(2, missing="drop_samples").fit(field.assign_attrs(missing_value=float(text)))
    expected = compute_variances(np.delete(VALUES, 7, axis=0))
    assert_allclose(model.explained_variance_, expected, rtol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_an_undeclared_marker_among_packed_values(tmp_path, route):
    path = write_field(tmp_path / "sst.nc", replace_last_sample(PACKED, -9999), "i2", PACKING)
    with pytest.raises(ValueError, match=r"sst contains -84\.99"):
        fp.EOF(2).fit(ROUTES[route](path))
    assert read_fields([path], missing_values=[-84.99])[-1].isnull().all()


def test_methods_for_tables_refuse_markers():
    table = xr.DataArray(replace_last_sample(VALUES[:, 0], -9999), dims=("sample", "feature"))
    for model in (fp.PCA(2), fp.KernelPCA(2), fp.RankPCA(2), fp.RobustPCA(2)):
        with pytest.raises(ValueError, match="contains -9999"):
            model.fit(table)


def test_files_joined_by_xarray_are_masked(tmp_path):
    paths = [
        write_field(
            tmp_path / f"{index}.nc", replace_last_sample(VALUES, marker), "f8", {"valid_min": 0.0}
        )
        for index, marker in enumerate((-1, FLOAT_FILL))
    ]
    with xr.open_mfdataset(paths, combine="nested", concat_dim="time") as dataset:
        model = fp.EOF(2).fit(dataset)
    assert_allclose(model.explained_variance_, compute_variances(np.tile(VALUES[:-1], (2, 1, 1))))


def test_two_markers_and_a_constant_one_are_refused():
    field = xr.DataArray(VALUES.copy(), dims=DIMS)
    field[:, 0, 0], field[3, 1, 1] = -9999, -1000
    with pytest.raises(ValueError, match="contains -9999"):
        fp.EOF(2).fit(field)


def test_real_values_that_equal_a_marker_are_data():
    among_others = (VALUES - 15) * 300
    among_others[0, 0, 0] = -9999 / 10
    isolated = replace_last_sample(VALUES, -999)
    for values, attrs in [(among_others, {}), (isolated, {"actual_range": [-999, 20]})]:
        model = fp.EOF(2).fit(xr.DataArray(values, dims=DIMS, attrs=attrs))
        assert_allclose(model.explained_variance_, compute_variances(values))


def test_a_clean_fit_does_not_scan_the_values(monkeypatch):
    monkeypatch.delattr("fastpca.containers.cf.markers.compute_extremes")
    model = fp.EOF(2).fit(xr.DataArray(VALUES, dims=DIMS))
    assert_allclose(model.explained_variance_, compute_variances(VALUES))


@pytest.mark.parametrize("shape", [(3, 300, 500), (700, 20, 30), (1, 1, 300000)])
def test_blocks_cover_each_value_once(shape):
    values = np.arange(np.prod(shape)).reshape(shape).T
    blocks = [block.ravel() for block in iterate_blocks(values)]
    assert_array_equal(np.sort(np.concatenate(blocks)), np.arange(values.size))


@pytest.mark.parametrize("marker", [-9999, 1e20])
def test_marker_in_a_plain_array_is_refused_by_field_models(marker):
    clean = np.random.default_rng(0).standard_normal((30, 4, 5))
    values = clean.copy()
    values[3, 1, 2] = marker
    for call in (fp.EOF(2).fit, fp.POP(2).fit, fp.EOF(2).fit(clean).transform):
        with pytest.raises(ValueError, match="Replace it with NaN"):
            call(values)
    variance = fp.PCA(1).fit(values.reshape(30, -1)).explained_variance_
    assert variance == pytest.approx(marker**2 / 30, rel=1e-3)
