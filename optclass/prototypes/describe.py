"""A fitted rule, and its decisions, in words and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.prototypes.metrics.dissimilarities import Dissimilarity

_DESCRIBED_ROWS = 60


def describe_rule(prototypes: pd.DataFrame, metrics: Sequence[Dissimilarity], classes: NDArray[Any]) -> str:
    """A sentence that states the rule, and then the table of the prototypes."""
    names = [metric.describe() for metric in metrics]
    if len(names) > 1:
        names = [f"{name} to those of class {label}" for name, label in zip(names, classes, strict=True)]
    shown = prototypes.to_string(max_rows=_DESCRIBED_ROWS, line_width=120, sparsify=False, na_rep="?")
    return f"A row takes the class of the nearest of {len(prototypes)} prototypes, by {' and '.join(names)}.\n{shown}"


def explain_rows(matrix: Array, labels: NDArray[Any], positions: Indices, index: Any) -> pd.DataFrame:
    """For each row of ``matrix[row, prototype]``, the nearest prototype and the nearest one of another class."""
    rows, nearest = np.arange(len(matrix)), matrix.argmin(axis=1)
    same = labels[nearest][:, None] == labels
    rival = np.where(same, np.inf, np.minimum(matrix, np.finfo(float).max)).argmin(axis=1)
    columns = {
        "prediction": labels[nearest],
        "prototype": positions[nearest],
        "dissimilarity": matrix[rows, nearest],
        "rival_class": labels[rival],
        "rival": positions[rival],
        "rival_dissimilarity": matrix[rows, rival],
    }
    return pd.DataFrame(columns, index=index)
