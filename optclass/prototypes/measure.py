"""The dissimilarities from a set of objects to a set of possible prototypes, computed as they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from optclass.core.errors import InvalidInputError
from optclass.core.validation import Array, Indices, encode_labels
from optclass.prototypes.dissimilarities import Dissimilarity, Euclidean, Precomputed, Rows, fit_dissimilarity
from optclass.prototypes.pair_kernels import clear_winners
from optclass.prototypes.table import Table, check_dissimilarities, read_rows

_CHUNK = 2**16
# Below this many products, a matrix product saves less than it costs to set up.
_FEW_PRODUCTS = 2**19
_UNSCALED = Euclidean(standardize=False)


def is_precomputed(metric: Any) -> bool:
    """Whether ``metric`` says that the table holds the dissimilarities themselves."""
    return isinstance(metric, str) and metric == "precomputed"


def fit_metrics(metric: Any, table: Table, labels: Sequence[Any]) -> list[Dissimilarity]:
    """One dissimilarity for all prototypes, or one for those of each label, fitted to the whole table."""
    if is_precomputed(metric):
        rows, columns = table.values.shape
        if rows != columns:
            raise InvalidInputError(
                f"A precomputed matrix must be square, and this one is {rows} by {columns}. X[i, s] goes from row i "
                "to row s; pass candidates= to allow only some rows as prototypes."
            )
        return [Precomputed()]
    if not isinstance(metric, Mapping):
        return [fit_dissimilarity(metric, table)]
    if missing := [label for label in labels if label not in metric]:
        raise InvalidInputError(f"metric has no entry for the class {missing[0]!r}; give one for each of {labels}.")
    return [fit_dissimilarity(metric[label], table) for label in labels]


@dataclass(frozen=True, eq=False)
class Measure:
    """The dissimilarities from objects to *references*, which are numbered from 0.

    Attributes
    ----------
    metrics, objects, references
        Each dissimilarity, and the rows as it has prepared them.
    owners
        The metric of each reference.
    rows, positions
        The row numbers of the objects and of the references in the user's table.
    effort
        Roughly the nanoseconds for one pair.
    """

    metrics: list[Dissimilarity]
    objects: list[Rows]
    references: list[Rows]
    owners: Indices
    rows: Indices
    positions: Indices
    effort: float

    @classmethod
    def of(
        cls, metrics: list[Dissimilarity], table: Table, references: Table | None, codes: Indices, positions: Indices
    ) -> "Measure":
        """From ``table`` to references of the classes ``codes``; without a table of their own, to its ``positions``."""
        objects = [metric.prepare(table) for metric in metrics]
        if isinstance(metrics[0], Precomputed):
            targets: list[Rows] = [positions]
        elif references is None:
            targets = [rows if len(positions) == len(rows) else rows[positions] for rows in objects]
        else:
            targets = [metric.prepare(references) for metric in metrics]
        owners = codes if len(metrics) > 1 else np.zeros_like(codes)
        effort = max(metric.effort(len(table.names)) for metric in metrics)
        return cls(metrics, objects, targets, owners, np.arange(len(table.values)), positions, effort)

    def only(self, rows: Indices | slice) -> "Measure":
        """The same for some of the objects."""
        return replace(self, objects=[objects[rows] for objects in self.objects], rows=self.rows[rows])

    def columns(self, chosen: Indices) -> Array:
        """``[s, i]``: from object i to the reference ``chosen[s]``."""
        if len(self.metrics) == 1:
            matrix = self.metrics[0].between(self.objects[0], self.references[0][chosen]).T
        else:
            matrix = np.empty((len(chosen), len(self.rows)))
            for j in np.unique(owners := self.owners[chosen]):
                own = owners == j
                matrix[own] = self.metrics[j].between(self.objects[j], self.references[j][chosen[own]]).T
        check_dissimilarities(matrix.T, self.positions[chosen], self.rows)
        return np.ascontiguousarray(matrix, np.float64)

    @property
    def is_euclidean(self) -> bool:
        """Whether a matrix product can rank the references."""
        return len(self.metrics) == 1 and type(self.metrics[0]) is Euclidean

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """Two matrices whose product is the squared distance less the object's own squared length."""
        center = self.references[0].mean(axis=0)
        Z, X = self.references[0] - center, np.ones((len(self.rows), len(center) + 1))
        np.subtract(self.objects[0], center, out=X[:, :-1])
        return np.column_stack([-2 * Z, np.einsum("ij,ij->i", Z, Z)]), X.T

    def rankings(self, chosen: Indices) -> Array:
        """Numbers in the same order for each object as :meth:`columns`, rounding errors aside. They may be faster."""
        return self._factors[0][chosen] @ self._factors[1] if self.is_euclidean else self.columns(chosen)

    def nearest(self, chosen: Indices) -> Indices:
        """For each object, the first s that minimizes the dissimilarity to ``chosen[s]``."""
        n, step = len(self.rows), max(_CHUNK // len(chosen), 256)
        if self.is_euclidean and n * len(chosen) * self.objects[0].shape[1] > _FEW_PRODUCTS:
            winners = _nearest_by_products(self.objects[0], self.references[0][chosen])
        else:
            winners = np.full(n, -1)
        unclear = np.flatnonzero(winners < 0)
        for start in range(0, len(unclear), step):
            rows = unclear[start : start + step]
            winners[rows] = self.only(rows).columns(chosen).argmin(axis=0)
        return winners


def _nearest_by_products(X: Array, Z: Array, metric: Euclidean = _UNSCALED) -> Indices:
    """The nearest row of ``Z`` to each of ``X``, or -1 where rounding errors or missing cells could matter.

    ``metric`` has prepared ``Z``, but not ``X``: a copy of all that would take longer than the products.
    """
    step = min(max(_CHUNK // max(Z.shape), 256), 4096)
    winners, least, second = np.empty(len(X), np.intp), np.empty(step), np.empty(step)
    # Exceeds the errors of both ways to compute a squared distance, which is at most twice the squared lengths' sum.
    error = 2e-11 + 4e-15 * X.shape[1]
    if metric.center is not None and metric.scale is not None:
        room = np.empty_like(X[:step])
        center, inverse = np.full_like(room, metric.center), np.full_like(room, 1 / metric.scale)
    with np.errstate(all="ignore"):
        lengths, doubled = np.einsum("ij,ij->i", Z, Z), -2 * Z
        for start in range(0, len(X), step):
            rows = X[start : start + step]
            if metric.center is not None:
                rows = np.subtract(rows, center[: len(rows)], out=room[: len(rows)])
                rows *= inverse[: len(rows)]
            scores = doubled @ rows.T
            scores += lengths[:, None]
            margins = error * (np.einsum("ij,ij->i", rows, rows) + lengths.max()) + 1e-300
            clear_winners(scores, margins, least, second, winners[start : start + step])
    return winners


def nearest_references(
    metrics: list[Dissimilarity], table: Table, references: Table, codes: Indices, positions: Indices
) -> Indices:
    """For each row of ``table``, the first of the nearest ``references``, which are as in :meth:`Measure.of`."""
    metric, chosen = metrics[0], np.arange(len(positions))
    if len(metrics) > 1 or type(metric) is not Euclidean or table.values.size * len(chosen) <= _FEW_PRODUCTS:
        return Measure.of(metrics, table, references, codes, positions).nearest(chosen)
    X = table.numbers(metric.describe(), missing=True)
    winners = _nearest_by_products(X, metric.prepare(references), metric)
    if len(unclear := np.flatnonzero(winners < 0)):
        measure = Measure.of(metrics, replace(table, values=X[unclear]), references, codes, positions)
        winners[unclear] = replace(measure, rows=unclear).nearest(chosen)
    return winners


def dissimilarity(X: Any, Z: Any = None, metric: Any = "auto", labels: Any = None) -> Array:
    """The matrix of dissimilarities from each row of ``X`` to each row of ``Z``.

    Parameters
    ----------
    X, Z
        Arrays or frames with the same columns. ``Z`` defaults to ``X``. Scales and ranges are learned from ``Z``, so
        ``dissimilarity(X_test, X_train)`` matches ``dissimilarity(X_train)``.
    metric
        As in :class:`PrototypeClassifier`.
    labels
        The class of each row of ``Z``, if ``metric`` is a dict by label.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"age": [20, 30, 40], "eyes": ["blue", "brown", None]})
    >>> dissimilarity(people)
    array([[0.  , 0.75, 1.  ],
           [0.75, 0.  , 0.5 ],
           [1.  , 0.5 , 0.  ]])
    """
    reader = BaseEstimator()
    references = read_rows(reader, X if Z is None else Z, reset=True, precomputed=is_precomputed(metric))
    table = references if Z is None else read_rows(reader, X, reset=False, precomputed=is_precomputed(metric))
    positions = np.arange(len(references.values))
    classes, codes = np.zeros(1), np.zeros_like(positions)
    if isinstance(metric, Mapping):
        if labels is None:
            raise InvalidInputError("metric is a dict by label, so pass labels: the class of each row of Z.")
        classes, codes = encode_labels(labels, len(positions))
    metrics = fit_metrics(metric, references, classes.tolist())
    return Measure.of(metrics, table, references, codes, positions).columns(positions).T
