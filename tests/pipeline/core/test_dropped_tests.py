"""A test that ran on the base, and that the change neither removed nor edited, cannot drop out of a green run."""

import pytest
from support.repo import Repo

from npuci.analysis import dropped
from npuci.results.model import Case, Outcome

TESTS = """\
from pathlib import Path
import pytest

KERNEL = Path("out/libadd.so").read_text()

def test_plain(): pass

@pytest.mark.parametrize("dtype", [dtype for dtype in ("fp16", "fp32") if dtype in KERNEL])
def test_dtype(dtype): pass

@pytest.mark.skipif("backward" not in KERNEL, reason="no backward")
def test_backward(): pass
"""


def on_a_branch(repo, kernel, *, with_history):
    repo.write({"tests/add/test_add.py": TESTS, "tests/add/test_more.py": "def test_more(): pass\n"})
    repo.write({repo.kernel("add"): "fp16 fp32 backward\n"})
    repo.commit()
    if with_history:
        repo.npuci("ci").expect(0)
    repo.git("checkout", "-qb", "topic")
    repo.write({repo.kernel("add"): kernel})
    return repo


def steps(job):
    return {step["name"]: step["reused"] for step in job["steps"] if step["name"].startswith("earlier")}


def test_a_test_that_now_skips_is_no_pass_even_with_no_history(project):
    job = on_a_branch(project, "fp16 fp32\n", with_history=False).npuci("ci", "--changed").expect(1).job
    assert job["status"] == "untested"
    assert "tests/add/test_add.py::test_backward: skipped: no backward" in job["message"]
    assert (job["tests"]["passed"], job["tests"]["skipped"]) == (4, 1)


def test_so_is_a_parameter_that_the_op_has_lost(one_op):
    job = on_a_branch(one_op, "fp32 backward\n", with_history=False).npuci("ci", "--changed").expect(1).job
    assert "test_dtype[fp16]: not collected" in job["message"]


@pytest.mark.parametrize(
    ("code", "is_computed"),
    [
        ("from kernels import DTYPES\n@mark.parametrize('d', DTYPES)\ndef test(d): pass", True),
        ("import ops_lib as o\nALL = [*o.sizes()]\n@fixture(params=ALL)\ndef size(): pass", True),
        ("def found(): return HERE.glob('*.json')\ndef hook(m): m.parametrize('f', found())", True),
        ("import torch, kernels\nALL = [torch.half]\n@mark.parametrize('d', ALL)\ndef test(d): kernels.f(d)", False),
    ],
)
def test_the_base_is_asked_only_about_parameters_that_a_change_could_shrink(code, is_computed):
    assert dropped.computes_parameters(code.encode()) == is_computed


def test_a_skip_that_the_base_had_too_passes(one_op):
    on_a_branch(one_op, "fp16 fp32\n", with_history=False).commit()
    one_op.append(one_op.kernel("add"))
    one_op.npuci("ci", "--changed", "--base", "HEAD").expect(0)


def test_a_conftest_cannot_hide_a_file(one_op):
    on_a_branch(one_op, "fp16 fp32 backward\n", with_history=False)
    one_op.write({"tests/conftest.py": "collect_ignore = ['add/test_more.py']\n"})
    assert "test_more.py::test_more: not collected" in one_op.npuci("ci", "--changed").expect(1).job["message"]


def test_a_lost_case_is_found_from_the_cache_and_an_edit_of_its_test_accounts_for_it(one_op):
    job = on_a_branch(one_op, "fp32 backward\n", with_history=True).npuci("ci", "--changed").expect(1).job
    assert "test_dtype[fp16]: not collected" in job["message"]
    assert list(steps(job)) == ["earlier-build", "earlier-test"]
    one_op.write({"tests/add/test_add.py": TESTS.replace('"fp16", ', "").replace('"fp32")', '"fp32",)')})
    one_op.git("rm", "-q", "tests/add/test_more.py")
    assert steps(one_op.npuci("ci", "--changed").expect(0).job) == {}


PROGRAM = """\
grep -q backward out/libadd.so || skip='<skipped message="no backward"/>'
for file in tests/add/*.case; do cases="$cases<testcase classname='Add' name='$(cat $file)'/>"; done
echo "<testsuite><testcase classname='Add' name='Backward'>$skip</testcase>$cases</testsuite>" > "$2"
"""


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        ({Repo.kernel("add"): "forward\n"}, "Backward: skipped: no backward"),
        ({"check.sh": PROGRAM.replace("*.case", "s*.case")}, "Large: not collected"),
        ({"check.sh": PROGRAM + "# edited\n"}, ""),
    ],
)
def test_another_programs_tests_cannot_skip_or_be_left_out_by_its_script_with_no_history(tmp_path, edit, lost):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    repo.write({"check.sh": PROGRAM, repo.kernel("add"): "backward\n"})
    repo.write({"tests/add/small.case": "Small", "tests/add/large.case": "Large"})
    repo.commit()
    repo.write(edit)
    assert lost in repo.npuci("ci", "--changed").expect(1 if lost else 0).job["message"]


def cases(text):
    """`a` ran, and `-a` was skipped."""
    outcomes = {True: Outcome.SKIPPED, False: Outcome.PASSED}
    return [Case("tests.test_a", name.lstrip("-"), outcomes[name.startswith("-")]) for name in text.split()]


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        ("test_a test_b", "test_a test_c", "test_b"),
        ("test_a -test_b", "test_a", ""),
        ("test_a[0.31] test_a[0.72]", "test_a[0.15] test_a[0.9]", ""),
        ("test_a[1] test_a[2]", "test_a[1] -test_a[2] test_a[3]", "test_a[2]"),
        ("add_1.5ms add_2.5ms", "add_1.6ms add_2.4ms", ""),
        ("blocks=1 blocks=8", "blocks=1", "blocks=8"),
    ],
)
def test_which_cases_count_as_lost(before, now, lost):
    assert " ".join(case.name for case in dropped.not_run(cases(before), cases(now))) == lost


MODULE = "import ops\n\n@parametrize('n', SIZES)\ndef test_a(n):\n    pass\n\ndef test_b():\n    pass\n"
OLD = {"tests/test_a.py": MODULE, "tests/sizes.json": "[1, 2]", "tests/conftest.py": "", "ops/a.py": ""}


@pytest.mark.parametrize(
    ("edit", "now", "is_explained"),
    [
        ({"tests/test_a.py": ""}, "", True),
        ({"tests/test_a.py": MODULE.replace("SIZES", "[1]")}, "test_a[1]", True),
        ({"tests/test_a.py": "pytestmark = skip\n" + MODULE}, "-test_a[2]", True),
        ({"tests/test_a.py": MODULE + "\n@slow\ndef test_c():\n    pass\n", "ops/a.py": "1"}, "test_a[1]", False),
        ({"tests/sizes.json": "[1]"}, "test_a[1]", True),
        ({"tests/sizes.json": "[1, 2, 3]"}, "test_a[1] -test_a[2]", False),
        ({"tests/conftest.py": "collect_ignore = []"}, "", False),
        ({"ops/a.py": "SIZES = [1]"}, "test_a[1]", False),
    ],
)
def test_which_edits_account_for_a_lost_case(edit, now, is_explained):
    before, after = (lambda path, files=files: files[path].encode() for files in (OLD, OLD | edit))
    edits = dropped.TestEdits(["tests/test_a.py"], edit, before, after, ["ops/a.py"], ["tests/test_a.py"])
    assert edits.explain(cases("test_a[2]")[0], cases(now)) == is_explained
