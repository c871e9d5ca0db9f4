"""Which repo, pull request and commit a run is about, from the CI system's variables and the flags.

Addresses and tokens never come from pipeline.yaml, since a pull request can rewrite that file.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from npuci.config.base import Trigger
from npuci.errors import UsageError, suggest

TOKEN = "NPUCI_FORGE_TOKEN"
WEBHOOK = "NPUCI_WEBHOOK"
WEBHOOK_SECRET = "NPUCI_WEBHOOK_SECRET"
USUAL_TOKENS = {
    "github": ("GITHUB_TOKEN", "GH_TOKEN"),
    "gitlab": ("GITLAB_TOKEN",),
    "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
    "gitee": ("GITEE_TOKEN",),
    "gitcode": ("GITCODE_TOKEN", "ATOMGIT_TOKEN"),
}
TOKEN_VARIABLES = (
    TOKEN,
    WEBHOOK,
    WEBHOOK_SECRET,
    "CI_JOB_TOKEN",
    *(name for names in USUAL_TOKENS.values() for name in names),
)

_ALIASES = {"atomgit": "gitcode", "forgejo": "gitea"}
_API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1", "gitee": "/api/v5", "gitcode": "/api/v5"}
_PUBLIC = {  # server: (forge, API). A forge's first server is its default.
    "https://github.com": ("github", "https://api.github.com"),
    "https://gitlab.com": ("gitlab", "https://gitlab.com/api/v4"),
    "https://gitee.com": ("gitee", "https://gitee.com/api/v5"),
    "https://gitcode.com": ("gitcode", "https://api.gitcode.com/api/v5"),
    "https://atomgit.com": ("gitcode", "https://api.atomgit.com/api/v5"),
}
_EVENTS_OF_BRANCHES = ("schedule", "manual", "workflow_dispatch")
# A forge's merge queue asks what a pull request does. An event that is not listed counts as manual.
_TRIGGERS: dict[str, Trigger] = {"push": "push", "schedule": "nightly", "merge_group": "pull_request", "tag": "tag"}
_CLONE_URL = re.compile(r"(https?://[^/]+)/(.+?)(?:\.git)?")
_CHANGE_URL = re.compile(r"(https?://[^/]+)/(.+?)/(?:-/)?(pull|pulls|merge_requests)/\d+")


@dataclass(frozen=True)
class Overrides:
    """The flags of `ci`."""

    forge: str | None = None
    api_url: str | None = None
    repo: str | None = None
    pr: str | None = None
    head: str | None = None
    base: str | None = None


@dataclass(frozen=True)
class Context:
    """What a run is about on its forge and in its CI system. A field that is not known is empty."""

    forge: str = ""
    api_url: str = ""
    repo: str = ""  # owner/name
    pull_request: str = ""
    head: str = ""  # the commit that gets the checks
    base: str = ""  # a branch or a commit
    branch: str = ""  # on a push or a schedule
    system: str = ""  # the CI system
    merge: str = ""  # the commit that the CI system made to stand for the pull request
    run_url: str = ""
    source_repo: str = ""  # GitLab keeps a fork's statuses in the fork
    source_branch: str = ""
    pipeline: str = ""  # the GitLab pipeline that is running on `head`
    step_summary: str = ""  # a file to append Markdown to
    event: str = ""  # as the CI system calls it, or "tag"
    token: str = field(default="", repr=False)

    @property
    def trigger(self) -> Trigger:
        """The event as a step's `when` names it."""
        return "pull_request" if self.pull_request else _TRIGGERS.get(self.event.lower(), "manual")


def detect(environ: Mapping[str, str], overrides: Overrides) -> Context:
    found = _from_ci_system(environ)
    given = {key: str(value).strip() for key, value in asdict(overrides).items() if value}
    forge = known_forge(given.pop("forge", found.forge))
    if found.forge not in ("", forge):  # a mirror that reports to another forge: its numbers and addresses differ
        found = Context(
            base=found.base, branch=found.branch, system=found.system, run_url=found.run_url,
            step_summary=found.step_summary, event=found.event,
        )  # fmt: skip
    if "pr" in given:
        given["pull_request"] = given.pop("pr").lstrip("#!")
        if not found.pull_request:  # the CI system's commit and branch may then be the base's, or a merge
            found = replace(found, head="", branch="")
    if "repo" in given:
        given["source_repo"] = ""
    if "head" in given and given["head"] != found.head:
        given |= {"merge": "", "pipeline": ""}
    context = replace(found, forge=forge, **given)
    names = (TOKEN, *USUAL_TOKENS.get(forge, ()), *(["GITHUB_TOKEN"] if found.system == "Gitea Actions" else []))
    token = next((environ[name].strip() for name in names if environ.get(name, "").strip()), "")
    return replace(context, api_url=_api_root(forge, context.api_url), token=token)


def known_forge(name: str, flag: str = "--forge") -> str:
    """The forge that a flag names, under its usual name."""
    forge = _ALIASES.get(name.lower(), name.lower())
    if forge and forge not in USUAL_TOKENS:
        raise UsageError(f"{flag} cannot be '{name}'. {suggest(forge, USUAL_TOKENS)}")
    return forge


def _api_root(forge: str, url: str) -> str:
    """The API's whole address, with the path that variables and people often leave out."""
    url = url.rstrip("/")
    if not url:
        return next((api for name, api in _PUBLIC.values() if name == forge), "")
    if url in _PUBLIC:
        return _PUBLIC[url][1]
    if forge in ("", "github") or re.search(r"/api/v\d+$", url):
        return url
    return url + _API_PATHS[forge]


def _api_of_server(forge: str, server: str) -> str:
    server = server.rstrip("/")
    return server if not server or server in _PUBLIC else server + _API_PATHS[forge]


def _from_ci_system(environ: Mapping[str, str]) -> Context:
    # The order matters: the systems that are modelled on GitHub Actions set its variables too.
    if environ.get("ATOMGIT_ACTIONS"):
        return _actions(environ, "ATOMGIT", "gitcode", "AtomGit Actions")
    if environ.get("GITEA_ACTIONS") or environ.get("FORGEJO_ACTIONS"):
        return _actions(environ, "GITHUB", "gitea", "Gitea Actions")
    if environ.get("GITHUB_ACTIONS"):
        return _actions(environ, "GITHUB", "github", "GitHub Actions")
    if environ.get("GITLAB_CI"):
        return _gitlab(environ)
    if environ.get("JENKINS_URL"):
        return _jenkins(environ)
    return Context()


def _actions(environ: Mapping[str, str], prefix: str, forge: str, system: str) -> Context:
    def variable(name: str) -> str:
        return environ.get(f"{prefix}_{name}", "")

    event = _read_event(variable("EVENT_PATH"))
    ref, server, repo = variable("REF"), variable("SERVER_URL").rstrip("/"), variable("REPOSITORY")
    pull_ref = re.fullmatch(r"refs/(?:pull|merge-requests)/(\d+)/(?:merge|head)", ref)
    number = text_at(event, "pull_request", "number") or (pull_ref[1] if pull_ref else "")
    if not number and text_at(event, "issue", "pull_request"):  # started by a comment
        number = text_at(event, "issue", "number")
    if ref and not ref.startswith("refs/") and variable("EVENT_NAME").lower() in _EVENTS_OF_BRANCHES:
        ref = f"refs/heads/{ref}"  # GitCode gives the bare name
    return Context(
        forge=forge,
        api_url=variable("API_URL") or _api_of_server(forge, server),
        repo=repo,
        pull_request=number,
        head=text_at(event, "pull_request", "head", "sha") if number else variable("SHA"),
        base=variable("BASE_REF")
        or text_at(event, "pull_request", "base", "ref")
        # A queue's `base_sha` is the entry ahead, which merges along with this one even if it has failed.
        or text_at(event, "merge_group", "base_ref").removeprefix("refs/heads/"),
        branch=ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") and not number else "",
        system=system,
        # With other events, such as pull_request_target, this commit is the base's and holds none of the change.
        merge=variable("SHA") if pull_ref else "",
        run_url=f"{server}/{repo}/{page}" if server and repo and (page := _run_page(environ, prefix)) else "",
        step_summary=variable("STEP_SUMMARY"),
        event="tag" if ref.startswith("refs/tags/") else variable("EVENT_NAME"),
    )


def _run_page(environ: Mapping[str, str], prefix: str) -> str:
    """The path of the run's page below the repo's, or ""."""
    if environ.get("FORGEJO_ACTIONS"):
        run = environ.get(f"{prefix}_RUN_NUMBER")
    elif environ.get("GITEA_ACTIONS"):
        return "actions"  # the list of runs: up to 1.25 a run's page is under its number, and after that under its id
    else:
        run = environ.get(f"{prefix}_RUN_ID")
    return f"actions/runs/{run}" if run else ""


def _gitlab(environ: Mapping[str, str]) -> Context:
    def variable(name: str) -> str:
        return environ.get(f"CI_{name}", "")

    source = variable("MERGE_REQUEST_SOURCE_BRANCH_SHA")  # only set where the pipeline runs on a merge
    target = variable("MERGE_REQUEST_TARGET_BRANCH_NAME")
    if variable("MERGE_REQUEST_EVENT_TYPE") == "merge_train":
        base = target  # so that the cars ahead count as changes too
    elif source and variable("MERGE_REQUEST_TARGET_BRANCH_SHA"):
        # A merge holds the target's later commits too, which the diff's base would count as changes.
        base = variable("MERGE_REQUEST_TARGET_BRANCH_SHA")
    else:
        base = variable("MERGE_REQUEST_DIFF_BASE_SHA") or target
    return Context(
        forge="gitlab",
        api_url=variable("API_V4_URL") or _api_of_server("gitlab", variable("SERVER_URL")),
        repo=variable("MERGE_REQUEST_PROJECT_PATH") or variable("PROJECT_PATH") or variable("PROJECT_ID"),
        pull_request=variable("MERGE_REQUEST_IID"),
        head=source or variable("COMMIT_SHA"),
        base=base,
        branch=variable("COMMIT_BRANCH"),
        system="GitLab CI",
        merge=variable("COMMIT_SHA") if source else "",
        run_url=variable("JOB_URL") or variable("PIPELINE_URL"),
        source_repo=variable("MERGE_REQUEST_SOURCE_PROJECT_PATH"),
        source_branch=variable("MERGE_REQUEST_SOURCE_BRANCH_NAME") or variable("COMMIT_BRANCH"),
        pipeline="" if source else variable("PIPELINE_ID"),
        event="tag" if variable("COMMIT_TAG") else variable("PIPELINE_SOURCE"),
    )


def _jenkins(environ: Mapping[str, str]) -> Context:
    """Reads Jenkins's variables, except GIT_COMMIT, which may be a merge that only Jenkins has."""
    number = environ.get("CHANGE_ID", "")
    context = Context(
        pull_request=number,
        base=environ.get("CHANGE_TARGET", ""),
        branch="" if number else environ.get("BRANCH_NAME") or environ.get("GIT_BRANCH", "").removeprefix("origin/"),
        system="Jenkins",
        run_url=environ.get("BUILD_URL", ""),
        source_branch=environ.get("CHANGE_BRANCH", ""),
        event="tag" if environ.get("TAG_NAME") else "push",  # Jenkins does not say why it builds a branch
    )
    gitee = _CLONE_URL.fullmatch(environ.get("giteeTargetRepoHttpUrl", ""))
    if gitee and (number := environ.get("giteePullRequestIid", "")):  # set by Gitee's plugin
        return replace(
            context, forge="gitee", api_url=_api_of_server("gitee", gitee[1]), repo=gitee[2], pull_request=number,
            base=environ.get("giteeTargetBranch", ""), branch="",
        )  # fmt: skip
    if not (match := _CHANGE_URL.match(environ.get("CHANGE_URL", ""))):
        return context
    server, repo, word = match.groups()
    forge = _PUBLIC[server][0] if server in _PUBLIC else {"pull": "github", "pulls": "gitea"}.get(word, "gitlab")
    return replace(context, forge=forge, api_url=_api_of_server(forge, server), repo=repo)


def _read_event(path: str) -> object:
    """The event file's JSON, or None where it cannot be read: the forge is then asked for the head."""
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError):
        return None


def text_at(data: object, *keys: str) -> str:
    """A value deep in JSON from a forge, or "" if it is not there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return str(data or "")


@contextmanager
def tokens_hidden(*others: str) -> Iterator[None]:
    """Takes the tokens out of this process's environment, so that not even `pass_env: "*"` hands one to a job."""
    hidden = {name: os.environ.pop(name) for name in (*TOKEN_VARIABLES, *others) if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
