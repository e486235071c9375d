"""When two results, or two fitted models, count as the same."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

ROUNDING = 1e-8  # Relative. The same sum in another order, or on another processor, differs by less.
_NOISE = 1e-12  # As a share of an array's largest entry: what is left where terms of that size cancel.
# These say how the rows were passed, or serve only to go on learning.
_NO_PART_OF_THE_RULE = ("fitted_with_", "feature_names_in_", "memory_", "empty_columns_")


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
