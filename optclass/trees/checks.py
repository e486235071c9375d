"""How a streaming tree is checked on loading."""

import numpy as np

from optclass.core.checks.contract import Contract
from optclass.core.checks.parts import LARGE, Part
from optclass.trees import IIMDTClassifier, IncrementalTreeClassifier


class Checks(Contract):
    """The contract of the streaming trees."""

    def check_loaded(self, part: Part, width: int) -> None:
        _tree(part, width)
        if (memory := part["memory_"]).value is None:  # The tree was compacted, and learns no more.
            return
        part["max_nodes"].number(1, np.inf)
        if isinstance(self.model, IncrementalTreeClassifier):
            _incremental(part, memory, width)
        elif isinstance(self.model, IIMDTClassifier):
            _iimdt(part, memory, width)
        else:
            _ice(part, memory, width)


def _tree(model: Part, width: int) -> None:
    """Require features that come from these columns, and nodes that form a tree over them."""
    n_classes, n_categories, tree = model["classes_"].labels(), model.categories(width), model["tree_"].of("Tree")
    model["class_count_"].within(n_classes, low=0, high=LARGE)
    model["seed_"].number()
    for column in model["empty_columns_"].items():
        column.number(0, width - 1)
    encoding = tree["encoding"].of("Encoding")
    n_features = len(source := encoding["source"].indices(None, below=width))
    encoding.require(n_features, "has no features")
    encoding["n_numbers"].number(0, n_features)
    levels = encoding["level"].indices(n_features, low=-3)
    encoding["level"].require((levels < n_categories[source].clip(0)).all(), "does not fit categories_")
    for name in ("center", "scale", "spread"):
        encoding[name].within(n_features, low=-np.inf, high=np.inf)

    n_nodes = len(tree["counts"].within(None, n_classes, low=0, high=LARGE))
    first, count = (tree[name].indices(n_nodes, below=n_nodes) for name in ("first_child", "n_children"))
    cuts = tree["feature"].indices(n_nodes, low=-1, below=n_features) >= 0
    below = (first > np.arange(n_nodes)) & (first + count <= n_nodes) & (~cuts | (count == 2))
    tree.require((below | (count == 0)).all() and count.sum() < n_nodes, "is no tree")
    tree["if_missing"].indices(n_nodes, low=-1, below=2)
    tree["threshold"].floats(n_nodes)
    tree["offset"].floats(n_nodes)
    tree["vector"].floats(n_nodes, n_features)
    n_rules = n_nodes * isinstance(model.value, IncrementalTreeClassifier)
    tree["coef"].floats(n_rules, n_classes, n_features)
    tree["intercept"].floats(n_rules, n_classes)


def _sample(sample: Part, width: int, n_classes: int) -> None:
    length = len(sample.of("Sample")["slots"].floats(None, width))
    sample["labels"].indices(length, below=n_classes)
    sample["seen"].number(sample["size"].number(0, length))
    sample["capacity"].number(max(length, 2))


def _incremental(model: Part, memory: Part, width: int) -> None:
    n_nodes, n_classes, n_features = model.value.tree_.coef.shape
    _sample(memory.of("Memory")["sample"], width, n_classes)
    for name in ("grown_at", "reviewed_at"):
        memory[name].within(n_classes, low=0, high=LARGE)
    if (leaves := memory["leaves"]).value is not None:
        n_leaves = len(leaves.of("Leaves")["origin"].floats(None, n_features))
        leaves["slots"].indices(n_nodes, low=-1, below=n_leaves)
        leaves["mass"].floats(n_leaves, n_classes)
        leaves["sums"].floats(n_leaves, n_classes, n_features)
        leaves["moments"].floats(n_leaves, n_features, n_features)


def _iimdt(model: Part, stores: Part, width: int) -> None:
    n_nodes, n_classes = model.value.tree_.counts.shape
    # A row would find no nearest child, and never stop looking, if the distances overflowed.
    n_features = model["tree_"]["vector"].within(n_nodes, None, low=-LARGE, high=LARGE).shape[1]
    _sample(stores.of("Stores")["first_rows"], width, n_classes)
    stores["held"].within(n_nodes, n_classes, low=0, high=LARGE)
    stores["sums"].within(n_nodes, n_classes, n_features, low=-LARGE, high=LARGE)
    stores["weight"].within(n_nodes, low=0, high=LARGE)
    model["leaf_size"].number(1, np.inf)


def _ice(model: Part, pool: Part, width: int) -> None:
    n_classes = len(pool.of("Pool")["built_at"].within(model["classes_"].labels(), low=0, high=LARGE))
    _sample(pool["epoch"], width, n_classes)
    table, codes, weights = pool["rows"].items(3)
    weights.floats(len(codes.indices(len(table.floats(None, width)), below=n_classes)))
    model["max_rows"].number(1, np.inf)
