"""A part of a loaded model, and what can be required of it."""

import dataclasses
import math
import typing
from collections.abc import Hashable
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from optclass.core.errors import InvalidInputError

LARGE = 1e100  # No sum of a few products of numbers below this overflows.

_LIKE: dict[Any, Any] = {int: Integral, float: Real, bool: (bool, np.bool_)}
_annotations: Any = cache(typing.get_type_hints)


def has_type(value: Any, kind: Any) -> bool:
    """Whether ``value`` suits the annotation ``kind``. NumPy's numbers pass for Python's."""
    if kind is Any or type(value) is kind:
        return True
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        return any(has_type(value, part) for part in parts)
    if origin is typing.Literal:
        return isinstance(value, str) and value in parts
    if not isinstance(value, _LIKE.get(kind, origin or kind)) or (kind in (int, float) and isinstance(value, bool)):
        return False
    if origin is dict:
        return all(has_type(item, parts[1]) for item in value.values())
    if origin is list or (origin is tuple and parts[-1] is ...):
        return all(has_type(item, parts[0]) for item in value)
    return origin is not tuple or (len(value) == len(parts) and all(map(has_type, value, parts)))


def class_names(value: Any) -> list[str]:
    """The names of the class of ``value`` and of its bases, so that none has to be imported to ask."""
    return [cls.__name__ for cls in type(value).__mro__]


@dataclasses.dataclass(frozen=True)
class Part:
    """A value, and ``where`` it is in the model. Each method raises an error that names it unless it is as asked."""

    value: Any
    where: str

    def __getitem__(self, name: str) -> "Part":
        """The attribute or entry of this name."""
        held = self.value if isinstance(self.value, dict) else vars(self.value)
        self.require(name in held, f"has no {name}")
        return Part(held[name], f"{self.where}.{name}")

    def require(self, holds: Any, fault: str) -> None:
        """Name this part and its ``fault`` in an error, unless ``holds`` is true."""
        if not holds:
            raise InvalidInputError(f"{self.where} {fault}")

    def typed(self, kind: Any) -> Any:
        """The value, which suits the annotation ``kind``."""
        self.require(has_type(self.value, kind), f"has the wrong type, {type(self.value).__name__}")
        return self.value

    def of(self, *classes: str) -> "Part":
        """This part, which is of one of these classes. If that is a dataclass, it has all its fields, as annotated."""
        self.require(set(classes) & set(class_names(self.value)), f"is no {' or '.join(classes)}")
        if dataclasses.is_dataclass(self.value):
            for field in dataclasses.fields(self.value):
                self[field.name].typed(_annotations(type(self.value))[field.name])
        return self

    def items(self, count: int | None = None) -> list["Part"]:
        """The items of a list or tuple."""
        length = len(self.typed(list | tuple))
        self.require(count in (None, length), f"has {length} items, not {count}")
        return [Part(item, f"{self.where}[{i}]") for i, item in enumerate(self.value)]

    def number(self, low: float = 0, high: float = 2**53, kind: type = int) -> Any:
        """The value, which is a number from ``low`` to ``high``."""
        self.require(low <= self.typed(kind) <= high, f"is {self.value}, which is out of range")
        return self.value

    def array(self, *shape: int | None, dtype: Any = None) -> NDArray[Any]:
        """The value, which is an array of this shape; ``None`` is any length."""
        found = self.typed(np.ndarray).shape
        fits = len(found) == len(shape) and all(n in (None, m) for n, m in zip(shape, found, strict=True))
        self.require(fits, f"has the shape {found}, not {tuple(n and int(n) for n in shape)}".replace("None", "any"))
        self.require(dtype is None or self.value.dtype == dtype, f"holds {self.value.dtype}, not {np.dtype(dtype)}")
        return self.value

    def floats(self, *shape: int | None) -> NDArray[Any]:
        """The value, which is an array of floats of this shape."""
        return self.array(*shape, dtype=np.float64)

    def within(self, *shape: int | None, low: float, high: float, dtype: Any = np.float64) -> NDArray[Any]:
        """The value, which is an array with nothing outside ``low`` to ``high``."""
        values = self.array(*shape, dtype=dtype)
        self.require(not values.size or low <= values.min() <= values.max() <= high, "has a value out of range")
        return values

    def indices(self, *shape: int | None, low: int = 0, below: float = math.inf) -> NDArray[Any]:
        """The value, which is an array of positions from ``low`` to just under ``below``."""
        return self.within(*shape, low=low, high=below - 1, dtype=np.intp)

    def equals(self, expected: NDArray[Any]) -> NDArray[Any]:
        """The value, which is the array of positions that is ``expected`` from other parts."""
        self.require((self.array(*expected.shape, dtype=np.intp) == expected).all(), "does not fit the other sizes")
        return self.value

    def labels(self) -> int:
        """The length of the value, which is an array of different class labels."""
        labels = self.array(None).tolist()
        plain = labels and all(isinstance(label, Hashable) and label is not None for label in labels)
        self.require(plain and len(set(labels)) == len(labels), "is no list of different labels")
        return len(labels)

    def categories(self, width: int) -> NDArray[Any]:
        """The number of categories that this estimator knows in each column; -1 where the column holds numbers."""
        self["categories_"].items(width)
        if hasattr(self.value, "_time_columns"):
            self["_time_columns"].typed(dict[int, Literal["dates", "durations"]])
        if hasattr(self.value, "origins_"):
            self["origins_"].typed(dict[int, float])
        columns = self["categories_"].typed(list[list[str] | None])
        return np.array([-1 if known is None else len(known) for known in columns])
