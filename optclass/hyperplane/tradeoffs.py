"""The multiobjective view: trade-offs between the classes' costs, and planes that beat another on every row."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from optclass.core.arrays import Array
from optclass.core.certificate import Certificate, Status
from optclass.core.errors import PoorRuleWarning, check_integer
from optclass.core.estimator import conclude
from optclass.core.inputs.seeds import draw_seed
from optclass.core.search.budget import Budget
from optclass.hyperplane.estimator import HyperplaneClassifier, read_two_classes
from optclass.hyperplane.fitting import certify, given_rule, pose, read_plane, to_columns
from optclass.hyperplane.methods import LEAST_GAP
from optclass.hyperplane.rules.rule import TWO_SIDES, Rule

# A correct row may move across by this share of the largest cost while searching; that is mended afterwards.
_LEEWAY = 1e-10
# A distance below this share of the greatest one is rounding, so its row lies on the plane.
_ON_PLANE = 1e-12
# Rows correct by this share of the largest cost are put back by a trace of the old plane, within these limits.
_CLEAR, _LEAST_TRACE, _MOST_TRACE = 1e-4, 1e-9, 1e-5
# A ratio below this counts as 0, since the trace alone can leave as much.
_NO_COST = 1e-6


@dataclass(frozen=True)
class ParetoFront:
    """Supported trade-offs between two classes' total costs.

    Attributes
    ----------
    costs
        One line a plane: the total cost of ``classes[0]``, ascending, and that of ``classes[1]``.
    models
        For each line, the fitted classifier, with the class weights for which it is optimal, and its certificate.
    complete
        Whether it is proved that no corner of the front is missing, to within the gap.
    """

    classes: NDArray[Any]
    costs: Array
    models: list[HyperplaneClassifier]
    complete: bool


def pareto_front(
    X: Any,
    y: Any,
    gauge: Any = "standardized",
    sample_weight: Any = None,
    *,
    max_points: int = 25,
    time_limit: float | None = 60.0,
    **parameters: Any,
) -> ParetoFront:
    """The planes that minimize some weighted sum of the two classes' total costs, widest stretches of the front first.

    Each new weighting is the one that its two neighbours tie under. ``time_limit`` is for all of them; the other
    ``parameters`` go to :class:`HyperplaneClassifier`.

    Examples
    --------
    >>> front = pareto_front([[0], [1], [3], [2], [4], [5]], [0, 0, 0, 1, 1, 1], "l2")
    >>> front.costs.round(4).tolist(), front.complete
    ([[0.0, 1.0], [1.0, 0.0]], True)
    """
    check_integer("max_points", max_points, 2)
    template = HyperplaneClassifier(gauge, "sum", **parameters)
    rows = read_two_classes(template, X, y, sample_weight)[0]
    classes, codes, weights = rows.classes, rows.codes, rows.weights
    budget, gap = Budget(time_limit), 4 * max(template.rel_gap, LEAST_GAP)
    proved = True

    def best_for(rates: Array) -> tuple[Array, HyperplaneClassifier]:
        nonlocal proved
        class_weight = dict(zip(classes.tolist(), (rates / rates.max()).tolist(), strict=True))
        limit = None if time_limit is None else budget.remaining / 2
        model = HyperplaneClassifier(gauge, "sum", class_weight=class_weight, time_limit=limit, **parameters)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", PoorRuleWarning)
            model.fit(X, y, sample_weight)
        proved &= model.certificate_.status is Status.OPTIMAL
        return np.bincount(codes, weights * model.costs(X, y), 2), model

    points = []
    for spared in (0, 1):  # The ends: weigh one class more and more, until it costs nothing.
        for ratio in 10.0 ** np.arange(2, 12, 2):
            costs, model = best_for(np.where(np.arange(2) == spared, ratio, 1.0))
            if costs[spared] <= gap * costs.sum() or budget.stop:
                break
        points.append((costs, model))
    if np.abs(points[0][0] - points[1][0]).max() <= gap * points[0][0].sum():
        del points[1]
    stretches = [(points[0][0], points[-1][0])] if len(points) > 1 else []
    while stretches and len(points) < max_points and not budget.stop:
        left, right = stretches.pop(int(np.argmax([abs(np.prod(a - b)) for a, b in stretches])))
        rates = np.array([left[1] - right[1], right[0] - left[0]])
        if rates.min() > 0:
            costs, model = best_for(rates)
            if rates @ costs < (1 - gap) * (rates @ left):
                points.append((costs, model))
                stretches += [(left, costs), (costs, right)]
    if not proved or (stretches and budget.stop):
        message = "The front is not proved: a search stopped at a limit. Raise time_limit to go further."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    points.sort(key=lambda point: point[0][0])
    return ParetoFront(classes, np.array([p[0] for p in points]), [p[1] for p in points], proved and not stretches)


@dataclass(frozen=True)
class Domination:
    """The outcome of a search for a dominating plane. It is true if one was found.

    Attributes
    ----------
    coef, intercept
        The dominating plane, or ``None``.
    certificate
        Its objective is the largest ratio of a misclassified row's new cost to its old one. If no plane was found and
        the status is ``optimal``, it is proved that none lowers all those costs by more than the gap.
    """

    coef: Array | None
    intercept: float | None
    certificate: Certificate

    def __bool__(self) -> bool:
        return self.coef is not None


def dominating_hyperplane(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    gauge: Any = "standardized",
    *,
    time_limit: float | None = 10.0,
    max_nodes: int | None = None,
    rel_gap: float = 1e-4,
    random_state: Any = 0,
    **limits: Any,
) -> Domination:
    """A plane that lowers the cost of every row that the given plane misclassifies, and spoils no other row.

    A positive ``X @ coef + intercept`` means the second class in sorted order, as in scikit-learn's linear models.
    The search is ``minimax`` with each row weighted by the inverse of its cost, so it lowers them by the best factor.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 2], [3, 1], [2, 0], [2, 2], [4, 1]], [0, 0, 0, 1, 1, 1]
    >>> bool(dominating_hyperplane(X, y, [1, 0], -2.5, "l2")), bool(dominating_hyperplane(X, y, [1, 0], -1.5, "l2"))
    (False, True)
    """
    with Budget(time_limit, max_nodes, rel_gap=rel_gap, **limits) as budget:
        rows, task = read_two_classes(HyperplaneClassifier(gauge, "minimax"), X, y)
        posed = pose(rows, TWO_SIDES, task)

        def measured(line: Array) -> tuple[Rule, Array]:
            rule = given_rule(*posed, line)
            return rule, rule.distances(rows.X, rows.codes, shifted=True)

        rule, before = measured(read_plane(coef, intercept, rows.origin))
        wrong = before > max(_LEEWAY * before.max(), _ON_PLANE * np.abs(before).max())
        if not wrong.any():
            budget.record(bound=1.0)
            return Domination(None, None, budget.certificate(1.0, task.method))
        weighted = pose(replace(rows, weights=1 / np.maximum(before, _LEEWAY * before.max())), TWO_SIDES, task)[0]
        search = replace(task, seed=draw_seed(random_state)).search(weighted, budget, rule.coef @ posed[1].basis)
        plane = search.best
        new, after = measured(to_columns(posed[1], task.gauges[1], plane.normal, plane.offset))
        # A trace of the old plane takes the correct rows that ended on the new one back to their side.
        clear = before < -_CLEAR * before.max()
        trace = min(
            float((2 * np.maximum(after[clear], 0) / -before[clear]).max(initial=0)) + _LEAST_TRACE, _MOST_TRACE
        )
        new, after = measured(np.append(new.coef + trace * rule.coef, new.level + trace * rule.level))
        ratio = min(float((after[wrong] / before[wrong]).max(initial=0)), 1.0)
        if ratio < _NO_COST:
            budget.abs_gap = max(budget.abs_gap, _NO_COST)
        certificate = certify(search, ratio, rows, posed[1])
    conclude(budget, certificate)
    found = ratio < 1 - budget.rel_gap / 2
    return Domination(new.coef, new.intercept, certificate) if found else Domination(None, None, certificate)
