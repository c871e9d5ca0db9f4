"""Which checks a run posts, and what they say.

A name stands for a kind of proof. A run that proves less posts under other names, so it can neither satisfy a
required check nor overwrite one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum

from npuci.analysis.verdict import TreeVerdict
from npuci.config.load import Config
from npuci.results.events import RunStarted
from npuci.results.model import JobResult, RunResult
from npuci.results.proof import Proof

MAX_DESCRIPTION = 140  # GitHub's limit, the lowest
HIGHEST_RANK = 2  # that of a whole run on cards
_STAMP = re.compile(r"run (\d{4}-\d\d-\d\dT[\d:.]+Z)")


class State(StrEnum):
    """What a check shows."""

    QUEUED = "queued"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"

    @property
    def is_pending(self) -> bool:
        return self in (State.QUEUED, State.RUNNING)


@dataclass(frozen=True)
class Check:
    """One status on a commit."""

    name: str
    state: State
    summary: str
    target: str = ""  # empty for an overall check

    def description(self, stamp: str) -> str:
        """The text that the forge shows. A stamp names the run, so that an older run sees that it is superseded."""
        ending = f" (run {stamp})" if stamp else ""
        summary = " ".join(self.summary.split())
        room = MAX_DESCRIPTION - len(ending)
        # Characters past the basic plane, such as emoji, get a status refused by GitHub.
        summary = re.sub("[\ud800-\udfff\U00010000-\U0010ffff]", "?", summary)
        return (summary if len(summary) <= room else summary[: room - 3] + "...") + ending


def in_place_of(earlier: Iterable[str], wanted: Sequence[Check], name: str) -> Iterator[Check]:
    """Checks for the earlier names that are wanted no more. Each says what the wanted one of its target says.

    A pass counts only under a name that claims no more. Names that do not start with `name` are not npuci's.
    """
    by_target = {check.target: check for check in wanted}
    marks_in = re.compile(rf"{re.escape(name)}(-emulated)?(-partial)?(?:/(.+))?").fullmatch
    for old in filter(None, map(marks_in, earlier)):
        check = by_target.get(old[3] or "", by_target[""])
        new = marks_in(check.name)
        if new and check.state is State.PASSED and any(new[mark] and not old[mark] for mark in (1, 2)):
            why = "Ran on the emulator only" if new[1] and not old[1] else "Only a part was tested"
            check = replace(check, state=State.ERROR, summary=f"{why}; see {check.name}")
        if all(each.name != old[0] for each in wanted):
            yield replace(check, name=old[0], target=old[3] or "")


def new_stamp() -> str:
    """The present time, as text that sorts by time."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def stamp_in(text: str) -> str:
    found = _STAMP.findall(text)
    return str(found[-1]) if found else ""


@dataclass(frozen=True)
class Scope:
    """What a run sets out to prove."""

    name: str
    targets: tuple[str, ...] = ()  # those that get a check
    emulated: frozenset[str] = frozenset()
    whole: tuple[str, ...] = ()  # the targets for which it tests the commit and leaves nothing out
    partial: bool = False

    @classmethod
    def of(cls, started: RunStarted, name: str, config: Config | None) -> Scope:
        """The scope of a run that has been planned."""
        info, all_targets = started.info, tuple(config.pipeline.targets) if config else ()
        covered = info.whole_targets if info.partial else all_targets
        targets = [each for each in all_targets if each in covered or any(job.target == each for job in started.jobs)]
        emulated = started.emulated.union(cls.possible(name, config)[0].emulated).intersection(targets)
        return cls(name, tuple(targets), emulated, () if info.dirty else covered, info.partial or info.dirty)

    @classmethod
    def possible(cls, name: str, config: Config | None) -> list[Scope]:
        """The two scopes that the configuration allows: where no pool falls back on the emulator, and where all do."""
        pools = {key: config.pools[target.pool] for key, target in config.pipeline.targets.items()} if config else {}
        always = {key for key, pool in pools.items() if pool.device == "emulator"}
        perhaps = always | {key for key, pool in pools.items() if pool.fallback}
        return [cls(name, tuple(pools), frozenset(emulated), tuple(pools)) for emulated in (always, perhaps)]

    @property
    def rank(self) -> int:
        """How much it proves: hardware outranks the emulator, and either outranks a partial run."""
        if self.partial:
            return 0
        return 1 if self.emulated else HIGHEST_RANK

    def check_name(self, target: str = "") -> str:
        emulated = target in self.emulated if target else bool(self.emulated)
        partial = target not in self.whole if target else self.partial
        # The marks come before the slash, so that a required pattern such as `npuci/*` leaves these checks out.
        name = self.name
        if emulated:
            name += "-emulated"
        if partial:
            name += "-partial"
        return f"{name}/{target}" if target else name

    def all(self, state: State, summary: str) -> list[Check]:
        """Every check in one state, the overall one last."""
        return [Check(self.check_name(target), state, summary, target) for target in (*self.targets, "")]

    def as_run(self, run: RunResult) -> Scope:
        """The scope, with the targets that turned out to be emulated."""
        return replace(self, emulated=self.emulated | {job.target for job in run.jobs if job.emulated and job.ok})

    def checks(self, verdict: TreeVerdict) -> list[Check]:
        """The checks of a tree. The overall one comes last, so that it is never green ahead of the others."""
        parts = {target: verdict.of_target(target) for target in self.targets} | {"": verdict}
        return [Check(self.check_name(key), State(part.verdict), part.summary, key) for key, part in parts.items()]

    def verdicts(self, run: RunResult) -> list[Check]:
        """The checks of a run that is over, where no other run's evidence is at hand."""
        return self.as_run(run).checks(TreeVerdict.of_run(run))


def summarise(run: RunResult) -> str:
    return "Interrupted, so there is no verdict" if run.interrupted else TreeVerdict.of_run(run).summary


def count_jobs(jobs: Sequence[JobResult]) -> str:
    """The number of jobs by status, such as "1 failed, 3 passed"."""
    return TreeVerdict(tuple(map(Proof.of, jobs))).counts
