"""The CUDA kernels, with their real launch geometry, against the NumPy kernels."""

from dataclasses import replace

import cupy
import numpy as np
import pytest

from fastpca.backends import gpu_health
from fastpca_kernels import reference
from fastpca_kernels.cuda import dense, launch, products
from fastpca_kernels.matrices import Shifted

pytestmark = [pytest.mark.gpu, pytest.mark.cuda_source]
orders = pytest.mark.parametrize("order", "CF")
types = pytest.mark.parametrize(("stored", "working"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])


def window(shape, dtype, order, masked, rng):
    """On the host and on the device, inside a border that spoils any read past an edge."""
    whole = np.full((shape[0] + 2, shape[1] + 3), np.inf, dtype, order=order)
    whole[1:-1, 2:-1] = np.where(
        rng.random(shape) < 0.2 * masked, np.nan, rng.normal(100, 10, shape)
    )
    return whole[1:-1, 2:-1], cupy.asarray(whole)[1:-1, 2:-1]


def assert_close(found, expected, dtype):
    assert found.shape == expected.shape
    assert abs(found.get() - expected).max() <= 50 * np.finfo(dtype).eps * abs(expected).max()


def check_products(shape, count, stored, working, order, variant):
    rng = np.random.default_rng(variant)
    transposed, is_scaled, masked = variant % 2 == 1, variant % 3 > 0, variant % 4 > 1
    values, on_device = window(shape, stored, order, masked, rng)
    shift = rng.normal(100, 1, shape[0 if transposed else 1]).astype(working)
    host = Shifted(
        values,
        shift,
        transposed,
        rng.random(shape[0]).astype(working) if is_scaled else None,
        masked,
    )
    device = replace(
        host,
        values=on_device,
        shift=cupy.asarray(shift),
        scale=cupy.asarray(host.scale) if is_scaled else None,
    )
    long, short = (rng.standard_normal((count, size)).astype(working) for size in shape)
    reference.apply_matrix(host, short, image := np.empty_like(long))
    assert_close(dense.apply_matrix(device, cupy.asarray(short)), image, working)
    assert_close(
        dense.apply_transpose(device, cupy.asarray(long)),
        reference.apply_transpose(host, long),
        working,
    )
    assert_close(
        dense.apply_gram(device, cupy.asarray(short)), reference.apply_gram(host, short), working
    )
    reference.fill(host, whole := np.empty(shape))
    assert_close(dense.fill(device), whole, working)


@orders
@types
@pytest.mark.parametrize(
    ("variant", "shape", "count"),
    [
        (0, (1, 1), 1),
        (1, (3, 5), 4),
        (2, (70, 33), 8),
        (3, (37, 257), 3),
        (4, (9, 600), 11),
        (5, (21, 2048), 4),
        (7, (13, 2049), 2),
    ],
)
def test_products(variant, shape, count, stored, working, order):
    check_products(shape, count, stored, working, order, variant)


@orders
def test_a_block_that_takes_many_tiles_on_a_card_with_little_shared_memory(order, monkeypatch):
    monkeypatch.setattr(
        products, "get_device_properties", lambda: launch.DeviceProperties(1, 48 * 1024)
    )
    assert products.widest_fused() == 256
    check_products((8 * 70 + 3, 19), 8, "f4", "f4", order, 1)
    check_products((11, 700), 5, "f4", "f4", order, 2)


@orders
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize(("variant", "shape"), [*enumerate([(1, 1), (700, 3), (5, 70), (2500, 9)])])
def test_moments(variant, shape, dtype, order):
    rng = np.random.default_rng(0)
    masked, weights = variant > 1, rng.random(shape[0]) if variant % 2 else None
    values, on_device = window(shape, dtype, order, masked, rng)
    shift = rng.normal(100, 1, shape[1]) + (2j if dtype == "c8" else 0)
    found = dense.moments(
        on_device, cupy.asarray(shift), None if weights is None else cupy.asarray(weights), masked
    )
    np.testing.assert_allclose(
        found.get(), reference.moments(values, shift, weights, masked), rtol=1e-12, atol=1e-9
    )


def test_the_check_of_a_new_card_passes():
    gpu_health.run_self_test.cache_clear()
    assert gpu_health.run_self_test(cupy.cuda.Device().id) is None
