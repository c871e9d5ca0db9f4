"""One job's result as every page shows it: an op's page, and the server's pages of a run and of a job."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from urllib.parse import quote

from npuci.analysis.blame import Blame, Suspects
from npuci.evidence.coverage import COVERAGE, Coverage, SourceLine
from npuci.evidence.generated import GENERATED, GeneratedCases
from npuci.evidence.sorts import describe_all
from npuci.files import is_plain_relative
from npuci.history.records import Series, StoredResult
from npuci.report.dashboard.names import short_names
from npuci.results.findings import Onset
from npuci.results.model import HostPlace, JobResult, RunInfo, Status

_NEAR = 2  # lines around a changed one that did not run


@dataclass(frozen=True)
class ResultView:
    """Holds what the macros of result.html need."""

    info: RunInfo
    job: JobResult
    excerpts: dict[str, str]
    logs: dict[str, str]  # the address below the reports folder of each that still exists
    names: dict[str, str]  # of its failed tests
    tally: str
    evidence: dict[str, str]  # a line for each sort
    coverage: Coverage | None
    generated: GeneratedCases | None
    suspects: dict[Onset, Suspects]  # for its own failure on main, and for each of its tests'

    @classmethod
    def of(cls, stored: StoredResult, reports: Path, blame: Blame | None) -> ResultView:
        job, own = stored.job, stored.job.assessed.failing_since
        onsets = {*job.assessed.tests_failing_since.values(), *([own] if own else [])}
        return cls(
            stored.info,
            job,
            stored.excerpts,
            logs={
                name: quote(os.fsencode(path))
                for name, path in job.logs
                if is_plain_relative(path) and (reports / path).exists()
            },
            names=short_names(case.id for case in job.cases if case.failed),
            tally=job.tally,
            evidence=describe_all(job.evidence),
            coverage=COVERAGE.of(job.evidence),
            generated=GENERATED.of(job.evidence),
            # What began in the same run as the job's failure has its culprit.
            suspects={
                onset: blame.of_onset(Series.of(job), own if own and own.started == onset.started else onset)
                for onset in onsets
                if blame
            },
        )

    @property
    def message_is_repeated(self) -> bool:
        """Tell whether the job's message only repeats that of the failure that comes first below it."""
        tests = [f"{case.id}: {case.message}" for case in self.job.cases if case.bad]
        if tests or not self.generated:
            return [self.job.message] == tests[:1]
        return any(self.job.message.endswith(str(case)) for case in self.generated.regressions[:1])

    @property
    def telling_excerpts(self) -> dict[str, str]:
        """Return the ends of the logs, without those of steps that passed if there are others."""
        passed = {step.name for step in self.job.steps if step.status is Status.PASSED}
        return {name: text for name, text in self.excerpts.items() if name not in passed} or self.excerpts

    @property
    def steps_not_run(self) -> list[str]:
        """Return the names of the steps that an earlier one's failure kept from starting."""
        later = list(dropwhile(lambda step: step.status is Status.PASSED, self.job.steps))[1:]
        return [step.name for step in later if step.status is Status.BLOCKED and not step.seconds]

    def near_unreached(self, path: str) -> list[SourceLine]:
        """Return a file's changed lines that did not run and those around them, as far as the result keeps them."""
        lines = dict(self.coverage.source).get(path, ()) if self.coverage else ()
        missed = [line.line for line in lines if line.changed and line.ran is False]
        return [line for line in lines if any(abs(line.line - number) <= _NEAR for number in missed)]

    def logs_of(self, host: HostPlace) -> list[str]:
        return [name for name in self.logs if host.name in name.split("-")]

    @property
    def other_logs(self) -> list[str]:
        """Return the names of the logs that stand beside no step and no host."""
        placed = {step.name for step in self.job.steps}.union(*map(self.logs_of, self.job.place.hosts))
        return [name for name in self.logs if name not in placed]
