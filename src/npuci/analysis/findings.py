"""Decides what about a result deserves a look, and says each thing in a line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npuci.analysis.baseline import Baseline, is_own_failure
from npuci.analysis.known_failures import is_now_known, of_known_failures, was_known
from npuci.errors import shortened
from npuci.evidence.coverage import COVERAGE
from npuci.evidence.generated import GENERATED
from npuci.history.records import ListedResult
from npuci.results.findings import Finding, FindingKind
from npuci.results.model import Assessment, JobResult, Outcome, Status

MAX_LINE = 300
OFTEN_FLAKY = 2  # of main's last runs

Found = Iterator[tuple[FindingKind, str]]


def find(job: JobResult, assessment: Assessment, baseline: Baseline, crept: Sequence[str]) -> tuple[Finding, ...]:
    """The job's findings, the most pressing first. `assessment` has all but these, and `crept` is of `creeping`."""
    last = baseline.last.job if baseline.last else None
    found = [*_of_figures(assessment), *_of_scrutiny(job)]
    found += [(FindingKind.CREEPING, _first(crept))] if crept else []
    found += [(kind, _first(lines)) for kind, lines in of_known_failures(job, last).items() if lines]
    other = baseline.outweighed_by
    if other and other.ok != job.ok and job.status is not Status.ERROR:
        found.append(_of_outweighed(job, other))
    elif job.status is not Status.PASSED:
        found += _of_failure(job, assessment, baseline)
    elif not job.narrowed:
        found += [*_of_pass(job, assessment, baseline), *_of_test_count(job, last)]
    findings = (Finding(kind, _on_one_line(text, MAX_LINE)) for kind, text in found)
    return tuple(sorted(findings, key=lambda finding: finding.kind.rank))


def _of_outweighed(job: JobResult, other: ListedResult) -> tuple[FindingKind, str]:
    """Says why main stands otherwise than this result does."""
    earlier = f"with the same inputs at {other.info.commit[:10]}"
    if other.ok:
        return FindingKind.ONLY_EMULATED, f"It passed on its own device {earlier}. Here: {_cause(job)}"
    if job.emulated and not other.series.emulated:
        return FindingKind.STILL_FAILING, f"It failed on its own device {earlier}, and the emulator cannot clear that."
    remedy = "--compare" if other.assessment.too_slow else "--fresh --whole-tree"
    return FindingKind.STILL_FAILING, f"It failed {earlier}, and this pass proves less. `ci {remedy}` can clear that."


def _of_failure(job: JobResult, assessment: Assessment, baseline: Baseline) -> Found:
    last = baseline.last.job if baseline.last else None
    # Where main was only too slow, its tests passed, and a test that fails now is news.
    is_new = last is None or last.ok or (last.assessed.too_slow and not assessment.too_slow)
    is_new = (is_new or is_own_failure(job, baseline)) and not was_known(job, last)
    if job.status is Status.ERROR:
        yield FindingKind.NO_VERDICT, job.message
        if assessment.failing_since:
            yield FindingKind.STILL_FAILING, "It failed when it last had a verdict."
    elif job.status is Status.UNTESTED:
        skips = (case.message for case in job.cases if case.outcome is Outcome.SKIPPED)
        why = job.message or next(skips, "")
        yield FindingKind.EXCUSED if job.excused else FindingKind.UNTESTED, why
        if is_new and not job.excused:
            yield FindingKind.NEWLY_FAILING, why
    else:
        yield FindingKind.NEWLY_FAILING if is_new else FindingKind.STILL_FAILING, _cause(job)


def _of_pass(job: JobResult, assessment: Assessment, baseline: Baseline) -> Found:
    last = baseline.last.job if baseline.last else None
    if job.flaky:
        retried = [case.name for case in job.cases if case.flaky]
        yield FindingKind.FLAKY, f"Passed after a retry: {_first(retried)}" if retried else "Passed after a retry"
        return
    if last and is_now_known(job, last):
        return
    if last and _repeats_failure(job, last):
        yield FindingKind.FLAKY, "Failed last time, with the same files and toolchain"
        return
    # A slowdown fails a job once. That it passes at the same speed afterwards mends nothing.
    if last and not last.ok and (not last.assessed.too_slow or any(shift.faster for shift in assessment.shifts)):
        yield FindingKind.FIXED, f"Was: {_cause(last)}"
    if (flaky := sum(baseline.flaky)) >= OFTEN_FLAKY:
        yield FindingKind.UNSTEADY, f"Steady this time, but flaky in {flaky} of main's last {len(baseline.flaky)} runs"


def _repeats_failure(job: JobResult, last: JobResult) -> bool:
    """Whether the job ran the very files and toolchain with which a test failed last time."""
    is_same = (last.inputs, last.place.toolchain) == (job.inputs, job.place.toolchain)
    return is_same and bool(job.inputs) and not job.reused and any(case.bad for case in last.cases)


def _of_test_count(job: JobResult, last: JobResult | None) -> Found:
    """Finds that fewer tests ran than on main: some were deleted, skipped or deselected."""
    if last is None or last.stopped_by_gate:
        return
    before, now = ([case for case in each.cases if case.outcome is not Outcome.SKIPPED] for each in (last, job))
    if len(now) < len(before):
        still_run = {case.id for case in now}
        gone = [case.name for case in before if case.id not in still_run]
        text = f"{len(now)} ran, and {len(before)} on main"
        if job.deselected:
            text += f"; {job.deselected} deselected"
        yield FindingKind.FEWER_TESTS, f"{text}. Not run: {_first(gone)}" if gone else text


def _of_figures(assessment: Assessment) -> Found:
    changes: dict[FindingKind, Sequence[object]] = {
        FindingKind.SLOWER: [shift for shift in assessment.shifts if shift.slower],
        FindingKind.LESS_PRECISE: assessment.drifts,
        FindingKind.FASTER: [shift for shift in reversed(assessment.shifts) if shift.faster],
    }
    for kind, worst_first in changes.items():
        if worst_first:
            yield kind, _first([str(change).split("::", 1)[-1] for change in worst_first])


def _of_scrutiny(job: JobResult) -> Found:
    """Tests that fail may stop short of lines that they would run, so those are named only after a pass."""
    coverage, generated = COVERAGE.of(job.evidence), GENERATED.of(job.evidence)
    if coverage and coverage.unreached and not any(case.bad for case in job.cases):
        yield FindingKind.UNREACHED, coverage.unreached_in_words
    if generated and generated.findings:
        yield FindingKind.GENERATED, _first([str(failure) for failure in generated.findings])


def _cause(job: JobResult) -> str:
    """Why the job did not pass."""
    failures = []
    for case in (case for case in job.cases if case.bad):
        gist = case.message.removeprefix("AssertionError: ").partition("\n")[0]
        failures.append(f"{case.name}: {gist}" if gist else case.name)
    return _first(failures) if failures else job.message or job.status.value


def _first(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{_on_one_line(items[0], MAX_LINE - 80)}, and {len(items) - 1} more"


def _on_one_line(text: str, length: int) -> str:
    return shortened(" ".join(text[: 4 * length].split()), length)
