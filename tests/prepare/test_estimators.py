import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from optclass.prepare import (
    CategoryNumberer,
    DistributionReshaper,
    InformationSelector,
    LogisticSquasher,
    MissingValueEncoder,
    Preparer,
    ks_scorer,
)

STEPS = [
    Preparer(),
    Preparer.light(),
    MissingValueEncoder(),
    LogisticSquasher(),
    DistributionReshaper(),
    CategoryNumberer(),
    InformationSelector(),
]
every_step = pytest.mark.parametrize("step", STEPS, ids=repr)


@every_step
def test_passes_scikit_learns_checks(step):
    estimator_checks.check_estimator(step, on_skip=None)


@every_step
def test_names_and_frames_follow_scikit_learns_rules(step):
    name = type(step).__name__
    estimator_checks.check_transformer_get_feature_names_out(name, step)
    estimator_checks.check_transformer_get_feature_names_out_pandas(name, step)
    estimator_checks.check_dataframe_column_names_consistency(name, step)


@every_step
def test_layout_and_pickle_do_not_matter(step):
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:200, :4].astype(np.float32)
    other = np.asfortranarray(X, np.float64)
    other.flags.writeable = False
    fitted = pickle.loads(pickle.dumps(clone(step).fit(X, y[:200])))
    np.testing.assert_array_equal(fitted.transform(X), clone(step).fit(other, y[:200]).transform(other))
    assert fitted.describe()


def test_grid_search_in_two_processes():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(Preparer(), LogisticRegression())
    search = GridSearchCV(pipeline, {"preparer__numbers": ["squash", "uniform"]}, scoring=ks_scorer, cv=2, n_jobs=2)
    assert search.fit(X.iloc[:, :6], y).best_score_ > 0.8
