"""Rows of totals, means and the like, which spreadsheets put among the data."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import listed
from optclass.io.tables.rows import Column, Labels

_SUMS = r"(?:sub-?|grand)?total(?:s|es?|i)?|sums?|summe|somme|suma|gesamt(?:ergebnis|summe)?|totaal|итого|合计"
_OTHERS = r"means?|averages?|avg|median|min(?:imum)?|max(?:imum)?|count|std|sd|st\.?dev|all|overall|mittelwert|moyenne"
# The word starts or ends the label, as in "Total:" and "North total".
_TOTAL = re.compile(rf"^\W*(?:{_SUMS})\b|\b(?:{_SUMS})\W*$", re.I)
_SUMMARY = re.compile(rf"^\W*(?:{_SUMS}|{_OTHERS})\b|\b(?:{_SUMS}|{_OTHERS})\W*$", re.I)
_STATISTICS: list[Callable[..., Any]] = [np.mean, np.median, np.min, np.max, np.std, partial(np.std, ddof=1), len]

_SUM_SLACK = 1e-3  # A sum of the values as they were before rounding may be off by this share of their sizes.
_COMMON_SHARE = 0.05  # A value that fills more of its column, as a flag's or a grade's does, adds up by chance.
_TRIED = 20  # So many rows with a label, and so many numbers in each, are checked.
_MOST_LABELS = 1_000  # A column of free text has only so many of its last rows searched.
_LONGEST_LABEL = 60  # Longer text is a sentence, which may end in "total" by chance.
_DECIMALS = 9  # A value with more was not rounded for display.
_FOOT = 10  # The rows at the end in which the summaries of a whole table stand.
_LEAST_ROWS = 5  # With fewer rows above it, a row may be their sum by chance.

_log = logging.getLogger(__name__)


def names_summary(label: str, *, surely: bool = False) -> bool:
    """Whether ``label`` could name a row of summaries. ``surely`` leaves out words such as "average" and "max"."""
    return len(label) <= _LONGEST_LABEL and (_TOTAL if surely else _SUMMARY).search(label) is not None


def note_left_out(labels: Iterable[str]) -> None:
    """Say that rows with these labels were left out."""
    if shown := list(dict.fromkeys(labels)):
        _log.warning("Rows that sum up other rows were left out: %s.", listed(shown, 5))


def summary_rows(
    columns: Mapping[int, Column], names: Sequence[str], exempt: Iterable[int | None], later: bool
) -> list[int]:
    """The rows that sum up others, by their label and their numbers. Labels in ``exempt`` columns are data.

    "Total" and "average" can be ordinary labels. So one whose numbers do not add up is data, unless it stands once at
    the foot of the table or among true totals; then it is refused. ``later`` says that other rows came before these.
    """
    numbers = [column for column in columns.values() if not isinstance(column, Labels)]
    texts = {j: column for j, column in columns.items() if isinstance(column, Labels)}
    size = len(next(iter(columns.values())))
    found: dict[int, str] = {}
    for j in sorted(texts.keys() - set(exempt)):
        column, kinds = texts[j], _kinds(texts[j])
        suspects = {sure: np.flatnonzero(np.isin(column.codes, codes)) for sure, codes in kinds.items()}
        for sure, rows in suspects.items():
            if np.count_nonzero((np.diff(rows) == 1) & (np.diff(column.codes[rows]) == 0)) > 1:
                continue  # Only an ordinary label follows itself, but for a grand total after a subtotal.
            others = np.isin(np.arange(size), np.concatenate([*suspects.values(), np.array([*found], int)]))
            confirms = _confirmer(numbers, others, sure)
            tried = rows[-_TRIED:].tolist()
            alone = len(rows) == 1 and (later or size > _FOOT) and rows[0] >= size - _FOOT
            at_foot = alone and (len(column.names) <= size / 2 or (sure and rows[0] == size - 1))
            believed = 2 * sum(map(confirms, tried)) >= len(tried) if sure else all(map(confirms, tried))
            if not believed and not (at_foot and (sure or others[rows[0] :].all())):
                continue
            for row in rows.tolist():
                found[row] = label = column.names[column.codes[row]]
                if not confirms(row):
                    raise InvalidInputError(
                        f"The row with {label!r} in column {names[j]!r} seems to sum up others, but its numbers do not "
                        f"confirm that. Delete it, or give --categorical {names[j]!r} if it is data."
                    )
    last = size - 1
    if last >= _LEAST_ROWS and all(column.names[column.codes[last]] == "" for column in texts.values()):
        known = list(islice((column for column in numbers if not np.isnan(column[last])), _TRIED))
        if len(known) > (len(known) == len(columns)) and all(c[last] and _is_sum(c[last], c[:last]) for c in known):
            found.setdefault(last, "the last row")
    if last not in found and 0 in texts and 0 not in exempt and _ends_with_note(columns):
        raise InvalidInputError(
            f"The last row has nothing but {texts[0].names[texts[0].codes[last]][:60]!r}. Delete it if it is a note, "
            f"or give --categorical {names[0]!r} if it is data."
        )
    note_left_out(found.values())
    return sorted(found)


def _ends_with_note(columns: Mapping[int, Any]) -> bool:
    """Whether the last row has only several words in its first cell, which are new in a column of few labels."""
    first, *others = columns.values()
    empty = (c.names[c.codes[-1]] == "" if isinstance(c, Labels) else np.isnan(c[-1]) for c in others)
    new = " " in first.names[first.codes[-1]] and first.codes[-1] not in first.codes[:-1]
    return len(others) > 1 and new and 2 * len(first.names) <= len(first) and all(empty)


def _kinds(column: Labels) -> dict[bool, list[int]]:
    """The codes of the labels that name a total (under True), and of those that name another summary."""
    kinds: dict[bool, list[int]] = {}
    many = len(column.names) > _MOST_LABELS
    for code in set(column.codes[-_MOST_LABELS:].tolist()) - {-1} if many else range(len(column.names)):
        if names_summary(label := column.names[code]):
            kinds.setdefault(names_summary(label, surely=True), []).append(code)
    return kinds


def _confirmer(numbers: Sequence[NDArray[Any]], suspects: NDArray[Any], sums: bool) -> Callable[[int], bool]:
    """A test of whether most numbers in a row sum up the run of data rows above it, that below it, or all."""
    data, breaks = np.flatnonzero(~suspects), np.r_[-1, np.flatnonzero(suspects), len(suspects)]
    starts = breaks[np.r_[np.diff(breaks) > 1, False]] + 1
    ends = breaks[np.r_[False, np.diff(breaks) > 1]]

    @cache
    def common(j: int) -> set[float]:
        """The values that are so frequent in column ``j`` that they confirm nothing."""
        values, counts = np.unique(numbers[j], return_counts=True)
        return set(values[counts > max(_LEAST_ROWS, _COMMON_SHARE * len(suspects))].tolist())

    @cache
    def confirms(row: int) -> bool:
        run = int(np.searchsorted(starts, row))
        near = [np.arange(starts[k], ends[k]) for k in (run - 1, run) if 0 <= k < len(starts)]
        known = [
            c for j, c in enumerate(numbers[:_TRIED]) if np.isfinite(c[row]) and c[row] and c[row] not in common(j)
        ]
        return any(
            2 * sum(_sums_up(column[row], column[rows], sums) for column in known) > len(known)
            for rows in (*near, data)
            if len(rows) > (not sums)
        )

    return confirms


def _rounding(value: float) -> float:
    """Half a unit in the last decimal place of ``value``, which is taken to have at least one."""
    return 0.5 * 10.0 ** -next((d for d in range(1, _DECIMALS) if round(value, d) == value), _DECIMALS)


def _is_sum(value: float, values: NDArray[Any]) -> bool:
    """Whether ``value`` is the sum of ``values``: exactly for whole numbers, and otherwise up to rounding."""
    values = values[np.isfinite(values)]
    slack = 0 if (values == np.round(values)).all() else _rounding(value) + _SUM_SLACK * np.abs(values).sum()
    return bool(abs(value - values.sum()) <= slack)


def _sums_up(value: float, values: NDArray[Any], sums: bool) -> bool:
    """Whether ``value`` is the sum or the mean of ``values``, or, unless ``sums``, another statistic of them."""
    values = values[np.isfinite(values)]
    statistics = _STATISTICS[: 1 if sums else None] if len(values) > 1 else []
    return _is_sum(value, values) or any(abs(value - of(values)) <= _rounding(value) for of in statistics)
