"""Regressions against refits, peers and definitions."""

from itertools import combinations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, cross_val_predict
from support import make_field, with_spectrum

import fastpca as fp


def problem(samples, features, responses=None, spectrum="power law"):
    rng, X = np.random.default_rng(0), 9 * with_spectrum(spectrum, (samples, features)) + 4
    shape = () if responses is None else (responses,)
    return X, X @ rng.standard_normal((features, *shape)) + 0.2 * rng.standard_normal(
        (samples, *shape)
    )


@pytest.mark.parametrize(
    "model",
    [fp.PCR(), fp.PLS(None), fp.Ridge(alpha=0), fp.LatentRootRegression(max_variance=0)],
    ids=repr,
)
def test_everything_is_least_squares(model):
    X, y = problem(40, 6)
    design = np.c_[np.ones(40), X]
    expected, left = np.linalg.lstsq(design, y)[:2]
    model.fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-7)
    if hasattr(model, "standard_error_"):
        covariance = (np.linalg.inv(design.T @ design) * left / 33)[1:, 1:]
        assert_allclose(model.standard_error_, covariance.diagonal() ** 0.5, rtol=1e-7)
    if isinstance(model, fp.PCR):
        assert_allclose(model.coefficient_covariance(), covariance, rtol=1e-7)
        assert_allclose(model.r_squared_, model.score(X, y))


def test_an_ill_conditioned_polynomial_keeps_its_digits():
    X = np.linspace(1, 2, 60)[:, None] ** np.arange(1, 8)
    for model in (fp.PCR(), fp.Ridge(alpha=0)):
        assert_allclose(model.fit(X, X @ np.ones(7)).coef_, 1, rtol=1e-5)


def test_the_rules_for_components():
    X, y = problem(30, 7, spectrum="steep")
    whole = fp.PCR(standardize=True).fit(X, y)

    def adjusted(modes):
        return (1 - fp.PCR(modes=modes, standardize=True).fit(X, y).r_squared_) / (29 - len(modes))

    best = min(
        (kept for size in range(1, 8) for kept in combinations(range(1, 8), size)), key=adjusted
    )
    assert tuple(fp.PCR(select="adjusted_r2", standardize=True).fit(X, y).modes_) == best
    count = len(fp.PCR(select="vif", standardize=True).fit(X, y).modes_)
    factors = (whole.components_**2 / whole.explained_variance_[:, None]).cumsum(axis=0).max(axis=1)
    assert factors[count - 1] <= 10 < factors[count]
    with pytest.raises(ValueError, match="more samples than components"):
        fp.PCR(select="t").fit(X[:6], y[:6])


@pytest.mark.parametrize("kind", [fp.PCR, fp.PLS])
@pytest.mark.parametrize("shape", [(21, 5), (12, 30)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("cv", "responses"),
    [(None, None), (None, 2), (KFold(4, shuffle=True, random_state=0), 3)],
    ids=str,
)
def test_press_is_that_of_refits(kind, shape, standardize, cv, responses):
    X, y = problem(*shape, responses)
    X[3, 0] += 1e4  # a sample that makes up a component alone
    found = fp.press(kind(4, standardize=standardize), X, y, cv=cv)
    for count in (1, 4):
        expected = cross_val_predict(
            kind(count, standardize=standardize), X, y, cv=cv or LeaveOneOut()
        )
        assert_allclose(found.predictions[:, count - 1], expected, rtol=1e-6)
        assert_allclose(found.press[count - 1], ((expected - y) ** 2).sum(), rtol=1e-6)


def test_folds_that_overlap_are_refused():
    with pytest.raises(ValueError, match="at most once"):
        fp.press(fp.PCR(), *problem(20, 3), cv=ShuffleSplit(20, random_state=0))


@pytest.mark.parametrize("shape", [(200, 12), (30, 400), (900, 300)])
@pytest.mark.parametrize("responses", [None, 4])
def test_pls_and_ridge_are_scikit_learns(shape, responses):
    X, y = problem(*shape, responses)
    ours, theirs = (
        fp.PLS(3).fit(X, y),
        PLSRegression(3, scale=False, tol=1e-26, max_iter=10**4).fit(X, y),
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-7)
    alphas = [0.01, 1, 30]
    ours, theirs = (
        fp.Ridge(alpha=alphas).fit(X, y),
        linear_model.RidgeCV(alphas, store_cv_results=True).fit(X, y),
    )
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.press_, theirs.cv_results_.reshape(-1, 3).sum(axis=0), rtol=1e-6)


@pytest.mark.parametrize("model", [fp.PCR(3), fp.PLS(3)], ids=repr)
def test_tables_of_responses_lazy_data_and_fields(model):
    X, y = problem(4000, 20, 2)
    fitted = clone(model).fit(pd.DataFrame(X), pd.DataFrame(y, columns=["u", "v"]))
    assert list(fitted.predict(pd.DataFrame(X))) == list(fitted.coefficients()) == ["u", "v"]
    with fp.config(memory="2 MB"):
        assert_allclose(clone(model).fit(da.from_array(X, 500), y).coef_, fitted.coef_)
    field = make_field()[:, 2:]
    index = field[:, 0, 0].drop_vars(["lat", "lon"])
    fitted = clone(model).fit(field, index[::-1])
    assert fitted.coefficients().dims == ("lat", "lon")
    assert_allclose(
        fitted.predict(field),
        clone(model)
        .fit(field.values.reshape(30, -1), index.values)
        .predict(field.values.reshape(30, -1)),
    )


def test_total_least_squares_is_demings_and_undoes_attenuation():
    rng = np.random.default_rng(0)
    true = rng.standard_normal(20000)
    x, y = true + 0.5 * rng.standard_normal(20000), 3 + 2 * true + rng.standard_normal(20000)
    (xx, xy), (_, yy) = np.cov(x, y)
    model = fp.TotalLeastSquares(errors=[0.5, 1]).fit(x[:, None], y)
    assert_allclose(model.coef_, (yy - 4 * xx + np.hypot(yy - 4 * xx, 4 * xy)) / (2 * xy))
    assert_allclose([model.coef_[0], model.intercept_], [2, 3], atol=0.03)
    assert stats.linregress(x, y).slope < 1.7
    with pytest.raises(ValueError, match="Lower n_components"):
        fp.TotalLeastSquares().fit(np.c_[x, x], y)
    assert_allclose(*fp.TotalLeastSquares(1).fit(np.c_[x, x], y).coef_)


def test_latent_roots_drop_only_a_dependency_that_predicts_nothing():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 3))
    X[:, 2] = X[:, 0] + 0.01 * X[:, 2]
    noise = 0.8 * rng.standard_normal(80)
    model = fp.LatentRootRegression().fit(X, X.sum(axis=1) + noise)
    assert model.modes_.tolist() == [1, 2, 3]
    assert_allclose(model.coef_, 1, atol=0.2)
    assert fp.LatentRootRegression().fit(X[:, :2], X[:, 0] + noise / 20).n_components_ == 3


@pytest.mark.parametrize("shape", [(400, 90), (90, 400), (101, 100), (100, 100), (95, 100)])
@pytest.mark.parametrize("kind", ["plain", "unlike units", "constant", "collinear", "sparse"])
@pytest.mark.parametrize("alpha", [0, 30])
def test_one_penalty_gives_the_same_without_the_components(shape, kind, alpha, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) + 5
    y = X[:, :2] @ [[1, 2], [3, -1]] + rng.standard_normal((shape[0], 2))
    X *= np.logspace(0, 3, shape[1]) if kind == "unlike units" else 1
    X[:, 3] = {"constant": 7, "collinear": X[:, 1] - X[:, 0]}.get(kind, X[:, 3])
    given = sparse.csr_array(X) if kind == "sparse" else X
    model = fp.Ridge(alpha=alpha).fit(X[::-1], y).fit(given, y)
    expected = fp.Ridge(alpha=alpha, solver="full").fit(X, y)
    if max(shape) == 400:
        assert ("gcv_" in vars(model)) == (kind == "collinear" and shape[0] == 400)
    size = abs(expected.coef_).max()
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8 * size)
    assert model.n_components_ == expected.n_components_
    fp.save(model, tmp_path / "model")
    for each in (model, fp.load(tmp_path / "model")):
        for name in ["singular_values_", "factors_", "standard_error_", "gcv_"][: 3 + (alpha > 0)]:
            np.testing.assert_allclose(getattr(each, name), getattr(expected, name), 1e-6, 1e-14)
