"""Compiling the CUDA sources on first use, and launching them."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import cupy
import numpy as np

from fastpca_kernels.cuda.instances import OPTIONS


class DeviceProperties(NamedTuple):
    processors: int
    shared_bytes: int  # the most that one thread block may ask for


@cache
def _query_device_properties(device: int) -> DeviceProperties:
    attributes = cupy.cuda.Device(device).attributes
    return DeviceProperties(
        attributes["MultiProcessorCount"], attributes["MaxSharedMemoryPerBlockOptin"]
    )


def get_device_properties() -> DeviceProperties:
    return _query_device_properties(cupy.cuda.Device().id)


@cache
def _kernel(instance: str, device: int, shared_bytes: int) -> Any:
    source = files(__package__).joinpath(f"{instance.partition('<')[0]}.cu").read_text()
    module = cupy.RawModule(code=source, options=OPTIONS, name_expressions=[instance])
    kernel = module.get_function(instance)
    if shared_bytes:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    return kernel


def launch(
    instance: str,
    grid: tuple[int, ...],
    threads: int,
    *arguments: Any,
    shared: tuple[int, int] = (0, 0),
) -> None:
    """Python's int is a `long long` and its bool an `int`.

    `shared` gives the bytes of dynamic shared memory for this launch, and the most for any.
    """
    scalars: dict[type, Any] = {int: np.int64, bool: np.int32}
    typed = tuple(scalars.get(type(value), lambda same: same)(value) for value in arguments)
    _kernel(instance, cupy.cuda.Device().id, shared[1])(
        grid, (threads,), typed, shared_mem=shared[0]
    )


def strides(values: Any) -> tuple[int, int]:
    return values.strides[0] // values.itemsize, values.strides[1] // values.itemsize
