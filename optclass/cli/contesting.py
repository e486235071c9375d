"""Verify a model's certificate: recompute the objective, and try to beat it."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from optclass.cli.findings import ROUNDING, Check, Evidence, same
from optclass.core.certificate import Status
from optclass.core.columns import category_text
from optclass.core.errors import InvalidInputError

_SOLVER_TOLERANCE = 1e-6
_PROVED = (Status.OPTIMAL, Status.SPLITS_OPTIMAL)


def certificate_checks(model: Any, given: Evidence, time_limit: float) -> Iterator[Check]:
    """The checks of a model that has a ``certificate_``."""
    lacking, candidates = given.lacks(model), given.choices(model, "candidates")[0]
    weights: dict[str, Any]
    if "sample_weight" in lacking or not given.repeatable:
        weights, objective = {}, Check("objective", None, f"it could not be recomputed: {given.why_open(model)}")
    else:
        weights, objective = _objective_check(model, given)
    checks = [objective]
    if hasattr(model, "prototype_indices_") and given.repeatable:
        checks.append(_prototypes_check(model, given, candidates))
    yield from (checks := [*checks, _consistency_check(model)])
    if any(check.passed is False for check in checks):
        return
    if objective.passed is None:
        yield Check("search", None, "no better model could be looked for, so the lower bound is not checked")
        return

    # The file chooses neither the solver nor the effort. A search that proves nothing is independent of any proof.
    effort = {"solver": None, "max_nodes": None, "verbose": False, "n_jobs": None}
    started = time.monotonic()
    for name, method in (("heuristic", "heuristic"), ("search", "auto")):
        seconds = max(time_limit - (time.monotonic() - started) if method == "auto" else 0, time_limit / 3)
        rival = clone(model).set_params(**effort, method=method, time_limit=seconds)
        rival.fit(given.X, given.y, **weights, **candidates)
        if method == "heuristic":
            yield (problem := _problem_check(model, rival, given, weights))
            if not problem.passed:
                return
        check = _contest(name, model.certificate_, rival.certificate_)
        if "candidates" in lacking and rival.certificate_.objective < model.certificate_.objective and not check.passed:
            check = Check(name, None, f"{check.detail}, but among all rows: {given.why_open(model)}")
        yield check._replace(detail=check.detail + ", among the candidates" * bool(candidates))


def _objective_check(model: Any, given: Evidence) -> tuple[dict[str, Any], Check]:
    """The weights with which the objective is as claimed, if there are any such."""
    claimed, found = model.certificate_.objective, []
    for weights in given.choices(model, "sample_weight"):
        try:
            value = model.objective_value(given.X, given.y, **weights)
        except InvalidInputError as error:
            return weights, Check("objective", False, f"it cannot be recomputed: {error}")
        unused = " without the table's weights" * (given.sample_weight is not None and not weights)
        agrees = math.isclose(value, claimed, rel_tol=ROUNDING)
        found.append((weights, Check("objective", agrees, f"recomputed {value:.10g}{unused}, claimed {claimed:.10g}")))
    return max(found, key=lambda choice: bool(choice[1].passed))


def _prototypes_check(model: Any, given: Evidence, candidates: dict[str, Any]) -> Check:
    rows = model.prototype_indices_
    real = rows.max() < len(given.X) and (not candidates or given.candidates[rows].all())
    if real:
        cells = given.X.iloc[rows] if hasattr(given.X, "iloc") else given.X[rows]
        saved, found = (np.asarray(table, dtype=object).T for table in (model.prototypes_, cells))
        real = same(model.prototype_labels_, np.asarray(given.y)[rows]) and all(map(_same_cells, saved, found))
    among = " among the candidates" * bool(candidates)
    return Check("prototypes", bool(real), f"they are {'' if real else 'not '}the rows that the model says{among}")


def _same_cells(saved: Any, found: Any) -> bool:
    """Whether two columns agree, also where one has a category's value and the other its text."""
    first, second = ([None if pd.isna(cell) else category_text(cell) for cell in cells] for cells in (saved, found))
    return first == second or same(saved, found)


def _consistency_check(model: Any) -> Check:
    claim = model.certificate_
    slack = ROUNDING * abs(claim.objective)
    splits = len(model.classes_) - 1 if claim.status is Status.SPLITS_OPTIMAL else 1
    gap = splits * model.abs_gap + model.rel_gap * abs(claim.objective)
    sound = claim.lower_bound <= claim.objective + slack
    sound = sound and (claim.status not in _PROVED or claim.objective - claim.lower_bound <= gap + slack)
    if sound and hasattr(model, "tree_"):
        parts = [part for _, part in model.tree_.nodes(data="certificate") if part is not None]
        sums = np.reshape([(part.objective, part.lower_bound) for part in parts], (-1, 2)).sum(axis=0)
        proved = all(part.status is Status.OPTIMAL for part in parts)
        if not same(sums, np.array([claim.objective, claim.lower_bound], float)) or proved != (claim.status in _PROVED):
            return Check("certificate", False, "it is not the sum of the certificates of the splits")
    relation = "agrees" if sound else "does not agree"
    return Check("certificate", bool(sound), f"{claim.status} {relation} with the lower bound {claim.lower_bound:.10g}")


def _problem_check(model: Any, rival: Any, given: Evidence, weights: dict[str, Any]) -> Check:
    """Whether the saved answer is allowed, and is measured as a new fit, the ``rival``, measures its own."""
    if hasattr(model, "metrics_"):
        enough = len(model.prototype_indices_) <= len(rival.prototype_indices_)
        what, holds = "the metric and the number of prototypes", enough and same(model.metrics_, rival.metrics_)
    elif hasattr(model, "families_"):
        what, holds = "the families, bounds and constraints", _is_allowed(model.theta_, rival)
        if (holds or model.bounds is None) and not same(_domain(model), _domain(rival)):
            return Check("problem", None, "its scales or bounds are not those that a new fit takes from the rows")
    else:
        from optclass.hyperplane.estimator import measured_by_gauges

        what, holds = "the gauges", measured_by_gauges(model, given.X, given.y, **weights)
    return Check("problem", holds, f"the answer {'keeps' if holds else 'does not keep'} to {what}")


def _domain(model: Any) -> Any:
    return model.families_, model.bounds_, model.constraints_


def _is_allowed(theta: Any, rival: Any) -> bool:
    (lower, upper), (matrix, low, high) = rival.bounds_, rival.constraints_
    slack = _SOLVER_TOLERANCE * np.abs(theta).max()
    sums, slacks = matrix @ theta.ravel(), slack * np.abs(matrix).sum(axis=1)
    inside = (lower - slack <= theta) & (theta <= upper + slack)
    return bool(inside.all() and ((low - slacks <= sums) & (sums <= high + slacks)).all())


def _contest(name: str, claim: Any, found: Any) -> Check:
    value = claim.objective
    slack = _SOLVER_TOLERANCE * abs(value)
    result = f"reached {found.objective:.10g} ({found.status})"
    if found.objective < claim.lower_bound - slack:
        return Check(name, False, f"{result}, below the claimed lower bound")
    if value < found.lower_bound - slack:
        return Check(name, False, f"{result}, and proved that no model has the claimed objective")
    if found.objective < value - slack and claim.status not in _PROVED:
        return Check(name, True, f"{result}: better than the saved model, which is not claimed to be optimal")
    return Check(name, True, f"{result}: no better" + ", within the gap allowed" * (found.objective < value - slack))
