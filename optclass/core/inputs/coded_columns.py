"""A table of numbers and categories as one matrix. Every estimator that takes categories reads its table here."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.arrays import Array, Indices, by_columns
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.cells import InputTypeError, as_days, as_numbers, column_kind
from optclass.core.inputs.spellings import known_positions
from optclass.core.inputs.tables import as_table, check_cells, check_columns, column_names, plain_cells
from optclass.core.kernels.jit import kernel

UNSEEN = -1.0
"""The code of a category that the estimator has not met."""

_FEW_UNSEEN = 10
"""Fewer unseen cells than this are never refused: chance alone can fill a single row or a small fold with them."""

_MANY_CATEGORIES = 10
"""A column with so many categories may hold names or identifiers, so the first cell of each new one is no surprise."""

_ENDLESS_CATEGORIES = 1_000
"""A column with more categories is never refused: the fit cannot be expected to have met, or kept, all of them."""

_SMALL = 256
"""Categories that are whole numbers below this, such as bins, are looked up in an array and not hashed."""


def coded_table(
    estimator: Any, X: Any, *, reset: bool, grow_to: int = 0, checked: bool = True, unseen: float = UNSEEN
) -> Array:
    """``X`` as a float64 matrix in any layout, with NaN for a missing cell and a code for a category.

    ``reset`` first calls :func:`note_columns`. A code is a position in the column's list in ``estimator.categories_``,
    as :func:`known_positions` finds it. With ``grow_to`` a new category joins the list, up to
    that length. Otherwise it gets the code ``unseen``, and a column that is mostly such categories is refused. Dates
    become days since 1970, and durations become days. Unless ``checked``, plain numbers keep their type, and the caller
    must refuse an infinite one with :func:`~optclass.core.inputs.tables.check_cells`.
    """
    X = as_table(X, estimator)
    if reset:
        note_columns(estimator, X)
    else:
        check_columns(estimator, X, reset=False)
    categories, times, cells = estimator.categories_, time_columns(estimator, X), plain_cells(X)
    if cells is not None and not times and categories.count(None) == len(categories):
        return check_cells(estimator, cells.astype(np.float64, copy=False), allow_missing=True) if checked else cells

    table = np.empty(X.shape, order="F") if cells is None else by_columns(cells)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, dtype=X.dtype, copy=False)
    room, flags = grow_to or (len(X) if reset else 0), [dtype.kind == "b" for dtype in frame.dtypes]
    for j, (name, known) in enumerate(zip(column_names(estimator), categories, strict=True)):
        if known is not None:
            small = None if cells is None or flags[j] else _small_numbers(table[:, j])
            positions, texts = small or _factorized(frame.iloc[:, j], name)
            codes = np.array([*known_positions(texts, known), np.nan])
            if (new := codes < 0).any():
                if len(known) < room:
                    _join(range(len(texts)) if small else pd.unique(positions).tolist(), texts, codes, known, room)
                elif not room:
                    _refuse_if_mostly_unseen(positions, new[:-1], texts, name, known)
                codes[codes < 0] = unseen
            if not (small and np.array_equal(codes[:-1], np.array(texts, float))):  # Bins are their own codes.
                codes.take(positions, out=table[:, j], mode="wrap")
        elif j in times:
            table[:, j] = as_days(frame.iloc[:, j], name, times[j])
        elif cells is None:
            table[:, j] = as_numbers(frame.iloc[:, j], name)
    return check_cells(estimator, table, allow_missing=True)


def note_columns(estimator: Any, X: Any) -> None:
    """Note on ``estimator`` the names and kinds of the columns of ``X``, which :func:`as_table` has returned.

    ``categories_`` gets an empty list for each column of categories, and None for each of the others.
    """
    check_columns(estimator, X, reset=True)
    estimator.categories_, estimator._time_columns = [None] * X.shape[1], {}
    if plain_cells(X[:1]) is None:
        for j, (_, column) in enumerate(pd.DataFrame(X).items()):
            note_kind(estimator, j, column)


def note_kind(estimator: Any, j: int, column: pd.Series) -> None:
    """Note on ``estimator`` that its column ``j`` is of the kind of ``column``."""
    kind = column_kind(column)
    estimator.categories_[j] = (estimator.categories_[j] or []) if kind == "categories" else None
    if (times := getattr(estimator, "_time_columns", None)) is not None:
        times.pop(j, None)
        if kind in ("dates", "durations"):
            times[j] = kind


def time_columns(estimator: Any, X: Any) -> dict[int, Any]:
    """The positions of the fitted columns of dates or durations, each with its kind.

    A model from a file of format 1 does not record them, so the types in ``X`` decide.
    """
    if (times := getattr(estimator, "_time_columns", None)) is not None:
        return times
    kinds = (column_kind(column) for _, column in pd.DataFrame(X, copy=False).items())
    return {j: kind for j, kind in enumerate(kinds) if kind in ("dates", "durations")}


def category_text(value: Any) -> str:
    """A category as text. A missing cell turns whole numbers into floats, which must not rename them."""
    if type(value) is str:
        return value
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def _factorized(column: pd.Series, name: str) -> tuple[Indices, list[str]]:
    """Each cell's position among the column's different values, or -1 if it is missing; and those values as text."""
    if isinstance(cells := column.array, pd.Categorical):  # Factorizing it again would take ten times as long.
        return cells.codes, list(map(category_text, cells.categories.tolist()))
    try:
        positions, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputTypeError(
            f"Each cell of the argument must be a string or a number, and one in column {name!r} is not ({error})."
        ) from error
    return positions, list(map(category_text, values.tolist()))


def _small_numbers(column: Array) -> tuple[Indices, list[str]] | None:
    """As :func:`_factorized`, with the values ascending; or None unless all of them are small whole numbers."""
    positions, occurs = np.empty(len(column), np.intp), np.zeros(_SMALL + 1, np.bool_)
    if not _note_small_numbers(column, positions, occurs):
        return None
    values = np.flatnonzero(occurs[:-1])
    if len(values) and values[-1] >= len(values):
        positions = np.append(occurs[:-1].cumsum() - 1, -1)[positions]
    return positions, list(map(str, values.tolist()))


@kernel(fastmath=False)
def _note_small_numbers(column: Array, numbers: Indices, occurs: np.ndarray) -> bool:
    """Whether each cell is NaN or a small whole number. If so, set its ``numbers`` (-1 for NaN) and what ``occurs``."""
    others = 0
    for row in range(len(column)):
        value = column[row]
        number = np.int32(value if 0 <= value < _SMALL else -1.0)
        numbers[row] = number
        others += (value == value) & ((number != value) | (number < 0))
    for number in numbers:
        occurs[number] = True
    return others == 0


def _join(places: Iterable[int], texts: list[str], codes: Array, known: list[str], room: int) -> None:
    """Add the new ``texts`` at these ``places`` to ``known``, up to the length ``room``, and set their ``codes``."""
    joined: dict[str, int] = {}
    for place in places:
        if codes[place] < 0 and (texts[place] in joined or len(known) + len(joined) < room):
            codes[place] = joined.setdefault(texts[place], len(known) + len(joined))
    known.extend(joined)


def _refuse_if_mostly_unseen(positions: Indices, new: Array, texts: list[str], name: str, known: list[str]) -> None:
    """Refuse a column that looks recoded. Its cells are at ``positions`` in ``texts``, some of which are ``new``.

    A column with one value throughout is one new group, such as a new site or month, and passes as each row would.
    """
    counts = np.bincount(positions[positions >= 0], minlength=len(texts))
    if not 0 < len(known) <= _ENDLESS_CATEGORIES or np.count_nonzero(counts) < 2:
        return
    n_unseen = int(counts[new].sum())
    surprising = n_unseen - (np.count_nonzero(counts[new]) if len(known) >= _MANY_CATEGORIES else 0)
    if surprising >= _FEW_UNSEEN and 2 * surprising > counts.sum():
        commonest = [texts[i] for i in np.argsort(-counts * new, kind="stable")[:3] if new[i] and counts[i]]
        raise InvalidInputError(
            f"Column {name!r} is mostly categories that the fit never saw: {n_unseen:,} of {counts.sum():,} cells, "
            f"such as {commonest}, where the fit had {known[:5]}{' and more' * (len(known) > 5)}. Spell them as in the "
            "fit. If they are really new, make those cells missing, or fit without this column."
        )
