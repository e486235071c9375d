"""NumPy arrays of plain numbers or text as JSON, exactly."""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTED = 2_000  # The most elements of an array that is written as a list.


def encode_array(array: NDArray[Any]) -> dict[str, Any]:
    """The fields that describe ``array``: a readable list if it is small, else its little-endian bytes in Base64."""
    dtype = array.dtype.newbyteorder("<")
    # The order in memory is kept, because it sets the order of the additions in a matrix product.
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    fields: dict[str, Any] = {"dtype": dtype.str, "shape": list(array.shape)} | ({"order": "F"} if order == "F" else {})
    if array.size <= _LISTED and dtype.kind in "biufU" and dtype != np.longdouble:
        values = array.ravel().tolist()
        if dtype.kind == "f":
            values = [value if math.isfinite(value) else repr(value) for value in values]
        return fields | {"values": values}
    values = array.astype(dtype, copy=False).ravel(order)
    # Tables of counts and buffers are mostly zeros, which then take one bit each.
    if dtype.kind in "iuf" and dtype.itemsize in (2, 4, 8):
        nonzero = values.view(f"u{dtype.itemsize}") != 0
        if np.count_nonzero(nonzero) < 0.8 * len(values):
            fields["nonzero"], values = _to_base64(np.packbits(nonzero)), values.compress(nonzero)
    return fields | {"base64": _to_base64(values)}


def _to_base64(values: NDArray[Any]) -> str:
    return base64.b64encode(values.view(np.uint8).data).decode()


def _from_base64(text: str, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(bytearray(base64.b64decode(text, validate=True)), dtype)


def decode_array(fields: dict[str, Any]) -> NDArray[Any]:
    """The array that :func:`encode_array` described, writable."""
    dtype, shape, order = plain_dtype(fields["dtype"]), tuple(fields["shape"]), fields.get("order", "C")
    if "values" in fields:
        return np.array(np.array(fields["values"], dtype).reshape(shape), order=order)
    values = _from_base64(fields["base64"], dtype).astype(dtype.newbyteorder("="), copy=False)
    if "nonzero" in fields:
        nonzero = np.unpackbits(_from_base64(fields["nonzero"], np.uint8))[: math.prod(shape)]
        values, kept = np.zeros(len(nonzero), values.dtype), values
        values[np.flatnonzero(nonzero.view(bool))] = kept
    return values.reshape(shape, order=order)


def plain_dtype(name: str) -> np.dtype[Any]:
    """The type called ``name``, which must hold no pointers."""
    if (dtype := np.dtype(str(name))).kind not in "biufcUSMm":
        raise ValueError(f"{name!r} is no type of numbers or text")
    return dtype
