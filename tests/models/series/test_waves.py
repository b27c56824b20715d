import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import xarray as xr
from numpy.testing import assert_allclose
from refits import autoregression, draw
from support import assert_contract, centred, make_field

import fastpca as fp

RNG = np.random.default_rng(0)


def travelling(times, period, places=30, noise=0.0):
    wave = np.cos(2 * np.pi * (np.arange(times)[:, None] / period - np.arange(places) / places))
    return wave, wave + noise * np.random.default_rng(1).standard_normal(wave.shape)


def simulate(steps, times):
    """Rows that follow ``x @ steps[phase]``, with noise."""
    X = np.random.default_rng(0).standard_normal((times, len(steps[0])))
    for time in range(1, times):
        X[time] += X[time - 1] @ steps[(time - 1) % len(steps)]
    return X


def turning(size, period):
    angle = 2 * np.pi / period
    return size * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


@pytest.mark.parametrize("shape", [(41, 100), (200, 12)])
def test_hilbert_eofs_are_those_of_scipys_analytic_signal(shape):
    X = autoregression(RNG, shape, 0.7)
    model, signal = fp.HilbertEOF(4, padding=None).fit(X), scipy.signal.hilbert(centred(X), axis=0)
    assert_contract(signal, model.singular_values_**2, model.components_.round(15))
    assert_allclose(model.scores(), signal @ model.components_.conj().T, atol=1e-6)


def test_a_travelling_wave_is_one_mode():
    wave, X = travelling(200, 13.3, noise=0.3)
    model = fp.HilbertEOF(2).fit(X)
    assert model.explained_variance_ratio_[0] > 0.8
    assert_allclose(np.diff(np.unwrap(model.phase()[0])), -2 * np.pi / 30, atol=0.12)
    assert np.median(np.diff(np.unwrap(model.phase("scores")[:, 0]))) == pytest.approx(
        2 * np.pi / 13.3, rel=0.05
    )
    assert_allclose(model.amplitude()[0], abs(model.components("regression")[0]))
    assert (model.inverse_transform(model.scores() * [1, 0]) - wave).std() < 0.3 / 2


def test_all_hilbert_modes_rebuild_the_field():
    field = make_field(30)
    model = fp.HilbertEOF(None, anomalies=3).fit(field)
    xr.testing.assert_allclose(model.inverse_transform(model.scores())[:, :-1], field[:, :-1])


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize("shape", [(80, 150), (150, 10)])
def test_hilbert_models_rotate_and_resample_their_signal(standardize, rotate, shape):
    X = (
        travelling(shape[0], 9, shape[1], 0.3)[1] * np.linspace(1, 3, shape[1])
        + np.sin(np.arange(shape[0]) / 4)[:, None]
    )
    model, signal = (
        fp.HilbertEOF(2, padding=None, standardize=standardize).fit(X),
        scipy.signal.hilbert(centred(X), axis=0),
    )
    finish = fp.rotate if rotate else lambda model: model
    model, rows = finish(model), draw(len(X), 5)
    assert_allclose(model.transform(X), model.scores(), atol=1e-6)
    refits = [
        finish(fp.PCA(2).fit(signal[i] / (X[i].std(axis=0, ddof=1) if standardize else 1)))
        for i in rows
    ]
    found = fp.bootstrap(model, X, indices=rows)
    assert_allclose(
        np.sort(found.explained_variance.replicates),
        [each.explained_variance_[::-1] for each in refits],
        rtol=1e-5,
    )
    cosines = [each.components_ @ model.components_[0].conj() for each in refits]
    first = [
        each.components_[abs(c).argmax()] / np.sign(c[abs(c).argmax()])
        for each, c in zip(refits, cosines, strict=True)
    ]
    assert_allclose(found.components.standard_error[0], np.std(first, axis=0, ddof=1), rtol=1e-3)


def test_pops_recover_an_autoregression():
    mixing = RNG.standard_normal((3, 20))
    X = simulate([scipy.linalg.block_diag(turning(0.95, 12), 0.6)], 20000) @ mixing
    pop = fp.POP(3).fit(X)
    assert_allclose(pop.periods_, [12, 12, np.inf], rtol=0.01)
    assert_allclose(pop.damping_times_, -1 / np.log([0.95, 0.95, 0.6]), rtol=0.08)
    wave = mixing[0] - 1j * mixing[1]
    assert abs(pop.components_[0].conj() @ wave) / np.linalg.norm(wave) > 0.999
    assert_allclose(pop.inverse_transform(pop.scores()), X, atol=1e-9)
    C, unit = centred(X), pop.scores(normalized=True)
    assert_allclose(
        pop.components("correlation"), unit.conj().T @ C / 19999 / C.std(axis=0, ddof=1), atol=1e-9
    )
    step = np.linalg.lstsq(C[:-1], C[1:], rcond=1e-10)[0]
    assert_allclose(pop.predict(X[:5], 3), C[:5] @ step @ step @ step, atol=1e-8)
    assert_allclose(fp.POP(3, lag=2).fit(X).periods_[0], 12, rtol=0.01)


def test_cyclostationary_pops_recover_each_phase():
    steps = [turning(1.1, 20) * [1, 0.7], turning(0.9, 9), turning(0.95, 14) * [0.8, 1.2]]
    X = simulate(steps, 30000)
    model = fp.CyclostationaryPOP(2, period=3).fit(X)
    values, vectors = np.linalg.eig((steps[0] @ steps[1] @ steps[2]).T)
    assert_allclose(model.eigenvalues_, values, atol=0.02)
    assert_allclose(model.growth_.prod(axis=1), abs(model.eigenvalues_))
    for found, expected in zip(
        model.components()[0], [vectors[:, 0], vectors[:, 0] @ steps[0]], strict=False
    ):
        assert abs(found.conj() @ expected) / np.linalg.norm(expected) > 0.999
    assert_allclose(model.inverse_transform(model.scores()), X, atol=1e-9)
    one, plain = fp.CyclostationaryPOP(2, period=1).fit(X), fp.POP(2).fit(X)
    assert_allclose(one.scores(), plain.scores(), atol=1e-9)


def test_autocorrelation_factors_solve_their_pencil():
    X = np.c_[
        autoregression(RNG, (3000, 1), 0.95), autoregression(RNG, (3000, 4), 0.1) * 5
    ] @ RNG.standard_normal((5, 5))
    model, changes = fp.MaxAutocorrelation(2).fit(X), np.diff(X, axis=0)
    values, vectors = scipy.linalg.eigh(changes.T @ changes / 2999, np.cov(X.T))
    assert_allclose(model.autocorrelations_, 1 - values[:2] / 2)
    assert model.autocorrelations_[0] == pytest.approx(0.95, abs=0.02)
    assert_allclose(abs(model.scores(normalized=True)), abs(centred(X) @ vectors[:, :2]), atol=1e-8)


def test_the_multitaper_svd_finds_a_faint_line():
    wave, X = travelling(500, 11.7, 40, noise=2)
    model = fp.MultitaperSVD(1).fit(X)
    assert model.periods_[0] == pytest.approx(11.7, rel=0.004)
    assert np.corrcoef(model.inverse_transform(model.scores()).ravel(), wave.ravel())[0, 1] > 0.9
    tapers = scipy.signal.windows.dpss(500, 2, 3)
    squares = (
        np.linalg.svd(np.fft.rfft(tapers[:, :, None] * centred(X), axis=1)[:, 50], compute_uv=False)
        ** 2
    )
    assert model.local_fractional_variance()[100] == pytest.approx(squares[0] / squares.sum())
    assert_allclose(fp.MultitaperSVD(periods=model.periods_).fit(X).scores(), model.scores())


@pytest.mark.parametrize("features", [4, 90])
def test_frequency_pca_diagonalises_scipys_cross_spectra(features):
    X = centred(travelling(512, 8, features, noise=1)[1])
    model = fp.FrequencyPCA(2, window=32).fit(X)
    spectra = scipy.signal.csd(X.T[:, None], X.T[None], nperseg=32, detrend=False)[1].transpose(
        2, 0, 1
    )
    assert_allclose(model.spectra(), np.linalg.eigvalsh(spectra)[:, :-3:-1])
    vectors = model.components().transpose(1, 0, 2)
    assert_allclose(vectors @ spectra, vectors * model.spectra()[:, :, None], atol=1e-8)
    assert model.total_variance_ == pytest.approx(X.var(axis=0).sum(), rel=0.03)


def test_one_dynamic_component_holds_a_delayed_series():
    x = autoregression(RNG, (4010,), 0.3)
    X = np.c_[x[10:], x[7:-3], x[4:-6]] + 0.05 * RNG.standard_normal((4000, 3))
    model = fp.FrequencyPCA(1, window=64).fit(X)
    assert (model.reconstruct() - X)[32:-32].var() < 0.01
    assert fp.PCA(1).fit(X).explained_variance_ratio_[0] < 0.4


X = autoregression(RNG, (40, 30), 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.HilbertEOF(2, padding="exp").fit(X), "padding must be"),
        (lambda: fp.HilbertEOF(2).fit(X).transform(X[:1]), "needs a whole series"),
        (lambda: fp.POP(25).fit(X), "fit by chance"),
        (lambda: fp.POP(2, lag=2).fit(X).predict(X, 3), "multiple of lag"),
        (lambda: fp.MaxAutocorrelation(2, n_pcs=30).fit(X), "imitate any series"),
        (lambda: fp.MaxAutocorrelation(2, n_pcs=99).fit(X), "n_pcs must be"),
        (lambda: fp.MultitaperSVD(periods=[30]).fit(X), "periods must lie between"),
        (lambda: fp.MultitaperSVD(9).fit(X), "separate bands"),
        (lambda: fp.FrequencyPCA(window=7).fit(X), "must be even"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
