"""What the baselines' suites run besides Weka: optbinning, measures of a binning, and AODE at scale."""

import math
from typing import Any, Self

import numpy as np
from sklearn.metrics import mutual_info_score

from optclass.baselines import AODE
from optclass.core.arrays import Array
from optclass.experiments.task import Task


class Optbinning:
    """optbinning's default binning of one column, with the interface of a discretizer."""

    def fit(self, X: Array, y: np.ndarray) -> Self:
        from optbinning import MulticlassOptimalBinning, OptimalBinning

        self.binning_ = (OptimalBinning if y.max() == 1 else MulticlassOptimalBinning)().fit(X[:, 0], y)
        return self

    def transform(self, X: Array) -> np.ndarray:
        return self.binning_.transform(X[:, 0], metric="indices")[:, None]


def kept_bits(discretizer: Any, X: Array, y: np.ndarray) -> float:
    """The mutual information between the first column's bin and the class."""
    return mutual_info_score(discretizer.transform(X)[:, 0].astype(np.intp), y) / math.log(2)


def used_bins(discretizer: Any, X: Array, y: np.ndarray) -> float:
    """How many bins the first column's values fall in."""
    return len(np.unique(discretizer.transform(X)[:, 0]))


def aode_on_its_own_rows(task: Task) -> dict[str, Any]:
    """Fit and predict the same table, so that the peak memory holds both steps and no second table."""
    model = AODE().fit(task.X, task.y)
    return {"predictions": model.classes_[model.predict_proba(task.X).argmax(axis=1)]}
