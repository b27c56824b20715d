"""The nulls of the later modes of a coupled model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca as fp


def draw_coupled(rng, n_samples=100, n_features=5):
    factor = rng.standard_normal((n_samples, 1))
    return tuple(rng.standard_normal((n_samples, n_features)) + 2 * factor for _ in "Xy")


@pytest.mark.parametrize(
    "model", [fp.CCA(2), fp.CCA(2, ridge=0.2), fp.RDA(2), fp.MaxCovariance(2, n_pcs=4)], ids=repr
)
def test_the_first_null_mode_holds_its_size(model):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        sets = draw_coupled(rng)
        result = fp.permutation_test(model.fit(*sets), sets, 39, method="rows", random_state=rng)
        p_values.append(result.p_values)
    assert (np.array(p_values)[:, 0] <= 0.05).all()
    assert np.mean(np.array(p_values)[:, 1] <= 0.05) <= 0.08
    assert np.mean(np.array(p_values)[:, 1]) < 0.62


def test_the_second_null_is_that_of_the_residual_canonical_variables():
    sets = draw_coupled(np.random.default_rng(0), 300)
    bases = [np.linalg.qr(values - values.mean(axis=0))[0] for values in sets]
    left, _, right = np.linalg.svd(bases[0].T @ bases[1])
    first, second = bases[0] @ left[:, 1:], bases[1] @ right[1:].T
    null = [np.linalg.norm(first.T @ np.roll(second, lag, 0), 2) for lag in range(1, 300)]
    result = fp.permutation_test(fp.CCA(2).fit(*sets), sets, method="shift")
    assert_allclose(result.threshold[1], np.quantile(null, 0.95) * np.sqrt(299 / 298))


def test_a_shared_scale_is_not_a_coupled_mode():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40):
        scales = np.sqrt(8 / rng.chisquare(8, (60, 1)))
        sets = tuple(scales * rng.standard_normal((60, 40)) for _ in "Xy")
        model = fp.MaxCovariance(1).fit(*sets)
        p_values.append(fp.permutation_test(model, sets, 39, method="rows").p_values[0])
    assert np.mean(np.array(p_values) <= 0.05) <= 0.125
