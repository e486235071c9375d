"""Discretizers and Bayesian network classifiers: the baselines that experiments compare with."""

from optclass.baselines.aode import AODE
from optclass.baselines.base import BayesClassifier
from optclass.baselines.discretizers import (
    Column,
    Discretizer,
    EqualFrequencyDiscretizer,
    EqualWidthDiscretizer,
    FixedFrequencyDiscretizer,
    LeastLossDiscretizer,
    MDLDiscretizer,
    bin_labels,
)
from optclass.baselines.fbc import FBC
from optclass.baselines.gaussian import GAODE, HAODE
from optclass.baselines.hode import HODE
from optclass.baselines.naive_bayes import NaiveBayes
from optclass.baselines.tan import TAN

__all__ = [
    "AODE",
    "FBC",
    "GAODE",
    "HAODE",
    "HODE",
    "TAN",
    "BayesClassifier",
    "Column",
    "Discretizer",
    "EqualFrequencyDiscretizer",
    "EqualWidthDiscretizer",
    "FixedFrequencyDiscretizer",
    "LeastLossDiscretizer",
    "MDLDiscretizer",
    "NaiveBayes",
    "bin_labels",
]
