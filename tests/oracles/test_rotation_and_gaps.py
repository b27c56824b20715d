"""Results of R's varimax and promax, GPArotation and missMDA, and the book's rotations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from references import assert_matches, oracle, printed
from support import BACKENDS, HERE

import fastpca as fp


def matching(found, expected):
    """The signed permutation that puts the found columns in the expected order."""
    units = [each / np.linalg.norm(each, axis=0) for each in (found, np.array(expected))]
    cosines = units[0].T @ units[1]
    return np.sign(cosines) * (abs(cosines) == abs(cosines).max(axis=0))


def assert_printed(case, name, found):
    expected = case["expected"][name]
    turn = matching(found, expected)
    assert_allclose(found @ turn, expected, atol=case["atol"][name])
    return turn


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("varimax_kaiser", "varimax", {}),
        ("varimax_raw", "varimax", {"kaiser": False}),
        ("varimax_unit_vectors", "varimax", {"kaiser": False}),
        ("promax", "promax", {}),
        ("quartimax", "quartimax", {"kaiser": False}),
        ("quartimin", "quartimin", {"kaiser": False}),
        ("oblimin_gamma", "oblimin", {"kaiser": False, "gamma": -0.5}),
        ("oblimin_kaiser", "oblimin", {}),
    ],
)
def test_rotations_of_the_pitprops(name, method, options):
    case, inputs = oracle(name)
    expected = case["expected"]
    found = fp.rotate_loadings(expected["input_loadings"], method, **options)
    turn = matching(found.loadings, expected["loadings"])
    assert_matches(case, loadings=found.loadings @ turn)
    assert_allclose(turn.T @ found.phi @ turn, expected.get("phi", np.eye(4)), atol=case["rtol"])
    scaling = "unit" if "unit" in name else "sqrt"
    model = fp.rotate(
        fp.PCA(4).fit_covariance(inputs["R"].values), method, scaling=scaling, **options
    )
    units = found.loadings / np.linalg.norm(found.loadings, axis=0)
    assert_allclose(model.components_.T @ matching(model.components_.T, units), units, atol=1e-7)


def test_childrens_intelligence():
    case = printed("ch07-wppsi-rotation")
    A = np.array(case["input"]["coefficients"]) * np.sqrt(case["input"]["eigenvalues"])
    for method, count in [("varimax", 4), ("varimax", 3), ("quartimin", 4)]:
        name, found = f"{method}_{count}", fp.rotate_loadings(A[:, :count], method)
        lengths = np.linalg.norm(found.loadings, axis=0)
        turn = assert_printed(case, name, found.loadings / lengths)
        for key, value in [
            ("percent", 10 * lengths**2 @ abs(turn)),
            ("correlations", turn.T @ found.phi @ turn),
        ]:
            if (key := f"{name}_{key}") in case["expected"]:
                assert_allclose(value, case["expected"][key], atol=case["atol"][key])


def test_the_last_two_components_of_the_painters():
    case, table = (
        printed("ch11-painters-varimax"),
        pd.read_csv(HERE / "data/painters.csv", index_col=0),
    )
    table.loc["Giorgione", "Drawing"] = 10
    pca = fp.PCA(standardize=True).fit(table[case["input"]["columns"]])
    rotated = fp.rotate(pca, modes=[3, 4], scaling="unit")
    assert_printed(case, "rotated", rotated.components_.T)
    assert_allclose(
        100 * rotated.explained_variance_ratio_, case["expected"]["percent_rotated"], atol=0.13
    )


@pytest.mark.parametrize("name", ["impute_iterative", "impute_regularised"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_filling_the_air_quality(name, backend):
    case, inputs = oracle(name)
    filling = fp.Filling(1, regularize="regularised" in name, tol=1e-9)
    pca = fp.PCA(standardize=True, missing=filling, backend=backend).fit(inputs["X"])
    rows, columns = np.array(case["expected"]["missing_row_col"]).T - 1
    assert_matches(case, imputed=pca.fill(inputs["X"]).values[rows, columns])
