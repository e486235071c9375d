"""The Kolmogorov-Smirnov statistic of a score."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer, roc_curve

from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.core.inputs.labels import encode_labels


def ks_statistic(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> float:
    """The largest gap between the two classes' distribution functions of a score, from 0 to 1.

    Credit scoring quotes 100 times this number.

    Examples
    --------
    >>> ks_statistic(["no", "no", "yes", "yes"], [0.1, 0.6, 0.4, 0.9])
    0.5
    """
    classes, codes = encode_labels(y_true, len(y_score))
    if len(classes) != 2:
        raise InvalidInputError(f"The KS statistic compares two classes, and y_true has {len(classes)}.")
    with as_invalid_input():
        false_rate, true_rate, _ = roc_curve(codes, y_score, sample_weight=sample_weight)
    return float(np.abs(true_rate - false_rate).max())


ks_scorer = make_scorer(ks_statistic, response_method=("decision_function", "predict_proba", "predict"))
"""For ``scoring=`` in scikit-learn: :func:`ks_statistic` of a classifier's or a regression's score."""
