"""The parts of an assessment: how a result differs from its baseline. `npuci.analysis` decides them."""

from __future__ import annotations

import time
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npuci.results.diagnosis import Commit
from npuci.results.measurements import format_microseconds


class FindingKind(StrEnum):
    """The sorts of finding, the most pressing first."""

    NEWLY_FAILING = "newly-failing"  # its baseline passed, or it has none
    STILL_FAILING = "failing"
    NO_VERDICT = "error"
    UNTESTED = "untested"
    ONLY_EMULATED = "emulator-only"  # it fails there, and main has a pass from its own device for the same inputs
    EXPIRED = "expired"  # a test fails whose entry in `known_failures` has run out
    SLOWER = "slower"
    CREEPING = "creeping"  # slowdowns that were too small to count have added up
    LESS_PRECISE = "margin"
    FEWER_TESTS = "fewer-tests"
    UNREACHED = "unreached"  # changed lines that its tests did not run
    GENERATED = "generated"  # generated cases fail, and the change is not to blame
    FLAKY = "flaky"
    UNSTEADY = "unsteady"  # not flaky this time, but in several of main's last runs
    PASSES_AGAIN = "passes-again"  # a test that `known_failures` lists
    FIXED = "fixed"
    FASTER = "faster"
    KNOWN = "known-failure"
    EXCUSED = "excused"

    @property
    def rank(self) -> int:
        return list(FindingKind).index(self)

    @property
    def label(self) -> str:
        """Its name for people."""
        return _LABELS[self]


# Neither a job's status nor its message or notes tell of these, so reports list them apart.
WARNINGS = (
    FindingKind.EXPIRED,
    FindingKind.CREEPING,
    FindingKind.LESS_PRECISE,
    FindingKind.FEWER_TESTS,
    FindingKind.UNREACHED,
    FindingKind.GENERATED,
    FindingKind.FLAKY,
    FindingKind.PASSES_AGAIN,
    FindingKind.KNOWN,
)

_LABELS = {
    FindingKind.NEWLY_FAILING: "Newly failing",
    FindingKind.STILL_FAILING: "Failing",
    FindingKind.NO_VERDICT: "No verdict",
    FindingKind.UNTESTED: "Untested",
    FindingKind.ONLY_EMULATED: "Fails on the emulator only",
    FindingKind.EXPIRED: "No longer excused",
    FindingKind.SLOWER: "Slower",
    FindingKind.CREEPING: "Slower in small steps",
    FindingKind.LESS_PRECISE: "Precision margin shrinking",
    FindingKind.FEWER_TESTS: "Fewer tests",
    FindingKind.UNREACHED: "Changed lines that no test ran",
    FindingKind.GENERATED: "Found by generated cases",
    FindingKind.FLAKY: "Flaky",
    FindingKind.UNSTEADY: "Often flaky",
    FindingKind.PASSES_AGAIN: "Passes again",
    FindingKind.FIXED: "Fixed",
    FindingKind.FASTER: "Faster",
    FindingKind.KNOWN: "Known failure",
    FindingKind.EXCUSED: "Untested, excused",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing about a result that deserves a look, told in a line."""

    kind: FindingKind
    text: str


@dataclass(frozen=True, slots=True)
class Shift:
    """One timing, before and after."""

    test: str
    before: float  # the median, in microseconds
    after: float
    p: float  # the chance that noise alone moves it this far in this direction
    slower: bool  # a regression
    faster: bool
    hidden: float = 0.0  # where noise leaves it open whether it is slower: the largest slowdown that is plausible

    @property
    def ratio(self) -> float:
        return self.after / self.before

    def __str__(self) -> str:
        before, after = format_microseconds(self.before), format_microseconds(self.after)
        return f"{self.test}: {before} → {after} ({self.ratio - 1:+.0%})"


class AcceptedSlowdown(NamedTuple):
    """An entry of `performance.accept` that the change under test has added."""

    test: str
    up_to: float
    reason: str


@dataclass(frozen=True, slots=True)
class Drift:
    """One test's error as a share of what its standard allows: the worst of main's last runs, and now."""

    test: str
    before: float
    after: float

    def __str__(self) -> str:
        return f"{self.test}: {self.before:.0%} → {self.after:.0%} of the allowed error"


@dataclass(frozen=True, slots=True)
class Onset:
    """Where main's present failure of a job began."""

    commit: str  # of the first run that failed
    started: float
    culprits: tuple[Commit, ...] = ()  # the commit that bisection blamed, or the few that it could not tell apart

    @property
    def blamed(self) -> str:
        """The earliest commit that is known or suspected to fail."""
        return self.culprits[0].id if self.culprits else self.commit

    def __str__(self) -> str:
        day = time.strftime("%Y-%m-%d", time.gmtime(self.started))
        return f"{self.blamed[:10]} ({day})" if self.blamed else day
