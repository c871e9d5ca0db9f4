"""Variants of an op's tests: each is a job, and all use the op's one build."""

import shlex

import pytest
from support.cards import FakeHost

SAYS_HOW = 'sh check.sh {op} {junit} && echo "size=$SIZE cards=$ASCEND_RT_VISIBLE_DEVICES" && printf "<%s>" {args}'
VARIANTS = {
    "plain": {},
    "wide": {"env": {"SIZE": "{size}"}, "args": "--n {n} 'two words; false'", "matrix": {"size": [200, 900], "n": 8}},
    "long": {"args": "--long", "when": "nightly"},
}


def logs(repo, run):
    reports = repo.root / "reports"
    paths = {op: job["logs"].get("test") for (op, _), job in run.jobs.items()}
    return {op: (reports / path).read_text() for op, path in paths.items() if path}


def names(repo, *flags):
    return {job["op"] for job in repo.plan(*flags)["jobs"]}


def test_each_variant_is_a_job_with_its_own_words_and_history_on_one_build(repo, tmp_path):
    repo.set_step("build", run=f"echo {{op}} >> {tmp_path}/builds; sh build.sh {{op}} {{arch}}")
    repo.set_step("test", run=SAYS_HOW)
    repo.configure(ops={"mul": {"variants": VARIANTS}})
    repo.commit()
    run = repo.npuci("ci", "--ops", "mul", "--no-cache").expect(0)
    assert logs(repo, run) == {
        "mul:plain": "size= cards=\n<>",
        "mul:wide-200-8": "size=200 cards=\n<--n><8><two words; false>",
        "mul:wide-900-8": "size=900 cards=\n<--n><8><two words; false>",
    }
    assert (tmp_path / "builds").read_text() == "mul\n"
    assert 'data-op="mul:wide-900-8"' in (repo.root / "reports/index.html").read_text()

    rerun = shlex.split(run.jobs["mul:wide-200-8", "atlas-a2"]["rerun"])
    assert repo.npuci(*rerun[rerun.index("ci") :]).expect(0).job["op"] == "mul:wide-200-8"


def test_one_variant_fails_alone_and_no_other_stands_in_for_it(project):
    project.set_step("test", run='python -m pytest {tests} --junitxml={junit} && [ "$SIZE" != 900 ] && echo {args}')
    project.configure(ops={"add": {"variants": VARIANTS}})
    for _ in range(2):
        run = project.npuci("ci", "--ops", "add", "--targets", "atlas-a2").expect(1)
        assert [op for (op, _), job in run.jobs.items() if job["status"] != "passed"] == ["add:wide-900-8"]
    assert project.npuci("ci", "--failed").expect(1).job["op"] == "add:wide-900-8"


def test_the_event_chooses_the_variants_and_no_event_leaves_an_op_without_a_job(repo):
    repo.configure(ops={"mul": {"variants": VARIANTS}, "add": {"variants": {"long": VARIANTS["long"]}}})
    repo.commit()
    by_day = {"mul:plain", "mul:wide-200-8", "mul:wide-900-8"}
    assert names(repo, "--event", "pull_request") == {"add", *by_day}
    assert names(repo, "--event", "nightly") == {"add:long", "mul:long", *by_day}
    assert names(repo, "--ops", "mul:long") == {"mul:long"}
    repo.append(repo.kernel("mul"))
    assert names(repo, "--changed") == by_day
    assert "Did you mean 'mul:long'" in repo.npuci("plan", "--ops", "mul:lung").expect(2).stderr


def test_a_target_that_no_variant_runs_on_keeps_the_plain_job(repo):
    repo.configure(ops={"add": {"variants": {"wide": {"targets": "atlas-a2"}}}})
    jobs = {(job["op"], job["target"]) for job in repo.plan("--ops", "add")["jobs"]}
    assert jobs == {("add:wide", "atlas-a2"), ("add", "ascend-950")}
    repo.configure(ops={"add": {"variants": {"wide": {"targets": "atlas-a3"}}}})
    assert "there is no target 'atlas-a3'" in repo.npuci("plan").expect(2).stderr


def test_a_variant_has_its_own_cards_and_timeout(repo, tmp_path):
    repo.env |= FakeHost(tmp_path / "host", cards=2).env
    repo.set_step("test", run=f"sleep $NAP; {SAYS_HOW}", env={"NAP": "0"})
    variants = {"pair": {"cards": 2}, "slow": {"timeout": 0.3, "env": {"NAP": "600"}}}
    repo.configure(ops={"mul": {"variants": variants}}, pools={"cpu": {"device": "ascend"}})
    run = repo.npuci("ci", "--ops", "mul").expect(1)
    assert "cards=0,1" in logs(repo, run)["mul:pair"]
    assert "0.3 s" in run.jobs["mul:slow", "atlas-a2"]["message"]


@pytest.mark.parametrize(
    ("variants", "said"),
    [
        ({"a": {"args": "'open"}}, "Close its quotes"),
        ({"a": {"matrix": {"n": [1, 2]}}}, "never uses its axis {n}"),
        ({"a": {"args": "{m}"}}, "no axis of its 'matrix'"),
        ({"a-1": {}, "a": {"args": "{n}", "matrix": {"n": [1]}}}, "two variants would be named 'a-1'"),
        ({"a": {"args": "-x"}}, "Write {args} in 'test.run'"),
        ({"a": {"when": "weekly"}}, "nightly"),
    ],
)
def test_a_mistake_in_a_variant_is_named(repo, variants, said):
    repo.set_step("test", run="sh check.sh {op} {junit}; echo done")
    repo.configure(ops={"mul": {"variants": variants}})
    assert said in repo.npuci("plan").expect(2).stderr
