"""What a fresh process loads, and what it survives."""

import os
import platform
import shutil

import pytest
from support import HERE, run_python

LANCZOS = """
    import numpy as np, fastpca as fp
    X = np.random.default_rng(0).standard_normal((90, 40))
    found = fp.svd(X, 2, solver="lanczos", backend="numba")[1]
    print(np.allclose(found, np.linalg.svd(X)[1][:2], rtol=1e-8))
"""


def test_libraries_load_only_when_needed():
    lines = run_python("""
        import sys
        def loaded():
            names = "numpy", "sklearn", "numba", "xarray", "matplotlib"
            print([name for name in names if name in sys.modules])
        import fastpca as fp
        loaded()
        fp.svd([[1, 2], [3, 5]]), fp.eigh([[2, 1], [1, 2]])
        loaded()
        import numpy as np
        X = np.random.default_rng(0).standard_normal((2000, 200))
        fp.PCA().fit(X).transform(X)
        loaded()
    """)
    assert lines.splitlines() == ["[]", "['numpy']", "['numpy', 'sklearn']"]


def test_without_numba_numpy_does_the_work():
    lines = run_python("""
        import sys
        sys.modules["numba"] = None
        import numpy as np, fastpca as fp
        from fastpca.cli.info import info
        X = np.random.default_rng(0).standard_normal((100000, 50))
        print(fp.PCA(2).fit(X).info_.backend)
        try:
            fp.svd(X, 2, backend="numba")
        except ImportError as error:
            print(error)
        info()
    """).splitlines()
    assert lines[0] == "numpy"
    assert "pip install numba" in lines[1]
    assert any(line.startswith("numba: not available") for line in lines)


def test_an_installation_and_a_home_that_cannot_be_written(tmp_path):
    for package in ("fastpca", "kernels/fastpca_kernels"):
        copy = tmp_path / package.rpartition("/")[2]
        shutil.copytree(HERE.parent / package, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(tmp_path.rglob("__init__.py")):  # permissions would not stop root
        (module.parent / "__pycache__").touch()
    before, nowhere = set(tmp_path.rglob("*")), os.path.join(os.devnull, "home")
    start = f"""
    import sys
    sys.path.insert(0, {str(tmp_path)!r})
    """
    code = f"{start}{LANCZOS}    print(fp.__file__.startswith({str(tmp_path)!r}))"
    printed = run_python(code, NUMBA_CACHE_DIR="", HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert printed.split() == ["True", "True"]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["generic", "AVX2"])
def test_the_kernels_on_other_processors(features):
    from numba.core.codegen import get_host_cpu_features

    if features and not set(features.split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip(f"this {platform.machine()} processor cannot run them")
    arguments = ["-q", "-k", "numba", "-p", "no:cacheprovider", str(HERE / "kernels")]
    code = f"import pytest, sys; sys.exit(pytest.main({arguments}))"
    assert " passed" in run_python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features)
