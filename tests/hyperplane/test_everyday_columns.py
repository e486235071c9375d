"""IDs, time stamps, totals and codes change no proof. OPTCLASS_CAMPAIGN sets how many tables are tried."""

import numpy as np
import pandas as pd
import pytest

from optclass import HyperplaneClassifier, InvalidInputError, PoorRuleWarning, load, save
from optclass.hyperplane import median_hyperplane
from tests import columns
from tests.hyperplane.exact import least_sum

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::optclass.PoorRuleWarning"
)

# Columns that repeat others but for the last digits of a float count as dependent, which exact arithmetic cannot know.
COMPUTED = {"two units", "exact total"}
# These can hold a direction in which the rows differ by under a millionth of their spread, where a proof may fail.
THIN = {"start and end", "float32 copy", "code", "two units", "stamps with zeros", "skewed money"}


@pytest.mark.parametrize("seed", columns.seeds(150))
def test_no_false_proof_and_no_change_of_the_optimum(seed):
    rng = np.random.default_rng(seed)
    small = rng.random() < 0.5
    table = columns.everyday_table(rng, rng.integers(9, 15) if small else rng.integers(15, 200), 3 if small else 5)
    gauge = rng.choice(["standardized", "mahalanobis", "l1", "l2"], p=[0.55, 0.15, 0.15, 0.15]).item()
    objective = rng.choice(["sum", "minimax", "tail"], p=[0.7, 0.15, 0.15]).item()
    model = HyperplaneClassifier(gauge, objective, time_limit=None, max_nodes=20_000)
    found = model.fit(table.X, table.y, table.counts).certificate_
    assert found.objective == model.objective_value(table.X, table.y, table.counts)
    assert (model.predict(np.asfortranarray(table.X)) == model.predict(table.X)).all()
    if gauge in ("standardized", "mahalanobis") and not THIN & set(table.kinds):
        assert found.status == "optimal"
    if small and objective == "sum" and not COMPUTED & set(table.kinds):
        best = least_sum(table.X, table.y, table.counts, gauge)
        if best is not None:
            assert found.lower_bound <= best * (1 + 1e-8)
            assert found.status != "optimal" or best * (1 - 1e-3) <= found.objective <= best * (1 + 1.01e-6)

    unfit = {columns.rescaled} if gauge in ("l1", "l2") else set()
    unfit |= {columns.repeated} if objective == "minimax" else set()  # There a weight multiplies a single row's cost.
    others = [change(rng, table) for change in columns.CHANGES if change not in unfit]
    fits = [found, *(model.fit(other.X, other.y, other.counts).certificate_ for other in others)]
    least = min(fit.objective for fit in fits)
    assert max(fit.lower_bound for fit in fits) <= least + 1e-8 * abs(least)


def times(seed, start, span, longest):
    rng = np.random.default_rng(seed)
    begin, duration, z = (
        start + rng.integers(0, span, 200),
        rng.integers(1, longest, 200),
        rng.normal(size=200).round(2),
    )
    return pd.DataFrame({"z": z, "start": begin, "end": begin + duration}), duration, z + rng.normal(size=200) > 0


@pytest.mark.parametrize("start", [10**12, 1_700_000_000_000_000_000], ids=["milliseconds", "nanoseconds"])
@pytest.mark.parametrize("seed", range(4))
def test_start_and_end_times_give_the_model_of_the_shifted_table(seed, start, tmp_path):
    X, _, y = times(seed, start, 3_600_000, 50)
    near = X - [0, start, start]
    model, reference = HyperplaneClassifier().fit(X, y), HyperplaneClassifier().fit(near, y)
    assert model.certificate_.status == reference.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(reference.certificate_.objective, rel=1e-6)
    save(model, tmp_path / "m.json")
    assert (load(tmp_path / "m.json").predict(X) == reference.predict(near)).all()
    assert "* (start - 1" in model.describe()


def test_a_long_id_does_not_hide_the_difference_of_two_amounts():
    rng = np.random.default_rng(1)
    due, y = rng.uniform(1e3, 5e4, 100).round(2), np.arange(100) % 2
    X = np.column_stack([4e12 + np.arange(100), due, (due - y * rng.integers(1, 9, 100) / 100).round(2)])
    model = HyperplaneClassifier().fit(X, y)
    assert (model.certificate_.status, model.certificate_.objective, model.score(X, y)) == ("optimal", 0, 1)


def test_a_difference_that_floats_cannot_resolve_is_not_proved_away():
    X, duration, _ = times(0, 0, 8 * 10**15, 50)
    with pytest.warns(UserWarning, match="'(start|end)' differs from a combination of '(start|end)'"):
        found = HyperplaneClassifier().fit(X, duration > 25).certificate_
    assert (found.status, found.lower_bound) == ("heuristic", 0)


@pytest.mark.parametrize("objective", ["sum", "minimax", "tail"])
def test_one_unknown_start_does_not_make_the_durations_cost_nothing(objective):
    X, _, y = times(0, 1_700_000_000_000_000, 3 * 10**13, 50)
    X.loc[0, "start"] = 0
    y[0] = True
    model = HyperplaneClassifier("l2", objective, nu=0.005, max_nodes=1000).fit(X[["start", "end"]], y)
    assert model.certificate_.objective > 0
    assert model.certificate_.status != "optimal" or model.certificate_.objective > 1


def test_a_plane_that_misses_rows_by_an_unresolved_difference_is_not_said_to_hold_them():
    with pytest.raises(InvalidInputError, match="differs from a combination"):
        median_hyperplane(times(0, 0, 8 * 10**15, 50)[0])


@pytest.mark.parametrize("classes", [2, 4])
def test_a_score_is_the_same_in_any_batch_and_layout(classes):
    X = times(0, 10**12, 10**6, 50)[0].to_numpy(float)
    X = np.column_stack([X, np.random.default_rng(0).integers(3, size=(len(X), 3))])
    model = HyperplaneClassifier(max_nodes=100).fit(X, np.arange(len(X)) % classes)
    scores = model.decision_function(X)
    assert (model.decision_function(np.asfortranarray(X)) == scores).all()
    assert (model.decision_function(np.repeat(X, 2, axis=1)[::-1, ::2]) == scores[::-1]).all()
    assert (np.concatenate([model.decision_function(row[None]) for row in X]) == scores).all()


@pytest.mark.parametrize(
    "column, objective, cause",
    [
        (lambda a, g: np.exp(3 * g), "sum", "extreme values in 'other'.*logarithm"),
        (lambda a, g: a + g / 1000, "sum", "'a', 'other' nearly repeat each other.*mahalanobis"),
        (lambda a, g: g, "minimax", "only the worst rows.*tail"),
    ],
)
def test_a_rule_below_the_majority_says_why(column, objective, cause):
    a, g, noise = np.random.default_rng(0).normal(size=(3, 500))
    X, y = pd.DataFrame({"a": a, "other": column(a, g)}), a + 2 * noise > 2
    with pytest.warns(PoorRuleWarning, match=f"commonest class on {1 - y.mean():.1%}.*{cause}.*FewestErrorsClassifier"):
        HyperplaneClassifier(objective=objective).fit(X, y)


def test_a_rule_in_two_steps_leads_with_the_rows_that_its_proof_covers():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.normal(size=100), np.arange(100) < 3]), (rng.random(100) < 0.5) | (np.arange(100) < 3)
    model = HyperplaneClassifier().fit(X, y)
    assert model.describe().startswith("The proof covers a plane that decides only 3 of 100 training rows")
    assert "only 3 of 100" in str(model.certificate_)


def test_thousands_of_classes_are_refused():
    with pytest.raises(InvalidInputError, match="1,001 classes"):
        HyperplaneClassifier().fit(np.arange(2002.0)[:, None], np.arange(2002) // 2)
