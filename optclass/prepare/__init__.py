"""Data preparation: any table becomes numbers that a linear rule can use."""

from optclass.prepare.balancing import balance
from optclass.prepare.preparer import Preparer
from optclass.prepare.scoring import ks_scorer, ks_statistic
from optclass.prepare.selection import InformationSelector
from optclass.prepare.steps import CategoryNumberer, DistributionReshaper, LogisticSquasher, MissingValueEncoder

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
