import asyncio
import json
import platform
import shutil
import ssl
from dataclasses import replace

import pytest
import urllib3
from support.hub import Lab
from support.repo import wait_until
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute import specs
from npuci.hub.client.dispatch import Dispatcher
from npuci.hub.connection import Hub
from npuci.hub.credentials import SERVER_NAME, Credentials
from npuci.hub.files import Files, location
from npuci.hub.protocol import PROTOCOL, Parcel, queue_name
from npuci.hub.runner.admission import objection
from npuci.hub.server.certificates import issue_client, new_authority
from npuci.hub.store import Sender, SharedStore

pytestmark = pytest.mark.xdist_group("hub")
STEP = {"op": "add", "arch": "arch22", "soc": "ascend910b", "npu_arch": "", "kind": "torch-extension", "device": "none"}
STEP |= {"image": "", "files": "", "command": "true", "values": {}, "env": {}, "timeout": 60, "reuse": False}
BUILD = specs.CommandSpec(**STEP, outputs=(), cpu=platform.machine())
TEST = specs.TestSpec(**STEP, max_skipped=0, require=(), forbid=())


@pytest.fixture(scope="module")
def served(shared_hub, tmp_path_factory):
    with Lab(shared_hub, tmp_path_factory.mktemp("served")) as lab:
        lab.first = lab.runner(pass_env=["*"])
        yield lab


def read(path):
    return Credentials.model_validate_json(path.read_text())


def test_a_client_without_a_certificate_is_refused(shared_hub):
    ca = read(shared_hub.credentials).ca
    with urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=ca), server_hostname=SERVER_NAME) as http:
        assert http.request("GET", f"https://{shared_hub.address}/hub.json").status == 400
    tls = TLSConfig(server_root_ca_cert=ca.encode(), domain=SERVER_NAME)
    with pytest.raises(RuntimeError, match="400"):
        asyncio.run(Client.connect(shared_hub.address, tls=tls))


def test_credentials_of_another_hub_are_refused(shared_hub):
    ours, authority = read(shared_hub.credentials), new_authority()
    foreign = issue_client(authority, "tests")
    with pytest.raises(InfrastructureError, match="refused the credentials of 'tests'"):
        Hub.greet(ours.model_copy(update={"certificate": foreign.certificate, "key": foreign.key}))
    with pytest.raises(InfrastructureError, match="not the hub that issued these credentials"):
        Hub.greet(ours.model_copy(update={"ca": authority.certificate}))


def test_revoking_shuts_out_a_client_and_a_runner_that_is_connected(lab):
    env = {"NPUCI_HUB": str(lab.hub.enroll("leaver"))}
    runner = lab.runner(environ=env)
    lab.hub.host.npuci("hub.revoke", "--dir", lab.hub.home, "--name", "leaver").expect(0)
    assert "refused the credentials of 'leaver'" in lab.repo().npuci("ci", env=env).expect(3).output
    assert runner.process.wait(120) == 3
    assert "revoked" in runner.log


def test_a_guest_runs_jobs_but_cannot_vouch_for_a_result(served):
    guest = served.hub.enroll("visitor", "--guest")
    repo = served.repo("guest", name="guest")
    repo.npuci("ci", env={"NPUCI_HUB": str(guest)}).expect(0)
    assert repo.npuci("ci").expect(0).job["build"] == "built"
    hub = Hub.greet(read(guest))
    with pytest.raises(InfrastructureError, match="refused"):
        hub.files.write(location("records", "0" * 64), b"{}")

    async def poll():
        client = await hub.connect("visitor")
        request = PollActivityTaskQueueRequest(namespace="default", task_queue=TaskQueue(name="any"))
        await client.workflow_service.poll_activity_task_queue(request)

    with pytest.raises(RPCError) as refusal:
        asyncio.run(poll())
    assert refusal.value.status == RPCStatusCode.PERMISSION_DENIED


def test_jobs_get_no_credentials_and_no_image_that_the_runner_does_not_allow(served):
    repo = served.repo("curious", name="curious", before=f'env > "{served.folder}/seen"')
    repo.npuci("ci").expect(0)
    assert "NPUCI_HUB" not in (served.folder / "seen").read_text()

    shutil.copy(served.hub.credentials, repo.root / "tests/curious/hub.json")
    assert "tests/curious/hub.json holds the hub's credentials" in repo.npuci("ci").expect(3).output
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in served.hub.stored())
    (repo.root / "tests/curious/hub.json").unlink()

    targets = {name: target | {"image": "mine:1"} for name, target in repo.pipeline["targets"].items()}
    repo.configure(targets=targets, pools={served.pool: {"device": "none", "images": "*", "build_pool": served.pool}})
    assert "refused the job: the image 'mine:1' is not allowed" in repo.npuci("ci").expect(3).output


@pytest.mark.parametrize(
    ("spec", "images", "words"),
    [
        (replace(TEST, image="cann:8"), "cann:*", ""),
        (replace(BUILD, device="ascend"), (), ""),
        (replace(TEST, image="other:8"), "cann:*", "'other:8' is not allowed"),
        (BUILD, "*", "only in containers"),
        (replace(TEST, device="ascend"), (), "for 'ascend', and its device is 'none'"),
        (replace(TEST, kind="future"), (), "kind 'future'"),
        (replace(TEST, timeout=float("inf")), (), "timeout"),
        (replace(TEST, env={"A=B": ""}), (), "malformed"),
        (replace(BUILD, cpu="riscv64"), (), "for riscv64"),
        (replace(BUILD, outputs=("../*",)), (), "outside the workspace"),
    ],
)
def test_what_a_runner_refuses(spec, images, words):
    found = objection(spec, Pool(device="none", images=images))
    assert words in found if words else not found


def test_bad_specs_and_manifests_end_their_step_and_leave_the_runner_serving(served, tmp_path, monkeypatch):
    monkeypatch.setattr("npuci.hub.client.dispatch.ORDERS_PER_WORKFLOW", 2)  # as in a big run, which takes several
    hub = Hub.greet(read(served.hub.credentials))
    store = SharedStore(tmp_path / "cache", hub.files)
    content, outside = store.put(b"text"), tmp_path / "outside"

    def laying(manifest):
        files = store.put(json.dumps(manifest).encode())
        Sender(store).send([files, content])
        return store.pack(replace(BUILD, files=files))

    cases = {
        Parcel(text='{"op": 1}'): "malformed",
        Parcel(blob="../../x"): "not a content hash",
        laying({"../up": [content]}): "outside the workspace",
        laying({str(outside): [content]}): "outside the workspace",
        laying(["no mapping"]): "not a list of files",
    }

    async def submit():
        dispatcher = Dispatcher(hub, await hub.connect("tests"), "")
        await dispatcher.open()
        queue = queue_name(served.pool, "build", "none", platform.machine())
        orders = [dispatcher.run("command", queue, 1, spec, print) for spec in [*cases, laying({"ok": [content]})]]
        try:
            return await asyncio.gather(*orders, return_exceptions=True)
        finally:
            await dispatcher.close()

    *errors, good = asyncio.run(submit())
    for error, words in zip(errors, cases.values(), strict=True):
        assert words in str(error)
    assert store.unpack(specs.StepResult, good).status == "passed"
    assert not outside.exists()


def test_a_hub_of_another_protocol_is_named_with_both_versions(shared_hub):
    settings = shared_hub.home / "store/hub.json"
    ours = settings.read_text()
    settings.write_text('{"protocol": 99, "version": "9.0", "all_else": "has changed"}')
    try:
        output = shared_hub.host.npuci("pools", env=shared_hub.env).expect(3).stderr
    finally:
        settings.write_text(ours)
    assert f"speaks protocol 99 (npuci 9.0), and this host speaks protocol {PROTOCOL}" in output


def test_a_runner_of_another_protocol_is_named_too(lab):
    lab.runner()
    (status,) = (path for path in lab.hub.stored("runners") if lab.pool in path.read_text())
    Files(read(lab.hub.credentials)).write(location("runners", status.name), b'{"protocol": 99, "version": "9.0"}')
    wait_until(lambda: "speaks protocol 99" in lab.hub.host.npuci("pools", env=lab.hub.env).expect(0).stdout)
