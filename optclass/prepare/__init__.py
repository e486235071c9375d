"""Data preparation: any table becomes numbers that a linear rule can use."""

from typing import TYPE_CHECKING

from optclass.core.lazy import lazy_names
from optclass.prepare.balancing import balance
from optclass.prepare.preparer import Preparer
from optclass.prepare.selection import InformationSelector
from optclass.prepare.steps import CategoryNumberer, DistributionReshaper, LogisticSquasher, MissingValueEncoder

if TYPE_CHECKING:
    from optclass.prepare.scoring import ks_scorer, ks_statistic

__all__ = [
    "CategoryNumberer",
    "DistributionReshaper",
    "InformationSelector",
    "LogisticSquasher",
    "MissingValueEncoder",
    "Preparer",
    "balance",
    "ks_scorer",
    "ks_statistic",
]

# scikit-learn's metrics take longer to import than most tables take to prepare.
__getattr__, __dir__ = lazy_names(__name__, {"scoring": "ks_scorer ks_statistic"})
