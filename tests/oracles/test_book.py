"""The printed tables of Jolliffe (2002) and of Huang's lecture."""

import numpy as np
import pandas as pd
from references import printed
from support import HERE, outside_data, signed_like

import fastpca as fp


def oracle(name):
    case = printed(name)
    return case, case["input"]


def assert_printed(case, **found):
    """Compare with as many leading modes as were printed. Matrices are variables by modes."""
    assert set(found) == set(case["expected"])
    for name, value in found.items():
        expected = np.array(case["expected"][name])
        if name in ("components", "first_coefficients"):
            expected = expected.T
        value = np.asarray(value)[..., : expected.shape[-1]]
        value = signed_like(value, expected) if expected.ndim == 2 else value
        atol = case["atol"][name] if isinstance(case["atol"], dict) else case["atol"]
        np.testing.assert_allclose(value, expected, rtol=0, atol=atol, err_msg=name)


def percent(pca):
    return 100 * pca.explained_variance_ratio_


def test_a_change_of_units():
    case, given = oracle("ch02-units")
    fits = [fp.PCA(1).fit_covariance(S) for S in given["covariances"]]
    assert_printed(
        case,
        first_coefficients=np.transpose([pca.components_[0] for pca in fits]),
        first_percent=[percent(pca)[0] for pca in fits],
    )


def test_blood_chemistry():
    case, given = oracle("ch03-blood-chemistry")
    S = given["correlation"] * np.outer(given["sd"], given["sd"])
    plain, standardised = (
        fp.PCA(4, standardize=flag).fit_covariance(S, 72) for flag in (False, True)
    )
    assert_printed(
        case,
        correlation_coefficients=standardised.components_.T,
        correlation_percent=percent(standardised),
        covariance_coefficients=plain.components_.T,
        covariance_percent=percent(plain),
    )


def test_reflexes():
    case, given = oracle("ch03-reflexes")
    pca = fp.PCA().fit_covariance(given["correlation"])
    loadings = pca.components_.T
    assert_printed(
        case,
        coefficients_1_to_5=loadings,
        coefficients_6_to_8=loadings[:, 5:],
        percent=percent(pca),
    )


def test_criminals():
    case, given = oracle("ch04-macdonell-criminals")
    assert_printed(case, percent=percent(fp.PCA(3).fit_covariance(given["correlation"])))


def test_substituents_and_painters():
    hansch, given = oracle("ch04-hansch-substituents")
    painters, listed = oracle("ch05-painters")
    scores = pd.read_csv(HERE / "data/painters.csv")[listed["columns"]]
    for case, X in [(hansch, given["data"]), (painters, scores)]:
        pca = fp.PCA(standardize=True).fit(X)
        assert_printed(
            case,
            coefficients=pca.components_.T,
            eigenvalues=pca.explained_variance_,
            cumulative_percent=percent(pca).cumsum(),
        )


def test_race():
    X = pd.read_csv(outside_data("data/race100k.csv"))
    pca = fp.PCA(2, standardize=True).fit(X)
    assert_printed(
        oracle("ch05-table5.2-race100k")[0],
        components=pca.components_.T,
        eigenvalues=pca.explained_variance_,
        cumulative_proportion=pca.explained_variance_ratio_.cumsum(),
    )
    pca = fp.PCA().fit(X)
    assert_printed(
        oracle("lecture-huang-race100k")[0],
        coefficients=pca.components_.T,
        eigenvalues=pca.explained_variance_,
        proportion=pca.explained_variance_ratio_,
        cumulative=pca.explained_variance_ratio_.cumsum(),
    )


def test_toy_examples():
    case, given = oracle("lecture-huang-toys")
    first, second = (fp.PCA().fit_covariance(given[f"covariance_{i}"]) for i in (1, 2))
    assert_printed(
        case,
        percent_1=percent(first),
        percent_2=percent(second),
        coefficients_2=second.components_.T,
    )
