"""The installed CuPy, which imports without a GPU, as the authority on names and keywords."""

import ast
import inspect
import re
from functools import cache, reduce
from pathlib import Path

try:
    import cupy
    import cupyx
    import cupyx.scipy.sparse
except ImportError:
    cupy = cupyx = None


def has_gpu():
    try:
        return cupy is not None and cupy.cuda.runtime.getDeviceCount() > 0
    except RuntimeError:
        return False


def _from_source(package, name):
    """The parameters of a function whose module cannot be imported without CUDA's libraries."""
    folder = Path(cupyx.__file__).parents[1].joinpath(*package)
    assert name in (folder / "__init__.py").read_text()
    for path in folder.glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return {argument.arg for argument in node.args.args + node.args.kwonlyargs}
    raise AttributeError(name)


@cache
def _keywords(path):
    root, *rest = path.split(".")
    if path.startswith("cupyx.scipy.linalg."):
        return _from_source([root, *rest[:-1]], rest[-1])
    found = reduce(getattr, rest, {"cupy": cupy, "cupyx": cupyx}[root])
    if isinstance(found, cupy.ufunc):
        return {"out", "dtype", "casting"}
    try:
        names = set(inspect.signature(found).parameters)
    except (TypeError, ValueError):
        names = set()
    # Compiled functions state their signature in the first line of the docstring.
    return names | set(
        re.findall(r"(\w+)\s*=", (getattr(found, "__doc__", "") or "").partition("\n")[0])
    )


def check(path, keywords=()):
    """Fail unless the real CuPy has that name, and it takes those keywords."""
    if cupy is not None:
        try:
            unknown = set(keywords) - _keywords(path)
        except AttributeError:
            raise AssertionError(f"CuPy has no {path}") from None
        assert not unknown, f"{path} takes no {unknown}"
