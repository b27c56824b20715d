"""Limits on the number of BLAS threads, which may overlap across threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple


class _Libraries(NamedTuple):
    """threadpoolctl's library controllers, by the scope of their limit."""

    process_wide: list[Any]
    thread_local: list[Any]
    empty_controller: Any


def _has_thread_local_limit(library: Any) -> bool:
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and sys.platform != "win32"
    # Older releases of threadpoolctl set MKL's global limit instead.
    return "MKL_Set_Num_Threads_Local" in getattr(library, "check_symbols", ())


@cache
def _find_libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  (it loads a second copy of BLAS)
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController()
    libraries = controller.select(user_api="blas").lib_controllers
    return _Libraries(
        process_wide=[library for library in libraries if not _has_thread_local_limit(library)],
        thread_local=[library for library in libraries if _has_thread_local_limit(library)],
        empty_controller=controller.select(user_api=[]),
    )


def _set_process_thread_counts(thread_counts: dict[Any, int]) -> None:
    # A thread that sets OpenBLAS's count controls it, and threadpoolctl ignores all other threads
    # until that thread leaves its outermost `limit` block. This block releases control at once.
    with _find_libraries().empty_controller.limit(limits={}):
        for library, thread_count in thread_counts.items():
            library.set_num_threads(thread_count)


class _ProcessLimit:
    """The lowest of the active limits, applied to the libraries that all threads share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limits: list[int] = []
        self._applied_limit = sys.maxsize
        self._original_counts: dict[Any, int] = {}  # of the libraries that are limited now

    def add(self, limit: int) -> None:
        with self._lock:
            self._limits.append(limit)
            self._apply()

    def remove(self, limit: int) -> None:
        with self._lock:
            if limit in self._limits:  # not so in a forked child
                self._limits.remove(limit)
            self._apply()

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()
        self._limits = []
        self._apply()

    def _apply(self) -> None:
        limit = min(self._limits, default=sys.maxsize)
        if limit == self._applied_limit:
            return
        self._applied_limit = limit
        target_counts = {}
        for library in _find_libraries().process_wide:
            if library in self._original_counts:
                target_counts[library] = min(self._original_counts[library], limit)
            elif (current_count := library.num_threads) > limit:
                self._original_counts[library] = current_count
                target_counts[library] = limit
        if not target_counts:
            return
        _set_process_thread_counts(target_counts)
        for library in target_counts:
            # While another thread has control, the count stays that thread's to restore.
            if not self._limits or library.num_threads == self._original_counts[library]:
                del self._original_counts[library]


_process_limit = _ProcessLimit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process_limit.reset_after_fork)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Limit BLAS to at most `limit` threads. Where the setting is process-wide, the lowest wins."""
    original_counts = {library: library.num_threads for library in _find_libraries().thread_local}
    try:
        for library, original_count in original_counts.items():
            library.set_num_threads(min(original_count, limit))
        _process_limit.add(limit)
        yield
    finally:
        _process_limit.remove(limit)
        for library, original_count in original_counts.items():
            library.set_num_threads(original_count)
