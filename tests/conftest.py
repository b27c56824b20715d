import os

import pytest
from emulation import arrays, modules, real_cupy

HAS_GPU = real_cupy.has_gpu()
if not HAS_GPU:
    modules.install()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Workers fill the cores, where waiting BLAS threads would spin."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_report_header():
    return f"GPU tests run on {'the GPU' if HAS_GPU else 'a stand-in'}"


@pytest.fixture(autouse=True)
def card(request, monkeypatch):
    """Plugs the stand-in card in for a test marked `gpu`, and gives its record."""
    from fastpca.backends import gpu_health

    is_marked = request.node.get_closest_marker
    if HAS_GPU and is_marked("stand_in"):
        pytest.skip("needs the stand-in")
    if HAS_GPU or not is_marked("gpu"):
        yield arrays.state
        return
    if not is_marked("cuda_source"):
        modules.use_numpy_kernels(monkeypatch)
    arrays.state.__init__(cards=1)
    gpu_health.get_unavailable_reason.cache_clear()
    yield arrays.state
    arrays.state.__init__()
    gpu_health.get_unavailable_reason.cache_clear()
