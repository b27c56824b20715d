"""The disk cache never returns machine code for other sources, versions, CPUs or types."""

import errno
import os
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen
from support import HERE, run_python

from fastpca_kernels.cpu import cache
from fastpca_kernels.cpu.compiled import kernel


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def double_first(values):
    values[0] *= 2


def count_cache_hits(dtype=np.float64):
    """Call a new dispatcher, which has only the disk cache, and check its result."""
    dispatcher = kernel(double_first)
    values = np.array([3], dtype)
    dispatcher(values)
    assert values[0] == 6
    return dispatcher.stats.cache_hits.total()


def test_each_signature_has_its_own_entry():
    dtypes = [np.float64, np.int32, np.float64, np.int32]
    assert [count_cache_hits(dtype) for dtype in dtypes] == [0, 0, 1, 1]


@pytest.mark.parametrize("library", [numba, cache.llvmlite, np], ids=lambda module: module.__name__)
def test_library_version_changes_the_key(library, monkeypatch):
    assert cache._compute_build_digest() == cache._BUILD_DIGEST
    monkeypatch.setattr(library, "__version__", "99.0")
    assert cache._compute_build_digest() != cache._BUILD_DIGEST


def test_edit_to_an_imported_module_recompiles(tmp_path):
    package = tmp_path / "fastpca_kernels"
    shutil.copytree(
        HERE.parent / "kernels/fastpca_kernels",
        package,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "cpu/example.py").write_text(
        "from fastpca_kernels.constants import VALUE\n"
        "from fastpca_kernels.cpu.compiled import kernel\n"
        "@kernel\n"
        "def store_value(out):\n"
        "    out[0] = VALUE\n"
    )
    code = """
        import numpy as np
        from fastpca_kernels.cpu.example import store_value
        store_value(out := np.zeros(1, int))
        print(out[0], store_value.stats.cache_hits.total())
    """
    outputs = []
    for value in (1, 2, 2):
        (package / "constants.py").write_text(f"VALUE = {value}\n")
        outputs.append(run_python(code, PYTHONPATH=str(tmp_path), PYTHONDONTWRITEBYTECODE="1"))
    assert outputs == ["1 0", "2 0", "2 1"]


def test_interleaved_writers_on_different_cpus_keep_separate_entries(tmp_path, monkeypatch):
    write_entry = cache._write_entry
    pending_writes = []
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_write_entry", lambda *arguments: pending_writes.append(arguments))
        assert count_cache_hits() == 0
        patch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("x86_64", "generic", "+sse2"))
        assert count_cache_hits() == 0
    for arguments in reversed(pending_writes):
        write_entry(*arguments)
    assert len(list(tmp_path.rglob("*.nbc"))) == 2
    assert count_cache_hits() == 1


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: b"", lambda content: content[:-1], lambda content: content[:-99] + bytes(99)],
    ids=["empty", "truncated", "zeroed"],
)
def test_corrupt_entry_is_replaced(corrupt, tmp_path):
    count_cache_hits()
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_full_disk_does_not_stop_a_kernel(tmp_path, monkeypatch):
    def raise_disk_full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert count_cache_hits() == 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_only_expired_entries_of_other_builds_are_deleted(tmp_path):
    count_cache_hits()
    [current] = tmp_path.rglob("*.nbc")
    expired = current.with_name("fastpca-expired.nbc")
    recent = current.with_name("fastpca-recent.nbc")
    unrelated = current.with_name("module.pyc")
    recent.touch()
    for path in (current, expired, unrelated):
        path.touch()
        os.utime(path, (0, 0))
    count_cache_hits(np.int32)
    assert not expired.exists()
    assert all(path.exists() for path in (current, recent, unrelated))
