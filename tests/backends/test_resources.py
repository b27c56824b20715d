"""CPU and memory limits, on mock cgroup trees and systems."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import proclimits
import psutil
import pytest
from support import run_python

import fastpca as fp
from fastpca.backends import resources

MIB = 2**20
CGROUP_V2 = {
    "cgroup": "0::/job/step\n",
    "mountinfo": "30 20 0:26 / {root} rw - cgroup2 cgroup2 rw\n",
    "cgroup.controllers": "cpu memory",
    "job/cpu.max": "50000 100000",
    "job/memory.max": f"{1000 * MIB}",
    "job/memory.current": f"{900 * MIB}",
    "job/memory.stat": f"inactive_file {100 * MIB}\nactive_file {500 * MIB}\n",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
    "job/step/memory.current": "0",
}
CGROUP_V1 = {
    "cgroup": "4:memory:/job/step\n1:cpu,cpuacct:/job/step\n",
    "mountinfo": (
        "30 20 0:26 / {root}/memory rw - cgroup cgroup rw,memory\n"
        "31 20 0:27 / {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    ),
    "cpu/job/cpu.cfs_quota_us": "100000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "cpu/job/step/cpu.cfs_quota_us": "-1",
    "cpu/job/step/cpu.cfs_period_us": "100000",
    "memory/job/memory.limit_in_bytes": f"{1000 * MIB}",
    "memory/job/memory.usage_in_bytes": f"{900 * MIB}",
    "memory/job/memory.stat": (
        f"active_file 0\ntotal_inactive_file {100 * MIB}\ntotal_active_file {500 * MIB}\n"
    ),
    "memory/job/step/memory.usage_in_bytes": "0",
}


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2000 * MIB))
    proclimits.clear_cache()
    resources._get_cpu_quota.cache_clear()
    yield
    proclimits.clear_cache()
    resources._get_cpu_quota.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("files", [CGROUP_V1, CGROUP_V2], ids=["v1", "v2"])
def test_limits_of_a_parent_cgroup_apply(files, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content.format(root=tmp_path))
    monkeypatch.setattr("proclimits._cgroup._PROC_SELF_CGROUP", tmp_path / "cgroup")
    monkeypatch.setattr("proclimits._cgroup._PROC_SELF_MOUNTINFO", tmp_path / "mountinfo")
    assert resources.get_thread_count() == 1
    assert resources.get_free_memory() == 700 * MIB  # the page cache is reclaimable


def test_limits_of_a_system_without_procfs(monkeypatch):
    monkeypatch.setattr(resources, "_numbers", lambda path, pattern: [])
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda self: [0, 2, 4], raising=False)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: None)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: None)
    assert resources.get_thread_count() == 3
    assert resources.get_free_memory() == 2000 * MIB


def test_small_fit_reads_no_limits(monkeypatch):
    calls = []
    monkeypatch.setattr(resources, "_import_proclimits", lambda: calls.append("proclimits"))
    fp.PCA(2).fit(np.random.default_rng(0).standard_normal((200, 20)))
    assert not calls


def test_fit_without_proclimits():
    output = run_python("""
        import sys
        sys.modules["proclimits"] = None
        import joblib, numpy as np, psutil, fastpca as fp
        from fastpca.backends import resources
        X = np.random.default_rng(0).standard_normal((5000, 50))
        expected = np.linalg.eigvalsh(np.cov(X.T))[::-1][:2]
        print(np.allclose(fp.PCA(2).fit(X).explained_variance_, expected, rtol=1e-8))
        print(resources.get_thread_count() == joblib.cpu_count())
        print(0 < resources.get_free_memory() <= psutil.virtual_memory().total)
    """)
    assert output.split() == ["True"] * 3
