"""The server, with its pool on a cluster."""

import json
import os
from contextlib import ExitStack

import pytest
import requests
import yaml
from server.hosted import ENVIRON, hosted
from support.kubernetes import BUSYBOX, MANIFESTS, OWNER, PYTHON_PATH, mounting, patiently, pool
from support.repo import Repo
from support.server import Server

from npuci.cluster.manifest import merged

pytestmark = pytest.mark.xdist_group("cluster")

TARGETS = {"atlas-a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}}


def test_a_pull_request_is_tested_in_pods_and_a_fork_needs_the_pools_word(cluster, tmp_path):
    with hosted(tmp_path) as forge:
        repo = forge.repo
        repo.configure(targets=TARGETS)
        repo.commit()
        pools = {"cpu": pool(images=[BUSYBOX])}
        with Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON | cluster.env, pools=pools) as server:
            run = server.ended(commit=forge.push("WRONG"))
            job = server.jobs(run)["mul", "atlas-a2"].result
            assert (job.status, job.host[:4], job.chip) == ("failed", "node", "Ascend910")
            forge.shows("failure")

            head = forge.push(fork=True, onto="main")
            server.reaches("awaiting_approval", commit=head)
            forge.add_comment(f"/npuci approve {head}", "writer")
            assert "kubernetes.forks" in server.ended(commit=head).errors[0]


def shipped_server(forge):
    """The repo's manifests as a user would fill them in, with what this cluster lacks: a registry and Services."""
    documents = [
        each for path in ("server", "network") for each in yaml.safe_load_all((MANIFESTS / f"{path}.yaml").read_text())
    ]
    of_kind = {document["kind"]: document for document in documents}
    data = of_kind["ConfigMap"]["data"]
    own = {"repos": {"ops": forge.settings(poll=1)}, "pools": {"cpu": pool(images=[BUSYBOX])}}
    del own["pools"]["cpu"]["kubernetes"]["namespace"]  # it is the server's own
    data["server.yaml"] = yaml.safe_dump(yaml.safe_load(data["server.yaml"]) | own)

    variables = {"PATH": PYTHON_PATH, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
    container = {"name": "server", "image": BUSYBOX, "env": [{"name": k, "value": v} for k, v in variables.items()]}
    template = of_kind["Deployment"]["spec"]["template"]
    for part in ({"hostNetwork": True, "containers": [container]}, mounting("server", forge.repo.root, python=True)):
        template["spec"] = merged(template["spec"], part)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": documents})


def local_volume(disk):
    Repo(disk).write({"server/gitconfig": "[safe]\ndirectory = *\n"})  # the repo to clone is root's
    os.chown(disk / "server", 1000, -1)
    on_node1 = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}]}]
    volume = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(disk)}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": on_node1}}
    return json.dumps({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume})


def test_the_server_runs_from_its_manifest_and_keeps_its_runs_when_its_pod_is_replaced(cluster, tmp_path):
    def ready_server(but=None):
        for pod in cluster.pods():
            for status in pod["status"].get("containerStatuses", ()):
                assert not status["restartCount"], cluster.kubectl("logs", pod["metadata"]["name"])
                if status["name"] == "server" and status["ready"] and pod["metadata"]["name"] != but:
                    return pod["metadata"]["name"]
        return None

    def runs(server):
        signed_in = {"Authorization": "Bearer " + cluster.kubectl("logs", server).partition("/login#")[2].split()[0]}
        with cluster.network():
            return requests.get("http://127.0.0.1:8010/api/v1/runs", headers=signed_in, timeout=60).text

    with ExitStack() as stack:
        with cluster.network():
            forge = stack.enter_context(hosted(tmp_path))
        forge.repo.configure(targets=TARGETS)
        forge.repo.commit()
        secrets = [f"--from-literal={name}={value}" for name, value in ENVIRON.items()]
        cluster.kubectl("create", "secret", "generic", "npuci-server", *secrets)
        cluster.kubectl("apply", "-f", "-", stdin=local_volume(tmp_path / "disk"))
        manifests = shipped_server(forge)
        cluster.kubectl(OWNER, "apply", "--validate=strict", "-f", "-", stdin=manifests)
        stack.callback(cluster.kubectl, "delete", "--wait=false", "-f", "-", stdin=manifests)
        first = patiently(ready_server)
        stack.callback(lambda: print(cluster.kubectl("logs", "deployment/npuci-server", check=False)))

        checked = cluster.kubectl("exec", first, "--", "npuci", "server.check", "--dir", "server", check=False)
        assert "namespace 'npuci'" in checked

        head = forge.push("WRONG")
        patiently(lambda: forge.states(head).get("npuci") not in (None, "pending"))
        assert forge.states(head)["npuci"] == "failure"
        forge.said("the kernel is wrong")

        cluster.kubectl("delete", "pod", first)
        assert head in runs(patiently(lambda: ready_server(but=first)))
