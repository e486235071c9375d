"""The rows of a CSV or TSV file."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.io.cells import (
    MISSING_LABELS,
    MISSING_NUMBERS,
    decimal_mark,
    is_number_column,
    is_word,
    looks_numeric,
    to_number,
)
from optclass.io.layout import Record, after_lines, find_layout, records
from optclass.io.options import ReadOptions
from optclass.io.parsers import Dialect, parse_quickly
from optclass.io.rows import Block, Column, Labels
from optclass.io.source import count_lines

_log = logging.getLogger(__name__)


class DelimitedRows:
    """A delimited file, given as its first block of text and the rest. A header holds the ``expected`` names."""

    declared = False

    def __init__(self, first: str, rest: Iterator[str], options: ReadOptions, expected: Collection[str] = ()) -> None:
        self._number_marks = MISSING_NUMBERS | set(options.missing)
        self._has_marks = bool(options.missing)
        self._label_marks = {"", *options.missing} if options.missing else MISSING_LABELS
        self._layout = layout = find_layout(first, options, self._number_marks, expected)
        self._texts = chain([after_lines(first, layout.first_line - 1)], rest)
        self._decimal = options.decimal or decimal_mark(chain.from_iterable(layout.sample))
        self._numeric: dict[int, bool | None] = {}
        self.names = [" ".join(name.split()) for name in layout.header or [""] * layout.width]
        if layout.title_lines > options.skip_rows:
            _log.info("The table starts on line %d; what is above it was passed over.", layout.title_lines + 1)

    def blocks(self, numeric: Mapping[int, bool | None]) -> Iterator[Block]:
        """Read the columns at these positions: as numbers (True), as labels (False) or as they look (None)."""
        self._numeric = dict(numeric)
        self._inferred = {j for j, known in numeric.items() if known is None}
        line, text = self._layout.first_line, ""
        for following in self._whole_rows():
            line, text = line + count_lines(text), following
            if columns := self._quickly(text) or self._carefully(text, line):
                yield Block(columns)

    def _whole_rows(self) -> Iterator[str]:
        """The blocks of text, cut again so that none ends inside a quoted cell."""
        held = ""
        for text in self._texts:
            text, held = held + text, ""
            if '"' in text and text.count('"') % 2:
                rows = list(records(text, self._layout.separator, whole=False))
                held = after_lines(text, rows[-1].last_line if rows else 0)
            yield text[: len(text) - len(held)]
        if held:
            yield held

    def _quickly(self, text: str) -> dict[int, Column] | None:
        """The columns by a compiled parser, if the block is regular."""
        separator, width = self._layout.separator, self._layout.width
        if not text or (self._decimal is None and separator == ";" and "." in text):
            return None
        sample = list(zip(*(row for row in self._layout.sample[:5] if len(row) >= width), strict=False)) or [()] * width
        numbers = {
            j
            for j, known in self._numeric.items()
            if known or (known is None and is_number_column(sample[j], self._number_marks))
        }
        numeric = [j in numbers for j in range(width)]
        words = all(any(map(is_word, sample[j])) for j in range(width) if j not in numbers)
        dialect = Dialect(separator, decimal=self._decimal or ".")
        # Marks cost time in every cell, so they are looked for only once a plain reading has failed.
        parsed = None if self._has_marks else parse_quickly(text, numeric, dialect, words=words)
        if parsed is None or not numbers:
            if re.search(rf'\n[- "{re.escape(separator)}]++\n', "\n" + text):  # An empty row, or a rule.
                return None
            self._has_marks = bool(numbers)
            parsed = parsed or parse_quickly(text, numeric, dialect._replace(marks=self._number_marks), words=words)
        if parsed is None:
            return None
        last = parsed[-1]
        padded = "" in last.names if isinstance(last, Labels) else np.isnan(last).any()
        if padded and not self._all_rows_full(text, len(last)):
            return None
        columns = {}
        for j in self._numeric:
            if j in numbers:
                self._numeric[j], columns[j] = True, parsed[j]
            elif self._numeric[j] is None and any(map(looks_numeric, parsed[j].names)):
                return None
            else:
                columns[j] = self._labels(j, parsed[j])
        return columns

    def _all_rows_full(self, text: str, rows: int) -> bool:
        """Whether no row is short, given that none is long."""
        outside_quotes = "".join(text.split('"')[::2])
        separator = self._layout.separator  # Spaces come in runs, so their count tells nothing.
        return separator != " " and outside_quotes.count(separator) == rows * (self._layout.width - 1)

    def _carefully(self, text: str, first_line: int) -> dict[int, Column]:
        """The columns cell by cell, with the line of any fault."""
        rows = list(records(text, self._layout.separator, first_line))
        if not rows:
            return {}
        self._check_widths(rows)
        cells = {j: [row.cells[j] if j < len(row.cells) else "" for row in rows] for j in self._numeric}
        for j, known in self._numeric.items():
            if known is None:
                self._numeric[j] = is_number_column(cells[j], self._number_marks)
        self._decimal = self._decimal or decimal_mark(chain.from_iterable(cells[j] for j in cells if self._numeric[j]))
        return {
            j: self._numbers(j, cells[j], rows)
            if self._numeric[j]
            else self._labels(j, Labels.of(np.array(cells[j], object)))
            for j in cells
        }

    def _check_widths(self, rows: Sequence[Record]) -> None:
        width = self._layout.width
        sample = [self.names, *self._layout.sample]
        least = max(j + 1 for cells in sample for j, cell in enumerate(cells[:width]) if cell)
        for row in rows:
            if len(row.cells) < least or any(row.cells[width:]):
                raise InvalidInputError(
                    f"Line {row.line} has {len(row.cells)} cell{'s' * (len(row.cells) > 1)}, but the table has {least} "
                    f"columns: {self._layout.separator.join(row.cells)[:80]!r}. Mend or delete that line, or give "
                    f"--separator if it is not {self._layout.separator!r}."
                )

    def _name(self, j: int) -> str:
        return self.names[j] or f"x{j}"

    def _labels(self, j: int, column: Labels) -> Column:
        labels = [" ".join(label.split()) for label in column.names]
        if self._numeric[j] is None:
            if self._number_marks.issuperset(labels) and len(set(labels) - self._label_marks) < 2:
                return np.full(len(column), np.nan)
            self._numeric[j] = False
        elif (
            j in self._inferred and len(labels) > 20 and sum(map(looks_numeric, labels[:200])) > 0.9 * len(labels[:200])
        ):
            raise InvalidInputError(
                f"Column {self._name(j)!r} starts with words and goes on with numbers. Name those words with "
                f"--missing, or give --categorical {self._name(j)!r} if the column holds categories."
            )
        return column.renamed([None if label in self._label_marks else label for label in labels])

    def _numbers(self, j: int, cells: Sequence[str], rows: Sequence[Record]) -> Column:
        name = self._name(j)
        doubtful = "" if self._decimal else ".," if self._layout.separator == ";" else ","
        values: dict[str, float] = dict.fromkeys(self._number_marks, np.nan)
        for cell, row in zip(cells, rows, strict=True):
            if cell in values:
                continue
            if (value := to_number(cell, self._decimal or ".")) is None:
                raise InvalidInputError(
                    f"Column {name!r} holds numbers, but line {row.line} has {cell[:60]!r}. Write it as a plain "
                    f"number, or give --missing {cell[:60]!r} if it marks a missing value, or --categorical {name!r} "
                    "if the column holds categories."
                )
            if any(mark in cell for mark in doubtful):
                raise InvalidInputError(
                    f"Column {name!r} has {cell!r} on line {row.line}, and nothing in the file tells whether that mark "
                    "sets off decimals or thousands. Give --decimal '.' or --decimal ','."
                )
            values[cell] = value
        return np.array([values[cell] for cell in cells])
