import pytest

from optclass import InvalidInputError
from optclass.experiments import read_suite
from optclass.experiments.suite import built_in_suites
from optclass.io.settings import build, resolve

ONE = '[[instances]]\nsklearn = "iris"\n[[methods]]\n'


def test_each_makes_a_copy_for_every_combination(write_suite):
    suite = read_suite(
        write_suite("""
        [[instances]]
        each = { sklearn = ["iris", "wine"], params = { n_prototypes = [3, 4] } }
        params = { metric = "cityblock" }
        [[methods]]
        name = "on {solver}"
        each.params.solver = ["highs", "scip"]
    """)
    )
    assert [instance.name for instance in suite.instances] == [
        f"{name} n_prototypes={k}" for name in ("iris", "wine") for k in (3, 4)
    ]
    assert suite.instances[1].params == {"metric": "cityblock", "n_prototypes": 4}
    assert [method.name for method in suite.methods] == ["on highs", "on scip"]


def test_instance_files_keep_their_best_value_only_while_the_problem_is_the_same(write_suite):
    path = write_suite("""
        [[instances]]
        instance = "i-*.toml"
        time_limit = 3
        [[instances]]
        instance = "i-1.toml"
        name = "other"
        params = { objective = "minimax" }
        [[methods]]
    """)
    for number in 1, 2:
        text = f'format = 1\nsklearn = "iris"\nbest = {number}\nproved = true\nparams = {{ gauge = "l1" }}'
        (path.parent / f"i-{number}.toml").write_text(text)
    first, second, other = read_suite(path).instances
    assert (first.name, first.best, first.time_limit, second.best) == ("i-1", 1, 3, 2)
    assert (other.best, other.proved, other.params) == (None, False, {"gauge": "l1", "objective": "minimax"})
    assert read_suite(path.parent / "i-2.toml").instances[0].best == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[methods]]", "no instances"),
        ('[[instances]]\nsklearn = "iris"', "no methods"),
        ("time_limit = ", "not TOML"),
        ("timelimit = 1\n" + ONE, "unknown key 'timelimit'. Did you mean 'time_limit'"),
        ('time_limit = "1"\n' + ONE, "time_limit is '1'; give a number"),
        ("time_limit = -1\n" + ONE, "time_limit is -1"),
        ("seeds = [1, 1]\n" + ONE, "1 stands for 2 seeds"),
        ("seeds = 1\n" + ONE, "give a list"),
        (ONE + "[[methods]]", "'optclass' stands for 2 methods"),
        (ONE + 'estimator = "a:b"\nfunction = "a:c"', r"\[\[methods\]\] 1: Both"),
        (ONE + 'name = "{k}"\neach.params.j = [1]', "can use only j"),
        (ONE + "each.params.j = 1", "each.params.j is 1"),
        (ONE + '[report]\nbaseline = "x"', "Unknown baseline 'x'"),
        (ONE + "[holdout]\nfolds = 1", "folds is 1"),
        ('[instances]\nsklearn = "iris"', "double brackets"),
        ('[[instances]]\ninstance = "none.toml"', "no instance file matches"),
    ],
)
def test_a_bad_suite_is_refused_with_the_cause(write_suite, text, words):
    with pytest.raises(InvalidInputError, match=words):
        read_suite(write_suite(text))


def test_an_unknown_suite_lists_the_built_in_ones():
    with pytest.raises(InvalidInputError, match="classifiers"):
        read_suite("no such suite")


@pytest.mark.parametrize("name", built_in_suites())
def test_every_built_in_suite_names_things_that_exist(name):
    suite = read_suite(name)
    paths = [suite.report.hook, *suite.protocol.measures.values()]
    for method in suite.methods:
        if not method.requires:
            paths += [method.estimator, method.function]
            build([method.params, method.args, method.prepare])
    assert all(callable(resolve(path)) for path in paths if path)
    assert all(isinstance(instance.parameters(), dict) for instance in suite.instances)
