"""Times fastpca beside its peers on data that are resident on the GPU. Run with `ci/gpu`."""

from functools import cache, lru_cache

import numpy as np
import pytest
from loops import CHECKED, Job, exactly, resampling

import fastpca as fp
from fastpca.backends import gpu_health
from fastpca.comparing.timing import best_time

if reason := gpu_health.get_unavailable_reason():
    pytest.skip(reason, allow_module_level=True)

import cupy

from fastpca_kernels.cuda import dense, instances
from fastpca_kernels.matrices import Shifted, slices

COUNT = 10
CASES = {
    "GPU 1000000 x 2000 float32": ((1000000, 2000), "float32"),
    "GPU 2000 x 1000000 float32": ((2000, 1000000), "float32"),
    "GPU 500000 x 2000 float64": ((500000, 2000), "float64"),
    "GPU 1500 x 700000 float64": ((1500, 700000), "float64"),
    "GPU 10000 x 110000 float32": ((10000, 110000), "float32"),
}


@lru_cache(maxsize=1)
def prepared(name):
    """As `synthetic.power_law`, and its variances from a Gram matrix in double precision."""
    ((samples, features), dtype), rng = CASES[name], cupy.random.default_rng(0)
    cupy.get_default_memory_pool().free_all_blocks()
    patterns = (
        rng.standard_normal((150, features), dtype)
        / cupy.arange(1, 151, dtype=dtype)[:, None] ** 0.5
    )
    X = rng.standard_normal((samples, 150), dtype) @ patterns
    for part in slices(samples, max(2**26 // features, 1)):
        X[part] += 0.5 * rng.standard_normal(X[part].shape, dtype) + 1
    mean, gram = X.mean(axis=0, dtype=float), 0
    for part in slices(max(X.shape), 2**26 // min(X.shape)):
        tile = X[part] - mean if samples >= features else (X[:, part] - mean[part]).T
        gram = gram + tile.T @ tile
    return X, cupy.linalg.eigvalsh(gram).get()[: -COUNT - 1 : -1] / (samples - 1)


def fastpca(X):
    return fp.PCA(COUNT, backend="cupy").fit(X).explained_variance_.get()


def covariance_and_eigh(X):
    """cuML's method, but on the smaller side, as cuML could not hold the other."""
    C = X - X.mean(axis=0)
    values, vectors = cupy.linalg.eigh(C.T @ C if len(X) >= X.shape[1] else C @ C.T)
    if len(X) < X.shape[1]:
        vectors[:, -COUNT:].T @ C  # the components
    return values.get()[: -COUNT - 1 : -1] / (len(X) - 1)


def svds(X):
    from cupyx.scipy.sparse.linalg import svds

    values = svds(X - X.mean(axis=0), COUNT)[1].get()
    return np.sort(values)[::-1].astype(float) ** 2 / (len(X) - 1)


def pca_lowrank(X, iterations):
    import torch

    torch.manual_seed(0)
    values = torch.pca_lowrank(torch.from_dlpack(X), q=2 * COUNT, niter=iterations)[1]
    return values[:COUNT].cpu().numpy().astype(float) ** 2 / (len(X) - 1)


def accurate_pca_lowrank(X, exact):
    """With about the fewest iterations that bring the eigenvalues within our tolerance."""
    rtol = 1e-5 if X.dtype == np.float32 else 1e-8
    for iterations in (2, 4, 6, 8, 11, 15, 20, 30):
        if abs(pca_lowrank(X, iterations) / exact - 1).max() <= rtol:
            break
    return lambda X: pca_lowrank(X, iterations)


METHODS = {
    "fastpca": fastpca,
    "covariance+eigh": covariance_and_eigh,
    "cupyx svds": svds,
    "pca_lowrank": None,
}


@pytest.mark.parametrize(
    ("name", "method"), [(name, method) for name in CASES for method in METHODS]
)
def test_speed(results, notes, name, method):
    X, exact = prepared(name)
    run = METHODS[method] or accurate_pca_lowrank(X, exact)
    error = float(abs(run(X) / exact - 1).max())
    results.setdefault(name, {})[method] = (best_seconds(lambda: run(X)), error, None)
    if method == "fastpca":
        notes.append(
            f"{name}: a sweep reads at {sweep_rate(X) / copy_rate():.0%} of a copy's "
            f"{copy_rate() / 1e12:.2f} TB/s"
        )
        assert error < 1e-5
    if method == "pca_lowrank":
        import torch

        torch.cuda.empty_cache()


def test_bootstrap(results):
    """Seconds a replicate, for the wide case of `loops`."""
    import torch

    job, name = Job((552, 2303), 5), "GPU bootstrap 552 x 2303, k=5"
    X, exact = cupy.asarray(job.X), resampling(exactly)(job, CHECKED)
    model, indices = fp.PCA(job.count).fit(X), torch.as_tensor(job.indices[:100], device="cuda")

    def ours():
        return fp.bootstrap(model, X).explained_variance.replicates.get()

    def loop():
        C = torch.from_dlpack(X - X.mean(axis=0))
        gram, found = C @ C.T, []
        for rows in indices:
            chosen = gram[rows][:, rows]
            means = chosen.mean(0)
            found.append(torch.linalg.eigh(chosen - means - means[:, None] + means.mean())[0])
        return torch.stack(found).cpu().numpy()[:, : -job.count - 1 : -1] / (len(X) - 1)

    for method, run in {"fastpca": ours, "torch eigh": loop}.items():
        found = np.sort(run())
        error = float(abs(found[:CHECKED] / np.sort(exact) - 1).max())
        results.setdefault(name, {})[method] = (best_seconds(run) / len(found), error, None)
        assert error < 1e-8


def best_seconds(work):
    cupy.cuda.Device().synchronize()
    return best_time(lambda: (work(), cupy.cuda.Device().synchronize()), 0.5)[0]


@cache
def copy_rate():
    """Bytes read and written a second."""
    source, target = cupy.ones(2**28), cupy.empty(2**28)
    return 2 * source.nbytes / best_seconds(lambda: cupy.copyto(target, source))


def sweep_rate(X):
    is_wide = len(X) < X.shape[1]
    matrix = Shifted(X.T if is_wide else X, X[0].copy(), is_wide)
    vectors = cupy.ones((instances.block_size(X.dtype), min(X.shape)), X.dtype)
    return X.nbytes / best_seconds(lambda: dense.apply_gram(matrix, vectors))
