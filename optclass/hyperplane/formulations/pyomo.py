"""The problem as a Pyomo model: a linear, mixed-integer or nonconvex one, depending on the gauges."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from optclass.core.arrays import Array
from optclass.core.search.budget import stop_point
from optclass.core.solvers import solve_pyomo
from optclass.hyperplane.duals import Power, Vertices
from optclass.hyperplane.formulations.coordinates import check_range, explicit, extent, scaled
from optclass.hyperplane.problem import Problem
from optclass.hyperplane.search import PlaneSearch

# A coefficient below this share of the largest in its row is rounding, which would only upset a solver's scaling.
_NEGLIGIBLE = 1e-14


def linear(coefficients: Array, variables: Any) -> Any:
    """``coefficients @ variables`` as a Pyomo expression."""
    least = _NEGLIGIBLE * np.abs(coefficients).max()
    return pyo.quicksum(value * variables[j] for j, value in enumerate(coefficients.tolist()) if abs(value) > least)


def build(problem: Problem, factor: float, vertex: Array | None = None, *, convex: bool = False) -> Any:
    """The model whose optimum is ``factor`` times that of a scaled problem. A negative optimum is ``convex``.

    With one norm, the normal's dual is held at 1 or more, or in the convex case at 1 or less; with ``vertex``, its
    product with that vertex is 1. With several gauges, each group divides by a ``scale`` that is at most its dual,
    which makes the model bilinear.
    """
    n, d = problem.points.shape
    duals = [explicit(dual) for dual in problem.duals]
    model = pyo.ConcreteModel(f"{problem.objective.name} hyperplane")
    # Some optimum has duals that add up to the number of groups, so its normal lies within these limits.
    limits = np.full(d, np.inf) if vertex is not None else len(duals) * extent(duals[0])
    model.normal = pyo.Var(range(d), bounds=lambda _, j: (-limits[j], limits[j]))
    model.offset = pyo.Var()
    weights = problem.weights.tolist()

    violations = []
    for sign, point in zip(problem.signs.tolist(), problem.points, strict=True):
        stop_point()
        violations.append(sign * (model.offset - linear(point, model.normal)))
    groups = range(len(duals))
    scale: Any = [1.0]
    if len(duals) > 1:
        model.scale = scale = pyo.Var(groups, bounds=(0, len(duals)))
        model.normalization = pyo.Constraint(expr=sum(scale.values()) == len(duals))
    if not problem.objective.adds_up:
        model.level = pyo.Var(bounds=(0, None))
        model.row = pyo.Constraint(
            range(n), rule=lambda m, i: weights[i] * violations[i] <= m.level * scale[int(problem.groups[i])]
        )
        value = model.level
    else:
        model.excess = pyo.Var(range(n), bounds=(0, None))
        level = 0.0
        if problem.objective.has_level:
            model.level = level = pyo.Var()
        model.row = pyo.Constraint(range(n), rule=lambda m, i: violations[i] <= m.excess[i] + level)
        totals = [linear(problem.weights * (problem.groups == k), model.excess) for k in groups]
        value = level + totals[0] / problem.mass
        if len(duals) > 1:
            model.cost = pyo.Var(groups, bounds=(0, None))
            model.ratio = pyo.Constraint(groups, rule=lambda m, k: totals[k] <= m.cost[k] * scale[k])
            value = sum(model.cost.values())
    model.objective = pyo.Objective(expr=factor * value)
    if vertex is not None:
        model.vertex = pyo.Constraint(expr=linear(vertex, model.normal) == 1)
    elif convex:
        model.gauge = pyo.Block(groups, rule=lambda b, k: _in_dual_ball(b, duals[k], model.normal))
    else:
        model.gauge = pyo.Block(
            groups, rule=lambda b, k: _below_dual(b, duals[k], model.normal, limits, scale[k], len(duals))
        )
    return model


def _in_dual_ball(block: Any, dual: Power | Vertices, normal: Any) -> None:
    """Add ``dual(normal) <= 1`` for a norm."""
    lines = range(len(dual.matrix))
    entries = [linear(line, normal) for line in dual.matrix]
    if isinstance(dual, Vertices):
        block.reach = pyo.Constraint(lines, rule=lambda _, j: entries[j] <= 1)
        return
    block.size = pyo.Var(lines, bounds=(0, 1))
    block.sides = pyo.Constraint(lines, [-1, 1], rule=lambda b, j, sign: sign * entries[j] <= b.size[j])
    block.reach = pyo.Constraint(expr=sum(size**dual.norm.q for size in block.size.values()) <= 1)


def _below_dual(block: Any, dual: Power | Vertices, normal: Any, limits: Array, scale: Any, largest: float) -> None:
    """Add ``scale <= dual(normal)``, which is not convex. ``scale`` is at most ``largest``."""
    lines = range(len(dual.matrix))
    entries = [linear(line, normal) for line in dual.matrix]
    sizes = (np.abs(dual.matrix) @ limits).tolist()
    if isinstance(dual, Vertices):
        block.chosen = pyo.Var(lines, domain=pyo.Binary)
        block.one = pyo.Constraint(expr=sum(block.chosen.values()) == 1)
        block.reach = pyo.Constraint(
            lines, rule=lambda b, j: scale <= entries[j] + (largest + sizes[j]) * (1 - b.chosen[j])
        )
    elif dual.norm.q == 2:
        if dual.shift.any():
            block.radius = pyo.Var(bounds=(0, float(np.linalg.norm(sizes))))
            block.shifted = pyo.Constraint(expr=scale <= block.radius + linear(dual.shift, normal))
            scale = block.radius
        block.reach = pyo.Constraint(expr=sum(entry**2 for entry in entries) >= scale**2)
    elif dual.norm.q == 1:
        block.up = pyo.Var(lines, bounds=(0, None))
        block.down = pyo.Var(lines, bounds=(0, None))
        block.positive = pyo.Var(lines, domain=pyo.Binary)
        block.parts = pyo.Constraint(lines, rule=lambda b, j: entries[j] == b.up[j] - b.down[j])
        block.only_up = pyo.Constraint(lines, rule=lambda b, j: b.up[j] <= sizes[j] * b.positive[j])
        block.only_down = pyo.Constraint(lines, rule=lambda b, j: b.down[j] <= sizes[j] * (1 - b.positive[j]))
        block.reach = pyo.Constraint(expr=sum(block.up.values()) + sum(block.down.values()) == scale)
    else:
        q = dual.norm.q
        block.reach = pyo.Constraint(expr=sum((entry**2) ** (q / 2) for entry in entries) >= scale**q)


def solve_by_pyomo(search: PlaneSearch) -> None:
    """One linear program for each vertex of a polyhedral norm, otherwise one model; on HiGHS if it is linear."""
    budget, small = search.budget, scaled(search.problem)
    check_range(small.problem)
    dual = explicit(small.problem.duals[0])
    one_norm = len(small.problem.duals) == 1
    is_linear = one_norm and (isinstance(dual, Vertices) or dual.norm.q == 1)
    vertices = list(dual.matrix) if one_norm and isinstance(dual, Vertices) else [None]
    unit = search.value  # The solver sees values near 1.
    model, bounds = build(small.problem, small.factor / unit, vertices[0]), []
    for vertex in vertices:
        stop_point()
        if vertex is not None:
            model.vertex.set_value(linear(vertex, model.normal) == 1)
        outcome = solve_pyomo(model, budget, search.solver or ("highs" if is_linear else "scip"), unit=unit)
        if outcome.has_solution:
            search.offer(small.change @ [variable.value or 0.0 for variable in model.normal.values()])
        bounds.append(outcome.bound * unit)
    budget.record(bound=min(bounds))
