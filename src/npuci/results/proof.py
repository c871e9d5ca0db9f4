"""What one result adds to the evidence. `npuci.analysis.verdict` weighs these against each other."""

from __future__ import annotations

from dataclasses import dataclass

from npuci.results.model import JobId, JobResult, Status, Verdict


@dataclass(frozen=True)
class Proof:
    """What a result says of one job with one digest of its inputs."""

    job: JobId
    inputs: str
    verdict: Verdict
    word: str  # for people: its status, or what qualifies a pass
    emulated: bool = False
    reused: bool = False
    whole_tree: bool = False  # its steps had every file, as in a nightly
    passed_before: bool = False  # an earlier result with these inputs passed, and so may be in the cache
    too_slow: bool = False  # its tests passed, and it failed as slower than its base
    had_base: bool = False  # its run had a base, without which no run can find that
    source: int = 0  # the id of its result in the history, where that is not the one which it is stored with

    @classmethod
    def of(cls, result: JobResult, inputs: str = "", *, whole_tree: bool = False, had_base: bool = False) -> Proof:
        return cls(
            result.id,
            inputs,
            verdict_of(result.status, ok=result.ok),
            _word_for(result),
            result.emulated,
            result.reused,
            whole_tree,
            too_slow=result.assessed.too_slow and result.compared,
            had_base=had_base,
        )

    @property
    def strength(self) -> int:
        """A result on the job's own device outranks an emulated one, and either outranks an error."""
        return 0 if self.verdict is Verdict.ERROR else 1 if self.emulated else 2

    @property
    def is_contested(self) -> bool:
        """Whether it is a failure that a pass from the cache must not overturn."""
        return self.verdict is Verdict.FAILED and (self.whole_tree or self.passed_before)


def verdict_of(status: Status, *, ok: bool) -> Verdict:
    return Verdict.PASSED if ok else Verdict.ERROR if status in (Status.ERROR, Status.CANCELLED) else Verdict.FAILED


def _word_for(result: JobResult) -> str:
    if result.ok and result.build_only:
        return "only built"
    if result.status is Status.PASSED and result.known:
        return "passed with known failures"
    return "excused" if result.ok and result.excused else result.status.value
