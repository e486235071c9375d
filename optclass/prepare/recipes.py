"""What can be done to one column without looking at the class. Each recipe is plain data, and so can be saved."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import expit
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

from optclass.core.arrays import Array, Indices

SHAPES = ("normal", "uniform", "power")


class Recipe(Protocol):
    """A fitted treatment of one column of :func:`~optclass.core.inputs.coded_columns.coded_table`."""

    def apply(self, column: Array) -> list[Array]:
        """The new columns."""

    def names(self, name: str) -> list[str]:
        """Their names, given the old column's."""

    def describe(self) -> str:
        """What is done, in words."""


@dataclass
class Drop:
    """Leave the column out, for this ``reason``."""

    reason: str

    def apply(self, column: Array) -> list[Array]:
        return []

    def names(self, name: str) -> list[str]:
        return []

    def describe(self) -> str:
        return f"dropped: {self.reason}"


@dataclass
class Keep:
    """Keep the numbers as they are."""

    def apply(self, column: Array) -> list[Array]:
        return [column]

    def names(self, name: str) -> list[str]:
        return [name]

    def describe(self) -> str:
        return "unchanged"


def median(column: Array) -> float:
    """The median of the known values, or 0 if there are none."""
    known = column[~np.isnan(column)]
    return float(np.median(known, overwrite_input=True)) if len(known) else 0.0


@dataclass
class Squash(Keep):
    """The logistic function of ``(x - center) / width``."""

    center: float
    width: float

    @classmethod
    def learn(cls, column: Array, spread: float) -> Self:
        center = median(column)
        distances = np.abs(column - center)
        # Leaving out the zeros gives a mostly constant column a width in its own units.
        return cls(center, spread * (median(distances[distances > 0]) or 1.0))

    def apply(self, column: Array) -> list[Array]:
        with np.errstate(over="ignore"):
            return [expit((column - self.center) / self.width)]

    def describe(self) -> str:
        sign = "+" if self.center < 0 else "-"
        digits = int(np.clip(np.log10(max(abs(self.center) / self.width, 1.0)) + 4, 6, 17))  # More for a far center.
        return f"squashed by logistic((x {sign} {abs(self.center):.{digits}g}) / {self.width:.6g})"


@dataclass
class Reshape(Keep):
    """A monotone map to another distribution, by one of scikit-learn's transformers."""

    shape: str
    start: Squash
    transformer: Any

    @classmethod
    def learn(cls, column: Array, shape: str) -> Keep:
        known = column[~np.isnan(column), None]
        if not len(known) or known.min() == known.max():
            return Keep()
        if shape == "power":
            transformer = PowerTransformer()
        else:
            transformer = QuantileTransformer(
                n_quantiles=min(len(known), 1000), output_distribution=shape, subsample=None
            )
        recipe = cls(shape, Squash.learn(column, 1.0), transformer.set_output(transform="default"))
        transformer.fit(recipe._standardized(known))
        return recipe

    def _standardized(self, values: Array) -> Array:
        """``values`` about their median and in their own spread, since both transformers have absolute tolerances."""
        return (values - self.start.center) / self.start.width

    def apply(self, column: Array) -> list[Array]:
        return [self.transformer.transform(self._standardized(column[:, None]))[:, 0]]

    def describe(self) -> str:
        if self.shape == "power":
            return f"reshaped by the Yeo-Johnson power {self.transformer.lambdas_[0]:.3g}"
        return f"reshaped to a {self.shape} distribution by its quantiles"


@dataclass
class Fill:
    """The median in each missing cell, then another recipe; and a 0/1 column if any cell was missing in training."""

    value: float
    missing: int
    then: Keep

    @classmethod
    def learn(cls, column: Array, then: Keep) -> Self:
        return cls(median(column), int(np.isnan(column).sum()), then)

    def apply(self, column: Array) -> list[Array]:
        missing = np.isnan(column)
        filled = self.then.apply(np.where(missing, self.value, column) if missing.any() else column)
        return [*filled, missing.astype(np.float64)] if self.missing else filled

    def names(self, name: str) -> list[str]:
        return [name, f"{name} is missing"] if self.missing else [name]

    def describe(self) -> str:
        if not self.missing:
            return self.then.describe()
        cells = "1 missing cell" if self.missing == 1 else f"{self.missing} missing cells"
        filled = f"{cells} set to the median, {self.value:.6g}, and marked in a 0/1 column"
        return filled if type(self.then) is Keep else f"{filled}; {self.then.describe()}"


def levels(codes: Array, n_categories: int) -> Indices:
    """Category codes as positions, with ``n_categories`` for a missing cell and -1 for an unseen category."""
    return np.where(np.isnan(codes), n_categories, codes).astype(np.intp)


@dataclass
class Indicators:
    """A 0/1 column for each ``marked`` category: usually all but the commonest. An unseen category has only zeros."""

    categories: list[str]
    marked: list[int]
    commonest: int

    @classmethod
    def learn(cls, codes: Array, categories: list[str], mark_commonest: bool) -> Self:
        counts = np.bincount(levels(codes, len(categories)), minlength=len(categories) + 1)
        order = [*sorted(range(len(categories)), key=categories.__getitem__), len(categories)]
        commonest = max(order[:-1], key=counts.__getitem__)
        unmarked = None if mark_commonest and np.count_nonzero(counts) > 2 else commonest
        return cls(categories, [level for level in order if counts[level] and level != unmarked], commonest)

    def apply(self, column: Array) -> list[Array]:
        found = levels(column, len(self.categories))
        return [(found == level).astype(np.float64) for level in self.marked]

    def names(self, name: str) -> list[str]:
        labels = [*(f"{name} = {category}" for category in self.categories), f"{name} is missing"]
        return [labels[level] for level in self.marked]

    def describe(self) -> str:
        labels = [*map(repr, self.categories), "a missing cell"]
        marked = ", ".join(labels[level] for level in self.marked)
        zero = "" if self.commonest in self.marked else f"; 0 stands for {labels[self.commonest]}"
        return f"a 0/1 column for {'each of ' * (len(self.marked) > 1)}{marked}{zero}"
