"""Times fits to files that are larger than the memory allowed: `make bench K=on_disk`.

It needs 8 GB in the temporary folder, and half an hour.
"""

import json
import shutil
import subprocess
import sys

import numpy as np
import on_disk
import pytest

PEERS = ["xeofs", "dask_ml", "dask_ml_iterated"]
PATIENCE = 400  # seconds
# A peer may use this much, as none can be held to the cap.
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_AS, (20 * 10**9,) * 2)"


def run(method, path):
    code = f"{LIMIT}; import runpy; runpy.run_path({on_disk.__file__!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, method, str(path)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return None, f"not done after {PATIENCE} s"
    remark = (done.stderr.strip().splitlines() or [""])[-1][:200]
    return (json.loads(done.stdout) if not done.returncode else None), remark


@pytest.mark.parametrize("size", [0.1, 1])
@pytest.mark.parametrize("layout", [*on_disk.LAYOUTS, "tall"])
def test_on_disk(tmp_path, results, notes, layout, size):
    if layout == "tall":
        on_disk.write_table(path := tmp_path / "table.npy", int(5_000_000 * size))
    else:
        on_disk.write_field(path := tmp_path / "field.zarr", layout, rows=int(1000 * size))
    title, exact = f"on disk: {layout}, {size} of the size", np.array(run("exact", path)[0][2])
    if size < 1:
        run("fastpca", path)  # compiles the kernels
    for method in ["fastpca", *(["incremental"] if layout == "tall" else PEERS)]:
        found, remark = run(method, path)
        if found:
            error = abs(found[2] / exact - 1).max()
            results.setdefault(title, {})[method] = (found[0], error, found[1])
        if not found or method == "fastpca":
            notes.append(f"{title}: {method}: {remark}")
    shutil.rmtree(tmp_path)
    assert results[title]["fastpca"][1] < 1e-5
