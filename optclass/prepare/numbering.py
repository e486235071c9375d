"""Numbering categories or bins by the mean of a related variable, and cross-fitting that when it is the class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optclass.baselines import Column, LeastLossDiscretizer
from optclass.baselines.discretizers.base import cut_texts
from optclass.baselines.discretizers.bins import Bins
from optclass.core.arrays import Array, Indices, plain_array
from optclass.core.inputs.labels import encode_labels
from optclass.prepare.recipes import Drop, levels

_LISTED = 12
"""A description lists at most so many categories."""

_NO_EFFECT = 1e-12
"""Means that differ by less than this share of the related variable's range differ only by rounding."""


@dataclass
class Target:
    """The related variables, one a row of ``values``, and how training rows are numbered by them."""

    values: Array
    labels: list[str]
    smooth: float
    codes: Indices | None = None
    n_folds: int = 0
    seed: int = 0

    @classmethod
    def of_class(cls, y: Any, n_rows: int, smooth: float, n_folds: int, seed: int) -> "Target":
        """An indicator of each class but the first, which the others determine."""
        classes, codes = encode_labels(y, n_rows)
        values = (codes == np.arange(1, len(classes))[:, None]).astype(np.float64)
        return cls(values, [f"rate of {label}" for label in classes[1:]], smooth, codes, n_folds, seed)

    @cached_property
    def folds(self) -> list[tuple[Indices, Indices]]:
        """Training and held-out rows. Dealing each class out in turn stratifies, also a class of one row."""
        assert self.codes is not None
        order = np.random.default_rng(self.seed).permutation(len(self.codes))
        fold = np.empty(len(order), np.intp)
        fold[order[np.argsort(self.codes[order], kind="stable")]] = np.arange(len(order)) % self.n_folds
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(self.n_folds, len(order)))]

    def effects(self, found: Indices, n_levels: int, rows: Any) -> Array:
        """Each level's smoothed mean in ``rows``, less the overall mean; a last column of 0 serves level -1."""
        effects, places = np.zeros((len(self.values), n_levels + 1)), found[rows] + 1
        counts = np.bincount(places, minlength=n_levels + 1)[1:]
        for effect, values in zip(effects, self.values[:, rows], strict=True):
            excess = np.bincount(places, values - values.mean(), n_levels + 1)[1:]
            np.divide(excess, counts + self.smooth, out=effect[:-1], where=counts > 0)
        return effects


@dataclass
class Numbering:
    """A number in [0, 1] for each category, or for each bin between ``cuts``, and for each related variable.

    ``table`` has a row for each variable. Its columns are the categories or bins, a missing cell, and all else.
    """

    labels: list[str]
    table: Array
    categories: list[str] | None
    cuts: Array | None
    has_missing: bool

    def apply(self, column: Array) -> list[Array]:
        found = levels(column, self.table.shape[1] - 2) if self.cuts is None else _bins(column, self.cuts)
        return [numbers[found] for numbers in self.table]

    def names(self, name: str) -> list[str]:
        return [name] if len(self.labels) == 1 else [f"{name}: {label}" for label in self.labels]

    def describe(self) -> str:
        if self.cuts is None:
            kind, parts = "categories", [repr(category) for category in self.categories or []]
        else:
            kind = "least-loss bins"
            parts = [*(f"up to {cut}" for cut in cut_texts(self.cuts)), "above" if len(self.cuts) else "known"]
        if len(self.labels) > 1:
            return (
                f"{len(parts)} {kind}, numbered in {len(self.labels)} columns by the rate of each class but the first"
            )
        text = f"{len(parts)} {kind}, numbered by the {self.labels[0]}: "
        numbers = self.table[0]
        order = np.arange(len(parts)) if self.cuts is not None else np.argsort(numbers[:-2], kind="stable")
        shown = [f"{parts[level]} {numbers[level]:.2f}" for level in order]
        if len(shown) > _LISTED and self.cuts is None:
            shown[_LISTED // 2 : -_LISTED // 2] = ["..."]
        return text + ", ".join(shown + [f"missing {numbers[-2]:.2f}"] * self.has_missing)


Fitted = tuple[Numbering | Drop, list[Array]]
"""A recipe, and the columns that stand for it in the training matrix."""


def number_categories(codes: Array, categories: list[str], target: Target) -> Fitted:
    """Number each category, and the missing cells, by the mean of ``target``."""
    found = levels(codes, len(categories))
    recipe, held_out = _number(lambda rows: (found, len(categories) + 1), target)
    return _finish(recipe, held_out, target, categories, None, codes)


def number_bins(column: Array, target: Target, n_bins: int) -> Fitted:
    """Cut into the bins that keep most information on the class, and number them. Each fold has its own cuts."""
    ascending = column.argsort()[: np.count_nonzero(~np.isnan(column))]  # The known rows, sorted once for all folds.

    def cuts_of(rows: Any) -> Array:
        assert target.codes is not None
        chosen = np.zeros(len(column), bool)
        chosen[rows] = True
        own = ascending[chosen[ascending]]
        if not len(own) or column[own[0]] == column[own[-1]]:
            return np.empty(0)
        discretizer = LeastLossDiscretizer(n_bins, min_bin_size=round(len(own) ** (1 / 3)))
        return discretizer.cut(Column(column[own], target.codes[own], np.empty(0), len(target.labels) + 1))

    def binned(rows: Any) -> tuple[Indices, int]:
        used = cuts if isinstance(rows, slice) else cuts_of(rows)
        return _bins(column, used), len(used) + 2

    cuts = cuts_of(slice(None))
    return _finish(*_number(binned, target), target, None, cuts, column)


def _bins(column: Array, cuts: Array) -> Indices:
    """Each number's bin; a missing cell gets the place after the last bin."""
    layout = np.zeros(1, np.intp), np.array([0, len(cuts) + 2])
    return Bins(cuts, np.array([len(cuts)])).slots(plain_array(column[None]), *layout)[:, 0].astype(np.intp)


def _number(grouping: Callable[[Any], tuple[Indices, int]], target: Target) -> tuple[Array, Array]:
    """The effect of each level, and of each training row: learned without that row's fold if by the class."""
    found, n_levels = grouping(slice(None))
    if target.codes is None:
        effects = target.effects(found, n_levels, ~np.isnan(target.values[0]))
        return effects, effects[:, found]
    effects = target.effects(found, n_levels, slice(None))
    # A level of one row has no held-out evidence: its effect would only repeat that row's class.
    effects[:, :-1][:, np.bincount(found, minlength=n_levels) < 2] = 0.0
    held_out = np.zeros(target.values.shape)
    if effects.any():
        for train, test in target.folds:
            found, n_levels = grouping(train)
            held_out[:, test] = target.effects(found, n_levels, train)[:, found[test]]
    return effects, held_out


def _finish(
    effects: Array, training: Array, target: Target, categories: list[str] | None, cuts: Array | None, column: Array
) -> Fitted:
    """Scale the effects to [0, 1], and leave out those that are constant."""
    low, span = effects.min(axis=1, keepdims=True), np.ptp(effects, axis=1, keepdims=True)
    varies = span[:, 0] > _NO_EFFECT * np.nanmax(np.abs(target.values), axis=1, initial=0.0)
    if not varies.any():
        return Drop(f"its values do not differ in the {' or '.join(target.labels[:1]) or 'class'}"), []
    labels = [label for label, kept in zip(target.labels, varies, strict=True) if kept]
    table, training = ((values[varies] - low[varies]) / span[varies] for values in (effects, training))
    return Numbering(labels, table, categories, cuts, bool(np.isnan(column).any())), list(np.clip(training, 0.0, 1.0))
