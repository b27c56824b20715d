"""Replicates against plain refits."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from refits import assert_same_values, draw, falling, low_rank, one_hot, refit, refits, with_outlier
from support import BACKENDS, make_field, normal

import fastpca as fp
from fastpca.inference import loadings
from fastpca.inference.refits import Refits

# Each takes another route: LAPACK or Lanczos, on pair products, formed matrices, or the data.
SHAPES = [(300, 8), (400, 70), (260, 200), (20, 90), (180, 420)]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
scalings = pytest.mark.parametrize("standardize", [False, True])


def assert_equals_refits(model, X, indices, given=None):
    boot = fp.bootstrap(model, X if given is None else given, indices=indices, level=0.8)
    variances, shares, components = refits(model, X, indices)
    variances, shares = np.sort([variances, shares])[:, :, ::-1]
    assert_allclose(boot.explained_variance.replicates, variances, 1e-6)
    assert_allclose(boot.explained_variance_ratio.replicates, shares, 1e-6)
    assert_allclose(boot.explained_variance.standard_error, variances.std(axis=0, ddof=1), 1e-6)
    assert_allclose(boot.components.standard_error, components.std(axis=0, ddof=1), 0, 1e-6)
    if X.dtype.kind != "c":
        limits = boot.components.interval(method="percentile")
        assert_allclose(limits, np.quantile(components, [0.1, 0.9], 0), 0, 1e-6)
    return boot, components


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr(Refits, "_fit", lambda *_: pytest.fail("fell back on a refit"))


@shapes
@scalings
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.usefixtures("no_refits")
def test_replicates_equal_refits(shape, standardize, backend):
    X = falling(*shape)
    model = fp.PCA(3, standardize=standardize, backend=backend).fit(X)
    boot, components = assert_equals_refits(model, X, draw(len(X)))
    cosines = components @ model.components_.T
    assert_allclose(boot.subspace_loss.replicates[:, 2], 3 - (cosines**2).sum(axis=(1, 2)), 0, 1e-6)


@shapes
@scalings
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.usefixtures("no_refits")
def test_the_options_of_the_model_carry_over(shape, standardize, center):
    X, weights = falling(*shape) - 4.9, np.linspace(0, 3, shape[1])
    options = {"center": center, "standardize": standardize, "weights": weights, "ddof": 0}
    assert_equals_refits(fp.PCA(2, whiten=True, **options).fit(X), X, draw(len(X), 5))


@shapes
@scalings
@pytest.mark.parametrize("kind", ["low rank", "one-hot", "rare one-hot", "outlier", "noise"])
@pytest.mark.filterwarnings("ignore:.*(constant|exceeds the rank)")
def test_hard_data(shape, standardize, kind):
    X = {
        "low rank": lambda: low_rank(*shape),
        "one-hot": lambda: one_hot(*shape, kinds=min(12, shape[1])),
        "rare one-hot": lambda: one_hot(*shape, kinds=min(shape)),
        "outlier": lambda: with_outlier(*shape),
        "noise": lambda: np.random.default_rng(0).standard_normal(shape),
    }[kind]()
    model = fp.PCA(1 if kind == "outlier" else 5, standardize=standardize).fit(X)
    indices = draw(len(X), 10)
    if kind == "outlier" and standardize:  # replicates with it differ only in the 14th digit
        indices[indices == 3] = 4
    found = fp.bootstrap(model, X, indices=indices)
    variances, _, components = refits(model, X, indices)
    assert_same_values(found.explained_variance.replicates, variances)
    if kind in ("low rank", "outlier"):
        rank = components.shape[1]
        assert_allclose(found.components.standard_error[:rank], components.std(0, ddof=1), 0, 1e-6)
        assert np.isnan(found.components.standard_error[rank:]).all()
        assert found.mixed[rank:].all()


@pytest.mark.parametrize("shape", [(12, 40), (14, 12), (200, 6)], ids=str)
@scalings
def test_all_components_though_resamples_have_a_lower_rank(shape, standardize):
    X, indices = falling(*shape), draw(shape[0])
    model = fp.PCA(standardize=standardize).fit(X)
    found = fp.bootstrap(model, X, indices=indices).explained_variance.replicates
    assert_same_values(found, refits(model, X, indices)[0])


@pytest.mark.parametrize("shape", [(200, 5), (30, 60)], ids=str)
def test_variances_far_below_the_first(shape):
    X = falling(*shape) * np.r_[1e6, 1e3, np.ones(shape[1] - 2)]
    assert_equals_refits(fp.PCA(4).fit(X), X, draw(len(X)))


@pytest.mark.parametrize("shape", [(200, 5), (30, 60)], ids=str)
@scalings
@pytest.mark.parametrize("factor", [1e-130, 1e130])
def test_extreme_units(shape, standardize, factor):
    X = falling(*shape)
    plain, scaled = (
        fp.bootstrap(fp.PCA(2, standardize=standardize).fit(Y), Y, 20) for Y in (X, X * factor)
    )
    ends = np.array(scaled.explained_variance.interval(method="bca"))
    assert_allclose(
        ends / (1 if standardize else factor**2),
        plain.explained_variance.interval(method="bca"),
        1e-6,
    )
    assert_allclose(scaled.components.standard_error, plain.components.standard_error, 1e-5)


@pytest.mark.parametrize("shape", [(200, 5), (120, 300)], ids=str)
@scalings
@pytest.mark.parametrize("kind", ["float32", "int", "csr", "csc", "Fortran", "complex"])
def test_other_kinds_of_matrix(shape, standardize, kind):
    X = falling(*shape)
    if kind in ("csr", "csc"):
        X = np.where(X > 5, X - 5, 0)
    X = {
        "float32": (X + 300).astype(np.float32),
        "int": (1000 * X).astype(np.int16),
        "Fortran": np.asfortranarray(X),
        "complex": X + 1j * falling(*shape, seed=1),
    }.get(kind, X)
    given = scipy.sparse.csr_array(X).asformat(kind) if kind in ("csr", "csc") else X
    model = fp.PCA(2, standardize=standardize, tol=1e-7).fit(given)
    assert_equals_refits(model, X, draw(len(X), 6), given)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(4, 40), st.integers(1, 40), st.booleans(), st.booleans(), st.data())
@pytest.mark.filterwarnings("ignore:.*(constant|exceeds the rank)")
def test_small_tables_of_few_distinct_values(samples, features, center, standardize, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    X = rng.integers(3, size=(samples, features)) + np.eye(samples, features) / 3
    count = data.draw(st.integers(1, min(samples, features)))
    model = fp.PCA(count, center=center, standardize=standardize).fit(X)
    indices = draw(samples, 4)
    indices[:, 0], indices[:, 1] = 0, 1
    found = fp.bootstrap(model, X, indices=indices).explained_variance.replicates
    assert_same_values(found, refits(model, X, indices)[0])


@pytest.mark.parametrize("times", [24, 90])
@scalings
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_field_with_land_and_a_missing_time(times, standardize, backend):
    field = make_field(times)
    field[5] = np.nan
    eof, indices = fp.EOF(3, standardize=standardize, backend=backend).fit(field), draw(times, 6)
    boot = fp.bootstrap(eof, field.transpose("lon", "time", "lat"), indices=indices)
    again = [
        fp.EOF(3, standardize=standardize).fit(field[rows]).explained_variance_ for rows in indices
    ]
    assert_same_values(boot.explained_variance.replicates.values, np.array(again))
    assert boot.explained_variance.replicates.dims == ("resample", "mode")
    for found in (boot.components.standard_error, *boot.components.interval(method="bca")):
        assert found.coords.equals(eof.components().coords)
        assert (found.isnull() == eof.components().isnull()).all()


def test_bca_is_that_of_scipy():
    X = falling(60, 4)
    model = fp.PCA(2).fit(X)
    drawn = []

    def statistic(rows):
        drawn.append(rows)
        variances, shares, components = refit(model, X[rows])
        # Eigenvalues are taken by rank, and components by their match.
        return np.r_[np.sort(variances)[::-1], np.sort(shares)[::-1], components.ravel()]

    options = {"n_resamples": 300, "vectorized": False, "confidence_level": 0.9, "rng": 0}
    theirs = scipy.stats.bootstrap([np.arange(60)], statistic, **options)
    indices = [rows for rows in drawn if len(rows) == 60 and len(set(rows)) < 60]
    boot = fp.bootstrap(model, X, indices=indices, level=0.9)
    for method in ("percentile", "basic", "bca"):
        options |= {"n_resamples": 0, "bootstrap_result": theirs, "method": method}
        expected = scipy.stats.bootstrap([np.arange(60)], statistic, **options).confidence_interval
        parts = boot.explained_variance, boot.explained_variance_ratio, boot.components
        found = np.hstack([np.reshape(each.interval(method=method), (2, -1)) for each in parts])
        assert_allclose(found, expected, 1e-7)


@scalings
@pytest.mark.parametrize("shape", [(200, 9), (40, 700)], ids=str)
@pytest.mark.parametrize("backend", ["numpy", BACKENDS[-1]])
def test_loadings_in_a_file_or_in_chunks_are_the_same(monkeypatch, shape, standardize, backend):
    X = falling(*shape)
    model = fp.PCA(2, standardize=standardize, backend=backend).fit(X)
    held = fp.bootstrap(model, X, 45).components
    monkeypatch.setattr(loadings, "HELD_BYTES", 2000)
    monkeypatch.setattr(loadings, "CACHED_BYTES", 2000)
    spilt, chunked = (fp.bootstrap(model, X, 45, level=level).components for level in (0.95, None))
    assert_allclose(spilt.interval(method="bca"), held.interval(method="bca"), 0, 1e-12)
    assert_allclose(chunked.standard_error, held.standard_error, 0, 1e-9)


def test_maps_expanded_in_single_precision_keep_their_accuracy(monkeypatch):
    monkeypatch.setattr(loadings, "SINGLE_FROM", 0)
    X = falling(100, 900) + 1e4
    assert_equals_refits(fp.PCA(6).fit(X), X, draw(100, 30))


class OfRanks(fp.PCA):
    def fit(self, X, y=None, *, dim=None):
        return super().fit(X.rank(), dim=dim)


def test_another_model_is_refitted_as_itself():
    import pandas as pd

    X, indices = pd.DataFrame(np.exp(3 * falling(50, 4)), columns=list("abcd")), draw(50, 5)
    model = OfRanks(0.7).fit(X)
    boot = fp.bootstrap(model, X, indices=indices)
    expected = [
        OfRanks(model.n_components_).fit(X.iloc[rows]).explained_variance_ for rows in indices
    ]
    assert_same_values(boot.explained_variance.replicates.values, np.array(expected))
    assert list(boot.components.standard_error.columns) == list("abcd")


def test_a_foreign_model_must_say_what_may_be_resampled():
    from sklearn.decomposition import PCA

    X = falling(40, 5)
    theirs = PCA(2).fit(X)
    with pytest.raises(TypeError, match="resampling_unit"):
        fp.bootstrap(theirs, X)
    theirs.resampling_unit = "rows"
    found, expected = (fp.bootstrap(model, X, 9) for model in (theirs, fp.PCA(2).fit(X)))
    assert_allclose(found.components.standard_error, expected.components.standard_error, 1e-8)


def test_complex_loadings_have_no_interval():
    X = normal(np.random.default_rng(0), (30, 3), complex)
    with pytest.raises(TypeError, match="standard_error"):
        fp.bootstrap(fp.PCA(1).fit(X), X, 5).components.interval()
