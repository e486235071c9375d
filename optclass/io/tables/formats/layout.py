"""Where the table is in a delimited file: its separator, its header, and the line on which its rows start."""

import re
from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from itertools import islice, pairwise

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import MISSING_NUMBERS, is_number_column, looks_numeric, name_key, to_number
from optclass.io.tables.formats.parser import Record, Records
from optclass.io.tables.formats.quotes import without_single_quotes
from optclass.io.tables.options import ReadOptions

# The layout is judged by so many lines; or, once they pass so many characters, by the least number.
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 60, 50_000, 6
_TYPED_ROWS = 8  # So many rows at the end of the sample tell which columns hold numbers.


@dataclass(frozen=True)
class Layout:
    """The shape of a delimited file.

    Attributes
    ----------
    separator
        The character between cells.
    header
        The column names as written, some perhaps empty; ``None`` if the file has none.
    width
        The number of columns.
    title_lines
        The lines above the table.
    first_line
        The line on which the rows start, counted from 1.
    sample
        The first rows.
    """

    separator: str
    header: list[str] | None
    width: int
    title_lines: int
    first_line: int
    sample: list[list[str]]


def open_quote(line: int) -> InvalidInputError:
    """The error for a quote on ``line`` that is never closed."""
    return InvalidInputError(f'A cell on line {line} has no end. Close its ".')


def after_lines(text: str, count: int) -> str:
    """``text`` without its first ``count`` lines."""
    start = 0
    for _ in range(count):
        if not (start := text.find("\n", start) + 1):
            return ""
    return text[start:]


def find_layout(text: str, options: ReadOptions, marks: Set[str], expected: Collection[str] = ()) -> Layout:
    """The layout of the file that starts with ``text``. A row that holds ``expected`` names is a header."""
    skipped = options.skip_rows
    text = after_lines(text, skipped)
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?\n', text, re.I):
        separator, skipped, text = separator or declared[1], skipped + 1, text[declared.end() :]
    if opening := re.match(r"(?:(?:#.*|[ \t,;]*)\n)+(?=(?:#.*\n))", text):  # Its last line may be the header.
        skipped, text = skipped + opening[0].count("\n"), text[opening.end() :]
    separator = separator or _separator(start_of_text(text))
    rows = list(Records(without_single_quotes(start_of_text(text), separator), separator, skipped + 1))
    if len(rows) < 3:
        records = Records(without_single_quotes(text, separator), separator, skipped + 1)
        if len(rows := list(islice(records, 3))) < 3 and records.open_line:
            raise open_quote(records.open_line)
    if not rows:
        raise InvalidInputError("The file is empty; give a table with one row for each object.")

    width = _usual_width(rows)
    body = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width] or [[""] * width]
    columns = list(zip(*body[-_TYPED_ROWS:], strict=True))
    numeric = {j for j, cells in enumerate(columns) if is_number_column(cells, marks)}
    used = [j for j in range(width) if any(cells[j] for cells in body)]
    start = _table_start(rows, numeric, used, marks)
    first, *rest = rows[start:]
    above, sample = rows[start - 1] if start else None, [row.cells for row in rows[start:]]
    if above and options.header is not False and _lacks_row_names(above.cells, sample, separator, numeric):
        return Layout(separator, ["", *above.cells], width, above.line - 1, first.line, sample)
    has_header = options.header
    if has_header is None:
        keys = set(map(name_key, expected))
        named = sum(name_key(cell) in keys and not looks_numeric(cell) for cell in first.cells) if keys else 0
        has_header = 2 * named > len(keys) or _is_header(first, [row.cells for row in rest], numeric, marks)
    title_lines = first.line - 1 if start or skipped else 0
    if has_header:
        header = [
            re.sub(r"^# +(?!of )(?=\S)", "", first.cells[0]),
            *first.cells[1:],
            *[""] * (width - len(first.cells)),
        ]
        return Layout(separator, header, len(header), title_lines, first.last_line + 1, [row.cells for row in rest])

    if options.header is None and above and sum(map(bool, above.cells)) > 1 and not above.cells[0].startswith("#"):
        raise InvalidInputError(
            f"Line {above.line} has {sum(map(bool, above.cells))} cells and line {first.line} has {width}. "
            f"Give every column a name, or pass over the top with --skip-rows {above.last_line}."
        )
    return Layout(separator, None, width, title_lines, first.line, sample)


def _lacks_row_names(header: list[str], rows: Sequence[list[str]], separator: str, numeric: Collection[int]) -> bool:
    """Whether ``header`` names every column but a first one of row names, as R's ``write.table`` has it."""
    names = [cells[0] for cells in rows]
    if not (1 < sum(map(bool, header)) == len(header) == len(rows[0]) - 1) or header[0].startswith("#"):
        return False
    if len(set(names)) < len(names) or not all(
        rows[0][j] in MISSING_NUMBERS or looks_numeric(rows[0][j]) for j in numeric
    ):
        return False
    if numeric:  # A decimal comma adds a cell too, but then the first cells are no row names.
        return separator != "," or 0 not in numeric or (len(rows) > 2 and all(name.isdecimal() for name in names))
    return any(cell in cells[j:][:1] for j, cell in enumerate(rows[0]) for cells in rows[1:])


def start_of_text(text: str) -> str:
    """The first lines of ``text``: fewer of them if they are long."""
    end = 0
    for count in range(_SAMPLE_LINES):
        if end == len(text) or (count >= _LEAST_LINES and end > _SAMPLE_CHARACTERS):
            break
        end = text.find("\n", end) + 1 or len(text)
    return text[:end]


def _usual_width(rows: Sequence[Record]) -> int:
    """The length of the rows that hold most of the cells."""
    cells: Counter[int] = Counter()
    for row in rows:
        cells[len(row.cells)] += len(row.cells)
    return cells.most_common(1)[0][0]


def _separator(text: str) -> str:
    """The separator that splits most lines into equally many cells. Commas lose ties: they also occur in numbers."""

    def regularity(separator: str) -> float:
        """The share of the lines that have the commonest number of cells, if that is more than one."""
        if separator not in text:
            return 0.0
        lines = re.sub(r" +\n", "\n", text) if separator == " " else text
        widths = Counter(Records(lines, separator).widths.tolist())
        return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)

    scores = {separator: regularity(separator) for separator in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    if scores[best] <= 0.5 and regularity(" ") > max(scores[best], 0.5):
        return " "
    return best if scores[best] else ","


def _table_start(rows: Sequence[Record], numeric: Collection[int], used: Sequence[int], marks: Collection[str]) -> int:
    """The position of the first row that is no title, note or row of group names."""
    if rows[0].cells[0].startswith("#") and numeric and rows[1:] and not _holds_numbers(rows[1].cells, numeric, 1):
        return 1 + _table_start(rows[1:], numeric, used, marks)
    wide = [i for i, row in enumerate(rows) if len(row.cells) > max(used, default=0)]
    for i in wide:
        cells = rows[i].cells
        if all(cells[j] for j in used if j or len(used) < 3):
            words = not any(cells[j] in marks or looks_numeric(cells[j]) for j in numeric if j or cells[j])
            if numeric and words and not any(_holds_numbers(row.cells, numeric, 2) for row in rows[:i]):
                return i
            break
    for i, row in enumerate(rows):
        if _holds_numbers(row.cells, numeric, 1 if i in wide else 2):
            return i
        if i in wide and 2 * sum(map(bool, row.cells)) > len(used):
            return i
    return 0


def _holds_numbers(cells: Sequence[str], numeric: Collection[int], least: int) -> bool:
    """Whether ``least`` or more of the ``numeric`` columns have a number in this row."""
    return sum(looks_numeric(cells[j]) for j in numeric if j < len(cells)) >= least


def _is_header(first: Record, rest: Sequence[Sequence[str]], numeric: Collection[int], marks: Collection[str]) -> bool:
    """Whether ``first`` names the columns, judged by how unlike the rows below it is."""
    filled = {j: cell for j, cell in enumerate(first.cells) if cell not in marks}
    numbers = [to_number(cell, ".") for j, cell in filled.items() if j in numeric and looks_numeric(cell)]
    words = sum(j in numeric for j in filled) - len(numbers)
    if words > len(numbers):
        return True
    below = {j: [row[j] for row in rest if j < len(row)] for j in filled}
    labels = [j for j in filled if j not in numeric]
    repeated = sum(filled[j] in below[j] for j in labels)
    if not numbers:
        if not repeated or 2 * repeated > len(labels):
            return not repeated
    else:
        # Names that are numbers (positions, years, wavelengths) come in order.
        known = [number for number in numbers if number is not None]
        ordered = len(known) == len(numbers) and {(a < b) - (b < a) for a, b in pairwise(known)} in ({1}, {-1}, set())
        positions = [cell for j, cell in filled.items() if j in numeric] == [str(j) for j in range(len(numbers))]
        novel = not repeated and any(0 < 3 * len(set(below[j])) <= len(below[j]) for j in labels)
        if ordered and not repeated and (words or (novel and len(numbers) > 4)):
            return True
        if positions and len(numbers) > 1 and not repeated:
            if novel or any(not cell.isdigit() for j in numeric if j in below for cell in below[j]):
                return True
        elif not words and not (ordered and novel and len(numbers) > 1):
            return False
    raise InvalidInputError(
        f"Line {first.line} could hold column names or data: {', '.join(first.cells[:8])[:120]}. "
        "Say which with --header or --no-header."
    )
