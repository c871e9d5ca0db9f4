"""Carries out one run, and turns its events into evidence and into what the pages show."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from npuci.analysis.verdict import proofs_from
from npuci.config.nightly import Nightly
from npuci.errors import CancelledError, InfrastructureError
from npuci.execute.workspace import remove_tree
from npuci.forge.comment import details
from npuci.hub.credentials import Credentials
from npuci.nightly.chat import Chat
from npuci.nightly.night import run_nightly
from npuci.repo.git import Git
from npuci.results.events import Event, JobFinished, LogChunk, Reporter, RunStarted
from npuci.results.model import JobResult, Verdict
from npuci.run.journal import Ended, Journal
from npuci.run.request import Request
from npuci.run.run import run as run_request
from npuci.run.stopping import until_stopped
from npuci.server.core import Server, log
from npuci.server.queue.actions import subject_and_author
from npuci.server.queue.changes import Change
from npuci.server.queue.preparation import Preparation
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.tracker import Tracker
from npuci.server.repos.mirror import FetchError
from npuci.server.rounds import explain, noting_trouble


class _HubDownError(InfrastructureError):
    """The hub does not answer. That may pass, as when its host is starting too."""


class Execution:
    """One attempt at a run that is in the state `running`. Setting `stop` ends it early."""

    def __init__(self, server: Server, run: Run) -> None:
        self.stop = asyncio.Event()
        self._server = server
        self._store = server.store
        self._repo = server.repos[run.repo]
        self._verdicts = server.verdicts[run.repo]
        self._tracker = Tracker(server.store, run.id)
        self._stack = AsyncExitStack()
        self._prepared = Preparation(server, run, self._stack)

    @property
    def run(self) -> Run:
        return self._prepared.run

    async def carry_out(self, *, last_try: bool) -> bool:
        """Leaves the run in another state. True if it was queued again, as its repo or the hub cannot be reached."""
        try:
            async with self._stack:
                request = await until_stopped(self._prepared.request(), self.stop)
                if not request:
                    self._finish(None)
                    return False
                if (hub := self._server.resources.hub) and not self._server.home.checkout:
                    await until_stopped(asyncio.to_thread(_reach, hub), self.stop)
                await (self._run_night(request) if self.run.event is Trigger.NIGHTLY else self._run_jobs(request))
        except CancelledError:
            pass
        except Exception as error:
            if isinstance(error, FetchError | _HubDownError) and not last_try:
                return self._queue_again(f"Waiting to try again. {error}")
            await self._fail(error)
        finally:
            self._tracker.break_off()
        self._queue_again("Queued again, since the server was stopped")
        return False

    async def _run_jobs(self, request: Request) -> None:
        if earlier := self._server.home.run_folder(self.run):  # of an attempt that was cut short
            await asyncio.to_thread(remove_tree, earlier)
        add_evidence = self._adder_of_evidence(whole_tree=request.options.whole_tree and self._is_current)

        def take_result(event: Event) -> None:
            if isinstance(event, JobFinished):
                add_evidence(event.result)

        result = await run_request(request, [*self._reporters(), take_result], self.stop)
        if result.interrupted and self.stop.is_set():
            return
        if self.run.pr and (spared := len(request.proven - {job.id for job in result.jobs})):
            note = f"Jobs that have passed with the same inputs, and did not run again: {spared}."
            result = replace(result, notes=(note, *result.notes))
        if (candidate := self._prepared.candidate) and (run := self.run).pr:
            notes = result.notes
            if run.may_approve_pipeline:
                notes = f"It ran with the base's pipeline.yaml, so it proves only a part. {run.approval_needed}", *notes
            result = replace(result, notes=notes)
            url = self._server.home.run_url(run)
            text = await asyncio.to_thread(partial(details, result, commit=run.commit, url=url, onto=run.onto))
            self._prepared.keep(replace(candidate, details=text))
        self._finish(Ended.of(result))

    async def _run_night(self, request: Request) -> None:
        """Only a night of a branch as it is now has news of it, for the verdict or for the chat."""
        url, is_current = self._server.home.run_url(self.run), self._is_current
        digest = await run_nightly(request, self._reporters(), self.stop, resume=bool(self.run.report), run_url=url)
        if not self._is_running or (digest.run.interrupted and self.stop.is_set()):
            return
        lines = [line for line in digest.lines(self.run.repo) if line != url]
        ended, add_evidence = Ended.of(digest.run), self._adder_of_evidence(whole_tree=True)
        with self._server.database.transaction():
            for job in digest.run.jobs if is_current else ():
                add_evidence(job)
            self._store.finish(self.run.id, replace(ended, notes=(*(lines if is_current else lines[:1]), *ended.notes)))
        if is_current:
            settings = request.config.pipeline.nightly
            await self._tell_chat(lambda chat: chat.send_summary(digest, self.run.repo, settings))

    @property
    def _is_current(self) -> bool:
        """Whether it is of a watched branch, and no repeat of a commit which that has left behind."""
        run = self.run
        if self._server.home.checkout:
            return True
        return not run.pr and self._repo.watches(run.branch) and (not run.repeat or self._verdicts.is_live(run))

    def _adder_of_evidence(self, *, whole_tree: bool) -> Callable[[JobResult], None]:
        candidate = self._prepared.candidate
        needs = candidate.requirement.needs_of() if candidate else {}

        def add(result: JobResult) -> None:
            if result.of_repo and self.run.tag:  # it was told the tag, so it may end otherwise than on a branch
                return
            with self._server.database.transaction():
                of_job, had_base = needs.get(result.id, ()), bool(self.run.since)
                for proof in proofs_from(result, of_job, whole_tree=whole_tree, had_base=had_base):
                    assert candidate
                    for commit in self._verdicts.ledger.add(proof, candidate.owner):
                        if commit != self.run.commit or not self.run.has_checks:  # else it is told at the end
                            self._store.announce(self.run.repo, commit)

        return add

    def _reporters(self) -> list[Reporter]:
        return [Journal(self._tracker), self._follow]

    def _follow(self, event: Event) -> None:
        if isinstance(event, LogChunk):
            self._server.changes.tell(Change(self.run.id, event.job, event.log))
        elif isinstance(event, RunStarted) and self._server.home.checkout:  # which may have moved meanwhile
            title, _ = subject_and_author(Git(self._server.home.checkout), event.info.commit)
            self._store.update(self.run.id, commit=event.info.commit, branch=event.info.branch, title=title)
        elif isinstance(event, RunStarted) and (candidate := self._prepared.candidate):
            self._prepared.keep(replace(candidate, fallen=event.emulated))
            if not self.run.is_confined and self.run.has_checks:
                self._repo.memory.put("emulated", bool(event.emulated | candidate.scope.emulated))
            self._store.post(self.run)

    def _finish(self, ended: Ended | None) -> None:
        """End the run. It is no greener than its tree, for which it may have run only some jobs, or none."""
        candidate, run = self._prepared.candidate, self.run
        if not self._is_running:
            return
        with self._server.database.transaction():
            if candidate and (run.has_checks or run.in_queue):
                tree = self._verdicts.ledger.judge(candidate)
                ended = ended or Ended(Verdict.PASSED, False, time.time(), tree.summary, (), tree.uncovered, ())
                if ended.verdict is Verdict.PASSED and tree.verdict is not Verdict.PASSED:
                    ended = replace(ended, verdict=tree.verdict, summary=tree.summary)
                if run.awaits_label and ended.verdict is Verdict.ERROR and tree.missing:
                    ended = replace(ended, summary=f"The tests on cards wait for the label '{run.awaits_label}'")
                self._store.update(run.id, checks=self._verdicts.checks_of(candidate, tree, run))
            assert ended
            self._store.finish(run.id, ended)

    async def _fail(self, error: Exception) -> None:
        why = explain(error)
        if why != str(error):
            log.error("Run %d broke.", self.run.id, exc_info=error)
        if self._is_running:
            self._store.fail(self.run.id, why)
            if self.run.event is Trigger.NIGHTLY:
                await self._tell_chat(lambda chat: chat.send_breakdown(error, self.run.repo, Nightly()))

    @property
    def _is_running(self) -> bool:
        """Whether the run is still in the state `running`, which a cancelled one is not."""
        return self._store.run(self.run.id).state is RunState.RUNNING

    def _queue_again(self, why: str) -> bool:
        if running := self._is_running:
            self._store.update(self.run.id, state=RunState.QUEUED, summary=why)
        return running

    async def _tell_chat(self, send: Callable[[Chat], None]) -> None:
        secrets, settings = self._server.secrets, self._repo.settings
        with noting_trouble(self._repo.troubles, f"Sending the nightly's summary of {self.run.repo}"):
            chat = Chat(secrets.get(settings.chat_env, ""), secrets.get(settings.chat_secret_env, ""))
            await asyncio.to_thread(send, chat)


def _reach(hub: Credentials) -> None:
    from npuci.hub.connection import Hub  # needs the extra `pools`

    try:
        Hub.greet(hub).roster()
    except InfrastructureError as error:
        raise _HubDownError(str(error)) from None
