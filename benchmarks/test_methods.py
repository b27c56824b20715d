"""Times regression, groups and the generalisations beside their peers: `make bench K=methods`."""

from functools import partial

import numpy as np
import pytest
import tensorly.decomposition
from races import Race, run, unchecked
from scipy.stats import rankdata
from sklearn import decomposition, discriminant_analysis, linear_model, mixture
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastpca as fp
from fastpca.synthetic import power_law


def table(samples, features):
    return (power_law(samples, features, "float64"),)


def responses(samples, features):
    X, rng = table(samples, features)[0], np.random.default_rng(1)
    return X, X @ rng.standard_normal(features) + 9 * rng.standard_normal(samples)


def classes(samples, features):
    codes = np.arange(samples) % 4
    return table(samples, features)[0] + 3 * np.eye(4, features)[codes], codes


def sources(samples, features):
    rng = np.random.default_rng(0)
    mixed = rng.laplace(size=(samples, 5)) @ rng.standard_normal((5, features))
    return (mixed + 0.1 * rng.standard_normal(mixed.shape),)


def tensor(*shape):
    rng = np.random.default_rng(0)
    core = rng.standard_normal((12, 12, 12)) / np.prod(np.indices((12, 12, 12)) + 1, axis=0) ** 0.5
    for size in shape:
        core = np.tensordot(core, rng.standard_normal((12, size)), (0, 0))
    return (core + rng.standard_normal(shape),)


def pipeline(count):
    return make_pipeline(decomposition.PCA(count, random_state=0), linear_model.LinearRegression())


def grid_search(X, y):
    grid = {"pca__n_components": range(1, X.shape[1] + 1)}
    found = GridSearchCV(pipeline(1), grid, cv=5, scoring="neg_mean_squared_error").fit(X, y)
    return -found.cv_results_["mean_test_score"] * len(y)


def functional(X):
    skfda = pytest.importorskip("skfda")
    from skfda.preprocessing.dim_reduction import FPCA

    curves = skfda.FDataGrid(X, np.linspace(0, 1, X.shape[1]))
    FPCA(3).fit(curves)


def of_log_ratios(X):
    logs = np.log(X)
    return decomposition.PCA(3).fit(logs - logs.mean(axis=1, keepdims=True)).explained_variance_


def of_ranks(X):
    ranks = rankdata(X, axis=0)
    return decomposition.PCA(3).fit(ranks / ranks.std(axis=0, ddof=1)).explained_variance_


def pair(ours, theirs, name="scikit-learn"):
    return {"fastpca": ours, name: theirs}


TALL, WIDE, SMALL = (100000, 200), (1000, 20000), (100, 10)
METHODS = {
    "PCR": (
        responses,
        [SMALL, TALL, WIDE],
        pair(
            lambda X, y: fp.PCR(5).fit(X, y).predict(X[:50]),
            lambda X, y: pipeline(5).fit(X, y).predict(X[:50]),
        ),
    ),
    "PCR's cross-validation": (
        responses,
        [SMALL, (2000, 100)],
        pair(lambda X, y: fp.press(fp.PCR(), X, y, cv=5).press, grid_search, "GridSearchCV"),
    ),
    "PLS": (
        responses,
        [SMALL, TALL, WIDE],
        pair(
            lambda X, y: fp.PLS(5).fit(X, y).coef_,
            lambda X, y: PLSRegression(5, scale=False).fit(X, y).coef_[0],
        ),
    ),
    "ridge": (
        responses,
        [SMALL, TALL, (7000, 1300), WIDE],
        pair(
            lambda X, y: fp.Ridge().fit(X, y).coef_,
            lambda X, y: linear_model.Ridge().fit(X, y).coef_,
        ),
    ),
    "ridge, 20 penalties": (
        responses,
        [SMALL, TALL],
        pair(
            lambda X, y: fp.Ridge(alpha=np.logspace(0, 5, 20)).fit(X, y).coef_,
            lambda X, y: linear_model.RidgeCV(np.logspace(0, 5, 20)).fit(X, y).coef_,
        ),
    ),
    "canonical variates": (
        classes,
        [SMALL, TALL],
        pair(
            unchecked(fp.CanonicalVariates().fit),
            unchecked(discriminant_analysis.LinearDiscriminantAnalysis("eigen").fit),
        ),
    ),
    "discriminant on 5 PCs": (
        classes,
        [SMALL, TALL, WIDE],
        pair(
            unchecked(fp.Discriminant(5).fit),
            unchecked(
                make_pipeline(
                    decomposition.PCA(5), discriminant_analysis.LinearDiscriminantAnalysis()
                ).fit
            ),
        ),
    ),
    "mixture": (
        classes,
        [SMALL, (20000, 100)],
        pair(
            unchecked(fp.MixturePPCA(3, n_clusters=4).fit),
            unchecked(mixture.GaussianMixture(4, random_state=0).fit),
            "GaussianMixture",
        ),
    ),
    "compositions": (
        lambda *shape: (np.exp(table(*shape)[0] / 9),),
        [SMALL, TALL],
        pair(lambda X: fp.CompositionalPCA(3).fit(X).explained_variance_, of_log_ratios),
    ),
    "ranks": (
        table,
        [SMALL, TALL],
        pair(lambda X: fp.RankPCA(3).fit(X).explained_variance_, of_ranks),
    ),
    "functional": (
        table,
        [(35, 365), (5000, 2000)],
        pair(unchecked(fp.FunctionalPCA(3).fit), functional, "scikit-fda"),
    ),
    "kernel": (
        table,
        [SMALL, (20000, 20)],
        pair(
            lambda X: fp.KernelPCA(5, gamma=0.01).fit(X).eigenvalues_,
            lambda X: decomposition.KernelPCA(5, kernel="rbf", gamma=0.01).fit(X).eigenvalues_,
        ),
    ),
    "ICA": (
        sources,
        [(500, 10), TALL],
        pair(
            unchecked(fp.ICA(5).fit),
            unchecked(decomposition.FastICA(5, whiten_solver="eigh", random_state=0).fit),
        ),
    ),
    "Tucker": (
        tensor,
        [(20, 15, 10), (300, 200, 200)],
        pair(
            lambda X: np.linalg.norm(fp.Tucker(5, center=False).fit(X).core_),
            lambda X: np.linalg.norm(tensorly.decomposition.tucker(X, [5] * 3).core),
            "tensorly",
        ),
    ),
    "common": (classes, [SMALL, (20000, 50)], {"fastpca": unchecked(fp.CommonPCA().fit)}),
    "cell weights": (
        table,
        [SMALL, (20000, 200)],
        {
            "fastpca": unchecked(
                lambda X: fp.WeightedPCA(3).fit(
                    X, cell_weights=np.random.default_rng(0).random(X.shape)
                )
            )
        },
    ),
    "curve": (table, [SMALL, (20000, 10)], {"fastpca": unchecked(fp.PrincipalCurve().fit)}),
}
RACES = {
    f"{name}, {' x '.join(map(str, shape))}": Race(partial(make, *shape), runners)
    for name, (make, shapes, runners) in METHODS.items()
    for shape in shapes
}


@pytest.mark.parametrize("name", RACES)
def test_methods(results, name):
    results[name] = run(RACES[name])
    assert results[name]["fastpca"][0] > 0
