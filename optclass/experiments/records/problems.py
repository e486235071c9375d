"""Which problem a run solved. Only the values and bounds of runs on the same problem can be compared.

A problem is the training rows as the method saw them, the model, and those parameters that state what is minimized. It
is read from the manifest, so results that an earlier release stored are checked like new ones.
"""

import dataclasses
import inspect
import re
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import joblib
import numpy as np

from optclass.core.registry import CERTIFIED, model_name
from optclass.core.search.going_on import EFFORT_AND_GAPS
from optclass.experiments.records.manifest import Run, digest
from optclass.io.instances import Instance
from optclass.io.settings import KeyValues

# These list the classes by position, so they mean something else if the classes are numbered in another order.
_BY_CLASS_ORDER = ("cost_matrix", "constraints")


class Posed(NamedTuple):
    """The problem of one run.

    Attributes
    ----------
    problem
        A hash that is equal for runs on the same problem.
    as_instance
        Whether this is the problem that the instance states, to which its best known value belongs.
    abs_gap, rel_gap
        How far above the optimum the run was allowed to stop and call its answer optimal.
    """

    problem: str
    as_instance: bool
    abs_gap: float
    rel_gap: float


@cache
def _defaults(model: str | None) -> KeyValues:
    """The model's parameters with their defaults, in the order of its positional arguments."""
    parameters = inspect.signature(CERTIFIED[model].load()).parameters.values() if model in CERTIFIED else ()
    return {parameter.name: parameter.default for parameter in parameters}


def _named_model(method: KeyValues) -> str | None:
    """The model that a method's ``estimator`` names, if that is one of this package's certified estimators."""
    path = re.split("[.:]", method.get("estimator", ""))
    names = (name for name, model in CERTIFIED.items() if model.saved.endswith(f".{path[-1]}"))
    return next(names, None) if path[0] == "optclass" else None


def _plain(value: Any) -> Any:
    """A parameter as JSON data that is equal for equal values, such as 3 and 3.0, or a list and an array."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return None if value == {"none": True} else {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if value is None or isinstance(value, str | Real):
        return float(value) if isinstance(value, Real) else value
    return repr(value) if dataclasses.is_dataclass(value) or callable(value) else joblib.hash(value)


def stated_by_answer(instance: Instance, method: KeyValues, answer: KeyValues) -> KeyValues | None:
    """The model and the parameters by which an estimator of this package, fitted by outside code, leaves the instance.

    Such an answer is scored by its own parameters, which the suite does not show. Any other answer gives ``None``.
    """
    fitted: Any = answer.get("model")
    outside = method.keys() & {"function", "estimator"} and not _named_model(method)
    model = model_name(fitted) if hasattr(fitted, "certificate_") else None
    if not outside or "solution" in answer or model is None:
        return None
    given = _defaults(model) | instance.parameters()
    found = {name: _plain(getattr(fitted, name)) for name in _defaults(model)}
    return {"model": model} | {name: value for name, value in found.items() if value != _plain(given[name])}


def _arrays_differ(entry: KeyValues, settings: KeyValues) -> bool:
    """Whether an instance's rows as arrays of numbers state another problem than its frame does."""
    classes = entry.get("classes", [])
    renumbered = classes != sorted(classes) and any(settings.get(name) is not None for name in _BY_CLASS_ORDER)
    return entry.get("has_categories", False) or renumbered


def posed(manifest: KeyValues, run: Run, stated: KeyValues | None) -> Posed:
    """The problem of ``run``. ``stated`` is what :func:`stated_by_answer` recorded for it."""
    entry, method = manifest["instances"][run.instance], manifest["methods"][run.method]["spec"]
    instance_model, named = entry["spec"].get("model"), _named_model(method)
    model = (stated or {}).get("model") or named or instance_model
    own = _defaults(model) | entry["spec"].get("params", {})
    given = dict(zip(_defaults(named), method.get("args", []), strict=False)) | method.get("params", {})

    def statement(changes: KeyValues) -> KeyValues:
        return {name: _plain(changes.get(name, value)) for name, value in own.items() if name not in EFFORT_AND_GAPS}

    # A function is handed the instance's problem, and its params are its own, whatever their names.
    settings = statement(stated or ({} if "function" in method else given))
    changes_to_rows = [
        (method["prepare"], run.seed, method.get("arrays")) if "prepare" in method else None,
        method.get("arrays", False) and _arrays_differ(entry, settings),
        None if run.fold is None else (entry["splits_sha256"], run.repeat, run.fold),
    ]
    # With no model or no data, only its name says what an instance is.
    name = None if model and entry["sha256"] else run.instance
    as_instance = instance_model in (None, model) and settings == statement({}) and not any(changes_to_rows)
    gaps = map((own | given | (stated or {})).get, ("abs_gap", "rel_gap"))
    abs_gap, rel_gap = (float(gap) if isinstance(gap, Real) else 0.0 for gap in gaps)
    return Posed(digest(name, entry["sha256"], changes_to_rows, model, settings), as_instance, abs_gap, rel_gap)
