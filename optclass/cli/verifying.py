"""``optclass verify``."""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from optclass.cli.console import FAILED, UNSETTLED
from optclass.cli.contesting import certificate_checks
from optclass.cli.counts import count_correct, count_pairs
from optclass.cli.findings import Check, Evidence
from optclass.cli.learning import learn_stream, streams
from optclass.cli.refitting import preparation_check, rule_check, same_rule
from optclass.cli.saved import blamed_on, fitted_classes, fitted_columns, model_input, steps
from optclass.cli.training import TrainingData, is_instance
from optclass.core.errors import InvalidInputError, check_integer, check_number
from optclass.io import ReadOptions, Schema, Table, TableReader
from optclass.io.saving.models import Saved, read_saved

_WORDS = {True: "ok", False: "FAILED", None: "open"}


class Request(NamedTuple):
    """The training table, and the columns of it that say how it was passed to ``fit``, as the user typed them."""

    data: Path
    target: str | None
    options: ReadOptions
    candidates: str | None
    batches: str | None


def verify_and_report(path: Path, request: Request, time_limit: float | None, as_json: bool) -> int:
    """Check the model at ``path`` against its training rows, print the findings, and return the exit status."""
    time_limit = math.inf if time_limit is None else check_number("--time-limit", time_limit)
    saved = read_saved(path)
    if saved.training is not None and not is_instance(request.data):
        typed = {name: value for name, value in vars(request.options).items() if value != getattr(ReadOptions, name)}
        options, target = replace(saved.training.options, **typed), request.target or saved.training.schema.target
        request = request._replace(options=options, target=target)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with blamed_on(path):
        checks = list(_checks(saved, request, time_limit))
    outcomes = {check.passed for check in checks}
    status = FAILED if False in outcomes else UNSETTLED if None in outcomes else 0
    if as_json:
        certificate = getattr(steps(saved.model)[-1], "certificate_", None)
        claims = {} if certificate is None else certificate.to_dict()
        verdict = {"verified": not status, "passed": None if status == UNSETTLED else not status}
        print(json.dumps(verdict | {"checks": [check._asdict() for check in checks]} | claims))
    else:
        for check in checks:
            print(f"{_WORDS[check.passed]:<7} {check.name:<12} {check.detail}")
        print(_verdict(saved, status))
    return status


def _verdict(saved: Saved, status: int) -> str:
    if status != FAILED:
        return "No fault was found, but the open checks are not verified." if status else "Verified."
    doubt = "Not verified. The model was altered, its certificate is wrong, or it was fitted on other rows or weights."
    if saved.training is None and not hasattr(steps(saved.model)[-1], "fitted_with_"):
        return f"{doubt} If the fit had weights, candidates or batches, give --weight, --candidates or --batches."
    return doubt


def _checks(saved: Saved, request: Request, time_limit: float) -> Iterator[Check]:
    whole, training = saved
    *front, model = steps(whole)
    if training is not None and streams(whole):
        data = TrainingData(request.data, request.target, request.options, vet=False)
        if not data.can_be_read_again:
            raise InvalidInputError(f"{data.path} is no file; a tree is verified on a file, which is read twice.")
        again = learn_stream(clone(model), data, progress=False)
        yield _rows_check(training, again.rows, again.correct)
        same = same_rule(model, again.model, (model_input(model, X) for X, _, _ in data.chunks("", progress=False)))
        yield Check("rule", same, f"fitting again gives {'the same' if same else 'another'} {type(model).__name__}")
        return

    given = _evidence(whole, request)
    if training is not None:
        correct = None if training.correct is None else count_correct(count_pairs(given.y, whole.predict(given.X)))
        yield _rows_check(training, len(given.X), correct)
    for step in front:
        check, given = preparation_check(step, given._replace(X=fitted_columns(step, given.X)))
        yield check
        if check.passed is False:
            return
    given = given._replace(X=fitted_columns(model, given.X))
    if hasattr(model, "certificate_"):
        yield from certificate_checks(model, given, time_limit)
    else:
        yield rule_check(model, given)


def _evidence(model: Any, request: Request) -> Evidence:
    size = int(request.batches) if request.batches and request.batches.isdecimal() else None
    columns = {"--candidates": request.candidates, "--batches": request.batches if size is None else None}
    aside = tuple(name for name in columns.values() if name is not None)
    if aside and (is_instance(request.data) or not request.data.is_file()):
        raise InvalidInputError("--candidates and --batches name a column of a table, which must be in a file.")
    X, y, weights = _table(model, request, replace(request.options, drop=request.options.drop + aside))
    candidates = batches = None
    if request.candidates is not None:
        marks = _column(request, request.candidates, X.index)
        candidates = marks.astype(str).str.lower().map({"1.0": True, "true": True, "0.0": False, "false": False})
        if candidates.isna().any():
            raise InvalidInputError(f"--candidates: column {marks.name!r} must hold 1 or 0, or true or false.")
        candidates = candidates.to_numpy(bool)
    if request.batches is not None:
        if size is None:
            codes = pd.factorize(_column(request, request.batches, X.index))[0]
        else:
            codes = np.arange(len(X)) // check_integer("--batches", size)
        batches = [slice(*ends) for ends in pairwise([0, *np.flatnonzero(np.diff(codes)) + 1, len(X)])]
    return Evidence(X, fitted_classes(steps(model)[-1], y), weights, candidates, batches)


def _table(model: Any, request: Request, options: ReadOptions) -> Table:
    """The rows with the model's columns. A transformer may have been fitted on a table that has no class column."""
    try:
        table = TrainingData(request.data, request.target, options, vet=False).read()
        return table._replace(X=model_input(model, table.X))
    except InvalidInputError:
        if hasattr(model, "predict") or request.target or is_instance(request.data) or not request.data.is_file():
            raise
    schema = Schema(tuple(model.feature_names_in_)) if hasattr(model, "feature_names_in_") else None
    table = TableReader(request.data, None, options, schema, model.n_features_in_).read()
    return table._replace(X=model_input(model, table.X))


def _column(request: Request, name: str, rows: pd.Index) -> pd.Series:
    return TableReader(request.data, None, request.options, Schema((name,))).read().X[name].loc[rows]


def _rows_check(training: Any, rows: int, correct: int | None) -> Check:
    def counts(rows: int, correct: int | None) -> str:
        return f"{rows:,} rows" + ("" if training.correct is None else f", {correct:,} classified correctly")

    then, now = counts(training.rows, training.correct), counts(rows, correct or 0)
    return Check("rows", then == now, f"{now}, as recorded" if then == now else f"{now}; recorded: {then}")
