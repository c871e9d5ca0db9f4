"""Steps in pods, on a real cluster, with only the rights that the repo's manifests give."""

import hashlib
import json
import random
import signal

import pytest
from support.kubernetes import BARE, RESOURCE, patiently, pool
from support.repo import wait_until

pytestmark = pytest.mark.xdist_group("cluster")

HOST = "kubernetes.io/hostname"
HOLD = 'touch "$SHARED/$1.runs"; until [ -e "$SHARED/go" ] || [ -e "$SHARED/$1.go" ]; do sleep 0.2; done\n'


def log_of(repo, job, name):
    return (repo.root / "reports" / job["logs"][name]).read_text()


def cards_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(RESOURCE, 0))


def waiting(cluster):
    return [
        p for p in cluster.pods() if any(c.get("reason") == "Unschedulable" for c in p["status"].get("conditions", ()))
    ]


def has_run(folder, *ops):
    return wait_until(lambda: all((folder / f"{op}.runs").exists() for op in ops), 300)


def test_files_arrive_whole_in_an_image_of_sh_and_tar_and_only_tests_hold_cards(on_cluster, tmp_path):
    repo = on_cluster("add", image=BARE, builds=True)
    data = random.Random(0).randbytes(20 << 20)
    repo.write({"applications/llm/add/arch22/权重 1.bin": data})
    build = 'echo "cards: $ASCEND_VISIBLE_DEVICES."; tar -cf made.tar applications/llm/add/arch22/*.bin'
    repo.set_step("build", run=build, artifacts=["made.tar"])
    report = "echo '<testsuite><testcase name=\"it\"/></testsuite>' > {junit}"
    test = f'read prepared <$HOME/note; echo "$prepared $ASCEND_VISIBLE_DEVICES"; tar -xf made.tar -C $SHARED; {report}'
    repo.set_step("test", prepare='echo "prepared on $ASCEND_VISIBLE_DEVICES." >$HOME/note', run=test, cards=2)

    job = repo.npuci("ci").expect(0).job
    (copy,) = tmp_path.glob("applications/llm/add/arch22/*.bin")
    assert hashlib.sha256(copy.read_bytes()).digest() == hashlib.sha256(data).digest()
    assert log_of(repo, job, "build") == "cards: .\n"
    assert log_of(repo, job, "test") == f"prepared on . {job['card']}\n"
    assert (job["host"] in ("node1", "node2"), len(job["card"].split(",")), job["chip"]) == (True, 2, "Ascend910")

    again = repo.npuci("ci").expect(0).job
    assert (again["reused"], again["build"], again["image"]) == (True, "cached", job["image"])


def test_pods_are_unprivileged_and_a_timeout_keeps_the_log(on_cluster, tmp_path):
    tmp_path.chmod(0o755)
    script = "grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; ls /var/run/secrets || env; "
    script += "cat /proc/[0-9]*/cmdline | tee $TMPDIR/processes; sleep 600"  # shows npuci's own scripts
    repo = on_cluster("add", script=script, spec={"securityContext": {"runAsUser": 1000}})
    repo.set_step("test", run="echo '<testsuite/>' >{junit}; sh before.sh", timeout=10)
    repo.set_step("test", env={"ASCEND_VISIBLE_DEVICES": "0,1,2,3"})
    job = repo.npuci("ci").expect(1).job
    assert "timeout of 10 s" in job["message"]
    log = log_of(repo, job, "test")
    assert log.split()[:6] == ["CapEff:", "0000000000000000", "NoNewPrivs:", "1", "Seccomp:", "2"]
    assert "/var/run/secrets: No such file" in log
    assert f"ASCEND_VISIBLE_DEVICES={job['card']}\n" in log


def test_jobs_of_one_two_and_four_cards_share_the_nodes_and_a_killed_run_leaves_nothing(on_cluster, cluster, tmp_path):
    """The first run is killed with pods that run and pods that wait. Nothing of npuci's then removes those."""
    sizes = {"a1": 1, "b4": 4, "c2": 2, "d1": 1, "e4": 4, "f2": 2}
    killed = on_cluster("x", "y", "z", script=HOLD, name="killed", spec={"nodeSelector": {HOST: "node1"}})
    killed.set_step("test", cards=4)
    process = killed.start("ci")
    patiently(lambda: len(waiting(cluster)) == 2 and list(tmp_path.glob("*.runs")))
    process.kill()
    process.communicate()

    # A chip that two steps had at once would make `mkdir` fail.
    script = """
        chips=$(echo $ASCEND_VISIBLE_DEVICES | tr , ' '); echo $chips
        for chip in $chips; do mkdir $SHARED/chip$chip; done; sleep 1
        for chip in $chips; do rmdir $SHARED/chip$chip; done
    """
    repo = on_cluster(*sizes, script=script)
    repo.configure(ops={op: {"cards": cards} for op, cards in sizes.items()})
    jobs = repo.npuci("ci").expect(0).jobs
    assert {op: len(log_of(repo, job, "test").split()) for (op, _), job in jobs.items()} == sizes


def test_waiting_costs_nothing_says_why_and_lets_a_pull_request_pass_a_nightly(on_cluster, cluster, tmp_path):
    one_node = {"spec": {"nodeSelector": {HOST: "node1"}}, "script": f'echo $1 >>"$SHARED/order"; {HOLD}'}
    night = on_cluster(*(f"n{number}" for number in range(6)), name="night", **one_node)
    pull = on_cluster("pull", name="pull", **one_node)
    for repo in (night, pull):
        repo.set_step("test", cards=4)
    nightly = night.start("nightly")
    patiently(lambda: len(waiting(cluster)) == 4 and list(tmp_path.glob("*.runs")))
    (first,) = (tmp_path / "order").read_text().split()

    before = len(cluster.requests())
    patiently(lambda: len(cluster.requests()) >= before + 2)
    assert {(r["verb"], r["objectRef"]["resource"]) for r in cluster.requests()[before:]} == {("patch", "jobs")}

    urgent = pull.start("ci")
    patiently(lambda: [json.loads(p["metadata"]["annotations"]["npuci/claim"])[0] for p in waiting(cluster)] == [False])
    (tmp_path / f"{first}.go").touch()
    has_run(tmp_path, "pull")
    assert (tmp_path / "order").read_text().split() == [first, "pull"]

    nightly.send_signal(signal.SIGINT)
    urgent.send_signal(signal.SIGINT)
    night.finish(nightly).expect(130)
    assert pull.finish(urgent).expect(130).job["status"] == "cancelled"


def test_steps_wait_for_room_in_a_quota_and_say_so(on_cluster, cluster, tmp_path):
    cluster.kubectl("create", "quota", "one-card", f"--hard=requests.{RESOURCE}=1")
    try:
        patiently(lambda: cluster.get("/api/v1/namespaces/npuci/resourcequotas/one-card")["status"].get("used"))
        repo, out = on_cluster("a", "b", "c", script=HOLD), tmp_path / "out"
        with out.open("w") as stream:
            process = repo.start("ci", "--verbose", stdout=stream, stderr=stream)
        patiently(lambda: "waiting for room in the namespace's quota: one-card" in out.read_text())
        (tmp_path / "go").touch()
        assert repo.finish(process).status == 0
        repo.set_step("test", cards=2)
        assert "even if unused: one-card" in repo.npuci("ci", "--ops", "a").expect(3).job["message"]
    finally:
        cluster.kubectl("delete", "quota", "one-card")


def test_an_eviction_and_a_restart_of_the_api_server_cost_an_attempt_each(on_cluster, cluster, tmp_path):
    repo = on_cluster("add", script=HOLD)
    process = repo.start("ci")
    has_run(tmp_path, "add")
    (tmp_path / "add.runs").unlink()
    (pod,) = filter(cards_of, cluster.pods())
    name = pod["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    cluster.kubectl("create", "--raw", f"/api/v1/namespaces/npuci/pods/{name}/eviction", "-f", "-", stdin=eviction)
    has_run(tmp_path, "add")
    cluster.restart_api_server()
    (tmp_path / "go").touch()

    job = repo.finish(process).expect(0).job
    first, second = job["notes"][:2]
    assert f"Attempt 1: The step's pod on {pod['spec']['nodeName']} was lost: EvictionByEvictionAPI" in first
    assert second.startswith("Attempt 2: The step's pod on node")
    assert pod["spec"]["nodeName"] not in second


def test_a_step_with_cards_hands_back_all_its_artifacts_and_fills_the_pools_caches(on_cluster, tmp_path):
    repo = on_cluster("add", caches=["KEPT"])
    run = "mkdir out; touch -t 200001010000 out/old; ln -s old out/link; echo kept >$KEPT/note"
    run += "; mkdir -m 0 $TMPDIR/locked; [ $(cut -d ' ' -f 5 /proc/self/stat) != $PPID ]"  # a group of its own
    repo.configure(steps={"tune": {"run": run, "targets": ["atlas-a2"], "cards": 1, "artifacts": "out"}})
    repo.commit()
    repo.npuci("ci", "--export", "../out").expect(0)
    assert sorted(path.name for path in tmp_path.glob("out/*/tune/out/*")) == ["link", "old"]
    assert [path.read_text() for path in repo.cache.glob("lasting/*/folders/KEPT/note")] == ["kept\n"]


def test_a_secret_reaches_only_its_steps_pod_and_a_lost_one_is_not_run_again(on_cluster, cluster, tmp_path):
    secret = {"KEY": "tok'en 0123456789"}
    repo = on_cluster("add", script='[ -z "$KEY" ]')
    upload = 'echo "it is $KEY" | tee -a $SHARED/got; set -- upload; . ./hold.sh'
    repo.write({"hold.sh": HOLD})
    repo.configure(steps={"upload": {"run": upload, "targets": ["atlas-a2"], "secrets": "KEY", "needs": "ops"}})
    repo.commit()
    process = repo.start("ci", "--verbose", env=secret)
    has_run(tmp_path, "upload")
    assert "0123456789" not in json.dumps(cluster.pods())
    cluster.kubectl("delete", "pods", "--all", "--wait=false")
    run = repo.finish(process).expect(3)
    assert (tmp_path / "got").read_text() == f"it is {secret['KEY']}\n"
    assert ("it is ***" in run.stdout, "outcome is unknown" in run.stdout) == (True, True)
    assert "0123456789" not in run.output


def test_a_cards_fault_is_tried_again_on_another_node(on_cluster):
    script = 'mkdir $SHARED/once || exit 0; echo "RuntimeError: error code is 507054"; exit 1'
    job = on_cluster("add", script=script, cards={"probe": "true"}).npuci("ci").expect(0).job
    other = {"node1": "node2", "node2": "node1"}[job["host"]]
    assert any(f"of {other} is 507054" in note for note in job["notes"]), job["notes"]


def test_what_the_cluster_cannot_give_is_an_error_with_its_reason(on_cluster, cluster):
    repo = on_cluster("add")
    pools = {
        "cpu": pool(),
        "labels": pool(spec={"nodeSelector": {"chip": "none"}}),
        "typo": pool(spec={"nodeSelectr": {}}),
        "huge": pool(spec={"containers": [{"name": "step", "resources": {"requests": {"cpu": 999}}}]}),
        "gated": pool(spec={"schedulingGates": [{"name": "example.org/never"}]}, cards={"wait": 5}),
        "here": {"device": "none"},
    }
    wrong = {
        "cards": ({"cards": 5}, {}, f"needs 5 of {RESOURCE} on one node, and no node of pool 'cpu' has more than 4"),
        "hosts": ({"hosts": 3}, {}, "needs 3 nodes"),
        "image": ({}, {"image": "absent:1"}, "ErrImageNeverPull"),
        "noimage": ({}, {"image": None}, "needs an 'image'"),
        "labels": ({}, {"pool": "labels"}, "No node has the labels {'chip': 'none'}"),
        "typo": ({}, {"pool": "typo"}, 'unknown field "spec.nodeSelectr"'),
        "huge": ({}, {"pool": "huge"}, "even if empty: 0/2 nodes are available: 2 Insufficient cpu"),
        "gated": ({}, {"pool": "gated"}, "waited 5 s for a node: SchedulingGated"),
        "here": ({"hosts": 2}, {"pool": "here", "image": None}, "only a pool with 'kubernetes'"),
    }
    usual = repo.pipeline["targets"]["atlas-a2"]
    targets = {name: usual | target for name, (_, target, _) in wrong.items()}
    variants = {name: variant | {"targets": [name]} for name, (variant, _, _) in wrong.items()}
    repo.configure(pools=pools, targets=targets, ops={"add": {"variants": variants}})
    jobs = {job["target"]: job for job in repo.npuci("ci").expect(3).jobs.values()}
    for name, (_, _, words) in wrong.items():
        assert (jobs[name]["status"], words in jobs[name]["message"]) == ("error", True), jobs[name]["message"]

    # With no right to list nodes, the scheduler's word must do.
    said = {
        "cards": f"with 'cards: 5', even if empty: 0/2 nodes are available: 2 Insufficient {RESOURCE}.\n",
        "hosts": "No 3 nodes could hold",
        "labels": "2 node(s) didn't match Pod's node affinity/selector",
    }
    jobs = repo.npuci("ci", "--targets", ",".join(said), env=cluster.tenant).expect(3).jobs
    for (_, name), job in jobs.items():
        assert said.pop(name) in job["message"]
    assert not said


def test_doctor_checks_rights_nodes_and_images(on_cluster, cluster):
    repo = on_cluster("add")
    said = repo.npuci("doctor").expect(0).stdout
    assert f"2 nodes with 8 of {RESOURCE}" in said
    assert "no CANN found in it" in said

    repo.configure(pools=repo.pipeline["pools"] | {"other": pool()})
    repo.configure(steps={"lint": {"run": "true", "pool": "other", "image": "absent:1"}})
    said = " ".join(repo.npuci("doctor", env=cluster.tenant).expect(3).stdout.split())
    assert ("may not list nodes" in said, "cannot run the image 'absent:1'" in said) == (True, True)

    cluster.kubectl("create", "serviceaccount", "onlooker")
    cluster.kubectl("create", "rolebinding", "onlooker", "--clusterrole=view", "--serviceaccount=npuci:onlooker")
    onlooker = {"KUBECONFIG": cluster.credentials("onlooker")}
    assert "may not create pods, delete pods" in repo.npuci("doctor", env=onlooker).expect(3).stdout
    assert "Set KUBECONFIG" in repo.npuci("ci", env={"KUBECONFIG": str(repo.root / "absent")}).expect(3).output
