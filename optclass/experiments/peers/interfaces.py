"""Reading, saving, batch prediction and the commands, each beside its nearest peer.

An instance names its job in ``params``. The job is set up in the untimed warm-up, so that only the call is timed.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optclass.experiments.task import Task
from optclass.io import load, read_table, save

Call = Callable[[], Any]

_FIT_SCRIPT = """
import sys, joblib, pandas
from sklearn.{0} import {1}
X = pandas.read_csv(sys.argv[1])
y = X.pop(X.columns[-1])
model = {1}().fit(X, y)
print(model.score(X, y))
joblib.dump(model, sys.argv[2])
"""
_PREDICT_SCRIPT = """
import sys, joblib, pandas
X = pandas.read_csv(sys.argv[1]).iloc[:, :-1]
pandas.Series(joblib.load(sys.argv[2]).predict(X)).to_csv(sys.stdout, index=False, header=False)
"""

_ready: dict[tuple[str, bool], tuple[Call, Any]] = {}


def run(task: Task, ours: bool) -> dict[str, Any]:
    """Do the instance's job once, with optclass or with the peer."""
    if (key := (task.instance, ours)) not in _ready:
        _ready.clear()
        folder = tempfile.TemporaryDirectory()
        options = dict(task.params)
        _ready[key] = _JOBS[options.pop("job")](task, Path(folder.name), ours, **options), folder
    _ready[key][0]()
    return {}


def _table_file(task: Task, folder: Path, kind: str = "csv") -> Path:
    table, path = task.X.round(6).assign(label=task.y), folder / f"table.{kind}"
    if kind == "xlsx":
        table.to_excel(path, index=False)
    elif kind == "csv":
        table.to_csv(path, index=False, na_rep="?")
    else:
        types = ["real" if c.dtype.kind == "f" else f"{{{','.join(map(str, c.unique()))}}}" for _, c in table.items()]
        header = "".join(f"@attribute a{j} {text}\n" for j, text in enumerate(types))
        path.write_text(f"@relation r\n{header}@data\n{table.to_csv(index=False, header=False)}")
    return path


def _read(task: Task, folder: Path, ours: bool, kind: str) -> Call:
    from scipy.io import arff

    peers: dict[str, Any] = {"csv": partial(pd.read_csv, na_values="?"), "arff": arff.loadarff, "xlsx": pd.read_excel}
    return partial(read_table if ours else peers[kind], _table_file(task, folder, kind))


def _fitted(task: Task, model: Any, rows: int) -> Any:
    sample = np.random.default_rng(0).permutation(len(task.X))[:rows]
    return model.fit(task.X.iloc[sample], task.y.iloc[sample])


def _save(task: Task, folder: Path, ours: bool, model: Any) -> Call:
    """Save and load. The peer, skops, is the other format that runs no code; it is given the same model."""
    model, path = _fitted(task, model, len(task.X)), folder / "model"
    if ours:
        return lambda: (save(model, path), load(path))  # type: ignore[func-returns-value]
    import skops.io

    skops.io.dump(model, path)
    trusted = skops.io.get_untrusted_types(file=path)
    return lambda: (skops.io.dump(model, path), skops.io.load(path, trusted))


def _apply(task: Task, folder: Path, ours: bool, model: Any, peer: Any, output: str, training_rows: int = 500) -> Call:
    """The prediction to time. A nearest-neighbour peer is given the prototypes, so that both do the same work."""
    if ours:
        return partial(getattr(_fitted(task, model, training_rows), output), task.X)
    if hasattr(model, "n_prototypes"):
        chosen = _fitted(task, model, training_rows)
        return partial(peer.fit(chosen.prototypes_, chosen.prototype_labels_).predict, task.X)
    return partial(getattr(_fitted(task, peer, training_rows), output), task.X)


def _command(task: Task, folder: Path, ours: bool, command: str, options: str = "", peer: str = "") -> Call:
    """The command to time. The peer is a short script with pandas and scikit-learn; for ``--help``, it is pip's."""

    def python(*arguments: object) -> Call:
        return partial(subprocess.run, [sys.executable, *map(str, arguments)], capture_output=True, check=True)

    if command == "--help":
        return python("-m", "optclass.cli" if ours else "pip", command)
    table, model = _table_file(task, folder), folder / "model"
    if ours:
        fit = python("-m", "optclass.cli", "fit", table, "--output", model, *options.split())
        use = python("-m", "optclass.cli", command, model, table)
    else:
        fit = python("-c", _FIT_SCRIPT.format(*peer.split(":")), table, model)
        use = python("-c", _PREDICT_SCRIPT, table, model)
    if command == "fit":
        return fit
    fit()
    return use


_JOBS: dict[str, Callable[..., Call]] = {"read": _read, "save": _save, "apply": _apply, "command": _command}
