"""How the Numba kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

from fastpca_kernels.cpu.cache import create_cache

# Without the runtime there is no reference counting in the loops, and half the code to compile.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

subroutine = njit(**{**_OPTIONS, "no_cpython_wrapper": True})


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, to the disk cache if that can be written."""
    dispatcher: Any = njit(**_OPTIONS)(function)
    dispatcher._cache = create_cache(function)
    return dispatcher
