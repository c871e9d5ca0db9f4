"""`host_test` and `test.sources: false`: what a job can prove without taking a card."""

import pytest
from support.cards import FakeHost
from support.repo import Repo

# Each of its lines that starts with "case" is a test, which fails if the line holds WRONG.
UNIT = r"""
echo "host $1 [$ASCEND_RT_VISIBLE_DEVICES]" >> "$LOG"
test -f "out/lib$1.so" || exit 1
{
    echo '<testsuite>'
    grep -h ^case "unit/$1"/* | while read -r _ name word; do
        echo "<testcase classname='unit' name='$name'>$([ -z "$word" ] || echo '<failure message="off"/>')</testcase>"
    done
    echo '</testsuite>'
} > "$2"
"""


@pytest.fixture
def ops(tmp_path):
    """`add` has host tests and `mul` has none. `ran()` gives the steps that have run since it was last called."""
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    log = tmp_path / "steps"
    repo.env |= FakeHost(tmp_path / "host", cards=1).env
    repo.configure(pools={"cpu": {"device": "ascend"}})
    repo.configure(targets={"a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu"}})
    check = f'echo "card $1" >> "$LOG"; [ ! -e unit ] || exit 1\n{(repo.root / "check.sh").read_text()}'
    repo.write({"check.sh": check, "unit/framework/run.sh": UNIT, "unit/add/cases": "case tiling\n"})
    repo.set_step("host_test", run="sh unit/framework/run.sh {op} {junit}", tests=["unit/{op}", "unit/framework"])
    for step in ("test", "host_test"):
        repo.set_step(step, env={"LOG": str(log)})
    repo.commit()

    def ran():
        steps = sorted(log.read_text().splitlines()) if log.exists() else []
        log.unlink(missing_ok=True)
        return steps

    repo.ran = ran
    return repo


def selected(repo):
    return {job["op"]: job["host_only"] for job in repo.plan("--changed")["jobs"]}


def test_host_tests_come_first_and_a_failure_there_takes_no_card(ops):
    run = ops.npuci("ci").expect(0)
    assert ops.ran() == ["card add", "card mul", "host add []"]
    assert run.jobs["add", "a2"]["tests"]["passed"] == 2

    ops.append("unit/add/cases", "case shapes")
    assert ops.npuci("ci").expect(0).jobs["add", "a2"]["tests"]["passed"] == 3
    assert ops.ran() == ["host add []"]

    ops.append("unit/add/cases", "case limits WRONG")
    ops.append(ops.kernel("add"))
    job = ops.npuci("ci", "--changed").expect(1).job
    assert (job["status"], job["card"], list(job["logs"])) == ("failed", "", [])
    assert ops.ran() == ["host add []"]


def test_a_change_that_reaches_only_host_tests_takes_no_card_though_nothing_is_cached(ops):
    ops.append("unit/framework/run.sh", "# edited")
    assert "took no card" in ops.npuci("ci", "--changed").expect(0).stdout
    assert ops.ran() == ["host add []"]
    ops.append(ops.kernel("mul"))
    assert selected(ops) == {"add": True, "mul": False}
    ops.append("build.sh", "# edited")
    assert selected(ops) == {"add": False, "mul": False}


def test_a_job_without_host_tests_is_still_built_if_its_build_reads_their_framework(ops):
    ops.write({"unit/framework/flags.sh": ""})
    ops.append("build.sh", "op=$1; . unit/framework/flags.sh")
    ops.commit()
    ops.append("unit/framework/flags.sh", "# edited")
    assert ops.npuci("ci", "--changed").expect(0).jobs["mul", "a2"]["build_only"]
    assert ops.ran() == ["host add []"]
    ops.append("unit/framework/flags.sh", '[ "$op" != mul ]')
    assert ops.npuci("ci", "--changed").expect(1).jobs["mul", "a2"]["status"] == "blocked"


def test_a_pass_of_the_host_tests_alone_does_not_mend_a_failure_on_the_card(ops):
    ops.append(ops.kernel("add"), "WRONG")
    ops.commit()
    ops.npuci("ci", "--ops", "add").expect(1)
    ops.append("unit/add/cases", "case shapes")
    assert "Fixed" not in ops.npuci("ci", "--changed").expect(0).stdout
    ops.npuci("ci", "--failed").expect(1)


def test_host_tests_pass_a_job_alone_only_if_it_is_not_meant_to_have_others(ops):
    ops.set_step("test", run="sh check.sh {op} {junit} {tests}")
    ops.git("rm", "-rq", "tests/add")
    assert ops.npuci("ci", "--ops", "add").expect(1).job["status"] == "untested"
    ops.set_step("test", run="")
    assert ops.npuci("ci", "--ops", "add").expect(0).job["tests"]["passed"] == 1
    assert not any(step.startswith("card") for step in ops.ran())


def test_host_tests_of_which_none_ran_are_no_pass_and_do_not_hide_the_card(ops):
    ops.write({"unit/add/cases": ""})
    ops.configure(allow_untested=["add"])
    assert ops.npuci("ci", "--ops", "add").expect(0).job["status"] == "untested"
    ops.append(ops.kernel("add"), "WRONG")
    assert ops.npuci("ci", "--ops", "add").expect(1).job["status"] == "failed"


def test_files_for_host_tests_that_nothing_runs_are_refused(ops):
    ops.set_step("host_test", run="")
    assert "nothing would run them" in ops.npuci("plan").expect(2).stderr


def test_without_sources_only_a_different_artifact_is_tested_again(ops):
    ops.set_step("test", sources=False)
    loader = "import glob\nglob.glob('*') or exit('Run build.sh')\n"
    ops.write({"CMakeLists.txt": "", "tests/add/loader.py": loader})
    ops.append("build.sh", 'echo "$PWD $(date -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" >> "out/lib$1.so"')
    ops.npuci("ci").expect(0)
    ops.ran()
    ops.append("build.sh", "# a comment")
    ops.append("CMakeLists.txt", "# a comment")
    ops.append(ops.kernel("mul"))
    run = ops.npuci("ci").expect(0)
    assert [(job["build"], job["reused"]) for job in run.jobs.values()] == [("built", True), ("built", False)]
    assert ops.ran() == ["card mul", "host add []"]


def test_a_wheel_that_is_packed_again_is_the_same_and_one_that_differs_is_reported(ops):
    pack = "touch -d @$((400000000 + $$ * 2)) out/*; python -m zipfile -c {op}.whl out"
    ops.set_step("build", run=f"sh build.sh {{op}} {{arch}}; {pack}", artifacts=["out/lib{op}.so", "{op}.whl"])
    ops.set_step("test", sources=False)
    ops.npuci("ci", "--ops", "mul").expect(0)
    ops.append("build.sh", "# a comment")
    assert ops.npuci("ci", "--ops", "mul").expect(0).job["reused"]
    assert "Two builds" not in ops.npuci("ci", "--ops", "mul", "--no-cache").expect(0).stdout
    ops.append("build.sh", 'echo $$ >> "out/lib$1.so"')
    assert not ops.npuci("ci", "--ops", "mul").expect(0).job["reused"]
    said = ops.npuci("ci", "--ops", "mul", "--no-cache").expect(0).stdout
    assert "Two builds of the same inputs differ in mul.whl, out/libmul.so" in said


def test_with_no_artifact_the_sources_still_count(ops):
    ops.set_step("build", run="", artifacts=[])
    read_the_source = "mkdir out; cat applications/*/{op}/*/*.asc >out/lib{op}.so"
    ops.set_step("test", sources=False, prepare=read_the_source)
    ops.npuci("ci", "--ops", "mul").expect(0)
    ops.append(ops.kernel("mul"), "WRONG")
    ops.npuci("ci", "--ops", "mul").expect(1)
