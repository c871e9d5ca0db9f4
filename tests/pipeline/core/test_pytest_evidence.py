"""What pytest's exit status and report leave unsaid: lost failures, hidden tests and output that died with it."""

import html

import pytest
from support.repo import Repo

from npuci.evidence.junit import read_junit
from npuci_pytest.selection import former_ids

PASSES = "def test_first(): pass\n"
PYTEST = "python -m pytest {tests} --junitxml={junit}"


def with_tests(repo, source, status, *flags):
    repo.write({"tests/add/test_add.py": source})
    return repo.npuci("ci", *flags).expect(status)


def counts(passed=0, failed=0, error=0, skipped=0):
    return {"passed": passed, "failed": failed, "error": error, "skipped": skipped}


def log_of(repo, run, name="test"):
    return (repo.root / "reports" / run.job["logs"][name]).read_text()


def cases_of(repo):
    return {case.name: case for case in read_junit(repo.root / "reports/latest/junit.xml")}


class TestFailuresStand:
    def test_under_xdist_a_test_that_broke_its_first_process_is_not_run_again(self, project):
        project.set_step("test", run=f"echo $$ > $TMPDIR/shell; {PYTEST} -n 2")
        source = """
            import os, pathlib, pytest
            scratch = pathlib.Path(os.environ["TMPDIR"])
            def test_once():
                if not (scratch / "tried").exists():
                    (scratch / "tried").touch()
                    os.killpg(os.getpgid(int((scratch / "shell").read_text())), 9)  # as a timeout does
            @pytest.mark.parametrize("n", range(20))
            def test_other(n): pass
        """
        run = with_tests(project, source, 1)
        assert cases_of(project)["test_once"].bad
        assert sum(run.job["tests"].values()) == 21
        assert run.job["tests"]["passed"] >= 19

    @pytest.mark.parametrize(
        ("first", "words"),
        [
            ("python -m pytest tests/add/broken | cat; ", "before it collected"),
            ("python -m pytest tests/add/absent.py; ", "status 4"),
            ("false\n", "status 1"),
        ],
        ids=["pipe", "no such file", "any program"],
    )
    def test_every_part_of_a_command_counts(self, one_op, first, words):
        one_op.write({"tests/add/broken/conftest.py": "import absent_module\n"})
        one_op.set_step("test", run=f"{first}python -m pytest tests/add/test_add.py")
        run = one_op.npuci("ci").expect(1)
        assert run.job["status"] == "failed"
        assert words in run.job["message"]

    def test_a_first_line_that_dies_on_a_conftest_fails_on_either_engine(self, project):
        project.write({"tests/add/broken/conftest.py": "import absent_module\n"})
        project.set_step("test", run="python -m pytest tests/add/broken\npython -m pytest tests/add/test_add.py")
        job = project.npuci("ci").expect(1).job
        assert (job["status"], "before it collected" in job["message"]) == ("failed", True)

    def test_every_line_of_a_build_counts(self, repo):
        repo.set_step("build", run="sh -c 'exit 3'\nsh build.sh {op} {arch}\n")
        assert repo.npuci("ci", "--ops", "mul").expect(1).job["status"] == "blocked"


class TestHiddenTests:
    @pytest.mark.parametrize(
        ("source", "excuse"),
        [
            ("import pytest\npytest.importorskip('absent_module')\n", "tests/{op}/test_more.py"),
            ("import pytest\n@pytest.mark.parametrize('n', [])\ndef test_each(n): pass\n", "*::test_each"),
            (
                "import pytest\ndef test_sub(subtests):\n    with subtests.test():\n        pytest.skip('later')\n",
                "tests/add/",
            ),
        ],
        ids=["module", "parameters", "subtests"],
    )
    def test_a_skip_of_unknown_size_is_no_pass_until_it_is_excused_by_name(self, one_op, source, excuse):
        one_op.write({"tests/add/test_more.py": source})
        one_op.set_step("test", allow_skipped=["tests/add/test_m"])
        run = one_op.npuci("ci").expect(1)
        assert run.job["status"] == "untested"
        assert "tests/add/test_more.py" in run.job["message"]
        assert "allow_skipped" in run.job["message"]
        one_op.set_step("test", allow_skipped=[excuse], max_skipped=0)
        assert one_op.npuci("ci").expect(0).job["tests"] == counts(passed=1, skipped=1)

    def test_deselected_tests_are_counted_and_fewer_than_on_main_is_said(self, project):
        many = "import pytest\n@pytest.mark.npu\n@pytest.mark.parametrize('n', range(200))\ndef test_card(n): pass\n"
        project.write({"tests/add/test_more.py": many, "pytest.ini": "[pytest]\nmarkers = npu\n"})
        project.commit()
        project.npuci("ci").expect(0)
        project.git("checkout", "-qb", "topic")
        project.append("pytest.ini", "addopts = -m 'not npu'")
        job = project.npuci("ci", "--changed").expect(1).job
        assert (job["status"], job["rerun"].split()[-1]) == ("untested", "--changed")
        project.set_step("test", allow_skipped="tests/add/test_more.py")
        run = project.npuci("ci", "--changed").expect(0)
        assert (run.job["tests"], run.job["deselected"]) == (counts(passed=1), 200)
        assert "1 passed, 200 deselected" in run.stdout
        assert "1 ran, and 201 on main" in run.stdout

    def test_a_skipped_module_is_seen_under_xdist(self, project):
        project.set_step("test", run=f"{PYTEST} -n 1")
        project.write({"tests/add/test_more.py": "import pytest\npytest.importorskip('absent_module')\n"})
        assert project.npuci("ci").expect(1).job["status"] == "untested"


class TestAfterACrash:
    @pytest.mark.parametrize("options", ["", "-n 1"])
    def test_what_a_test_printed_outlives_its_process(self, project, options):
        project.set_step("test", run=f"{PYTEST} {options}")
        source = """
            import ctypes, os
            def test_wrong():
                print("tile", 7)
                assert False
            def test_kernel():
                os.write(2, b"block %d\\n" % 3)
                ctypes.CDLL(None).__assert_fail(b"length" + b" > 0", b"add.asc", 9, b"Add")
        """
        log = log_of(project, with_tests(project, source, 1))
        cases = cases_of(project)
        page = html.unescape((project.root / "reports/ops/add.html").read_text())
        for text in ("block 3", "length > 0"):
            assert text in page
            assert text in log
            assert text in cases["test_kernel"].output
        assert cases["test_wrong"].output.strip() == "tile 7"

    @pytest.mark.parametrize("options", ["", "-n 1"])
    def test_a_device_fault_that_a_test_expected_spoils_no_other(self, project, options):
        project.set_step("test", run=f"{PYTEST} {options}")
        source = """
            import pytest
            spoilt = []
            @pytest.mark.xfail
            def test_expected():
                spoilt.append(1)
                raise RuntimeError("call failed, error code is 507015")
            def test_next():
                assert not spoilt
            def test_caught():
                print("aclrtSynchronizeStream failed. ERROR: 507035")
        """
        assert with_tests(project, source, 0).job["tests"] == counts(passed=2, skipped=1)

    def test_a_test_that_a_later_session_repeats_still_runs_after_a_device_fault(self, one_op):
        one_op.set_step("test", run="MODE=a python -m pytest {tests}\nMODE=b python -m pytest {tests}")
        source = """
            import os, pytest
            def test_mode(): assert os.environ["MODE"] == "a"
            @pytest.mark.xfail
            def test_expected(): raise RuntimeError("error code is 507015")
        """
        assert with_tests(one_op, source, 1).job["tests"] == counts(failed=1, skipped=1)

    def test_random_ids_make_no_more_errors(self, project):
        source = """
            import os, pytest, uuid
            @pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(3)])
            def test_before(name): pass
            def test_crash(): os._exit(1)
            @pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(5)])
            def test_after(name): pass
        """
        assert with_tests(project, source, 1).job["tests"] == counts(passed=8, error=1)

    def test_only_ids_that_are_gone_pass_to_new_ones(self):
        earlier = {"t[1]": True, "t[x]": True, "t[y]": False, "u[z]": True}
        assert former_ids(["t[a]", "t[1]", "t[b]", "t[c]"], earlier) == {"t[a]": "t[x]", "t[b]": "t[y]"}


class TestComparison:
    BENCHMARK = "def test_speed(npu_benchmark): npu_benchmark(int)\n"

    @pytest.mark.parametrize(
        ("base", "head", "status", "words"),
        [
            ("def test_speed(npu_benchmark): open('absent.bin')\n", BENCHMARK, 1, "could not be compared"),
            ("import pytest\ndef test_speed(npu_benchmark): pytest.skip()\n", BENCHMARK, 1, "could not be compared"),
            (PASSES, BENCHMARK, 0, "no benchmark yet"),
            ("import absent_module\n", PASSES, 0, "the job has no benchmark"),
        ],
        ids=["base fails", "base skips", "base has none", "head has none"],
    )
    def test_a_comparison_that_could_not_be_made_is_no_pass(self, tmp_path, base, head, status, words):
        repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]}, quick=False)
        repo.write({"tests/add/test_add.py": base})
        repo.commit()
        assert words in with_tests(repo, head, status, "--changed", "--compare").stdout
