"""What PCA, EOF and their rotations offer beyond the contract of every estimator."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import BACKENDS, import_or_mock, with_spectrum

import fastpca as fp

pl = import_or_mock("polars")


def rotated(n_components, **options):
    return fp.Rotated(fp.EOF(n_components, **options), "promax")


MODELS = [fp.PCA, fp.EOF, rotated]
X = with_spectrum("power law", (60, 20)) + 3
NAMES = [f"x{i}" for i in range(20)]
CONTAINERS = {
    "array": X,
    "pandas": pd.DataFrame(X, pd.date_range("2020", periods=60), NAMES),
    "polars": pl.DataFrame(X, NAMES),
    "xarray": xr.DataArray(
        X, {"time": np.arange(60), "site": NAMES}, name="rain", attrs={"units": "mm"}
    ),
}

each_model = pytest.mark.parametrize("model", MODELS)
each_estimator = pytest.mark.parametrize("model", [*MODELS, fp.PPCA])
each_container = pytest.mark.parametrize("data", CONTAINERS.values(), ids=CONTAINERS)


def assert_same(found, expected, **tolerance):
    assert type(found) is type(expected)
    np.testing.assert_allclose(found, expected, **tolerance)
    if isinstance(found, xr.DataArray):
        xr.testing.assert_identical(found.copy(data=expected.values), expected)
    if isinstance(found, pd.DataFrame | pl.DataFrame):
        assert list(found.columns) == list(expected.columns)
    if isinstance(found, pd.DataFrame):
        assert found.index.equals(expected.index)


@each_model
@each_container
def test_labels_come_back(model, data):
    fitted = model(20).fit(data)
    scores = fitted.transform(data)
    assert type(scores) is type(fitted.components()) is type(data)
    assert_same(model(20).fit_transform(data), scores, atol=1e-12)
    assert_same(fitted.inverse_transform(scores), data)
    assert type(fitted.components_) is np.ndarray


@each_estimator
@each_container
def test_save_load_and_pickle(model, data, tmp_path):
    fitted = model(3, standardize=True).fit(data)
    fp.save(fitted, tmp_path / "model")
    for loaded in (fp.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert repr(loaded) == repr(fitted)
        assert loaded.summary() == fitted.summary()
        assert_same(loaded.transform(data), fitted.transform(data), rtol=0)
        assert_same(loaded.components(), fitted.components(), rtol=0)


@each_estimator
@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_backends_agree(model, backend):
    first, other = (model(4, solver="lanczos", backend=name).fit(X) for name in ("numpy", backend))
    np.testing.assert_allclose(other.components_, first.components_, atol=1e-6)
    np.testing.assert_allclose(other.explained_variance_, first.explained_variance_, rtol=1e-8)


@each_estimator
@pytest.mark.parametrize("wrap", [np.asarray, lambda x: pd.DataFrame(x, copy=False), xr.DataArray])
def test_the_data_are_not_kept(model, wrap):
    values = X.copy()
    fitted, reference = model(2).fit(wrap(values)), weakref.ref(values)
    del values
    gc.collect()
    assert reference() is None
    assert fitted.n_samples_ == 60


@each_model
@each_container
@pytest.mark.parametrize(
    ("output", "kind"),
    [("default", np.ndarray), ("pandas", pd.DataFrame), ("polars", pl.DataFrame)],
)
def test_set_output_overrides_the_container(model, data, output, kind):
    chosen = model(2).set_output(transform=output)
    results = [chosen.fit_transform(data), chosen.transform(data)]
    if output != "default":
        with config_context(transform_output=output):
            results.append(model(2).fit_transform(data))
    for scores in results:
        assert type(scores) is kind
        assert output == "default" or list(scores.columns) == ["PC1", "PC2"]
        np.testing.assert_allclose(scores, model(2).fit_transform(X), atol=1e-12)


@each_model
def test_in_a_pipeline_and_a_search(model):
    frame, y = CONTAINERS["pandas"], X @ np.arange(20)
    steps = make_pipeline(StandardScaler(), model(2), LinearRegression()).set_output(
        transform="pandas"
    )
    name = next(key for key in steps.get_params() if key.endswith("n_components"))
    search = GridSearchCV(steps, {name: [2, 20]}, cv=3).fit(frame, y)
    assert search.best_params_ == {name: 20}
    assert search.best_estimator_[:2].transform(frame).index.equals(frame.index)
