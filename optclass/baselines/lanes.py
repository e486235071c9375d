"""Four floats in one register, for use inside kernels.

The hot loops here run over a handful of classes, which is too few for the compiler to vectorize by itself. ``load``
and ``store`` take a position in a C-ordered array's flat data and check no bounds. numba's disk cache does not notice
an edit to this file: delete ``__pycache__`` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from optclass.core.validation import Array

# Callers leave out an intrinsic's first parameter, which its own type does not say.
intrinsic: Callable[..., Any] = extending.intrinsic

WIDTH = 4
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)

# The low bits of 2**52 + n are the whole number n; 1023 is the bias of a float's exponent.
_BIASED = 2.0**52 + 1023
_BITS_OF_2_TO_52 = (52 + 1023) << 52


def padded(matrix: Array) -> Array:
    """A copy of ``matrix`` with columns of zeros added, up to a multiple of the register's width."""
    result = np.zeros((len(matrix), -(-matrix.shape[1] // WIDTH) * WIDTH))
    result[:, : matrix.shape[1]] = matrix
    return result


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """The four floats that start at ``position``."""
    return _LANES(array, types.intp), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic
def store(typing: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write four floats, starting at ``position``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start bringing the float at ``position`` into the cache. A position outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, flag = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(2), flag(1)])  # For reading, into the second level, as data.
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _FLOATS(ir.Undefined)
        for lane in range(WIDTH):
            lanes = builder.insert_element(lanes, args[0], ir.IntType(32)(lane))
        return lanes

    return _LANES(types.float64), generate


def _unary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, x: (_LANES(_LANES), lambda _, builder, __, args: build(builder, *args)))


def _binary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, x, y: (_LANES(_LANES, _LANES), lambda _, builder, __, args: build(builder, *args)))


def _maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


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


def _define(instruction: Callable[..., Any], *operators: Any) -> None:
    for symbol in operators:
        type_callable(symbol)(lambda context: lambda x, y: _LANES if x == y == _LANES else None)
        lower_builtin(symbol, _Lanes, _Lanes)(lambda _, builder, __, args: instruction(builder, *args))


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)
