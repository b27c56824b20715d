"""Both sets of dense kernels against plain float64 products, at sizes that fit no tile."""

import numpy as np
import pytest

from fastpca_kernels import cpu, reference
from fastpca_kernels.matrices import Shifted

SHAPES = [(1, 1), (5, 3), (17, 16), (67, 33), (403, 61), (1013, 19), (53, 1100), (1300, 131)]
TYPES = [("f8", "f8"), ("f4", "f4"), ("f4", "f8"), ("i2", "f8")]

kernel_sets = pytest.mark.parametrize("kernels", [reference, cpu], ids=["numpy", "numba"])
orders = pytest.mark.parametrize("order", "CF")


def stored_values(shape, dtype, order, masked, rng):
    """A window of a larger array, so that a read past an edge meets a huge value."""
    whole = np.full((shape[0] + 2, shape[1] + 3), 30000, dtype, order=order)
    values = whole[1:-1, 2:-1]
    values[:] = 100 + 10 * rng.standard_normal(shape)
    if masked:
        values[rng.random(shape) < 0.2] = np.nan
    return values


def assert_close(found, expected, dtype):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 50 * np.finfo(dtype).eps * np.abs(expected).max()


@kernel_sets
@orders
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("stored", "working", "masked"), [(*pair, False) for pair in TYPES] + [("f4", "f4", True)]
)
def test_products(kernels, order, transposed, stored, working, masked):
    rng = np.random.default_rng(0)
    for case, (length, size) in enumerate(SHAPES * 2):
        values = stored_values((length, size), stored, order, masked, rng)
        shift = rng.normal(100, 1, length if transposed else size).astype(working)
        scale = rng.random(length).astype(working) if case % 3 else None
        matrix = Shifted(values, shift, transposed, scale, masked)
        plain = np.nan_to_num(values.astype(float) - (shift[:, None] if transposed else shift))
        plain *= 1 if scale is None else scale[:, None]
        block = [1, 4, 7, 8, 13][case % 5]
        short = rng.standard_normal((block, size)).astype(working)
        long = rng.standard_normal((block, length)).astype(working)

        out = np.full((block, length + 2), 7, working)
        kernels.apply_matrix(matrix, short, out[:, 1:-1])
        assert_close(out[:, 1:-1], short @ plain.T, working)
        assert (out[:, [0, -1]] == 7).all()
        assert_close(kernels.apply_transpose(matrix, long), long @ plain, working)
        assert_close(kernels.apply_gram(matrix, short), short @ plain.T @ plain, working)
        assert_close(np.tril(kernels.gram(matrix)), np.tril(plain.T @ plain), working)
        both = kernels.sums_and_gram(matrix)
        assert_close(np.tril(both[:-1]), np.tril(plain.T @ plain), working)
        assert abs(both[-1] - plain.sum(0)).max() <= 50 * np.finfo(working).eps * abs(plain).sum()


@kernel_sets
@orders
@pytest.mark.parametrize(("stored", "masked"), [("f8", False), ("f4", True), ("i2", False)])
def test_moments(kernels, order, stored, masked):
    rng = np.random.default_rng(1)
    for case, shape in enumerate([*SHAPES, (70001, 9), (3, 70001)]):
        values = stored_values(shape, stored, order, masked, rng)
        shift = rng.normal(100, 1, shape[1])
        weights = rng.random(shape[0]) if case % 2 else None
        deviations = np.nan_to_num(values - shift)
        terms = [~np.isnan(values), deviations, deviations**2]
        expected = (np.ones(shape[0]) if weights is None else weights) @ np.array(
            terms, np.longdouble
        )
        found = kernels.moments(values, shift, weights, masked)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-9)


@kernel_sets
@orders
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_moments_expose_a_bad_value_even_at_zero_weight(kernels, order, bad):
    values = np.ones((21, 19), order=order)
    values[20, 18] = bad
    squares = kernels.moments(values, np.zeros(19), np.r_[np.ones(20), 0], False)[2]
    assert np.flatnonzero(~np.isfinite(squares)).tolist() == [18]
