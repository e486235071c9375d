"""What in a table is no data, or no number: totals, identifiers and codes. And which column is the class."""

import numpy as np
import pandas as pd
import pytest

from optclass import InvalidInputError

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "site": np.repeat(["north", "south", "east"], 10),
        "size": RANDOM.normal(5, 2, 30).round(2),
        "visits": RANDOM.integers(0, 90, 30),
        "class": RANDOM.choice(["yes", "no"], 30),
    }
)


def csv(*parts, **columns):
    return pd.concat(parts or [DATA]).assign(**columns).to_csv(index=False)


def summary(rows, statistic, **labels):
    return pd.DataFrame([rows[["size", "visits"]].agg(statistic).round(2).to_dict() | labels])


GROUPS = [rows for _, rows in DATA.groupby("site", sort=False)]
WITH_SUMMARIES = {
    "label in the first column": csv(DATA, summary(DATA, "sum", site="Total")),
    "label in the class column": csv(DATA, summary(DATA, "sum", **{"class": "TOTAL:"})),
    "label among the numbers": csv(DATA, summary(DATA, "sum", size="Sum")),
    "no label": csv(DATA, summary(DATA, "sum")),
    "short row": csv() + "Total,30\n",
    "on top": csv(DATA[:0], summary(DATA, "sum", site="Grand total"), DATA),
    "several": csv(DATA, *(summary(DATA, name, site=name) for name in ("sum", "mean", "std", "max"))),
    "subtotals": csv(
        *(part for rows in GROUPS for part in (rows, summary(rows, "sum", site=f"{rows.site.iloc[0]} Total"))),
        summary(DATA, "sum", site="Grand Total"),
    ),
    "means of groups": csv(*(part for rows in GROUPS for part in (rows, summary(rows, "mean", site="Average")))),
}


@pytest.mark.parametrize("options", [{}, {"drop": "site"}], ids=["all", "label not read"])
@pytest.mark.parametrize("text", WITH_SUMMARIES.values(), ids=WITH_SUMMARIES)
def test_rows_that_sum_up_others_are_left_out_with_a_note(read, caplog, text, options):
    X, y = read(text, **options)
    assert "sum up other rows" in caplog.text
    pd.testing.assert_frame_equal(X.join(y), pd.concat(read(csv(), **options), axis=1))


@pytest.mark.parametrize("label", ["average", "total", "Total loss", "max"])
def test_such_a_word_is_an_ordinary_label_where_nothing_adds_up(read, label):
    sites = ["poor", "good", label] * 10
    assert read(csv(site=sites))[0]["site"].tolist() == sites


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("label", ["average", "total"])
def test_grades_and_flags_that_add_up_by_chance_are_data(read, label, seed):
    grade, flag = np.random.default_rng(seed).integers(0, [[3], [2]], (2, 40))
    text = pd.DataFrame({"site": np.array(["poor", label, "good"])[grade], "a": grade + 1, "b": flag, "class": "p"})
    assert len(read(csv(text))[0]) == len(read(csv(text.drop(columns="b")))[0]) == 40


def test_a_last_total_that_does_not_add_up_is_refused_unless_it_is_declared_a_category(read, small_blocks):
    text = csv(DATA, summary(DATA[:7], "sum", site="Total"))
    with pytest.raises(InvalidInputError, match=r"'Total' in column 'site'.*--categorical 'site'"):
        read(text)
    assert len(read(text, categorical="site")[0]) == 31


def test_a_note_below_the_table_is_no_row_even_if_a_spreadsheet_pads_it(read):
    with pytest.raises(InvalidInputError, match=r"nothing but 'Source: a survey'.*--categorical 'site'"):
        read(csv() + ",,,\nSource: a survey,,,\n")
    assert len(read(csv() + "far west,,,\n", categorical="site")[0]) == len(read(csv() + "east,,,\n")[0]) == 31


IDENTIFIERS = {
    "Id": range(1, 31),
    "PassengerId": RANDOM.permutation(900)[:30],
    "patient_id": 10**12 + 7 * np.arange(30),
    "Sample code number": [*range(500, 790, 10), 500],
    "Unnamed: 0": range(0, 60, 2),
    "ID": [f"{i:04}" for i in range(30)],
    "n": RANDOM.permutation(30),
    "ticket": range(1001, 1031),
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_an_identifier_is_left_out_with_a_note_unless_it_is_asked_for(read, caplog, name):
    text = pd.DataFrame({name: IDENTIFIERS[name]}).join(DATA).to_csv(index=False)
    assert list(read(text)[0]) == ["site", "size", "visits"]
    assert f"{name!r} numbers or identifies" in caplog.text
    for options in ({"keep_identifiers": True}, {"numeric": name}, {"categorical": name}):
        assert name in read(text, **options)[0]


@pytest.mark.parametrize(
    "name, values",
    [("year", range(1990, 2020)), ("income", range(0, 900, 30)), ("store_id", [1, 2, 3] * 10), ("acid", range(5, 35))],
)
def test_other_whole_numbers_stay(read, name, values):
    assert name in read(pd.DataFrame({name: values}).join(DATA).to_csv(index=False))[0]


@pytest.mark.parametrize("end", ["", ",,\n"], ids=["regular", "irregular"])
@pytest.mark.parametrize(
    "labels",
    [
        ["038", "0380", "380"],
        ["01", "02", "10"],
        ["1.1", "1.10", "2"],
        ["1e3", "1000", "5"],
        ["1" * 17, "1" * 16 + "2"],
    ],
    ids=str,
)
def test_classes_that_numbers_would_merge_or_respell_stay_as_written(read, labels, end):
    assert read("a,class\n" + "".join(f"0.5,{label}\n" for label in labels) + end)[1].tolist() == labels


def test_a_whole_class_in_two_spellings_is_asked_about(read):
    text = "a,class\n0.5,1\n0.5,1.0\n0.5,+1\n0.5,2\n"
    with pytest.raises(InvalidInputError, match=r"both '1' and '1.0'.*--merge-spellings.*--categorical"):
        read(text)
    assert read(text, merge_spellings=True)[1].tolist() == [1, 1, 1, 2]
    assert read(text.replace("1.0", "1"))[1].tolist() == [1, 1, 1, 2]


def test_classes_that_meet_only_in_a_later_block_are_not_merged(read, small_blocks):
    with pytest.raises(InvalidInputError, match="both '38' and '038'"):
        read("a,class\n" + "0.5,38\n" * 200 + "0.5,038\n")


def test_codes_with_leading_zeros_are_categories_unless_they_are_declared_numbers(read):
    text = "zip,size,class\n" + "2134,00.5,p\n" * 99 + "02134,1,q\n-,1,q\n"
    X, _ = read(text)
    assert (X["zip"].value_counts().to_dict(), X["size"][0]) == ({"2134": 99, "02134": 1}, 0.5)
    assert read(text, numeric="zip")[0]["zip"].dropna().unique().tolist() == [2134]
    assert read("code,class\n038.1,p\n38.1,q\n")[0]["code"].tolist() == ["038.1", "38.1"]


FLAG, THREE, SIZE = [0, 1] * 15, ["S", "C", "Q"] * 10, DATA["size"]


@pytest.mark.parametrize(
    "columns, target",
    [
        ({"ill": FLAG, "size": SIZE, "grade": [*range(10)] * 3}, None),
        ({"ill": FLAG, "size": SIZE, "smoker": FLAG[::-1]}, None),
        ({"size": SIZE, "Diagnosis": THREE, "smoker": FLAG}, None),
        ({"Id": range(30), "Survived": FLAG, "site": THREE, "port": THREE}, None),
        ({"class": THREE, "size": SIZE, "target": FLAG}, None),
        ({"smoker": FLAG, "size": SIZE, "outcome": FLAG}, "outcome"),
        ({"sex": FLAG, "size": SIZE, "ill": FLAG}, "ill"),
        ({"smoker": FLAG, "size": SIZE, "port": THREE}, "port"),
        ({"a": FLAG, "b": FLAG, "c": FLAG}, "c"),
        ({"Id": range(30), "ill": FLAG, "size": SIZE}, "ill"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else value,
)
def test_of_two_likely_class_columns_the_user_chooses(read, columns, target):
    text = pd.DataFrame(columns).to_csv(index=False)
    if target:
        assert read(text)[1].name == target
    else:
        with pytest.raises(InvalidInputError, match=r"--target. It could be '\w+' or '\w+'"):
            read(text)
