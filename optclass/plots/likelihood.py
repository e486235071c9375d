"""The likelihood surface with its local optima, and the class probabilities."""

from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.labels import check_labels
from optclass.core.inputs.tables import column_names, numeric_table
from optclass.likelihood import LikelihoodClassifier
from optclass.plots.common import axes, literal

_MOST_ROWS_DRAWN = 3000


def _parameter_label(model: LikelihoodClassifier, g: int, j: int) -> str:
    return literal(f"{model.families_[g].parameter_names(column_names(model))[j]}, class {model.classes_[g]}")


def _surface_entries(model: LikelihoodClassifier, parameters: Any) -> list[tuple[int, int]]:
    # Column by column, so that the first two are the same parameter of two classes where there are two.
    free = [(g, j) for j, g in np.argwhere((model.bounds_[0] < model.bounds_[1]).T).tolist()]
    entries = free[:2] if parameters is None else [tuple(entry) for entry in parameters]
    if len(set(entries)) != 2 or len(entries) != 2 or not set(entries) <= set(free):
        raise InvalidInputError(f"The surface needs two different entries of theta_ out of the free ones, {free}.")
    return entries


def plot_surface(
    model: LikelihoodClassifier, X: Any, y: Any, parameters: Any = None, ax: Any = None, *, sample_weight: Any = None
) -> Any:
    """The negative log-likelihood over two parameters, with the others held at their fitted values.

    Circles mark the local minima of this slice that ``model.n_starts`` local searches find, and a star marks the fit.
    What the constraints exclude is left blank.

    Parameters
    ----------
    parameters
        Two positions ``(class, parameter)`` in ``theta_``; by default the first two that are free.
    """
    check_is_fitted(model, "theta_")
    entries = _surface_entries(model, parameters)
    lower, upper = model.theta_.copy(), model.theta_.copy()
    for entry in entries:
        reach = 2 * abs(model.theta_[entry]) or 1.0
        low, high = (side[entry] for side in model.bounds_)
        lower[entry] = low if np.isfinite(low) else model.theta_[entry] - reach
        upper[entry] = high if np.isfinite(high) else model.theta_[entry] + reach
    A, low, high = model.constraints_
    sliced = clone(model).set_params(
        bounds=(lower, upper), constraints=LinearConstraint(A, low, high) if len(A) else None
    )
    problem = sliced.problem(X, y, sample_weight)

    across, up = (np.linspace(lower[entry], upper[entry], 90) for entry in entries)
    values = np.empty((len(up), len(across)))
    for row, height in zip(values, up, strict=True):
        thetas = np.tile(model.theta_, (len(across), 1, 1))
        thetas[:, *entries[0]], thetas[:, *entries[1]] = across, height
        sums = thetas.reshape(len(across), -1) @ A.T
        row[:] = problem.values(np.array([problem.working(theta) for theta in thetas]))
        row[(np.abs(sums - sums.clip(low, high)) > 1e-9 * (1 + np.abs(sums))).any(axis=1)] = np.nan

    ax = axes(ax, (6.4, 5.0))
    best = model.certificate_.objective
    # The levels crowd near the bottom, where the minima are.
    levels = np.unique(np.nanquantile(np.append(values, best), np.linspace(0, 1, 19) ** 2))
    if len(levels) > 1:
        from matplotlib.colors import BoundaryNorm

        filled = ax.contourf(across, up, values, levels, cmap="viridis_r", norm=BoundaryNorm(levels, 256))
        ax.figure.colorbar(filled, ax=ax, label="negative log-likelihood", format="%.4g")
    optima = np.array([[theta[entry] for entry in entries] for _, theta in sliced.local_optima(X, y, sample_weight)])
    style = {"linestyle": "", "markeredgecolor": "black", "clip_on": False}
    ax.plot(*optima.T, marker="o", color="white", label="local optima", **style)
    ax.plot(
        *(model.theta_[entry] for entry in entries),
        marker="*",
        markersize=15,
        color="red",
        label=f"fit, {best:.6g}",
        **style,
    )
    ax.set(xlabel=_parameter_label(model, *entries[0]), ylabel=_parameter_label(model, *entries[1]))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1.01), ncols=2, frameon=False)
    return ax


def _probabilities(model: LikelihoodClassifier, table: Array, columns: list[int], grid: Array) -> Array:
    """The probabilities at the grid's points, with the other columns at their medians."""
    rows: Any = np.tile(np.median(table, axis=0), (len(grid), 1))
    rows[:, columns] = grid
    if hasattr(model, "feature_names_in_"):
        import pandas as pd

        rows = pd.DataFrame(rows, columns=model.feature_names_in_)
    return model.predict_proba(rows)


def _span(values: Array, count: int) -> Array:
    margin = 0.05 * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, count)


def plot_probabilities(model: LikelihoodClassifier, X: Any, y: Any, columns: Any = None, ax: Any = None) -> Any:
    """The class probabilities over one column as curves, or over two as colors, together with the rows.

    Parameters
    ----------
    columns
        One or two names or positions; by default the first two. Any other column is held at its median.
    """
    from matplotlib import colormaps

    check_is_fitted(model, "theta_")
    table, names = numeric_table(model, X, reset=False), column_names(model)
    labels = check_labels(y, len(table))
    wanted = list(range(min(2, len(names)))) if columns is None else np.array(columns, dtype=object, ndmin=1).tolist()
    chosen = [names.index(column) if column in names else column for column in wanted]
    if len(set(chosen)) != len(chosen) or len(chosen) not in (1, 2) or not set(chosen) <= set(range(len(names))):
        raise InvalidInputError(f"columns is {columns!r}; give one or two of {names}, by name or position.")
    count = len(model.classes_)
    colors = colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    drawn = np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS_DRAWN]
    groups = [table[drawn[labels[drawn] == label]][:, chosen] for label in model.classes_]

    ax = axes(ax)
    if len(chosen) == 1:
        across = _span(table[:, chosen[0]], 400)
        curves = _probabilities(model, table, chosen, across[:, None]).T
        for g, (label, curve, rows) in enumerate(zip(model.classes_, curves, groups, strict=True)):
            ax.plot(across, curve, color=colors[g], label=literal(label))
            ax.plot(rows, np.full(len(rows), -0.04 * (g + 1)), "|", color=colors[g], alpha=0.5)
        ax.set(ylabel="probability", yticks=np.linspace(0, 1, 6))
    else:
        across, up = (_span(table[:, j], 160) for j in chosen)
        shares = _probabilities(model, table, chosen, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
        # The most probable class gives the color, which fades as its probability falls to that of a guess.
        strength = (shares.max(axis=1, keepdims=True) - 1 / count) / (1 - 1 / count)
        image = 1 - 0.55 * strength * (1 - colors[shares.argmax(axis=1), :3])
        extent = across[0], across[-1], up[0], up[-1]
        ax.imshow(image.clip(0, 1).reshape(len(up), len(across), 3), extent=extent, origin="lower", aspect="auto")
        for label, color, rows in zip(model.classes_, colors, groups, strict=True):
            ax.scatter(*rows.T, s=16, color=color, edgecolor="black", linewidth=0.3, label=literal(label))
        ax.set_ylabel(literal(names[chosen[1]]))
    ax.set_xlabel(literal(names[chosen[0]]))
    ax.set_title("Class probabilities" + ", other columns at their medians" * (len(names) > len(chosen)))
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, ncols=1 + count // 16)
    return ax


def plot_fit(model: LikelihoodClassifier, X: Any, y: Any, ax: Any = None) -> Any:
    """The class probabilities over the two columns whose class means differ most, or over the only one.

    Columns of two values come last, since all rows would hide in the corners of their picture.
    """
    check_is_fitted(model, "theta_")
    table = numeric_table(model, X, reset=False)
    labels = check_labels(y, len(table))
    groups = [table[labels == label] for label in model.classes_]
    between = sum(len(rows) * (rows.mean(axis=0) - table.mean(axis=0)) ** 2 for rows in groups if len(rows))
    share = between / np.maximum(table.var(axis=0), 1e-300)
    two_valued = ((table == table.min(axis=0)) | (table == table.max(axis=0))).all(axis=0)
    return plot_probabilities(model, X, y, np.sort(np.lexsort((-share, two_valued))[:2]).tolist(), ax)
