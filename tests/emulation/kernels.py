"""The CUDA sources, compiled by g++ and launched as CuPy's RawModule would launch them."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from fastpca_kernels.cuda import instances

DEFAULT_SHARED_BYTES = 48 * 1024


def require(is_present, what):
    """A check that a user may lack the tools for must never be skipped in CI."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def source_of(instance):
    return files("fastpca_kernels.cuda").joinpath(f"{instance.partition('<')[0]}.cu").read_text()


@cache
def _library():
    require(shutil.which("g++"), "g++")
    code = Path(__file__).with_name("cuda_on_cpu.h").read_text()
    code += "".join(dict.fromkeys(map(source_of, instances.ALL)))
    code = re.sub(r"extern __shared__ .* (\w+)\[\];", r"unsigned char* \1 = dynamic_shared;", code)
    for number, instance in enumerate(instances.ALL):
        code += f"""
        extern "C" const char* describe{number}() {{ return describe({instance}); }}
        extern "C" bool launch{number}(unsigned* geometry, void** arguments) {{
            return launch({instance}, geometry, arguments);
        }}"""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/kernels.so"
        flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", *instances.OPTIONS[1:]]
        flags += os.environ.get("FASTPCA_TEST_CXXFLAGS", "").split()
        subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", path], input=code, text=True, check=True
        )
        return ctypes.CDLL(path)


class Kernel:
    def __init__(self, instance):
        number, library = instances.ALL.index(instance), _library()
        self._launch, describe = library[f"launch{number}"], library[f"describe{number}"]
        self._launch.restype, describe.restype = ctypes.c_bool, ctypes.c_char_p
        self._parameters = describe().decode().split()
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES

    def __call__(self, grid, block, args, *, shared_mem=0):
        """`args` hold NumPy arrays and scalars."""
        assert 0 < block[0] <= 1024
        assert min(grid) > 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        kinds = [f"{'p' if isinstance(a, np.ndarray) else a.dtype.kind}{a.itemsize}" for a in args]
        assert kinds == self._parameters
        cells = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in args]
        pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        geometry = (ctypes.c_uint * 4)(*(*grid, 1)[:2], block[0], shared_mem)
        assert self._launch(geometry, pointers), "wrote past its shared memory"
