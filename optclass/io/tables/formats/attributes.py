"""The attributes of an ARFF file, and the values in its rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.io.tables.cells import listed
from optclass.io.tables.formats.dates import DatePattern
from optclass.io.tables.rows import Column, Labels

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# A value in a list may hold spaces without quotes, as many writers leave them. Elsewhere a space ends a word.
_WORDS = re.compile(rf"""{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+""")
_VALUES = re.compile(rf"""{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%](?:[^,{{}}%\t]*[^\s,{{}}%])?""")
_STATISTICS = ("mean", "std", "min", "max")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}


def tokens_of(line: str, pattern: re.Pattern[str] = _WORDS) -> list[str]:
    """The words, quoted texts and braces of ``line``, without its comment."""
    return [token for token in pattern.findall(line) if token[0] != "%"]


def without_comment(line: str) -> str:
    """``line`` up to its comment."""
    return _WORDS.sub(lambda word: "" if word[0][0] == "%" else word[0], line) if "%" in line else line


def unquoted(token: str) -> str:
    """``token`` without its quotes and escapes."""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token

    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 8)) if escape[1] else _ESCAPES.get(escape[2], escape[2])

    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", character, token[1:-1])


@dataclass
class Attribute:
    """A declared column.

    Attributes
    ----------
    codes
        The number of each label of a nominal or string attribute.
    inner, bags
        The attributes in a relational one, and the summaries of its cells since :meth:`columns` was last called.
    """

    name: str
    kind: str
    codes: dict[str, int] = field(default_factory=dict)
    pattern: DatePattern | None = None
    inner: list["Attribute"] = field(default_factory=list)
    bags: list[NDArray[Any]] = field(default_factory=list)

    def value(self, token: str) -> float:
        """The number, time in seconds, or position of the label or bag that ``token`` stands for.

        Strings and bags count from 1, since the 0 that a sparse row leaves out stands for an empty one.
        """
        if token == "?" or (token == "<null>" and token not in self.codes):  # The second is KEEL's.
            return math.nan
        text = unquoted(token)
        if self.kind == "string":
            return self.codes.setdefault(text, len(self.codes)) + 1
        if self.kind == "relational":
            lines = [line for line in text.split("\n") if holds_row(line)]
            rows = np.zeros((len(lines), len(self.inner)))
            try:
                weights = np.array([fill_row(self.inner, row, line) for row, line in zip(rows, lines, strict=True)])
            except ValueError as error:
                raise ValueError(f"in the bag {self.name!r}, {error}") from None
            self.bags.append(_bag_summary(self._inner_columns(rows), weights))
            return len(self.bags)
        if self.kind == "nominal":
            if text not in self.codes:
                raise ValueError(
                    f"{text!r} is not among the values declared for {self.name!r}: {listed([*self.codes])}"
                )
            return self.codes[text]
        try:
            if self.kind == "numeric":
                return float(text)
            time = self.pattern.time(text) if self.pattern else datetime.fromisoformat(text)
        except (ValueError, OverflowError) as error:
            cause = error if self.pattern else "? is missing"
            raise ValueError(f"{self.name!r} is declared {self.kind}, but has {text[:60]!r} ({cause})") from None
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()

    def names(self) -> list[str]:
        """The names of :meth:`columns`."""
        if self.kind != "relational":
            return [self.name]
        numbers = [name for inner in self.inner if inner.kind not in ("nominal", "string") for name in inner.names()]
        labels = [f"{inner.name}={label}" for inner in self.inner if inner.kind == "nominal" for label in inner.codes]
        names = ["size", *(f"{name}.{statistic}" for name in numbers for statistic in _STATISTICS), *labels]
        return [f"{self.name}.{name}" for name in names]

    def columns(self, values: NDArray[Any]) -> list[Column]:
        """The columns of the table for these results of :meth:`value`."""
        if self.kind in ("numeric", "date"):
            return [values]
        if self.kind != "nominal" and (left_out := values == 0).any():
            values = np.where(left_out, self.value("''"), values)
        codes = np.where(np.isnan(values), -1, values - (self.kind != "nominal")).astype(np.intp)
        if self.kind == "relational":
            bags, self.bags = np.array([*self.bags, np.full(len(self.names()), np.nan)]), []
            return list(bags[codes].T)
        labels = Labels(codes, [*self.codes])
        if self.kind == "string":
            self.codes = {}
        return [labels]

    def _inner_columns(self, rows: NDArray[Any]) -> list[Column]:
        """The columns of the ``rows`` in a bag, without those of strings."""
        columns = [(inner, inner.columns(values)) for inner, values in zip(self.inner, rows.T, strict=True)]
        return [column for inner, own in columns if inner.kind != "string" for column in own]


def declared(line: str) -> Attribute:
    """The attribute that a line of the header declares."""
    _, name, kind, *rest = [*tokens_of(line), "", ""]
    name, kind = unquoted(name), kind.lower().partition("[")[0]
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind in ("string", "relational"):
        return Attribute(name, kind)
    if kind == "date":  # Braces after a type hold the attribute's weight, which no model here uses.
        return Attribute(name, kind, pattern=DatePattern(unquoted(rest[0])) if rest[0] not in ("{", "") else None)
    if kind != "{":
        raise ValueError(
            f"{name!r} has the type {kind!r}; use numeric, string, date, relational or a list of values in braces"
        )
    inside = line[next(word.end() for word in _WORDS.finditer(line) if word[0] == "{") :]
    values = tokens_of(inside, _VALUES)
    if "}" not in values:
        raise ValueError(f"the values of {name!r} have no closing brace")
    if "," not in inside:
        values = tokens_of(inside)
    labels = dict.fromkeys(unquoted(value) for value in values[: values.index("}")] if value != "?")
    return Attribute(name, "nominal", {label: code for code, label in enumerate(labels)})


def holds_row(line: str) -> bool:
    """Whether ``line`` is neither empty nor a comment."""
    return line.lstrip()[:1] not in ("", "%")


def fill_row(attributes: Sequence[Attribute], row: NDArray[Any], line: str) -> float:
    """Write the values of ``line`` into ``row``, which holds zeros, and return its weight."""
    sparse = line.lstrip()[0] == "{"
    tokens, weight = _without_weight(tokens_of(line, _VALUES if not sparse and "," in line else _WORDS))
    if not sparse:
        if len(tokens) != len(row) and len(words := _without_weight(tokens_of(line))[0]) == len(row):
            tokens = words  # Some values are set off by commas, and others by spaces.
        if len(tokens) != len(row):
            raise ValueError(f"there are {len(tokens)} values for {len(row)} attributes (? is missing)")
        row[:] = [attribute.value(token) for attribute, token in zip(attributes, tokens, strict=True)]
        return weight
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row must be {position value, position value, ...}")
    given = set()
    for position, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not position.isdecimal() or (j := int(position)) >= len(row):
            raise ValueError(f"the position {position!r} is not between 0 and {len(row) - 1}")
        if j in given:
            raise ValueError(f"the position {j} is given twice")
        given.add(j)
        row[j] = attributes[j].value(token)
    return weight


def _without_weight(tokens: list[str]) -> tuple[list[str], float]:
    """A row's values, and the weight in braces after them, or else 1."""
    if not (len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"):
        return tokens, 1.0
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", tokens[-2]):
        raise ValueError(f"the row's weight is {tokens[-2]!r}; give a number of at least 0")
    return tokens[:-3], float(tokens[-2])


def _bag_summary(columns: Sequence[Column], weights: NDArray[Any]) -> NDArray[Any]:
    """A bag as one row: its size, the statistics of each column of numbers, and the count of each label.

    A row counts as often as its weight says. A column with no known value has no statistics.
    """
    numbers: Any = [column for column in columns if not isinstance(column, Labels)]
    values = np.array(numbers).reshape(len(numbers), len(weights))[:, weights > 0]
    shares = np.where(np.isnan(values), 0.0, weights[weights > 0])
    with np.errstate(all="ignore"):
        mean = np.nansum(shares * values, axis=1) / shares.sum(axis=1)
        deviation = np.sqrt(np.nansum(shares * (values - mean[:, None]) ** 2, axis=1) / shares.sum(axis=1))
    extremes = (extreme.reduce(values, axis=1, initial=np.nan) for extreme in (np.fmin, np.fmax))
    counts = (np.bincount(c.codes + 1, weights, len(c.names) + 1)[1:] for c in columns if isinstance(c, Labels))
    return np.concatenate([[weights.sum()], np.column_stack([mean, deviation, *extremes]).ravel(), *counts])
