"""Whether an array is on the host or on a GPU, and moving it. Nothing here loads CuPy unasked."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_CUDA_DEVICES = (2, 13)  # DLPack's codes for CUDA memory, plain and managed


def is_sparse(values: Any) -> bool:
    return hasattr(values, "indptr")


def is_chunked(values: Any) -> bool:
    return hasattr(values, "is_chunked")


def stored_count(values: Any) -> int:
    return values.nnz if is_sparse(values) else values.shape[0] * values.shape[1]


def is_on_device(value: Any) -> bool:
    """For CuPy's arrays, sparse matrices and operators."""
    if type(value) is np.ndarray or "cupy" not in sys.modules:
        return False
    return any(
        kind.__module__.partition(".")[0] in ("cupy", "cupyx") for kind in type(value).__mro__
    )


def _to_graph_array(array: Any) -> Any:
    """Convert an array of Dask's query planning, which lacks `reshape` and NumPy's protocols."""
    from dask.array.core import Array as GraphArray
    from dask.core import flatten

    array = array.optimize()
    name, *_ = next(flatten(array.__dask_keys__()))
    return GraphArray(dict(array.__dask_graph__()), name, array.chunks, meta=array._meta)


def adopt(value: Any) -> Any:
    """Another library's GPU array as a CuPy array on the same memory.

    An array of Dask's query planning becomes an ordinary Dask array. Anything else is unchanged.
    """
    if type(value).__module__.startswith("dask.array.") and hasattr(value, "expr"):
        return _to_graph_array(value)
    locate = getattr(value, "__dlpack_device__", None)
    if (
        locate is None
        or isinstance(value, np.ndarray)
        or is_on_device(value)
        or locate()[0] not in _CUDA_DEVICES
    ):
        return value
    try:
        import cupy
    except ImportError:
        raise ImportError(
            "The data are on a GPU, which needs CuPy. Install fastpca's extra 'cuda12' or "
            "'cuda13', or move the data to the host."
        ) from None
    return cupy.from_dlpack(value.detach() if hasattr(value, "detach") else value)


def namespace(value: Any) -> Any:
    return sys.modules["cupy"] if is_on_device(value) else np


def to_host(value: Any) -> Any:
    return value.get() if is_on_device(value) else value


def move_argument_to_host(value: Any) -> Any:
    """A user's GPU array of any library as a NumPy array; anything else unchanged."""
    return to_host(adopt(value))


def to_dense(value: Any) -> Any:
    """On the host."""
    return to_host(value.toarray() if hasattr(value, "toarray") else value)


def place_like(array: Any, like: Any) -> Any:
    """A dense array on the side where `like` is."""
    if not is_on_device(like):
        return to_host(array)
    if is_on_device(array):
        return array
    with device_of(like):
        return sys.modules["cupy"].asarray(array)


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples and dicts with the function applied to each array in them."""
    if isinstance(value, np.ndarray) or is_on_device(value):
        return function(value)
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if not isinstance(value, tuple):
        return value
    items = [item if item is None else map_arrays(function, item) for item in value]
    return getattr(value, "_make", tuple)(items)


def all_to_host(value: Any) -> Any:
    """Each array in nested tuples and dicts."""
    return map_arrays(to_host, value) if "cupy" in sys.modules else value


def device_of(value: Any) -> Any:
    """The card that holds a value, or else the current one."""
    array = value.data if is_sparse(value) else value
    return (
        array.device
        if is_on_device(array) and hasattr(array, "device")
        else sys.modules["cupy"].cuda.Device()
    )
