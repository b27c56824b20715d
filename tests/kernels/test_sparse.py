import numpy as np
import pytest
from scipy import sparse

from fastpca_kernels import cpu, reference
from fastpca_kernels.matrices import Compressed


@pytest.mark.parametrize("kernels", [reference, cpu], ids=["numpy", "numba"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "c16"])
@pytest.mark.parametrize("block", [1, 8, 11])
def test_sparse_kernels_match_dense_products(kernels, dtype, block):
    rng = np.random.default_rng(0)
    whole = (rng.normal(0, 9, (90, 37)) * (rng.random((90, 37)) < 0.1)).astype(dtype)
    if dtype == "c16":
        whole *= 1 + 2j
    stored = sparse.csr_array(whole)
    matrix = Compressed(stored.data, stored.indices, stored.indptr, 37).rows(slice(7, 88))
    plain = whole[7:88] * np.float64(1)
    short, long = (rng.standard_normal((n, block)).astype(plain.dtype) for n in (37, 81))

    out = np.empty_like(long)
    kernels.gather(matrix, short, out)
    np.testing.assert_allclose(out, plain @ short, atol=1e-12)
    np.testing.assert_allclose(kernels.scatter(matrix, long), plain.T @ long, atol=1e-12)
    for by_row, x in [(False, plain), (True, plain.T)]:
        weights = rng.random(len(x))
        expected = weights @ np.array([x != 0, x, abs(x) ** 2])
        found = kernels.stored_moments(matrix, weights, by_row)
        np.testing.assert_allclose(found, expected, atol=1e-11)
