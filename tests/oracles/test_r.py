"""Results of R's prcomp and princomp, FactoMineR and ade4."""

import numpy as np
import pytest
from references import assert_matches, oracle
from support import SOLVERS

import fastpca as fp


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prcomp_covariance", {}),
        ("prcomp_covariance_2", {}),
        ("prcomp_correlation", {"standardize": True}),
        ("prcomp_correlation_2", {"standardize": True}),
        ("prcomp_uncentred", {"center": False}),
        ("prcomp_wide", {"n_components": 10, "tol": 1e-11}),
    ],
)
def test_prcomp(name, options, solver):
    case, inputs = oracle(name)
    pca = fp.PCA(solver=solver, **options)
    assert_matches(
        case,
        scores=pca.fit_transform(inputs["X"]),
        eigenvalues=pca.explained_variance_,
        proportion=pca.explained_variance_ratio_,
        eigenvectors=pca.components_.T,
    )
    assert_matches(case, scores=pca.transform(inputs["X"]))
    steps = {"center": pca.mean_, "scale": pca.scale_}
    assert_matches(case, **{key: steps[key] for key in steps if key in case["expected"]})


@pytest.mark.parametrize("solver", SOLVERS)
def test_princomp_of_a_correlation_matrix(solver):
    case, inputs = oracle("princomp_from_correlation")
    pca = fp.PCA(solver=solver).fit_covariance(inputs["R"])
    assert_matches(case, eigenvalues=pca.explained_variance_, eigenvectors=pca.components().T)


@pytest.mark.parametrize("name", ["pca_weighted", "pca_weighted_covariance"])
def test_row_and_column_weights(name):
    case, inputs = oracle(name)
    shares = (inputs["w"] / inputs["w"].sum()).iloc[:, 0]
    weights = np.sqrt(case["params"]["col_w"])  # R's weigh the squares
    pca = fp.PCA(standardize=name == "pca_weighted", weights=weights, ddof=0)
    scores = pca.fit_transform(inputs["X"], sample_weight=shares)
    assert_matches(case, row_coord=scores, eigenvalues=pca.explained_variance_, center=pca.mean_)
