import numpy as np
import pytest

from optclass import InvalidInputError
from optclass.gauges import Ellipsoidal, Gauge, Lp, Polyhedral

GAUGES = [
    Lp(1),
    Lp(1.001),
    Lp(1.5),
    Lp(2),
    Lp(np.inf),
    Polyhedral([[3, 0], [0, 1], [-1, -0.5]]),
    Ellipsoidal([[2, 0.5], [0.5, 1]], [0.3, -0.4]),
]


@pytest.mark.parametrize("gauge", GAUGES, ids=repr)
def test_contact_reaches_the_dual_and_supports_it_everywhere(gauge):
    U = 1e3 * np.random.default_rng(0).normal(size=(50, 2))
    products = U @ gauge.contact(U).T
    assert np.diag(products) == pytest.approx(gauge.dual(U))
    assert (products <= gauge.dual(U)[:, None] * (1 + 1e-12)).all()
    assert Gauge.contact(gauge, U) == pytest.approx(gauge.contact(U), abs=1e-5)


@pytest.mark.parametrize("gauge", GAUGES, ids=repr)
def test_expression_is_the_dual(gauge):
    import cvxpy as cp

    u = np.array([0.6, -0.7])
    assert gauge.dual_expression(cp.Constant(u)).value == pytest.approx(gauge.dual(u))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Lp(0.5), "at least 1"),
        (lambda: Polyhedral([[1, 0], [0, 1], [1, 1]]), "0 strictly inside"),
        (lambda: Polyhedral([[1, 0], [-1, 0], [0, 1]]), "0 strictly inside"),
        (lambda: Polyhedral([[1, 1], [-1, -1]]), "0 strictly inside"),
        (lambda: Polyhedral([[1, np.nan]]), "finite"),
        (lambda: Ellipsoidal(np.eye(2), [1, 0]), "0 strictly inside"),
        (lambda: Ellipsoidal([[1, 2], [2, 1]]), "positive definite"),
        (lambda: Ellipsoidal([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Ellipsoidal(np.eye(2), [0, 0, 0]), "shape"),
        (lambda: Ellipsoidal(np.eye(2)).check(3), "2 dimensions"),
    ],
)
def test_a_bad_ball_is_refused(make, cause):
    with pytest.raises(InvalidInputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("dual", "cause"),
    [
        (lambda u: np.linalg.norm(u, axis=-1) + 1.001 * u.sum(axis=-1) / np.sqrt(6), "0 strictly inside"),
        (lambda u: (u**2).sum(axis=-1), "homogeneous"),
        (lambda u: np.linalg.norm(u, axis=-1) + 0.9 * np.abs(u).min(axis=-1), "convex"),
        (lambda u: np.linalg.norm(u), "last axis"),
    ],
)
def test_a_subclass_that_is_no_gauge_is_refused(dual, cause):
    own = type("Own", (Gauge,), {"dual": staticmethod(dual)})()
    with pytest.raises(InvalidInputError, match=cause):
        own.check(6)
