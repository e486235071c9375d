"""The selection problem on plain arrays, and its objective."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.core.errors import InvalidInputError, as_invalid_input, check_integer
from optclass.core.search.grain import common_grain
from optclass.prototypes.metrics.measure import Measure

MAX_CLASSES = 2000
"""The costs, and the search's tables, grow with the square of the number of classes."""
# Below this, no sum of costs overflows.
_LARGEST_TOTAL = 1e300


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose ``k`` candidates, at least one of each class, to minimize the cost of the nearest-prototype rule.

    A *selection* is an array of positions in ``candidates``. Of equally near prototypes, the lowest position wins.

    Attributes
    ----------
    measure
        The dissimilarities from the objects to the candidates.
    codes, weights
        The class and the weight of each object.
    costs
        ``costs[true class, predicted class]``.
    candidates, candidate_codes
        The candidates' row positions, ascending, and their classes.
    """

    measure: Measure
    codes: Indices
    weights: Array
    costs: Array
    candidates: Indices
    candidate_codes: Indices
    k: int

    @cached_property
    def class_sizes(self) -> Indices:
        """The number of candidates of each class."""
        return np.bincount(self.candidate_codes, minlength=len(self.costs))

    @cached_property
    def floor(self) -> float:
        """The cost if every object got its cheapest class, which bounds the objective."""
        return total_cost(self.costs, self.codes, self.costs.argmin(axis=1)[self.codes], self.weights)

    @cached_property
    def excess(self) -> Array:
        """The costs above each true class's cheapest."""
        return self.costs - self.costs.min(axis=1, keepdims=True)

    @cached_property
    def grain(self) -> float:
        """A number of which every objective less ``floor`` is a whole multiple, or 0 if none is seen."""
        return common_grain(self.weights) * common_grain(self.excess)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """What a cluster's worker has built from the problem, and keeps for its next task."""
        return {}

    def selection_of(self, rows: Any, name: str) -> Indices:
        """The selection of a user's row positions, which are checked. Errors call them ``name``."""
        with as_invalid_input():
            rows = np.asarray(sorted(rows) if isinstance(rows, set) else rows)
        chosen = np.flatnonzero(np.isin(self.candidates, rows if rows.dtype.kind in "iuf" else []))
        if rows.shape != (self.k,) or len(chosen) != self.k:
            raise InvalidInputError(f"{name} must be the positions of {self.k} different rows, all of them candidates.")
        if len(set(self.candidate_codes[chosen])) < len(self.costs):
            raise InvalidInputError(f"{name} must hold a row of every class.")
        return chosen

    def predictions(self, selection: Indices, matrix: Array | None = None) -> Indices:
        """The class that each object gets. A settled ``matrix[candidate, object]`` saves computing it afresh."""
        selection = np.sort(selection)
        nearest = self.measure.nearest(selection) if matrix is None else matrix[selection].argmin(axis=0)
        return self.candidate_codes[selection][nearest]

    def objective(self, selection: Indices, matrix: Array | None = None) -> float:
        """The weighted cost of the selection's rule."""
        return total_cost(self.costs, self.codes, self.predictions(selection, matrix), self.weights)

    def only(self, rows: Indices) -> "Problem":
        """The problem on some of the objects, with the same candidates."""
        return replace(self, measure=self.measure.only(rows), codes=self.codes[rows], weights=self.weights[rows])


def total_cost(costs: Array, true: Indices, predicted: Indices, weights: Array) -> float:
    """The objective: the sum of ``weights * costs[true, predicted]``."""
    return float((weights * costs[true, predicted]).sum())


def check_costs(cost_matrix: Any, classes: NDArray[Any], weights: Array) -> Array:
    """``cost_matrix`` as an array in the order of ``classes``; 0 on the diagonal and 1 off it by default."""
    labels = classes.tolist()
    if len(labels) > MAX_CLASSES:
        raise InvalidInputError(
            f"The target has {len(labels):,} classes, and prototype selection takes up to {MAX_CLASSES:,}. Check that "
            "it is the class column, and not an ID or a measurement."
        )
    if cost_matrix is None:
        cost_matrix = 1 - np.eye(len(labels))
    if isinstance(cost_matrix, Mapping):
        raise InvalidInputError(f"cost_matrix is a dict; give a frame, or a square array in the order {labels}.")
    if isinstance(cost_matrix, pd.DataFrame):
        if missing := [c for c in labels if c not in cost_matrix.index or c not in cost_matrix.columns]:
            raise InvalidInputError(f"cost_matrix lacks a row or a column labelled {missing[0]!r}.")
        cost_matrix = cost_matrix.loc[labels, labels]
    with as_invalid_input():
        costs = np.array(cost_matrix, dtype=np.float64, order="C")
    if costs.shape != (len(labels), len(labels)):
        raise InvalidInputError(
            f"cost_matrix has shape {costs.shape}; give a row (true class) and a column (predicted class) for each "
            f"of {labels}."
        )
    if (bad := ~(np.isfinite(costs) & (costs >= 0))).any():
        raise InvalidInputError(f"cost_matrix holds {costs[bad][0]}; give finite costs of at least 0.")
    if not float(weights.max()) * float(costs.max()) * len(weights) < _LARGEST_TOTAL:
        raise InvalidInputError("The weights times the costs are too large to add up; scale them down.")
    return costs


def check_candidates(candidates: Any, codes: Indices, classes: NDArray[Any]) -> Indices:
    """Row positions or a mask, as ascending positions that hold every class."""
    n = len(codes)
    if candidates is None:
        return np.arange(n)
    with as_invalid_input():
        given = np.asarray(sorted(candidates) if isinstance(candidates, set) else candidates)
    if given.dtype == bool and given.shape == (n,):
        positions = np.flatnonzero(given)
    elif given.ndim == 1 and (given.dtype.kind in "iu" or not len(given)):
        positions = np.unique(given).astype(np.intp)
    else:
        raise InvalidInputError(
            f"candidates has shape {given.shape} and type {given.dtype}; give row positions, or a mask of {n} booleans."
        )
    if len(outside := positions[(positions < 0) | (positions >= n)]):
        raise InvalidInputError(f"candidates holds {outside[0]}; row positions go from 0 to {n - 1}.")
    if len(lacking := np.setdiff1d(np.arange(len(classes)), codes[positions])):
        raise InvalidInputError(f"The class {classes.tolist()[lacking[0]]!r} has no candidate; each class needs one.")
    return positions


def check_count(n_prototypes: Any, classes: int, candidates: int) -> int:
    """The number of prototypes; by default two for each class, or all candidates if those are fewer."""
    if n_prototypes is None:
        return min(2 * classes, candidates)
    k = check_integer("n_prototypes", n_prototypes)
    if k < classes:
        raise InvalidInputError(f"n_prototypes is {k}, but at least {classes} are needed: one for each of the classes.")
    if k > candidates:
        raise InvalidInputError(f"n_prototypes is {k}, but there are only {candidates} candidates to choose from.")
    return k
