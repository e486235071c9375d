"""Weka's attribute-relation file format."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError
from optclass.io.cells import is_word, listed
from optclass.io.rows import Block, Column, parse_quickly

MAX_SPARSE_CELLS = 100_000_000

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A value in a list may hold spaces without quotes, as many writers leave them. Elsewhere a space ends a word.
_WORDS = re.compile(rf"""{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+""")
_VALUES = re.compile(rf"""{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%](?:[^,{{}}%\t]*[^\s,{{}}%])?""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A", "E": "%a"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "z": "%Z", "y": "%Y"},
}


def is_arff(text: str) -> bool:
    """Whether the first line of ``text`` that is no comment opens an ARFF header."""
    return re.match(r"(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\s", text, re.I) is not None


def _tokens(line: str, pattern: re.Pattern[str]) -> list[str]:
    return [token for token in pattern.findall(line) if token[0] != "%"]


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _date_format(pattern: str) -> str:
    """A pattern of Java's ``SimpleDateFormat``, for ``strptime``."""

    def field_of(found: re.Match[str]) -> str:
        if found[2] is None:
            return found[0].strip("'").replace("%", "%%")
        if (directive := _DATE_FIELDS.get(found[0]) or _DATE_FIELDS.get(found[2])) is None:
            raise ValueError(f"the date field {found[0]!r} is not supported")
        return directive

    return re.sub(r"('[^']*'|%)|([A-Za-z])\2*", field_of, pattern)


@dataclass
class _Attribute:
    """A column. ``codes`` numbers the labels of a nominal or string attribute."""

    name: str
    kind: str
    codes: dict[str, int] = field(default_factory=dict)
    date_format: str | None = None

    def value(self, token: str) -> float:
        """The number, label code or time in seconds that ``token`` stands for."""
        if token == "?":
            return math.nan
        text = _unquoted(token)
        if self.kind == "string":
            return self.codes.setdefault(text, len(self.codes))
        if self.kind == "nominal":
            if text not in self.codes:
                raise ValueError(
                    f"{text!r} is not among the values declared for {self.name!r}: {listed([*self.codes])}"
                )
            return self.codes[text]
        try:
            if self.kind == "numeric":
                return float(text)
            time = datetime.strptime(text, self.date_format) if self.date_format else datetime.fromisoformat(text)
        except (ValueError, re.error):
            raise ValueError(f"{self.name!r} is declared {self.kind}, but has {text[:60]!r} (? is missing)") from None
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()

    def column(self, values: np.ndarray) -> Column:
        """The column for these results of :meth:`value`."""
        if self.kind in ("numeric", "date"):
            return values
        codes = np.where(np.isnan(values), -1, values).astype(np.intp)
        return pd.Categorical.from_codes(codes, pd.Index([*self.codes], dtype="str"))


def _attribute(line: str) -> _Attribute:
    _, name, kind, *rest = [*_tokens(line, _WORDS), "", ""]
    name, kind = _unquoted(name), kind.lower().partition("[")[0]
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind == "string":
        return _Attribute(name, kind)
    if kind == "date":
        return _Attribute(name, kind, date_format=_date_format(_unquoted(rest[0])))
    if kind == "relational":
        raise ValueError(f"{name!r} is relational, a bag of rows in each cell, which no model here takes; flatten it")
    if kind != "{":
        raise ValueError(f"{name!r} has the type {kind!r}; use numeric, string, date or a list of values in braces")
    inside = line[next(word.end() for word in _WORDS.finditer(line) if word[0] == "{") :]
    values = _tokens(inside, _VALUES)
    if "}" not in values:
        raise ValueError(f"the values of {name!r} have no closing brace")
    if "," not in inside:
        values = _tokens(inside, _WORDS)
    labels = dict.fromkeys(_unquoted(value) for value in values[: values.index("}")] if value != "?")
    return _Attribute(name, "nominal", {label: code for code, label in enumerate(labels)})


class ArffRows:
    """An ARFF file, given as its first block of text and the rest."""

    declared = True

    def __init__(self, first: str, rest: Iterator[str]) -> None:
        while not (data := re.search(r"^[ \t]*@data\b", first, re.I | re.M)):
            if (more := next(rest, None)) is None:
                raise InvalidInputError("The ARFF header is not followed by a line @data; the file may be cut short.")
            first += more
        header = first[: data.start()].split("\n")
        self._attributes: list[_Attribute] = []
        statement = ""
        for number, line in enumerate(header, 1):
            if not statement and line.lstrip()[:1] in ("", "%"):
                continue
            statement += line
            words = _tokens(statement, _WORDS)
            if "{" in words and "}" not in words and number < len(header) and "@" not in header[number][:1]:
                statement += " "  # The list of values goes on in the next line.
                continue
            try:
                if words and words[0].lower() == "@attribute":
                    self._attributes.append(_attribute(statement))
                elif words and words[0].lower() != "@relation":
                    raise ValueError(f"expected @attribute or @data, not {words[0][:60]!r}")
            except ValueError as error:
                raise InvalidInputError(f"Line {number}: {error}.") from error
            statement = ""
        if not self._attributes:
            raise InvalidInputError("The ARFF header declares no @attribute.")
        self.names = [attribute.name for attribute in self._attributes]
        self._first_line = len(header)
        self._texts = chain([first[data.end() :]], rest)
        self._strings = [j for j, attribute in enumerate(self._attributes) if attribute.kind == "string"]
        self._words = all(any(map(is_word, a.codes)) for a in self._attributes if a.kind != "numeric")
        self._cells = 0

    def blocks(self, numeric: Mapping[int, bool | None]) -> Iterator[Block]:
        """Read the columns at these positions, with the types that the header declares."""
        line = self._first_line
        for text in self._texts:
            block = self._quickly(text) or self._carefully(text, line)
            if len(block.columns[0]):
                yield Block({j: block.columns[j] for j in numeric}, block.weights)
            line += text.count("\n")

    def _quickly(self, text: str) -> Block | None:
        """The columns by pandas, if the block is dense and has one kind of quote and no escapes."""
        if "%" in text:
            text = re.sub(r"\n[ \t]*%.*", "", "\n" + text)
        quote = '"' if '"' in text else "'"
        if any(mark in text for mark in "\\{%") or (quote == '"' and "'" in text) or f"{quote}?{quote}" in text:
            return None
        numeric = [attribute.kind == "numeric" for attribute in self._attributes]
        missing = {"na_values": ["?"]} if "?" in text else {"na_filter": False}
        if not (parsed := parse_quickly(text, numeric, words=self._words, quotechar=quote, **missing)):
            return None
        columns = {}
        for j, (attribute, column) in enumerate(zip(self._attributes, parsed, strict=True)):
            if isinstance(column, pd.Categorical):
                labels = column.categories.tolist()
                if any(not label or label != label.strip() or label[0] in "'\"" for label in labels):
                    return None
                try:
                    column = np.array([*map(attribute.value, labels), math.nan])[column.codes]
                except ValueError:
                    return None
            columns[j] = attribute.column(column)
        return Block(columns)

    def _carefully(self, text: str, first_line: int) -> Block:
        """The columns value by value, with the line of any fault."""
        lines = [(n, line) for n, line in enumerate(text.split("\n"), first_line) if line.strip()[:1] not in ("", "%")]
        width = len(self._attributes)
        self._cells += width * sum(line.lstrip()[0] == "{" for _, line in lines)
        if self._cells > MAX_SPARSE_CELLS:
            raise InvalidInputError(f"The sparse rows fill more than {MAX_SPARSE_CELLS:,} cells; use fewer attributes.")
        matrix = np.zeros((len(lines), width), order="F")
        weights = np.ones(len(lines))
        for i, (number, line) in enumerate(lines):
            try:
                weights[i] = self._fill(matrix[i], line)
            except ValueError as error:
                raise InvalidInputError(f"Line {number}: {error}.") from error
        columns = {j: attribute.column(matrix[:, j]) for j, attribute in enumerate(self._attributes)}
        return Block(columns, weights if (weights != 1).any() else None)

    def _fill(self, row: np.ndarray, line: str) -> float:
        """Write the values of ``line`` into ``row``, which holds zeros, and return its weight."""
        sparse = line.lstrip()[0] == "{"
        tokens = _tokens(line, _VALUES if not sparse and "," in line else _WORDS)
        weight = 1.0
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", tokens[-2]):
                raise ValueError(f"the row's weight is {tokens[-2]!r}; give a number of at least 0")
            weight, tokens = float(tokens[-2]), tokens[:-3]
        if not sparse:
            if len(tokens) != len(row):
                raise ValueError(f"there are {len(tokens)} values for {len(row)} attributes (? is missing)")
            row[:] = [attribute.value(token) for attribute, token in zip(self._attributes, tokens, strict=True)]
            return weight
        if tokens[-1] != "}" or len(tokens) % 2:
            raise ValueError("a sparse row must be {position value, position value, ...}")
        given = dict(zip(tokens[1:-1:2], tokens[2:-1:2], strict=True))
        for position, token in given.items():
            if not position.isdecimal() or int(position) >= len(row):
                raise ValueError(f"the position {position!r} is not between 0 and {len(row) - 1}")
            row[int(position)] = self._attributes[int(position)].value(token)
        for j in self._strings:
            if str(j) not in given:
                row[j] = self._attributes[j].value("''")
        return weight
