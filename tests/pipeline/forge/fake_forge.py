"""A loopback server that behaves as each forge's API is documented to, traps included."""

import itertools
import json
import re
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

TOKEN = "tok-5ecret-0123456789"
ROOTS = {"github": "/api/v3", "gitlab": "/api/v4", "gitee": "/api/v5", "gitcode": "/api/v5"}
STATES = {
    "github": {"pending", "success", "failure", "error"},
    "gitlab": {"pending", "running", "success", "failed", "canceled", "skipped"},
}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


@dataclass
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


@contextmanager
def serving(answer):
    """Yields the address of a server that passes each Request to `answer`."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            body = json.loads(text) if "json" in self.headers.get("Content-Type", "") else dict(parse_qsl(text))
            url = urlsplit(self.path)
            reply = answer(Request(self.command, url.path, dict(parse_qsl(url.query)), dict(self.headers), body))
            data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(data), **reply.headers}.items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):  # the client has stopped waiting
                self.end_headers()
                self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any  # noqa: N815

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.socket.shutdown(socket.SHUT_RDWR)  # which wakes it
            server.shutdown()


class FakeForge:
    """The repo acme/ops, with pull request 7."""

    def __init__(self, kind, head):
        self.kind = kind
        self.head = head
        self.url = ""
        self.requests = []
        self.checks = []  # every status or check run, oldest first
        self.comments = []
        self.labels = ["lgtm"]
        self.interfere = lambda request: None  # may return a Reply in place of the real one
        self._ids = itertools.count(1000)

    def __call__(self, request):
        self.requests.append(request)
        return self.interfere(request) or self.answer(request)

    def states(self, commit=None):
        """The last state of each check."""
        return {check["name"]: check["state"] for check in self.checks if check["sha"] == (commit or self.head)}

    def add_comment(self, body, author):
        user = {"author": {"username": author}} if self.kind == "gitlab" else {"user": {"login": author}}
        self.comments.append({"id": next(self._ids), "body": body, **user})
        return self.comments[-1]

    def answer(self, request):
        header, value = ("PRIVATE-TOKEN", TOKEN) if self.kind == "gitlab" else ("Authorization", f"Bearer {TOKEN}")
        if request.headers.get(header) != value:
            return Reply(401, {"message": f"Bad credentials: {request.headers.get(header)}"})
        for pattern, handler in self._routes().items():
            if match := re.fullmatch(pattern, f"{request.method} {request.path.removeprefix(ROOTS[self.kind])}"):
                return handler(request, *match.groups())
        return Reply(404, {"message": "Not Found"})

    def _routes(self):
        if self.kind == "gitlab":
            request, project = "/projects/acme%2Fops/merge_requests/7", r"/projects/\w+%2Fops"
            return {
                "GET /user": lambda _: Reply(200, {"username": "ci"}),
                f"GET {request}": lambda _: Reply(200, {"sha": self.head}),
                f"GET {request}/notes": self._list_comments,
                f"POST {request}/notes": self._create_comment,
                rf"PUT {request}/notes/(\d+)": self._edit_comment,
                rf"POST {project}/statuses/(\w+)": self._post_status,
                rf"GET {project}/repository/commits/(\w+)/statuses": self._list_checks,
            }
        repo, under = "/repos/acme/ops", "issues" if self.kind == "github" else "pulls"
        shared = {
            "GET /user": lambda _: Reply(200, {"login": "ci"}),
            f"GET {repo}/pulls/7": lambda _: Reply(200, {"head": {"sha": self.head}}),
            f"GET {repo}/{under}/7/comments": self._list_comments,
            f"POST {repo}/{under}/7/comments": self._create_comment,
            rf"PATCH {repo}/{under}/comments/(\d+)": self._edit_comment,
        }
        own = {
            "github": {
                rf"POST {repo}/statuses/(\w+)": self._post_status,
                rf"GET {repo}/commits/(\w+)/status": self._list_checks,
            },
            "gitee": {
                f"POST {repo}/check-runs": self._write_check_run,
                rf"PATCH {repo}/check-runs/(\d+)": self._write_check_run,
                rf"GET {repo}/commits/(\w+)/check-runs": self._list_checks,
            },
            "gitcode": {
                f"POST {repo}/pulls/7/labels": self._add_labels,
                f"DELETE {repo}/pulls/7/labels/(.+)": self._remove_label,
            },
        }
        return shared | own[self.kind]

    def _list_comments(self, request):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 20)), 100)
        pages = -(-len(self.comments) // size)
        headers = {
            "github": {"Link": f'<{self.url}{request.path}?page={page + 1}>; rel="next"'} if page < pages else {},
            "gitlab": {"X-Next-Page": page + 1 if page < pages else ""},
            "gitee": {},
            "gitcode": {"total_page": pages},
        }
        return Reply(200, self.comments[(page - 1) * size : page * size], headers[self.kind])

    def _create_comment(self, request):
        if len(request.body["body"]) > 65536:
            return Reply(422, {"message": "Body is too long"})
        comment = self.add_comment(request.body["body"], "ci")
        return Reply(201, {"id": "9fe3ab", "note_id": comment["id"]} if self.kind == "gitcode" else comment)

    def _edit_comment(self, request, number):
        comment = next(comment for comment in self.comments if comment["id"] == int(number))
        comment["body"] = request.body["body"]
        return Reply(200, b"" if self.kind == "gitcode" else comment)

    def _post_status(self, request, sha):
        body = request.body
        name = body["name" if self.kind == "gitlab" else "context"]
        if body["state"] not in STATES[self.kind] or len(body["description"]) > 140:
            return Reply(422, {"message": "Validation Failed"})
        if self.kind == "gitlab" and body["state"] == self.states(sha).get(name) == "running":
            return Reply(400, {"message": "Cannot transition status via :run from :running"})
        self.checks.append({**body, "name": name, "sha": sha, "status": body["state"]})
        return Reply(201, body)

    def _write_check_run(self, request, number=None):
        form = request.body
        if number is None:
            self.checks.append({"id": next(self._ids), "name": form["name"], "sha": form["head_sha"]})
        run = next(run for run in self.checks if run["id"] == int(number or self.checks[-1]["id"]))
        if "conclusion" in run:
            return Reply(400, {"message": "The conclusion is final"})
        run |= form | {"state": form.get("conclusion", form["status"]), "output": {"title": form["output[title]"]}}
        return Reply(201, run)

    def _list_checks(self, request, sha):
        latest = list({check["name"]: check for check in self.checks if check["sha"] == sha}.values())
        shapes = {"github": {"statuses": latest}, "gitlab": latest, "gitee": {"check_runs": latest}}
        return Reply(200, shapes[self.kind])

    def _add_labels(self, request):
        if not isinstance(request.body, list):
            return Reply(400, {"message": "The body must be an array"})
        self.labels = list(dict.fromkeys([*self.labels, *request.body]))
        return Reply(201, [{"name": name} for name in self.labels])

    def _remove_label(self, request, name):
        if unquote(name) not in self.labels:
            return Reply(404, {"message": "No such label"})
        self.labels.remove(unquote(name))
        return Reply(200, b"")


@contextmanager
def fake_forge(kind, head):
    forge = FakeForge(kind, head)
    with serving(forge) as url:
        forge.url = url
        forge.api_url = url + ROOTS[kind]
        yield forge
