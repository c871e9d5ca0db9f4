"""Gathers the results of checks, and shows them to people and to programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Literal

from npuci.errors import Exit, NpuciError, describe
from npuci.execute.cards.survey import CardState
from npuci.hub.credentials import Credentials
from npuci.report.text import plural, table

FORMAT = 1
Level = Literal["ok", "skipped", "warning", "problem"]


@dataclass(frozen=True)
class CheckResult:
    """Holds one line of the report."""

    name: str
    status: Level
    message: str  # of a warning or problem, also how to mend it


@dataclass
class Checkup:
    """Holds all that the checks have found so far."""

    checks: list[CheckResult] = field(default_factory=list)
    cards: list[CardState] = field(default_factory=list)
    exit_status: Exit = Exit.PASSED

    def add(self, name: str, status: Level, message: str, exit_status: Exit = Exit.INFRASTRUCTURE) -> None:
        if (check := CheckResult(name, status, message)) not in self.checks:
            self.checks.append(check)
        if status == "problem":
            self.exit_status = self.exit_status or exit_status

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Report an error of the work inside as this check's problem, and let the other checks go on."""
        try:
            yield
        except NpuciError as error:
            self.add(name, "problem", str(error), error.exit_status)
        except OSError as error:
            self.add(name, "problem", describe(error))

    def try_hub(self, read_hub: Callable[[], Credentials | None] | None) -> Credentials | None:
        """Check the hub, if there is one, and return its credentials."""
        hub = None
        with self.checking("hub"):
            if read_hub and (hub := read_hub()):
                from npuci.hub.client.health import check_hub

                self.add("hub", "ok", check_hub(hub))
            else:
                self.add("hub", "skipped", "NPUCI_HUB is not set, so jobs run on this host.")
        return hub

    def as_json(self) -> dict[str, object]:
        return {
            "format": FORMAT,
            "ok": not self.exit_status,
            "checks": [asdict(check) for check in self.checks],
            "cards": [card.as_json() for card in self.cards],
        }

    def lines(self) -> Iterator[str]:
        rows: list[tuple[str, str, str]] = []
        for check in self.checks:
            first, *rest = check.message.splitlines()
            rows += [(check.status, check.name, first), *(("", "", line) for line in rest)]
        yield from table(rows)
        problems = sum(check.status == "problem" for check in self.checks)
        yield f"{plural(problems, 'problem')} to mend." if problems else "This host is ready."
