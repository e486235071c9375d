"""The classes that a saved model may name: the registry's, and some of scikit-learn's. None is ever called."""

import re
import sys
from typing import Any

from sklearn.base import BaseEstimator

from optclass.core.errors import InvalidInputError
from optclass.core.lazy import load
from optclass.core.registry import SAVED, saved_class, saved_name

_SCIKIT_LEARN = re.compile(
    r"sklearn\.(?:cluster|compose|decomposition|discriminant_analysis|dummy|feature_selection|frozen|impute"
    r"|kernel_approximation|linear_model|multiclass|naive_bayes|pipeline|preprocessing|random_projection|svm)\.\w+",
    re.ASCII,
)


def class_name(cls: type) -> str | None:
    """The name under which ``cls`` is saved, or ``None`` if a saved model may not hold it."""
    if name := saved_name(cls):
        return name
    module = ".".join(cls.__module__.split(".")[:2])
    public = getattr(sys.modules.get(module), cls.__name__, None) is cls and issubclass(cls, BaseEstimator)
    return name if public and _SCIKIT_LEARN.fullmatch(name := f"{module}.{cls.__name__}") else None


def named_class(name: str) -> Any:
    """The class that :func:`class_name` calls ``name``."""
    if name in SAVED:
        return saved_class(name)
    if _SCIKIT_LEARN.fullmatch(name):
        module, _, attribute = name.rpartition(".")
        if isinstance(cls := getattr(load(module), attribute, None), type) and issubclass(cls, BaseEstimator):
            return cls
    raise InvalidInputError(f"it names {name[:100]!r}, which is no class that this version of optclass saves")
