"""The rows of a CSV or TSV file."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import (
    MISSING_LABELS,
    MISSING_NUMBERS,
    decimal_mark,
    find_columns,
    is_number_column,
    is_word,
    listed,
    looks_numeric,
    to_number,
)
from optclass.io.tables.formats.layout import Record, after_lines, find_layout, records, start_of_text
from optclass.io.tables.formats.parsers import Dialect, parse_quickly
from optclass.io.tables.formats.quotes import as_r_means, quotes_labels, without_single_quotes
from optclass.io.tables.options import ReadOptions
from optclass.io.tables.rows import Block, Column, Labels, Rows
from optclass.io.tables.source import count_lines
from optclass.io.tables.totals import names_summary, note_left_out, summary_rows

_SMALL_CHARACTERS = 500_000  # Below this, keeping the text of a few columns takes no time that matters.
_PIECE = 2**17  # So many characters fit in the processor's cache.

_log = logging.getLogger(__name__)


class DelimitedRows(Rows):
    """A delimited file, given as its first block of text and the rest. A header holds the ``expected`` names."""

    declared = False

    def __init__(self, first: str, rest: Iterator[str], options: ReadOptions, expected: Collection[str] = ()) -> None:
        self._number_marks = MISSING_NUMBERS | set(options.missing)
        self._has_marks, self._categorical = bool(options.missing), options.categorical
        self._label_marks = {"", *options.missing} if options.missing else MISSING_LABELS
        self._layout = layout = find_layout(first, options, self._number_marks, expected)
        self._is_small = len(first) < _SMALL_CHARACTERS
        self._texts = chain([after_lines(first, layout.first_line - 1)], rest)
        start = start_of_text(after_lines(first, layout.title_lines))
        self._by_r = not options.missing and quotes_labels(start, layout.separator)
        full = [row[: layout.width] for row in layout.sample if len(row) >= layout.width]
        self._sample = list(zip(*full, strict=True)) or [()] * layout.width
        self._decimal = options.decimal or decimal_mark(chain.from_iterable(layout.sample))
        self.names = [" ".join(name.split()) for name in layout.header or [""] * layout.width]
        if layout.title_lines > options.skip_rows:
            _log.info("The table starts on line %d; what is above it was passed over.", layout.title_lines + 1)

    def blocks(self, numeric: Mapping[int, bool | None], classes: Sequence[int]) -> Iterator[Block]:
        """Read the columns at these positions: as numbers (True), as labels (False) or as they look (None)."""
        self._numeric = dict(numeric)
        self._inferred = {j for j, known in numeric.items() if known is None}
        self._codes: set[int] | None = None
        self._classes = set(filter(self._worth_its_text, self._inferred.intersection(classes)))
        names = [name or f"x{j}" for j, name in enumerate(self.names)]
        categorical = set(find_columns(self._categorical, names))
        line, text, separator = self._layout.first_line, "", self._layout.separator
        for following in self._whole_rows():
            line, text = line + count_lines(text), without_single_quotes(following, separator, self._layout.width)
            text = as_r_means(text, separator) if self._by_r else text
            if self._codes is None and text.strip():
                self._find_codes(text)
            columns, written = self._quickly(text) or self._carefully(text, line)
            if columns and (totals := summary_rows(columns, names, categorical, line > self._layout.first_line)):
                kept = np.delete(np.arange(len(columns[0])), totals)
                columns, written = ({j: c[kept] for j, c in part.items()} for part in (columns, written))
            if columns and len(columns[0]):
                tidy = {j: columns[j] if self._numeric[j] else self._labels(j, columns[j]) for j in self._numeric}
                yield Block(tidy, None, written)

    def _worth_its_text(self, j: int) -> bool:
        """Whether to keep the text of a possible class column: in a large file, only of a few different decimals."""
        cells = set(self._sample[j])
        return self._is_small or (2 * len(cells) <= len(self._sample[j]) and any(re.search("[.,eE]", c) for c in cells))

    def _find_codes(self, text: str) -> None:
        """Mark as labels the columns of digits with leading zeros, and those with both 038.1 and 38.1."""
        self._codes, separator, width = set(), self._layout.separator, self._layout.width
        starts = {j: "\n".join(["", *self._sample[j]]) for j in self._inferred}
        whole = [j for j, cells in starts.items() if "." not in cells.replace("\n.", "") or re.search(r"\n0\d", cells)]
        if not whole or not _has_leading_zero(text, separator):
            return
        parsed = parse_quickly(text, [False] * width, Dialect(separator))
        rows = [] if parsed else [row.cells for row in records(text, separator, whole=False)]
        for j in whole:
            cells = map(str.strip, parsed[j].names) if parsed else (row[j] for row in rows if j < len(row))
            known = {cell for cell in cells if cell not in self._number_marks and not names_summary(cell)}
            padded = [cell for cell in known if re.fullmatch(r"0\d[\d.]*", cell)]
            if padded and (all(map(str.isdecimal, known)) or any(cell.lstrip("0") in known for cell in padded)):
                self._codes.add(j)
                self._numeric[j] = False
        self._inferred -= self._codes
        if names := [self._name(j) for j in sorted(self._codes)]:
            _log.info(
                "Leading zeros mark codes, not numbers, in %s. --numeric reads a column as numbers.", listed(names)
            )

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

    def _quickly(self, text: str) -> tuple[dict[int, Any], dict[int, Labels]] | None:
        """Every column, and the text of possible class columns, by a compiled parser if the block is regular."""
        separator, width = self._layout.separator, self._layout.width
        if not text or (self._decimal is None and separator == ";" and "." in text):
            return None
        numbers = {
            j
            for j, known in self._numeric.items()
            if known or (known is None and is_number_column(self._sample[j][:5], self._number_marks))
        }
        numeric = [j in numbers and j not in self._classes for j in range(width)]
        words = {j for j in set(range(width)) - numbers if any(map(is_word, self._sample[j][:5]))}
        dialect = Dialect(separator, decimal=self._decimal or ".")
        # Marks cost time in every cell, so they are looked for only once a plain reading has failed.
        parsed = None if self._has_marks else parse_quickly(text, numeric, dialect, words)
        if parsed is None or not any(numeric):
            if re.search(rf'\n[- "{re.escape(separator)}]++\n', "\n" + text):  # An empty row, or a rule.
                return None
            self._has_marks = any(numeric)
            parsed = parsed or parse_quickly(text, numeric, dialect._replace(marks=self._number_marks), words)
        if parsed is None:
            return None
        last = parsed[-1]
        padded = "" in last.names if isinstance(last, Labels) else np.isnan(last).any()
        if padded and not self._all_rows_full(text, len(last)):
            return None
        unsettled = (j for j, known in self._numeric.items() if known is None and j not in numbers)
        if any(any(map(looks_numeric, parsed[j].names)) for j in unsettled):
            return None
        if any(names_summary(label) for j in self._codes or () for label in parsed[j].names):
            return None
        written = {j: parsed[j] for j in numbers & self._classes}
        for j, column in written.items():
            cells = [cell.strip() for cell in column.names]
            values = [np.nan if cell in self._number_marks else to_number(cell, dialect.decimal) for cell in cells]
            if None in values or (self._decimal is None and "," in "".join(cells)):
                return None
            parsed[j] = np.array(values)[column.codes]
        self._numeric.update(dict.fromkeys(numbers, True))
        return dict(enumerate(parsed)), written

    def _all_rows_full(self, text: str, rows: int) -> bool:
        """Whether no row is short, given that none is long."""
        outside_quotes = "".join(text.split('"')[::2])
        separator = self._layout.separator  # Spaces come in runs, so their count tells nothing.
        return separator != " " and outside_quotes.count(separator) == rows * (self._layout.width - 1)

    def _carefully(self, text: str, first_line: int) -> tuple[dict[int, Any], dict[int, Labels]]:
        """As :meth:`_quickly`, but cell by cell, with the line of any fault."""
        rows = self._without_labelled_totals(list(records(text, self._layout.separator, first_line)))
        if not rows:
            return {}, {}
        self._check_widths(rows)
        cells = [[row.cells[j] if j < len(row.cells) else "" for row in rows] for j in range(self._layout.width)]
        for j, known in self._numeric.items():
            if known is None:
                self._numeric[j] = is_number_column(cells[j], self._number_marks)
        numbers = [j for j, known in self._numeric.items() if known]
        self._decimal = self._decimal or decimal_mark(chain.from_iterable(cells[j] for j in numbers))
        texts = {j: Labels.of(np.array(own, object)) for j, own in enumerate(cells) if not self._numeric.get(j)}
        written = {j: Labels.of(np.array(cells[j], object)) for j in self._classes if j not in texts}
        return {j: texts.get(j) or self._numbers(j, own, rows) for j, own in enumerate(cells)}, written

    def _without_labelled_totals(self, rows: list[Record]) -> list[Record]:
        """``rows`` without those that have "Total" where numbers stand, or "Mean" there beside an empty cell."""
        width, totals = self._layout.width, {}
        for j in range(width):
            if j not in self._numeric or self._numeric[j] is not False or j in (self._codes or ()):
                own = {row.cells[j] for row in rows if j < len(row.cells) and row.cells[j][:1] > "9"}
                labels = set(filter(names_summary, own - self._number_marks))
                among_numbers = labels and is_number_column([c for c in self._sample[j] if c not in labels], {""})
                for row in rows if labels else ():
                    if (label := "".join(row.cells[j : j + 1])) in labels:
                        gaps = "" in row.cells[:width] or (len(row.cells) < width and j == 0)
                        if (among_numbers and (gaps or names_summary(label, surely=True))) or 2 * len(
                            row.cells
                        ) <= width:
                            totals[row.line] = label
        note_left_out(totals.values())
        return [row for row in rows if row.line not in totals]

    def _check_widths(self, rows: Sequence[Record]) -> None:
        """Refuse a row that has too few or too many cells."""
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
        """``column`` with tidy labels and missing values. While it holds nothing else, it passes for numbers."""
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
        marks = self._number_marks if j in (self._codes or ()) else self._label_marks
        return column.renamed([None if label in marks else label for label in labels])

    def _numbers(self, j: int, cells: Sequence[str], rows: Sequence[Record]) -> Column:
        """The numbers in the ``cells`` of column ``j``; a cell that holds none, or a doubtful one, is refused."""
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


def _has_leading_zero(text: str, separator: str) -> bool:
    """Whether a cell that is no date or time may start with 0 and a digit. A regular expression is slower."""
    for start in range(0, len(text), _PIECE):
        codes = np.frombuffer(("\n" * (not start) + text[start : start + _PIECE + 3] + "\n").encode(), np.uint8)
        before, pairs = codes[:-3], (codes[1:-2] == ord("0")) & (codes[2:-1] - np.uint8(ord("0")) < 10)
        pairs &= (before == ord(separator)) | (before <= ord('"'))  # Or after a line feed, a space or a quote.
        if set(codes[3:][pairs].tobytes()) - set(":/-.".replace(separator, "").encode()):
            return True
    return False
