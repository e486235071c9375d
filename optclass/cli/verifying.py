"""``optclass verify``."""

import json
import math
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from optclass.cli.console import FAILED, compilation_explained
from optclass.cli.counts import count_correct, count_pairs
from optclass.cli.learning import learn_stream, streams, weight_argument
from optclass.cli.saved import blamed_on, model_input, steps
from optclass.cli.training import TrainingData, is_instance
from optclass.core.certificate import Status
from optclass.core.errors import InvalidInputError, check_number
from optclass.io import ReadOptions, Table
from optclass.io.models import Saved, read_saved

_ROUNDING = 1e-8
_SOLVER_TOLERANCE = 1e-6
_PROVED = (Status.OPTIMAL, Status.SPLITS_OPTIMAL)


class Check(NamedTuple):
    """One thing that was checked."""

    name: str
    passed: bool
    detail: str


def verify_and_report(
    path: Path, data: Path, target: str | None, options: ReadOptions, time_limit: float, as_json: bool
) -> int:
    """Check the model at ``path`` against its training rows, print the findings, and return the exit status."""
    check_number("--time-limit", time_limit)
    saved = read_saved(path)
    if saved.training is not None and not is_instance(data):
        now, default = vars(options), vars(ReadOptions())
        given = {field.name: now[field.name] for field in fields(options) if now[field.name] != default[field.name]}
        options, target = replace(saved.training.options, **given), target or saved.training.schema.target
    warnings.simplefilter("ignore", ConvergenceWarning)
    with blamed_on(path), compilation_explained():
        checks = list(_checks(saved, TrainingData(data, target, options, vet=False), time_limit))
    verified = all(check.passed for check in checks)
    if as_json:
        certificate = getattr(steps(saved.model)[-1], "certificate_", None)
        claims = {} if certificate is None else certificate.to_dict()
        print(json.dumps({"verified": verified, "checks": [check._asdict() for check in checks]} | claims))
    else:
        for check in checks:
            print(f"{'ok' if check.passed else 'FAILED':<7} {check.name:<12} {check.detail}")
        doubt = "The model was altered, its certificate is wrong, or it was fitted on other rows or weights."
        print("Verified." if verified else f"Not verified. {doubt}")
    return 0 if verified else FAILED


def _checks(saved: Saved, data: TrainingData, time_limit: float) -> Iterator[Check]:
    whole, training = saved
    *front, model = steps(whole)
    if training is not None and streams(whole):
        if not data.can_be_read_again:
            raise InvalidInputError(f"{data.path} is no file; a tree is verified on a file, which is read twice.")
        again = learn_stream(clone(model), data, progress=False)
        yield _same_counts(training, again.rows, again.correct)
        yield _same_rule(model, again.model, (model_input(model, X) for X, _, _ in data.chunks("", progress=False)))
        return

    table = data.read()
    X, y = model_input(whole, table.X), _as_labels(table.y, getattr(model, "classes_", ()))
    if training is not None:
        correct = count_correct(count_pairs(y, whole.predict(X))) if training.correct is not None else None
        yield _same_counts(training, len(X), correct)
    for step in front:
        X, check = _training_matrix(step, X, y)
        yield check
        if not check.passed:
            return
    table = Table(X, y, table.weights)
    if hasattr(model, "certificate_"):
        yield from _certificate_checks(model, table, time_limit)
    else:
        yield _same_rule(model, clone(model).fit(X, y, **weight_argument(model, table)), [X])


def _as_labels(y: Any, classes: Any) -> Any:
    """``y`` in the model's own labels, where a file can only give their text."""
    by_text = {str(label): label for label in np.asarray(classes).tolist()}
    found = y.unique().tolist()
    if all(label in by_text.values() for label in found) or not all(str(label) in by_text for label in found):
        return y
    return pd.Series([by_text[str(label)] for label in y.tolist()], y.index, name=y.name)


def _same_counts(training: Any, rows: int, correct: int | None) -> Check:
    def counts(rows: int, correct: int | None) -> str:
        return f"{rows:,} rows" + ("" if training.correct is None else f", {correct:,} classified correctly")

    then, now = counts(training.rows, training.correct), counts(rows, correct or 0)
    return Check("rows", then == now, f"{now}, as recorded" if then == now else f"{now}; recorded: {then}")


def _training_matrix(step: Any, X: Any, y: Any) -> tuple[Any, Check]:
    """The matrix that ``step`` passed on in training, cross-fitting included."""
    name = type(step).__name__
    try:
        if hasattr(step, "training_matrix"):
            X = step.training_matrix(X, y)
        elif getattr(step, "random_state", 0) is None:
            return step.transform(X), Check("preparation", True, f"{name} has no seed, so it is taken as saved")
        else:
            fresh = clone(step)
            X, raw = fresh.fit_transform(X, y), X
            if not _same(step.transform(raw), fresh.transform(raw)):
                raise InvalidInputError("These rows give another one.")
    except InvalidInputError as error:
        return X, Check("preparation", False, f"{name}: {error}")
    return X, Check("preparation", True, f"{name} comes out the same, and its training matrix was rebuilt")


def _same(first: Any, second: Any) -> bool:
    """Whether two results agree, but for rounding."""
    first, second = (np.asarray(r.toarray() if hasattr(r, "toarray") else r) for r in (first, second))
    if first.shape != second.shape:
        return False
    if first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=_ROUNDING, atol=1e-12, equal_nan=True)
    return bool(((first == second) | (pd.isna(first) & pd.isna(second))).all())


def _same_rule(model: Any, again: Any, tables: Iterable[Any]) -> Check:
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    same = all(_same(getattr(model, name)(X), getattr(again, name)(X)) for X in tables for name in methods)
    same = same and (not hasattr(model, "describe") or model.describe() == again.describe())
    return Check("rule", same, f"fitting again gives {'the same' if same else 'another'} model")


def _certificate_checks(model: Any, table: Table, time_limit: float) -> Iterator[Check]:
    claim = model.certificate_
    weights = weight_argument(model, table)
    try:
        value = model.objective_value(table.X, table.y, **weights)
    except InvalidInputError as error:
        yield Check("objective", False, f"it cannot be recomputed: {error}")
        return
    agrees = math.isclose(value, claim.objective, rel_tol=_ROUNDING)
    yield Check("objective", agrees, f"recomputed {value:.10g}, claimed {claim.objective:.10g}")

    if hasattr(model, "prototype_indices_"):
        rows = model.prototype_indices_
        real = rows.max() < len(table.X) and _same(model.prototypes_, np.asarray(table.X, dtype=object)[rows])
        real = real and _same(model.prototype_labels_, np.asarray(table.y)[rows])
        yield Check("prototypes", bool(real), f"they are {'' if real else 'not '}the rows that the model says")

    slack = _ROUNDING * abs(value)
    splits = len(model.classes_) - 1 if claim.status is Status.SPLITS_OPTIMAL else 1
    gap = splits * model.abs_gap + model.rel_gap * abs(value)
    sound = claim.lower_bound <= value + slack
    sound = sound and (claim.status not in _PROVED or value - claim.lower_bound <= gap + slack)
    relation = "agrees" if sound else "does not agree"
    yield Check("certificate", sound, f"{claim.status} {relation} with the lower bound {claim.lower_bound:.10g}")
    if not (agrees and sound):
        return

    # The file chooses neither the solver nor the effort. A search that proves nothing is independent of any proof.
    effort = {"solver": None, "max_nodes": None, "verbose": False, "n_jobs": None}
    started = time.monotonic()
    for name, method in (("heuristic", "heuristic"), ("search", "auto")):
        seconds = (
            time_limit / 3 if method == "heuristic" else max(time_limit - (time.monotonic() - started), time_limit / 3)
        )
        rival = clone(model).set_params(**effort, method=method, time_limit=seconds)
        yield _contest(name, model, value, rival.fit(table.X, table.y, **weights))


def _contest(name: str, model: Any, value: float, rival: Any) -> Check:
    claim, found = model.certificate_, rival.certificate_
    slack = _SOLVER_TOLERANCE * abs(value)
    result = f"reached {found.objective:.10g} ({found.status})"
    if found.objective < claim.lower_bound - slack:
        return Check(name, False, f"{result}, below the claimed lower bound")
    if value < found.lower_bound - slack:
        return Check(name, False, f"{result}, and proved that no model has the claimed objective")
    if found.objective < value - slack and claim.status not in _PROVED:
        return Check(name, True, f"{result}: better than the saved model, which is not claimed to be optimal")
    return Check(name, True, f"{result}: no better" + ", within the gap allowed" * (found.objective < value - slack))
