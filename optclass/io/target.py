"""Which column holds the class, when the user does not say."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError
from optclass.io.cells import listed, name_key
from optclass.io.rows import Column, Labels

_FEW = 10


def names_class(name: str) -> bool:
    """Whether ``name`` is what a class column is usually called."""
    return len(name.strip()) > 4 and name_key(name) in ("class", "target", "label")


def _classes(column: Column) -> int | None:
    """How many classes ``column`` would give, or ``None`` if it holds measurements or identifiers."""
    if isinstance(column, Labels):
        count = len(column.names)
        return count if count <= max(_FEW, len(column) / 2) else None
    values = pd.unique(column[~np.isnan(column)])
    whole = len(values) and (values == np.round(values)).all()
    return len(values) if whole and len(values) <= max(_FEW, len(column) / 5) else None


def default_target(columns: Mapping[str, Column], declared: bool) -> str:
    """The name of the class column. ``declared`` says that the file states the columns' types, as ARFF does."""
    names = list(columns)
    first, last = names[0], names[-1]
    texts = [name for name in names if isinstance(columns[name], Labels)]
    if names_class(last) or (declared and last in texts):
        return last
    named = [name for name in names if names_class(name) and _classes(columns[name])]
    if len(named) == 1:
        return named[0]
    if declared and texts == [first]:
        return first
    if not named:
        at_start, at_end = _classes(columns[first]), _classes(columns[last])
        if at_end and (last in texts or at_end <= _FEW or not at_start or (first not in texts and at_end <= at_start)):
            return last
        if not at_end:
            others = [name for name in texts if name != first and _classes(columns[name])]
            if len(candidates := others + [first] * bool(at_start)) == 1:
                return candidates[0]
    raise InvalidInputError(f"It is not clear which column holds the class; name one of {listed(names)} with --target.")
