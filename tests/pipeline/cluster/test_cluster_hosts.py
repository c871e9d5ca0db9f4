"""Tests that run on two hosts at once."""

import json

import pytest
from support.kubernetes import patiently

from benchmarks.measure import PASSING_REPORT
from cluster.test_cluster_runs import HOLD, has_run, log_of, waiting

pytestmark = pytest.mark.xdist_group("cluster")

ALL_REDUCE = """
    import os, time, torch, torch.distributed as dist

    def test_sum():
        rank = int(os.environ["NODE_RANK"])
        dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["NNODES"]))
        total = torch.tensor([rank + 1])
        dist.all_reduce(total)
        print(f"rank {rank} has {total.item()}")
        if os.environ.get("BREAK"):
            assert rank == 0, "rank 1 is wrong"
            time.sleep(3000)
        assert total.item() == 3
"""
POD_GROUPS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "podgroups.scheduling.volcano.sh"},
    "spec": {
        "group": "scheduling.volcano.sh",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def test_torch_distributed_passes_on_two_hosts_and_fails_when_one_rank_does(on_cluster):
    repo = on_cluster("add", python=True)
    repo.write({"tests/add/test_add.py": ALL_REDUCE})
    repo.set_step("test", run="python -m pytest -s {tests}", hosts=2, env={"GLOO_SOCKET_IFNAME": "lo"})
    repo.configure(ops={"add": {"variants": {"sound": {}, "broken": {"env": {"BREAK": "1"}}}}})
    jobs = repo.finish(repo.start("ci"), 900).expect(1).jobs
    sound, broken = jobs["add:sound", "atlas-a2"], jobs["add:broken", "atlas-a2"]

    assert (sound["status"], sorted(sound["host"].split("+"))) == ("passed", ["node1", "node2"])
    assert broken["status"] == "failed"
    assert broken["message"].startswith(f"Host 1 ({broken['host'].split('+')[1]}): ")
    assert "rank 1 is wrong" in broken["message"]
    assert any(note.startswith("Host 0") and "was ended" in note for note in broken["notes"])
    for rank in (0, 1):
        assert f"rank {rank} has 3" in log_of(repo, sound, f"host{rank}-test")
    assert "collected 1 item" in log_of(repo, broken, "host0-test")


def test_two_runs_that_each_need_both_nodes_start_whole_and_do_not_deadlock(on_cluster, cluster, tmp_path):
    blocker = on_cluster("blocker", script=HOLD, name="blocker")
    blocking = blocker.start("ci")
    has_run(tmp_path, "blocker")
    meet = "touch $SHARED/$1-$NODE_RANK.in; until [ -e $SHARED/$1-$((1 - NODE_RANK)).in ]; do sleep 0.2; done"
    repos = [on_cluster(name, script=meet, name=name) for name in ("one", "two")]
    for repo in repos:
        repo.set_step("test", cards=4, hosts=2)
    processes = [repo.start("ci") for repo in repos]

    def both_have_asked():
        made = [
            r for r in cluster.requests()[before:] if r["verb"] == "create" and r["objectRef"]["resource"] == "pods"
        ]
        return len(made) >= 4 and waiting(cluster)

    before = len(cluster.requests())
    patiently(both_have_asked)
    assert not list(tmp_path.glob("*.in"))
    (tmp_path / "go").touch()
    for repo, process in zip((blocker, *repos), (blocking, *processes), strict=True):
        repo.finish(process).expect(0)


def test_where_the_cluster_has_volcano_the_pods_are_one_of_its_groups(on_cluster, cluster, tmp_path):
    """Only Volcano's kind of object is here, and the usual scheduler under its name."""
    groups = "/apis/scheduling.volcano.sh/v1beta1/namespaces/npuci/podgroups"
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(POD_GROUPS))
    try:
        patiently(lambda: cluster.get(groups))
        repo = on_cluster("add", script=HOLD)
        only_the_first_reports = f"sh before.sh {{op}}; [ $NODE_RANK = 1 ] || {PASSING_REPORT}"
        repo.set_step("test", run=only_the_first_reports, hosts=2)
        process = repo.start("ci")
        has_run(tmp_path, "add")
        (group,) = cluster.get(groups)["items"]
        named = {"scheduling.k8s.io/group-name": group["metadata"]["name"]}.items()
        members = [pod for pod in cluster.pods() if named <= pod["metadata"]["annotations"].items()]
        assert [pod["spec"]["schedulerName"] for pod in members] == ["volcano"] * group["spec"]["minMember"]
        assert len(members) == 2
        (tmp_path / "go").touch()
        repo.finish(process).expect(0)
        assert not cluster.get(groups)["items"]
        repo.npuci("ci", "--fresh", env=cluster.tenant).expect(0)  # with no right to make a group
    finally:
        cluster.kubectl("delete", "-f", "-", stdin=json.dumps(POD_GROUPS))
