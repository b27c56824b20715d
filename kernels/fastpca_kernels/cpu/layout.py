"""How arrays are laid out for the SIMD kernels.

No kernel has code for a ragged end. The last vector of a row is moved back to end with the
row, so it repeats some elements; `pad` lays out the other factor to give those no weight.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastpca_kernels.cpu.simd import SPAN, VECTOR_BYTES
from fastpca_kernels.matrices import Shifted


class Memory(NamedTuple):
    """A matrix as it is stored: runs of adjacent elements, `stride` apart."""

    data: np.ndarray  # flat, so that one compiled kernel serves every view
    stride: int
    by_rows: bool  # the runs are the matrix's rows, not its columns


def lanes_of(dtype: Any) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def is_readable(array: np.ndarray) -> bool:
    """Whether a kernel can load the array's elements as they are."""
    dtype = array.dtype
    return (dtype.kind in "iu" or dtype.char in "fd") and dtype.isnative and array.flags.aligned


def locate(values: np.ndarray, dtype: Any) -> Memory | None:
    """The storage of `values`, unless kernels that compute in `dtype` cannot read it."""
    by_rows = values.strides[1] == values.itemsize
    runs = values if by_rows else values.T
    if (
        np.dtype(dtype).kind != "f"
        or not is_readable(values)
        or (values.dtype.kind == "f" and values.itemsize > np.dtype(dtype).itemsize)
        or runs.strides[1] != values.itemsize
        or runs.strides[0] < 0
        or runs.shape[1] < lanes_of(dtype)
    ):
        return None
    data, stride = flatten(runs)
    return Memory(read_only(data), stride, by_rows)


def flatten(runs: np.ndarray) -> tuple[np.ndarray, int]:
    """A flat view from the first to the last of some contiguous rows, and their stride."""
    stride = runs.strides[0] // runs.itemsize
    return as_strided(runs, ((len(runs) - 1) * stride + runs.shape[1],), (runs.itemsize,)), stride


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel twice, for writable and for read-only data."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def shifts(matrix: Shifted, memory: Memory) -> tuple[Any, Any, bool | None]:
    """The shift along the runs, the shift across them, and whether NaN is masked.

    Those that do not apply are None, which leaves their code out of the compiled kernel.
    """
    if matrix.transposed == memory.by_rows:  # read a few elements past the end
        return (
            None,
            np.concatenate([matrix.shift, matrix.shift[-1:].repeat(SPAN)]),
            matrix.masked or None,
        )
    return np.array(matrix.shift), None, matrix.masked or None


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(height: int, width: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a vector boundary: a load across cache lines costs double."""
    spare = np.zeros(height * width + lanes_of(dtype), dtype)
    start = -spare.ctypes.data % VECTOR_BYTES // spare.itemsize
    return spare[start : start + height * width].reshape(height, width)


def padded_zeros(height: int, width: int, dtype: Any) -> np.ndarray:
    """Room for rows of `width`, in whole tiles."""
    lanes = lanes_of(dtype)
    # An odd number of vectors keeps the rows out of each other's cache sets.
    return aligned_zeros(height, (round_up(width, SPAN * lanes) // lanes | 1) * lanes, dtype)


def _moved(width: int, lanes: int) -> tuple[int, slice]:
    """The elements in whole vectors, and where the rest lie in the moved last vector."""
    return width - width % lanes, slice(
        round_up(width, lanes) - width % lanes, round_up(width, lanes)
    )


def pad(rows: np.ndarray, height: int, dtype: Any) -> np.ndarray:
    whole, rest = _moved(rows.shape[1], lanes_of(dtype))
    padded = padded_zeros(height, rows.shape[1], dtype)
    padded[: len(rows), :whole] = rows[:, :whole]
    padded[: len(rows), rest] = rows[:, whole:]
    return padded


def unpad(padded: np.ndarray, width: int, dtype: Any) -> np.ndarray:
    whole, rest = _moved(width, lanes_of(dtype))
    return np.concatenate([padded[:, :whole], padded[:, rest]], axis=1)
