"""Knows where the unit tests of CANN's op repos lie, and how build.sh runs them without a card."""

from __future__ import annotations

import re
from collections.abc import Iterable

from npuci.kinds.base import script
from npuci.repo.naming import TEST_FOLDERS

PLACES = (
    *(f"{{path}}/tests/{name}" for name in ("ut", "utest", "utest_aclnn", "comm", "CMakeLists.txt")),
    *("{path}/test/ut", "{path}/test/CMakeLists.txt", "tests/ut", "tests/requirements.txt"),
    *("cmake/ut.cmake", "cmake/*_utest.cmake", "cmake/intf_pub_llt*.cmake", "cmake/scripts/utest"),
)
_PRELUDE = script("marked", "cann_build_sh")
OF_ONE_OP = script("marked", "cann_build_sh", "cann_ops_unit")
_GTEST = re.compile(rf"(?:(.*)/)?(?:{'|'.join(TEST_FOLDERS)})/ut/((?:.*/)?)test_[^/]*\.cpp")
_FLAGS = {
    "op_api": "--opapi",
    "op_graph": "--opgraph",
    "op_kernel": "--opkernel",
    "op_kernel_aicpu": "--opkernel_aicpu",
}


def is_unit_test(path: str) -> bool:
    """Tell whether the file is a gtest in a place from which build.sh takes them."""
    return bool(_GTEST.fullmatch(path))


def calls_build_script(command: str) -> bool:
    """Tell whether a host test's command is one of this module's, which need CANN."""
    return command.startswith(_PRELUDE)


def command_for_shared(tests: Iterable[str]) -> str:
    """Write the command that runs these unit tests of shared code.

    build.sh leaves them out where it is given an op, so each sort of test among them is run for the whole repo.
    """
    calls = set()
    for match in filter(None, map(_GTEST.fullmatch, tests)):
        experimental = " --experimental" if "experimental" in (match[1] or "").split("/") else ""
        calls.add(_FLAGS.get(match[2].partition("/")[0], "--ophost") + experimental)
    lines = (f"marked 'unit tests' build_sh -u {call} --soc={{soc}}" for call in sorted(calls))
    return "\n".join([_PRELUDE, *lines, 'exit "$failed"'])
