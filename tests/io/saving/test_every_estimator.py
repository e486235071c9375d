"""Every classifier and transformer is saved, loaded, and read from a stored sample of the format.

The samples are files as each format version wrote them, with the output that each model gave then. They fail when a
fitted attribute is renamed, because users' saved models would fail too: add a step to ``io/saving/migrations.py``.
A sample is never rewritten. This adds those that the present version lacks:

    OPTCLASS_WRITE_SAMPLES=1 pytest tests/io/saving/test_every_estimator.py
"""

import json
import os
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

from optclass import baselines, gauges, hyperplane, likelihood, load, prepare, prototypes, read_table, save, trees
from optclass.cli.app import run
from optclass.core.registry import MODELS, SAVED, saved_class, saved_name
from optclass.io.saving.migrations import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLES = Path(__file__).parents[1] / "samples"
FOLDER = SAMPLES / f"version-{FORMAT_VERSION}"
MIXED, KIND = read_table(SAMPLES / "table.csv")
NUMBERS = MIXED[["length", "width"]]
OAK = (KIND == "oak").astype(int)
QUICK = {"max_nodes": 200}

CASES = {
    name: (
        entry.load()(),
        NUMBERS if entry.prepare != "none" or name in ("missing-values", "squasher", "reshaper") else MIXED,
        KIND,
    )
    for name, entry in MODELS.items()
} | {
    "hyperplane-tail": (hyperplane.HyperplaneClassifier("mahalanobis", "tail", **QUICK), NUMBERS, OAK),
    "hyperplane-gauges": (
        hyperplane.HyperplaneClassifier(
            {0: gauges.Polyhedral([[3, 0], [0, 1], [-1, -0.5]]), 1: gauges.Ellipsoidal(np.eye(2), [0.2, 0])}, **QUICK
        ),
        NUMBERS.to_numpy(),
        OAK,
    ),
    "hyperplane-lp": (hyperplane.HyperplaneClassifier(gauges.Lp(1.5), "minimax"), NUMBERS, OAK),
    "prepared": (make_pipeline(prepare.Preparer("normal"), likelihood.LikelihoodClassifier()), MIXED, OAK),
    "prepared-bins": (prepare.Preparer("bins", max_indicators=0).set_output(transform="pandas"), MIXED, OAK),
    "reshaper-power": (prepare.DistributionReshaper("power"), NUMBERS, KIND),
    "aode-mdl": (baselines.AODE(baselines.MDLDiscretizer()), NUMBERS.to_numpy(), OAK.to_numpy() > 0),
    "iimdt-grown": (trees.IIMDTClassifier(leaf_size=8), MIXED, KIND),
    "likelihood-families": (
        likelihood.LikelihoodClassifier({0: likelihood.StudentT(df=3), 1: "laplace"}, **QUICK),
        NUMBERS,
        OAK,
    ),
    "likelihood-constrained": (
        likelihood.LikelihoodClassifier("gaussian", constraints=LinearConstraint([[1, 0, -1, 0]], ub=0), **QUICK),
        NUMBERS,
        OAK,
    ),
    "prototypes-metrics": (prototypes.PrototypeClassifier(3, {0: "cityblock", 1: "dtw"}), NUMBERS.to_numpy(), OAK),
    "prototypes-precomputed": (
        prototypes.PrototypeClassifier(2, "precomputed", [[0, 1], [3, 0]]),
        np.abs(NUMBERS.to_numpy()[:, :1] - NUMBERS.to_numpy()[:, 0]),
        OAK,
    ),
}


@cache
def fitted(name):
    model, X, y = CASES[name]
    return clone(model).fit(X, y)


def outputs(model, X):
    methods = [name for name in ("predict", "predict_proba", "decision_function", "transform") if hasattr(model, name)]
    return {name: pd.DataFrame(getattr(model, name)(X)) for name in methods}


def test_every_public_estimator_is_a_case_and_a_model_of_the_command_line():
    packages = ("hyperplane", "prototypes", "likelihood", "baselines", "trees", "prepare")
    modules = [import_module(f"optclass.{package}") for package in packages]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    estimators = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    bases = {trees.StreamingTree, baselines.BayesClassifier, baselines.Discretizer}
    assert estimators - bases <= {entry.load() for entry in MODELS.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_gives_exactly_the_same(name, tmp_path):
    model, X = fitted(name), CASES[name][1]
    save(model, tmp_path / "first.json")
    loaded = load(tmp_path / "first.json")
    assert type(loaded) is type(model)
    for method, expected in outputs(model, X).items():
        pd.testing.assert_frame_equal(outputs(loaded, X)[method], expected, check_exact=True)
    assert getattr(loaded, "certificate_", None) == getattr(model, "certificate_", None)
    assert getattr(loaded, "describe", str)() == getattr(model, "describe", str)()


@pytest.mark.parametrize("name", [name for name, (model, _, _) in CASES.items() if hasattr(model, "partial_fit")])
def test_a_loaded_model_goes_on_learning_as_the_original_does(name, tmp_path):
    model, X, y = CASES[name]
    model = clone(model).fit(X[:30], y[:30])
    save(model, tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    np.testing.assert_array_equal(*(m.partial_fit(X[30:], y[30:]).predict_proba(X) for m in (model, loaded)))


def wanted(path):
    if asked := os.environ.get("OPTCLASS_WRITE_SAMPLES") and not path.exists():
        path.parent.mkdir(exist_ok=True)
    return asked


@pytest.mark.parametrize("name", CASES)
def test_the_stored_samples_give_what_they_gave_when_they_were_saved(name):
    X = CASES[name][1][:12]
    if wanted(path := FOLDER / f"{name}.json"):
        save(fitted(name), path)
        lists = {method: frame.to_numpy().tolist() for method, frame in outputs(fitted(name), X).items()}
        path.with_suffix(".output.json").write_text(json.dumps(lists) + "\n")
    stored = list(SAMPLES.glob(f"version-*/{name}.json"))
    assert stored
    for path in stored:
        model = load(path)
        for method, expected in json.loads(path.with_suffix(".output.json").read_text()).items():
            found = pd.DataFrame(outputs(model, X)[method].to_numpy().tolist())
            pd.testing.assert_frame_equal(found, pd.DataFrame(expected), rtol=1e-9, atol=1e-12)
        assert getattr(model, "describe", model.__repr__)()


def test_the_stored_sample_from_the_command_line_still_verifies():
    table = str(SAMPLES / "table.csv")
    if wanted(path := FOLDER / "command-line.json"):
        assert run(["fit", table, "--model", "hyperplane", "--drop", "age", "--output", str(path)]) == 0
    assert {run(["verify", str(path), table]) for path in SAMPLES.glob("version-*/command-line.json")} == {0}


def test_a_row_exactly_on_the_plane_keeps_its_class(tmp_path):
    X, y = np.array([[0.0], [1.0], [1.0], [2.0]]), [0, 0, 1, 1]
    save(model := hyperplane.HyperplaneClassifier("l2").fit(X, y), tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    on_it = np.vstack([X, -loaded.intercept_ / loaded.coef_])
    assert loaded.predict(on_it).tolist() == model.predict(on_it).tolist()
    assert loaded.predict(on_it).tolist() == (loaded.decision_function(on_it) > 0).tolist()


def test_another_process_fits_the_same_models(tmp_path):
    code = "import runpy, sys; names = runpy.run_path(sys.argv[1])\n"
    code += "for name in names['CASES']: names['save'](names['fitted'](name), name + '.json')"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    subprocess.run([sys.executable, "-c", code, __file__], cwd=tmp_path, env=environment, check=True)
    for name, (_, X, _) in CASES.items():
        theirs = outputs(load(tmp_path / f"{name}.json"), X)
        for method, ours in outputs(fitted(name), X).items():
            pd.testing.assert_frame_equal(theirs[method], ours, check_exact=True, obj=name)


@pytest.mark.parametrize("name", ["aode", "haode"])
def test_a_saved_model_holds_no_padding_for_vector_registers(name, tmp_path):
    save(model := fitted(name), tmp_path / "m.json")
    state = json.loads((tmp_path / "m.json").read_text())["model"]["state"]
    assert state["counts_"]["state"]["pairs"]["shape"] == [model.counts_.starts[-1]]
    if name == "haode":
        assert state["moments_"]["state"]["by_class"]["shape"][1] == 3 * model.categories_.count(None)


def test_every_name_that_a_released_file_can_hold_finds_its_class():
    released = [name for path in SAMPLES.glob("version-*-names.txt") for name in path.read_text().split()]
    assert released and set(released) <= set(SAVED)
    assert [saved_name(saved_class(name)) for name in SAVED] == list(SAVED)
