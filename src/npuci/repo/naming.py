"""Compares the names of ops and tests, whatever their case and separators."""

from __future__ import annotations

import re

TEST_FOLDERS = ("tests", "test")


def plain(name: str) -> str:
    """Return the name in lower case and without separators, so that `TopK` equals `top_k`."""
    return re.sub(r"[_-]", "", name).lower()


def subjects_in_name(test: str) -> list[str]:
    """List what a test's path says that it tests: first its own name, then its folders within a folder of tests."""
    *folders, file = test.split("/")
    start = next((depth + 1 for depth, name in enumerate(folders) if name in TEST_FOLDERS), len(folders))
    return [plain(re.sub(r"^test_|(_test)?\.\w+$", "", file)), *map(plain, reversed(folders[start:]))]
