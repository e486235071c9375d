import bz2

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from optclass import InvalidInputError, read_table
from optclass.io import Schema, TableReader

CLEAN = "+1 1:0.5 3:-2\n-1 2:4\n-1\n+1 3:1e-3\n"
SAME = {
    "clean": CLEAN,
    "compressed": bz2.compress(CLEAN.encode()),
    "comments": "# made by hand\n\n" + CLEAN.replace("\n", " # 7:7\n"),
    "queries": CLEAN.replace("1 ", "1 qid:4 "),
    "tabs and windows line ends": CLEAN.replace(" ", "\t").replace("\n", " \r\n"),
}
FITTED = Schema(("f1", "f2", "f3"), "class", {})


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_value_stands_in_the_column_of_its_index(write, content):
    X, y = read_table(write(content, "no-suffix"))
    assert X.to_dict("list") == {"f1": [0.5, 0, 0, 0], "f2": [0, 4, 0, 0], "f3": [-2, 0, 0, 0.001]}
    assert (y.name, y.tolist()) == ("class", [1, -1, -1, 1])


@pytest.mark.parametrize("zero_based", [True, False])
def test_what_scikit_learn_writes_comes_back_in_any_number_of_blocks(tmp_path, small_blocks, zero_based):
    matrix = np.tril(np.random.default_rng(0).integers(0, 9, (40, 30))) / 4
    matrix[0], matrix[-1] = 0, 1
    dump_svmlight_file(matrix, np.arange(40) % 3, path := str(tmp_path / "t.txt"), zero_based=zero_based)
    X, y = read_table(path)
    np.testing.assert_array_equal(X, matrix)
    assert y.tolist() == [i % 3 for i in range(40)]


@pytest.mark.parametrize(
    "text, given",
    [
        ("1 2:7\n", {"schema": FITTED}),
        ("2:7\n", {"schema": FITTED}),
        ("1 2:7 9:1\n", {"schema": FITTED}),
        ("1 1:7\n", {"schema": Schema(("f0", "f1", "f2"))}),
        ("1 2:7\n", {"n_features": 3}),
        ("1 0:0 1:7\n", {"n_features": 3}),
    ],
)
def test_a_file_to_predict_lines_up_with_the_fitted_columns(write, text, given):
    assert TableReader(write(text), **given).read().X.to_numpy().tolist() == [[0, 7, 0]]


@pytest.mark.parametrize(
    "text, given, message",
    [
        (CLEAN + "1 3:1 2:1\n" + CLEAN, {}, "Line 5 is no LIBSVM row.*sorted"),
        (CLEAN + "1 2:x\n", {}, "Line 5 is no LIBSVM row"),
        ("1,2 1:1 2:1\n", {}, "Line 1 .*one number for the class"),
        ("1 2000000:1\n", {}, "higher than 1,000,000"),
        ("1 900000:1\n" * 200, {}, "more than 100,000,000 cells"),
        ("1 0:1\n", {"schema": FITTED}, "start at 0, but the model's start at 1"),
        ("1 4:1\n", {"n_features": 3}, "from 1 to 4, but the model takes 3"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_fault_is_named(write, text, given, message):
    with pytest.raises(InvalidInputError, match=message):
        TableReader(write(text), **given).read()


def test_times_of_day_are_no_pairs(read):
    assert read("1 12:30 p\n2 13:45 q\n3 13:45 q\n")[0]["x1"].tolist() == ["12:30", "13:45", "13:45"]


def test_words_for_classes_are_refused_and_not_read_as_a_table_of_labels(read):
    with pytest.raises(InvalidInputError, match=r"Line 1 is no LIBSVM row.*one number for the class"):
        read("spam 1:0.5 3:1\nham 1:2 3:1\n" * 5)
