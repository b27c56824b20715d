"""Empirical cut-offs and control limits."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import stats
from support import BACKENDS, make_field

import fastpca as fp
from fastpca.backends.host import NumpyBackend
from fastpca.inference.diagnostics.held_out import compute_held_out_distances
from fastpca.inference.diagnostics.tail_model import fit_tail_model
from fastpca.inference.sample import Sample


def make_table(n_samples, n_features, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((n_samples, 2)) * [3, 2] @ rng.standard_normal((2, n_features))
    return signal + rng.standard_normal((n_samples, n_features)) + 1


def get_limits(chart):
    return [chart.t2_limit, chart.spe_limit]


@pytest.mark.parametrize(
    "distribution", [stats.chi2(2), stats.chi2(300), stats.f(3, 8)], ids=["chi2", "narrow", "f"]
)
@pytest.mark.parametrize("may_be_contaminated", [False, True])
def test_tail_model_recovers_a_quantile(distribution, may_be_contaminated):
    values = distribution.rvs(50_000, random_state=0)
    model = fit_tail_model(values, may_be_contaminated=may_be_contaminated)
    limit = model.compute_limit(0.975)
    assert distribution.sf(limit) == pytest.approx(0.025, rel=0.1)
    assert model.compute_p_values(np.array(limit)) == pytest.approx(0.025)


@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.3])
def test_tail_model_ignores_a_group_of_outliers(fraction):
    scores = np.random.default_rng(0).standard_normal((2000, 3))
    scores[: round(fraction * len(scores)), 0] += 8
    model = fit_tail_model((scores**2).sum(axis=1), may_be_contaminated=True)
    assert model.compute_limit(0.975) == pytest.approx(stats.chi2(3).ppf(0.975), rel=0.15)


def test_repeated_rows_do_not_make_all_others_outliers():
    X = np.vstack([np.zeros((300, 6)), make_table(200, 6) - 1])
    assert fp.outliers(fp.PCA(2).fit(X), X).regular.mean() > 0.85


def test_a_batch_that_is_displaced_as_a_whole_is_flagged():
    X = make_table(200, 6)
    model = fp.PCA(2).fit(X)
    assert not fp.outliers(model, X + 100 * model.components_[0]).regular.any()


@pytest.mark.parametrize(
    ("shape", "options", "tolerance"),
    [
        ((60, 8), {}, 1e-9),
        ((60, 8), {"standardize": True}, 1e-9),
        ((60, 8), {"center": False, "ddof": 0}, 1e-9),
        ((40, 300), {}, 1e-9),
        ((40, 300), {"center": False}, 1e-9),
        ((40, 300), {"standardize": True}, 0.05),
        ((600, 450), {}, 1e-4),
    ],
    ids=str,
)
def test_held_out_distances_match_refits(shape, options, tolerance):
    X, expected_t2, expected_spe = make_table(*shape), [], []
    for rows in np.split(np.arange(len(X)), 5):
        model = fp.PCA(2, **options).fit(np.delete(X, rows, axis=0))
        scores = model.transform(X[rows])
        residuals = (X[rows] - model.inverse_transform(scores)) / model.scale_
        expected_t2.extend(scores**2 @ (1 / model.explained_variance_))
        expected_spe.extend((residuals**2).sum(axis=1))
    with NumpyBackend(X.size) as backend:
        prepared = Sample(fp.PCA(2, **options).fit(X), X).prepare(backend)
        actual = compute_held_out_distances(prepared, 2, len(X))
    assert_allclose(actual.t2, expected_t2, rtol=tolerance, atol=tolerance)
    assert_allclose(actual.spe, expected_spe, rtol=tolerance)


@pytest.mark.parametrize("shape", [(4000, 6), (30, 200)], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("container", ["sparse", "dask", "float32", *BACKENDS])
def test_limits_do_not_depend_on_the_container(shape, standardize, container):
    X = make_table(*shape)
    model = fp.PCA(2, standardize=standardize)
    expected = get_limits(fp.control_chart(model.fit(X), X, X[:3]))
    if container == "sparse":
        data = scipy.sparse.csr_array(X)
    elif container == "dask":
        data = pytest.importorskip("dask.array").from_array(X, chunks=(shape[0] // 3, 50))
    elif container == "float32":
        data = X.astype(np.float32)
    else:
        data = X
        model.set_params(backend=container)
    assert_allclose(get_limits(fp.control_chart(model.fit(data), data, X[:3])), expected, 1e-4)


@pytest.mark.parametrize("month_count", [48, 480])
def test_limits_of_a_field_follow_the_order_of_time(month_count):
    field = make_field(month_count)
    field[5] = np.nan
    shuffled = field.isel(time=np.random.default_rng(0).permutation(month_count))
    actual, expected = (
        get_limits(fp.control_chart(fp.EOF(2, standardize=True).fit(data), data, field[:3]))
        for data in (shuffled, field)
    )
    assert_allclose(actual, expected, 1e-6)


def test_limits_allow_for_a_fitted_seasonal_cycle():
    rng, template, rates = np.random.default_rng(0), make_field(120), []
    for _ in range(20):
        signal = rng.normal(0, 3, (120, 1, 1))
        field = template.copy(data=signal + rng.standard_normal(template.shape))
        model = fp.EOF(1, anomalies="month").fit(field[:60])
        chart = fp.control_chart(model, field[:60], field[60:], level=0.95)
        rates.append([(chart.t2 > chart.t2_limit).mean(), (chart.spe > chart.spe_limit).mean()])
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.025)


@pytest.mark.parametrize("shape", [(50, 2), (50, 5), (20, 80)], ids=str)
def test_data_without_residuals_raise_no_spe_alarm(shape):
    X = make_table(shape[0], 2) @ np.random.default_rng(0).standard_normal((2, shape[1]))
    chart = fp.control_chart(fp.PCA(2).fit(X), X, X[:10])
    assert (chart.spe <= chart.spe_limit).all()
    assert chart.spe_limit < 1e-15


def test_a_class_of_simca_has_acceptance_limits():
    X, classes = make_table(2000, 10), np.repeat([0, 1], 1000)
    X[1000:] += 10 * np.eye(10)[0]
    model = fp.SIMCA(2).fit(X[::2], classes[::2])
    alarms = fp.control_chart(model.models_[0], X[:1000:2], X[1::2]).alarms
    assert alarms[:500].mean() < 0.06
    assert alarms[500:].all()


def test_few_new_samples_of_an_overfitted_model_get_no_p_value():
    X = make_table(33, 20)
    with pytest.warns(UserWarning, match="d4_p_value is NaN.*control_chart"):
        result = fp.outlier_statistics(fp.PCA().fit(X[:30]), X[30:])
    assert np.isnan(result.d4_p_value).all()


def test_invalid_arguments_are_rejected():
    X = make_table(30, 4)
    model = fp.PCA(2).fit(X)
    for function in (fp.outliers, fp.control_chart, fp.outlier_statistics):
        with pytest.raises(ValueError, match="method"):
            function(fp.PCA().fit(X), X, method="normal")
    for new in (None, X):
        with pytest.raises(ValueError, match="not the data"):
            fp.control_chart(model, 2 * X, new)
    with pytest.raises(ValueError, match="X is None"):
        fp.control_chart(model, None, X)
