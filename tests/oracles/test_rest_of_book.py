"""Regression, groups, special data and generalisations, against R and the book."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from references import assert_matches, oracle, printed
from support import HERE, outside_data, signed_like

import fastpca as fp


def assert_close(case, **found):
    """For arrays whose signs are fixed."""
    for name, value in found.items():
        expected = np.array(case["expected"][name])
        assert abs(np.asarray(value) - expected).max() <= case["rtol"] * abs(expected).max(), name


@pytest.mark.parametrize(("kind", "name"), [(fp.PCR, "pcr_loo"), (fp.PLS, "plsr_loo")])
def test_regressions_of_the_gasoline(kind, name):
    case, data = oracle(name)
    X, y = data["X"], data["y"].squeeze()
    models, found = [kind(count).fit(X, y) for count in range(1, 11)], fp.press(kind(10), X, y)
    assert_close(
        case, coefficients=np.transpose([each.coef_ for each in models]),
        intercepts=[each.intercept_ for each in models],
        fitted=np.transpose([each.predict(X) for each in models]),
        x_variance_percent=100 * models[-1].explained_variance_ratio_,
        loo_predictions=found.predictions, press=found.press, rmsep=found.rmsep,
    )  # fmt: skip


def test_standardised_regression_and_ridge():
    case, data = oracle("pcr_standardised")
    X, y = data["X"], data["y"].squeeze()
    models = [fp.PCR(count, standardize=True).fit(X, y) for count in range(1, 5)]
    found = fp.press(fp.PCR(standardize=True), X, y)
    assert_close(
        case, standardised_coefficients=np.transpose([each.coef_ * each.scale_ for each in models]),
        loo_predictions=found.predictions, press=found.press,
    )  # fmt: skip
    case = oracle("ridge")[0]
    alphas = np.array(case["params"]["lambda"]) * 49 / 50  # MASS standardises with the divisor n
    models = [fp.Ridge(alpha=alpha, standardize=True).fit(X, y) for alpha in alphas]
    assert_close(
        case, coefficients=[each.coef_ for each in models],
        intercepts=[each.intercept_ for each in models],
        gcv=fp.Ridge(alpha=alphas, standardize=True).fit(X, y).gcv_,
    )  # fmt: skip


def pitprops(given):
    """180 samples with exactly the book's correlations."""
    R, own = pd.read_csv(HERE / "data/pitprops.csv", index_col=0).to_numpy(), given["corr_with_y"]
    noise = np.random.default_rng(0).standard_normal((180, 14))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * 179**0.5
    both = white @ np.linalg.cholesky(np.r_[np.c_[R, own], [[*own, 1]]]).T
    return both[:, :13], both[:, 13]


def test_the_pitprops():
    table = printed("ch08-pitprops-pcr")
    (X, y), expected, atol = pitprops(table["input"]), table["expected"], table["atol"]
    model = fp.PCR(standardize=True, select="t").fit(X, y)
    signs = np.sign((model.components_.T * expected["loadings"]).sum(axis=0))
    assert_allclose(model.components_.T * signs, expected["loadings"], atol=atol["loadings"])
    assert_allclose(model.gamma_ * signs, expected["gamma"], atol=atol["gamma"])
    assert_allclose(abs(model.t_values_), expected["abs_t"], atol=atol["abs_t"])
    assert model.modes_.tolist() == [1, 2, 3, 5, 6, 7, 8, 12]
    assert fp.PCR(select="backward").fit(X, y).modes_.tolist() == list(range(1, 13))
    assert len(fp.PCR(select="eigenvalue", threshold=0.1).fit(X, y).modes_) == 10
    table = printed("ch08-pitprops-subsets")
    for kept, share in zip(
        table["input"]["jeffers_subsets"], table["expected"]["jeffers_r2"], strict=True
    ):
        assert_allclose(fp.PCR().fit(X[:, np.subtract(kept, 1)], y).r_squared_, share, atol=5e-4)
    for count in (5, 6):
        found = fp.select_variables(X, count, "determinant").positions + 1
        assert found.tolist() == table["expected"][f"mccabe_best{count}"][0]


def test_canonical_variates():
    case, data = oracle("lda")
    X, groups = data["X"], data["g"].squeeze()
    model = fp.CanonicalVariates().fit(X, groups)
    assert_matches(
        case,
        scaling=model.components_.T,
        scores=model.transform(X),
        singular_values=model.f_ratios_**0.5,
    )
    for each in (
        model,
        fp.Discriminant().fit(X, groups),
        fp.Discriminant(within=True).fit(X, groups),
    ):
        assert_close(case, posterior=each.predict_proba(X))
        assert each.predict(X).tolist() == case["expected"]["predicted"]
    assert_close(case, means=model.means_)


def test_common_components():
    case, data = oracle("common_principal_components")
    model = fp.CommonPCA().fit(data["X"], data["g"].squeeze())
    assert_matches(case, eigenvectors=model.components_.T)
    assert_close(
        case, eigenvalues=model.group_variances_, chi_squared=model.statistic_, df=model.df_
    )


def test_compositions():
    case, data = oracle("compositional_clr")
    X = data["X"]
    model = fp.CompositionalPCA().fit(X)
    assert_matches(
        case, center_composition=model.center_, eigenvalues=model.explained_variance_,
        eigenvectors=model.components_.T, scores=model.transform(X),
    )  # fmt: skip
    assert_allclose(model.inverse_transform(model.transform(X)), X.div(X.sum(axis=1), axis=0))


def test_the_race_as_a_composition():
    X = pd.read_csv(outside_data("data/race100k.csv"))
    models = {
        "ch13-table13.1-race100k-proportions": fp.PCA(2, standardize=True).fit(
            X.div(X.sum(axis=1), axis=0)
        ),
        "ch13-table13.2-race100k-clr": fp.CompositionalPCA(2, standardize=True).fit(X),
    }
    for name, model in models.items():
        expected = printed(name)["expected"]
        axes = np.transpose(expected["components"])
        assert_allclose(signed_like(model.components_.T, axes), axes, atol=0.005)
        assert_allclose(model.explained_variance_, expected["eigenvalues"], atol=0.005)
    angles = [
        fp.compare_subspaces(*(each.components_[[k]] for each in models.values())).angles[0, 1, 0]
        for k in (0, 1)
    ]
    table = printed("ch13-sec13.3.1-race100k-angles")
    assert_allclose(angles, table["expected"]["angles_degrees"], atol=table["atol"])


@pytest.mark.parametrize("name", ["functional_pca", "functional_pca_smoothed"])
def test_functional_components(name):
    case, data = oracle(name)
    options = {
        "grid": case["expected"]["t"],
        "smoothing": case["params"].get("lambda", 0),
        "ddof": 0,
    }
    model = fp.FunctionalPCA(4, basis="fourier", n_basis=65, **options).fit(data["X"])
    assert_matches(
        case, eigenvalues=model.explained_variance_, proportion=model.explained_variance_ratio_,
        harmonics=model.components_.T, scores=model.transform(data["X"]),
    )  # fmt: skip
    in_basis = np.fft.irfft(np.fft.rfft(data["X"])[:, :33], 365)
    on_grid = fp.FunctionalPCA(4, period=365, **options).fit(in_basis)
    assert_allclose(on_grid.explained_variance_, model.explained_variance_, rtol=1e-3)


def test_kernel_components():
    case, data = oracle("kernel_pca")
    new = np.subtract(case["expected"]["new_rows"], 1)
    model = fp.KernelPCA(4, gamma=0.2).fit(data["X"].drop(new))
    assert_matches(
        case, eigenvalues=model.eigenvalues_ / 120, scores=model.embedding_ * 120**0.5,
        new_scores=model.transform(data["X"].iloc[new]) * 120**0.5,
    )  # fmt: skip


def test_the_principal_curve():
    case, data = oracle("principal_curve")
    X, expected = data["X"], case["expected"]
    model = fp.PrincipalCurve(standardize=True).fit(X)
    places = model.transform(X)
    points = (model.inverse_transform(places) - model.mean_) / model.scale_
    assert_close(case, points=points, sum_squared_distance=model.residual_)
    assert abs(np.corrcoef(places.PC1, expected["arc_length"])[0, 1]) > 0.999
