"""Classes, clusters and several groups, against peers and planted structure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from support import signed_like

import fastpca as fp


def rotation(size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]


def planes(samples=600, features=12, count=3, seed=0):
    """Classes about one centre, each near a plane of its own."""
    rng, codes = np.random.default_rng(seed), np.arange(samples) % count
    axes = np.array([rotation(features, i)[:2] for i in range(count)])
    X = np.einsum("ik,ikj->ij", rng.standard_normal((samples, 2)) * [5, 3], axes[codes])
    return X + 0.2 * rng.standard_normal(X.shape), codes


def test_quadratic_discrimination_is_bayes_rule():
    X, codes = planes(90, 4)
    priors = [0.2, 0.3, 0.5]
    densities = [
        stats.multivariate_normal(X[codes == i].mean(axis=0), np.cov(X[codes == i].T)).pdf(X)
        for i in range(3)
    ]
    expected = np.transpose(densities) * priors
    model = fp.Discriminant(kind="quadratic", priors=priors).fit(X, codes)
    assert_allclose(
        model.predict_proba(X), expected / expected.sum(axis=1, keepdims=True), atol=1e-10
    )
    with pytest.raises(ValueError, match="Class 0 has a singular covariance matrix: 4 sample"):
        model.fit(X[:12], codes[:12])


def test_the_last_component_may_separate_best():
    rng, codes = np.random.default_rng(0), np.arange(200) % 2
    X = (
        rng.standard_normal((200, 5)) * [9, 7, 5, 3, 0.2] + np.outer(codes, np.eye(5)[4])
    ) @ rotation(5)
    model = fp.Discriminant(n_best=1).fit(X, codes)
    scores = model.transform(X)
    assert model.modes_.tolist() == [5]
    assert_allclose(model.separation_, stats.ttest_ind(scores[::2], scores[1::2]).statistic ** 2)
    assert model.score(X, codes) > 0.97 > 0.65 > fp.Discriminant(2).fit(X, codes).score(X, codes)


def test_canonical_variates_of_collinear_and_of_wide_data():
    rng, codes = np.random.default_rng(0), np.arange(30) % 3
    X = rng.standard_normal((30, 4)) + np.eye(3, 4)[codes]
    expected = fp.CanonicalVariates().fit(X, codes).predict_proba(X)
    more = np.c_[X, X[:, 0] - X[:, 1], np.ones(30)] * [1, 1e9, 1, 1e-9, 1, 1]
    assert_allclose(
        fp.CanonicalVariates().fit(more, codes).predict_proba(more), expected, atol=1e-9
    )
    for singular in (rng.standard_normal((30, 50)), np.c_[X, codes]):
        with pytest.raises(ValueError, match=r"is singular.*fp\.Discriminant"):
            fp.CanonicalVariates().fit(singular, codes)


def test_simca_and_pls_da():
    (X, codes), (new, truth) = planes(), planes(seed=1)
    model = fp.SIMCA({0: 2, 1: 2, 2: 3}).fit(X, codes)
    assert model.score(new, truth) > 0.97
    assert_allclose(model.distances(new)[np.arange(600), truth].mean(), 1, atol=0.07)
    with pytest.raises(ValueError, match="hold all of class 0"):
        fp.SIMCA(2).fit(X[:9], codes[:9])
    X += 3 * np.eye(3, 12)[codes]
    expected = fp.PLS(3).fit(X, np.eye(3)[codes]).predict(X).argmax(axis=1)
    assert (fp.PLSDA(3).fit(X, codes).predict(X) == expected).all()


def test_sphering_gives_mahalanobis_distances_and_is_undone():
    X = planes(40, 4)[0]
    model = fp.Sphering().fit(X)
    white = model.transform(X)
    assert_allclose(pdist(white), pdist(X, "mahalanobis"))
    assert_allclose(cross := white.T @ (X - X.mean(axis=0)), cross.T, atol=1e-10)
    assert_allclose(model.inverse_transform(white), X)


@pytest.mark.parametrize("apart", [0, 20])
def test_a_mixture_finds_its_planes(apart):
    X, codes = planes(3000)
    X += apart * np.eye(3, 12)[codes]
    model = fp.MixturePPCA(2, n_clusters=3).fit(X)
    assert adjusted_rand_score(codes, model.predict(X)) > 0.95
    assert_allclose(model.noise_variance_, 0.04, rtol=0.1)
    parts = zip(
        model.weights_,
        model.means_,
        model.components_,
        model.explained_variance_,
        model.noise_variance_,
        strict=True,
    )
    density = sum(
        weight
        * stats.multivariate_normal(
            mean, axes.T * (values - noise) @ axes + noise * np.eye(12)
        ).pdf(X[:9])
        for weight, mean, axes, values, noise in parts
    )
    assert_allclose(model.score_samples(X[:9]), np.log(density))


def test_a_mixture_of_one_is_probabilistic_pca():
    X = planes()[0]
    assert_allclose(
        fp.MixturePPCA(3, n_clusters=1, tol=1e-13).fit(X).score(X), fp.PPCA(3).fit(X).score(X)
    )


@pytest.mark.parametrize("shape", [(60, 5), (15, 40)])
@pytest.mark.parametrize("standardize", [False, True])
def test_pooled_components_ignore_the_means(shape, standardize):
    X, codes = planes(*shape)
    means = np.array([X[codes == i].mean(axis=0) for i in range(3)])
    expected = fp.PCA(3, ddof=3, standardize=standardize).fit(X - means[codes])
    model = fp.PooledPCA(3, standardize=standardize).fit(X + 1e3 * codes[:, None], groups=codes)
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=1e-8)
    assert_allclose(model.components_, expected.components_, atol=1e-6)


def test_common_axes_are_recovered_and_their_test_has_its_size():
    codes, axes = np.arange(450) % 3, rotation(5)
    spreads = np.array([[5, 4, 3, 2, 1], [5, 1, 2, 3, 4], [5, 3, 1, 4, 2]])
    models = [
        fp.CommonPCA().fit(
            np.random.default_rng(seed).standard_normal((450, 5)) * spreads[codes] @ axes, codes
        )
        for seed in range(200)
    ]
    assert (abs(models[0].components_ @ axes.T).max(axis=1) > 0.99).all()
    assert 0.02 <= np.mean([each.p_value_ < 0.05 for each in models]) <= 0.1
    assert fp.CommonPCA().fit(*planes(300, 5)).p_value_ < 1e-9
    with pytest.raises(ValueError, match="Group 0 has a singular covariance matrix"):
        fp.CommonPCA().fit(np.c_[planes(450, 5)[0], codes == 0], codes)


def test_subspaces_are_compared():
    turn = np.radians(20)
    first, second = np.eye(2, 4), np.array([[2, 0, 0, 0], [1, np.cos(turn), np.sin(turn), 0]])
    found = fp.compare_subspaces(first, second)
    assert_allclose(found.angles[1, 0], [0, 20], atol=1e-9)
    assert_allclose(found.departures, [[0, 10]] * 2, atol=1e-6)
    assert_allclose(
        signed_like(found.components[1:].T, np.ones((4, 1)))[:, 0],
        [0, np.cos(turn / 2), np.sin(turn / 2), 0],
        atol=1e-9,
    )


def test_the_test_of_subspaces_has_its_size_and_power():
    codes, spreads = np.arange(300) % 3 // 2, np.array([[5, 3, 1, 1, 0.5], [3, 6, 0.5, 1, 1]])

    def p_value(seed, turn=0):
        X = np.random.default_rng(seed).standard_normal((300, 5)) * spreads[codes] + codes[:, None]
        X[:, 4] += turn * X[:, 0] * codes
        return fp.subspace_test(X, codes, 2, n_resamples=99).p_value

    assert 0.01 <= np.mean([p_value(seed) <= 0.05 for seed in range(150)]) <= 0.11
    assert p_value(0, 0.3) == 0.01
