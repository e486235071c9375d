"""Seeded tables with ties and everyday columns, against rational arithmetic. OPTCLASS_CAMPAIGN sets how many."""

import numpy as np
import pytest

from optclass import FewestErrorsClassifier
from tests.columns import CHANGES, everyday_table, seeds
from tests.hyperplane.fewest_errors.oracle import fewest_errors

GRIDS = {
    "flags": lambda rng, shape: rng.integers(0, 2, shape),
    "integers": lambda rng, shape: rng.integers(-2, 3, shape),
    "tenths": lambda rng, shape: rng.integers(0, 4, shape) * 0.1 + rng.choice([0, 0.7, 273.15]),
    "mixed": lambda rng, shape: rng.integers(0, rng.choice([2, 3, 1000], shape[1]), shape) / 100,
}


def fitted(X, y, weights, **parameters):
    model = FewestErrorsClassifier(**parameters).fit(X, y, weights)
    assert model.certificate_.objective == pytest.approx(weights[model.predict(X) != y].sum(), rel=1e-12)
    assert np.count_nonzero(model.coef_) <= (parameters["max_features"] or X.shape[1])
    return model.certificate_


def tied_table(rng, rows):
    X = GRIDS[rng.choice(list(GRIDS))](rng, (rows, rng.integers(1, 5))).astype(float)
    y = rng.permutation(np.arange(rows) % 2)
    weights = [np.ones(rows), rng.integers(1, 4, rows) / 2, rng.uniform(0.1, 2, rows)][rng.integers(3)]
    return X, y, weights, [1, 2, 3, None][rng.integers(4)]


@pytest.mark.parametrize("seed", seeds(40))
def test_tables_with_ties_are_proved_by_every_exact_method(seed):
    X, y, weights, k = tied_table(rng := np.random.default_rng([1, seed]), rng.integers(5, 14))
    best = fewest_errors(X, y, weights, k)
    for method in ("auto", "enumeration", "pyomo")[: 3 if seed % 4 == 0 else 2]:
        found = fitted(X, y, weights, max_features=k, method=method)
        assert (found.status, found.objective) == ("optimal", pytest.approx(best, rel=1e-9)), method
    assert fitted(X, y, weights, max_features=k, method="heuristic").objective >= best * (1 - 1e-9)


@pytest.mark.parametrize("seed", seeds(12))
def test_the_search_agrees_with_enumeration_on_more_rows_and_in_any_unit(seed):
    X, y, weights, k = tied_table(rng := np.random.default_rng([2, seed]), rng.integers(20, 32))
    expected = fitted(X, y, weights, max_features=k, method="enumeration", time_limit=None)
    moved = (X - X.mean(axis=0)) * rng.uniform(0.01, 100, X.shape[1])
    for table, threads in ((X, 1), (moved, 2)):
        found = fitted(table, y, weights, max_features=k, n_jobs=threads)
        assert (found.status, found.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-9))


@pytest.mark.parametrize("seed", seeds(40))
def test_everyday_columns_give_no_false_claim_whatever_their_shift_unit_or_order(seed):
    table = everyday_table(rng := np.random.default_rng([3, seed]), rng.integers(6, 14), 4)
    k = [2, 3, None][seed % 3]
    best = fewest_errors(table.X, table.y, table.counts, k)
    other = ["auto", "enumeration", "pyomo"][seed // 3 % 3]
    for posed, method in ((table, "auto"), (CHANGES[seed % len(CHANGES)](rng, table), "auto"), (table, other)):
        found = fitted(posed.X, posed.y, posed.counts, max_features=k, method=method)
        assert found.lower_bound <= best <= found.objective, (table.kinds, method)
        # Start and end times, or a column and its float32 copy, can be too alike for floats to close the gap.
        if method == "auto" and not {"start and end", "float32 copy"} & set(table.kinds):
            assert found.status == "optimal", table.kinds
