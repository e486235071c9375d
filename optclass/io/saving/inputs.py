"""A table from a file, put into the form that a fitted model was given in Python."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError
from optclass.core.inputs.cells import as_numbers, as_times
from optclass.core.inputs.coded_columns import category_text, time_columns
from optclass.core.inputs.spellings import NUMBER, TRUTH_VALUES, known_positions
from optclass.io.tables.cells import listed, require_columns


def steps(model: Any) -> list[Any]:
    """The estimators in ``model``, in the order in which the data passes them."""
    if not hasattr(model, "steps"):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps(step)]


def model_input(model: Any, X: pd.DataFrame) -> Any:
    """The columns of ``X`` that ``model`` was fitted on: by name if it knows names, and otherwise by position."""
    if hasattr(model, "feature_names_in_"):
        names = list(model.feature_names_in_)
        positions = require_columns(names, list(X.columns), "as the model needs")
        return _padded_as_fitted(model, X.iloc[:, positions].set_axis(names, axis=1))
    if X.shape[1] != model.n_features_in_:
        raise InvalidInputError(f"The model takes {model.n_features_in_} columns, not these: {listed(list(X))}.")
    return _padded_as_fitted(model, X.set_axis(range(X.shape[1]), axis=1))


def _padded_as_fitted(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """``X`` with numbers for cells such as 08, which are read as codes, where the fit saw numbers."""
    first = steps(model)[0]
    if _encodes_itself(first):
        return X
    for j, (dtype, known) in enumerate(zip(X.dtypes, getattr(first, "categories_", repeat(None)), strict=False)):
        if _is_padded(dtype) and all(map(NUMBER.fullmatch, known or ())):
            X.isetitem(j, X.iloc[:, j].astype(float))
    return X


def _is_padded(dtype: Any) -> bool:
    """Whether ``dtype`` has categories that are all unsigned numbers, some with leading zeros."""
    texts = list(map(str, dtype.categories)) if isinstance(dtype, pd.CategoricalDtype) else []
    return all(text.replace(".", "", 1).isdecimal() for text in texts) and not all(map(NUMBER.fullmatch, texts))


def _encodes_itself(step: Any) -> bool:
    """Whether ``step`` is one of scikit-learn's encoders or column transformers, which take a table as it is."""
    return not type(step).__module__.startswith("optclass.") and bool(
        {"categories_", "transformers_"} & set(vars(step))
    )


def fitted_columns(step: Any, X: Any) -> Any:
    """``X`` with the types that ``step`` was given in Python, which a file cannot state.

    Numbers may stand for categories, words for truth values and text for dates, and categories may have been declared.
    """
    if not isinstance(X, pd.DataFrame) or _encodes_itself(step):
        return X
    X, times = X.copy(deep=False), time_columns(step, X)
    for j, (dtype, known) in enumerate(zip(X.dtypes, getattr(step, "categories_", repeat(None)), strict=False)):
        if known is not None:
            X.isetitem(j, _declared(X.iloc[:, j], known, known, category_text))
        elif j in times:
            X.isetitem(j, as_times(X.iloc[:, j], str(X.columns[j]), times[j]))
        elif isinstance(dtype, pd.CategoricalDtype) and all(str(c).lower() in TRUTH_VALUES for c in dtype.categories):
            X.isetitem(j, as_numbers(X.iloc[:, j], str(X.columns[j])))
    return X


def fitted_classes(model: Any, y: Any) -> Any:
    """``y`` in the labels of ``model``. For a Bayesian classifier they are declared, since each counts in its prior."""
    if y is None or not hasattr(model, "classes_"):
        return y
    if model.classes_.dtype.kind in "fiu" and _is_padded(y.dtype):
        y = y.astype(float)
    labels = getattr(model, "declared_classes_", model.classes_).tolist()
    y = _declared(y, list(map(category_text, labels)), labels, lambda label: label)
    return y if hasattr(model, "declared_classes_") or y.hasnans else y.astype(y.dtype.categories.dtype)


def _declared(column: pd.Series, texts: list[str], known: list[Any], new: Callable[[Any], Any]) -> pd.Series:
    """``column`` as categories: first the ``known`` ones, which are found by their ``texts``, then any ``new`` ones."""
    codes, found = pd.factorize(column)
    positions = known_positions(list(map(category_text, found.tolist())), texts)
    labels = [known[i] if i >= 0 else new(value) for i, value in zip(positions, found.tolist(), strict=True)]
    categories = pd.Index(list(dict.fromkeys([*known, *labels])))
    codes = np.append(categories.get_indexer(labels), -1)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, categories), column.index, name=column.name)
