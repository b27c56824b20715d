"""Modules that take the place of `cupy` and `cupyx` where there is no GPU."""

import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from emulation import arrays
from emulation.arrays import Device, SparseMatrix, ndarray, on_device, state, unwrap, wrap
from emulation.kernels import Kernel
from emulation.real_cupy import check


class Stream:
    """Copies happen as late as the events allow, so a missing wait reads stale data."""

    def __init__(self, **options):
        check("cupy.cuda.Stream", options)
        self.pending, self._done = [], 0

    def _run(self, count):
        for copy in self.pending[self._done : count]:
            copy()
        self._done = max(self._done, count)

    def record(self):
        check("cupy.cuda.Stream.record")
        check("cupy.cuda.Event.synchronize")
        return SimpleNamespace(synchronize=lambda count=len(self.pending): self._run(count))  # noqa: B008

    def wait_event(self, event):
        check("cupy.cuda.Stream.wait_event")
        event.synchronize()

    def synchronize(self):
        check("cupy.cuda.Stream.synchronize")
        self._run(len(self.pending))


class RawModule:
    def __init__(self, **options):
        check("cupy.RawModule", options)
        self._names = options["name_expressions"]

    def get_function(self, name):
        check("cupy.RawModule.get_function")
        check("cupy.RawKernel.max_dynamic_shared_size_bytes")
        assert name in self._names
        return _RawKernel(name)


class _RawKernel(Kernel):
    def __call__(self, grid, block, args, **options):
        super().__call__(grid, block, unwrap(args), **options)


@contextmanager
def errstate(*, linalg):
    before, state.checks_linalg = state.checks_linalg, linalg == "raise"
    try:
        yield
    finally:
        state.checks_linalg = before


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return wrap(np.asarray(value.hidden, dtype))
    copy = np.array(value, dtype, order="K")
    state.uploaded += copy.nbytes
    return wrap(copy)


def _empty(*args, **kwargs):
    """Full of NaN, so that reading it unwritten shows."""
    array = np.empty(*args, **kwargs)
    array.reshape(-1, order="A").view(np.uint8)[:] = 0xFF
    return array


def _checked(function):
    def call(*args, **kwargs):
        assert state.checks_linalg, "cuSOLVER's failures would pass unseen here"
        return function(*args, **kwargs)

    return call


def _sparse_class(kind):
    def make(source, shape=None):
        return SparseMatrix(
            source if isinstance(source, tuple) else kind(unwrap(source, True)), shape, kind
        )

    return make


def _module(name, fallback=None, **members):
    module = ModuleType(name)
    module.__spec__, module.__path__ = ModuleSpec(name, None), []
    vars(module).update(members)

    def lookup(attribute):
        if attribute.startswith("_") or fallback is None:
            raise AttributeError(attribute)
        return on_device(fallback(attribute), f"{name}.{attribute}")

    module.__getattr__ = lookup
    return module


def install():
    runtime = SimpleNamespace(
        getDeviceCount=lambda: state.cards, getDeviceProperties=lambda _: {"name": b"a stand-in"}
    )
    linalg = _module("cupy.linalg", lambda name: _checked(getattr(np.linalg, name)))
    modules = [
        _module(
            "cupy",
            lambda name: _empty if name == "empty" else getattr(np, name),
            __version__="14.0",
            ndarray=ndarray,
            asarray=asarray,
            from_dlpack=lambda value: value.memory,
            linalg=linalg,
            RawModule=RawModule,
            get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
            cuda=SimpleNamespace(
                Device=Device, Stream=Stream, get_current_stream=Stream, runtime=runtime
            ),
        ),
        _module("cupyx", errstate=errstate, empty_pinned=np.empty),
        _module("cupyx.scipy"),
        _module("cupyx.scipy.linalg", lambda name: getattr(scipy.linalg, name)),
        _module(
            "cupyx.scipy.sparse",
            csr_matrix=_sparse_class(scipy.sparse.csr_matrix),
            csc_matrix=_sparse_class(scipy.sparse.csc_matrix),
            issparse=lambda value: isinstance(value, arrays.SparseMatrix),
        ),
    ]
    sys.modules.update({module.__name__: module for module in modules})


def use_numpy_kernels(monkeypatch):
    """Replace the emulated kernels, which take seconds a fit, by their NumPy twins."""
    from dataclasses import replace

    from fastpca_kernels import reference
    from fastpca_kernels.cuda import dense, products, resampling

    def on_host(matrix):
        return replace(
            matrix,
            values=unwrap(matrix.values),
            shift=unwrap(matrix.shift),
            scale=unwrap(matrix.scale),
        )

    def product(matrix, mode, vectors):
        matrix, vectors = on_host(matrix), unwrap(vectors)
        assert vectors.dtype == matrix.dtype
        if mode != products.FORWARD:
            return wrap(
                (reference.apply_transpose if mode == products.BACKWARD else reference.apply_gram)(
                    matrix, vectors
                )
            )
        reference.apply_matrix(
            matrix, vectors, out := np.empty((len(vectors), matrix.shape[0]), matrix.dtype)
        )
        return wrap(out)

    def fill(matrix, shift, scale):
        reference.fill(
            on_host(replace(matrix, shift=shift, scale=scale)), out := np.empty(matrix.shape)
        )
        return wrap(out)

    for name in ("resample_counts", "secular_offsets", "tridiagonal_values"):
        twin = getattr(reference, name)
        monkeypatch.setattr(resampling, name, lambda *given, twin=twin: wrap(twin(*unwrap(given))))
    monkeypatch.setattr(products, "_launch", product)
    monkeypatch.setattr(dense, "_fill_reals", fill)
    monkeypatch.setattr(
        dense, "_moments_of_reals", lambda *given: wrap(reference.moments(*unwrap(given)))
    )
