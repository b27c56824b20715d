import numpy as np
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import BACKENDS, HOST_BACKENDS, assert_contract, centred, make_field, with_spectrum

import fastpca as fp


def streamed(model, X, size, weights=None, **options):
    for start in range(0, X.shape[0], size):
        some = None if weights is None else weights[start : start + size]
        model.partial_fit(X[start : start + size], sample_weight=some, **options)
    return model


@pytest.mark.parametrize("spectrum", ["power law", "graded", "tied"])
@pytest.mark.parametrize("shape", [(900, 20), (50, 120)], ids=["tall", "wide"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("size", [1, 7, 400])
def test_any_batches_meet_the_contract(spectrum, shape, dtype, size):
    X = with_spectrum(spectrum, shape, dtype) + 1e3 * (spectrum != "graded")
    pca = streamed(fp.PCA(9), X, size)
    assert_contract(centred(X), pca.singular_values_**2, pca.components_)
    assert (pca.n_samples_, pca.error_bound_) == (len(X), 0)


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"center": False},
        {"weights": np.arange(12), "whiten": True},
        {"n_components": 0.8},
        {"n_components": None},
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_options_mean_what_they_do_in_fit(options, backend):
    X, counts = with_spectrum("power law", (700, 12)) + 1, np.arange(700) % 3 * 1.0
    options = {"n_components": 4, "backend": backend, **options}
    found, expected = (
        streamed(fp.PCA(**options), X, 50, counts),
        fp.PCA(**options).fit(X, sample_weight=counts),
    )
    assert_allclose(found.var_, expected.var_)
    assert_allclose(found.explained_variance_ratio_, expected.explained_variance_ratio_)
    assert_allclose(
        found.inverse_transform(found.transform(X)),
        expected.inverse_transform(expected.transform(X)),
    )


def test_fields_sparse_data_and_probabilistic_pca():
    field = make_field()
    eof = fp.EOF(3).partial_fit(field[:10]).partial_fit(field[10]).partial_fit(field[11:, ::-1])
    xr.testing.assert_allclose(
        eof.components("regression"), fp.EOF(3).fit(field).components("regression")
    )
    X = scipy.sparse.random_array((400, 9), density=0.3, random_state=0, format="csr")
    assert_allclose(streamed(fp.PPCA(2), X, 30).loadings_, fp.PPCA(2).fit(X).loadings_, atol=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
def test_beyond_memory_the_error_is_within_its_bound(standardize):
    X = with_spectrum("power law", (600, 2000))
    with fp.config(memory="12 MB"):
        with pytest.raises(MemoryError, match="approximate=True"):
            streamed(fp.PCA(5, standardize=standardize), X, 25)
        pca = streamed(fp.PCA(5, standardize=standardize), X, 25, approximate=True)
    exact = fp.PCA(5, standardize=standardize).fit(X)
    errors = exact.explained_variance_ - pca.explained_variance_
    assert ((errors > 0) & (errors < pca.error_bound_)).all()
    assert_allclose(pca.explained_variance_, exact.explained_variance_, rtol=0.02)
    assert pca.total_variance_ == pytest.approx(exact.total_variance_)
    with fp.config(memory="12 MB"), pytest.raises(MemoryError, match="as an integer"):
        streamed(fp.PCA(), X, 25, approximate=True)


def test_it_goes_on_from_a_fit_or_a_file_and_fit_starts_afresh(tmp_path):
    X = with_spectrum("power law", (90, 8)) + 2
    expected = fp.PCA().fit(X).explained_variance_
    fp.save(fp.PCA().fit(X[:30]).partial_fit(X[30:50]), tmp_path / "model")
    pca = fp.load(tmp_path / "model").partial_fit(X[50:])
    assert_allclose(pca.explained_variance_, expected)
    assert_allclose(pca.fit(X[:9]).partial_fit(X[9:]).explained_variance_, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"center": False}, {"weights": np.arange(30.0)}, {"ddof": 0}],
    ids=str,
)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("backend", HOST_BACKENDS)
def test_truncated_fit_of_a_narrow_table_continues_exactly(options, dtype, backend):
    X = with_spectrum("flat", (2000, 30), dtype) + 0.01
    actual = fp.PCA(3, backend=backend, **options).fit(X[:1000]).partial_fit(X[1000:])
    expected = fp.PCA(3, **options).fit(X)
    assert actual.error_bound_ == 0
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-10)
    assert_allclose(actual.components("regression"), expected.components("regression"), atol=1e-9)


@pytest.mark.parametrize("model", [fp.EOF(3), fp.PCA(3, missing="drop_samples"), fp.PPCA(3)])
@pytest.mark.filterwarnings("ignore:.*have no value at all")
def test_truncated_fit_of_a_tiny_table_continues_exactly(model):
    X = with_spectrum("flat", (60, 12)) + 5
    X[:, 4] = np.nan
    X[7] = np.nan
    weights = 1.0 + np.arange(60) % 3
    expected = clone(model).fit(X, sample_weight=weights)
    actual = clone(model).fit(X[:30], sample_weight=weights[:30])
    actual.partial_fit(X[30:], sample_weight=weights[30:])
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-10)


@pytest.mark.parametrize(
    "origin", ["wide", "sparse", "lanczos", "graded", "covariance", "file", "refit"]
)
def test_fit_that_discarded_its_scatter_continues_only_approximately(origin, tmp_path):
    shape = (200, 600) if origin == "wide" else (2000, 30)
    X = with_spectrum("graded" if origin == "graded" else "flat", shape)
    first, second = np.split(X, 2)
    pca = fp.PCA(9, solver="lanczos" if origin == "lanczos" else "auto")
    if origin == "refit":
        pca.fit(second)
    if origin in ("covariance", "refit"):
        pca.fit_covariance(np.cov(first.T), len(first), mean=first.mean(axis=0))
    else:
        pca.fit(scipy.sparse.csr_array(first) if origin == "sparse" else first)
    if origin == "file":
        fp.save(pca, tmp_path / "model")
        pca = fp.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"only 9 components.*first batch too.*approximate=True"):
        pca.partial_fit(second)
    assert pca.n_samples_ == len(first)
    pca.partial_fit(second, approximate=True)
    errors = fp.PCA(9).fit(X).explained_variance_ - pca.explained_variance_
    assert 0 < errors[-1] <= pca.error_bound_
    with pytest.raises(ValueError, match="approximate=True with every batch"):
        pca.partial_fit(second)


@pytest.mark.parametrize(
    ("spectrum", "n_components"), [("power law", None), ("rank 4", 4), ("rank 4", 6)]
)
@pytest.mark.filterwarnings("ignore:.*exceeds the rank")
def test_fit_that_kept_all_the_variance_continues_exactly(spectrum, n_components):
    X = with_spectrum(spectrum, (40, 600))
    pca = fp.PCA(n_components).fit(X[:20]).partial_fit(X[20:])
    assert pca.error_bound_ == 0
    assert_allclose(pca.explained_variance_[:4], fp.PCA(4).fit(X).explained_variance_, rtol=1e-10)


def test_fit_with_filled_gaps_or_area_weighted_samples_is_not_continued():
    X = with_spectrum("power law", (40, 5))
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match=r"estimated missing values.*approximate=True"):
        fp.PCA(missing="mean").fit(X[:20]).partial_fit(X[20:])
    field = make_field()
    with pytest.raises(ValueError, match="T-mode"):
        fp.EOF(None).fit(field[:, :3], dim=["lat", "lon"]).partial_fit(field[:, 3:])


@pytest.mark.parametrize("spectrum", ["power law", "graded"])
@pytest.mark.parametrize("shape", [(200, 20), (50, 120)], ids=["tall", "wide"])
@pytest.mark.parametrize("dtype", [float, complex])
def test_saving_between_batches_keeps_the_contract(spectrum, shape, dtype, tmp_path):
    X = with_spectrum(spectrum, shape, dtype) + 1e3 * (spectrum != "graded")
    X[:, 1] = 0.1
    pca = fp.PCA(9)
    for batch in np.split(X, 10):
        fp.save(pca.partial_fit(batch), tmp_path / "model")
        pca = fp.load(tmp_path / "model")
    assert (pca.n_samples_, pca.var_[1]) == (len(X), 0)
    assert_contract(centred(X), pca.singular_values_**2, pca.components_)


def test_a_bad_batch_changes_nothing():
    field = make_field()
    eof = fp.EOF(3).partial_fit(field[:2])
    with pytest.raises(NotFittedError, match=r"seen 2 sample\(s\), but needs 3"):
        eof.components()
    for batch, message in [
        (field.fillna(0), "masked in some batches"),
        (field / (field.time != field.time[3]), "infinity"),
        (field[..., :4], "another grid"),
    ]:
        with pytest.raises(ValueError, match=message):
            eof.partial_fit(batch)
    assert_allclose(
        eof.partial_fit(field[2:]).explained_variance_, fp.EOF(3).fit(field).explained_variance_
    )
    with pytest.raises(ValueError, match="anomalies or trends"):
        fp.EOF(2, detrend=True).partial_fit(field)
