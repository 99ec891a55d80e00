"""Several float64 side by side, as one value in a kernel. LLVM fits them to the processor.

Loops that numba vectorises by itself cannot prefetch, read strided memory or finish a row without
a scalar loop. The operators work on lanes, and on numbers beside them; comparisons give a mask.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from llvmlite import ir
from numba import extending, types

# An intrinsic is declared with a first argument that its callers do not pass.
intrinsic: Any = extending.intrinsic
_INT = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, n: int, is_mask: bool = False) -> None:
        self.n, self.scalar = n, types.boolean if is_mask else types.float64
        self.vector = ir.VectorType(ir.IntType(1) if is_mask else ir.DoubleType(), n)
        super().__init__(f"{self.scalar}x{n}")

    def __reduce__(self) -> Any:
        return Lanes, (self.n, self.scalar == types.boolean)


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _joined(builder: Any, scalars: Sequence[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for k, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT(k))
    return vector


def _define(func: Any, arity: int, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Make `func` work lane by lane, where any of its arguments is lanes."""

    def result(*given: Any) -> Lanes | None:
        n = next((own.n for own in given if isinstance(own, Lanes)), 0)
        return Lanes(n, gives_mask) if n else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = signature.return_type.n
        vectors = [
            arg
            if isinstance(own, Lanes)
            else _joined(builder, [context.cast(builder, arg, own, types.float64)] * n)
            for arg, own in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    # numba reads the number of arguments from the signature.
    typers = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))
    extending.type_callable(func)(lambda context: typers[arity - 1])
    for kinds in product((Lanes, types.Number, types.Boolean), repeat=arity):
        if Lanes in kinds:
            extending.lower_builtin(func, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _absolute(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(x.type, [x.type])
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.fabs.v{x.type.count}f64", fnty=kind), [x]
    )


def where(mask: Any, chosen: Any, otherwise: Any) -> Any:
    raise TypeError("where exists only inside kernels")


for _func, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _func), 2, _arithmetic(_name))
    _define(getattr(operator, f"i{_func}"), 2, _arithmetic(_name))
for _func, _name in {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _func), 2, _comparison(_name), gives_mask=True)
_define(operator.and_, 2, ir.IRBuilder.and_, gives_mask=True)
_define(operator.or_, 2, ir.IRBuilder.or_, gives_mask=True)
_define(operator.invert, 1, ir.IRBuilder.not_, gives_mask=True)
_define(abs, 1, _absolute)
_define(where, 3, ir.IRBuilder.select)


@intrinsic
def anywhere(context: Any, mask: Lanes) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(mask.n)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(mask), generate


@intrinsic
def spread(context: Any, like: Lanes, value: Any) -> Any:
    """The same number in each lane."""
    return like(like, types.float64), lambda _, builder, __, args: _joined(
        builder, [args[1]] * like.n
    )


@intrinsic(prefer_literal=True)
def numbered(context: Any, n: Any) -> Any:
    """0, 1 and so on, in a constant number of lanes."""
    lanes = Lanes(n.literal_value)
    return lanes(n), lambda *_: lanes.vector(list(map(float, range(lanes.n))))


@intrinsic
def binary_parts(context: Any, x: Lanes) -> Any:
    """The m from 1 to 2 and the k for which a positive, normal x is m · 2^k."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, halves = ir.VectorType(ir.IntType(64), x.n), ir.VectorType(_INT, x.n)
        bits = builder.bitcast(args[0], words)
        mantissa = builder.or_(builder.and_(bits, words(2**52 - 1)), words(1023 << 52))
        exponent = builder.sub(builder.trunc(builder.lshr(bits, words(52)), halves), halves(1023))
        parts = builder.bitcast(mantissa, x.vector), builder.sitofp(exponent, x.vector)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(x, 2)(x), generate


@intrinsic
def address(context: Any, array: Any) -> Any:
    """An array's memory, without its reference counts and its checks for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


def _vector_at(builder: Any, memory: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [index]), vector.as_pointer())


def _indices(builder: Any, first: Any, step: Any, n: int) -> list[Any]:
    return [builder.add(first, builder.mul(step, step.type(k))) for k in range(n)]


@intrinsic
def load(context: Any, like: Lanes, memory: Any, index: Any, step: Any) -> Any:
    """Numbers of any type from `index` on: `step` apart, or side by side if that is None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(step, types.NoneType):
            vector = ir.VectorType(context.get_data_type(memory.dtype), like.n)
            values = builder.load(_vector_at(builder, args[1], args[2], vector), align=1)
        else:
            places = [
                builder.gep(args[1], [i]) for i in _indices(builder, args[2], args[3], like.n)
            ]
            values = _joined(builder, [builder.load(place, align=1) for place in places])
        if memory.dtype not in (types.float32, types.float64):
            return (builder.sitofp if memory.dtype.signed else builder.uitofp)(values, like.vector)
        return builder.fpext(values, like.vector)

    return like(like, memory, types.intp, step), generate


@intrinsic
def load_each(context: Any, like: Any, memory: Any, index: Any, pitch: Any) -> Any:
    """A tuple of lanes, from stretches of float64 that lie `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [
            _vector_at(builder, args[1], i, like.dtype.vector)
            for i in _indices(builder, args[2], args[3], len(like))
        ]
        return context.make_tuple(builder, like, [builder.load(p, align=8) for p in places])

    return like(like, memory, types.intp, types.intp), generate


@intrinsic
def store_each(context: Any, values: Any, memory: Any, index: Any, pitch: Any) -> Any:
    """The reverse of `load_each`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for k, i in enumerate(_indices(builder, args[2], args[3], len(values))):
            place = _vector_at(builder, args[1], i, values.dtype.vector)
            builder.store(builder.extract_value(args[0], k), place, align=8)
        return context.get_dummy_value()

    return types.void(values, memory, types.intp, types.intp), generate


@intrinsic
def prefetch(context: Any, memory: Any, index: Any) -> Any:
    """Ask for this value to be brought into the cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _vector_at(builder, args[0], args[1], ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        for_reading, into_all_levels, as_data = _INT(0), _INT(3), _INT(1)
        func = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(func, [place, for_reading, into_all_levels, as_data])
        return context.get_dummy_value()

    return types.void(memory, types.intp), generate
