"""Fits a run to the evidence that there is: it leaves out what is proved, and adds what a verdict still lacks."""

from __future__ import annotations

from dataclasses import replace

from npuci.analysis.verdict import TreeVerdict
from npuci.config.pipeline import Pipeline
from npuci.results.model import JobId, Verdict
from npuci.run.request import Options, Request
from npuci.server.core import Server
from npuci.server.queue.ledger import Candidate
from npuci.server.queue.once import steps_not_to_repeat
from npuci.server.queue.records import Run, Trigger

_NOT_REPEATED = "{} is left out, as a step with secrets has begun once with these inputs. A rerun repeats that."


class DueWork:
    """Decides which of a candidate's jobs one run has to carry out."""

    def __init__(self, server: Server, run: Run, candidate: Candidate, pipeline: Pipeline) -> None:
        self._run = run
        self._candidate = candidate
        self._ledger = server.verdicts[run.repo].ledger
        self._has_cards = not server.repos[run.repo].memory.get("emulated", bool)
        self._verdict = self._ledger.judge(candidate)
        self._left_out = frozenset(steps_not_to_repeat(server, run, candidate.requirement, pipeline))
        self._needed = frozenset(need.job for need in candidate.requirement.needs) - self._left_out

    def notes(self) -> list[str]:
        """Say why, for each step that is left out although it has not passed."""
        unpassed = self._left_out - _jobs_with(Verdict.PASSED, self._verdict)
        return [_NOT_REPEATED.format(job) for job in sorted(unpassed)]

    def fit(self, request: Request) -> Request | None:
        """Return the request with the jobs that are due, or None if the run has nothing to add to the verdict."""
        run = self._run
        request = replace(request, proven=self._left_out, options=self._on_terms_of_failures(request.options))
        if run.in_queue or run.idle:
            return self._only_unproved(request)
        if run.pr and not run.choices.ops:
            extras = (need.job for need in self._candidate.requirement.extras)
            return replace(request, also=dict.fromkeys(extras, "the full matrix"))
        if run.event is Trigger.PUSH and not run.base and run.since:
            return self._with_unproved(request)
        return request

    def _on_terms_of_failures(self, options: Options) -> Options:
        """Meet each failure on its own terms: not from the cache, and not with fewer files."""
        failing = [
            proof for proof in self._verdict.proofs if proof.job in self._needed and proof.verdict is Verdict.FAILED
        ]
        fresh = options.fresh or any(proof.is_contested for proof in failing)
        return replace(options, fresh=fresh, whole_tree=any(proof.whole_tree for proof in failing))

    def _only_unproved(self, request: Request) -> Request | None:
        """Narrow a run that nobody has asked to repeat anything: an entry's of the merge queue, or an idle one."""
        due = self._needed & self._unproved(self._verdict)
        if not due or (self._run.in_queue and self._verdict.verdict is Verdict.FAILED):
            return None
        off_cards = due - self._unproved(self._verdict_on_devices())
        return replace(request, proven=self._left_out | (self._needed - due), proven_on_device=off_cards)

    def _with_unproved(self, request: Request) -> Request:
        """Widen a push's run by what keeps its branch from being green."""
        also = dict.fromkeys(self._lacking(self._verdict_on_devices()), "it has no pass with these inputs")
        also |= dict.fromkeys(sorted(self._needed & _jobs_with(Verdict.FAILED, self._verdict)), "it is failing")
        return replace(request, also={job: why for job, why in also.items() if job not in self._left_out})

    def _verdict_on_devices(self) -> TreeVerdict:
        return self._ledger.judge(replace(self._candidate, requirement=self._candidate.requirement.on_devices()))

    def _unproved(self, verdict: TreeVerdict) -> set[JobId]:
        """Return the jobs that lack a verdict or have failed."""
        return _jobs_with(Verdict.FAILED, verdict).union(self._lacking(verdict))

    def _lacking(self, verdict: TreeVerdict) -> list[JobId]:
        """List the needed jobs without a verdict, and those that were emulated for want of cards which are back."""
        emulated = self._candidate.scope.emulated
        weak = (proof for proof in verdict.proofs if proof.job.target not in emulated or not proof.strength)
        return [*verdict.missing, *(proof.job for proof in weak if proof.strength < 1 + self._has_cards)]


def _jobs_with(outcome: Verdict, verdict: TreeVerdict) -> set[JobId]:
    return {proof.job for proof in verdict.proofs if proof.verdict is outcome}
