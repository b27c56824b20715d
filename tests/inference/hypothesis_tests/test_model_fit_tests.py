"""The tests of `FactorAnalysis`, `CommonPCA` and `subspace_test` beyond independent normal data."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from refits import autoregression

import fastpca as fp


def draw_one_factor(rng, n_samples, n_features):
    return rng.standard_normal((n_samples, 1)) + rng.standard_normal((n_samples, n_features))


def add_dates(values):
    return pd.DataFrame(values, pd.date_range("2000", periods=len(values)))


def test_normal_factor_test_tends_to_the_chi_squared_test():
    X = draw_one_factor(np.random.default_rng(0), 5000, 8)
    model = fp.FactorAnalysis(1).fit_covariance(np.cov(X.T), 5000)
    assert_allclose(model.p_value_, scipy.stats.chi2.sf(model.statistic_, model.df_), 1e-3)


@pytest.mark.parametrize("n_samples", [80, 600])
def test_factor_test_reads_chunks_and_orders_dates(n_samples):
    rng = np.random.default_rng(0)
    X = draw_one_factor(rng, n_samples, 8)
    chunked = fp.FactorAnalysis(1).fit(da.from_array(X, (50, 8)))
    assert_allclose(chunked.p_value_, fp.FactorAnalysis(1).fit(X).p_value_, 1e-5)
    shuffled = fp.FactorAnalysis(1).fit(add_dates(X).sample(frac=1, random_state=0))
    assert_allclose(shuffled.p_value_, fp.FactorAnalysis(1).fit(add_dates(X)).p_value_, 1e-5)


def test_common_axes_test_holds_its_size_where_the_likelihood_ratio_does_not():
    rng, codes, p_values = np.random.default_rng(0), np.repeat([0, 1], 150), []
    stds = np.array([[8, 4, 2, 1], [2, 8, 1, 4]])[codes]
    for _ in range(150):
        scales = np.sqrt(6 / rng.chisquare(6, (300, 1)))
        values = scales * autoregression(rng, (300, 4), 0.5) * stds
        model = fp.CommonPCA().fit(add_dates(values), codes)
        p_values.append([model.p_value_, scipy.stats.chi2.sf(model.statistic_, model.df_)])
    size, classical_size = np.mean(np.array(p_values) < 0.05, axis=0)
    assert 0.01 <= size <= 0.09
    assert classical_size > 0.3


def test_subspace_test_draws_blocks_of_dated_rows():
    rng, codes, p_values = np.random.default_rng(0), np.repeat([0, 1], 150), []
    for _ in range(200):
        X = add_dates(autoregression(rng, (300, 6), 0.7) * [5, 1, 1, 1, 1, 1])
        results = [
            fp.subspace_test(X, codes, 1, n_resamples=39, block_length=length)
            for length in (None, 1)
        ]
        p_values.append([result.p_value for result in results])
    size, size_of_single_rows = np.mean(np.array(p_values) <= 0.05, axis=0)
    assert size <= 0.1
    assert size_of_single_rows > 0.3
