"""The constants of the CUDA sources, and the name of every template instance that is launched."""

import numpy as np

OWNED = 8  # columns for each thread of a sweep
STAGES = 3
TILE_BYTES = 32  # of one column in a tile: a whole sector of memory
MOST_THREADS = 256  # leaves each thread 255 registers
OPTIONS = (
    "--std=c++17",
    f"-DOWNED={OWNED}",
    f"-DSTAGES={STAGES}",
    f"-DTILE_BYTES={TILE_BYTES}",
    f"-DMOST_THREADS={MOST_THREADS}",
)

_TYPES: dict[np.dtype, str] = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}


def is_stored(dtype: np.dtype) -> bool:
    """Whether the kernels read values of this type."""
    return dtype in _TYPES


def block_size(dtype: np.dtype) -> int:
    """Vectors in one sweep: their elements and those of the result fill half of the registers."""
    return 8 if dtype == np.float32 else 4


def simple(kernel: str, stored: np.dtype) -> str:
    return f"{kernel}<{_TYPES[stored]}>"


def sweep(stored: np.dtype, working: np.dtype, by_rows: bool) -> str:
    return (
        f"sweep<{_TYPES[stored]}, {_TYPES[working]}, {block_size(working)}, {str(by_rows).lower()}>"
    )


ALL = (
    *(simple(kernel, np.dtype(float)) for kernel in ("counts", "secular", "bisect")),
    *(simple(kernel, stored) for kernel in ("fill", "moments") for stored in _TYPES),
    *(
        sweep(stored, working, by_rows)
        for stored in _TYPES
        for working in _TYPES
        for by_rows in (True, False)
        if working.itemsize >= stored.itemsize
    ),
)
