"""Finds the result that decides a job on main, by putting the history's evidence to `judge`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from npuci.analysis.verdict import TreeVerdict, judge
from npuci.history.queries import Queries
from npuci.history.records import Lane, ListedResult, Series
from npuci.plan.requirement import NeededJob, Requirement
from npuci.results.model import Status
from npuci.results.proof import Proof, verdict_of

LastResults = tuple[ListedResult | None, ListedResult | None]  # of one series: main's, and the last night's


class Standing:
    """Holds main's evidence for one job. Each result's proof stands for all before it, so the last ones suffice."""

    def __init__(self, history: Queries, lasts: Iterable[LastResults]) -> None:
        # A night that began before main's last run may have ended after it.
        results = [each for main, night in lasts if main for each in (main, night) if each and each.id >= main.id]
        newest = max(results, key=lambda result: result.info.started, default=None)
        upheld = [(each, _upheld(each, history)) for each in results]
        own = [held.id for each, held in upheld if not each.series.emulated and held.status is not Status.ERROR]
        # An emulated result may rest on one from the own device, which a later one from there has replaced.
        self._results = {held.id: held for each, held in upheld if each is newest or each.id >= min(own, default=0)}
        self.evidence = [_proof_of(self._results[result_id]) for result_id in sorted(self._results)]
        self.needs = (NeededJob(newest.series.job, _proof_of(newest).inputs),) if newest else ()

    @classmethod
    def before(cls, started: float, series: Series, history: Queries) -> Standing:
        """Read the verdicts of earlier runs that are at least as strong as one of this series."""
        return cls(
            history,
            (
                (history.last_verdict(each, Lane.MAIN, started), history.last_verdict(each, Lane.NIGHTLY, started))
                for each in dict.fromkeys((series, series._replace(emulated=False)))
            ),
        )

    @property
    def result(self) -> ListedResult | None:
        """The result that decides, if main has any."""
        return next(map(self.source_of, verdict_of_main([self]).proofs), None)

    def after(self, new: Proof) -> Proof:
        """The proof that decides once main has this one too."""
        (deciding,) = judge(Requirement("", (NeededJob(new.job, new.inputs),)), [*self.evidence, new]).proofs
        return deciding

    def source_of(self, proof: Proof) -> ListedResult | None:
        """The stored result that made the proof."""
        return self._results.get(proof.source)


def verdict_of_main(standings: Sequence[Standing]) -> TreeVerdict:
    """The verdict of the tree that main's last results add up to."""
    needs = tuple(need for each in standings for need in each.needs)
    return judge(Requirement("", needs), (proof for each in standings for proof in each.evidence))


def _upheld(result: ListedResult, history: Queries) -> ListedResult:
    """The result, or the earlier one that it could not overturn."""
    proof = result.synopsis.proof
    return _upheld(history.listed_by_id(proof.source), history) if proof and proof.source else result


def _proof_of(result: ListedResult) -> Proof:
    """The inputs of a result that has no proof are not known, so they are no other's."""
    job, verdict = result.series.job, verdict_of(result.status, ok=result.ok)
    proof = result.synopsis.proof or Proof(job, f"of {result.id}", verdict, result.status, result.series.emulated)
    return replace(proof, source=result.id)
