"""An op repo on a fake forge, whose pull request 7 can be opened, pushed to and commented on."""

import hmac
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime

from forge.fake_forge import ROOTS, TOKEN, FakeForge, Reply, serving
from support.repo import Repo, wait_until

SECRET = "hook-5ecret-0123456789"
ENVIRON = {"OPS_TOKEN": TOKEN, "OPS_SECRET": SECRET}
ACCOUNTS = {"ci": 1, "writer": 2, "reader": 3}


def holdable(repo, folder):
    """From now on the test of a kernel with the word HOLD goes on for as long as the returned file exists."""
    folder.mkdir(exist_ok=True)
    wait = f'while grep -q HOLD "out/lib$1.so" && [ -e {folder}/held ]; do echo tick; sleep 0.2; done\n'
    repo.write({"check.sh": wait + (repo.root / "check.sh").read_text()})
    (folder / "held").touch()
    return folder / "held"


class Hosted(FakeForge):
    def __init__(self, kind, repo):
        super().__init__(kind, "")
        self.repo = repo
        self.pull = {"state": "open", "draft": False, "base": "main", "fork": False}

    def settings(self, **keys):
        """Its entry under `repos`."""
        entry = {"clone": str(self.repo.root), "forge": self.kind, "api_url": self.api_url, "repo": "acme/ops"}
        return entry | {"token_env": "OPS_TOKEN", "webhook_secret_env": "OPS_SECRET"} | keys

    def push(self, line="// edited", files=None, *, onto=None, **pull):
        """Make a commit on no branch, and let it be the pull request's head."""
        repo = self.repo
        repo.git("checkout", "-q", "--detach", onto or self.head or "main")
        repo.append(repo.kernel("mul"), line)
        repo.write(files or {})
        head = repo.commit()
        under = "merge-requests" if self.kind in ("gitlab", "gitcode") else "pull"
        repo.git("update-ref", f"refs/{under}/7/head", head)
        repo.git("checkout", "-q", "main")
        self.pull |= pull
        self.head = head
        return head

    def add_comment(self, body, author, *, edited=False):
        person, now = {"id": ACCOUNTS[author], "login": author, "username": author}, time.time()
        times = {"created_at": _iso(now), "updated_at": _iso(now + 5 * edited)}
        who = "author" if self.kind == "gitlab" else "user"
        self.comments.append({"id": next(self._ids), "body": body, who: person, **times})
        return self.comments[-1]

    def said(self, words):
        """Waits for a comment of npuci's with these words."""
        ours = lambda comment: (comment.get("user") or comment["author"])["login"] == "ci"  # noqa: E731
        return wait_until(lambda: next((c["body"] for c in self.comments if ours(c) and words in c["body"]), None))

    def shows(self, state, name="npuci", commit=None):
        """Waits for a check's state, in GitHub's words."""
        if self.kind == "gitcode":
            label = {"pending": "running", "success": "passed", "failure": "failed", "error": "error"}[state]
            return wait_until(lambda: f"{name}-{label}" in self.labels)
        words = {
            "gitlab": {"pending": ("pending", "running"), "failure": ("failed",), "error": ("failed",)},
            "gitee": {"pending": ("queued", "in_progress"), "error": ("failure",)},
        }
        wanted = words.get(self.kind, {}).get(state, (state,))
        wait_until(lambda: self.states(commit).get(name) in wanted)
        return [check for check in self.checks if (check["name"], check["sha"]) == (name, commit or self.head)][-1]

    def pending(self):
        """The checks of any commit that have not ended."""
        last = {(check["sha"], check["name"]): check["state"] for check in self.checks}
        return [key for key, state in last.items() if state in ("pending", "running", "queued", "in_progress")]

    def hook(self, server, name="ops", *, about="pull"):
        """Send the webhook for a change of the pull request, for a comment on it, or for a push to a branch."""
        like_gitlab = self.kind in ("gitlab", "gitcode")
        payloads = {
            "pull": {"object_kind": "merge_request", "object_attributes": {"iid": 7}}
            if like_gitlab
            else {"action": "opened", "pull_request": {"number": 7}},
            "comment": {
                "github": {"issue": {"number": 7, "pull_request": {"url": "…"}}},
                "gitee": {"comment": {}, "pull_request": {"number": 7}},
            }.get(self.kind, {"object_kind": "note", "object_attributes": {"id": 1}, "merge_request": {"iid": 7}}),
            "push": {"ref": "refs/heads/main"},
        }
        body = json.dumps(payloads[about]).encode()
        signature = f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"
        header = {
            "github": {"X-Hub-Signature-256": signature},
            "gitlab": {"X-Gitlab-Token": SECRET},
            "gitee": {"X-Gitee-Token": SECRET},
            "gitcode": {"X-GitCode-Signature-256": signature},
        }
        assert server.post(f"/hooks/{name}", data=body, headers=header[self.kind]).status_code == 202

    def _routes(self):
        if self.kind == "gitlab":
            pulls, rights = "/projects/acme%2Fops/merge_requests", r"/projects/acme%2Fops/members/all/(\d+)"
        else:
            pulls, rights = "/repos/acme/ops/pulls", r"/repos/acme/ops/collaborators/(\w+)/permission"
        return super()._routes() | {
            "GET /user": lambda _: Reply(200, {"id": 1, "login": "ci", "username": "ci"}),
            f"GET {pulls}": lambda _: Reply(200, [self._json()] if self.head and self.pull["state"] == "open" else []),
            f"GET {pulls}/7": lambda _: Reply(200, self._json()),
            f"GET {rights}": self._rights,
            r"POST /projects/2/statuses/(\w+)": self._post_status,  # GitLab keeps a fork's checks in the fork
        }

    def _rights(self, _, who):
        writes = who not in ("reader", str(ACCOUNTS["reader"]))
        return Reply(200, {"permission": "write" if writes else "read", "access_level": 30 if writes else 20})

    def _json(self):
        pull, source = self.pull, 2 if self.pull["fork"] else 1
        shared = {"title": pull.get("title", "加速 <b>mul</b>"), "draft": pull["draft"]}
        shared["labels"] = [name if self.kind == "gitlab" else {"name": name} for name in pull.get("labels", ())]
        if self.kind == "gitlab":
            return shared | {
                "iid": 7,
                "state": pull["state"].replace("open", "opened"),
                "sha": self.head,
                "source_branch": "faster",
                "target_branch": pull["base"],
                "author": {"username": "writer"},
                "source_project_id": source,
                "target_project_id": 1,
                "user_notes_count": len(self.comments),
            }
        return shared | {
            "number": 7,
            "state": pull["state"],
            "user": {"login": "writer"},
            "comments": len(self.comments),
            "head": {"sha": self.head, "ref": "faster", "repo": {"id": source}},
            "base": {"ref": pull["base"], "repo": {"id": 1}},
        }


def _iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


@contextmanager
def hosted(folder, kind="github"):
    """`add` and `mul`, each with one job. `held` is the file of `holdable`."""
    repo = Repo.create(folder / kind, {"add": ["arch22"], "mul": ["arch22"]})
    forge = Hosted(kind, repo)
    forge.held = holdable(repo, folder / f"{kind}-gate")
    repo.commit()
    with serving(forge) as forge.url:
        forge.api_url = forge.url + ROOTS[kind]
        yield forge
