"""Each run's claims are held against the other runs on the same problem, and against no others."""

import json
import shutil
from pathlib import Path

import pytest

from optclass.cli.app import run
from optclass.experiments import Results, run_suite

IRIS = '[[instances]]\nname = "{}"\nsklearn = "iris"\nmodel = "prototypes"\nparams = {{ n_prototypes = {} }}\n'


def method(name, params="", function=None, more=""):
    code = f'function = "own:{function}"\n' if function else ""
    return f'[[methods]]\nname = "{name}"\nwarmup = "none"\n{code}params = {{ {params} }}\n{more}\n'


def wrong(results):
    return dict(zip(results.wrong["method"], results.wrong["message"], strict=True))


def test_each_kind_of_false_claim_is_refuted_and_no_true_one(write_suite):
    claims = {
        "true": 'status = "optimal", true = 12.0, lower_bound = 12.0',
        "within the tolerance": 'status = "optimal", true = 12.0005, lower_bound = 12.0005',
        "within its gap": 'status = "optimal", true = 20.0, lower_bound = 11.0, rel_gap = 0.5',
        "stopped": 'status = "time_limit", true = 84.0, lower_bound = 12.0',
        "own word": 'status = "optimal", objective = 3.0',
        "x bound": 'status = "optimal", true = 84.0, objective = 84.0, lower_bound = 84.0',
        "x no bound": 'status = "optimal", true = 84.0',
        "x low bound": 'status = "optimal", true = 84.0, lower_bound = 1.0',
        "x no answer": 'status = "time_limit", lower_bound = 50.0',
        "x not rescored": 'status = "optimal", objective = 84.0',
        "x infinite": 'status = "time_limit", lower_bound = inf',
        "x on the way": "true = 84.0, lower_bound = 1.0, history = [[0.1, 90, 50], [0.2, 84, 1]]",
    }
    instance = '[[instances]]\ngenerator = "gaussian"\nmodel = "hyperplane"\n'
    suite = write_suite(instance + "".join(method(name, params, "says") for name, params in claims.items()))
    results = run_suite(suite, suite.parent / "out")
    false = [name for name in claims if name.startswith("x ")]
    assert list(wrong(results)) == false
    assert wrong(results)["x bound"] == "Its lower bound 84 is above 12, which true on gaussian (seed 0) reached."
    assert "either may be wrong: own word on gaussian (seed 0)." in results.summary()
    for column in "objective", "lower_bound", "cpu_seconds", "gap", "peak_mb":
        assert results.table(column)[false].isna().all(axis=None)
    assert results.ratios()[false].isna().all()
    assert results.solved_seconds()[false].isna().all(axis=None)
    assert results.histories()["x bound"] == [[]]


def test_a_false_proof_is_found_when_a_later_command_adds_the_better_answer(write_suite, capsys):
    suite = write_suite(IRIS.format("iris", 3) + method("liar", 'status = "optimal"', "first_rows") + method("search"))
    out = suite.parent / "out"
    assert run(["bench", str(suite), "-o", str(out), "--methods", "liar"]) == 0
    for command in ["bench", str(suite), "-o", str(out)], ["report", str(out)]:
        assert run(command) == 1
        assert "wrong: liar on iris (seed 0): It calls" in capsys.readouterr().err
    assert "liar" in (out / "report/tables/wrong.csv").read_text()
    assert "liar" not in (out / "report/tables/objective.csv").read_text()


def test_runs_on_other_problems_are_not_compared(write_suite):
    text = IRIS.format("iris", 3) + "best = 3\nproved = true\n"
    text += method("search") + method("more", "n_prototypes = 4") + method("weights", "class_weight = { setosa = 2 }")
    text += method("own fit", "n_prototypes = 4", "fits")
    text += method("by name", more='estimator = "optclass:PrototypeClassifier"')
    text += method("one column", more='prepare = { call = "sklearn.decomposition:PCA", n_components = 1 }')
    text += method("other model", more='estimator = "optclass:LikelihoodClassifier"')
    suite = write_suite(text)
    results = run_suite(suite, suite.parent / "out")
    runs = results.runs.set_index("method")
    assert runs["objective"].nunique() >= 4, runs[["objective", "message"]]
    assert not wrong(results), runs[["objective", "message"]]
    assert runs["hit"].dropna().to_dict() == {"search": 1, "by name": 1}


def test_the_same_problem_is_known_under_another_name_seed_or_spelling(write_suite):
    text = "seeds = [0, 1]\n" + IRIS.format("a", 3) + IRIS.format("b", 4)
    text += method("liar", 'status = "optimal"', "first_rows", 'only = ["a"]\narrays = true')
    text += method("search", 'n_prototypes = 3, metric = "auto", max_nodes = 50', more='only = ["b"]')
    suite = write_suite(text)
    assert run_suite(suite, suite.parent / "out").wrong["method"].tolist() == ["liar", "liar"]


def test_held_out_runs_are_compared_fold_by_fold(write_suite):
    text = "[holdout]\nkeep_predictions = true\n" + IRIS.format("iris", 3) + "best = 1\n"
    suite = write_suite(
        text + method("true", "values = [2, 9]", "by_fold") + method("x", "values = [2, 10]", "by_fold")
    )
    results = run_suite(suite, suite.parent / "out")
    assert results.runs["status"].tolist() == ["optimal", "optimal", "optimal", "wrong"]
    assert results.table("accuracy").isna().iloc[0].tolist() == [False, True]
    assert results.solved_seconds()["x"].isna().all()
    assert (results.predictions("iris", "x")[1] == -1).sum() == 75
    assert "| x | iris | 0 | 0 | 1 | It calls 10 optimal" in results.summary()


@pytest.mark.parametrize("edit", [{"lower_bound": 9.0}, {"lower_bound": None, "history": None}])
def test_a_folder_of_format_1_is_checked_too(tmp_path, edit):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "version-1", tmp_path / "old")
    assert Results(folder).wrong.empty
    first = json.loads((folder / "runs.jsonl").read_text().splitlines()[0])
    with (folder / "runs.jsonl").open("a") as journal:
        journal.write(json.dumps(first | {"objective": 9.0, "claimed": 9.0} | edit) + "\n")
    assert Results(folder).wrong["key"].tolist() == [first["key"]]
