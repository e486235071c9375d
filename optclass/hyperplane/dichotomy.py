"""More than two classes: a tree of hyperplanes, each between two groups of classes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from optclass.core.budget import Budget
from optclass.core.certificate import Certificate, Status
from optclass.core.validation import Array, Indices
from optclass.hyperplane.hull import affine_hull
from optclass.hyperplane.rule import Rule, Task, check_width, fit_rule

_WORST_FIRST = (Status.INTERRUPTED, Status.TIME_LIMIT, Status.NODE_LIMIT, Status.HEURISTIC)
_BLOCK_SCORES = 2**18
_FLOAT = np.finfo(float)


def _two_groups(X: Array, codes: Indices) -> tuple[Indices, Indices] | None:
    """The split of the classes that a linear function explains best, or ``None`` if all rows are equal.

    The share of variance explained depends only on the class means, in whitened coordinates. The search starts from
    every single class and every cut along the means' main axes, and moves one class at a time.
    """
    hull = affine_hull(X)
    if len(hull.kept) == 0:
        return None
    classes, kinds = np.unique(codes, return_inverse=True)
    counts, points = np.bincount(kinds).astype(np.float64), hull.coordinates(X)
    sums = np.column_stack([np.bincount(kinds, column) for column in points.T]) @ np.linalg.inv(hull.root)

    def explained(members: Array) -> Array:
        inside = members @ counts
        return ((members @ sums) ** 2).sum(axis=1) / np.where(inside % len(X) > 0, inside * (len(X) - inside), np.inf)

    positions = sums @ np.linalg.svd(sums / np.sqrt(counts)[:, None], full_matrices=False)[2][:3].T / counts[:, None]
    flips = np.eye(len(classes), dtype=bool)
    cuts = [np.argsort(np.argsort(axis))[None] > np.arange(len(classes) - 1)[:, None] for axis in positions.T]
    options = np.vstack([flips, *cuts])
    while True:
        best = options[explained(options).argmax()]
        options = best ^ flips
        if not explained(options).max() > explained(best[None])[0] * (1 + 1e-9):
            best = best ^ best[0]
            return classes[~best], classes[best]


def fit_tree(
    X: Array, codes: Indices, weights: Array, labels: list[Any], task: Task, budget: Budget, rng: np.random.Generator
) -> tuple["nx.DiGraph", Certificate]:
    """The tree, with root 0, and a certificate that adds up those of its splits.

    Each node has ``classes``. A split has a ``rule`` and a ``certificate``, and each of its two edges a ``side``.
    A leaf has ``code``, the position of its class.
    """
    check_width(X, task.gauges)
    tree = nx.DiGraph()
    splits: list[tuple[int, Indices, Indices]] = []
    waiting = [(0, np.flatnonzero(weights > 0))]
    while waiting:
        node, rows = waiting.pop(0)
        present = np.unique(codes[rows])
        tree.add_node(node, classes=[labels[k] for k in present])
        groups = _two_groups(X[rows], codes[rows]) if len(present) > 1 else None
        if groups is None:
            tree.nodes[node]["code"] = int(np.bincount(codes[rows], weights[rows]).argmax())
            continue
        sides = np.zeros(len(labels), dtype=np.intp)
        for side, group in zip((-1, 1), groups, strict=True):
            sides[group] = side
            waiting.append((len(tree), rows[sides[codes[rows]] == side]))
            tree.add_edge(node, len(tree), side=side)
        splits.append((node, rows, sides))

    # Small splits go first, so that the time they do not need passes to the large ones.
    splits.sort(key=lambda split: len(split[1]))
    found: list[Certificate] = []
    history = []
    for place, (node, rows, sides) in enumerate(splits):
        if task.objective != "tail":  # The splits still to come cost at least 0, and have no value yet.
            history.append((budget.elapsed, np.inf, sum((c.lower_bound for c in found), 0.0)))
        part = budget.share(1 / (len(splits) - place))
        rule, certificate = fit_rule(X[rows], codes[rows], weights[rows], sides, task, part, rng)
        rule = replace(rule, support=rows[rule.support])
        tree.add_node(node, rule=rule, certificate=certificate)
        found.append(certificate)
    statuses = {certificate.status for certificate in found}
    status = next((status for status in _WORST_FIRST if status in statuses), Status.SPLITS_OPTIMAL)
    value, bound = sum(c.objective for c in found), sum(c.lower_bound for c in found)
    history.append((seconds := budget.elapsed, value, bound))
    return tree, Certificate(status, value, bound, budget.nodes, seconds, task.method, tuple(history))


def rules_of(tree: "nx.DiGraph") -> list[Rule]:
    """The rules of the splits, parents first."""
    return [rule for _, rule in sorted(nx.get_node_attributes(tree, "rule").items())]


def route(tree: "nx.DiGraph", X: Array) -> Indices:
    """The class at which each row arrives."""
    arrived = np.zeros(len(X), dtype=np.intp)
    splits, leaves = _parts(tree)
    for rows, scores in _block_scores(tree, X):
        here = {0: np.ones(scores.shape[1], dtype=bool)}
        for (node, left, right), above in zip(splits, scores > 0, strict=True):
            here[right] = here[node] & above
            here[left] = here[node] ^ here[right]
        arrived[rows] = sum(here[node] * np.min_scalar_type(code).type(code) for node, code in leaves)
    return arrived


def class_scores(tree: "nx.DiGraph", X: Array, classes: int) -> Array:
    """For each class, the least of the scores on the way to it. Only the predicted class has a positive one."""
    result = np.empty((classes, len(X)))
    splits, leaves = _parts(tree)
    result[np.setdiff1d(np.arange(classes), [code for _, code in leaves])] = -_FLOAT.max
    for rows, scores in _block_scores(tree, X):
        if not scores.all():
            scores[scores == 0] = -_FLOAT.tiny
        here = {node: result[code, rows] for node, code in leaves}
        here.setdefault(0, np.empty(scores.shape[1])).fill(_FLOAT.max)
        for (node, left, right), line in zip(splits, scores, strict=True):
            here[right] = np.minimum(here[node], line, out=here.get(right))
            here[left] = np.minimum(here[node], np.negative(line, out=line), out=here.get(left, line))
    return result.T


def _parts(tree: "nx.DiGraph") -> tuple[list[tuple[int, ...]], list[tuple[int, int]]]:
    """Each split, parents first, with its children on the sides -1 and +1; and each leaf with its class."""
    splits = [(node, *sorted(tree[node], key=lambda child: tree[node][child]["side"])) for node in sorted(tree)]
    return [split for split in splits if len(split) > 1], list(nx.get_node_attributes(tree, "code").items())


def _block_scores(tree: "nx.DiGraph", X: Array) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each with its scores at every split. One product serves all splits."""
    rules = rules_of(tree)
    coef = np.array([rule.coef for rule in rules]).reshape(-1, X.shape[1])
    intercepts, size = np.array([rule.intercept for rule in rules])[:, None], max(_BLOCK_SCORES // len(tree), 1024)
    for start in range(0, len(X), size):
        scores = coef @ X[start : start + size].T
        scores += intercepts
        yield slice(start, start + size), scores
