"""Prototype selection: the k rows that make the best nearest-neighbour rule."""

from typing import TYPE_CHECKING

from optclass.core.lazy import lazy_names
from optclass.prototypes.estimator import PrototypeClassifier
from optclass.prototypes.metrics.dissimilarities import (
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
from optclass.prototypes.metrics.measure import dissimilarity
from optclass.prototypes.metrics.rows import CodedRows
from optclass.prototypes.problem import Problem

if TYPE_CHECKING:
    from optclass.prototypes.formulations.pyomo import assignment_model, cover_model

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

__getattr__, __dir__ = lazy_names(__name__, {"formulations.pyomo": "assignment_model cover_model"})
