"""A new certified estimator needs only its own files and one line of the registry."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import optclass

LINE = '    "threshold": Model("optclass.threshold.ThresholdClassifier", ".threshold.checks"),\n'
# On x, the threshold 2 makes one error, none makes fewer, and 5 makes two.
TABLE = "noise,x,class\n" + "".join(f"0,{x},{label}\n" for x, label in enumerate("aaababbb"))
SUITE = """
[[instances]]
file = "t.csv"
model = "threshold"
params = { column = 1 }

[[methods]]

[[methods]]
function = "outside:false_proof"
"""
OUTSIDE = "def false_proof(task):\n    return {'status': 'optimal', 'solution': 5}\n"
SESSION = """
import contextlib, io, json, pathlib
from optclass.cli.app import run

def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        return run(line.split()), out.getvalue()

found = {"fit": command("fit t.csv --column 1 -o m.json"), "verify": command("verify m.json t.csv")}
found["predict"] = command("predict m.json t.csv")
for name, changes in ("altered", {"threshold_": 5.0}), ("damaged", {"column": 2}):
    content = json.loads(pathlib.Path("m.json").read_text())
    content["model"]["state"] |= changes
    pathlib.Path("edited.json").write_text(json.dumps(content))
    found[name] = command("verify edited.json t.csv")
found["bench"] = command("bench suite.toml -o results")
print(json.dumps(found))
"""


def test_it_is_fitted_from_the_command_line_saved_verified_and_benchmarked(tmp_path):
    package = shutil.copytree(
        Path(optclass.__file__).parent, tmp_path / "optclass", ignore=shutil.ignore_patterns("*.nb?")
    )
    shutil.copytree(Path(__file__).with_name("threshold"), package / "threshold")
    registry = package / "core/registry.py"
    registry.write_text(registry.read_text().replace("CERTIFIED = {\n", "CERTIFIED = {\n" + LINE))
    for name, text in ("t.csv", TABLE), ("suite.toml", SUITE), ("outside.py", OUTSIDE):
        (tmp_path / name).write_text(text)

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SESSION], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for step, status, words in [
        ("fit", 0, "b if x > 2.0"),
        ("fit", 0, "optimal (proved)"),
        ("fit", 0, "No threshold gets fewer than 1 of 8 rows wrong."),
        ("predict", 0, "a\na\na\nb\nb\nb\nb\nb\n"),
        ("verify", 0, "and the bound is proved again\nVerified."),
        ("altered", 1, "recomputed 2, claimed 1"),
        ("damaged", 2, "ThresholdClassifier.column is 2, which is out of range"),
        ("bench", 1, "wrong: false_proof on t (seed 0): It calls 2 optimal, but optclass on t (seed 0) reached 1."),
    ]:
        assert found[step][0] == status and words in found[step][1], found[step]
