"""Prototype selection: the k rows that make the best nearest-neighbour rule."""

from optclass.prototypes.dissimilarities import (
    Binary,
    Combined,
    Dissimilarity,
    DynamicTimeWarping,
    Euclidean,
    Gower,
    Hellinger,
    JensenShannon,
    SciPy,
)
from optclass.prototypes.estimator import PrototypeClassifier
from optclass.prototypes.formulations import assignment_model, cover_model
from optclass.prototypes.measure import dissimilarity
from optclass.prototypes.problem import Problem
from optclass.prototypes.table import CodedRows

__all__ = [
    "Binary",
    "CodedRows",
    "Combined",
    "Dissimilarity",
    "DynamicTimeWarping",
    "Euclidean",
    "Gower",
    "Hellinger",
    "JensenShannon",
    "Problem",
    "PrototypeClassifier",
    "SciPy",
    "assignment_model",
    "cover_model",
    "dissimilarity",
]
