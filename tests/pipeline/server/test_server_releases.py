"""Tags, secrets and the label that frees the cards, on a team's server."""

import re

import requests
from forge.gitea_server import gitea_server
from hosted import ENVIRON, hosted
from support.cards import FakeHost
from support.dockerd import BUSYBOX, private_dockerd
from support.repo import Repo, wait_until
from support.server import Server, eventually

REPO = "/repos/team/ops"
UPLOAD = """\
import os, pathlib, sys, requests

url, token = sys.argv[1], os.environ["RELEASE_TOKEN"]
print("Uploading with", token)
session = requests.Session()
session.headers["Authorization"] = f"token {token}"
release = session.post(url, json={"tag_name": os.environ["NPUCI_TAG"]}).json()
for wheel in pathlib.Path("dist").iterdir():
    session.post(f"{url}/{release['id']}/assets", files={"attachment": wheel.open("rb")}).raise_for_status()
"""


def test_a_tag_releases_its_wheels_with_a_secret_that_no_pull_request_gets_and_nothing_keeps(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22", "arch35"]})
    with gitea_server("team") as gitea, private_dockerd() as docker:
        team, secret = gitea.others["team"], gitea.others["team"].token
        docker.image(BUSYBOX)

        def push(*refs):
            header = f"http.extraHeader=Authorization: token {team.token}"
            repo.git("-c", header, "push", "-q", f"{gitea.url}/team/ops.git", *refs)

        wheel = {"run": "mkdir dist; echo {soc} > dist/ops-$NPUCI_TAG-{target}.whl", "artifacts": "dist/*.whl"}
        publish = {"run": f"python upload.py {gitea.url}/api/v1{REPO}/releases", "secrets": "RELEASE_TOKEN"}
        targets = {name: target | {"image": BUSYBOX} for name, target in repo.pipeline["targets"].items()}
        steps = {"wheel": wheel | {"targets": list(targets)}, "publish": publish | {"needs": ["wheel", "ops"]}}
        steps = {name: step | {"when": "tag"} for name, step in steps.items()}
        repo.configure(targets=targets, steps=steps)
        repo.write({"upload.py": UPLOAD})
        repo.commit()
        repo.git("tag", "v0.9")
        team.json("POST", "/user/repos", name="ops", default_branch="main")
        push("main", "v0.9")
        assert team.call("PUT", f"{REPO}/collaborators/ci", permission="write").ok
        entry = {"clone": f"{gitea.url}/team/ops.git", "forge": "gitea", "api_url": gitea.url, "repo": "team/ops"}
        entry |= {"token_env": "OPS_TOKEN", "poll": 1, "tags": "v*", "secrets": "RELEASE_TOKEN"}
        environ = {"OPS_TOKEN": gitea.token, "RELEASE_TOKEN": secret} | docker.env
        with Server(tmp_path / "server", {"ops": entry}, environ) as server:
            assert server.ended().verdict == "passed"
            repo.git("checkout", "-q", "--detach")
            repo.append(repo.kernel("add"))
            tagged = repo.commit("On no branch")
            repo.git("tag", "-a", "-m", "Release", "v1.0")
            repo.git("tag", "scratch")
            push("v1.0", "scratch")
            release = server.ended(commit=tagged)
            assert (release.verdict, release.tag, len(server.jobs(release))) == ("passed", "v1.0", 5), release
            assets = team.json("GET", f"{REPO}/releases/tags/v1.0")["assets"]
            uploaded = {each["name"]: requests.get(each["browser_download_url"], timeout=60).text for each in assets}
            assert uploaded == {"ops-v1.0-atlas-a2.whl": "ascend910b\n", "ops-v1.0-ascend-950.whl": "ascend950\n"}
            assert server.get(f"/runs/{release.id}/artifacts/ops-v1.0-atlas-a2.whl").text == "ascend910b\n"

            sneaks = {
                "asks": {"run": f"touch {tmp_path}/leak", "secrets": "RELEASE_TOKEN"},
                "looks": {"run": 'test -z "$RELEASE_TOKEN"'},
            }
            repo.configure(steps=steps | sneaks)
            push(f"{repo.commit()}:refs/heads/topic")
            eventually(lambda: team.call("POST", f"{REPO}/pulls", head="topic", base="main", title="Ask").ok)
            pull = server.ended(pr=1)
            assert server.jobs(pull)["looks", "@repo"].result.status == "passed"
            assert not (tmp_path / "leak").exists()

            pages, seen = ["/", f"/api/v1/runs/{release.id}", f"/runs/{release.id}/jobs/@repo/publish"], {}
            while pages:
                if (path := pages.pop()) not in seen and "events" not in path:
                    seen[path] = server.get(path).text
                    links = re.findall(r'href="([^"#?:]+)"', seen[path]) if len(seen) < 60 else ()
                    pages += [requests.compat.urljoin(path, link) for link in links]
            assert any("Uploading with ***" in text for text in seen.values())
            assert not [path for path, text in seen.items() if secret in text]
            assert [run.tag for run in server.runs() if run.tag] == ["v1.0"]
            backup = server.host.root / "backup"
            server.host.npuci("server.backup", "--dir", server.home, "--out", backup).expect(0)
        kept = [path for path in server.host.root.rglob("*") if path.is_file()]
        assert not [path for path in kept if secret.encode() in path.read_bytes()]


def test_a_killed_server_does_not_upload_twice_and_a_secret_that_it_does_not_allow_is_withheld(tmp_path):
    repo, runs = Repo.create(tmp_path / "repo", {"add": ["arch22"]}), tmp_path / "runs"
    upload = {"run": f"echo began >> {runs}; sleep 600", "secrets": "ALLOWED", "when": "tag"}
    repo.configure(steps={"upload": upload, "greedy": {"run": "true", "secrets": "API_TOKEN", "when": "tag"}})
    repo.commit()
    entry = {"clone": str(repo.root), "tags": "v*", "secrets": "ALLOWED"}
    with Server(tmp_path / "server", {"ops": entry}, {"ALLOWED": "0123456789"}) as server:
        first = server.ended()
        repo.git("tag", "v1")
        wait_until(runs.exists)
        server.kill()
        jobs = server.jobs(server.start().ended(after=first))
        assert "its outcome is unknown" in jobs["upload", "@repo"].result.message
        assert "The secret API_TOKEN is not set" in jobs["greedy", "@repo"].result.message
        assert runs.read_text() == "began\n"


def test_no_push_repeats_a_step_with_secrets_whose_inputs_it_has_not_changed(tmp_path):
    repo, uploads = Repo.create(tmp_path / "repo", {"add": ["arch22"]}), tmp_path / "uploads"
    upload = {"run": f"cat VERSION >> {uploads}; grep -q sound VERSION", "secrets": "KEY", "needs": "ops"}
    announce = {"run": "true", "needs": "upload", "inputs": "README.md"}
    repo.configure(
        steps={"upload": upload | {"inputs": "VERSION", "when": "push"}, "tell": announce | {"when": "push"}}
    )
    repo.write({"VERSION": "1 ", repo.kernel("add"): "WRONG\n"})
    repo.commit()

    def push(files):
        repo.write(files)
        return server.ended(commit=repo.commit())

    with Server(
        tmp_path / "server", {"ops": {"clone": str(repo.root), "secrets": "KEY"}}, {"KEY": "0123456"}
    ) as server:
        assert server.jobs(server.ended())["upload", "@repo"].result.status == "blocked"
        assert "1 failed (upload)" in push({repo.kernel("add"): "// mended\n"}).summary  # it had not begun before
        left_out = push({"README.md": "more\n"})
        assert (left_out.verdict, uploads.read_text()) == ("failed", "1 ")
        assert any(note.startswith("upload is left out") for note in left_out.notes)

        server.post(f"/api/v1/runs/{left_out.id}/rerun")
        assert (server.ended(after=left_out).verdict, uploads.read_text()) == ("failed", "1 1 ")
        assert push({"VERSION": "sound "}).verdict == "passed"
        repo.git("commit", "--amend", "-qm", "Forced, which runs the full matrix")
        assert server.ended(commit=repo.git("rev-parse", "HEAD")).verdict == "passed"
        assert uploads.read_text() == "1 1 sound "


def test_a_step_that_fails_only_for_its_tag_leaves_main_green(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    repo.configure(steps={"version": {"run": 'test "${NPUCI_TAG:-v1}" = v1'}})
    repo.commit()
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root), "tags": "v*"}}) as server:
        first = server.ended()
        repo.git("tag", "v2")
        assert server.ended(after=first).verdict == "failed"
        assert "passed" in server.get("/repos/ops/badge.svg").text


def test_cards_wait_for_the_label_and_no_command_makes_the_check_green_without_it(tmp_path):
    with hosted(tmp_path) as forge:
        repo, tested = forge.repo, tmp_path / "tested"
        repo.configure(pools={"cpu": {"device": "ascend"}}, ops={"mul": {"variants": {"one": {}, "two": {}}}})
        repo.write({"check.sh": f'echo "$1" >> {tested}\n' + (repo.root / "check.sh").read_text()})
        repo.commit()
        environ = ENVIRON | FakeHost(tmp_path / "host", cards=1).env
        with Server(tmp_path / "server", {"ops": forge.settings(cards_label="ready")}, environ) as server:
            assert server.ended().verdict == "passed"
            tested.write_text("")
            forge.push("#error broken")
            forge.shows("failure")

            forge.push(onto="main")
            waiting = server.ended(commit=forge.head)
            forge.said("waits for the label 'ready'")
            for command in ("retest mul", "retest mul:one", "full"):
                forge.add_comment(f"/npuci {command}", "writer")
                waiting = server.ended(commit=forge.head, after=waiting)
            assert "success" not in [check["state"] for check in forge.checks if check["sha"] == forge.head]
            assert forge.shows("pending")
            assert tested.read_text() == ""

            forge.pull["labels"] = ["ready"]
            forge.shows("success")
            assert tested.read_text().count("mul") == 2
            run = server.ended(commit=forge.head, after=waiting)
            assert "mul:two" in server.get(f"/runs/{run.id}/jobs/atlas-a2/mul:two").text
