"""A model file in use: its parts, and a table in the form that it takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from optclass.core.errors import InvalidInputError, OptclassError
from optclass.io.cells import listed, require_columns


def steps(model: Any) -> list[Any]:
    """The estimators in ``model``, in the order in which the data passes them."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps(step)]


def model_input(model: Any, X: pd.DataFrame) -> Any:
    """The columns of ``X`` that ``model`` was fitted on: by name if it knows names, and otherwise by position."""
    if hasattr(model, "feature_names_in_"):
        names = list(model.feature_names_in_)
        positions = require_columns(names, list(X.columns), "as the model needs")
        return X.iloc[:, positions].set_axis(names, axis=1)
    if X.shape[1] != model.n_features_in_:
        raise InvalidInputError(f"The model takes {model.n_features_in_} columns, not these: {listed(list(X))}.")
    return X.set_axis(range(X.shape[1]), axis=1)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn the faults of a model that was edited, or does not suit the table, into a message."""
    try:
        yield
    except OptclassError:
        raise
    except NotFittedError as error:
        raise InvalidInputError(f"The model in {path} is not fitted; fit it before saving.") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"The model in {path} does not suit this table, or is unfitted or damaged ({error})."
        ) from error
