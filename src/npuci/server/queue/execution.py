"""Carries out one run: from its commit to a request, and from its events to the store and the outbox."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from npuci.config import steps
from npuci.config.load import Config, load_config
from npuci.config.nightly import Nightly
from npuci.config.pipeline import Pipeline
from npuci.engine.resources import Resources
from npuci.errors import CancelledError, InfrastructureError, UsageError
from npuci.execute.cache.store import Store
from npuci.execute.workspace import remove_tree
from npuci.forge.checks import Check, Scope, State
from npuci.forge.comment import render
from npuci.hub.credentials import Credentials
from npuci.nightly.chat import Chat
from npuci.nightly.night import run_nightly
from npuci.plan.select import Selection
from npuci.results.events import Event, LogChunk, Reporter, RunStarted
from npuci.run.journal import Ended, Journal
from npuci.run.request import Options, Origin, Request
from npuci.run.run import run as run_request
from npuci.run.stopping import to_the_end, until_stopped
from npuci.server.core import Server, log
from npuci.server.queue.baseline import is_tip, remember_if_tested, with_extent
from npuci.server.queue.changes import Change
from npuci.server.queue.outbox import Post
from npuci.server.queue.records import Run, RunState, Trigger
from npuci.server.queue.sandbox import require_sandbox, sandbox
from npuci.server.queue.tracker import Tracker
from npuci.server.queue.trust import changes_pipeline, governed_config, hub_for_forks, use_base_pipeline
from npuci.server.repos.checkouts import Checkouts
from npuci.server.repos.mirror import FetchError
from npuci.server.rounds import explain, noting_trouble

_CACHE_SIZE = Pipeline.model_fields["cache_size"].default  # a commit must not be able to empty the server's cache


class _HubDownError(InfrastructureError):
    """The hub does not answer. That may pass, as when its host is starting too."""


class Execution:
    """One attempt at a run that is in the state `running`. Setting `stop` ends it early."""

    def __init__(self, server: Server, run: Run, checkouts: Checkouts) -> None:
        self.run = run
        self.stop = asyncio.Event()
        self._server = server
        self._store = server.store
        self._repo = server.repos[run.repo]
        self._checkouts = checkouts
        self._tracker = Tracker(server.store, run.id)
        self._scope: Scope | None = None

    async def carry_out(self, *, last_try: bool) -> bool:
        """Leaves the run in another state. True if it was queued again, as its repo or the hub cannot be reached."""
        try:
            async with self._request() as request:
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

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[Request]:
        home, resources = self._server.home, self._server.resources
        if home.checkout:
            yield self._request_for(await asyncio.to_thread(load_config, home.checkout), resources)
            return
        async with AsyncExitStack() as stack:
            config = await until_stopped(self._check_out(stack), self.stop)
            if resources.hub:
                await until_stopped(asyncio.to_thread(_reach, resources.hub), self.stop)
            resources = replace(resources, cache_size=resources.cache_size or _CACHE_SIZE)
            request = self._request_for(config, resources)
            yield await self._confined(request, stack) if self.run.fork else request

    async def _confined(self, request: Request, stack: AsyncExitStack) -> Request:
        """A fork's request. Its files are read in a sandbox, and nothing that it leaves can reach another run."""
        home = self._server.home
        cache = home.fork_caches / str(self.run.id)
        resources = replace(request.resources, cache=cache, hub=hub_for_forks(home, request.resources.hub))
        await asyncio.to_thread(require_sandbox, home)
        stack.push_async_callback(lambda: to_the_end(asyncio.to_thread(remove_tree, cache)))
        blobs = Store(cache).blobs
        blobs.mkdir(parents=True, exist_ok=True)
        readable = (request.config.root, *self._checkouts.borrowed_folders())
        return replace(request, resources=resources, sandbox=sandbox(home, readable=readable, writable=(blobs,)))

    async def _check_out(self, stack: AsyncExitStack) -> Config:
        repo, run = self._repo, self.run
        if run.pr or not repo.main_branch:
            await repo.refresh()
        await repo.mirror.obtain(run.commit, repo.head_ref(run.pr) if run.pr else "")
        run = await asyncio.to_thread(with_extent, run, repo)
        self.run = run = self._store.update(run.id, since=run.since, carried=run.carried, choices=run.choices)
        if run.pr and not run.since:
            raise UsageError("The pull request shares no history with its base, so what it changes is unknown.")
        if run.fork and await asyncio.to_thread(changes_pipeline, repo.mirror.git, run.since, run.commit):
            self.run = run = self._store.update(run.id, changes_pipeline=True)
        root = await stack.enter_async_context(self._checkouts.of(run.commit, fork=run.fork))
        if run.may_approve_pipeline:
            await to_the_end(asyncio.to_thread(use_base_pipeline, root, run))
        governed = partial(governed_config, root, self._server.home, repo, fork=run.fork)
        return await to_the_end(asyncio.to_thread(governed))

    def _request_for(self, config: Config, resources: Resources) -> Request:
        run, home = self.run, self._server.home
        choices = run.choices
        # An old commit that is run again must not become main's baseline.
        on_branch = run.pr or not run.repeat or is_tip(run, self._repo)
        event: steps.Trigger = "pull_request" if run.pr else "push" if run.event is Trigger.PUSH else "manual"
        return Request(
            config,
            resources,
            Selection(not choices.full, run.since, ops=choices.ops, targets=choices.targets, event=event),
            Options(
                fresh=choices.fresh,
                compare=choices.compare,
                # A branch's first run is as long as a nightly, and nobody waits for it.
                low_priority=choices.full and run.event is Trigger.PUSH,
                # So that the hub drops what a killed attempt left there.
                supersedes=f"{home.run_url(run)} {run.created}",
                export=home.artifacts(run),
            ),
            Origin(branch=run.branch if on_branch else "", pull_request=str(run.pr or "")),
            also=dict.fromkeys(run.carried, f"it did not pass at {run.since[:10]}"),
            drop_old_runs=bool(home.checkout),
            reports_folder=home.reports(run.repo),
            history_file=home.history(run.repo),
        )

    async def _run_jobs(self, request: Request) -> None:
        if earlier := self._server.home.run_folder(self.run):  # of an attempt that was cut short
            await asyncio.to_thread(remove_tree, earlier)
        result = await run_request(request, [*self._reporters(), partial(self._announce, request.config)], self.stop)
        if result.interrupted and self.stop.is_set():
            return
        assert self._scope  # every run that has a result has started
        checks = self._scope.verdicts(result)
        if self.run.may_approve_pipeline:
            checks.append(Check(self._repo.settings.check_name, State.ERROR, self.run.approval_needed))
            note = f"It ran with the base's pipeline.yaml, so it proves only a part. {self.run.approval_needed}"
            result = replace(result, notes=(note, *result.notes))
        name, url = self._scope.as_run(result).check_name(), self._server.home.run_url(self.run)
        comment = partial(render, result, name=name, commit=self.run.commit, url=url)
        post = Post(tuple(checks), await asyncio.to_thread(comment) if self.run.pr else "")
        with self._server.database.transaction():
            if self._is_running:
                self._store.finish(self.run.id, Ended.of(result))
                self._store.post(self.run, post)
                remember_if_tested(self.run, result, self._repo)

    async def _run_night(self, request: Request) -> None:
        url = self._server.home.run_url(self.run)
        digest = await run_nightly(request, self._reporters(), self.stop, resume=bool(self.run.report), run_url=url)
        lines = tuple(line for line in digest.lines(self.run.repo) if line != url)
        if self._is_running and not (digest.run.interrupted and self.stop.is_set()):
            ended = Ended.of(digest.run)
            self._store.finish(self.run.id, replace(ended, notes=(*lines, *ended.notes)))
            await self._tell_chat(
                lambda chat: chat.send_summary(digest, self.run.repo, request.config.pipeline.nightly)
            )

    def _reporters(self) -> list[Reporter]:
        def tell_of_growth(event: Event) -> None:
            if isinstance(event, LogChunk):
                self._server.changes.tell(Change(self.run.id, event.job, event.log))

        return [Journal(self._tracker), tell_of_growth]

    def _announce(self, config: Config, event: Event) -> None:
        """Once the run is planned, it is known which checks it has."""
        if not isinstance(event, RunStarted):
            return
        self._scope = Scope.of(event, self._repo.settings.check_name, config)
        if self._server.home.checkout:  # which may have moved since the run was asked for
            self._store.update(self.run.id, commit=event.info.commit, branch=event.info.branch)
        if not self.run.fork and not self._scope.partial:
            self._repo.memory.put("emulated", bool(self._scope.emulated))
        if self._is_running:
            self._store.post(self.run, Post(tuple(self._scope.all(State.RUNNING, "Running"))))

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
            await asyncio.to_thread(
                send, Chat(secrets.get(settings.chat_env, ""), secrets.get(settings.chat_secret_env, ""))
            )


def _reach(hub: Credentials) -> None:
    from npuci.hub.connection import Hub  # needs the extra `pools`

    try:
        Hub.greet(hub).roster()
    except InfrastructureError as error:
        raise _HubDownError(str(error)) from None
