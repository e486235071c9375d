"""Weka 3.6 as a peer, in a Java process that stays warm. It needs a JDK, and Debian's ``weka`` or ``WEKA_JAR``.

Its times are the CPU time of Java's main thread. They leave out moving the data, compilation and garbage collection.
"""

import os
import shutil
import struct
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.errors import SolverError
from optclass.experiments.task import Skip, Task

_warm: dict[tuple[str, str], set[str]] = {}
"""The instances that each pair of commands has run on. Java repeats a first request for a while, to compile it."""


@cache
def _java() -> subprocess.Popen[bytes]:
    jar = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
    if not jar.is_file() or not shutil.which("javac"):
        raise Skip(f"Weka needs a JDK and {jar}; install Debian's weka and default-jdk, or set WEKA_JAR.")
    command = ["java", "-XX:+UseSerialGC", "-Xms1g", "-cp", str(jar), str(Path(__file__).with_name("WekaBridge.java"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _request(task: Task, commands: tuple[str, str], nominal: bool, warm_up: float) -> tuple[bytes, pd.Index]:
    """The message that WekaBridge.java reads, and the classes."""
    table = pd.concat([pd.DataFrame(task.X), pd.DataFrame(task.X_test)], ignore_index=True)
    labels = pd.concat([pd.Series(task.y), pd.Series(task.y_test)], ignore_index=True).astype("category")
    cells, sizes = np.empty((len(table), table.shape[1] + 1), ">f8"), []
    for j, column in enumerate([*(column for _, column in table.items()), labels]):
        if column.dtype.kind in "biuf" and not nominal:
            cells[:, j] = column
            sizes.append(0)
        else:
            coded = pd.Categorical(column)
            cells[:, j] = np.where(coded.codes < 0, np.nan, coded.codes)
            sizes.append(len(coded.categories))
    train, test = cells[: len(task.X)], cells[len(task.X) :]
    test[:, -1] = np.nan
    texts = [struct.pack(">H", len(text)) + text for text in map(str.encode, commands)]
    header = struct.pack(f">d{len(sizes) + 1}i", warm_up, len(sizes), *sizes)
    rows = [struct.pack(">i", len(part)) + part.tobytes() for part in (train, test)]
    return b"".join([b"\1", *texts, header, *rows]), labels.cat.categories


def classify(
    task: Task, classifier: str = "", options: str = "", data_filter: str = "", nominal: bool = False
) -> dict[str, Any]:
    """Fit on the task's training rows and predict its test rows.

    Parameters
    ----------
    classifier, options
        A class such as ``weka.classifiers.trees.J48``, and its options. With none, only the filter is timed.
    data_filter
        A filter's class and options. It is fitted on the training rows, and applied to all.
    nominal
        Whether numbers stand for categories.
    """
    java, commands = _java(), (data_filter, f"{classifier} {options}".strip())
    assert java.stdin and java.stdout
    seen = _warm.setdefault(commands, set())
    request, classes = _request(task, commands, nominal, 0.0 if task.instance in seen else 1.0 if seen else 2.0)
    size = 8 * (2 + len(task.X_test))
    try:
        java.stdin.write(request)
        java.stdin.flush()
        if len(reply := java.stdout.read(size)) < size:
            raise SolverError(f"Weka stopped while running {' '.join(commands).strip()}; the run's log says why.")
    except BaseException:  # The next request must not meet this one's answer.
        java.kill()
        java.communicate()
        _java.cache_clear()
        _warm.clear()
        raise
    seen.add(task.instance)
    numbers = np.frombuffer(reply, ">f8")
    answer: dict[str, Any] = {"fit_seconds": float(numbers[0]), "predict_seconds": float(numbers[1])}
    if classifier:
        answer["predictions"] = classes.to_numpy()[numbers[2:].astype(np.intp)]
    return answer
