"""The classes that a saved model may name. A name is only ever looked up, never called."""

import dataclasses
import re
import sys
from enum import Enum
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator

from optclass.core.errors import InvalidInputError

_OURS = "core|gauges|hyperplane|prototypes|likelihood|baselines|trees|prepare"
_SCIKIT_LEARN = (
    "cluster|compose|decomposition|discriminant_analysis|dummy|feature_selection|frozen|impute|kernel_approximation"
    "|linear_model|multiclass|naive_bayes|pipeline|preprocessing|random_projection|svm"
)
_ALLOWED = re.compile(
    rf"(?:optclass\.(?:{_OURS})(?:\.[a-z]\w*)?|sklearn\.(?:{_SCIKIT_LEARN}))\.\w+"
    r"|optclass\.io\.(?:models\.Training|ReadOptions|Schema)",
    re.ASCII,
)
_CONSTRAINTS = ("scipy.optimize.LinearConstraint", "scipy.optimize.Bounds")


def _is_plain(cls: Any) -> bool:
    """Whether the objects of ``cls`` are nothing but their attributes."""
    if not isinstance(cls, type):
        return False
    if not cls.__module__.startswith("optclass."):
        return cls.__module__.startswith("sklearn.") and issubclass(cls, BaseEstimator)
    return issubclass(cls, BaseEstimator | Enum | tuple) or dataclasses.is_dataclass(cls)


def class_name(cls: type) -> str | None:
    """The shortest name under which ``cls`` can be imported, or ``None`` if a saved model may not hold it."""
    parts = cls.__module__.split(".")
    for length in range(2, len(parts) + 1):
        module = ".".join(parts[:length])
        name = f"{module}.{cls.__name__}"
        allowed = name in _CONSTRAINTS or (_ALLOWED.fullmatch(name) and _is_plain(cls))
        if allowed and getattr(sys.modules.get(module), cls.__name__, None) is cls:
            return name
    return None


def named_class(name: str) -> Any:
    """The class that :func:`class_name` calls ``name``."""
    if name in _CONSTRAINTS or _ALLOWED.fullmatch(name):
        module, _, attribute = name.rpartition(".")
        try:
            cls = getattr(import_module(module), attribute, None)
        except ModuleNotFoundError:
            cls = None
        if name in _CONSTRAINTS or _is_plain(cls):
            return cls
    raise InvalidInputError(f"it names {name[:100]!r}, which is no class that this version of optclass saves")
