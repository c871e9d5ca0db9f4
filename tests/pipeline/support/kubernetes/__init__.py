"""A real Kubernetes cluster of two nodes with four stand-in chips each, in namespaces of its own."""

import ctypes
import hashlib
import io
import json
import os
import platform
import secrets
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

import npuci
from support import MISSING, require
from support.dockerd import busybox_tar
from support.repo import wait_until

BUSYBOX = "busybox:test"
BARE = "bare:test"  # only sh and tar
RESOURCE = "huawei.com/Ascend910"
OWNER = "--as=owner"  # for kubectl: a user who administers the namespace, and nothing else
MANIFESTS = Path(__file__).parents[4] / "runners/kubernetes"
PYTHON_PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin"  # for PATH in a pod with this host's Python
_SOURCES = Path(npuci.__file__).parents[1]
_PROGRAMS = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl containerd runc openssl"
_LIBC = ctypes.CDLL(None)
_CONTAINERD = """\
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "{folder}/cni"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "healthzPort": 0,
    "cgroupsPerQOS": False,
    "featureGates": {"InPlacePodVerticalScaling": False},  # without a pod's own cgroup, that can crash the kubelet
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "protectKernelDefaults": True,
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "resolvConf": "",
}


def pool(device="ascend", *, spec=None, **keys):
    """A pool on the cluster. Its pods share the cluster's one private network, since there is no network plugin."""
    pod = {"spec": {"hostNetwork": True, **(spec or {})}}
    return {"device": device, "kubernetes": {"namespace": "npuci", "resource": RESOURCE, "pod": pod}, **keys}


def mounting(container, *writable, python=False):
    """The part of a pod's spec that mounts folders of this host.

    No registry has an image for the tests, so with `python` this host's is mounted too, with its sh, tar and cc.
    """
    system = {"/bin", "/usr", "/lib", "/lib64", "/etc/alternatives", sys.prefix, sys.base_prefix, str(_SOURCES)}
    folders = dict(enumerate([*writable, *filter(os.path.exists, sorted(system) if python else ())]))
    volumes = [{"name": f"v{n}", "hostPath": {"path": str(folder)}} for n, folder in folders.items()]
    mounts = [
        {"name": f"v{n}", "mountPath": str(path), "readOnly": path not in writable} for n, path in folders.items()
    ]
    return {"volumes": volumes, "containers": [{"name": container, "volumeMounts": mounts}]}


class TestCluster:
    __test__ = False

    def __init__(self, folder, port, holder, token):
        self.folder, self.port, self._holder = folder, port, holder
        self._http = httpx2.Client(
            base_url=f"https://127.0.0.1:{port}",
            verify=ssl.create_default_context(cafile=folder / "cert.pem"),
            headers={"Authorization": f"Bearer {token}"},
            timeout=120,
            trust_env=False,
        )
        self.env = {"KUBECONFIG": str(folder / "npuci.yaml")}  # npuci has only the roles that the repo ships
        self.tenant = {"KUBECONFIG": str(folder / "tenant.yaml")}  # and here none of the optional ones

    def kubectl(self, *args, stdin=None, check=True):
        command = ["kubectl", "--kubeconfig", self.folder / "outside.yaml", "--cache-dir", self.folder, "-n", "npuci"]
        done = subprocess.run([*command, *args], input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def get(self, path):
        """Return an object of the cluster, or an empty one if it or the API server is not there."""
        with suppress(httpx2.HTTPError):
            return self._http.get(path).raise_for_status().json()
        return {}

    def pods(self):
        return self.get("/api/v1/namespaces/npuci/pods")["items"]

    def is_empty(self):
        return not self.pods() and not self.get("/apis/batch/v1/namespaces/npuci/jobs")["items"]

    def requests(self):
        """All that npuci has asked of the API server so far."""
        return [json.loads(line) for line in (self.folder / "audit.log").read_text().split("\n")[:-1]]

    def credentials(self, account):
        """Write a kubeconfig for a service account, and return its path."""
        token = self.kubectl("create", "token", account, "--duration", "24h").strip()
        return _kubeconfig(self.folder / f"{account}.yaml", self.port, token)

    def restart_api_server(self):
        pid = (self.folder / "apiserver.pid").read_text().strip()
        namespace = f"--pid=/proc/{self._holder.pid}/ns/pid_for_children"
        subprocess.run(["nsenter", namespace, "sh", "-c", f"kill -9 {pid}"], check=True)
        wait_until(lambda: (self.folder / "apiserver.pid").read_text().strip() != pid)
        wait_until(lambda: self.kubectl("get", "--raw", "/readyz", check=False), 300)

    def network(self):
        """Put this thread, and those that it starts meanwhile, on the network of the nodes and pods."""
        return _network_of(self._holder.pid)

    def has_its_cards(self):
        assert self._holder.poll() is None, (self.folder / "log").read_text()
        nodes = self.get("/api/v1/nodes").get("items", ())
        ready = [n for n in nodes if n["status"]["allocatable"].get(RESOURCE) == "4" and not n["spec"].get("taints")]
        return len(ready) == 2


@contextmanager
def private_cluster():
    for program in _PROGRAMS.split():
        require(program)
    if os.geteuid():
        pytest.skip(MISSING + "kubelet, as root")
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="npuci-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        token = _configure(folder)
        joining = "".join(f"echo $$ >{group}/cgroup.procs; " for group in stack.enter_context(_cgroups(folder.name)))
        start = f"exec unshare -nmpuiCf --kill-child --mount-proc bash {Path(__file__).with_name('start.sh')}"
        env = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "HOME": str(folder)}
        log = stack.enter_context((folder / "log").open("wb"))
        streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        holder = stack.enter_context(subprocess.Popen(["sh", "-ec", joining + start], cwd=folder, env=env, **streams))
        stack.callback(holder.kill)
        wait_until(lambda: (folder / "apiserver.pid").exists() or holder.poll() is not None)
        cluster = TestCluster(folder, stack.enter_context(_relay(holder.pid)), holder, token)
        stack.callback(cluster._http.close)
        _kubeconfig(folder / "outside.yaml", cluster.port, token)
        wait_until(lambda: (folder / "node2.log").exists() or holder.poll() is not None, 600)
        patiently(cluster.has_its_cards, 600)
        cluster.kubectl("create", "namespace", "npuci")
        cluster.kubectl("create", "rolebinding", "owner", "--clusterrole=admin", "--user=owner")
        patiently(lambda: cluster.kubectl(OWNER, "auth", "can-i", "create", "roles", check=False) == "yes\n")
        cluster.kubectl(OWNER, "apply", "-f", MANIFESTS / "access.yaml")
        cluster.kubectl("apply", "-f", MANIFESTS / "optional-access.yaml")
        patiently(lambda: cluster.get("/api/v1/namespaces/npuci/serviceaccounts/default"))
        cluster.credentials("npuci")
        cluster.kubectl("create", "serviceaccount", "tenant")
        cluster.kubectl("create", "rolebinding", "tenant", "--role=npuci", "--serviceaccount=npuci:tenant")
        cluster.credentials("tenant")
        yield cluster


def patiently(condition, seconds=300):
    """Wait for a condition that is costly to look at."""
    return wait_until(lambda: condition() or threading.Event().wait(0.1), seconds)


def _configure(folder):
    """Write the cluster's settings, and return its administrator's token."""
    names = ["-subj", "/CN=tests", "-addext", "subjectAltName=IP:127.0.0.1"]
    certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run([*certify, *names], cwd=folder, check=True, capture_output=True)
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder))
    (folder / "cni").mkdir()
    of_npuci = {"level": "Metadata", "users": ["system:serviceaccount:npuci:npuci"]}
    documents = {
        "cni/lo.conflist": {"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]},
        "node1.yaml": _KUBELET | {"address": "192.0.2.1"},
        "node2.yaml": _KUBELET | {"address": "192.0.2.2"},
        "audit.yaml": {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "rules": [of_npuci | {"omitStages": ["ResponseStarted", "ResponseComplete"]}],
        },
        "scheduler.yaml": {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": _kubeconfig(folder / "admin.yaml", 6443, token)},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": "volcano"}],  # only its name
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    _write_images(folder / "images.tar")
    return token


def _kubeconfig(path, port, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(path.with_name("cert.pem"))}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "tests", "cluster": server}],
        "users": [{"name": "tests", "user": {"token": token}}],
        "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
        "current-context": "tests",
    }
    path.write_text(json.dumps(config))
    return str(path)


def _write_images(path):
    whole, bare = busybox_tar(), busybox_tar(programs=["sh", "tar"])
    images = {"pause:test": (whole, ["/bin/sleep", "999999"]), BUSYBOX: (whole, None), BARE: (bare, None)}
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    files, manifest = {}, []
    for number, (name, (layer, command)) in enumerate(images.items()):
        layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        config = {"architecture": architecture, "os": "linux", "config": {"Cmd": command}, "rootfs": layers}
        files |= {f"{number}.tar": layer, f"{number}.json": json.dumps(config).encode()}
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": [f"{number}.tar"]})
    with tarfile.open(path, "w") as archive:
        for name, data in (files | {"manifest.json": json.dumps(manifest).encode()}).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


@contextmanager
def _cgroups(name):
    """Make a cgroup in each hierarchy, below this process's own where cgroup v1 allows that."""
    top = Path("/sys/fs/cgroup")
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if (top / "cgroup.controllers").exists():
            groups.append(top / name)
        elif (hierarchy := top / (controllers.removeprefix("name=") or "unified")).exists():
            groups.append(hierarchy / own.lstrip("/") / name)
    try:
        for group in groups:
            group.mkdir()
            for setting in filter(Path.exists, (group / "cpuset.cpus", group / "cpuset.mems")):
                with suppress(FileNotFoundError):
                    setting.write_text((group.parent / setting.name).read_text())
        yield groups
    finally:
        patiently(lambda: all(map(_removed, groups)))


def _removed(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            Path(folder).rmdir()
    return not group.exists()


@contextmanager
def _network_of(pid):
    with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{pid}/ns/net").open() as other:
        assert _LIBC.setns(other.fileno(), 0) == 0  # moves only this thread
        try:
            yield
        finally:
            assert _LIBC.setns(own.fileno(), 0) == 0


@contextmanager
def _relay(pid):
    """Yield a port on loopback that leads to the API server in the network namespace of a process."""

    def copy(source, target):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), _network_of(pid), socket.create_connection(("127.0.0.1", 6443)) as inside:
                threading.Thread(target=copy, args=(inside, self.request), daemon=True).start()
                copy(self.request, inside)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()
