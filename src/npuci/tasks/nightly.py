"""`nightly` and `bisect`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from invoke.context import Context

from npuci.errors import Exit, ForgeError, UsageError
from npuci.tasks.base import npuci_task


@npuci_task(help={"resume": "Continue the last nightly if it was interrupted at this commit."})
def nightly(_: Context, resume: bool = False) -> Exit:
    """Run every op on every target afresh, compare with the last night, and bisect new failures.

    A summary goes to the address in NPUCI_WEBHOOK. The exit status is as for `ci`.
    """
    from npuci.config.load import load_config
    from npuci.config.nightly import Nightly
    from npuci.forge.context import WEBHOOK, WEBHOOK_SECRET, Overrides, detect, tokens_hidden
    from npuci.nightly.chat import Chat
    from npuci.nightly.night import run_nightly
    from npuci.report.terminal import terminal
    from npuci.results.events import Notice, Reporter
    from npuci.run.journal import Journal, JournalFile
    from npuci.tasks.process import new_request, run_until_signal, withdraw_latest_here

    context = detect(os.environ, Overrides())
    chat = Chat(os.environ.get(WEBHOOK, ""), os.environ.get(WEBHOOK_SECRET, ""))
    settings, repo = Nightly(), context.repo or Path.cwd().name
    try:
        try:
            request = new_request(load_config(), context)
        except Exception:
            withdraw_latest_here()  # not sooner: a nightly that another keeps out must leave that one's reports alone
            raise
        settings, repo = request.config.pipeline.nightly, context.repo or request.config.root.name
        with tokens_hidden(*request.resources.secrets), terminal(request.reports) as screen:
            reporters: list[Reporter] = [screen, Journal(JournalFile(request.reports))]
            night = partial(run_nightly, request, reporters, resume=resume, run_url=context.run_url)
            summary = run_until_signal(night)
            for line in ("", *summary.lines(repo)):
                screen(Notice(line))
    except Exception as error:
        with _warning_if_not_sent():
            chat.send_breakdown(error, repo, settings)
        raise
    with _warning_if_not_sent():
        chat.send_summary(summary, repo, settings)
    return summary.run.exit_status


@contextmanager
def _warning_if_not_sent() -> Iterator[None]:
    try:
        yield
    except ForgeError as error:
        print(f"warning: The summary was not sent: {error}. Check NPUCI_WEBHOOK.", file=sys.stderr)


@npuci_task(
    help={
        "op": "The op that fails.",
        "target": "The target that it fails on.",
        "good": "A commit at which it passed. Default: main's last pass in the history, else found by stepping back.",
        "bad": "A commit at which it fails. Default: HEAD.",
        "whole_tree": "Give each step every file of the repo, as the nightly does.",
    }
)
def bisect(
    _: Context,
    op: str | None = None,
    target: str | None = None,
    good: str | None = None,
    bad: str = "HEAD",
    whole_tree: bool = False,
) -> Exit:
    """Name the commit that broke one op on one target. The checkout is not touched.

    Exit status: 0 the cause was found or the job passes, 2 usage or configuration, 3 no cause was found.
    """
    from npuci.config.load import load_config
    from npuci.forge.context import Context as ForgeContext
    from npuci.forge.context import tokens_hidden
    from npuci.nightly import by_hand
    from npuci.report.terminal import terminal
    from npuci.results.model import JobId
    from npuci.run.request import Options
    from npuci.tasks.process import new_request, run_until_signal

    if not op or not target:
        raise UsageError("Name the job that fails: npuci bisect --op OP --target TARGET")
    request = replace(new_request(load_config(), ForgeContext()), options=Options(whole_tree=whole_tree))
    with tokens_hidden(*request.resources.secrets), terminal(request.reports) as screen:
        return run_until_signal(partial(by_hand.bisect, request, JobId(op, target), good, bad, screen))
