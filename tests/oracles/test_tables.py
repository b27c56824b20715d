"""The methods for tables, against R and the book."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose
from references import assert_matches, oracle, printed
from support import HERE, signed_like

import fastpca as fp


def test_supplementary_rows_and_columns():
    case, data = oracle("pca_supplementary")
    X, extra = data["X"].iloc[:, :10], data["X"].iloc[:35, 10:]
    pca = fp.PCA(4, standardize=True, ddof=0).fit(X[:35])
    found, others = fp.interpret(pca, X[:35], supplementary=extra), fp.interpret(pca, X[35:])
    assert_matches(
        case, row_coord=found.scores, row_cos2=found.row_cos2, var_cor=found.correlations,
        row_contrib=100 * found.row_contributions, var_cos2=found.cos2,
        var_contrib=100 * found.contributions, sup_row_coord=others.scores,
        sup_row_cos2=others.row_cos2, sup_var_coord=found.supplementary_correlations,
        sup_var_cos2=found.supplementary_cos2,
    )  # fmt: skip
    assert list(found.supplementary_cos2.index) == ["Rank", "Points"]
    assert_allclose(found.communalities, found.cos2.sum(axis=1))


def test_biplots():
    case, data = oracle("biplot")
    pca = fp.PCA(standardize=True).fit(data["X"])
    jk, gh = (fp.biplot(pca, data["X"], alpha) for alpha in (1, 0))
    assert_matches(
        case, jk_rows=jk.rows, jk_columns=jk.columns, gh_rows=gh.rows, gh_columns=gh.columns
    )
    mixed = fp.biplot(pca, data["X"], 0.3, modes=(3, 1))
    assert list(mixed.rows) == list(mixed.columns) == ["PC3", "PC1"]
    assert_allclose(
        mixed.rows @ mixed.columns.T,
        pca.transform(data["X"])[["PC1", "PC3"]] @ pca.components_[[0, 2]],
    )


def test_principal_coordinates():
    case, data = oracle("cmdscale")
    model = fp.PrincipalCoordinates(2, metric="precomputed").fit(data["D"])
    assert_matches(case, points=model.embedding_, eigenvalues=model.spectrum_)
    assert_allclose(model.explained_variance_ratio_.sum(), case["expected"]["goodness_of_fit"][1])
    assert_allclose(model.transform(data["D"]), model.embedding_, atol=1e-8)
    assert "the lowest eigenvalue is -2.252e+06" in model.summary()


@pytest.mark.parametrize("wrap", [pd.DataFrame, scipy.sparse.csc_array])
def test_correspondence_analysis(wrap):
    case, data = oracle("correspondence_analysis")
    N = wrap(data["N"])
    whole, ca = fp.CorrespondenceAnalysis().fit(N), fp.CorrespondenceAnalysis(3).fit(N)
    found = fp.interpret(ca, N)
    assert_matches(
        case, inertias=whole.inertias_, total_inertia=ca.total_inertia_, row_mass=ca.row_masses_,
        col_mass=ca.column_masses_, row_coord=ca.transform(N), col_coord=ca.column_coordinates(),
        row_cos2=found.row_cos2, col_cos2=found.cos2, row_contrib=100 * found.row_contributions,
        col_contrib=100 * found.contributions,
    )  # fmt: skip
    assert_allclose(ca.column_coordinates(N, N), ca.column_coordinates(), atol=1e-12)


def test_multiple_correspondence_analysis():
    case, data = oracle("mca")
    whole, mca = (fp.CorrespondenceAnalysis(count).fit(data["F"]) for count in (None, 4))
    found = fp.interpret(mca, data["F"])
    assert_matches(
        case, inertias=whole.inertias_, row_coord=mca.transform(data["F"]),
        category_coord=mca.column_coordinates(), category_contrib=100 * found.contributions,
        category_cos2=found.cos2, eta2=mca.correlation_ratios(),
    )  # fmt: skip
    assert found.cos2.index[0] == "Mois=M1"
    assert_allclose(found.row_contributions.sum(), 1)


def test_mixed_data():
    case, data = oracle("famd")
    model = fp.MixedPCA(4).fit(data["F"])
    correlations = fp.interpret(model).correlations[:4]
    assert_matches(
        case, eigenvalues=model.explained_variance_, row_coord=model.transform(data["F"]),
        numeric_coord=correlations,
    )  # fmt: skip
    assert_allclose(model.correlation_ratios()[:4], correlations**2)
    assert_allclose(model.correlation_ratios().sum(), model.explained_variance_)


def test_maximum_likelihood_factors():
    case, data = oracle("factanal_ml")
    for model in (
        fp.FactorAnalysis(5).fit(data["X"]),
        fp.FactorAnalysis(5).fit_covariance(data["X"].cov(), len(data["X"])),
    ):
        assert_matches(
            case, loadings=model.loadings(), uniquenesses=model.uniquenesses_, df=model.df_,
            objective=model.objective_, statistic=model.statistic_,
        )  # fmt: skip
        classical_p_value = scipy.stats.chi2.sf(model.statistic_, model.df_)
        assert_allclose(classical_p_value, case["expected"]["p_value"], rtol=1e-4)
    scores = {
        f"{name}_scores": fp.FactorAnalysis(5, scoring=name).fit_transform(data["X"])[:30]
        for name in ("regression", "bartlett")
    }
    assert_matches(oracle("factor_scores")[0], **scores)


def test_principal_axes_and_kmo():
    case, data = oracle("principal_axis")
    model = fp.FactorAnalysis(5, method="principal_axis").fit(data["X"])
    assert_matches(case, loadings=model.loadings(), communalities=model.communalities_)
    case, data = oracle("kmo")
    assert_matches(case, **fp.kmo(data["R"], covariance=True)._asdict())


def test_subset_criteria():
    case, data = oracle("subset_criteria")
    expected = case["expected"]
    for name in ("rm", "gcd", "rv"):
        for search in ("exact", "anneal"):
            found = fp.select_variables(data["X"], 3, name, search=search)
            assert (found.positions + 1).tolist() == expected[f"best_{name}"]
        row = expected["subsets"].index(expected[f"best_{name}"])
        assert_allclose(
            [found.rm, found.gcd, found.rv], [expected[k][row] for k in ("rm", "gcd", "rv")], 1e-9
        )
        assert found.variables == list(data["X"].columns[found.positions])


def test_outlier_distances():
    case, data = oracle("outlier_distances")
    found = fp.outliers(fp.PCA(2).fit(data["X"]), data["X"], method="classical")
    names = ("score_distance", "orthogonal_distance", "score_cutoff", "orthogonal_cutoff")
    assert_matches(case, **{name: getattr(found, name) for name in names})
    assert found.regular.tolist() == case["expected"]["regular"]


def test_robust_components():
    case, data = oracle("spherical_pca")
    X = data["X"]
    model = fp.RobustPCA(2, method="spherical").fit(X)
    found = fp.outliers(model, X, method="classical")
    assert_matches(oracle("spatial_median")[0], center=model.mean_)
    assert_matches(
        case, eigenvectors=model.components_.T, scores=model.transform(X),
        score_mad2=model.explained_variance_, score_distance=found.score_distance,
        orthogonal_distance=found.orthogonal_distance, orthogonal_cutoff=found.orthogonal_cutoff,
    )  # fmt: skip
    model = fp.RobustPCA(method="t").fit(X)
    assert_matches(
        oracle("t_scatter_pca")[0], center=model.mean_, eigenvalues=model.explained_variance_,
        eigenvectors=model.components_.T,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("name", "option", "key"),
    [("penalty", "penalty", "penalty"), ("cardinality", "n_nonzero", "nonzero")],
)
def test_elastic_net(name, option, key):
    case, data = oracle(f"sparse_pca_{name}")
    model = fp.SparsePCA(6, tol=1e-11, **{option: case["params"][key]}).fit_covariance(data["R"])
    assert_matches(
        case, loadings=model.components_.T, adjusted_variance=model.adjusted_variance_ratio_,
        nonzero=np.count_nonzero(model.components_, axis=1),
    )  # fmt: skip


def test_scot_and_scotlass_of_the_pitprops():
    table, R = printed("ch11-pitprops-sparse"), pd.read_csv(HERE / "data/pitprops.csv", index_col=0)
    R.loc["ovensg", "clear"] = R.loc["clear", "ovensg"] = 0.091
    given, expected = table["input"], table["expected"]
    models = fp.SCoT(4, psi=given["scot_psi"]), fp.SCoTLASS(4, bound=given["scotlass_t"])
    for index, (model, name) in enumerate(zip(models, ("scot1", "scotlass1"), strict=True), 1):
        model.fit_covariance(R)
        assert_allclose(model.components_[0], expected[name], atol=table["atol"][name])
        share = expected["percent_pca_scot_scotlass_simple"][index]
        assert_allclose(100 * model.adjusted_variance_ratio_[0], share, atol=0.03)


def test_simplified_tables():
    table = printed("ch04-simplified-coefficients")
    for name, expected in table["expected"].items():
        assert fp.sign_table(table["input"][name]).to_numpy().tolist() == expected
    assert fp.sign_table([[0.8], [-0.4], [0.1]], rescaled=True).PC1.dropna().tolist() == [1, -0.5]


def test_rounding():
    table = printed("ch11-blood-rounding")
    expected, pca = table["expected"], fp.PCA().fit_covariance(table["input"]["correlation"])
    found = fp.simplify(pca, step=0.2)
    assert_allclose(signed_like(found.loadings[:, :4], expected["rounded"]), expected["rounded"])
    assert_allclose(found.explained_variance[0], expected["rounded_variance_pc1"], atol=0.001)
    changes = 100 * abs(found.explained_variance / pca.explained_variance_ - 1)[:4]
    assert_allclose(changes, expected["abs_percent_variance_change"], atol=0.5)
    assert_allclose(found.angles[:4], expected["degrees_exact_to_rounded"], atol=0.5)
    assert_allclose(abs(found.phi[0, 1]), -expected["correlation_rounded_1_2"], atol=0.005)


def test_truncation():
    table = printed("ch11-food-truncation")
    given, expected = table["input"], table["expected"]
    X = np.array(given["data"], float)
    pca, kept = fp.PCA(3).fit(X), [[0], *(np.subtract(given[f"pc{i}_subset"], 1) for i in (2, 3))]
    cut, fitted = (
        fp.simplify(pca, X, method, variables=kept) for method in ("truncate", "regress")
    )
    assert_allclose(cut.correlations[1:], expected["corr_truncated"], atol=5e-4)
    assert_allclose(fitted.correlations[1:], expected["corr_regression"], atol=5e-4)
    for mode in (1, 2):
        assert_allclose(
            fitted.loadings[kept[mode], mode], expected[f"pc{mode + 1}_regression"], atol=0.005
        )
    best = fp.simplify(pca, X, "subset", n_variables=3)
    assert (np.flatnonzero(best.loadings[:, 2]) + 1).tolist() == expected["pc3_best3"]
    assert_allclose(best.correlations[2], expected["pc3_best3_corr"], atol=5e-4)
    assert np.flatnonzero(fp.simplify(pca, X, "truncate").loadings[:, 1]).tolist() == [0, 1, 5]
