"""The figures show the model's own numbers, and users' names stay text."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import LinearConstraint
from sklearn.datasets import load_iris

from optclass import InvalidInputError, LikelihoodClassifier
from optclass.likelihood import StudentT
from optclass.plots.likelihood import plot_fit, plot_probabilities, plot_surface

pytestmark = pytest.mark.filterwarnings("ignore::optclass.likelihood.BoundWarning")
IRIS, SPECIES = load_iris(return_X_y=True)
X = pd.DataFrame(IRIS[50:], columns=["a_b $^$", "width", "petal", "tip"])
y = np.array(["", "_low", "$\\high$"])[SPECIES[50:]]


@pytest.mark.parametrize("constraints", [None, LinearConstraint([1, -1], ub=1.0)])
def test_the_surface_marks_the_fit_and_the_other_optima(constraints):
    model = LikelihoodClassifier(StudentT(scale=0.1), constraints=constraints).fit(X.iloc[:, :1], y)
    ax = plot_surface(model, X.iloc[:, :1], y, ax=Figure().subplots())
    optima, fit = ax.lines
    assert fit.get_xydata().ravel() == pytest.approx(model.theta_.ravel())
    assert len(optima.get_xydata()) > 2
    assert ax.collections[0].levels[0] == pytest.approx(model.certificate_.objective)
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("family", ["logistic", "noisy_logistic"])
def test_the_surface_of_a_linear_family_is_a_slice_through_the_fit(family):
    model = LikelihoodClassifier(family).fit(X.iloc[:, :2], y)
    ax = plot_surface(model, X.iloc[:, :2], y, [(1, 0), (1, 2)], Figure().subplots())
    assert ax.lines[0].get_xydata()[0] == pytest.approx(model.theta_[1, [0, 2]], rel=1e-3)
    with pytest.raises(InvalidInputError, match="free ones"):
        plot_surface(model, X.iloc[:, :2], y, [(0, 0), (1, 2)])


def test_the_curves_are_the_models_probabilities():
    model = LikelihoodClassifier().fit(X, y)
    ax = plot_probabilities(model, X, y, "petal", Figure().subplots())
    petal, curve = ax.lines[0].get_data()
    rows = pd.DataFrame({**X.median(), "petal": petal})
    assert curve == pytest.approx(model.predict_proba(rows)[:, 0])
    with pytest.raises(InvalidInputError, match="by name or position"):
        plot_probabilities(model, X, y, ["sepal"])


def test_the_picture_of_a_fit_passes_over_columns_of_two_values():
    marked = X.iloc[:, :2].assign(wide=(X["tip"] > 1.7) * 1.0)
    assert plot_fit(LikelihoodClassifier().fit(marked, y), marked, y, Figure().subplots()).get_ylabel() == "width"


def test_the_picture_of_a_fit_uses_the_most_telling_columns():
    ax = plot_fit(LikelihoodClassifier().fit(X, y), X, y, Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("petal", "tip")
    assert len(ax.get_legend().texts) == 2
    ax.figure.draw_without_rendering()
