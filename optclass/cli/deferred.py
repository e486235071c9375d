"""Modules that are imported at once, and that most commands never use."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from optclass.core import clock

# Together these take over a third of a short run: scikit-learn imports the first, and SciPy the next two.
_UNUSED = {"scipy.stats", "numpy.f2py", "numpy.testing", "networkx"}


def defer_unused_modules() -> None:
    """Let each of them run only when one of its names is asked for. This is for a process of our own."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _UNUSED else None
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """:class:`importlib.util.LazyLoader` would not do: a second ``import`` statement wakes its modules."""

    def exec_module(self, module: ModuleType) -> None:
        path = vars(module).pop("__path__")  # Importing a submodule asks for it, and so runs the package first.

        def wake(attribute: str) -> Any:
            del vars(module)["__getattr__"]
            module.__path__ = path
            with clock.paused():
                SourceFileLoader.exec_module(self, module)
            return getattr(module, attribute)

        vars(module)["__getattr__"] = wake
