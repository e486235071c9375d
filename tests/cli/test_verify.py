from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from optclass import Status, load, read_table, save
from optclass.io.models import read_saved, to_json
from optclass.likelihood import LikelihoodClassifier


def failures(optclass, data, alter):
    saved = read_saved("m.json")
    alter(saved.model)
    Path("altered.json").write_text(to_json(saved))
    run = optclass("verify", "altered.json", data, "--json")
    assert run.status == (0 if run.json["verified"] else 1)
    return {check["name"] for check in run.json["checks"] if not check["passed"]}


def claim(model, **changes):
    model.certificate_ = replace(model.certificate_, **changes)


SPOIL = {
    "hyperplane": lambda model: model.coef_.__setitem__((0, 0), model.coef_[0, 0] * 1.5),
    "likelihood": lambda model: model.theta_.__iadd__(np.eye(*model.theta_.shape)),
    "prototypes": lambda model: setattr(model, "prototype_labels_", model.prototype_labels_[::-1]),
}


@pytest.mark.parametrize("name", SPOIL)
def test_an_altered_objective_bound_or_rule_is_caught(optclass, name):
    value = optclass("fit", "plain.csv", "--model", name, "-o", "m.json", "--json").json["objective"]
    assert failures(optclass, "plain.csv", lambda model: None) == set()
    assert "objective" in failures(optclass, "plain.csv", lambda model: claim(model, objective=value * 0.9999))
    assert "certificate" in failures(optclass, "plain.csv", lambda model: claim(model, lower_bound=value / 2))
    assert "objective" in failures(optclass, "plain.csv", SPOIL[name])


@pytest.mark.parametrize("name", ["hyperplane", "likelihood"])
def test_a_false_proof_is_beaten_and_an_honest_stop_is_not_blamed(optclass, name):
    optclass("fit", "plain.csv", "--model", name, "-o", "m.json")
    SPOIL[name](model := load("m.json"))
    value = model.objective_value(*read_table("plain.csv"))
    save(model, "m.json")
    assert failures(optclass, "plain.csv", lambda m: claim(m, objective=value, lower_bound=value)) >= {"search"}
    honest = {"objective": value, "status": Status.TIME_LIMIT}
    assert failures(optclass, "plain.csv", lambda m: claim(m, **honest)) == set()


def test_a_prototype_that_is_no_training_row_is_caught(optclass):
    optclass("fit", "plain.csv", "--model", "prototypes", "-o", "m.json")
    nudge = lambda model: setattr(model, "prototypes_", model.prototypes_ + 1e-7)  # noqa: E731
    assert failures(optclass, "plain.csv", nudge) == {"prototypes"}


def test_a_model_without_an_objective_is_fitted_again(optclass):
    optclass("fit", "plain.csv", "--model", "fisher", "-o", "m.json")
    assert failures(optclass, "plain.csv", lambda model: model.coef_.__imul__(1.0001)) == {"rule"}


def test_the_cross_fitted_matrix_is_rebuilt(optclass):
    random = np.random.default_rng(0)
    town = random.integers(25, size=400)
    x = random.normal(size=400)
    label = (x + town / 10 + random.normal(size=400) > 1).astype(int)
    pd.DataFrame({"x": x, "town": [f"t{t}" for t in town], "class": label}).to_csv("t.csv", index=False)
    value = optclass("fit", "t.csv", "--model", "likelihood", "-o", "m.json", "--json").json["objective"]
    X, y = read_table("t.csv")
    model = load("m.json")
    assert model[-1].objective_value(model[0].transform(X), y) < 0.99 * value
    assert failures(optclass, "t.csv", lambda model: None) == set()
    assert "preparation" in failures(optclass, "t.csv", lambda model: model[0].categories_[1].reverse())


def test_other_rows_are_not_verified(optclass):
    optclass("fit", "plain.csv", "-o", "m.json")
    pd.read_csv("plain.csv")[5:].to_csv("fewer.csv", index=False)
    status, out, _ = optclass("verify", "m.json", "fewer.csv")
    assert status == 1
    assert "other rows" in out


def test_the_way_the_file_was_read_is_remembered(optclass):
    text = Path("plain.csv").read_text().replace("kind", "sort").replace("oak", "Oak", 1)
    Path("t.csv").write_text("1,2,3\n" + text)
    options = ["--skip-rows", 1, "--merge-spellings", "--drop", "width", "--target", "sort"]
    assert optclass("fit", "t.csv", "--model", "likelihood", "-o", "m.json", *options).status == 0
    assert optclass("verify", "m.json", "t.csv").status == 0


def test_a_pipeline_saved_from_python_is_verified(optclass):
    X, y = read_table("plain.csv")
    save(make_pipeline(PolynomialFeatures(include_bias=False), LikelihoodClassifier()).fit(X, y), "m.json")
    assert failures(optclass, "plain.csv", lambda model: None) == set()
