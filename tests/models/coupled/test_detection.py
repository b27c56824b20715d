import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from support import centred, signed_like

import fastpca as fp

RNG = np.random.default_rng(0)
MIXING = RNG.standard_normal((6, 6)) * np.arange(1, 7)[:, None]
NOISE, SIGNALS = RNG.standard_normal((300, 6)) @ MIXING, RNG.standard_normal((2, 6))


@pytest.mark.parametrize("standardize", [False, True])
def test_signal_to_noise_solves_its_pencil(standardize):
    X = RNG.standard_normal((80, 6)) @ MIXING + np.sin(np.arange(80))[:, None] * 9 * SIGNALS[0]
    model = fp.SignalToNoise(2, standardize=standardize).fit(X, NOISE)
    values, vectors = scipy.linalg.eigh(np.cov(X.T), np.cov(NOISE.T))
    assert_allclose(model.ratios_, values[:-3:-1])
    expected = centred(X) @ vectors[:, :-3:-1] / model.ratios_**0.5
    assert_allclose(signed_like(model.scores(normalized=True), expected), expected, atol=1e-9)
    pattern = model.components("regression")[0]
    assert_allclose(pattern, model.scores(normalized=True)[:, 0] @ centred(X) / 79)
    assert abs(np.corrcoef(pattern, SIGNALS[0])[0, 1]) > 0.95


def test_a_fingerprint_of_all_modes_is_generalised_least_squares():
    model, inverse = (
        fp.OptimalFingerprint(6, split=False).fit(NOISE, SIGNALS),
        np.linalg.inv(np.cov(NOISE.T)),
    )
    observed = RNG.standard_normal((4, 6))
    covariance = np.linalg.inv(SIGNALS @ inverse @ SIGNALS.T)
    assert_allclose(
        model.transform(observed),
        (observed - NOISE.mean(axis=0)) @ inverse @ SIGNALS.T @ covariance,
    )
    assert_allclose(model.standard_error_, covariance.diagonal() ** 0.5)
    assert_allclose(model.inverse_transform([[2, 1]], with_mean=False)[0], [2, 1] @ SIGNALS)


def test_intervals_cover_when_the_control_run_is_short():
    rng, hits = np.random.default_rng(1), []
    signal, spreads = np.ones(60), np.linspace(3, 0.3, 60)
    for _ in range(150):
        model = fp.OptimalFingerprint(12).fit(rng.standard_normal((40, 60)) * spreads, signal)
        low, high = model.interval(0.7 * signal + rng.standard_normal((20, 60)) * spreads)
        hits.append((low < 0.7) & (high > 0.7))
    assert np.mean(hits) == pytest.approx(0.9, abs=0.025)


def test_bad_requests():
    with pytest.raises(ValueError, match="cannot be told apart"):
        fp.OptimalFingerprint(1).fit(NOISE, SIGNALS)
    with pytest.raises(ValueError, match="masked where the noise is not"):
        fp.SignalToNoise().fit(NOISE * [np.nan, 1, 1, 1, 1, 1], NOISE)
