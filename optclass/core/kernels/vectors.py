"""Four floats in one register, for use inside kernels.

The hot loops here run over a handful of classes, which is too few for the compiler to vectorize by itself. ``load``
and ``store`` take a position in a C-ordered array's flat data and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from optclass.core.arrays import Array
from optclass.core.kernels.jit import subkernel

# Callers leave out an intrinsic's first parameter, which its own type does not say.
intrinsic: Callable[..., Any] = extending.intrinsic

WIDTH = 4
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_ALTERNATE, _HALVES = ([0, 4, 2, 6], [1, 5, 3, 7]), ([0, 1, 4, 5], [2, 3, 6, 7])

# The low bits of 2**52 + n are the whole number n; 1023 is the bias of a float's exponent.
_BIASED = 2.0**52 + 1023
_BITS_OF_2_TO_52 = (52 + 1023) << 52


def padded(matrix: Array) -> Array:
    """A copy of ``matrix`` with columns of zeros added, up to a multiple of the register's width."""
    result = np.zeros((len(matrix), -(-matrix.shape[1] // WIDTH) * WIDTH))
    result[:, : matrix.shape[1]] = matrix
    return result


class _Lanes(types.Type):
    """numba's type for one register of floats."""


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The pointer to the position ``args[1]`` of the array ``args[0]``."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """The four floats that start at ``position``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def load_first(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """The ``count`` floats that start at ``position``, then zeros. Nothing after them is read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = builder.icmp_signed("<", _BITS(list(range(WIDTH))), _spread(builder, _BITS, args[2]))
        address = _address(context, builder, signature, args)
        kind = ir.FunctionType(_FLOATS, [address.type, _INDEX, wanted.type, _FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.load.v4f64.p0")
        return builder.call(function, [address, _INDEX(8), wanted, _FLOATS([0.0] * WIDTH)])

    return _LANES(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write the floats, starting at ``position``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start bringing the float at ``position`` into the cache. A position outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])  # To read, into the second level, as data.
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


def _spread(builder: Any, kind: Any, number: Any) -> Any:
    """A vector of type ``kind`` with ``number`` in every lane."""
    lanes = kind(ir.Undefined)
    for lane in range(WIDTH):
        lanes = builder.insert_element(lanes, number, _INDEX(lane))
    return lanes


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return _LANES(types.float64), lambda _, builder, __, args: _spread(builder, _FLOATS, args[0])


def _unary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, x: (_LANES(_LANES), lambda _, builder, __, args: build(builder, *args)))


def _binary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, x, y: (_LANES(_LANES, _LANES), lambda _, builder, __, args: build(builder, *args)))


def _of_four(build: Callable[..., Any]) -> Any:
    kind = _LANES(_LANES, _LANES, _LANES, _LANES)
    return intrinsic(lambda typing, a, b, c, d: (kind, lambda _, builder, __, args: build(builder, *args)))


def _if_greater(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), then, otherwise)


def _maximum(builder: Any, x: Any, y: Any) -> Any:
    return _if_greater(builder, x, y, x, y)


def _shuffled(builder: Any, pairs: Any, *picks: list[int]) -> list[Any]:
    """For each pair of registers and each of ``picks``, a register of the picked ones among their eight lanes."""
    return [builder.shuffle_vector(x, y, ir.VectorType(_INDEX, WIDTH)(pick)) for x, y in pairs for pick in picks]


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each argument's lanes, in one lane each."""
    p, q, r, s = _shuffled(builder, [(a, b), (c, d)], *_ALTERNATE)
    return builder.fadd(*_shuffled(builder, [(builder.fadd(p, q), builder.fadd(r, s))], *_HALVES))


@intrinsic
def transposed(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The first lanes of the four arguments, then their second lanes, and so on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        p, q, r, s = _shuffled(builder, [args[:2], args[2:]], *_ALTERNATE)
        one, three, two, four = _shuffled(builder, [(p, r), (q, s)], *_HALVES)
        return context.make_tuple(builder, signature.return_type, [one, two, three, four])

    return types.UniTuple(_LANES, WIDTH)(_LANES, _LANES, _LANES, _LANES), generate


@intrinsic
def first(typing: Any, lanes: Any) -> Any:
    """The number in the first lane."""
    return types.float64(_LANES), lambda _, builder, __, args: builder.extract_element(args[0], _INDEX(0))


def _floor(builder: Any, x: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), "llvm.floor.v4f64")
    return builder.call(function, [x])


def _exponent(builder: Any, x: Any) -> Any:
    """``floor(log2(x))`` of a positive ``x``."""
    field = builder.lshr(builder.bitcast(x, _BITS), _BITS([52] * WIDTH))
    biased = builder.bitcast(builder.or_(field, _BITS([_BITS_OF_2_TO_52] * WIDTH)), _FLOATS)
    return builder.fsub(biased, _FLOATS([_BIASED] * WIDTH))


def _power_of_two(builder: Any, n: Any) -> Any:
    """``2**n`` for a whole ``n`` up to 1023; zero below -1022."""
    biased = builder.fadd(_maximum(builder, n, _FLOATS([-1023.0] * WIDTH)), _FLOATS([_BIASED] * WIDTH))
    return builder.bitcast(builder.shl(builder.bitcast(biased, _BITS), _BITS([52] * WIDTH)), _FLOATS)


maximum, floor, exponent, power_of_two = _binary(_maximum), _unary(_floor), _unary(_exponent), _unary(_power_of_two)
if_greater, totals = _of_four(_if_greater), _of_four(_totals)


def _define(instruction: Callable[..., Any], *operators: Any) -> None:
    """Make each of Python's ``operators`` on two registers compile to ``instruction``."""
    for symbol in operators:
        type_callable(symbol)(lambda context: lambda x, y: x if isinstance(x, _Lanes) and x == y else None)
        lower_builtin(symbol, _Lanes, _Lanes)(lambda _, builder, __, args: instruction(builder, *args))


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)

# The Taylor series of 2**x about 1/2, highest power first; on [0, 1] its relative error is below 4e-16.
_SERIES = tuple(math.sqrt(2) * math.log(2) ** n / math.factorial(n) for n in range(12, -1, -1))


@subkernel(fastmath={"contract"}, forceinline=True)
def two_to_fraction(x: Any) -> Any:
    """``2**x`` for ``x`` from 0 to 1."""
    x = x - splat(0.5)
    square, even, odd = x * x, splat(_SERIES[0]), splat(0.0)
    for n in range(1, 13, 2):
        odd = odd * square + splat(_SERIES[n])
        even = even * square + splat(_SERIES[n + 1])
    return odd * x + even


@subkernel(fastmath={"contract"}, forceinline=True)
def exp(x: Any) -> Any:
    """``e**x`` for ``x`` up to 0: exactly 1 at 0, and zero below the least normal number."""
    bits = maximum(x * splat(1 / math.log(2)), splat(-1023.0))
    whole = floor(bits)
    return if_greater(splat(0.0), x, two_to_fraction(bits - whole) * power_of_two(whole), x + splat(1.0))
