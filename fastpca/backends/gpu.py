"""The `cupy` backend. Only `gpu_health` imports it, once a card has been found."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import cupy
import cupyx
import numpy as np

from fastpca import settings
from fastpca.backends import devices
from fastpca.backends.base import Backend, Speeds
from fastpca.backends.transfer import TransferPipeline, device_dtype
from fastpca_kernels.cuda import dense, instances, products, resampling, sparse
from fastpca_kernels.matrices import Array, Compressed, Draws, Shifted, double

# From an H100's data sheet, not from measurement.
RESIDENT = Speeds(2e12, 15e12, 20e12, 2e11, 2e10, 2e-3)
STREAMED = replace(RESIDENT, bytes=10e9)
RESIDENT_SHARE = 0.7  # of the free memory; the rest is for results and work


class CupyBackend(Backend):
    name = "cupy"
    xp = cupy
    speeds = RESIDENT
    tile_elements = 2**27
    memory_name = "GPU memory"

    def __init__(self, elements: int, device: Any) -> None:
        super().__init__(elements)
        self._device = device
        self._converted: tuple[Array, Array] = None, None

    def __enter__(self) -> Self:
        self._exits.enter_context(self._device)
        self._exits.enter_context(cupyx.errstate(linalg="raise"))  # else failures pass unseen
        return self

    def free_memory(self) -> int:
        free = self._device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        return min(free, settings.current().memory or free)

    @cached_property
    def _pipeline(self) -> TransferPipeline:
        return TransferPipeline(self.free_memory())

    def asarray(self, array: Array) -> Array:
        if not devices.is_on_device(array):
            array = array.astype(device_dtype(array.dtype), copy=False)
        return cupy.asarray(array)

    def load(self, values: Any) -> Any:
        """Dense host data that do not fit stay where they are, and are streamed at each pass."""
        if devices.is_chunked(values):
            values = values.whole(self)
        if devices.is_sparse(values):
            from cupyx.scipy import sparse as device_sparse

            kind = device_sparse.csr_matrix if values.format == "csr" else device_sparse.csc_matrix
            return kind(
                values if values.dtype.char in "fdFD" else values.astype(double(values.dtype))
            )
        if not isinstance(values, np.ndarray):
            return values
        if values.nbytes > RESIDENT_SHARE * self.free_memory():
            self.speeds = STREAMED
            return values
        return self._pipeline.upload(values)

    def block_size(self, count: int, matrix: Shifted) -> int:
        if self.speeds is STREAMED:  # the bus is so slow that many vectors ride free
            return 24 if count <= 24 else 64
        return instances.block_size(matrix.dtype) if count <= 24 else 8

    def sweep_reads(self, matrix: Shifted) -> int:
        return 1 if self.speeds is STREAMED or matrix.shape[1] <= products.widest_fused() else 2

    def _pieces(self, values: Array) -> Iterator[tuple[slice, Array]]:
        is_resident = devices.is_on_device(values)
        for part, piece in (
            [(slice(0, len(values)), values)] if is_resident else self._pipeline.pieces(values)
        ):
            yield part, piece
            self.progress.read(piece.size)

    def _rows(self, matrix: Shifted) -> Iterator[tuple[slice, Shifted]]:
        for part, piece in self._pieces(matrix.values):
            yield part, replace(matrix.rows(part), values=piece)

    def moments(self, values: Array, shift: Array, weights: Array | None, masked: bool) -> Array:
        if values.shape[0] >= values.shape[1]:
            return sum(
                dense.moments(piece, shift, None if weights is None else weights[part], masked)
                for part, piece in self._pieces(values)
            )
        columns = self._pieces(values.T)
        return cupy.concatenate(
            [dense.moments(piece.T, shift[part], weights, masked) for part, piece in columns],
            axis=1,
        )

    def apply_matrix(self, matrix: Shifted, vectors: Array) -> Array:
        images = [dense.apply_matrix(piece, vectors) for _, piece in self._rows(matrix)]
        return images[0] if len(images) == 1 else cupy.concatenate(images, axis=1)

    def apply_transpose(self, matrix: Shifted, vectors: Array) -> Array:
        return sum(
            dense.apply_transpose(piece, vectors[:, part]) for part, piece in self._rows(matrix)
        )

    def apply_gram(self, matrix: Shifted, vectors: Array) -> Array:
        return sum(dense.apply_gram(piece, vectors) for _, piece in self._rows(matrix))

    def gram(self, matrix: Shifted) -> Array:
        tiles = (tile for _, piece in self._rows(matrix) for _, tile in dense.tiles(piece))
        return self.gram_of_tiles(tiles, matrix.shape[1], matrix.dtype)

    def gram_of_tiles(self, tiles: Iterable[Array], size: int, dtype: np.dtype) -> Array:
        total = cupy.zeros((size, size), double(dtype))
        for tile in tiles:
            total += tile.conj().T @ tile
        return total

    def _read_sparse(self, matrix: Compressed) -> Compressed:
        """In double precision. CuPy would convert the values again for every product."""
        if self._converted[0] is not matrix.data:
            self._converted = matrix.data, matrix.data.astype(double(matrix.data.dtype), copy=False)
        self.progress.read(len(matrix.data))
        return replace(matrix, data=self._converted[1])

    def stored_moments(self, matrix: Compressed, weights: Array, by_row: bool) -> Array:
        return sparse.stored_moments(self._read_sparse(matrix), weights, by_row)

    def gather(self, matrix: Compressed, vectors: Array) -> Array:
        return sparse.gather(self._read_sparse(matrix), vectors)

    def scatter(self, matrix: Compressed, vectors: Array) -> Array:
        return sparse.scatter(self._read_sparse(matrix), vectors)

    def resample_counts(self, draws: Draws, part: slice) -> Array:
        return resampling.resample_counts(draws, part)

    def secular_offsets(self, gaps: Array, squares: Array) -> Array:
        return resampling.secular_offsets(gaps, squares)

    def tridiagonal_values(self, diagonals: Array, squares: Array, count: int) -> Array:
        return resampling.tridiagonal_values(diagonals, squares, count)

    def eigh(self, matrix: Array, count: int) -> tuple[np.ndarray, Array]:
        values, vectors = cupy.linalg.eigh(matrix)
        return values.get()[::-1][:count], cupy.ascontiguousarray(vectors.T[::-1][:count])

    def solve_triangular(self, lower: Array, columns: Array, adjoint: bool = False) -> Array:
        from cupyx.scipy.linalg import solve_triangular

        dtype = np.result_type(lower.dtype, columns.dtype)
        return solve_triangular(
            lower.astype(dtype, copy=False),
            columns.astype(dtype, copy=False),
            trans="C" if adjoint else "N",
            lower=True,
        )
