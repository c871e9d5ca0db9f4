"""Follows a run, and ends its checks and its comment however the run ends."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from npuci.config.load import Config
from npuci.config.publish import Publish
from npuci.errors import CancelledError, ForgeError, NpuciError, UsageError
from npuci.forge.checks import Check, Scope, State, new_stamp, summarise
from npuci.forge.context import TOKEN, USUAL_TOKENS, Context
from npuci.repo.git import Git
from npuci.results.events import Event, JobFinished, RunFinished, RunStarted
from npuci.results.model import JobResult, RunInfo, RunResult

if TYPE_CHECKING:
    from npuci.forge.publisher import Publisher


class Publication:
    """The reporter that publishes one run of `ci`, and prints how that went. Enter it around the run.

    `root` is the op repo, and `config` is None where its pipeline.yaml could not be read. Without `enabled` the forge
    is left alone, and only the CI system's step summary is written. What the forge does never raises; a wrong setting
    does, on entering.
    """

    def __init__(self, context: Context, root: Path, config: Config | None, *, enabled: bool) -> None:
        self.context = context
        self.root = root
        self.config = config
        self.settings = config.pipeline.publish if config else Publish()
        self.publisher: Publisher | None = None
        self.info = RunInfo("", "ci", time.time())
        self.scope: Scope | None = None
        self.jobs: list[JobResult] = []
        self.result: RunResult | None = None
        self._enabled = enabled
        self._starting: threading.Thread | None = None
        self._problems: list[str] = []

    def __enter__(self) -> Self:
        if self._enabled:
            self._connect()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._end(error)
        except KeyboardInterrupt as interruption:  # the checks must not stay pending
            self._end(interruption)
            raise
        finally:
            if self.publisher:
                self.publisher.forge.http.close()

    def __call__(self, event: Event, /) -> None:
        """Take note of an event. It never waits for the forge, so that a slow one holds up no job."""
        match event:
            case RunStarted(info=info):
                self.info = info
                self.scope = Scope.of(event, self.settings.name, self.config)
                post = self.scope.all(State.RUNNING, "Running"), self.context.run_url, self.scope.rank
                self._starting = threading.Thread(target=self._post_checks, args=post, name="publisher", daemon=True)
                self._starting.start()
            case JobFinished(result=job):
                self.jobs.append(job)
            case RunFinished(result=result):
                self.result = result

    def _end(self, error: BaseException | None) -> None:
        if not (self.publisher or self.context.step_summary or self.context.system == "GitHub Actions"):
            return
        from npuci.forge.comment import render

        run = self._outcome(error)
        scope = (self.scope or Scope.possible(self.settings.name, self.config)[0]).as_run(run)
        body = render(run, name=scope.check_name(), commit=self._commit, url=self._url)
        if publisher := self.publisher:
            if run.interrupted:
                publisher.forge.http.hurry()
            if self._starting:
                self._starting.join()
            publisher.forge.http.new_round()
            self._problems.clear()  # a verdict that arrives makes up for a lost "pending"
            self._post_checks(self._verdicts(run, error), self._url, scope.rank)
            if self.settings.comment and self.context.pull_request:
                with self._reporting("the comment"):
                    publisher.post_comment(body, scope.rank)
            self._tell_of(publisher, scope)
        self._write_for_ci(run, body)

    def _post_checks(self, checks: Sequence[Check], url: str, rank: int) -> None:
        if self.publisher and self.settings.checks:
            with self._reporting("the checks"):
                self.publisher.post_checks(checks, url, rank)

    def _connect(self) -> None:
        from npuci.forge.clients import FORGES
        from npuci.forge.publisher import Publisher

        context = self.context
        _check_address(context)
        variables = f"{TOKEN} or {USUAL_TOKENS[context.forge][0]}"
        if not context.token and context.system and context.pull_request:
            self._warn(f"Nothing is published: {variables} is not set, as is usual for a fork's pull request.")
            return
        if not re.fullmatch(r"[!-~]+", context.token):
            raise UsageError(f"--publish needs a token. Set {variables} to the token alone.")
        forge = FORGES[context.forge](context)
        with self._reporting("anything"):
            if commit := _tested_commit(Git(self.root), context, forge.pull_head):
                self.publisher = Publisher(forge, self.settings.name, commit, new_stamp())
            else:
                print("Nothing was published: the pull request has moved on.")
        for problem in self._problems:
            self._warn(problem)

    @property
    def _commit(self) -> str:
        return self.publisher.commit if self.publisher else self.context.head or self.info.commit

    @property
    def _url(self) -> str:
        return self.settings.link(self.context.run_url, self.context.pull_request, self._commit)

    def _outcome(self, error: BaseException | None) -> RunResult:
        run = self.result or RunResult(self.info, time.time(), tuple(self.jobs))
        if isinstance(error, KeyboardInterrupt | CancelledError):
            return replace(run, interrupted=True)
        if error or not self.result:
            return replace(run, errors=(self._describe(error), *run.errors))
        return run

    def _describe(self, error: BaseException | None) -> str:
        """Why the run has no result, fit for publishing. A crash's words may hold anything, so they are left out."""
        if isinstance(error, NpuciError):
            return str(error).replace(self.context.token, "***") if self.context.token else str(error)
        return f"npuci crashed ({type(error).__name__}); see the log." if error else "The run ended without a result."

    def _verdicts(self, run: RunResult, error: BaseException | None) -> list[Check]:
        if self.scope and self.result and not error:
            return self.scope.verdicts(run)
        summary = summarise(replace(run, jobs=(), uncovered=()))
        scopes = [self.scope] if self.scope else Scope.possible(self.settings.name, self.config)
        return list(dict.fromkeys(check for scope in scopes for check in scope.all(State.ERROR, summary)))

    def _tell_of(self, publisher: Publisher, scope: Scope) -> None:
        for problem in self._problems:
            self._warn(problem)
        if self._problems:
            self._warn("The results are kept in reports/, and the exit status is the run's own.")
        elif not publisher.remarks:
            print(f"Published {scope.check_name()} for {publisher.commit[:10]} on {publisher.forge.title}.")
        for remark in dict.fromkeys(publisher.remarks):
            print(remark)
        if self.info.dirty:
            self._warn("The working tree differs from the commit, so no required check is met. See `git status`.")

    def _write_for_ci(self, run: RunResult, body: str) -> None:
        from npuci.forge.annotations import compiler_errors, unreached_lines

        if self.context.system == "GitHub Actions" and any(job.evidence or not job.ok for job in run.jobs):
            checkout = Path(Git(self.root).ask("rev-parse", "--show-toplevel") or self.root)
            places = run.jobs, self.root.resolve(), checkout.resolve()
            for annotation in (*compiler_errors(*places), *unreached_lines(*places)):
                print(annotation)
        if self.context.step_summary:
            try:
                with Path(self.context.step_summary).open("a", encoding="utf-8") as summary:
                    summary.write(body)
            except OSError as error:
                self._warn(f"Could not write the step summary to {self.context.step_summary}: {error.strerror}.")

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        from npuci.forge.publisher import with_remedy

        try:
            yield
        except ForgeError as error:
            self._problems.append(f"Could not publish {what}: {with_remedy(error, self.context, TOKEN)}")

    def _warn(self, text: str) -> None:
        from npuci.forge.annotations import command

        on_actions = self.context.system == "GitHub Actions"
        print(command("warning", text, title="npuci") if on_actions else f"warning: {text}", file=sys.stderr)


def _tested_commit(git: Git, context: Context, pull_head: Callable[[], str]) -> str:
    """The commit that the checkout stands for: HEAD, or the pull request's head where HEAD merges it.

    It is empty if the pull request has another head by now.
    """
    here = git.commit_of("HEAD")
    if not here:
        raise UsageError(f"--publish reports on a commit, and {git.root} has none. Run it in a git checkout.")
    # A shallow clone hides the parents from everything but the commit's own text.
    parents = re.findall(r"(?m)^parent (\w+)$", git.ask("cat-file", "commit", here).partition("\n\n")[0])
    merged = parents if len(parents) > 1 and context.pull_request else []
    if not context.head:
        head = pull_head() if merged else here
        return head if head in (here, *merged) else ""
    head = git.commit_of(context.head) or context.head
    if re.fullmatch("[0-9a-f]+", head) and (head in (here, *merged) or here == context.merge):
        return head
    raise UsageError(
        f"The checkout is at {here[:10]}, which is neither {head[:40]} nor a merge of it, so this run would "
        "prove nothing of that commit. Check it out, or name the right one with --head."
    )


def _check_address(context: Context) -> None:
    if not context.forge:
        raise UsageError(
            "--publish found no CI system that names a forge. Give --forge, --repo and, for a server of your own, "
            "--api-url."
        )
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", context.api_url):
        raise UsageError("--publish needs the forge's API address, with no password in it: --api-url https://HOST")
    if not re.fullmatch(r"[\w.+-]+(/[\w.+-]+)+|\d+", context.repo) or ".." in context.repo.split("/"):
        raise UsageError("--publish needs the repo's name, not its address. Give --repo OWNER/NAME.")
    if context.pull_request and not re.fullmatch("[0-9]+", context.pull_request):
        raise UsageError(f"'{context.pull_request}' is not a pull request's number. Give --pr NUMBER.")
    if context.forge == "gitcode" and not context.pull_request:
        raise UsageError("GitCode has no checks on commits, so --publish needs a pull request there. Give --pr NUMBER.")
