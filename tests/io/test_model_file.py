import datetime
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import HERE, make_field, with_spectrum

import fastpca as fp

X = with_spectrum("power law", (4, 4))


def reloaded(model, path):
    fp.save(model, path)
    return fp.load(path)


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(4, name="n"),
        pd.Index(["a", 2, 3.5, None]),
        pd.Index([datetime.date(2020, 1, day) for day in range(1, 5)]),
        pd.date_range("2020", periods=4, tz="Europe/Paris"),
        pd.period_range("2020", periods=4, freq="M"),
        pd.timedelta_range("1h", periods=4),
        pd.interval_range(0, 4),
        pd.interval_range(pd.Timestamp("2020", tz="UTC"), periods=4),
        pd.date_range("2020", periods=4, tz="America/Argentina/Buenos_Aires"),
        pd.date_range("2020", periods=4, tz="-03:30"),
        pd.period_range("2020", periods=4, freq="Q-NOV"),
        pd.Index([1, 2, 3, 4], "Int32"),
        pd.Index([1, 2, 3, 4], "Sparse[int]"),
        pd.Index([1, 2, 3, 4], "int64[pyarrow]"),
        pd.Index(list("abcd"), "string"),
        pd.CategoricalIndex(list("abca"), categories=list("cbad"), ordered=True),
        pd.MultiIndex.from_product([["u", "v"], [850, 500]], names=["wind", "level"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_frame_labels(labels, path):
    eof = fp.EOF(2).fit(pd.DataFrame(X, labels, labels))
    loaded = reloaded(eof, path)
    pd.testing.assert_frame_equal(loaded.components(), eof.components())
    pd.testing.assert_frame_equal(loaded.scores(), eof.scores())


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "standard"])
@pytest.mark.parametrize("stacked", [False, True])
def test_field_labels_and_options(calendar, stacked, path):
    time = xr.date_range("0001-01-01", periods=30, freq="MS", calendar=calendar, use_cftime=True)
    field = make_field().assign_coords(time=time).assign_attrs(valid_range=np.float32([0, 400]))
    field = field.stack(cell=["lat", "lon"]) if stacked else field
    eof = fp.EOF(2, weights=abs(field.lat), random_state=np.random.default_rng(0)).fit(field)
    loaded = reloaded(eof, path)
    xr.testing.assert_identical(
        loaded.inverse_transform(loaded.scores()), eof.inverse_transform(eof.scores())
    )
    xr.testing.assert_identical(loaded.weights, eof.weights)
    assert loaded.random_state.random() == eof.random_state.random()


def test_a_file_of_version_1_opens_whole():
    field, eof = make_field(), fp.load(HERE / "data/saved/eof-1.fastpca")
    expected = fp.EOF(3).fit(field)
    assert all(hasattr(eof, name) for name in vars(expected))
    assert eof.get_params() == expected.get_params()
    xr.testing.assert_allclose(eof.components(), expected.components())
    xr.testing.assert_allclose(eof.transform(field), expected.scores())
    xr.testing.assert_allclose(
        eof.inverse_transform(eof.scores()), expected.inverse_transform(expected.scores())
    )


def study():
    field = make_field(48)
    fields = xr.Dataset({"a": field, "b": field.roll(time=5)})
    fields["a"][3, 0, 0] = np.nan
    eof = fp.EOF(
        3, anomalies="month", detrend=True, standardize="field", missing=fp.Filling(2, tol=1e-10)
    )
    return fp.rotate(eof.fit(fields), "promax"), fields


def test_a_file_of_version_2_opens_whole():
    (expected, fields), loaded = study(), fp.load(HERE / "data/saved/rotated-2.fastpca")
    assert all(hasattr(loaded, name) for name in vars(expected))
    xr.testing.assert_allclose(loaded.transform(fields), expected.scores())
    xr.testing.assert_allclose(loaded.components("correlation"), expected.components("correlation"))
    xr.testing.assert_allclose(
        loaded.inverse_transform(loaded.scores()), expected.inverse_transform(expected.scores())
    )
    assert fp.bootstrap(loaded, fields, 2, block_length=12).n_resamples == 2


def test_a_file_of_version_3_opens_whole():
    field, loaded = make_field(), fp.load(HERE / "data/saved/chunked-3.fastpca")
    expected = fp.EOF(3).fit(field.chunk(time=10))
    assert all(hasattr(loaded, name) for name in vars(expected))
    assert loaded.info_.chunks == expected.info_.chunks
    xr.testing.assert_allclose(loaded.transform(field), expected.scores())


def test_damage_is_always_noticed(path):
    pca = fp.PCA(2).fit(X)
    fp.save(pca, path)
    whole = path.read_bytes()
    at = whole.index(pca.components_.tobytes())
    for content in (b"", b"CDF\x01", whole[:-40], whole[:at] + b"\xff\xfe" + whole[at + 2 :]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or was not written by"):
            fp.load(path)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"version": 99}, "format version 99.*Upgrade"),
        ({"version": 1, "model": {"kind": "instance", "parts": ["Popen", None]}}, "damaged"),
    ],
)
def test_newer_files_and_foreign_classes_are_refused(manifest, message, tmp_path):
    text = json.dumps({"format": "fastpca model", **manifest})
    np.savez(tmp_path / "model.npz", manifest=np.frombuffer(text.encode(), np.uint8))
    with pytest.raises(ValueError, match=message):
        fp.load(tmp_path / "model.npz")


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    with pytest.raises(TypeError, match="type frozenset"):
        fp.save(fp.PCA().fit(pd.DataFrame(X, columns=[frozenset([i]) for i in range(4)])), path)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fp.save(fp.PCA().fit(X), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
