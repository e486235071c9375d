import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier

from optclass import InvalidInputError
from optclass.experiments import Results, run_suite
from optclass.experiments.running import environment


@pytest.fixture(scope="module")
def troubled(write_suite):
    suite = write_suite("""
        time_limit = 7
        kill_after = 1
        [[instances]]
        sklearn = "iris"
        [[methods]]
        name = "{how}"
        function = "own:misbehaves"
        warmup = "none"
        each.params.how = ["segfault", "exit", "hang", "skip", "raise", "nothing", "read", "fine"]
        [[methods]]
        name = "{how}"
        function = "own:misbehaves"
        warmup = "none"
        each.params.how = ["hang in Pyomo", "memory", "killed"]
        [[methods]]
        name = "absent"
        function = "own:looks"
        requires = ["no-such-distribution"]
        [[methods]]
        name = "misspelt"
        estimator = "own:Neerest"
        [[methods]]
        function = "own:spoils"
        [[methods]]
        function = "own:looks"
        time_limit = 3
        [[methods]]
        function = "own:compiles"
        warmup = "none"
    """)
    results = run_suite(suite, suite.parent / "out")
    return suite, results, results.runs.set_index("method")


@pytest.mark.parametrize(
    ("method", "status", "words"),
    [
        ("segfault", "crashed", "signal 11"),
        ("exit", "crashed", "exit code 3"),
        ("hang", "overrun", "after 1 s"),
        ("hang in Pyomo", "overrun", "after 1 s"),
        ("memory", "error", "The memory ran out in this run (Unable to allocate"),
        ("killed", "crashed", "Most likely the memory ran out. Do fewer runs"),
        ("skip", "skipped", "no licence"),
        ("raise", "error", "RuntimeError: out of luck"),
        ("nothing", "error", "return a dict"),
        ("absent", "skipped", "pip install no-such-distribution"),
        ("misspelt", "error", "Cannot import 'own:Neerest'"),
    ],
)
def test_a_failed_run_is_recorded_with_its_cause(troubled, method, status, words):
    run = troubled[2].loc[method]
    assert run["status"] == status
    assert words in run["message"]


def test_the_runs_after_a_failure_go_on_and_cannot_touch_the_pipes(troubled):
    assert troubled[2].loc[["read", "fine"], "status"].tolist() == ["done", "done"]
    assert troubled[2].loc["read", "typed"] == 0


def test_an_overrun_says_where_it_hung_and_leaves_no_process(troubled, wait_until, has_ended):
    suite, results, runs = troubled
    assert "misbehaves" in runs.loc["hang", "log"]
    assert "misbehaves" in runs.loc["hang in Pyomo", "log"]
    assert results.table("cpu_seconds").loc["iris", "hang"] == 7
    assert wait_until(lambda: has_ended(int((suite.parent / "child").read_text())))


def test_a_method_cannot_spoil_the_data_of_the_next(troubled):
    run = troubled[2].loc["looks"]
    assert (run["rows"], run["total"], run["limit"]) == (150, pytest.approx(2078.7), 3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports it")
def test_peak_memory_is_each_runs_own(write_suite):
    suite = write_suite("""
        [[instances]]
        sklearn = "iris"
        [[methods]]
        name = "{megabytes} MB"
        function = "own:allocates"
        warmup = "none"
        each.params.megabytes = [200, 1]
    """)
    peaks = run_suite(suite, suite.parent / "peaks").runs.set_index("method")["peak_mb"]
    assert peaks["200 MB"] - peaks["1 MB"] == pytest.approx(200, abs=20)


def test_compilation_counts_toward_neither_the_time_nor_the_deadline(troubled):
    run = troubled[2].loc["compiles"]
    assert run["status"] == "done"
    assert 0 <= run["cpu_seconds"] < run["all_seconds"]


def test_failures_are_tried_again_and_overruns_are_not(troubled):
    suite, results, _ = troubled
    (suite.parent / "mended").touch()
    (suite.parent / "child").rename(child := suite.parent / "first child")
    runs = run_suite(suite, results.folder, methods=["raise", "hang"]).runs.set_index("method")
    assert runs.loc[["raise", "hang", "exit"], "status"].tolist() == ["done", "overrun", "crashed"]
    assert not (suite.parent / "child").exists()
    child.rename(suite.parent / "child")


@pytest.fixture(scope="module")
def held_out(write_suite):
    suite = write_suite("""
        seeds = [4, 5]
        timings = 2
        measures = { width = "own:width" }
        [holdout]
        folds = 3
        repeats = 2
        seed = 7
        keep_predictions = true
        [[instances]]
        sklearn = "wine"
        [[methods]]
        name = "NB"
        estimator = "sklearn.naive_bayes:GaussianNB"
        labels = { kind = "Bayes" }
        [[methods]]
        name = "NB on arrays"
        estimator = "sklearn.naive_bayes:GaussianNB"
        arrays = true
        [[methods]]
        name = "NB on two components"
        estimator = "sklearn.naive_bayes:GaussianNB"
        prepare = { call = "sklearn.decomposition:PCA", n_components = 2 }
        [[methods]]
        name = "tree"
        estimator = "sklearn.pipeline:make_pipeline"
        args = [{ call = "sklearn.preprocessing:StandardScaler" }, { call = "sklearn.tree:ExtraTreeClassifier" }]
        [[methods]]
        estimator = "sklearn.preprocessing:StandardScaler"
        [[methods]]
        name = "outside"
        function = "own:says"
        params = { fit_seconds = 2.0, predict_seconds = 0.5 }
        [[methods]]
        name = "short"
        function = "own:says"
        params = { predictions = ["class_0"] }
    """)
    return run_suite(suite, suite.parent / "out")


def test_held_out_accuracy_is_scikit_learns_on_the_same_folds(held_out):
    X, y = load_wine(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=7)
    tree = make_pipeline(StandardScaler(), ExtraTreeClassifier(random_state=5))
    for method, model in ("NB", GaussianNB()), ("NB on arrays", GaussianNB()), ("tree", tree):
        runs = held_out.runs.query(f"method == {method!r} and seed == 5")
        assert runs["accuracy"].tolist() == cross_val_score(model, X, y, cv=folds).tolist()


def test_kept_predictions_are_in_row_order(held_out):
    X, y = load_wine(return_X_y=True)
    folds = list(RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=7).split(X, y))
    truth, predicted = held_out.predictions("wine", "NB")
    assert truth.tolist() == y.tolist()
    assert predicted.shape == (4, 178)
    assert predicted[1].tolist() == cross_val_predict(GaussianNB(), X, y, cv=folds[3:]).tolist()


def test_labels_measures_preparation_transformers_and_outside_times(held_out):
    runs = held_out.runs.groupby("method").first()
    assert runs.loc["NB", "kind"] == "Bayes"
    assert runs.loc[["NB", "NB on two components"], "width"].tolist() == [13, 2]
    assert runs.loc["StandardScaler", "predict_seconds"] > 0
    assert pd.isna(runs.loc["StandardScaler", "accuracy"])
    assert runs.loc["outside", "cpu_seconds"] == 2.5
    assert "shape (1,), for 60 rows" in runs.loc["short", "message"]


def test_a_declared_class_that_no_row_has_is_a_wrong_prediction_and_any_other_label_an_error(write_suite):
    suite = write_suite("""
        [[instances]]
        file = "t.arff"
        [[methods]]
        function = "own:says"
        each.params.predictions = [["a", "c", "b"], ["a", "c", "z"]]
    """)
    (suite.parent / "t.arff").write_text("@relation t\n@attribute x real\n@attribute y {a,b,c}\n@data\n1,a\n2,c\n3,c\n")
    runs = run_suite(suite, suite.parent / "out").runs
    assert runs["correct"][0] == 2
    assert "'z' is none of the classes" in runs["message"][1]


KEYED = """
    seeds = [0]
    [holdout]
    file = "folds.json"
    [[instances]]
    each.file = ["a.csv", "b.csv"]
    [[methods]]
    function = "own:nearest"
    warmup = "none"
    params = { columns = 1 }
"""


@pytest.fixture
def keyed(write_suite):
    """A suite, and a function that runs it and returns the calls that its method got."""
    suite = write_suite(KEYED)
    folder = suite.parent
    for name in "ab":
        (folder / f"{name}.csv").write_text("u,v,class\n" + "0,1,p\n5,4,q\n" * 3)
    (folder / "folds.json").write_text(json.dumps({"a": ["000111"], "b": ["001111"]}))

    def calls(**options):
        (folder / "calls").write_text("")
        run_suite(suite, folder / "out", **options)
        return (folder / "calls").read_text().splitlines()

    return suite, calls


def test_pieces_add_up_and_only_what_changed_runs_again(keyed, capsys):
    suite, calls = keyed
    folder = suite.parent
    assert calls(instances=["a"]) == ["a (0, 0) 0 1", "a (0, 1) 0 1"]
    assert len(calls(progress=True)) == 2
    assert re.search(r"2/4 .*4/4 \[\d+:\d+<00:00", capsys.readouterr().err, re.S)
    assert Results(folder / "out").runs["tested"].tolist() == [3, 3, 2, 4]
    assert calls(instances=["b"]) == []
    assert Results(folder / "out").instances == ["a", "b"]
    (folder / "b.csv").write_text("u,v,class\n" + "0,1,p\n6,4,q\n" * 3)
    assert calls() == ["b (0, 0) 0 1", "b (0, 1) 0 1"]
    suite.write_text(KEYED.replace("[0]", "[0, 1]"))
    assert calls(instances="a") == ["a (0, 0) 1 1", "a (0, 1) 1 1"]
    assert calls(instances="a", rerun=["near*"]) == [f"a (0, {fold}) {seed} 1" for seed in (0, 1) for fold in (0, 1)]


@pytest.mark.parametrize("change", ["parameter", "source", "version", "folds", "limit"])
def test_the_key_holds_everything_that_could_change_a_result(keyed, monkeypatch, change):
    suite, _ = keyed
    monkeypatch.setattr("optclass.experiments.running.runner.run_locally", lambda *_: (none for none in ()))

    def keys():
        return set(run_suite(suite, suite.parent / "out").runs["key"])

    before = keys()
    assert keys() == before
    if change == "version":
        monkeypatch.setattr(environment, "version", lambda _: "99")
    elif change == "source":
        (suite.parent / "own.py").write_text("")
    elif change == "folds":
        (suite.parent / "folds.json").write_text(json.dumps({"a": ["010101"], "b": ["010101"]}))
    else:
        suite.write_text(KEYED.replace("= 1", "= 2") if change == "parameter" else "time_limit = 9\n" + KEYED)
    assert not keys() & before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instances": ["c*"]}, "'c\\*' matches no instance.*a, b"),
        ({"methods": ["x"]}, "matches no method"),
        ({"jobs": 0}, "jobs is 0"),
        ({"jobs": 2, "scheduler": "unused"}, "not both"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(keyed, options, words):
    with pytest.raises(InvalidInputError, match=words):
        keyed[1](**options)
    assert not (keyed[0].parent / "out").exists()


@pytest.mark.parametrize(
    ("folds", "words"),
    [("{", "not JSON"), ('{"b": ["000111"]}', "no folds for 'a'"), ('{"a": ["01"]}', "each of 6 rows")],
)
def test_a_bad_folds_file_is_named(keyed, folds, words):
    (keyed[0].parent / "folds.json").write_text(folds)
    with pytest.raises(InvalidInputError, match=words):
        keyed[1]()


def test_a_folder_with_someone_elses_manifest_is_left_alone(keyed):
    out = keyed[0].parent / "out"
    out.mkdir()
    (out / "manifest.json").write_text('{"name": "web app"}')
    with pytest.raises(InvalidInputError, match="not ours"):
        keyed[1]()
    assert (out / "manifest.json").read_text() == '{"name": "web app"}'


def test_a_test_fraction_keeps_the_shares_of_the_classes():
    from optclass.experiments import Holdout
    from optclass.experiments.running.splits import draw_splits

    codes = np.repeat([0, 1, 2], [60, 30, 10])
    splits = draw_splits(Holdout(test_fraction=0.3, repeats=2), codes)
    assert [np.bincount(codes[folds == 0]).tolist() for folds in splits] == [[18, 9, 3]] * 2
    assert (splits[0] != splits[1]).any()
