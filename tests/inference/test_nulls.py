"""Parallel analysis against plain simulation, and its size on noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from refits import autoregression, falling
from support import BACKENDS, make_field

import fastpca as fp


def plain_shares(shape, standardize, weights, size, count):
    rng, found = np.random.default_rng(1), []
    for _ in range(size):
        C = rng.standard_normal(shape)
        C -= C.mean(axis=0)
        C *= weights / (C.std(axis=0) if standardize else 1)
        values = np.linalg.eigvalsh(C.T @ C if shape[0] > shape[1] else C @ C.T)[::-1]
        found.append(values[:count] / values.sum())
    return np.array(found)


# The last two are large enough for the approximation by a Wishart matrix.
@pytest.mark.parametrize("shape", [(30, 8), (9, 40), (70, 1100), (220, 170)], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_normal_null_is_that_of_simulated_tables(shape, standardize, is_weighted):
    weights = np.sqrt(np.cos(np.linspace(-1.5, 1.5, shape[1]) * is_weighted))
    X, size = falling(*shape), 8000 if shape[1] < 100 else 500
    options = {"standardize": standardize, "weights": weights}
    found = fp.parallel_analysis(
        X, null="normal", n_modes=4, quantile=0.8, n_resamples=4000, **options
    )
    model = fp.PCA(4, **options).fit(X)
    null = plain_shares(shape, standardize, weights, size, 4) * model.total_variance_
    assert_allclose(found.observed, model.explained_variance_, 1e-8)
    allowed = null.std(axis=0) * (0.1 if shape[1] < 100 else 0.3)
    assert (abs(found.mean - null.mean(axis=0)) < allowed).all()
    assert (abs([found.lower, found.threshold] - np.quantile(null, [0.2, 0.8], 0)) < allowed).all()


def test_the_threshold_of_a_small_correlation_matrix():
    found = fp.parallel_analysis(falling(30, 8), null="normal", n_resamples=10000)
    assert_allclose(found.threshold[0], 2.17, 0.01)
    assert_allclose(found.mean.sum(), 8)


@pytest.mark.parametrize("null", ["normal", "permutation", "red"])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_size_on_noise(null, standardize):
    rng, kept = np.random.default_rng(0), []
    for seed in range(200):
        X = autoregression(rng, (80, 6), np.linspace(0.3, 0.8, 6) * (null == "red"))
        X = {"normal": X, "permutation": np.exp(X) * np.arange(1, 7), "red": X}[null]
        options = {"null": null, "standardize": standardize, "random_state": seed}
        kept.append(fp.parallel_analysis(X, n_resamples=60, quantile=0.8, **options).n_components)
    assert_allclose(np.count_nonzero(kept) / 200, 0.2, 0, 0.08)


def test_persistence_is_no_signal_in_a_field():
    X = autoregression(np.random.default_rng(0), (200, 150), 0.7)
    dated = pd.DataFrame(X, pd.date_range("2000", periods=200))
    assert fp.parallel_analysis(X, n_resamples=50).n_components > 10
    for same in (dated, X.reshape(200, 10, 15)):
        assert fp.parallel_analysis(same, n_resamples=50).n_components == 0
        found = fp.parallel_analysis(same, null="normal", n_resamples=50)
        assert (found.n_components, round(found.n_effective / 35)) == (0, 1)
    assert fp.parallel_analysis(dated, n_resamples=50, n_effective=200).n_components > 10


@pytest.mark.parametrize("null", ["independent", "normal", "permutation"])
def test_as_many_modes_are_compared_as_stand_out(null):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.standard_normal((300, 25)), 8, axis=1) + rng.normal(0, 0.5, (300, 200))
    found = fp.parallel_analysis(X, null=null, n_resamples=20)
    assert (found.n_components, len(found.observed)) == (25, 40)
    assert (found.p_values[:25] == 1 / 21).all()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("null", ["independent", "normal", "permutation", "red"])
@pytest.mark.parametrize("weights", ["auto", None])
def test_a_seed_gives_the_same_null_everywhere(backend, null, weights):
    field, options = make_field(), {"standardize": False, "null": null, "weights": weights}
    with fp.config(backend="numpy", threads=1):
        expected = fp.parallel_analysis(field, n_resamples=70, **options)
    with fp.config(backend=backend, threads=3):
        found = fp.parallel_analysis(field, n_resamples=70, **options)
    assert_allclose(found.threshold, expected.threshold, 1e-8)
    assert found.threshold.attrs == {"units": "(K)^2"}
    assert null in found.summary()


@pytest.mark.parametrize("shape", [(2, 5), (3, 2), (10, 1)], ids=str)
@pytest.mark.parametrize("null", ["independent", "normal", "permutation", "red"])
def test_the_smallest_tables(shape, null):
    found = fp.parallel_analysis(falling(*shape), null=null, n_resamples=200)
    assert len(found.observed) == min(shape[0] - 1, shape[1])
    assert found.n_components == 0 or shape == (3, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "white"}, "null must be one of"),
        ({"quantile": 95}, "quantile must be a share"),
        ({"n_modes": 0}, "n_modes"),
        ({"n_effective": 1}, "n_effective must be a number above 2"),
        ({"n_effective": 9, "null": "red"}, "null='normal' only"),
        ({"X": fp.PCA()}, "not a model"),
        ({"data": falling(9, 3)}, "X must be a fitted model"),
        ({"X": fp.PCA(1).fit(falling(9, 3))}, r"Call parallel_analysis\(model, X\)"),
        ({"X": fp.PCA().fit(falling(9, 3)), "null": "red"}, "needs the data"),
        ({"X": fp.PCA().fit(falling(9, 3)), "standardize": True}, "standardize comes from"),
        ({"X": 1j * falling(9, 3)}, "complex"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fp.parallel_analysis(**{"X": falling(9, 3), **options})


@pytest.mark.parametrize("shape", [(203, 6), (12, 12), (9, 40)], ids=str)
def test_the_permutation_null_equals_a_loop_of_shuffles(shape):
    rng = np.random.default_rng(0)
    X = np.exp(falling(*shape) - 5) * np.linspace(1, 3, shape[1])
    expected = np.array(
        [np.linalg.eigvalsh(np.cov(rng.permuted(X, axis=0).T))[::-1][:4] for _ in range(4000)]
    )
    actual = fp.parallel_analysis(
        X, standardize=False, null="permutation", n_modes=4, quantile=0.8, n_resamples=8000
    )
    tolerance = 0.12 * expected.std(axis=0)
    assert (abs(actual.mean - expected.mean(axis=0)) < tolerance).all()
    quantiles = np.quantile(expected, [0.2, 0.8], axis=0)
    assert (abs([actual.lower, actual.threshold] - quantiles) < tolerance).all()
