"""What a commit's checks, a pull request's comment and a branch's badge are to show at this moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from npuci.analysis.verdict import TreeVerdict
from npuci.forge import markdown
from npuci.forge.checks import Check, Scope, State
from npuci.forge.comment import headline
from npuci.results.model import Verdict
from npuci.server.home import ServerHome
from npuci.server.queue.ledger import Candidate, EvidenceLedger, name_of
from npuci.server.queue.offers import Offers
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.store import RunStore
from npuci.server.repos.repo import Repo

_WORST_FIRST = (State.FAILED, State.ERROR, State.QUEUED, State.RUNNING, State.PASSED)


@dataclass(frozen=True)
class Post:
    """What the forge is to show. Without a comment, the one that is there stays."""

    checks: tuple[Check, ...]
    run: int  # the one whose page they link to
    comment: str = ""


class Verdicts:
    """Renders one repo's verdicts from its ledger. It only reads, so the order of past events plays no part."""

    def __init__(self, store: RunStore, repo: Repo, home: ServerHome) -> None:
        self.ledger = EvidenceLedger(store.database, repo.name)
        self.offers = Offers(repo.memory)
        self._store = store
        self._repo = repo
        self._home = home

    def is_live(self, run: Run) -> bool:
        """Whether the run is of an open pull request's present head and base, or of a watched branch's tip."""
        if run.pr:
            return bool((offer := self.offers.get(run.pr)) and offer.is_of(run))
        return self._repo.memory.get(f"head/{run.branch}", str) == run.commit

    def post_for(self, run: Run, *, alone: bool) -> Post:
        """What to show on the run's commit: the worst of all that it is offered to, or with `alone` only its own."""
        runs = [each for each in self._store.newest_checked(run.repo, run.commit) if not alone or each.pr == run.pr]
        live = {each: self._of_live(each) for each in runs if self.is_live(each)}
        comment = next((post.comment for each, post in live.items() if run.pr and each.pr == run.pr), "")
        if any(not each.needs_approval and (each in live or not each.pr) for each in runs):
            runs = [each for each in runs if not each.needs_approval]  # a stranger's copy cannot take a commit over
        if posts := {each: live[each] for each in runs if each in live}:
            return replace(_worst_of(posts), comment=comment)
        last = runs[0]
        if last.state is RunState.CANCELLED and not last.pr:  # which takes nothing from what an earlier run proved
            earlier = self._store.runs(repo=last.repo, commit=last.commit, branch=last.branch)
            last = next((each for each in earlier if each.checks), last)
        return replace(self._of_run(last), comment=comment)

    def checks_of(self, candidate: Candidate, verdict: TreeVerdict, run: Run) -> tuple[Check, ...]:
        scope = self.scope_of(candidate, verdict)
        waits = [Check(self._usual_name, State.QUEUED, run.approval_needed)] if scope.partial else []
        return *scope.checks(verdict), *waits

    def scope_of(self, candidate: Candidate, verdict: TreeVerdict) -> Scope:
        """The names of the candidate's checks. That cards were away does not count if the evidence is from cards."""
        from_cards = any(proof.strength and not proof.emulated for proof in verdict.proofs)
        emulated = candidate.scope.emulated | verdict.emulated | (frozenset() if from_cards else candidate.fallen)
        return replace(candidate.scope, emulated=emulated)

    def of_branch(self, branch: str) -> tuple[Verdict, bool] | None:
        """The verdict of a watched branch's tip, and whether it is emulated. None if it has had none yet.

        While the tip is being tested and nothing fails, that of the push before stands.
        """
        candidate, tip = self.ledger.candidate(f"branch/{branch}"), self._repo.memory.get(f"head/{branch}", str)
        verdict = self.ledger.judge(candidate) if candidate else TreeVerdict()
        emulated = bool(candidate and self.scope_of(candidate, verdict).emulated)
        if verdict.verdict is Verdict.FAILED or (candidate and candidate.head == tip and not verdict.missing):
            return verdict.verdict, emulated
        runs = self._store.runs(repo=self._repo.name, branch=branch, event=Trigger.PUSH)
        if tip and not any(run.is_open and run.commit == tip for run in runs):
            return Verdict.ERROR, False
        return next(((run.verdict, emulated) for run in runs if run.verdict and not run.repeat), None)

    def _of_live(self, last: Run) -> Post:
        """The post of one branch or pull request, whose newest run is `last`."""
        candidate, offer = self.ledger.candidate(name_of(last)), self.offers.get(last.pr or 0)
        if last.is_open:
            if candidate and candidate.run == last.id and last.state is RunState.RUNNING and last.report:
                scope = replace(candidate.scope, emulated=candidate.scope.emulated | candidate.fallen)
                return Post(tuple(scope.all(State.RUNNING, "Running")), last.id)
            return self._of_run(last)
        if offer and offer.outdated_after >= last.id:
            why = "Out of date: its base has changed what it reaches. It runs when cards are idle, or on /npuci retest"
            return Post((Check(self._usual_name, State.QUEUED, why),), last.id)
        if not candidate or candidate.head != last.commit or (offer and offer.outdated_after):
            return self._of_run(last)
        verdict = self.ledger.judge(candidate)
        if verdict.verdict is Verdict.ERROR and not last.checks:  # it broke off, and says why
            return self._of_run(last)
        if last.awaits_label and verdict.missing and verdict.verdict is Verdict.ERROR and not _broke(verdict):
            why = f"Its steps without cards are done. The rest waits for the label '{last.awaits_label}'"
            title = f"### {markdown.prose(self._usual_name)}: waiting"
            comment = f"{title}\n\n{markdown.prose(why)}.\n\n{self._link(last)}\n"
            return Post(tuple(self.scope_of(candidate, verdict).all(State.QUEUED, why)), last.id, comment)
        title = headline(verdict.verdict, self.scope_of(candidate, verdict).check_name())
        about = candidate.details or f"Commit {markdown.code(last.commit[:10])} · {self._link(last)}\n"
        comment = f"{title}\n\n{markdown.prose(verdict.summary, 400)}\n\n{about}"
        return Post(self.checks_of(candidate, verdict, last), candidate.run, comment)

    def _of_run(self, run: Run) -> Post:
        """What a run says by itself: that it waits, that it broke off, or how its tree stood when it ended."""
        name, comment = self._usual_name, ""
        if run.checks:  # of which one may have waited for an approval that will not come now
            ended = (replace(check, state=State.ERROR) if check.state.is_pending else check for check in run.checks)
            return Post(tuple(ended), run.id)
        if run.state is RunState.AWAITING_APPROVAL:
            comment = (
                f"### {markdown.prose(name)}: waiting for approval\n\n{_how_to_approve(run)}\n\n{self._link(run)}\n"
            )
        elif run.verdict is Verdict.ERROR:
            why = markdown.block("\n".join(run.errors) or run.summary, width=400)
            comment = f"{headline(run.verdict, name)}\n\nCommit `{run.commit[:10]}` · {self._link(run)}\n\n{why}\n"
        elif run.verdict:  # an earlier release has posted it
            return Post((), run.id)
        summary = "Queued" if run.state is RunState.RUNNING else run.summary
        return Post((Check(name, State.QUEUED if run.is_open else State.ERROR, summary),), run.id, comment)

    def _link(self, run: Run) -> str:
        return markdown.link("The run's page", self._home.run_url(run))

    @property
    def _usual_name(self) -> str:
        """The overall check's name in the repo's latest run."""
        name = self._repo.settings.check_name
        return f"{name}-emulated" if self._repo.memory.get("emulated", bool) else name


def _broke(verdict: TreeVerdict) -> bool:
    return any(proof.verdict is Verdict.ERROR for proof in verdict.proofs)


def _worst_of(posts: Mapping[Run, Post]) -> Post:
    """For each target, and last overall, the worst of the posts' checks. Its summary says which base it is about."""
    said = {run: {check.target: check for check in post.checks} for run, post in posts.items() if post.checks}
    if len(said) < 2:
        return posts[next(iter(said or posts))]
    checks = []
    for target in sorted({target for by_target in said.values() for target in by_target}, reverse=True):
        each = [(run, by_target.get(target, by_target[""])) for run, by_target in said.items()]
        # Of two passes, the one with the longer name proves less.
        run, check = min(each, key=lambda pair: (_WORST_FIRST.index(pair[1].state), -len(pair[1].name.split("/")[0])))
        if check.target == target:  # else it follows the overall check
            checks.append(replace(check, summary=f"On {run.base or run.branch}: {check.summary}"))
    return Post(tuple(checks), posts[run].run)


def _how_to_approve(run: Run) -> str:
    if run.weakens:
        changes = "".join(f"- It {markdown.prose(change)}.\n" for change in run.weakens)
        return (
            f"This pull request changes what is asked of it:\n\n{changes}\n"
            f"Someone who may push can accept that with the comment `/npuci approve {run.commit} pipeline`."
        )
    return (
        "This is a fork's code, and it would run on the project's machines. Someone who may push can read it, and "
        f"then comment `/npuci approve {run.commit}`. It runs with the base's `pipeline.yaml`, unless the word "
        "`pipeline` follows."
    )
