"""Memory maps, netCDF files and zarr stores that are larger than the memory allowed."""

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose
from support import assert_fit, make_field, run_python, with_spectrum

import fastpca as fp
from fastpca.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

FIELD = make_field(48, lat=np.linspace(-90, 90, 31), longitudes=40)
EXPECTED = fp.EOF(3).fit(FIELD)
PACKED = {"tas": {"zlib": True, "chunksizes": (1, 31, 40)}}


def assert_streams(field, reads):
    with fp.config(memory="900 kB"):
        eof = fp.EOF(3).fit(field)
    assert eof.info_.chunks > 1
    assert eof.info_.passes <= reads
    assert_allclose(eof.scores_, EXPECTED.scores_, atol=1e-6)
    assert eof.inverse_transform(eof.scores()).chunks


def write_years(folder, **options):
    for year, part in FIELD.groupby("time.year"):
        part.to_netcdf(folder / f"tas-{year}.nc", **options)
    return sorted(folder.glob("tas-*.nc"))


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 99] = bytes(99)
    path.write_bytes(content)


@pytest.mark.parametrize("shape", [(60, 4000), (4000, 60)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_memory_map_is_read_twice(tmp_path, shape, order, mode):
    np.save(tmp_path / "x.npy", np.asarray(with_spectrum("power law", shape) + 5, order=order))
    mapped = np.load(tmp_path / "x.npy", mmap_mode=mode)
    if mode == "c":
        mapped[3] *= 1.001
    X = np.array(mapped)
    with fp.config(memory="1.5 MB"):
        pca = fp.PCA(3)
        scores = pca.fit_transform(mapped)
        assert pca.info_.passes == 2
        assert_allclose(pca.transform(mapped), scores, atol=1e-12)
    assert_fit(pca, X)
    assert (mapped == X).all()


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_plain_file_is_sliced_in_space(tmp_path, format):
    FIELD.to_netcdf(tmp_path / "tas.nc", format=format)
    with xr.open_dataarray(tmp_path / "tas.nc") as field:
        assert_streams(field, 2)
        assert not field.variable._in_memory
        assert not fp.EOF(3).fit(field).info_.chunks  # with enough memory


def test_compressed_files_and_zarr(tmp_path):
    with xr.open_mfdataset(write_years(tmp_path, encoding=PACKED)) as files:
        assert_streams(files, 1)
    with xr.open_dataarray(tmp_path / "tas-2000.nc") as year, fp.config(memory="400 kB"):
        assert_allclose(EXPECTED.transform(year), EXPECTED.scores()[:12], atol=1e-6)
    FIELD.to_dataset().chunk(lat=2).to_zarr(tmp_path / "tas.zarr")
    assert_streams(xr.open_zarr(tmp_path / "tas.zarr").tas, 2)
    assert_streams(xr.open_zarr(tmp_path / "tas.zarr", chunks=None).tas, 2)
    with fp.config(memory="900 kB"):
        bare = fp.EOF(3, weights=EXPECTED.weights_).fit(zarr.open(tmp_path / "tas.zarr/tas"))
    assert_allclose(bare.scores_, EXPECTED.scores_, atol=1e-6)


@pytest.mark.parametrize("longitude_chunks", [[40], [10, 10, 10, 10], [25, 15]])
def test_rectilinear_zarr_chunks(tmp_path, longitude_chunks):
    path = tmp_path / "tas.zarr"
    FIELD.coords.to_dataset().to_zarr(path, consolidated=False)
    with zarr.config.set({"array.rectilinear_chunks": True}):
        chunks = [[48], [1, 3, 2, 4, 4, 1, 4, 4, 4, 4], longitude_chunks]
        array = zarr.create_array(
            path, name="tas", data=FIELD.values, chunks=chunks, dimension_names=FIELD.dims
        )
        field = xr.open_zarr(path, chunks=None, consolidated=False).tas
        assert_streams(field, 2)
        for memory in ("900 kB", "1 GB"):
            with fp.config(memory=memory):
                bare = fp.EOF(3, weights=EXPECTED.weights_).fit(array)
                selection = fp.EOF(3).fit(field[:, 2:])
            assert_allclose(bare.scores_, EXPECTED.scores_, atol=1e-6)
            assert_allclose(selection.scores_, fp.EOF(3).fit(FIELD[:, 2:]).scores_, atol=1e-6)


def test_dask_query_planning(tmp_path):
    paths = write_years(tmp_path, encoding=PACKED)
    FIELD.to_netcdf(tmp_path / "all.nc")
    FIELD.to_dataset().chunk(lat=2).to_zarr(tmp_path / "tas.zarr")
    damage(paths[2])
    code = f"""
        import os, dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, pytest
        import xarray as xr, zarr, fastpca as fp
        from numpy.testing import assert_allclose
        os.chdir({str(tmp_path)!r})
        field = xr.load_dataarray("all.nc")
        for model in (fp.EOF(3), fp.HilbertEOF(2)):
            expected = model.fit(field).inverse_transform(model.scores())
            for lazy_field in (field.chunk(lat=2) + 0, xr.open_dataarray("all.nc")):
                with fp.config(memory="900 kB"):
                    actual = model.fit(lazy_field).inverse_transform(model.scores())
                assert actual.chunks
                assert_allclose(actual, expected, atol=1e-6)
        expected = fp.EOF(3).fit(field.values).scores_
        with fp.config(memory="900 kB"):
            assert_allclose(fp.EOF(3).fit(zarr.open("tas.zarr/tas")).scores_, expected, atol=1e-6)
        with pytest.raises(OSError, match="tas-2002.nc cannot be read"):
            fp.EOF(3).fit(xr.open_dataarray("tas-2002.nc", chunks=-1))

        X = np.random.default_rng(0).standard_normal((3000, 20))
        weights = np.arange(3000) % 3 + 1.0
        expected = fp.PCA(2).fit_transform(X, sample_weight=weights)
        for data in (da.from_array(X, (500, 7))[:], dd.from_pandas(pd.DataFrame(X), 6)):
            with fp.config(memory="1.5 MB"):
                actual = fp.PCA(2).fit_transform(data, sample_weight=da.from_array(weights, 700))
            assert_allclose(np.asarray(actual), expected, atol=1e-6)
        print(hasattr(da.ones(1), "expr"))
    """
    assert run_python(code, DASK_ARRAY__QUERY_PLANNING="True") == "True"


@pytest.mark.parametrize("memory", ["900 kB", "1 GB"])
def test_an_unreadable_file_is_named(tmp_path, memory):
    paths = write_years(tmp_path, encoding=PACKED)
    damage(paths[2])
    FIELD.to_dataset().chunk(lat=2).to_zarr(tmp_path / "tas.zarr")
    (tmp_path / "tas.zarr/tas/c/0/3/0").write_bytes(b"cut short")
    with xr.open_mfdataset(paths) as files, fp.config(memory=memory):
        with pytest.raises(OSError, match=r"tas-2002\.nc cannot be read"):
            fp.EOF(3).fit(files.tas.sel(lat=slice(-80, 80)) - 273.15)
        with xr.open_mfdataset(paths, chunks=-1) as years, pytest.raises(OSError, match="2002"):
            fp.EOF(3).fit(years.tas[:, :8])
        with pytest.raises(OSError, match=r"tas\.zarr/tas cannot be read"):
            fp.EOF(3).fit(xr.open_zarr(tmp_path / "tas.zarr"))


@pytest.mark.parametrize(("encoding", "most"), [({"tas": {"_FillValue": None}}, 2), (PACKED, 1)])
def test_the_command_streams_a_set_of_files(tmp_path, capsys, encoding, most):
    paths = write_years(tmp_path, encoding=encoding)
    with xr.open_dataarray(paths[0]) as year:
        year = year.load()
    if encoding is not PACKED:  # as programs write it that declare no fill value
        year.fillna(9.969209968386869e36)[::-1].to_netcdf(paths[0], encoding=encoding)

    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments), "--memory", "900kB"])
        return end.value.code, capsys.readouterr()

    model, results = tmp_path / "model", tmp_path / "out.nc"
    assert run("eof", *paths[::-1], "--modes", 3, "--save", model)[0] == 0
    assert fp.load(model).info_.chunks > 1
    assert fp.load(model).info_.passes <= most
    assert_allclose(fp.load(model).scores_, EXPECTED.scores_, atol=1e-6)
    assert run("project", model, *paths, "--reconstruct", "-o", results)[0] == 0
    with xr.open_dataset(results) as written:
        assert_allclose(written.reconstruction, EXPECTED.inverse_transform(EXPECTED.scores()))
    if encoding is PACKED:
        damage(paths[1])
        code, printed = run("eof", *paths)
        assert code == 1
        assert "tas-2001.nc cannot be read" in printed.err


def test_without_dask(tmp_path):
    FIELD.to_netcdf(tmp_path / "tas.nc")
    np.save(tmp_path / "x.npy", FIELD.values)
    code = f"""
        import sys
        from importlib.machinery import PathFinder

        class FinderWithoutDask(PathFinder):
            @classmethod
            def find_spec(cls, name, *args):
                return None if name == "dask" else super().find_spec(name, *args)

        sys.meta_path[sys.meta_path.index(PathFinder)] = FinderWithoutDask
        import numpy as np, xarray as xr, fastpca as fp
        with fp.config(memory="450 kB"):
            print(fp.EOF(1).fit(np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")).info_.passes)
            try:
                fp.EOF(1).fit(xr.open_dataarray({str(tmp_path / "tas.nc")!r}))
            except MemoryError as error:
                print(error)
    """
    passes, message = run_python(code).splitlines()
    assert passes == "2"
    assert "install fastpca's extra 'dask'" in message
