"""Each step of a proof against points that it makes a claim about."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import HalfspaceIntersection
from scipy.spatial.distance import cdist

from optclass import LikelihoodClassifier
from optclass.core.search.threads import Workers
from optclass.likelihood import FAMILIES, elementary
from optclass.likelihood.exact.box_bounds import BoxBounds
from optclass.likelihood.exact.vertices import Cuts, Polytope
from optclass.likelihood.terms import corner_signs
from tests.likelihood import oracle


def random_problem(random, name, constrained):
    n_classes, p = int(random.integers(2, 4)), int(random.integers(1, 4))
    X, y, weights = oracle.random_table(random, n_classes, p, most=random.choice([8, 40, 600]))
    names = random.choice(oracle.NAMES, n_classes) if name == "mixed" else [name] * n_classes
    model = LikelihoodClassifier({g: oracle.random_family(random, n) for g, n in enumerate(names)}, bounds=(-4, 4))
    if constrained:
        allowed = model.problem(X, y).allowed
        model.constraints = oracle.random_constraint(random, allowed.lower, allowed.upper)
    return model.problem(X, y, weights)


@pytest.mark.parametrize("constrained", [False, True], ids=["box", "polyhedron"])
@pytest.mark.parametrize("name", [*oracle.NAMES, "mixed"])
def test_a_box_holds_no_point_below_its_bound_and_keeps_all_below_the_cutoff(name, constrained):
    random = np.random.default_rng(len(name) + constrained)
    tight = 0
    for _ in range(6):
        problem = random_problem(random, name, constrained)
        region, bound_boxes = problem.region, BoxBounds(problem)
        for share in (1.0, 0.3, 0.1, 0.03, 1e-3, 1e-6):
            center = region.nearest(random.uniform(region.lower, region.upper))
            half = share * (region.upper - region.lower) * random.uniform(0.1, 1, problem.size)
            lower, upper = np.maximum(center - half, region.lower), np.minimum(center + half, region.upper)
            # Half of all coordinates lie on a face, where a bound is tightest.
            points = np.vstack(
                [
                    center,
                    random.uniform(1.5 * lower - 0.5 * upper, 1.5 * upper - 0.5 * lower, (150, problem.size)).clip(
                        lower, upper
                    ),
                ]
            )
            points = points[[region.violation(t) == 0 for t in points]]
            if not len(points):
                continue
            values = problem.values(points)
            cutoff, box = np.quantile(values, 0.2), np.array([[lower, upper, random.uniform(lower, upper)]])
            bound = bound_boxes(box, cutoff, Workers(1))[0, 0]
            rounding = 1e-13 * (values.max() + problem.weights.sum())
            assert bound <= values.min() + rounding
            good = points[values < cutoff - rounding]
            assert (good >= box[0, 0]).all() and (good <= box[0, 1]).all()
            tight += values.min() - bound <= np.ptp(values)
    assert tight >= 12


@pytest.mark.parametrize("name", oracle.NAMES[:5])
def test_each_row_lies_within_the_error_of_its_cubic(name):
    """Sums over rows can hide a wrong remainder, so here the rows are checked one by one."""
    random = np.random.default_rng(0)
    weights = [1.0, 1e-9, 1e-9]
    for p, width in itertools.product((1, 2, 3), (8.0, 1.0, 0.1)):
        X, y = 2 * random.normal(size=(32, p)), np.arange(32) % 2
        family = oracle.random_family(random, name)
        for row in X[:12]:
            # With nearly all the weight on one row, the bound is as tight as that row's own estimate.
            problem = LikelihoodClassifier(family, bounds=(-9, 9)).problem([row, -row, 0 * row], y[:3], weights)
            problem = replace(problem, region=replace(problem.region, A=np.empty((0, problem.size)), low=[], high=[]))
            center = random.normal(size=problem.size)
            lower, upper = center - width * random.random(problem.size), center + width * random.random(problem.size)
            lower, upper = (side.clip(problem.region.lower, problem.region.upper) for side in (lower, upper))
            points = random.uniform(2 * lower - upper, 2 * upper - lower, (400, problem.size)).clip(lower, upper)
            bound = BoxBounds(problem)(np.array([[lower, upper, center]]), np.inf, Workers(1))[0, 0]
            assert bound <= problem.values(points).min() + 1e-11


@pytest.mark.parametrize("name", oracle.NAMES[:5])
def test_the_compiled_value_and_gradient_are_the_objectives(name):
    random = np.random.default_rng(1)
    problem = random_problem(random, name, constrained=False)
    t = random.uniform(problem.region.lower, problem.region.upper) / 4
    value, gradient = problem.value_and_gradient(t)
    steps = 1e-6 * np.eye(problem.size)
    quotients = (problem.values(t + steps) - problem.values(t - steps)) / 2e-6
    assert gradient == pytest.approx(quotients, abs=1e-6 * problem.weights.sum())
    probed = BoxBounds(problem).probe(t)
    assert probed[0] == pytest.approx(value, rel=1e-11)
    assert probed[1] == pytest.approx(gradient, abs=1e-6 * problem.weights.sum())


def test_the_vectorized_exponential_and_logarithm_are_accurate():
    from numba import njit

    exp, log = elementary.exp, elementary.log
    both = njit(lambda x, y: (exp(x), log(y)))
    for x, y in zip(-np.geomspace(1e-9, 699, 400), np.geomspace(1e-200, 1e200, 400), strict=True):
        assert both(x, y) == pytest.approx((np.exp(x), np.log(y)), rel=4e-16 * (2 - x), abs=0)
        assert both(x, 1 - x)[1] == pytest.approx(np.log(1 - x), rel=1e-15, abs=0)


@pytest.mark.parametrize("name", FAMILIES)
def test_alpha_and_beta_are_convex_and_their_difference_is_the_density(name):
    random = np.random.default_rng(2)
    X = random.normal(size=(50, 2))
    family = FAMILIES[name]().fitted_to(X, np.ones(50))
    for _ in range(50):
        a, b = 2 * random.normal(size=(2, len(family.parameter_names(["x", "y"]))))
        assert (family.parts(a, X) + family.parts(b, X) >= 2 * family.parts((a + b) / 2, X) - 1e-12).all()
        assert family.alpha(a, X) - family.beta(a, X) == pytest.approx(oracle.log_f(family, a[None], X)[0])


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_updated_vertices_are_those_that_qhull_finds(size):
    """The cuts have small whole coefficients, so many repeat or pass through vertices."""
    random = np.random.default_rng(size)
    polytope = Polytope(corner_signs(size), np.full(2**size, -1.0), 1.0)
    spaces = [np.append(sign * axis, -1.0) for axis in np.eye(size + 1) for sign in (1, -1)]
    for _ in range(40):
        normal = random.integers(-2, 3, size + 1).astype(float)
        values = polytope.values
        values[np.isnan(values)] = 0.0
        seed = np.where(values == 0, polytope.points[: len(values)] @ normal, -np.inf).argmax(keepdims=True)
        polytope.cut(Cuts.exact(normal, 1.0), seed, 1)
        spaces += [np.append(normal, -1.0)] * bool(normal.any())
    ours = polytope.points[: len(polytope.values)][polytope.values != np.inf]
    theirs = HalfspaceIntersection(np.array(spaces), np.zeros(size + 1)).intersections
    assert cdist(theirs, ours).min(axis=1).max() < 1e-9
    assert (np.array(spaces)[:, :-1] @ ours.T).max() < 1 + 1e-9
