"""Peers for the likelihood: the global solver MAiNGO, and other ways to choose logistic regression's columns."""

import itertools
import math
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import l1_min_c

from optclass.core.arrays import Array
from optclass.core.search.budget import Budget
from optclass.experiments.task import Task
from optclass.likelihood import LikelihoodClassifier, NoMaximumWarning
from optclass.likelihood.formulations.pyomo import row_loss
from optclass.likelihood.heuristics.local_search import descend
from optclass.likelihood.logistic.penalty import parameter_price

_LEAST_GAP = 1e-9  # The default rel_gap of LikelihoodClassifier; MAiNGO is never asked for a narrower one.
_MISS = 1e-3  # Its default abs_gap: an answer that is worse than the proved one by more has missed the optimum.


def maingo(task: Task, tuned: bool = True) -> dict[str, Any]:
    """Solve the instance over the parameters alone, with equal rows merged and our own local start.

    ``tuned`` leaves out the work at each node that costs MAiNGO more than it saves on these problems: constraint
    propagation, local searches and, where there is no constraint, linear programs.
    """
    import maingopy

    estimator = task.estimator()
    problem = estimator.problem(task.X, task.y)
    region = problem.region
    start = descend(problem, problem.start, Budget())[1]

    class Model(maingopy.MAiNGOmodel):
        def get_variables(self) -> list[Any]:
            boxes = map(maingopy.Bounds, region.lower, region.upper)
            return [maingopy.OptimizationVariable(box, maingopy.VT_CONTINUOUS, f"t{j}") for j, box in enumerate(boxes)]

        def get_initial_point(self) -> list[float]:
            return start.tolist()

        def evaluate(self, t: list[Any]) -> Any:
            result = maingopy.EvaluationContainer()
            result.objective = sum(row_loss(problem, t, row, maingopy) for row in range(len(problem.codes)))
            result.ineq = [
                sum(a * variable for a, variable in zip(row.tolist(), t, strict=True)) - float(side)
                for row, side in zip(*region.cuts(), strict=True)
            ]
            return result

    settings = {
        "epsilonA": estimator.abs_gap,
        "epsilonR": max(estimator.rel_gap, _LEAST_GAP),
        "loggingDestination": maingopy.LOGGING_NONE,
        "writeResultFile": False,
    }
    if task.time_limit is not None:
        settings["maxTime"] = max(math.ceil(task.time_limit), 10)  # It takes no shorter limit.
    if tuned:
        settings |= {
            "BAB_constraintPropagation": False,
            "PRE_maxLocalSearches": 1,
            "UBP_solverBab": maingopy.UBP_SOLVER_EVAL,
            "LBP_solver": maingopy.LBP_SOLVER_CLP if len(region.A) else maingopy.LBP_SOLVER_MAiNGO,
        }
    model = Model()  # The solver does not keep it alive.
    solver = maingopy.MAiNGO(model)
    for name, value in settings.items():
        if not solver.set_option(name, value):
            raise RuntimeError(f"MAiNGO does not know the setting {name!r}.")
    proved = solver.solve() == maingopy.GLOBALLY_OPTIMAL
    return {
        "status": "optimal" if proved else "time_limit",
        "objective": solver.get_objective_value(),
        "lower_bound": solver.get_final_LBD(),
        "nodes": int(solver.get_iterations()),
        "solution": problem.theta(np.array(solver.get_solution_point())),
    }


def _two_classes(task: Task) -> tuple[Array, Array]:
    """The standardized columns, and 1 for each row of the second class."""
    return scale(np.asarray(task.X, dtype=np.float64)), np.unique(task.y, return_inverse=True)[1]


def _refitted(task: Task, columns: Sequence[int]) -> LikelihoodClassifier:
    """Logistic regression on these columns, with the others' coefficients fixed at 0."""
    bounds = {j: (0, 0) for j in range(task.X.shape[1]) if j not in columns}
    with warnings.catch_warnings(action="ignore", category=NoMaximumWarning):
        return LikelihoodClassifier(bounds=bounds, time_limit=None).fit(task.X, task.y)


def _best_of(task: Task, subsets: Sequence[Sequence[int]]) -> dict[str, Any]:
    """The answer of a heuristic that found these subsets."""
    best = min((_refitted(task, columns) for columns in subsets), key=lambda model: model.certificate_.objective)
    return {"status": "heuristic", "solution": best.theta_}


def forward_selection(task: Task) -> dict[str, Any]:
    """Add the column that raises the likelihood most, ``max_features`` times."""
    chosen: list[int] = []
    for _ in range(task.params["max_features"]):
        others = [j for j in range(task.X.shape[1]) if j not in chosen]
        chosen.append(min(others, key=lambda j: _refitted(task, [*chosen, j]).certificate_.objective))
    return _best_of(task, [chosen])


def lasso(task: Task, steps: int = 300) -> dict[str, Any]:
    """The best refit of the subsets on the lasso's path, before it first has more than ``max_features`` columns."""
    (Z, y), subsets = _two_classes(task), {tuple[int, ...]()}
    for C in l1_min_c(Z, y, loss="log") * np.geomspace(0.5, 1e3, steps):
        # liblinear penalizes the intercept too, unless its column is large.
        peer = LogisticRegression(C=C, l1_ratio=1, solver="liblinear", intercept_scaling=100, tol=1e-6, random_state=0)
        if len(columns := np.flatnonzero(peer.fit(Z, y).coef_).tolist()) > task.params["max_features"]:
            break
        subsets.add(tuple(columns))
    return _best_of(task, sorted(subsets))


def abess(task: Task) -> dict[str, Any]:
    """The columns that abess chooses by splicing (Zhu and others, 2022), refitted."""
    from abess import LogisticRegression as Splicing

    Z, y = _two_classes(task)
    varying = np.flatnonzero(Z.any(axis=0))  # It refuses a constant column.
    peer = Splicing(support_size=[task.params["max_features"]]).fit(Z[:, varying], y)
    return _best_of(task, [varying[peer.coef_ != 0].tolist()])


def el0ps(task: Task, largest: float = 10.0) -> dict[str, Any]:
    """The least criterion by el0ps's branch and bound, with standardized coefficients up to ``largest``.

    It needs that bound, and may drop the intercept to save its price. So its proof and its bound are for another
    problem, and only its columns are passed on.
    """
    from el0ps.datafit import Logistic
    from el0ps.penalty import Bigm
    from el0ps.solver import BnbSolver, Status

    (Z, y), limit = _two_classes(task), task.time_limit or math.inf
    solver = BnbSolver(absolute_gap=task.estimator().abs_gap, time_limit=limit)
    table, price = np.column_stack([Z, np.ones(len(y))]), parameter_price(task.params["criterion"], len(y))
    found = solver.solve(Logistic(2.0 * y - 1), Bigm(largest), np.asfortranarray(table), price)
    answer = _best_of(task, [np.flatnonzero(found.x[:-1]).tolist()])
    return answer if found.status == Status.OPTIMAL else answer | {"status": "time_limit"}


def every_subset(task: Task) -> dict[str, Any]:
    """Fit each subset with statsmodels; without a criterion, only those of ``max_features`` columns."""
    from statsmodels.discrete.discrete_model import Logit

    (Z, y), criterion = _two_classes(task), task.params.get("criterion")
    p, end = Z.shape[1], time.monotonic() + (task.time_limit or math.inf)
    most, price = task.params.get("max_features") or p, parameter_price(criterion, len(y)) if criterion else 0.0
    table, values = np.column_stack([Z, np.ones(len(y))]), {}
    with warnings.catch_warnings(action="ignore"):
        for size in range(0 if criterion else most, most + 1):
            for columns in itertools.combinations(np.flatnonzero(Z.any(axis=0)).tolist(), size):
                with suppress(np.linalg.LinAlgError):
                    loss = -Logit(y, table[:, [*columns, p]], check_rank=False).fit(disp=False, skip_hessian=True).llf
                    values[columns] = np.nan_to_num(loss, nan=np.inf) + price * size
                if time.monotonic() > end:
                    return _best_of(task, [min(values, key=values.__getitem__)]) | {"status": "time_limit"}
    return _best_of(task, [min(values, key=values.__getitem__)]) | {"status": "optimal"}


def report_misses(results: Any, report: Any) -> None:
    """Add a table of how often each method misses the optimum that the method ``proof`` found, and by how much."""
    values = results.table("objective")
    excess = values.drop(columns="proof").sub(values["proof"], axis=0)
    missed = excess.where(excess > _MISS)
    table = {
        "instances": excess.count(),
        "missed": missed.count(),
        "median loss missed": missed.median(),
        "greatest loss missed": missed.max(),
        "greatest, in percent": 100 * missed.div(values["proof"], axis=0).max(),
    }
    report.table("misses", pd.DataFrame(table), "How often each heuristic misses the proved best columns.", digits=1)
