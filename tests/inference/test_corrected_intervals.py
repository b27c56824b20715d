"""The default intervals, against closed forms and plain NumPy. `calibration` measures coverage."""

import numpy as np
import pytest
import scipy.optimize
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from refits import autoregression

import fastpca as fp
from fastpca.inference import corrections
from fastpca.numerics import persistence
from fastpca.numerics.corrected_intervals import append_run_means, restore_order
from fastpca.numerics.spiked_model import EigenvalueWindows, estimate_spikes

FUNCTIONS = {
    "bootstrap": lambda model, X: fp.bootstrap(model, X, 5),
    "leave_one_out": fp.leave_one_out,
    "normal_theory": fp.normal_theory,
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def draw_spiked(n_samples, n_features, spikes, seed=0):
    variances = np.r_[spikes, np.ones(n_features - len(spikes))]
    return np.random.default_rng(seed).standard_normal((n_samples, n_features)) * variances**0.5


def test_spike_map_and_slope_match_the_white_noise_formulas():
    n_samples, n_features, spike = 400, 800, 6.0
    ratio = n_features / n_samples
    noise = draw_spiked(n_samples, n_features, [])
    bulk = np.linalg.eigvalsh(noise @ noise.T / n_samples)[:0:-1]
    eigenvalues = np.r_[spike + ratio * spike / (spike - 1), bulk]
    assert_allclose(estimate_spikes(eigenvalues, n_samples, np.ones((1, n_samples))), spike, 0.01)
    windows = EigenvalueWindows(eigenvalues[:5] / eigenvalues.sum(), n_samples, n_samples)
    assert_allclose(windows.compute_slopes(), 1 - ratio / (spike - 1) ** 2, 0.02)


@pytest.mark.parametrize("run_length", [2, 3, 4, 5])
def test_tie_statistics_hold_their_size(run_length):
    X = np.random.default_rng(0).standard_normal((1500, 200, run_length))
    spectra = np.linalg.eigvalsh(X.mT @ X)[:, ::-1]
    statistics = [
        EigenvalueWindows(values / values.sum(), run_length, 200).compute_tie_statistics(run_length)
        for values in spectra
    ]
    assert_allclose(np.mean(np.array(statistics)[:, 0] > 1), 0.05, 0, 0.015)


def test_restore_order_is_isotonic_regression():
    values = np.array([3.0, 1.0, 4.0, 2.0])
    runs = [(start, stop) for start in range(4) for stop in range(start + 2, 5)]
    expected = scipy.optimize.isotonic_regression(values, increasing=False).x
    assert_allclose(restore_order(append_run_means(values, 4, runs), runs)[:4], expected)


def test_truncation_factors_match_a_toeplitz_matrix():
    covariance = 0.5 ** abs(np.subtract.outer(np.arange(60), np.arange(60)))
    contrasts = np.kron(np.eye(10), np.full(6, 1 / 6)) - 1 / 60
    expected = covariance.mean() / (np.trace(contrasts @ covariance @ contrasts.T) / 90)
    assert_allclose(persistence.compute_truncation_factors(np.array([0.5]), 6, 60), expected)


def test_autocorrelation_of_a_second_order_process_gives_its_variance_inflation():
    denominator = [1, -1.5, 0.7]
    response = scipy.signal.lfilter([1], denominator, np.eye(1, 300)[0])
    covariances = np.correlate(response, response, "full")
    noise = np.random.default_rng(0).standard_normal((20_000, 1))
    series = scipy.signal.lfilter([1], denominator, noise, axis=0)
    actual = persistence.compute_mean_inflation(
        persistence.estimate_autocorrelations(series, 8) ** 2
    )
    assert_allclose(actual, covariances @ covariances / covariances.max() ** 2, 0.06)


@each_function
def test_wide_estimates_are_near_those_of_the_true_component(function):
    X = draw_spiked(150, 1500, [30.0])
    result = function(fp.PCA(1).fit(X), X)
    assert result.explained_variance.estimate > 1.25 * X[:, 0].var(ddof=1)
    assert_allclose(result.explained_variance.bias_corrected, X[:, 0].var(ddof=1), 0.04)
    assert abs(result.components.estimate[0, 0]) < 0.9
    assert_allclose(abs(result.components.bias_corrected[0, 0]), 1, 0.02)


def test_bias_corrected_variance_is_the_plain_jackknife():
    X = draw_spiked(40, 90, [60.0])
    deleted = [np.linalg.eigvalsh(np.cov(np.delete(X, row, axis=0).T))[-1] for row in range(40)]
    model = fp.PCA(1).fit(X)
    expected = 40 * model.explained_variance_ - 39 * np.mean(deleted)
    for result in (fp.bootstrap(model, X, 5), fp.leave_one_out(model, X)):
        assert_allclose(result.explained_variance.bias_corrected, expected, 1e-8)


@each_function
def test_modes_inside_the_bulk_have_a_reason_and_no_interval(function):
    X = draw_spiked(100, 100, [20.0, 6.0])
    result = function(fp.PCA(4).fit(X), X)
    for statistic in (
        result.explained_variance,
        result.explained_variance_ratio,
        result.components,
    ):
        assert statistic.reasons == [None, None, corrections.IN_BULK, corrections.IN_BULK]
        for values in (*statistic.interval(), statistic.bias_corrected):
            assert np.isfinite(values[:2]).all()
            assert np.isnan(values[2:]).all()
    assert result.summary().splitlines()[-1].endswith(corrections.IN_BULK)


@each_function
def test_tied_modes_have_intervals_for_variances_but_not_loadings(function):
    X = draw_spiked(400, 12, [9.0, 9.0])
    result = function(fp.PCA(2).fit(X), X)
    lower, upper = result.explained_variance.interval()
    assert (lower < 9).all()
    assert (upper > 9).all()
    assert result.components.reasons == [corrections.MIXED] * 2


@each_function
def test_an_outlier_has_no_interval(function):
    X = draw_spiked(60, 8, [])
    X[7] *= 50
    assert function(fp.PCA(1).fit(X), X).explained_variance.reasons == [corrections.LOCALIZED]


def test_two_blocks_give_no_interval():
    X = draw_spiked(60, 3, [9.0])
    result = fp.bootstrap(fp.PCA(1).fit(X), X, 5, block_length=30)
    assert result.components.reasons == [corrections.TOO_FEW_GROUPS]
    assert np.isnan(result.explained_variance.interval()).all()


@each_function
@pytest.mark.parametrize("model_type", [fp.PCA, fp.EOF])
@pytest.mark.parametrize("spikes", [[40, 36, 32], [90, 12, 6]], ids=["tied", "separated"])
@pytest.mark.parametrize("n_features", [20, 200])
def test_mode_1_does_not_depend_on_n_components(function, model_type, spikes, n_features):
    X = draw_spiked(120, n_features, spikes)
    X[:, 2] = autoregression(np.random.default_rng(1), 120, 0.8) * spikes[2] ** 0.5
    one, many = (function(model_type(count).fit(X), X) for count in (1, 12))
    assert np.isfinite(one.explained_variance.bias_corrected).all()
    for name in ("explained_variance", "explained_variance_ratio", "components"):
        actual, expected = (
            np.array(getattr(result, name).interval())[:, 0] for result in (one, many)
        )
        assert_allclose(actual, expected, 1e-5, 1e-8)


def test_percentile_interval_of_mode_1_does_not_depend_on_n_components():
    X = draw_spiked(400, 8, [9, 8.5])
    X[:, 2] = autoregression(np.random.default_rng(1), 400, 0.9) * 2
    one, many = (fp.bootstrap(fp.EOF(count).fit(X), X, 50) for count in (1, 3))
    assert one.block_length == many.block_length > 1
    limits = [
        np.array(result.explained_variance.interval(0.9, "percentile")) for result in (one, many)
    ]
    assert_allclose(limits[0][:, 0], limits[1][:, 0])


@pytest.mark.parametrize("method", ["rows", "residual"])
def test_default_intervals_do_not_depend_on_the_resamples(method):
    X = draw_spiked(150, 20, [30.0, 8.0])
    model = fp.PCA(2).fit(X)
    actual, expected = fp.bootstrap(model, X, 40, method=method), fp.bootstrap(model, X, 2)
    assert_allclose(actual.explained_variance.interval(), expected.explained_variance.interval())
    assert_allclose(actual.components.interval(0.8), expected.components.interval(0.8), 0, 1e-9)
    assert_array_equal(actual.mixed, expected.mixed)


def test_clustered_indices_widen_the_interval():
    X = draw_spiked(100, 3, [16.0]).repeat(9, axis=0)
    clusters = np.random.default_rng(0).integers(100, size=(300, 100, 1))
    indices = (9 * clusters + np.arange(9)).reshape(300, -1)
    model = fp.PCA(1).fit(X)
    actual = fp.bootstrap(model, X, indices=indices).explained_variance.interval()
    expected = fp.leave_one_out(fp.PCA(1).fit(X[::9]), X[::9]).explained_variance.interval()
    assert_allclose(actual, expected, 0.06)


def test_frequencies_give_the_interval_of_repeated_rows():
    X, counts = draw_spiked(60, 4, [16.0]), np.arange(60) % 7 * 5
    model, repeated = fp.PCA(1).fit(X, sample_weight=counts), X.repeat(counts, axis=0)
    actual = fp.bootstrap(model, X, 2, sample_weight=counts, weight_type="frequency")
    expected = fp.leave_one_out(fp.PCA(1).fit(repeated), repeated).explained_variance
    assert_allclose(actual.explained_variance.bias_corrected, expected.bias_corrected, 1e-3)
    assert_allclose(actual.explained_variance.interval(), expected.interval(), 0.03)


@each_function
def test_variance_absorbed_by_a_seasonal_cycle_is_restored(function):
    estimates = []
    for seed in range(25):
        X = draw_spiked(60, 2, [100.0], seed)
        result = function(fp.EOF(1, anomalies=12).fit(X), X).explained_variance
        estimates.append(np.r_[result.estimate, result.bias_corrected] / X[:, 0].var(ddof=1))
    assert_allclose(np.mean(estimates, axis=0), [48 / 59, 1], 0.05)


def test_normal_theory_without_data_is_near_the_chi_squared_interval():
    model = fp.PCA().fit_covariance(np.diag([10, 1e-3]), n_samples=201)
    expected = 10 * 200 / scipy.stats.chi2.ppf([0.975, 0.025], 200)
    assert_allclose(
        np.array(fp.normal_theory(model).explained_variance.interval())[:, 0], expected, 2 / 200
    )


@pytest.mark.parametrize("model_type", [fp.PCA, fp.EOF])
def test_normal_theory_of_a_tall_heavy_tailed_table_matches_the_jackknife(model_type):
    scales = np.random.default_rng(1).chisquare(8, (900, 1)) ** -0.5
    X = np.c_[scales * draw_spiked(900, 40, [30.0, 10.0]), np.zeros(900)] + 5
    model = model_type(2).fit(X)
    actual, expected = fp.normal_theory(model, X), fp.leave_one_out(model, X)
    for name in ("explained_variance", "explained_variance_ratio", "components"):
        widths = [
            np.ptp(getattr(result, name).interval(), axis=0).reshape(2, -1).mean(axis=1)
            for result in (actual, expected)
        ]
        assert_allclose(*widths, 0.1)


def test_standard_interval_is_symmetric_around_the_estimate():
    X = draw_spiked(50, 100, [30.0])
    variance = fp.leave_one_out(fp.PCA(1).fit(X), X).explained_variance
    expected = scipy.stats.t.interval(0.95, 49, variance.estimate, variance.standard_error)
    assert_allclose(variance.interval(method="standard"), expected)
    with pytest.raises(ValueError, match="method must be one of"):
        variance.interval(method="bca")


@each_function
def test_share_of_the_only_mode_is_one(function):
    X = np.outer(np.random.default_rng(0).standard_normal(40), [1, 2, 3])
    assert_allclose(function(fp.PCA(1).fit(X), X).explained_variance_ratio.interval(), 1, 1e-7)


def test_figures_name_the_reason():
    X = draw_spiked(100, 30, [20.0])
    model = fp.EOF(2).fit(X)
    result = fp.bootstrap(model, X, 5)
    axes = fp.plot.scree(model, errors=result).axes[0]
    assert axes.get_legend_handles_labels()[1][-1] == f"no interval: {corrections.IN_BULK}"
    assert axes.collections[1].get_offsets().tolist() == [[2, model.explained_variance_[1]]]
    titles = [axes.get_title("left") for axes in fp.plot.modes(model, errors=result).axes]
    assert sum(corrections.IN_BULK in title for title in titles) == 1
