from functools import partial

import numpy as np
import pandas as pd
import pytest

from optclass import FewestErrorsClassifier, HyperplaneClassifier
from optclass.core.search.identity import as_text, difference, identity_of
from optclass.gauges import Lp

SOURCE = """
SCALE = 2
def helper(a): return a + 1
def metric(a, b, *, power=3): return SCALE * helper(a) - sum(c * 5 for c in b) ** power
class Own:
    def __init__(self): self._weight, self.me = 7, self
    def __call__(self, a): return metric(a, a) / 9
"""
FRAME = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 1.5, 2.5]})


def defined(source):
    exec(source, names := {"__name__": "own"})
    return as_text(names["Own"]())


@pytest.mark.parametrize("change", ["= 2>= 4", "a + 1>a - 1", "=3>=4", "c * 5>c + 5", "7, >8, ", "/ 9>* 9"])
def test_any_change_to_a_users_code_is_another_parameter(change):
    assert defined(SOURCE) == defined(SOURCE) != defined(SOURCE.replace(*change.split(">")))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (partial(np.linalg.norm, ord=1), partial(np.linalg.norm, ord=2)),
        (Lp(3).dual, Lp(4).dual),
        (np.add, np.subtract),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([1, 2], ["b", "a"])),
        (10**400, 10**400 + 1),
    ],
    ids=["partial", "method", "ufunc", "labels", "huge"],
)
def test_parameters_that_differ_have_different_texts(one, other):
    assert as_text(one) != as_text(other)


def digest(*data, **parameters):
    return identity_of(FewestErrorsClassifier(**parameters), list(parameters), data)["data"]


def test_the_same_numbers_are_the_same_data_in_any_container():
    tables = FRAME, FRAME.to_numpy(), FRAME.to_numpy(np.float32), FRAME.to_numpy().tolist(), FRAME.convert_dtypes()
    labels = list("xyx"), np.array(list("xyx")), pd.Series(list("xyx"), dtype="category")
    assert len({digest(table, y) for table in tables for y in labels}) == 1


def test_what_changes_the_meaning_of_the_cells_is_other_data():
    ordered = [pd.Categorical(FRAME["a"], order, ordered=True) for order in ([1, 2, 3], [2, 1, 3])]
    columns = FRAME["a"], FRAME["a"].astype("category"), FRAME["a"].astype(str), *ordered, [[1], [2], [3]]
    columns += (2**60 + FRAME["a"], 2**60 - FRAME["a"])
    assert len({digest(FRAME.assign(a=column)) for column in columns}) == len(columns)
    assert digest(FRAME, [True, False, True]) != digest(FRAME, [1, 0, 1])
    swapped = FRAME.set_axis(["b", "a"], axis=1)
    assert digest(FRAME) == digest(swapped)
    assert digest(FRAME, class_weight={"a": 2}) != digest(swapped, class_weight={"a": 2})


def test_a_parameter_that_a_checkpoint_does_not_know_had_its_default():
    assert not difference({}, {"objective": "'sum'"}, HyperplaneClassifier)
    assert "its objective" in difference({}, {"objective": "'minimax'"}, HyperplaneClassifier)
