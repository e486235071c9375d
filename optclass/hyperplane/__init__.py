"""Hyperplanes that are optimal under gauge distances: classifiers, location problems and their formulations."""

from typing import TYPE_CHECKING

from optclass.core.lazy import lazy_names
from optclass.hyperplane.estimator import HyperplaneClassifier
from optclass.hyperplane.location import Hyperplane, center_hyperplane, median_hyperplane
from optclass.hyperplane.rules.rule import Rule
from optclass.hyperplane.tradeoffs import Domination, ParetoFront, dominating_hyperplane, pareto_front

if TYPE_CHECKING:
    from optclass.hyperplane.formulations.unsolved import cvxpy_problem, pyomo_model, widest_margin_problem

__all__ = [
    "Domination",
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

# Predicting with a saved model loads no solver and no numba.
__getattr__, __dir__ = lazy_names(
    __name__, {"formulations.unsolved": "cvxpy_problem pyomo_model widest_margin_problem"}
)
