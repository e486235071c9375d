"""Verify a model's certificate: recompute the objective, and try to beat it."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from optclass.cli.findings import ROUNDING, Check, Evidence, same
from optclass.core.certificate import Certificate, Status
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.coded_columns import category_text

_SOLVER_TOLERANCE = 1e-6  # Relative. Solvers keep to constraints, and so agree on an optimum, only this closely.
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

    def fit_rival(method: str, **gaps: float) -> Any:
        seconds = max(time_limit - (time.monotonic() - started) if method == "auto" else 0, time_limit / 3)
        rival = clone(model).set_params(**effort, **gaps, method=method, time_limit=seconds)
        return rival.fit(given.X, given.y, **weights, **candidates)

    def worded(check: Check, rival: Any) -> Check:
        if "candidates" in lacking and rival.certificate_.objective < model.certificate_.objective and not check.passed:
            check = Check(check.name, None, f"{check.detail}, but among all rows: {given.why_open(model)}")
        return check._replace(detail=check.detail + ", among the candidates" * bool(candidates))

    rival = fit_rival("heuristic")
    yield (problem := _problem_check(model, rival, given, weights))
    if not problem.passed:
        return
    yield worded(_contest("heuristic", model, rival), rival)

    search = _search_check(model, rival := fit_rival("auto"))
    if search.passed is None and rival.certificate_.status in _PROVED and _asks_for_wide_gap(model):
        # The model's own gap ended the search before it reached the claimed bound.
        search = _search_check(model, rival := fit_rival("auto", **_narrow_gaps(model)))
    yield worded(search, rival)


def _narrow_gaps(model: Any) -> dict[str, float]:
    """The model's gaps, but none wider than its default: a file must not choose how closely it is checked."""
    usual = type(model)()
    return {name: min(getattr(model, name), getattr(usual, name)) for name in ("abs_gap", "rel_gap")}


def _asks_for_wide_gap(model: Any) -> bool:
    return any(getattr(model, name) > gap for name, gap in _narrow_gaps(model).items())


def _split_certificates(model: Any) -> dict[tuple[int, ...], Certificate]:
    """The certificate of each split of a tree of planes, under the sides on which the split puts the classes."""
    nodes = model.tree_.nodes.values() if hasattr(model, "tree_") else ()
    return {tuple(node["rule"].sides.tolist()): node["certificate"] for node in nodes if "rule" in node}


def _objective_check(model: Any, given: Evidence) -> tuple[dict[str, Any], Check]:
    """Recompute the objective. Return the keywords for the weights that give the claimed value, and the check."""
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


def _agrees_with_itself(claim: Certificate, model: Any, splits: int = 1) -> bool:
    """Whether the bound is at most the objective and, if a proof is claimed, within the model's gap of it."""
    slack = ROUNDING * abs(claim.objective)
    gap = splits * model.abs_gap + model.rel_gap * abs(claim.objective)
    closed = claim.objective - claim.lower_bound <= gap + slack
    return claim.lower_bound <= claim.objective + slack and (closed or claim.status not in _PROVED)


def _consistency_check(model: Any) -> Check:
    claim, is_tree = model.certificate_, hasattr(model, "tree_")
    if claim.status is (Status.OPTIMAL if is_tree else Status.SPLITS_OPTIMAL):
        kind = "a tree, of which only the splits are proved" if is_tree else "a model that is no tree of splits"
        return Check("certificate", False, f"{claim.status} cannot be the status of {kind}")
    parts = list(_split_certificates(model).values())
    sound = _agrees_with_itself(claim, model, max(len(parts), 1))
    if sound and is_tree:
        sums = np.reshape([(part.objective, part.lower_bound) for part in parts], (-1, 2)).sum(axis=0)
        proved = all(part.status is Status.OPTIMAL for part in parts)
        if not same(sums, np.array([claim.objective, claim.lower_bound], float)) or proved != (claim.status in _PROVED):
            return Check("certificate", False, "it is not the sum of the certificates of the splits")
        if not all(_agrees_with_itself(part, model) for part in parts):
            return Check("certificate", False, "the status of a split does not agree with its lower bound")
    detail = f"{claim.status} {'agrees' if sound else 'does not agree'} with the lower bound {claim.lower_bound:.10g}"
    if claim.status in _PROVED and _asks_for_wide_gap(model):
        detail += f", given the model's abs_gap={model.abs_gap:g} and rel_gap={model.rel_gap:g}"
    rules = [rule for _, rule in model.tree_.nodes(data="rule")] if is_tree else [getattr(model, "rule_", None)]
    if any(rule is not None and rule.steps is not None for rule in rules):
        detail += "; in a rule of two steps, the bound is for the first plane and says nothing of the second"
    return Check("certificate", bool(sound), detail)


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
    """What limits the parameters of a likelihood: its families, bounds and constraints."""
    return model.families_, model.bounds_, model.constraints_


def _is_allowed(theta: Any, rival: Any) -> bool:
    """Whether the parameters ``theta`` keep to the bounds and constraints of the fitted ``rival``."""
    (lower, upper), (matrix, low, high) = rival.bounds_, rival.constraints_
    slack = _SOLVER_TOLERANCE * np.abs(theta).max()
    sums, slacks = matrix @ theta.ravel(), slack * np.abs(matrix).sum(axis=1)
    inside = (lower - slack <= theta) & (theta <= upper + slack)
    return bool(inside.all() and ((low - slacks <= sums) & (sums <= high + slacks)).all())


def _claims_and_findings(model: Any, rival: Any) -> list[tuple[Certificate, Certificate]] | None:
    """Each certificate of the model beside the rival's for the same problem: the whole, and then each split of a tree.

    Two trees that split the classes in different ways have no problem in common, and give ``None``.
    """
    claims, findings = _split_certificates(model), _split_certificates(rival)
    if claims.keys() != findings.keys():
        return None
    return [(model.certificate_, rival.certificate_), *((claims[sides], findings[sides]) for sides in claims)]


def _contest(name: str, model: Any, rival: Any) -> Check:
    """Whether the model's claims survive what a new fit, the ``rival``, has reached and proved."""
    if (pairs := _claims_and_findings(model, rival)) is None:
        return Check(name, None, "a new fit splits the classes in another way, so the bounds are not checked")
    for place, (claim, found) in enumerate(pairs):
        slack = _SOLVER_TOLERANCE * abs(claim.objective)
        result = f"reached {found.objective:.10g} ({found.status})" + " in one split" * bool(place)
        if found.objective < claim.lower_bound - slack:
            return Check(name, False, f"{result}, below the claimed lower bound")
        if claim.objective < found.lower_bound - slack:
            return Check(name, False, f"{result}, and proved that no model has the claimed objective")
    claim, found = pairs[0]
    result = f"reached {found.objective:.10g} ({found.status})"
    better = found.objective < claim.objective - _SOLVER_TOLERANCE * abs(claim.objective)
    if better and claim.status not in _PROVED:
        return Check(name, True, f"{result}: better than the saved model, which is not claimed to be optimal")
    return Check(name, True, f"{result}: no better" + ", within the gap allowed" * better)


def _search_check(model: Any, rival: Any) -> Check:
    """Passes only if the rival proved every claimed bound anew. To have found no better answer leaves a bound open."""
    if not (check := _contest("search", model, rival)).passed:
        return check
    gaps, pairs, status = _narrow_gaps(model), _claims_and_findings(model, rival) or [], rival.certificate_.status
    remedy = "; raise --time-limit" * (status is Status.TIME_LIMIT)
    for claim, found in pairs[1:] or pairs:
        # Two complete proofs of one optimum may end with bounds that differ by the gap.
        slack = gaps["abs_gap"] + (gaps["rel_gap"] + _SOLVER_TOLERANCE) * abs(claim.objective)
        if not found.lower_bound >= claim.lower_bound - slack:
            where = " in one split" * (len(pairs) > 1)
            proved = f"proved only the bound {found.lower_bound:.10g}{where}, not the claimed {claim.lower_bound:.10g}"
            return Check("search", None, f"{check.detail}, but {proved}{remedy}")
    if model.certificate_.status is Status.NO_MAXIMUM and status is not Status.NO_MAXIMUM:
        return Check("search", None, f"{check.detail}, but did not find that the likelihood has no maximum{remedy}")
    return check._replace(detail=f"{check.detail}, and the bound is proved again")
