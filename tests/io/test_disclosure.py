"""No model file contains a fitted sample, except those of kernel and distance methods."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from manifests import read_model_file
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import CASES, X, build_model, fit_in_batches

import fastpca as fp

CASES_WITH_SAMPLES = {"kernelpca", "principalcoordinates_cityblock"}


def get_sample_matrices(data):
    """The numeric tables in an argument of `fit`, samples by features."""
    if isinstance(data, xr.Dataset | list):
        fields = data.values() if isinstance(data, xr.Dataset) else data
        return [np.hstack([get_sample_matrices(field)[0] for field in fields])]
    values = np.asarray(data.select_dtypes(float) if isinstance(data, pd.DataFrame) else data)
    return [values.reshape(len(values), -1)] if values.ndim > 1 and values.size else []


def normalize_rows(rows):
    with np.errstate(invalid="ignore", divide="ignore"):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def find_samples(arrays, samples):
    """The names of the arrays with a row or column that is a multiple of a sample.

    The sample may be raw, standardized, or less the first sample or the mean of consecutive ones.
    """
    n_features = samples.shape[1]
    is_varying = np.nanstd(np.where(np.isnan(samples).all(axis=0), 0, samples), axis=0) > 0
    samples = samples[:, is_varying]
    mean = np.nanmean(samples, axis=0)
    samples = np.where(np.isnan(samples), mean, samples)
    sums = np.vstack([0 * mean, samples.cumsum(axis=0)])
    starts, stops = np.triu_indices(len(sums), 1)
    window_means = (sums[stops] - sums[starts]) / (stops - starts)[:, None]
    variants = [samples, (samples - mean) / samples.std(axis=0)]
    variants += [samples - center for center in window_means[(stops - starts > 2) | (stops == 1)]]
    directions = np.nan_to_num(normalize_rows(np.vstack(variants)))
    names = []
    for name, array in arrays.items():
        for axis in np.flatnonzero(np.equal(array.shape, n_features)):
            if array.dtype.kind not in "fc":
                continue
            rows = np.moveaxis(array, axis, -1).reshape(-1, n_features)[:, is_varying]
            cosines = abs(np.nan_to_num(normalize_rows(rows.astype(complex))) @ directions.conj().T)
            if (cosines > 1 - 1e-11).any():
                names.append(name)
    return names


@pytest.mark.parametrize("name", CASES)
def test_file_contains_no_sample(name, path):
    fp.save(build_model(name), path)
    arrays = read_model_file(path)[1]
    tables = get_sample_matrices(CASES[name].X)
    if name != "optimalfingerprint":  # its y holds the signal patterns, which are the model
        tables += get_sample_matrices(CASES[name].y)
    leaks = [leak for table in tables for leak in find_samples(arrays, table.astype(complex))]
    assert bool(leaks) == (name in CASES_WITH_SAMPLES), leaks


@pytest.mark.parametrize("shape", [(48, 6), (9, 32)], ids=["tall", "wide"])
@pytest.mark.parametrize("batch_size", [1, 4, 48])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("first_column", [None, 0.0, 3.7], ids=["varying", "zero", "constant"])
def test_partial_fit_stores_no_sample(shape, batch_size, center, first_column, path):
    samples = X.reshape(shape).copy()
    if first_column is not None:
        samples[:, 0] = first_column
    model = fit_in_batches(fp.PCA(2, center=center), samples, batch_size)
    fp.save(model, path)
    assert find_samples(read_model_file(path)[1], samples) == []
    stream = pickle.loads(pickle.dumps(model))._stream
    assert find_samples(dict(enumerate([stream.shift, *stream.blocks])), samples) == []
    assert_allclose(fp.load(path).components_, model.components_, atol=1e-10)


def test_search_finds_samples_in_the_unsaved_state_of_partial_fit():
    for batch_size in (1, 8):
        stream = fit_in_batches(fp.PCA(2), X, batch_size)._stream
        arrays = {"shift": stream.shift, "blocks": np.concatenate(stream.blocks)}
        assert find_samples(arrays, X) == ["shift", "blocks"]


def test_saved_state_of_partial_fit_does_not_depend_on_the_order_of_samples(path):
    states = []
    for samples in (X, X[::-1]):
        fp.save(fit_in_batches(fp.PCA(2), samples, 5), path)
        stream = fp.load(path)._stream
        states.append(abs(np.vstack([stream.shift, *stream.blocks])))
    assert_allclose(*states, atol=1e-10)


def test_single_sample_is_not_saved(path):
    model = fp.PCA(1).partial_fit(X[:1])
    for container in (model, fp.Rotated(model)):
        with pytest.raises(ValueError, match=r"one sample.*after the next batch"):
            fp.save(container, path)
    assert not path.exists()


def test_rank_pca_stores_each_column_sorted(path):
    """So the file does not tell which values belong to one sample."""
    tables = []
    for samples in (X, np.random.default_rng(0).permuted(X, axis=0)):
        fp.save(fp.RankPCA(2).fit(samples), path)
        tables.append(
            [array for array in read_model_file(path)[1].values() if len(X) in array.shape]
        )
    assert len(tables[0]) == X.shape[1]
    assert_array_equal(*tables)


def test_truncated_fit_does_not_store_its_scatter_matrix(path):
    fp.save(fp.PCA(2).fit(X), path)
    assert max(array.size for array in read_model_file(path)[1].values()) == 2 * X.shape[1]
