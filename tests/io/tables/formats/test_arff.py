import gzip
import re

import arff
import numpy as np
import pandas as pd
import pytest

from optclass import InvalidInputError, read_table
from optclass.io import TableReader

HEADER = """% A comment, with @data in it
@RELATION 'a test'

@attribute size REAL % trailing comment
@Attribute 'shoe count' integer [1,10]
@attribute colour { red, 'dark blue',
   NA }
@attribute class{0,1,2}
@DATA
"""
BAGS = """@relation r
@attribute id {a,b}
@attribute bag relational
  @attribute f numeric
  @attribute k {x,y}
  @attribute note string
@end bag
@attribute class {p,q}
@data
"""
DENSE = "1.5,2,red,1\n0,?,'dark blue',0\n-3e2,0,NA,1\n"
SAME = {
    "dense": DENSE,
    "spaces": DENSE.replace(",", " , "),
    "tabs": DENSE.replace(",", "\t"),
    "no commas": DENSE.replace(",", " "),
    "commas and spaces": DENSE.replace(",", " ", 1),
    "comments": "% first\n" + DENSE.replace("\n", " % why\n\n%\n"),
    "double quotes": DENSE.replace("'", '"'),
    "both quotes": DENSE.replace("red", '"red"'),
    "no quotes": DENSE.replace("'", ""),
    "trailing commas": DENSE.replace("\n", ",\n"),
    "sparse": "{0 1.5, 1 2, 3 1}\n{1 ?, 2 'dark blue'}\n{0 -3e2,2 NA,3 1}\n",
    "weights of one": DENSE.replace("\n", ", {1}\n"),
}


@pytest.mark.parametrize("rows", SAME.values(), ids=SAME)
def test_every_way_to_write_rows_gives_the_same_table(read, rows):
    X, y = read(HEADER + rows)
    colours = pd.Categorical(["red", "dark blue", "NA"], ["red", "dark blue", "NA"])
    expected = pd.DataFrame({"size": [1.5, 0, -300], "shoe count": [2, np.nan, 0], "colour": colours})
    pd.testing.assert_frame_equal(X, expected)
    assert (y.tolist(), list(y.cat.categories)) == (["1", "0", "1"], ["0", "1", "2"])


def test_quoted_names_and_values_are_read_as_written(read):
    values = r"""'a,b' 'it\'s' "x\ty" "x y" '?' '50%' '{c}' 'back\\slash' 01 1 Yes yes""".replace("x y", "x_y").split()
    values = [value.replace("x_y", "x y") for value in values]
    text = f'@relation r\n@attribute "it\'s, a name" {{{",".join(values)}}}\n@attribute c {{p}}\n@data\n'
    written = ["a,b", "it's", "x\ty", "x y", "?", "50%", "{c}", "back\\slash", "01", "1", "Yes", "yes"]
    assert read(text + "".join(f"{value},p\n" for value in values))[0]["it's, a name"].tolist() == written
    for value, label in zip(values, written, strict=True):
        assert read(f"{text}{value},p\n")[0].iloc[0, 0] == label


def test_strings_are_categories_and_dates_are_seconds(read):
    X, _ = read(
        "@relation r\n@attribute s string\n@attribute iso date\n"
        "@attribute d date \"dd/MM/yyyy 'at' HH:mm\"\n@attribute c {p}\n@data\n"
        "'some text',1970-01-01T00:01:00,'02/01/1970 at 00:00',p\n?,?,?,p\n"
    )
    assert X.iloc[0].tolist() == ["some text", 60, 86400]
    assert X.iloc[1].isna().all()


def test_a_bag_becomes_its_size_statistics_and_counts(read):
    rows = [r"a,'1,x,s\n4,y,\'t u\',{2}\n?,x,s',p", r'b,"{0 5}",q', "a,?,p", "{0 b}"]
    X, y = read(BAGS + "\n".join(rows))
    assert list(X) == ["id", "bag.size", *(f"bag.f.{s}" for s in ("mean", "std", "min", "max")), "bag.k=x", "bag.k=y"]
    expected = [[4, 3, np.sqrt(2), 1, 4, 2, 2], [1, 5, 0, 5, 5, 1, 0], [np.nan] * 7, [0, *[np.nan] * 4, 0, 0]]
    np.testing.assert_allclose(X.iloc[:, 1:], expected)
    assert y.tolist() == ["p", "q", "p", "p"]


def test_a_bag_in_a_bag_is_summed_up_twice(read):
    header = "@attribute o relational\n@attribute i relational\n@attribute f real\n@end i\n@end o\n@attribute c {p}\n"
    X, _ = read(header + "@data\n" + r"'\'1\\n3\'\n\'8\'',p")
    assert X.loc[0, ["o.size", "o.i.size.max", "o.i.f.mean.mean", "o.i.f.max.min"]].tolist() == [2, 2, 5, 3]


def test_weights_of_attributes_octal_escapes_and_strings_left_out(read):
    X, _ = read(
        "@relation r\n@attribute n real {2}\n@attribute d date {0.5}\n@attribute s string\n"
        "@attribute c {p, % the first\n q} {3}\n@data\n{1 1970-01-02T00:00:00, 2 '\\101\\tb'}\n{0 2, 3 q}\n"
    )
    assert X.to_numpy().tolist() == [[0, 86400, "A\tb"], [2, 0, ""]]


def test_row_weights_are_returned_and_never_dropped_in_silence(write):
    path = write(HEADER + "1,2,red,1,{2.5}\n{0 1},{0}\n1,2,red,0\n")
    assert TableReader(path).read().weights.tolist() == [2.5, 0, 1]
    with pytest.warns(UserWarning, match="weights"):
        read_table(path)


@pytest.mark.parametrize(
    "text, message",
    [
        (HEADER + DENSE + "1,2,green,1\n", "Line 13: 'green' is not among the values declared for 'colour'"),
        (HEADER + DENSE + "big,2,red,1\n", "Line 13: 'size' is declared numeric, but has 'big'"),
        (HEADER + DENSE + "1,2,red\n", "Line 13: there are 3 values for 4"),
        (HEADER + DENSE + "?,2,red\n", "Line 13: there are 3 values for 4"),
        (HEADER + "1,2,red,1,1\n" + DENSE, "Line 10: there are 5 values for 4"),
        (HEADER + "{4 1}\n", "position '4'"),
        (HEADER + "{0 1\n", "sparse row"),
        (HEADER + "1,2,red,1,{-1}\n", "weight is '-1'"),
        (HEADER, "no rows"),
        (HEADER.replace("@DATA", ""), "not followed by a line @data"),
        (HEADER.replace("REAL", "money") + DENSE, "Line 4: 'size' has the type 'money'"),
        (HEADER.replace("2}", "2") + DENSE, "no closing brace"),
        (HEADER.replace("REAL", "relational") + DENSE, "'size' is not closed by a line @end"),
        (HEADER + "{0 1, 0 2}\n", "position 0 is given twice"),
        (BAGS + "a,'1,x,s\\n2,z,s',p\n", "Line 10: in the bag 'bag', 'z' is not among"),
        (HEADER.replace("colour", "size") + DENSE, "More than one column"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_named_with_its_line(read, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text)


def test_the_reference_sets_agree_with_liac_arff(shared):
    paths = sorted((shared / "data").glob("*/*.arff.gz"))
    assert len(paths) == 33
    for path in paths:
        text = gzip.decompress(path.read_bytes()).decode("latin-1").replace("\r", "")
        oracle = arff.loads(re.sub(r"(?im)^(@attribute.*\s)integer.*$", r"\1real", text))
        expected = pd.DataFrame(oracle["data"], columns=[name for name, _ in oracle["attributes"]])
        X, y = read_table(path)
        assert y.name == expected.columns[0 if path.name.startswith(("wine", "kdd")) else -1]
        assert list(y.cat.categories) == dict(oracle["attributes"])[y.name]
        table = X.join(y)
        pd.testing.assert_frame_equal(table, expected[table.columns].astype(table.dtypes))


def test_adult_has_its_missing_cells(shared):
    X, y = read_table(shared / "data/mixed/adult.csv.gz")
    assert (X.shape, X.isna().sum().sum(), list(y.cat.categories)) == ((48842, 14), 6464, ["<=50K", ">50K"])


KEEL = """@relation t
@attribute a real[-4.0,4.0]
@attribute ill {yes, no}
@attribute unused integer [0, 9]
@attribute sky{sun,rain}
@inputs a, sky
@outputs ill
@data
1.5, yes, 1, sun
<null>, no, 2, <null>
"""


@pytest.mark.parametrize("text", [KEEL, KEEL.replace("puts", "put"), KEEL.replace("sun\n", "sun % why\n")])
def test_keel_names_the_features_and_the_class(read, text):
    X, y = read(text)
    assert (X.iloc[0].to_dict(), y.name, y.tolist()) == ({"a": 1.5, "sky": "sun"}, "ill", ["yes", "no"])
    assert X.iloc[1].isna().all()


def test_of_several_keel_outputs_one_is_chosen_and_none_is_a_feature(read):
    text = KEEL.replace("@inputs a, sky\n@outputs ill", "@outputs ill, sky")
    with pytest.raises(InvalidInputError, match="outputs 'ill', 'sky'; choose one with --target"):
        read(text)
    assert list(read(text, target="sky")[0]) == ["a", "unused"]
