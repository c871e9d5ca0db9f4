"""What `ci` does once its flags are read: a run, shown in the terminal and published to the forge."""

from __future__ import annotations

import gc
import os
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from npuci.config.load import Config, load_config
from npuci.errors import Exit, NpuciError
from npuci.execute.environments.process import start_supervisors
from npuci.forge.context import Context, Overrides, detect, tokens_hidden
from npuci.forge.publishing import Publication
from npuci.plan.project import Project
from npuci.plan.select import Selection
from npuci.repo.git import Git
from npuci.repo.tree import Tree
from npuci.report.terminal import terminal
from npuci.results.events import Event, RunStarted
from npuci.run.journal import Journal, JournalFile
from npuci.run.request import Options, Request
from npuci.run.run import run
from npuci.tasks.process import new_request, run_until_signal


@dataclass(frozen=True)
class CiFlags:
    """The flags of `ci`, checked."""

    selection: Selection
    options: Options
    overrides: Overrides
    only_failed: bool
    build_slots: int | None
    verbose: bool

    def request(self, config: Config, context: Context) -> Request:
        return replace(
            new_request(config, context, self.build_slots),
            selection=self.selection,
            options=replace(self.options, supersedes=self._name_of_pull_request(context)),
            only_failed=self.only_failed,
        )

    def _name_of_pull_request(self, context: Context) -> str:
        """Runs of one pull request replace each other only if they are narrowed alike."""
        if not context.pull_request:
            return ""
        narrowing = [*sorted(self.selection.targets), *sorted(self.selection.ops), *sorted(self.selection.steps or ())]
        if self.options.leaves_out_tests or self.only_failed:
            narrowing.append("build-only" if self.options.build_only else "some-tests")
        return f"{context.repo}#{context.pull_request} {','.join(narrowing)}".strip()


def run_ci(flags: CiFlags, listing: Future[Tree], *, publish: bool) -> Exit:
    """Run in the repo that the working folder is in."""
    start_supervisors()  # they get ready on another core while this one plans
    context = detect(os.environ, flags.overrides)
    publication = partial(Publication, context, enabled=publish)
    try:
        config = load_config()
    except NpuciError:
        with publication(Path.cwd(), None):  # a check that never comes would hang the pull request
            raise
    with (
        publication(config.root, config) as forge,
        terminal(config.reports, verbose=flags.verbose) as screen,
    ):
        request = replace(flags.request(config, context), project=Project(config, listing.result()))
        request = _with_mains_failures(request) if publish else request
        journal = Journal(JournalFile(request.reports))
        with tokens_hidden(*request.resources.secrets):
            return run_until_signal(partial(run, request, [screen, forge, journal, _resume_collecting])).exit_status


def _resume_collecting(event: Event, /) -> None:
    """Turn the garbage collector on again once the run has started, and spare it all that exists by then."""
    if isinstance(event, RunStarted):
        gc.freeze()
        gc.enable()


def _with_mains_failures(request: Request) -> Request:
    """Add the jobs that are failing on main to a push there, so that its check is not green for leaving them out."""
    from npuci.history.store import History
    from npuci.plan.steps import step_jobs, with_dependents
    from npuci.report.dashboard.grid import read_grid

    git, selection = Git(request.config.root), request.selection
    branch = git.ask("branch", "--show-current") or request.origin.branch
    if request.origin.pull_request or not branch or branch != git.main_branch(request.config.pipeline.main_branch):
        return request
    if selection.ops or selection.steps or request.options.leaves_out_tests:  # its checks are partial
        return request
    with History.open(request.history) as history:
        failing = read_grid(history).failing_on_main
    named = [target for name in selection.targets for target in request.config.pipeline.targets_named(name)]
    steps = request.config.pipeline.steps
    with_secrets = (job.id for job in step_jobs(request.config.pipeline).values() if job.settings.secrets)
    not_unasked = with_dependents(with_secrets, request.config.pipeline)  # an upload may have got half way
    failing = [job for job in failing if (not named or job.target in named) and job not in not_unasked]
    if not (failing := [job for job in failing if job.op not in steps or selection.event in steps[job.op].when]):
        return request
    # A night may have found them, so neither the cache nor a smaller workspace may clear them.
    options = replace(request.options, fresh=True, whole_tree=True)
    return replace(request, also=dict.fromkeys(failing, "it is failing on main"), options=options)


def watch_ci(flags: CiFlags) -> Exit:
    """Run what each edit of that repo reaches, until a signal comes."""
    from npuci.tasks.watch import Watcher

    gc.enable()
    context = detect(os.environ, flags.overrides)
    request = flags.request(load_config(), context)
    with tokens_hidden(*request.resources.secrets):
        return run_until_signal(Watcher(request, verbose=flags.verbose).watch)
