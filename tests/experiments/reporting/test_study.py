import io
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas
from scipy import stats

from optclass.experiments import read_suite, run_suite
from optclass.experiments.reporting import study
from optclass.experiments.reporting.document import Figure, Report, ReportTable
from optclass.io.instances import Instance


def study_of(results):
    document = Report("study")
    study.report(results, document)
    tables = {part.name: part.frame for part in document.parts if isinstance(part, ReportTable)}
    return tables, {part.name: part for part in document.parts if isinstance(part, Figure)}


@pytest.fixture
def small(tmp_path):
    """Runs part of the study, with one added estimator, on bundled sets."""
    suite = read_suite("study").extended(["sklearn.naive_bayes:GaussianNB"])
    sets = [Instance(name, sklearn=name) for name in ("iris", "wine", "breast_cancer")]
    suite = replace(suite, instances=sets, holdout=replace(suite.holdout, repeats=2))
    return lambda **chosen: run_suite(suite, tmp_path, **chosen)


def test_the_tables_and_figures_follow_from_the_runs(small):
    results = small(methods=["NB E[WF]5", "NB MDL", "AODE E[WF]5", "GaussianNB"])
    tables, figures = study_of(results)
    accuracy = 100 * results.table("accuracy").dropna(axis=1)
    means = tables["study-mean-accuracy"]
    assert means.loc["AODE", "EF5"] == pytest.approx(accuracy["AODE EF5"].mean())
    assert means.loc["GaussianNB"].tolist() == pytest.approx([accuracy["GaussianNB"].mean()] * 3)
    assert means.isna().to_numpy().sum() == 1
    expected = stats.friedmanchisquare(*accuracy[["NB EW5", "NB EF5", "NB MDL"]].round(9).T.to_numpy())
    assert tables["study-tests-of-discretizers"].loc["NB", "Friedman p"] == pytest.approx(expected.pvalue)
    assert tables["study-ranks-of-classifiers"].sum(axis=1).tolist() == pytest.approx([6, 6, 3])
    parts = tables["study-bias-variance"]
    assert (parts["bias"] + parts["variance"]).tolist() == pytest.approx((1 - accuracy.mean() / 100).tolist(), abs=1e-4)
    assert "study-beside-the-paper" not in tables
    for name in "mean-accuracy-lines", "radar-mdl", "critical-difference-nb", "bias-variance-aode":
        part, canvas = figures[f"study-{name}"], Canvas()
        assert part.draw(canvas.add_subplot(polar=part.polar)).has_data()
        canvas.savefig(io.BytesIO(), format="png", dpi=30)


def test_one_added_method_on_one_set_gets_its_means_and_no_tests(small):
    tables, _ = study_of(small(methods=["GaussianNB"], instances=["iris"]))
    assert list(tables) == ["study-mean-accuracy", "study-bias-variance"]


def test_seeds_count_as_no_repeats_and_one_repeat_gives_no_bias(tmp_path):
    def tables(seeds, repeats):
        suite = replace(read_suite("study"), instances=[Instance("iris", sklearn="iris")], seeds=seeds)
        suite = replace(suite, holdout=replace(suite.holdout, repeats=repeats))
        return study_of(run_suite(suite, tmp_path, methods=["NB EW5"]))[0]

    pd.testing.assert_frame_equal(tables([0, 1], 2)["study-bias-variance"], tables([0], 2)["study-bias-variance"])
    assert "study-bias-variance" not in tables([0, 1], 1)


def test_the_study_has_the_reference_means(shared, tmp_path):
    suite = read_suite("study").extended(folds=shared / "reference" / "folds.json")
    results = run_suite(suite, tmp_path, instances=["balance-scale", "breast-w", "glass", "wine"])
    reference = pd.read_csv(shared / "reference" / "study_accuracy.csv").query("discretizer_fit == 'train'")
    tables, _ = study_of(results)
    for ours, theirs in ("nb", "NB"), ("aode", "AODE"), ("haode", "HAODE_standardized"):
        found = tables[f"study-accuracy-{ours}"]
        expected = reference[reference["classifier"] == theirs].pivot(
            index="data", columns="discretizer", values="accuracy"
        )
        assert found.to_numpy() == pytest.approx(expected.loc[found.index, found.columns].to_numpy(), abs=5.1e-5)
