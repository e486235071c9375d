import numpy as np
import pytest

from optclass import InvalidInputError
from optclass.core.checks.contract import contract_of
from optclass.io.instances import Instance

X, y = np.array([[0.0], [1.0], [3.0], [2.0], [5.0]]), np.array(list("aaabb"))
PLANE = Instance(model="hyperplane", params={"gauge": "l2"})
PROTOTYPES = Instance(model="prototypes", params={"n_prototypes": 2, "metric": "euclidean"})
GAUSSIAN = {"call": "optclass.likelihood:Gaussian", "scale": 1}
ORDERED = {"call": "scipy.optimize:LinearConstraint", "A": [[1, -1]], "ub": 0}
LIKELIHOOD = Instance(model="likelihood", params={"family": GAUSSIAN, "bounds": [0, 5], "constraints": ORDERED})


def score_solution(instance, X, y, solution):
    return contract_of(instance.estimator()).score_solution(X, y, solution)


def test_scores_of_cases_worked_by_hand():
    assert score_solution(PLANE, X, y, [2, -1]) == pytest.approx(0.5 + 2.5)
    assert score_solution(PLANE, X, y, [-1, 4]) == pytest.approx(4 + 3 + 1 + 1)
    assert score_solution(PROTOTYPES, X, y, [4, 0]) == 2
    log_odds = (X[:, 0] - 1) ** 2 / 2 - (X[:, 0] - 4) ** 2 / 2
    loss = np.logaddexp(0, np.where(y == "b", -log_odds, log_odds)).sum()
    assert score_solution(LIKELIHOOD, X, y, [[1], [4]]) == pytest.approx(loss)


@pytest.mark.parametrize(
    ("instance", "solution", "words"),
    [
        (PLANE, [0, 1], "no plane"),
        (PLANE, [1, np.nan], "finite"),
        (PLANE, [1], "1 coefficients"),
        (PROTOTYPES, [0, 0], "2 different rows"),
        (PROTOTYPES, [0, 3, 4], "2 different rows"),
        (PROTOTYPES, [0, 9], "2 different rows"),
        (PROTOTYPES, [0, 1], "every class"),
        (LIKELIHOOD, [1, 4], "shape"),
        (LIKELIHOOD, [[1], [6]], "bounds or constraints"),
        (LIKELIHOOD, [[4], [1]], "bounds or constraints"),
        (LIKELIHOOD, [[np.nan], [1]], "bounds or constraints"),
    ],
)
def test_an_infeasible_solution_is_refused(instance, solution, words):
    with pytest.raises(InvalidInputError, match=words):
        score_solution(instance, X, y, solution)
