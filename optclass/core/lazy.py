"""Importing a module only when it is first needed, so that a fit loads no solver or kernel that it does not use."""

import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from optclass.core import clock


def load(home: str) -> Any:
    """The object at ``"module:name"``. The import counts towards no time limit."""
    with clock.paused():
        return resolve_name(home)


def lazy_names(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The ``__getattr__`` and ``__dir__`` of ``package``. ``homes`` lists the names of each module, between spaces."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return load(f"{package}.{modules[name]}:{name}")

    return find, lambda: sorted({*vars(sys.modules[package]), *modules})
