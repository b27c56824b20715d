"""Normal theory against simulated Wishart matrices."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from refits import autoregression, falling

import fastpca as fp

TURN = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]
VARIANCES = np.array([16, 6, 2, 0.5])


def models(variances, samples, count, turn=None):
    covariance = np.diag(variances) if turn is None else turn.T * variances @ turn
    law = scipy.stats.wishart(samples - 1, covariance / (samples - 1))
    return [fp.PCA().fit_covariance(S, samples) for S in law.rvs(count, random_state=0)]


@pytest.fixture(scope="module")
def fits():
    return models(VARIANCES, 800, 1500, TURN)


def assert_size(verdicts):
    assert_allclose(np.mean([each.p_value < 0.05 for each in verdicts]), 0.05, 0, 0.015)


def test_standard_errors(fits):
    truth = fp.PCA().fit_covariance(TURN.T * VARIANCES @ TURN, 800)
    theory = fp.normal_theory(truth)
    for name in ("explained_variance", "explained_variance_ratio", "components"):
        found = np.array([getattr(fit, f"{name}_") for fit in fits])
        if name == "components":
            found *= np.sign((found * truth.components_).sum(axis=2, keepdims=True))
        assert_allclose(getattr(theory, name).standard_error, found.std(axis=0), 0.07)


@pytest.mark.parametrize("method", ["log", "plain"])
@pytest.mark.parametrize("joint", [False, True])
def test_intervals_cover(fits, method, joint):
    ends = np.array(
        [fp.normal_theory(fit).explained_variance.interval(0.9, method, joint) for fit in fits]
    )
    hits = (ends[:, 0] < VARIANCES) & (ends[:, 1] > VARIANCES)
    assert_allclose(np.mean(hits.all(axis=1) if joint else hits), 0.9, 0, 0.02)


@pytest.mark.parametrize("method", ["classical", "normal"])
def test_the_tests_of_one_mode_hold_their_size(fits, method):
    options = {"mode": 2, "method": method}
    assert_size([fp.eigenvalue_test(fit, value=6, **options) for fit in fits])
    assert_size([fp.eigenvector_test(fit, vector=-3 * TURN[1], **options) for fit in fits])
    assert fp.eigenvector_test(fits[0], vector=TURN[1] + 0.2 * TURN[3], **options).p_value < 1e-6


@pytest.mark.parametrize(
    ("variances", "block"),
    [
        ([30, 20, 12, 8, 5, 1, 1, 1, 1, 1], {"first": 6}),
        ([20, 3, 3, 3, 0.3], {"first": 2, "last": 4}),
        ([2, 2, 2, 2], {}),
    ],
)
@pytest.mark.parametrize("method", ["classical", "normal"])
def test_bartlett_holds_its_size_in_small_samples(variances, block, method):
    assert_size(
        [fp.bartlett_test(fit, method=method, **block) for fit in models(variances, 40, 1500)]
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("method", ["classical", "normal"])
def test_sphericity_holds_its_size(standardize, method):
    options = {"standardize": True, "weights": [1, 2, 3, 4]} if standardize else {}
    tables = np.random.default_rng(0).standard_normal((1500, 25, 4)) * (
        VARIANCES if standardize else 1
    )
    assert_size([fp.sphericity_test(fp.PCA(**options).fit(X), method=method) for X in tables])


def test_persistence_widens_the_errors_of_a_field():
    fields = autoregression(np.random.default_rng(0), (600, 300, 2), 0.8).swapaxes(0, 1) * [3, 1]
    fits = [fp.EOF(2).fit(field) for field in fields]
    spread = np.std([fit.explained_variance_ for fit in fits], axis=0)
    for theory in (fp.north, fp.normal_theory):
        errors = [theory(fit).explained_variance.standard_error for fit in fits]
        assert_allclose(np.mean(errors, axis=0), spread, 0.1)
    assert_allclose(fp.north(fp.PCA().fit(fields[0])).n_effective, 600)


def test_the_data_stand_in_for_missing_components():
    X = np.c_[falling(60, 5), np.ones(60)]
    few, whole = fp.PCA(2).fit(X), fp.PCA().fit(X)
    found, expected = fp.normal_theory(few, X), fp.normal_theory(whole)
    assert_allclose(found.components.standard_error, expected.components.standard_error[:2], 1e-8)
    options = {"first": 4, "method": "classical"}
    assert_allclose(fp.bartlett_test(few, X, **options)[:3], fp.bartlett_test(whole, **options)[:3])
    assert_allclose(fp.sensitivity(few, X), np.array(fp.sensitivity(whole))[:, :2])
    assert np.isnan(fp.sensitivity(few).down[1])
    with pytest.raises(ValueError, match="Pass X too"):
        fp.normal_theory(few)


def test_north_does_not_vouch_for_a_mode_whose_neighbour_is_unknown():
    X = np.random.default_rng(0).standard_normal((2000, 7)) * [5, 2, 1, 1, 1, 1, 1]
    pca = fp.PCA(2).fit(X)
    assert fp.north(pca).separated.tolist() == [True, False]
    assert "group of 2 to 3" in fp.north(pca).summary()
    assert fp.north(pca, X).separated.tolist() == [True, True]


def test_frequencies_count_as_samples():
    X = falling(20, 3)
    assert_allclose(fp.north(fp.PCA().fit(X, sample_weight=np.full(20, 5))).n_effective, 100)


X = falling(30, 4)
SCALED = fp.PCA().fit((X - X.mean(axis=0)) / X.std(axis=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.normal_theory(fp.PCA(standardize=True).fit(X)), "Use fp.bootstrap"),
        (lambda: fp.normal_theory(SCALED), "correlation matrix"),
        (lambda: fp.bartlett_test(SCALED, first=2, method="normal"), "correlation matrix"),
        (lambda: fp.north(fp.PCA().fit_covariance(np.eye(2))), "Give n_samples"),
        (lambda: fp.north(fp.PCA().fit(X), n_effective=0), "n_effective"),
        (
            lambda: fp.sphericity_test(fp.PCA().fit(X.T), method="classical"),
            "more independent samples than features",
        ),
        (
            lambda: fp.sphericity_test(fp.PCA().fit(np.c_[X, X]), method="classical"),
            "the rank is 4",
        ),
        (
            lambda: fp.bartlett_test(fp.PCA().fit(X), X, first=4),
            "first must be an integer from 1 to 3",
        ),
        (lambda: fp.eigenvalue_test(fp.PCA().fit(X), mode=0, value=1), "mode"),
        (lambda: fp.eigenvalue_test(fp.PCA().fit(X), mode=1, value=0), "value"),
        (lambda: fp.eigenvector_test(fp.PCA().fit(X), mode=1, vector=[1, 2]), "vector has shape"),
        (lambda: fp.eigenvector_test(fp.PCA().fit(X), mode=1, vector=[0] * 4), "not all zero"),
        (lambda: fp.sensitivity(SCALED, change=10), "change must be a share"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
