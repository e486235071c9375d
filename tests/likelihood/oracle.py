"""The likelihood written out from its definition, and random instances. Nothing here uses the package's formulas."""

import math
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
from scipy.optimize import LinearConstraint, linprog, minimize
from scipy.special import logsumexp

from optclass.likelihood import Family, Gaussian, Laplace, Logistic, NoisyLogistic, StudentT


@dataclass(frozen=True)
class Manhattan(Family):
    """A user's family with kinks."""

    def beta(self, theta, X):
        return np.abs(X - theta).sum(axis=1)


@dataclass(frozen=True)
class Ring(Family):
    """A user's family with both parts: the density peaks at distance 1 from the center."""

    def alpha(self, theta, X):
        return np.linalg.norm(X - theta, axis=1)

    def beta(self, theta, X):
        return np.square(X - theta).sum(axis=1) / 2


def log_f(family, thetas, X):
    """log f for a batch of one class's parameters, in shape (batch, rows)."""
    p = X.shape[1]
    if isinstance(family, Logistic | NoisyLogistic):
        z = thetas[:, :p] @ X.T + thetas[:, p : p + 1]
        if isinstance(family, Logistic):
            return z
        wrong, right = np.log(family.epsilon), np.log1p(-family.epsilon)
        return np.logaddexp(wrong, right + z) - np.logaddexp(right, wrong + z)
    difference = X - thetas[:, None, :p]
    if isinstance(family, Manhattan):
        return -np.abs(difference).sum(axis=2)
    r = np.linalg.norm(difference / np.array(getattr(family, "scale", 1.0)), axis=2)
    if isinstance(family, Ring):
        return r - r**2 / 2
    prior = thetas[:, p : p + 1] if family.prior else 0.0
    if isinstance(family, StudentT):
        return prior - (family.df + p) / 2 * np.log1p(r**2 / family.df)
    return prior - (r**2 / 2 if isinstance(family, Gaussian) else r)


def loss(families, thetas, X, y, weights=None):
    """The negative log-likelihood for a batch of parameters, of shape (batch, classes, width)."""
    scores = np.array([log_f(family, thetas[:, g], X) for g, family in enumerate(families)])
    rows = logsumexp(scores - scores[y, :, np.arange(len(y))].T, axis=0)
    return rows @ (np.ones(len(y)) if weights is None else weights)


def dense_minimum(model, X, y, weights, random, points=4000):
    """The least value on a grid and at random points of a fitted model's polyhedron, polished by Nelder-Mead."""
    lower, upper = (side.ravel() for side in model.bounds_)
    A, low, high = model.constraints_
    free = np.flatnonzero(lower < upper)
    side = np.linspace(0, 1, max(2, int(points ** (1 / len(free)))))
    grid = np.stack(np.meshgrid(*[side] * len(free)), axis=-1).reshape(-1, len(free))
    shares = np.vstack([grid, random.uniform(size=(points // 4, len(free)))])

    def values(shares):
        thetas = np.tile(lower, (len(shares), 1))
        thetas[:, free] += shares.clip(0, 1) * (upper - lower)[free]
        inside = ((thetas @ A.T >= low) & (thetas @ A.T <= high)).all(axis=1)
        return np.where(inside, loss(model.families_, thetas.reshape(-1, *model.theta_.shape), X, y, weights), 1e300)

    found = values(shares)
    polished = minimize(
        lambda s: values(s[None])[0], shares[found.argmin()], method="Nelder-Mead", options={"maxfev": 60}
    )
    return min(found.min(), polished.fun)


def logistic_minimum(X, y, weights):
    """The least loss of two-class logistic regression, by damped Newton steps in 80 digits."""
    with localcontext(prec=80):
        A = np.array([[Decimal(x) for x in row] for row in (np.c_[X, np.ones(len(X))] * (1 - 2 * y)[:, None]).tolist()])

        w = np.array([Decimal(weight) for weight in weights])

        def total(theta):
            return w @ [max(z, 0) + (1 + (-min(abs(z), Decimal(500))).exp()).ln() for z in A @ theta]

        theta = A[0] * 0
        for _ in range(300):
            q = np.array([1 / (1 + min(-z, Decimal(500)).exp()) for z in A @ theta])
            system = np.column_stack([A.T * (w * q * (1 - q)) @ A, -w * q @ A])
            for j in range(len(theta)):
                row = system[j] / system[j, j]
                system -= np.outer(system[:, j], row)
                system[j] = row
            step, before = system[:, -1], total(theta)
            if -w * q @ A @ step < 1e-45:
                return float(before)
            while total(theta + step) > before:
                step = step / 2
            theta = theta + step
    raise AssertionError("There is no minimum.")


def is_separable(X, y, n_classes):
    """Whether some direction raises a margin and lowers none, by a linear program."""
    Z = np.column_stack([X, np.ones(len(X))])
    rows = [
        np.outer(np.eye(n_classes)[k] - np.eye(n_classes)[g], z).ravel()
        for z, k in zip(Z, y, strict=True)
        for g in range(n_classes)
        if g != k
    ]
    rows = np.array(rows)
    result = linprog(-rows.sum(axis=0), np.vstack([rows, -rows]), np.repeat([1.0, 0.0], len(rows)), bounds=(None, None))
    return result.fun < -0.5


def random_table(random, n_classes, p, most=40):
    """Clusters, a grid, repeated rows, outliers or near-collinear columns, with weights of any size."""
    n = int(random.integers(n_classes + 2, most))
    y = np.append(np.arange(n_classes), random.integers(n_classes, size=n - n_classes))
    X = (
        random.normal(size=(n, p)) * random.choice([0.3, 1.0])
        + random.normal(size=(2 * n_classes, p))[2 * y + random.integers(2, size=n)]
    )
    kind = random.integers(5)
    if kind == 1:
        X = X.round()
    elif kind == 2:
        X[n // 2 :] = X[: n - n // 2]
    elif kind == 3:
        X[random.integers(n)] *= 30
    elif kind == 4 and p > 1:
        X[:, 1] = X[:, 0] + 10.0 ** -random.integers(2, 12) * random.normal(size=n)
    weights = [np.ones(n), random.integers(1, 4, n) * 1.0, 10.0 ** random.uniform(-3, 3, n)][random.integers(3)]
    return X, y, weights * random.choice([1.0, 1.0, 1.0, 1e-8, 1e8])


def random_family(random, name, scale=1.0):
    scale, prior = scale * random.choice([0.3, 1.0, 3.0]), bool(random.integers(4) == 0)
    return {
        "logistic": Logistic(),
        "noisy": NoisyLogistic(random.choice([0.001, 0.05, 0.3])),
        "gaussian": Gaussian(scale, prior),
        "laplace": Laplace(scale, prior),
        "student": StudentT(random.choice([0.3, 1.0, 10.0]), scale, prior),
        "manhattan": Manhattan(),
        "ring": Ring(),
    }[name]


NAMES = ["logistic", "noisy", "gaussian", "laplace", "student", "manhattan", "ring"]


def random_constraint(random, lower, upper):
    """One or two rows that hold around a random point of the box whose reference entries are 0."""
    A = random.normal(size=(random.integers(1, 3), lower.size)) / np.where(upper > lower, upper - lower, 1.0).ravel()
    inside = A @ random.uniform(lower, upper).ravel()
    return LinearConstraint(A, inside - random.choice([0.3, np.inf], len(A)), inside + 0.02)


def fractions(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array).astype(object))


def exact_loss(model, X, y, weights):
    """A fitted model's loss, with each linear score and each difference from a center in rational arithmetic."""
    theta, X, p, scores = fractions(model.theta_) + fractions(model.theta_rest_), fractions(X), X.shape[1], []
    for family, own in zip(model.families_, theta, strict=True):
        if isinstance(family, Logistic | NoisyLogistic):
            scores.append(log_f(family, np.array([[1.0, 0.0]]), (X @ own[:p] + own[p]).astype(float)[:, None])[0])
        else:
            centered = np.append(np.zeros(p), own[p:].astype(float))
            scores.append(log_f(family, centered[None], (X - own[:p]).astype(float))[0])
    scores = np.array(scores)
    return logsumexp(scores - scores[y, np.arange(len(y))], axis=0) @ weights


def orthonormal_columns(table, chosen=None):
    """What the ``chosen`` columns and a constant span, by Gram-Schmidt in whole numbers.

    Amounts of money count as the decimals that they are. A second unit that repeats a column to nine digits differs
    only by rounding, and is left out.
    """
    widths = {"exact total": 3, "rounded total": 3, "two units": 2, "start and end": 2, "float32 copy": 2}
    kinds = [kind for kind in table.kinds for _ in range(widths.get(kind, 1))]
    basis = [np.ones(len(table.y), dtype=object)]
    for j in range(len(kinds)) if chosen is None else chosen:
        kind, cells = kinds[j], table.X[:, j].tolist()
        column = [Fraction(str(cell) if "total" in kind else cell) for cell in cells]
        scale = math.lcm(*(cell.denominator for cell in column))
        left = np.array([int((cell - column[0]) * scale) for cell in column], dtype=object)
        before = left @ left
        for earlier in basis:
            length = earlier @ earlier
            left, before = left * length - earlier * (left @ earlier), before * length**2
        if left @ left * 10**18 > before * (kind == "two units"):
            basis.append(left // np.gcd.reduce(left))
    Z = np.array([column / np.abs(column).max() for column in basis], dtype=float).T
    return Z / np.linalg.norm(Z, axis=0)


def least_logistic_loss(table, chosen=None):
    """The loss that plain Newton steps reach on the :func:`orthonormal_columns`."""
    Z, classes, weights = orthonormal_columns(table, chosen), np.eye(table.y.max() + 1)[:, 1:], table.counts
    leads = np.einsum("gik,ij->gikj", classes[:, None] - classes[table.y], Z).reshape(len(classes), len(Z), -1)

    def total(theta):
        return np.logaddexp.reduce(leads @ theta) @ weights

    theta = np.zeros(leads.shape[2])
    for _ in range(80):
        q = np.exp(leads @ theta - np.logaddexp.reduce(leads @ theta))
        mean = np.einsum("gi,gik->ik", q, leads)
        root = ((leads - mean) * np.sqrt(q * weights)[:, :, None]).reshape(-1, len(theta))
        _, sizes, axes = np.linalg.svd(root, full_matrices=False)
        step, before = -axes.T @ (axes @ (weights @ mean) / (sizes**2 + 1e-20)), total(theta)
        step *= next((0.5**k for k in range(40) if total(theta + 0.5**k * step) < before), 0.0)
        if not step.any() or np.abs(theta + step).max() > 1e9 or before < 1e-9:  # Beyond, rounding would gain.
            break
        theta += step
    return total(theta)


def sampled_minimum(model, table, random, points=1000):
    """The least loss at random parameters inside a fitted model's default bounds, with columns counted from a row."""
    X, p, (lower, upper) = table.X - table.X[0], table.X.shape[1], (side.copy() for side in model.bounds_)
    if isinstance(model.families_[0], NoisyLogistic):  # The intercept is then the score of the mean row.
        X, lower[1:, p], upper[1:, p] = table.X - model.origin_, -10, 10
        mean = model.constraints_[0][0, p + 1 : 2 * p + 1] - model.origin_
        X, room = X - mean, 10 - np.abs(upper[1:, :p]) @ np.spacing(np.abs(mean + model.origin_))
        lower[1:, p], upper[1:, p] = -room, room
    else:  # bounds_ are rounded to floats, perhaps outwards.
        lower[:, :p] += np.spacing(np.abs(lower[:, :p])) - table.X[0]
        upper[:, :p] -= np.spacing(np.abs(upper[:, :p])) + table.X[0]
    thetas = lower + (upper - lower) * random.beta(2, 2, (points, *lower.shape))
    return loss(model.families_, thetas, X, table.y, table.counts).min()
