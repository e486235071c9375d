"""How a likelihood model is checked on loading, contested, and scored as an outside answer."""

from typing import Any

import numpy as np

from optclass.core.arrays import Array
from optclass.core.checks.agreement import same
from optclass.core.checks.contract import SOLVER_TOLERANCE, Check, Contract, keeps_to
from optclass.core.checks.parts import Part, class_names
from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.likelihood.problem import Problem

# The standard errors of a large table have about four right digits.
_SAME_ERRORS = 1e-3


class Checks(Contract):
    """The contract of :class:`~optclass.LikelihoodClassifier`."""

    def check_loaded(self, part: Part, width: int) -> None:
        shape = part["theta_"].floats(part["classes_"].labels(), None).shape
        for family in part["families_"].items(shape[0]):
            if "LocationFamily" in class_names(family.of("ProfileFamily").value):
                for scale in family["scale"].items(width):
                    scale.typed(float)
            family.require(len(family.value.parameter_names([""] * width)) <= shape[1], "does not fit theta_")
        for side in part["bounds_"].items(2):
            side.floats(*shape)
        matrix, *sides = part["constraints_"].items(3)
        for side in sides:
            side.floats(len(matrix.floats(None, shape[0] * shape[1])))
        part["on_bound_"].array(*shape, dtype=bool)
        part["origin_"].floats(width)
        part["theta_rest_"].floats(*shape)
        part["cancelling_"].array(width, dtype=bool)
        part["std_errors_"].array(*shape, dtype=np.float64)
        part["errors_note_"].typed(str)
        for name in ("log_likelihood_", "aic_", "bic_"):
            part[name].typed(float)

    def problem_check(self, rival: Any, X: Any, y: Any, sample_weight: Any = None) -> Check:
        theta, (lower, upper), (matrix, low, high) = self.model.theta_, rival.bounds_, rival.constraints_
        slack = SOLVER_TOLERANCE * np.abs(theta).max()
        holds = _between(lower, theta, upper, slack)
        holds &= _between(low, matrix @ theta.ravel(), high, slack * np.abs(matrix).sum(axis=1))
        saved, new = ((fit.families_, fit.bounds_, fit.constraints_) for fit in (self.model, rival))
        if (holds or self.model.bounds is None) and not same(saved, new):
            return Check("problem", None, "its scales or bounds are not those that a new fit takes from the rows")
        if (most := self.model.max_features) is not None and theta[:, :-1].any(axis=0).sum() > most:
            return keeps_to(f"max_features={most}", False)
        if holds and not _same_inference(self.model, rival):
            return Check("problem", False, "its standard errors, AIC or BIC are not those of a new fit")
        return keeps_to("the families, bounds and constraints", holds)

    def score_solution(self, X: Any, y: Any, solution: Any) -> float:
        """The solution is laid out like ``theta_``."""
        problem = self.model.problem(X, y)
        theta = checked_solution(problem, solution)
        price = problem.penalty.total(theta, problem.movable) - problem.penalty.ridge(theta)
        return float(problem.values(problem.working(theta)[None])[0]) + price


def checked_solution(problem: Problem, solution: Any) -> Array:
    """Parameters from outside as an array like ``theta_``. Refuses any that the problem does not allow."""
    with as_invalid_input():
        theta = np.asarray(solution, dtype=np.float64)
    shape, allowed = problem.chart.unit.shape, problem.allowed
    if theta.shape != shape:
        raise InvalidInputError(f"The solution has shape {theta.shape}; give the parameters in shape {shape}.")
    point = theta.ravel()
    for low, value, high in (allowed.lower, point, allowed.upper), (allowed.low, allowed.A @ point, allowed.high):
        if not (np.isfinite(value).all() and _between(low, value, high, SOLVER_TOLERANCE * (1 + np.abs(value)))):
            raise InvalidInputError("The solution breaks the problem's bounds or constraints.")
    if problem.penalty.selects and theta[:, :-1].any(axis=0).sum() > problem.penalty.max_features:
        raise InvalidInputError(f"The solution uses more than max_features={problem.penalty.max_features} columns.")
    return theta


def _same_inference(model: Any, rival: Any) -> bool:
    """False if two fits have the same parameters, but other standard errors or criteria where both have them."""
    ours, theirs = (np.append(fit.std_errors_, [fit.log_likelihood_, fit.aic_, fit.bic_]) for fit in (model, rival))
    both = np.isfinite(ours) & np.isfinite(theirs)
    alike = np.allclose(model.theta_, rival.theta_, SOLVER_TOLERANCE, 0.0)
    return not alike or np.allclose(ours[both], theirs[both], _SAME_ERRORS, SOLVER_TOLERANCE**2)


def _between(low: Array, values: Array, high: Array, slack: Array | float) -> bool:
    """Whether no value is more than ``slack`` outside its limits."""
    return bool(((low - slack <= values) & (values <= high + slack)).all())
