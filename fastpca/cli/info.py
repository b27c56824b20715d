"""`fastpca info`."""

import platform
from importlib.metadata import version

import fastpca


def info() -> None:
    """Show the backends, threads and memory that fastpca can use here."""
    from fastpca import backends
    from fastpca.backends import gpu_health, resources

    print(f"fastpca {fastpca.__version__}, Python {platform.python_version()}")
    free_memory = resources.format_bytes(resources.get_free_memory())
    print(f"{resources.get_thread_count()} threads, {free_memory} of memory free")
    print(f"numpy: available (NumPy {version('numpy')}, SciPy {version('scipy')})")
    if problem := backends.numba_problem():
        print(f"numba: not available ({problem})")
    else:
        from fastpca_kernels.cpu.simd import VECTOR_BYTES

        print(f"numba: available (Numba {version('numba')}, {8 * VECTOR_BYTES}-bit vectors)")
    print(f"cupy: {gpu_health.describe()}")
