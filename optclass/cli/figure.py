"""The picture of ``optclass fit --plot``."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from optclass.cli.learner import Learned
from optclass.cli.summary import confusion_matrix
from optclass.core.errors import InvalidInputError
from optclass.core.registry import MODELS, from_module
from optclass.io import write_atomically
from optclass.plots.common import literal, plot_history


def check_plot(path: Path, name: str) -> None:
    """Refuse a kind of file that matplotlib does not write, or a model that has no picture."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InvalidInputError(f"--plot {path}: end the name with .png, .pdf or .svg.")
    if MODELS[name].plots is None and not hasattr(MODELS[name].load(), "predict"):
        raise InvalidInputError(f"--model {name} has no picture; leave out --plot.")


def write_plot(path: Path, name: str, learned: Learned) -> None:
    """Draw the model, and beside it the value and bound over time if it has a certificate."""
    model, (X, y, _) = learned.model, learned.table
    searched = hasattr(model, "certificate_")
    figure = Figure((12, 4.8) if searched else (9, 6), layout="constrained")
    axes = figure.subplots(1, 1 + searched, squeeze=False, width_ratios=[3, 2][: 1 + searched])[0]
    if (plots := MODELS[name].plots) is not None:
        from_module(plots, "plot_fit")(model, X, y, ax=axes[0])
    else:
        classes = model.classes_.tolist()
        matrix = np.array(confusion_matrix(learned.confusion or Counter(), classes))
        display = ConfusionMatrixDisplay(matrix, display_labels=list(map(literal, classes)))
        display.plot(
            ax=axes[0], cmap="Blues", colorbar=False, xticks_rotation=90 * (len(classes) > 3), values_format="d"
        )
    if searched:
        plot_history(model.certificate_, axes[1])
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=150)
    write_atomically(path, picture.getvalue())
