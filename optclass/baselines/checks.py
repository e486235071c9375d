"""How a discretizer or a Bayesian classifier is checked on loading."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.baselines import AODE, FBC, GAODE, HAODE, HODE, TAN, Discretizer
from optclass.core.checks.contract import Contract
from optclass.core.checks.parts import LARGE, Part
from optclass.core.kernels.vectors import WIDTH


class Checks(Contract):
    """The contract of the discretizers and the Bayesian classifiers."""

    def check_loaded(self, part: Part, width: int) -> None:
        if isinstance(self.model, Discretizer):
            return _discretizer(part, width)
        _bayes(part, width)
        for kind, check in (TAN, _tan), (HODE, _hode), (FBC, _fbc):
            if isinstance(self.model, kind):
                check(part, width)


def _starts(sizes: NDArray[Any]) -> NDArray[Any]:
    """Where each of some runs starts, and then where the last ends."""
    return np.append(0, sizes.cumsum())


def _discretizer(model: Part, width: int) -> None:
    """Require cuts for exactly the columns that hold numbers."""
    bins = model["bins_"].of("Bins")
    n_cuts = bins["n_cuts"].indices(width, low=-1, below=len(bins["cuts"].floats(None)) + 1)
    bins["n_cuts"].require(((n_cuts < 0) == (model.categories(width) >= 0)).all(), "does not fit categories_")
    bins["cuts"].floats(int(n_cuts.clip(0).sum()))


def _declared_classes(model: Part) -> int:
    """The number of classes in a Bayesian classifier's tables, among which ``classes_`` are found by bisection."""
    model["classes_"].labels()
    count, declared = model["declared_classes_"].labels(), model.value.declared_classes_.tolist()
    fits = declared == sorted(declared) and set(model.value.classes_.tolist()) <= set(declared)
    model["declared_classes_"].require(fits, "does not fit classes_")
    return count


def _bayes(model: Part, width: int) -> None:
    """Require counts, and for normal children moments, that are laid out for these columns."""
    n_classes, sizes = _declared_classes(model), model.categories(width)
    numeric, normal = sizes < 0, isinstance(model.value, HAODE | GAODE)
    if not isinstance(model.value, GAODE):
        _discretizer(discretizer := model["discretizer_"].of("Discretizer"), width)
        n_cuts = discretizer.value.bins_.n_cuts
        discretizer.require(((n_cuts >= 0) == numeric).all(), "does not fit categories_")
        sizes = np.maximum(sizes, n_cuts + 1)
    counts, order = model["counts_"].of("Counts"), numeric.argsort(kind="stable") if normal else np.arange(width)
    n_paired = width - numeric.sum() if normal else width * isinstance(model.value, AODE | TAN)
    counts["places"].equals(order.argsort())
    first = counts["first"].equals(_starts(sizes.clip(1)[order] + 1))
    counts["n_paired"].number(n_paired, n_paired)
    counts["alpha"].number(1e-12, 1e12, float)
    counts["singles"].within(first[-1], n_classes, low=0, high=LARGE)
    lengths = np.repeat(first[np.arange(width).clip(0, n_paired)], np.diff(first)) * n_classes
    counts["pairs"].floats(counts["starts"].equals(_starts(lengths))[-1] + WIDTH)
    if normal:
        moments, n = model["moments_"].of("Moments"), numeric.sum()
        moments["centre"].floats(n)
        moments["scale"].floats(n)
        shape = moments["by_class"].floats(n_classes, 3 * n).shape
        moments["by_slot"].floats(first[-1 if isinstance(model.value, HAODE) else n_paired], *shape)
        if isinstance(model.value, GAODE):
            model["products_"].floats(n_classes, 4, n, n)
        model["variance_floor"].typed(float)
    if normal or isinstance(model.value, AODE):
        model["min_count"].typed(float)


def _tan(model: Part, width: int) -> None:
    parents, sizes = model["parents_"].indices(width, low=-1, below=width), model.value.counts_.sizes
    model["information_"].floats(width)
    model["log_tables_"].floats(sizes @ np.where(parents < 0, 1, sizes[parents]), _declared_classes(model))


def _hode(model: Part, width: int) -> None:
    shape = model["log_weights_"].floats(_declared_classes(model), model["n_states_"].number(1)).shape
    model["log_tables_"].floats(model.value.counts_.first[-1], *shape)


def _fbc(model: Part, width: int) -> None:
    """Require a tree for each class and column, with a table at each node."""
    forest, sizes = model["forest_"].of("Forest"), model.value.counts_.sizes
    splits = forest["splits"].indices(None, low=-1, below=width)
    nodes, roots = (
        np.arange(len(splits)),
        forest["roots"].indices(_declared_classes(model), width, below=len(splits)).ravel(),
    )
    forest["roots"].require(roots[0] == 0 and (np.diff(roots) > 0).all(), "is out of order")
    trees, n_children = roots.searchsorted(nodes, "right") - 1, np.where(splits < 0, 0, sizes[splits] + 1)
    forest["links"].equals(_starts(n_children)[:-1])
    parents = nodes.repeat(n_children)
    children = forest["children"].indices(len(parents), low=-1, below=len(nodes))
    below = (children > parents) & (trees[children] == trees[parents])
    forest["children"].require((below | (children < 0)).all(), "is no tree")
    tables = _starts(sizes[trees % width])
    forest["tables"].equals(tables[:-1])
    forest["log_shares"].floats(tables[-1])
