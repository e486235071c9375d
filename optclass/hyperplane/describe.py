"""Rules and trees in words."""

import textwrap
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np

from optclass.core.arrays import Array
from optclass.core.certificate import Certificate
from optclass.hyperplane.rules.rule import Rule


def _measured_from(column: str, origin: float) -> str:
    """A column's name, less its origin if it has one. A name such as ``owner = yes`` is put in brackets."""
    column = f"[{column}]" if " = " in column or column.endswith(" is missing") else column
    return f"({column} {'-' if origin > 0 else '+'} {repr(abs(origin)).removesuffix('.0')})" if origin else column


def _number(value: float, digits: int | None) -> str:
    """A number with its sign, rounded to so many ``digits``, or with just those that it has."""
    return f"{float(value) + 0.0:+}".removesuffix(".0") if digits is None else f"{value + 0.0:+.{digits}g}"


def _formula(name: str, line: Array, columns: Sequence[str], digits: int | None) -> list[str]:
    """One term a line, so that a rule of sixty columns stays readable."""
    terms = [
        (_number(value, digits), f" * {column}") for value, column in zip(line[:-1], columns, strict=True) if value
    ]
    terms.append((_number(line[-1], digits), ""))
    width = max(len(number) for number, _ in terms)
    return [f"{name} =", *(f"    {number:<{width}}{rest}".rstrip() for number, rest in terms)]


def describe_rule(rule: Rule, found: Certificate, columns: Sequence[str], above: str, below: str) -> list[str]:
    """The lines that state a rule, after its certificate's note. ``above`` and ``below`` say what each side means."""
    columns = list(map(_measured_from, columns, rule.printed_origin.tolist()))
    note = textwrap.wrap(found.note, 96)
    if not rule.coef.any():
        return [*note, f"Always: {above if rule.level > 0 else below}."]
    if rule.stages is None:
        line, digits = (np.append(rule.coef, rule.level), 8) if rule.printed is None else (rule.printed, None)
        return [*note, *_formula("score", line, columns, digits), f"If score > 0: {above}. Otherwise: {below}."]
    return [
        *note,
        "Step 1: the best plane, on which many training rows lie.",
        *_formula("score", rule.stages[0], columns, 8),
        f"If score > 0: {above}. If score < 0: {below}.",
        "Step 2: a regression, not proved best in any sense, for a row whose score is 0 to rounding.",
        *_formula("tie score", rule.stages[1], columns, 6),
        f"If tie score > 0: {above}. Otherwise: {below}.",
    ]


def describe_tree(tree: "nx.DiGraph", columns: Sequence[str], labels: Sequence[Any]) -> list[str]:
    """The lines that state every split of a tree, from the root."""
    numbers = split_numbers(tree)

    def outcome(node: int) -> str:
        if node in numbers:
            return f"split {numbers[node]} ({', '.join(map(str, tree.nodes[node]['classes']))})"
        return f"class {labels[tree.nodes[node]['code']]}"

    lines = []
    for node, number in numbers.items():
        found = tree.nodes[node]["certificate"]
        child = {side: child for _, child, side in tree.out_edges(node, data="side")}
        lines.append(f"Split {number}: {found.status}, objective {found.objective:.6g}, bound {found.lower_bound:.6g}")
        lines += [
            f"  {line}"
            for line in describe_rule(tree.nodes[node]["rule"], found, columns, *map(outcome, (child[1], child[-1])))
        ]
    return lines


def split_numbers(tree: "nx.DiGraph") -> dict[int, int]:
    """The number by which each split is known in print and in drawings."""
    return {node: place + 1 for place, node in enumerate(sorted(nx.get_node_attributes(tree, "rule")))}
