"""Classifiers trained by mathematical programming, with a proof of how good each answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optclass.core.certificate import Certificate, Status
    from optclass.core.errors import InvalidInputError, OptclassError, SolverError
    from optclass.hyperplane import HyperplaneClassifier
    from optclass.io import load, read_table, save
    from optclass.likelihood import LikelihoodClassifier
    from optclass.prototypes import PrototypeClassifier

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "HyperplaneClassifier",
    "InvalidInputError",
    "LikelihoodClassifier",
    "OptclassError",
    "PrototypeClassifier",
    "SolverError",
    "Status",
    "load",
    "read_table",
    "save",
]

# Each name is imported at its first use, so that `import optclass` loads no solver, numba or pandas.
_HOMES = {
    "Certificate": "core.certificate",
    "Status": "core.certificate",
    "InvalidInputError": "core.errors",
    "OptclassError": "core.errors",
    "SolverError": "core.errors",
    "HyperplaneClassifier": "hyperplane",
    "LikelihoodClassifier": "likelihood",
    "PrototypeClassifier": "prototypes",
    "load": "io",
    "read_table": "io",
    "save": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optclass' has no attribute {name!r}")
    return getattr(import_module(f"optclass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
