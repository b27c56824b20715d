import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from support import BACKENDS

import fastpca as fp

RNG = np.random.default_rng(0)
X = (
    RNG.standard_normal((120, 2)) @ RNG.standard_normal((2, 6)) * 2
    + RNG.standard_normal((120, 6))
    + 7
)
GAPPY = np.where(RNG.random(X.shape) < 0.2, np.nan, X)


def covariance_of(model):
    inner = model.loadings_.T @ model.loadings_ + model.noise_variance_ * np.eye(6)
    return inner * model.scale_ * model.scale_[:, None]


def likelihoods(data, mean, covariance):
    found, known = np.empty(len(data)), ~np.isnan(data)
    for pattern in np.unique(known, axis=0):
        rows, part = (known == pattern).all(axis=1), covariance[np.ix_(pattern, pattern)]
        found[rows] = multivariate_normal.logpdf(data[rows][:, pattern], mean[pattern], part)
    return found


def test_the_closed_form_is_scikit_learns_with_the_divisor_n():
    ours, theirs = fp.PPCA(2).fit(X), PCA(2).fit(X)
    assert_allclose(covariance_of(ours), theirs.get_covariance() * 119 / 120)
    assert_allclose(fp.PPCA(2).fit_covariance(np.cov(X.T, ddof=0)).loadings_, ours.loadings_)


def test_the_noise_of_wide_data_is_spread_over_every_direction():
    values = np.linalg.svd(X.T - X.T.mean(axis=0), compute_uv=False) ** 2 / 6
    assert fp.PPCA(2).fit(X.T).noise_variance_ == pytest.approx(values[2:].sum() / 118)


@pytest.mark.parametrize("data", [X, GAPPY], ids=["complete", "gappy"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_likelihoods_and_posteriors(data, standardize, backend):
    model = fp.PPCA(2, standardize=standardize, backend=backend).fit(data)
    S, W = covariance_of(model), model.loadings_ * model.scale_
    assert_allclose(model.score_samples(data), likelihoods(data, model.mean_, S))
    for row, latent, filled in zip(data, model.transform(data), model.fill(data), strict=True):
        known = ~np.isnan(row)
        solved = np.linalg.solve(S[np.ix_(known, known)], (row - model.mean_)[known])
        assert_allclose(latent, W[:, known] @ solved, atol=1e-7)
        assert_allclose(filled, model.mean_ + S[:, known] @ solved, atol=1e-7)
    assert_allclose(model.inverse_transform(np.eye(2)), model.mean_ + W)
    assert_allclose(model.scale_, np.nanstd(data, axis=0) if standardize else 1)


def test_em_reaches_the_maximum():
    def loss(x):
        W = x[6:-1].reshape(2, 6)
        return -likelihoods(GAPPY, x[:6], W.T @ W + np.exp(x[-1]) * np.eye(6)).mean()

    start, model = fp.PPCA(2).fit(X), fp.PPCA(2).fit(GAPPY)
    best = minimize(loss, np.r_[start.mean_, start.loadings_.ravel(), 0])
    assert 0 <= model.score(GAPPY) + best.fun + 1e-11 < 1e-7
    assert_allclose(model.mean_, best.x[:6], atol=1e-3)
    assert model.gaps_.iterations < 60


def test_little_noise_does_not_slow_em():
    signal = RNG.standard_normal((200, 3)) @ RNG.standard_normal((3, 40))
    for noise in (1e-3, 0):
        data = np.where(
            RNG.random(signal.shape) < 0.3,
            np.nan,
            signal + noise * RNG.standard_normal(signal.shape),
        )
        model = fp.PPCA(3).fit(data)
        assert_allclose(model.fill(data), signal, atol=0.01)
        assert model.gaps_.iterations < 100


def test_it_bootstraps_as_itself():
    rows = RNG.integers(120, size=(3, 120))
    found = fp.bootstrap(fp.PPCA(2).fit(GAPPY), GAPPY, indices=rows).explained_variance.replicates
    assert_allclose(
        np.sort(found), [fp.PPCA(2).fit(GAPPY[i]).explained_variance_[::-1] for i in rows]
    )


def test_some_noise_must_be_left():
    assert fp.PPCA().fit(X).n_components_ == 5
    with pytest.raises(ValueError, match="no direction for the noise"):
        fp.PPCA(6).fit(X)
    with pytest.raises(ValueError, match="likelihood is infinite"):
        fp.PPCA(2).fit(X[:3]).score(X)
