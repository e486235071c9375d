"""Hyperplanes that make the fewest errors, or are optimal under gauge distances: classifiers and location problems."""

from optclass.hyperplane.estimator import HyperplaneClassifier
from optclass.hyperplane.fewest_errors.estimator import FewestErrorsClassifier
from optclass.hyperplane.formulations.unsolved import cvxpy_problem, pyomo_model, widest_margin_problem
from optclass.hyperplane.location import Hyperplane, center_hyperplane, median_hyperplane
from optclass.hyperplane.rules.rule import Rule
from optclass.hyperplane.tradeoffs import Domination, ParetoFront, dominating_hyperplane, pareto_front

__all__ = [
    "Domination",
    "FewestErrorsClassifier",
    "Hyperplane",
    "HyperplaneClassifier",
    "ParetoFront",
    "Rule",
    "center_hyperplane",
    "cvxpy_problem",
    "dominating_hyperplane",
    "median_hyperplane",
    "pareto_front",
    "pyomo_model",
    "widest_margin_problem",
]
