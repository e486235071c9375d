import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

from optclass import InvalidInputError
from optclass.baselines import (
    Discretizer,
    EqualFrequencyDiscretizer,
    EqualWidthDiscretizer,
    FixedFrequencyDiscretizer,
    LeastLossDiscretizer,
    MDLDiscretizer,
    bin_labels,
)

ALL = {
    "EW5": EqualWidthDiscretizer(5),
    "auto": EqualWidthDiscretizer("auto"),
    "EF5": EqualFrequencyDiscretizer(5),
    "PKID": EqualFrequencyDiscretizer("sqrt"),
    "FFD": FixedFrequencyDiscretizer(),
    "MDL": MDLDiscretizer(),
    "least loss": LeastLossDiscretizer(),
}
every = pytest.mark.parametrize("discretizer", ALL.values(), ids=ALL)


def cuts_of(discretizer, x, y=None, weights=None):
    return clone(discretizer).fit(np.array(x, dtype=float)[:, None], y, weights).cut_points_[0].tolist()


def test_cuts_are_wekas_bit_for_bit(shared, reference_set, weka_discretizers):
    compared = 0
    for name, expected in json.loads((shared / "reference" / "cuts.json").read_text()).items():
        X, y = reference_set(name)
        for method, discretizer in weka_discretizers.items():
            found = clone(discretizer).fit(X, y)
            ours = [
                None if known else cuts.tolist()
                for known, cuts in zip(found.categories_, found.cut_points_, strict=True)
            ]
            assert ours == expected[method], (name, method)
            compared += sum(cuts is not None for cuts in ours)
    assert compared == 1288


def plain_mdl(x, y):
    def entropy(labels):
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        return -(shares * np.log2(shares)).sum()

    def after(cut):
        return sum(side.sum() * entropy(y[side]) for side in (x <= cut, x > cut)) / len(x)

    values = np.unique(x)
    if len(values) < 2:
        return []
    cut = min((values[:-1] + values[1:]) / 2, key=lambda cut: round(after(cut), 11))
    low, high = x <= cut, x > cut
    spread = [len(set(part)) * entropy(part) for part in (y, y[low], y[high])]
    price = math.log2(len(x) - 1) + math.log2(3 ** len(set(y)) - 2) - spread[0] + spread[1] + spread[2]
    if entropy(y) - after(cut) <= max(price / len(x), 1e-11):
        return []
    return [*plain_mdl(x[low], y[low]), cut, *plain_mdl(x[high], y[high])]


def test_mdl_follows_its_definition():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2 + seed % 4, rng.integers(5, 200))
        x = np.round(2 * y + rng.normal(size=len(y)) * rng.uniform(0.2, 2))
        assert cuts_of(MDLDiscretizer(), x, y) == plain_mdl(x, y), seed


def test_mdl_takes_the_lowest_of_tied_gaps():
    assert cuts_of(MDLDiscretizer(), np.repeat([1, 2, 3], [20, 2, 20]), [0] * 21 + [1] * 21) == [1.5]


def test_mdl_takes_a_thousand_classes():
    y = np.repeat(np.arange(1000), 50)
    assert cuts_of(MDLDiscretizer(), y, y) == (np.arange(999) + 0.5).tolist()


def test_auto_width_spreads_its_bins_unless_asked_for_wekas_placement():
    x = [0, 1, 2, 3, 4, 4.5, 4.6, 4.7, 4.8, 4.9, 9.5, 10] * 2
    spread, weka = cuts_of(ALL["auto"], x), cuts_of(EqualWidthDiscretizer("auto", weka_placement=True), x)
    assert 1 <= len(spread) == len(weka) < 9
    assert spread == pytest.approx(np.linspace(0, 10, len(spread) + 2)[1:-1])
    assert weka == list(range(1, len(weka) + 1))


def test_a_heavy_tie_leaves_no_empty_bin():
    bins = EqualFrequencyDiscretizer(4).fit_transform(np.array([2.0] * 17 + [5, 6, 9])[:, None])[:, 0].astype(int)
    assert bins.max() >= 1
    assert np.bincount(bins).all()


@pytest.mark.parametrize("n_bins", [2, 3, 10, 10**12, "sqrt"])
def test_two_values_get_one_equal_frequency_cut(n_bins):
    assert cuts_of(EqualFrequencyDiscretizer(n_bins), [3, 3, 3, 8, 8, 8, 8]) == [5.5]


@every
def test_row_order_does_not_matter_among_ties(discretizer):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 8, 200)
    y = (x + rng.integers(0, 4, 200)) // 4
    order = rng.permutation(200)
    cuts = cuts_of(discretizer, x, y)
    assert cuts == cuts_of(discretizer, x[order], y[order])
    assert isinstance(discretizer, EqualWidthDiscretizer) or all(cut % 1 == 0.5 for cut in cuts)


@pytest.mark.parametrize("discretizer", [MDLDiscretizer(), LeastLossDiscretizer()])
def test_two_pure_groups_are_cut_in_the_middle(discretizer):
    assert cuts_of(discretizer, [4] * 20 + [6] * 20, [0] * 20 + [1] * 20) == [5]


def test_a_column_without_cuts_stays_as_one_bin():
    X = np.column_stack([np.arange(40.0), np.arange(40) % 2, np.full(40, 7.0), np.full(40, np.nan)])
    result = MDLDiscretizer().fit_transform(X, np.arange(40) % 2)
    np.testing.assert_array_equal(result, np.column_stack([np.zeros(40), X[:, 1], np.zeros(40), X[:, 3]]))


@every
def test_a_weight_counts_as_copies_of_its_row(discretizer):
    X, y = load_iris(return_X_y=True)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    for x in X.T:
        assert cuts_of(discretizer, x, y, weights) == cuts_of(discretizer, x.repeat(weights), y.repeat(weights))


@every
def test_categories_pass_through_and_missing_values_stay_missing(discretizer):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.iloc[:, [2]].assign(colour=pd.Categorical(["red", None, "blue"] * 50), word=["a", "b"] * 75)
    X.index = X.index + 7
    X.iloc[::5, 0] = np.nan
    model = clone(discretizer).fit(X, y)
    result = model.transform(X)
    pd.testing.assert_frame_equal(result[["colour", "word"]], X[["colour", "word"]])
    known = X.iloc[:, 0].notna().to_numpy()
    assert result.iloc[:, 0].notna().tolist() == known.tolist()
    assert model.cut_points_[0].tolist() == cuts_of(discretizer, X.iloc[known, 0], y[known])
    assert "petal length (cm): (-inf, " in model.describe()


def test_arrays_keep_their_categories_too():
    rows = [[1.0, "a", 300], [2.0, "b", 500], [9.0, "a", 300]]
    result = EqualWidthDiscretizer(2, categorical_features=[2]).fit_transform(rows)
    assert result.tolist() == [[0, "a", 300], [0, "b", 500], [1, "a", 300]]
    numbers = EqualWidthDiscretizer(2, categorical_features=[1]).fit_transform(np.array([[1, 7], [9, 3]]))
    assert numbers.tolist() == [[0, 7], [1, 3]]


@pytest.mark.parametrize("n_bins", [1, 2, 65, 66, 67, 500])
def test_bins_are_closed_on_the_right(n_bins):
    model = EqualWidthDiscretizer(n_bins).fit([[0.0], [float(n_bins)]])
    x = np.arange(-2, n_bins + 2, 0.5)
    np.testing.assert_array_equal(model.transform(x[:, None])[:, 0], np.searchsorted(np.arange(1, n_bins), x))


@pytest.mark.parametrize("name", ["EW5", "EF5", "MDL", "least loss"])
@pytest.mark.parametrize("pair", [(1 + 2**-52, 1 + 2**-51), (1e308, 1.7e308), (-1.7e308, 1.7e308), (1e-300, 2e-300)])
def test_extreme_neighbours_are_separated(name, pair):
    bins = clone(ALL[name]).fit_transform(np.repeat(pair, 20)[:, None], [0] * 20 + [1] * 20)[:, 0]
    assert bins[0] < bins[-1]


def test_labels_tell_close_cuts_apart():
    assert bin_labels(np.array([1e9 + 0.5, 1e9 + 1.5]))[1] == "(1000000000, 1000000002]"


def test_a_subclass_needs_only_its_rule():
    class Median(Discretizer):
        def cut(self, column):
            return np.array([np.median(column.values)])

    assert Median().fit_transform([[1.0], [np.nan], [2.0], [30.0]])[[0, 2, 3], 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("discretizer", "message"),
    [
        (EqualWidthDiscretizer(0), "n_bins is 0"),
        (EqualWidthDiscretizer("sqrt"), "Unknown n_bins 'sqrt'"),
        (EqualWidthDiscretizer(10**10), "n_bins is 10,000,000,000"),
        (EqualWidthDiscretizer(weka_placement=True), "only to n_bins='auto'"),
        (EqualFrequencyDiscretizer(2.5), "n_bins is 2.5"),
        (FixedFrequencyDiscretizer(0), "bin_size is 0"),
        (LeastLossDiscretizer(exact="yes"), "exact is 'yes'"),
        (LeastLossDiscretizer(min_bin_size=-1), "min_bin_size is -1"),
        (MDLDiscretizer(categorical_features=["age"]), "names 'age'"),
        (MDLDiscretizer(categorical_features="age"), "give None, 'all'"),
    ],
)
def test_a_bad_parameter_is_named(discretizer, message):
    with pytest.raises(InvalidInputError, match=message):
        discretizer.fit([[1.0], [2.0]], [0, 1])


@pytest.mark.parametrize(("cell", "message"), [(np.inf, "'age' has an infinite"), ("n/a", "'age' mixes.*'n/a'")])
def test_a_bad_cell_is_named(cell, message):
    with pytest.raises(InvalidInputError, match=message):
        EqualWidthDiscretizer().fit(pd.DataFrame({"age": [1.0, cell, 3.0]}))
