"""Generalized logistic models of proved maximum likelihood."""

from optclass.likelihood.estimator import BoundWarning, LikelihoodClassifier, NoMaximumWarning
from optclass.likelihood.families import FAMILIES, Family, Gaussian, Laplace, Logistic, NoisyLogistic, StudentT
from optclass.likelihood.formulations.cvxpy import cvxpy_problem
from optclass.likelihood.formulations.pyomo import pyomo_model
from optclass.likelihood.problem import Problem

__all__ = [
    "FAMILIES",
    "BoundWarning",
    "Family",
    "Gaussian",
    "Laplace",
    "LikelihoodClassifier",
    "Logistic",
    "NoMaximumWarning",
    "NoisyLogistic",
    "Problem",
    "StudentT",
    "cvxpy_problem",
    "pyomo_model",
]
