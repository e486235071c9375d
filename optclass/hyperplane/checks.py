"""How a plane, or a tree of planes, is checked on loading, contested, and scored as an outside answer."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from optclass.core.certificate import Certificate
from optclass.core.checks.contract import Check, Contract, keeps_to
from optclass.core.checks.parts import Part
from optclass.core.errors import InvalidInputError
from optclass.hyperplane.estimator import measured_by_gauges


class PlaneChecks(Contract):
    """What holds for every ``PlaneClassifier``, whatever objective chose its planes."""

    def check_loaded(self, part: Part, width: int) -> None:
        n_classes = part["classes_"].labels()
        if n_classes == 2:
            return _rule(part["rule_"], width, n_classes)
        part.require(not hasattr(part.value, "rule_"), f"has one rule_ for {n_classes} classes")
        graph = part["tree_"].of("DiGraph").value
        parents = [list(graph.predecessors(node)) if node in graph else [node] for node in range(len(graph))]
        rooted = all(len(above) == (node > 0) and all(v < node for v in above) for node, above in enumerate(parents))
        part["tree_"].require(parents and rooted, "is no tree")
        for number, attributes in graph.nodes(data=True):
            node, sides = Part(attributes, f"{part.where}.tree_[{number}]"), graph.out_edges(number, data="side")
            node["classes"].items()
            if "rule" in attributes or sides:
                _rule(node["rule"], width, n_classes)
                node["certificate"].of("Certificate")
                node.require([side for _, _, side in sides] in ([-1, 1], [1, -1]), "lacks a branch for each side")
            else:
                node["code"].number(0, n_classes - 1)

    def score_solution(self, X: Any, y: Any, solution: Any) -> float:
        """The solution is the coefficients and then the intercept, with the second class on the positive side."""
        plane = np.asarray(solution, dtype=np.float64)
        if plane.shape != (X.shape[1] + 1,) or not np.isfinite(plane).all():
            raise InvalidInputError(f"The solution must be {X.shape[1]} coefficients and an intercept, all finite.")
        return float(self.model.plane_objective(X, y, plane[:-1], plane[-1]))

    def splits(self) -> dict[Hashable, Certificate] | None:
        if len(self.model.classes_) == 2:
            return None
        nodes = self.model.tree_.nodes.values()
        return {tuple(node["rule"].sides.tolist()): node["certificate"] for node in nodes if "rule" in node}

    def caveat(self) -> str:
        if all(rule.steps is None for rule in self.model._rules()):
            return ""
        return "in a rule of two steps, the bound is for the first plane and says nothing of the second"


class Checks(PlaneChecks):
    """The contract of :class:`~optclass.HyperplaneClassifier`."""

    def problem_check(self, rival: Any, X: Any, y: Any, sample_weight: Any = None) -> Check:
        return keeps_to("the gauges", measured_by_gauges(self.model, X, y, sample_weight))


def _rule(rule: Part, width: int, n_classes: int) -> None:
    """Require a rule for this many columns and classes."""
    rule.of("Rule")["coef"].floats(width)
    rule["origin"].floats(width)
    rule["sides"].indices(n_classes, low=-1, below=2)
    rule["scales"].floats(n_classes)
    rule["support"].indices(None)
    if rule["stages"].value is not None:
        rule["stages"].floats(2, width + 1)
    if rule["printed"].value is not None:
        rule["printed"].floats(width + 1)
