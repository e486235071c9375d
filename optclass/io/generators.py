"""Seeded random tables for the instances of each kind of problem."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from optclass.core.errors import check_integer, check_number

Data = tuple[pd.DataFrame, pd.Series]


def _start(rows: int, columns: int, classes: int, seed: int) -> tuple[np.ndarray, np.random.Generator]:
    """Classes of equal size in random order, and the source of further random numbers."""
    check_integer("rows", rows, check_integer("classes", classes, 2))
    check_integer("columns", columns)
    random = np.random.default_rng(check_integer("seed", seed, 0))
    return random.permutation(rows) % classes, random


def _table(X: np.ndarray, codes: np.ndarray) -> Data:
    """The rows and classes with names. The numbers are rounded, so that a CSV file holds exactly the same."""
    labels = pd.Categorical.from_codes(codes, [f"c{code}" for code in range(codes.max() + 1)])
    names = [f"x{j}" for j in range(X.shape[1])]
    return pd.DataFrame(X.round(6, out=X), columns=names, copy=False), pd.Series(labels, name="class")


def gaussian(rows: int = 200, columns: int = 6, seed: int = 0, separation: float = 2.0) -> Data:
    """Two unit normal classes whose means are ``separation`` apart, in a random direction.

    >>> X, y = gaussian(rows=10, columns=2)
    >>> X.shape, y.value_counts().tolist()
    ((10, 2), [5, 5])
    """
    codes, random = _start(rows, columns, 2, seed)
    direction = random.standard_normal(columns)
    X = random.standard_normal((rows, columns))
    X[codes == 1] += check_number("separation", separation) * direction / np.linalg.norm(direction)
    return _table(X, codes)


def clusters(
    rows: int = 150, columns: int = 4, seed: int = 0, classes: int = 3, per_class: int = 2, separation: float = 4.0
) -> Data:
    """Classes of ``per_class`` unit normal clusters each, whose random centres are about ``separation`` apart."""
    codes, random = _start(rows, columns, classes, seed)
    spread = check_number("separation", separation) / np.sqrt(2 * columns)
    centres = spread * random.standard_normal((classes, check_integer("per_class", per_class), columns))
    X = random.standard_normal((rows, columns))
    X += centres[codes, random.integers(per_class, size=rows)]
    return _table(X, codes)


def outliers(
    rows: int = 200, columns: int = 1, seed: int = 0, classes: int = 2, share: float = 0.3, separation: float = 2.0
) -> Data:
    """Unit normal classes, with a ``share`` of each three times as far out, which gives a likelihood several maxima."""
    codes, random = _start(rows, columns, classes, seed)
    centres = random.standard_normal((classes, 2, columns))
    centres *= check_number("separation", separation) / 2 / np.linalg.norm(centres, axis=2, keepdims=True)
    centres[:, 0] -= centres[:, 0].mean(axis=0)
    centres[:, 1] *= 3
    X = random.standard_normal((rows, columns))
    X += centres[codes, (random.random(rows) < check_number("share", share, 0.0, 1.0)).astype(int)]
    return _table(X, codes)


GENERATORS: dict[str, Callable[..., Data]] = {"gaussian": gaussian, "clusters": clusters, "outliers": outliers}
