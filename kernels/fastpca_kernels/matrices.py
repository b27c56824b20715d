"""The forms in which data reach a kernel."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

# A NumPy array, or an array of the same interface on another device.
Array = Any


@dataclass(frozen=True)
class Shifted:
    """The matrix ``scale[:, None] * (values - shift)``, which is never formed whole.

    Rows are the long axis. Kernels compute in the type of `shift`.
    """

    values: Array  # (length, size); any numeric type, strides and byte order
    shift: Array  # (size,), or (length,) if `transposed`
    transposed: bool = False  # the variables are the rows
    scale: Array | None = None  # (length,), real
    masked: bool = False  # NaN stands for the shift

    @property
    def dtype(self) -> np.dtype:
        return self.shift.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def by_rows(self) -> bool:
        """Whether the elements of a row lie closer together than those of a column."""
        return abs(self.values.strides[1]) <= abs(self.values.strides[0])

    @property
    def is_plain(self) -> bool:
        """Whether the values are the matrix, real and in a form that BLAS reads."""
        values = self.values
        is_same = self.scale is None and not self.masked and values.dtype == self.dtype
        is_readable = self.dtype.kind == "f" and values.itemsize in values.strides
        return is_same and is_readable and not self.shift.any()

    def rows(self, part: slice) -> Self:
        """The same matrix cut down to some rows, without copying."""
        shift = self.shift[part] if self.transposed else self.shift
        scale = None if self.scale is None else self.scale[part]
        return type(self)(self.values[part], shift, self.transposed, scale, self.masked)


@dataclass(frozen=True)
class Compressed:
    """A sparse matrix by rows. A CSC matrix is the transpose of one."""

    data: Array
    indices: Array
    indptr: Array  # positions in `data`; need not start at zero
    columns: int

    def rows(self, part: slice) -> Self:
        """The same matrix cut down to some rows, without copying."""
        return replace(self, indptr=self.indptr[part.start : part.stop + 1])


@dataclass(frozen=True)
class Draws:
    """Resamples of `rows` rows, in blocks that wrap around. Each has its own stream of numbers."""

    key: int  # below 2**63
    rows: int
    block: int = 1
    stationary: bool = False  # the lengths are geometric, with `block` as their mean


@cache
def double(dtype: Any) -> np.dtype:
    """float64, or complex128 for a complex type."""
    return np.dtype(np.complex128 if np.dtype(dtype).kind == "c" else np.float64)


def compact(positions: np.ndarray) -> slice | np.ndarray:
    """A slice where that picks the same, as it does so without a copy."""
    is_run = (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive ranges of at most `step` that cover ``start:stop``."""
    return [slice(i, min(i + step, stop)) for i in range(start, stop, step)]
