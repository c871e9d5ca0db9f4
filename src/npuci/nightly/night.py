"""The nightly: every job afresh on the whole tree, compared with the last night."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from npuci.errors import CancelledError, InfrastructureError
from npuci.files import ignore_in_git, locked, write_atomic
from npuci.nightly.followup import FollowUp, NewFailure
from npuci.nightly.summary import NightlySummary
from npuci.nightly.trials import Trials, nested
from npuci.plan.model import AnyJob, Plan
from npuci.plan.project import Project
from npuci.plan.requirement import requirement_of_plan
from npuci.plan.select import Selection, make_plan
from npuci.plan.steps import with_needs
from npuci.repo.git import Git
from npuci.report.files import run_folder
from npuci.results.events import Notice, Reporter, RunFinished, to_all
from npuci.results.model import JobId, JobResult, RunInfo, RunResult, Status
from npuci.run.batch import Batch
from npuci.run.reading.info import run_info
from npuci.run.reading.planning import full_matrix
from npuci.run.reading.reader import DirectReader
from npuci.run.recorder import Recorder
from npuci.run.request import Options, Request

_SUMMARY_FILE = "nightly.json"


async def run_nightly(
    request: Request,
    reporters: Sequence[Reporter] = (),
    stop: asyncio.Event | None = None,
    *,
    resume: bool = False,
    run_url: str = "",
) -> NightlySummary:
    """Run the night, follow up its new failures and write its reports. The arguments are as for `run`.

    The request's selection plays no part, and of its options only `supersedes` and the exports do. `resume` continues
    the last night if it was interrupted.
    """
    given, rebuild = request.options, request.config.pipeline.nightly.rebuild
    options = Options(fresh=True, no_cache=rebuild, whole_tree=True, low_priority=True)
    options = replace(options, supersedes=given.supersedes, export=given.export, export_shared=given.export_shared)
    request = replace(request, options=replace(options, night=date.today().toordinal()))
    ignore_in_git(request.reports)
    with locked(request.history.with_suffix(".nightly-lock"), wait=False) as alone:
        if not alone:
            raise InfrastructureError("Another nightly is running with this history. Wait for it to end, or stop it.")
        (request.reports / "latest" / _SUMMARY_FILE).unlink(missing_ok=True)
        async with Recorder.open(request) as recorder:
            project, plan, info = await asyncio.to_thread(_prepare, request)
            recorder.expect(request.requirement or await asyncio.to_thread(requirement_of_plan, project, plan))
            night = _Night(request, project, info, recorder, to_all(reporters), stop or asyncio.Event())
            summary = await night.run(plan, resume, run_url)
        text = json.dumps(summary.as_json(), ensure_ascii=False, indent=1) + "\n"
        for folder in (run_folder(request.reports, summary.run.info.id), request.reports / "latest"):
            write_atomic(folder / _SUMMARY_FILE, text)
        return summary


def _prepare(request: Request) -> tuple[Project, Plan, RunInfo]:
    """Plan the full matrix. A detached checkout of main's tip, as scripts make it, counts as main."""
    config, origin = request.config, request.origin
    project, git = request.project or Project(config), Git(config.root)
    main = git.main_branch(config.pipeline.main_branch)
    at_tip = main and project.tree.head in (git.commit_of(main), git.commit_of(f"origin/{main}"))
    branch = origin.branch or (main if at_tip else "")
    info = run_info(
        config.root, "nightly", tree=project.tree, main_branch=main, branch=branch, pull_request=origin.pull_request
    )
    return project, make_plan(project, Selection(event="nightly")), replace(info, links=origin.links)


class _Night:
    def __init__(
        self, request: Request, project: Project, info: RunInfo, recorder: Recorder, emit: Reporter, stop: asyncio.Event
    ) -> None:
        self._request = request
        self._project = project
        self._info = info
        self._recorder = recorder
        self.history = recorder.history
        self._emit = emit
        self._stop = stop

    async def run(self, plan: Plan, resume: bool, run_url: str) -> NightlySummary:
        run = await self._run_matrix(plan, resume)
        if not run.interrupted:
            run = await self._follow_up(run)
        run = await self._recorder.finish(replace(run, finished=time.time()), self._emit)
        self._emit(RunFinished(run))
        return NightlySummary(run, self._request.config.pipeline.publish.link(run_url, "", run.info.commit))

    async def _follow_up(self, run: RunResult) -> RunResult:
        """The run, with a cause for each new failure."""
        # The repo's own steps may upload or deploy, so they are never run again unasked.
        new = [job for job in run.jobs if job.assessed.newly_failing and not job.of_repo]
        if not new:
            return run
        judge = partial(self._recorder.assess_trial, info=self._info)
        trials = Trials(self._request, self._info, self._emit, self._stop, judge)
        follow_up = FollowUp(self._project, trials, self._request.program)
        last_commit = await self._recorder.in_turn(self._last_commit)
        failures = [_new_failure(job, last_commit) for job in new]
        try:
            explained = await asyncio.to_thread(follow_up.investigate, failures, run.jobs)
        except CancelledError:
            return replace(run, interrupted=True)
        finally:
            await self._recorder.in_turn(partial(self.history.record_trials, self._info, trials.results))
        assessed = {job.id: await self._recorder.assess(job, self._info) for job in explained}
        return replace(run, jobs=tuple(assessed.get(job.id, job) for job in run.jobs))

    async def _run_matrix(self, plan: Plan, resume: bool) -> RunResult:
        earlier = await self._interrupted_night() if resume else None
        done: dict[JobId, JobResult] = {}
        if earlier:
            self._info = earlier.info
            done = {job.id: job for job in earlier.jobs if job.status not in (Status.ERROR, Status.CANCELLED)}
            self._emit(Notice(f"Resuming {self._info.id}: {len(done)} of {len(plan.all_jobs)} jobs are done."))
        await self._recorder.in_turn(partial(self.history.record_start, self._info))
        # A step that is left may need the artifacts of one that is done.
        steps = with_needs((step for step in plan.steps if step.id not in done), self._request.config.pipeline)
        left: list[AnyJob] = [*(job for job in plan.jobs if job.id not in done), *steps]
        stay_done = [done[job_id] for job_id in done.keys() - {step.id for step in steps}]
        past = replace(await self._recorder.past(left), done=stay_done)
        reader, assess = DirectReader(self._request, self._project), partial(self._recorder.assess, info=self._info)
        info = nested(self._info, "resumed") if earlier else self._info
        run = await Batch(self._request, reader, info, left, self._emit, assess, past).run(self._stop)
        results = done | {job.id: job for job in run.jobs}
        notes = plan.notes + run.notes
        if not self._info.baseline:
            why = "the working tree has uncommitted changes" if self._info.dirty else "this is not the main branch"
            notes += (f"Not recorded as main's baseline: {why}.",)
        jobs = tuple(results[job.id] for job in plan.all_jobs)
        return replace(run, info=self._info, jobs=jobs, matrix=full_matrix(self._project), notes=notes)

    async def _interrupted_night(self) -> RunResult | None:
        """The last night, if it did not finish and ran on the very files that are here now."""
        last = await self._recorder.in_turn(self._last_night)
        if not (last and last.interrupted):
            return None
        same_commit = last.info.commit and last.info.commit == self._info.commit
        if same_commit and not (last.info.dirty or self._info.dirty):
            return last
        self._emit(Notice("The interrupted nightly ran on other files, so this one starts anew."))
        return None

    def _last_night(self) -> RunResult | None:
        nights = self.history.runs(kind="nightly", limit=1)
        return self.history.load(nights[0].info.id) if nights else None

    def _last_commit(self) -> str:
        """The commit of main's last nightly that ran to its end."""
        for night in self.history.runs(kind="nightly", main_only=True):
            if night.ending and not night.ending.interrupted:
                return night.info.commit
        return ""


def _new_failure(job: JobResult, last_commit: str) -> NewFailure:
    """Pairs a failure with its last good commit. A job that main has no result of did not exist last night."""
    reference = job.assessed.reference
    return NewFailure(job, reference.commit, reference.place) if reference else NewFailure(job, last_commit)
