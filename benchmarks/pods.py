"""100 short steps on a cluster, beside the same commands in bare pods; and what a run asks while its jobs wait."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lightkube import Client, KubeConfig, codecs
from lightkube.resources.core_v1 import Pod
from support.kubernetes import BUSYBOX, TestCluster, patiently, pool, private_cluster
from support.repo import Repo

from benchmarks.measure import NPUCI, PASSING_REPORT, misses, scratch, timed

AT_ONCE = 8
IDLE_SECONDS = 24


def bare_pods(client: Client, count: int) -> None:
    """Run each command as a pod's own, wait for its end, read its log and delete it. No file goes in or out."""

    def run(number: int) -> None:
        name, command = f"bare-{number}", ["/bin/sh", "-c", PASSING_REPORT.format(junit="/junit.xml")]
        spec = {"hostNetwork": True, "restartPolicy": "Never", "automountServiceAccountToken": False}
        spec["containers"] = [{"name": "step", "image": BUSYBOX, "command": command}]
        client.create(codecs.from_dict({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
        phases = (pod.status.phase for _, pod in client.watch(Pod, fields={"metadata.name": name}))
        assert next(phase for phase in phases if phase in ("Succeeded", "Failed")) == "Succeeded"
        list(client.log(name))
        client.delete(Pod, name)

    with ThreadPoolExecutor(AT_ONCE) as threads:
        list(threads.map(run, range(count)))


def jobs_on_cluster(root: Path, count: int, its_pool: dict[str, object], **test: object) -> Repo:
    repo = Repo.create(root, {f"op{number:03}": ["arch22"] for number in range(count)})
    repo.configure(
        targets={"atlas-a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}},
        pools={"cpu": its_pool},
        builders=[{"kind": "generic", "ops": "applications/*/{op}", "test": test}],
    )
    repo.commit()
    return repo


def idle_requests(cluster: TestCluster, root: Path, waiting: int) -> int:
    """Count a run's requests while two of its jobs hold all the cards, and the others wait."""
    repo = jobs_on_cluster(root, 2 + waiting, pool(), run="sleep 999", cards=4)
    seen = len(cluster.requests())
    with repo.start("ci", env=cluster.env, stdout=subprocess.DEVNULL, stderr=None) as process:
        try:
            # One `exec` examines the image. Each job that runs has one for its chips' numbers, and one for its command.
            patiently(lambda: sum("/exec?" in request["requestURI"] for request in cluster.requests()[seen:]) >= 5)
            before = len(cluster.requests())
            time.sleep(IDLE_SECONDS)
            return len(cluster.requests()) - before
        finally:
            process.send_signal(signal.SIGINT)
            patiently(cluster.is_empty)


def main(argv: list[str]) -> bool:
    count = int(argv[0]) if argv else 100
    with scratch() as folder, private_cluster() as cluster:
        repo = jobs_on_cluster(folder / "repo", count, pool("none", slots=AT_ONCE), run=PASSING_REPORT)
        # Each side's time ends when the cluster has removed its last pod.
        started = time.monotonic()
        bare_pods(Client(KubeConfig.from_file(cluster.folder / "outside.yaml"), namespace="npuci"), count)
        patiently(cluster.is_empty)
        bare = time.monotonic() - started
        timed([*NPUCI, "ci"], repo, cluster.env)
        patiently(cluster.is_empty)
        ours = time.monotonic() - started - bare
        assert "was lost" not in (repo.root / "reports/latest/summary.json").read_text()
        print(f"{count} steps: npuci {ours:.1f} s, bare pods {bare:.1f} s", flush=True)
        few, many = (idle_requests(cluster, folder / f"idle{waiting}", waiting) for waiting in (1, count))
        print(f"requests in {IDLE_SECONDS} s: {few} while 1 job waits, {many} while {count} do")
    # A renewal of the run's deadline can fall on either side of the start.
    return misses("time", ours / bare, at_most=1.25) | misses("idle requests", many / few, at_most=1.5)
