"""Keeps a known failure from covering up what else goes wrong in a pytest session."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from .journal import Journal


class FailureMask:
    """Leaves failing tests out of pytest's exit status, in a job that has known failures.

    npuci judges each test by its own report. So any other cause of a bad exit status shows, and the command goes on
    to its later lines.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._test = ""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self) -> Iterator[None]:
        failures = self._session.testsfailed
        yield
        self._session.testsfailed = failures

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Iterator[None]:
        """Records in which test a shared fixture is torn down, since pytest blames its errors on that test."""
        yield
        if fixturedef.scope != "function":
            request.addfinalizer(lambda: self._journal.write("fixture ends", id=self._test))
