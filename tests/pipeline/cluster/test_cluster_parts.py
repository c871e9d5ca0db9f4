"""What the engine decides without a cluster."""

import io
import itertools
import random
import tarfile
from pathlib import Path

import pytest
from httpx2.websockets import WebSocketDisconnect
from pydantic import ValidationError

from npuci.cluster import archives
from npuci.cluster.channel import Channel, ChannelError
from npuci.cluster.manifest import PodRequest, pod_manifest
from npuci.cluster.order import Claim
from npuci.cluster.states import why_lost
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


def archive_of(*members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, link
            tar.addfile(member)
    return archive


def test_what_comes_back_stays_in_the_workspace(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("kept")
    links = [("./a", tarfile.SYMTYPE, str(outside)), ("./b", tarfile.SYMTYPE, str(outside / "kept"))]
    archives.unpack(archive_of(*links, ("./a/new", tarfile.REGTYPE, ""), ("./b", tarfile.REGTYPE, "")), root)
    for member in (("../outside/new", tarfile.REGTYPE, ""), ("c", tarfile.LNKTYPE, str(outside / "kept"))):
        with pytest.raises(tarfile.TarError):
            archives.unpack(archive_of(member), root)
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
