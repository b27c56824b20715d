"""Inference for models with anomalies, trends and gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from refits import draw, falling
from support import BACKENDS

import fastpca as fp


def with_cycle(samples, features):
    """The data, and their anomalies."""
    steps = np.arange(samples)
    H = np.c_[steps[:, None] % 6 == np.arange(6), steps]
    X = falling(samples, features) + H @ np.random.default_rng(0).random((7, features))
    return X, X - H @ np.linalg.lstsq(H, X)[0]


@pytest.mark.parametrize("shape", [(48, 150), (120, 9)])
@pytest.mark.parametrize("standardize", [False, True, "field"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_anomalies_are_resampled(shape, standardize, backend):
    X, anomalies = with_cycle(*shape)
    model = fp.EOF(3, anomalies=6, detrend=True, standardize=standardize, backend=backend).fit(X)
    plain = fp.EOF(3, standardize=standardize).fit(anomalies)
    for run in (lambda *given: fp.bootstrap(*given, indices=draw(len(X))), fp.leave_one_out):
        found, expected = run(model, X), run(plain, anomalies)
        assert_allclose(
            found.explained_variance.replicates, expected.explained_variance.replicates, 1e-6
        )
        assert_allclose(found.components.standard_error, expected.components.standard_error, 1e-4)


def test_noise_with_anomalies_keeps_the_size_of_the_null():
    rng = np.random.default_rng(0)
    found = [
        fp.parallel_analysis(
            rng.standard_normal((36, 60)), anomalies=12, n_resamples=200
        ).n_components
        for _ in range(60)
    ]
    assert np.count_nonzero(found) <= 7


@pytest.mark.parametrize("shape", [(48, 150), (120, 9)])
@pytest.mark.parametrize("options", [{"anomalies": 6, "detrend": True}, {"missing": "fill"}])
def test_every_rule_runs_on_what_was_analysed(shape, options):
    X, anomalies = with_cycle(*shape)
    if "missing" in options:
        anomalies = falling(*shape)
        X = np.where(np.random.default_rng(0).random(shape) < 0.02, np.nan, anomalies)
    model, plain = fp.EOF(4, **options).fit(X), fp.EOF(4).fit(anomalies)
    found, expected = (
        fp.choose_components(*given, n_resamples=20) for given in [(model, X), (plain, anomalies)]
    )
    assert str(found).splitlines()[1].split()[:4] == str(expected).splitlines()[1].split()[:4]
    found, expected = (
        fp.bootstrap(*given, 20, method="residual").explained_variance.replicates
        for given in [(model, X), (plain, anomalies)]
    )
    assert_allclose(found.mean(axis=0), expected.mean(axis=0), rtol=0.1)


@pytest.mark.filterwarnings("ignore:.*are dropped for")
@pytest.mark.parametrize("missing", ["drop_samples", "mean", "pairwise", fp.Filling(2)])
def test_each_resample_treats_its_own_gaps(missing):
    X = np.where(np.random.default_rng(0).random((90, 8)) < 0.03, np.nan, falling(90, 8))
    found = fp.bootstrap(fp.PCA(2, missing=missing).fit(X), X, indices=draw(90, 4))
    expected = [
        fp.PCA(2, missing=missing).fit(X[np.sort(i)]).explained_variance_[::-1] for i in draw(90, 4)
    ]
    assert_allclose(np.sort(found.explained_variance.replicates), expected, rtol=1e-6)
