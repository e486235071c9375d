"""Which column holds the class, when the user does not say."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import listed, name_key
from optclass.io.tables.rows import Column, Labels

_FEW = 10  # So many different values can be classes in a table of any size.
_ROWS_A_LABEL, _ROWS_A_NUMBER = 2, 5  # More can be classes if each has so many rows on average.
_CLASS_NAME = re.compile(r"\s*(?:class|target|label)\.?\s*", re.I)
# Words that hint at a class column, and the names of columns that have few values but seldom are one.
_HINT = re.compile(
    r"(?:.* )?(?:class|label|target|outcome|diagnosis|species|survived|churn)(?: .*)?"
    r"|y|response|result|category|kind|type"
)
_NO_HINT = ("sex", "gender")


def names_class(name: str) -> bool:
    """Whether ``name`` is what a class column is usually called."""
    return _CLASS_NAME.fullmatch(name) is not None


def _classes(column: Column) -> int | None:
    """How many classes ``column`` would give, or ``None`` if it holds measurements or identifiers."""
    if isinstance(column, Labels):
        count = len(column.names)
        return count if count <= max(_FEW, len(column) / _ROWS_A_LABEL) else None
    values = pd.unique(column[~np.isnan(column)])
    whole = len(values) and (values == np.round(values)).all()
    return len(values) if whole and len(values) <= max(_FEW, len(column) / _ROWS_A_NUMBER) else None


def default_target(columns: Mapping[str, Column], declared: bool) -> str:
    """The name of the class column. ``declared`` says that the file states the columns' types, as ARFF does."""
    names = list(columns)
    first, last = names[0], names[-1]
    texts = [name for name in names if isinstance(columns[name], Labels)]
    named = [name for name in names if names_class(name) and (name == last or _classes(columns[name]))]
    nominal_last = declared and last in texts
    if named:
        likely = list(dict.fromkeys(named + [last] * nominal_last))
    elif nominal_last or (declared and texts == [first]):
        likely = texts[-1:]
    elif _classes(columns[last]):
        likely = [*_rivals(columns, texts), last]
    else:
        likely = [name for name in dict.fromkeys([first, *texts]) if _classes(columns[name])]
    if len(likely) == 1:
        return likely[0]
    hint = f" It could be {' or '.join(map(repr, likely[:5]))}." if likely else ""
    raise InvalidInputError(
        f"It is not clear which column holds the class; name one of {listed(names)} with --target.{hint}"
    )


def _rivals(columns: Mapping[str, Column], texts: list[str]) -> list[str]:
    """The columns that are as likely to hold the class as the last one, which could."""
    first, *middle, last = columns
    if _HINT.fullmatch(name_key(last)) or texts == [last]:
        return []
    rivals = [name for name in (first, *middle) if _HINT.fullmatch(name_key(name)) and _classes(columns[name])]
    at_start, at_end = _classes(columns[first]) or 0, _classes(columns[last]) or 0
    if rivals or at_start < 2:
        return rivals
    if at_end > _FEW and last not in texts and (first in texts or at_start < at_end):
        return [first]
    if name_key(first) in _NO_HINT or 3 * at_start > len(columns[first]):
        return []
    # Where every column has few values, as in a table of votes, the last is the class by custom.
    only_two = at_start == at_end and not any(0 < (_classes(columns[name]) or 0) <= _FEW for name in middle)
    return [first] if at_start < at_end or only_two else []
