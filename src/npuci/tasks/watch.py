"""Runs what each saved edit reaches, until `ci --watch` is interrupted."""

from __future__ import annotations

import asyncio
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from watchfiles import DefaultFilter, awatch

from npuci.config.load import load_config
from npuci.errors import Exit, NpuciError
from npuci.plan.project import Project
from npuci.plan.select import Selection
from npuci.repo.tree import Tree
from npuci.report.terminal import terminal
from npuci.report.text import printable
from npuci.results.model import JobId, Status
from npuci.run.journal import Journal, JournalFile
from npuci.run.request import Request
from npuci.run.run import run

_QUIET = 20  # milliseconds without a notice, after which an edit counts as saved


class Watcher:
    """Starts a run for each edit. An edit during a run stops that run, and the next one covers both."""

    def __init__(self, request: Request, *, verbose: bool) -> None:
        self._request = request
        self._verbose = verbose
        unselective = Selection(steps=(), event=request.selection.event)
        self._selection_is_due = request.selection != unselective or request.only_failed
        self._untested: set[str] = set()  # edited paths whose run has not ended
        self._failing: set[JobId] = set()
        self._wake = asyncio.Event()  # set by an edit, and at the end
        self._tree = self._read_tree()
        own_folders = (request.reports, request.resources.cache, request.options.export)
        self._is_noticed = DefaultFilter(ignore_paths=[f"{folder}/" for folder in own_folders if folder])

    async def watch(self, stop: asyncio.Event) -> Exit:
        """Run the selection, if there is one, and then what each edit reaches."""
        listening = asyncio.create_task(self._listen(stop))
        listening.add_done_callback(lambda _: self._wake.set())
        await asyncio.sleep(0)  # lets the watch begin
        while not listening.done():
            self._wake.clear()
            try:
                await self._run_what_is_due()
            except NpuciError as error:
                print(f"npuci: {error}", file=sys.stderr)
            if not self._wake.is_set():
                self._say_waiting()
                await self._wake.wait()
        listening.result()
        return Exit.INTERRUPTED

    async def _listen(self, stop: asyncio.Event) -> None:
        """Gather the edits. The system's notice is only a hint: what counts is that the content differs."""
        root = self._request.config.root
        notices = awatch(
            root, watch_filter=self._is_noticed, step=_QUIET, stop_event=stop, ignore_permission_denied=True
        )
        async for _ in notices:
            with suppress(NpuciError, OSError):  # such as a file that went as it was read; another notice follows
                earlier, self._tree = self._tree, await asyncio.to_thread(self._read_tree)
                if edited := earlier.differences(self._tree):
                    self._untested |= edited
                    self._wake.set()

    def _read_tree(self) -> Tree:
        return Tree.working(self._request.config.root)

    async def _run_what_is_due(self) -> None:
        if self._selection_is_due:
            self._selection_is_due = not await self._run(self._request)
        if self._untested and not self._wake.is_set():
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as filelist:
                print(*self._untested, sep="\n", file=filelist, flush=True)
                edits = replace(self._request.selection, changed=False, filelist=Path(filelist.name))
                if await self._run(replace(self._request, selection=edits, only_failed=False), self._tree):
                    self._untested.clear()

    async def _run(self, request: Request, tree: Tree | None = None) -> bool:
        """Run with the configuration as it is now. Says whether the run ended with no edit meanwhile."""
        config = await asyncio.to_thread(load_config, request.config.root)
        request = replace(request, config=config, project=Project(config, tree) if tree else None)
        with terminal(request.reports, verbose=self._verbose) as screen:
            result = await run(request, [screen, Journal(JournalFile(request.reports))], self._wake)
        self._failing -= {job.id for job in result.jobs if job.ok and (result.info.partial or not job.narrowed)}
        self._failing |= {job.id for job in result.jobs if not job.ok and job.status is not Status.CANCELLED}
        self._failing &= {JobId(cell.op, cell.target) for cell in result.matrix}
        return not self._wake.is_set()

    def _say_waiting(self) -> None:
        if self._failing:
            print(printable(f"Still failing: {', '.join(map(str, sorted(self._failing)))}"))
        print("Watching for edits. Ctrl-C ends.", flush=True)
