"""Selection, outliers and interpretation, against definitions and simulation."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp


def correlated(samples, features, seed=0):
    mixing = np.random.default_rng(features).standard_normal((features, features))
    mixing /= np.arange(1, features + 1)[:, None]
    return np.random.default_rng(seed).standard_normal((samples, features)) @ mixing


def by_definition(S, kept, name):
    kept, rest = list(kept), [i for i in range(len(S)) if i not in kept]
    explained = S[:, kept] @ np.linalg.solve(S[np.ix_(kept, kept)], S[kept])
    values, axes = (each[..., -len(kept) :] for each in np.linalg.eigh(S))
    others = np.ix_(rest, rest)
    return {
        "rm": lambda: np.trace(explained),
        "rv": lambda: (explained**2).sum(),
        "gcd": lambda: np.trace(axes.T @ explained @ axes / values),
        "determinant": lambda: np.linalg.det(S[np.ix_(kept, kept)]),
        "residual": lambda: -((S - explained) ** 2).sum(),
        "canonical": lambda: np.trace(np.linalg.solve(S[others], explained[others])),
    }[name]()


@pytest.mark.parametrize("name", ["rm", "rv", "gcd", "determinant", "residual", "canonical"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("count", [1, 4, 9])
def test_the_exact_search_agrees_with_enumeration(name, standardize, count):
    X = correlated(60, 12, count)
    S = np.corrcoef(X.T) if standardize else np.cov(X.T)
    best = max(by_definition(S, kept, name) for kept in combinations(range(12), count))
    found = [
        by_definition(
            S,
            fp.select_variables(X, count, name, search=way, standardize=standardize).positions,
            name,
        )
        for way in ("stepwise", "swap", "anneal", "exact")
    ]
    assert_allclose(found[-1], best, rtol=1e-9)
    assert (np.diff(found) >= -1e-9 * abs(best)).all()


@pytest.mark.parametrize("search", ["anneal", "genetic"])
def test_random_searches_find_what_swaps_miss(search):
    tables = [correlated(40, 18, seed) for seed in range(12)]
    local, found, best = (
        np.array([fp.select_variables(X, 5, "gcd", search=way).gcd for X in tables])
        for way in ("swap", search, "exact")
    )
    assert (local < best - 1e-6).any()
    assert_allclose(found, best)


@pytest.mark.parametrize("name", ["b2", "b2-iterated", "b4", "rm", "gcd", "rv", "determinant"])
def test_one_variable_is_kept_of_each_group(name):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [5, 3, 2])
    X = rng.standard_normal((400, 3))[:, groups] + (groups + 1) / 6 * rng.standard_normal((400, 10))
    assert groups[fp.select_variables(X, 3, name).positions].tolist() == [0, 1, 2]


def test_selection_among_twins_and_its_limits():
    X = correlated(50, 4)
    assert_allclose(fp.select_variables(np.c_[X, X, X[:, 0] - X[:, 1]], 4).rm, 1)
    with pytest.raises(ValueError, match=r"from 1 to 4 \(the rank"):
        fp.select_variables(np.c_[X, X], 5)
    with pytest.raises(ValueError, match="use search='anneal'"):
        fp.select_variables(correlated(200, 80), 20, search="exact")


def test_the_statistics_of_the_last_components():
    X = correlated(4000, 6)
    pca, C, S = fp.PCA().fit(X), X - X.mean(axis=0), np.cov(X.T)
    whole, last = fp.outlier_statistics(pca, X, 6), fp.outlier_statistics(pca, X, 2)
    assert_allclose(whole.d2**2, (C @ np.linalg.inv(S) * C).sum(axis=1))
    assert_allclose(whole.d3**2, (C @ S * C).sum(axis=1))
    assert_allclose(last.d1, fp.outliers(fp.PCA(4).fit(X), X).orthogonal_distance, atol=1e-9)
    assert_allclose(last.d4, abs(pca.transform(X, normalized=True)[:, 4:]).max(axis=1))
    assert_allclose((last.d4_p_value < 0.05).mean(), 0.05, atol=0.01)
    with pytest.raises(ValueError, match="n_components=None"):
        fp.outlier_statistics(fp.PCA(4).fit(X), X)


@pytest.mark.parametrize(
    ("samples", "spreads"), [(60, [9, 6, 1, 1, 1, 1]), (400, [9, 6, 3, *[0.5] * 90])]
)
@pytest.mark.parametrize("method", ["empirical", "classical"])
def test_control_limits_keep_their_false_alarm_rate(samples, spreads, method):
    rng, rates = np.random.default_rng(0), []
    for _ in range(60):
        X, new = (rng.standard_normal((count, len(spreads))) * spreads for count in (samples, 300))
        model = fp.PCA(2).fit(X)
        charts = [
            fp.control_chart(model, X, rows, level=0.95, method=method) for rows in (None, new)
        ]
        rates.append([[(c.t2 > c.t2_limit).mean(), (c.spe > c.spe_limit).mean()] for c in charts])
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.015)
    new[0, -1] += 30
    assert "raise an alarm: 0," in repr(fp.control_chart(fp.PCA(2).fit(X), X, new))


def test_the_rows_of_a_masked_field_with_anomalies_and_an_empty_step():
    field = make_field(48)
    field[5] = np.nan
    eof = fp.EOF(3, anomalies="month").fit(field)
    found, distances = fp.interpret(eof, field), fp.outliers(eof, field).orthogonal_distance
    left = (field - eof.inverse_transform(eof.scores())) * eof.weights_.reshape(field.shape[1:])
    assert_allclose(distances, np.sqrt((left**2).sum(["lat", "lon"], min_count=1)))
    assert_allclose(found.row_contributions.sum("time"), 1)
    assert_allclose(found.correlations.transpose("mode", ...), eof.components("correlation"))
    assert fp.outliers(fp.EOF(None).fit(field[:, 0]), field[:, 0]).orthogonal_cutoff == 0


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_supplementary_columns_may_have_gaps_and_categories(kind):
    X, words = correlated(40, 4), np.array(list("abcd") * 10)
    gappy = np.where(np.arange(40) % 7, X[:, 0] ** 3, np.nan)
    pca = fp.PCA(2).fit(X)
    found, scores = (
        fp.interpret(pca, X, supplementary=kind({"w": words, "g": gappy})),
        pd.DataFrame(pca.transform(X)),
    )
    assert_allclose(found.category_scores, scores.groupby(words).mean())
    assert_allclose(np.ravel(found.supplementary_correlations), scores.corrwith(pd.Series(gappy)))
    with pytest.raises(ValueError, match="has 39 samples, but X has 40"):
        fp.interpret(pca, X, supplementary=gappy[1:])


@pytest.mark.parametrize("standardize", [True, False])
def test_a_planted_relation_comes_back_in_the_units_of_the_data(standardize):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((300, 4)) * [10, 3, 1, 2], columns=list("abcd"))
    X["e"] = 7 + 0.3 * X.a - 0.5 * X.b + 0.01 * rng.standard_normal(300)
    found = fp.relations(fp.PCA(2, standardize=standardize).fit(X), X, 2)
    assert_allclose(found.coefficients[0], [-0.3, 0.5, 0, 0, 1], atol=0.002)
    combined = X @ found.coefficients
    assert_allclose([combined.mean(), combined.std()], [found.constants, found.spreads])
    assert repr(found).startswith("e ")
    with pytest.raises(ValueError, match="whatever the data"):
        fp.relations(fp.PCA().fit(X[:4]))
