"""What the server knows of runs and jobs. Times are seconds since the epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from textwrap import shorten

from npuci.forge.checks import Check
from npuci.report.summary import JobSummary
from npuci.results.events import Phase
from npuci.results.model import JobId, Status, Verdict


class Trigger(StrEnum):
    """What started a run. The API calls it the run's `event`."""

    PULL_REQUEST = "pull_request"
    PUSH = "push"  # to a watched branch or a merge queue
    TAG = "tag"
    NIGHTLY = "nightly"
    MANUAL = "manual"


class RunState(StrEnum):
    """How far a run has come."""

    AWAITING_APPROVAL = "awaiting_approval"
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    CANCELLED = "cancelled"


OPEN = (RunState.AWAITING_APPROVAL, RunState.QUEUED, RunState.RUNNING)


@dataclass(frozen=True)
class Choices:
    """What a person may ask of a run."""

    full: bool = False  # the full matrix, and not only what changed
    compare: bool = False
    fresh: bool = False
    ops: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """One run, from the moment that it is asked for. All of its text may come from a stranger."""

    repo: str
    event: Trigger
    commit: str
    id: int = 0  # given by the store; a later run has a higher one
    branch: str = ""  # of a pull request: its source branch
    tag: str = ""
    pr: int | None = None
    base: str = ""  # the branch that a pull request or a merge queue's entry goes into
    title: str = ""  # the pull request's title, or the commit's subject
    author: str = ""  # who opened the pull request, wrote the commit or asked for the run
    choices: Choices = Choices()
    tested: str = ""  # the commit that was built: for a pull request, the merge of `commit` into `onto`
    onto: str = ""  # the base's commit; in the merge queue, that with the entries ahead
    since: str = ""  # the commit that its changes are counted from
    in_queue: bool = False  # it tests an entry of the merge queue
    ahead: tuple[int, ...] = ()  # the pull requests of the entries ahead
    awaits_label: str = ""  # the `cards_label` that its pull request lacked, so that it took no card
    idle: bool = False  # it was started because cards were idle

    fork: bool = False
    behind_fork: bool = False  # one of the entries ahead is a fork's
    source_repo: str = ""  # the fork, where the forge keeps its checks there
    approved_by: str = ""
    changes_pipeline: bool = False  # in a way that needs approval, as every change by a fork does
    weakens: tuple[str, ...] = ()  # how it asks less of itself, where that is why it waits
    pipeline_approved: bool = False  # else a fork's runs with the base's pipeline.yaml
    repeat: bool = False  # of an earlier run, so its branch may have moved on long ago

    state: RunState = RunState.QUEUED
    verdict: Verdict | None = None  # only when it is finished
    summary: str = ""  # one line: what it waits for, or how it ended
    notes: tuple[str, ...] = ()  # worth telling; a nightly's summary is here
    errors: tuple[str, ...] = ()  # faults outside any job, and changes that no job covers
    checks: tuple[Check, ...] = ()  # those of its tree when it finished
    created: float = 0.0
    started: float | None = None
    finished: float | None = None
    report: str = ""  # its id in the history and its folder's name; empty until it is planned
    size: int = 0  # bytes of logs and artifacts, once it has ended
    expired: bool = False  # its logs and artifacts were deleted
    external: bool = False  # started by another process in the checkout, so the server only follows it
    kills: int = 0  # how often the server died while it ran

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def has_checks(self) -> bool:
        """Whether it speaks for a branch or a pull request. Any other run only adds evidence."""
        return self.event in (Trigger.PUSH, Trigger.PULL_REQUEST) and not self.in_queue

    @property
    def is_background(self) -> bool:
        """Whether nobody waits for it. A branch's first run is as long as a nightly."""
        return self.idle or self.event is Trigger.NIGHTLY or (self.event is Trigger.PUSH and self.choices.full)

    @property
    def is_confined(self) -> bool:
        """Whether its tree holds a fork's code."""
        return self.fork or self.behind_fork

    @property
    def needs_approval(self) -> bool:
        return self.fork and not self.approved_by

    @property
    def may_approve_pipeline(self) -> bool:
        """Whether it changes pipeline.yaml, and only the rest of it may run."""
        return self.changes_pipeline and not self.pipeline_approved

    @property
    def approval_needed(self) -> str:
        """What it still lacks. It fits in a check's description."""
        why = "Its pipeline.yaml needs" if self.changes_pipeline else "A fork's commit needs"
        if self.weakens:
            why = f"It {shorten(self.weakens[0], 55, placeholder='...')}{' and more' * (len(self.weakens) > 1)}. Needs"
        return f"{why}: /npuci approve {self.commit}{' pipeline' * self.changes_pipeline}"

    def again(self, choices: Choices | None, note: str) -> Run:
        """A new run of the same commit, with the same approvals. A pull request's is never narrowed unasked."""
        choices = choices or (Choices(self.choices.full, self.choices.compare) if self.pr else self.choices)
        kept = {name: getattr(self, name) for name in _KEPT_BY_A_RERUN}
        return Run(**kept, choices=choices, notes=(note,), repeat=True)


_KEPT_BY_A_RERUN = (
    *("repo", "event", "commit", "branch", "tag", "pr", "base", "title", "author", "since"),
    *("fork", "source_repo", "approved_by", "changes_pipeline", "pipeline_approved"),
)


@dataclass(frozen=True)
class JobRecord:
    """One job of a run."""

    run: int
    op: str
    target: str
    since: float  # when it began what it is doing now, or finished
    reasons: tuple[str, ...] = ()  # why it was selected
    phase: Phase | None = Phase.WAITING  # None once it is over
    text: str = ""  # for people: what it is doing, or waits for
    logs: dict[str, str] = field(default_factory=dict)  # name -> path below the repo's reports folder; these may grow
    result: JobSummary | None = None  # None until it ends, and if its run broke off

    @property
    def id(self) -> JobId:
        return JobId(self.op, self.target)

    @property
    def state(self) -> str:
        """Its phase or, once it is over, its status."""
        return str(self.phase or (self.result.status if self.result else Status.CANCELLED))
