"""Who may read what by default, how long a session lasts, and how the server treats a forge that limits it."""

import re
import time
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from forge.fake_forge import TOKEN as FORGE_TOKEN
from forge.fake_forge import Reply, fake_forge
from hosted import ACCOUNTS, ENVIRON, hosted
from support.server import BEARER, TOKEN, Server, eventually

from npuci.errors import ForgeError
from npuci.forge.clients import FORGES
from npuci.forge.context import Context
from npuci.forge.http import RateLimit
from npuci.forge.visibility import is_public
from npuci.server.settings import ServerSettings
from npuci.server.web.app import ROUTES

pytestmark = pytest.mark.xdist_group("server-readers")
HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A server behind a proxy, with the repo `ops` on GitCode, and `hidden`, of which no forge says anything."""
    folder = tmp_path_factory.mktemp("readers")
    with hosted(folder, "gitcode") as forge:
        forge.private = True

        def answer(request):
            """As GitCode documents it. A login's code, and so its token, is the account's name."""
            if request.path == "/oauth/token":
                wanted = {"grant_type": "authorization_code", "client_id": "app", "client_secret": "app-5ecret"}
                known = wanted.items() <= request.query.items()
                return Reply(200, {"access_token": request.query["code"]}) if known else Reply(400, {})
            who = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if request.path.endswith("/user") and who in ACCOUNTS:
                return Reply(200, {"id": ACCOUNTS[who], "login": who})
            return Reply(200, {"private": forge.private}) if request.path.endswith("/acme/ops") else None

        forge.interfere = answer
        repos = {"ops": forge.settings(), "hidden": {"clone": str(forge.repo.root), "poll": 600}}
        server = Server(folder / "server", repos, ENVIRON | {"OAUTH": "app-5ecret"})
        server.configure(url=server.url, login={"repo": "ops", "client_id": "app", "client_secret_env": "OAUTH"})
        with server:
            runs = {name: server.ended(repo=name) for name in repos}
            yield server, forge, runs


def addresses(run):
    """Every address that can be read and is about the run or its repo, and then those that are about all repos."""
    log = f"runs/{run.report}/summary.json"
    values = {"run": run.id, "repo": run.repo, "target": "atlas-a2", "op": "add"}
    own, shared = [f"/?repo={run.repo}", f"/api/v1/runs?repo={run.repo}"], ["/metrics"]
    for path in (path for method, path, _ in ROUTES if method == "GET" and not path.startswith("/login")):
        files = ["atlas-a2/add/out/libadd.so"] if "artifacts" in path else [log, "", "ops/add.html"]
        filled = {re.sub(r":\w+}", "}", path).format(**values, file=file) for file in files}
        (own if "{" in path else shared).extend(filled)
    return own, shared


def statuses(server, paths, browser=requests, **options):
    found = set()
    for path in paths:
        with browser.get(server.url + path, stream=True, timeout=60, **options) as reply:
            found.add(reply.status_code)
    return found


def begin_login(server, browser, wanted=""):
    """Returns the state that the forge is to send back."""
    sent = browser.get(f"{server.url}/login/forge", params={"next": wanted}, allow_redirects=False)
    return dict(parse_qsl(urlsplit(sent.headers["Location"]).query))["state"]


def signed_in(server, who):
    browser = requests.Session()
    browser.get(f"{server.url}/login/callback", params={"state": begin_login(server, browser), "code": who})
    return browser


def test_by_default_strangers_read_only_what_the_forge_says_is_public(team):
    server, forge, runs = team
    (of_ops, shared), (of_hidden, _) = (addresses(run) for run in runs.values())
    assert statuses(server, [*of_ops, *of_hidden, *shared]) == {401}
    assert statuses(server, [*of_ops, *of_hidden, *shared], headers=BEARER) == {200}
    assert server.get("/queue", headers=HTML).url == f"{server.url}/login?next=queue"

    forge.private = False
    eventually(lambda: server.get("/").ok)
    assert statuses(server, of_ops) == {200}
    assert statuses(server, [*of_hidden, "/metrics", "/runners", "/api/v1/runners"]) == {401}
    assert {run["repo"] for run in server.get("/api/v1/runs").json()["runs"]} == {"ops"}
    for path in ("/", "/queue", "/repos/nothing/"):
        assert not re.search("[=>/]hidden", server.get(path).text), path

    forge.private = True
    eventually(lambda: statuses(server, of_ops) == {401})


def test_an_account_reads_a_private_repo_only_if_it_may_push_to_it(team):
    server, _, runs = team
    (of_ops, _), (of_hidden, _) = (addresses(run) for run in runs.values())
    writer = signed_in(server, "writer")
    assert (statuses(server, of_ops, writer), statuses(server, of_hidden, writer)) == ({200}, {403})
    assert statuses(server, ["/", *of_ops], signed_in(server, "reader")) == {403}


def test_a_second_try_at_signing_in_ends_where_it_began(team):
    server, browser = team[0], requests.Session()
    first, second = (begin_login(server, browser, wanted) for wanted in ("queue", "?repo=ops"))
    for state, wanted in ((first, "queue"), (second, "?repo=ops"), (first, "queue")):
        reply = browser.get(f"{server.url}/login/callback", params={"state": state, "code": "writer"})
        assert (reply.status_code, reply.url) == (200, f"{server.url}/{wanted}")


def test_after_signing_out_a_copy_of_the_cookie_is_worthless(team):
    server, browser, thief = team[0], requests.Session(), requests.Session()
    page = browser.post(f"{server.url}/login", {"token": TOKEN}).text
    form = {"form_key": re.search('name="form_key" value="([^"]+)"', page)[1]}
    thief.cookies.update(browser.cookies.copy())
    assert thief.get(server.url).ok
    browser.post(f"{server.url}/logout", form)
    assert thief.get(server.url).status_code == 401
    assert thief.post(f"{server.url}/runs", form | {"repo": "ops"}).status_code == 401
    assert thief.post(f"{server.url}/runners/quarantine", form | {"card": 0}).status_code == 401


def test_without_a_login_or_tokens_the_log_has_an_address_that_lets_one_read(repo, tmp_path):
    server = Server(tmp_path / "server", {"ops": {"clone": str(repo.root / "nowhere")}}, tokens={})
    server.configure(url=server.url)
    with server, requests.Session() as browser:
        assert browser.get(server.url).status_code == 401
        page = browser.post(f"{server.url}/login", {"token": re.search(r"/login#(\S+)", server.log)[1]})
        key = re.search('name="form_key" value="([^"]+)"', page.text)[1]
        assert browser.post(f"{server.url}/runs", {"form_key": key, "repo": "ops"}).status_code == 403


@pytest.mark.parametrize(
    ("keys", "reading"),
    [
        ({}, "public"),
        ({"listen": "[::1]:80"}, "public"),
        ({"listen": "0.0.0.0:80"}, "by repo"),
        ({"url": "https://ci.example.org"}, "by repo"),
        ({"url": "https://ci.example.org", "read": "public"}, "public"),
    ],
)
def test_only_a_server_that_nobody_else_can_reach_is_open_by_default(keys, reading):
    assert ServerSettings(version=1, repos={"ops": {"clone": "x"}}, **keys).reading == reading


def client(forge):
    return FORGES[forge.kind](Context(forge=forge.kind, api_url=forge.api_url, repo="acme/ops", token=FORGE_TOKEN))


@pytest.mark.parametrize(
    ("kind", "reply", "public"),
    [
        ("github", Reply(200, {"private": False, "visibility": "public"}), True),
        ("github", Reply(200, {"private": True, "visibility": "internal"}), False),
        ("github", Reply(200, {"private": False}, {"X-GitHub-Enterprise-Version": "3.14"}), False),
        ("github", Reply(200, {}), False),
        ("github", Reply(404, {}), False),
        ("gitlab", Reply(200, {"visibility": "public", "repository_access_level": "enabled"}), True),
        ("gitlab", Reply(200, {"visibility": "public", "repository_access_level": "private"}), False),
        ("gitlab", Reply(200, {"visibility": "internal"}), False),
        ("gitee", Reply(200, {"private": False, "internal": True}), False),
    ],
)
def test_a_repo_is_public_only_if_its_forge_says_so_plainly(kind, reply, public):
    with fake_forge(kind, "") as forge:
        forge.interfere = lambda request: reply if FORGE_TOKEN in str(request.headers) else None
        assert is_public(client(forge)) is public


@pytest.mark.parametrize("as_date", [False, True])
def test_clients_that_share_a_rate_limit_all_wait_for_it(as_date):
    with fake_forge("github", "") as forge:
        after = formatdate(time.time() + 3600, usegmt=True) if as_date else 3600
        forge.interfere = lambda _: Reply(429, {}, {"Retry-After": after})
        limit = RateLimit()
        for each in (client(forge) for _ in range(3)):
            each.http.limit = limit
            with pytest.raises(ForgeError, match=r"asks to wait 3\d\d\d s"):
                each.open_pull_requests()
        assert len(forge.requests) == 1


def test_a_server_that_is_asked_to_wait_an_hour_sends_nothing_more(tmp_path):
    with hosted(tmp_path) as forge:
        forge.interfere = lambda _: Reply(429, {}, {"Retry-After": 3600})
        with Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON) as server:
            server.ended()
            eventually(lambda: "asks to wait 3600 s" in server.get("/").text)
            asked = len(forge.requests)
            forge.push()
            forge.hook(server)
            forge.repo.append(forge.repo.kernel("add"))
            server.ended(commit=forge.repo.commit())
        assert len(forge.requests) == asked <= 3
