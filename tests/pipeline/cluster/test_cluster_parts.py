"""What the engine decides without a cluster."""

import io
import itertools
import random
import socket
import subprocess
import tarfile
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from httpx2.websockets import WebSocketDisconnect, WebSocketSession
from pydantic import ValidationError
from support import require
from support.repo import Repo

from npuci.cluster import archives
from npuci.cluster.channel import Channel, ChannelError, open_channel
from npuci.cluster.manifest import PodRequest, pod_manifest
from npuci.cluster.order import Claim
from npuci.cluster.quota import exceeded_quota, never_fits
from npuci.cluster.scripts import Scripts
from npuci.cluster.states import can_never_be_placed, why_lost
from npuci.config.pool import Pool


class Playback:
    """A connection that delivers these pieces of output, then reports success and closes."""

    def __init__(self, pieces):
        self._messages = [*(b"\1" + piece for piece in pieces), b'\3{"status":"Success"}']

    def receive_bytes(self, timeout):
        if not self._messages:
            raise WebSocketDisconnect()
        return self._messages.pop(0)


def test_output_is_whole_however_it_is_split_and_never_taken_for_whole_if_its_end_is_lost():
    chance, mark = random.Random(0), "@abc"
    for _ in range(300):
        data = bytes(chance.choices(b"@ab\n", k=chance.randrange(30)))
        stream = data + mark.encode()
        cuts = [0, *sorted(chance.choices(range(len(stream)), k=5)), len(stream)]
        pieces = [stream[start:end] for start, end in itertools.pairwise(cuts)]
        assert Channel(Playback(pieces), None, lambda: None).text(mark).encode() == data
        with pytest.raises(ChannelError):
            Channel(Playback([stream[: chance.randrange(len(stream))]]), None, lambda: None).text(mark)


def test_a_connection_keeps_its_descriptor_for_as_long_as_it_is_read():
    ours, theirs = socket.socketpair()
    reading, descriptors = threading.Event(), []

    def read(size):
        reading.set()
        data = ours.recv(size)
        descriptors.append(ours.fileno())  # which TLS may use again for the rest of a record
        return data

    stream = SimpleNamespace(read=read, write=ours.sendall, close=ours.close, get_extra_info=lambda name: ours)
    api = SimpleNamespace(path=str, http=SimpleNamespace(websocket=lambda *_, **__: WebSocketSession(stream)))
    with theirs, open_channel(api, "pod", "", lambda: None):
        number = ours.fileno()
        reading.wait()
    assert (descriptors, ours.fileno()) == ([number], -1)


def tar_of(*members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, link, data in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, link, len(data)
            tar.addfile(member, io.BytesIO(data))
    return archive


def archive_of(*members):
    inner = tar_of(*((*member, b"") for member in members)).getvalue()
    return tar_of(("mark.tar", tarfile.REGTYPE, "", inner), ("mark.end", tarfile.REGTYPE, "", b""))


def files_in(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def with_gaps(data, chance):
    """Yield the data without its end, without blocks that could hold a whole file, and without a few bytes."""
    for _ in range(15):
        start = chance.randrange(len(data.rstrip(b"\0")))
        block = start - start % 512
        yield data[:start]
        yield data[:block] + data[block + 512 * chance.choice((1, 2, 4)) :]
        yield data[:start] + data[start + chance.randrange(1, 20) :]


@pytest.mark.parametrize("programs", ["busybox", "tar"])
def test_a_gap_in_a_transfer_never_passes_in_either_direction(tmp_path, programs):
    chance, host, only_tar = random.Random(0), tmp_path / "host", tmp_path / "bin"
    only_tar.mkdir()
    (only_tar / "tar").symlink_to(require(programs))
    files = {f"work/{n}.bin": chance.randbytes(chance.choice((0, 100, 512, 1500))) for n in range(8)}
    files |= {"work/zeros": bytes(3000), "work/nested.tar": archive_of(("a", tarfile.REGTYPE, "")).getvalue()[:2048]}
    Repo(host / "root").write(files)

    def sh(script, data=b""):
        shell = [require("busybox"), "sh"] if programs == "busybox" else ["/bin/sh"]
        return subprocess.run([*shell, "-c", script], input=data, capture_output=True, env={"PATH": only_tar}).stdout

    def received(data):
        top = Path(tempfile.mkdtemp(dir=tmp_path))
        scripts = Scripts(top, top / "root", "mark", whole=True)
        return scripts if sh(scripts.receive, data) == b"@mark\n" else None

    def returned(data):
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        with suppress(tarfile.TarError):
            archives.unpack(io.BytesIO(data), "mark", root)
            return files_in(root)

    archives.pack(host / "root", host, {}, b"true", "mark", sent := io.BytesIO())
    pod = received(sent.getvalue())
    assert files_in(pod.root) == files
    back = sh(pod.hand_back).removeprefix(b"@mark:\n").removesuffix(b"@mark.\n")
    assert returned(back) == files
    for damaged in with_gaps(sent.getvalue(), chance):
        if pod := received(damaged):  # only padding was lost
            assert files_in(pod.root) == files
    for damaged in with_gaps(back, chance):
        assert returned(damaged) in (None, files)


def test_what_comes_back_stays_in_the_workspace(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("kept")
    links = [("./a", tarfile.SYMTYPE, str(outside)), ("./b", tarfile.SYMTYPE, str(outside / "kept"))]
    archives.unpack(archive_of(*links, ("./a/new", tarfile.REGTYPE, ""), ("./b", tarfile.REGTYPE, "")), "mark", root)
    for member in (("../outside/new", tarfile.REGTYPE, ""), ("c", tarfile.LNKTYPE, str(outside / "kept"))):
        with pytest.raises(tarfile.TarError):
            archives.unpack(archive_of(member), "mark", root)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "kept"}
    assert (root / "a/new").is_file()


def test_no_two_steps_stand_aside_for_each_other_and_of_two_across_hosts_one_does():
    choices = itertools.product((False, True), (1.0, 2.0), ("a", "b"), (0, 1, 4), (1, 2))
    claims = [Claim(low, since, str(n), *rest) for n, (low, since, *rest) in enumerate(choices)]
    for one, other in itertools.combinations(claims, 2):
        yielding = one.yields_to(other) + other.yields_to(one)
        assert yielding == 1 if one.hosts > 1 and other.hosts > 1 else yielding <= 1


def test_a_pools_pod_is_merged_and_cannot_make_a_step_privileged():
    step = {"name": "step", "image": "other", "securityContext": {"privileged": "true", "runAsUser": 7}}
    step["env"] = [{"name": "DEBUG", "value": "true"}]
    pod = {"spec": {"automountServiceAccountToken": "true", "nodeSelector": {"chip": 910}, "containers": [step]}}
    pool = Pool.model_validate({"device": "ascend", "kubernetes": {"pod": pod}})
    spec = pod_manifest(pool, "aarch64", Path("/cache"), PodRequest("cann:1", cards=2), {})["spec"]
    (container,) = spec["containers"]
    context = container["securityContext"]
    assert (spec["automountServiceAccountToken"], context["privileged"], context["runAsUser"]) == (False, False, 7)
    assert spec["nodeSelector"] == {"chip": "910", "kubernetes.io/arch": "arm64"}
    assert (container["image"], container["imagePullPolicy"], container["env"]) == ("cann:1", "Never", step["env"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"kubernetes": {"pod": {"spec": {"hostPID": "true"}}}}, "Remove 'hostPID'"),
        ({"kubernetes": {"pod": {"nodeSelector": {}}}}, "no 'nodeSelector'"),
        ({"kubernetes": {"pod": {"spec": {"containers": {"name": "step"}}}}}, "list"),
        ({"kubernetes": {}, "container": {"mounts": ["/data"]}}, "use volumes"),
        ({"kubernetes": {}, "fallback": "emulator"}, "'fallback' does not apply"),
    ],
)
def test_a_key_that_would_not_work_on_a_cluster_is_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        Pool.model_validate({"device": "ascend", **keys})


def test_a_pod_on_a_silent_node_is_lost_and_one_with_an_unready_sidecar_is_not():
    def pod(**ready):
        running = [{"name": "step", "state": {"running": {}}}]
        conditions = [{"type": "Ready", "status": "False", **ready}]
        return {
            "metadata": {},
            "status": {"podIP": "192.0.2.1", "containerStatuses": running, "conditions": conditions},
        }

    assert why_lost(pod()) == "its node is not ready"
    assert not why_lost(pod(reason="ContainersNotReady"))


CARDS = "Insufficient huawei.com/Ascend910"
TAINT = "node(s) had untolerated taint"


@pytest.mark.parametrize(
    ("reasons", "unhelped", "hosts", "exists", "never"),
    [
        (f"3 {CARDS}", 3, 1, "", True),
        (f"3 {CARDS}", 2, 1, "", False),  # one is only busy
        (f"3 {CARDS}", 2, 2, "", True),
        (f"3 {CARDS}", 3, 1, "huawei.com/Ascend910", False),  # some of their cards are unhealthy
        (f"1 {TAINT} {{node-role.kubernetes.io/control-plane: }}, 2 {CARDS}, 2 Insufficient cpu", 3, 1, "", True),
        (f"1 {TAINT} {{node.kubernetes.io/unreachable: }}, 2 {CARDS}", 3, 1, "", False),
        (f"1 {TAINT}(s), 2 {CARDS}", 3, 1, "", False),
        (f"2 {CARDS}, 1 node(s) were unschedulable", 3, 1, "", False),
        ("3 node(s) didn't match Pod's node affinity/selector", 3, 1, "", True),
        ("3 node(s) didn't match pod anti-affinity rules", 0, 4, "", True),
        ("pod has unbound immediate PersistentVolumeClaims", 3, 1, "", False),
    ],
)
def test_a_pod_waits_for_nodes_that_are_busy_or_away_and_for_no_others(reasons, unhelped, hosts, exists, never):
    message = f"0/3 nodes are available: {reasons}. no new claims to deallocate, preemption: 0/3 nodes are available: "
    message += f"{3 - unhelped} No preemption victims found, {unhelped} Preemption is not helpful for scheduling."
    pod = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}}
    assert can_never_be_placed(pod, hosts, exists) == never


@pytest.mark.parametrize(("memory", "pods", "never"), [("2Gi", 2, False), ("2Gi", 3, True), ("1023Mi", 1, True)])
def test_pods_wait_for_a_quota_only_if_they_could_fit_it(memory, pods, never):
    figures = (
        f"requested: limits.memory=1Gi,pods=1, used: limits.memory=2Gi,pods=9, limited: limits.memory={memory},pods=9"
    )
    quota = exceeded_quota(f'pods "a" is forbidden: exceeded quota: team, {figures}. Check the pool.')
    assert never_fits(quota, pods) == never
