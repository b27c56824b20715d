"""Whether a GPU can be used: found, working, and giving NumPy's answers."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastpca.backends.base import Backend
from fastpca.backends.resources import format_bytes
from fastpca_kernels import reference
from fastpca_kernels.matrices import Shifted

INSTALL = "Install fastpca's extra 'cuda12' or 'cuda13', whichever suits the driver"
GPU_MODULES = ("cupy", "cuda", "nvmath")
_Trial = tuple[str, Any, np.ndarray, str]  # a name, the GPU's result, NumPy's, and the precision


class GpuError(RuntimeError):
    """Error raised when the requested GPU is unavailable, fails its self-test or fails in use.

    See Also
    --------
    config : Select the backend.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> try:
    ...     model = fp.PCA(1, backend="cupy").fit(X)
    ... except fp.GpuError:
    ...     model = fp.PCA(1, backend="numpy").fit(X)
    >>> model.components_.round(3)
    array([[0.6, 0.8]])
    """


@cache
def get_unavailable_reason() -> str | None:
    """Why there is no GPU, with the remedy, or None if there is one."""
    try:
        if not find_spec("cupy"):
            return f"CuPy is not installed. {INSTALL}"
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, OSError) as error:
        return f"CuPy cannot be imported ({' '.join(str(error).split())[:200]}). {INSTALL}"
    except RuntimeError as error:
        return f"CUDA finds no usable card ({error}). Install a recent NVIDIA driver"
    return None if count else "CUDA finds no card. Check CUDA_VISIBLE_DEVICES"


def is_failure(error: Exception) -> bool:
    """Whether an error comes from the card or its libraries, rather than from the user's input."""
    module = type(error).__module__
    if isinstance(error, RuntimeError | OSError) and module == "builtins":
        # CuPy raises plain errors for missing CUDA headers and for an unwritable kernel cache.
        frames = traceback.walk_tb(error.__traceback__)
        return any(
            frame.f_globals.get("__name__", "").startswith(GPU_MODULES) for frame, _ in frames
        )
    return module.startswith(GPU_MODULES) or isinstance(
        error, MemoryError | ImportError | np.linalg.LinAlgError
    )


@contextmanager
def translate_errors(*, include_all: bool = False) -> Iterator[None]:
    """Raise failures of the GPU as `GpuError`. Set `include_all` where no user input is read."""
    try:
        yield
    except Exception as error:
        if not (include_all or is_failure(error)):
            raise
        remedy = (
            "Free some of its memory, or ask for fewer components."
            if isinstance(error, MemoryError)
            else "Check that the driver and the CUDA libraries suit this CuPy, and that no other "
            "process holds the GPU exclusively."
        )
        cause = " ".join(str(error).split())[:400]
        raise GpuError(f"The GPU failed ({type(error).__name__}: {cause}). {remedy}") from error


def open_backend(elements: int, device: Any) -> Backend:
    from fastpca.backends.gpu import CupyBackend

    return CupyBackend(elements, device)


def _trials(backend: Backend, stored: str, working: str, transposed: bool) -> Iterator[_Trial]:
    rng = np.random.default_rng(0)
    values = rng.normal(5, 1, (43, 261)).astype(stored, order="F" if transposed else "C")
    values[3, 7] = np.nan
    shift = rng.normal(5, 1, 43 if transposed else 261).astype(working)
    scale, vectors = rng.random(43).astype(working), rng.normal(size=(3, 261)).astype(working)
    host = Shifted(values, shift, transposed, scale, masked=True)
    card = Shifted(
        backend.load(values),
        backend.asarray(shift),
        transposed,
        backend.asarray(scale),
        masked=True,
    )
    swept, centre = reference.apply_gram(host, vectors), rng.normal(5, 1, 261)
    yield "sweep", backend.apply_gram(card, backend.asarray(vectors)), swept, working
    yield (
        "product",
        backend.apply_transpose(card, backend.apply_matrix(card, backend.asarray(vectors))),
        swept,
        working,
    )
    yield "Gram matrix", backend.gram(card), reference.gram(host), working
    found = backend.moments(card.values, backend.asarray(centre), None, True)
    yield "moments", found, reference.moments(values, centre, None, True), "f8"


def _all_trials(backend: Backend) -> Iterator[_Trial]:
    for stored, working in (("f4", "f4"), ("f4", "f8"), ("f8", "f8")):
        for transposed in (False, True):
            yield from _trials(backend, stored, working, transposed)
    square = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    product = backend.asarray(square) @ backend.asarray(square)
    yield "float32 matrix product (is CUPY_TF32 set?)", product, square @ square.astype(float), "f4"


@cache
def run_self_test(device: int) -> str | None:
    """What is wrong with a card's results on a tiny case, or None. A failure to run raises."""
    import cupy

    with open_backend(1, cupy.cuda.Device(device)) as backend:
        for name, found, expected, dtype in _all_trials(backend):
            if (
                not abs(found.get() - expected).max()
                <= 100 * np.finfo(dtype).eps * abs(expected).max()
            ):
                return f"its {name} differs from NumPy's"
    return None


def describe() -> str:
    if reason := get_unavailable_reason():
        return f"not available ({reason})"
    import cupy

    try:
        with translate_errors(include_all=True):
            device = cupy.cuda.Device()
            name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
            problem, free = run_self_test(device.id), format_bytes(device.mem_info[0])
    except GpuError as error:
        return f"not available ({error})"
    verdict = f"not trusted, as {problem}" if problem else "available"
    return f"{verdict} (CuPy {cupy.__version__}, {name}, {free} free)"
