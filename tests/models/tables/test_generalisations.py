"""Special data and generalisations, against peers, definitions and planted structure."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import eigh, null_space, subspace_angles
from sklearn.decomposition import FastICA, KernelPCA
from sklearn.metrics import pairwise_kernels
from support import signed_like, with_spectrum

import fastpca as fp

X = 10 * with_spectrum("power law", (50, 7)) + 9


def assert_columns(found, expected, **tolerance):
    assert_allclose(signed_like(np.asarray(found), expected), expected, **tolerance)


def test_a_zero_in_a_composition_is_named():
    parts = pd.DataFrame(X, columns=list("abcdefg"), copy=True)
    parts.loc[4, "c"] = 0
    with pytest.raises(ValueError, match=r"zero has no logarithm.*sample 4, feature 'c'"):
        fp.CompositionalPCA().fit(parts)


def test_the_shape_of_measurements_ignores_size():
    sizes = np.exp(np.random.default_rng(0).standard_normal(50))
    model = fp.ShapePCA(3).fit(grown := X * sizes[:, None] ** [1, 1, 1, 1, 1, 1, 2])
    assert_allclose(model.transform(grown * 7), model.transform(grown), atol=1e-12)
    assert_allclose(model.size(grown), stats.gmean(grown, axis=1))
    assert_allclose(
        model.allometry_, np.corrcoef(np.log(model.size(grown)), model.transform(grown).T)[0, 1:]
    )
    assert abs(model.allometry_[0]) > 0.99


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_shape_of_landmarks_ignores_place_size_and_turn(dimensions):
    rng, amounts = np.random.default_rng(0), np.linspace(-0.1, 0.1, 40)
    shapes = np.tensordot(np.c_[np.ones(40), amounts], rng.standard_normal((2, 6, dimensions)), 1)
    turns = stats.special_ortho_group.rvs(dimensions, 40, random_state=0)
    moved = shapes @ turns * rng.uniform(1, 9, (40, 1, 1)) + rng.standard_normal(
        (40, 1, dimensions)
    )
    model = fp.ShapePCA(2).fit(moved)
    assert model.explained_variance_ratio_[0] > 0.99
    assert abs(np.corrcoef(model.transform(moved)[:, 0], amounts)[0, 1]) > 0.999
    assert_allclose(model.transform(shapes), model.transform(moved), atol=1e-9)
    assert model.components().shape == (2, 6, dimensions)


def test_ranks_give_spearmans_matrix():
    tied = X.round()
    model = fp.RankPCA().fit(np.exp(tied))
    assert_allclose(
        model.explained_variance_, np.linalg.eigvalsh(stats.spearmanr(tied).statistic)[::-1]
    )
    assert_allclose(model.transform(np.exp(tied)), fp.RankPCA().fit_transform(tied), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(np.exp(tied))), np.exp(tied))


def test_the_sums_of_squares_of_a_two_way_table_add_up():
    model = fp.InteractionPCA().fit(X)
    rest = X - X.mean(axis=0) - X.mean(axis=1, keepdims=True) + X.mean()
    assert_allclose(model.singular_values_, np.linalg.svd(rest)[1][:6])
    assert_allclose(sum(model.sums_of_squares_.values()), X.var() * X.size)
    assert model.df_.sum() == 49 * 6
    assert_allclose(model.fitted(X), X)


@pytest.mark.parametrize("basis", [None, "bspline"])
def test_brownian_motion_on_an_uneven_grid(basis):
    grid = np.linspace(0, 1, 150) ** 2
    steps = np.random.default_rng(0).standard_normal((20000, 150)) * np.diff(grid, prepend=0) ** 0.5
    model = fp.FunctionalPCA(2, basis=basis).fit(pd.DataFrame(steps.cumsum(axis=1), columns=grid))
    rates = np.pi * np.array([0.5, 1.5])
    assert_allclose(model.explained_variance_, rates**-2, rtol=0.03)
    assert_columns(model.components_.T, 2**0.5 * np.sin(np.outer(grid, rates)), atol=0.04)


def test_smoothing_on_the_grid_agrees_with_splines_and_helps():
    rng, grid = np.random.default_rng(0), np.linspace(0, 2, 101)
    curves = np.outer(rng.standard_normal(25), np.sin(np.pi * grid)) + rng.standard_normal(
        (25, 101)
    )
    rough, smooth, splined = (
        fp.FunctionalPCA(1, grid=grid, **options).fit(curves).components_.T
        for options in ({}, {"smoothing": 1e-3}, {"smoothing": 1e-3, "basis": "bspline"})
    )
    assert_allclose(smooth, splined, atol=0.02)
    truth = np.sin(np.pi * grid)[:, None]
    assert subspace_angles(smooth, truth) < subspace_angles(rough, truth) / 2
    with pytest.raises(ValueError, match="101 rising numbers"):
        fp.FunctionalPCA(grid=grid[::-1]).fit(curves)


@pytest.mark.parametrize("rows", ["default", "diagonal", "full"])
@pytest.mark.parametrize("columns", ["diagonal", "full"])
def test_any_two_metrics(rows, columns):
    rng = np.random.default_rng(0)
    Q, D = (np.cov(rng.standard_normal((size, 3 * size))) for size in (7, 50))
    Q = np.diag(Q.diagonal()) if columns == "diagonal" else Q
    D = {"default": np.eye(50) / 49, "diagonal": np.diag(D.diagonal()), "full": D}[rows]
    model = fp.GeneralizedPCA(3, metric=Q.diagonal() if columns == "diagonal" else Q)
    model.fit(X, row_metric={"default": None, "diagonal": D.diagonal(), "full": D}[rows])
    C = X - D.sum(axis=0) @ X / D.sum()
    values, axes = (each[..., :-4:-1] for each in eigh(Q @ C.T @ D @ C @ Q, Q))
    assert_allclose(model.explained_variance_, values)
    assert_columns(model.components_.T, axes, atol=1e-8)
    assert_allclose(model.transform(X), C @ Q @ model.components_.T, atol=1e-9)
    with pytest.raises(ValueError, match="no negative eigenvalue"):
        fp.GeneralizedPCA(metric=Q - np.eye(7)).fit(X)


def test_cell_weights_that_are_a_product_give_the_weighted_pca():
    rows, columns = np.arange(1.0, 51), np.arange(1.0, 8)
    model = fp.WeightedPCA(2, tol=1e-14).fit(X, cell_weights=(weights := np.outer(rows, columns)))
    expected = fp.PCA(2, weights=columns**0.5).fit(X, sample_weight=rows)
    rebuilt = model.inverse_transform(model.transform(X, cell_weights=weights))
    assert_allclose(rebuilt, expected.inverse_transform(expected.transform(X)), atol=1e-4)
    assert_allclose(model.residual_, (weights * (X - rebuilt) ** 2).sum())
    assert_allclose(model.explained_variance_ratio_.sum(), expected.explained_variance_ratio_.sum())


def test_known_errors_and_gaps():
    rng = np.random.default_rng(0)
    axes, errors = rng.standard_normal((2, 20)), np.where(rng.random((200, 20)) < 0.2, 30, 0.1)
    noisy = rng.standard_normal((200, 2)) @ axes + errors * rng.standard_normal((200, 20))
    noisy[rng.random(noisy.shape) < 0.1] = np.nan
    model = fp.WeightedPCA(2).fit(noisy, cell_weights=errors**-2.0)
    assert subspace_angles(model.components_.T, axes.T).max() < 0.02
    with pytest.raises(ValueError, match="finite and not negative"):
        model.fit(noisy, cell_weights=-errors)


def test_partial_and_constrained_components():
    rng = np.random.default_rng(0)
    given = pd.DataFrame({"age": X[:, 0] + rng.standard_normal(50), "site": list("abcde") * 10})
    design = np.c_[given.age, pd.get_dummies(given.site)].astype(float)
    expected = fp.PCA(3, ddof=6).fit(rest := X - design @ np.linalg.lstsq(design, X)[0])
    model = fp.PartialPCA(3).fit(X, given)
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    assert_allclose(model.transform(X[:4], given[:4]), expected.transform(rest[:4]), atol=1e-9)
    with pytest.raises(ValueError, match="y is None"):
        model.transform(X)
    S, model = np.cov(X.T), fp.ConstrainedPCA(orthogonal_to=np.ones(7)).fit(X, given.age)
    free = null_space([np.ones(7), np.cov(given.age, X.T)[0, 1:]])
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(free.T @ S @ free)[::-1])
    assert_allclose(np.cov(given.age, model.transform(X).T)[0, 1:], 0, atol=1e-12)
    assert_allclose(model.explained_variance_ratio_, model.explained_variance_ / np.trace(S))


def test_response_curves_are_a_partial_redundancy_analysis():
    rng, (dose, week) = np.random.default_rng(0), np.indices((3, 4, 5))[:2].reshape(2, -1)
    effects, weights = -np.outer([0, 1, 2], [0, 3, 2, 1]), np.array([0.8, 0.6, 0, 0])
    Y = (
        np.outer(effects[dose, week], weights)
        + week[:, None] ** 2
        + 0.1 * rng.standard_normal((60, 4))
    )
    model = fp.ResponseCurves(2, control=0.0).fit(Y, dose / 2, time=week)
    assert_allclose(model.curves().T, effects, atol=0.2)
    assert_allclose(model.components_[0], weights, atol=0.02)
    cells, times = (np.eye(12)[each] for each in (dose * 4 + week, week))
    fitted = cells @ np.linalg.lstsq(cells, Y)[0] - times @ np.linalg.lstsq(times, Y)[0]
    assert_allclose(model.singular_values_, np.linalg.svd(fitted)[1][:2])
    assert_allclose(model.shares_["treatment"], (fitted**2).sum() / Y.var(axis=0).sum() / 60)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "cosine", "laplacian"])
@pytest.mark.parametrize(("samples", "memory"), [(80, "1 GB"), (1100, "1 GB"), (1100, "4 MB")])
def test_kernels_are_scikit_learns(kernel, samples, memory):
    data = np.random.default_rng(0).standard_normal((samples + 9, 4)) * [2, 1.5, 1, 0.5] + 0.3
    options = {"kernel": kernel, "gamma": 0.05, "degree": 2}
    with fp.config(memory=memory):
        model = fp.KernelPCA(3, **options).fit(data[9:])
    gram = pairwise_kernels(data, data[9:], kernel, filter_params=True, gamma=0.05, degree=2)
    peer = KernelPCA(3, kernel="precomputed").fit(gram[9:])
    assert_allclose(model.eigenvalues_, peer.eigenvalues_, rtol=1e-8)
    assert_columns(model.transform(data[:9]), peer.transform(gram[:9]), atol=1e-5)


def test_a_kernel_far_from_the_origin_and_of_the_users_own():
    expected = fp.KernelPCA(2).fit(X).embedding_
    assert_allclose(fp.KernelPCA(2).fit(X + 1e7).embedding_, expected, atol=1e-7)
    own = fp.KernelPCA(2, kernel=lambda a, b: np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / 7))
    assert_allclose(own.fit_transform(X), expected, atol=1e-10)


def test_a_curve_follows_an_arc():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 3.5, 600)
    points = np.c_[np.cos(angles), np.sin(angles)] * 5 + 0.2 * rng.standard_normal((600, 2))
    model = fp.PrincipalCurve(df=7).fit(points)
    places = model.transform(points)
    assert abs(np.corrcoef(places[:, 0], angles)[0, 1]) > 0.998
    assert_allclose(model.residual_ / 600, 0.04, rtol=0.2)
    assert_allclose(((model.inverse_transform(places) - points) ** 2).sum(), model.residual_)


@pytest.mark.parametrize("contrast", ["logcosh", "exp", "cube"])
def test_independent_sources_are_unmixed(contrast):
    rng = np.random.default_rng(0)
    sources = np.c_[
        rng.laplace(size=4000), rng.uniform(size=4000), np.sign(np.sin(np.arange(4000) / 9))
    ]
    mixed = sources @ rng.standard_normal((3, 8)) + 5
    model = fp.ICA(3, contrast=contrast, standardize=True).fit(mixed)
    found = model.transform(mixed)
    assert (abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(axis=0) > 0.995).all()
    assert_allclose(np.cov(found.T), np.eye(3), atol=1e-9)
    assert_allclose(found @ model.mixing_.T + model.mean_, mixed)
    assert_allclose((mixed - model.mean_) @ model.unmixing_.T, found, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "ranks"), [((30, 9, 8), (3, 2, 4)), ((6, 80, 5, 4), (2, 3, 2, 2))]
)
def test_a_planted_core_is_found_at_a_stationary_point(shape, ranks):
    rng = np.random.default_rng(0)
    planted = [
        np.linalg.qr(rng.standard_normal(each))[0] for each in zip(shape, ranks, strict=True)
    ]

    def expanded(core, factors):
        for factor in factors:
            core = np.tensordot(core, factor, (0, 1))
        return core

    tensor = expanded(9 * rng.standard_normal(ranks), planted) + 0.02 * rng.standard_normal(shape)
    model = fp.Tucker(ranks, center=False).fit(labelled := xr.DataArray(tensor))
    for found, expected in zip(model.factors_, planted, strict=True):
        assert subspace_angles(found, expected).max() < 0.05
    rebuilt = expanded(model.core_, model.factors_)
    assert_allclose(model.inverse_transform(model.transform(labelled)), rebuilt, atol=1e-9)
    assert_allclose(model.explained_variance_ratio_.sum(), (rebuilt**2).sum() / (tensor**2).sum())
    with pytest.raises(ValueError, match="too uneven"):
        fp.Tucker((5, *[1] * (len(shape) - 1))).fit(tensor)


def test_deflation_finds_a_weak_component_behind_a_strong_one():
    rng = np.random.default_rng(0)
    found = [
        [
            fp.parallel_analysis(
                rng.standard_normal((200, 12)) * np.r_[9, weak, np.ones(10)],
                standardize=False,
                null="normal",
                deflate=flag,
                n_resamples=200,
            ).n_components
            for _ in range(count)
        ]
        for weak, flag, count in [(2, False, 3), (2, True, 3), (1, True, 100)]
    ]
    assert max(found[0]) == 1
    assert min(found[1]) == 2
    assert 0.01 <= np.mean(np.greater(found[2], 1)) <= 0.11


@pytest.mark.parametrize("contrast", ["logcosh", "exp", "cube"])
def test_independent_components_are_those_of_scikit_learn(contrast):
    rng = np.random.default_rng(0)
    sources = np.c_[rng.laplace(size=(30000, 2)), rng.random(30000)]  # more than one tile
    mixed = sources @ rng.standard_normal((3, 5))
    ours = fp.ICA(3, contrast=contrast, tol=1e-13).fit_transform(mixed)
    theirs = FastICA(3, fun=contrast, tol=1e-13, random_state=0).fit_transform(mixed)
    assert_allclose(abs(np.corrcoef(ours.T, theirs.T)[:3, 3:]).max(axis=1), 1, atol=1e-10)


@pytest.mark.parametrize("function", [fp.interpret, fp.biplot, fp.outliers])
def test_partial_pca_is_refused_by_functions_without_covariates(function):
    rng = np.random.default_rng(0)
    covariate = rng.standard_normal(40)
    values = rng.standard_normal((40, 5)) + 3 * covariate[:, None]
    model = fp.PartialPCA(2).fit(values, covariate)
    with pytest.raises(TypeError, match=r"model\.adjusted\(X, y\)"):
        function(model, values)
    adjusted = model.adjusted(values, covariate)
    assert_allclose(fp.PCA(2).fit_transform(adjusted), model.transform(values, covariate))
