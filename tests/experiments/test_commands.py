from pathlib import Path
from urllib.error import URLError

import pandas as pd
import pytest

from optclass.cli.app import run


@pytest.fixture
def optclass(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder with no data folder and no OpenML; return its status, output and messages."""

    def offline(*_, **__):
        raise URLError("offline")

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPTCLASS_SHARED", raising=False)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", offline)
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_a_generated_rule_is_fitted_exported_and_cited(optclass, tmp_path):
    instance = optclass("generate fewest-errors --levels 1 -o mine")[1].strip()
    assert "No linear rule on 2 of the 4 columns makes fewer than 5 errors." in optclass(f"fit {instance}")[1]
    assert optclass(f"export {instance} model.lp")[0] == 0
    assert "wrong(59)" in (tmp_path / "model.lp").read_text()
    assert optclass(f"bench {instance} -o out")[0] == optclass("report out")[0] == 0
    assert "he2023" in (tmp_path / "out/report/references.bib").read_text()


def test_from_generating_an_instance_to_a_report(optclass, tmp_path):
    status, printed, _ = optclass("generate prototypes --levels 1 2 --seeds 0 -o mine")
    first, _ = printed.split()
    assert (status, first) == (0, "mine/prototypes-1-seed0.toml")
    assert '"status": "optimal"' in optclass(f"fit {first} --json")[1]
    assert optclass(f"export {first} model.lp")[0] == 0
    assert "binary" in (tmp_path / "model.lp").read_text()
    status, printed, _ = optclass(f"bench {first} -o out")
    assert status == 0
    assert "| optclass | 1 | 1 | 1.00 |" in printed
    assert optclass("report out")[:2] == (0, "out/report/report.md\n")
    assert (tmp_path / "out/report/figures/gap-over-time.png").exists()


def test_any_estimator_joins_the_study_on_the_bundled_sets(optclass, tmp_path):
    joined = "--add sklearn.naive_bayes:GaussianNB --methods NB?EF5 NB?MDL Gauss* --instances iris wine"
    assert optclass(f"study --bundled {joined} --output out")[0] == 0
    assert optclass("report out")[0] == 0
    accuracy = pd.read_csv(tmp_path / "out/report/tables/accuracy.csv", index_col=0)
    assert list(accuracy) == ["NB EF5", "NB MDL", "GaussianNB"]
    assert (accuracy.loc[["iris", "wine"]] > 85).all(axis=None)


def test_a_failed_run_makes_the_status_1(optclass, write_suite):
    suite = write_suite("[[instances]]\nsklearn = 'iris'\n[[methods]]\nfunction = 'own:absent'")
    status, printed, _ = optclass(f"bench {suite} --output out")
    assert status == 1
    assert "Cannot import 'own:absent'" in printed


def test_a_file_in_the_place_of_a_folder_is_named(optclass, tmp_path):
    (tmp_path / "out").write_text("mine")
    status, _, message = optclass("generate hyperplane --output out")
    assert (status, (tmp_path / "out").read_text()) == (2, "mine")
    assert "out is a file, and a folder is needed" in message


def test_results_and_instances_of_format_1_still_open(optclass, tmp_path):
    stored = Path(__file__).with_name("samples") / "version-1"
    assert optclass(f"report {stored} -o out")[0] == 0
    runs = pd.read_csv(tmp_path / "out/runs.csv")
    assert runs.value_counts(["status", "objective"]).to_dict() == {("optimal", 2): 4, ("heuristic", 2): 4}
    assert '"objective": 2.0' in optclass(f"fit {stored}/prototypes-1-seed0.toml --json")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("study --output out", "work offline: iris, wine, breast_cancer, digits"),
        ("study --data nowhere --output out", "nowhere does not exist"),
        ("study --bundled --folds none.json --output out", "no folds file"),
        ("bench nothing --output out", "The built-in suites"),
        ("report nowhere", "holds no results"),
        ("generate likelihood --levels 6 --output out", "no level 6"),
        ("generate prototypes --levels 3 --rows 5 --output out", "rows is 5; give a whole number of at least 6"),
        ("export none.toml model.lp", "Cannot read none.toml"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(optclass, tmp_path, line, words):
    status, _, message = optclass(line)
    assert status == 2
    assert words in " ".join(message.split())
    assert not list(tmp_path.iterdir())
