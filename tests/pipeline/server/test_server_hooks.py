"""Webhooks: each forge's proof of the secret, a pull request driven by them alone, and what is refused."""

import base64
import hmac
import socket
import time
from contextlib import ExitStack
from urllib.parse import quote_plus

import pytest
from hosted import ENVIRON, SECRET, hosted
from support.server import Server

from npuci.forge.hooks import is_authentic

KINDS = ("github", "gitlab", "gitee", "gitcode")  # Gitea is tested as itself
BODY = b'{"ref": "refs/heads/main"}'
KEY = b"0123456789abcdef"
SIGNING_TOKEN = f"whsec_{base64.b64encode(KEY).decode()}"


def signed(key, message):
    return base64.b64encode(hmac.digest(key, message, "sha256")).decode()


def proofs(now):
    """Each forge's ways to show the secret, at that time."""
    signature, stamp = hmac.digest(SECRET.encode(), BODY, "sha256").hex(), f"{now}000"
    of_gitee = signed(SECRET.encode(), f"{stamp}\n{SECRET}".encode())
    of_gitlab = signed(KEY, f"id.{now}.".encode() + BODY)
    return [
        ("github", SECRET, {"x-hub-signature-256": f"sha256={signature}"}),
        ("gitea", SECRET, {"x-gitea-signature": signature}),
        ("gitea", SECRET, {"x-forgejo-signature": signature}),
        ("gitlab", SECRET, {"x-gitlab-token": SECRET}),
        ("gitcode", SECRET, {"x-gitcode-token": SECRET}),
        ("gitcode", SECRET, {"x-gitcode-signature-256": f"sha256={signature}"}),
        ("gitee", SECRET, {"x-gitee-token": SECRET}),
        ("gitee", SECRET, {"x-gitee-token": of_gitee, "x-gitee-timestamp": stamp}),
        ("gitee", SECRET, {"x-gitee-token": quote_plus(of_gitee), "x-gitee-timestamp": stamp}),
        (
            "gitlab",
            SIGNING_TOKEN,
            {"webhook-id": "id", "webhook-timestamp": str(now), "webhook-signature": f"v1,old v1,{of_gitlab}"},
        ),
    ]


def test_a_proof_holds_only_for_its_forge_and_its_secret():
    for forge, secret, headers in proofs(int(time.time())):
        assert [name for name in (*KINDS, "gitea") if is_authentic(name, secret, headers, BODY)] == [forge]
        assert is_authentic("", secret, headers, BODY)
        assert not is_authentic(forge, "whsec_b3RoZXI=", headers, BODY)
        assert not is_authentic(forge, "", dict.fromkeys(headers, ""), BODY)
        if any("signature" in name for name in headers):
            assert not is_authentic(forge, secret, headers, BODY + b" ")


def test_a_proof_with_a_time_in_it_expires():
    for forge, secret, headers in proofs(int(time.time()) - 3700):
        assert is_authentic(forge, secret, headers, BODY) == (len(headers) == 1)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One server for a repo on each forge. It polls only at its start."""
    folder = tmp_path_factory.mktemp("hooks")
    with ExitStack() as stack:
        forges = {kind: stack.enter_context(hosted(folder, kind)) for kind in KINDS}
        repos = {kind: forge.settings(poll=3600) for kind, forge in forges.items()}
        yield stack.enter_context(Server(folder / "server", repos, ENVIRON)), forges


pytestmark = pytest.mark.xdist_group("server-hooks")


@pytest.mark.parametrize("kind", KINDS)
def test_a_pull_request_from_opening_to_closing(world, kind):
    server, forge = world[0], world[1][kind]
    assert server.ended(repo=kind, event="push").verdict == "passed"

    wrong = forge.push("WRONG")
    for _ in range(3):
        forge.hook(server, kind)
    failed = server.ended(repo=kind, commit=wrong)
    assert (failed.verdict, failed.title, list(server.jobs(failed))) == (
        "failed",
        "加速 <b>mul</b>",
        [("mul", "atlas-a2")],
    )
    check, url = forge.shows("failure"), f"{server.url}/runs/{failed.id}"
    assert kind == "gitcode" or url in (check.get("target_url"), check.get("details_url"))
    assert url in forge.said("the kernel is wrong")

    forge.push(onto="main")
    forge.hook(server, kind)
    forge.shows("success")
    forge.said(forge.head[:10])
    assert len(forge.comments) == 1

    forge.add_comment("/npuci retest", "reader")
    forge.add_comment("/npuci full", "writer")
    forge.hook(server, kind, about="comment")
    full = server.ended(repo=kind, after=server.runs(repo=kind, pr=7)[1])
    assert (full.verdict, len(server.jobs(full))) == ("passed", 2)

    forge.push(fork=True)
    forge.hook(server, kind)
    forge.shows("pending")
    forge.said(f"/npuci approve {forge.head}")
    forge.pull["state"] = "closed"
    forge.hook(server, kind)
    forge.shows("error")
    assert [run.state for run in server.runs(repo=kind, pr=7)] == ["finished"] * 3 + ["cancelled"]
    assert not forge.pending()

    pushed = forge.repo.commit()
    forge.hook(server, kind, about="push")
    assert server.ended(repo=kind, commit=pushed).verdict == "passed"


def test_on_gitcode_only_the_labels_that_the_server_has_set_are_removed(tmp_path):
    with hosted(tmp_path, "gitcode") as forge:
        forge.labels.append("ci-pipeline-passed")
        with Server(tmp_path / "server", {"ops": forge.settings(check_name="ci-pipeline")}, ENVIRON):
            forge.push("HOLD WRONG")
            forge.shows("pending", "ci-pipeline")
            forge.held.unlink()
            forge.shows("failure", "ci-pipeline")
    assert forge.labels == ["lgtm", "ci-pipeline-passed", "ci-pipeline-failed"]


@pytest.mark.parametrize(
    ("path", "token", "body", "status"),
    [
        ("/hooks/gitlab", "", b"{}", 401),
        ("/hooks/gitlab", "wrong é", b"not JSON", 401),
        ("/hooks/github", SECRET, b"{}", 401),
        ("/hooks/other", SECRET, b"{}", 404),
        ("/hooks/gitlab", SECRET, b"payload=%7B%7D", 400),
        ("/hooks/gitlab", SECRET, b"[]", 400),
        ("/hooks/gitlab", SECRET, b"\xff\xfe\x00", 400),
        pytest.param("/hooks/gitlab", SECRET, b"[" * 100_000, 400, id="deep"),
        ("/hooks/gitlab", SECRET, b'{"merge_request": {"iid": [-1e999]}, "pull_request": 7}', 202),
        ("/hooks/gitlab", SECRET, b'{"merge_request": {"iid": 99}}', 202),
    ],
)
def test_odd_webhooks(world, path, token, body, status):
    assert world[0].post(path, data=body, headers={"X-Gitlab-Token": token}).status_code == status


def test_an_oversized_webhook_is_refused_before_its_body_is_sent(world):
    host, port = world[0].listen.split(":")
    with socket.create_connection((host, int(port)), timeout=8) as connection:
        connection.sendall(b"POST /hooks/gitlab HTTP/1.1\r\nHost: localhost\r\nContent-Length: 6000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
