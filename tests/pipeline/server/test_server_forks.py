"""What a fork's code may do, on a server that runs jobs on its own host."""

import asyncio
from contextlib import closing

import pytest
import yaml
from forge.fake_forge import TOKEN
from hosted import ENVIRON, SECRET, hosted
from support import require
from support.dockerd import BUSYBOX, private_dockerd
from support.server import TOKEN as API_TOKEN
from support.server import Server, eventually

from npuci.errors import UsageError
from npuci.server.database import open_database
from npuci.server.home import ServerHome
from npuci.server.queue.trust import governed_config
from npuci.server.repos.repo import Repo
from npuci.server.settings import ServerSettings


@pytest.fixture
def forge(tmp_path):
    with hosted(tmp_path) as forge:
        yield forge


def approved(server, forge, words=""):
    """Approve the head, and wait for its run."""
    waiting = server.reaches("awaiting_approval", commit=forge.head)
    forge.add_comment(f"/npuci approve {forge.head} {words}", "writer")
    return server.ended(commit=waiting.commit)


def test_nothing_but_a_writers_word_on_the_exact_commit_approves_it_and_it_never_runs_on_the_host(forge, tmp_path):
    ran = tmp_path / "ran"
    with Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON) as server:
        earlier = forge.push(fork=True)
        server.reaches("awaiting_approval", commit=earlier)
        head = forge.push(files={"build.sh": f"touch {ran}"})
        server.reaches("awaiting_approval", commit=head)
        forge.add_comment(f"/npuci approve {head}", "reader")
        forge.add_comment(f"/npuci approve {head}", "writer", edited=True)
        forge.add_comment(f"/npuci approve {earlier}\n/npuci approve {head[:12]}\n/npuci approve", "writer")
        forge.add_comment("/npuci retest\n/npuci full", "writer")
        eventually(lambda: len(server.runs(commit=head)) == 3)
        forge.said(f"the whole id of the head, which is {head}")
        assert (
            server.post(f"/api/v1/runs/{server.runs(commit=head)[-1].id}/rerun").json()["state"] == "awaiting_approval"
        )
        assert server.post("/api/v1/runs", json={"repo": "ops", "ref": head}).status_code == 404
        assert not any(run.started for run in server.runs(pr=7))

        assert "runs only in containers" in approved(server, forge).errors[0]
        forge.shows("error")

        forge.pull["base"] = "other"
        assert server.reaches("awaiting_approval", commit=head).base == "other"
        assert not ran.exists()


def test_a_fork_runs_in_a_container_with_the_bases_pipeline_and_leaves_nothing(forge, tmp_path):
    require("bwrap")
    repo, shared = forge.repo, tmp_path / "shared"
    shared.mkdir(mode=0o777)
    target = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}
    repo.configure(targets={"atlas-a2": target})
    library = type(repo).create(tmp_path / "library", {"other": ["arch22"]})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "third/library")
    repo.commit()
    pool = {"device": "none", "pass_env": ["LAB", "OPS_*", "API_*"], "container": {"mounts": [f"{shared}:rw"]}}
    with private_dockerd() as docker:
        docker.image(BUSYBOX)
        environ = ENVIRON | docker.env | {"LAB": "the lab's own"}
        server = Server(tmp_path / "server", {"ops": forge.settings()}, environ, pools={"cpu": pool})
        look = f"env; ls {server.home}; touch {shared}/mark; echo looked\n"
        check = {"check.sh": look + (repo.root / "check.sh").read_text()}

        def log_of(run):
            text = server.get(f"/repos/ops/{server.jobs(run)['mul', 'atlas-a2'].logs['test']}").text
            assert "looked" in text
            assert not any(secret in text for secret in (TOKEN, SECRET, API_TOKEN, "server.yaml"))
            return text

        with server:
            server.ended()
            records = sorted(server.home.glob("cache/records/**/*"))
            forge.push(files=check, fork=True)
            run = approved(server, forge)
            assert (run.verdict, run.approved_by) == ("passed", "writer")
            assert "the lab's own" not in log_of(run)
            assert not (shared / "mark").exists()
            eventually(lambda: not any((server.home / "fork-caches").iterdir()))
            assert sorted(server.home.glob("cache/records/**/*")) == records

            pipeline = repo.pipeline
            pipeline["builders"][0]["test"]["env"] = {"FROM": "the fork's pipeline"}
            forge.push(files={"pipeline.yaml": yaml.safe_dump(pipeline)})
            with_base = approved(server, forge)
            assert "the fork's pipeline" not in log_of(with_base)
            forge.shows("success", "npuci-partial")
            assert f"/npuci approve {forge.head} pipeline" in forge.shows("pending")["description"]
            forge.said("It ran with the base")
            forge.add_comment(f"/npuci approve {forge.head} pipeline", "writer")
            assert "the fork's pipeline" in log_of(server.ended(after=with_base))
            forge.shows("success")

            pipeline["targets"]["atlas-a2"]["image"] = "other:image"
            forge.push(files={"pipeline.yaml": yaml.safe_dump(pipeline)})
            assert "'other:image', which the pool 'cpu' does not list" in approved(server, forge, "pipeline").errors[0]

            forge.push(files=check, onto="main", fork=False)
            assert "the lab's own" in log_of(server.ended(commit=forge.head))


def test_a_fork_gets_no_gate_fallback_or_network(repo, tmp_path):
    """Gates and the fallback run on the server's host, outside any container."""
    target = {"arch": "arch22", "soc": "ascend910b", "pool": "a2", "image": BUSYBOX, "gate": "emulator"}
    pool = {"device": "ascend", "fallback": "emulator", "container": {"network": "bridge"}}
    repo.configure(targets={"atlas-a2": target}, pools={"a2": pool})
    repo.commit()
    home = ServerHome(tmp_path / "home", ServerSettings(version=1, repos={"ops": {"clone": str(repo.root)}}))
    with closing(open_database(tmp_path / "memory")) as database:
        watched = Repo("ops", home, database, {})
        asyncio.run(watched.refresh())
        configs = [governed_config(repo.root, home, watched, fork=fork) for fork in (False, True)]
    facts = [
        (config.pipeline.targets["atlas-a2"].gate, pool.fallback, pool.container.network, pool.build_pool)
        for config in configs
        for pool in config.pools.values()
    ]
    assert facts == [("emulator", "emulator", "bridge", None), (None, None, "none", "a2")]


def test_a_step_runs_on_the_servers_host_only_where_a_pool_lets_jobs_run_there(repo, tmp_path):
    def governed(**more):
        target = {"arch": "arch22", "soc": "ascend910b", "pool": "a2", "image": BUSYBOX}
        pools = {"a2": {"device": "ascend", "images": [BUSYBOX], **more}}
        repo.configure(targets={"atlas-a2": target}, pools=pools, steps={"format": {"run": "true"}})
        repo.commit()
        asyncio.run(watched.refresh())
        return governed_config(repo.root, home, watched, fork=False)

    home = ServerHome(tmp_path / "home", ServerSettings(version=1, repos={"ops": {"clone": str(repo.root)}}))
    with closing(open_database(tmp_path / "memory")) as database:
        watched = Repo("ops", home, database, {})
        assert governed(fallback="emulator").pipeline.steps["format"].pool is None
        with pytest.raises(UsageError, match=r"'format' asks to run without an image.*Give it an 'image'"):
            governed()
