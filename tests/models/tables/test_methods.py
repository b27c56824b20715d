"""The relatives of PCA against definitions, peers and planted structure."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import brentq, minimize
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import chi2_contingency
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import Lasso
from support import make_field, signed_like, with_spectrum

import fastpca as fp
from fastpca.models.scatter import Scatter
from fastpca.numerics.sparsity import Net

ROBUST = ["auto", "mcd", "t", "huber", "campbell", "s", "trimmed", "spherical", "pursuit"]


def factors(samples, features, count, seed=0):
    rng = np.random.default_rng(seed)
    loadings = (np.arange(features) % count == np.arange(count)[:, None]) * rng.uniform(
        0.6, 0.9, features
    )
    noise = rng.standard_normal((samples, features)) * np.sqrt(1 - (loadings**2).sum(axis=0))
    return rng.standard_normal((samples, count)) @ loadings + noise, loadings


@pytest.mark.parametrize("samples", [40, 1100])
@pytest.mark.parametrize("metric", ["braycurtis", "seuclidean", "euclidean"])
def test_coordinates_are_those_of_the_definition(samples, metric):
    X = np.random.default_rng(0).gamma(2, [5, 3, 2, 1, 1], (samples, 5))
    D = squareform(pdist(X, metric))
    J = np.eye(samples) - 1 / samples
    values, vectors = np.linalg.eigh(-J @ D**2 @ J / 2)
    expected = vectors[:, :-4:-1] * values[:-4:-1] ** 0.5
    own = fp.PrincipalCoordinates(3, metric=metric).fit(X)
    for model in (
        own,
        fp.PrincipalCoordinates(3, metric="precomputed").fit(pdist(X, metric)),
        fp.PrincipalCoordinates(3, metric="similarity").fit(7 - D**2 / 2),
    ):
        assert_allclose(model.eigenvalues_, values[:-4:-1], rtol=1e-8)
        assert_allclose(model.embedding_, own.embedding_, atol=1e-4 * abs(expected).max())
        assert_allclose(model.smallest_eigenvalue_, values[0], rtol=0.05, atol=1e-9 * values[-1])
    assert_allclose(
        signed_like(own.embedding_, expected), expected, atol=1e-4 * abs(expected).max()
    )
    assert_allclose(own.transform(X[5:9]), own.embedding_[5:9], atol=1e-5 * abs(expected).max())


def test_coordinates_in_tiles_of_new_points_and_of_bad_distances():
    X = np.random.default_rng(0).standard_normal((1200, 3)) * [3, 2, 1]
    D = cdist(X, X)
    with fp.config(memory="4 MB"):
        model = fp.PrincipalCoordinates(3, metric="precomputed").fit(D[:1100, :1100])
    assert_allclose(
        cdist(model.transform(D[1100:, :1100]), model.embedding_), D[1100:, :1100], atol=1e-6
    )
    with pytest.warns(UserWarning, match="exceeds the 3 positive"):
        assert (
            not fp.PrincipalCoordinates(5, metric="precomputed")
            .fit(D[:9, :9])
            .embedding_[:, 3:]
            .any()
        )
    for bad, message in [
        (np.triu(D), "not symmetric"),
        (-D, "not negative"),
        (D + 1, "zero on the"),
        (X, "square"),
    ]:
        with pytest.raises(ValueError, match=message):
            fp.PrincipalCoordinates(metric="precomputed").fit(bad)
    with pytest.raises(ValueError, match="no finite distance"):
        fp.PrincipalCoordinates(metric="cosine").fit(np.r_[X[:5], [[0, 0, 0]]])
    with pytest.raises(ValueError, match="metric='taxi' does not apply"):
        fp.PrincipalCoordinates(metric="taxi").fit(X)


def test_correspondence_analysis_of_a_sparse_table_with_empty_lines():
    N = np.random.default_rng(0).poisson(0.3, (60, 90)) * (np.arange(90) != 4)
    N[7] = 0
    kept = np.delete(np.delete(N, 7, 0), 4, 1)
    with pytest.warns(UserWarning, match=r"1 row\(s\) and 1 column\(s\)"):
        ca = fp.CorrespondenceAnalysis(3).fit(scipy.sparse.csr_array(N))
    assert_allclose(ca.total_inertia_, chi2_contingency(kept).statistic / N.sum())
    assert_allclose(
        np.delete(ca.transform(N), 7, 0),
        fp.CorrespondenceAnalysis(3).fit_transform(kept),
        atol=1e-9,
    )
    assert np.isnan(ca.transform(N)[7]).all()
    assert np.isnan(ca.column_coordinates()[4]).all()
    with pytest.raises(ValueError, match="is -1 at sample 0, feature 0"):
        fp.CorrespondenceAnalysis().fit(kept - np.eye(59, 89) * (kept[0, 0] + 1))


@pytest.mark.parametrize("levels", [3, 40])
def test_categories(levels, tmp_path):
    codes = pd.DataFrame(
        np.random.default_rng(0).integers(levels, size=(300, 3)), columns=list("abc")
    )
    words = codes.astype(str).mask(codes == 1)
    mca = fp.CorrespondenceAnalysis(2).fit(words)
    expected = fp.CorrespondenceAnalysis(2).fit(pd.get_dummies(codes.astype(str)) * 1).inertias_
    assert_allclose(mca.inertias_, expected)
    assert_allclose(
        fp.CorrespondenceAnalysis(2, multiple=True).fit(codes.values).inertias_, expected
    )
    assert_allclose(
        fp.MixedPCA(2, categorical=["a", 1, "c"]).fit(codes).explained_variance_, 3 * expected
    )
    assert "a=(missing)" in mca.column_coordinates().index
    fp.save(mca, tmp_path / "model")
    assert fp.load(tmp_path / "model").transform(words[:5]).equals(mca.transform(words[:5]))
    with pytest.raises(ValueError, match="'b' of X has the category 'new'"):
        mca.transform(words.assign(b="new"))
    with pytest.raises(ValueError, match=r"numbers in column 'n'.*MixedPCA"):
        fp.CorrespondenceAnalysis().fit(words.assign(n=1.5))
    with pytest.raises(ValueError, match=r"NaN .* feature 'n'"):
        fp.MixedPCA().fit(words.assign(n=codes.a.mask(codes.a == 0)))


@pytest.mark.parametrize("shape", [(800, 12), (40, 90)])
def test_maximum_likelihood_is_scikit_learns_and_ignores_units(shape):
    X = factors(*shape, 3)[0]
    model = fp.FactorAnalysis(3).fit(X * np.arange(1, shape[1] + 1))
    peer = FactorAnalysis(3, tol=1e-10, max_iter=10**4, svd_method="lapack").fit(X / X.std(axis=0))
    assert_allclose(model.uniquenesses_, peer.noise_variance_, atol=1e-4)
    assert np.isnan(model.p_value_) == (shape[0] < shape[1])


@pytest.mark.parametrize("method", ["ml", "principal_axis", "principal"])
@pytest.mark.parametrize("rotation", ["varimax", "quartimin"])
def test_rotated_factors_recover_planted_ones(method, rotation):
    X, planted = factors(4000, 18, 3)
    model = fp.FactorAnalysis(None, method=method, rotation=rotation).fit(X)
    order = abs(planted @ model.components_.T).argmax(axis=1)
    assert_allclose(model.components_[order], planted, atol=0.13 if method == "principal" else 0.05)
    assert_allclose(model.communalities_ + model.uniquenesses_, 1, atol=1e-6)
    following = (
        np.corrcoef(model.transform(X).T, X.T)[:3, 3:]
        * model.transform(X).std(axis=0, ddof=1)[:, None]
    )
    assert_allclose(following, model.components("correlation"), atol=1e-6)
    gappy = np.where(np.arange(18) == 0, np.nan, X)
    assert np.corrcoef(model.fill(gappy)[:, 0], X[:, 0])[0, 1] > 0.6


def test_the_likelihood_test_has_its_size():
    p_values = [
        fp.FactorAnalysis(2).fit(factors(300, 10, 2, seed)[0]).p_value_ for seed in range(150)
    ]
    assert 0.01 <= np.mean(np.less(p_values, 0.05)) <= 0.11


@pytest.mark.parametrize("method", ["ml", "principal_axis"])
def test_a_heywood_case_is_reported(method):
    R = pd.DataFrame([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]], columns=list("abc"))
    with pytest.warns(UserWarning, match=r"Heywood case in feature\(s\) 'a'"):
        model = fp.FactorAnalysis(1, method=method).fit_covariance(R)
    assert model.heywood_.tolist() == [True, False, False]
    assert "Heywood" in model.summary()
    with pytest.raises(ValueError, match="can identify 1 factor"):
        fp.FactorAnalysis(2).fit_covariance(R)


@pytest.mark.parametrize("method", ROBUST)
@pytest.mark.parametrize("kind", ["clean", "cluster", "scattered", "huge"])
def test_robust_components_resist_outliers(method, kind):
    rng, spreads = np.random.default_rng(1), np.r_[5, 3, np.ones(8)]
    X = rng.standard_normal((2500, 10)) * spreads
    is_tough = method in ("auto", "mcd", "campbell", "s", "trimmed") or kind == "scattered"
    count = 0 if kind == "clean" else 450 if is_tough else 20  # a cluster biases the others
    X[:count] += {"scattered": rng.standard_normal((count, 10)) * 30, "huge": 1e9}.get(
        kind, np.eye(10)[4] * 25 + np.eye(10)[0] * 10
    )
    model = fp.RobustPCA(2, method=method).fit(X + 100)
    limit = 0.3 if method in ("spherical", "pursuit") else 0.12
    assert subspace_angles(model.components_.T, np.eye(10, 2)).max() < limit
    found = fp.outliers(model, X + 100)
    if kind == "clean":
        assert_allclose(model.explained_variance_ * model._inflation, spreads[:2] ** 2, rtol=0.13)
        assert_allclose(model.explained_variance_ratio_.sum(), 34 / 42, atol=0.03)
        assert 0.02 < 1 - found.regular.mean() < 0.09
    assert not found.regular[:count].any()


def test_the_s_estimate_has_the_least_determinant_at_its_mean_loss():
    X = np.random.default_rng(0).standard_t(3, (300, 2)) @ [[2, 1], [0, 1]]
    model = fp.RobustPCA(method="s", support=0.5).fit(X)

    def log_determinant(numbers):
        lower = np.array([[1, 0], numbers[2:]])
        squares = (np.linalg.solve(lower, (X - numbers[:2]).T) ** 2).sum(axis=0) / 2.66080**2
        size = brentq(lambda v: ((1 - squares / v).clip(0) ** 3).mean() - 0.5, 1e-3, 1e3)
        return np.log((size * numbers[3]) ** 2)  # Tukey's constant is for two variables

    best = minimize(log_determinant, [0, 0, 0.5, 0.5], method="Nelder-Mead", tol=1e-9)
    assert_allclose(np.log(model.explained_variance_.prod()), best.fun, atol=1e-4)
    assert_allclose(model.mean_, best.x[:2], atol=1e-4)


@pytest.mark.parametrize("shape", [(60, 400), (300, 6)])
def test_the_default_robust_fit_takes_wide_and_singular_data(shape):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((shape[1], 3)))[0].T
    X = rng.standard_normal((shape[0], 2)) * [30, 20] @ axes[:2] + 0.1 * rng.standard_normal(
        shape
    ) * (shape[1] > 6)
    X[: len(X) // 5] += 60 * axes[2]
    model = fp.RobustPCA(2).fit(X)
    assert model.method_ == "trimmed"
    assert subspace_angles(model.components_.T, axes[:2].T).max() < 0.05
    assert not model.sample_weights_[: len(X) // 5].any()
    with pytest.raises(ValueError, match="Use method='trimmed'"):
        fp.RobustPCA(2, method="mcd").fit(X)


@pytest.mark.parametrize("seed", range(6))
def test_the_net_solves_the_lasso(seed):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((40, 3)) @ rng.standard_normal((3, 25)) + rng.standard_normal(
        (40, 25)
    )
    net = Net(Scatter(root=root), 1e-12, 8.0, None)
    for y in rng.standard_normal(40) * 3 + rng.standard_normal((3, 40)):
        expected = Lasso(8 / 40, fit_intercept=False, tol=1e-13, max_iter=10**5).fit(root, y).coef_
        assert_allclose(net(y @ root), expected, atol=1e-7)


@pytest.mark.parametrize("samples", [30, 500])
@pytest.mark.parametrize(
    "model", [fp.SparsePCA(2, n_nonzero=5, ridge=1), fp.SCoTLASS(2, bound=2.2)], ids=repr
)
def test_sparse_components_find_planted_blocks(samples, model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((samples, 60)) / 2
    X[:, :10] += np.repeat(rng.standard_normal((samples, 2)) * [3, 2], 5, axis=1)
    model.fit(X)
    assert [np.flatnonzero(abs(row) > 0.05).tolist() for row in model.components_] == [
        [0, 1, 2, 3, 4],
        [5, 6, 7, 8, 9],
    ]
    scores = model.transform(X)
    assert_allclose(scores.var(axis=0, ddof=1), model.explained_variance_)
    left = (X - model.inverse_transform(scores)).var(axis=0).sum() / X.var(axis=0).sum()
    assert_allclose(model.explained_variance_ratio_.sum(), 1 - left)


@pytest.mark.parametrize("uncorrelated", [False, True])
@pytest.mark.parametrize("bound", [1.5, 2.0])
def test_scotlass_meets_its_constraints_at_an_optimum(uncorrelated, bound):
    S = np.corrcoef(with_spectrum("power law", (40, 9)).T)
    A = (
        fp.SCoTLASS(3, bound=bound, uncorrelated=uncorrelated, tol=1e-10)
        .fit_covariance(S)
        .components_
    )
    products = A @ S @ A.T if uncorrelated else A @ A.T
    assert_allclose(np.triu(products, 1), 0, atol=1e-8)
    assert (abs(A).sum(axis=1) <= bound * (1 + 1e-6)).all()
    others, last = A[:2] @ S if uncorrelated else A[:2], A[2]
    signed = np.c_[np.eye(9), -np.eye(9)]
    polished = minimize(
        lambda z: -z @ signed.T @ S @ signed @ z, np.r_[last, -last].clip(0), bounds=[(0, 1)] * 18,
        method="SLSQP",
        constraints=[
            {"type": "eq", "fun": lambda z: others @ signed @ z},
            {"type": "eq", "fun": lambda z: ((signed @ z) ** 2).sum() - 1},
            {"type": "ineq", "fun": lambda z: bound - z.sum()},
        ],
    )  # fmt: skip
    assert -polished.fun <= last @ S @ last * (1 + 1e-5)


def test_the_ends_of_simplicity():
    X = with_spectrum("power law", (40, 9))
    expected = fp.PCA(3).fit(X).components_
    for model in (fp.SCoT(3, psi=0), fp.SCoTLASS(3, bound=3), fp.SparsePCA(3, penalty=0)):
        assert_allclose(model.fit(X).components_, expected, atol=1e-6)
    for model in (fp.SCoT(3, psi=1), fp.SCoTLASS(3, bound=1)):
        assert_allclose(abs(model.fit(X).components_).sum(axis=1), 1, atol=1e-6)
    with pytest.raises(ValueError, match="left without a variable"):
        fp.SparsePCA(penalty=99).fit(X)
    with pytest.raises(ValueError, match="bound must be a number at least 1"):
        fp.SCoTLASS(bound=0.5).fit(X)


@pytest.mark.parametrize("times", [20, 90])
@pytest.mark.parametrize("center", [True, False])
def test_teleconnections_are_successive_regressions(times, center):
    field = make_field(times) - 280
    model = fp.EOT(4, center=center).fit(field)
    left = np.nan_to_num(field.values.reshape(times, -1) - model.mean_) * model.weights_
    total = (left**2).sum()
    for point, share, scores, pattern in zip(
        model.base_points_,
        model.explained_variance_ratio_,
        model.scores_.T,
        model.components_,
        strict=True,
    ):
        gains = ((left.T @ left) ** 2).sum(axis=0) / (left**2).sum(axis=0).clip(1e-9)
        assert point == gains.argmax()
        explained = np.outer(left[:, point], left[:, point] @ left) / (left[:, point] ** 2).sum()
        assert_allclose(np.outer(scores, pattern), explained, atol=1e-9)
        assert_allclose(share, gains.max() / total)
        left = left - explained
    assert_allclose(model.transform(field), model.scores(), atol=1e-9)
    assert "lat=" in model.summary()


@pytest.mark.parametrize("options", [{"n_nonzero": 6}, {"penalty": 4}], ids=str)
def test_wide_sparse_components_are_the_limit_of_a_large_ridge(options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 60))
    X[:, :12] += rng.standard_normal((20, 2)).repeat(6, axis=1) * np.repeat([4, 2], 6)
    model, expected = (fp.SparsePCA(2, ridge=ridge, **options).fit(X) for ridge in (None, 1e9))
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-5)
    assert (model.components_[0, :6] != 0).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "ridge"), [((20, 24), np.inf), ((24, 20), 1e-6)])
def test_the_default_ridge_goes_by_the_shape_alone(shape, ridge, order):
    X = np.asarray(np.random.default_rng(0).standard_normal(shape), order=order)
    model, expected = (fp.SparsePCA(2, ridge=each).fit(X) for each in (None, ridge))
    np.testing.assert_array_equal(model.components_, expected.components_)
