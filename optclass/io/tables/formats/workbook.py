"""A sheet of an xlsx workbook, as the text of a CSV file."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from datetime import datetime, time
from typing import Any

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import decimal_mark, find_column, listed
from optclass.io.tables.formats.merged import unmerge
from optclass.io.tables.source import tidy
from optclass.io.tables.totals import names_summary, note_left_out

MAX_UNPACKED_BYTES = 10**9
MAX_CELLS = 40_000_000
_MAX_ROWS = 2**20  # The format's own limit.
# A function of a range within one column, or of a column of a named table.
_AGGREGATE = re.compile(
    r"=(?:ROUND\()?(SUM|SUBTOTAL|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|STDEV[.\w]*)\((?:\d+,)?"
    r"(?:\$?([A-Z]+)\$?\d+:\$?\2\$?\d+|\w*\[[^]@[]+\])\)(?:,\d+\))?$",
    re.I,
)


def is_workbook(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a zip archive, as xlsx is, or an old Excel file."""
    return start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def sheet_text(file: io.BufferedReader, sheet: str | None, decimal: str | None) -> tuple[str, Any]:
    """The named sheet or the only one that holds a table, with one line for each of its rows, and its decimal mark.

    Numbers are written with the mark that any numbers stored as text have.
    """
    data = file if file.seekable() else io.BytesIO(file.read())
    sheets = _sheets(data, sheet, values=False)
    tables = [name for name, rows in sheets.items() if sum(len(row) - row.count(None) > 1 for row in rows) > 1]
    if len(tables) > 1:
        raise InvalidInputError(f"The sheets {listed(tables)} all hold tables; choose one with --sheet.")
    name = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]))
    rows, merged = sheets[name], _merged_ranges(data, name)
    formulas = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if _is_formula(cell)]
    totals = {i: label for i in dict.fromkeys(i for i, _ in formulas) if (label := _total_label(rows[i], i))}
    if formulas := [(i, j) for i, j in formulas if i not in totals]:
        rows = _sheets(data, name, values=True)[name]
        if all(j >= len(rows[i]) or rows[i][j] is None for i, j in formulas):
            raise InvalidInputError(
                f"The formulas of sheet {name!r} have no stored results (row {formulas[0][0] + 1} has one). "
                "Open the workbook in a spreadsheet program and save it."
            )
    note_left_out(totals.values())
    rows = [() if i in totals else row for i, row in enumerate(rows)]
    rows = unmerge(rows, merged, MAX_CELLS) if merged else rows
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    mark = decimal or decimal_mark(cell for row in rows for cell in row if isinstance(cell, str))
    lines = (row and [*(_cell(cell, mark) for cell in row), *[""] * (width - len(row))] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(lines)
    return tidy(text.getvalue()), mark


def _is_formula(cell: Any) -> bool:
    """Whether ``cell`` is a formula: plain, or an object for one that fills a range."""
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _total_label(row: tuple[Any, ...], position: int) -> str | None:
    """A name for ``row`` if it has no number of its own, and formulas that sum up the columns in which they stand."""
    from openpyxl.utils import get_column_letter

    if any(isinstance(cell, int | float) for cell in row):
        return None
    texts = [cell for cell in row if isinstance(cell, str) and not _is_formula(cell)]
    functions = [
        found[1].upper()
        for j, cell in enumerate(row, 1)
        if isinstance(cell, str) and (found := _AGGREGATE.match(cell)) and found[2] in (None, get_column_letter(j))
    ]
    # One mean in a row with labels may fill in a missing value.
    if len(functions) > 1 or {"SUM", "SUBTOTAL"} & {*functions} or (functions and all(map(names_summary, texts))):
        return texts[0] if texts else f"row {position + 1}"
    return None


def _merged_ranges(data: Any, name: str) -> list[tuple[int, int, int, int]]:
    """The first column, first row, last column and last row of each merged range, counted from 1.

    openpyxl lists them only if it keeps an object for every cell, so they are read from the end of the sheet's XML.
    """
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    reader = ExcelReader(data, read_only=True)
    reader.read_manifest()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        reader.read_workbook()
        xml = reader.archive.read(
            next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
        )
    ranges = re.findall(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)""", xml[xml.rfind(b"sheetData") :])
    return [range_boundaries(cells.decode()) for cells in ranges]


def _cell(cell: Any, decimal: str | None) -> Any:
    """``cell`` as it is to be written into CSV."""
    if decimal == "," and isinstance(cell, float):
        return repr(cell).replace(".", ",")
    if isinstance(cell, str):
        return " ".join(cell.split())
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell


def _rows(sheet: Any) -> list[tuple[Any, ...]]:
    """Each row up to its last value. Cells that are formatted but empty can stretch it to thousands of columns."""
    sheet.reset_dimensions()  # Some writers state a wrong size.
    rows: list[tuple[Any, ...]] = []
    width = filled = 0
    for row in sheet.iter_rows(values_only=True):
        if row:
            end = next((j for j in range(len(row), 0, -1) if row[j - 1] is not None), 0)
            row, width, filled = row[:end], max(width, end), filled + (end > 0)
        rows.append(row)
        if width * filled > MAX_CELLS or len(rows) > _MAX_ROWS:
            raise InvalidInputError(
                f"Sheet {sheet.title!r} spans more than {MAX_CELLS:,} cells or {_MAX_ROWS:,} rows. Delete any stray "
                "cell far from the table, or save it as CSV."
            )
    return rows


def _sheets(data: Any, wanted: str | None, *, values: bool) -> dict[str, list[tuple[Any, ...]]]:
    """The rows of the wanted sheet or of all visible ones; ``values`` gives the results of formulas."""
    try:
        with zipfile.ZipFile(data) as archive:  # No member gives more than the size that it states.
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InvalidInputError(
                    f"The archive unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; give a CSV file."
                )
        import openpyxl

        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles, which do not matter here.
            book = openpyxl.load_workbook(data, read_only=True, data_only=values)
            names = [sheet.title for sheet in book.worksheets]
            if wanted is None:
                chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or [book.worksheets[0]]
            elif (position := find_column(wanted, names)) is not None:
                chosen = [book.worksheets[position]]
            else:
                raise InvalidInputError(f"There is no sheet {wanted!r}. The sheets are {listed(names)}.")
            return {sheet.title: _rows(sheet) for sheet in chosen}
    except InvalidInputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, ValueError, SyntaxError) as error:
        raise InvalidInputError(
            "This is no readable xlsx workbook. Unpack a zip archive; save xls, ods or a locked workbook as xlsx."
        ) from error
