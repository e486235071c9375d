"""Discretizers and Bayesian network classifiers: the baselines that experiments compare with."""

from optclass.baselines.bayes.aode import AODE
from optclass.baselines.bayes.base import BayesClassifier
from optclass.baselines.bayes.fbc import FBC
from optclass.baselines.bayes.gaussian import GAODE, HAODE
from optclass.baselines.bayes.hode import HODE
from optclass.baselines.bayes.naive_bayes import NaiveBayes
from optclass.baselines.bayes.tan import TAN
from optclass.baselines.discretizers.base import Column, Discretizer, bin_labels
from optclass.baselines.discretizers.estimators import (
    EqualFrequencyDiscretizer,
    EqualWidthDiscretizer,
    FixedFrequencyDiscretizer,
    LeastLossDiscretizer,
    MDLDiscretizer,
)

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
