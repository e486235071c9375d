"""Checkpoints, SIGTERM and replay on the command line."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from optclass import load
from optclass.core.search.checkpoint import read_checkpoint
from optclass.experiments import run_suite

HARD = "fit", "hard.csv", "--max-features", "9"


@pytest.fixture(autouse=True)
def hard_table(optclass):
    X = np.random.default_rng(0).normal(size=(300, 12)).round(2)
    pd.DataFrame(X).add_prefix("x").assign(kind=X[:, 0] * X[:, 1] > 0).to_csv("hard.csv", index=False)


def terminated(*arguments, once):
    """The exit status and output of a command that gets SIGTERM soon after it has made a file of that pattern."""
    with subprocess.Popen([sys.executable, "-m", "optclass.cli", *arguments], stdout=subprocess.PIPE) as child:
        while child.poll() is None and not list(Path().glob(once)):
            time.sleep(0.05)
        time.sleep(0.3)
        child.send_signal(signal.SIGTERM)
        out = child.stdout.read()
    return child.returncode, out


def test_sigterm_reports_and_saves_and_the_checkpoint_goes_on(optclass):
    command = *HARD, "--checkpoint", "7", "--json", "-o", "m.json"
    status, out = terminated(*command, "--time-limit", "none", once="7")
    first = json.loads(out)
    assert (status, first["status"], first["model"]) == (130, "interrupted", "fewest-errors")
    assert (load("m.json").certificate_.objective, load("m.json").checkpoint) == (first["objective"], None)
    second = optclass(*command, "--max-nodes", "1000").json
    assert second["nodes"] > first["nodes"]


def test_the_printed_options_repeat_a_stopped_run(optclass):
    _, out, err = optclass(*HARD, "--time-limit", "0.1")
    options = re.search(r"to repeat +(.*)", out)[1]
    assert options in err
    assert optclass(*HARD, *options.split()).out.partition("\n  ")[2].partition("Certificate")[0] in out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--checkpoint", "hard.csv"], "would overwrite"),
        (["--checkpoint", "m.json", "-o", "m.json"], "would overwrite"),
        (["--checkpoint", "plain.csv"], "is no checkpoint"),
        (["--checkpoint", "run", "--model", "fisher"], "is for a model that searches"),
    ],
)
def test_a_wrong_checkpoint_is_refused(optclass, options, cause):
    status, _, err = optclass("fit", "hard.csv", *options)
    assert status == 2 and cause in err


def test_a_stopped_benchmark_goes_on_within_its_limit():
    Path("suite.toml").write_text("""
        checkpoints = true
        time_limit = 1.5
        instances = [{ file = "hard.csv", model = "fewest-errors", params = { max_features = 9 } }]
        methods = [{ name = "search" }]
    """)
    assert terminated("bench", "suite.toml", "-o", "out", once="out/*/*.checkpoint")[0] == 130
    (path,) = Path("out/checkpoints").glob("*.checkpoint")
    spent = read_checkpoint(path).spent
    run = run_suite("suite.toml", "out").runs.iloc[0]
    assert run["nodes"] > spent.nodes > 0
    assert run["cpu_seconds"] > run["earlier_seconds"] == spent.seconds
    assert not path.exists()


def test_another_fit_under_other_libraries_leaves_the_check_open(optclass):
    optclass("fit", "plain.csv", "--model", "fisher", "-o", "m.json")
    content = json.loads(Path("m.json").read_text())
    content["model"]["state"]["priors"] = [0.99, 0.01]
    Path("m.json").write_text(json.dumps(content))
    assert optclass("verify", "m.json", "plain.csv").status == 1
    content["libraries"]["scipy"] = "0.1"
    Path("m.json").write_text(json.dumps(content))
    status, out, _ = optclass("verify", "m.json", "plain.csv")
    assert status == 3 and "scipy '0.1'" in out
