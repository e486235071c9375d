import json
import signal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from optclass.cli.app import run

ROOT = Path(__file__).parents[2]


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """Give Ctrl-C its usual effect, also in a background job, which starts with the signal ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def optclass(capsys, tmp_path, monkeypatch):
    """Runs the command line in a folder that holds mixed.csv (three classes) and plain.csv (two, only numbers)."""
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(ROOT / "tests/io/samples/table.csv")
    table.to_csv("mixed.csv", index=False)
    table[["length", "width"]].assign(kind=np.where(table["kind"] == "oak", "oak", "other")).to_csv(
        "plain.csv", index=False
    )

    def optclass(*arguments):
        return Run(run(list(map(str, arguments))), *capsys.readouterr())

    return optclass
