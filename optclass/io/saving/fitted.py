"""What the fitted attributes of each loaded estimator must be like.

The kernels check no bounds, so every size and position that they rely on is checked here, once, as a file is loaded.
Whether the values are the fitted ones is for ``optclass verify`` to say.
"""

from collections.abc import Callable, Hashable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from optclass.io.saving.parts import Part, class_names

_LARGE = 1e100


def check_fitted(estimator: Any) -> None:
    """Raise :class:`~optclass.InvalidInputError` unless ``estimator`` is unfitted, or its parts fit together."""
    model, names = Part(estimator, type(estimator).__name__), class_names(estimator)
    if "Pipeline" in names:
        for step in model["steps"].items():
            if step.items(2)[1].value not in (None, "passthrough"):
                step.items()[1].of("BaseEstimator")
    if "_sklearn_output_config" in vars(estimator):
        model["_sklearn_output_config"].typed(dict[str, Literal["default", "pandas", "polars"]])
    checks = [_CHECKS[name] for name in reversed(names) if name in _CHECKS]
    if checks and any(name.endswith("_") for name in vars(estimator)):
        width = model["n_features_in_"].number(1)
        if hasattr(estimator, "feature_names_in_"):
            Part(model["feature_names_in_"].array(width).tolist(), f"{model.where}.feature_names_in_").typed(list[str])
        if hasattr(estimator, "fitted_with_"):
            model["fitted_with_"].typed(tuple[str, ...])
        for check in checks:
            check(model, width)


def _classes(model: Part, name: str = "classes_") -> int:
    labels = model[name].array(None).tolist()
    plain = labels and all(isinstance(label, Hashable) and label is not None for label in labels)
    model[name].require(plain and len(set(labels)) == len(labels), "is no list of different labels")
    return len(labels)


def _categories(model: Part, width: int) -> NDArray[Any]:
    """The number of categories of each column; -1 where it holds numbers."""
    model["categories_"].items(width)
    if hasattr(model.value, "_time_columns"):
        model["_time_columns"].typed(dict[int, Literal["dates", "durations"]])
    return np.array(
        [-1 if known is None else len(known) for known in model["categories_"].typed(list[list[str] | None])]
    )


def _starts(sizes: NDArray[Any]) -> NDArray[Any]:
    """Where each of some runs starts, and then where the last ends."""
    return np.append(0, sizes.cumsum())


def _certified(model: Part, width: int) -> None:
    model["certificate_"].of("Certificate")


def _hyperplane(model: Part, width: int) -> None:
    n_classes = _classes(model)
    if n_classes == 2:
        return _rule(model["rule_"], width, n_classes)
    model.require(not hasattr(model.value, "rule_"), f"has one rule_ for {n_classes} classes")
    graph = model["tree_"].of("DiGraph").value
    parents = [list(graph.predecessors(node)) if node in graph else [node] for node in range(len(graph))]
    rooted = all(len(above) == (node > 0) and all(v < node for v in above) for node, above in enumerate(parents))
    model["tree_"].require(parents and rooted, "is no tree")
    for number, attributes in graph.nodes(data=True):
        node, sides = Part(attributes, f"{model.where}.tree_[{number}]"), graph.out_edges(number, data="side")
        node["classes"].items()
        if "rule" in attributes or sides:
            _rule(node["rule"], width, n_classes)
            node["certificate"].of("Certificate")
            node.require([side for _, _, side in sides] in ([-1, 1], [1, -1]), "lacks a branch for each side")
        else:
            node["code"].number(0, n_classes - 1)


def _rule(rule: Part, width: int, n_classes: int) -> None:
    rule.of("Rule")["coef"].floats(width)
    rule["origin"].floats(width)
    rule["sides"].indices(n_classes, low=-1, below=2)
    rule["scales"].floats(n_classes)
    rule["support"].indices(None)
    if rule["stages"].value is not None:
        rule["stages"].floats(2, width + 1)


def _likelihood(model: Part, width: int) -> None:
    shape = model["theta_"].floats(_classes(model), None).shape
    for family in model["families_"].items(shape[0]):
        if "LocationFamily" in class_names(family.of("ProfileFamily").value):
            for scale in family["scale"].items(width):
                scale.typed(float)
        family.require(len(family.value.parameter_names([""] * width)) <= shape[1], "does not fit theta_")
    for side in model["bounds_"].items(2):
        side.floats(*shape)
    matrix, *sides = model["constraints_"].items(3)
    for side in sides:
        side.floats(len(matrix.floats(None, shape[0] * shape[1])))
    model["on_bound_"].array(*shape, dtype=bool)
    model["origin_"].floats(width)
    model["theta_rest_"].floats(*shape)
    model["cancelling_"].array(width, dtype=bool)


def _prototypes(model: Part, width: int) -> None:
    n_classes, metrics = _classes(model), model["metrics_"].items()
    model["metrics_"].require(len(metrics) in (1, n_classes), "has neither one metric nor one for each class")
    for metric in metrics:
        _metric(metric, width)
    precomputed = "Precomputed" in class_names(metrics[0].value)
    model["metrics_"].require(precomputed == (model["metric"].value == "precomputed"), "does not fit metric")
    if not precomputed:
        _categories(model, width)
    model["origin_"].floats(width)
    model["rounding_"].within(width, low=0, high=np.inf)
    count = len(model["prototype_indices_"].indices(None, below=width if precomputed else np.inf))
    rows, labels = model["prototypes_"].of("ndarray", "DataFrame"), model["prototype_labels_"]
    rows.require(count and rows.value.shape == (count, width), f"has the shape {rows.value.shape}, not {count, width}")
    if hasattr(model.value, "feature_names_in_") and hasattr(rows.value, "columns"):
        rows.require(list(rows.value.columns) == list(model.value.feature_names_in_), "has other columns")
    labels.require(set(labels.array(count).tolist()) <= set(model["classes_"].value.tolist()), "has an unknown class")


def _metric(metric: Part, width: int) -> None:
    name = type(metric.of("Dissimilarity").value).__name__
    metric.require(name not in ("Dissimilarity", "Function"), "is no built-in metric")
    if name == "Gower":
        for weight in metric["weights"].items(width):
            weight.typed(float)
        for field in ("span", "caps"):
            metric[field].floats(width)
    elif name == "Euclidean" and (metric.value.standardize or metric.value.scale is not None):
        metric["scale"].floats(width)
    elif name == "SciPy":
        from scipy.spatial import distance

        metric["name"].require(hasattr(distance, metric.value.name), "is no metric of SciPy")
        metric["unresolved"].typed(str)
        if metric["whitening"].value is not None:
            metric["whitening"].floats(width, width)
    for part in metric["parts"].items() if name == "Combined" else ():
        inner, columns, weight = part.items(3)
        weight.typed(float)
        _metric(inner, len([column.number(0, width - 1) for column in columns.items()]))


def _discretizer(model: Part, width: int) -> None:
    bins = model["bins_"].of("Bins")
    n_cuts = bins["n_cuts"].indices(width, low=-1, below=len(bins["cuts"].floats(None)) + 1)
    bins["n_cuts"].require(((n_cuts < 0) == (_categories(model, width) >= 0)).all(), "does not fit categories_")
    bins["cuts"].floats(int(n_cuts.clip(0).sum()))


def _declared_classes(model: Part) -> int:
    """The number of classes in a Bayesian classifier's tables, among which ``classes_`` are found by bisection."""
    _classes(model)
    count, declared = _classes(model, "declared_classes_"), model.value.declared_classes_.tolist()
    fits = declared == sorted(declared) and set(model.value.classes_.tolist()) <= set(declared)
    model["declared_classes_"].require(fits, "does not fit classes_")
    return count


def _bayes(model: Part, width: int) -> None:
    from optclass.core.kernels.vectors import WIDTH

    names, n_classes, sizes = class_names(model.value), _declared_classes(model), _categories(model, width)
    numeric, normal = sizes < 0, "HAODE" in names or "GAODE" in names
    if "GAODE" not in names:
        _discretizer(discretizer := model["discretizer_"].of("Discretizer"), width)
        n_cuts = discretizer.value.bins_.n_cuts
        discretizer.require(((n_cuts >= 0) == numeric).all(), "does not fit categories_")
        sizes = np.maximum(sizes, n_cuts + 1)
    counts, order = model["counts_"].of("Counts"), numeric.argsort(kind="stable") if normal else np.arange(width)
    n_paired = width - numeric.sum() if normal else width * ("AODE" in names or "TAN" in names)
    counts["places"].equals(order.argsort())
    first = counts["first"].equals(_starts(sizes.clip(1)[order] + 1))
    counts["n_paired"].number(n_paired, n_paired)
    counts["alpha"].number(1e-12, 1e12, float)
    counts["singles"].within(first[-1], n_classes, low=0, high=_LARGE)
    lengths = np.repeat(first[np.arange(width).clip(0, n_paired)], np.diff(first)) * n_classes
    counts["pairs"].floats(counts["starts"].equals(_starts(lengths))[-1] + WIDTH)
    if normal:
        moments, n = model["moments_"].of("Moments"), numeric.sum()
        moments["centre"].floats(n)
        moments["scale"].floats(n)
        shape = moments["by_class"].floats(n_classes, 3 * n).shape
        moments["by_slot"].floats(first[-1 if "HAODE" in names else n_paired], *shape)
        if "GAODE" in names:
            model["products_"].floats(n_classes, 4, n, n)
        model["variance_floor"].typed(float)
    if normal or "AODE" in names:
        model["min_count"].typed(float)


def _tan(model: Part, width: int) -> None:
    parents, sizes = model["parents_"].indices(width, low=-1, below=width), model.value.counts_.sizes
    model["information_"].floats(width)
    model["log_tables_"].floats(sizes @ np.where(parents < 0, 1, sizes[parents]), _declared_classes(model))


def _hode(model: Part, width: int) -> None:
    shape = model["log_weights_"].floats(_declared_classes(model), model["n_states_"].number(1)).shape
    model["log_tables_"].floats(model.value.counts_.first[-1], *shape)


def _fbc(model: Part, width: int) -> None:
    forest, sizes = model["forest_"].of("Forest"), model.value.counts_.sizes
    splits = forest["splits"].indices(None, low=-1, below=width)
    nodes, roots = (
        np.arange(len(splits)),
        forest["roots"].indices(_declared_classes(model), width, below=len(splits)).ravel(),
    )
    forest["roots"].require(roots[0] == 0 and (np.diff(roots) > 0).all(), "is out of order")
    trees, n_children = roots.searchsorted(nodes, "right") - 1, np.where(splits < 0, 0, sizes[splits] + 1)
    forest["links"].equals(_starts(n_children)[:-1])
    parents = nodes.repeat(n_children)
    children = forest["children"].indices(len(parents), low=-1, below=len(nodes))
    below = (children > parents) & (trees[children] == trees[parents])
    forest["children"].require((below | (children < 0)).all(), "is no tree")
    tables = _starts(sizes[trees % width])
    forest["tables"].equals(tables[:-1])
    forest["log_shares"].floats(tables[-1])


def _streaming_tree(model: Part, width: int) -> None:
    n_classes, n_categories, tree = _classes(model), _categories(model, width), model["tree_"].of("Tree")
    model["class_count_"].within(n_classes, low=0, high=_LARGE)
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

    n_nodes = len(tree["counts"].within(None, n_classes, low=0, high=_LARGE))
    first, count = (tree[name].indices(n_nodes, below=n_nodes) for name in ("first_child", "n_children"))
    cuts = tree["feature"].indices(n_nodes, low=-1, below=n_features) >= 0
    below = (first > np.arange(n_nodes)) & (first + count <= n_nodes) & (~cuts | (count == 2))
    tree.require((below | (count == 0)).all() and count.sum() < n_nodes, "is no tree")
    tree["if_missing"].indices(n_nodes, low=-1, below=2)
    tree["threshold"].floats(n_nodes)
    tree["offset"].floats(n_nodes)
    tree["vector"].floats(n_nodes, n_features)
    n_rules = n_nodes * ("IncrementalTreeClassifier" in class_names(model.value))
    tree["coef"].floats(n_rules, n_classes, n_features)
    tree["intercept"].floats(n_rules, n_classes)


def _sample(sample: Part, width: int, n_classes: int) -> None:
    length = len(sample.of("Sample")["slots"].floats(None, width))
    sample["labels"].indices(length, below=n_classes)
    sample["seen"].number(sample["size"].number(0, length))
    sample["capacity"].number(max(length, 2))


def _incremental(model: Part, width: int) -> None:
    if (memory := model["memory_"]).value is None:
        return
    n_nodes, n_classes, n_features = model.value.tree_.coef.shape
    model["max_nodes"].number(1, np.inf)
    _sample(memory.of("Memory")["sample"], width, n_classes)
    for name in ("grown_at", "reviewed_at"):
        memory[name].within(n_classes, low=0, high=_LARGE)
    if (leaves := memory["leaves"]).value is not None:
        n_leaves = len(leaves.of("Leaves")["origin"].floats(None, n_features))
        leaves["slots"].indices(n_nodes, low=-1, below=n_leaves)
        leaves["mass"].floats(n_leaves, n_classes)
        leaves["sums"].floats(n_leaves, n_classes, n_features)
        leaves["moments"].floats(n_leaves, n_features, n_features)


def _iimdt(model: Part, width: int) -> None:
    if (stores := model["memory_"]).value is None:
        return
    n_nodes, n_classes = model.value.tree_.counts.shape
    # A row would find no nearest child, and never stop looking, if the distances overflowed.
    n_features = model["tree_"]["vector"].within(n_nodes, None, low=-_LARGE, high=_LARGE).shape[1]
    _sample(stores.of("Stores")["first_rows"], width, n_classes)
    stores["held"].within(n_nodes, n_classes, low=0, high=_LARGE)
    stores["sums"].within(n_nodes, n_classes, n_features, low=-_LARGE, high=_LARGE)
    stores["weight"].within(n_nodes, low=0, high=_LARGE)
    for name in ("leaf_size", "max_nodes"):
        model[name].number(1, np.inf)


def _ice(model: Part, width: int) -> None:
    if (pool := model["memory_"]).value is None:
        return
    n_classes = len(pool.of("Pool")["built_at"].within(_classes(model), low=0, high=_LARGE))
    _sample(pool["epoch"], width, n_classes)
    table, codes, weights = pool["rows"].items(3)
    weights.floats(len(codes.indices(len(table.floats(None, width)), below=n_classes)))
    for name in ("max_rows", "max_nodes"):
        model[name].number(1, np.inf)


def _column_step(model: Part, width: int) -> None:
    for recipe, n_categories in zip(model["recipes_"].items(width), _categories(model, width), strict=True):
        _recipe(recipe, n_categories)


def _recipe(recipe: Part, n_categories: int) -> None:
    name = type(recipe.of("Drop", "Keep", "Fill", "Indicators", "Numbering").value).__name__
    if name == "Fill":
        _recipe(recipe["then"], n_categories)
    elif name == "Reshape":
        recipe["start"].of("Squash")
        _transformer(recipe["transformer"], recipe.value.shape)
    elif name == "Indicators":
        recipe["categories"].items(n_categories)
        for level in [*recipe["marked"].items(), recipe["commonest"]]:
            level.number(0, n_categories)
    elif name == "Numbering":
        binned = recipe.value.cuts is not None
        n_levels = len(recipe["cuts"].floats(None)) + 1 if binned else len(recipe["categories"].items(n_categories))
        recipe["table"].floats(len(recipe.value.labels), n_levels + 2)


def _transformer(transformer: Part, shape: str) -> None:
    transformer["n_features_in_"].number(1, 1)
    if shape == "power":
        transformer.of("PowerTransformer")["lambdas_"].within(1, low=-_LARGE, high=_LARGE)
        scaler = transformer["_scaler"].of("StandardScaler")
        scaler["n_features_in_"].number(1, 1)
        for name in ("mean_", "scale_"):
            scaler[name].floats(1)
    else:
        transformer.of("QuantileTransformer")["quantiles_"].floats(len(transformer["references_"].floats(None)), 1)


def _selector(model: Part, width: int) -> None:
    _categories(model, width)
    model["gains_"].floats(len(model["order_"].indices(None, below=width)))


def _fisher(model: Part, width: int) -> None:
    n_rules = 1 if (n_classes := _classes(model)) == 2 else n_classes
    arrays = [model["coef_"].array(n_rules, width), model["intercept_"].array(n_rules)]
    model["_max_components"].number()
    if model["solver"].value != "lsqr":
        arrays.append(model["scalings_"].array(width, None))
    if model["solver"].value == "svd":
        arrays.append(model["xbar_"].array(width))
    model.require(all(array.dtype.kind == "f" for array in arrays), "has coefficients that are no numbers")


def _support_vectors(model: Part, width: int) -> None:
    """libsvm takes these arrays as pointers."""
    n_vectors = len(model["support_"].array(None, dtype=np.int32))
    n_classes = 2
    if "BaseSVC" in class_names(model.value):
        counts = model["_n_support"].within(n_classes := _classes(model), low=0, high=n_vectors, dtype=np.int32)
        model["_n_support"].require(counts.sum() == n_vectors, "does not fit support_")
    precomputed, n_pairs = model["kernel"].value == "precomputed", n_classes * (n_classes - 1) // 2
    if precomputed:
        model["support_"].within(None, low=0, high=width - 1, dtype=np.int32)
    shapes = {"support_vectors_": (0, 0) if precomputed else (n_vectors, width), "_intercept_": (n_pairs,)}
    shapes |= {"_dual_coef_": (n_classes - 1, n_vectors), "shape_fit_": (2,)}
    for name, shape in shapes.items():
        model[name].require(np.shape(model[name].value) == shape, f"has not the shape {shape}")
    model["shape_fit_"].require(not precomputed or model.value.shape_fit_[0] == width, "is wrong")
    sizes = {len(model[name].floats(None)) for name in ("_probA", "_probB")}
    model.require(sizes in ({0}, {n_pairs}), "has _probA and _probB of the wrong size")


def _centers(model: Part, width: int) -> None:
    model["cluster_centers_"].array(model["n_clusters"].number(1), width)


_CHECKS: dict[str, Callable[[Part, int], None]] = {
    "CertifiedClassifier": _certified,
    "HyperplaneClassifier": _hyperplane,
    "LikelihoodClassifier": _likelihood,
    "PrototypeClassifier": _prototypes,
    "Discretizer": _discretizer,
    "BayesClassifier": _bayes,
    "TAN": _tan,
    "HODE": _hode,
    "FBC": _fbc,
    "StreamingTree": _streaming_tree,
    "IncrementalTreeClassifier": _incremental,
    "IIMDTClassifier": _iimdt,
    "ICEClassifier": _ice,
    "ColumnStep": _column_step,
    "InformationSelector": _selector,
    # scikit-learn's: Fisher's rule, and those whose predictions run compiled code that checks no sizes.
    "LinearDiscriminantAnalysis": _fisher,
    "BaseLibSVM": _support_vectors,
    "KMeans": _centers,
    "MiniBatchKMeans": _centers,
}
