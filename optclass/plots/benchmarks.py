"""Figures that compare solvers."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.certificate import relative_gap
from optclass.plots.common import axes, literal

History = Sequence[Sequence[float]]

_SHORTEST_SECONDS = 1e-9  # A clock may read 0 for a quick run, and no ratio can be taken against 0.
_DASHES = ("-", "--", "-.", ":")


def _step(ax: Any, x: np.ndarray, y: np.ndarray, name: object) -> None:
    """Draw one method's steps, with a colour and dashes of its own, so that it stands out in black and white too."""
    number = len(ax.lines)
    style = {"color": f"C{number % 10}", "linestyle": _DASHES[number % len(_DASHES)]}
    ax.step(x, y, where="post", label=literal(fill(str(name), 36)), **style)


def _finish(ax: Any, xlabel: str, ylabel: str) -> Any:
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

    ax.set(xscale="log", xlabel=xlabel, ylabel=ylabel, ylim=(-0.03, 1.03))
    ax.margins(x=0)
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    ax.grid(alpha=0.3)
    size = "small" if len(ax.lines) > 10 else "medium"
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=size, ncols=1 + len(ax.lines) // 21)
    return ax


def plot_performance_profile(costs: pd.DataFrame, ax: Any = None) -> Any:
    """For each method, the share of problems that it solves within a factor of the best (Dolan and Moré 2002).

    ``costs`` has a row for each problem and a column for each method, with NaN where the method did not solve it.
    """
    ax = axes(ax)
    costs = costs.clip(lower=_SHORTEST_SECONDS)
    ratios = costs.div(costs.min(axis=1), axis=0)
    largest = np.max(ratios.to_numpy(), initial=1.0, where=np.isfinite(ratios.to_numpy()))
    for name, column in ratios.items():
        solved = np.sort(column[np.isfinite(column)])
        factors = np.unique([1.0, *solved, 2 * largest])
        _step(ax, factors, np.searchsorted(solved, factors, side="right") / len(costs), name)
    return _finish(ax, "time as a multiple of the fastest method's", "problems solved")


def plot_gap_over_time(histories: Mapping[str, Sequence[History]], ax: Any = None) -> Any:
    """For each method, the mean relative gap of its runs as time goes on.

    A history lists ``(seconds, best value, bound)``. A gap counts as at most 100%, and as that until the first point.
    """
    ax = axes(ax)
    moments = [point[0] for runs in histories.values() for history in runs for point in history if point[0] > 0]
    seconds = np.geomspace(min(moments, default=1e-3) / 2, max(moments, default=1.0) * 2, 600)
    for name, runs in histories.items():
        total = np.zeros(len(seconds))
        for history in runs:
            gaps = np.fmin([1.0, *(relative_gap(value, bound) for _, value, bound in history)], 1.0)
            total += gaps[np.searchsorted([point[0] for point in history], seconds, side="right")]
        _step(ax, seconds, total / len(runs), name)
    return _finish(ax, "seconds", "mean gap")
