"""Checks against the real CuPy and NVRTC that need no GPU."""

import ast
import re
from importlib.util import find_spec

import pytest
from emulation import real_cupy
from emulation.kernels import require, source_of
from support import HERE, run_python

from fastpca_kernels.cuda import instances

SOURCES = sorted([*HERE.parent.glob("fastpca/**/*.py"), *HERE.parent.glob("kernels/**/*.py")])
NAMESPACE = re.compile(r"(?:[\w.]*\b_?xp|cupy)((?:\.\w+)+)|(cupyx(?:\.\w+)+)")


@pytest.fixture(autouse=True)
def _installed():
    require(real_cupy.cupy, "the extra 'cuda-checks'")


@pytest.mark.parametrize("instance", instances.ALL)
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_each_instance_compiles_without_spilling(instance, architecture):
    require(find_spec("nvidia"), "the extra 'cuda-checks'")
    nvrtc = real_cupy.cupy.cuda.nvrtc
    program = nvrtc.createProgram(source_of(instance), "kernel.cu", [], [])
    nvrtc.addNameExpression(program, instance)
    try:
        nvrtc.compileProgram(
            program, [f"-arch={architecture}", "--ptxas-options=-v", *instances.OPTIONS]
        )
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    log = nvrtc.getProgramLog(program)
    assert nvrtc.getLoweredName(program, instance).encode() in nvrtc.getCUBIN(program)
    assert "warning" not in log
    assert architecture != "sm_90" or " 0 bytes spill stores" in log


def test_every_name_and_keyword_in_the_source_exists():
    """Methods of arrays and streams are checked as the stand-in meets them."""
    checked = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text())):
            target = node.func if isinstance(node, ast.Call) else node
            if isinstance(target, ast.Attribute) and (
                match := NAMESPACE.fullmatch(ast.unparse(target))
            ):
                name = match[2] or f"cupy{match[1]}"
                real_cupy.check(name, [keyword.arg for keyword in getattr(node, "keywords", [])])
                checked.add(name)
    assert {"cupy.linalg.qr", "cupy.RawModule", "cupyx.empty_pinned"} <= checked
    with pytest.raises(AssertionError, match="takes no"):
        real_cupy.check("cupy.zeros", ["colour"])


@pytest.mark.parametrize(
    ("preamble", "remedy"),
    [
        ("", "NVIDIA driver|CUDA_VISIBLE_DEVICES"),
        ("sys.modules['cupy'] = None", "extra 'cuda12' or 'cuda13'"),
    ],
    ids=["no card", "no CuPy"],
)
def test_without_a_gpu(preamble, remedy):
    code = f"""
        import sys
        {preamble}
        import numpy as np, fastpca as fp, fastpca.backends
        fastpca.backends.GPU_START_SECONDS = -9  # so that any transfer would pay
        X = np.random.default_rng(0).standard_normal((100000, 50))
        print(fp.svd(X, 2).info.backend)
        try:
            fp.svd(X, 2, backend="cupy")
        except fp.GpuError as error:
            print(error)
    """
    chosen, message = run_python(
        code, CUDA_VISIBLE_DEVICES="", PYTHONWARNINGS="error:The GPU"
    ).splitlines()
    assert chosen == "numba"
    assert re.search(remedy, message)
