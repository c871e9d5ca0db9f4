import pytest
from support.repo import Repo

from npuci.evidence.junit import read_junit
from npuci.history.store import History

PASSING = '<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>'
FAILING = '<testsuites><testsuite><testcase name="a"><failure message="wrong"/></testcase></testsuite></testsuites>'
SKIPPED = '<testsuite><testcase name="a"><skipped message="no card"/></testcase></testsuite>'
PROFILE = "Name,Duration(us)\nadd,3.5\n"

BENCHMARK = """
import sys
import types
from pathlib import Path


def test_speed(npu_benchmark, monkeypatch):
    milliseconds = 2 if "SLOW" in Path("out/libadd.so").read_text() else 1
    event = types.SimpleNamespace(record=lambda: None, elapsed_time=lambda end: milliseconds)
    npu = types.SimpleNamespace(is_available=lambda: True, synchronize=lambda: None, Event=lambda **_: event)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(npu=npu))
    npu_benchmark(lambda: None)
"""


@pytest.fixture
def folder(tmp_path):
    """No git and no pipeline.yaml."""
    return Repo(tmp_path / "plain")


def test_a_folder_gives_a_job_for_each_file_and_takes_in_profiles(folder):
    folder.write(
        {
            "a/junit.xml": PASSING,
            "a/prof/kernel_details.csv": PROFILE,
            "算子/junit.xml": FAILING,
            "coverage.xml": "<coverage/>",
        }
    )
    for _ in range(2):  # the second import must not take in the first one's output
        done = folder.npuci("report", "--junit", ".").expect(1)
    assert {job["op"]: job["tests"] for job in done.summary["jobs"]} == {
        "a/junit": {"passed": 1, "failed": 0, "error": 0, "skipped": 1},
        "算子/junit": {"passed": 0, "failed": 1, "error": 0, "skipped": 0},
    }
    assert "coverage.xml is not a test report" in done.stdout
    assert "3.5 µs" in (folder.root / "reports/ops/a%2Fjunit.html").read_text()
    assert [case.name for case in read_junit(folder.root / "reports/latest/junit.xml")] == ["a", "b", "add", "a"]


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        ({"in/good.xml": PASSING, "in/cut.xml": PASSING[:-5]}, 2, "cut.xml: truncated"),
        ({"in/good.xml": PASSING, "in/page.xml": "<html/>"}, 2, "page.xml: not JUnit"),
        ({"in/skips.xml": SKIPPED}, 1, "Every test was skipped"),
        ({"in/notes.txt": ""}, 1, "no JUnit XML"),
        ({"in/kernel_details.csv": PROFILE}, 1, "no JUnit XML"),
        ({}, 2, "no such file"),
    ],
)
def test_nothing_short_of_a_pass_is_green(folder, files, status, words):
    folder.write(files | {"reports/latest/summary.json": '{"verdict": "passed"}'})
    done = folder.npuci("report", "--junit", "in").expect(status)
    assert words in done.output
    assert done.summary["verdict"] != "passed"


@pytest.mark.parametrize("ending", ["/junit.xml", ""])
def test_a_file_never_takes_the_row_of_another_of_its_name(folder, ending):
    folder.write({"add/junit.xml": FAILING, "mul/junit.xml": PASSING})
    for _ in range(2):
        assert folder.npuci("report", "--junit", f"add{ending}").expect(1).job["op"] == "junit"
        assert folder.npuci("report", "--junit", f"mul{ending}").expect(0).job["op"] == "mul/junit"
    index = (folder.root / "reports/index.html").read_text()
    assert 'data-kinds="fixed"' not in index
    assert 'data-op="junit"' in index
    assert 'data-op="mul/junit"' in index


def test_a_file_keeps_its_row_however_it_is_imported(folder):
    folder.write({"build/add/junit.xml": PASSING})
    for path in ("build", "build/add/junit.xml"):
        assert folder.npuci("report", "--junit", path).expect(0).job["op"] == "add/junit"


def test_tests_of_one_name_in_two_files_are_told_apart(folder):
    folder.write({"out/ut.xml": FAILING, "out/st.xml": PASSING})
    folder.npuci("report", "--junit", "out", "--op", "add").expect(1)
    assert [case.id for case in read_junit(folder.root / "reports/latest/junit.xml")] == ["st::a", "b", "ut::a"]


def test_an_unset_variable_is_no_pass(folder):
    assert "--junit is empty" in folder.npuci("report", "--junit").expect(2).stderr


def test_imports_never_move_the_baseline_of_a_real_target(repo):
    repo.write({"one.xml": PASSING, "two.xml": PASSING})
    repo.npuci("report", "--junit", "one.xml").expect(0)
    done = repo.npuci("report", "--junit=one.xml", "--junit=two.xml", "--op=add", "--target=atlas-a2").expect(0)
    assert (done.job["arch"], done.job["tests"]["passed"]) == ("arch22", 2)
    with History.open(repo.root / "reports/history.sqlite3") as history:
        assert [run.info.baseline for run in history.runs()] == [False, True]
    (repo.root / "reports/ops/add.html").unlink()
    assert repo.npuci("report").expect(0).summary == done.summary
    assert (repo.root / "reports/ops/add.html").exists()


def test_compare_fails_a_slower_kernel(one_op):
    one_op.write({"tests/add/test_add.py": BENCHMARK})
    one_op.configure(performance={"rounds": 3})
    one_op.commit()
    one_op.git("switch", "-qc", "change")
    one_op.append(one_op.kernel("add"), "// SLOW")
    done = one_op.npuci("ci", "--changed", "--compare").expect(1)
    assert "test_speed: 1 ms → 2 ms (+100%)" in done.job["message"]
    assert "+100%" in (one_op.root / "reports/ops/add.html").read_text()
