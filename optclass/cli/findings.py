"""What ``optclass verify`` has to go on, what it finds, and when two things count as the same."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

ROUNDING = 1e-8  # Relative. The same sum in another order, or on another processor, differs by less.
_NOISE = 1e-12  # As a share of an array's largest entry: what is left where terms of that size cancel.

_OPTIONS = {"sample_weight": "--weight", "candidates": "--candidates", "batches": "--batches"}
# These say how the rows were passed, or serve only to go on learning.
_NO_PART_OF_THE_RULE = ("fitted_with_", "feature_names_in_", "memory_", "empty_columns_")


class Check(NamedTuple):
    """One thing that was checked. ``passed`` is ``None`` if it could be neither confirmed nor refuted."""

    name: str
    passed: bool | None
    detail: str


class Evidence(NamedTuple):
    """The training rows as they reach a step, and what the user says that its fit was given besides.

    ``repeatable`` is false behind a step that cross-fits with no seed, whose training matrix is lost.
    """

    X: Any
    y: Any
    sample_weight: Any = None
    candidates: Any = None
    batches: list[slice] | None = None
    repeatable: bool = True

    def lacks(self, model: Any) -> list[str]:
        """The inputs that ``model`` says it was fitted with, and that are not here."""
        noted = vars(model).get("fitted_with_", ())
        return [name for name in _OPTIONS if name in noted and getattr(self, name) is None]

    def why_open(self, model: Any) -> str:
        """Why the fit of ``model`` cannot be repeated."""
        if lacking := self.lacks(model):
            return f"the fit had {' and '.join(lacking)}; give {' and '.join(map(_OPTIONS.__getitem__, lacking))}"
        return "the fit had no seed" if self.repeatable else "the preparation was cross-fitted with no seed"

    def choices(self, model: Any, name: str) -> list[dict[str, Any]]:
        """The keyword arguments to try for the input ``name``: with it, without it, or both if that is not noted."""
        if getattr(self, name) is None or not has_fit_parameter(model, name):
            return [{}]
        given, noted = {name: getattr(self, name)}, vars(model).get("fitted_with_")
        return [given, {}] if noted is None else [given if name in noted else {}]


def same(first: Any, second: Any) -> bool:
    """Whether two results, or two fitted parts of a model, agree but for rounding."""
    if isinstance(first, BaseEstimator):
        return type(first) is type(second) and not differences(first, second)
    if dataclasses.is_dataclass(first):
        return type(first) is type(second) and same(vars(first), vars(second))
    if isinstance(first, dict):
        return isinstance(second, dict) and set(first) == set(second) and all(same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return isinstance(second, list | tuple) and len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, str):  # A file gives the class 1.0 as 1.
        return isinstance(second, str) and first.removesuffix(".0") == second.removesuffix(".0")
    if first is None:
        return second is None
    first, second = (np.asarray(r.toarray() if hasattr(r, "toarray") else r) for r in (first, second))
    if first.shape != second.shape:
        return False
    if first.dtype.kind == second.dtype.kind == "f":
        largest = np.abs(second[np.isfinite(second)]).max(initial=0.0)
        return np.allclose(first, second, rtol=ROUNDING, atol=_NOISE * largest, equal_nan=True)
    return bool(np.all((first == second) | (pd.isna(first) & pd.isna(second))))


def differences(model: Any, again: Any) -> list[str]:
    """The fitted attributes in which two estimators differ. Of a classifier's discretizer, only the bins count."""
    names = sorted({name for name in (*vars(model), *vars(again)) if name.endswith("_")} - set(_NO_PART_OF_THE_RULE))

    def part(estimator: Any, name: str) -> Any:
        return estimator.discretizer_.bins_ if name == "discretizer_" else getattr(estimator, name, None)

    return [name for name in names if not same(part(model, name), part(again, name))]
