"""Joins the results of a job's shards, and judges them as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npuci.evidence.sorts import merge_all
from npuci.execute.specs import ShardReport, StepResult, TestSpec
from npuci.execute.testing.progress import worst
from npuci.execute.testing.verdict import lacks_required, too_few_ran
from npuci.kinds.transcript import numbered
from npuci.results.model import Case, Outcome, Status

_WORST_FIRST = (Status.FAILED, Status.ERROR, Status.CANCELLED, Status.UNTESTED, Status.PASSED)
_COLLECTIONS_DIFFER = (
    "The shards collected different tests, so some may not have run. That happens where parameters get random ids. "
    "Give them fixed ids, or remove 'shards'."
)
_NOT_PYTEST = "Only pytest's tests can be split, so each shard ran all of these. Remove 'shards'."


def join_shards(spec: TestSpec, shards: Sequence[StepResult]) -> StepResult:
    """Returns the result that one process would have given. Each shard keeps its own times and logs."""
    reports = [shard.shard or ShardReport() for shard in shards]
    notes = [note for shard in shards for note in shard.notes]
    whole = replace(
        min(shards, key=lambda shard: _WORST_FIRST.index(shard.status)),
        cases=_each_once(shards),
        profile=tuple(timing for shard in shards for timing in shard.profile),
        spans=(),
        logs=(),
        reused=all(shard.reused for shard in shards),
        retried=any(shard.retried for shard in shards),
        stopped_early=any(shard.stopped_early for shard in shards),
        shard=None,
        evidence=merge_all([shard.evidence for shard in shards]),
    )
    if _collections_differ(reports):
        refusal = Case(spec.op, "shards", Outcome.ERROR, message=_COLLECTIONS_DIFFER)
        whole = replace(whole, status=Status.FAILED, message=_COLLECTIONS_DIFFER, cases=(refusal, *whole.cases))
    elif whole.status is Status.PASSED:
        whole = _judged_as_one(spec, whole, reports)
        if not any(report.collections for report in reports):
            notes.append(_NOT_PYTEST)
    return replace(whole, notes=tuple(dict.fromkeys(notes)))


def _each_once(shards: Sequence[StepResult]) -> tuple[Case, ...]:
    """Returns the shards' cases. What they all report, such as a module that was skipped, is taken once."""
    cases: dict[str, Case] = {}
    for shard in shards:
        for unique, case in zip(numbered(shard.cases), shard.cases, strict=True):  # several may have one name
            cases[unique.id] = worst(cases.get(unique.id), case)
    return tuple(cases.values())


def _collections_differ(reports: Sequence[ShardReport]) -> bool:
    collections = {collection for report in reports for collection in report.collections}
    return len(collections) > len({session for session, _ in collections})


def _judged_as_one(spec: TestSpec, whole: StepResult, reports: Sequence[ShardReport]) -> StepResult:
    """Apply the rules that no shard can apply by itself."""
    for pattern in () if spec.keyword else spec.require:
        if all(pattern in report.unmatched for report in reports):
            return replace(whole, status=Status.FAILED, message=lacks_required(pattern))
    excused = {test for report in reports for test in report.excused}
    if why := too_few_ran(whole.cases, excused, spec.max_skipped):
        return replace(whole, status=Status.UNTESTED, message=why)
    return whole
