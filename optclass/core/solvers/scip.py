"""A Pyomo model solved by SCIP.

SCIP gets the same variables and constraints as from Pyomo's ``scip_direct``. That interface cannot be stopped while it
translates, and leaves the translation out of the time limit.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import pyomo.environ as pyo
import pyscipopt as scip
from pyomo.common.collections import ComponentMap
from pyomo.common.tee import capture_output
from pyomo.contrib.solver.common.util import get_objective
from pyomo.core.expr.visitor import StreamBasedExpressionVisitor

from optclass.core.errors import SolverError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.outcome import (
    FEASIBILITY,
    ONE_AT_A_TIME,
    Outcome,
    gaps,
    infeasible,
    nodes_left,
    read_bound,
    unsuitable,
)

# By the names of Pyomo's expression nodes.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "sum": lambda *terms: scip.quicksum(terms),
    "neg": operator.neg,
    "mon": operator.mul,
    "prod": operator.mul,
    "div": operator.truediv,
    "pow": lambda base, power: base**power if isinstance(power, float) else scip.exp(power * scip.log(base)),
    "abs": abs,
    "log10": lambda x: scip.log(x) / math.log(10),
    "tan": lambda x: scip.sin(x) / scip.cos(x),
    "tanh": lambda x: (scip.exp(x) - scip.exp(-x)) / (scip.exp(x) + scip.exp(-x)),
    **{name: getattr(scip, name) for name in ("exp", "log", "sqrt", "sin", "cos")},
}


def _translate(model: Any) -> tuple[Any, ComponentMap]:
    """SCIP's model, and its variable for each of Pyomo's."""
    engine, variables = scip.Model(), ComponentMap()

    def translate_node(node: Any, arguments: list[Any]) -> Any:
        if not pyo.is_potentially_variable(node):
            return float(pyo.value(node))
        if node.is_variable_type():
            if node not in variables:
                lower, upper = (node.value, node.value) if node.fixed else node.bounds
                kind = "B" if node.is_binary() else "I" if node.is_integer() else "C"
                variables[node] = engine.addVar(lb=lower, ub=upper, vtype=kind)
            return variables[node]
        stop_point()
        if node.is_named_expression_type():
            return arguments[0]
        if node.getname() not in _OPERATIONS:
            raise unsuitable("scip", f"It uses the function {node.getname()}.")
        return _OPERATIONS[node.getname()](*arguments)

    translate = StreamBasedExpressionVisitor(exitNode=translate_node).walk_expression
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
        if lower is not None or upper is not None:
            expression = translate(body)
            engine.addCons(scip.ExprCons(scip.Expr() + expression, lower, upper))
    value = engine.addVar(lb=None)  # SCIP's objective must be linear.
    engine.addCons(value >= translate(get_objective(model).expr))
    engine.setObjective(value)
    return engine, variables


def solve_by_scip(model: Any, budget: Budget, unit: float, warm_start: bool) -> Outcome:
    """Minimize ``model``, and load the best solution into it."""
    try:
        engine, variables = _translate(model)
        engine.hideOutput()
        if warm_start:
            start = engine.createPartialSol()
            for ours, theirs in variables.items():
                if ours.is_integer() and ours.value is not None:
                    start[theirs] = ours.value
            engine.addSol(start)
        engine.setParams(dict(zip(("limits/gap", "limits/absgap"), gaps(budget, unit), strict=True)))
        engine.setParam("numerics/feastol", FEASIBILITY)
        if budget.max_nodes < math.inf:
            engine.setParam("limits/totalnodes", nodes_left(budget))
        with ONE_AT_A_TIME, capture_output(capture_fd=True):  # Its LP solver and its Ctrl-C handler print regardless.
            stop_point()
            engine.setParam("limits/time", min(budget.remaining, engine.infinity()))
            engine.optimize()
    except Exception as error:
        if type(error) is not Exception:  # SCIP reports its failures with this bare type.
            raise
        raise SolverError(f"The solver 'scip' failed ({error}); try method='auto'.") from error
    ending = engine.getStatus()
    if ending == "userinterrupt":  # SCIP catches Ctrl-C itself.
        budget.interrupt()
    elif ending == "timelimit":
        budget.expire()
    elif ending in ("infeasible", "unbounded", "inforunbd"):
        raise infeasible()
    budget.record(nodes=engine.getNTotalNodes())
    if has_solution := engine.getNSols() > 0:
        best = engine.getBestSol()
        for ours, theirs in variables.items():
            ours.set_value(best[theirs], skip_validation=True)
    return Outcome(ending in ("optimal", "gaplimit"), has_solution, read_bound(engine.getDualbound()))
