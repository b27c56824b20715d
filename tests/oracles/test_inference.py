"""Jolliffe's Chapters 6 and 10, and the tests and rules of R's packages."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import HERE

import fastpca as fp
from fastpca.numerics import rules


def oracle(name):
    return json.loads((HERE / "data" / f"{name}.json").read_text())


def table(name):
    return pd.read_csv(HERE / "data" / f"{name}.csv", index_col=0).select_dtypes("number")


def test_the_rules_on_blood_chemistry():
    case = oracle("book/ch06-blood-chemistry-rules")
    R, spreads, expected = (
        np.array(case["input"]["correlation"]),
        case["input"]["sd"],
        case["expected"],
    )
    for kind, S, cutoff in [
        ("correlation", R, "correlation_m_cutoff_0.7"),
        ("covariance", R * np.outer(spreads, spreads), "covariance_m_cutoff_0.7_of_mean"),
    ]:
        pca, name = fp.PCA().fit_covariance(S, 72), f"{kind}_eigenvalues"
        assert_allclose(pca.explained_variance_[:6], expected[name], 0, case["atol"][name])
        counts = fp.choose_components(pca).n_components
        assert counts["Jolliffe"] == expected[cutoff]
        assert counts["cumulative share"] == expected[f"{kind}_m_percent_90"]
    pca = fp.PCA().fit_covariance(R, 72)
    assert_allclose(fp.sphericity_test(pca, method="classical").statistic, 194.1329, 0, 1e-4)
    means = rules.partial_correlations(pca.explained_variance_, pca.components_, 4)
    assert_allclose(means[1:], [0.08888, 0.09333, 0.11729, 0.16988], 0, 1e-5)


def test_the_decisions_on_gas_chromatography():
    given, expected = (oracle("book/ch06-gas-chromatography")[key] for key in ("input", "expected"))
    values, total = np.array(given["leading_eigenvalues"]), given["total_variance"]
    R, W = np.array(given["wold_R"]), np.array(given["eastment_krzanowski_W"])
    assert rules.for_share(values, total, 0.9) == expected["m_percent_90"]
    assert rules.above_mean(values, total, given["p"], 0.7) == expected["m_cutoff_0.7_of_mean"]
    assert rules.leading_run(R < 1) == expected["m_wold_R_below_1"]
    assert [rules.last_above(W, cut) for cut in (1, 0.9)] == [
        expected[f"m_W_above_{cut}"] for cut in (1, 0.9)
    ]


def test_the_sensitivity_of_blood_chemistry():
    case = oracle("book/ch10-blood-sensitivity")
    given = case["input"]
    pca = fp.PCA().fit_covariance(given["correlation"])
    found = [
        fp.sensitivity(pca, change=epsilon / pca.explained_variance_[mode - 1]).down[mode - 1]
        for mode, epsilon in zip(given["component"], given["epsilon"], strict=True)
    ]
    assert_allclose(
        found, case["expected"]["max_angle_degrees"], 0, case["atol"]["max_angle_degrees"]
    )


@pytest.mark.parametrize("matrix", ["cov", "corr"])
def test_the_influence_of_painters(matrix):
    case, painters = oracle(f"book/ch10-painters-influence-{matrix}"), table("painters")
    given, n = case["input"], len(painters)
    painters.loc[given["patch"]["painter"], given["patch"]["column"]] = given["patch"]["value"]
    X = painters.to_numpy()[np.array(given["book_order_rows"]) - 1]
    pca = fp.PCA(2, standardize=matrix == "corr").fit(X)
    exact, first_order = fp.leave_one_out(pca, X), fp.influence(pca, X)
    estimated = first_order.explained_variance / n
    if matrix == "cov":  # the table allows for the change of mean and divisor
        squares = first_order.explained_variance + pca.explained_variance_
        estimated = (n * squares / (n - 1) - pca.explained_variance_) / (n - 2)
    found = {
        "eigenvalue_actual": exact.explained_variance.influence,
        "eigenvalue_estimated": estimated,
        "eigenvector_actual": 2000 * (1 - np.cos(np.radians(exact.angles))),
        "eigenvector_estimated": 1000 * (first_order.components / n) ** 2,
    }
    for name, expected in case["expected"].items():
        rows = np.array(given[f"{name.rpartition('_')[0]}_obs"]) - 1
        assert_allclose(found[name[4:]][rows, int(name[2]) - 1], expected, 0, case["atol"])


def test_sphericity():
    painters = table("painters")
    model = fp.PCA(1, standardize=True).fit(painters)
    found = fp.sphericity_test(model, painters, method="classical")
    for name, expected in oracle("r/bartlett_sphericity")["expected"].items():
        assert_allclose(getattr(found, name), expected, 1e-9)
    criterion = fp.sphericity_test(fp.PCA().fit(painters), painters).criterion
    assert_allclose(criterion, oracle("r/mauchly_sphericity")["expected"]["W"], 1e-9)


def test_the_broken_stick():
    assert_allclose(
        rules.broken_stick(4), oracle("r/broken_stick")["expected"]["broken_stick"], 1e-9
    )
    pca = fp.PCA(standardize=True).fit(table("USArrests"))
    assert fp.choose_components(pca).n_components["broken stick"] == 1


def test_velicer():
    expected, pca = (
        oracle("r/velicer_map")["expected"],
        fp.PCA().fit_covariance(table("pitprops"), 180),
    )
    means = rules.partial_correlations(pca.explained_variance_, pca.components_, 8)
    assert_allclose(means[1:], expected["map"], 1e-9)
    assert fp.choose_components(pca).n_components["Velicer"] == expected["n_components"]
