"""Arrays of the stand-in device. They refuse host operands, and never turn into host arrays."""

import operator
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from emulation.real_cupy import check


@dataclass
class State:
    """The imagined card, and a record of its use."""

    cards: int = 0
    free_bytes: int = 2**34
    largest_allowed: int = 2**34  # a larger array fills the card
    largest: int = 0
    downloaded: int = 0
    uploaded: int = 0
    checks_linalg: bool = False


state = State()


class OutOfMemoryError(MemoryError):
    __module__ = "cupy.cuda.memory"


def wrap(value):
    if isinstance(value, tuple | list):
        return tuple(map(wrap, value))
    if scipy.sparse.issparse(value):
        return SparseMatrix(value)
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def unwrap(value, may_be_host=False):
    if isinstance(value, ndarray | SparseMatrix):
        return value.hidden
    if isinstance(value, tuple | list):
        return type(value)(unwrap(item, may_be_host) for item in value)
    if (
        (isinstance(value, np.ndarray) and value.ndim) or scipy.sparse.issparse(value)
    ) and not may_be_host:
        raise TypeError("a host array was mixed with device arrays")
    return value


def on_device(function, path):
    def call(*args, **kwargs):
        check(path, kwargs)
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in kwargs.items()}))

    return call


class Device:
    id = 0
    __module__ = "cupy.cuda.device"

    def __init__(self, device=None):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    @property
    def attributes(self):
        check("cupy.cuda.Device.attributes")
        return {"MultiProcessorCount": 2, "MaxSharedMemoryPerBlockOptin": 232448}

    @property
    def mem_info(self):
        check("cupy.cuda.Device.mem_info")
        return state.free_bytes, state.free_bytes


class _Wrapper:
    __array_ufunc__ = None
    __hash__ = None
    path = ""

    def __init__(self, hidden):
        self.__dict__["hidden"] = hidden

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion of a device array")

    def __array_function__(self, *_):
        raise TypeError("a NumPy function was given a device array")

    def __getattr__(self, name):
        if name.startswith("_") or name == "hidden":
            raise AttributeError(name)
        value = getattr(self.hidden, name)
        if callable(value):
            return on_device(value, f"{self.path}.{name}")
        if name not in ("data", "indices", "indptr", "row"):  # attributes of each instance
            check(f"{self.path}.{name}")
        return (
            wrap(value) if isinstance(value, np.ndarray) or scipy.sparse.issparse(value) else value
        )

    def __getitem__(self, index):
        return wrap(self.hidden[unwrap(index, may_be_host=True)])


class ndarray(_Wrapper):
    __module__, path, device = "cupy", "cupy.ndarray", Device()

    def __init__(self, hidden):
        assert hidden.dtype.isnative
        assert hidden.dtype.char not in "gGO"
        if hidden.base is None:
            state.largest = max(state.largest, hidden.nbytes)
            if hidden.nbytes > state.largest_allowed:
                raise OutOfMemoryError(f"Out of memory allocating {hidden.nbytes} bytes")
        super().__init__(hidden)

    def __setitem__(self, index, value):
        self.hidden[unwrap(index, may_be_host=True)] = unwrap(value)

    def __len__(self):
        return len(self.hidden)

    def __iter__(self):
        return map(wrap, self.hidden)

    def __bool__(self):
        return bool(self.hidden)

    def __int__(self):
        return int(self.hidden)

    def __float__(self):
        return float(self.hidden)

    def get(self):
        state.downloaded += self.hidden.nbytes
        return self.hidden.copy()

    def set(self, arr, stream):
        check("cupy.ndarray.set", ["stream"])
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        assert arr.flags.c_contiguous
        assert self.flags.c_contiguous
        state.uploaded += arr.nbytes
        stream.pending.append(lambda: np.copyto(self.hidden, arr))


class SparseMatrix(_Wrapper):
    __module__ = "cupyx.scipy.sparse"

    @property
    def path(self):
        return f"cupyx.scipy.sparse.{self.hidden.format}_matrix"

    def __init__(self, source, shape=None, kind=scipy.sparse.csr_matrix):
        if isinstance(source, tuple):
            source = kind(unwrap(source), shape=shape)
        assert source.dtype.char in "?fdFD", "CuPy's sparse matrices hold no other types"
        super().__init__(source)

    def __setattr__(self, name, value):
        setattr(self.hidden, name, unwrap(value))

    def get(self):
        state.downloaded += self.hidden.data.nbytes
        return self.hidden.copy()


def _add_operator(name, function):
    def apply(*operands):
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(operands)))

    setattr(_Wrapper, f"__{name}__", apply)


for _name in ["add", "sub", "mul", "truediv", "mod", "pow", "matmul", "and", "or"]:
    _function = getattr(operator, f"__{_name}__")
    _add_operator(_name, _function)
    _add_operator(f"r{_name}", lambda second, first, f=_function: f(first, second))
    _add_operator(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
    _add_operator(_name, getattr(operator, _name))
