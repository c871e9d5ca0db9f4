"""From what a test command printed to cases. Nothing doubtful may read as a pass."""

import pytest

from npuci.kinds import KINDS


def marked(name, text, status=0):
    return f"\nnpuci: start {name}\n{text}\nnpuci: exit status {status}\n"


def read(kind, output, status=0):
    return " ".join(f"{case.name}={case.outcome}" for case in KINDS[kind].read_output(output, status))


@pytest.mark.parametrize(
    ("output", "status", "cases"),
    [
        ("a: ✓\r\nb: ✗\r\n通过: 1, 失败: 1\r\n", 255, "a=passed b=failed"),
        ("a: ✓\na: ✓\n", 0, "a=passed a (2)=passed"),
        ("a: ✓\n通过: 1, 失败: 1\n", 0, "a=passed totals=failed"),
        ("a: ✓\n通过: 3, 失败: 0\n", 0, "a=passed totals=failed"),
        ("通过: 3, 失败: 0\n", 0, "totals=passed"),
        ("通过: 0, 失败: 0\n", 0, ""),
        ("a: ✓\nACL 错误: 507015 在第 9 行\n", 0, "a=passed runtime=failed"),
        ("a: ✓\nSegmentation fault\n", 139, "a=passed exit status=error"),
        ("Compare success.\nCompare failed. Error count: 3\n", 0, "Compare=passed Compare (2)=failed"),
        ("Output: 3.5\n\x1b[32m[Success]\x1b[0m accuracy\n", 0, "accuracy=passed"),
        ("[Failed] accuracy\n", 0, "accuracy=failed"),
        ("result[0] is: 1.0\n", 0, ""),
        (marked("a", "test pass") + marked("b", "result[0] is: 1.0"), 0, "test=passed output=skipped"),
        (marked("a", "x: ✓") + marked("b", "b.cpp:1: error: no", 1), 1, "x=passed exit status=error"),
        ("npuci: start a\nx: ✓\n", -9, "x=passed exit status=error"),
    ],
)
def test_a_program(output, status, cases):
    assert read("msopgen", output, status) == cases


OK = "[ RUN      ] S.a\n[       OK ] S.a (1 ms)\n"
BAD = "[ RUN      ] S.b/0\nt.cpp:3: Failure\n[  FAILED  ] S.b/0, where GetParam() = 1 (2 ms)\n"
STARTS = "Start compile and run example file: ../a/b/examples/test_aclnn_{}.cpp\n"


def total(count):
    return f"[==========] {count} tests from 1 test suite ran. (3 ms total)\n"


@pytest.mark.parametrize(
    ("output", "cases"),
    [
        (marked("unit tests", OK + BAD + total(2) + "[  FAILED  ] S.b/0", 1), "a=passed b/0=failed"),
        (marked("unit tests", total(0) + "[  PASSED  ] 0 tests."), "none ran=failed"),
        (marked("unit tests", OK + total(2)), "a=passed totals=error"),
        (marked("unit tests", OK + "[ RUN      ] S.b"), "a=passed b=error"),
        (marked("unit tests", OK + total(1) + "make: *** Error 2", 1), "a=passed exit status=error"),
        (
            marked("examples", "Run test_aclnn_a success.\nRun test_aclnn_b failed.", 1),
            "test_aclnn_a=passed test_aclnn_b=failed",
        ),
        (marked("examples", "run test_aclnn_a, execute samples failed"), "test_aclnn_a=failed"),
        (marked("examples", STARTS.format("a")), "test_aclnn_a=passed"),
        (marked("examples", STARTS.format("a") + STARTS.format("b"), 1), "test_aclnn_a=passed exit status=error"),
        ("ERROR: abs does not have eager examples\n" + OK + total(1), "a=passed none ran=failed"),
    ],
)
def test_a_cann_repos_build_script(output, cases):
    assert read("cann-ops", output) == cases


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("FAIL", "failed"),
        ("[FAIL] index=3, output=0.0, expected=1.0", "failed"),
        ("aclrtSynchronizeStream failed. ERROR: 507035", "failed"),
        ("aclnnAbs failed. ERROR: 0", "failed"),
        ("aclrtMalloc failed: 207001", "failed"),
        ("12:00 - INFO - [XIR]: Run graph failed", "failed"),
        ("12:00 - ERROR - [XIR]: no session", "failed"),
        ("mismatch at 0: got 1.0 expected 2.0", "failed"),
        ("Case 0 failed", "failed"),
        ("Total: 0 PASS, 10 FAIL", "failed"),
        ("通过: 3, 失败: 1", "failed"),
        ("Total: 10 PASS, 0 FAIL", "passed"),
        ("0 mismatches", "passed"),
        ("dataSize: 8, mismatch: 0", "passed"),
        ("通过: 3, 失败: 0", "passed"),
        ("max error: 0.001, fail_ratio < 0.01%", "passed"),
        ("Error message:", "passed"),
        ('  41 |   CHECK_RET(ret == 0, LOG_PRINT("aclInit failed. ERROR: %d", ret));', "passed"),
    ],
)
@pytest.mark.parametrize(
    "around", ["{line}\nRun {name} success.\n", "Start compile and run example file: {name}.cpp\n{line}\n"]
)
@pytest.mark.parametrize("time", ["", "[2026-08-01 09:10:00] "])
def test_what_an_example_prints_counts_though_it_exits_0(line, outcome, around, time):
    output = around.format(name="test_a", line=line) + around.format(name="test_b", line="result[0] is: 1.0")
    output = "".join(time + each for each in output.splitlines(keepends=True))
    assert read("cann-ops", marked("examples", output)) == f"test_a={outcome} test_b=passed"
