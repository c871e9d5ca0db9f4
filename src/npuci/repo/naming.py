"""Compares the names of ops and tests, whatever their case and separators."""

from __future__ import annotations

import re

from npuci.repo.references import is_test_file

TEST_FOLDERS = ("tests", "test")
_SHELL_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.sh$")


def is_test(path: str) -> bool:
    """Tell whether a file is named as a test: in Python or C++, or as a shell script within a folder of tests."""
    return is_test_file(path) or bool(_SHELL_TEST.search(path) and not set(TEST_FOLDERS).isdisjoint(path.split("/")))


def plain(name: str) -> str:
    """Return the name in lower case and without separators, so that `TopK` equals `top_k`."""
    return name.replace("_", "").replace("-", "").lower()


def word_runs(name: str) -> set[str]:
    """Return each run of the name's words, plainly: `a_b` gives `a`, `b` and `ab`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}


def subject_of(test: str) -> str:
    """Return what a test's file name says that it tests."""
    return re.sub(r"^test_|(_test)?\.\w+$", "", test.rpartition("/")[2])


def folders_of_test(test: str) -> list[str]:
    """List the folders above a test that lie within a folder of tests, from the innermost outwards."""
    *names, _ = test.split("/")
    start = next((depth + 1 for depth, name in enumerate(names) if name in TEST_FOLDERS), len(names))
    return ["/".join(names[:depth]) for depth in range(len(names), start, -1)]
