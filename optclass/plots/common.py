"""What all figures share, and the progress of a search."""

from typing import Any

import numpy as np

from optclass.core.certificate import Certificate, percent


def axes(ax: Any = None, size: tuple[float, float] = (6.4, 4.2)) -> Any:
    """``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def literal(text: object) -> str:
    """A user's name or label, such that matplotlib neither reads it as a formula nor hides it from a legend."""
    text = str(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def plot_history(certificate: Certificate, ax: Any = None) -> Any:
    """The best value and the lower bound over time. The optimum lies between the two lines."""
    ax = axes(ax)
    history = np.array(certificate.history or [(certificate.seconds, certificate.objective, certificate.lower_bound)])
    history[~np.isfinite(history)] = np.nan
    seconds, value, bound = history.T
    ax.step(seconds, value, where="post", marker="o", markevery=[-1], label="best value")
    ax.step(seconds, bound, where="post", marker="x", markevery=[-1], linestyle="--", label="lower bound")
    ax.fill_between(seconds, bound, value, step="post", alpha=0.1)
    ax.set(xlabel="seconds", ylabel="objective", title=f"{certificate.status}, gap {percent(certificate.gap)}")
    ax.set_xlim(left=0)
    if np.ptp(ax.get_ylim()) < 1e-3 * abs(certificate.objective):  # Or a closed gap would fill the picture.
        ax.set_ylim(sorted([0.99 * certificate.objective, 1.01 * certificate.objective]))
    ax.legend()
    return ax
