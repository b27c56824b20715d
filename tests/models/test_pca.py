import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import PCA as SklearnPCA
from support import (
    BACKENDS,
    SOLVERS,
    assert_contract,
    assert_orthonormal,
    centred,
    normal,
    signed_like,
    with_spectrum,
)

import fastpca as fp

shapes = pytest.mark.parametrize("shape", [(300, 40), (40, 300)], ids=["tall", "wide"])


@shapes
@pytest.mark.parametrize("whiten", [False, True])
def test_matches_scikit_learn(shape, whiten):
    X, new = with_spectrum("power law", shape) + 5, with_spectrum("flat", shape, seed=1)
    ours, theirs = (
        fp.PCA(4, whiten=whiten).fit(X),
        SklearnPCA(4, whiten=whiten, svd_solver="full").fit(X),
    )
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    np.testing.assert_allclose(scores := ours.transform(new), theirs.transform(new), atol=1e-8)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))


@shapes
@pytest.mark.parametrize(
    "container", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize("solver", ["lanczos", "gram", "full"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_sample_weights_are_frequencies(shape, container, solver, backend):
    rng = np.random.default_rng(0)
    X = with_spectrum("power law", shape) + rng.random(shape[1]) / 20
    counts, weights = rng.integers(0, 4, shape[0]), rng.random(shape[1])
    X[counts == 0] = 1e12
    options = {"standardize": True, "weights": weights, "solver": solver, "backend": backend}
    pca = fp.PCA(4, **options).fit(container(X), sample_weight=counts)
    C = centred(X.repeat(counts, axis=0))
    C *= weights / C.std(axis=0, ddof=1)
    assert_contract(C, pca.explained_variance_ * (len(C) - 1), pca.components_)
    assert pca.total_variance_ == pytest.approx(weights @ weights)


@shapes
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("share", [0.2, 0.8, 0.999])
def test_a_share_of_the_variance_takes_the_fewest_components(shape, solver, dtype, share):
    X = with_spectrum("power law", shape, dtype)
    exact = np.linalg.svd(centred(X), compute_uv=False) ** 2
    fewest = np.searchsorted(exact.cumsum() / exact.sum(), share) + 1
    pca = fp.PCA(share, solver=solver).fit(X)
    assert pca.n_components_ == fewest
    assert_contract(centred(X), pca.singular_values_**2, pca.components_)
    assert fp.PCA(share, solver=solver).fit_covariance(np.cov(X.T)).n_components_ == fewest


@shapes
@pytest.mark.parametrize("solver", SOLVERS)
def test_beyond_the_rank(shape, solver):
    X = with_spectrum("rank 4", shape)
    with pytest.warns(UserWarning, match="n_components=6 exceeds the rank of the data, which is 4"):
        pca = fp.PCA(6, whiten=True, solver=solver).fit(X)
    assert not pca.explained_variance_[4:].any()
    assert_orthonormal(pca.components_)
    np.testing.assert_allclose(pca.transform(X).var(axis=0, ddof=1), [1, 1, 1, 1, 0, 0])
    assert fp.PCA(solver=solver).fit(X).n_components_ == 40  # and no warning
    assert fp.PCA(1 - 1e-16, solver=solver).fit(X).n_components_ == 4


def test_constant_columns_are_reported_when_standardising():
    frame = pd.DataFrame(with_spectrum("flat", (30, 3)), columns=list("abc")).assign(d=0.1)
    with pytest.warns(UserWarning, match=r"1 feature\(s\) are constant, the first being 'd'"):
        pca = fp.PCA(3, standardize=True).fit(frame)
    assert not pca.components()["d"].any()
    assert pca.total_variance_ == pytest.approx(3)
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(frame)), frame, atol=1e-14)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_covariance_matrix_gives_the_model_of_its_data(dtype, container, standardize):
    X = with_spectrum("power law", (50, 6), dtype) + 2
    options = {"standardize": standardize, "weights": [1, 2, 0, 1, 3, 1], "whiten": True}
    direct = fp.PCA(3, **options).fit(X)
    S = centred(X).conj().T @ centred(X) / 49
    pca = fp.PCA(3, **options).fit_covariance(container(S), 50, mean=X.mean(axis=0))
    np.testing.assert_allclose(pca.singular_values_, direct.singular_values_)
    np.testing.assert_allclose(scores := pca.transform(X), direct.transform(X), atol=1e-10)
    np.testing.assert_allclose(pca.inverse_transform(scores), direct.inverse_transform(scores))


def test_an_indefinite_covariance_matrix_gives_no_negative_variance():
    with pytest.warns(UserWarning, match="negative eigenvalue, -1"):
        pca = fp.PCA().fit_covariance([[1, 2], [2, 1]])
    np.testing.assert_allclose(pca.explained_variance_, [3, 0])


def test_labelled_weights_and_scores_go_by_name():
    frame = pd.DataFrame(with_spectrum("power law", (30, 3)), columns=list("abc"))
    pca = fp.PCA(weights=pd.Series({"c": 3, "a": 1, "b": 2})).fit(frame)
    assert pca.weights_.tolist() == [1, 2, 3]
    scores = pca.transform(frame)
    pd.testing.assert_frame_equal(
        pca.inverse_transform(scores[["PC3", "PC1"]]), pca.inverse_transform(scores.assign(PC2=0.0))
    )
    assert pca.explained_variance().index.tolist() == ["PC1", "PC2", "PC3"]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(3, 40), st.integers(1, 40)),
    dtype=st.sampled_from(["float64", "complex128"]),
    flags=st.fixed_dictionaries(dict.fromkeys(["center", "standardize", "whiten"], st.booleans())),
    solver=st.sampled_from(SOLVERS),
    seed=st.integers(0, 1000),
)
def test_all_components_rebuild_the_data(shape, dtype, flags, solver, seed):
    rng = np.random.default_rng(seed)
    X = (normal(rng, shape, dtype) + rng.normal(0, 5, shape[1])) * 10 ** rng.uniform(
        -1, 1, shape[1]
    )
    pca = fp.PCA(weights=rng.uniform(0.5, 2, shape[1]), solver=solver, **flags)
    scores = pca.fit_transform(X)
    np.testing.assert_allclose(pca.inverse_transform(scores), X, atol=1e-8)
    variances = (pca.explained_variance_ > 0) if flags["whiten"] else pca.explained_variance_
    covariances = scores.conj().T @ scores / (shape[0] - 1)
    np.testing.assert_allclose(covariances, np.diag(variances), atol=1e-9 * max(variances))
    assert pca.explained_variance_ratio_.sum() == pytest.approx(1)


def test_the_order_of_the_samples_does_not_matter():
    X = with_spectrum("power law", (80, 200))
    first, second = (fp.PCA(5).fit(rows).components_.T for rows in (X, X[::-1]))
    np.testing.assert_allclose(first, second, atol=1e-10)
    np.testing.assert_array_equal(signed_like(first, second), first)
