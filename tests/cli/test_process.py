"""What only a process of its own can show."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def process(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([sys.executable, *arguments], timeout=120, **options)


def test_help_loads_no_solver_or_plotting_library():
    script = """
import sys
from optclass.cli.app import run
for command in ([], ["fit"], ["predict"], ["verify"], ["export"], ["generate"], ["bench"], ["study"], ["report"]):
    assert run([*command, "--help"]) == 0
assert not {"pyomo", "cvxpy", "highspy", "matplotlib"} & set(sys.modules)
"""
    done = process("-c", script)
    assert done.returncode == 0, done.stderr
    assert b"--time-limit" in done.stdout


def test_a_pipe_is_read_and_utf8_is_written_in_any_locale(optclass):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    table = gzip.compress(Path("mixed.csv").read_bytes())
    done = process("-m", "optclass.cli", "fit", "-", "--model", "fisher", input=table, env=ascii_only)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "élan" in done.stdout.decode()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_the_model_is_saved_though_the_report_cannot_be_printed(optclass):
    with open("/dev/full", "wb") as full:
        done = process("-m", "optclass.cli", "fit", "plain.csv", "--model", "fisher", "-o", "m.json", stdout=full)
    assert (done.returncode, done.stderr) == (2, b"error: No space left on device.\n")
    assert optclass("verify", "m.json", "plain.csv").status == 0


def test_compiling_is_explained_once_and_only_the_first_time(optclass, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    command = "-m", "optclass.cli", "fit", "plain.csv", "--model", "mdl"
    assert [process(*command).stderr.count(b"Compiling") for _ in range(2)] == [1, 0]


def test_predicting_with_a_hyperplane_loads_no_modelling_or_plotting_library(optclass):
    assert optclass("fit", "plain.csv", "--model", "hyperplane", "-o", "m.json").status == 0
    done = process("-X", "importtime", "-m", "optclass.cli", "predict", "m.json", "plain.csv")
    assert done.stdout.decode() == optclass("predict", "m.json", "plain.csv").out
    assert not re.findall(rb" (pyomo|cvxpy|matplotlib)\.", done.stderr)


@pytest.mark.parametrize("arguments", [["fit"], ["nonesuch"], ["predict", "m.json"], ["bench"]])
def test_a_wrong_command_exits_with_2(optclass, arguments):
    status, out, err = optclass(*arguments)
    assert (status, out) == (2, "")
    assert "--help" in err
