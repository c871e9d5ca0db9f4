"""A fork's files are read in a sandbox, with the same outcome as in the server's process."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from support import require

from npuci.config.load import load_config
from npuci.engine.base import Placement
from npuci.engine.resources import Resources
from npuci.errors import CancelledError, InfrastructureError, UsageError
from npuci.execute.cache.store import Store
from npuci.plan.select import Selection
from npuci.run.reading.reader import DirectReader
from npuci.run.reading.sandboxed import sandboxed_reader
from npuci.run.request import Options, Origin, Request
from npuci.run.run import run
from npuci.server.home import ServerHome
from npuci.server.queue.sandbox import require_sandbox, sandbox
from npuci.server.settings import ServerSettings

IN_IMAGE = Placement("cpu", "none", "x86_64", "the:image")


@pytest.fixture
def home(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setenv("NPUCI_CACHE", str(tmp_path / "own-cache"))
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "guest.json").write_text("a secret")
    return ServerHome(folder, ServerSettings(version=1, repos={"ops": {"clone": "unused"}}))


def confined(repo, home, **fields):
    blobs = Store(repo.cache).blobs
    blobs.mkdir(parents=True, exist_ok=True)
    words = sandbox(home, readable=(repo.root,), writable=(blobs,))
    return Request(load_config(repo.root), Resources(repo.cache), sandbox=words, **fields)


def asked(request, questions):
    async def ask():
        async with sandboxed_reader(request, asyncio.Event()) as reader:
            return questions(reader)

    return asyncio.run(ask())


def test_the_sandbox_has_another_user_and_nothing_of_the_servers(repo, home, tmp_path):
    (tmp_path / "hub.json").write_text("a secret")
    words = confined(repo, home).sandbox

    def inside(*command):
        return subprocess.run([*words, *command], env={}, capture_output=True, text=True)

    assert inside("id", "-u").stdout == "65534\n"
    assert inside("cat", f"{repo.root}/pipeline.yaml").returncode == 0
    assert inside("touch", f"{repo.root}/new").returncode
    assert inside("cat", f"{home.folder}/guest.json", f"{tmp_path}/hub.json").stdout == ""
    assert inside("sh", "-c", f"kill -0 {os.getpid()}").returncode
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        assert "ConnectionRefusedError" in inside(sys.executable, "-c", connect).stderr


def test_it_gives_the_same_plan_and_steps(repo, home):
    repo.add_op("加法")
    target = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "matrix": {"cann": ["8.5", "9.1"]}}
    repo.configure(
        targets=repo.pipeline["targets"] | {"a2": target | {"env": {"TOOLKIT": "{cann}"}}}, ops={"add": {"shards": 2}}
    )
    repo.commit()
    repo.git("checkout", "-qb", "work")
    repo.append(repo.kernel("加法"))
    repo.add_op("new")
    repo.write({os.fsdecode(b"applications/llm/add/arch22/\xff.h"): "// not UTF-8\n"})
    repo.commit()
    request = confined(repo, home, selection=Selection(changed=True), options=Options(compare=True))

    def everything(reader):
        planned = reader.plan()
        jobs = [
            (job.id, job.reasons, job.target, job.op.builder.model_dump(), reader.lint(job))
            for job in planned.plan.jobs
        ]
        steps = [(reader.stage(job, IN_IMAGE), reader.stage_base(job, IN_IMAGE)) for job in planned.plan.jobs]
        info = replace(planned.info, id="", started=0)
        return jobs, steps, info, planned.matrix, planned.compared_with, reader.files_among(["build.sh", "absent"])

    there = asked(request, everything)
    assert {job[0].op for job in there[0]} == {"add", "加法", "new"}
    assert there == everything(DirectReader(request))


def test_a_run_that_is_read_there_passes_and_fails_as_any_other(repo, home):
    repo.append(repo.kernel("add"), "WRONG")
    result = asyncio.run(run(confined(repo, home, selection=Selection(targets=("atlas-a2",)))))
    assert {job.op: job.status.value for job in result.jobs if job.op == "add"} == {"add": "failed"}
    assert any(job.ok for job in result.jobs)


def test_a_mistake_in_the_repo_is_named(repo, home):
    with pytest.raises(UsageError, match="Did you mean 'add'"):
        asyncio.run(run(confined(repo, home, selection=Selection(ops=("adds",)))))


def test_no_answer_moves_a_step_out_of_its_image_or_makes_a_baseline(repo, home):
    lies = 's/"image":"the:image"/"image":""/g; s/"pool":"cpu"/"pool":"other"/g; s|"id":"|"id":"../|'
    request = confined(repo, home, origin=Origin(branch="main"))
    request = replace(request, sandbox=(*request.sandbox, "sh", "-c", f"\"$@\" | sed -u '{lies}'", "sh"))

    def first_job(reader):
        planned = reader.plan()
        job = planned.plan.jobs[0]
        return planned.info, job, reader.stage(job, IN_IMAGE)

    info, job, staged = asked(request, first_job)
    assert (info.baseline, ".." in info.id, job.target.pool) == (False, False, "cpu")
    assert (staged.build.image, staged.test.image) == ("the:image", "the:image")


def test_a_reader_that_dies_is_an_error_and_one_that_hangs_can_be_stopped(repo, home):
    request = confined(repo, home)
    dying = replace(request, sandbox=(*request.sandbox, "sh", "-c", "echo Out of memory >&2; exit 1"))
    with pytest.raises(InfrastructureError, match="has ended: Out of memory"):
        asyncio.run(run(dying))

    async def stopped():
        stop = asyncio.Event()
        asyncio.get_running_loop().call_later(0.5, stop.set)
        await run(replace(request, sandbox=(*request.sandbox, "sh", "-c", "sleep 600")), stop=stop)

    with pytest.raises(CancelledError):
        asyncio.run(stopped())


def test_a_host_that_cannot_make_the_sandbox_refuses_forks(home, tmp_path, monkeypatch):
    require_sandbox(home)
    git = shutil.which("git")
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "git").symlink_to(git)
    with pytest.raises(UsageError, match="Install bubblewrap"):
        require_sandbox(home)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(UsageError, match="No permissions to create a new namespace"):
        require_sandbox(home)
