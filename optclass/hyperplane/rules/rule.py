"""One fitted hyperplane, in the user's columns and units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.scores import affine_scores

TWO_SIDES = np.array([-1, 1], dtype=np.intp)
_LONG = 1e4


def long_origins(origin: Array) -> Array:
    """``origin``, with 0 for each column whose values are short enough to be read as they are, such as years."""
    return np.where(np.abs(origin) >= _LONG, origin, 0.0)


@dataclass(frozen=True)
class Rule:
    """A hyperplane between two groups of classes. Rows with a positive ``(X - origin) @ coef + level`` go to side +1.

    Attributes
    ----------
    origin
        0, except for a column that lies far from 0, such as a time stamp. Measuring it from here keeps its digits.
    level
        The score at the origin.
    sides
        For each class, its side: +1, -1, or 0 if the rule does not concern it.
    scales
        For each class, what its rows' scores are divided by to give distances.
    support
        The training rows that fix the plane: on it for ``sum``, at the largest cost for ``minimax``, at the edge of
        the tail for ``tail``, and at the margin if the classes are separable.
    stages
        ``None``, or two lines of coefficients with the level last, if the best plane holds many rows: that plane, and
        the rule for the rows on it. The rule is the first plus a tiny multiple of the second.
    dead_zone
        If the best plane costs nothing but holds rows, the size of that tiny multiple's scores, which are not costs.
    printed
        ``None``, or a multiple of the coefficients and the level with few digits, which labels the training rows alike.
        It refers to :attr:`printed_origin`.
    """

    coef: Array
    origin: Array
    level: float
    sides: Indices
    scales: Array
    support: Indices
    stages: Array | None = None
    dead_zone: float = 0.0
    printed: Array | None = None

    @property
    def intercept(self) -> float:
        """The score of a row of zeros, so that a row's score is ``X @ coef + intercept`` but for rounding."""
        return float(self.level - self.coef @ self.origin)

    @property
    def printed_origin(self) -> Array:
        """The origin from which the rule is printed. A rule with few digits keeps only those of long numbers."""
        return self.origin if self.printed is None else long_origins(self.origin)

    @property
    def steps(self) -> Array | None:
        """The :attr:`stages`, with the intercept last."""
        if self.stages is None:
            return None
        return np.column_stack([self.stages[:, :-1], self.stages @ np.append(-self.origin, 1.0)])

    def scores(self, X: Any, given: Any = None) -> Array:
        """Positive on side +1. Under a norm, the distance from the plane. ``X`` was read from the table ``given``."""
        return affine_scores(np.asarray(X), self.origin, self.coef[None], np.array([self.level]), given)[0]

    def shifted_scores(self, shifted: Array) -> Array:
        """The very same :meth:`scores`, for rows from which the origin has been subtracted."""
        return affine_scores(shifted, np.zeros(len(self.coef)), self.coef[None], np.array([self.level]))[0]

    def distances(self, X: Any, codes: Indices, *, shifted: bool = False) -> Array:
        """Each row's distance from its class's side: negative if it lies on it, and 0 for other classes.

        ``shifted`` says that the origin has been subtracted from ``X``.
        """
        scores = self.shifted_scores(X) if shifted else self.scores(X)
        if self.dead_zone:
            scores = np.where(np.abs(scores) <= self.dead_zone, 0.0, scores)
        return -scores * (self.sides / self.scales)[codes]
