"""Sixteen single-precision floats in one register, for use inside kernels.

``load`` and ``store`` take a position in a vector of float32 and check no bounds. On a processor with shorter
registers the compiler splits each operation.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from optclass.core.arrays import Array
from optclass.core.kernels.vectors import intrinsic

WIDTH = 16
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_FLOATS = ir.VectorType(_FLOAT, WIDTH)


def aligned(size: int) -> Array:
    """An empty vector of float32 that starts where a cache line does."""
    room = np.empty(size + WIDTH, np.float32)
    return room[-room.ctypes.data // room.itemsize % WIDTH :][:size]


class _Singles(types.Type):
    """numba's name for the register."""


_SINGLES = _Singles("Singles")


@register_model(_Singles)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


def _call(builder: Any, name: str, result: Any, args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """The floats that start at ``position``."""
    return _SINGLES(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(typing: Any, array: Any, position: Any, singles: Any) -> Any:
    """Write the floats, starting at ``position``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _SINGLES), generate


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """One number, rounded to single precision, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(_FLOATS(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, WIDTH)([0] * WIDTH))

    return _SINGLES(types.float32), generate


@intrinsic
def absolute(typing: Any, singles: Any) -> Any:
    """The absolute value in each lane."""
    return _SINGLES(_SINGLES), lambda _, builder, __, args: _call(builder, "llvm.fabs.v16f32", _FLOATS, args)


@intrinsic
def if_greater(typing: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where ``x > y``, and ``otherwise`` in the rest."""
    kind = _SINGLES(_SINGLES, _SINGLES, _SINGLES, _SINGLES)
    return kind, lambda _, builder, __, args: builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])


@intrinsic
def total(typing: Any, singles: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.vector.reduce.fadd.v16f32", _FLOAT, [_FLOAT(-0.0), *args], fastmath=("reassoc",))

    return types.float32(_SINGLES), generate


def _define(instruction: Any, *operators: Any) -> None:
    for symbol in operators:
        type_callable(symbol)(lambda context: lambda x, y: x if x == y == _SINGLES else None)
        lower_builtin(symbol, _Singles, _Singles)(lambda _, builder, __, args: instruction(builder, *args))


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` for three ordinary floats, rounded only once."""
    kind = types.float64(types.float64, types.float64, types.float64)
    return kind, lambda _, builder, __, args: builder.fma(*args)
