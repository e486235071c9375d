import bz2
import gzip
import lzma
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optclass import InvalidInputError, read_table

CLEAN = """âge,income,city,class
39,77516.5,Málaga,yes
50,1200.25,New York,no
38,-1.825,Málaga,no
53,,Zürich,yes
28,338409,New York,yes
"""
HEADER, ROWS = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
X_CLEAN = pd.DataFrame(
    {
        "âge": [39.0, 50, 38, 53, 28],
        "income": [77516.5, 1200.25, -1.825, np.nan, 338409],
        "city": pd.Categorical(["Málaga", "New York", "Málaga", "Zürich", "New York"]),
    }
)
Y_CLEAN = pd.Series(["yes", "no", "no", "yes", "yes"], dtype="category", name="class")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("New York", '"New York"').replace(",,", ",?,").replace(",", "   "),
    "decimal commas": SEMICOLONS,
    "decimal commas in windows-1252": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": SEMICOLONS.replace("77516", "77.516").replace("338409", "338.409"),
    "thousands spaces": SEMICOLONS.replace("77516", "77\u202f516"),
    "thousands commas": CLEAN.replace("77516.5", '"77,516.5"').replace("338409", '"338,409"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "spaces around cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "empty rows": CLEAN.replace("\n50", "\n\n,,,\n   \n50") + ",,,\n\n",
    "rule under the header": f"{HEADER}\n-,-,,\n{ROWS}",
    "title": "Customers in 2020\n\n" + CLEAN,
    "title padded by a spreadsheet": "Customers,,,\n,,,\n" + CLEAN,
    "export details": "Exported by,the shop\nRows,5\n" + CLEAN,
    "padded export details": "Exported by,the shop,,\nRows,5,,\n" + CLEAN,
    "comments": "# One, two, three, four\n# Five\n" + CLEAN,
    "comment as wide as the table": "# One, two, three, four\n" + CLEAN,
    "header as a comment": "# Made by savetxt\n# " + CLEAN,
    "group names": "person,,place,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "separator after each line": each_line(lambda line: line + ","),
    "separator after each row": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "empty first column": each_line(lambda line: "," + line),
    "index of a data frame": X_CLEAN.join(Y_CLEAN).to_csv(),
    "row names of R": X_CLEAN.join(Y_CLEAN).to_csv(sep="\t", index_label=False),
    "row names of R with commas": X_CLEAN.join(Y_CLEAN).to_csv(index_label=False),
    "row names of R with semicolons": X_CLEAN.join(Y_CLEAN).to_csv(sep=";", decimal=",", index_label=False),
    "single quotes": X_CLEAN.join(Y_CLEAN).to_csv(index=False, quotechar="'", quoting=1),
    "single quotes of Weka": CLEAN.replace("New York", "'New York'"),
    **{
        f"missing as {mark}": CLEAN.replace(",,", f",{mark},")
        for mark in ("?", "NA", "n/a", "NaN", "null", "#N/A", "-")
    },
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content):
    X, y = read(content)
    pd.testing.assert_frame_equal(X, X_CLEAN)
    pd.testing.assert_series_equal(y, Y_CLEAN)


@pytest.mark.parametrize("top", ["", "A title\n"])
def test_a_file_without_a_header_loses_no_row(read, top):
    X, y = read(top + ROWS)
    pd.testing.assert_frame_equal(X, X_CLEAN.set_axis(["x0", "x1", "x2"], axis=1))
    assert y.tolist() == Y_CLEAN.tolist()


@pytest.mark.parametrize(
    "text, names, rows",
    [
        (",2,a\n1,3,b\n2,4,a\n", ["x0", "x1"], 3),
        ("1,,,,a\n1,3,4,5,b\n2,4,5,6,a\n", ["x0", "x1", "x2", "x3"], 3),
        ("y,n,a\nn,n,b\ny,y,a\n", ["x0", "x1"], 3),
        ("wind,sky,play\nweak,sun,yes\nstrong,sun,no\n", ["wind", "sky"], 2),
        ("0,1,target\n1.5,2,0\n2.5,3,1\n", ["0", "1"], 2),
        ("0,1,2\n1.5,2,0\n2.5,3,1\n", ["0", "1"], 2),
        ("4,5,6,7,8,kind\n" + "1,2,1,2,1,a\n2,3,1,1,1,b\n" * 3, list("45678"), 6),
        ("a,,class\n1,2,p\n3,4,q\n", ["a", "x1"], 2),
        ("# of rooms,area,class\n1,2,p\n3,4,q\n", ["# of rooms", "area"], 2),
        ("size,class\n1,p\n", ["size"], 1),
    ],
)
def test_the_header_is_told_from_the_rows(read, text, names, rows):
    X, _ = read(text)
    assert (list(X), len(X)) == (names, rows)


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "empty"),
        ("\n ,\n", "empty"),
        (HEADER, "no rows"),
        ("class\na\nb\n", "at least one other"),
        (
            CLEAN.replace("1200.25", "abut 12"),
            "'income' holds numbers, but line 3 has 'abut 12'.*--missing.*--categorical",
        ),
        (CLEAN.replace("39", "old"), "'âge' holds numbers, but line 2 has 'old'"),
        (CLEAN.replace("39", "True"), "'âge' holds numbers, but line 2 has 'True'"),
        (CLEAN.replace("338409", "#DIV/0!"), "line 6 has '#DIV/0!'"),
        ("a,class\n" + "lost,p\n" * 20 + "1,q\n2,q\n", "line 2 has 'lost'"),
        ("a b class\n 1 2 p\n3 4\n5 6 q\n", "Line 3 has 2 cells"),
        ("price,class\n$5,a\n$7,b\n", "line 2 has '\\$5'"),
        (f"{HEADER}\nyears,euros,,\n{ROWS}", "line 2 has 'years'"),
        (CLEAN + CLEAN, "line 7 has 'âge'"),
        (CLEAN.replace("New York,no", "no"), "Line 3 has 3 cells, but the table has 4"),
        (CLEAN.replace("New York,no", "New,York,no"), "Line 3 has 5 cells"),
        (CLEAN.replace("Málaga,yes", "Málaga,yes,no"), "Line 2 has 5 cells"),
        (CLEAN + "12,3", "Line 7 has 2 cells"),
        ("a,b,class\n1,5,2,5,p\n3,5,4,5,q\n", "Line 1 has 3 cells and line 2 has 5"),
        (CLEAN.replace("York,no", 'York,"no'), "line 3 has no end"),
        ("a;class\n1,234;p\n5,678;q\n", "'1,234' on line 2.*--decimal"),
        ("a;class\n1.234;p\n5.678;q\n", "'1.234' on line 2.*--decimal"),
        ("a;b;class\n1,5;2,5;p\n2,5;3.5;q\n", "line 3 has '3.5'"),
        (CLEAN.replace("York,yes", "York,Yes"), "both 'yes' and 'Yes'.*--merge-spellings"),
        (CLEAN.replace("-1.825,Málaga", "1,Malaga"), "both 'Malaga' and 'Málaga'"),
        ("a,a,class\n1,2,p\n", "More than one column is called 'a'"),
        ("0,1,2\n1,2,0\n2,3,1\n", "Line 1 could hold column names or data.*--header"),
        ("a,b\n1.5,2.5\n3.5,4.5\n", "not clear which column holds the class.*--target"),
        ('[{"a": 1, "class": "p"}]', "JSON"),
        (bytes(range(256)) * 4, "not a text file"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(InvalidInputError, match=f"table.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    "content, options, column",
    [
        ("a;class\n1,234;p\n5,678;q\n", {"decimal": ","}, [1.234, 5.678]),
        ("a;class\n1,234;p\n5,678;q\n", {"decimal": "."}, [1234, 5678]),
        ("a,class\n1,p\nlost,q\n", {"missing": "lost"}, [1, None]),
        ("a,class\n1,p\n-999,q\n", {"missing": [-999]}, [1, None]),
        ("a,class\nN/A,p\nlost,q\n", {"missing": "lost", "categorical": "a"}, ["N/A", None]),
        ("a,class\n01,p\n1,q\n5more,q\n", {"categorical": ["A"]}, ["01", "1", "5more"]),
        ("a,class\nAa,p\nAA,q\nAA,q\n", {"merge_spellings": True}, ["AA", "AA", "AA"]),
        ("a,class\nAa,p\nAA,q\nAA,q\n", {"merge_spellings": False}, ["Aa", "AA", "AA"]),
        ("0,1,2\n1,2,0\n2,3,1\n", {"header": False}, [0, 1, 2]),
        ("0,1,2\n1,2,0\n2,3,1\n", {"header": True}, [1, 2]),
        ("150,4\n1,2,p\n3,4,q\n", {"skip_rows": 1}, [1, 3]),
        ("a:class\n1:p\n2:q\n", {"separator": ":"}, [1, 2]),
        ("id,a,class\n1,5,p\n2b,6,q\n", {"drop": ["id"]}, [5, 6]),
        ("a,class\nда,p\nнет,q\n".encode("cp1251"), {"encoding": "cp1251"}, ["да", "нет"]),
    ],
)
def test_an_option_settles_the_doubt(read, content, options, column):
    X, _ = read(content, **options)
    assert [None if pd.isna(cell) else cell for cell in X.iloc[:, 0]] == column


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "kind"}, "no column 'kind'.*'âge', 'income'"),
        ({"drop": ["id"]}, "no column 'id' to drop"),
        ({"encoding": "nonesuch"}, "unknown encoding"),
        ({"encoding": "ascii"}, "--encoding"),
        ({"decimal": ";"}, "decimal mark"),
        ({"separator": "::"}, "one character"),
        ({"header": 0}, "True or False"),
        ({"skip_rows": 99}, "empty"),
    ],
)
def test_a_bad_option_is_named(read, options, message):
    with pytest.raises(InvalidInputError, match=message):
        read(CLEAN, **options)


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InvalidInputError, match=f"{path.name}: .*give the path"):
            read_table(path)


def test_na_is_a_label_among_codes_and_classes_and_otherwise_missing(read):
    X, y = read("region,colour,pain,class\nNA,red,None,NA\nEU,NA,mild,-\nSA,blue,?,null\n")
    assert X["region"].tolist() == ["NA", "EU", "SA"]
    assert X["colour"].isna().tolist() == [False, True, False]
    assert X["pain"].tolist()[:2] == ["None", "mild"]
    assert y.tolist() == ["NA", "-", "null"]


@pytest.mark.parametrize(
    "text, target",
    [
        ("a,b,kind\n1.5,2,p\n2.5,3,q\n", "kind"),
        ("kind,a,b\n1,2,2.5\n2,3,1.5\n", "kind"),
        ("a,Label,b\n1,p,0\n2,q,1\n", "Label"),
        ("sex,a,ill\nm,1.5,0\nf,2.5,1\n", "ill"),
        ("a,kind,b\n1.5,p,0.5\n2.5,q,1.5\n", "kind"),
        ("a,kind,notes\n1.5,p,\n2.5,q,\n", "kind"),
    ],
)
def test_the_class_column_is_found(read, text, target):
    assert read(text)[1].name == target


def test_the_target_is_matched_in_any_case_and_whole_numbers_stay_integers(read):
    X, y = read("Has_Risk,a,class\n0,1.5,p\n1.0,2.5,q\n", target="has risk")
    assert (list(X), y.name, y.dtype, y.tolist()) == (["a", "class"], "Has_Risk", np.int64, [0, 1])


@pytest.mark.parametrize("label", ["µm ℃ №", "Рали", "漢字", "€5 ½", "👨‍🎨 ✅", 'a, "b"; c', "ÀÉÎÕÜ§¶"])
def test_text_in_utf8_is_read_as_written(read, label):
    frame = pd.DataFrame({"a": [1, 2], "class": [label, "other"]})
    assert read(frame.to_csv(index=False))[1].tolist() == [label, "other"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    numbers=st.lists(st.floats(allow_infinity=False), min_size=1, max_size=6),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", "."), (",", ",")]),
    quoting=st.sampled_from([0, 1]),
    careful=st.booleans(),
)
def test_every_float_comes_back_exactly(tmp_path_factory, numbers, style, quoting, careful):
    frame = pd.DataFrame({"a": [0.5, *numbers], "b": 0.25, "class": "p, q"})
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    text = frame.to_csv(index=False, sep=style[0], decimal=style[1], quoting=quoting)
    path.write_text(text + (style[0] * 2 if careful else ""))
    np.testing.assert_array_equal(read_table(path)[0]["a"], frame["a"])


def test_a_bare_na_among_quoted_labels_is_missing_and_a_quoted_one_is_a_label(read):
    X, y = read('"region","note","class"\n"NA","a,NA,b","p"\nNA,"5\\" disk",NA\n"EU","c","q"\n')
    assert X["note"].tolist() == ["a,NA,b", '5" disk', "c"]
    assert (X["region"].isna().tolist(), y.isna().tolist()) == ([False, True, False],) * 2
    assert read("a,class\n1,yes\n2,NA\n3,no\n")[1].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("options", [{}, {"header": True}])
@pytest.mark.parametrize("names", ["1234", "wxyz"])
@pytest.mark.parametrize("cells", [["1.5", "2.5"], ['"u"', '"v"']])
def test_r_names_no_column_of_row_names(read, names, cells, options):
    rows = "".join(f'"{name}",{cells[i % 2]},"{"pq"[i % 2]}"\n' for i, name in enumerate(names))
    X, y = read('"a","class"\n' + rows, **options)
    assert (list(X), y.tolist()) == (["a"], list("pqpq"))


@pytest.mark.parametrize(
    "rows, cells",
    [
        ("'a, b',p\n'it\\'s',q\n'5\\\" \\%',p\nplain,q\n", ["a, b", "it's", '5" %', "plain"]),
        ("O'Brien,p\n'90s,q\nthe 'best',p\n\"'x'\",q\n", ["O'Brien", "'90s", "the 'best'", "'x'"]),
        ("'tis,dogs'\nb,q\n", ["'tis", "b"]),
    ],
)
def test_single_quotes_around_a_cell_go_and_apostrophes_stay(read, rows, cells):
    assert read("a,class\n" + rows)[0]["a"].tolist() == cells


def test_an_accent_after_the_first_block_is_utf8(read, small_blocks):
    assert read("a,class\n" + "0.5,p\n" * 200 + "0.5,é\n")[1].iloc[-1] == "é"


def test_a_decimal_comma_below_the_first_rows_holds_for_every_column(read):
    X, _ = read("a\tb\tclass\n" + "1\t2\tp\n" * 99 + "1.234\t0,5\tq\n")
    assert X.iloc[-1].tolist() == [1234, 0.5]
