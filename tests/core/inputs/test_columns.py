"""A value gives the same label however it is spelled, and a column that was recoded is refused."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from optclass import HyperplaneClassifier, InvalidInputError, LikelihoodClassifier, PrototypeClassifier, load, save
from optclass.baselines import AODE, NaiveBayes
from optclass.core.inputs.coded_columns import coded_table
from optclass.core.inputs.spellings import known_positions
from optclass.prepare import Preparer
from optclass.trees import IncrementalTreeClassifier

RNG = np.random.default_rng(0)
K = np.arange(60) % 4
Y, NOISE = (K > 1) ^ (RNG.random(60) < 0.1), RNG.normal(size=60)
ANY_TABLE = {
    "prototypes": PrototypeClassifier(4, method="greedy"),
    "bayes": AODE(),
    "tree": IncrementalTreeClassifier(),
    "prepared": make_pipeline(Preparer.light(), LikelihoodClassifier()),
}
NUMBERS_ONLY = {"hyperplane": HyperplaneClassifier(method="heuristic"), "likelihood": LikelihoodClassifier()}


def each(**named):
    ((name, values),) = named.items()
    return pytest.mark.parametrize(name, values.values(), ids=values)


def table(column):
    return pd.DataFrame({"noise": NOISE, "it": column})


def objects(make):
    return pd.Series([make(k) for k in K.tolist()], dtype=object)


def flags(true, false):
    return np.where(K > 1, true, false)


DURATIONS = pd.Series(pd.to_timedelta(K * 100_001, "s"))
DATES = pd.Timestamp("2021-03-27 10:11:12") + DURATIONS
SPELLINGS = {
    "flags": [
        K > 1,
        flags(1, 0),
        flags(1.0, 0.0),
        pd.array(K > 1, "boolean"),
        pd.Categorical(K > 1),
        objects(lambda k: k > 1),
        flags("TRUE", "FALSE"),
        flags("true", "false"),
        flags("1.0", "0.0"),
    ],
    "dates": [
        DATES.dt.as_unit("s"),
        DATES.dt.as_unit("ns"),
        DATES.dt.tz_localize("UTC").dt.tz_convert("Europe/Madrid"),
        DATES.astype(object),
        DATES.astype("category"),
        DATES.astype(str),
        DATES.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    ],
    "durations": [
        DURATIONS.dt.as_unit("s"),
        DURATIONS.dt.as_unit("ns"),
        objects(lambda k: datetime.timedelta(seconds=k * 100_001)),
        DURATIONS.astype(str),
    ],
}


@each(spellings=SPELLINGS)
@each(model=ANY_TABLE)
def test_any_spelling_at_fit_and_any_other_at_prediction_give_the_same_labels(model, spellings):
    for fitted in spellings:
        expected = model.fit(table(fitted), Y).predict(table(fitted))
        assert np.mean(expected == Y) > 0.8
        for other in spellings:
            np.testing.assert_array_equal(model.predict(table(other)), expected)


@each(model=NUMBERS_ONLY)
def test_a_linear_model_takes_flags_in_any_spelling(model):
    expected = model.fit(table(K > 1), Y).predict(table(K > 1))
    for other in SPELLINGS["flags"]:
        np.testing.assert_array_equal(model.predict(table(other)), expected)


def test_an_instant_is_the_same_float_in_every_resolution():
    stamps = pd.DataFrame({"t": pd.to_datetime(RNG.integers(-(2**40), 2**41, 500), unit="ms")})
    days = [coded_table(BaseEstimator(), stamps.astype(f"M8[{unit}]"), reset=True) for unit in ("ms", "us", "ns")]
    assert days[0].tolist() == days[1].tolist() == days[2].tolist()
    np.testing.assert_allclose(days[0][:, 0] * 86_400_000, stamps["t"].astype("M8[ms]").astype(int), rtol=1e-14)
    assert coded_table(BaseEstimator(), stamps.to_numpy(), reset=True).tolist() == days[0].tolist()


@pytest.mark.parametrize(
    ("known", "texts", "expected"),
    [
        (["no", "yes"], ["1", "False", "YES"], [1, 0, 1]),
        (["no", "yes", "maybe"], ["1", "True", "YES"], [-1, -1, 1]),
        (["1", "2"], ["yes", "1.0"], [-1, 0]),
        (["true", "TRUE"], ["True", "TRUE"], [-1, 1]),
        (["38", "0.5"], ["038", "0.50"], [-1, 1]),
    ],
)
def test_another_spelling_counts_only_where_it_is_unambiguous(known, texts, expected):
    assert known_positions(texts, known) == expected


@pytest.mark.parametrize(
    ("fitted", "other"),
    [
        (DURATIONS, DURATIONS.dt.total_seconds()),
        (DURATIONS.dt.total_seconds(), DURATIONS),
        (DATES, K * 1.6e9),
        (K * 1.6e9, DATES),
        (DATES, DURATIONS),
        (DATES, DATES.dt.strftime("%d/%m/%Y")),
        (flags("male", "female"), flags("M", "F")),
        (flags("male", "female"), NOISE),
    ],
)
@each(model=ANY_TABLE)
def test_a_column_in_an_unknown_unit_or_code_is_refused_by_name(model, fitted, other):
    with pytest.raises(InvalidInputError, match="Column 'it'"):
        model.fit(table(fitted), Y).predict(table(other))


@each(model=ANY_TABLE)
def test_few_rows_one_new_group_and_new_identifiers_are_not_refused(model):
    model.fit(table(flags("a", "b")), Y)
    new = table(flags("c", "d"))
    assert model.predict(new[:9]).tolist() == [model.predict(new[i : i + 1])[0] for i in range(9)]
    assert model.predict(table("c"))[:2].tolist() == model.predict(new[:2]).tolist()
    names = table([f"name {i % 55}" for i in range(60)])
    assert np.isfinite(cross_val_score(model, names, Y, cv=2, error_score="raise")).all()


@pytest.mark.parametrize("model", [NaiveBayes(), IncrementalTreeClassifier()])
def test_a_new_batch_adds_its_new_categories_but_not_its_new_spellings(model):
    model.partial_fit(table(flags("True", "False")), Y).partial_fit(table(pd.Categorical(flags(1, 0))), Y)
    assert model.partial_fit(table(flags("a", "b")), Y).categories_[1] == ["False", "True", "b", "a"]


ODD_COLUMNS = {
    "zoned": DATES.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
    "durations": DURATIONS,
    "timedelta": objects(datetime.timedelta),
    "time": objects(datetime.time),
    "period": DATES.dt.to_period("D"),
    "cut": pd.cut(K, 4),
    "nullable": pd.array([None, *K[1:]], "Int64"),
    "sparse": pd.arrays.SparseArray(K),
    "decimal": objects(Decimal),
    "bytes": objects(lambda k: b"abcd"[k:]),
    "tuples": objects(lambda k: (k, 1)),
    "enumeration": objects(enum.Enum("Grade", "a b c d", start=0)),
}


def assert_saved_alike(model, X, folder):
    save(model, folder / "model.json")
    np.testing.assert_array_equal(load(folder / "model.json").predict(X), model.predict(X))


@each(column=ODD_COLUMNS)
def test_a_column_of_any_type_is_fitted_and_saved_or_is_refused_by_name(column, tmp_path):
    X = table(column).set_axis([("a", 0), ("a", 1)], axis=1).set_axis(pd.Index(column, tupleize_cols=False))
    for model in ANY_TABLE.values():
        assert_saved_alike(model.fit(X, Y), X, tmp_path)
    for model in NUMBERS_ONLY.values():
        if column is ODD_COLUMNS["sparse"] or column is ODD_COLUMNS["decimal"]:
            assert_saved_alike(model.fit(X, Y), X, tmp_path)
        else:
            with pytest.raises(InvalidInputError, match="Column 'it'"):
                model.fit(table(column), Y)


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas on Arrow"])
@each(model=ANY_TABLE)
def test_other_libraries_tables_give_what_pandas_does(model, library, tmp_path):
    arrow, X = pytest.importorskip("pyarrow"), table(flags("a", "b")).assign(when=DATES, long=DURATIONS)
    other = pytest.importorskip("polars").from_pandas(X) if library == "polars" else arrow.table(X)
    other = other.to_pandas(types_mapper=pd.ArrowDtype) if library == "pandas on Arrow" else other
    np.testing.assert_array_equal(model.fit(other, Y).predict(other), clone(model).fit(X, Y).predict(X))
    assert_saved_alike(model, other, tmp_path)


def test_a_masked_cell_is_missing():
    cells = coded_table(BaseEstimator(), np.ma.masked_equal([[1, 999], [2, 3]], 999), reset=True)
    np.testing.assert_array_equal(cells, [[1, np.nan], [2, 3]])


@each(model=ANY_TABLE | NUMBERS_ONLY)
def test_labels_keep_their_values_whatever_holds_them(model, tmp_path):
    X, large = table(K), 2**60 + Y
    for y, classes in [
        ((Y * 1).astype(object), [0, 1]),
        (Y.astype(object), [False, True]),
        (pd.array(Y, "boolean"), [False, True]),
        (pd.Series(large, dtype="Int64"), [2**60, 2**60 + 1]),
        ([Decimal(int(label)) for label in Y], [0, 1]),
        (np.where(Y, b"b", b"a").astype(object), [b"a", b"b"]),
    ]:
        assert repr(model.fit(X, y).classes_.tolist()) == repr(classes)
        assert_saved_alike(model, X, tmp_path)
    with pytest.raises(InvalidInputError, match="of type Interval"):
        model.fit(X, pd.cut(NOISE, 2))


@each(model=ANY_TABLE)
def test_dates_in_an_array_stay_dates(model, tmp_path):
    for X in DATES.to_numpy()[:, None], table(DATES).to_numpy():
        assert model.fit(X, Y).score(X, Y) > 0.8
        assert_saved_alike(model, X, tmp_path)
