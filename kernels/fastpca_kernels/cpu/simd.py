"""Explicit SIMD for Numba: small groups of vector registers, and operations on them.

LLVM's vectoriser does not keep a two-dimensional tile of sums in registers, which is what
lets a product run at the speed of memory. No operation here checks an index.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = set((get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# A tile of sums takes SPAN x GROUP registers: SPAN of data times GROUP of the other factor.
# With 32 registers, 3 x 8 measured a fifth faster than 4 x 4 and a third faster than 6 x 4.
SPAN = 3
GROUP = 8 if _FEATURES & {"+avx512f", "+neon"} else 4
SQUARE = 0
LINE_BYTES = 64

intrinsic: Any = _intrinsic  # Numba's stubs count the typing context as an argument
_I32 = ir.IntType(32)
_Typed = tuple[Any, Callable[..., Any]]  # a signature and its code generator


class Registers(types.Type):
    """`count` full vectors of one floating-point type."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Registers({dtype}, {count})")


@register_model(Registers)
class _RegistersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Registers) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(vector, kind.count))


class _Emitter:
    """The instructions that the intrinsics below are made of."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> None:
        self.context, self.builder, self.args = context, builder, args
        self.types, self.result = signature.args, signature.return_type

    def address(self, index: Any) -> Any:
        """Of an element of the first argument, a contiguous array taken as flat."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.args[0])
        return self.builder.gep(array.data, [index])

    def vector_address(self, index: Any, lanes: int) -> Any:
        element = self.context.get_data_type(self.types[0].dtype)
        return self.builder.bitcast(self.address(index), ir.VectorType(element, lanes).as_pointer())

    def load(self, index: Any, kind: Registers) -> Any:
        value = self.builder.load(self.vector_address(index, kind.lanes), align=1)
        stored = self.types[0].dtype
        if stored == kind.dtype:
            return value
        target = self.context.get_value_type(kind).element
        if isinstance(stored, types.Float):
            return self.builder.fpext(value, target)
        return (self.builder.sitofp if stored.signed else self.builder.uitofp)(value, target)

    def add_to(self, index: Any, value: Any) -> None:
        address = self.vector_address(index, value.type.count)
        if value.type != address.type.pointee:
            value = self.builder.fpext(value, address.type.pointee)
        self.builder.store(
            self.builder.fadd(self.builder.load(address, align=1), value), address, 1
        )

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        order = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(first, second, order)

    def fold(self, first: Any, second: Any, run: int) -> Any:
        """Halve each run of lanes of two vectors by addition, giving one vector."""
        lanes = range(first.type.count * (1 if second is None else 2))
        low, high = (
            self.shuffle(first, second or first, [i for i in lanes if (i % run < run // 2) == side])
            for side in (True, False)
        )
        return self.builder.fadd(low, high)

    def indices(self, start: Any, step: Any, count: int, last: Any = None) -> list[Any]:
        builder = self.builder
        found = [builder.add(start, builder.mul(step, step.type(i))) for i in range(count)]
        if last is None:
            return found
        return [builder.select(builder.icmp_signed("<", i, last), i, last) for i in found]

    def vectors(self, position: int) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, self.args[position])

    def pack(self, vectors: Sequence[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)


def _emit(signature: Any, body: Callable[..., Any]) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        return body(_Emitter(context, builder, signature, args), *args)

    return signature, generate


_INDEX = types.intp


@intrinsic
def elements_in(_: Any, size: Any, array: Any) -> _Typed:
    """How many of the array's elements fill `size` bytes. Its itemsize is no constant to LLVM."""
    return _emit(
        _INDEX(_INDEX, array),
        lambda emit, size, _: emit.builder.udiv(size, size.type(array.dtype.bitwidth // 8)),
    )


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, count: Any) -> _Typed:
    """`count` vectors of zeros, of the type of the array `like`; with SQUARE, one for each lane."""
    lanes = Registers(like.dtype, 1).lanes
    return _emit(
        Registers(like.dtype, count.literal_value or lanes)(like, count),
        lambda emit, *_: ir.Constant(emit.context.get_value_type(emit.result), None),
    )


@intrinsic
def load(_: Any, array: Any, base: Any, start: Any, step: Any, last: Any, like: Any) -> _Typed:
    """Vectors at ``base + min(start + i * step, last)``, in the number and type of `like`."""

    def body(emit: _Emitter, _: Any, base: Any, start: Any, step: Any, last: Any, __: Any) -> Any:
        offsets = emit.indices(start, step, like.count, last)
        return emit.pack([emit.load(emit.builder.add(base, i), like) for i in offsets])

    return _emit(like(array, _INDEX, _INDEX, _INDEX, _INDEX, like), body)


@intrinsic
def load_each(_: Any, array: Any, start: Any, step: Any, like: Any) -> _Typed:
    """Vectors at ``start + i * step``, in the number and type of `like`."""

    def body(emit: _Emitter, _: Any, start: Any, step: Any, __: Any) -> Any:
        return emit.pack([emit.load(i, like) for i in emit.indices(start, step, like.count)])

    return _emit(like(array, _INDEX, _INDEX, like), body)


@intrinsic
def broadcast(_: Any, array: Any, start: Any, step: Any, like: Any) -> _Typed:
    """Vectors filled with the elements at ``start + i * step``."""

    def body(emit: _Emitter, _: Any, start: Any, step: Any, __: Any) -> Any:
        empty = ir.Constant(emit.context.get_value_type(like).element, None)
        filled = []
        for index in emit.indices(start, step, like.count):
            value = emit.builder.load(emit.address(index))
            value = emit.context.cast(emit.builder, value, array.dtype, like.dtype)
            value = emit.builder.insert_element(empty, value, _I32(0))
            filled.append(emit.shuffle(value, value, [0] * like.lanes))
        return emit.pack(filled)

    return _emit(like(array, _INDEX, _INDEX, like), body)


@intrinsic
def store(_: Any, array: Any, start: Any, step: Any, x: Any) -> _Typed:
    """Write the vectors of `x` at ``start + i * step``."""

    def body(emit: _Emitter, _: Any, start: Any, step: Any, __: Any) -> None:
        for index, vector in zip(emit.indices(start, step, x.count), emit.vectors(3), strict=True):
            emit.builder.store(vector, emit.vector_address(index, x.lanes), 1)

    return _emit(types.none(array, _INDEX, _INDEX, x), body)


def _elementwise(signature: Any, operation: Callable[..., Any]) -> _Typed:
    def body(emit: _Emitter, *_: Any) -> Any:
        operands = [emit.vectors(i) for i, kind in enumerate(emit.types) if kind == emit.result]
        return emit.pack([operation(emit.builder, *each) for each in zip(*operands, strict=True)])

    return _emit(signature, body)


def _fma(builder: Any, x: Any, y: Any, total: Any) -> Any:
    return builder.fadd(builder.fmul(x, y, flags=["contract"]), total, flags=["contract"])


def _where_present(builder: Any, x: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered("ord", x, x), value, ir.Constant(x.type, None))


@intrinsic
def subtract(_: Any, x: Any, shift: Any, masked: Any) -> _Typed:
    """``x - shift``; unless `masked` is None, zero where x is NaN."""

    def operation(builder: Any, x: Any, shift: Any) -> Any:
        difference = builder.fsub(x, shift)
        return difference if masked == types.none else _where_present(builder, x, difference)

    return _elementwise(x(x, shift, masked), operation)


@intrinsic
def where_present(_: Any, x: Any, value: Any) -> _Typed:
    """`value`, but zero where x is NaN."""
    return _elementwise(x(x, value), _where_present)


@intrinsic
def join(_: Any, groups: Any) -> _Typed:
    """A tuple of equal groups of registers as one group."""

    def body(emit: _Emitter, _: Any) -> Any:
        return emit.pack(
            [x for xs in emit.vectors(0) for x in cgutils.unpack_tuple(emit.builder, xs)]
        )

    return _emit(Registers(groups.dtype.dtype, groups.dtype.count * groups.count)(groups), body)


@intrinsic
def transpose(_: Any, x: Any) -> _Typed:
    """Of as many vectors as each has lanes."""

    def body(emit: _Emitter, _: Any) -> Any:
        vectors, half = emit.vectors(0), x.lanes // 2
        zips = [[start + i // 2 + i % 2 * x.lanes for i in range(x.lanes)] for start in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [emit.shuffle(*pair, lanes) for pair in pairs for lanes in zips]
        return emit.pack(vectors)

    return _emit(x(x), body)


@intrinsic
def add(_: Any, x: Any, y: Any) -> _Typed:
    return _elementwise(x(x, y), ir.IRBuilder.fadd)


@intrinsic
def multiply(_: Any, x: Any, y: Any) -> _Typed:
    return _elementwise(x(x, y), ir.IRBuilder.fmul)


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, total: Any) -> _Typed:
    return _elementwise(x(x, y, total), _fma)


@intrinsic
def outer_add(_: Any, xs: Any, ys: Any, sums: Any) -> _Typed:
    """``sums[j, i] + xs[i] * ys[j]`` for every pair."""

    def body(emit: _Emitter, *_: Any) -> Any:
        xs, ys, sums = emit.vectors(0), emit.vectors(1), iter(emit.vectors(2))
        return emit.pack([_fma(emit.builder, x, y, next(sums)) for y in ys for x in xs])

    return _emit(sums(xs, ys, sums), body)


@intrinsic
def add_tile(_: Any, array: Any, start: Any, step: Any, sums: Any, like: Any) -> _Typed:
    """Add ``sums[j]``, as many vectors side by side as `like` has, at ``start + j * step``."""

    def body(emit: _Emitter, _: Any, start: Any, step: Any, *__: Any) -> None:
        vectors = iter(emit.vectors(3))
        for row in emit.indices(start, step, sums.count // like.count):
            for index in emit.indices(row, step.type(sums.lanes), like.count):
                emit.add_to(index, next(vectors))

    return _emit(types.none(array, _INDEX, _INDEX, sums, like), body)


@intrinsic
def add_totals(_: Any, array: Any, start: Any, step: Any, sums: Any) -> _Typed:
    """Add the total of the lanes of ``sums[j, i]`` at ``start + i * step + j``."""

    def body(emit: _Emitter, _: Any, start: Any, step: Any, __: Any) -> None:
        for i, index in enumerate(emit.indices(start, step, SPAN)):
            # Folding a group together takes half the shuffles of four separate totals.
            vectors, run = emit.vectors(3)[i::SPAN], sums.lanes
            while run > 1:
                seconds = vectors[1::2] or [None]
                vectors = [
                    emit.fold(*pair, run) for pair in zip(vectors[::2], seconds, strict=True)
                ]
                run //= 2
            for j, vector in enumerate(vectors):
                emit.add_to(emit.builder.add(index, index.type(j * vector.type.count)), vector)

    return _emit(types.none(array, _INDEX, _INDEX, sums), body)


@intrinsic
def seldom(_: Any, condition: Any) -> _Typed:
    """The condition, with the hint that it is false."""

    def body(emit: _Emitter, condition: Any) -> Any:
        kind = ir.FunctionType(condition.type, [condition.type] * 2)
        function = cgutils.get_or_insert_function(emit.builder.module, kind, "llvm.expect.i1")
        return emit.builder.call(function, [condition, condition.type(0)])

    return _emit(types.boolean(types.boolean), body)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> _Typed:
    """Ask for a byte to be brought into the cache. Any offset is allowed."""

    def body(emit: _Emitter, _: Any, offset: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(emit.builder.module, kind, "llvm.prefetch.p0")
        first = emit.builder.bitcast(emit.address(offset.type(0)), cgutils.voidptr_t)
        address = emit.builder.gep(first, [offset])
        emit.builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return _emit(types.none(array, _INDEX), body)
