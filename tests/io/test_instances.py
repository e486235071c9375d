import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optclass import InvalidInputError
from optclass.io.datasets import fingerprint
from optclass.io.instances import Instance, read_instance, stratified_sample, write_instance

TABLE = "u,v,w,kind,class\n1,0.1,?,p,a\n2,0.1,4,q,b\n3,0.1,6,p,c\n6,0.1,8,q,b\n"


@pytest.fixture
def written(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)

    def write(text, start='format = 1\nfile = "t.csv"\n'):
        (tmp_path / "i.toml").write_text(start + text, encoding="utf-8")
        return tmp_path / "i.toml"

    return write


def test_rows_and_columns_are_chosen_before_standardizing(written):
    X, y = read_instance(written('columns = ["w", 1, 3]\ncomplete = true\npositive = "b"\nstandardize = true')).load()
    assert X["w"].tolist() == pytest.approx([-np.sqrt(1.5), 0, np.sqrt(1.5)])
    assert X["v"].tolist() == [0, 0, 0]
    assert X["kind"].tolist() == ["q", "p", "q"]
    assert y.tolist() == ["b", "not b", "b"]


def test_only_the_chosen_columns_need_be_complete_and_dropped_classes_are_forgotten(written):
    X, y = read_instance(written('columns = [0]\ncomplete = true\nclasses = ["a", "b"]')).load()
    assert (X["u"].tolist(), list(y.cat.categories)) == ([1, 2, 6], ["a", "b"])


def test_a_file_is_read_back_as_it_was_written(tmp_path):
    params = {"gauge": {"call": "optclass.gauges:Lp", "p": 3}}
    instance = Instance('a_b & "5%"\n', "Müller", sklearn="iris", model="hyperplane", params=params, best=0.1 + 0.2)
    write_instance(instance, tmp_path / "i.toml")
    assert (again := read_instance(tmp_path / "i.toml")) == instance
    assert again.estimator(time_limit=1).get_params()["gauge"].p == 3


def test_changed_data_no_longer_passes_for_the_instance(written, tmp_path):
    instance = read_instance(written(f'sha256 = "{fingerprint(*read_instance(written("")).load())}"'))
    (tmp_path / "t.csv").write_bytes(TABLE.replace("\n", "\r\n").replace("0.1", "0.10").encode())
    assert len(instance.load()[1]) == 4
    (tmp_path / "t.csv").write_text(TABLE.replace("8", "9"))
    with pytest.raises(InvalidInputError, match="has changed"):
        instance.load()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('sklearn = "iris"', "one source"),
        ("colums = [1]", "Did you mean 'columns'"),
        ("columns = [4]", "no column 4"),
        ('columns = ["x"]', "Unknown column 'x'"),
        ("columns = []", "columns is empty"),
        ('positive = "z"', "Unknown class 'z'"),
        ("rows = 5", "only 4"),
        ('model = "tree"', "Unknown model"),
        ("proved = true", "best is missing"),
        ("best = true", "give a number"),
        ('params = { gauge = { call = "builtins:dict" } }', "may build only"),
        ('params = { a = [{ b = { object = "builtins:dict" } }] }', "may build only"),
        ('params = { gauge = { call = "optclass.gauges:np.ones", args = [1] } }', "may build only"),
        ('params = { gauge = { call = "optclass.gauges:Lp", q = 1 } }', "Cannot call optclass.gauges:Lp"),
    ],
)
def test_a_bad_instance_is_refused_with_the_cause(written, text, words):
    with pytest.raises(InvalidInputError, match=words):
        read_instance(written(text)).load()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not an instance file"),
        ("format = 2", "Upgrade"),
        ("format = 1", "has no data"),
        ('format = 1\ngenerator = "builtins:dict"', "Unknown generator"),
        ('format = 1\ngenerator = "gaussian"\noptions = { rows = 1 }', "rows is 1"),
    ],
)
def test_a_bad_start_is_refused(written, text, words):
    with pytest.raises(InvalidInputError, match=words):
        read_instance(written(text, start="")).load()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.data())
def test_a_sample_has_every_class_and_keeps_their_shares(labels, data):
    y = pd.Series(labels)
    rows = data.draw(st.integers(y.nunique(), len(y)))
    chosen = stratified_sample(y, rows, seed=1)
    assert len(chosen) == rows
    assert (np.diff(chosen) > 0).all()
    counts = y[chosen].value_counts()
    assert len(counts) == y.nunique()
    assert (abs(counts - y.value_counts() * rows / len(y)) < y.nunique()).all()
