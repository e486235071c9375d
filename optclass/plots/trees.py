"""Pictures of the incremental trees."""

import textwrap
from typing import Any

import networkx as nx

from optclass.core.errors import check_integer
from optclass.plots.common import axes, literal
from optclass.trees import StreamingTree

_MAX_LEVELS = 4


def plot_tree(model: StreamingTree, ax: Any = None, *, max_boxes: int = 10) -> Any:
    """The top of a tree, from left to right, with each box in the color of its commonest class.

    The nodes with most rows are opened while at most ``max_boxes`` stand one below another, down to four levels. A
    dashed box holds more of the tree. For all of it, use ``model.rules()`` or ``model.to_networkx()``.
    """
    import matplotlib as mpl

    graph = model.to_networkx()
    shown = _top(graph, check_integer("max_boxes", max_boxes, 3))
    depth = nx.shortest_path_length(shown, 0)
    ends = [node for node in nx.dfs_preorder_nodes(shown, 0) if not shown.out_degree(node)]
    height = {node: float(-i) for i, node in enumerate(ends)}
    for node in nx.dfs_postorder_nodes(shown, 0):
        if children := list(shown[node]):
            height[node] = (height[children[0]] + height[children[-1]]) / 2
    n_levels = max(depth.values()) + 1
    ax = axes(ax, size=(max(2.4 * n_levels, 5.0), max(0.65 * len(ends) + 0.6, 2.5)))
    inches = ax.get_position().size * ax.figure.get_size_inches()
    texts = [text.split("\n") for _, text in shown.nodes(data="text")]
    ems = 0.6 * max(len(line) for lines in texts for line in lines) + 1, 1.2 * max(map(len, texts)) + 1
    size = min(9.0, 72 * inches[0] / (n_levels * ems[0]), 72 * inches[1] / (len(ends) * ems[1]))
    colors = mpl.colormaps["Set3"]
    position = {label: k for k, label in enumerate(model.classes_.tolist())}

    for parent, child in shown.edges:
        x, middle = depth[parent], depth[parent] + 0.5
        ax.plot([x, middle, middle, x + 1], [height[parent]] * 2 + [height[child]] * 2, color="0.55", linewidth=1)
    for node, data in shown.nodes(data=True):
        color = colors(position[data["majority"]] % colors.N) if "majority" in data else "white"
        box = {"boxstyle": "round", "facecolor": color, "edgecolor": "0.3", "linestyle": "--" if data["more"] else "-"}
        ax.text(depth[node], height[node], literal(data["text"]), ha="center", va="center", size=size, bbox=box)
    n_leaves = sum(not graph.out_degree(node) for node in graph)
    ax.set(xlim=(-0.55, n_levels - 0.45), ylim=(0.4 - len(ends), 0.6))
    ax.set_title(f"{type(model).__name__}: {n_leaves:,} {'leaf' if n_leaves == 1 else 'leaves'}", size=11)
    ax.set_axis_off()
    return ax


def plot_fit(model: StreamingTree, X: Any, y: Any, ax: Any = None) -> Any:
    """The picture of ``optclass fit --plot``: the tree itself, which needs no rows."""
    return plot_tree(model, ax)


def _top(graph: Any, max_boxes: int) -> Any:
    """The part of the tree that is drawn, with each node's ``text``, and whether it holds ``more``."""
    shown, closed, n_ends = nx.DiGraph(), {0: 1}, 1
    shown.add_node(0, **_box(graph, 0, "all rows"))
    while closed:
        node = max(closed, key=lambda node: graph.nodes[node]["rows"])
        level, children = closed.pop(node), list(graph[node])
        if not children or level == _MAX_LEVELS or (node and n_ends + len(children) - 1 > max_boxes):
            continue
        children.sort(key=lambda child: -graph.nodes[child]["rows"] if len(graph[node]) > 2 else child)
        hidden = children[max_boxes - 1 :] if len(children) > max_boxes else []
        for child in children[: len(children) - len(hidden)]:
            shown.add_node(child, **_box(graph, child, graph.edges[node, child]["condition"]))
            shown.add_edge(node, child)
            closed[child] = level + 1
        if hidden:
            rows = sum(graph.nodes[child]["rows"] for child in hidden)
            shown.add_node(-1, text=f"{len(hidden)} more branches\n{rows:,.0f} rows", more=True)
            shown.add_edge(node, -1)
        shown.nodes[node]["more"], n_ends = False, n_ends + min(len(children), max_boxes) - 1
    return shown


def _box(graph: Any, node: int, condition: str) -> dict[str, Any]:
    """A node's wrapped ``text``, its ``majority`` class, and whether ``more`` of the tree lies below it."""
    data = graph.nodes[node]
    share = data["counts"][data["majority"]] / data["rows"]
    lines = [*textwrap.wrap(condition, 26), f"{data['rows']:,.0f}: {share:.0%} class {data['majority']}"]
    if len(lines) > 3:  # The end of a condition is its threshold.
        lines[:-1] = [lines[0][:23] + "...", "..." + condition[-23:]]
    if len(lines[-1]) > 26:  # Long labels often differ only at their ends.
        label = str(data["majority"])
        label = label if len(label) <= 26 else f"{label[:12]}...{label[-11:]}"
        lines[-1:] = [f"{data['rows']:,.0f}: {share:.0%} class", label]
    if data["rule"] == "linear":
        lines.append("linear rule")
    return {"text": "\n".join(lines), "majority": data["majority"], "more": bool(graph[node])}
