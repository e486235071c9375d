"""The dissimilarities from a set of objects to a set of possible prototypes, computed as they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from optclass.core.arrays import Array, Indices, plain_array, row_slices
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.conditioning.shift import spread_rows
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.labels import encode_labels
from optclass.prototypes.metrics.dissimilarities import Dissimilarity, Euclidean, Precomputed, Rows, fit_dissimilarity
from optclass.prototypes.metrics.kernels import clear_winners
from optclass.prototypes.metrics.rows import CodedRows, check_dissimilarities, read_rows
from optclass.prototypes.metrics.ties import CELL_ERROR, NO_TERMS, Margin, Terms, first_nearest, is_exact, settle

_CHUNK = 2**16
# Below this many products, a matrix product saves less than it costs to set up.
_FEW_PRODUCTS = 2**19
# As a share of two rows' squared lengths, far more than the relative part of a margin and the error of a product.
_PRODUCT_ERROR, _PRODUCT_ERROR_PER_COLUMN = 2e-11, 64 * EPSILON
# A margin above this share of an object's greatest dissimilarity may hide real differences, so its ties prove nothing.
_COARSE = 1e-7
# How far rounding two values to 40 bits can move them apart, as a share of their size.
_ROUGH_ERROR = 2.0**-39


def is_precomputed(metric: Any) -> bool:
    """Whether ``metric`` says that the table holds the dissimilarities themselves."""
    return isinstance(metric, str) and metric == "precomputed"


def fit_metrics(metric: Any, table: CodedRows, labels: Sequence[Any]) -> list[Dissimilarity]:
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
    table
        The table that the objects came from.
    metrics, objects, references
        Each dissimilarity, and the rows as it has prepared them.
    owners
        The metric of each reference.
    rows, positions
        The row numbers of the objects and of the references in the user's table.
    effort
        Roughly the nanoseconds for one pair.
    margin, terms
        What decides between nearly equal values; see :mod:`optclass.prototypes.metrics.ties`.
    """

    table: CodedRows
    metrics: list[Dissimilarity]
    objects: list[Rows]
    references: list[Rows]
    owners: Indices
    rows: Indices
    positions: Indices
    effort: float
    margin: Margin | None
    terms: Terms | None

    @classmethod
    def of(
        cls,
        metrics: list[Dissimilarity],
        table: CodedRows,
        references: CodedRows | None,
        codes: Indices,
        positions: Indices,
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
        margin, terms = None, metrics[0].terms(table) if len(metrics) == 1 else None
        if margins := [own for metric in metrics if (own := metric.margin(table))]:
            absolute, root, relative = (reduce(np.maximum, parts) for parts in zip(*margins, strict=True))
            margin = Margin(absolute, root, float(relative))
        if margin and terms and is_exact(terms, margin, objects[0], targets[0]):
            margin = None
        rows = np.arange(len(table.values))
        return cls(table, metrics, objects, targets, owners, rows, positions, effort, margin, terms)

    def only(self, rows: Indices | slice) -> "Measure":
        """The same for some of the objects."""
        objects, margin = [objects[rows] for objects in self.objects], self.margin and self.margin.only(rows)
        return replace(self, objects=objects, rows=self.rows[rows], margin=margin)

    def columns(self, chosen: Indices) -> Array:
        """The matrix whose ``[s, i]`` goes from object i to the reference ``chosen[s]``, with its rounding errors."""
        if len(self.metrics) == 1:
            matrix = self.metrics[0].between(self.objects[0], self.references[0][chosen]).T
        else:
            matrix = np.empty((len(chosen), len(self.rows)))
            for j in np.unique(owners := self.owners[chosen]):
                own = owners == j
                matrix[own] = self.metrics[j].between(self.objects[j], self.references[j][chosen[own]]).T
        check_dissimilarities(matrix.T, self.positions[chosen], self.rows)
        return np.ascontiguousarray(matrix, np.float64)

    def _tie_breakers(self, chosen: Indices) -> tuple[Terms, Array, Array]:
        """The terms, with the objects and the chosen references that they are computed on."""
        if self.terms is None:
            return NO_TERMS, np.empty((0, 0)), np.empty((0, 0))
        return self.terms, plain_array(self.objects[0]), plain_array(self.references[0][chosen])

    def settle(self, matrix: Array, chosen: Indices) -> bool:
        """Change the last digits of ``columns(chosen)`` in place, so that comparing them agrees with :meth:`nearest`.

        Returns False if rounding leaves the order of some object's references in doubt.
        """
        if self.margin is None:
            return True
        ascending = np.array(matrix.T, order="C")
        ascending.sort(axis=1)
        greatest = ascending[:, -1]
        if np.isinf(greatest).any():
            greatest = ascending.max(axis=1, where=ascending < np.inf, initial=0.0)
        widths = self.margin.width(greatest)
        with np.errstate(invalid="ignore"):
            close = np.flatnonzero(np.fmin.reduce(np.diff(ascending), axis=1, initial=np.inf) <= widths)
        values, part = plain_array(matrix.T[close]), self.only(close)
        sure = settle(values, values.argsort(axis=1), self.margin.only(close), *part._tie_breakers(chosen))
        matrix[:, close] = values.T
        return sure and (self.terms is not None or not ((widths > _COARSE * greatest) & (greatest > 0))[close].any())

    def ties_may_hide_a_column(self, matrix: Array, codes: Indices) -> bool:
        """Whether the settled ``matrix`` of a training table has a tie so coarse that a column's step would not show.

        Beside a code such as 1e9, a sum of squares loses the other columns. With ``terms`` they still decide. A tie
        between references of one class, by ``codes``, changes no label, and one between equal rows is true.
        """
        if self.margin is None or self.terms is not None:
            return False
        steps, powers = zip(*(metric.finest_step(self.table) for metric in self.metrics), strict=True)
        if (step := min(steps)) == np.inf:
            return False
        cells = pd.DataFrame(self.table.shifted[self.positions])
        first = ~cells.duplicated().to_numpy()  # It stands for its repeats, and so may have any class.
        codes = np.where(cells.duplicated(keep=False), -1 - np.arange(len(codes)), codes)[first]
        for rows in row_slices(len(self.rows), len(matrix), least=16):
            order = (values := matrix[first, rows]).argsort(axis=0)
            values = np.take_along_axis(values, order, axis=0)
            equal = (values[1:] == values[:-1]) & (values[1:] < np.inf) & (np.diff(codes[order], axis=0) != 0)
            tied = values[1:].max(axis=0, where=equal, initial=0.0)
            shown = step * (step / np.maximum(tied, step)) ** (max(powers) - 1) / max(powers)
            if (equal.any(axis=0) & (shown <= self.margin.only(rows).width(tied))).any():
                return True
        return False

    def settled_columns(self) -> Array:
        """The :meth:`columns` of all references, in which ties are equal floats and nothing else is."""
        measure, chosen = self, np.arange(len(self.positions))
        if self.margin and self.terms and (self.terms.averaged or (self.terms.factors != 1).any()):
            # Rounding hides the errors of scaling, so that different objects show equal values too.
            matrix = self.rough_columns(chosen)
            measure = replace(self, margin=self.margin._replace(relative=self.margin.relative + _ROUGH_ERROR))
        else:
            matrix = self.columns(chosen)
        for rows in row_slices(len(self.rows), len(chosen)):
            measure.only(rows).settle(matrix[:, rows], chosen)
        return matrix

    def rough_columns(self, chosen: Indices) -> Array:
        """The :meth:`columns` for heuristics: rounded to 40 bits, which quickly makes nearly every tie equal floats."""
        return self.roughen(self.columns(chosen))

    def roughen(self, matrix: Array) -> Array:
        """Turn some :meth:`columns` into :meth:`rough_columns` in place, and return them."""
        if self.margin is not None:
            bits = matrix.view(np.int64)
            bits += 1 << 11
            bits &= -1 << 12
        return matrix

    @property
    def is_euclidean(self) -> bool:
        """Whether a matrix product can rank the references."""
        return len(self.metrics) == 1 and type(self.metrics[0]) is Euclidean

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """Two matrices whose product is the squared distance less the object's own squared length."""
        center, factors = (
            np.median(self.references[0][spread_rows(len(self.positions), 100)], axis=0),
            cast(Terms, self.terms).factors,
        )
        Z, X = (self.references[0] - center) * factors, np.ones((len(self.rows), len(center) + 1))
        np.subtract(self.objects[0], center, out=X[:, :-1])
        X[:, :-1] *= factors
        return np.column_stack([-2 * Z, np.einsum("ij,ij->i", Z, Z)]), X.T

    def rankings(self, chosen: Indices) -> Array:
        """Numbers in the same order for each object as :meth:`columns`, rounding errors aside. They may be faster."""
        return self._factors[0][chosen] @ self._factors[1] if self.is_euclidean else self.rough_columns(chosen)

    def nearest(self, chosen: Indices) -> Indices:
        """For each object, the first s that minimizes the dissimilarity to ``chosen[s]``."""
        n, step = len(self.rows), max(_CHUNK // len(chosen), 256)
        if self.terms and self.is_euclidean and n * len(chosen) * self.objects[0].shape[1] > _FEW_PRODUCTS:
            zeros = np.zeros(self.objects[0].shape[1])
            winners = _nearest_by_products(self.objects[0], zeros, self.references[0][chosen], self.terms)
        else:
            winners = np.full(n, -1)
        unclear = np.flatnonzero(winners < 0)
        for start in range(0, len(unclear), step):
            rows: Any = unclear[start : start + step] if len(unclear) < n else slice(start, start + step)
            part = self.only(rows)
            if part.margin is None:
                winners[rows] = part.columns(chosen).argmin(axis=0)
            else:
                winners[rows] = first_nearest(part.columns(chosen), part.margin, *part._tie_breakers(chosen))
        return winners


def _nearest_by_products(X: Array, origin: Array, Z: Array, terms: Terms) -> Indices:
    """The nearest row of ``Z`` to each of ``X - origin``, or -1 where rounding errors or missing cells could matter.

    ``X`` is shifted and scaled a block at a time: a copy of all of it would take longer than the products.
    """
    step, columns = min(max(_CHUNK // max(Z.shape), 256), 4096), X.shape[1]
    winners, least, second = np.empty(len(X), np.intp), np.empty(step), np.empty(step)
    room, moved, scaled = np.empty_like(X[:step]), origin.any(), (terms.factors != 1).any()
    origins, factors, Z = np.full_like(room, origin), np.full_like(room, terms.factors), Z * terms.factors
    # Two squares differ by the difference of the distances times their sum, which is at most 3 roots of the sizes.
    rounding = 12 * np.sqrt(columns) * (terms.rounding + CELL_ERROR * np.abs(origin)) @ terms.factors
    with np.errstate(all="ignore"):
        lengths, doubled = np.einsum("ij,ij->i", Z, Z), -2 * Z
        for start in range(0, len(X), step):
            rows = X[start : start + step]
            if moved:
                rows = np.subtract(rows, origins[: len(rows)], out=room[: len(rows)])
            if scaled:
                rows = np.multiply(rows, factors[: len(rows)], out=room[: len(rows)])
            scores = doubled @ rows.T
            scores += lengths[:, None]
            sizes = np.einsum("ij,ij->i", rows, rows) + (lengths.max() + np.finfo(float).tiny / EPSILON)
            margins = (_PRODUCT_ERROR + _PRODUCT_ERROR_PER_COLUMN * columns) * sizes + rounding * np.sqrt(sizes)
            clear_winners(scores, margins, least, second, winners[start : start + step])
    return winners


def nearest_references(
    metrics: list[Dissimilarity], table: CodedRows, references: CodedRows, codes: Indices, positions: Indices
) -> Indices:
    """For each row of ``table``, the first of the nearest ``references``, which are as in :meth:`Measure.of`."""
    metric, chosen = metrics[0], np.arange(len(positions))
    if len(metrics) > 1 or type(metric) is not Euclidean or table.values.size * len(chosen) <= _FEW_PRODUCTS:
        return Measure.of(metrics, table, references, codes, positions).nearest(chosen)
    X = table.numbers(metric.describe(), missing=True)
    winners = _nearest_by_products(X, table.origin, metric.prepare(references), metric.terms(table))
    if len(unclear := np.flatnonzero(winners < 0)):
        measure = Measure.of(metrics, table.only(unclear), references, codes, positions)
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
    return Measure.of(metrics, table, references, codes, positions).settled_columns().T
