"""The runs in a results folder, as tables."""

import os
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.certificate import relative_gap
from optclass.core.errors import InvalidInputError, check_choice
from optclass.experiments.journal import read_journal, unpack
from optclass.experiments.manifest import Run, planned_runs, read_manifest
from optclass.experiments.suite import Reporting
from optclass.io.paths import as_path

FAILED = ("error", "crashed", "skipped", "pending")
TIMED_OUT = ("time_limit", "overrun")
PROVED = ("optimal", "splits_optimal", "no_maximum")

_TIMES = ("fit_seconds", "predict_seconds", "cpu_seconds", "wall_seconds")
_NUMBERS = ("objective", "claimed", "lower_bound", "nodes", "accuracy", "correct", "tested", *_TIMES, "peak_mb")
_TEXTS = ("message", "log", "machine", "history", "predictions", "rescored")
COLUMNS = (*Run._fields, "status", *_NUMBERS, *_TEXTS, "gap", "excess", "hit")


class Results:
    """The runs of the suite that was last started in ``folder``, as far as they have got.

    Attributes
    ----------
    runs
        A row for each run, in the suite's order. One that has not ended has the status ``pending``.
    instances, methods
        The names, in the suite's order.
    manifest
        The suite's settings, with versions, data hashes and commands.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder)
        self.manifest = read_manifest(self.folder)
        self.reporting = Reporting(**self.manifest["report"])
        self.instances, self.methods = list(self.manifest["instances"]), list(self.manifest["methods"])
        journal = read_journal(self.folder)
        labels = {name: method["spec"].get("labels", {}) for name, method in self.manifest["methods"].items()}
        runs = pd.DataFrame(
            labels[run.method] | {"status": "pending"} | journal.get(run.key, {}) | run._asdict()
            for run in planned_runs(self.manifest)
        )
        runs = runs.reindex(columns=list(dict.fromkeys([*COLUMNS, *runs.columns])))
        self.runs = runs.astype(dict.fromkeys([*_NUMBERS, "time_limit"], float) | dict.fromkeys(_TEXTS, object))
        self._check()

    @property
    def held_out(self) -> bool:
        """Whether the suite tests on held-out rows."""
        return self.manifest["holdout"] is not None

    @property
    def baseline(self) -> str:
        """The method that the others are compared with."""
        return self.reporting.baseline or self.methods[0]

    def _check(self) -> None:
        """Mark as ``wrong`` each answer that contradicts its own claim or what is known of the instance."""
        runs = self.runs
        specs: dict[str, Any] = {
            name: {} if self.held_out else entry["spec"] for name, entry in self.manifest["instances"].items()
        }
        best = runs["instance"].map({name: spec.get("best") for name, spec in specs.items()}).astype(float)
        floors = {name: spec.get("best" if spec.get("proved") else "lower_bound") for name, spec in specs.items()}
        floor = runs["instance"].map(floors).astype(float)
        value, bound = runs["objective"], runs["lower_bound"]
        slack = self.reporting.tolerance * np.fmax(np.fmin(value.abs(), best.abs()), 1.0)
        bare_claim = (runs["status"] == "optimal") & bound.isna()
        faults = {
            "The objective that it claims is better than its answer's.": runs["claimed"] < value - slack,
            "Its lower bound is above a known answer's value.": bound > np.fmin(best, value) + slack,
            "It calls an answer optimal that is worse than the best known.": bare_claim & (value > best + slack),
            "Its objective is below the instance's proved bound.": value < floor - slack,
        }
        for message, faulty in faults.items():
            runs.loc[faulty, ["status", "message"]] = ["wrong", message]
        runs["gap"] = [np.nan if np.isnan(v + b) else relative_gap(v, b) for v, b in zip(value, bound, strict=True)]
        runs["excess"] = value - best
        reached = (value <= best + slack) & (runs["status"] != "wrong")
        runs["hit"] = reached.astype(float).where(best.notna() & ~runs["status"].isin(["pending", "skipped"]))

    def values(self, column: str) -> pd.Series:
        """A column of ``runs`` as comparisons count it: a time-out takes its limit, and a wrong answer has no value."""
        runs = self.runs
        values = runs[check_choice("column", column, list(runs.select_dtypes(["number", "bool"])))].astype(float)
        if column in _TIMES and column != "predict_seconds":
            stopped = runs["status"].isin(["overrun"] if self.held_out else TIMED_OUT)
            limit = runs["time_limit"].fillna(self.manifest["protocol"].get("kill_after", np.nan))
            values = values.mask(stopped & limit.notna(), limit)
        return values if column == "hit" else values.mask(runs["status"] == "wrong")

    def by_pair(self, values: pd.Series, how: Any = "mean") -> pd.DataFrame:
        """Instances by methods: ``values``, one for each run, combined over seeds and splits."""
        groups = values.groupby([self.runs["instance"], self.runs["method"]], sort=False)
        table = groups.mean(skipna=False) if how == "mean" else groups.agg(how)
        return table.unstack().reindex(index=self.instances, columns=self.methods)

    def table(self, column: str) -> pd.DataFrame:
        """Instances by methods: the mean of a column over seeds and splits. It is missing unless every run has one."""
        return self.by_pair(self.values(column))

    def ratios(self, baseline: str | None = None, column: str = "cpu_seconds") -> pd.Series:
        """For each method, the geometric mean of its value over the baseline's, on the instances that both have."""
        table = self.table(column)
        baseline = check_choice("baseline", baseline or self.baseline, self.methods)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.exp(np.log(table.div(table[baseline], axis=0)).mean())

    def solved_seconds(self) -> pd.DataFrame:
        """CPU seconds, with a row for each instance and seed and a column for each method; NaN where it did not solve.

        Solved means proved if any run has a proof, and otherwise that the run ended by itself with an answer.
        """
        runs = self.runs[~self.runs["status"].isin(["pending", "skipped"])]
        proved = runs["status"].isin(PROVED)
        solved = proved if proved.any() else ~runs["status"].isin([*FAILED, *TIMED_OUT, "wrong"])
        seconds = runs["cpu_seconds"].where(solved).groupby([runs["instance"], runs["seed"], runs["method"]]).mean()
        table = seconds.unstack()
        return table[[method for method in self.methods if method in table]]

    def histories(self) -> dict[str, list[Any]]:
        """For each method that gives bounds, each run's ``(seconds, best value, bound)`` as its search went on."""
        runs = self.runs[~self.runs["status"].isin(["pending", "skipped"])]
        bounded = set(runs.loc[np.isfinite(runs["lower_bound"]), "method"])
        found: dict[str, list[Any]] = {method: [] for method in self.methods if method in bounded}
        for run in runs[runs["method"].isin(bounded)].itertuples():
            ending = [(run.wall_seconds, run.objective, run.lower_bound)] if run.wall_seconds >= 0 else []
            history = run.history if isinstance(run.history, list) else ending
            found[run.method].append([] if run.status == "wrong" else history)
        return found

    def predictions(self, instance: str, method: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, and a matrix of its predicted classes with a row for each seed and repeat.

        Classes are positions in the manifest's ``classes``, and -1 stands for a row that was not predicted.
        """
        entry = self.manifest["instances"][check_choice("instance", instance, self.instances)]
        if "truth" not in entry:
            raise InvalidInputError("No predictions were kept; set keep_predictions = true under [holdout].")
        truth, seeds = unpack(entry["truth"]), self.manifest["seeds"]
        folds = unpack(entry["folds"]).reshape(-1, len(truth))
        predicted = np.full((len(seeds), *folds.shape), -1)
        pair = (self.runs["instance"] == instance) & (
            self.runs["method"] == check_choice("method", method, self.methods)
        )
        for seed, repeat, fold, text in self.runs.loc[pair, ["seed", "repeat", "fold", "predictions"]].dropna().values:
            predicted[seeds.index(seed), int(repeat), folds[int(repeat)] == fold] = unpack(text)
        return truth, predicted.reshape(-1, len(truth))

    def summary(self) -> str:
        """The main tables, as Markdown."""
        from optclass.experiments.summary import summarize

        return summarize(self).markdown()

    def _repr_markdown_(self) -> str:
        return self.summary()
