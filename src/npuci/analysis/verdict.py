"""The verdict of a tree: one pure function of what the tree requires and of the evidence. A run only adds evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from npuci.plan.requirement import NeededJob, Requirement
from npuci.results.model import NO_TARGET, JobId, JobResult, RunResult, Status, Verdict
from npuci.results.proof import Proof

_NAMES_SHOWN = 5


def proofs_from(result: JobResult, needs: Iterable[NeededJob], *, whole_tree: bool, had_base: bool) -> list[Proof]:
    """What a result proves of its job's needs. One that left tests out counts only where host tests suffice.

    A step that another job's failure has kept from running says as little of its own inputs as an error does.
    """
    if result.status is Status.CANCELLED:
        return []
    proof = Proof.of(result, whole_tree=whole_tree, had_base=had_base)
    if result.of_repo and result.status is Status.BLOCKED:
        proof = replace(proof, verdict=Verdict.ERROR)
    return [replace(proof, inputs=need.inputs) for need in needs if need.host_only or not result.narrowed]


def prevailing(old: Proof | None, new: Proof) -> Proof:
    """Of two proofs for the same inputs, the one that decides: the newer, unless it is weaker."""
    if old is None or new.strength != old.strength:
        return max(new, old or new, key=lambda proof: proof.strength)
    if new.verdict is Verdict.PASSED and old.too_slow and not new.had_base:
        return old
    stands_on_whole_tree = old.verdict is Verdict.FAILED and old.whole_tree
    if new.verdict is Verdict.PASSED and old.is_contested and (new.reused or stands_on_whole_tree > new.whole_tree):
        return old
    passed_before = old.passed_before or old.verdict is Verdict.PASSED
    return replace(new, passed_before=passed_before, whole_tree=new.whole_tree or stands_on_whole_tree)


@dataclass(frozen=True)
class TreeVerdict:
    """How a tree stands. Checks, badge, comment and index only render this."""

    proofs: tuple[Proof, ...] = ()  # the one that decides each job that has any
    missing: tuple[JobId, ...] = ()  # the jobs that are needed and have no result
    uncovered: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # why there can be no pass, besides the jobs

    @classmethod
    def of_run(cls, run: RunResult) -> TreeVerdict:
        """The verdict where one run's results are all the evidence that there is."""
        if run.interrupted:
            return cls(errors=("the run was interrupted",))
        return cls(tuple(map(Proof.of, run.jobs)), uncovered=run.uncovered, errors=run.errors)

    @property
    def verdict(self) -> Verdict:
        verdicts = {proof.verdict for proof in self.proofs}
        if self.uncovered or self.conflicts or Verdict.FAILED in verdicts:
            return Verdict.FAILED
        return Verdict.ERROR if self.missing or self.errors or Verdict.ERROR in verdicts else Verdict.PASSED

    @property
    def emulated(self) -> frozenset[str]:
        """The targets of which some job has a verdict only from the emulator."""
        return frozenset(proof.job.target for proof in self.proofs if proof.strength == 1)

    def of_target(self, target: str) -> TreeVerdict:
        """The part that one target's check shows. A step with no target counts for all."""
        proofs = tuple(proof for proof in self.proofs if proof.job.target in (target, NO_TARGET))
        return replace(self, proofs=proofs, missing=tuple(j for j in self.missing if j.target in (target, NO_TARGET)))

    @property
    def counts(self) -> str:
        """The number of jobs by outcome, such as "1 failed, 3 passed"."""
        return ", ".join(f"{len(jobs)} {word}" for (word, _), jobs in self._by_outcome().items())

    @property
    def summary(self) -> str:
        """The verdict and its cause, in a line such as "1 failed (softmax), 3 passed"."""
        outcomes = self._by_outcome()
        if self.conflicts:
            return f"Conflicts with its base in {_listed(self.conflicts)}"
        if self.errors and self.verdict is Verdict.ERROR:
            return f"No verdict: {self.errors[0]}"
        if self.uncovered and all(ok for _, ok in outcomes):
            more = f" (and {len(self.uncovered) - 1} more)" if len(self.uncovered) > 1 else ""
            return f"Not covered by any job{more}: {self.uncovered[0]}"
        parts = (
            f"{len(jobs)} {word}" + ("" if ok else f" ({_listed(job.op for job in jobs)})")
            for (word, ok), jobs in outcomes.items()
        )
        return ", ".join(parts) or "Nothing to test: the change affects no op"

    def _by_outcome(self) -> dict[tuple[str, bool], list[JobId]]:
        """The jobs by the word for their outcome and whether that is a pass. Passes come last."""
        outcomes = defaultdict(list)
        for proof in self.proofs:
            outcomes[proof.word, proof.verdict is Verdict.PASSED].append(proof.job)
        if self.missing:
            outcomes["not run", False] = list(self.missing)
        return dict(sorted(outcomes.items(), key=lambda item: item[0][1]))


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMES_SHOWN] + ["..."] * (len(distinct) > _NAMES_SHOWN))


def judge(requirement: Requirement, evidence: Iterable[Proof]) -> TreeVerdict:
    """The verdict of a tree. The evidence is in the order in which it was made, and may be of any trees."""
    deciding: dict[tuple[JobId, str], Proof] = {}
    for proof in evidence:
        deciding[proof.job, proof.inputs] = prevailing(deciding.get((proof.job, proof.inputs)), proof)
    missing = dict.fromkeys(need.job for need in requirement.needs if (need.job, need.inputs) not in deciding)
    of_needs = (deciding.get((need.job, need.inputs)) for need in requirement.needs)
    of_extras = (deciding.get((need.job, need.inputs)) for need in requirement.extras)
    # An extra is there to find failures. Where it passes only on the emulator, the needs are still met on cards.
    telling = (proof for proof in of_extras if proof and (proof.verdict is Verdict.FAILED or proof.strength == 2))
    worst: dict[JobId, Proof] = {}
    for proof in sorted(filter(None, [*of_needs, *telling]), key=_badness, reverse=True):
        if proof.job not in missing or proof.verdict is Verdict.FAILED:
            worst.setdefault(proof.job, proof)
    left = tuple(job for job in missing if job not in worst)
    return TreeVerdict(tuple(worst.values()), left, requirement.uncovered, requirement.conflicts)


def _badness(proof: Proof) -> tuple[bool, int]:
    return proof.verdict is Verdict.FAILED, -proof.strength
