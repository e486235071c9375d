import datetime
import io

import openpyxl
import pytest

from optclass import InvalidInputError

TABLE = [["size", "day", "class"], [0.1 + 0.7, datetime.datetime(2020, 1, 2), "Málaga"], [None, None, "b, c"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TABLE},
        {"cover": [["About this file"]], "data": TABLE},
        {"data": [["Title"], [], *([None, *row] for row in TABLE)]},
    ],
    ids=["plain", "cover sheet", "title and margin"],
)
def test_the_table_in_a_workbook_is_found(read, sheets):
    X, y = read(workbook(**sheets))
    assert X.iloc[0].tolist() == [0.1 + 0.7, "2020-01-02"]
    assert X.iloc[1].isna().all()
    assert y.tolist() == ["Málaga", "b, c"]


def test_numbers_stored_as_text_with_decimal_commas_join_real_ones(read):
    X, _ = read(workbook(data=[["a", "class"], ["1,5", "p"], [1.234, "q"]]))
    assert X["a"].tolist() == [1.5, 1.234]


def test_a_formatted_cell_far_away_adds_no_rows_or_columns(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=TABLE)))
    book["data"]["XFD20000"].number_format = "0.0"
    book.save(file := io.BytesIO())
    assert read(file.getvalue())[0].shape == (2, 2)


def test_of_two_tables_one_must_be_chosen(read):
    content = workbook(train=TABLE, test=TABLE[:2])
    with pytest.raises(InvalidInputError, match=r"'train', 'test'.*--sheet"):
        read(content)
    with pytest.raises(InvalidInputError, match="no sheet 'other'"):
        read(content, sheet="other")
    assert len(read(content, sheet="Test")[0]) == 1


@pytest.mark.parametrize(
    "content, message",
    [
        (workbook(data=[["a", "class"], ["=1+1", "p"], [2, "q"]]), "no stored results"),
        (workbook(data=[["a", "class"], [1, "p"], [2, "p"], ["two", "q"]]), "line 4 has 'two'"),
        (workbook(data=[]), "empty"),
        (workbook(data=TABLE)[:900], "no readable xlsx"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "save xls"),
    ],
    ids=["formula", "word", "empty", "cut short", "xls"],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


def merged(rows, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(workbook(cover=[["About"]], data=rows)))
    for cells in ranges:
        book["data"].merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


NAMES, ROWS = ["site", "a", "b", "class"], [["n", 1, 1, "p"], ["n", 2, 3, "p"], ["s", 4, 4, "q"]]
SAME = {
    "down": ([NAMES, *ROWS], "A2:A3", "D2:D3"),
    "across": ([NAMES, *ROWS], "B2:C2", "B4:C4"),
    "title": ([["Survey"], NAMES, *ROWS], "A1:D1"),
    "group names": ([["site", "Sizes", None, "class"], NAMES, *ROWS], "A1:A2", "B1:C1", "D1:D2"),
    "tall header": ([NAMES, [], *ROWS], *(f"{column}1:{column}2" for column in "ABCD")),
    "wide column": ([NAMES, *ROWS], *(f"D{row}:E{row}" for row in range(1, 5))),
    "banner and footnote": ([NAMES, *ROWS[:2], ["South"], ROWS[2], ["Source: us"]], "A4:D4", "A6:D6"),
    "sums": ([NAMES, *ROWS, ["Everyone", "=SUM(B2:B4)", "=SUM(C$2:C$4)"]],),
    "means": ([NAMES, *ROWS, [None, "=AVERAGE(B2:B4)"]],),
    "typed total": ([NAMES, *ROWS, [None, 7, 8, "Total"]],),
}


@pytest.mark.parametrize("sheet", SAME.values(), ids=SAME)
def test_merged_cells_and_totals_give_the_plain_table(read, sheet):
    X, y = read(merged(*sheet))
    assert ([*X, y.name], X.join(y).to_numpy().tolist()) == (NAMES, ROWS)


def test_a_merged_name_tells_its_columns_apart(read):
    assert list(read(merged([NAMES, *ROWS], "B1:C1"))[0]) == ["site", "a", "a 2"]
    groups = [["before", None, "after", None, "class"], ["x", "y", "x", "y"], [1, 2, 3, 4, "p"]]
    assert list(read(merged(groups, "A1:B1", "C1:D1", "E1:E2"))[0]) == ["before x", "before y", "after x", "after y"]
