"""The global solver MAiNGO as a peer for the likelihood's proofs."""

import math
from typing import Any

import numpy as np

from optclass.core.search.budget import Budget
from optclass.experiments.task import Task
from optclass.likelihood.formulations.pyomo import row_loss
from optclass.likelihood.heuristics.local_search import descend

_LEAST_GAP = 1e-9  # The default rel_gap of LikelihoodClassifier; MAiNGO is never asked for a narrower one.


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
