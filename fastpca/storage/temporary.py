"""Temporary files beside an output, and the removal of those that a killed process left."""

import os
import platform
import re
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

_NAME_PATTERN = re.compile(r"\.fastpca-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,10})-[0-9a-f]{12}\.tmp")
# A process on another host cannot be looked up, so its file must be unmodified for this long.
_MAX_AGE_SECONDS = 24 * 3600


def _get_host_id() -> str:
    """Identify the machine and the container in which a process ID is meaningful."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(platform.node() + namespace)):08x}"


def create_temporary_file(directory: Path, mode: int) -> Path:
    path = directory / f".fastpca-{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.tmp"
    path.touch(mode, exist_ok=False)
    return path


def _is_abandoned(path: Path, host_id: str, pid: int) -> bool:
    import psutil

    if host_id == _get_host_id() and not psutil.pid_exists(pid):
        return True
    return time.time() - path.stat().st_mtime > _MAX_AGE_SECONDS


def delete_abandoned_files(directory: Path) -> None:
    try:
        names = os.listdir(directory)
    except OSError:  # a directory can be writable but not readable
        return
    for match in filter(None, map(_NAME_PATTERN.fullmatch, names)):
        path = directory / match[0]
        with suppress(OSError):
            if _is_abandoned(path, match["host"], int(match["pid"])):
                path.unlink()
