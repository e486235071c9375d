import textwrap

import pytest

# The module of a user who benchmarks methods of their own. It imports little, so that workers start quickly.
OWN_METHODS = '''
import ctypes, os, re, subprocess, sys, time
from pathlib import Path

import numpy as np

from optclass.experiments import Skip

HERE = Path(__file__).parent


class Nearest:
    """The nearest class mean, on columns chosen by the seed."""

    def __init__(self, random_state=None, columns=2):
        self.random_state, self.columns = random_state, columns

    def fit(self, X, y):
        self.chosen = np.random.RandomState(self.random_state).permutation(X.shape[1])[: self.columns]
        self.labels = np.unique(y)
        self.means = np.array([np.asarray(X)[np.asarray(y) == label][:, self.chosen].mean(0) for label in self.labels])
        return self

    def predict(self, X):
        return self.labels[((np.asarray(X)[:, None, self.chosen] - self.means) ** 2).sum(2).argmin(1)]


def nearest(task, columns=2):
    """Notes each call. While the file `hold` exists, the run that it names waits, with its process number in `held`."""
    name = f"{task.instance} {task.split} {task.seed} {columns}"
    with (HERE / "calls").open("a") as calls:
        calls.write(name + "\\n")
    if (HERE / "hold").exists() and (HERE / "hold").read_text() == name:
        (HERE / "hold").unlink()
        (HERE / "part").write_text(f"{os.getpid()} {os.getppid()}")
        (HERE / "part").rename(HERE / "held")
        time.sleep(100)
    return {"predictions": Nearest(task.seed, columns).fit(task.X, task.y).predict(task.X_test)}


class Rule:
    def __init__(self, value):
        self.value = value

    def objective_value(self, X, y):
        return self.value


def says(task, true=None, **answer):
    return answer if true is None else {**answer, "model": Rule(true)}


def first_rows(task, **answer):
    """A poor choice of prototypes: the first row of each class."""
    return {"solution": np.unique(task.y, return_index=True)[1], **answer}


def fits(task, **changes):
    return {"model": task.estimator(**changes).fit(task.X, task.y)}


def by_fold(task, values):
    predictions = task.y_test.to_numpy()
    return {"status": "optimal", "model": Rule(values[task.split[1]]), "predictions": predictions}


def misbehaves(task, how):
    print("noise on standard output")
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(3)
    if how == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
        (HERE / "child").write_text(str(child.pid))
        re.match("(a+)+$", "a" * 60 + "b")  # Never lets go of the interpreter lock.
    if how == "hang in Pyomo":
        from pyomo.common.tee import capture_output

        with capture_output(capture_fd=True):  # As Pyomo does around each solve.
            time.sleep(100)
    if how == "memory":
        np.empty(2**60, "u1")
    if how == "killed":
        os.kill(os.getpid(), 9)
    if how == "skip":
        raise Skip("no licence")
    if how == "raise" and not (HERE / "mended").exists():
        raise RuntimeError("out of luck")
    if how == "read":
        return {"typed": len(sys.stdin.read())}
    return None if how == "nothing" else {}


def spoils(task):
    task.X.iloc[:, :] = 0.0
    return {}


def looks(task):
    X = np.asarray(task.X, dtype=float)
    return {"rows": len(X), "total": np.nansum(X), "limit": task.time_limit, "array": isinstance(task.X, np.ndarray)}


def allocates(task, megabytes):
    return {"sum": np.ones(megabytes * 125_000).sum()}


def compiles(task):
    import numba

    start = time.process_time()
    numba.njit(lambda x: np.sort(x).cumsum().sum())(np.ones(3))
    return {"all_seconds": time.process_time() - start}


def width(model, X, y):
    return X.shape[1]
'''


@pytest.fixture(scope="session")
def write_suite(tmp_path_factory):
    """Write a suite into a new folder, beside a module `own` of a user's methods, and return its path."""

    def write(text):
        folder = tmp_path_factory.mktemp("suite")
        (folder / "own.py").write_text(OWN_METHODS)
        (folder / "suite.toml").write_text(textwrap.dedent(text), encoding="utf-8")
        return folder / "suite.toml"

    return write


@pytest.fixture(scope="session")
def wait_until():
    import time

    def wait(condition):
        for _ in range(6000):
            if found := condition():
                return found
            time.sleep(0.02)
        pytest.fail("It never happened.")

    return wait


@pytest.fixture(scope="session")
def has_ended():
    psutil = pytest.importorskip("psutil")

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return ended
