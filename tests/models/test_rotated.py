import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_signs, make_field, normal, signed_like

import fastpca as fp
from fastpca.numerics import rotation

FIELD = make_field(60)
each_method = pytest.mark.parametrize("method", rotation.METHODS)


def varimax(loadings):
    return (abs(loadings) ** 2).var(axis=0).sum()


@each_method
@pytest.mark.parametrize("scaling", ["sqrt", "unit", "inverse"])
@pytest.mark.parametrize("kind", ["real", "complex", "whitened"])
def test_a_rotated_model_is_consistent(method, scaling, kind):
    field = FIELD + 1j * FIELD.roll(time=7, lon=0) if kind == "complex" else FIELD
    eof = fp.EOF(6, anomalies=4, whiten=kind == "whitened").fit(field)
    before = eof.components_.copy()
    rotated = fp.rotate(eof, method, n_modes=4, scaling=scaling)
    assert_array_equal(eof.components_, before)
    scores = rotated.scores()
    xr.testing.assert_allclose(rotated.transform(field), scores)
    xr.testing.assert_allclose(
        rotated.inverse_transform(scores), eof.inverse_transform(eof.scores()[:, :4])
    )
    raw = rotated.scores(normalized=False).values
    assert_allclose(raw.var(axis=0, ddof=1), rotated.explained_variance_)
    assert_allclose(np.corrcoef(raw.T).conj(), rotated.phi_, atol=1e-10)
    assert (np.diff(rotated.explained_variance_) <= 0).all()
    assert_allclose(np.linalg.norm(rotated.components_, axis=1), 1)
    power = {"sqrt": 0.5, "unit": 0, "inverse": -0.5}[scaling]
    turned = before[:4].T * eof.explained_variance_[:4] ** power @ rotated.rotation_
    assert_allclose(turned / np.linalg.norm(turned, axis=0), rotated.components_.T, atol=1e-12)
    anomalies = (
        field - field.groupby(field.time.dt.month % 4).mean().sel(month=field.time.dt.month % 4)
    ).values
    expected = np.tensordot(rotated.scores(normalized=True).values.conj().T, anomalies, 1) / 59
    assert_allclose(rotated.components("regression"), expected, atol=1e-9)
    if kind == "real":
        assert_signs(rotated.components_)


@pytest.mark.parametrize("method", ["varimax", "quartimax"])
def test_what_each_scaling_keeps(method):
    eof = fp.EOF(5).fit(FIELD)
    by = {name: fp.rotate(eof, method, scaling=name) for name in ("sqrt", "unit", "inverse")}
    assert_allclose(by["unit"].components_ @ by["unit"].components_.T, np.eye(5), atol=1e-12)
    for name in ("sqrt", "inverse"):
        assert_allclose(by[name].phi_, np.eye(5), atol=1e-12)
    for name in ("sqrt", "unit"):
        assert by[name].explained_variance_.sum() == pytest.approx(eof.explained_variance_.sum())


@each_method
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("length", [12, 600])
def test_a_perfect_structure_is_found(method, dtype, length):
    rng = np.random.default_rng(0)
    simple = np.eye(4)[np.arange(length) % 4] * (normal(rng, (length, 1), dtype) + 3) * [4, 3, 2, 1]
    mixing = np.linalg.qr(normal(rng, (4, 4), dtype))[0]
    if method in ("oblimin", "quartimin"):
        mixing = mixing + 0.2 * rng.standard_normal((4, 4))
        mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    found = fp.rotate_loadings(simple @ mixing, method)
    assert_allclose(abs(found.loadings), abs(simple), atol=1e-5)
    assert_allclose(abs(found.phi), abs(mixing @ mixing.conj().T), atol=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.3, 1])
@pytest.mark.parametrize("is_oblimin", [False, True])
def test_moments_give_the_same_gradient(gamma, is_oblimin):
    rng = np.random.default_rng(0)
    A, B = rng.standard_normal((5000, 5)), rng.standard_normal((3, 5, 5))
    direct, short = (
        make(A, gamma, is_oblimin)
        for make in (rotation._direct_slope, rotation._slope_from_moments)
    )
    assert_allclose(short(B), direct(B), rtol=1e-9)


def test_restarts_leave_a_stationary_start_and_local_optima():
    A = np.array([[1, 1], [1, 1], [1, -1], [1, -1]]) / 2
    assert varimax(fp.rotate_loadings(A, restarts=0).loadings) == 0
    assert varimax(fp.rotate_loadings(A).loadings) == pytest.approx(1 / 8)
    gains = []
    for seed in range(8):
        A = np.random.default_rng(seed).standard_normal((40, 8))
        once, often = (
            varimax(fp.rotate_loadings(A, kaiser=False, restarts=n).loadings) for n in (0, 10)
        )
        gains.append(often / once - 1)
    assert min(gains) > -1e-12
    assert max(gains) > 0.005


def test_loadings_keep_their_labels_and_mask():
    eof = fp.EOF(3).fit(FIELD)
    A = eof.components() * eof.explained_variance() ** 0.5
    found = fp.rotate_loadings(A).loadings
    assert found.dims == A.dims
    assert_allclose(
        found / np.sqrt((found**2).sum(["lat", "lon"])), fp.rotate(eof).components(), atol=1e-7
    )
    frame = pd.DataFrame(A.values[:, 0].T, list("abcdefgh"), ["F1", "F2", "F3"])
    assert fp.rotate_loadings(frame).loadings.index.equals(frame.index)


@pytest.mark.parametrize("options", [{}, {"method": "promax", "modes": [2, 3]}])
def test_each_resample_is_rotated(options):
    rows = np.sort(np.random.default_rng(0).integers(60, size=(4, 60)))
    rotated = fp.rotate(fp.EOF(0.5, standardize=True).fit(FIELD), **options)
    model = fp.Rotated(fp.EOF(int(rotated._chosen_modes.max()) + 1, standardize=True), **options)
    found = fp.bootstrap(rotated, FIELD, indices=rows)
    expected = [model.fit(FIELD[i]).explained_variance_[::-1] for i in rows]
    assert_allclose(np.sort(found.explained_variance.replicates), expected, rtol=1e-6)


def test_save_load_rotate_and_project(tmp_path):
    eof = fp.EOF(4, detrend=True).fit(FIELD)
    rotated = fp.rotate(eof, "oblimin", gamma=-0.2, modes=range(1, 4))
    for name, model in [("plain", eof), ("rotated", rotated)]:
        fp.save(model, tmp_path / name)
    again = fp.rotate(fp.load(tmp_path / "plain"), "oblimin", gamma=-0.2, n_modes=3)
    for model in (again, fp.load(tmp_path / "rotated")):
        xr.testing.assert_identical(model.transform(FIELD), rotated.transform(FIELD))
        assert model.summary() == rotated.summary()
        assert fp.bootstrap(model, FIELD, 3).n_resamples == 3
    assert "with Kaiser normalisation" in rotated.summary()
    assert "cumulative" not in rotated.summary()


def test_probabilistic_pca_rotates_as_its_axes_do():
    X = FIELD.values[:, 0]
    found, expected = (fp.rotate(model(3).fit(X)).transform(X) for model in (fp.PPCA, fp.PCA))
    assert_allclose(signed_like(found, expected), expected, atol=1e-7)


EOF = fp.EOF(4).fit(FIELD)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.rotate(EOF, n_modes=5), "from 1 to 4.*Fit more modes"),
        (lambda: fp.rotate(EOF, modes=[0, 1]), "modes must be distinct numbers from 1 to 4"),
        (lambda: fp.rotate(EOF, modes=[1, 2], n_modes=2), "not both"),
        (lambda: fp.rotate(EOF, "equamax"), "method must be one of"),
        (lambda: fp.rotate(EOF, scaling="none"), "scaling must be one of"),
        (lambda: fp.rotate(EOF, gamma=0.2), "'oblimin' only"),
        (lambda: fp.rotate(EOF, restarts=-1), "restarts must be"),
        (lambda: fp.rotate(fp.EOF()), "not fitted"),
        (lambda: fp.rotate(EOF.components_), "fp.rotate_loadings"),
        (lambda: fp.rotate(fp.rotate(EOF)), "must be an unrotated"),
        (lambda: fp.rotate_loadings(EOF.components_), "transpose it"),
        (lambda: fp.rotate_loadings([[1, np.nan], [0, 1], [1, 0]]), "contains NaN"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
