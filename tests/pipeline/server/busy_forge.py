"""A fake GitHub with any number of pull requests, which it merges with real git if their check is green."""

import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

from forge.fake_forge import ROOTS, FakeForge, Reply, serving
from hosted import ACCOUNTS, holdable
from support.repo import Repo
from support.server import eventually

REPO = "/repos/acme/ops"
# Two changes that are sound alone. A kernel with JOINS has the word WRONG or HOLD once the header is `armed` with it.
USES_HEADER = '#include "../../../../common/tile.h"'
JOINS = f"{USES_HEADER}\n// joins"
_COMBINE = """grep -q joins "out/lib$1.so" && sed -n 's/^with //p' "out/lib$1.so" | tr a-z A-Z >> "out/lib$1.so"\n"""


def armed(word):
    return {"common/tile.h": f"with {word.lower()}"}


def sample_repo(root, ops):
    """Its last edits are not committed yet."""
    repo = Repo.create(root, {op: ["arch22"] for op in ops})
    repo.configure(targets={"a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu"}})
    repo.held = holdable(repo, root.with_name("gate"))
    repo.write({"check.sh": _COMBINE + (repo.root / "check.sh").read_text(), "common/tile.h": "// tile\n"})
    repo.append(repo.kernel(ops[-1]), USES_HEADER)
    return repo


class BusyForge(FakeForge):
    """`repo` is the working copy in which commits are made, and `origin` is what the server fetches."""

    def __init__(self, folder, ops):
        super().__init__("github", "")
        self.repo = sample_repo(folder / "work", ops)
        self.held = self.repo.held
        self.origin = Repo(folder / "origin.git")
        self.origin.git("init", "-q", "--bare", "-b", "main")
        self.repo.git("push", "-q", self.origin.root, f"{self.repo.commit()}:refs/heads/main")
        self.pulls = {}
        self.merged = []  # the numbers, in order
        self.required = "npuci"  # by the branches' protection
        self.merges_by = "--no-ff"
        self.git_lock = threading.RLock()

    def settings(self, **keys):
        """Its entry under `repos`."""
        entry = {"clone": str(self.origin.root), "forge": "github", "api_url": self.api_url, "repo": "acme/ops"}
        return entry | {"token_env": "OPS_TOKEN"} | keys

    def tip(self, branch="main"):
        return self.origin.git("rev-parse", branch)

    def commit(self, onto, change, ref):
        """`change` gives a line to add for each op or file, or is a function that edits the working copy."""
        with self.git_lock:
            repo = self.repo
            repo.git("checkout", "-q", "--force", "--detach", self.tip(onto))
            if callable(change):
                change(repo)
            for name, line in {} if callable(change) else change.items():
                path = repo.root / (name if "." in name else repo.kernel(name))
                path.parent.mkdir(parents=True, exist_ok=True)
                repo.append(path, line)
            commit = repo.commit()
            repo.git("push", "-q", "--force", self.origin.root, f"{commit}:{ref}")
            return commit

    def push(self, change, branch="main", onto=None):
        return self.commit(onto or branch, change, f"refs/heads/{branch}")

    def open(self, change, base="main", *, onto=None, head=None, fork=False):
        """Open a pull request with a new commit, or with `head`. Returns its number."""
        number = len(self.pulls) + 1
        if head:
            self.origin.git("update-ref", f"refs/pull/{number}/head", head)
        head = head or self.commit(onto or base, change, f"refs/pull/{number}/head")
        self.pulls[number] = {"head": head, "base": base, "fork": fork, "state": "open", "comments": []}
        return number

    def update(self, number, change, onto=None):
        pull = self.pulls[number]
        pull["head"] = self.commit(onto or pull["head"], change, f"refs/pull/{number}/head")
        return pull["head"]

    def head_of(self, number):
        return self.pulls[number]["head"]

    def say(self, number, body, author="writer"):
        now = datetime.fromtimestamp(time.time(), UTC).isoformat()
        comment = {"id": next(self._ids), "body": body, "user": {"id": ACCOUNTS[author], "login": author}}
        self.comments.append(comment | {"created_at": now, "updated_at": now})
        self.pulls[number]["comments"].append(self.comments[-1])
        return self.comments[-1]

    def said(self, number, words):
        """Waits for a comment of npuci's with these words."""
        ours = lambda: [c["body"] for c in self.pulls[number]["comments"] if c["user"]["login"] == "ci"]  # noqa: E731
        return eventually(lambda: next((body for body in ours() if words in body), None))

    def check(self, what, name="npuci"):
        """The check on a commit, or on the head of the pull request with this number. Empty if there is none."""
        commit = self.head_of(what) if isinstance(what, int) else what
        return next((check for check in self.checks[::-1] if (check["name"], check["sha"]) == (name, commit)), {})

    def shows(self, what, state, words="", name="npuci"):
        """Waits for such a check, and returns its description."""

        def found():
            check = self.check(what, name)
            return check.get("state") == state and words in check["description"] and check["description"]

        return eventually(found)

    def _routes(self):
        def of_pull(answer):
            return lambda request, n: answer(request, int(n)) if int(n) in self.pulls else Reply(404, {})

        def comments(request, number):
            return Reply(200, self.pulls[number]["comments"] if request.query["page"] == "1" else [])

        def listing(request):
            first = (int(request.query["page"]) - 1) * 100
            numbers = [number for number, pull in list(self.pulls.items()) if pull["state"] == "open"]
            return Reply(200, list(map(self._json, numbers[first : first + 100])))

        return super()._routes() | {
            "GET /user": lambda _: Reply(200, {"id": 1, "login": "ci"}),
            f"GET {REPO}": lambda _: Reply(200, {"allow_merge_commit": True, "private": False}),
            f"GET {REPO}/pulls": listing,
            rf"GET {REPO}/pulls/(\d+)": of_pull(lambda _, number: Reply(200, self._json(number))),
            rf"PUT {REPO}/pulls/(\d+)/merge": of_pull(lambda request, n: self.merge(n, request.body["sha"])),
            rf"GET {REPO}/issues/(\d+)/comments": of_pull(comments),
            rf"POST {REPO}/issues/(\d+)/comments": of_pull(lambda r, n: Reply(201, self.say(n, r.body["body"], "ci"))),
            rf"GET {REPO}/collaborators/(\w+)/permission": lambda _, who: Reply(
                200, {"permission": "read" if who == "reader" else "write"}
            ),
        }

    def answer(self, request):
        """The routes of the single pull request 7 give way to those above."""
        request.path = request.path.replace("/pulls/7", "/pulls/07").replace("/issues/7/", "/issues/07/")
        return super().answer(request)

    def merge(self, number, head):
        """Merge as the API does, and return its reply."""
        pull = self.pulls[number]
        with self.git_lock:
            if head != pull["head"]:
                return Reply(409, {"message": "Head branch was modified"})
            if pull["state"] != "open" or (
                self.required and self.check(number, self.required).get("state") != "success"
            ):
                return Reply(405, {"message": f"Required status check {self.required} is expected"})
            try:
                words = "merge", "-q", self.merges_by, "--no-commit", pull["head"]
                self.push(lambda repo: repo.git(*words), pull["base"])
            except AssertionError:
                return Reply(405, {"message": "Pull Request is not mergeable"})
            pull["state"] = "closed"
            self.merged.append(number)
        return Reply(200, {"merged": True})

    def _json(self, number):
        pull = self.pulls[number]
        return {
            "number": number,
            "state": pull["state"],
            "title": f"Change {number}",
            "updated_at": pull.get("updated_at"),
            "user": {"login": "writer"},
            "comments": len(pull["comments"]),
            "head": {"sha": pull["head"], "ref": f"topic-{number}", "repo": {"id": 2 if pull["fork"] else 1}},
            "base": {"ref": pull["base"], "repo": {"id": 1}},
        }


@contextmanager
def busy_forge(folder, ops=("add", "mul", "relu")):
    """Each op has one job, on the target `a2`, and the last uses the header. `held` is the file of `holdable`."""
    forge = BusyForge(folder, ops)
    with serving(forge) as forge.url:
        forge.api_url = forge.url + ROOTS["github"]
        yield forge
