"""Data on disk, and each way of analysing them. A run is a process, so that its memory shows.

Usage: python on_disk.py METHOD PATH
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

import fastpca as fp

MODES, CAP, RANK = 10, "1.5 GB", 150
LAYOUTS = {"space": (-1, 8, -1), "time": (16, -1, -1)}  # 64 MB each at full size


def power_law(samples: int, features: int, chunks: tuple[int, int]) -> da.Array:
    """The spectrum of `synthetic.power_law`, in chunks that are made only as they are written."""
    rng = np.random.default_rng(0)
    series = rng.standard_normal((samples, RANK), "f4") / np.sqrt(
        np.arange(1, RANK + 1, dtype="f4")
    )
    patterns = rng.standard_normal((RANK, features), "f4")
    noise = da.random.default_rng(0).standard_normal((samples, features), chunks, dtype="f4")
    signal = da.blockwise(
        np.dot, "ij", da.from_array(series, (chunks[0], -1)), "ik",
        da.from_array(patterns, (-1, chunks[1])), "kj", concatenate=True, dtype="f4",
    )  # fmt: skip
    return signal + noise / 2 + 1


def write_field(path: Path, layout: str, times: int = 2000, rows: int = 1000) -> None:
    """A zarr store without compression, of 1000 cells a row."""
    steps, height, _ = LAYOUTS[layout]
    values = power_law(times, 1000 * rows, (steps, -1 if height < 0 else 1000 * height))
    field = xr.DataArray(values.reshape(times, rows, 1000), dims=("time", "y", "x"), name="sst")
    field = field.assign_coords({dim: np.arange(size) for dim, size in field.sizes.items()})
    field.to_dataset().to_zarr(path, encoding={"sst": {"compressors": None}}, consolidated=False)


def write_table(path: Path, samples: int = 5_000_000, features: int = 200) -> None:
    out = np.lib.format.open_memmap(path, "w+", "f4", (samples, features))
    da.store(power_law(samples, features, (100_000, -1)), out, lock=False)
    out.flush()


def _field(path: str) -> xr.DataArray:
    return xr.open_zarr(path, consolidated=False).sst


def _matrix(path: str) -> da.Array:
    return (values := _field(path).data).reshape(len(values), -1)


def fastpca(path: str) -> Any:
    with fp.config(memory=CAP):
        X = np.load(path, mmap_mode="r") if path.endswith(".npy") else _field(path)
        model = (fp.PCA if path.endswith(".npy") else fp.EOF)(MODES).fit(X)
    print(model.info_, file=sys.stderr)
    return model.explained_variance_


def exact(path: str) -> Any:
    """LAPACK on a Gram matrix in double precision."""
    X = np.load(path, mmap_mode="r") if path.endswith(".npy") else _field(path).values
    X, gram = X.reshape(len(X), -1), 0
    mean = X.mean(axis=0, dtype=float)
    for start in range(0, max(X.shape), 20000):
        part = slice(start, start + 20000)
        tile = X[part] - mean if len(X) > X.shape[1] else (X[:, part] - mean[part]).T
        gram += tile.T @ tile
    return np.linalg.eigvalsh(gram)[::-1][:MODES] / (len(X) - 1)


def xeofs(path: str) -> Any:
    from xeofs.single import EOF

    model = EOF(MODES, random_state=0).fit(_field(path), dim="time")
    model.components().compute(), model.scores().compute()
    return model.explained_variance().values


def dask_ml(path: str, **options: Any) -> Any:
    from dask_ml.decomposition import PCA

    return PCA(MODES, random_state=0, **options).fit(_matrix(path)).explained_variance_


def dask_ml_iterated(path: str) -> Any:
    """With as many power steps as scikit-learn would take; by default it takes none."""
    return dask_ml(path, iterated_power=7)


def incremental(path: str) -> Any:
    from sklearn.decomposition import IncrementalPCA

    X, model = np.load(path, mmap_mode="r"), IncrementalPCA(MODES)
    for start in range(0, len(X), 5000):
        model.partial_fit(X[start : start + 5000])
    return model.explained_variance_


def _peak_bytes() -> int:
    """`getrusage` would count what the parent process held. Linux only."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    before, start = _peak_bytes(), time.perf_counter()
    variances = np.asarray(globals()[sys.argv[1]](sys.argv[2]), float).tolist()
    print(json.dumps([time.perf_counter() - start, _peak_bytes() - before, variances]))
