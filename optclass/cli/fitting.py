"""``optclass fit``."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from optclass.cli import summary
from optclass.cli.catalog import MODELS, build, model_name
from optclass.cli.console import BAD_INPUT, INTERRUPTED
from optclass.cli.learning import Learned, learn_stream, learn_whole, streams
from optclass.cli.outputs import check_writable, write_or_rescue
from optclass.cli.training import TrainingData
from optclass.core.search.budget import Budget
from optclass.io.saving.models import Saved, Training, to_json
from optclass.io.tables.options import ReadOptions


class Request(NamedTuple):
    """What to fit to which file, as the user typed it."""

    data: Path
    model: str | None
    target: str | None
    prepare: str | None
    parameters: dict[str, str]
    reading: ReadOptions
    progress: bool | None


def fit_and_report(request: Request, output: Path | None, plot: Path | None, as_json: bool) -> int:
    """Fit, save, print and draw, in that order, so that a later fault loses nothing. Return the exit status."""
    check_writable("--output", output, request.data, plot)
    check_writable("--plot", plot, request.data)
    data = TrainingData(request.data, request.target, request.reading)
    posed = data.instance.model if data.instance is not None else None
    name = model_name(request.model or posed or "hyperplane")
    given = _instance_parameters(data.instance) if posed is not None and name == model_name(posed) else {}
    model = build(name, request.parameters, given)
    if plot is not None:
        from optclass.cli.figure import check_plot, write_plot

        check_plot(plot, name)

    learned = _learn(model, name, data, request)
    schema, written = data.schema, True
    with Budget():  # Holds back one Ctrl-C, which would now only lose the answer.
        if output is not None:
            training = Training(schema, request.reading, learned.rows, learned.correct)
            written = write_or_rescue(output, to_json(Saved(learned.whole, training)))
        same_problem = posed is not None and name == model_name(posed) and _only_effort(request)
        result = summary.fields(name, learned, schema, data.instance.best if same_problem else None)
        certificate = getattr(model, "certificate_", None)
        print(json.dumps(result) if as_json else summary.text(result, request.data, certificate), flush=True)
    if plot is not None:
        write_plot(plot, name, learned)
    return BAD_INPUT if not written else INTERRUPTED if learned.interrupted else 0


def _instance_parameters(instance: Any) -> dict[str, Any]:
    limit = {} if instance.time_limit is None else {"time_limit": instance.time_limit}
    return limit | instance.parameters()


def _learn(model: Any, name: str, data: TrainingData, request: Request) -> Learned:
    progress = sys.stderr.isatty() if request.progress is None else request.progress
    prepare = request.prepare or MODELS[name].prepare
    if streams(model) and prepare == "none":
        return learn_stream(model, data, progress)
    shows_progress = progress and "verbose" in model.get_params(deep=False)
    if shows_progress:
        model.set_params(verbose=True)
    learned = learn_whole(model, data.read(), prepare)
    if shows_progress:
        model.set_params(verbose=False)
    return learned


def _only_effort(request: Request) -> bool:
    """Whether the options change only how the problem is solved, so that an instance's best value still applies."""
    effort = {"method", "solver", "time_limit", "max_nodes", "rel_gap", "abs_gap", "n_jobs", "verbose", "random_state"}
    return request.prepare is None and effort.issuperset(request.parameters)
