"""``optclass.verify`` on what Python users have. The command's tests cover the faults that each check finds."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from optclass import HyperplaneClassifier, InvalidInputError, PrototypeClassifier, verify
from optclass.baselines import NaiveBayes
from optclass.prepare import LogisticSquasher
from tests.io.saving.test_every_estimator import CASES, NUMBERS, OAK, fitted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = NUMBERS.to_numpy(), OAK.to_numpy()


@pytest.mark.parametrize("name", CASES)
def test_every_model_is_verified_on_what_it_was_fitted_to(name):
    found = verify(fitted(name), *CASES[name][1:], time_limit=0.3)
    assert all(check.passed or "raise time_limit" in check.detail for check in found.checks), found


def test_the_three_outcomes():
    weights = 1 + np.arange(len(y)) % 3
    model = HyperplaneClassifier().fit(X.tolist(), y.tolist(), weights.tolist())
    before = pickle.dumps(model)
    sound, unsure = verify(model, X.tolist(), y.tolist(), sample_weight=weights.tolist()), verify(model, X, y)
    assert pickle.dumps(model) == before
    model.certificate_ = replace(model.certificate_, objective=0.0, lower_bound=0.0)
    false = verify(model, X, y, sample_weight=weights)
    assert [(found.passed, bool(found)) for found in (sound, unsure, false)] == [
        (True, True),
        (None, False),
        (False,) * 2,
    ]
    assert "give sample_weight" in str(unsure)


@pytest.mark.parametrize(
    "candidates", [range(0, 45, 5), set(range(0, 45, 5)), np.arange(45) % 5 == 0], ids=lambda x: type(x).__name__
)
def test_candidates_are_given_as_to_fit(candidates):
    model = PrototypeClassifier(2).fit(X, y, candidates=candidates)
    assert verify(model, X, y, candidates=candidates).passed is True
    assert verify(model, X, y, candidates=range(1, 45, 5)).passed is False


@pytest.mark.parametrize("batches", [20, np.arange(45) // 20], ids=lambda x: type(x).__name__)
def test_batches_are_a_size_or_a_value_for_each_row(batches):
    model = NaiveBayes()
    for start in range(0, 45, 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20], [0, 1])
    assert verify(model, X, y, batches=batches).passed is True


def test_only_a_transformer_needs_no_classes_and_bad_arguments_are_named():
    assert verify(LogisticSquasher().fit(X), X).passed is True
    model = HyperplaneClassifier().fit(X, y)
    for arguments, words in ((model, X), "give y"), ((model, X, y[1:]), "inconsistent"), (("m.json", X, y), "is a str"):
        with pytest.raises(InvalidInputError, match=words):
            verify(*arguments)
    with pytest.raises(NotFittedError):
        verify(clone(model), X, y)
