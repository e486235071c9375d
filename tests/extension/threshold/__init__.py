"""A small certified estimator, which the test beside this folder adds to a copy of the package."""

from .estimator import ThresholdClassifier

__all__ = ["ThresholdClassifier"]
