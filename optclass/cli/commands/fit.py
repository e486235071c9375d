"""``optclass fit``."""

import sys
from dataclasses import asdict, dataclass
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from optclass.cli import summary
from optclass.cli.console import BAD_INPUT, INTERRUPTED
from optclass.cli.data import TrainingData
from optclass.cli.learner import Learned, learn_stream, learn_whole, streams
from optclass.cli.options import Data, Flag, Output, Reading
from optclass.cli.outputs import check_writable, write_or_rescue
from optclass.cli.parameters import build, default_model, read_model_name
from optclass.core.errors import InvalidInputError
from optclass.core.files import as_path
from optclass.core.registry import MODELS
from optclass.core.search.budget import Budget
from optclass.core.search.going_on import ALONE, EFFORT_AND_GAPS, replay_nodes
from optclass.io import ReadOptions
from optclass.io.saving.models import Saved, Training, to_json

_MODEL_GROUP = Group("Model options", sort_key=1)
_INSTANCE_DEFAULT = "hyperplane"  # Part of the format: what an instance file means if it names no model.


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The commonest parameters of the models, as typed. They are listed only so that the help can show them.

    Parameters
    ----------
    max_features
        fewest-errors: the most columns in a rule; 3 by default, none for all. Also for likelihood.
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

    max_features: str | None = None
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
    prepare: Literal["light", "indicators", "full", "none"] | None = None,
    output: Output = None,
    plot: Path | None = None,
    checkpoint: Path | None = None,
    scheduler: str | None = None,
    json: Flag = False,
    progress: Annotated[bool | None, Parameter(alias="--verbose")] = None,
    common: Annotated[ModelOptions | None, Parameter(name="*", group=_MODEL_GROUP)] = None,
    reading: Reading = None,
    **parameters: Annotated[str, Parameter(group=_MODEL_GROUP)],
) -> int:
    """Fit a model to a table, and print its rule, its training errors and its certificate.

    Ctrl-C or SIGTERM ends the search, and still prints and saves the best answer so far.

    Parameters
    ----------
    data
        A CSV, TSV, ARFF or xlsx file, plain or compressed; an instance file (.toml); or - for standard input.
    model
        By default the first of these that takes all the options given, and has the --method.
        Optimized: fewest-errors, hyperplane, prototypes, likelihood.
        Baselines: fisher, naive-bayes, aode, haode, gaode, hode, tan, fbc.
        Streamed: tree, iimdt, ice.
        Transformers: preparer, mdl, least-loss, equal-width and others.
    target
        The class column. By default the one called class, target or label, or else the last.
    prepare
        How the table becomes numbers: light leaves complete numbers alone, full also reshapes them.
        indicators is light with a 0/1 column for the commonest category too, and the default for fewest-errors.
        The default is light for hyperplane, likelihood and fisher, and otherwise none.
    output
        Save the model to this JSON file.
    plot
        Draw the model, and the progress of its search, to this PNG, PDF or SVG file.
    checkpoint
        Keep the search's state in this file, at every stop and once a minute. The same command goes on from it.
    scheduler
        The address of a Dask scheduler, whose workers share the search.
    json
        Print one JSON object instead of text.
    progress
        Show progress on standard error. By default it is shown on a terminal.
    parameters
        Any other parameter of the model's class, such as --rel-gap 1e-3.
    """
    check_writable("--output", output, data, plot)
    if checkpoint is not None and not (checkpoint := as_path(checkpoint)).is_dir():
        check_writable("--checkpoint", checkpoint, data, output, plot)
    check_writable("--plot", plot, data)
    typed = {name: text for name, text in asdict(common or ModelOptions()).items() if text is not None}
    typed |= {name.replace("-", "_"): text for name, text in parameters.items()}
    rows = TrainingData(data, target, reading or ReadOptions())
    instance = rows.instance
    name = read_model_name(model or (instance.model or _INSTANCE_DEFAULT if instance else default_model(typed)))
    as_posed = instance is not None and name == instance.model
    limit = {"time_limit": instance.time_limit} if as_posed and instance.time_limit is not None else {}
    estimator = build(name, typed, limit | instance.parameters() if as_posed else {})
    ties = _tie(estimator, name, checkpoint=checkpoint, scheduler=scheduler)
    if plot is not None:
        from optclass.cli.figure import check_plot, write_plot

        check_plot(plot, name)

    progress = sys.stderr.isatty() if progress is None else progress
    learned = _learn(estimator, rows, prepare or MODELS[name].prepare, progress)
    schema, written = rows.schema, True
    # Save, print and draw in that order, so that a later fault loses nothing.
    with Budget():  # Holds back one Ctrl-C, which would now only lose the answer.
        replay = replay_nodes(estimator)
        estimator.set_params(**{tie: ALONE[tie] for tie in ties})  # They are no part of the model.
        if output is not None:
            training = Training(schema, rows.options, learned.rows, learned.correct)
            written = write_or_rescue(output, to_json(Saved(learned.whole, training)))
        same_problem = as_posed and prepare is None and EFFORT_AND_GAPS.issuperset(typed)
        result = summary.fields(name, learned, schema, instance.best if same_problem else None, replay)
        print(
            dumps(result) if json else summary.text(result, data, getattr(estimator, "certificate_", None)), flush=True
        )
    if plot is not None:
        write_plot(plot, name, learned)
    return BAD_INPUT if not written else INTERRUPTED if learned.interrupted else 0


def _tie(model: Any, name: str, **options: Any) -> list[str]:
    """Set the ``options`` that tie a search to a file or a cluster, and return the names of those that the model has.

    Only the command line chooses them, and never an instance file.
    """
    known = [option for option in options if option in model.get_params(deep=False)]
    for option, value in options.items():
        if value is not None and option not in known:
            raise InvalidInputError(f"--{option} is for a model that searches, and --model {name} does not.")
    model.set_params(**{option: options[option] for option in known})
    return known


def _learn(model: Any, data: TrainingData, prepare: str, progress: bool) -> Learned:
    """Fit ``model``, as a stream if it can. Showing the progress leaves no trace in its parameters."""
    if streams(model) and prepare == "none":
        return learn_stream(model, data, progress)
    shown = ["verbose"] if progress and "verbose" in model.get_params(deep=False) else []
    learned = learn_whole(model.set_params(**dict.fromkeys(shown, True)), data.read(), prepare)
    model.set_params(**dict.fromkeys(shown, False))
    return learned
