"""The weights of rows and of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.core.errors import InvalidInputError, as_invalid_input


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """``sample_weight`` as a fresh vector of finite weights that are not negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    with as_invalid_input():
        weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InvalidInputError(f"sample_weight has shape {weights.shape}; give one weight for each of {n_rows} rows.")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = bad.argmax()
        raise InvalidInputError(f"sample_weight is {weights[row]} in row {row}; give finite weights of at least 0.")
    if not weights.any():
        raise InvalidInputError("Every sample weight is zero; give some rows a positive weight.")
    return weights


def cost_weights(classes: NDArray[Any], codes: Indices, sample_weight: Any, class_weight: Any) -> Array:
    """Each row's ``sample_weight`` times the ``class_weight`` of its class: a dict by label, or ``"balanced"``."""
    weights = row_weights(sample_weight, len(codes))
    if class_weight is None:
        return weights
    labels = classes.tolist()
    if isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in labels]
        if unknown and any(label not in class_weight for label in labels):
            raise InvalidInputError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
        with as_invalid_input():
            factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise InvalidInputError(f"class_weight is {class_weight!r}; give finite weights of at least 0.")
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        factors = np.divide(
            totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0
        )
    else:
        raise InvalidInputError(f"class_weight is {class_weight!r}; give None, 'balanced' or a dict by label.")
    return weights * factors[codes]
