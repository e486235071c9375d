"""``optclass predict``."""

import csv
import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optclass.cli.console import say
from optclass.cli.data import TrainingData, blamed_on, is_instance, refuse_infinity
from optclass.cli.learner import Confusion, count_correct, count_pairs
from optclass.cli.options import Data, Flag, Output, Reading
from optclass.cli.outputs import check_writable
from optclass.core.errors import InvalidInputError
from optclass.core.estimator import DescribedEstimator
from optclass.core.inputs.spellings import NUMBER, known_positions
from optclass.io import ReadOptions, Schema, Table, TableReader, write_atomically
from optclass.io.saving.inputs import fitted_classes, model_input, steps
from optclass.io.saving.models import Saved, read_saved
from optclass.io.tables.cells import as_csv_text

_NOT_CSV = (".xlsx", ".xls", ".ods", ".arff", ".parquet", ".gz", ".bz2", ".xz", ".zip")


def predict(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    probabilities: Flag = False,
    output: Output = None,
    reading: Reading = None,
) -> None:
    """Print a saved model's label for each row of a table, as CSV. A transformer prints the new table.

    Parameters
    ----------
    model
        A file from optclass fit --output or optclass.save.
    data
        The table. Its columns are found by name, in any order; the class column and others may be there or not.
    target
        The class column, if it has another name than in training. The accuracy then goes to standard error.
    probabilities
        Add a header, and a column for each class with its probability.
    output
        Write to this CSV file instead of standard output.
    """
    output = None if str(output) == "-" else output
    if output is not None and output.suffix.lower() in _NOT_CSV:
        raise InvalidInputError(f"--output {output}: predict writes plain CSV; end the name with .csv.")
    check_writable("--output", output, model, data)
    estimator, *_ = saved = read_saved(model)
    classifies = hasattr(estimator, "predict")
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise InvalidInputError(f"The model in {model} gives no probabilities; leave out --probabilities.")
    stream = sys.stdout if output is None else io.StringIO()
    pairs: Confusion = Counter()
    with blamed_on(model):
        for number, (table, y, _) in enumerate(_chunks(saved, data, target, reading or ReadOptions())):
            X = model_input(estimator, _with_flags_as_numbers(table, saved))
            refuse_infinity(table, data)
            if not classifies:
                new = pd.DataFrame(estimator.transform(X))
                columns = dict(zip(estimator.get_feature_names_out(), (c for _, c in new.items()), strict=True))
                columns |= {} if y is None else {y.name: y}
            else:
                columns = {"predicted": (labels := estimator.predict(X))}
                if probabilities:
                    names = (f"P({label})" for label in estimator.classes_)
                    columns |= zip(names, estimator.predict_proba(X).T, strict=True)
                if y is not None:
                    pairs += count_pairs(fitted_classes(estimator, y), labels)
            writer = csv.writer(stream, lineterminator="\n")
            if number == 0 and (probabilities or not classifies):
                writer.writerow(map(as_csv_text, columns))
            writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    if isinstance(stream, io.StringIO) and output is not None:
        write_atomically(output, stream.getvalue())
    if rows := pairs.total():
        say(f"Accuracy {count_correct(pairs) / rows:.2%} ({count_correct(pairs):,} of {rows:,} rows with a class).")


def _chunks(saved: Saved, data: Path, target: str | None, options: ReadOptions) -> Iterator[Table]:
    """The table in chunks, read for the columns that the model knows."""
    model, training = saved.model, saved.training
    if is_instance(data):
        return iter([TrainingData(data, target, options).read()])
    if training is not None:
        # What the cells mean carries over from training. How this file is laid out does not.
        then = training.options
        merge_spellings = then.merge_spellings if options.merge_spellings is None else options.merge_spellings
        options = replace(options, missing=options.missing or then.missing, merge_spellings=merge_spellings)
        return TableReader(data, target, options, training.schema).chunks()
    if hasattr(model, "feature_names_in_"):
        options = replace(options, categorical=(*options.categorical, *_text_columns(model)))
        return TableReader(data, target, options, Schema(tuple(model.feature_names_in_))).chunks()
    return TableReader(data, target, options, n_features=model.n_features_in_).chunks()


def _text_columns(model: Any) -> list[str]:
    """The columns in which ``model`` knows categories that a reading as numbers would lose, such as the code 038."""
    first = steps(model)[0]
    if not isinstance(first, DescribedEstimator) or not hasattr(first, "categories_"):
        return []
    columns = zip(model.feature_names_in_, first.categories_, strict=True)
    return [name for name, known in columns if known and not all(map(NUMBER.fullmatch, known))]


def _with_flags_as_numbers(X: pd.DataFrame, saved: Saved) -> pd.DataFrame:
    """``X`` with 1 for true or yes, and 0 for false or no, in the columns where the training file had 1 and 0."""
    X, flags = X.copy(deep=False), set(saved.training.schema.flags if saved.training else ())
    for name, column in X.select_dtypes("category").items():
        if name in flags:
            words = column.cat.categories.tolist()
            if -1 in (numbers := known_positions(words, ["0", "1"])):
                raise InvalidInputError(
                    f"Column {name!r} held 1 and 0 in training, and now has {words[numbers.index(-1)][:60]!r}. Write "
                    "1 and 0, true and false, or yes and no; or give --missing if that marks a missing value."
                )
            X[name] = np.array([*numbers, np.nan])[column.cat.codes]
    return X


def _cells(column: Any) -> Iterable[Any]:
    """A column for the CSV writer, with missing values empty."""
    codes, values = pd.factorize(column)
    cells = np.array([*(as_csv_text(v) if isinstance(v, str) else v for v in values.tolist()), ""], dtype=object)
    return cells[codes].tolist()
