"""Iterations converge by default, and raise an error where they do not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import HERE

import fastpca as fp

DERIVATIVES = {"logcosh": np.tanh, "exp": lambda y: y * np.exp(-y * y / 2), "cube": lambda y: y**3}


def read_numbers(name):
    return pd.read_csv(HERE / f"data/{name}.csv").select_dtypes("number").to_numpy(float)


@pytest.mark.parametrize("contrast", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize(("name", "count"), [("USArrests", 2), ("bushfire", 3)])
def test_ica_reaches_a_stationary_point_where_the_plain_iteration_cycles(name, count, contrast):
    X = read_numbers(name)
    sources = fp.ICA(count, contrast=contrast, max_iter=500).fit_transform(X)
    assert_array_equal(fp.ICA(count, contrast=contrast, max_iter=501).fit_transform(X), sources)
    # No rotation of two sources changes the signed sum of their contrasts to first order.
    products = abs(DERIVATIVES[contrast](sources).T @ sources) / len(X)
    assert_allclose(products, products.T, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "count"), [("iris", 2), ("canadian_temperature", 2), ("doubs", 3)]
)
def test_sparse_pca_ends_a_cycle_near_the_optimum(name, count):
    X = read_numbers(name)
    model = fp.SparsePCA(count, standardize=True).fit(X)
    other = fp.SparsePCA(count, standardize=True, max_iter=5001).fit(X)
    assert_array_equal(model.components_, other.components_)
    assert (np.count_nonzero(model.components_, axis=1) == -(-X.shape[1] // count)).all()
    R = np.corrcoef(X.T)
    values, vectors = np.linalg.eigh(R)
    truncated = vectors[:, -count:].copy()
    truncated[abs(truncated) < np.sort(abs(truncated), axis=0)[X.shape[1] // -count]] = 0
    covariances = R @ truncated
    baseline = np.trace(covariances @ np.linalg.solve(truncated.T @ covariances, covariances.T))
    explained = model.explained_variance_ratio_.sum() * X.shape[1]
    assert 0.95 * baseline < explained <= values[-count:].sum()


@pytest.mark.parametrize(
    "model",
    [
        fp.ICA(3), fp.SparsePCA(2), fp.SCoTLASS(2), fp.SCoT(2), fp.FactorAnalysis(2),
        fp.WeightedPCA(2), fp.Tucker(2), fp.PrincipalCurve(), fp.MixturePPCA(), fp.CommonPCA(),
    ],
    ids=repr,
)  # fmt: skip
def test_an_unconverged_fit_is_refused(model):
    X = np.random.default_rng(0).gamma(2, size=(80, 9))
    with pytest.raises(fp.ConvergenceError, match=r"max_iter=2 steps\. Raise max_iter"):
        model.set_params(max_iter=2).fit(X, np.arange(80) % 2)
    assert not hasattr(model, "n_components_")
