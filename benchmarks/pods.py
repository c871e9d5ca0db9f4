"""100 short steps on a cluster, beside the same commands in bare pods."""

import time
from concurrent.futures import ThreadPoolExecutor

from lightkube import Client, KubeConfig, codecs
from lightkube.resources.core_v1 import Pod
from support.kubernetes import BUSYBOX, patiently, pool, private_cluster
from support.repo import Repo

from benchmarks.measure import NPUCI, PASSING_REPORT, misses, scratch, timed

AT_ONCE = 8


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


def main(argv: list[str]) -> bool:
    count = int(argv[0]) if argv else 100
    with scratch() as folder, private_cluster() as cluster:
        repo = Repo.create(folder / "repo", {f"op{number:03}": ["arch22"] for number in range(count)})
        repo.configure(
            targets={"atlas-a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": BUSYBOX}},
            pools={"cpu": pool("none", slots=AT_ONCE)},
            builders=[{"kind": "generic", "ops": "applications/*/{op}", "test": {"run": PASSING_REPORT}}],
        )
        repo.commit()
        # Each side's time ends when the cluster has removed its last pod.
        started = time.monotonic()
        bare_pods(Client(KubeConfig.from_file(cluster.folder / "outside.yaml"), namespace="npuci"), count)
        patiently(cluster.is_empty)
        bare = time.monotonic() - started
        timed([*NPUCI, "ci"], repo, cluster.env)
        patiently(cluster.is_empty)
        ours = time.monotonic() - started - bare
    print(f"{count} steps: npuci {ours:.1f} s, bare pods {bare:.1f} s")
    return misses("time", ours / bare, at_most=1.25)
