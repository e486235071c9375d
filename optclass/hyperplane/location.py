"""Hyperplanes that lie close to all rows: the same problem, with every row in both classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from optclass.core.arrays import Array
from optclass.core.certificate import Certificate
from optclass.core.conditioning.hull import affine_hull
from optclass.core.conditioning.shift import column_origins, shift_columns
from optclass.core.errors import InvalidInputError
from optclass.core.estimator import conclude
from optclass.core.inputs.seeds import draw_seed
from optclass.core.inputs.tables import column_names, numeric_table
from optclass.core.inputs.weights import row_weights
from optclass.core.search.budget import Budget
from optclass.hyperplane.duals import parse_gauge
from optclass.hyperplane.fitting import Task, certify, check_width, given_rule, pose, to_columns
from optclass.hyperplane.methods import choose_method
from optclass.hyperplane.objectives import Minimax, Objective, Sum
from optclass.hyperplane.rules.rows import Rows, doubled
from optclass.hyperplane.rules.rule import TWO_SIDES


@dataclass(frozen=True)
class Hyperplane:
    """The plane ``normal @ x == offset``, in the units of the data, and what is proved about it."""

    normal: Array
    offset: float
    certificate: Certificate


def median_hyperplane(X: Any, gauge: Any = "l2", sample_weight: Any = None, **search: Any) -> Hyperplane:
    """The hyperplane with the least weighted sum of gauge distances from the rows of ``X``.

    ``search`` takes ``method``, ``solver``, ``time_limit``, ``max_nodes``, ``rel_gap``, ``abs_gap``, ``n_jobs``,
    ``verbose`` and ``random_state``, as :class:`HyperplaneClassifier` does.

    Examples
    --------
    >>> plane = median_hyperplane([[0, 0], [5, 0], [10, 0], [5, 1]])
    >>> round(plane.certificate.objective, 6)
    1.0
    """
    return _locate(X, gauge, sample_weight, Sum(), **search)


def center_hyperplane(X: Any, gauge: Any = "l2", sample_weight: Any = None, **search: Any) -> Hyperplane:
    """The hyperplane with the least weighted maximum of gauge distances; see :func:`median_hyperplane`.

    Examples
    --------
    >>> plane = center_hyperplane([[0, 0], [5, 0], [10, 0], [5, 1]])
    >>> round(plane.certificate.objective, 6)
    0.5
    """
    return _locate(X, gauge, sample_weight, Minimax(), **search)


def _locate(
    X: Any,
    gauge: Any,
    sample_weight: Any,
    objective: Objective,
    *,
    method: str = "auto",
    solver: str | None = None,
    time_limit: float | None = 10.0,
    max_nodes: int | None = None,
    rel_gap: float = 1e-6,
    random_state: Any = 0,
    **limits: Any,
) -> Hyperplane:
    """The plane that is best for ``objective`` if every row of ``X`` is in both classes."""
    method = choose_method(method)
    with Budget(time_limit, max_nodes, rel_gap=rel_gap, **limits) as budget:
        table = numeric_table(reader := BaseEstimator(), X, reset=True)
        weights, gauge = row_weights(sample_weight, len(table)), parse_gauge(gauge, table.shape[1])
        check_width(table, [gauge])
        origin, codes = column_origins(table[weights > 0]), np.zeros(len(table), dtype=np.intp)
        rows = Rows(shift_columns(table, origin, X), origin, column_names(reader), np.zeros(1), codes, weights, weights)
        hull = affine_hull(rows.counted().X, origin)
        if len(hull.others):  # Some plane holds every row, which is no use to a classifier but is the answer here.
            if len(flat := np.setdiff1d(hull.others, hull.unresolved)) == 0:
                raise InvalidInputError(hull.doubt(rows.columns))
            normal = hull.normals(flat[:1])[:, 0]
            normal /= np.linalg.norm(normal)
            budget.record(bound=0.0)
            return Hyperplane(normal, float(normal @ (hull.mean + origin)), budget.certificate(0.0, method))
        rows = doubled(rows)
        task = Task([gauge, gauge], objective, method, solver, draw_seed(random_state))
        problem, hull, groups = pose(rows, TWO_SIDES, task)
        plane = (search := task.search(problem, budget)).best
        rule = given_rule(problem, hull, groups, to_columns(hull, gauge, plane.normal, plane.offset))
        certificate = certify(search, objective.of_rule(rule, rows.X, rows.codes, rows.weights), rows, hull)
    conclude(budget, certificate, stacklevel=4)
    return Hyperplane(rule.coef, -rule.intercept, certificate)
