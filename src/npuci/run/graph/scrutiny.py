"""Decides how a job is looked at beyond its tests: by generated cases, and by the coverage of its changed lines."""

from __future__ import annotations

import shlex
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from npuci.evidence.coverage import COVERAGE, Coverage
from npuci.evidence.sorts import merge_all
from npuci.execute.cache.store import Store, key_of
from npuci.execute.specs import Comparison, Exploration, StepResult, TestSpec
from npuci.kinds import KINDS
from npuci.plan.edits import Edits
from npuci.plan.model import Job
from npuci.repo.patterns import is_within
from npuci.results.model import Gathered, JobResult, Status
from npuci.run.reading.staging import Staged
from npuci.run.request import Request

NIGHTS = 7  # in which the nightly explores every op once


def search_seconds(job: Job, edits: Edits, request: Request) -> float:
    """Return the CPU time for the job's generated cases on the emulator. It is 0 if the job gets none."""
    options = request.options
    if not KINDS[job.op.builder.kind].generates_cases(job.op):
        return 0
    if options.explore:
        return options.explore
    its_night = options.night is not None and zlib.crc32(job.op.name.encode()) % NIGHTS == options.night % NIGHTS
    is_wanted = (edits.base or its_night) and not (options.quick or options.keyword or options.build_only)
    return request.config.pipeline.generated_cases.seconds if is_wanted else 0


def search_spec(job: Job, staged: Staged, seconds: float, request: Request) -> TestSpec:
    """Describe the step that generates cases. It runs the job's test command, in another way."""
    edits, base = staged.edits, staged.base if staged.edits.base else None
    exploration = Exploration(
        seconds=seconds,
        seed=str(request.options.night or ""),
        lines={path: [*edits.lines.get(path, ()), *edits.gaps.get(path, ())] for path in edits.lines | edits.gaps},
        text=edits.text,
        base=key_of(base.build.files, base.test.files) if base else "",
        rerun=shlex.join([*request.program, "ci", "--ops", job.op.name, "--targets", job.target_name]),
    )
    comparison = Comparison(base.test.files) if base else None
    return replace(staged.test, exploration=exploration, comparison=comparison)


@dataclass(frozen=True)
class OwnCode:
    """Sets coverage against a job's own files and the lines of them that changed."""

    job: Job
    staged: Staged
    store: Store

    def completed(self, result: JobResult) -> JobResult:
        """Complete the coverage in a job's result. One that ran only some of its tests has none."""
        others = {name: value for name, value in result.evidence.items() if name != COVERAGE.name}
        coverage = None if result.narrowed else self._coverage(result.evidence)
        return replace(result, evidence=others | (COVERAGE.gathered(coverage) if coverage else {}))

    def require_changed_lines(self, tests: Sequence[StepResult]) -> StepResult:
        """Fail if the tests did not run every changed line."""
        coverage = self._coverage(merge_all([result.evidence for result in tests]))
        if coverage and coverage.unreached:
            remedy = "Add a test that runs them, as `coverage.changed_lines` requires."
            message = f"Its tests did not run these changed lines, {coverage.unreached_in_words}\n{remedy}"
            return StepResult(status=Status.FAILED, message=message)
        return StepResult(status=Status.PASSED)

    def _coverage(self, evidence: Gathered) -> Coverage | None:
        if not (measured := COVERAGE.of(evidence)):
            return None
        files = self.store.manifest(self.staged.test.files) | self.store.manifest(self.staged.build.files)
        sources = {path for path in files if files[path].kind == "file" and not is_within(path, self.job.op.tests)}
        located = measured.located(sources, self.staged.edits.lines, lambda path: self.store.get(files[path].digest))
        return located if located.files else None
