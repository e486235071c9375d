import numpy as np
import pytest

from optclass import InvalidInputError
from optclass.experiments import Results, run_suite


def says(name, answer, only="*"):
    return f'[[methods]]\nname = "{name}"\nfunction = "own:says"\nonly = ["{only}"]\nparams = {{ {answer} }}\n'


@pytest.fixture(scope="module")
def results(write_suite):
    proof = 'status = "optimal", objective = 5.0, lower_bound = 5.0, true = 5.0'
    suite = write_suite(
        'time_limit = 8\n[[instances]]\nname = "a"\ngenerator = "gaussian"\nbest = 5\nproved = true\n'
        '[[instances]]\nname = "b"\ngenerator = "gaussian"\ntime_limit = 32\n'
        + says("fast", f"{proof}, fit_seconds = 2")
        + says("only a", f"{proof}, fit_seconds = 1", only="a")
        + says("slow", 'status = "time_limit", true = 8.0, lower_bound = 2.0, fit_seconds = 99')
        + says("boasts", 'status = "optimal", objective = 5.0, true = 6.0')
        + says("bad bound", 'status = "time_limit", true = 7.0, lower_bound = 6.0')
        + says("false proof", 'status = "optimal", true = 6.0')
        + says("too good", "objective = 4.0")
        + says("modest", "objective = 9.0, true = 5.0")
    )
    return run_suite(suite, suite.parent / "out")


def test_ratios_are_geometric_means_with_a_time_out_counted_as_its_limit(results):
    ratios = results.ratios()
    assert ratios[["fast", "only a", "slow"]].tolist() == pytest.approx([1, 1 / 2, np.sqrt(8 / 2 * 32 / 2)])
    assert results.ratios("only a")["slow"] == pytest.approx(8)
    assert "| a | 2.00 | 1.00 | \\> 8.00 |" in results.summary()


def test_the_objective_is_the_answers_and_not_the_claim(results):
    runs = results.runs.set_index(["instance", "method"])
    assert runs.loc[("b", "modest"), ["objective", "claimed", "status"]].tolist() == [5, 9, "done"]
    assert runs.loc[("a", "slow"), ["gap", "excess", "hit"]].tolist() == [0.75, 3, 0]
    assert runs.loc[("a", "fast"), "hit"] == 1
    assert "objectives are their own: too good" in results.summary()


def test_an_answer_that_contradicts_itself_or_the_instance_is_wrong_and_earns_no_time(results):
    wrong = results.runs.query("status == 'wrong'")
    assert list(zip(wrong["instance"], wrong["method"], strict=True)) == [
        *(("a", method) for method in ("boasts", "bad bound", "false proof", "too good")),
        *(("b", method) for method in ("boasts", "bad bound", "false proof")),
    ]
    assert np.isnan(results.ratios()["boasts"])
    assert results.solved_seconds().notna().sum().to_dict() == dict.fromkeys(results.methods, 0) | {
        "fast": 2,
        "only a": 1,
    }


def test_a_folder_without_results_or_with_newer_ones_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="holds no results"):
        Results(tmp_path)
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(InvalidInputError, match="Upgrade"):
        Results(tmp_path)
