import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from optclass.plots.trees import plot_fit, plot_tree
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier

every_tree = pytest.mark.parametrize("make", [IncrementalTreeClassifier, IIMDTClassifier, ICEClassifier])


def table(n, colors, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(1e4, 50, n), "count": rng.integers(0, 9, n), "color": rng.choice(colors, n)})
    y = np.where((X["color"] == "red") ^ (X["size"] > 1e4), "p", np.where(X["count"] % 4 > 1, "q", "r"))
    return X, y


def follow(lines, row):
    """Read the printed rules as a person would."""

    def value(formula):
        formula = re.sub(r"\[(\w+) is ('\w+')\]", r"(\1 == \2)", formula)
        return eval(formula, {}, row)

    top = [i for i, line in enumerate(lines) if not line.startswith(" ")]
    if lines[0].startswith("class "):
        return lines[0].split()[1]
    if lines[0].startswith("the class of highest score"):
        return max((line.strip().split(": ") for line in lines[1:]), key=lambda pair: value(pair[1]))[0]
    scores = dict(lines[i].split(" = ") for i in top if lines[i].startswith("score"))
    for start, stop in zip(top, [*top[1:], len(lines)], strict=True):
        condition = lines[start].removeprefix("if ").removesuffix(":")
        if scores:
            holds = condition == f"{max(scores, key=lambda name: value(scores[name]))} is the highest"
        else:
            holds = value(condition.replace(" is not ", " != ").replace(" is ", " == "))
        if holds:
            return follow([line[4:] for line in lines[start + 1 : stop]], row)
    raise AssertionError("no rule applies")


@every_tree
def test_the_printed_rules_agree_with_predict_also_on_a_new_category(make):
    model = make().fit(*table(1_500, ["red", "green", "blue"], 0))
    X, _ = table(150, ["red", "green", "blue", "pink"], 1)
    X["count"] = X["count"] + 0.5 * (X.index % 2)  # Half of the rows lie exactly on a threshold.
    lines = model.rules(digits=10).splitlines()
    assert model.tree_.n_nodes > 4
    assert [follow(lines, row) for row in X.to_dict("records")] == model.predict(X).tolist()


@pytest.mark.parametrize("make", [IncrementalTreeClassifier, ICEClassifier])
def test_a_row_that_lacks_the_column_of_a_split_gets_the_counts_at_that_node(make):
    x = np.arange(200.0)[:, None]
    model = make().fit(x, (x[:, 0] >= 70) & (x[:, 0] < 120))
    assert model.apply([[np.nan]]).tolist() == [0]
    np.testing.assert_allclose(model.predict_proba([[np.nan]]), [[0.75, 0.25]])


@every_tree
def test_being_missing_is_information(make):
    x = np.random.default_rng(0).normal(size=(600, 1))
    y = np.arange(600) % 3 == 0
    x[y] = np.nan
    model = make().fit(x, y)
    assert model.predict([[np.nan], [0.0]]).tolist() == [True, False]
    assert "x0 is missing" in model.rules()


@every_tree
def test_the_graph_is_the_tree(make):
    X, y = table(1_500, ["red", "green"], 0)
    model = make().fit(X, y)
    graph = model.to_networkx()
    assert nx.is_arborescence(graph)
    assert graph.nodes[0]["counts"] == pd.Series(y).value_counts().to_dict()
    assert all(graph.out_degree(node) == 0 for node in model.apply(X))
    assert all(f"if {condition}:" in model.rules() for _, _, condition in graph.edges(data="condition"))


@every_tree
def test_a_large_tree_is_described_in_a_page(make):
    model = make().fit(*load_digits(return_X_y=True))
    assert len(model.describe().splitlines()) <= 62
    assert "Shortened" in model.describe()


@every_tree
def test_the_picture_keeps_names_as_text_and_its_boxes_apart(make):
    X, y = table(1_500, ["red", "$x^$", "blue"], 0)
    model = make().fit(X.rename(columns={"size": r"a long name in $\notmath$ " * 3}), y)
    for ax in plot_tree(model), plot_fit(model, X, y, ax=plt.subplots(figsize=(5, 4))[1]):
        ax.figure.canvas.draw()
        boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
        assert len(boxes) > 3
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        plt.close(ax.figure)


def test_the_picture_tells_long_labels_apart():
    labels = ["Iris-versicolor", "Iris-virginica", "a label that goes on and on, kind 7"]
    model = ICEClassifier().fit(np.arange(300.0)[:, None], np.repeat(labels, 100))
    texts = "\n".join(text.get_text() for text in plot_tree(model).texts)
    plt.close()
    assert all(end in texts for end in ("Iris-versicolor", "Iris-virginica", "kind 7"))
