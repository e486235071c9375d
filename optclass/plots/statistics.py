"""The critical-difference diagram."""

import math
from typing import Any

from optclass.plots.common import axes, literal


def plot_critical_difference(comparison: Any, ax: Any = None) -> Any:
    """Mean ranks on a line, best on the left. A bar joins methods that Nemenyi's test cannot tell apart.

    ``comparison`` comes from :func:`optclass.experiments.compare`.
    """
    ranks, groups, difference = comparison.ranks, comparison.groups, comparison.critical_difference
    k, n_left = len(ranks), math.ceil(len(ranks) / 2)
    ax = axes(ax, critical_difference_size(comparison))
    margin, labels_start = 0.03 * (k - 1), 0.9 + 0.4 * len(groups)
    thin = {"color": "black", "linewidth": 0.8}
    ax.plot([1, k], [0, 0], **thin)
    for tick in range(1, k + 1, math.ceil(k / 12)):
        ax.plot([tick, tick], [0, -0.2], **thin)
        ax.text(tick, -0.3, str(tick), ha="center", va="bottom")
    ax.plot([1, 1 + difference], [-1.6, -1.6], marker="|", **thin)
    ax.text(1 + difference / 2, -1.8, f"CD = {difference:.2f}", ha="center", va="bottom")
    for place, (name, rank) in enumerate(ranks.items()):
        left = place < n_left
        depth, end = labels_start + (place if left else k - 1 - place), 1 - margin if left else k + margin
        ax.plot([rank, rank, end], [0, depth, depth], color="0.4", linewidth=0.8)
        text = f"{literal(name)} ({rank:.2f}) " if left else f" ({rank:.2f}) {literal(name)}"
        ax.text(end, depth, text, ha="right" if left else "left", va="center")
    for level, group in enumerate(groups):
        span = [ranks[group[0]], ranks[group[-1]]]
        ax.plot(span, [0.5 + 0.4 * level] * 2, color="C3", linewidth=3, marker="o", markersize=3, gid="group")
    ax.set(xlim=(1 - margin, max(k, 1 + difference) + margin), ylim=(labels_start + n_left - 0.4, -2.7))
    ax.set_axis_off()
    return ax


def critical_difference_size(comparison: Any) -> tuple[float, float]:
    """The width and height, in inches, that leave room for the diagram's labels."""
    longest = max(len(str(name)) for name in comparison.ranks.index)
    rows = 3.2 + 0.4 * len(comparison.groups) + math.ceil(len(comparison.ranks) / 2)
    return max(6.0, 4.6 + 0.17 * longest), 0.2 + 0.22 * rows
