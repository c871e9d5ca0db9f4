"""A lab as docs/server.md sets it up, with a real Gitea, Docker, hub and browser. Only webhooks start its runs."""

import time
from contextlib import ExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import yaml
from forge.gitea_server import gitea_server
from hosted import SECRET, holdable
from support.browser import chromium, watched_page
from support.dockerd import BUSYBOX, private_dockerd
from support.hub import Hub
from support.repo import Repo
from support.server import Server, eventually

REPO = "/repos/team/ops"
ZONE = "Asia/Shanghai"
pytestmark = pytest.mark.xdist_group("server-lab")


class Lab:
    """`team` owns the repo, `ci` is the server's account and may only write to it, and `stranger` has a fork."""

    def __init__(self, folder, stack):
        self.gitea = stack.enter_context(gitea_server("team", "stranger"))
        self.team, self.stranger = self.gitea.others.values()
        self.docker = stack.enter_context(private_dockerd())
        self.docker.image(BUSYBOX)
        self.hub = stack.enter_context(Hub(folder / "hub"))
        self._add_repo(folder)
        container = {"mounts": [str(self.held.parent)]}
        self.hub.runner("lab", environ=self.docker.env, slots=2, images=[BUSYBOX], container=container)
        self._add_server(folder)
        stack.enter_context(self.server)
        assert self.server.ended().verdict == "passed"

    def _add_repo(self, folder):
        self.repo = repo = Repo.create(folder / "repo", {"add": ["arch22"], "mul": ["arch22"]})
        self.held = holdable(repo, folder / "gate")
        target = {"arch": "arch22", "soc": "ascend910b", "pool": "lab", "image": BUSYBOX}
        repo.configure(targets={"atlas-a2": target}, pools={})
        self.team.json("POST", "/user/repos", name="ops", default_branch="main", private=True)
        self.push("main")
        assert self.team.call("PUT", f"{REPO}/collaborators/ci", permission="write").ok
        assert self.team.call("PUT", f"{REPO}/collaborators/stranger", permission="read").ok

    def _add_server(self, folder):
        """The server's host has no Docker, so no step can run there."""
        secrets = {"OPS_TOKEN": self.gitea.token, "OPS_SECRET": SECRET}
        self.server = server = Server(folder / "server", {"ops": {}}, secrets | self.hub.env)
        (server.home / "server.yaml").unlink()
        flags = ("--dir", server.home, "--clone", f"{self.gitea.url}/team/ops.git", "--forge", "gitea")
        server.host.npuci("server.init", *flags, "--nightly", "0 0 29 2 *", "--timezone", ZONE).expect(0)
        server.settings = yaml.safe_load((server.home / "server.yaml").read_text()) | {
            "listen": server.listen,
            "tokens": server.settings["tokens"],
        }
        server.settings["repos"]["ops"]["poll"] = 3600
        pools = {"lab": {"device": "none", "build_pool": "lab"}}
        server.configure(pools=pools, fork_hub=str(self.hub.enroll("forks", "--guest")))
        checked = server.host.npuci("server.check", "--dir", server.home).expect(0).output
        assert "warning" not in checked
        hook = {"url": f"{server.url}/hooks/ops", "content_type": "json", "secret": SECRET}
        events = ["push", "pull_request", "issue_comment"]
        self.team.json("POST", f"{REPO}/hooks", type="gitea", active=True, events=events, config=hook)

    def push(self, branch, op="mul", line="// edited", *, by="team"):
        repo, token = self.repo, self.gitea.others[by].token
        repo.append(repo.kernel(op), line)
        commit = repo.commit(f"Tune {op}")
        header = f"http.extraHeader=Authorization: token {token}"
        repo.git("-c", header, "push", "-q", f"{self.gitea.url}/{by}/ops.git", f"HEAD:refs/heads/{branch}")
        return commit

    def begin(self):
        """Leave the checkout at main."""
        self.repo.git("checkout", "-q", "--detach", "main")
        self.held.touch()

    def open_pull(self, by, head):
        def opened():
            reply = self.gitea.others[by].call("POST", f"{REPO}/pulls", head=head, base="main", title="Tune mul")
            return reply.ok and reply.json()["number"]

        return eventually(opened)

    def check(self, commit, state):
        """Waits for the overall check to be in that state. Unless that is `pending`, no other check may be."""

        def found():
            statuses = self.team.json("GET", f"{REPO}/commits/{commit}/status")["statuses"] or []
            overall = [each for each in statuses if (each["context"], each["status"]) == ("npuci", state)]
            assert not overall or state == "pending" or "pending" not in [each["status"] for each in statuses]
            return overall

        return eventually(found)[0]

    def comments(self, number):
        return [comment["body"] for comment in self.team.json("GET", f"{REPO}/issues/{number}/comments")]

    def is_testing(self, run):
        return eventually(lambda: any("test" in job.logs for job in self.server.jobs(run).values()))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ExitStack() as stack:
        yield Lab(tmp_path_factory.mktemp("lab"), stack)


def test_a_pull_request_is_watched_in_the_browser_fails_and_is_mended(lab):
    lab.begin()
    wrong = lab.push("faster", line="HOLD WRONG")
    number = lab.open_pull("team", "faster")
    with chromium() as browser, watched_page(browser) as page:
        page.goto(lab.check(wrong, "pending")["target_url"])
        page.click("a[href$='jobs/atlas-a2/mul']")
        log = page.locator("[data-log=test] pre")
        seen = eventually(lambda: log.inner_text().count("tick"))
        eventually(lambda: log.inner_text().count("tick") > seen)
        lab.held.unlink()
        page.wait_for_selector(".failed-test pre >> text=the kernel is wrong")
    lab.check(wrong, "failure")

    lab.repo.git("checkout", "-q", "main", "--", lab.repo.kernel("mul"))
    mended = lab.push("faster", line="// mended")
    lab.check(mended, "success")
    eventually(lambda: [mended[:10] in comment for comment in lab.comments(number)] == [True])
    assert [(run.commit, run.verdict) for run in lab.server.runs(pr=number)] == [(wrong, "failed"), (mended, "passed")]


def test_a_fork_waits_for_approval_and_so_does_its_next_push(lab):
    def approve(commit, by):
        by.json("POST", f"{REPO}/issues/{number}/comments", body=f"/npuci approve {commit}")

    lab.begin()
    lab.stranger.json("POST", f"{REPO}/forks", name="ops")
    first = lab.push("mine", line="// of a stranger", by="stranger")
    number = lab.open_pull("stranger", "stranger:mine")
    assert f"/npuci approve {first}" in lab.check(first, "pending")["description"]
    approve(first, lab.stranger)
    approve(first, lab.team)
    lab.check(first, "success")
    assert lab.server.ended(pr=number).approved_by == "team"
    assert {line.split()[4].split("/")[1] for line in lab.hub.writes() if "CN=forks" in line} == {"blobs"}

    second = lab.push("mine", line="// more", by="stranger")
    lab.server.reaches("awaiting_approval", commit=second)
    approve(first, lab.team)
    eventually(lambda: any(f"which is {second}" in comment for comment in lab.comments(number)))
    assert lab.server.runs(pr=number)[-1].state == "awaiting_approval"
    approve(second, lab.team)
    lab.check(second, "success")


def test_a_kill_in_mid_run_loses_nothing_and_a_scheduled_night_names_its_culprit(lab):
    server = lab.server
    lab.begin()
    assert server.post("/api/v1/runs", json={"repo": "ops", "nightly": True}).ok
    assert server.ended(event="nightly").verdict == "passed"
    held = lab.push("held", line="HOLD")
    number = lab.open_pull("team", "held")
    lab.is_testing(run := server.reaches("running", pr=number))
    server.kill()
    lab.hub.server.stop()  # as after a power cut

    lab.begin()  # the webhooks of these pushes find nobody
    commits = [lab.push("main", "add", line) for line in ("// sound", "WRONG", "// still wrong")]
    due = datetime.fromtimestamp(time.time() + 5, ZoneInfo(ZONE))
    server.settings["repos"]["ops"]["nightly"] = f"{due:%S %M %H} * * *"
    server.configure()
    server.start()
    eventually(lambda: "does not answer" in server.runs(pr=number)[0].summary)
    lab.held.unlink()
    lab.hub.start()
    lab.check(held, "success")
    assert [each.id for each in server.runs(pr=number)] == [run.id]

    lab.check(commits[-1], "failure")
    night = server.ended(event="nightly", commit=commits[-1])
    assert night.verdict == "failed"
    assert any(commits[1][:7] in note and "add" in note for note in night.notes), night.notes
    assert commits[1][:7] in server.get(f"/runs/{night.id}").text
    eventually(lambda: not lab.docker.containers())
