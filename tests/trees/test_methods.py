import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from optclass import read_table
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier


def normal_classes(n, width=7):
    rng = np.random.default_rng(0)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return (rng.normal(size=(n, width)) + np.eye(width)[y] * 1.5) @ (np.eye(width) + rng.random((width, width)) / 4), y


def test_one_leaf_is_fishers_rule():
    X, y = normal_classes(20_000)
    expected = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(IncrementalTreeClassifier(max_nodes=1).fit(X, y).predict_proba(X), expected, atol=0.005)


def test_a_leaf_learns_from_every_row_and_not_only_from_the_sample():
    X, y = normal_classes(20_000)
    model = IncrementalTreeClassifier(max_rows=1_000, max_nodes=1)
    model.fit_chunks(zip(np.split(X, 20), np.split(y, 20), strict=True))
    whole = IncrementalTreeClassifier(max_nodes=1).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_pruning_leaves_a_linear_problem_as_accurate_as_fishers_rule():
    X, y = normal_classes(30_000)
    fisher = LinearDiscriminantAnalysis().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:])
    assert IncrementalTreeClassifier().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > fisher - 0.01


def test_exclusive_or_is_learned_although_no_first_cut_gains():
    X = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    y = X[:, 0] != X[:, 1]
    assert IncrementalTreeClassifier().fit(X, y).score(X, y) == 1


def test_an_outlier_does_not_hide_a_column():
    X = np.random.default_rng(0).normal(size=(4_000, 2))
    y = X[:, 0] > 0.3
    X[5, 0] = -1e9
    assert IncrementalTreeClassifier().fit(X, y).score(X, y) > 0.99


def test_iimdt_agrees_with_a_tree_that_stores_its_objects():
    X, y = normal_classes(1_000, width=3)
    model = IIMDTClassifier(leaf_size=12, shuffle=False).fit(X, y)
    Z = (X - model.tree_.encoding.center) / model.tree_.encoding.scale

    def node(objects):
        return {"folded": [z for z, _ in objects], "labels": [k for _, k in objects], "stored": [], "children": []}

    def leaf_of(z, at):
        while at["children"]:
            at = min(at["children"], key=lambda child: np.linalg.norm(np.mean(child["folded"], axis=0) - z))
        return at

    root = node([])
    for z, label in zip(Z, y, strict=True):
        leaf = leaf_of(z, root)
        leaf["stored"].append((z, label))
        leaf["labels"].append(label)
        if len(stored := leaf["stored"]) == 12:
            if len(present := sorted({k for _, k in stored})) > 1:
                leaf["children"] = [node([pair for pair in stored if pair[1] == k]) for k in present]
            else:
                leaf["folded"] += [z for z, _ in stored]
            leaf["stored"] = []
    assert model.predict(X).tolist() == [np.bincount(leaf_of(z, root)["labels"]).argmax() for z in Z]


def test_ice_within_one_epoch_is_cart():
    X, y = load_wine(return_X_y=True)
    cart = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=5, random_state=0).fit(X, y)
    np.testing.assert_allclose(ICEClassifier(max_nodes=9).fit(X, y).predict_proba(X), cart.predict_proba(X))


def test_ices_representatives_weigh_as_much_as_the_rows_they_replace():
    X, y = normal_classes(10_001)
    model = ICEClassifier(epoch_size=1_000, max_rows=1_200, shuffle=False).fit(X, y)
    table, codes, weights = model.memory_.rows
    assert len(table) <= 1_200
    np.testing.assert_allclose(np.bincount(codes, weights), np.bincount(y[:10_000]))
    pools = [model.set_params(random_state=seed).fit(X, y).memory_.rows for seed in range(8)]
    means = [np.average(table, axis=0, weights=weights) for table, _, weights in pools]
    np.testing.assert_allclose(np.mean(means, axis=0), X.mean(axis=0), atol=0.07)


def test_missing_categories_do_not_give_a_rare_category_a_wild_weight():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2_000), "c": np.where(rng.random(2_000) < 0.1, None, "usual")})
    X.loc[:1, "c"] = "rare"
    X.loc[:1, "x"] = 3.0
    y = (abs(X["x"]) > 1) ^ X["c"].isna()
    model = IncrementalTreeClassifier().fit(X, y)
    low = pd.DataFrame({"x": [-2.0, -0.5], "c": "rare"})
    np.testing.assert_allclose(model.predict_proba(low), model.predict_proba(low.assign(c="new")), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_four_points_above_cart_on_the_study_sets(shared):
    margins = []
    for path in sorted((shared / "data" / "study").glob("*.arff.gz")):
        X, y = read_table(
            path, target={"wine.arff.gz": "class", "kdd_JapaneseVowels.arff.gz": "speaker"}.get(path.name)
        )
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        ours, cart = (
            cross_val_score(model, X.to_numpy(), y.cat.codes, cv=folds).mean()
            for model in (IncrementalTreeClassifier(), DecisionTreeClassifier(random_state=0))
        )
        margins.append(ours - cart)
    assert len(margins) == 26
    assert np.mean(margins) >= 0.04
