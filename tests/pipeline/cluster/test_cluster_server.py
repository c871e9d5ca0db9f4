"""The server, with its pool on a cluster."""

import pytest
from server.hosted import ENVIRON, hosted
from support.kubernetes import BUSYBOX, pool
from support.server import Server

pytestmark = pytest.mark.xdist_group("cluster")


def test_a_pull_request_is_tested_in_pods_and_a_fork_needs_the_pools_word(cluster, tmp_path):
    with hosted(tmp_path) as forge:
        repo = forge.repo
        repo.configure(targets={"atlas-a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}})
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
