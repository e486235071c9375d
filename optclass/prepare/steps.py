"""The steps of the preparation, each usable alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import Tags

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError, check_choice, check_integer, check_number
from optclass.core.inputs.seeds import draw_seed
from optclass.core.inputs.tables import column_names
from optclass.prepare.base import ColumnStep, Plan
from optclass.prepare.numbering import Target, number_categories
from optclass.prepare.recipes import SHAPES, Drop, Fill, Keep, Recipe, Reshape, Squash

SPREAD = 2.0
SMOOTH = 10.0


def useless(column: Array, categories: list[str] | None) -> Drop | None:
    """Why no rule could use ``column``, if that shows without the class."""
    missing = np.isnan(column)
    if missing.all():
        return Drop("every cell is missing")
    if not missing.any() and column.min() == column.max():
        return Drop("it is constant")
    if categories is not None and len(categories) == len(column) > 2:
        return Drop("every row has its own value, like an identifier")
    return None


class _NumberStep(ColumnStep):
    """A step for tables of numbers."""

    def _recipe(self, column: Array) -> Recipe:
        raise NotImplementedError

    def _plan(self, table: Array, y: Any) -> Iterator[Plan]:
        for name, column, categories in zip(column_names(self), table.T, self.categories_, strict=True):
            if categories is not None:
                raise InvalidInputError(
                    f"Column {name!r} holds categories, and {type(self).__name__} takes numbers. "
                    "Put CategoryNumberer in front, or use Preparer."
                )
            yield self._recipe(column), None


class MissingValueEncoder(_NumberStep):
    """Fill each missing number with its column's median, and keep the fact in a 0/1 column beside it.

    Examples
    --------
    >>> MissingValueEncoder().fit_transform([[1.0], [np.nan], [5.0]]).tolist()
    [[1.0, 0.0], [3.0, 1.0], [5.0, 0.0]]
    """

    def _recipe(self, column: Array) -> Recipe:
        return Fill.learn(column, Keep())


class LogisticSquasher(_NumberStep):
    r"""Map each column into [0, 1], almost linearly in the middle, so that outliers stay extreme but close.

    The map is :math:`1 / (1 + e^{-(x - m) / (s d)})`, where :math:`m` is the median and :math:`d` is the median
    distance to :math:`m` of the other values, so outliers do not move it. Missing cells stay missing.

    Parameters
    ----------
    spread
        The factor :math:`s`. The larger it is, the wider the linear part.

    Examples
    --------
    >>> LogisticSquasher().fit_transform([[1.0], [2.0], [3.0], [4.0], [1000.0]]).round(2).ravel().tolist()
    [0.34, 0.42, 0.5, 0.58, 1.0]
    """

    def __init__(self, spread: float = SPREAD) -> None:
        self.spread = spread

    def _recipe(self, column: Array) -> Recipe:
        return Squash.learn(column, check_number("spread", self.spread, strict=True))


class DistributionReshaper(_NumberStep):
    """Give each column another distribution, keeping the order of its values. Missing cells stay missing.

    Parameters
    ----------
    shape
        ``"normal"`` or ``"uniform"``, by :class:`~sklearn.preprocessing.QuantileTransformer`; or ``"power"``, the
        smooth map towards a normal shape of :class:`~sklearn.preprocessing.PowerTransformer`.

    Examples
    --------
    >>> DistributionReshaper("uniform").fit_transform([[1.0], [10.0], [1000.0]]).ravel().tolist()
    [0.0, 0.5, 1.0]
    """

    def __init__(self, shape: str = "normal") -> None:
        self.shape = shape

    def _recipe(self, column: Array) -> Recipe:
        return Reshape.learn(column, check_choice("shape", self.shape, SHAPES))


class CategoryNumberer(ColumnStep):
    """Number each category by the mean of a related variable, scaled to [0, 1]. Columns of numbers pass through.

    A missing cell is one more category, and a category first met in ``transform`` gets the overall mean. The means are
    those of :class:`~sklearn.preprocessing.TargetEncoder`. A column in which they do not differ is dropped.

    Parameters
    ----------
    by
        The name or position of a column of numbers. None stands for the class: ``fit_transform`` is then
        cross-fitted, a category of one row counts as unseen, and each class but the first gives a column.
    smooth
        The number of rows at the overall mean that each category is given beside its own.
    cv
        The number of folds in cross-fitting.
    random_state
        Seeds the folds.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"height": ["tall", "short", "medium", "tall"], "weight": [90, 50, 60, 90]})
    >>> print(CategoryNumberer(by="weight", smooth=0).fit(people).describe())
    height: 3 categories, numbered by the mean of weight: 'short' 0.00, 'medium' 0.25, 'tall' 1.00
    Unchanged: weight
    """

    def __init__(
        self, by: str | int | None = None, *, smooth: float = SMOOTH, cv: int = 5, random_state: Any = 0
    ) -> None:
        self.by = by
        self.smooth = smooth
        self.cv = cv
        self.random_state = random_state

    def _target(self, table: Array, y: Any) -> Target:
        """The variable that ``by`` names, by whose means the categories are numbered."""
        smooth, folds = check_number("smooth", self.smooth), check_integer("cv", self.cv, 2)
        self.seed_ = draw_seed(self.random_state)
        if self.by is None:
            return Target.of_class(y, len(table), smooth, folds, self.seed_)
        names = column_names(self)
        j = names.index(self.by) if self.by in names else self.by
        if not isinstance(j, int | np.integer) or not 0 <= j < len(names):
            raise InvalidInputError(f"by is {self.by!r}; give None or one of the columns {names}.")
        if self.categories_[j] is not None or np.isnan(table[:, j]).all():
            raise InvalidInputError(f"by is {self.by!r}, a column without numbers; give a column of numbers.")
        # Only differences between means are used, and a column far from 0 would lose their digits.
        return Target(table[None, :, j] - np.nanmin(table[:, j]), [f"mean of {names[j]}"], smooth)

    def _plan(self, table: Array, y: Any) -> Iterator[Plan]:
        target = self._target(table, y)
        for column, categories in zip(table.T, self.categories_, strict=True):
            yield (Keep(), None) if categories is None else number_categories(column, categories, target)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.by is None
        return tags
