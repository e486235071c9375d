import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from optclass import load, read_table, save
from optclass.baselines import NaiveBayes
from optclass.io.tables.cells import as_csv_text


@pytest.fixture
def expected(optclass):
    optclass("fit", "mixed.csv", "--model", "fisher", "-o", "m.json")
    return "".join(f"{label}\n" for label in load("m.json").predict(read_table("mixed.csv")[0]))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.drop(columns="kind").to_csv(index=False),
        lambda table: table.iloc[:, ::-1].assign(notes="1 or so").rename(columns=str.upper).to_csv(index=False),
        lambda table: table.assign(colour=table["colour"].str.title()).to_csv(sep=";", decimal=","),
        lambda table: table.to_csv(index=False, header=False),
        lambda table: table.drop(columns="kind").to_csv(index=False, header=False),
        lambda table: table.assign(kind="?").to_csv(index=False),
    ],
    ids=["no target", "other order", "spreadsheet", "no header", "neither", "unknown classes"],
)
def test_columns_are_matched_by_name_with_or_without_the_target(optclass, expected, change):
    Path("new.csv").write_text(change(pd.read_csv("mixed.csv")), encoding="utf-8")
    assert optclass("predict", "m.json", "new.csv")[:2] == (0, expected)


def test_each_row_alone_gets_its_label_though_its_cells_are_missing(optclass, expected):
    header, *rows = Path("mixed.csv").read_text(encoding="utf-8").splitlines()
    for row, label in zip(rows, expected.splitlines(), strict=True):
        if ",," in row:
            Path("one.csv").write_text(f"{header}\n{row}\n", encoding="utf-8")
            assert optclass("predict", "m.json", "one.csv").out == f"{label}\n"


def test_probabilities_and_accuracy(optclass, expected):
    run = optclass("predict", "m.json", "mixed.csv", "--probabilities", "-o", "p.csv")
    table, (X, y) = pd.read_csv("p.csv", dtype=object), read_table("mixed.csv")
    assert list(table) == ["predicted", "P(ash)", "P(oak)", "P(élan)"]
    np.testing.assert_array_equal(table.iloc[:, 1:].map(float), load("m.json").predict_proba(X))
    assert (run.out, run.err.split()[:2]) == ("", ["Accuracy", f"{load('m.json').score(X, y):.2%}"])


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("columns", [["length", "width"], ["length", "width", "kind"]])
def test_a_model_saved_from_python_works_too(optclass, as_array, columns):
    X, y = read_table("plain.csv")
    X = X.to_numpy() if as_array else X
    save(model := NaiveBayes().fit(X, y), "m.json")
    pd.read_csv("plain.csv")[columns].to_csv("new.csv", index=False)
    assert optclass("predict", "m.json", "new.csv")[1].split() == model.predict(X).tolist()
    assert optclass("verify", "m.json", "plain.csv").status == 0


def test_labels_stay_text_in_csv(optclass):
    Path("t.csv").write_text('x,class\n1,"a, ""b"""\n2,"a, ""b"""\n8,=SUM(A1)\n9,=SUM(A1)\n')
    optclass("fit", "t.csv", "--model", "fisher", "-o", "m.json")
    labels = pd.read_csv(io.StringIO(optclass("predict", "m.json", "t.csv").out), header=None)[0]
    assert labels.tolist()[1:3] == ['a, "b"', "'=SUM(A1)"]
    assert [as_csv_text(label) for label in ("+", "-1", "<=50K", "=")] == ["+", "-1", "<=50K", "="]


@pytest.mark.parametrize(
    "model, text, message",
    [
        ("m.json", "length,width,age\n1,2,3\n", "no column 'colour'"),
        ("m.json", "length,width,age,colour\n1,wide,3,red\n", "'width' holds numbers"),
        ("m.json", "length,width,age,colour\n1,inf,3,red\n", "infinite"),
        ("mixed.csv", "", "no saved model"),
        ("absent.json", "", "absent.json: No such file"),
        ("unfitted.json", "a,b\n1,2\n", "fitted"),
    ],
)
def test_bad_input_exits_with_2(optclass, expected, model, text, message):
    save(NaiveBayes(), "unfitted.json")
    Path("new.csv").write_text(text)
    status, out, err = optclass("predict", model, "new.csv")
    assert (status, out) == (2, "")
    assert message in err


def test_the_output_is_never_a_file_with_a_misleading_name(optclass):
    optclass("fit", "plain.csv", "--model", "fisher", "-o", "m.json")
    predict, before = ("predict", "m.json", "plain.csv"), set(Path().iterdir())
    assert optclass(*predict, "-o", "-") == optclass(*predict)
    for name in ("labels.xlsx", "labels.csv.gz"):
        status, _, err = optclass(*predict, "-o", name)
        assert (status, "writes plain CSV" in err) == (2, True)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("model", ["likelihood", "fisher", "naive-bayes"])
def test_a_flag_gives_the_same_labels_and_accuracy_in_any_spelling(optclass, model):
    rng = np.random.default_rng(0)
    ill, noise = rng.random(60) < 0.5, rng.normal(size=60).round(2)
    smokes = ill ^ (rng.random(60) < 0.1)
    spellings = [("True", "False"), ("1", "0"), ("TRUE", "FALSE"), ("1.0", "0.0"), ("yes", "no"), ("on", "off")]
    for number, words in enumerate(spellings):
        columns = {"noise": noise, "smoker": np.where(smokes, *words), "class": np.where(ill, *words)}
        pd.DataFrame(columns).to_csv(f"{number}.csv", index=False)
    for fitted in "0.csv", "1.csv":
        optclass("fit", fitted, "--model", model, "-o", "m.json")
        expected = optclass("predict", "m.json", fitted)
        assert expected.status == 0
        assert [optclass("predict", "m.json", f"{number}.csv") for number in range(5)] == [expected] * 5
        status, out, err = optclass("predict", "m.json", "5.csv")
        assert (status, out, "Column 'smoker'" in err) == (2, "", True)


def test_a_model_from_python_finds_its_dates_durations_flags_and_codes_in_a_file(optclass):
    k = np.arange(40) % 4
    long = pd.to_timedelta(k * 30, "h")
    X = pd.DataFrame({"when": pd.Timestamp("2021-03-01") + long, "long": long, "flag": k > 1})
    X["code"], y = [f"0{i}" for i in k], np.where(k > 0, "late", "early")
    X.assign(label=y).to_csv("new.csv", index=False)
    for columns in [["when"], ["long"], ["code"], ["when", "long", "flag"]]:
        save(NaiveBayes().fit(X[columns], y), "m.json")
        assert optclass("predict", "m.json", "new.csv").out.split() == y.tolist()
    assert optclass("verify", "m.json", "new.csv", "--drop", "code").status == 0


@pytest.mark.parametrize("read", [lambda path: read_table(path, numeric=["hour", "kind"]), read_table], ids=["8", "08"])
def test_leading_zeros_are_read_as_the_fit_read_them(optclass, read):
    Path("t.csv").write_text("hour,kind\n" + "07,038\n08,038\n15,040\n16,040\n" * 5)
    X, y = read("t.csv")
    save(NaiveBayes().fit(X, y), "m.json")
    status, labels, notes = optclass("predict", "m.json", "t.csv", "--target", "kind")
    assert (status, labels.split()) == (0, list(map(str, y))) and "100.00%" in notes
    assert optclass("verify", "m.json", "t.csv")[0] == 0
