"""Frequencies and sampling weights in the bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca as fp

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 4)) * [3, 2, 1, 1]
WEIGHTS = RNG.integers(500, 1500, 200).astype(float)


def compute_standard_error(weights, weight_type):
    model = fp.PCA(2, ddof=0).fit(X, sample_weight=weights)
    result = fp.bootstrap(model, X, sample_weight=weights, weight_type=weight_type, level=None)
    return result.explained_variance.standard_error[0]


@pytest.mark.parametrize("offset", [0, 1e-6, 0.5])
@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_standard_error_matches_the_delta_method(weight_type, offset):
    weights = WEIGHTS + offset
    squares = fp.PCA(1).fit_transform(X, sample_weight=weights)[:, 0] ** 2
    deviations = squares - np.average(squares, weights=weights)
    exponent = 1 if weight_type == "frequency" else 2
    expected = np.sqrt(weights**exponent @ deviations**2) / weights.sum()
    assert_allclose(compute_standard_error(weights, weight_type), expected, rtol=0.1)


def test_scale_of_sampling_weights_has_no_effect():
    expected = compute_standard_error(WEIGHTS, "sampling")
    assert_allclose(compute_standard_error(WEIGHTS / WEIGHTS.sum(), "sampling"), expected)


@pytest.mark.parametrize("function", [fp.bootstrap, fp.outliers])
def test_weight_type_is_required(function):
    model = fp.PCA(2).fit(X, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match=r"needs a weight_type, because the 200 rows"):
        function(model, X, sample_weight=WEIGHTS)


def test_blocks_need_no_weight_type():
    model = fp.PCA(2).fit(X, sample_weight=WEIGHTS)
    options = {"n_resamples": 20, "block_length": 4, "sample_weight": WEIGHTS}
    actual = fp.bootstrap(model, X, **options).explained_variance
    expected = fp.bootstrap(model, X, weight_type="frequency", **options).explained_variance
    assert_allclose(actual.interval(), expected.interval())


def test_proportions_are_not_frequencies():
    with pytest.raises(ValueError, match=r"sums to 1, .*weight_type='sampling'"):
        compute_standard_error(WEIGHTS / WEIGHTS.sum(), "frequency")


def test_unknown_weight_type_is_rejected():
    with pytest.raises(ValueError, match="weight_type"):
        compute_standard_error(WEIGHTS, "survey")


@pytest.mark.parametrize("weight", [0.005, 1, 1000])
def test_equal_sampling_weights_give_the_unweighted_cutoff(weight):
    weights = np.full(len(X), weight)
    model = fp.PCA(2, ddof=0).fit(X, sample_weight=weights)
    actual = fp.outliers(model, X, sample_weight=weights, weight_type="sampling")
    expected = fp.outliers(fp.PCA(2, ddof=0).fit(X), X)
    assert_allclose(actual.orthogonal_cutoff, expected.orthogonal_cutoff)
    assert_allclose(actual.score_cutoff, expected.score_cutoff)
