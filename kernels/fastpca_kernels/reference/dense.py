"""Dense kernels that convert and centre one cache-sized tile at a time."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from fastpca_kernels.matrices import Shifted, double, slices

TILE_ELEMENTS = 2**16
PLAIN_TILE = 4096  # rows that need no copy; more would make float32 sums drift
FOLD = 32


def _subtract_row(values: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """``out = values - row``. NumPy is slow on short rows, so they are joined end to end."""
    whole = len(values) // FOLD * FOLD
    if len(row) < 256 and whole > 8 * FOLD and values.flags.c_contiguous and out.flags.c_contiguous:
        joined = [array[:whole].reshape(-1, FOLD * len(row)) for array in (values, out)]
        np.subtract(joined[0], row[None].repeat(FOLD, 0).ravel(), out=joined[1], dtype=out.dtype)
        values, out = values[whole:], out[whole:]
    np.subtract(values, row, out=out, dtype=out.dtype)


def fill(matrix: Shifted, out: np.ndarray) -> None:
    """Write the whole matrix to `out`."""
    if matrix.transposed:
        _subtract_row(matrix.values.T, matrix.shift, out.T)
    else:
        _subtract_row(matrix.values, matrix.shift, out)
    if matrix.masked:
        np.copyto(out, 0, where=np.isnan(out))
    if matrix.scale is not None:
        out *= matrix.scale[:, None]


def _tiles(matrix: Shifted, block: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows in one reused buffer, tall enough to repay reading `block` vectors."""
    length, size = matrix.shape
    least = 64 if matrix.values.flags.c_contiguous else 128
    height = max(TILE_ELEMENTS // size, min(max(block, least), 1024))
    if matrix.is_plain:
        yield from ((part, matrix.values[part]) for part in slices(length, max(height, PLAIN_TILE)))
        return
    buffer = np.empty_like(matrix.values[:height], matrix.dtype, subok=False)
    for part in slices(length, height):
        tile = buffer[: part.stop - part.start]
        fill(matrix if length <= height else matrix.rows(part), tile)
        yield part, tile


def apply_matrix(matrix: Shifted, vectors: np.ndarray, out: np.ndarray) -> None:
    """``out = vectors @ M.T``."""
    for part, tile in _tiles(matrix, len(vectors)):
        np.matmul(vectors, tile.T, out=out[:, part])


def apply_transpose(matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
    """``vectors @ M``, summed in double precision."""
    total = np.zeros((len(vectors), matrix.shape[1]), double(matrix.dtype))
    for part, tile in _tiles(matrix, len(vectors)):
        total += vectors[:, part] @ tile
    return total


def apply_gram(matrix: Shifted, vectors: np.ndarray) -> np.ndarray:
    """``M.conj().T @ M`` applied to each vector, in one read."""
    total = np.zeros(vectors.shape, double(matrix.dtype))
    columns = np.ascontiguousarray(vectors.T)
    for _, tile in _tiles(matrix, len(vectors)):
        total += (tile @ columns).conj().T @ tile
    return total.conj()


def gram(matrix: Shifted) -> np.ndarray:
    """``M.conj().T @ M``, summed in double precision. Only the lower triangle is promised."""
    products = (tile.conj().T @ tile for _, tile in _tiles(matrix, 8 * matrix.shape[1]))
    return reduce(iadd, products, next(products).astype(double(matrix.dtype), copy=False))


def sums_and_gram(matrix: Shifted) -> np.ndarray:
    """`gram`, and below it a row with the sum of each column."""
    total = np.zeros((matrix.shape[1] + 1, matrix.shape[1]), double(matrix.dtype))
    for _, tile in _tiles(matrix, 8 * matrix.shape[1]):
        total[:-1] += tile.conj().T @ tile
        total[-1] += np.ones(len(tile), tile.dtype) @ tile
    return total


def moments(
    values: np.ndarray, shift: np.ndarray, weights: np.ndarray | None, masked: bool
) -> np.ndarray:
    """Weighted sums of 1, d and |d|**2 for each column of ``d = values - shift``.

    NaN is left out if `masked`; otherwise it spoils the last two sums of its column.
    """
    total = np.zeros((3, values.shape[1]), shift.dtype)
    is_by_rows = values.strides[1] <= values.strides[0]
    width = min(TILE_ELEMENTS // min(len(values), 32 if is_by_rows else 2048), values.shape[1])
    buffer = np.empty_like(values[: TILE_ELEMENTS // width, :width], shift.dtype, subok=False)
    ones = np.ones(len(buffer))
    with np.errstate(invalid="ignore", over="ignore"):
        for columns in slices(values.shape[1], width):
            present, sums, squares = total[:, columns]
            for rows in slices(len(values), len(buffer)):
                given = values[rows, columns]
                tile = buffer[: len(given), : len(sums)]
                weight = ones[: len(tile)] if weights is None else weights[rows]
                _subtract_row(given, shift[columns], tile)
                if masked and (missing := np.isnan(given)).any():
                    np.copyto(tile, 0, where=missing)
                    present += weight @ ~missing
                else:
                    present += len(tile) if weights is None else weight.sum()
                sums += weight @ tile
                squares += weight @ np.multiply(tile, tile.conj(), out=tile)
    return total
