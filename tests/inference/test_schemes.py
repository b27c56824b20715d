"""What is drawn, and whether the intervals then cover."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from refits import assert_same_values, autoregression, draw, falling
from support import BACKENDS, import_or_mock, make_field, outside_data

import fastpca as fp
from fastpca.numerics import persistence

pl = import_or_mock("polars")

SPREADS = np.array([3, 1.5, 0.7])


def errors(boot):
    return np.asarray(boot.explained_variance.standard_error)


@pytest.mark.parametrize("method", ["rows", "circular", "stationary", "residual"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_seed_gives_the_same_resamples_everywhere(method, backend):
    X = falling(150, 200)
    options = {
        "method": method,
        "block_length": 7 if method in ("circular", "stationary") else None,
    }

    def replicates(name, threads, size, seed=3):
        with fp.config(threads=threads, backend=name):
            boot = fp.bootstrap(fp.PCA(2).fit(X), X, size, random_state=seed, **options)
        return boot.explained_variance.replicates

    found = replicates(backend, 3, 12)
    assert_array_equal(found, replicates(backend, 3, 12))
    assert_allclose(found[:5], replicates("numpy", 1, 5), 1e-8)
    assert not np.allclose(found[:5], replicates("numpy", 1, 5, seed=4))


def test_intervals_cover_with_independent_rows():
    rng, hits = np.random.default_rng(0), {"percentile": [], "basic": [], "bca": []}
    truths = SPREADS**2, SPREADS**2 / (SPREADS @ SPREADS), 0
    for seed in range(250):
        X = rng.standard_normal((200, 3)) * SPREADS
        boot = fp.bootstrap(fp.PCA().fit(X), X, 300, level=0.9, random_state=seed)
        for method, found in hits.items():
            parts = boot.explained_variance, boot.explained_variance_ratio, boot.components
            ends = [np.array(each.interval(method=method)) for each in parts]
            ends[2] = ends[2][:, [0, 0, 1], [1, 2, 2]]
            found.append(
                [(low < x) & (x < high) for x, (low, high) in zip(truths, ends, strict=True)]
            )
    for found in hits.values():
        assert_allclose(np.mean(found, axis=(0, 2)), 0.9, 0, 0.04)


def test_only_blocks_cover_with_persistent_rows():
    rng, hits = np.random.default_rng(0), {"auto": [], "stationary": [], "rows": []}
    for seed in range(120):
        X = autoregression(rng, (800, 3), 0.8) * SPREADS
        eof = fp.EOF(2).fit(X)
        for method, found in hits.items():
            boot = fp.bootstrap(eof, X, 200, method=method, level=None, random_state=seed)
            low, high = boot.explained_variance.interval(0.9, "bca")
            found.append((low < SPREADS[:2] ** 2) & (SPREADS[:2] ** 2 < high))
    assert np.mean(hits["rows"]) < 0.65
    assert min(np.mean(hits["auto"]), np.mean(hits["stationary"])) > 0.82


def test_residuals_give_the_errors_of_a_fixed_signal_in_noise():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((40, 2)) * [3, 1.5] @ rng.standard_normal((2, 15))
    tables = signal + 0.5 * rng.standard_normal((600, 40, 15))
    fits = [fp.PCA(2).fit(X) for X in tables]
    boot = fp.bootstrap(fits[0], tables[0], 600, method="residual")
    assert_allclose(errors(boot), np.std([fit.explained_variance_ for fit in fits], axis=0), 0.15)
    spread = np.std([fit.components_[0] for fit in fits], axis=0)
    assert_allclose(boot.components.standard_error[0].mean(), spread.mean(), 0.15)


@pytest.mark.parametrize("stationary", [False, True])
def test_the_block_length_is_near_the_best_for_an_autoregression(stationary):
    series = autoregression(np.random.default_rng(0), (5000, 21), 0.6)
    found = np.median([persistence.block_length(each[:, None], stationary) for each in series.T])
    best = ((1.2 / 0.64) ** 2 * 5000 * (1 if stationary else 1.5)) ** (1 / 3)
    assert_allclose(found, best, 0.2)
    assert persistence.block_length(np.ones((50, 1)), stationary) == 1


def test_blocks_follow_time_in_any_order_of_rows_or_dimensions():
    rng = np.random.default_rng(0)
    values, times = autoregression(rng, (120, 2, 3), 0.9), pd.date_range("2000", periods=120)
    field = xr.DataArray(values * SPREADS, {"time": times}, ("time", "member", "x"))
    frame = pd.DataFrame(field.values[:, 0], times)
    shuffled = rng.permutation(120)
    for X, other, dim in [
        (field, field[shuffled].transpose("member", ...), ["time", "member"]),
        (frame, frame.iloc[shuffled], None),
    ]:
        found, expected = (fp.bootstrap(fp.PCA(2).fit(Y, dim=dim), Y, 30) for Y in (other, X))
        assert (found.method, found.block_length > 5) == ("circular", True)
        assert_allclose(errors(found), errors(expected), 1e-8)
    assert fp.bootstrap(fp.PCA(2).fit(frame.values), frame.values, 5).method == "rows"


def test_the_errors_of_hadisst():
    sst = xr.open_dataset(outside_data("data/climate/HadISST_sst_5x5.nc")).sst.load()
    anomalies = sst.groupby("time.month") - sst.groupby("time.month").mean()
    eof = fp.EOF(5).fit(anomalies)
    boot = fp.bootstrap(eof, anomalies)
    assert 9.5 < errors(boot)[0] < 12.5
    assert errors(fp.bootstrap(eof, anomalies, method="rows"))[0] < 4.1
    assert boot.mixed.values[:3].tolist() == [False, True, True]
    assert "circular blocks" in boot.summary()
    assert fp.north(eof, anomalies).groups == [(2, 3)]
    assert 9 < fp.north(eof).explained_variance.standard_error[0] < 13


def test_modes_that_swap_are_matched_and_flagged():
    rng = np.random.default_rng(0)
    X = np.eye(3)[np.arange(300) % 3] * rng.choice([-1, 1], (300, 1)) * [5, 2.02, 2]
    boot = fp.bootstrap(fp.PCA(center=False).fit(X), X, 200)
    replicates = boot.explained_variance.replicates
    assert (replicates[:, 1] >= replicates[:, 2]).all()
    assert 0.3 < boot.mixing[1] < 0.6
    assert boot.mixed.tolist() == [False, True, True]
    assert boot.components.standard_error.max() < 1e-12
    assert_allclose(boot.subspace_loss.bias, [0, boot.mixing[1], 0], 0, 1e-12)


@pytest.mark.parametrize("standardize", [False, True])
def test_frequencies_count_as_repeated_rows(standardize):
    X, counts = falling(40, 4), np.arange(40) % 5 * 3
    model, long = fp.PCA(2, standardize=standardize), np.repeat(X, counts, axis=0)
    model.fit(X, sample_weight=counts)
    found = fp.bootstrap(model, X, 2000, sample_weight=counts, weight_type="frequency")
    assert_allclose(errors(found), errors(fp.bootstrap(model.fit(long), long, 2000)), 0.1)


@pytest.mark.parametrize("shape", [(40, 4), (20, 50)], ids=str)
@pytest.mark.parametrize("factors", [1, 1e-6], ids=["reweighted", "refitted"])
def test_sampling_weights_go_with_their_rows(shape, factors):
    X = falling(*shape) * np.r_[1, np.full(shape[1] - 1, factors)]
    weights, indices = np.linspace(0, 2.5, len(X)), draw(len(X), 4)
    model = fp.PCA(2).fit(X, sample_weight=weights)
    options = {"sample_weight": weights, "weight_type": "sampling"}
    found = fp.bootstrap(model, X, indices=indices, **options).explained_variance
    again = [fp.PCA(2).fit(X[rows], sample_weight=weights[rows]) for rows in indices]
    assert_same_values(found.replicates, np.array([fit.explained_variance_ for fit in again]))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_labels(library):
    frame = library.DataFrame(dict(zip("abc", falling(30, 3).T, strict=True)))
    pca = fp.PCA(2).fit(frame)
    boot = pickle.loads(pickle.dumps(fp.bootstrap(pca, frame, 7)))
    assert list(boot.components.interval().low.columns) == list("abc")
    assert list(boot.explained_variance.replicates.columns) == ["PC1", "PC2"]
    assert isinstance(boot.mixed, library.Series)
    assert len(repr(boot).splitlines()) == 4
    assert fp.leave_one_out(pca, frame).angles.shape == (30, 2)


@pytest.mark.gpu
def test_results_of_data_on_the_gpu_stay_there():
    import cupy

    X = falling(60, 90)
    pca, on_device = fp.PCA(2).fit(X), cupy.asarray(X)
    resident = fp.PCA(2).fit(on_device)
    for result in [
        lambda *given: fp.bootstrap(*given, 9).components.interval(method="bca").low,
        lambda *given: fp.bootstrap(*given, 5, method="residual").explained_variance.replicates,
        lambda *given: fp.leave_one_out(*given).components.standard_error,
        lambda *given: fp.influence(*given, mode=1).loadings,
        lambda *given: fp.cross_validate(*given).press,
        lambda *given: fp.normal_theory(*given).components.standard_error,
        lambda *given: fp.north(*given).explained_variance.standard_error,
        lambda _, Y: fp.parallel_analysis(Y, n_resamples=5, null="red").threshold,
    ]:
        assert_allclose(result(resident, on_device).get(), result(pca, X), 1e-6, 1e-9)
    assert fp.choose_components(resident, on_device).equals(fp.choose_components(pca, X))


@pytest.mark.parametrize("standardize", [False, True])
def test_memory_does_not_grow_with_replicates_times_features(standardize):
    X = falling(12, 20000)
    model, peaks = fp.PCA(2, standardize=standardize, backend="numpy").fit(X), []
    with fp.config(threads=1):
        for size in (300, 1200):
            tracemalloc.start()
            fp.bootstrap(model, X, size)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.05 * 900 * model.components_.nbytes


X = falling(20, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_resamples": 1}, "n_resamples must be an integer from 2"),
        ({"n_resamples": 10**12}, "n_resamples"),
        ({"level": 95}, "level must be a share"),
        ({"method": "blocks"}, "method must be one of"),
        ({"block_length": 11}, "block_length must be an integer from 1 to 10"),
        ({"block_length": 2.5}, "block_length"),
        ({"method": "rows", "block_length": 3}, "has no blocks"),
        ({"indices": np.arange(20)}, r"shape \(resamples, rows\)"),
        ({"indices": draw(20) * 1.0}, "must be integers"),
        ({"indices": draw(20) + 1}, "Count them from zero"),
        ({"indices": [[0, 1], [2]]}, "equally many"),
        ({"indices": draw(20), "block_length": 2}, "leave out method and block_length"),
        ({"method": "residual"}, "needs residuals"),
        ({"random_state": "x"}, "random_state"),
        ({"X": X[:15]}, "15 samples, but the model was fitted to 20"),
        ({"X": X + 1}, "means differ"),
        ({"X": 2 * X - X.mean(axis=0)}, "total variance differs"),
        ({"X": X[:, :2]}, "2 features"),
        ({"X": np.where(X > 6, np.nan, X)}, "NaN"),
        ({"model": X}, "model must be a fitted model"),
        ({"model": fp.PCA()}, "not fitted"),
        ({"model": fp.PCA().fit(np.ones((20, 3)))}, "no variance"),
        ({"model": fp.PCA().fit_covariance(np.cov(X.T))}, "fitted to a covariance matrix"),
        ({"model": fp.PCA().fit(X, sample_weight=np.arange(20))}, "sample_weight"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fp.bootstrap(**{"model": fp.PCA().fit(X), "X": X, **options})


def test_percentile_intervals_of_loadings_have_one_level():
    field = make_field()
    boot = fp.bootstrap(fp.EOF(2).fit(field), field, 9)
    assert boot.explained_variance.interval(0.5).low.attrs == {"units": "(K)^2"}
    with pytest.raises(ValueError, match=r"Run fp.bootstrap with level=0\.5"):
        boot.components.interval(0.5, "percentile")
