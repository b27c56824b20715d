"""The dispatcher: which backend does the arithmetic of a call, and what happens if it fails."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fastpca import exceptions, settings
from fastpca.backends import devices, gpu_health, resources
from fastpca.backends.base import Backend
from fastpca.backends.gpu_health import GpuError
from fastpca.backends.host import NumbaBackend, NumpyBackend

__all__ = ["Backend", "GpuError", "numba_problem", "run"]

# Below this many values a fit on NumPy ends before Numba would have loaded.
NUMBA_FROM = 2**22
GPU_START_SECONDS = 1.0  # to load CuPy, make a context and try the kernels
BUS_BYTES = 10e9  # a second
REPLICATES_PER_FIT = 16  # about so many cost as much as one fit


@cache
def numba_problem() -> str | None:
    """Why the Numba kernels cannot run, if they cannot."""
    try:
        import numba
    except (ImportError, OSError) as error:
        return f"Numba cannot be imported ({error})"
    return "NUMBA_DISABLE_JIT is set" if vars(numba.config).get("DISABLE_JIT") else None


def _host_backend(name: str, elements: int) -> Backend:
    if name == "numpy" or (name == "auto" and (elements < NUMBA_FROM or numba_problem())):
        return NumpyBackend(elements)
    if problem := numba_problem():
        raise ImportError(
            f"backend='numba' is not available: {problem}. "
            "Install it with 'pip install numba', or use backend='numpy'."
        )
    return NumbaBackend(elements)


def _transfer_pays(values: Any, count: int, fits: int = 1) -> bool:
    """Whether finding `count` components would take the CPU longer than moving the data."""
    if not count or not isinstance(values, np.ndarray) or values.size * fits < NUMBA_FROM:
        return False
    speeds, pairs = NumbaBackend.speeds, resources.get_thread_count() / 2  # measured on two cores
    reading = values.nbytes / min(speeds.bytes * pairs, 4 * speeds.bytes)
    iterating = (10 + count / 4) * max(reading, 4 * values.nbytes / (speeds.sweep_flops * pairs))
    squaring = 2 * reading + min(values.shape) * values.nbytes / 8 / (speeds.blas_flops * pairs)
    moving = values.nbytes / BUS_BYTES
    seconds = fits * min(iterating, squaring) - GPU_START_SECONDS
    if seconds <= moving or gpu_health.get_unavailable_reason():
        return False
    # Data that do not fit on the card cross the bus at every pass.
    with gpu_health.translate_errors(include_all=True):
        return seconds > 6 * moving or values.nbytes < devices.device_of(None).mem_info[1] / 2


def _delivered(results: Any, like: Any) -> Any:
    """Each array in some tuples, on the side where `like` is."""
    moved: dict[int, Any] = {}  # an array that stands in two places crosses the bus once

    def move(array: Any) -> Any:
        if id(array) not in moved:
            moved[id(array)] = devices.place_like(array, like)
        return moved[id(array)]

    return devices.map_arrays(move, results)


def _on_gpu[Results: tuple[Any, ...]](values: Any, job: Callable[[Backend], Results]) -> Results:
    if reason := gpu_health.get_unavailable_reason():
        raise GpuError(f"{reason}, or use backend='auto'.")
    with gpu_health.translate_errors(include_all=True):
        device = devices.device_of(values)
        fault = gpu_health.run_self_test(device.id)
    if fault:
        raise GpuError(f"The GPU is not trusted: {fault}. Check the CUDA installation.")
    with (
        gpu_health.translate_errors(),
        gpu_health.open_backend(devices.stored_count(values), device) as backend,
    ):
        return _delivered(job(backend), values)


def run[Results: tuple[Any, ...]](
    name: str, values: Any, job: Callable[[Backend], Results], count: int = 0, replicates: int = 0
) -> Results:
    """Do a job on a matrix, and return its arrays on the side, host or GPU, where the matrix is.

    `count` is the number of components that it looks for, or zero if it only reads the data.
    It may do so for many `replicates` of the data. It may be started a second time, on the CPU.
    """
    settings.check_choice("backend", name, settings.BACKENDS)
    name = settings.current().backend if name == "auto" else name
    is_on_device, fits = devices.is_on_device(values), 1 + replicates // REPLICATES_PER_FIT
    try:
        if name == "cupy" or (
            name == "auto" and (is_on_device or _transfer_pays(values, count, fits))
        ):
            return _on_gpu(values, job)
    except GpuError as error:
        if name == "cupy" or hasattr(values, "matmat"):
            raise
        exceptions.warn(f"{error} Finishing on the CPU.")
    # A user's operator does its own arithmetic.
    host = "numpy" if name == "auto" and hasattr(values, "matmat") else name
    with _host_backend(host, fits * devices.stored_count(values)) as backend:
        results = job(backend)
    if not is_on_device:
        return results
    try:
        return _delivered(results, values)
    except MemoryError:
        exceptions.warn("The results do not fit on the GPU, so they are NumPy arrays.")
        return results
