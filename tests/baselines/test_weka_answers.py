"""The classifiers against what Weka 3.6.14 answered."""

import json

import numpy as np
import pandas as pd
import pytest

from optclass.baselines import AODE, HAODE, TAN, NaiveBayes

SETS = ["breast-w", "credit-a", "diabetes", "glass", "iris", "soybean", "vote"]


@pytest.mark.parametrize("name", SETS)
def test_posteriors(name, shared, reference_set, weka_discretizers):
    expected = json.loads((shared / "reference" / "posteriors" / f"{name}.json").read_text())
    X, y = reference_set(name)
    discretizer = weka_discretizers.get(expected["discretizer"])
    models = {
        "NB": NaiveBayes(discretizer),
        "AODE": AODE(discretizer),
        "AODE_limit30": AODE(discretizer, min_count=30),
        "TAN": TAN(discretizer, parents=expected["tan_parents"]),
    }
    for key, model in models.items():
        posteriors = pd.DataFrame(model.fit(X[::2], y[::2]).predict_proba(X[1::2]), columns=model.classes_)
        weka = pd.DataFrame(expected[key], columns=expected["classes"])[model.classes_]
        weka = weka.div(weka.sum(axis=1), axis=0)  # Weka also gives a share to glass's class that has no rows.
        np.testing.assert_allclose(posteriors, weka, rtol=0, atol=1e-11, err_msg=key)
    tree = TAN(discretizer).fit(X[::2], y[::2]).tree_
    assert tree.size("bits") == pytest.approx(expected["tan_weight_bits"], abs=1e-9)


def study_folds(shared, reference_set, name):
    X, y = reference_set(name)
    X, y = X.to_numpy(), y.array
    for repeat, text in enumerate(json.loads((shared / "reference" / "folds.json").read_text())[name]):
        for half in (0, 1):
            test = np.array(list(text)) == str(half)
            yield repeat, half, X[~test], y[~test], X[test], np.asarray(y[test])


def test_correct_counts_on_the_study_folds(shared, reference_set, weka_discretizers, study_slice):
    expected = pd.read_csv(shared / "reference" / "study_folds.csv", index_col=[0, 1, 2, 3]).sort_index()
    wrong = []
    for name in study_slice(expected.index.levels[0]):
        for repeat, half, X, y, X_test, y_test in study_folds(shared, reference_set, name):
            for key in expected.index.levels[1]:
                models = NaiveBayes(weka_discretizers[key]), AODE(weka_discretizers[key])
                found = [len(y_test), *((model.fit(X, y).predict(X_test) == y_test).sum() for model in models)]
                if found != expected.loc[name, key, repeat, half].tolist():
                    wrong.append((name, key, repeat, half, found, expected.loc[name, key, repeat, half].tolist()))
    assert wrong == []


def test_haode_has_the_reference_accuracy(shared, reference_set, weka_discretizers, study_slice):
    table = pd.read_csv(shared / "reference" / "study_accuracy.csv").query("classifier == 'HAODE_standardized'")
    expected = table.set_index(["data", "discretizer"])["accuracy"]
    found = {}
    for name in study_slice(expected.index.levels[0]):
        folds = list(study_folds(shared, reference_set, name))
        for key in expected.index.levels[1]:
            model = HAODE(weka_discretizers[key])
            found[name, key] = 100 * np.mean([np.mean(model.fit(X, y).predict(Z) == z) for _, _, X, y, Z, z in folds])
    assert found == pytest.approx({key: expected[key] for key in found}, abs=5.1e-5)
