"""`known_failures`: what it excuses, what it never does, and how each report shows it."""

import json
import re
from xml.etree import ElementTree

import pytest
from support.cards import FakeHost

from npuci.config.load import load_config
from npuci.errors import UsageError
from npuci.execute import specs
from npuci.execute.environments.process import Ending
from npuci.execute.testing.evidence import Evidence
from npuci.execute.testing.verdict import judge
from npuci.results.known_failures import KnownFailure
from npuci.results.model import Case, Outcome

ENTRY = {"op": "add", "test": "*test_inf*", "reason": "driver bug 412"}
TESTS = "def test_inf(): assert 0, 'overflow'\ndef test_plain(): pass\n"
CRASH = "import os\ndef test_plain(): pass\ndef test_inf(): os.abort()\n"
PYTEST = "python -m pytest {tests} --junitxml={junit}"


def listed(repo, tests=TESTS, **entry):
    repo.write({"tests/add/test_add.py": tests})
    repo.configure(known_failures=[ENTRY | entry])
    return repo


def findings(job):
    return {finding["kind"]: finding["text"] for finding in job["findings"]}


def test_a_listed_failure_passes_is_shown_and_is_reused_only_while_its_entry_holds(project, tmp_path):
    first = listed(project, until="2999-01-01").commit()
    run = project.npuci("ci", env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "comment")}).expect(
        0
    )
    excuse = "driver bug 412 (until 2999-01-01)"
    assert run.job["known_failures"] == [{"test": "tests.add.test_add::test_inf", "reason": excuse}]
    assert "1 passed, 1 known to fail" in run.stdout
    reports = project.root / "reports"
    pages = (path.read_text() for path in (reports / "index.html", reports / "ops/add.html", tmp_path / "comment"))
    assert all("Known failure" in text and f"test_inf: {excuse}" in text for text in (run.stdout, *pages))
    junit = ElementTree.parse(reports / "latest/junit.xml")
    assert (junit.getroot().get("failures"), excuse in junit.find(".//skipped").get("message")) == ("0", True)
    again = project.npuci("ci").expect(0).job
    assert (again["reused"], again["known_failures"]) == (True, run.job["known_failures"])

    project.git("checkout", "-qb", "topic")
    project.configure(known_failures=[])
    run = project.npuci("ci", "--changed").expect(1)
    assert (list(findings(run.job)), run.job["failing_since"]["commit"]) == (["failing"], first)
    assert f"main:  failing since {first[:10]}" in run.stdout


def test_a_stored_pass_ends_on_the_day_after_until_with_no_file_changed(one_op, tmp_path):
    listed(one_op, until="2999-01-01").commit()
    one_op.npuci("ci").expect(0)
    for day, status in ((1, 0), (2, 1)):
        clock = f"""
            import datetime, sys
            from unittest.mock import Mock
            from npuci.run.graph import known_failures
            from npuci.cli import main
            known_failures.datetime = Mock(now=lambda zone: datetime.datetime(2999, 1, {day}))
            sys.exit(main())
        """
        one_op.write({f"../day{day}.py": clock})
        job = one_op.npuci("ci", program=f"day{day}", env={"PYTHONPATH": str(tmp_path)}).expect(status).job
    assert findings(job)["expired"] == "*test_inf* was excused until 2999-01-01: driver bug 412"


def test_nights_on_a_gated_card(one_op, tmp_path):
    def night(status):
        job = one_op.npuci("nightly").expect(status).job
        summary = json.loads((one_op.root / "reports/latest/nightly.json").read_text())
        return job, [group for group, entries in summary.items() if entries and isinstance(entries, list)]

    one_op.env |= FakeHost(tmp_path / "host", cards=1).env
    targets = {name: target | {"gate": "emulator"} for name, target in one_op.pipeline["targets"].items()}
    one_op.configure(targets=targets, pools={"cpu": {"device": "ascend"}})
    first = listed(one_op).commit()
    job, groups = night(0)
    assert (job["gate"], job["card"], groups) == ("passed", "0", ["known_failures"])

    listed(one_op, until="2020-01-01").commit()
    job, groups = night(1)
    assert (job["failing_since"]["commit"], groups) == (first, ["expired", "still_failing"])

    listed(one_op, TESTS.replace("assert 0", "assert 1")).commit()
    assert night(0)[1] == ["fixed", "passes_again"]


def test_an_unlisted_failure_still_fails_beside_a_known_one_and_a_misspelt_entry_is_named(one_op):
    listed(one_op, TESTS + "def test_nan(): assert 0\n")
    one_op.configure(
        known_failures=[ENTRY, ENTRY | {"test": "test_nann"}, ENTRY | {"test": "*", "target": "ascend-950"}]
    )
    run = one_op.npuci("ci").expect(1)
    assert run.job["message"].startswith("tests.add.test_add::test_nan")
    assert list(findings(run.job)) == ["newly-failing", "known-failure"]
    assert "lists 'test_nann', which is none of the tests that ran" in run.stdout


@pytest.mark.parametrize(
    ("tests", "command", "flags", "status"),
    [
        pytest.param(CRASH + "def test_later(): pass\n", PYTEST, (), 0, id="a crash that hid nothing"),
        pytest.param("import absent\n", PYTEST, (), 1, id="a file that cannot be collected"),
        pytest.param(TESTS, f"{PYTEST} -x", (), 1, id="pytest stops at it"),
        pytest.param(TESTS, f"{PYTEST}\ntrue", (), 0, id="a later line passes"),
        pytest.param(CRASH, f"{PYTEST}\nfalse", (), 1, id="a later line fails"),
        pytest.param(TESTS, PYTEST, ("--fail-fast",), 0, id="fail-fast goes on past it"),
        pytest.param(TESTS + "def test_nan(): assert 0\n", PYTEST, ("--fail-fast",), 1, id="and finds what follows"),
    ],
)
def test_nothing_is_excused_that_kept_other_tests_from_running(one_op, tests, command, flags, status):
    listed(one_op, tests, test="*test_inf*" if "test_nan" in tests else "*").set_step("test", run=command)
    job = one_op.npuci("ci", *flags).expect(status).job
    assert bool(job["known_failures"]) == (status == 0 or "test_nan" in tests)
    if job["known_failures"]:
        assert job["tests"]["passed"] == tests.count("pass")


SHARED_FIXTURE = "import os, pytest\n@pytest.fixture(scope='{}', autouse=True)\ndef pool():\n    yield\n    {}\n"
LAST_FAILS = "def test_plain(): pass\ndef test_inf(): assert 0\n"


@pytest.mark.parametrize(
    ("conftest", "status"),
    [
        (SHARED_FIXTURE.format("session", "assert 0, 'memory leaked'"), "failed"),
        (SHARED_FIXTURE.format("module", "os.abort()"), "failed"),
        (SHARED_FIXTURE.format("session", "pass"), "passed"),
        (SHARED_FIXTURE.format("function", "assert 'inf' not in os.environ['PYTEST_CURRENT_TEST']"), "passed"),
        ("def pytest_sessionfinish(session): session.exitstatus = 1\n", "failed"),
        ("import atexit, os\natexit.register(os._exit, 1)\n", "failed"),
        ("import pytest\ndef pytest_runtest_setup(item): 'inf' in item.name or pytest.skip('no card')\n", "untested"),
    ],
)
def test_an_entry_excuses_its_test_and_nothing_else_that_goes_wrong(project, conftest, status):
    listed(project, LAST_FAILS).write({"tests/add/conftest.py": conftest})
    assert project.npuci("ci").job["status"] == status


def test_a_failed_build_is_never_excused(repo):
    repo.configure(known_failures=[{"op": "*", "test": "*", "reason": "all of it"}])
    repo.append(repo.kernel("add"), "WRONG")
    repo.append(repo.kernel("mul"), "#error typo")
    jobs = repo.npuci("ci", "--targets", "atlas-a2").expect(1).jobs
    assert {op: job["status"] for (op, _), job in jobs.items()} == {"add": "passed", "mul": "blocked"}


def status_of(command, ending, *, cases=(), output="", kind="asc-cmake"):
    names = dict.fromkeys(("op", "arch", "soc", "npu_arch", "image", "files", "artifacts"), "")
    rules = {"max_skipped": 0.5, "require": (), "forbid": (), "known_failures": (KnownFailure("*", "*", "a bug"),)}
    spec = specs.TestSpec(
        **names, **rules, kind=kind, device="none", command=command, values={}, env={}, timeout=9, reuse=False
    )
    return judge(spec, Evidence(list(cases), ending=ending, structured=bool(cases)), output, False, {}).status


@pytest.mark.parametrize(
    ("command", "ending", "outcome", "status"),
    [
        ("cd build && ctest --output-junit {junit}\n", Ending(8), "failed", "passed"),
        ("ctest --output-junit {junit} || true\n./more", Ending(0), "failed", "passed"),
        ("ctest --output-junit {junit}\n./more", Ending(8), "failed", "failed"),
        ("./a {junit} && ./b {junit}", Ending(1), "failed", "failed"),
        ("./tests {junit}", Ending(139), "failed", "failed"),
        ("./tests {junit}", Ending(1, timed_out=True), "failed", "failed"),
        ("ctest --output-junit {junit}", Ending(8), "error", "failed"),
    ],
)
def test_another_programs_report_is_excused_only_if_the_command_ran_to_its_end(command, ending, outcome, status):
    assert status_of(command, ending, cases=[Case("Add", "Inf", Outcome(outcome))]) == status


GTEST = "[ RUN      ] Add.Inf\n[  FAILED  ] Add.Inf (1 ms)\n"


@pytest.mark.parametrize(
    ("kind", "printed", "exit_status", "status"),
    [
        ("asc-cmake", "inf: FAILED\nplain: PASSED", 0, "passed"),
        ("asc-cmake", "inf: FAILED\npassed: 0, failed: 1", 1, "passed"),
        ("asc-cmake", "inf: FAILED", 1, "failed"),
        ("asc-cmake", "inf: FAILED\nACL error 507015", 0, "failed"),
        ("asc-cmake", "plain: PASSED", 139, "failed"),
        ("cann-ops", GTEST + "[==========] 1 test from 1 test suite ran.", 1, "passed"),
        ("cann-ops", GTEST + "[ RUN      ] Add.Next", 1, "failed"),
    ],
)
def test_printed_verdicts_are_excused_only_if_the_program_finished(kind, printed, exit_status, status):
    output = f"npuci: start unit tests\n{printed}\nnpuci: exit status {exit_status}\n"
    assert status_of("marked a\nexit $failed", Ending(min(exit_status, 1)), output=output, kind=kind) == status


@pytest.mark.parametrize(
    ("pattern", "is_named"),
    [
        ("test_inf", True),
        ("test_inf[0.5-fp16]", True),
        ("test_inf[*-fp16]", True),
        ("Wide::test_inf", True),
        ("Wide.test_inf", True),
        ("tests/add/test_add.py::Wide::test_inf[0.5-fp16]", True),
        ("tests.add.test_add.Wide::test_inf[0.5-fp16]", True),
        ("test_add.py::*", True),
        ("test_in", False),
        ("inf", False),
        ("test_inf[0.5-fp32]", False),
        ("Narrow::test_inf", False),
    ],
)
def test_the_ways_to_name_a_test(pattern, is_named):
    assert KnownFailure("add", pattern, "").names("tests.add.test_add.Wide", "test_inf[0.5-fp16]") == is_named


@pytest.mark.parametrize(
    ("entry", "words"),
    [({"target": "atlas-a3"}, "Did you mean 'atlas-a2'?"), ({"until": "soon"}, "date"), ({"reason": " "}, "reason")],
)
def test_a_wrong_entry_is_refused_with_its_line(one_op, entry, words):
    with pytest.raises(UsageError, match=rf"pipeline.yaml:\d+: .*{re.escape(words)}"):
        load_config(listed(one_op, **entry).root)


def test_a_job_with_a_known_failure_can_be_split_and_compared(one_op):
    benchmark = "def test_speed(npu_benchmark): npu_benchmark(lambda: sum(range(2000)))\n"
    listed(one_op, TESTS + benchmark).set_step("test", shards=2)
    one_op.configure(performance={"rounds": 2, "gate": "never"})
    base = one_op.commit()
    one_op.append(one_op.kernel("add"))
    for flags in ((), ("--compare", "--base", base)):
        job = one_op.npuci("ci", *flags).expect(0).job
        assert (job["tests"]["passed"], len(job["known_failures"])) == (2, 1)
        assert not any("ot compared" in note for note in job["notes"])
