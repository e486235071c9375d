"""Each classifier against its definition, worked row by row in plain Python on small, mixed, weighted tables."""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

from optclass.baselines import AODE, FBC, GAODE, HAODE, HODE, TAN, EqualWidthDiscretizer, NaiveBayes
from optclass.baselines.bayes.one_dependence import one_dependence_scores

BINS = EqualWidthDiscretizer(3)
seeds = pytest.mark.parametrize("seed", range(6))


@dataclass
class Case:
    """Training rows, then 12 test rows. ``bins`` holds bins and positions of categories, and -1 for a missing cell."""

    frame: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    bins: np.ndarray
    numeric: list
    k: int

    def posteriors(self, model):
        return model.fit(self.frame[:-12], self.y, self.weights).predict_proba(self.frame[-12:])

    def expected(self, score):
        scores = np.array([[score(row, c) for c in range(self.k)] for row in range(-12, 0)])
        return pytest.approx(scores / scores.sum(axis=1, keepdims=True), rel=1e-9, abs=1e-14)

    def rows(self, c=None, equal=(), known=()):
        chosen = np.ones(len(self.y), bool) if c is None else self.y == c
        for j, value in equal:
            chosen &= self.bins[:-12, j] == value
        for j in known:
            chosen &= self.bins[:-12, j] >= 0
        return chosen

    def count(self, *args, **kwargs):
        return self.weights[self.rows(*args, **kwargs)].sum()

    def known(self, row):
        return [j for j, value in enumerate(self.bins[row]) if value >= 0]

    def prior(self, c, alpha=1):
        return (self.count(c) + alpha) / (self.count() + alpha * self.k)

    def share(self, row, i, c, given=(), alpha=1):
        return (self.count(c, [*given, (i, self.bins[row, i])]) + alpha) / (self.count(c, given, [i]) + 3 * alpha)

    def naive(self, row, c, alpha=1):
        return self.prior(c, alpha) * math.prod(self.share(row, i, c, alpha=alpha) for i in self.known(row))

    def moments(self, i, rows):
        x, weights = self.values[:-12][rows, i], self.weights[rows]
        mean = np.average(x, weights=weights)
        return mean, np.average((x - mean) ** 2, weights=weights)

    def density(self, row, i, mean, variance):
        overall = self.moments(i, self.rows(known=[i]))[1]
        variance = max(variance, 0.01 * overall)
        return math.exp(-((self.values[row, i] - mean) ** 2) / variance / 2) / math.sqrt(math.tau * variance / overall)

    def normal(self, row, i, c, given=()):
        for cell in given, ():
            if self.count(c, cell, [i]) >= 2:
                return self.density(row, i, *self.moments(i, self.rows(c, cell, [i])))
        mean = self.moments(i, self.rows(c if self.count(c, known=[i]) else None, known=[i]))[0]
        return self.density(row, i, mean, self.moments(i, self.rows(known=[i]))[1])

    def binned_parent(self, row, c, j, alpha=1, min_count=1, normal=()):
        parent = [(j, self.bins[row, j])]
        if self.count(None, parent) < min_count:
            return 0.0
        children = [i for i in self.known(row) if i != j]
        factors = [
            self.normal(row, i, c, parent) if i in normal else self.share(row, i, c, parent, alpha) for i in children
        ]
        return (self.count(c, parent) + alpha) / (self.count(known=[j]) + 3 * self.k * alpha) * math.prod(factors)

    def information(self, i, j, c, given=()):
        """Mutual information times the weight of the rows, its price, and that weight."""
        joint = np.array([[self.count(c, [*given, (i, a), (j, b)]) for b in range(3)] for a in range(3)])
        n, own, other = joint.sum(), joint.sum(axis=1), joint.sum(axis=0)
        nats = sum(w * math.log(w * n / own[a] / other[b]) for (a, b), w in np.ndenumerate(joint) if w)
        return nats, math.log(max(n, 2)) / 2 * ((own > 0).sum() - 1) * ((other > 0).sum() - 1)


def make_case(seed, rows=40, missing=0.12):
    rng = np.random.default_rng(seed)
    k, p = [2, 3, 5, 9, 4, 2][seed], [5, 7, 4, 3, 6, 1][seed]
    y = rng.permutation(np.arange(rows + 12) % k)
    values = rng.normal(size=(len(y), p)) + rng.normal(size=(k, p))[y] + 2 * rng.normal(size=(len(y), 1))
    values[rng.random(values.shape) < missing] = np.nan
    values[-1] = np.nan if missing else 0.0
    numeric = [j for j in range(p) if seed == 4 or (j + seed) % 3 != 1]
    low, high = np.nanmin(values[:-12], axis=0), np.nanmax(values[:-12], axis=0)
    bins = np.where(np.isnan(values), -1, np.clip(np.ceil(3 * (values - low) / (high - low)) - 1, 0, 2)).astype(int)
    frame = pd.DataFrame(
        {
            f"x{j}": values[:, j] if j in numeric else pd.Categorical.from_codes(bins[:, j], list("abc"))
            for j in range(p)
        }
    )
    weights = rng.uniform(0.2, 3, rows) if seed % 2 else np.ones(rows)
    return Case(frame, y[:-12], weights, values, bins, numeric, k)


@seeds
def test_naive_bayes(seed):
    case = make_case(seed)
    assert case.posteriors(NaiveBayes(BINS, alpha=0.3)) == case.expected(lambda row, c: case.naive(row, c, 0.3))


@seeds
@pytest.mark.parametrize(("alpha", "min_count"), [(1, 1), (0.25, 14)])
def test_aode(seed, alpha, min_count):
    case = make_case(seed)

    def score(row, c):
        return sum(case.binned_parent(row, c, j, alpha, min_count) for j in case.known(row)) or case.naive(
            row, c, alpha
        )

    assert case.posteriors(AODE(BINS, alpha=alpha, min_count=min_count)) == case.expected(score)


@pytest.mark.parametrize("missing", [0, 0.02])
def test_aode_on_more_columns_than_a_float_can_multiply(missing):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(0, 3, (45, 300)).astype(float), np.arange(40) % 5, np.full(40, 1000.0)
    X[rng.random(X.shape) < missing] = np.nan
    expected = np.empty((5, 5))
    for row, c in np.ndindex(5, 5):
        known = ~np.isnan(X[40 + row])
        equal, present = 1.0 * (X[:40] == X[40 + row])[:, known], 1.0 * ~np.isnan(X[:40, known])
        both, seen = 1000 * equal[y == c].T @ equal[y == c], 1000 * equal[y == c].T @ present[y == c]
        logs = np.log((both + 1) / (seen + 3))
        np.fill_diagonal(logs, np.log((both.diagonal() + 1) / (1000 * present.sum(axis=0) + 15)))
        expected[row, c] = np.logaddexp.reduce(logs.sum(axis=1))
    found = AODE(categorical_features="all").fit(X[:40], y, weights).predict_log_proba(X[40:])
    np.testing.assert_allclose(found, expected - np.logaddexp.reduce(expected, axis=1, keepdims=True), atol=1e-10)


@seeds
def test_haode(seed):
    case = make_case(seed)

    def score(row, c):
        return sum(case.binned_parent(row, c, j, normal=case.numeric) for j in case.known(row)) or case.naive(row, c)

    assert case.posteriors(HAODE(BINS)) == case.expected(score)


@seeds
def test_gaode(seed):
    case = make_case(seed)

    def child(row, c, i, j):
        if i not in case.numeric:
            return case.share(row, i, c)
        if i == j or case.count(c, known=[i, j]) < 2:
            return case.normal(row, i, c)
        rows = case.rows(c, known=[i, j])
        x, parent, weights = case.values[:-12][rows, i], case.values[:-12][rows, j], case.weights[rows]
        (covariance, spread) = np.cov(parent, x, aweights=weights, bias=True)[0, ::-1]
        slope = covariance / max(spread, 0.01 * case.moments(j, case.rows(known=[j]))[1])
        intercept = np.average(x - slope * parent, weights=weights)
        residual = np.average((x - intercept - slope * parent) ** 2, weights=weights)
        return case.density(row, i, intercept + slope * case.values[row, j], residual)

    def term(row, c, j):
        if j in case.numeric:
            return case.prior(c) * math.prod(child(row, c, i, j) for i in case.known(row))
        return case.binned_parent(row, c, j, normal=case.numeric)

    expected = case.expected(lambda row, c: sum(term(row, c, j) for j in case.known(row)) or case.prior(c))
    assert case.posteriors(GAODE()) == expected


@seeds
def test_tan(seed):
    case, model = make_case(seed), TAN(BINS)
    found = case.posteriors(model)
    for j, column in enumerate(case.bins.T):
        column[column < 0] = np.argmax([case.count(None, [(j, value)]) for value in range(3)])
    graph = nx.complete_graph(case.bins.shape[1])
    for i, j in graph.edges:
        graph[i][j]["weight"] = sum(case.information(i, j, c)[0] for c in range(case.k)) / case.count() / math.log(2)
    assert nx.is_arborescence(model.tree_)
    assert model.tree_.size("bits") == pytest.approx(nx.maximum_spanning_tree(graph).size("weight"))

    def score(row, c):
        given = [[(j, case.bins[row, j])] if j >= 0 else [] for j in model.parents_]
        return case.prior(c, 0.5) * math.prod(case.share(row, i, c, given[i], 0.5) for i in case.known(row))

    assert found == case.expected(score)


@pytest.mark.parametrize("seed", range(5))
def test_fbc(seed):
    case, model = make_case(seed, rows=400), FBC(BINS)
    columns = range(case.bins.shape[1])
    information, orders = {}, []
    for c in range(case.k):
        freedom = [sum(case.count(c, [(j, value)]) > 0 for value in range(3)) - 1 for j in columns]
        price = math.log(case.count(c)) / 2 * np.outer(freedom, freedom)
        nats = information[c] = np.array([[case.information(i, j, c)[0] * (i != j) for j in columns] for i in columns])
        orders.append(sorted(columns, key=lambda i: -round((nats * (nats > price))[i].sum(), 6)))

    def share(row, i, c):
        given = []
        for j in sorted(orders[c][: orders[c].index(i)], key=lambda j: -information[c][i, j]):
            nats, price = case.information(i, j, c, given)
            if nats > price > 0:
                if case.bins[row, j] < 0 or not case.count(c, [*given, (j, case.bins[row, j])], [i]):
                    break
                given.append((j, case.bins[row, j]))
        return case.share(row, i, c, given)

    expected = case.expected(lambda row, c: case.prior(c) * math.prod(share(row, i, c) for i in case.known(row)))
    assert case.posteriors(model) == expected
    assert (model.forest_.splits >= 0).sum() >= case.k


@pytest.mark.parametrize("seed", range(3))
def test_hode_takes_plain_em_steps(seed):
    """From the model after three steps, one more step by hand gives the model after four."""
    case = make_case(seed)
    before, after = (HODE(BINS, n_states=3, max_iter=steps, tol=0) for steps in (3, 4))
    case.posteriors(before)

    def joint(row, c, weights, tables):
        return weights[c] * math.prod(tables[i, case.bins[row, i], c] for i in case.known(row))

    old = np.exp(before.log_weights_), np.exp(before.log_tables_).reshape(-1, 4, case.k, 3)
    shares = np.array([w * softmax(np.log(joint(row, case.y[row], *old))) for row, w in enumerate(case.weights)])
    weights = np.array([shares[case.y == c].sum(axis=0) + 1 / 3 for c in range(case.k)]) / (case.count() + case.k)
    tables = np.empty_like(old[1])
    for i, value, c in np.ndindex(len(tables), 3, case.k):
        inside, known = case.rows(c, [(i, value)]), case.rows(c, known=[i])
        tables[i, value, c] = (shares[inside].sum(axis=0) + 1) / (shares[known].sum(axis=0) + 3)
    assert case.posteriors(after) == case.expected(lambda row, c: joint(row, c, weights, tables).sum())


def test_hode_with_one_state_is_naive_bayes():
    case = make_case(1)
    assert case.posteriors(HODE(BINS, n_states=1)) == case.expected(case.naive)


@pytest.mark.parametrize("n_columns", [100, 140, 200, 245, 300])
def test_aodes_two_ways_to_score_agree_up_to_where_floats_end(n_columns):
    """Each class repeats one row, and the test rows mix them, so that the terms span their whole range."""
    rng = np.random.default_rng(n_columns)
    y = np.arange(400) % 3
    model = AODE(categorical_features="all").fit(np.repeat(y[:, None], n_columns, axis=1), y)
    rows = np.vstack([rng.choice([0, 1, 2, np.nan], (20, n_columns)), np.zeros(n_columns), np.eye(n_columns)[:3]])
    slots = model._slots(np.ascontiguousarray(rows.T))
    scores = one_dependence_scores(model.counts_, slots, n_columns, 1)
    np.testing.assert_allclose(model.predict_log_proba(rows), log_softmax(scores, axis=1), rtol=1e-11, atol=1e-11)
