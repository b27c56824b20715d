"""Leaving out samples and cells, against plain refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from refits import (
    all_but_one,
    assert_same_values,
    autoregression,
    falling,
    low_rank,
    one_hot,
    prepared,
    refits,
    with_outlier,
)
from support import BACKENDS, centred, make_field

import fastpca as fp

scalings = pytest.mark.parametrize("standardize", [False, True])


@pytest.mark.parametrize("shape", [(40, 6), (110, 90), (25, 70)], ids=str)
@scalings
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_jackknife_equals_refits(shape, standardize, center, backend):
    X, n = falling(*shape) - 4.9, shape[0]
    options = {"standardize": standardize, "center": center, "weights": np.linspace(0, 2, shape[1])}
    model = fp.PCA(3, backend=backend, **options).fit(X)
    found, (variances, shares, components) = (
        fp.leave_one_out(model, X),
        refits(model, X, all_but_one(n)),
    )
    influences = model.explained_variance_ - variances
    assert_allclose(found.explained_variance.influence, influences, 1e-6, 1e-12)
    assert_allclose(found.explained_variance.bias, -(n - 1) * influences.mean(axis=0), 1e-6, 1e-10)
    assert_allclose(found.explained_variance_ratio.replicates, shares, 1e-9)
    assert_allclose(
        found.explained_variance.standard_error, variances.std(0) * (n - 1) ** 0.5, 1e-8
    )
    assert_allclose(
        found.components.standard_error, components.std(0) * (n - 1) ** 0.5, 1e-6, 1e-12
    )
    cosines = (components * model.components_).sum(axis=2)
    assert_allclose(found.angles, np.degrees(np.arccos(cosines)), 1e-5, 1e-5)


@pytest.mark.parametrize("shape", [(36, 6), (14, 13), (12, 30)], ids=str)
@scalings
@pytest.mark.parametrize("kind", ["low rank", "one-hot", "rare", "outlier", "graded", "complex"])
@pytest.mark.filterwarnings("ignore:.*constant")
def test_all_modes_of_hard_data(shape, standardize, kind):
    X = {
        "low rank": lambda: low_rank(*shape),
        "one-hot": lambda: one_hot(*shape, kinds=6),
        "rare": lambda: np.c_[falling(*shape)[:, 1:], np.arange(shape[0]) == 2],
        "outlier": lambda: with_outlier(*shape),
        "graded": lambda: falling(*shape) * np.logspace(4, -4, shape[1]),
        "complex": lambda: falling(*shape) + 1j * falling(*shape, seed=1),
    }[kind]()
    model = fp.PCA(min(shape) - 1 if kind == "complex" else None, standardize=standardize).fit(X)
    found = fp.leave_one_out(model, X).explained_variance.replicates
    assert_same_values(found, refits(model, X, all_but_one(len(X)))[0])


def test_a_row_that_is_the_first_of_many_graded_modes():
    X = np.random.default_rng(0).standard_normal((30, 7)) * np.logspace(0, -12, 7)
    X[:, 0] = np.arange(30) == 4
    model = fp.PCA(center=False).fit(X)
    variances = fp.leave_one_out(model, X).explained_variance.replicates
    assert_same_values(variances, refits(model, X, all_but_one(30))[0])


def test_single_precision_data_give_influences_in_double():
    X = (falling(3000, 5) + 100).astype(np.float32)
    found, expected = (fp.leave_one_out(fp.PCA(2).fit(Y), Y) for Y in (X, X.astype(float)))
    assert_allclose(found.explained_variance.bias, expected.explained_variance.bias, 1e-6)
    assert_allclose(found.angles, expected.angles, 1e-3, 1e-5)


def test_a_field_keeps_its_times_and_its_mask():
    field = make_field()
    field[4] = np.nan
    eof = fp.EOF(2).fit(field)
    found, first_order = fp.leave_one_out(eof, field), fp.influence(eof, field, mode=2)
    without = fp.EOF(2).fit(field.drop_isel(time=9)).explained_variance()
    assert_allclose(found.explained_variance.replicates.isel(time=9), without, 1e-8)
    for by_time in (found.angles, first_order.components):
        assert (by_time.isnull() == eof.scores().isnull()).all()
    assert (first_order.loadings.isnull() == field.isnull()).all()
    assert "29 samples" in found.summary()


@pytest.mark.parametrize("shape", [(40, 4), (24, 30)], ids=str)
def test_block_jackknife_matches_refits(shape):
    X = autoregression(np.random.default_rng(0), shape, 0.8) * np.geomspace(9, 1, shape[1]) ** 3
    eof = fp.EOF(1).fit(X)
    actual = fp.leave_one_out(eof, X, block_length=4)
    refits = [np.linalg.eigh(np.cov(np.roll(X, -i, axis=0)[4:].T)) for i in range(len(X))]
    variances = np.array([values[-1] for values, _ in refits])
    vectors = np.array([vectors[:, -1] for _, vectors in refits])
    vectors *= np.sign(vectors @ eof.components_.T)
    factor = (len(X) / 4 - 1) ** 0.5
    assert_allclose(actual.explained_variance.standard_error, factor * variances.std(), 1e-6)
    assert_allclose(actual.components.standard_error[0], factor * vectors.std(axis=0), 1e-4)
    single = fp.leave_one_out(eof, X, block_length=1)
    assert_allclose(actual.explained_variance.influence, single.explained_variance.influence)
    assert f"{len(X)} samples, in blocks of 4" in actual.summary()


def test_jackknife_errors_of_correlated_samples_match_the_sampling_error():
    rng = np.random.default_rng(0)
    estimates, errors = [], []
    for index in range(200):
        X = autoregression(rng, (1000, 2), 0.9) * [3, 1]
        estimates.append(np.linalg.eigvalsh(np.cov(X.T))[-1])
        if index < 15:
            errors.append(fp.leave_one_out(fp.EOF(1).fit(X), X).explained_variance.standard_error)
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.25)


@pytest.mark.parametrize("shape", [(30, 5), (12, 20)], ids=str)
@scalings
@pytest.mark.parametrize("backend", BACKENDS)
def test_influence_is_the_derivative_along_a_sample(shape, standardize, backend):
    X, weights, step = falling(*shape), np.linspace(1, 2, shape[1]), 1e-7
    model = fp.PCA(3, standardize=standardize, weights=weights, backend=backend).fit(X)
    found = fp.influence(model, X, mode=2)
    for row, deviation in enumerate(centred(X)):
        moved = (1 - step) * np.cov(X.T) + step * np.outer(deviation, deviation)
        other = fp.PCA(3, standardize=standardize, weights=weights).fit_covariance(moved)
        slopes = (other.explained_variance_ - model.explained_variance_) / step
        turns = (other.components_ - model.components_) / step
        assert_allclose(found.explained_variance[row], slopes, 1e-4, 1e-5)
        assert_allclose(found.components[row], np.linalg.norm(turns, axis=1), 1e-4)
        assert_allclose(found.loadings[row], turns[1], 1e-4, 1e-5)


def plain_eastment_krzanowski(C, count, center):
    U, _, Vt = np.linalg.svd(C, full_matrices=False)

    def factor(table, like):
        _, singular, right = np.linalg.svd(table, full_matrices=False)
        signs = np.sign((right[:count] * like[:count]).sum(axis=1))
        return right[:count] * (signs * singular[:count] ** 0.5)[:, None]

    recentre = centred if center else np.array
    loadings = np.array([factor(recentre(C[rows]), Vt) for rows in all_but_one(len(C))])
    scores = np.array([factor(C.T[columns], U.T) for columns in all_but_one(len(C.T))])
    predictions = np.einsum("ikj,jki->kij", loadings, scores).cumsum(axis=0)
    return ((predictions - C) ** 2).sum(axis=(1, 2))


def plain_wold(C, count):
    blocks, press, ratios = np.indices(C.shape).sum(axis=0) % 7, np.zeros(count), []
    for k in range(count):
        first = np.linalg.svd(C)[2][0]
        for block in range(7):
            seen, loadings = blocks != block, first
            for _ in range(300):
                scores = (C * seen) @ loadings / (seen @ loadings**2)
                loadings = scores @ (C * seen) / (scores**2 @ seen)
            press[k] += ((C - np.outer(scores, loadings))[~seen] ** 2).sum()
        ratios.append(press[k] / (C**2).sum())
        C = C - np.outer(C @ first, first)
    return press, ratios


@pytest.mark.parametrize("shape", [(140, 16), (22, 150)], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"center": False, "ddof": 0}], ids=str
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_cross_validation_equals_plain_loops(shape, options, backend):
    X = falling(*shape) - 4.9
    model = fp.PCA(3, backend=backend, **options).fit(X)
    C, found = prepared(model, X), fp.cross_validate(model, X)
    press = plain_eastment_krzanowski(C, 3, model.center)
    assert_allclose(found.press, press, 1e-9)
    (n, p), m = (shape[0] + (not model.center), shape[1]), np.arange(1, 4)
    gains = -np.diff(np.r_[(C**2).sum(), press]) / (n + p - 2 * m)
    assert_allclose(found.criterion, gains / (press / ((n - 1 - m) * (p - m))), 1e-8)
    found = fp.cross_validate(model, X, "wold")
    assert_allclose([found.press, found.criterion], plain_wold(C, 3), 1e-5)


@pytest.mark.parametrize("method", ["eastment-krzanowski", "wold"])
@pytest.mark.parametrize("shape", [(100, 20), (30, 60)], ids=str)
@pytest.mark.parametrize("rank", [0, 3])
def test_cross_validation_finds_a_planted_rank(method, shape, rank):
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        X = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
        X += rng.standard_normal(shape)
        found.append(fp.cross_validate(fp.PCA(None if "k" in method else 5).fit(X), X, method))
    assert sum(each.n_components == rank for each in found) >= 9


@pytest.mark.parametrize("rank", [0, 2])
def test_cross_validation_keeps_no_modes_of_red_noise(rank):
    rng = np.random.default_rng(0)
    X = autoregression(rng, (60, rank), 0.6) @ rng.standard_normal((rank, 500))
    X += autoregression(rng, (60, 500), 0.6)
    result = fp.cross_validate(fp.EOF(5).fit(X), X)
    assert (result.criterion[rank:] > 1).any()
    assert result.n_components == rank


def test_too_little_to_leave_out():
    X = np.array([[0.0, 1], [2, 5]])
    with pytest.raises(ValueError, match="too few to leave one out"):
        fp.leave_one_out(fp.PCA(1).fit(X), X)
    with pytest.raises(ValueError, match="too few to predict"):
        fp.cross_validate(fp.PCA(1).fit(X), X)
    with pytest.raises(TypeError, match="complex data"):
        fp.influence(fp.PCA(1).fit(X * 1j), X * 1j)
