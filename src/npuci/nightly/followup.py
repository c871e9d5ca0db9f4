"""Follows up a night's new failures: is it the op, a card or chance, and if it is the op, which commit?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from npuci.errors import CancelledError, NpuciError
from npuci.nightly.bisect import Bisection, Versions
from npuci.nightly.trials import Trials
from npuci.plan.project import Project
from npuci.repo.git import Git
from npuci.results.diagnosis import Cause, Diagnosis
from npuci.results.model import JobId, JobResult, Place, Status
from npuci.run.commands import bisect_command

_MAX_BISECTS = 20  # in one night
_NO_VERDICT = (Status.ERROR, Status.CANCELLED)
_BLIND_SPOT = (
    "It passes on its own inputs and fails on the whole tree, so `ci` cannot see this failure. "
    "List the files that it reads under `inputs`. If it has `shards`, look for tests that affect each other."
)


@dataclass(frozen=True)
class NewFailure:
    """A job that fails tonight and did not last night."""

    job: JobResult
    last_good: str = ""  # a commit at which it passed or did not exist, if one is known
    passed_on: Place | None = None


class FollowUp:
    """Runs new failures again, on other cards, files and commits, until each has a cause."""

    def __init__(self, project: Project, trials: Trials, program: tuple[str, ...]) -> None:
        self.diagnoses: dict[JobId, Diagnosis] = {}
        self._project = project
        self._trials = trials
        self._program = program
        self._passes: dict[JobId, JobResult] = {}

    def investigate(self, failures: Sequence[NewFailure], night: Sequence[JobResult]) -> list[JobResult]:
        """The failed jobs, each with its cause. One that proved to be flaky is now a pass."""
        if failures:
            self._trials.say(f"New failures: {len(failures)}. Running each again, on another card if there is one.")
        self._retry([failure.job for failure in failures], night)
        confirmed = [failure for failure in failures if failure.job.id not in self.diagnoses]
        self._bisect(confirmed, self._passing_on_own_inputs(confirmed))
        return [self._with_cause(failure.job) for failure in failures]

    def _retry(self, failures: Sequence[JobResult], night: Sequence[JobResult]) -> None:
        """Find the flakes and the faulty cards."""
        second = self._again({job.id: (job.place.runner,) for job in failures})
        passed_elsewhere = []
        for job in failures:
            again = second[job.id]
            if again.status is Status.PASSED and again.emulated == job.emulated:
                self._passes[job.id] = again
                self.diagnoses[job.id] = Diagnosis(Cause.FLAKE, "It failed, then passed on a retry.")
                if job.place.card and again.place.runner != job.place.runner:
                    passed_elsewhere.append(job)
            elif again.status in _NO_VERDICT or again.emulated != job.emulated:
                why = again.message.partition("\n")[0] or "it had no card"
                self.diagnoses[job.id] = Diagnosis(Cause.UNKNOWN, f"Not confirmed, as the retry had no verdict: {why}")
        # A pass elsewhere may be luck too. Only a second failure on the first card puts the blame there.
        runners = {job.place.runner for job in (*night, *second.values())}
        third = self._again({job.id: tuple(sorted(runners - {job.place.runner})) for job in passed_elsewhere})
        for job in passed_elsewhere:
            self.diagnoses[job.id] = _card_or_flake(job, second[job.id], third[job.id])

    def _passing_on_own_inputs(self, confirmed: Sequence[NewFailure]) -> set[JobId]:
        """The jobs that `ci` would pass, since it gives them only the files that they are known to read."""
        narrow = self._again({failure.job.id: () for failure in confirmed}, whole_tree=False)
        return {job.id for job in narrow.values() if job.ok}

    def _again(self, avoid: Mapping[JobId, tuple[str, ...]], *, whole_tree: bool = True) -> dict[JobId, JobResult]:
        jobs = [job for job in self._project.matrix if job.id in avoid]
        return {result.id: result for result in self._trials.run(self._project, jobs, avoid, whole_tree=whole_tree)}

    def _bisect(self, confirmed: Sequence[NewFailure], blind_spots: set[JobId]) -> None:
        limit = 0 if self._trials.info.dirty else _MAX_BISECTS
        chosen = [failure for failure in confirmed if failure.last_good][:limit]
        versions = Versions(self._project, [failure.job.id for failure in chosen])
        for failure in confirmed:
            job_id, is_blind_spot = failure.job.id, failure.job.id in blind_spots
            if failure in chosen:
                diagnosis = self._search(failure, versions, whole_tree=is_blind_spot)
            else:
                command = bisect_command(self._program, job_id, whole_tree=is_blind_spot)
                diagnosis = Diagnosis(Cause.UNKNOWN, f"It failed twice. To find the commit: {command}")
            if is_blind_spot:
                diagnosis = replace(diagnosis, cause=Cause.BLIND_SPOT, text=f"{_BLIND_SPOT} {diagnosis.text}")
            self.diagnoses[job_id] = diagnosis

    def _search(self, failure: NewFailure, versions: Versions, *, whole_tree: bool) -> Diagnosis:
        self._trials.say(f"Bisecting {failure.job.id}.")
        git, tonight = Git(self._project.config.root), self._trials.info.commit
        bisection = Bisection(failure.job, tonight, git, versions, self._trials.one, whole_tree=whole_tree)
        # One commit often breaks many jobs, and then two trials settle each of the others.
        hints = [commit.id for diagnosis in self.diagnoses.values() for commit in diagnosis.commits]
        try:
            return bisection.find(failure.last_good, failure.passed_on, hints)
        except CancelledError:
            raise
        except NpuciError as error:
            return Diagnosis(Cause.UNKNOWN, f"It failed twice, and could not be bisected: {error}")

    def _with_cause(self, job: JobResult) -> JobResult:
        diagnosis = self.diagnoses[job.id]
        notes = (diagnosis.text,)
        again = self._passes.get(job.id)
        if again is None:
            return replace(job, notes=job.notes + notes, diagnosis=diagnosis)
        failed = {case.id for case in job.cases if case.bad}
        first_logs = tuple((f"first-{name}", path) for name, path in job.logs)
        return replace(
            again,
            retried=True,
            diagnosis=diagnosis,
            build=again.build if job.status is Status.BLOCKED else job.build,
            reasons=job.reasons,
            cases=tuple(replace(case, flaky=case.flaky or case.id in failed) for case in again.cases),
            spans=job.spans + again.spans,
            notes=again.notes + notes,
            logs=first_logs + again.logs,
        )


def _card_or_flake(first: JobResult, second: JobResult, third: JobResult) -> Diagnosis:
    """The cause of a failure that passed on a second card, and was then tried on the first one again."""
    here, there = first.place.runner, second.place.runner
    if third.place.runner != here or third.status in _NO_VERDICT:
        text = f"It failed on {here} and passed on {there}. The first card could not be tried again."
        return Diagnosis(Cause.FLAKE, text)
    if third.ok:
        return Diagnosis(Cause.FLAKE, f"It failed on {here}, then passed on {there} and on the first card.")
    return Diagnosis(Cause.CARD, f"It failed twice on {here} and passed on {there}. Check card {first.place.card}.")
