"""What programs get from the server: the JSON API, files, metrics and the badge; and who may have them."""

import http.client
import re

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from support.repo import QUICK_TEST, Repo
from support.server import BEARER, TOKEN, Server

READER, STRANGER = "reading-token-0123456789", "other-repo-token-0123456789"
PAGE = "<script>window.ran = 1</script>"
pytestmark = pytest.mark.xdist_group("server-api")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its first run has ended: `add` passed, and `mul` failed."""
    folder = tmp_path_factory.mktemp("api")
    repo = Repo.create(folder / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    build = f"sh build.sh {{op}} {{arch}}; echo '{PAGE}' | tee out/page.html; ln -s {folder}/secret out/link"
    repo.set_step("build", run=build, artifacts=["out"])
    again = "</testcase><testcase classname='op' name='test_again'>$failure</testcase>"
    repo.write({"check.sh": QUICK_TEST.replace("</testcase>", again)})
    repo.append(repo.kernel("mul"), "WRONG")
    repo.commit()
    (folder / "secret").write_text("not for readers")
    tokens = {
        "tests": {"env": "API_TOKEN"},
        "reader": {"env": "READER", "may": "read"},
        "stranger": {"env": "STRANGER", "repos": ["other"]},
    }
    repos = {"ops": {"clone": str(repo.root), "poll": 600}}
    with Server(folder / "server", repos, {"READER": READER, "STRANGER": STRANGER}, tokens=tokens) as server:
        server.ended()
        yield server


def test_a_run_has_its_jobs_as_in_summary_json(server):
    run = server.get("/api/v1/runs/1").json()
    assert {key: run[key] for key in ("format", "id", "repo", "event", "pr", "state", "verdict", "url")} == {
        "format": 1,
        "id": 1,
        "repo": "ops",
        "event": "push",
        "pr": None,
        "state": "finished",
        "verdict": "failed",
        "url": f"{server.url}/runs/1",
    }
    summary = server.get(f"/repos/ops/runs/{server.runs()[0].report}/summary.json").json()
    assert run["jobs"] == summary["jobs"]


def test_runs_are_started_paged_and_rerun(server):
    started = server.post("/api/v1/runs", json={"repo": "ops", "ops": ["add"]})
    assert (started.status_code, started.json()["event"], started.json()["author"]) == (201, "manual", "tests")
    first = server.ended(event="manual")
    assert (first.verdict, list(server.jobs(first))) == ("passed", [("add", "atlas-a2")])
    assert server.post(f"/api/v1/runs/{first.id}/cancel").status_code == 409
    assert server.post(f"/api/v1/runs/{first.id}/rerun").status_code == 201
    server.ended(after=first)

    ids, address = [], f"{server.url}/api/v1/runs?limit=2"
    while address:
        page = requests.get(address, timeout=60).json()
        ids, address = ids + [run["id"] for run in page["runs"]], page["next"]
    assert ids == [run.id for run in reversed(server.runs())]
    assert "failed" in server.get("/repos/ops/badge.svg").text, "a run of one op is not the branch's state"

    samples = text_string_to_metric_families(server.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in samples for s in family.samples}
    assert values["npuci_runs", "ops", "finished"] == values["npuci_run_wait_seconds_count", "ops"] == len(ids)
    assert values["npuci_cache_lookups_total", "ops", "hit", "test"] == 2


@pytest.mark.parametrize("path", ["", "/1/cancel", "/1/rerun", "/1/approve"])
@pytest.mark.parametrize(("token", "status"), [(None, 401), ("wrong", 401), (READER, 403), (STRANGER, 403)])
def test_acting_needs_a_token_that_may(server, path, token, status):
    before = len(server.runs())
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    assert server.post(f"/api/v1/runs{path}", headers=headers, json={"repo": "ops"}).status_code == status
    assert len(server.runs()) == before


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "JSON"),
        (b"\xff\xfe", 400, "JSON"),
        (b"[]", 400, "object"),
        (b'{"repo": "ops", "opz": ["add"]}', 400, "opz"),
        (b'{"repo": "opz"}', 404, "ops"),
        (b'{"repo": "ops", "ref": "--upload-pack=x"}', 404, "neither a branch"),
        (b'{"repo": "ops", "ref": "a\\u0000"}', 400, "ref"),
        (b" " * 100_000, 413, ""),
    ],
    ids=range(8),
)
def test_a_wrong_request_is_refused_with_its_cause(server, body, status, words):
    reply = server.post("/api/v1/runs", data=body)
    assert reply.status_code == status
    assert words in reply.text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/v1/runs?limit=0", 400),
        ("/api/v1/runs?state=done", 400),
        (f"/api/v1/runs?pr={10**30}", 200),
        (f"/api/v1/runs/{10**30}", 404),
        (f"/runs/1?page={10**30}", 200),
        ("/runs/1/jobs/atlas-a2/absent", 404),
        ("/runs/1/jobs/atlas-a2/%ff%00", 404),
        ("/repos/absent/", 404),
        ("/repos/ops/history.sqlite3", 404),
        ("/repos/ops/runs/../../../../server.yaml", 404),
        ("/repos/ops/runs/%2e%2e/history.sqlite3%00.log", 404),
        ("/runs/1/artifacts/atlas-a2/add/out/link", 404),
        ("/runs/1/artifacts/../../../../server.yaml", 404),
    ],
)
def test_odd_addresses(server, path, status):
    connection = http.client.HTTPConnection(server.listen, timeout=60)  # sends the path as it is
    connection.request("GET", path)
    assert connection.getresponse().status == status
    connection.close()


def test_what_a_job_wrote_cannot_run_as_a_page(server):
    log = server.get("/api/v1/runs/1").json()["jobs"][0]["logs"]["build"]
    for path in (f"/repos/ops/{log}", "/runs/1/artifacts/atlas-a2/add/out/page.html"):
        reply = server.get(path)
        assert PAGE in reply.text
        assert "html" not in reply.headers["Content-Type"]
        assert reply.headers["Content-Security-Policy"].startswith("sandbox")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_a_server_on_loopback_answers_only_to_its_own_names(server):
    assert server.get("/api/v1/runs", headers={"Host": "elsewhere.invalid"}).status_code == 400


def test_a_session_acts_only_from_the_servers_own_pages(server):
    browser = requests.Session()
    assert browser.post(f"{server.url}/login", {"token": "wrong"}).status_code == 401
    signed_in = browser.post(
        f"{server.url}/login", {"token": TOKEN, "next": "//elsewhere.invalid"}, allow_redirects=False
    )
    assert signed_in.headers["Location"].startswith("./")
    assert {"httponly", "samesite=lax"} <= set(signed_in.headers["Set-Cookie"].split("; "))
    key = re.search('name="form_key" value="([^"]+)"', browser.get(server.url).text)[1]
    cancel = f"{server.url}/runs/1/cancel"
    assert browser.post(cancel).status_code == 403
    assert browser.post(cancel, {"form_key": key}, headers={"Origin": "http://elsewhere.invalid"}).status_code == 403
    assert browser.post(cancel, {"form_key": key}).status_code == 409  # allowed, but the run is over


def test_reading_can_need_a_login(repo, tmp_path):
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}, read="login") as server:
        server.ended()
        paths = ["/", "/runs/1", "/api/v1/runs", "/metrics", "/repos/ops/", "/repos/ops/badge.svg", "/queue"]
        assert {server.get(path).status_code for path in [*paths, "/events"]} == {401}
        assert {server.get(path, headers=BEARER).status_code for path in paths} == {200}
        assert server.get("/runs/1", headers={"Accept": "text/html"}).url == f"{server.url}/login?next=runs%2F1"
        assert server.get("/healthz").ok


def test_a_log_that_grows_while_it_is_downloaded_is_given_as_far_as_it_was(server):
    log = server.get("/api/v1/runs/1").json()["jobs"][1]["logs"]["build"]
    path = server.home / "repos/ops/reports" / log
    so_far = b"a line\n" * 4_000_001  # more than the sockets hold, so the server is still reading when it grows
    path.write_bytes(so_far)
    with server.get(f"/repos/ops/{log}", stream=True) as reply, path.open("ab", buffering=0) as writer:
        writer.write(b"more\n" * 1000)
        assert reply.content == so_far


def test_a_jobs_page_names_every_failed_test_with_its_message(server):
    failed = server.get("/runs/1/jobs/atlas-a2/mul").text
    assert re.findall(r"(test_\w+)</b> <span[^>]*>([^<]*)", failed) == [
        ("test_kernel", "the kernel is wrong"),
        ("test_again", "the kernel is wrong"),
    ]
