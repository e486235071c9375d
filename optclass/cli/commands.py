"""The arguments and help of ``fit``, ``predict`` and ``verify``."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from optclass.io.tables.options import ReadOptions

_MODEL_GROUP = Group("Model options", sort_key=1)
_READING_GROUP = Group("Reading DATA", "Repeat an option for each of its values: --drop id --drop date.", sort_key=2)

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group=_READING_GROUP, show_default=False)]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The commonest parameters of the models, as typed. They are listed only so that the help can show them.

    Parameters
    ----------
    gauge
        hyperplane: standardized (the default), mahalanobis, l1, l2, linf, or l<p> such as l1.5.
    objective
        hyperplane: sum (the default), minimax or tail.
    nu
        hyperplane: the share of the rows that tail counts.
    n_prototypes
        prototypes: how many rows to choose; two for each class by default.
    metric
        prototypes: auto (the default), gower, or a name from SciPy.
    family
        likelihood: logistic (the default), another family's name, or a call such as "StudentT(df=3)".
    bounds
        likelihood: the least and greatest value of each parameter, as LOW,HIGH.
    discretizer
        Bayesian classifiers: a name such as mdl, or a call such as "EqualWidthDiscretizer(n_bins=5)".
    method
        auto (the default) proves what the time allows; heuristic skips the proof. Each model has further ones.
    solver
        The solver for --method pyomo or cvxpy.
    time_limit
        Seconds for the search: 10 by default, none for no limit.
    max_nodes
        A limit on work, so that a stopped run repeats exactly. For a tree, its most nodes.
    class_weight
        balanced, or a weight for each label, such as "{yes: 3, no: 1}".
    n_jobs
        Threads; -1 for all cores.
    random_state
        The seed; 0 by default.
    """

    gauge: str | None = None
    objective: str | None = None
    nu: str | None = None
    n_prototypes: Annotated[str | None, Parameter(alias="-k")] = None
    metric: str | None = None
    family: str | None = None
    bounds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    discretizer: str | None = None
    method: str | None = None
    solver: str | None = None
    time_limit: str | None = None
    max_nodes: str | None = None
    class_weight: str | None = None
    n_jobs: str | None = None
    random_state: Annotated[str | None, Parameter(alias="--seed")] = None


def fit(
    data: Data,
    /,
    *,
    model: str | None = None,
    target: str | None = None,
    prepare: Literal["light", "full", "none"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    plot: Path | None = None,
    json: Flag = False,
    progress: Annotated[bool | None, Parameter(alias="--verbose")] = None,
    common: Annotated[ModelOptions | None, Parameter(name="*", group=_MODEL_GROUP)] = None,
    reading: Reading = None,
    **parameters: Annotated[str, Parameter(group=_MODEL_GROUP)],
) -> int:
    """Fit a model to a table, and print its rule, its training errors and its certificate.

    Ctrl-C ends the search, and still prints and saves the best answer so far.

    Parameters
    ----------
    data
        A CSV, TSV, ARFF or xlsx file, plain or compressed; an instance file (.toml); or - for standard input.
    model
        Optimized: hyperplane (the default), prototypes, likelihood.
        Baselines: fisher, naive-bayes, aode, haode, gaode, hode, tan, fbc.
        Streamed: tree, iimdt, ice.
        Transformers: preparer, mdl, least-loss, equal-width and others.
    target
        The class column. By default the one called class, target or label, or else the last.
    prepare
        How the table becomes numbers: light leaves complete numbers alone, full also reshapes them.
        The default is light for hyperplane, likelihood and fisher, and otherwise none.
    output
        Save the model to this JSON file.
    plot
        Draw the model, and the progress of its search, to this PNG, PDF or SVG file.
    json
        Print one JSON object instead of text.
    progress
        Show progress on standard error. By default it is shown on a terminal.
    parameters
        Any other parameter of the model's class, such as --rel-gap 1e-3.
    """
    from optclass.cli.fitting import Request, fit_and_report

    typed = {name: text for name, text in asdict(common or ModelOptions()).items() if text is not None}
    typed |= {name.replace("-", "_"): text for name, text in parameters.items()}
    request = Request(data, model, target, prepare, typed, reading or ReadOptions(), progress)
    return fit_and_report(request, output, plot, json)


def predict(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    probabilities: Flag = False,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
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
    from optclass.cli.predicting import write_predictions

    write_predictions(model, data, target, reading or ReadOptions(), probabilities, output)


def verify(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    candidates: str | None = None,
    batches: str | None = None,
    time_limit: str = "10",
    json: Flag = False,
    reading: Reading = None,
) -> int:
    """Check a saved model against its training table: recompute the objective, and try to beat it.

    A model with no objective is fitted again, and must come out the same.

    The exit status is 1 if a check fails, and 3 if one is left open: the new search did not prove the claimed bound
    in time, or weights, candidates or batches were not given.

    Parameters
    ----------
    model
        A file from optclass fit --output or optclass.save.
    data
        The table or instance file that the model was fitted on.
    target
        The class column, if the model file does not name it.
    candidates
        The column that marks, with 1 or true, the rows that could become prototypes.
    batches
        The rows in each call of partial_fit, or a column whose value changes where a call ended.
    time_limit
        Seconds for the attempts to beat the objective; none lets them run to their end.
    json
        Print one JSON object instead of text.
    """
    from optclass.cli.values import read_value
    from optclass.cli.verifying import Request, verify_and_report

    request = Request(data, target, reading or ReadOptions(), candidates, batches)
    return verify_and_report(model, request, read_value("time_limit", time_limit), json)
