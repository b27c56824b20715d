"""Host data on their way to the GPU, through two pinned buffers."""

from collections.abc import Iterator

import cupy
import cupyx
import numpy as np

from fastpca.backends import resources
from fastpca.backends.threads import sum_in_parallel
from fastpca_kernels.matrices import Array, double, slices

PIECE_BYTES = 2**27
COPY_BYTES = 2**22  # for each thread that fills a pinned buffer


def device_dtype(dtype: np.dtype) -> np.dtype:
    return double(dtype) if dtype.char in "gG" else dtype.newbyteorder("=")


class TransferPipeline:
    """While the GPU works on one piece, the next crosses the bus and a third is gathered."""

    def __init__(self, free_bytes: int) -> None:
        self._piece_bytes = min(PIECE_BYTES, free_bytes // 8)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def _gather(self, source: np.ndarray, pinned: np.ndarray) -> None:
        parts = slices(len(source), max(COPY_BYTES // pinned[0].nbytes, 1))
        threads = min(resources.get_thread_count(), len(parts))
        sum_in_parallel(
            lambda part: np.copyto(pinned[part], source[part]), parts, threads, lambda _: None
        )

    def pieces(self, values: np.ndarray) -> Iterator[tuple[slice, Array]]:
        """Runs of rows. Each is valid for work that is queued before the next is asked for."""
        (length, size), dtype = values.shape, device_dtype(values.dtype)
        by_rows = abs(values.strides[1]) <= abs(values.strides[0])
        height = min(max(self._piece_bytes // (size * dtype.itemsize), 1), length)
        pinned = [cupyx.empty_pinned(height * size, dtype) for _ in range(2)]
        buffers = [cupy.empty(height * size, dtype) for _ in range(2)]
        compute = cupy.cuda.get_current_stream()
        # The pool may have handed out memory that queued work still uses.
        used = [compute.record()] * 2
        arrived = [self._stream.record()] * 2
        try:
            for index, part in enumerate(slices(length, height)):
                slot, source = index % 2, values[part] if by_rows else values[part].T
                staged, piece = (
                    flat[slot][: source.size].reshape(source.shape) for flat in (pinned, buffers)
                )
                arrived[slot].synchronize()
                self._gather(source, staged)
                self._stream.wait_event(used[slot])
                piece.set(staged, stream=self._stream)
                arrived[slot] = self._stream.record()
                compute.wait_event(arrived[slot])
                yield part, piece if by_rows else piece.T
                used[slot] = compute.record()
        finally:
            self._stream.synchronize()

    def upload(self, values: np.ndarray) -> Array:
        """The whole matrix, in the order that it has on the host."""
        if abs(values.strides[1]) > abs(values.strides[0]):
            return self.upload(values.T).T
        whole = cupy.empty(values.shape, device_dtype(values.dtype))
        for part, piece in self.pieces(values):
            whole[part] = piece
        return whole
