"""The machine and the versions that results depend on."""

import hashlib
import os
import platform
import re
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from optclass.experiments.suite import Suite

_LIBRARIES = ("optclass", "numpy", "scipy", "pandas", "scikit-learn", "numba")
_SOLVERS = ("pyomo", "cvxpy", "highspy", "pyscipopt", "clarabel")


@cache
def version(distribution: str) -> str | None:
    """The installed version, if there is one."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str | None]:
    """The versions of Python, optclass, and its libraries and solvers."""
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES + _SOLVERS}


@cache
def machine() -> str:
    """The processor and the system."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"


def _import_paths(value: Any) -> Iterator[str]:
    """Every import path that a part of a suite names."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key in ("estimator", "function", "call", "object") and isinstance(item, str):
                yield item
            else:
                yield from _import_paths(item)
    elif isinstance(value, list):
        for item in value:
            yield from _import_paths(item)


_distributions = cache(metadata.packages_distributions)


def code_versions(spec: Any, suite: Suite) -> dict[str, str | None]:
    """The versions of the outside code that ``spec`` names. Code beside the suite is known by the hash of its text."""
    found: dict[str, str | None] = {}
    for package in {re.split("[.:]", path)[0] for path in _import_paths(spec)} - {"optclass", "sklearn"}:
        if local := PathFinder.find_spec(package, [str(suite.folder)]):
            folders = local.submodule_search_locations
            files = sorted(f for d in folders for f in Path(d).rglob("*.py")) if folders else [Path(str(local.origin))]
            found[package] = "sha256:" + hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
        else:
            names = [package] if version(package) else _distributions().get(package, [])
            found |= {name: version(name) for name in names}
    return found
