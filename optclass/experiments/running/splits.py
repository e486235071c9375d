"""Which rows are held out. A matrix of repeats by rows holds the fold that tests each row, or -1 for none."""

import json
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.experiments.suite import Holdout
from optclass.io.instances import Instance, stratified_sample


def draw_splits(holdout: Holdout, codes: np.ndarray) -> np.ndarray:
    """Seeded splits that keep the shares of the classes."""
    splits = np.full((holdout.repeats, len(codes)), -1, dtype=np.int32)
    if holdout.test_fraction is not None:
        size = min(max(round(holdout.test_fraction * len(codes)), 1), len(codes) - 1)
        for repeat, folds in enumerate(splits):
            folds[:] = 0
            folds[stratified_sample(codes, len(codes) - size, holdout.seed + repeat)] = -1
        return splits
    splitter = RepeatedStratifiedKFold(n_splits=holdout.folds, n_repeats=holdout.repeats, random_state=holdout.seed)
    with warnings.catch_warnings(), as_invalid_input():
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, test) in enumerate(splitter.split(codes, codes)):
            splits[number // holdout.folds, test] = number % holdout.folds
    return splits


def read_splits(path: Path, instance: Instance, rows: int) -> np.ndarray:
    """The splits of an instance from a JSON file ``{name: [text, ...]}``: a text a repeat, and in it a digit a row."""
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidInputError(f"The folds file {path} is not JSON: {error}.") from error
    texts = stored.get(instance.name, stored.get(instance.source)) if isinstance(stored, dict) else None
    if not texts or not isinstance(texts, list):
        raise InvalidInputError(f"The folds file {path} has no folds for {instance.name!r}.")
    if not all(isinstance(text, str) and len(text) == rows and set(text) <= set("0123456789") for text in texts):
        raise InvalidInputError(f"The folds of {instance.name!r} in {path} must have a digit for each of {rows} rows.")
    return np.array([np.frombuffer(text.encode(), np.uint8) for text in texts], dtype=np.int32) - ord("0")
