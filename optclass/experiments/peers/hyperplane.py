"""The textbook model of the Euclidean hyperplane, stated directly in SCIP."""

import time
from typing import Any

import numpy as np

from optclass.experiments.task import Task

_GAP = 1e-6  # The default rel_gap of HyperplaneClassifier, so that both prove the same.


def scip(task: Task) -> dict[str, Any]:
    """Minimize the sum of violations subject to ``|u|^2 >= 1``, on standardized columns.

    SCIP keeps its default tolerances, gets equal rows merged and ``u`` bounded by 1, and is timed on its solve alone.
    """
    import pyscipopt

    X, y = np.asarray(task.X, dtype=np.float64), np.asarray(task.y)
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    signs = np.where(y == np.unique(y)[1], 1.0, -1.0)
    rows, counts = np.unique(np.column_stack([(X - mean) / deviation, signs]), axis=0, return_counts=True)
    model = pyscipopt.Model()
    model.hideOutput()
    normal, offset = [model.addVar(lb=-1, ub=1) for _ in mean], model.addVar(lb=None)
    for (*row, sign), count in zip(rows.tolist(), counts.tolist(), strict=True):
        score = pyscipopt.quicksum(x * u for x, u in zip(row, normal, strict=True))
        model.addCons(model.addVar(obj=count) >= sign * (offset - score))
    model.addCons(pyscipopt.quicksum(u * u for u in normal) >= 1)
    model.setParams({"limits/gap": _GAP, "limits/time": task.time_limit or model.infinity()})
    started = time.process_time()
    model.optimize()
    answer: dict[str, Any] = {
        "fit_seconds": time.process_time() - started,
        "status": "optimal" if model.getStatus() in ("optimal", "gaplimit") else "time_limit",
        "lower_bound": max(model.getDualbound(), 0.0),
        "nodes": model.getNNodes(),
    }
    if model.getNSols():
        coef = np.array([model.getVal(u) for u in normal]) / deviation
        answer["solution"] = np.append(coef, -model.getVal(offset) - coef @ mean)
    return answer
