"""Adds up pytest's results over the runs of one test command, which runs again after a crash."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from npuci.execute.testing.progress import PytestRecord, worst
from npuci.results.model import Case, Outcome

_NEVER = "This test was collected, but never reported."


class Tally:
    """Tests are keyed by node id. Each session keeps its own list, since two may run one test with other settings."""

    def __init__(self) -> None:
        self.lists: dict[int, dict[str, bool]] = defaultdict(dict)  # by session: test -> whether it is done
        self.collections: set[tuple[int, str]] = set()  # of a shard: (session, digest of what it collected)
        self._names: dict[str, tuple[str, str]] = {}
        self._cases: dict[str, Case] = {}
        self._hiding: set[str] = set()
        self._deselected: dict[int, set[str]] = {}

    def add(self, record: PytestRecord) -> None:
        for number, session in record.sessions.items():
            tests = {session.renamed.get(node, node): done for node, done in self.lists[number].items()}
            for node in session.collected:
                tests.setdefault(node, False)
            self.lists[number] = tests
            self.collections |= {(number, digest) for digest in session.collections}
            self._names |= session.collected
            self._hiding |= session.hiding
            self._deselected.setdefault(number, session.deselected)
            for node, case in session.cases.items():
                self._finish(number, node, case)

    def blame(self, session: int, node: str, message: str, output: str, *, hides_tests: bool) -> None:
        """Make an error of a test that its process did not survive."""
        case = Case(*self._names.get(node, ("", node)), Outcome.ERROR, message=message, output=output)
        self._finish(session, node, replace(case, hides_tests=hides_tests))

    @property
    def remaining(self) -> list[str]:
        return [node for tests in self.lists.values() for node, done in tests.items() if not done]

    @property
    def deselected(self) -> int:
        """Counts the tests that pytest's options left out of every session."""
        left_out = {node for nodes in self._deselected.values() for node in nodes}
        return len(left_out - self._names.keys())

    @property
    def hiding(self) -> dict[str, str]:
        """Maps node ids to case ids, for the skips that stand for an unknown number of tests."""
        return {node: self._cases[node].id for node in sorted(self._hiding) if node in self._cases}

    @property
    def skips(self) -> dict[str, Case]:
        """Returns the skipped tests by node id."""
        return {node: case for node, case in self._cases.items() if case.outcome is Outcome.SKIPPED}

    @property
    def failed(self) -> bool:
        return any(case.bad for case in self._cases.values())

    def cases(self, *, stopped_early: bool = False) -> list[Case]:
        """Lists the cases as they ran. A test that never reported is an error, unless a failure stopped them."""
        cases = dict(self._cases)
        for node in () if stopped_early else self.remaining:
            if node not in cases or not cases[node].bad:
                cases[node] = Case(*self._names.get(node, ("", node)), Outcome.ERROR, message=_NEVER, hides_tests=True)
        for node in cases.keys() - self._names.keys():  # a file or class that could not be collected
            cases[node] = replace(cases[node], hides_tests=cases[node].failed)
        return list(cases.values())

    def _finish(self, session: int, node: str, case: Case) -> None:
        self.lists[session][node] = True
        self._cases[node] = worst(self._cases.get(node), case)
