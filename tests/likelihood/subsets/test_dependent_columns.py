"""The best columns where some repeat others, or nearly do."""

import numpy as np
import pytest

from optclass import LikelihoodClassifier
from optclass.likelihood.subsets.search import SubsetSearch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.mark.parametrize("duration", [1e-2, 1e-4])
def test_a_wide_table_does_not_hide_what_lies_between_start_and_end(duration):
    random = np.random.default_rng(0)
    X, z = random.normal(size=(24, 30)), random.normal(size=24)
    y = 5 * z + random.logistic(size=24) > 0
    X[:, 0] = random.uniform(0, 3e8, 24)
    X[:, 1] = X[:, 0] + duration * (5 + z)
    plain = LikelihoodClassifier().fit(np.column_stack([X[:, 0], X[:, 1] - X[:, 0]]), y).certificate_
    model = LikelihoodClassifier(max_features=2).fit(X, y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]
    assert model.certificate_.lower_bound <= plain.objective == pytest.approx(model.certificate_.objective, abs=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_columns_that_only_repeat_others_need_few_careful_fits(classes, monkeypatch):
    random = np.random.default_rng(0)
    Z, levels = random.normal(size=(300, 4)).round(2), np.eye(4)[random.integers(4, size=300)]
    X = np.column_stack([Z, levels, Z[:, 0] + Z[:, 1], 1.8 * Z[:, 2] + 3200])
    y = (X[:, :8] @ random.normal(size=(8, classes)) + random.gumbel(size=(300, classes))).argmax(axis=1)
    fitted, fit = [], SubsetSearch.fit
    monkeypatch.setattr(SubsetSearch, "fit", lambda *given: fitted.append(given[1]) or fit(*given))
    assert LikelihoodClassifier(criterion="aic").fit(X, y).certificate_.status == "optimal"
    assert len(fitted) < 5
