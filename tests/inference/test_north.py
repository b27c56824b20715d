"""North's rule: which modes it separates, and its intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from refits import falling, low_rank

import fastpca as fp


def test_equal_eigenvalues_are_seldom_separated():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(200):
        model = fp.PCA().fit(rng.standard_normal((300, 3)) * [3, 3, 1])
        results = fp.north(model), fp.north(model, method="classical")
        outcomes.append([result.separated[0] for result in results])
    corrected, classical = np.mean(outcomes, axis=0)
    assert 0.02 < corrected < 0.08
    # The squared gap is 2 chi-squared(2) squared errors, which exceeds 1 with this probability.
    assert_allclose(classical, np.exp(-1 / 4), 0, 0.08)


def test_a_gap_of_two_errors_neither_groups_nor_separates():
    result = fp.north(fp.PCA().fit_covariance(np.diag([10, 8, 2, 1.95]), n_samples=200))
    assert result.groups == [(3, 4)]
    assert result.separated.tolist() == [False] * 4
    assert result.summary().count("may be tied") == 2


@pytest.mark.parametrize("has_data", [False, True])
def test_the_intervals_of_wide_data_cover_the_population(has_data):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.standard_normal((60, 900)) * np.r_[np.sqrt(30), np.ones(899)]
        variances = fp.north(fp.PCA(3).fit(X), X if has_data else None).explained_variance
        intervals = variances.interval(), variances.interval(method="log")
        covered.append([low[0] <= 30 <= high[0] for low, high in intervals])
        assert "noise bulk" in variances.reasons[2]
    corrected, classical = np.mean(covered, axis=0)
    assert corrected >= 0.9
    assert classical < 0.6


@pytest.mark.parametrize(
    "X",
    [
        falling(2, 4),
        falling(3, 3),
        falling(9, 1),
        falling(9, 2),
        falling(8, 30),
        low_rank(30, 8),
        np.outer(np.sin(np.arange(50)), np.arange(1, 9)),
    ],
    ids=lambda X: str(X.shape),
)
@pytest.mark.parametrize("estimator", [fp.PCA, fp.EOF])
@pytest.mark.parametrize("count", [1, None])
def test_small_and_singular_tables(X, estimator, count):
    model = estimator(count).fit(X)
    for data in (X, None):
        result = fp.north(model, data)
        low, high = result.explained_variance.interval()
        assert len(result.separated) == len(low) == model.n_components_
        assert not (low > high).any()
