"""The spectra of a table whose columns are shuffled independently.

Shuffling a table and squaring it cost far more than its eigenvalues, so each batch of resamples
does both once. Each resample then rotates the shuffled columns by random numbers of rows, which
only rearranges sums that the batch shares. A rotation of a uniformly random permutation is
uniformly random, so every resample has exactly the permutation distribution; those of one batch
are weakly dependent.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from fastpca.numerics.nulls import Simulation
from fastpca_kernels.matrices import Array

type Matrices = NDArray[np.float64]

MAX_BATCH_SIZE = 64
MAX_BATCH_ELEMENTS = 2**23
MAX_BLOCK_COUNT = 32
MAX_GROUP_COUNT = 8


def _rotate_tall(
    columns: Matrices, rng: np.random.Generator, count: int, block_count: int
) -> Matrices:
    """Gram matrices of the columns, each of which is rotated by whole blocks of rows."""
    n_columns, n_rows = columns.shape
    used_count = n_rows - n_rows % block_count
    blocks = columns[:, :used_count].reshape(n_columns, block_count, -1).swapaxes(0, 1)
    spectra = fft.rfft(blocks, axis=0)
    products = fft.irfft(spectra.conj() @ spectra.mT, block_count, axis=0)
    products += columns[:, used_count:] @ columns[:, used_count:].T
    shifts = rng.integers(block_count, size=(count, n_columns)) * n_columns**2
    indices = np.arange(n_columns)
    # A negative index counts from the end, which wraps a negative lag.
    flat_indices = (shifts + indices)[:, None, :] - (shifts - indices * n_columns)[:, :, None]
    return np.asarray(products.take(flat_indices))


def _rotate_wide(
    columns: Matrices, rng: np.random.Generator, count: int, group_count: int
) -> Matrices:
    """Gram matrices of the rows, with each group of columns rotated together."""
    n_rows = columns.shape[1]
    grams = np.zeros((count, n_rows, n_rows))
    for first in range(group_count):
        group = columns[first::group_count]
        repeated = np.tile(group.T @ group, (2, 2))
        for gram, shift in zip(grams, rng.integers(n_rows, size=count).tolist(), strict=True):
            gram += repeated[shift : shift + n_rows, shift : shift + n_rows]
    return grams


def simulate_permutations(simulation: Simulation, table: Matrices) -> Matrices:
    """All shares of variance, as resamples by modes."""
    backend, columns = simulation.backend, np.ascontiguousarray(table.T)
    n_columns, n_rows = columns.shape
    order = min(n_rows, n_columns)
    batch_size = int(np.clip(MAX_BATCH_ELEMENTS // order**2, 1, min(MAX_BATCH_SIZE, n_rows)))
    rotate: Callable[[Matrices, np.random.Generator, int, int], Matrices] = _rotate_wide
    part_count = min(MAX_GROUP_COUNT, batch_size)
    if n_rows >= n_columns:
        rotate, part_count = _rotate_tall, min(MAX_BLOCK_COUNT, batch_size)

    def solve(rng: np.random.Generator, count: int) -> Array:
        grams = rotate(rng.permuted(columns, axis=1), rng, count, part_count)
        return backend.compute_gram_shares(backend.asarray(grams))

    return simulation.run_batches(solve, batch_size, table.size + batch_size * order**2)
