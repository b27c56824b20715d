"""The kernels for many replicates, on every backend, against LAPACK and each other."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from support import HOST_BACKENDS

from fastpca import backends
from fastpca.numerics.secular import Downdates
from fastpca_kernels import reference
from fastpca_kernels.matrices import Draws

CUDA = pytest.param("cupy", marks=[pytest.mark.gpu, pytest.mark.cuda_source])
each_backend = pytest.mark.parametrize("name", [*HOST_BACKENDS, CUDA])


def on(name, job):
    return backends.run(name, np.zeros((1, 1)), job)


@each_backend
@pytest.mark.parametrize(("block", "stationary"), [(1, False), (1, True), (6, False), (6, True)])
def test_counts_are_the_same_on_every_backend(name, block, stationary):
    draws = Draws(2**63 - 5, 47, block, stationary)
    (found,) = on(name, lambda backend: (backend.resample_counts(draws, slice(3, 8)),))
    assert_array_equal(found, reference.resample_counts(draws, slice(0, 8))[3:])
    assert (found.sum(axis=1) == 47).all()


@pytest.mark.parametrize(("block", "stationary"), [(1, False), (5, False), (5, True)])
def test_counts_have_the_moments_of_their_blocks(block, stationary):
    counts = reference.resample_counts(Draws(1, 400, block, stationary), slice(0, 1500)) - 1
    assert scipy.stats.kstest(counts.mean(axis=0) * 1500**0.5, "norm").statistic < 0.12
    lags = np.arange(8)
    expected = (1 - 1 / block) ** lags if stationary else np.maximum(1 - lags / block, 0)
    found = [(counts * np.roll(counts, lag, axis=1)).mean() for lag in lags]
    assert_allclose(found, expected, 0, 0.035)
    assert abs((counts[1:] * counts[:-1]).mean()) < 0.01


SPECTRA = {
    "falling": 1 / np.arange(1, 13),
    "tied": np.repeat([4.0, 2, 1], 4),
    "nearly tied": 1 - 1e-13 * np.arange(12) ** 2,
    "graded": np.logspace(0, -24, 12),
    "single": np.array([3.0]),
}


@each_backend
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_downdates(name, spectrum):
    values, rng = SPECTRA[spectrum], np.random.default_rng(0)
    shape = (20 if name == "cupy" else 600, len(values))
    shares = rng.standard_normal(shape) * 10.0 ** (
        -rng.integers(20, size=shape) * (rng.random(shape) < 0.5)
    )
    shares[rng.random(shape) < 0.2] = 0
    lengths = rng.choice([1e-6, 0.1, 0.9, 1], (len(shares), 1))
    z = (
        shares
        * lengths
        / np.maximum(np.linalg.norm(shares, axis=1, keepdims=True), 1e-99)
        * values**0.5
    )
    found, vectors = on(name, lambda b: Downdates(b, values, len(values))(b.asarray(z)))
    matrices = np.diag(values) - z[:, :, None] * z[:, None]
    assert_allclose(found, np.linalg.eigvalsh(matrices)[:, ::-1], 0, 3e-14 * values[0])
    assert_allclose(vectors @ matrices, found[:, :, None] * vectors, 0, 3e-14 * values[0])
    # Rounding in z decides the faint pairs of a matrix that z makes singular.
    is_defined = (lengths < 1) | (found > 1e-8 * values[0])
    errors = abs(vectors @ vectors.mT - np.eye(len(values)))
    assert errors[is_defined[:, :, None] & is_defined[:, None]].max() < 1e-7
    # The determinant shows whether the smallest are right on their own scale.
    left = 1 - (z**2 / values).sum(axis=1)
    assert_allclose((found / values).prod(axis=1), left, 1e-10, 1e-13)


@each_backend
@pytest.mark.parametrize(("size", "count"), [(1, 1), (9, 9), (70, 3)])
def test_tridiagonal_values(name, size, count):
    rng = np.random.default_rng(0)
    diagonals, beside = rng.uniform(0.4, 0.6, (5, size)), rng.uniform(0, 0.2, (5, size))
    beside[:, 0], diagonals[0] = 0, 0.5  # the first pivot is then zero
    matrices = [np.diag(d) + np.diag(e[1:], -1) for d, e in zip(diagonals, beside, strict=True)]
    (found,) = on(
        name, lambda b: (b.tridiagonal_values(b.asarray(diagonals), b.asarray(beside**2), count),)
    )
    assert_allclose(found, np.linalg.eigvalsh(matrices)[:, ::-1][:, :count], 0, 2e-12)


@each_backend
@pytest.mark.parametrize("size", [1, 2, 9, 40])
def test_gram_shares(name, size):
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((70, 2 * size, size))
    factors[3] *= np.geomspace(1, 1e-6, size)
    factors[4, size // 3 + 1 :] = 0
    grams = factors.mT @ factors
    grams[0], grams[1], grams[2] = np.eye(size), 1e100, np.diag(1 + np.arange(size) % 2)
    (actual,) = on(name, lambda backend: (backend.compute_gram_shares(backend.asarray(grams)),))
    expected = np.linalg.eigvalsh(grams)[:, ::-1] / np.trace(grams, axis1=1, axis2=2)[:, None]
    assert_allclose(actual, expected, 0, 1e-13)
