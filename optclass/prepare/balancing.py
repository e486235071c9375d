"""Evening out the sizes of the classes."""

from typing import Any

import numpy as np
import pandas as pd

from optclass.core.errors import check_choice, check_number
from optclass.core.inputs.labels import encode_labels
from optclass.core.inputs.seeds import draw_seed
from optclass.core.inputs.tables import as_table


def balance(
    X: Any, y: Any, ratio: float = 1.0, *, method: str = "undersample", random_state: Any = 0
) -> tuple[Any, Any]:
    """Rows of ``X`` and ``y``, in their order, in which no class is more than ``ratio`` times as large as another.

    It changes the rows, so it is a function and not a transformer: use it on training rows only.

    Parameters
    ----------
    X, y
        A table and its labels. Frames stay frames.
    ratio
        At least 1. With two classes, 1.5 gives 40% and 60%.
    method
        ``"undersample"`` drops random rows of the large classes. ``"oversample"`` repeats rows of the small ones, each
        about equally often; prepare the table first, or the copies of a row fall in several folds of the cross-fitting.
    random_state
        Seeds the choice of rows.

    Examples
    --------
    >>> X, y = balance(np.arange(10)[:, None], ["no"] * 8 + ["yes"] * 2)
    >>> y.tolist()
    ['no', 'no', 'yes', 'yes']
    """
    check_number("ratio", ratio, 1.0)
    check_choice("method", method, ("undersample", "oversample"))
    X = X if isinstance(X, np.ndarray | pd.Series) else as_table(X)
    y = y if isinstance(y, pd.Series | pd.Index | pd.Categorical) else np.asarray(y)
    _, codes = encode_labels(y, len(X))
    counts = np.bincount(codes, minlength=1)
    if method == "undersample":
        sizes = np.minimum(counts, np.floor(ratio * counts.min()))
    else:
        sizes = np.maximum(counts, np.ceil(counts.max() / ratio))
    rng = np.random.default_rng(draw_seed(random_state))
    groups = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    rows = np.sort(np.concatenate([np.resize(rng.permutation(g), int(n)) for g, n in zip(groups, sizes, strict=True)]))
    return X.take(rows, axis=0), y.take(rows, axis=0)
