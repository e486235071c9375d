"""NumPy arrays of plain numbers or text as JSON, exactly."""

import json
import math
import secrets
from typing import Any

import numpy as np
import pybase64
from numpy.typing import NDArray

_LISTED = 2_000


def encode_array(array: NDArray[Any]) -> dict[str, Any]:
    """A small array is a list that can be read; a large one is its little-endian bytes, for :func:`json_text`."""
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
            fields["nonzero"], values = np.packbits(nonzero).data, values.compress(nonzero)
    return fields | {"base64": values.view(np.uint8).data}


def json_text(content: Any) -> str:
    """``content`` as a line of JSON, with bytes in Base64. That is put in afterwards, since it needs no escapes."""
    mark, buffers = secrets.token_hex(16), []

    def marked(buffer: memoryview) -> str:
        buffers.append(buffer)
        return mark

    first, *rest = json.dumps(content, allow_nan=False, check_circular=False, default=marked).split(mark)
    pairs = zip(map(pybase64.b64encode_as_string, buffers), rest, strict=True)
    return "".join([first, *(text for pair in pairs for text in pair), "\n"])


def _from_base64(text: str, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(pybase64.b64decode_as_bytearray(text, validate=True), dtype)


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
