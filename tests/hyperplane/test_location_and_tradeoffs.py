import numpy as np
import pytest
from scipy.optimize import linprog

from optclass import HyperplaneClassifier, InvalidInputError
from optclass.gauges import Polyhedral
from optclass.hyperplane import center_hyperplane, dominating_hyperplane, median_hyperplane, pareto_front
from optclass.plots.hyperplane import plot_pareto_front
from tests.hyperplane.brute_force import dual, optimum, overlapping, vertex_normals

TRIANGLE = Polyhedral([[3, 0], [0, 1], [-1, -0.5]])


@pytest.mark.parametrize("method", ["auto", "enumeration"])
@pytest.mark.parametrize("gauge", ["l1", "l2", "linf", TRIANGLE], ids=["l1", "l2", "linf", "triangle"])
@pytest.mark.parametrize(("locate", "objective"), [(median_hyperplane, "sum"), (center_hyperplane, "minimax")])
def test_location_agrees_with_a_scan(locate, objective, gauge, method):
    X, weights = np.random.default_rng(0).normal(size=(9, 2)) @ [[2, 1], [0, 1]], np.linspace(1, 2, 9)
    plane = locate(X, gauge, weights, method=method)
    residuals = plane.offset - X @ plane.normal
    up, down = dual(gauge, X, plane.normal[None]), dual(gauge, X, -plane.normal[None])
    costs = weights * np.abs(residuals) / np.where(residuals > 0, up, down)
    best = optimum(np.vstack([X, X]), np.repeat([0, 1], 9), gauge, objective, np.tile(weights, 2), scan=3000)
    assert plane.certificate.status == "optimal"
    assert [plane.certificate.objective, costs.sum() if objective == "sum" else costs.max()] == pytest.approx(
        [best] * 2
    )


def test_rows_on_a_line_are_located_on_it():
    X = np.array([[0, 1], [1, 3], [2, 5.0]])
    plane = median_hyperplane(X)
    assert plane.certificate.objective == 0 and X @ plane.normal == pytest.approx([plane.offset] * 3)


def test_no_plane_lies_below_the_front_and_every_corner_is_on_it():
    X, y = overlapping(0, 20)
    front = pareto_front(X, y, "l2")
    U = vertex_normals(X, y, "sum", np.ones(20))
    scores = (U / np.linalg.norm(U, axis=1, keepdims=True)) @ X.T
    moves = np.maximum((2 * y - 1) * (scores[:, :, None] - scores[:, None, :]), 0).reshape(-1, 20)
    everything = moves @ np.column_stack([y == 0, y == 1])
    assert front.complete and len(front.costs) > 3 and (np.diff(front.costs, axis=0) * [1, -1] > 0).all()
    for share in np.linspace(0, 1, 101):
        rates = [share, 1 - share]
        assert (front.costs @ rates).min() == pytest.approx((everything @ rates).min(), rel=1e-5, abs=1e-7)
    assert plot_pareto_front(front).lines[0].get_xydata() == pytest.approx(front.costs)
    assert not pareto_front(X, y, "l2", max_points=3).complete


@pytest.mark.parametrize("seed", range(12))
def test_domination_agrees_with_linear_programs(seed):
    X, y = overlapping(seed, 12)
    rng, signs = np.random.default_rng(seed), 2 * y - 1
    coef, intercept = rng.normal(size=2), rng.normal()
    before = np.maximum(-signs * (X @ coef + intercept), 0) / np.abs(coef).max()
    # Under L1 some coefficient is 1 or -1; for each, minimize the factor on the old costs.
    limits = np.column_stack([-signs[:, None] * X, -signs, -before])
    free = [(None, None)] * 3 + [(0, None)]
    programs = [linprog([0, 0, 0, 1], limits, 0 * y, [e], [1], free) for e in np.vstack([np.eye(2, 4), -np.eye(2, 4)])]
    factor = min(program.fun for program in programs if program.success)
    found = dominating_hyperplane(X, y, coef, intercept, "l1")
    assert found.certificate.status == "optimal" and found.certificate.objective == pytest.approx(factor, rel=1e-4)
    assert bool(found) == (factor < 1 - 1e-4)
    if found:
        after = np.maximum(-signs * (X @ found.coef + found.intercept), 0) / np.abs(found.coef).max()
        assert np.where(before > 0, after < before, after == 0).all()


def test_nothing_dominates_an_optimal_plane():
    X, y = overlapping(0, 30, 3)
    model = HyperplaneClassifier().fit(X, y)
    found = dominating_hyperplane(X, y, model.coef_, model.intercept_)
    assert not found and found.certificate.status == "optimal"
    with pytest.raises(InvalidInputError, match="3 coefficients"):
        dominating_hyperplane(X, y, [1, 2], 0)
