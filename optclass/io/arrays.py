"""NumPy arrays of plain numbers or text as JSON, exactly."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTED = 2_000


def encode_array(array: NDArray[Any]) -> dict[str, Any]:
    """A small array is a list that can be read; a large one is its little-endian bytes, in Base64."""
    dtype = array.dtype.newbyteorder("<")
    # The order in memory is kept, because it sets the order of the additions in a matrix product.
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    fields: dict[str, Any] = {"dtype": dtype.str, "shape": list(array.shape)} | ({"order": "F"} if order == "F" else {})
    if array.size <= _LISTED and dtype.kind in "biufU" and dtype != np.longdouble:
        values = array.ravel().tolist()
        if dtype.kind == "f":
            values = [value if math.isfinite(value) else repr(value) for value in values]
        return fields | {"values": values}
    data = array.astype(dtype, copy=False).tobytes(order)
    # Tables of counts and buffers are mostly zeros. Measurements hardly shrink, so no time is spent on them.
    if np.count_nonzero(np.frombuffer(data, np.uint8)) < len(data) // 8:
        return fields | {"zlib": base64.b64encode(zlib.compress(data, 1)).decode()}
    return fields | {"base64": base64.b64encode(data).decode()}


def decode_array(fields: dict[str, Any]) -> NDArray[Any]:
    """The array that :func:`encode_array` described, writable."""
    dtype, shape, order = plain_dtype(fields["dtype"]), tuple(fields["shape"]), fields.get("order", "C")
    if "values" in fields:
        return np.array(np.array(fields["values"], dtype).reshape(shape), order=order)
    if "zlib" in fields:
        data = zlib.decompressobj().decompress(base64.b64decode(fields["zlib"]), math.prod(shape) * dtype.itemsize + 1)
    else:
        data = base64.b64decode(fields["base64"])
    return np.frombuffer(data, dtype).reshape(shape, order=order).astype(dtype.newbyteorder("="), order=order)


def plain_dtype(name: str) -> np.dtype[Any]:
    """The type called ``name``, which must hold no pointers."""
    if (dtype := np.dtype(str(name))).kind not in "biufcUSMm":
        raise ValueError(f"{name!r} is no type of numbers or text")
    return dtype
