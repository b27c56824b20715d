import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import xarray as xr
from numpy.testing import assert_allclose
from refits import draw
from sklearn.base import clone
from sklearn.cross_decomposition import PLSSVD
from support import centred, make_field, signed_like

import fastpca as fp


def coupled(samples, first, second, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((samples, 3)) * [3, 2, 1]
    return [
        shared @ rng.standard_normal((3, size)) + 2 * rng.standard_normal((samples, size)) + 9
        for size in (first, second)
    ]


SHAPES = [(40, 90, 70), (200, 8, 5), (60, 6, 150)]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)
each_model = pytest.mark.parametrize(
    "model", [fp.MaxCovariance(3), fp.CCA(3), fp.RDA(3), fp.CCA(3, ridge=0.3)], ids=repr
)


@each_shape
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_maximum_covariance_is_the_svd_of_the_cross_covariance(shape, dtype):
    X, y = (each.astype(dtype) for each in coupled(*shape))
    model, cross = fp.MaxCovariance(4).fit(X, y), centred(X).T @ centred(y) / (len(X) - 1)
    values = scipy.linalg.svdvals(cross)
    assert_allclose(model.singular_values_, values[:4], rtol=1e-8)
    assert_allclose(
        model.squared_covariance_fraction_, values[:4] ** 2 / (values @ values), rtol=1e-8
    )
    u, v = model.components()
    assert_allclose(u @ cross @ v.T, np.diag(values[:4]), atol=1e-6 * values[0])
    for found, expected in zip(
        model.transform(X, y),
        PLSSVD(4, scale=False).fit_transform(X.astype(float), y.astype(float)),
        strict=True,
    ):
        assert_allclose(signed_like(found, expected), expected, atol=1e-3)


@each_shape
@each_model
@pytest.mark.parametrize("method", [None, "varimax", "promax"])
def test_maps_and_predictions_equal_their_definitions(shape, model, method):
    data = coupled(*shape)
    model = clone(model).set_params(standardize=(True, False)).fit(*data)
    model = fp.rotate(model, method, n_modes=2) if method else model
    scores, count = model.scores(normalized=True), model.n_components_
    assert_allclose(model.correlations_, np.corrcoef(scores[0].T, scores[1].T).diagonal(count))
    for index, field in enumerate(data):
        assert_allclose(centred(field) @ model.coefficients()[index].T, scores[index], atol=1e-6)
        for maps, series in [
            (model.homogeneous_patterns(), index),
            (model.heterogeneous_patterns(), 1 - index),
        ]:
            assert_allclose(
                maps[index], np.corrcoef(scores[series].T, field.T)[:count, count:], atol=1e-8
            )
    fitted = scores[0] @ np.linalg.lstsq(scores[0], centred(data[1]))[0]
    assert_allclose(model.predict(data[0]), fitted + data[1].mean(axis=0), atol=1e-5)
    assert_allclose(centred(data[0]) @ model.coef_.T, fitted, atol=1e-5)
    assert model.score(*data) == pytest.approx((fitted**2).sum() / (centred(data[1]) ** 2).sum())
    again = model.transform(*model.inverse_transform(*model.scores()))
    assert_allclose(again, model.scores(), atol=1e-6)


@each_model
def test_a_rotation_keeps_the_prediction(model, tmp_path):
    X, y = coupled(*SHAPES[0])
    model = clone(model).fit(X, y)
    fp.save(fp.rotate(model), tmp_path / "model")
    rotated = fp.load(tmp_path / "model")
    assert_allclose(rotated.predict(X), model.predict(X))
    if repr(model) == "CCA(n_components=3)":
        assert_allclose(np.corrcoef(rotated.scores()[0].T), np.eye(3), atol=1e-9)


def test_signs_units_and_the_scree():
    X, y = coupled(*SHAPES[1])
    model = fp.rotate(fp.MaxCovariance(3).fit(X, y), "promax")
    turned = model.oriented(-model.x_.components_[0], modes=1)
    assert_allclose(turned.scores()[1], model.scores()[1] * [-1, 1, 1])
    assert_allclose(turned.predict(X), model.predict(X))
    plain, tiny = (fp.MaxCovariance(3).fit(X * unit, y * unit) for unit in (1, 1e-100))
    assert_allclose(tiny.squared_covariance_fraction_, plain.squared_covariance_fraction_)
    null = fp.permutation_test(plain, (X, y), 20)
    lines = fp.plot.scree(plain, errors=fp.bootstrap(plain, (X, y), 9), null=null).axes[0].lines
    assert_allclose([line.get_ydata() for line in lines], [plain.singular_values_, null.threshold])


def test_a_short_record_gives_no_trivial_correlations():
    X, y = np.random.default_rng(0).standard_normal((2, 50, 200))
    model = fp.CCA().fit(X, y)
    assert model.correlations_[0] < 0.75
    assert "in 7 principal components" in model.summary()
    expected = fp.CCA().fit(*(fp.PCA(7).fit_transform(each) for each in (X, y)))
    assert_allclose(model.correlations_, expected.correlations_)
    for trivial in (fp.CCA(n_pcs=None), fp.CCA(n_pcs=25), fp.RDA(n_pcs=None)):
        with pytest.raises(ValueError, match="fit perfectly"):
            trivial.fit(X, y)


def test_ridge_leads_from_correlation_to_covariance():
    X, y = coupled(*SHAPES[0])
    shrunk = [
        0.6 * S + 0.4 * S.trace() / len(S) * np.eye(len(S)) for S in (np.cov(X.T), np.cov(y.T))
    ]
    roots = [np.linalg.inv(np.linalg.cholesky(S)) for S in shrunk]
    weights = roots[0].T @ np.linalg.svd(roots[0] @ centred(X).T @ centred(y) @ roots[1].T)[0][:, 0]
    assert abs(
        np.corrcoef(fp.CCA(1, ridge=0.4).fit(X, y).scores()[0][:, 0], X @ weights)[0, 1]
    ) == pytest.approx(1)
    assert_allclose(
        fp.CCA(ridge=1).fit(X, y).scores()[1], fp.MaxCovariance().fit(X, y).scores()[1], atol=1e-8
    )


def test_reduced_rank_regression_of_full_rank_is_least_squares():
    X, y = coupled(*SHAPES[1])
    X *= np.logspace(-3, 3, 8)
    assert_allclose(
        fp.RDA(None).fit(X, y).coef_.T, np.linalg.lstsq(centred(X), centred(y))[0], rtol=1e-7
    )
    assert fp.RDA(1).fit(X, y[:, 0]).predict(X).shape == (200,)


@each_shape
@each_model
@pytest.mark.parametrize(
    ("standardize", "method"),
    [(False, None), (True, None), (False, "varimax"), ((False, True), "promax")],
)
def test_each_resample_equals_a_refit(shape, model, standardize, method):
    X, y = coupled(*shape)

    def fit(rows):
        fitted = clone(model).set_params(standardize=standardize).fit(X[rows], y[rows])
        return fp.rotate(fitted, method) if method else fitted

    fitted, rows = fit(slice(None)), draw(len(X), 4)
    found, refits = fp.bootstrap(fitted, (X, y), indices=rows), [fit(i) for i in rows]
    for name in ("singular_values", "correlations"):
        assert_allclose(
            np.sort(getattr(found, name).replicates),
            np.sort([getattr(each, f"{name}_") for each in refits]),
            rtol=1e-5,
        )
    own, maps = np.hstack(fitted.components()), []
    for each in refits:
        cosines = own @ (theirs := np.hstack(each.components())).T
        order = scipy.optimize.linear_sum_assignment(-(cosines**2))[1]
        maps.append(theirs[order] * np.sign(cosines[range(3), order])[:, None])
    errors = np.hstack([each.standard_error for each in found.components])
    assert_allclose(errors, np.std(maps, axis=0, ddof=1), atol=1e-5)


FIRST, SECOND = make_field(60), make_field(60, longitudes=6).roll(time=2)
MONTH_ENDS = SECOND.assign_coords(time=pd.date_range("2000", periods=60, freq="ME"))


def by_position(first, second, **options):
    return fp.MaxCovariance(pair_by="position", **options).fit(first, second).singular_values_


@pytest.mark.parametrize(
    "second",
    [SECOND, SECOND[::-1], MONTH_ENDS, SECOND.convert_calendar("noleap"), SECOND.rename(time="t")],
    ids=["same", "reversed", "month ends", "no leap", "renamed"],
)
@pytest.mark.parametrize("lag", [0, 2, -1])
def test_samples_pair_by_their_dates(second, lag):
    model = fp.MaxCovariance(lag=lag).fit(FIRST[5:50], second)
    assert_allclose(model.singular_values_, by_position(FIRST[5:50], SECOND[5 + lag : 50 + lag]))
    assert "45 samples, paired by month" in model.summary()
    assert model.scores()[0].indexes["time"].equals(FIRST.indexes["time"][5:50])


def test_empty_steps_leave_both_sides():
    first, second = FIRST.copy(), SECOND.copy()
    first[3], second[8] = np.nan, np.nan
    kept = np.delete(np.arange(60), [3, 8])
    model = fp.MaxCovariance().fit(first, second)
    assert_allclose(model.singular_values_, by_position(FIRST[kept], SECOND[kept]))
    assert fp.bootstrap(model, (first, second), 5).method == "circular"


def test_members_frames_and_days():
    runs = [
        xr.concat([each, each.roll(time=9)], pd.Index(["a", "b"], name="run"))
        for each in (FIRST, SECOND)
    ]
    model = fp.MaxCovariance(lag=1).fit(
        runs[0], runs[1][::-1].transpose("time", ...), dim=["run", "time"]
    )
    flat = [each.values.reshape(118, -1) for each in (runs[0][:, :-1], runs[1][:, 1:])]
    weights = tuple(side.weights_ for side in (model.x_, model.y_))
    assert_allclose(model.singular_values_, by_position(*flat, weights=weights))
    X, y = coupled(60, 4, 3)
    for labels, others in [
        ([f"s{i}" for i in range(60)], None),
        (pd.date_range("2001", periods=60), pd.date_range("2001-01-01 12:00", periods=60)),
    ]:
        frames = (
            pd.DataFrame(X, labels),
            pd.DataFrame(y, labels if others is None else others)[:9:-1],
        )
        assert_allclose(
            fp.MaxCovariance().fit(*frames).singular_values_, by_position(X[10:], y[10:])
        )


def test_a_forecast_gets_the_cycle_and_trend_of_its_target():
    steps = xr.DataArray(np.arange(60), dims="time")
    second = FIRST.shift(time=3)[:, :2] + 10 * FIRST.time.dt.month + steps
    model = fp.RDA(None, lag=3, anomalies=12, detrend=True, n_pcs=None, weights=None).fit(
        FIRST[:, :2], second
    )
    assert_allclose(model.predict(FIRST[:57, :2]), second[3:], atol=0.1)
    assert model.score(FIRST[:, :2], second) > 0.999


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.CCA().fit(FIRST, SECOND.values), "not labelled alike"),
        (lambda: fp.CCA().fit(FIRST[:30], SECOND[30:]), "only 0 samples in common"),
        (lambda: fp.CCA(pair_by="label").fit(FIRST, MONTH_ENDS), "only 0 samples in common"),
        (lambda: fp.CCA().fit(FIRST.values, SECOND.values[1:]), "cannot be paired by position"),
        (lambda: fp.CCA().fit(FIRST, SECOND.resample(time="10D").ffill()), "different frequencies"),
        (lambda: fp.CCA(pair_by="year").fit(FIRST, SECOND[1:]), "several samples with one year"),
        (lambda: fp.CCA().fit(FIRST), "requires y"),
        (lambda: fp.CCA(ridge=2).fit(FIRST, SECOND), "ridge must be"),
        (lambda: fp.CCA(4, n_pcs=3).fit(FIRST, SECOND), "at most 3"),
        (lambda: fp.CCA(detrend=(True,)).fit(FIRST, SECOND), "tuple of two"),
        (lambda: fp.bootstrap(fp.CCA().fit(FIRST, SECOND), FIRST, SECOND), r"as \(X, y\)"),
        (
            lambda: fp.bootstrap(fp.CCA().fit(FIRST, SECOND), (FIRST, SECOND * 2)),
            "y is not the data",
        ),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
