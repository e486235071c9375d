"""Verify a model that has no objective, or a step of the preparation, by fitting it again."""

from collections.abc import Iterable, Iterator
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from optclass.core.checks.agreement import differences, same
from optclass.core.checks.contract import Check
from optclass.core.estimator import lone_clone
from optclass.verification.evidence import Evidence

_TRIAL_SEEDS = 8  # If so many seeds give the same fit, the seed is taken to play no part.
_ANOTHER = "fitting again gives another"


def same_rule(model: Any, again: Any, tables: Iterable[Any]) -> bool:
    """Whether two fits agree in what they hold, and in what they give for these tables."""
    if type(model).__module__.startswith("optclass."):
        held = not differences(model, again)
    else:  # scikit-learn's estimators also hold times, and vectors of either sign.
        held = all(same(getattr(model, name, None), getattr(again, name, None)) for name in ("coef_", "intercept_"))
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    return held and all(same(getattr(model, name)(X), getattr(again, name)(X)) for X in tables for name in methods)


def refit_check(name: str, model: Any, agrees: bool, remark: str = "") -> Check:
    """The check that says whether a new fit ``agrees`` with ``model``."""
    return Check(
        name, agrees, f"{'fitting again gives the same' if agrees else _ANOTHER} {type(model).__name__}{remark}"
    )


def allowing_for(other_libraries: str, check: Check) -> Check:
    """``check``; but open if only a new fit differs, and the model was saved with ``other_libraries``."""
    if other_libraries and check.detail.startswith(_ANOTHER):
        return Check(check.name, None, f"{check.detail}, but it was saved with {other_libraries}; verify it with those")
    return check


def rule_check(model: Any, given: Evidence, name: str = "rule") -> Check:
    """Fit ``model`` again in each way that it may have been fitted, until one gives the same."""
    title, lacking = type(model).__name__, given.lacks(model)
    for weights in given.choices(model, "sample_weight"):
        if any(same_rule(model, again, [given.X]) for again in _refits(model, given, weights)):
            unused = ", without the table's weights" * (given.sample_weight is not None and not weights)
            return refit_check(name, model, True, unused)
    if not lacking and given.repeatable and not _depends_on_chance(model, given):
        return refit_check(name, model, False)

    unchecked, counts = title, [key for key in ("counts_", "class_count_") if hasattr(model, key)]
    if counts and "sample_weight" not in lacking and given.repeatable:
        # Given the bins, the counts depend neither on the batches nor on a seed.
        frozen = "batches" in lacking and hasattr(model, "discretizer_")
        other = differences(model, _counted(model, given, frozen))
        if counts[0] in other:
            return Check(name, False, f"{title} has not counted these rows")
        unchecked = f"{title} has counted these rows, but its {', '.join(other + ['bins'] * frozen) or 'rule'}"
    return Check(name, None, f"{unchecked} could not be checked: {given.why_open(model)}")


def preparation_check(step: Any, given: Evidence) -> tuple[Check, Evidence]:
    """Check ``step``, and rebuild the matrix that it passed on in training, cross-fitting included."""
    check, (X, y, *_) = rule_check(step, given, "preparation"), given
    if check.passed is False:
        return check, given
    if check.passed and hasattr(step, "training_matrix"):
        return check, given._replace(X=step.training_matrix(X, y))
    if check.passed is None and not given.lacks(step):  # The checks that follow depend on what it gives.
        check = Check(check.name, True, f"{type(step).__name__} has no seed, so it is taken as saved")
    plain, matrix = step.transform(X), (fresh := _unfitted(step)).fit_transform(X, y)
    if same(matrix, fresh.transform(X)) or not same(plain, fresh.transform(X)):
        return check, given._replace(X=plain)
    return check, given._replace(X=matrix, repeatable=given.repeatable and not _lost_seeds(step))


def _unfitted(model: Any) -> Any:
    """An unfitted copy of ``model``, with the seed that its fit drew if it kept one."""
    return lone_clone(model).set_params(random_state=model.seed_) if hasattr(model, "seed_") else lone_clone(model)


def _lost_seeds(model: Any) -> list[str]:
    """The names of the ``random_state`` parameters that hold no number, so that their draws cannot be repeated."""
    parameters = _unfitted(model).get_params().items()
    return [name for name, seed in parameters if name.endswith("random_state") and not isinstance(seed, Integral)]


def _depends_on_chance(model: Any, given: Evidence) -> bool:
    """Whether the fit depends on draws that cannot be repeated. Many of scikit-learn's estimators use no seed."""
    if not (seeds := _lost_seeds(model)) or type(model).__module__.startswith("optclass."):
        return bool(seeds)
    fits = (
        lone_clone(model).set_params(**dict.fromkeys(seeds, seed)).fit(given.X, given.y) for seed in range(_TRIAL_SEEDS)
    )
    first = next(fits)
    return not all(same_rule(first, other, [given.X]) for other in fits)


def _refits(model: Any, given: Evidence, weights: dict[str, Any]) -> Iterator[Any]:
    """New fits of ``model``: on all rows at once, and then in each way that it could have learned in batches."""
    X, y = given.X, given.y
    again = _unfitted(model).fit(X, y, **weights)
    if hasattr(model, "declared_classes_") and len(model.classes_) == len(model.declared_classes_):
        again.classes_ = again.declared_classes_  # A model from a file of format 1 lists its classes with no rows too.
    yield again
    if not hasattr(model, "partial_fit") or "batches" in given.lacks(model):
        return
    batches = [(X[rows], None if y is None else y[rows], rows) for rows in given.batches or [slice(None)]]
    if hasattr(model, "fit_chunks"):
        yield _unfitted(model).fit_chunks((X, y) for X, y, _ in batches)
    starts: list[tuple[str, dict[str, Any]]] = [("partial_fit", {}), ("fit", {})]
    if "classes" in signature(model.partial_fit).parameters:
        starts.insert(0, ("partial_fit", {"classes": model.classes_}))
    for method, announced in starts:
        again = _unfitted(model)
        try:
            for X, y, rows in batches:
                getattr(again, method)(X, y, **announced, **{key: value[rows] for key, value in weights.items()})
                method = "partial_fit"
        except ValueError:  # The model cannot have started in this way.
            continue
        yield again


def _counted(model: Any, given: Evidence, frozen: bool) -> Any:
    """A copy of ``model`` that has counted all the rows in one call; if ``frozen``, in the saved bins."""
    again, weights = _unfitted(model), given.choices(model, "sample_weight")[0]
    if frozen:
        again.set_params(discretizer=FrozenEstimator(model.discretizer_))
    if hasattr(again, "partial_fit"):
        return again.partial_fit(given.X, given.y, np.asarray(model.classes_), **weights)
    return again.fit(given.X, given.y, **weights)
