"""A sheet of an xlsx workbook, as the text of a CSV file."""

import csv
import io
import warnings
import zipfile
from datetime import datetime, time
from typing import Any

from optclass.core.errors import InvalidInputError
from optclass.io.cells import decimal_mark, find_column, listed
from optclass.io.source import tidy


def is_workbook(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a zip archive, as xlsx is, or an old Excel file."""
    return start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def sheet_text(data: bytes, sheet: str | None, decimal: str | None) -> tuple[str, Any]:
    """The named sheet or the only one that holds a table, with one line for each of its rows, and its decimal mark.

    Numbers are written with the mark that any numbers stored as text have.
    """
    sheets = _sheets(data, sheet, values=False)
    tables = [name for name, rows in sheets.items() if sum(len(row) - row.count(None) > 1 for row in rows) > 1]
    if len(tables) > 1:
        raise InvalidInputError(f"The sheets {listed(tables)} all hold tables; choose one with --sheet.")
    name = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]))
    rows = sheets[name]
    formulas = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if _is_formula(cell)]
    if formulas:
        rows = _sheets(data, name, values=True)[name]
        if all(rows[i][j] is None for i, j in formulas):
            raise InvalidInputError(
                f"The formulas of sheet {name!r} have no stored results (row {formulas[0][0] + 1} has one). "
                "Open the workbook in a spreadsheet program and save it."
            )
    # Cells that are formatted but empty can stretch a sheet to a million rows, or to thousands of columns.
    rows = [row if row.count(None) < len(row) else () for row in rows]
    width = max((max(j for j, cell in enumerate(row, 1) if cell is not None) for row in rows if row), default=0)
    text = io.StringIO()
    mark = decimal or decimal_mark(cell for row in rows for cell in row if isinstance(cell, str))
    lines = (row and [*(_cell(cell, mark) for cell in row[:width]), *[""] * (width - len(row))] for row in rows)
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


def _sheets(data: bytes, wanted: str | None, *, values: bool) -> dict[str, list[tuple[Any, ...]]]:
    """The rows of the wanted sheet or of all visible ones; ``values`` gives the results of formulas."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles, which do not matter here.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)
            names = [sheet.title for sheet in book.worksheets]
            if wanted is None:
                chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or [book.worksheets[0]]
            elif (position := find_column(wanted, names)) is not None:
                chosen = [book.worksheets[position]]
            else:
                raise InvalidInputError(f"There is no sheet {wanted!r}. The sheets are {listed(names)}.")
            for sheet in chosen:
                sheet.reset_dimensions()  # Some writers state a wrong size.
            return {sheet.title: list(sheet.iter_rows(values_only=True)) for sheet in chosen}
    except InvalidInputError:
        raise
    except (zipfile.BadZipFile, LookupError, OSError, ValueError, SyntaxError) as error:
        raise InvalidInputError(
            "This is no readable xlsx workbook. Unpack a zip archive; save xls, ods or a locked workbook as xlsx."
        ) from error
