"""A target's `matrix`, `env` and `build_only`."""

import pytest

from npuci.config.load import load_config

A2 = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu"}


def test_a_matrix_makes_a_target_of_each_combination(ops):
    target = (
        "{arch: arch22, soc: ascend910b, pool: cpu, matrix: {cann: [8.5.0, 9.1], py: 3.10}, image: 'c:{cann}-{py}'}"
    )
    pipeline = (ops.root / "pipeline.yaml").read_text()
    ops.write({"pipeline.yaml": pipeline.replace("targets:", f"targets:\n  a2: {target}")})
    targets = load_config(ops.root).pipeline.targets
    assert {name: target.image for name, target in targets.items()} == {
        "a2-8.5.0-3.10": "c:8.5.0-3.10",
        "a2-9.1-3.10": "c:9.1-3.10",
        "atlas-a2": None,
    }
    assert {job.target_name for job in ops.planned(targets=("a2",)).jobs} == {"a2-8.5.0-3.10", "a2-9.1-3.10"}


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"a": A2 | {"matrix": {"cann": []}}}, "needs one or more values"),
        ({"a": A2 | {"matrix": {"cann": ["1", "1"]}}}, "each listed once"),
        ({"a": A2 | {"matrix": {"op": ["1"]}}}, "{op} is already a placeholder"),
        ({"a": A2 | {"matrix": {"CANN": ["1"]}}}, "only a-z and _"),
        ({"a": A2 | {"matrix": {"cann": ["../x"]}}}, "Use only letters, digits"),
        ({"a": A2 | {"matrix": {axis: list("123456789") for axis in "abcdefghij"}}}, "the limit is 64"),
        ({"a": A2 | {"matrix": {"cann": ["1"]}, "image": "c:{can}"}}, "Did you mean 'cann'?"),
        ({"a": A2 | {"matrix": {"cann": ["1"]}}, "a-1": A2}, "a second target named 'a-1'"),
        ({"a": A2 | {"matrix": {"cann": ["1"]}, "pool": "cpu-{cann}"}}, "there is no pool 'cpu-1'"),
        ({"a": A2 | {"matrix": {"cann": ["1"]}}, "b": A2 | {"env": {"V": "{cann}"}}}, "'b' has no value for {cann}"),
        ({"a": A2 | {"matrix": {"cann": ["1", "2"]}, "env": {"V": "${cann}"}}}, "nothing uses the axis 'cann'"),
        ({"a": A2 | {"matrix": {"cann": "1", "py": "3"}, "image": "cann:{cann}"}}, "nothing uses the axis 'py'"),
    ],
)
def test_a_mistake_in_a_matrix_is_named(ops, targets, message):
    ops.configure(targets=targets)
    assert message in ops.mistake()


def test_a_build_only_target_is_not_selected_by_tests(ops):
    ops.configure(targets={"a2": A2, "arm": A2 | {"build_only": True}})
    assert [job.target_name for job in ops.after_editing("tests/test_relu.py").jobs] == ["a2"]
    assert [job.target_name for job in ops.after_editing("kernels/relu.py").jobs] == ["a2", "arm"]


def test_where_every_target_only_builds_no_test_needs_a_job(ops):
    ops.configure(targets={"arm": A2 | {"build_only": True}})
    ops.write({"tests/test_stray.py": ""})
    assert ops.chosen_by("tests/test_relu.py") == set()
    plan = ops.after_editing("tests/test_stray.py")
    assert (plan.uncovered, plan.notes) == ((), ())
