"""Resampling done the slow, plain way, and the data that make the fast way hard."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from support import centred


def falling(samples, features, seed=0):
    """Variances that fall by about half from mode to mode, in weak noise, about a mean."""
    rng, rank = np.random.default_rng(seed), min(features, 12)
    patterns = np.linalg.qr(rng.standard_normal((features, rank)))[0].T
    scores = rng.standard_normal((samples, rank)) * 0.7 ** np.arange(rank)
    return 5 + scores @ patterns + 0.3 * rng.standard_normal((samples, features)) / features**0.5


def low_rank(samples, features, rank=3):
    rng = np.random.default_rng(1)
    return rng.standard_normal((samples, rank)) @ rng.standard_normal((rank, features))


def one_hot(samples, features, kinds):
    return np.eye(features)[np.arange(samples) % kinds]


def with_outlier(samples, features):
    X = falling(samples, features)
    X[3] *= 1e7
    return X


def autoregression(rng, shape, correlation):
    """Of unit variance, along the first axis."""
    values = rng.standard_normal(shape)
    for time in range(1, len(values)):
        values[time] = correlation * values[time - 1] + (1 - correlation**2) ** 0.5 * values[time]
    return values


def prepared(model, X):
    C = centred(X) if model.center else np.array(X, np.result_type(X.dtype, float))
    if model.standardize:
        is_constant = (X[0] == X).all(axis=0) & model.center
        spread = np.sqrt((abs(C) ** 2).sum(axis=0) / (len(C) - model.ddof))
        C = C / np.where(is_constant | (spread == 0), np.inf, spread)
    return C * model.weights_


def refit(model, X):
    """Variances, shares and components by LAPACK, matched to the model's in order and sign."""
    count = np.count_nonzero(model.explained_variance_)
    _, singular, right = np.linalg.svd(prepared(model, X), full_matrices=False)
    cosines = model.components_[:count].conj() @ right[:count].T
    order = linear_sum_assignment(-(abs(cosines) ** 2))[1]
    signs = np.sign(cosines[range(count), order]).conj()
    squares = singular[order] ** 2
    return (
        squares / (len(X) - model.ddof),
        squares / (singular @ singular),
        right[order] * signs[:, None],
    )


def refits(model, X, indices):
    return [
        np.array(each) for each in zip(*(refit(model, X[rows]) for rows in indices), strict=True)
    ]


def draw(samples, count=12, seed=0):
    return np.random.default_rng(seed).integers(samples, size=(count, samples))


def all_but_one(samples):
    return [np.delete(np.arange(samples), row) for row in range(samples)]


def assert_same_values(found, expected, rtol=1e-6):
    """Whatever the order, which is arbitrary among tied modes."""
    found, expected = np.sort(found[:, : expected.shape[1]]), np.sort(expected)
    allowed = (
        rtol * expected + 1e-13 * np.sqrt(expected * expected[:, -1:]) + 1e-26 * expected[:, -1:]
    )
    assert (abs(found - expected) <= allowed).all(), (abs(found - expected) / allowed).max()
