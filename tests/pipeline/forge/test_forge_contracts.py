"""Publishing to servers that behave as GitHub, GitLab, Gitee and GitCode are documented to."""

import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_forge import TOKEN, Reply, fake_forge, serving

from npuci.config.load import load_config
from npuci.errors import UsageError
from npuci.forge import http
from npuci.forge.context import Context
from npuci.forge.publishing import Publication
from npuci.results.events import JobFinished, RunFinished, RunStarted
from npuci.results.model import Cell, JobResult, RunInfo, RunResult, Status
from npuci.retrying import with_retries

PIPELINE = """
version: 1
targets:
  a2: {arch: arch22, soc: ascend910b, pool: cpu}
  a5: {arch: arch35, soc: ascend950, pool: cpu}
pools: {cpu: {device: none}}
builders: [{kind: torch-extension}]
"""
NAMES = ("npuci", "npuci/a2", "npuci/a5")
WORDS = {  # running, passed, failed, error
    "github": ("pending", "success", "failure", "error"),
    "gitlab": ("running", "success", "failed", "failed"),
    "gitee": ("in_progress", "success", "failure", "failure"),
}
EVERY_FORGE = pytest.mark.parametrize("kind", ["github", "gitlab", "gitee", "gitcode"])
WITH_CHECKS = pytest.mark.parametrize("kind", WORDS)
GOOD = JobResult("add", "arch22", "a2", Status.PASSED)
BAD = JobResult("mul", "arch35", "a5", Status.FAILED, message="wrong product")


class Checkout:
    def __init__(self, root, kind, stack):
        self.root = root
        (root / "pipeline.yaml").write_text(PIPELINE)
        self.git("init", "-qb", "main")
        self.forge = stack.enter_context(fake_forge(kind, self.commit()))
        self.context = Context(kind, self.forge.api_url, "acme/ops", "7", token=TOKEN)

    def git(self, *args):
        command = ["git", "-c", "user.name=ci", "-c", "user.email=ci@example.invalid", *args]
        return subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, message="change"):
        self.git("commit", "-qm", message, "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def merge(self):
        """Leaves the checkout on a merge of the pull request into a base that has moved."""
        self.forge.head = self.commit("head")
        self.git("checkout", "-q", "--detach", "HEAD~")
        self.commit("base")
        self.git("merge", "-q", "--no-edit", self.forge.head)
        return self.git("rev-parse", "HEAD")

    def publishing(self):
        return Publication(self.context, self.root, load_config(self.root), enabled=True)

    @contextmanager
    def running(self, *jobs, emulated=(), **info):
        """The body runs once the pending checks are out."""
        info = RunInfo("1", "ci", time.time(), **info)
        with self.publishing() as report:
            report(RunStarted(info, tuple(Cell(job.op, job.arch, job.target) for job in jobs), frozenset(emulated)))
            for thread in threading.enumerate():
                if thread.name == "publisher":
                    thread.join()
            for job in jobs:
                report(JobFinished(job))
            yield
            report(RunFinished(RunResult(info, time.time(), jobs)))

    def run(self, *jobs, **options):
        with self.running(*jobs, **options):
            pass

    def configure(self, text):
        (self.root / "pipeline.yaml").write_text(PIPELINE + text)

    @property
    def comment(self):
        (only,) = self.forge.comments
        return only["body"]


@pytest.fixture
def kind():
    return "github"


@pytest.fixture
def checkout(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0.001, 0.001))
    with ExitStack() as stack:
        yield Checkout(tmp_path, kind, stack)


def first(count, method, word, reply):
    """Answers the first `count` matching requests with `reply`."""
    left = [reply] * count
    return lambda request: left.pop() if left and request.method == method and word in request.path else None


@WITH_CHECKS
def test_pending_then_a_verdict_for_each_target(checkout, kind):
    running, passed, failed, _ = WORDS[kind]
    with checkout.running(GOOD, BAD):
        assert checkout.forge.states() == dict.fromkeys(NAMES, running)
    assert checkout.forge.states() == {"npuci": failed, "npuci/a2": passed, "npuci/a5": failed}
    assert "wrong product" in checkout.comment


@WITH_CHECKS
def test_every_check_is_posted_when_nothing_is_selected(checkout, kind):
    checkout.run()
    assert checkout.forge.states() == dict.fromkeys(NAMES, WORDS[kind][1])
    assert "Nothing to test" in checkout.comment


@WITH_CHECKS
@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError(TOKEN), UsageError("no base " * 50)])
def test_a_run_that_breaks_ends_as_an_error(checkout, kind, error):
    with pytest.raises(type(error)), checkout.running(GOOD):
        raise error
    assert checkout.forge.states() == dict.fromkeys(NAMES, WORDS[kind][3])
    assert "no verdict" in checkout.comment
    assert TOKEN not in checkout.comment + str(checkout.forge.checks)


def test_a_fault_before_the_run_starts_is_posted_too(checkout):
    with pytest.raises(UsageError), checkout.publishing():
        raise UsageError("shallow clone")
    assert checkout.forge.states() == dict.fromkeys(NAMES, "error")
    checkout.forge.head = checkout.commit()
    with pytest.raises(UsageError), Publication(checkout.context, checkout.root, None, enabled=True):
        raise UsageError("pipeline.yaml:3: not valid YAML")
    assert checkout.forge.states() == {"npuci": "error"}
    assert "not valid YAML" in checkout.comment


@EVERY_FORGE
def test_one_comment_is_edited_behind_pages_of_others(checkout):
    for number in range(230):
        checkout.forge.add_comment(f"remark {number}", "someone")
    checkout.run(BAD)
    ours = checkout.forge.comments[-1]
    imitations = [checkout.forge.add_comment(prefix + ours["body"], "someone") for prefix in ("> ", "")]
    checkout.forge.head = checkout.commit()
    checkout.run(GOOD)
    assert len(checkout.forge.comments) == 233
    assert "npuci: passed" in ours["body"]
    assert all("npuci: failed" in comment["body"] for comment in imitations)


def test_the_actions_token_edits_only_a_bots_comment(checkout):
    checkout.run(BAD)
    checkout.forge.comments[0]["user"]["login"] = "github-actions[bot]"
    checkout.forge.add_comment(checkout.comment, "someone")
    checkout.forge.interfere = first(
        9, "GET", "/user", Reply(403, {"message": "Resource not accessible by integration"})
    )
    checkout.run(GOOD)
    assert ["npuci: passed" in comment["body"] for comment in checkout.forge.comments] == [True, False]


@EVERY_FORGE
def test_a_comment_whose_reply_is_lost_is_not_posted_twice(checkout):
    def lose_reply(request):
        if request.method == "POST" and request.path.endswith(("comments", "notes")):
            checkout.forge.answer(request)
            return Reply(502, b"Bad Gateway")
        return None

    checkout.forge.interfere = lose_reply
    checkout.run(GOOD)
    assert "npuci: passed" in checkout.comment


@WITH_CHECKS
@pytest.mark.parametrize("head_is_given", [True, False])
def test_checks_go_on_the_head_and_not_on_the_merge(checkout, head_is_given):
    merge = checkout.merge()
    checkout.context = replace(checkout.context, head=checkout.forge.head if head_is_given else "")
    checkout.run(GOOD)
    assert (set(checkout.forge.states()), checkout.forge.states(merge)) == (set(NAMES), {})


def test_a_checkout_of_another_commit_is_refused(checkout):
    """As with pull_request_target, whose checkout is the base."""
    checkout.context = replace(checkout.context, head=checkout.commit())
    checkout.git("checkout", "-q", "HEAD~")
    with pytest.raises(UsageError, match="would prove nothing of that commit"):
        checkout.run(GOOD)
    assert checkout.forge.requests == []


@EVERY_FORGE
def test_a_run_of_an_older_commit_leaves_the_newer_verdict(checkout):
    with checkout.running(GOOD):
        checkout.forge.head = checkout.commit()
        checkout.run(BAD)
        newer = checkout.forge.states(), list(checkout.forge.labels), checkout.comment
    assert (checkout.forge.states(), checkout.forge.labels, checkout.comment) == newer


@EVERY_FORGE
@pytest.mark.parametrize("cancelled", [False, True])
def test_an_older_run_of_the_same_commit_leaves_the_newer_verdict(checkout, kind, cancelled):
    with ExitStack() as stack:
        if cancelled:
            stack.enter_context(pytest.raises(KeyboardInterrupt))
        stack.enter_context(checkout.running(GOOD))
        checkout.run(GOOD, BAD)
        newer = checkout.forge.states(), list(checkout.forge.labels), checkout.comment
        if cancelled:
            raise KeyboardInterrupt
    assert (checkout.forge.states(), checkout.forge.labels, checkout.comment) == newer
    assert "npuci: failed" in checkout.comment
    assert not {check["state"] for check in checkout.forge.checks} & {"in_progress"}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"emulated": ["a2", "a5"]}, {"npuci-emulated", "npuci-emulated/a2", "npuci-emulated/a5"}),
        ({"emulated": ["a2"]}, {"npuci-emulated", "npuci-emulated/a2", "npuci/a5"}),
        ({"dirty": True}, {"npuci-partial", "npuci-partial/a2", "npuci-partial/a5"}),
        ({"partial": True}, {"npuci-partial", "npuci-partial/a2"}),
        ({"partial": True, "whole_targets": ("a2",)}, {"npuci-partial", "npuci/a2"}),
        ({"partial": True, "whole_targets": ("a2",), "dirty": True}, {"npuci-partial", "npuci-partial/a2"}),
    ],
)
def test_a_lesser_proof_has_other_names(checkout, options, names):
    checkout.run(GOOD, **options)
    assert checkout.forge.states() == dict.fromkeys(names, "success")


def test_a_result_that_turns_out_emulated_meets_no_hardware_check(checkout):
    checkout.run(replace(GOOD, emulated=True))
    green = {"npuci-emulated": "success", "npuci-emulated/a2": "success", "npuci/a5": "success"}
    assert checkout.forge.states() == green | {"npuci": "error", "npuci/a2": "error"}


def test_an_emulated_pass_leaves_the_comment_of_a_hardware_failure(checkout):
    checkout.run(BAD)
    checkout.run(replace(BAD, status=Status.PASSED, emulated=True), emulated=["a2", "a5"])
    assert "wrong product" in checkout.comment


@pytest.mark.parametrize("kind", ["gitcode"])
def test_gitcode_has_one_label_of_ours_and_keeps_the_others(checkout):
    with checkout.running(BAD):
        assert checkout.forge.labels == ["lgtm", "npuci-running"]
    assert checkout.forge.labels == ["lgtm", "npuci-failed"]
    checkout.run(GOOD)
    assert checkout.forge.labels == ["lgtm", "npuci-passed"]
    checkout.forge.head = checkout.commit()
    with pytest.raises(KeyboardInterrupt), checkout.running(GOOD):
        raise KeyboardInterrupt
    assert checkout.forge.labels == ["lgtm", "npuci-error"]
    assert checkout.forge.head[:10] in checkout.comment


@pytest.mark.parametrize("kind", ["gitcode"])
def test_gitcode_gets_no_label_while_the_head_is_unknown(checkout):
    checkout.forge.interfere = lambda request: Reply(418) if request.path.endswith("/pulls/7") else None
    checkout.run(GOOD)
    assert checkout.forge.labels == ["lgtm"]


@pytest.mark.parametrize("kind", ["gitlab"])
def test_gitlab_joins_the_forks_pipeline_and_retries_a_conflict(checkout, capsys):
    checkout.context = replace(
        checkout.context, source_repo="fork/ops", pipeline="42", run_url="http://ci/" + "x" * 300
    )
    checkout.forge.interfere = first(2, "POST", "/statuses/", Reply(409, {"message": "Another update is in progress"}))
    checkout.run(GOOD)
    posts = [
        request for request in checkout.forge.requests if request.method == "POST" and "/statuses/" in request.path
    ]
    assert all("/fork%2Fops/" in post.path and post.body["pipeline_id"] == 42 for post in posts)
    assert not any("target_url" in post.body for post in posts)
    assert (len(checkout.forge.checks), capsys.readouterr().err) == (6, "")


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (403, {"Retry-After": 7}, 7),
        (429, {"Retry-After": 7}, 7),
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": "soon"}, 30),
        (429, {"RateLimit-Reset": "soon"}, 30),
        (429, {}, 60),
    ],
)
def test_a_rate_limit_is_waited_out(checkout, monkeypatch, status, headers, seconds):
    waits = []
    hurry = SimpleNamespace(is_set=lambda: False, wait=waits.append)
    monkeypatch.setattr(http, "with_retries", lambda *arguments: with_retries(*arguments[:-1], hurry))
    headers = {name: int(time.time()) + 30 if value == "soon" else value for name, value in headers.items()}
    checkout.forge.interfere = first(1, "POST", "/comments", Reply(status, {}, headers))
    checkout.run(GOOD)
    assert waits == [pytest.approx(seconds, rel=0.3)]
    assert "npuci: passed" in checkout.comment


def test_a_rate_limit_of_an_hour_is_reported_and_not_pressed(checkout, capsys):
    checkout.forge.interfere = lambda request: Reply(403, {}, {"Retry-After": 3600})
    checkout.run(GOOD)
    assert "asks to wait 3600 s" in capsys.readouterr().err
    assert len(checkout.forge.requests) == 2  # one at the start, one at the end


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(500, {"message": "oops"}), "answered 500"),
        (Reply(401, {"message": f"Bad credentials: {TOKEN}"}), "The token is wrong or has expired"),
        (Reply(403, {"message": "Resource not accessible by integration"}), "read-only"),
        (Reply(404, {"message": "Not Found"}), "Check that acme/ops is at"),
        (Reply(200, b"<html>Sign in</html>"), "did not answer in JSON"),
    ],
)
def test_a_forge_that_refuses_is_reported_plainly(checkout, capsys, reply, words):
    checkout.forge.interfere = lambda request: reply
    checkout.run(GOOD)
    output = capsys.readouterr()
    assert words in output.err
    assert "Published" not in output.out
    assert TOKEN not in output.out + output.err
    assert len(checkout.forge.requests) <= 14


def test_a_forge_that_cannot_be_reached(checkout, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        checkout.context = replace(checkout.context, api_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        checkout.run(GOOD)
    assert "Could not publish the checks: GitHub cannot be reached" in capsys.readouterr().err


def test_a_redirect_does_not_take_the_token_along(checkout, capsys):
    elsewhere = []
    with serving(lambda request: elsewhere.append(request) or Reply()) as url:
        checkout.forge.interfere = lambda request: Reply(307, {}, {"Location": url})
        checkout.run(GOOD)
    assert elsewhere == []
    assert "answered 307" in capsys.readouterr().err


def test_a_silent_forge_holds_up_no_job_and_times_out(checkout, monkeypatch, capsys):
    monkeypatch.setattr(http, "TIMEOUT", 0.05)
    release, info = threading.Event(), RunInfo("1", "ci", 0)
    checkout.forge.interfere = lambda request: release.wait() and None
    with checkout.publishing() as report:
        report(RunStarted(info, ()))
        report(RunFinished(RunResult(info, 0)))
    assert "did not answer within" in capsys.readouterr().err
    assert len(checkout.forge.requests) <= 6
    release.set()


def test_a_verdict_arrives_after_a_lost_pending(checkout, capsys):
    checkout.forge.interfere = lambda request: Reply(503)
    with checkout.running(GOOD):
        checkout.forge.interfere = lambda request: None
    assert checkout.forge.states() == dict.fromkeys(NAMES, "success")
    assert capsys.readouterr().err == ""


def test_a_fork_without_a_token_still_gets_its_step_summary(checkout, capsys):
    summary = checkout.root / "summary.md"
    checkout.context = replace(checkout.context, token="", system="GitHub Actions", step_summary=str(summary))
    checkout.run(BAD)
    assert "wrong product" in summary.read_text()
    assert "::warning title=npuci::Nothing is published" in capsys.readouterr().err
    assert checkout.forge.requests == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"forge": ""}, "--forge"),
        ({"api_url": "127.0.0.1:3000"}, "--api-url"),
        ({"repo": "http://127.0.0.1/acme/ops"}, "--repo"),
        ({"pull_request": "seven"}, "--pr"),
        ({"token": ""}, "NPUCI_FORGE_TOKEN"),
        ({"token": "令牌"}, "NPUCI_FORGE_TOKEN"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_work(checkout, change, words):
    checkout.context = replace(checkout.context, **change)
    with pytest.raises(UsageError, match=words):
        checkout.run(GOOD)
    assert checkout.forge.requests == []


def test_settings_rename_the_checks_and_link_the_dashboard(checkout):
    checkout.configure("publish: {name: ops, dashboard_url: 'http://127.0.0.1/pr/{pr}/'}")
    checkout.run(GOOD)
    assert set(checkout.forge.states()) == {"ops", "ops/a2", "ops/a5"}
    assert checkout.forge.checks[-1]["target_url"] == "http://127.0.0.1/pr/7/"
    assert "[Dashboard](http://127.0.0.1/pr/7/)" in checkout.comment


@pytest.mark.parametrize(("key", "posts"), [("checks", (0, 1)), ("comment", (6, 0))])
def test_checks_or_the_comment_can_be_turned_off(checkout, key, posts):
    checkout.configure(f"publish: {{{key}: false}}")
    checkout.run(GOOD)
    assert (len(checkout.forge.checks), len(checkout.forge.comments)) == posts


def test_netrc_does_not_replace_the_token(checkout, monkeypatch):
    (checkout.root / "netrc").write_text("machine 127.0.0.1 login someone password other\n")
    monkeypatch.setenv("NETRC", str(checkout.root / "netrc"))
    checkout.run(GOOD)
    assert checkout.forge.states()["npuci"] == "success"


@pytest.mark.parametrize("jobs", [(), (GOOD,)])
def test_a_change_that_no_job_covers_fails_every_check_and_is_named(checkout, jobs):
    info = RunInfo("1", "ci", 0)
    with checkout.publishing() as report:
        report(RunStarted(info, tuple(job.id for job in jobs)))
        report(RunFinished(RunResult(info, 0, jobs, uncovered=("pyops/query.py: give it a builder.",))))
    assert checkout.forge.states() == dict.fromkeys(NAMES, "failure")
    assert checkout.forge.checks[-1]["description"].startswith("Not covered by any job: pyops/query.py")
    assert "npuci: failed" in checkout.comment
    assert "pyops/query.py: give it a builder." in checkout.comment
    assert "Nothing to test" not in checkout.comment
