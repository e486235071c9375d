"""TOML tables as checked dataclasses, and the objects that they name."""

import dataclasses
import difflib
import itertools
import pkgutil
import sys
import tomllib
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from optclass.core.checks.parts import has_type
from optclass.core.errors import InvalidInputError

KeyValues = dict[str, Any]
T = TypeVar("T")

_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}


def read_toml(path: Path) -> KeyValues:
    """The content of a TOML file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InvalidInputError(f"{path} is not TOML in UTF-8: {error}.") from error


def _in_words(kind: Any) -> str:
    """A type annotation in words, for a message."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return " or ".join(_in_words(part) for part in parts if part is not types.NoneType)
    if origin is list:
        return "a list" if parts[0] is Any else f"a list, each item {_in_words(parts[0])}"
    return _WORDS[origin or kind]


def from_table(cls: type[T], table: Any, where: str, **known: Any) -> T:
    """The dataclass ``cls`` from a table, whose keys and types must be its fields'. ``known`` gives other fields."""
    if not isinstance(table, dict):
        raise InvalidInputError(f"{where} is {table!r}; give a table of keys and values.")
    kinds = {name: kind for name, kind in typing.get_type_hints(cls).items() if name not in known}
    for key, value in table.items():
        if key not in kinds:
            near = difflib.get_close_matches(key, kinds, 1)
            remedy = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(kinds)}."
            raise InvalidInputError(f"{where} has the unknown key {key!r}. {remedy}")
        if not has_type(value, kinds[key]):
            raise InvalidInputError(f"{where}: {key} is {value!r}; give {_in_words(kinds[key])}.")
    try:
        return cls(**table, **known)
    except InvalidInputError as error:
        raise InvalidInputError(f"{where}: {error}") from error


def to_table(item: Any) -> KeyValues:
    """The fields of a dataclass that differ from their defaults, except those that it leaves out of comparisons."""
    table = {}
    for field in dataclasses.fields(item):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.compare and (value := getattr(item, field.name)) != default:
            table[field.name] = to_table(value) if dataclasses.is_dataclass(value) else value
    return table


def _axes(each: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Each list under ``each``, with the keys that lead to it."""
    if isinstance(each, dict):
        for key, value in each.items():
            yield from _axes(value, (*path, key))
    elif path and isinstance(each, list) and each:
        yield path, each
    else:
        raise InvalidInputError(f"{'.'.join(('each', *path))} is {each!r}; give each key a list of values.")


def _with(table: KeyValues, path: tuple[str, ...], value: Any) -> KeyValues:
    return {**table, path[0]: _with(table.get(path[0], {}), path[1:], value) if path[1:] else value}


def expand(table: KeyValues) -> Iterator[tuple[KeyValues, KeyValues]]:
    """One copy of ``table`` for each combination of the lists under its key ``each``, with the values chosen.

    >>> [copy for copy, _ in expand({"rows": 9, "each": {"params": {"k": [2, 3]}}})]
    [{'rows': 9, 'params': {'k': 2}}, {'rows': 9, 'params': {'k': 3}}]
    """
    axes = dict(_axes(table.get("each", {})))
    for values in itertools.product(*axes.values()):
        copy = {key: value for key, value in table.items() if key != "each"}
        for path, value in zip(axes, values, strict=True):
            copy = _with(copy, path, value)
        yield copy, {path[-1]: value for path, value in zip(axes, values, strict=True)}


@contextmanager
def importable(folder: str | Path) -> Iterator[None]:
    """Let the modules beside a suite be imported."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def resolve(path: str) -> Any:
    """The object at an import path such as ``"sklearn.svm:SVC"``."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInputError(f"Cannot import {path!r} ({error}). Write it as 'package.module:name'.") from error


def build(value: Any, find: Callable[[str], Any] = resolve) -> Any:
    """``value``, with each table ``{call = "module:name", args = [...], ...}`` replaced by the result of that call.

    A table ``{object = "module:name"}`` becomes the object itself, and ``{none = true}`` becomes ``None``.
    """
    if isinstance(value, list):
        return [build(item, find) for item in value]
    if not isinstance(value, dict):
        return value
    if value == {"none": True}:
        return None
    if set(value) == {"object"}:
        return find(value["object"])
    keywords = {key: build(item, find) for key, item in value.items()}
    if "call" not in keywords:
        return keywords
    function = find(keywords.pop("call"))
    try:
        return function(*keywords.pop("args", ()), **keywords)
    except TypeError as error:
        raise InvalidInputError(f"Cannot call {value['call']}: {error}.") from error
