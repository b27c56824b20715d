import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from refits import autoregression
from support import (
    BACKENDS,
    SOLVERS,
    assert_contract,
    centred,
    make_field,
    signed_like,
    with_spectrum,
)

import fastpca as fp


def windows(X, window, step=1):
    X = X.reshape(len(X), -1)
    views = sliding_window_view(X, (window - 1) * step + 1, axis=0)[:, :, ::step]
    return views.mT.reshape(len(views), -1)


def series(shape, noise=1.0):
    rng, t = np.random.default_rng(0), np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    return (
        5 * np.sin(t / 3 + rng.random(shape[1:]) * 6)
        + t / 50
        + noise * autoregression(rng, shape, 0.6)
    )


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((600,), 7),
        ((601,), 150),
        ((600,), 300),
        ((300,), 260),
        ((400, 3), 40),
        ((90, 200), 12),
        ((400, 2), 330),
    ],
)
@pytest.mark.parametrize("solver", SOLVERS)
def test_ssa_is_the_svd_of_the_trajectory_matrix(shape, window, solver):
    X = series(shape)
    ssa = fp.SSA(5, window=window, solver=solver).fit(X)
    Y = windows(centred(X), window)
    assert_contract(Y, ssa.singular_values_**2, ssa.components_)
    assert_allclose(ssa.scores(), Y @ ssa.components_.T, atol=2e-4)
    assert_allclose(ssa.explained_variance_ratio_, ssa.singular_values_**2 / (Y**2).sum())


@pytest.mark.parametrize("solver", ["auto", "lanczos"])
@pytest.mark.parametrize("noise", [1e-2, 1e-6])
def test_faint_modes_beside_a_large_mean(solver, noise):
    x = 1e3 + series((3000,), noise)
    ssa = fp.SSA(8, window=700, center=False, solver=solver).fit(x)
    assert_contract(windows(x, 700), ssa.singular_values_**2, ssa.components_)


@pytest.mark.parametrize(
    ("shape", "window", "step"),
    [((200, 4), 5, 3), ((60, 150), 4, 2), ((400,), 30, 2), ((70, 30), 1, 1)],
)
@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
def test_extended_eofs_are_a_pca_of_the_windows(shape, window, step, solver):
    X = series(shape)
    model = fp.ExtendedEOF(3, window=window, step=step, solver=solver).fit(X)
    assert_contract(centred(windows(X, window, step)), model.singular_values_**2, model.components_)
    new = series(shape, 2)[7:]
    expected = (
        windows(new, window, step) - windows(X, window, step).mean(axis=0)
    ) @ model.components_.T
    assert_allclose(model.transform(new), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("spectrum", "precision"),
    [("power law", "float32"), ("steep", "float64"), ("rank 4", "float64")],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_single_precision_is_used_where_it_is_enough(spectrum, precision, backend):
    X = with_spectrum(spectrum, (300, 700), "float32") + 1
    X[:, 100:300] = np.nan
    model, C = fp.ExtendedEOF(12, window=2, backend=backend).fit(X), np.nan_to_num(X)
    assert model.info_.precision == precision
    assert_contract(centred(windows(C, 2)), model.singular_values_**2, model.components_)


def test_cyclostationary_eofs_are_a_pca_of_whole_cycles():
    field = make_field(62)
    model = fp.CyclostationaryEOF(3, period=6, weights=None).fit(field)
    expected = fp.EOF(3).fit(field.values[:60].reshape(10, -1))
    assert_allclose(model.components_, expected.components_, atol=1e-9)
    assert_allclose(model.transform(field[4:]), expected.scores_[1:], atol=1e-9)
    assert model.components().dims == ("mode", "phase", "lat", "lon")
    assert_allclose(
        fp.CyclostationaryEOF(3, period=1).fit(field).scores(),
        fp.EOF(3).fit(field).scores(),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "model",
    [fp.SSA(None, window=4), fp.SSA(None, window=25), fp.ExtendedEOF(None, window=3, step=2)],
    ids=repr,
)
@pytest.mark.parametrize("longitudes", [8, 150])
def test_all_modes_rebuild_the_field(model, longitudes):
    field = make_field(40, longitudes=longitudes)
    model.set_params(anomalies=4).fit(field)
    rebuilt = model.reconstruct()
    assert_allclose(rebuilt[:, :-1], field[:, :-1])
    assert rebuilt[:, -1].notnull().all()
    parts = model.decompose({"some": [1, 2], "rest": range(3, model.n_components_ + 1)})
    assert_allclose(sum(parts.values()), model.reconstruct(with_mean=False), atol=1e-10)


def test_oscillations_are_grouped_and_recovered():
    t, rng = np.arange(1000), np.random.default_rng(0)
    waves = [3 * np.sin(2 * np.pi * t / 40), np.sin(2 * np.pi * t / 7)]
    ssa = fp.SSA(4).fit(sum(waves) + 0.5 * rng.standard_normal(1000))
    assert (ssa.window_, ssa.groups()) == (250, [[1, 2], [3, 4]])
    assert_allclose(ssa.periods(), [40, 40, 7, 7], rtol=0.01)
    assert_allclose(list(ssa.decompose().values()), waves, atol=0.2)


def test_w_correlations_of_a_wide_field():
    X = series((50, 80))
    ssa = fp.SSA(4, window=10).fit(X)
    cover = np.convolve(np.ones(41), np.ones(10))[:, None] ** 0.5
    parts = np.array(
        [(cover * ssa.reconstruct(mode, with_mean=False)).ravel() for mode in range(1, 5)]
    )
    parts /= np.linalg.norm(parts, axis=1, keepdims=True)
    assert_allclose(ssa.w_correlations(), parts @ parts.T, atol=1e-10)
    assert_allclose(signed_like(ssa.transform(X), ssa.scores()), ssa.scores(), atol=1e-9)


def test_memory_is_linear_in_the_length():
    x = series((100000,))
    tracemalloc.start()
    fp.SSA(3).fit(x).reconstruct()
    assert tracemalloc.get_traced_memory()[1] < 100 * x.nbytes
    tracemalloc.stop()


X = series((60,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.SSA(2, window=60).fit(X), "window must be an integer from 1 to 59"),
        (lambda: fp.SSA(9, window=8).fit(X), "at most 8"),
        (lambda: fp.SSA(2, window=20).fit(X).transform(X[:10]), "fewer than the window"),
        (lambda: fp.SSA(2).fit(X).reconstruct([3]), "modes must be distinct numbers from 1 to 2"),
        (
            lambda: fp.ExtendedEOF(2, window=7, step=10).fit(X),
            "window must be an integer from 1 to 6",
        ),
        (lambda: fp.CyclostationaryEOF(2, period=30).fit(X), "period must be"),
        (lambda: fp.SSA(2, missing="pairwise").fit(X), "Use 'fill'"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
