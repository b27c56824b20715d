"""The tests against red noise and against shifted records hold their size, and have power."""

import io

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from refits import autoregression
from support import centred

import fastpca as fp


@pytest.mark.parametrize(
    ("model", "shape", "persistence"),
    [
        (fp.SSA(2, window=20), (200,), 0.7),
        (fp.SSA(2, window=30, detrend=True), (120,), 0.9),
        (fp.SSA(2, window=20, anomalies=12), (120,), 0),
        (fp.SSA(2, window=12), (60, 90), 0.7),
        (fp.MultitaperSVD(1), (80, 6), np.linspace(0, 0.8, 6)),
        (fp.MultitaperSVD(1), (60, 90), 0.6),
    ],
    ids=["red", "detrended", "anomalies", "wide", "multitaper", "wide multitaper"],
)
def test_red_noise_is_rarely_rejected(model, shape, persistence):
    rng, single, overall = np.random.default_rng(0), [], []
    for seed in range(40):
        X = autoregression(rng, shape, persistence)
        found = fp.monte_carlo(model.fit(X), X, 99, random_state=seed)
        single.append(found.p_values <= 0.05)
        overall.append(found.p_value <= 0.05)
    assert 0.02 < np.mean(single) < 0.07
    assert sum(overall) <= 5


@pytest.mark.parametrize(
    ("model", "features"),
    [(fp.SSA(2, window=60), 1), (fp.SSA(2, window=60), 70), (fp.MultitaperSVD(1), 20)],
)
def test_a_weak_oscillation_is_found(model, features):
    rng = np.random.default_rng(0)
    X = autoregression(rng, (500, features), 0.7) + 0.5 * np.sin(
        np.arange(500)[:, None] * np.pi / 3 + rng.random(features)
    )
    found = fp.monte_carlo(model.fit(X), X, 200)
    assert found.p_value < 0.02
    assert found.frequencies[(found.observed / found.threshold).argmax()] == pytest.approx(
        1 / 6, abs=0.01
    )
    assert float(found.summary().splitlines()[2].split()[0]) == pytest.approx(6, abs=0.3)
    fp.plot.spectrum(found).savefig(io.BytesIO(), format="png", dpi=20)
    with pytest.raises(ValueError, match="not the data"):
        fp.monte_carlo(model, 2 * X)


@pytest.mark.parametrize("model", [fp.MaxCovariance(1), fp.CCA(1), fp.RDA(1)], ids=repr)
def test_shifts_hold_their_size_where_shuffles_do_not(model):
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        data = tuple(autoregression(rng, (100, 4), 0.85) for _ in "Xy")
        model.fit(*data)
        found.append(
            [
                fp.permutation_test(model, data, 99, method=each).p_values[0]
                for each in ("auto", "rows")
            ]
        )
    shifted, shuffled = (np.array(found) <= 0.05).sum(axis=0)
    assert shifted <= 7
    assert shuffled > 40


def test_the_null_is_that_of_shifted_records():
    rng = np.random.default_rng(0)
    shared = autoregression(rng, (90, 1), 0.5)
    X, y = (
        shared * rng.standard_normal(size) + rng.standard_normal((90, size)) for size in (120, 100)
    )
    model = fp.MaxCovariance(2).fit(X, y)
    found = fp.permutation_test(model, (X, y))
    null = [
        scipy.linalg.svdvals(centred(X).T @ np.roll(centred(y), i, 0))[0] / 89 for i in range(1, 90)
    ]
    assert_allclose(found.observed, model.singular_values_)
    assert_allclose(found.threshold[0], np.quantile(null, 0.95))
    assert (found.n_resamples, found.p_values[0]) == (89, 1 / 90)
    assert found.p_values[1] > 0.05
