"""What this process may use of the machine."""

import math
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from fastpca import settings

# Needs below this are granted without asking the system.
_NEGLIGIBLE_BYTES = 2**26


def _numbers(path: str, pattern: str) -> list[int]:
    """The groups of a pattern in a file that only some systems have."""
    try:
        match = re.search(pattern, Path(path).read_text(), re.MULTILINE)
    except OSError:
        return []
    return [int(group) for group in match.groups()] if match else []


@cache
def _import_proclimits() -> Any:
    """Return the module, or None where a checkout runs without its dependencies installed."""
    try:
        import proclimits
    except ImportError:
        return None
    return proclimits


@cache
def _get_cpu_quota() -> int:
    """Return the number of CPUs that the cgroups or the Windows job allow."""
    if (proclimits := _import_proclimits()) is None:
        import joblib

        return joblib.cpu_count()
    return math.ceil(proclimits.get_cpu_limit() or sys.maxsize)


def _count_usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    import psutil

    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def get_thread_count() -> int:
    if threads := settings.current().threads:
        return threads
    # joblib and batch schedulers set this to a worker's share of the machine.
    variable = os.environ.get("OMP_NUM_THREADS", "")
    openmp_limit = int(variable) if variable.isdigit() else sys.maxsize
    return max(1, min(_count_usable_cpus(), _get_cpu_quota(), openmp_limit))


def _get_memory_quota() -> int:
    """Return the bytes left under the limits of the cgroups or the Windows job."""
    proclimits = _import_proclimits()
    if proclimits is None or (budget := proclimits.get_memory_budget()) is None:
        return sys.maxsize
    # proclimits counts active page cache as used. The kernel reclaims it, and two reads of a
    # large file fill the whole limit with it.
    statistics_path = f"{proclimits.describe().memory_limit_level}/memory.stat"
    cache_sizes = _numbers(statistics_path, r"^total_active_file (\d+)")  # cgroup v1
    cache_sizes = cache_sizes or _numbers(statistics_path, r"^active_file (\d+)")
    return min(budget.available + sum(cache_sizes), budget.limit)


def get_free_memory() -> int:
    """Bytes that a call may allocate: the configured cap, or else what the system has free."""
    if memory := settings.current().memory:
        return memory
    import psutil

    limits = [psutil.virtual_memory().available, _get_memory_quota()]
    for cap in _numbers("/proc/self/limits", r"^Max address space\s+(\d+)"):
        limits.append(cap - psutil.Process().memory_info().vms)
    return max(min(limits), 0)


def is_held_in_memory(folder: str) -> bool:
    """Whether a folder is on a file system such as tmpfs."""
    device = os.stat(folder).st_dev
    numbers = f"{os.major(device)}:{os.minor(device)}" if hasattr(os, "major") else "none"
    return bool(_numbers("/proc/self/mountinfo", rf"^(\d+) \d+ {numbers} .* - (?:tmp|ram)fs "))


def has_memory_for(needed: float, free: Callable[[], int] = get_free_memory) -> bool:
    return (needed < _NEGLIGIBLE_BYTES and not settings.current().memory) or needed <= free()


def format_bytes(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 5)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def require_memory(
    needed: float,
    task: str,
    remedy: str,
    free: Callable[[], int] = get_free_memory,
    kind: str = "memory",
) -> None:
    if not has_memory_for(needed, free):
        source = (
            "fp.config(memory=...) allows" if free() == settings.current().memory else "is free"
        )
        raise MemoryError(
            f"{task} needs about {format_bytes(needed)} of {kind}, but only "
            f"{format_bytes(free())} {source}. {remedy}"
        )
