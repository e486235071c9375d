"""A sheet of an xlsx workbook, as the text of a CSV file."""

import csv
import io
import warnings
import zipfile
import zlib
from datetime import datetime, time
from typing import Any

from optclass.core.errors import InvalidInputError
from optclass.io.cells import decimal_mark, find_column, listed
from optclass.io.source import tidy

MAX_UNPACKED_BYTES = 10**9
MAX_CELLS = 40_000_000
_MAX_ROWS = 2**20  # The format's own limit.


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
    rows = sheets[name]
    formulas = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if _is_formula(cell)]
    if formulas:
        rows = _sheets(data, name, values=True)[name]
        if all(j >= len(rows[i]) or rows[i][j] is None for i, j in formulas):
            raise InvalidInputError(
                f"The formulas of sheet {name!r} have no stored results (row {formulas[0][0] + 1} has one). "
                "Open the workbook in a spreadsheet program and save it."
            )
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    mark = decimal or decimal_mark(cell for row in rows for cell in row if isinstance(cell, str))
    lines = (row and [*(_cell(cell, mark) for cell in row), *[""] * (width - len(row))] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(lines)
    return tidy(text.getvalue()), mark


def _is_formula(cell: Any) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _cell(cell: Any, decimal: str | None) -> Any:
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
            end = (
                len(row) if row[-1] is not None else max((j for j, c in enumerate(row, 1) if c is not None), default=0)
            )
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
