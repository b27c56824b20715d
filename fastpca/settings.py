"""Settings that hold inside a `config` block."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

BACKENDS = ("auto", "numpy", "numba", "cupy")
# The largest sizes that the superlinear methods accept. docs/limits.md says what each one counts.
DEFAULT_LIMITS = {
    "dense_order": 50_000,
    "kernel_samples": 200_000,
    "iterative_components": 2_000,
    "rotation_modes": 500,
    "scot_features": 75_000,
    "iterative_features": 10_000,
    "common_features": 1_000,
    "robust_features": 3_000,
    "selection_features": 5_000,
    "elimination_features": 1_000,
    "selected_variables": 200,
    "exact_subsets": 200_000_000,
    "refit_samples": 50_000,
    "repeated_order": 4_000,
    "tree_samples": 10_000,
}


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    backend: str = "auto"
    memory: int | None = None
    progress: bool = True
    limits: Mapping[str, float] = field(default_factory=dict)  # where not the defaults


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("fastpca_settings", default=_DEFAULTS)


def current() -> Settings:
    return _current.get()


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _bytes(memory: float | str) -> int:
    if isinstance(memory, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", memory.lower())
        if match and float(match[1]):
            return int(
                float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1)
            )
    elif isinstance(memory, Real) and 1 <= memory < float("inf"):
        return int(memory)
    raise ValueError(f"memory must be a number of bytes or a size such as '4 GB', not {memory!r}.")


def _check_limits(limits: Mapping[str, float]) -> None:
    if not isinstance(limits, Mapping):
        raise ValueError(f"limits must be a dict of sizes by name, not {limits!r}.")
    for name, size in limits.items():
        check_choice("Each key of limits", name, tuple(DEFAULT_LIMITS))
        if not (isinstance(size, Real) and size >= 1):
            raise ValueError(f"limits[{name!r}] must be a number of at least 1, not {size!r}.")


@contextmanager
def config(
    *,
    threads: int | None = None,
    backend: str | None = None,
    memory: float | str | None = None,
    progress: bool | None = None,
    limits: Mapping[str, float] | None = None,
) -> Iterator[Settings]:
    """Change the settings of the current thread inside a ``with`` block.

    A parameter that is None keeps its current value.

    Parameters
    ----------
    threads : int or None, default=None
        Maximum number of CPU threads. Initially, the number of CPUs available to the process, or
        ``OMP_NUM_THREADS`` if that is lower.
    backend : {"auto", "numpy", "numba", "cupy"} or None, default=None
        Backend of the calls that have ``backend="auto"``.
    memory : int, str or None, default=None
        Maximum memory that a call may allocate in addition to its input, on the host or a GPU: a
        number of bytes, or a size such as ``"4 GB"``. Initially, the free memory of the system.
    progress : bool or None, default=None
        Whether long computations show their progress in a terminal or notebook. Initially True.
    limits : dict or None, default=None
        Size limits of the superlinear methods by name, such as ``{"kernel_samples": 500_000}``.
        ``math.inf`` removes a limit. The error for an exceeded limit gives its name.

    Yields
    ------
    Settings
        The settings in effect inside the block.

    See Also
    --------
    compare : Measure the solvers and backends on your data.

    Examples
    --------
    >>> import fastpca as fp
    >>> with fp.config(threads=1, memory="2 GB") as settings:
    ...     settings.memory
    2000000000
    """
    settings = current()
    if threads is not None:
        if not isinstance(threads, Integral) or threads < 1:
            raise ValueError(f"threads must be a positive integer, not {threads!r}.")
        settings = replace(settings, threads=int(threads))
    if backend is not None:
        check_choice("backend", backend, BACKENDS)
        settings = replace(settings, backend=backend)
    if memory is not None:
        settings = replace(settings, memory=_bytes(memory))
    if progress is not None:
        settings = replace(settings, progress=bool(progress))
    if limits is not None:
        _check_limits(limits)
        settings = replace(settings, limits={**settings.limits, **limits})
    token = _current.set(settings)
    try:
        yield settings
    finally:
        _current.reset(token)
