"""Checking class labels, and numbering them."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from optclass.core.arrays import Array, Indices
from optclass.core.errors import InvalidInputError, as_invalid_input


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """``y`` as a vector of ``n_rows`` class labels, none of them missing."""
    if y is None:
        raise InvalidInputError("This estimator requires y to be passed, but the target y is None.")
    with as_invalid_input():
        # NumPy goes first, since scikit-learn would turn pandas' nullable integers and truth values into floats.
        y = column_or_1d(np.asarray(y), warn=True)
    if y.dtype.kind == "T" or y.dtype in (np.float16, np.longdouble):  # pandas has no index of these.
        y = y.astype(object if y.dtype.kind == "T" else np.float64)
    if len(y) != n_rows:
        raise InvalidInputError(f"X has {n_rows} rows and y has {len(y)}; give one label for each row.")
    if y.dtype.kind not in "iubUS" and (missing := pd.isna(y)).any():
        raise InvalidInputError(f"The class of row {missing.argmax()} is missing (NaN). Drop rows without a class.")
    if y.dtype == object:
        y = _typed_labels(y)
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InvalidInputError(f"The class of row {np.isinf(y).argmax()} is infinity. Give class labels.")
    return y


def _typed_labels(y: NDArray[Any]) -> NDArray[Any]:
    """Labels of dtype object in the NumPy type of their values. Text stays as it is."""
    if infer_dtype(y) in ("string", "empty"):
        return y
    types = set(map(type, y))
    if any(issubclass(kind, str) for kind in types):
        names = ", ".join(sorted(kind.__name__ for kind in types))
        raise InvalidInputError(f"The class labels mix types ({names}). Convert them all to text.")
    if types == {bytes} or all(issubclass(kind, Real | Decimal | np.bool_) for kind in types):
        labels = [(int if label % 1 == 0 else float)(label) for label in y] if Decimal in types else y.tolist()
        if (typed := np.array(labels)).dtype != object:
            return typed
    raise InvalidInputError(
        f"Unknown label type: the class labels are objects such as {y[0]!r}, of type {type(y[0]).__name__}. Give text, "
        "whole numbers or truth values, for instance with y.astype(str)."
    )


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, and each row's position among them."""
    codes, found = pd.factorize(y := check_labels(y, n_rows))
    order = np.argsort(found)
    classes = np.asarray(found[order], dtype=y.dtype)
    if classes.dtype == object:  # A subclass of str, such as an enumeration's member, could not be saved.
        classes = np.array([str.__str__(label) for label in classes], object)
    elif classes.dtype.kind in "fc" and len(classes):
        with as_invalid_input():
            check_classification_targets(classes[:20])
    return classes, np.argsort(order)[codes]


def require_two_classes(classes: NDArray[Any], codes: Indices, weights: Array) -> None:
    """Refuse data in which fewer than two classes have any weight."""
    present = classes[np.bincount(codes, weights, len(classes)) > 0].tolist()
    if len(present) < 2:
        where = " among the rows of positive weight" if len(classes) > 1 else ""
        raise InvalidInputError(
            f"There is only one class{where}: {present}. A classifier needs at least two; check the target column."
        )
