import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import TargetEncoder

from optclass import InvalidInputError
from optclass.prepare import (
    CategoryNumberer,
    DistributionReshaper,
    InformationSelector,
    LogisticSquasher,
    MissingValueEncoder,
    balance,
    ks_scorer,
    ks_statistic,
)


@pytest.fixture
def skewed():
    x = np.random.default_rng(0).lognormal(size=(800, 1))
    x[::10] = np.nan
    return x


def test_missing_values_agree_with_scikit_learns_imputer(skewed):
    expected = SimpleImputer(strategy="median", add_indicator=True).fit_transform(skewed)
    np.testing.assert_array_equal(MissingValueEncoder().fit_transform(skewed), expected)


@pytest.mark.parametrize(
    "step", [LogisticSquasher(), *map(DistributionReshaper, ["normal", "uniform", "power"])], ids=repr
)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_maps_of_numbers_keep_the_order_and_the_gaps_in_any_units(step, scale, skewed):
    new = step.fit_transform(skewed)
    np.testing.assert_array_equal(np.isnan(new), np.isnan(skewed))
    assert (np.diff(new[np.argsort(skewed[:, 0])[:720], 0]) >= 0).all()
    np.testing.assert_allclose(step.fit_transform(skewed * scale), new, atol=1e-5)


@pytest.mark.parametrize("shape", ["normal", "uniform", "power"])
def test_reshaping_removes_the_skew(shape, skewed):
    assert abs(stats.skew(DistributionReshaper(shape).fit_transform(skewed), nan_policy="omit")[0]) < 0.4


def test_the_size_of_an_outlier_does_not_change_how_the_rest_are_squashed():
    near, far = (LogisticSquasher().fit_transform(np.c_[[1.0, 2, 3, 4, last]]) for last in (10, 1e300))
    np.testing.assert_array_equal(near[:4], far[:4])
    assert far[3] < near[4] < far[4] <= 1


def test_a_step_for_numbers_refuses_categories():
    with pytest.raises(InvalidInputError, match="'c' holds categories"):
        LogisticSquasher().fit(pd.DataFrame({"c": ["a", "b"]}))


def test_numbering_by_a_column_is_the_scaled_group_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice(np.array(["a", "b", "c", None]), 200), "w": rng.normal(size=200)})
    X.loc[::7, "w"] = np.nan
    means = X.groupby("c", dropna=False)["w"].transform("mean")
    numbers = CategoryNumberer(by="w", smooth=0).fit_transform(X)[:, 0]
    np.testing.assert_allclose(numbers, (means - means.min()) / np.ptp(means), atol=1e-12)
    for by in "c", "nothing", 5:
        with pytest.raises(InvalidInputError, match="by is"):
            CategoryNumberer(by=by).fit(X)


def test_numbering_by_the_class_drops_an_identifier():
    X = pd.DataFrame({"id": [f"n{i}" for i in range(40)], "c": ["a", "b"] * 20})
    assert CategoryNumberer().fit(X, [0, 1] * 20).get_feature_names_out().tolist() == ["c"]


def test_selection_skips_copies_identifiers_and_noise():
    rng, n = np.random.default_rng(0), 3_000
    strong, weak, partner = rng.random((3, n)) < 0.5
    y = np.where(rng.random(n) < 0.6, strong, np.where(rng.random(n) < 0.5, weak, weak ^ partner))
    X = pd.DataFrame({"id": np.arange(n).astype(str), "noise": rng.normal(size=n), "strong": strong})
    X = X.assign(copy=~strong, weak=np.where(weak, "u", None))
    selector = InformationSelector().fit(X, y)
    assert X.columns[selector.order_].tolist() == ["strong", "weak"]
    assert selector.gains_[0] == pytest.approx(mutual_info_score(strong, y) / np.log(2), abs=0.002)
    pd.testing.assert_frame_equal(selector.transform(X), X[["strong", "weak"]])
    assert InformationSelector(4).fit_transform(X, y).shape == (n, 4)


@pytest.mark.parametrize(
    ("method", "ratio", "sizes"),
    [("undersample", 1, [10, 10, 10]), ("undersample", 2.5, [25, 20, 10]), ("oversample", 2, [70, 35, 35])],
)
def test_balancing_keeps_rows_with_their_labels(method, ratio, sizes):
    y = pd.Series(np.repeat(["a", "b", "c"], [70, 20, 10]))
    X, labels = balance(y.to_frame("label"), y, ratio, method=method)
    assert labels.value_counts().sort_index().tolist() == sizes
    assert X["label"].equals(labels)
    assert X.index.nunique() == (100 if method == "oversample" else sum(sizes))


@pytest.mark.parametrize("seed", range(5))
def test_ks_agrees_with_scipy_also_with_ties(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(["bad", "good"], 200)
    score = np.round(rng.normal(size=200) + (y == "bad") * rng.normal(), 1)
    expected = stats.ks_2samp(score[y == "bad"], score[y == "good"]).statistic
    assert ks_statistic(y, score) == pytest.approx(expected)
    assert ks_scorer(LogisticRegression().fit(score[:, None], y), score[:, None], y) == pytest.approx(expected)


def test_ks_needs_two_classes():
    with pytest.raises(InvalidInputError, match="two classes"):
        ks_statistic([0, 1, 2], [0.1, 0.2, 0.3])


@pytest.mark.parametrize("smooth", [0.0, 10.0])
def test_categories_are_numbered_by_the_means_of_scikit_learns_target_encoder(smooth):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice([*"abcdef", None], 300), "size": rng.normal(50, 3, 300)})
    means = TargetEncoder(target_type="continuous", smooth=smooth).fit(X[["town"]], X["size"]).transform(X[["town"]])
    numbers = CategoryNumberer(by="size", smooth=smooth).fit(X).transform(X)[:, :1]
    np.testing.assert_allclose(numbers, (means - means.min()) / np.ptp(means), atol=1e-12)
