"""A disk cache of compiled kernels, with one self-contained file for each key.

Numba's own cache ignores the sources of callees in other files, and numbers its entries in an
index that concurrent writers can mismatch. Either makes it load the wrong machine code.
"""

import hashlib
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_PREFIX = "fastpca-"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Another installation may share the directory, so its entries are not deleted at once.
_RETENTION_SECONDS = 7 * 24 * 3600
_CODEGEN_OPTIONS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")


def _compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _compute_build_digest() -> str | None:
    """Hash the kernel sources and the compiler's versions. None if the sources are unreadable."""
    # Numba also compiles in constants from modules outside `cpu`.
    paths = sorted(Path(__file__).parent.parent.rglob("[!.]*.py"))
    try:
        sources = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
    except OSError:
        return None
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    return _compute_digest((sources, versions)) if sources else None


# Computed on import: after an upgrade, a running process still compiles the old sources.
_BUILD_DIGEST = _compute_build_digest()


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _write_entry(path: Path, payload: bytes) -> None:
    """Write atomically. Concurrent writers of one `path` hold equivalent code, so any may win."""
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
    try:
        temporary_path.write_bytes(_compute_checksum(path, payload) + payload)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _read_entry(path: Path) -> bytes | None:
    """Return the payload, or None if the entry is missing, unreadable or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _compute_checksum(path, payload) else None


def _delete_expired_entries(directory: Path) -> None:
    for path in directory.glob(f"{_PREFIX}*"):
        if not path.name.startswith(f"{_PREFIX}{_BUILD_DIGEST}"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _RETENTION_SECONDS:
                    path.unlink()


class KernelCache(NullCache):
    """The cache of one kernel, in the directory that Numba selects for it."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._serializer = CompileResultCacheImpl(function)

    @property
    def cache_path(self) -> str:
        return self._serializer.locator.get_cache_path()

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        options = [vars(numba.config).get(name) for name in _CODEGEN_OPTIONS]
        target = codegen.magic_tuple()  # platform, CPU model and CPU features
        digest = _compute_digest((self._name, list(map(str, signature)), target, options))
        return Path(self.cache_path, f"{_PREFIX}{_BUILD_DIGEST}-{digest}.nbc")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        payload = _read_entry(self._get_entry_path(sig, target_context.codegen()))
        if payload is None:
            return None
        return self._serializer.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not self._serializer.check_cachable(cres):
            return
        path = self._get_entry_path(sig, cres.codegen)
        with suppress(OSError):  # a full or read-only disk only costs a later compilation
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_entry(path, dumps(self._serializer.reduce(cres)))
            _delete_expired_entries(path.parent)


def create_cache(function: Callable[..., None]) -> NullCache:
    """Return the disk cache for `function`, or a disabled one if none can be used."""
    if _BUILD_DIGEST is None:
        return NullCache()
    try:
        return KernelCache(function)
    except RuntimeError:  # no cache directory is writable
        return NullCache()
