"""The default null of parallel analysis, on planted ranks and against plain simulation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from refits import autoregression
from sklearn.datasets import load_iris

import fastpca as fp
from fastpca.inference.selection import centered_table
from fastpca.numerics.noise_edge import compute_edge_quantile, count_effective_samples


def draw_factors(rng, shape, variances, noise_scales=1.0):
    axes = np.linalg.qr(rng.standard_normal((shape[1], len(variances))))[0].T
    scores = rng.standard_normal((shape[0], len(variances))) * np.sqrt(variances)
    return scores @ axes + rng.standard_normal(shape) * noise_scales


def draw_log_counts(rng, type_count):
    shifts = rng.normal(0, 1, (type_count, 200)) * (rng.random((type_count, 200)) < 0.5)
    rates = np.exp(rng.normal(-2.5, 1.5, 200) + shifts)
    return np.log1p(rng.poisson(rates[rng.integers(type_count, size=500)]))


def count_components(X, **options):
    return fp.parallel_analysis(X, n_resamples=100, **options).n_components


CASES = {
    "unequal variances": (0, lambda rng: rng.standard_normal((500, 30)) * np.linspace(1, 9, 30)),
    "unequal rows": (0, lambda rng: rng.standard_normal((60, 90)) * rng.lognormal(0, 0.5, (60, 1))),
    "lognormal": (0, lambda rng: rng.lognormal(0, 1.5, (2000, 12))),
    "rare events": (0, lambda rng: 1.0 * (rng.random((3000, 40)) < 0.002)),
    "counts": (4, lambda rng: draw_log_counts(rng, 5)),
    "hidden": (3, lambda rng: draw_factors(rng, (300, 12), [1000, 8, 4])),
    "many hidden": (21, lambda rng: draw_factors(rng, (300, 150), [1e5] + [20] * 20)),
    "weak in a large table": (3, lambda rng: draw_factors(rng, (600, 300), [3, 3, 3])),
    "unequal noise": (
        2,
        lambda rng: draw_factors(rng, (200, 40), [20, 8], np.geomspace(0.1, 1.5, 40)),
    ),
    "hidden among few features": (
        3,
        lambda rng: draw_factors(rng, (5000, 8), [30, 10, 3.5], np.geomspace(0.3, 1, 8)),
    ),
    "no noise": (3, lambda rng: draw_factors(rng, (40, 15), [100, 10, 1], 0)),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:.*constant")
def test_the_planted_rank_is_found(name, standardize):
    rank, draw = CASES[name]
    rng = np.random.default_rng(0)
    counts = [count_components(draw(rng), standardize=standardize) for _ in range(6)]
    assert counts.count(rank) >= 5


@pytest.mark.parametrize("shape", [(30, 8), (40, 25), (12, 60)], ids=str)
def test_normal_data_get_the_thresholds_of_horn(shape):
    rng = np.random.default_rng(1)
    result = fp.parallel_analysis(rng.standard_normal(shape), quantile=0.9, n_resamples=5000)
    expected = np.array(
        [np.linalg.eigvalsh(np.corrcoef(rng.standard_normal(shape).T))[::-1] for _ in range(2000)]
    )[:, :5]
    assert (result.n_components, result.n_effective) == (0, shape[0])
    errors = abs(result.threshold[:5] - np.quantile(expected, 0.9, axis=0))
    assert (errors < 0.3 * expected.std(axis=0)).all()


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"ddof": 0}], ids=str)
def test_the_result_is_in_the_units_of_the_model(options):
    X = draw_factors(np.random.default_rng(0), (300, 12), [1000, 8, 4])
    model = fp.PCA(**options).fit(X)
    for result in (fp.parallel_analysis(model, X), fp.parallel_analysis(model)):
        assert_allclose(result.observed, model.explained_variance_, 1e-8)
        assert result.n_components == 3
        assert (result.observed > result.threshold)[:4].tolist() == [True, True, True, False]
        assert (result.p_values < 0.05)[:4].tolist() == [True, True, True, False]


def test_a_factor_of_features_with_little_variance_counts_only_if_standardized():
    rng = np.random.default_rng(0)
    X = np.c_[100 * rng.standard_normal((300, 10)), draw_factors(rng, (300, 6), [30])]
    assert fp.parallel_analysis(fp.PCA().fit(X), X).n_components == 0
    assert fp.parallel_analysis(fp.PCA(standardize=True).fit(X), X).n_components == 1


def test_deflation_stops_where_a_spectrum_decays_smoothly():
    X = draw_factors(np.random.default_rng(0), (1000, 60), 1e3 / np.arange(1, 61) ** 1.5, 0.1)
    counts = [count_components(X, deflate=deflate) for deflate in (False, None, True)]
    assert counts[0] == counts[1] < 12 < counts[2]


def test_slow_modes_stand_out_from_red_noise():
    rng = np.random.default_rng(0)
    waves = np.sin(np.arange(300)[:, None] * [0.05, 0.13])
    X = waves @ rng.standard_normal((2, 80)) + autoregression(rng, (300, 80), 0.7)
    assert count_components(pd.DataFrame(X, pd.date_range("2000", periods=300))) == 2
    assert fp.parallel_analysis(fp.EOF(None).fit(X)).n_components == 2
    with pytest.raises(ValueError, match="only 5 components"):
        fp.parallel_analysis(fp.EOF(5, standardize=True).fit(X))


def test_sparse_and_dense_data_agree():
    X = draw_log_counts(np.random.default_rng(0), 4)
    dense, sparse = (
        fp.parallel_analysis(values, standardize=False, n_resamples=100)
        for values in (X, scipy.sparse.csc_array(X))
    )
    assert dense.n_components == sparse.n_components == 3
    assert_allclose(sparse.threshold, dense.threshold, 1e-3)


@pytest.mark.parametrize("shape", [(3000, 20), (40, 2000)], ids=str)
def test_a_large_table_is_tested_on_a_part_of_its_longer_side(shape, monkeypatch):
    monkeypatch.setattr(centered_table, "MAX_DENSE_CELLS", 10000)
    X = draw_factors(np.random.default_rng(0), shape, np.array([2, 0.5]) * shape[1])
    result = fp.parallel_analysis(X, n_resamples=100)
    assert (result.n_components, result.n_effective) == (2, shape[0])
    assert_allclose(result.observed[:2], fp.PCA(2, standardize=True).fit(X).explained_variance_)


def test_the_edge_quantile_is_that_of_wishart_matrices():
    noise = np.random.default_rng(0).standard_normal((2000, 50, 20))
    largest = np.linalg.eigvalsh(noise.mT @ noise / 50)[:, -1]
    assert_allclose(compute_edge_quantile(50, 20, 0.95), np.quantile(largest, 0.95), 0.01)


@pytest.mark.parametrize(("n_columns", "share"), [(1, 0.64 / 1.36), (10**9, 0.4 / 1.6)])
def test_the_effective_samples_of_tall_and_wide_red_noise(n_columns, share):
    assert_allclose(count_effective_samples((0.6, 0.36), 10**5, n_columns), share * 10**5, 0.02)


def test_threshold_of_a_factor_that_leaves_no_noise_comes_from_its_test():
    result = fp.parallel_analysis(load_iris().data, n_resamples=200)
    assert result.n_components == 2
    assert 0.5 < result.threshold[1] < result.observed[1]
