"""Test matrices, and the accuracy contract checked against LAPACK."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from threadpoolctl import threadpool_info, threadpool_limits

EPS = np.finfo(float).eps
HERE = Path(__file__).parent
SOLVERS = ["auto", "lanczos", "power", "randomized", "gram", "full"]
HOST_BACKENDS = ["numpy", "numba"]
BACKENDS = [*HOST_BACKENDS, pytest.param("cupy", marks=pytest.mark.gpu)]

SPECTRA = {
    "power law": lambda r: 1 / np.arange(1, r + 1),
    "steep": lambda r: np.arange(1, r + 1) ** -3.5,
    "tied": lambda r: np.r_[9, np.full(6, 4.0), 2, 2, np.linspace(1, 0.1, r)][:r],
    "tied past the end": lambda r: np.r_[5, 4, np.full(14, 2.0), np.linspace(1, 0.1, r)][:r],
    "nearly tied": lambda r: np.r_[3 - 2e-7 * np.arange(14), np.linspace(1, 0.1, r)][:r],
    "graded": lambda r: np.r_[np.logspace(0, -14, 10), np.linspace(5e-15, 1e-15, r)][:r],
    "one dominant": lambda r: np.r_[1, 1e-9 / np.arange(1, r)],
    "flat": lambda r: np.linspace(1, 0.7, r),
    "rank 4": lambda r: np.r_[4, 3, 2, 1, np.zeros(r)][:r],
}


def import_or_mock(name):
    """Keep a test module importable on a GPU host, which runs only the tests marked `gpu`."""
    return import_module(name) if find_spec(name) else MagicMock(name=name)


def outside_data(name):
    """A file that may not be distributed with the tests."""
    path = Path(os.environ.get("FASTPCA_TEST_DATA", "FASTPCA_TEST_DATA is not set"), name)
    if not path.exists():
        pytest.skip(f"needs {name} under FASTPCA_TEST_DATA")
    return path


def normal(rng, shape, dtype=float):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values


def with_spectrum(name, shape, dtype=float, seed=0):
    """Centred data whose sums of squares along the principal axes are the named spectrum."""
    rng, rank = np.random.default_rng(seed), min(shape[0] - 1, shape[1])
    left = normal(rng, (shape[0], rank), dtype)
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(normal(rng, (shape[1], rank), dtype))[0]
    return (left * np.sqrt(SPECTRA[name](rank)) @ right.T).astype(dtype)


def centred(X):
    C = np.array(X, complex if np.iscomplexobj(X) else float)
    for _ in range(2):  # the second pass removes the rounding of a large mean
        C -= C.mean(axis=0)
    return C


def assert_contract(C, squares, components):
    """`squares` are eigenvalues of C* C, and `components` are in the type of the data."""
    eps, count = np.finfo(components.dtype).eps, len(squares)
    rtol, tol = (1e-5, 1e-5) if eps > EPS else (1e-8, 1e-6)
    exact = np.linalg.svd(C, compute_uv=False)[:count] ** 2
    allowed = rtol * exact + 100 * EPS * np.sqrt(exact[0]) * np.sqrt(exact)
    assert (abs(squares - exact) <= allowed).all(), abs(squares - exact) / allowed
    assert (squares >= 0).all()
    assert (np.diff(squares) <= 0).all()

    vectors = components.conj().T.astype(C.dtype if np.iscomplexobj(C) else float)
    residuals = np.linalg.norm(
        (C.conj().T @ (C @ vectors) - vectors * squares) / (exact[0] or 1), axis=0
    )
    assert (residuals <= np.maximum(tol * exact / (exact[0] or 1), 100 * eps)).all(), residuals
    assert_orthonormal(components)
    assert_signs(components)


def assert_orthonormal(rows):
    tolerance = 1e-5 if np.finfo(rows.dtype).bits == 32 else 1e-12
    rows = rows.astype(complex)
    np.testing.assert_allclose(rows @ rows.conj().T, np.eye(len(rows)), rtol=0, atol=tolerance)


def assert_signs(rows):
    sizes = abs(rows)
    leading = rows[
        range(len(rows)), (sizes >= 0.999 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    ]
    assert (leading.real > 0).all()
    assert (leading.imag == 0).all()


def assert_fit(pca, X):
    assert_contract(centred(X), pca.singular_values_**2, pca.components_)


def signed_like(found, expected):
    """`found` with the signs of its columns turned to match."""
    return found * np.sign((np.asarray(found) * np.asarray(expected)).sum(axis=0))


def make_field(times=30, dtype=float, lat=(-60, -30, 0, 30, 60, 90), longitudes=8):
    """A small global field with a few land cells and a row at the pole."""
    shape = (times, len(lat), longitudes)
    values = 280 + 50 * with_spectrum("power law", (times, shape[1] * longitudes)).reshape(shape)
    values[:, 1, 2:5] = np.nan
    coords = {
        "time": pd.date_range("2000-01-01", periods=times, freq="MS"),
        "lat": np.array(lat, np.float32),
        "lon": np.arange(longitudes) * 360 / longitudes,
        "height": 2.0,
    }
    return xr.DataArray(values.astype(dtype), coords, ("time", "lat", "lon"), "tas", {"units": "K"})


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@contextmanager
def use_blas_thread_count(thread_count):
    """Unlike `with threadpool_limits`, this leaves other threads free to change the count."""
    import scipy.linalg  # noqa: F401  (it loads a second copy of BLAS)

    limiter = threadpool_limits(thread_count, "blas")
    with threadpool_limits():  # leaving a block releases this thread's control of OpenBLAS
        pass
    try:
        yield
    finally:
        with limiter:
            pass


def read_files():
    """The content of every file under the working directory."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_python(code, **environment):
    """The output of a fresh interpreter."""
    paths = os.pathsep.join(map(str, [HERE.parent, HERE.parent / "kernels", HERE]))
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": paths, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
